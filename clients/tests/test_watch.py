"""How a watch resumes, and when it ends."""

from collections.abc import Iterator

from hooklane import Client, v1
from programs import Programs
from proxy import Fault, Proxy


def test_a_watch_resumes_with_no_gap_and_no_repeat(
    programs: Programs, admin: Client, owner: str, receiver: str, proxy: Proxy, fault: Fault
) -> None:
    endpoint = v1.Endpoint(owner=owner, url=receiver)
    admin.endpoints.CreateEndpoint(v1.CreateEndpointRequest(endpoint=endpoint))

    def emit() -> str:
        return admin.emit(owner, "test", None).event_id

    with programs.start("driver", "watch", owner, HOOKLANE_SERVER=proxy.address) as lines:
        assert next(lines) == "heartbeat"
        news: Iterator[str] = (line for line in lines if line != "heartbeat")

        # The first time only a heartbeat has given a cursor. The second time an attempt has.
        for _ in range(2):
            proxy.lose_next_message(fault)
            lost = emit()
            assert next(news) == "disconnect"
            later = emit()
            assert [next(news), next(news)] == [lost, later]

        last = emit()
        assert next(news) == last


def test_a_lasting_error_ends_a_watch(programs: Programs, owner: str) -> None:
    assert programs.run("driver", "watch", owner, HOOKLANE_TOKEN="wrong") == ["error 16"]
