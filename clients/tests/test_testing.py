"""The helpers for an application's tests, and the code in docs/testing.md."""

import asyncio
import os
import re
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import psycopg
import pytest

from hooklane import AsyncClient, new_event, v1
from hooklane.testing import TemporaryServer
from programs import INSTALLED, wait_until

PAGE = (Path(__file__).parents[2] / "docs/testing.md").read_text("utf-8")


def blocks(fence: str) -> list[str]:
    return re.findall(f"^```{fence}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


def run(*command: str, cwd: Path) -> str:
    done = subprocess.run(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module", autouse=True)
def _developers_settings() -> Iterator[None]:
    """A server that read this setting would not start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOOKLANE_DATABASE_URL", "not a URL")
        yield


def test_the_documented_python_tests_pass(tmp_path: Path) -> None:
    (tmp_path / "test_orders.py").write_text("\n".join(blocks("python")))

    assert "3 passed" in run(sys.executable, "-m", "pytest", "-W", "error", cwd=tmp_path)


def test_the_documented_typescript_test_passes_in_a_default_jest_project() -> None:
    project = INSTALLED / "jest"
    (project / "orders.test.js").write_text("\n".join(blocks("js")))

    output = run("npm", "test", cwd=project)

    assert "Test Suites: 2 passed, 2 total" in output
    assert "did not exit" not in output


def test_the_documented_shell_session_finds_its_event(tmp_path: Path) -> None:
    [script] = [block for block in blocks("sh") if "--supervised" in block]

    output = run("bash", "-euo", "pipefail", "-c", script, cwd=tmp_path)

    assert output.splitlines()[-1] == 'order.paid {"order":4711}'


def test_the_documented_sql_sees_its_own_events_and_leaves_none(hooklane: TemporaryServer) -> None:
    grants, transaction = blocks("sql")
    with psycopg.connect(hooklane.database_url, autocommit=True) as database:
        database.execute("CREATE ROLE app")
        database.execute(grants)
        database.execute("SET ROLE app")
        results = [database.execute(statement) for statement in transaction.split(";")[:-1]]

        assert results[-2].fetchall() == [("acme", "order.paid", {"order": 4711})]
    assert hooklane.events() == []


def test_a_reset_leaves_nothing_not_even_what_sql_has_just_committed(
    hooklane: TemporaryServer,
) -> None:
    client = hooklane.client
    for owner in ("quiet", "_system"):
        endpoint = v1.Endpoint(owner=owner, pull=True)
        client.endpoints.CreateEndpoint(v1.CreateEndpointRequest(endpoint=endpoint))
    client.tokens.CreateToken(v1.CreateTokenRequest(role=v1.ROLE_EMIT))
    client.event_types.DeclareEventType(v1.DeclareEventTypeRequest(event_type={"name": "a"}))
    client.emit("acme", "a", 1, id="same")
    with psycopg.connect(hooklane.database_url) as database:
        database.execute("SELECT hooklane.emit('by-sql', 'a', '1')")

    hooklane.reset()

    assert hooklane.events() == []
    assert not client.endpoints.ListEndpoints(v1.ListEndpointsRequest()).endpoints
    assert not client.tokens.ListTokens(v1.ListTokensRequest()).tokens
    assert not client.event_types.ListEventTypes(v1.ListEventTypesRequest()).event_types
    assert not client.emit("acme", "a", 2, id="same").duplicate


def test_events_come_oldest_first_across_pages(hooklane: TemporaryServer) -> None:
    hooklane.client.emit_batch(new_event("acme", "a", number) for number in range(1000))
    hooklane.client.emit("other", "b", 1000)

    assert [event.data for event in hooklane.events()] == list(range(1001))
    assert [event.data for event in hooklane.events(type="b")] == [1000]
    assert [event.data for event in hooklane.events(owner="other")] == [1000]


def test_a_wait_ends_with_the_event_or_names_what_came_instead(hooklane: TemporaryServer) -> None:
    hooklane.client.emit("acme", "a", 1)
    with pytest.raises(AssertionError, match="acme a 1"):
        hooklane.wait_for(type="b", timeout=0.05)

    emitter = threading.Thread(target=hooklane.client.emit, args=("acme", "a", 2))
    emitter.start()
    assert hooklane.wait_for(lambda event: event.data > 1, timeout=30).data == 2
    emitter.join()


def test_the_helper_ignores_the_developers_postgres(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PGHOSTADDR", "not an address")
    with TemporaryServer() as server:
        assert server.events() == []


def test_a_generator_is_no_handler_and_confirms_nothing(hooklane: TemporaryServer) -> None:
    client, stop = hooklane.client, threading.Event()
    endpoint = v1.Endpoint(id="p", owner="acme", pull=True)
    client.endpoints.CreateEndpoint(v1.CreateEndpointRequest(endpoint=endpoint))
    client.emit("acme", "a", 1)

    def handle(event: v1.Event) -> Iterator[v1.Event]:
        stop.set()
        return (it for it in [event])

    async def handle_async(event: v1.Event) -> AsyncIterator[v1.Event]:
        yield event

    async def consume() -> None:
        async with AsyncClient(hooklane.address, hooklane.token) as client:
            await asyncio.wait_for(client.consume("p", handle_async), 10)

    with pytest.raises(TypeError, match="generator"):
        client.consume("p", handle, stop=stop)
    with pytest.raises(TypeError, match="generator"):
        asyncio.run(consume())
    assert len(client.deliveries.PullEvents(v1.PullEventsRequest(endpoint_id="p")).events) == 1


def test_a_server_that_cannot_start_is_an_error(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOOKLANE_POSTGRES_BIN", os.devnull)
    with pytest.raises(RuntimeError, match="ended with status"):
        TemporaryServer()


def test_a_server_ends_with_a_test_run_that_is_killed() -> None:
    code = "from hooklane.testing import *; it = TemporaryServer(); print(it.database_url); input()"
    with subprocess.Popen(
        [sys.executable, "-u", "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout is not None
        with psycopg.connect(process.stdout.readline().strip()) as database:
            [(folder,)] = database.execute("SHOW data_directory")
        assert Path(folder).exists()
        process.kill()

    wait_until(lambda: not Path(folder).exists(), "the server has removed its folder")
