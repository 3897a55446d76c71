"""The default time limits, at their real length. The scenarios all run at once."""

import time
from collections.abc import Callable, Iterator

import pytest

from programs import DRIVERS
from scenarios import Outcomes, Scene, start_scenarios
from stand_in import server_failing_with


def an_emit_gets_10_seconds_a_try_and_30_in_all(scene: Scene) -> None:
    with server_failing_with(*[None] * 6) as (server, tries):
        lines = scene.programs.run("driver", "emit", "acme", HOOKLANE_SERVER=server)

    assert lines == ["error 4"]
    assert len(tries) == len({it.peer for it in tries}) > 1
    assert len({it.id for it in tries}) == 1
    assert 9 < max(it.timeout for it in tries) < 10.5
    # A slow start uses up some of the time before the server sees the first try.
    assert 20 < tries[-1].arrival + tries[-1].timeout - tries[0].arrival < 31


def a_watch_leaves_a_silent_connection_and_has_not_pinged_it(scene: Scene) -> None:
    scene.create_endpoint()
    server = scene.proxy.address
    with scene.programs.start("driver", "watch", scene.owner, HOOKLANE_SERVER=server) as lines:
        news = (line for line in lines if line != "heartbeat")
        while next(lines) != "heartbeat":
            pass
        began = time.monotonic()
        scene.proxy.lose_next_message("silence")
        lost = scene.emit()

        assert next(news) == "disconnect"
        assert 40 < time.monotonic() - began < 70
        assert next(news) == lost
    # One can be on its way already, by which gRPC measures the bandwidth.
    assert scene.proxy.pings_in_silence <= 1


def heartbeats_keep_a_quiet_watch_open(scene: Scene) -> None:
    scene.create_endpoint()
    with scene.programs.start("driver", "watch", scene.owner) as lines:
        while next(lines) != "heartbeat":
            pass
        assert [next(lines) for _ in range(4)] == ["heartbeat"] * 4
        assert scene.emit() == next(lines)


def a_pull_leaves_a_silent_connection(scene: Scene) -> None:
    endpoint = scene.create_endpoint(pull=True)
    first = scene.emit()
    server = scene.proxy.address
    with scene.programs.start("driver", "consume", endpoint, HOOKLANE_SERVER=server) as lines:
        assert next(line for line in lines if line != "disconnect") == first
        began = time.monotonic()
        scene.proxy.lose_next_message("silence")
        lost = scene.emit()

        assert next(lines) == "disconnect"
        assert 40 < time.monotonic() - began < 70
        assert next(lines) == lost


@pytest.fixture(scope="module")
def outcomes(request: pytest.FixtureRequest, receiver: str) -> Iterator[Outcomes]:
    with start_scenarios(request.session.items, receiver) as outcomes:
        yield outcomes


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize(
    "scenario",
    [
        an_emit_gets_10_seconds_a_try_and_30_in_all,
        a_watch_leaves_a_silent_connection_and_has_not_pinged_it,
        heartbeats_keep_a_quiet_watch_open,
        a_pull_leaves_a_silent_connection,
    ],
)
def test(
    scenario: Callable[[Scene], None],
    driver: str,
    outcomes: Outcomes,
    request: pytest.FixtureRequest,
) -> None:
    outcomes[request.node.nodeid].result()
