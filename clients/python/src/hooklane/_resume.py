"""How a watch and a pull loop go on after a failure. The clients do the calling and the waiting."""

import inspect
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import grpc

from hooklane import v1
from hooklane._connections import Connections
from hooklane._retry import is_transient, timed_out

RECONNECT_PAUSE = 0.5
# Three of a watch's heartbeats, or a pull's wait and half as much again.
SILENCE = 45.0
_PULL_WAIT = timedelta(seconds=30)

OnDisconnect = Callable[[grpc.RpcError], object]


def refuse_generator(result: object) -> None:
    """A handler with `yield` returns before its body runs, so its page must not be confirmed."""
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise TypeError("a handler cannot be a generator")


class _Resuming:
    def __init__(self, connections: Connections[Any], on_disconnect: OnDisconnect | None) -> None:
        self._connections, self._on_disconnect = connections, on_disconnect
        self._generation = connections.generation

    def failed(self, error: grpc.RpcError) -> None:
        """Report an error that is worth another try, and raise any other."""
        if timed_out(error):
            self._connections.renew(self._generation)
        elif not is_transient(error):
            raise error
        if self._on_disconnect is not None:
            self._on_disconnect(error)


class Watch(_Resuming):
    def __init__(
        self,
        connections: Connections[Any],
        on_disconnect: OnDisconnect | None,
        filter: v1.AttemptFilter | None,
        cursor: str,
    ) -> None:
        super().__init__(connections, on_disconnect)
        self._filter = filter
        self.cursor = cursor

    def start(self) -> v1.WatchAttemptsRequest:
        self._generation = self._connections.generation
        return v1.WatchAttemptsRequest(filter=self._filter, cursor=self.cursor)

    def fell_silent(self) -> None:
        code, none = grpc.StatusCode.DEADLINE_EXCEEDED, grpc.aio.Metadata()
        details = f"the server has been silent for {SILENCE:.0f} s"
        self.failed(grpc.aio.AioRpcError(code, none, none, details, None))


class Pull(_Resuming):
    def __init__(
        self,
        connections: Connections[Any],
        on_disconnect: OnDisconnect | None,
        endpoint_id: str,
        max_events: int,
    ) -> None:
        super().__init__(connections, on_disconnect)
        self._endpoint_id, self._max_events = endpoint_id, max_events
        # That of the page which has been handled, until the server has surely got it.
        self.receipt = ""

    def start(self) -> v1.PullEventsRequest:
        self._generation = self._connections.generation
        request = self._request()
        request.wait.FromTimedelta(_PULL_WAIT)
        return request

    def last_confirmation(self) -> v1.PullEventsRequest | None:
        """The request that a loop still owes when it stops."""
        return self._request() if self.receipt and not self._connections.closed else None

    def _request(self) -> v1.PullEventsRequest:
        return v1.PullEventsRequest(
            endpoint_id=self._endpoint_id, ack=self.receipt, max_events=self._max_events
        )
