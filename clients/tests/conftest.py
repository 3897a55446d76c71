"""Fixtures. A test that takes `programs` runs once for each driver."""

import os
import random
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import get_args
from uuid import uuid4

import pytest

from hooklane import Client, v1
from programs import DRIVERS, Programs
from proxy import Fault, Proxy


@pytest.fixture(params=DRIVERS)
def programs(request: pytest.FixtureRequest) -> Programs:
    return Programs(request.param)


@pytest.fixture(params=get_args(Fault))
def fault(request: pytest.FixtureRequest, programs: Programs) -> Fault:
    if request.param == "reset" and "oldest" in programs.language:
        pytest.skip("grpcio before 1.80 can miss a reset, which is then silence: see test_waits.py")
    return request.param


@pytest.fixture
def owner() -> str:
    return uuid4().hex


@pytest.fixture
def server() -> str:
    return os.environ["HOOKLANE_SERVER"]


@pytest.fixture
def admin(server: str) -> Iterator[Client]:
    with Client(server, os.environ["HOOKLANE_TOKEN"]) as client:
        yield client


@pytest.fixture
def pull_endpoint(admin: Client, owner: str) -> str:
    request = v1.CreateEndpointRequest(endpoint=v1.Endpoint(owner=owner, pull=True))
    return admin.endpoints.CreateEndpoint(request).endpoint.id


@pytest.fixture
def port() -> int:
    """A port on which nothing listens, below those that the system hands to other tests."""
    while True:
        port = random.randrange(10_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


@pytest.fixture
def proxy(server: str) -> Iterator[Proxy]:
    with closing(Proxy(server)) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def receiver() -> Iterator[str]:
    """The URL of a receiver that accepts everything."""

    class Accept(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Accept) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
