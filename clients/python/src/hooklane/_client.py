"""The client whose calls block."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from datetime import datetime
from time import sleep
from typing import TypeVar, cast

import grpc

from hooklane import v1
from hooklane._channel import Channel
from hooklane._event import batch_request, emit_request, new_event
from hooklane._resume import RECONNECT_PAUSE, SILENCE, OnDisconnect, Pull, Watch, refuse_generator
from hooklane._retry import EMIT_TIMEOUT, TRY_TIMEOUT, Limits, Tries
from hooklane._target import Target
from hooklane._watchdog import Watchdog
from hooklane.v1.delivery_pb2_grpc import DeliveryServiceStub
from hooklane.v1.emit_pb2_grpc import EmitServiceStub
from hooklane.v1.endpoint_pb2_grpc import EndpointServiceStub
from hooklane.v1.event_type_pb2_grpc import EventTypeServiceStub
from hooklane.v1.token_pb2_grpc import TokenServiceStub

# A thread cannot wait for a call and for an event at once, so it looks at the event this often.
_STOP_POLL = 0.1

_Request = TypeVar("_Request")
_Response = TypeVar("_Response")


class Client:
    """The generated clients over one connection, which is mended when it breaks.

    `server` is `http://HOST:PORT`, `https://HOST:PORT` or a bare `HOST:PORT`, which means https
    unless the host is loopback. `ca_pem` holds certificates to trust in place of the default ones.
    `try_timeout` bounds each try of an emit, and `emit_timeout` all of them together, in seconds.
    The first call makes the connection, and a call that fails raises `grpc.RpcError`. Threads may
    share a client.
    """

    def __init__(
        self,
        server: str,
        token: str,
        *,
        ca_pem: bytes | None = None,
        try_timeout: float = TRY_TIMEOUT,
        emit_timeout: float = EMIT_TIMEOUT,
    ) -> None:
        self._limits = Limits(try_timeout, emit_timeout)
        self._channel = Channel(Target(server, token, ca_pem))
        self.channel = cast(grpc.Channel, self._channel)
        self.emitter = EmitServiceStub(self.channel)
        self.endpoints = EndpointServiceStub(self.channel)
        self.deliveries = DeliveryServiceStub(self.channel)
        self.event_types = EventTypeServiceStub(self.channel)
        self.tokens = TokenServiceStub(self.channel)

    def close(self) -> None:
        """End the connection and the calls on it."""
        self._channel.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def emit(
        self,
        owner: str,
        type: str,
        data: object,
        *,
        id: str = "",
        subject: str = "",
        source: str = "",
        time: datetime | None = None,
        ordering_key: str = "",
        timeout: float | None = None,
    ) -> v1.EmitResponse:
        """Emit a value as JSON. See `new_event` and `emit_event`."""
        event = new_event(
            owner,
            type,
            data,
            id=id,
            subject=subject,
            source=source,
            time=time,
            ordering_key=ordering_key,
        )
        return self.emit_event(event, timeout=timeout)

    def emit_event(self, event: v1.Event, *, timeout: float | None = None) -> v1.EmitResponse:
        """Emit an event, and try again while the server is away, overloaded or silent.

        An event without an id gets one first, so that it is stored once however often it is sent.
        `timeout` replaces the client's limits: it bounds each try, and is not retried.
        """
        return self._retrying(self.emitter.Emit, emit_request(event), timeout)

    def emit_batch(
        self, events: Iterable[v1.Event], *, timeout: float | None = None
    ) -> list[v1.EmitResponse]:
        """As `emit_event`, for up to 1,000 events in order, all or none."""
        return list(self._retrying(self.emitter.EmitBatch, batch_request(events), timeout).results)

    def watch(
        self,
        filter: v1.AttemptFilter | None = None,
        *,
        cursor: str = "",
        on_disconnect: OnDisconnect | None = None,
    ) -> Generator[v1.WatchAttemptsResponse, None, None]:
        """Yield attempts and heartbeats after `cursor` (empty means from now), with no gap.

        The watch starts at the first `next`. It passes each transient error to `on_disconnect`
        and resumes, and raises any other.
        """
        watch = Watch(self._channel.connections, on_disconnect, filter, cursor)
        while True:
            stream = self.deliveries.WatchAttempts(watch.start())
            watchdog = Watchdog(SILENCE, stream.cancel)
            try:
                while (message := watchdog.read(stream)) is not None:
                    watch.cursor = message.cursor
                    yield message
            except grpc.RpcError as error:
                if watchdog.fired:
                    watch.fell_silent()
                else:
                    watch.failed(error)
            finally:
                watchdog.stop()
                stream.cancel()
            sleep(RECONNECT_PAUSE)

    def consume(
        self,
        endpoint_id: str,
        handler: Callable[[v1.Event], object],
        *,
        stop: threading.Event | None = None,
        max_events: int = 100,
        on_disconnect: OnDisconnect | None = None,
    ) -> None:
        """Call `handler` with each event of a pull endpoint, in order, until `stop` is set.

        A page is confirmed once the handler has returned for all of it. A stop finishes and
        confirms the page in hand. What the handler raises ends the loop, and leaves the page
        unconfirmed. Failed calls are treated as in `watch`.
        """
        stop = stop or threading.Event()
        pull = Pull(self._channel.connections, on_disconnect, endpoint_id, max_events)
        try:
            while page := self._next_page(pull, stop):
                pull.receipt = ""
                for event in page.events:
                    if inspect.iscoroutine(unfinished := handler(event)):
                        unfinished.close()
                        raise TypeError("an async handler needs AsyncClient")
                    refuse_generator(unfinished)
                pull.receipt = page.receipt
        except (KeyboardInterrupt, SystemExit):
            with suppress(grpc.RpcError):
                self._confirm(pull)
            raise
        self._confirm(pull)

    def _next_page(self, pull: Pull, stop: threading.Event) -> v1.PullEventsResponse | None:
        while not stop.is_set():
            call = self.deliveries.PullEvents.future(pull.start(), timeout=SILENCE)
            try:
                while not stop.is_set():
                    with suppress(grpc.FutureTimeoutError):
                        return call.result(_STOP_POLL)
            except grpc.RpcError as error:
                pull.failed(error)
                # Not `stop.wait`, which holds a lock that a signal handler's `stop.set` needs.
                sleep(RECONNECT_PAUSE)
            finally:
                call.cancel()
        return None

    def _confirm(self, pull: Pull) -> None:
        if request := pull.last_confirmation():
            self._retrying(self.deliveries.PullEvents, request, None)

    def _retrying(
        self,
        method: grpc.UnaryUnaryMultiCallable[_Request, _Response],
        request: _Request,
        timeout: float | None,
    ) -> _Response:
        tries = Tries(self._channel.connections, self._limits, timeout)
        while True:
            try:
                return method(request, timeout=tries.start())
            except grpc.RpcError as error:
                sleep(tries.failed(error))
