"""Time limits that the caller sets, and what a try that runs out does to the connection."""

import pytest
from grpc import StatusCode

from hooklane import Client, v1
from programs import DRIVERS, Programs, wait_until
from proxy import Proxy
from stand_in import server_failing_with


def test_a_try_on_a_silent_connection_is_repeated_on_a_new_one(
    programs: Programs, admin: Client, owner: str, proxy: Proxy
) -> None:
    proxy.lose_next_message("silence")

    lines = programs.run(
        "driver", "emit", owner, HOOKLANE_SERVER=proxy.address, TRY_TIMEOUT_MS="1000"
    )

    [event] = admin.deliveries.ListEvents(v1.ListEventsRequest(owner=owner)).events
    assert lines == [f"{event.id} duplicate"]


def test_the_old_connection_lasts_as_long_as_its_other_calls(
    programs: Programs, admin: Client, owner: str, receiver: str, proxy: Proxy
) -> None:
    endpoint = v1.Endpoint(owner=owner, url=receiver)
    admin.endpoints.CreateEndpoint(v1.CreateEndpointRequest(endpoint=endpoint))
    proxy.lose_next_emit()

    settings = {"HOOKLANE_SERVER": proxy.address, "TRY_TIMEOUT_MS": "1000"}
    with programs.start("driver", "beside", owner, **settings) as lines:
        assert next(lines) == "watching"
        lines.proceed()
        event_id, _ = next(lines).split()

        assert next(lines) == event_id
        assert proxy.opened > 1
        wait_until(lambda: proxy.closed == proxy.opened - 1, "only the new connection is open")


def test_the_limit_on_a_whole_emit_cuts_a_try_short(programs: Programs) -> None:
    with server_failing_with(None) as (server, tries):
        lines = programs.run("driver", "emit", "o", HOOKLANE_SERVER=server, EMIT_TIMEOUT_MS="700")

    assert lines == ["error 4"]
    assert all(it.timeout < 1 for it in tries)


@pytest.mark.parametrize("driver", [it for it in DRIVERS if it != "java"])
class TestTheLimitOfOneCall:
    def test_it_ends_the_emit_when_it_passes(self, driver: str) -> None:
        with server_failing_with(None) as (server, _):
            settings = {"HOOKLANE_SERVER": server, "OWN_TIMEOUT_MS": "500"}
            assert Programs(driver).run("driver", "emit", "o", **settings) == ["error 4"]

    def test_it_may_be_longer_than_the_clients(self, driver: str) -> None:
        with server_failing_with(StatusCode.UNAVAILABLE) as (server, tries):
            settings = {"OWN_TIMEOUT_MS": "60000", "EMIT_TIMEOUT_MS": "1"}
            lines = Programs(driver).run("driver", "emit", "o", HOOKLANE_SERVER=server, **settings)

        assert lines == [f"{tries[0].id} new"]
        # In Go it is the context's deadline, and the limit on a try stays.
        assert tries[1].timeout > (5 if driver == "go" else 50)
