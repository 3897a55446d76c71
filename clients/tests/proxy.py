"""A loopback proxy that breaks HTTP/2 connections on request."""

import asyncio
import socket
import ssl
import struct
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Literal
from urllib.parse import urlsplit

# The connection is closed, the connection is reset, or only the call's stream is reset.
Fault = Literal["close", "reset", "reset-stream"]

_DATA, _RST_STREAM, _INTERNAL_ERROR = 0, 3, 2


class Proxy:
    """Forwards to `server`. With `tls`, it ends TLS for the client."""

    def __init__(self, server: str, tls: ssl.SSLContext | None = None) -> None:
        self._upstream = urlsplit(server)
        self._fault: Fault | None = None
        self._ready: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event, int]] = Future()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(tls),))
        self._thread.start()
        self._loop, self._stop, port = self._ready.result(timeout=10)
        self.address = f"127.0.0.1:{port}"

    def lose_next_message(self, fault: Fault) -> None:
        """Put a fault in the place of the next message that the server sends."""
        self._fault = fault

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self, tls: ssl.SSLContext | None) -> None:
        server = await asyncio.start_server(self._connect, "127.0.0.1", 0, ssl=tls)
        stop = asyncio.Event()
        port = server.sockets[0].getsockname()[1]
        self._ready.set_result((asyncio.get_running_loop(), stop, port))
        await stop.wait()
        server.close()

    async def _connect(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        replies, server = await asyncio.open_connection(
            self._upstream.hostname, self._upstream.port
        )
        forwarding = asyncio.create_task(_forward(requests, server))
        try:
            with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
                await self._answer(replies, client)
        finally:
            forwarding.cancel()
            server.close()
            client.close()

    async def _answer(self, replies: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        # The server goes on writing to these, and that must not use up the next fault.
        reset_streams: set[bytes] = set()
        while True:
            header = await replies.readexactly(9)
            frame = header + await replies.readexactly(int.from_bytes(header[:3], "big"))
            if header[3] == _DATA and header[5:] in reset_streams:
                continue
            if header[3] == _DATA and self._fault:
                fault, self._fault = self._fault, None
                if fault == "reset":
                    linger = (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    client.get_extra_info("socket").setsockopt(*linger)
                if fault != "reset-stream":
                    return
                reset_streams.add(header[5:])
                frame = struct.pack(">xHBx4sI", 4, _RST_STREAM, header[5:], _INTERNAL_ERROR)
            client.write(frame)


async def _forward(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await source.read(65536):
            sink.write(chunk)
    sink.close()
