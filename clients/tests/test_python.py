"""What only the Python clients have."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from importlib.metadata import distributions, requires
from select import select
from uuid import uuid4

import pytest

from hooklane import AsyncClient, Client, v1
from programs import INSTALLED, PATIENCE_SECONDS, wait_until
from proxy import Proxy
from stand_in import server_failing_with
from test_consume import emit, waiting

TOKEN = os.environ["HOOKLANE_TOKEN"]


@contextmanager
def service(server: str) -> Iterator[int]:
    """The port of the FastAPI example, under uvicorn."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        flags = ["--fd", str(listener.fileno()), "--log-level", "warning"]
        with subprocess.Popen(
            [sys.executable, "-m", "uvicorn", "service:app", *flags],
            cwd=INSTALLED / "python",
            env={**os.environ, "HOOKLANE_SERVER": server},
            pass_fds=[listener.fileno()],
        ) as process:
            try:
                yield listener.getsockname()[1]
            finally:
                process.kill()


def start_payment(port: int, owner: str) -> HTTPConnection:
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    body = json.dumps({"order": str(uuid4()), "total": "12345678901234567890.10"})
    headers = {"content-type": "application/json"}
    connection.request("POST", f"/customers/{owner}/payments", body, headers)
    return connection


def test_a_fastapi_service_emits_its_model(admin: Client, owner: str, server: str) -> None:
    with service(server) as port, closing(start_payment(port, owner)) as payment:
        event_id = json.load(payment.getresponse())

    [event] = admin.deliveries.ListEvents(v1.ListEventsRequest(owner=owner)).events
    assert event.id == event_id
    assert event.data_json.endswith('"total":12345678901234567890.10}')


def test_emits_that_hang_do_not_hold_up_another_route() -> None:
    # More than the threads that asyncio or FastAPI have for blocking calls.
    count = 50
    with (
        server_failing_with(*[None] * 1000) as (server, tries),
        service(server) as port,
        ExitStack() as stack,
    ):
        payments = [stack.enter_context(closing(start_payment(port, "o"))) for _ in range(count)]
        wait_until(lambda: len({it.id for it in tries}) == count, "all emits are under way")

        health = stack.enter_context(
            closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS))
        )
        health.request("GET", "/health")

        assert health.getresponse().status == 200
        assert select([payment.sock for payment in payments], [], [], 0)[0] == []


def test_an_async_client_outlives_its_event_loop(owner: str, proxy: Proxy) -> None:
    client = AsyncClient(proxy.address, TOKEN)

    for duplicate in (False, True):
        assert asyncio.run(client.emit(owner, "test", 1, id="same")).duplicate == duplicate

    asyncio.run(client.close())
    wait_until(lambda: proxy.closed == proxy.opened == 2, "both connections are closed")


@pytest.mark.parametrize("in_handler", [False, True])
def test_a_cancelled_loop_confirms_only_a_page_that_was_handled(
    admin: Client, owner: str, pull_endpoint: str, server: str, in_handler: bool
) -> None:
    ids = emit(admin, owner, "a")

    async def handle(_: v1.Event) -> None:
        task = asyncio.current_task()
        assert task is not None
        task.cancel()
        if in_handler:
            await asyncio.sleep(0)

    async def consume() -> None:
        async with AsyncClient(server, TOKEN) as client:
            await client.consume(pull_endpoint, handle)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(consume())
    assert waiting(admin, owner) == (ids if in_handler else [])


def test_the_blocking_loop_refuses_an_async_handler(
    admin: Client, owner: str, pull_endpoint: str
) -> None:
    ids = emit(admin, owner, "a")

    with pytest.raises(TypeError, match="AsyncClient"):
        admin.consume(pull_endpoint, lambda _: asyncio.sleep(0))
    assert waiting(admin, owner) == ids


def test_the_oldest_drivers_run_on_the_lower_bounds() -> None:
    bounds = {it.replace("<", ">").split(">")[0]: it for it in requires("hooklane") or ()}
    oldest = {it.name: it.version for it in distributions(path=[str(INSTALLED / "python/oldest")])}

    assert oldest.keys() == {name for name, it in bounds.items() if "extra" not in it}
    assert all(f">={version}" in bounds[name] for name, version in oldest.items())
