"""The receivers in docs/receiving.md, and what other libraries make of the server's requests."""

import json
import os
import socket
import subprocess
import time
from base64 import b64encode
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime, timedelta, timezone
from http.client import HTTPConnection
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from hooklane import Client, v1
from programs import PATIENCE_SECONDS, Programs

ROOT = Path(__file__).parents[2]
RECEIVERS = {"python": "receiver", "typescript": "express/receiver", "go": "receiver"}
PARSERS = "express/test/parsers"
DATA = {"order": 4711, "customer": "Zoë <&>"}


@pytest.fixture(params=RECEIVERS)
def programs(request: pytest.FixtureRequest) -> Programs:
    return Programs(request.param)


def create_endpoint(owner: str, port: int, path: str, *flags: str) -> str:
    """Create an endpoint with the command line's defaults, and return its secret."""
    url = f"http://127.0.0.1:{port}{path}"
    command = ["hooklane", "endpoint", "create", url, "--owner", owner, "--json", *flags]
    return str(json.loads(subprocess.check_output(command, timeout=PATIENCE_SECONDS))["secret"])


@contextmanager
def listening(
    programs: Programs, name: str, port: int, secret: str = ""
) -> Iterator[Iterator[str]]:
    """Give the lines that a receiver prints, once it accepts connections."""
    with programs.start(name, PORT=str(port), HOOKLANE_SECRET=secret) as lines:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not accepts(port):
            assert time.monotonic() < deadline, f"{name} does not listen"
            time.sleep(0.02)
        yield (line for line in lines if not line.startswith(" * "))  # Flask's banner


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def deliver(admin: Client, owner: str, data: object, source: str = "") -> int:
    """Emit an event, and return the status that its first attempt got."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    with closing(admin.watch(v1.AttemptFilter(owner=owner))) as watch:
        next(watch)
        admin.emit(owner, "order.paid", data, source=source)
        while not (message := next(watch)).HasField("attempt"):
            assert time.monotonic() < deadline, "no attempt was made"
        return message.attempt.status_code


def handled(lines: Iterator[str]) -> tuple[str, object]:
    event_type, data = next(lines).split(" ", 1)
    return event_type, json.loads(data)


def signed(secret: str, body: str, age: timedelta = timedelta()) -> dict[str, str]:
    when = datetime.now(timezone.utc) - age
    return {
        "webhook-id": "msg_1",
        "webhook-timestamp": str(int(when.timestamp())),
        "webhook-signature": Webhook(secret).sign("msg_1", when, body),
    }


def post(port: int, body: str, headers: dict[str, str]) -> int:
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)) as connection:
        connection.request(
            "POST", "/webhooks", body, {"content-type": "application/json"} | headers
        )
        return connection.getresponse().status


@pytest.mark.parametrize(
    ("fence", "path"),
    [("ts", "express/receiver.ts"), ("python", "flask/receiver.py"), ("go", "go/main.go")],
)
def test_the_page_shows_the_receiver_verbatim(fence: str, path: str) -> None:
    code = (ROOT / "examples/receivers" / path).read_text("utf-8")
    assert f"```{fence}\n{code}```\n" in (ROOT / "docs/receiving.md").read_text("utf-8")


@pytest.mark.parametrize("data", [DATA, {"text": "x" * 1_000_000}], ids=["small", "large"])
def test_a_genuine_event_is_handled(
    programs: Programs, admin: Client, owner: str, port: int, data: object
) -> None:
    secret = create_endpoint(owner, port, "/webhooks")
    with (
        ThreadPoolExecutor() as pool,
        listening(programs, RECEIVERS[programs.language], port, secret) as lines,
    ):
        # The receiver cannot answer until its output is read.
        event = pool.submit(handled, lines)
        assert deliver(admin, owner, data) == 204
        assert event.result() == ("order.paid", data)


def test_a_forged_event_is_refused(programs: Programs, owner: str, port: int) -> None:
    secret = create_endpoint(owner, port, "/webhooks")
    genuine, forged = '{"type": "genuine", "data": 1}', '{"type": "forged", "data": 1}'
    forgeries = {
        "unsigned": {},
        "another secret": signed(f"whsec_{b64encode(os.urandom(32)).decode()}", forged),
        "another body": signed(secret, genuine),
        "stale": signed(secret, forged, timedelta(minutes=10)),
        "malformed": signed(secret, forged) | {"webhook-signature": "nonsense"},
    }
    with listening(programs, RECEIVERS[programs.language], port, secret) as lines:
        statuses = {name: post(port, forged, headers) for name, headers in forgeries.items()}
        assert statuses == dict.fromkeys(forgeries, 401)

        assert post(port, genuine, signed(secret, genuine)) == 204
        assert handled(lines) == ("genuine", 1)


@pytest.mark.parametrize("path", ["/json", "/raw"])
def test_express_parsers_get_the_body_from_a_default_endpoint(
    admin: Client, owner: str, port: int, path: str
) -> None:
    create_endpoint(owner, port, path)
    with listening(Programs("typescript"), PARSERS, port) as lines:
        assert deliver(admin, owner, DATA) == 204
        event = json.loads(next(lines))
    assert event is not None, "the parser ignored the body"
    assert (event["specversion"], event["type"], event["data"]) == ("1.0", "order.paid", DATA)


@pytest.mark.parametrize("reading", ["base64", "utf-8"])
def test_a_secret_without_the_prefix_verifies_in_either_reading(
    programs: Programs, admin: Client, owner: str, port: int, reading: str
) -> None:
    secret = "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
    create_endpoint(owner, port, "/webhooks", "--secret", secret)
    if reading == "utf-8":
        secret = f"whsec_{b64encode(secret.encode()).decode()}"
    with listening(programs, RECEIVERS[programs.language], port, secret) as lines:
        assert deliver(admin, owner, DATA) == 204
        assert handled(lines) == ("order.paid", DATA)


def test_the_cloudevents_sdk_accepts_a_source_with_a_space(
    admin: Client, owner: str, port: int
) -> None:
    create_endpoint(owner, port, "/cloudevents", "--format", "cloudevents")
    with listening(Programs("typescript"), PARSERS, port) as lines:
        assert deliver(admin, owner, DATA, source="Billing Service") == 204
        event = json.loads(next(lines))
    assert (event.get("source"), event.get("data")) == ("Billing%20Service", DATA), event
