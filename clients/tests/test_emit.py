"""What an emit stores, and when it is tried again."""

import re
import socket
import time
from contextlib import closing
from uuid import UUID

import pytest
from grpc import StatusCode

from hooklane import Client, v1
from programs import PATIENCE_SECONDS, Programs
from proxy import Fault, Proxy
from stand_in import server_failing_with


def stored(admin: Client, owner: str) -> list[v1.Event]:
    request = v1.ListEventsRequest(owner=owner, page_size=1000)
    return list(reversed(admin.deliveries.ListEvents(request).events))


def test_every_field_is_stored_and_text_is_not_escaped(
    programs: Programs, admin: Client, owner: str
) -> None:
    assert programs.run("driver", "fields", owner) == ["i new"]

    [event] = stored(admin, owner)
    assert event.data_json == '{"text":"Zoë <b>&</b> 🦀"}'
    assert (event.type, event.subject, event.source, event.ordering_key) == ("test", "s", "o", "k")
    assert event.time.ToMilliseconds() == 1_700_000_000_250


def test_what_json_cannot_hold_is_refused(programs: Programs, admin: Client, owner: str) -> None:
    assert programs.run("driver", "not-json", owner) == ["refused"] * 6
    assert stored(admin, owner) == []


def test_a_request_refused_while_it_is_being_sent_fails_with_the_servers_code(
    programs: Programs, owner: str
) -> None:
    assert programs.run("driver", "too-large", owner) == ["error 3"]


def test_an_emit_whose_answer_is_lost_is_stored_once(
    programs: Programs, admin: Client, owner: str, proxy: Proxy, fault: Fault
) -> None:
    proxy.lose_next_message(fault)

    lines = programs.run("driver", "emit", owner, HOOKLANE_SERVER=proxy.address)

    [event] = stored(admin, owner)
    assert lines == [f"{event.id} duplicate"]


def test_a_batch_whose_answer_is_lost_is_stored_once_with_ids_in_time_order(
    programs: Programs, admin: Client, owner: str, proxy: Proxy
) -> None:
    proxy.lose_next_message("close")

    lines = programs.run("driver", "batch", owner, HOOKLANE_SERVER=proxy.address)

    ids = [event.id for event in stored(admin, owner)]
    assert len(ids) == 100
    assert lines == [f"{id} duplicate" for id in sorted(ids)]
    for id in ids:
        assert re.fullmatch("msg_[0-9a-f]{32}", id)
        assert UUID(id[4:]).version == 7
        assert int(id[4:16], 16) / 1000 == pytest.approx(time.time(), abs=60)


def test_outage_and_overload_are_retried_with_the_same_id(programs: Programs) -> None:
    with server_failing_with(StatusCode.UNAVAILABLE, StatusCode.RESOURCE_EXHAUSTED) as (
        server,
        tries,
    ):
        lines = programs.run("driver", "emit", "acme", HOOKLANE_SERVER=server)

    assert [it.id for it in tries] == [tries[0].id] * 3
    assert lines == [f"{tries[0].id} new"]


def test_the_sixth_failure_is_the_last(programs: Programs) -> None:
    with server_failing_with(*[StatusCode.UNAVAILABLE] * 6) as (server, tries):
        assert programs.run("driver", "emit", "acme", HOOKLANE_SERVER=server) == ["error 14"]

    assert len(tries) == 6


@pytest.mark.parametrize("code", [StatusCode.INVALID_ARGUMENT, StatusCode.INTERNAL], ids=str)
def test_other_errors_are_not_retried(programs: Programs, code: StatusCode) -> None:
    with server_failing_with(code) as (server, tries):
        lines = programs.run("driver", "emit", "acme", HOOKLANE_SERVER=server)

    assert lines == [f"error {code.value[0]}"]
    assert len(tries) == 1


def test_an_emit_reaches_a_server_that_comes_back(
    programs: Programs, owner: str, port: int, server: str
) -> None:
    with (
        socket.create_server(("127.0.0.1", port)) as dying,
        programs.start("driver", "fields", owner, HOOKLANE_SERVER=f"127.0.0.1:{port}") as lines,
    ):
        dying.settimeout(PATIENCE_SECONDS)
        connection, _ = dying.accept()
        dying.close()
        connection.close()
        with closing(Proxy(server, port=port)):
            assert next(lines) == "i new"
