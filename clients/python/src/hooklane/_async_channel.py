"""As `_channel`, for asyncio."""

import asyncio
from collections.abc import Callable
from functools import partialmethod

import grpc

from hooklane._channel import Metadata
from hooklane._connections import Connections
from hooklane._target import Target


class AsyncChannel:
    """Stands in for a `grpc.aio.Channel`.

    One of those works only on the loop that made it. So each loop gets its own at its first call,
    and a client can be made before any loop runs.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self._by_loop: dict[asyncio.AbstractEventLoop, Connections[grpc.aio.Channel]] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._closed = False

    @property
    def connections(self) -> Connections[grpc.aio.Channel]:
        """Those of the running loop."""
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            for ended in [other for other in list(self._by_loop) if other.is_closed()]:
                if left := self._by_loop.pop(ended, None):
                    for connection in left.shut():
                        self._close_soon(connection)
            self._by_loop[loop] = Connections(self._target.open_async, self._close_soon)
            if self._closed:
                self._by_loop[loop].shut()
        return self._by_loop[loop]

    async def close(self) -> None:
        self._closed = True
        for connections in list(self._by_loop.values()):
            for connection in connections.shut():
                await connection.close(None)

    def _close_soon(self, connection: grpc.aio.Channel) -> None:
        task = asyncio.ensure_future(connection.close(None))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def _method(self, kind: str, *args: object, **kwargs: object) -> Callable[..., grpc.aio.Call]:
        def start(
            *request: object, metadata: Metadata | None = None, **options: object
        ) -> grpc.aio.Call:
            connections = self.connections
            connection = connections.acquire()
            try:
                call: grpc.aio.Call = getattr(connection, kind)(*args, **kwargs)(
                    *request, metadata=(*(metadata or ()), self._target.bearer), **options
                )
            except BaseException:
                connections.release(connection)
                raise
            call.add_done_callback(lambda _: connections.release(connection))
            return call

        return start

    unary_unary = partialmethod(_method, "unary_unary")
    unary_stream = partialmethod(_method, "unary_stream")
    stream_unary = partialmethod(_method, "stream_unary")
    stream_stream = partialmethod(_method, "stream_stream")
