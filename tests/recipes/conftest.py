"""Fixtures: the application's role and table, and a receiver for one owner's events."""

import json
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from queue import Queue
from socketserver import BaseRequestHandler, TCPServer, ThreadingTCPServer
from uuid import uuid4

import psycopg
import pytest

from recipes import App, block


@contextmanager
def serving(server: TCPServer) -> Iterator[int]:
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def pipe(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


@pytest.fixture(scope="session")
def admin() -> Iterator[psycopg.Connection]:
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
        # The role is named like Hooklane's schema, so its tables would land there.
        db.execute("SET search_path = public")
        yield db


@pytest.fixture(scope="session")
def app_url(admin: psycopg.Connection) -> Iterator[str]:
    """A URL for a role with the documented grants. It has a TCP port, which JDBC needs."""
    admin.execute("CREATE ROLE app LOGIN")
    admin.execute(block("Grants")[1])
    path = f"{admin.info.host}/.s.PGSQL.{admin.info.port}"

    class Forward(BaseRequestHandler):
        def handle(self) -> None:
            with socket.socket(socket.AF_UNIX) as postgres:
                postgres.connect(path)
                replies = threading.Thread(target=pipe, args=[postgres, self.request])
                replies.start()
                pipe(self.request, postgres)
                replies.join()

    with serving(ThreadingTCPServer(("127.0.0.1", 0), Forward)) as port:
        yield f"postgres://app@127.0.0.1:{port}/{admin.info.dbname}"


@pytest.fixture
def app(admin: psycopg.Connection, app_url: str, tmp_path: Path) -> Iterator[App]:
    admin.execute(block("Recipes")[1])
    admin.execute("GRANT SELECT, UPDATE ON orders TO app")
    yield App(tmp_path / "app", app_url, admin)
    admin.execute("DROP TABLE orders; DROP FUNCTION IF EXISTS emit_order_paid, refuse")


@pytest.fixture
def owner() -> str:
    return uuid4().hex


@pytest.fixture
def received(owner: str) -> Iterator[Queue[dict]]:
    """The owner's events as they arrive, with the digits of their numbers kept."""
    events: Queue[dict] = Queue()

    class Receive(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            self.send_response(204)
            self.end_headers()
            events.put(json.loads(body, parse_float=Decimal))

    with serving(HTTPServer(("127.0.0.1", 0), Receive)) as port:
        create = ["hooklane", "endpoint", "create", "--owner", owner, f"http://127.0.0.1:{port}"]
        subprocess.run(create, check=True)
        yield events
