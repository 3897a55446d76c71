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
# The connection stays open, and nothing more comes out of it.
Silence = Literal["silence"]

_DATA, _RST_STREAM, _PING, _INTERNAL_ERROR = 0, 3, 6, 2
_PREFACE_BYTES = 24


class Proxy:
    """Forwards to `server`. With `tls`, it ends TLS for the client."""

    def __init__(self, server: str, tls: ssl.SSLContext | None = None, port: int = 0) -> None:
        self._upstream = urlsplit(server)
        self._fault: Fault | Silence | None = None
        self._loses_emit = False
        self.opened = self.closed = self.pings_in_silence = 0
        self._ready: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event, int]] = Future()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(tls, port),))
        self._thread.start()
        self._loop, self._stop, port = self._ready.result(timeout=10)
        self.address = f"127.0.0.1:{port}"

    def lose_next_message(self, fault: Fault | Silence) -> None:
        """Put a fault in the place of the next message that the server sends."""
        self._fault = fault

    def lose_next_emit(self) -> None:
        """Never pass on the body of the next emit from a driver, and leave its connection alive."""
        self._loses_emit = True

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self, tls: ssl.SSLContext | None, port: int) -> None:
        server = await asyncio.start_server(self._connect, "127.0.0.1", port, ssl=tls)
        stop = asyncio.Event()
        port = server.sockets[0].getsockname()[1]
        self._ready.set_result((asyncio.get_running_loop(), stop, port))
        await stop.wait()
        server.close()

    async def _connect(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        replies, server = await asyncio.open_connection(
            self._upstream.hostname, self._upstream.port
        )
        self.opened += 1
        silent = asyncio.Event()
        tasks = [
            asyncio.create_task(self._forward(requests, server, silent)),
            asyncio.create_task(self._answer(replies, client, silent)),
        ]
        try:
            with suppress(asyncio.CancelledError):
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            server.close()
            client.close()
            self.closed += 1
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _forward(
        self, requests: asyncio.StreamReader, server: asyncio.StreamWriter, silent: asyncio.Event
    ) -> None:
        server.write(await requests.readexactly(_PREFACE_BYTES))
        lost_stream = None
        while True:
            frame = await _read_frame(requests)
            if self._loses_emit and frame[3] == _DATA and b"msg_" in frame:
                self._loses_emit = False
                lost_stream = frame[5:9]
            if frame[3] == _DATA and frame[5:9] == lost_stream:
                continue
            if not silent.is_set():
                server.write(frame)
            elif frame[3] == _PING:
                self.pings_in_silence += 1

    async def _answer(
        self, replies: asyncio.StreamReader, client: asyncio.StreamWriter, silent: asyncio.Event
    ) -> None:
        # The server goes on writing to these, and that must not use up the next fault.
        reset_streams: set[bytes] = set()
        while True:
            frame = await _read_frame(replies)
            header = frame[:9]
            if header[3] == _DATA and header[5:] in reset_streams:
                continue
            if header[3] == _DATA and self._fault:
                fault, self._fault = self._fault, None
                if fault == "silence":
                    silent.set()
                    await asyncio.Future()
                if fault == "reset":
                    linger = (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    client.get_extra_info("socket").setsockopt(*linger)
                if fault != "reset-stream":
                    return
                reset_streams.add(header[5:])
                frame = struct.pack(">xHBx4sI", 4, _RST_STREAM, header[5:], _INTERNAL_ERROR)
            client.write(frame)


async def _read_frame(source: asyncio.StreamReader) -> bytes:
    header = await source.readexactly(9)
    return header + await source.readexactly(int.from_bytes(header[:3], "big"))
