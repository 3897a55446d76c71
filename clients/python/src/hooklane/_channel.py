"""A channel that adds the token to every call, and whose connection can be replaced."""

import threading
from collections.abc import Callable, Iterable
from functools import partialmethod
from typing import Any

import grpc

from hooklane._connections import Connections
from hooklane._target import Target

Metadata = Iterable[tuple[str, str | bytes]]


class Channel:
    """Stands in for a `grpc.Channel`. The first call makes the connection."""

    def __init__(self, target: Target) -> None:
        self.bearer = target.bearer
        self.connections = Connections(target.open, _close_in_background)

    def close(self) -> None:
        for connection in self.connections.shut():
            connection.close()

    def _method(self, kind: str, *args: object, **kwargs: object) -> "_Method":
        return _Method(self, lambda connection: getattr(connection, kind)(*args, **kwargs))

    unary_unary = partialmethod(_method, "unary_unary")
    unary_stream = partialmethod(_method, "unary_stream")
    stream_unary = partialmethod(_method, "stream_unary")
    stream_stream = partialmethod(_method, "stream_stream")

    def _on_current(self, name: str, *args: object, **kwargs: object) -> None:
        connection = self.connections.acquire()
        try:
            getattr(connection, name)(*args, **kwargs)
        finally:
            self.connections.release(connection)

    subscribe = partialmethod(_on_current, "subscribe")
    unsubscribe = partialmethod(_on_current, "unsubscribe")


class _Method:
    """One RPC, which is bound to a connection anew for each call."""

    def __init__(self, channel: Channel, bind: Callable[[grpc.Channel], Any]) -> None:
        self._channel, self._bind = channel, bind

    def _start(
        self,
        style: str,
        request: object,
        timeout: float | None = None,
        metadata: Metadata | None = None,
        *args: object,
        **kwargs: object,
    ) -> object:
        connections = self._channel.connections
        metadata = (*(metadata or ()), self._channel.bearer)
        generation = connections.generation
        connection = connections.acquire()

        def end(outcome: object) -> None:
            # Some versions of grpcio finish connecting only while a call waits for it, and on a
            # channel that has failed no call waits. So that channel would never recover.
            if isinstance(outcome, grpc.Call) and outcome.code() == grpc.StatusCode.UNAVAILABLE:
                connections.renew(generation)
            connections.release(connection)

        try:
            start = getattr(self._bind(connection), style)
            outcome: object = start(request, timeout, metadata, *args, **kwargs)
        except BaseException as error:
            end(error)
            raise
        # A stream or a future goes on after this returns.
        if not (
            isinstance(outcome, grpc.RpcContext) and outcome.add_callback(lambda: end(outcome))
        ):
            end(outcome)
        return outcome

    __call__ = partialmethod(_start, "__call__")
    with_call = partialmethod(_start, "with_call")
    future = partialmethod(_start, "future")


def _close_in_background(connection: grpc.Channel) -> None:
    # A call can end on the channel's own thread, and closing waits for that thread.
    threading.Thread(target=connection.close, daemon=True).start()
