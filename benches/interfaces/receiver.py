"""A receiver on loopback that accepts every request."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread


class Accepting(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"received":true}')

    def log_message(self, format: str, *arguments: object) -> None:
        """Keep quiet."""


@contextmanager
def receiver() -> Iterator[str]:
    """Give its URL."""
    with HTTPServer(("127.0.0.1", 0), Accepting) as listener:
        Thread(target=listener.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}"
        finally:
            listener.shutdown()
