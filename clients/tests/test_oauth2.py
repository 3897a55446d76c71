"""Deliveries with tokens from a real OAuth2 server, npm's oidc-provider."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlencode

import pytest

from hooklane import Client, v1
from programs import PATIENCE_SECONDS, Programs
from test_receivers import accepts

CLIENTS = ["client_secret_basic", "client_secret_post"]
SECRET = "a+b c:d%41&e=f/g"


@pytest.fixture
def provider(port: int) -> Iterator[int]:
    """The port of the OAuth2 server."""
    with Programs("typescript").start("express/test/oauth2", PORT=str(port), CLIENT_SECRET=SECRET):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not accepts(port):
            assert time.monotonic() < deadline, "the OAuth2 server does not listen"
            time.sleep(0.02)
        yield port


@pytest.fixture
def grants() -> list[tuple[str, str]]:
    """The client and the scopes of each token that the receiver has accepted."""
    return []


@pytest.fixture
def url(provider: int, grants: list[tuple[str, str]]) -> Iterator[str]:
    """The URL of a receiver that asks the OAuth2 server about each token."""

    class Introspect(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            scheme, _, token = self.headers.get("authorization", "").partition(" ")
            form = {"token": token, "client_id": "client_secret_post", "client_secret": SECRET}
            headers = {"content-type": "application/x-www-form-urlencoded"}
            with closing(HTTPConnection("127.0.0.1", provider)) as connection:
                connection.request("POST", "/token/introspection", urlencode(form), headers)
                grant = json.load(connection.getresponse())
            if accepted := scheme == "Bearer" and grant.get("active"):
                grants.append((grant["client_id"], grant["scope"]))
            self.send_response(204 if accepted else 401)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Introspect) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def deliver(admin: Client, owner: str, url: str, port: int, client: str, secret: str) -> v1.Attempt:
    """Emit an event to a new endpoint, and return its only attempt."""
    oauth2 = v1.OAuth2(
        token_url=f"http://127.0.0.1:{port}/token",
        client_id=client,
        client_secret=secret,
        scopes=["hooks:read", "hooks:write"],
    )
    retry = v1.RetryPolicy(max_attempts=1)
    endpoint = v1.Endpoint(owner=owner, url=url, oauth2=oauth2, retry_policy=retry)
    admin.endpoints.CreateEndpoint(v1.CreateEndpointRequest(endpoint=endpoint))
    deadline = time.monotonic() + PATIENCE_SECONDS
    with closing(admin.watch(v1.AttemptFilter(owner=owner))) as watch:
        next(watch)
        admin.emit(owner, "order.paid", {})
        while not (message := next(watch)).HasField("attempt"):
            assert time.monotonic() < deadline, "no attempt was made"
        return message.attempt


@pytest.mark.parametrize("client", CLIENTS)
def test_the_receiver_gets_a_valid_token(
    admin: Client, owner: str, url: str, provider: int, grants: list[tuple[str, str]], client: str
) -> None:
    attempt = deliver(admin, owner, url, provider, client, SECRET)
    assert attempt.status_code == 204, attempt
    assert grants == [(client, "hooks:read hooks:write")]


def test_a_wrong_secret_fails_with_the_words_of_the_token_server(
    admin: Client, owner: str, url: str, provider: int
) -> None:
    attempt = deliver(admin, owner, url, provider, CLIENTS[0], "not-the-secret")
    assert not attempt.success
    assert not attempt.HasField("status_code"), "the receiver was called"
    assert f"127.0.0.1:{provider}" in attempt.error
    assert "invalid_client" in attempt.error
    assert "not-the-secret" not in str(attempt)
