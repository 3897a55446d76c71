"""The client for asyncio."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import TypeVar, cast

import grpc

from hooklane import v1
from hooklane._async_channel import AsyncChannel
from hooklane._event import batch_request, emit_request, new_event
from hooklane._resume import RECONNECT_PAUSE, SILENCE, OnDisconnect, Pull, Watch, refuse_generator
from hooklane._retry import EMIT_TIMEOUT, TRY_TIMEOUT, Limits, Tries
from hooklane._target import Target
from hooklane.v1.delivery_pb2_grpc import DeliveryServiceStub
from hooklane.v1.emit_pb2_grpc import EmitServiceStub
from hooklane.v1.endpoint_pb2_grpc import EndpointServiceStub
from hooklane.v1.event_type_pb2_grpc import EventTypeServiceStub
from hooklane.v1.token_pb2_grpc import TokenServiceStub

_Request = TypeVar("_Request")
_Response = TypeVar("_Response")


class AsyncClient:
    """As `Client`, with calls that are awaited. It may be made before the event loop runs."""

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
        self._channel = AsyncChannel(Target(server, token, ca_pem))
        self.channel = cast(grpc.aio.Channel, self._channel)
        self.emitter = EmitServiceStub(self.channel)
        self.endpoints = EndpointServiceStub(self.channel)
        self.deliveries = DeliveryServiceStub(self.channel)
        self.event_types = EventTypeServiceStub(self.channel)
        self.tokens = TokenServiceStub(self.channel)

    async def close(self) -> None:
        """End the connection, and cancel the calls on it."""
        await self._channel.close()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def emit(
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
        return await self.emit_event(event, timeout=timeout)

    async def emit_event(self, event: v1.Event, *, timeout: float | None = None) -> v1.EmitResponse:
        """See `Client.emit_event`."""
        return await self._retrying(self.emitter.Emit, emit_request(event), timeout)

    async def emit_batch(
        self, events: Iterable[v1.Event], *, timeout: float | None = None
    ) -> list[v1.EmitResponse]:
        """As `emit_event`, for up to 1,000 events in order, all or none."""
        response = await self._retrying(self.emitter.EmitBatch, batch_request(events), timeout)
        return list(response.results)

    async def watch(
        self,
        filter: v1.AttemptFilter | None = None,
        *,
        cursor: str = "",
        on_disconnect: OnDisconnect | None = None,
    ) -> AsyncGenerator[v1.WatchAttemptsResponse, None]:
        """See `Client.watch`."""
        watch = Watch(self._channel.connections, on_disconnect, filter, cursor)
        while True:
            stream = self.deliveries.WatchAttempts(watch.start())
            try:
                while isinstance(
                    message := await asyncio.wait_for(stream.read(), SILENCE),
                    v1.WatchAttemptsResponse,
                ):
                    watch.cursor = message.cursor
                    yield message
            except asyncio.TimeoutError:
                watch.fell_silent()
            except grpc.RpcError as error:
                watch.failed(error)
            finally:
                stream.cancel()
            await asyncio.sleep(RECONNECT_PAUSE)

    async def consume(
        self,
        endpoint_id: str,
        handler: Callable[[v1.Event], object],
        *,
        stop: asyncio.Event | None = None,
        max_events: int = 100,
        on_disconnect: OnDisconnect | None = None,
    ) -> None:
        """As `Client.consume`, and the handler may be async.

        Cancelling the task stops the loop too. That cuts a running handler short, and then its
        page stays unconfirmed.
        """
        pull = Pull(self._channel.connections, on_disconnect, endpoint_id, max_events)
        stop = stop or asyncio.Event()
        try:
            while page := await self._next_page(pull, stop):
                pull.receipt = ""
                for event in page.events:
                    if inspect.isawaitable(result := handler(event)):
                        await result
                    refuse_generator(result)
                pull.receipt = page.receipt
        except asyncio.CancelledError:
            with suppress(grpc.RpcError):
                await self._confirm(pull)
            raise
        await self._confirm(pull)

    async def _next_page(self, pull: Pull, stop: asyncio.Event) -> v1.PullEventsResponse | None:
        while not stop.is_set():
            call = asyncio.ensure_future(self.deliveries.PullEvents(pull.start(), timeout=SILENCE))
            stopped = asyncio.ensure_future(stop.wait())
            try:
                await asyncio.wait((call, stopped), return_when=asyncio.FIRST_COMPLETED)
                if call.done():
                    return call.result()
            except grpc.RpcError as error:
                pull.failed(error)
                await asyncio.sleep(RECONNECT_PAUSE)
            finally:
                call.cancel()
                stopped.cancel()
        return None

    async def _confirm(self, pull: Pull) -> None:
        if request := pull.last_confirmation():
            await self._retrying(self.deliveries.PullEvents, request, None)

    async def _retrying(
        self,
        method: grpc.aio.UnaryUnaryMultiCallable[_Request, _Response],
        request: _Request,
        timeout: float | None,
    ) -> _Response:
        tries = Tries(self._channel.connections, self._limits, timeout)
        while True:
            try:
                return await method(request, timeout=tries.start())
            except grpc.RpcError as error:
                await asyncio.sleep(tries.failed(error))
