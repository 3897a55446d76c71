"""What a pull loop hands over, and what it confirms."""

from contextlib import closing

from hooklane import Client, new_event, v1
from programs import Programs
from proxy import Fault, Proxy


def emit(admin: Client, owner: str, types: str) -> list[str]:
    events = [new_event(owner, type, None) for type in types.split()]
    return [response.event_id for response in admin.emit_batch(events)]


def waiting(admin: Client, owner: str) -> list[str]:
    request = v1.ListDeliveriesRequest(owner=owner, state=v1.DELIVERY_STATE_PENDING)
    return sorted(it.event.id for it in admin.deliveries.ListDeliveries(request).deliveries)


def test_a_stop_finishes_and_confirms_the_page_in_hand(
    programs: Programs, admin: Client, owner: str, pull_endpoint: str
) -> None:
    ids = emit(admin, owner, "a b c  stop d e  f")

    assert programs.run("driver", "consume", pull_endpoint) == [*ids[:6], "stopped"]
    assert waiting(admin, owner) == ids[6:]


def test_a_handlers_error_leaves_its_whole_page_unconfirmed(
    programs: Programs, admin: Client, owner: str, pull_endpoint: str
) -> None:
    ids = emit(admin, owner, "a b c  d fail e")

    assert programs.run("driver", "consume", pull_endpoint) == [*ids[:5], "handler failed"]
    assert waiting(admin, owner) == ids[3:]


def test_a_loop_resumes_with_no_gap_and_no_repeat_and_stops_while_it_waits(
    programs: Programs, admin: Client, owner: str, pull_endpoint: str, proxy: Proxy, fault: Fault
) -> None:
    [first] = emit(admin, owner, "a")
    with programs.start("driver", "consume", pull_endpoint, HOOKLANE_SERVER=proxy.address) as lines:
        assert next(lines) == first
        proxy.lose_next_message(fault)
        [lost] = emit(admin, owner, "b")
        assert [next(lines), next(lines)] == ["disconnect", lost]

        lines.process.terminate()
        assert list(lines) == ["stopped"]
    assert waiting(admin, owner) == []


def test_a_loop_waits_for_a_server_that_is_away(
    programs: Programs, admin: Client, owner: str, pull_endpoint: str, port: int, server: str
) -> None:
    [id] = emit(admin, owner, "stop")
    address = f"127.0.0.1:{port}"
    with programs.start("driver", "consume", pull_endpoint, HOOKLANE_SERVER=address) as lines:
        assert next(lines) == "disconnect"
        with closing(Proxy(server, port=port)):
            assert [line for line in lines if line != "disconnect"] == [id, "stopped"]


def test_a_lasting_error_ends_a_loop(programs: Programs) -> None:
    assert programs.run("driver", "consume", "no-such-endpoint") == ["error 5"]


def test_an_interrupt_in_java_confirms_the_handled_page(
    admin: Client, owner: str, pull_endpoint: str
) -> None:
    ids = emit(admin, owner, "a b interrupt  c")

    assert Programs("java").run("driver", "consume", pull_endpoint) == [*ids[:3], "interrupted"]
    assert waiting(admin, owner) == ids[3:]
