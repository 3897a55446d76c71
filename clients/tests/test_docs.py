"""The examples, and the code in docs/clients.md and docs/pull.md."""

import pytest

from hooklane import Client, v1
from programs import LANGUAGES, Programs, wait_until


@pytest.mark.parametrize("language", [*LANGUAGES, "python-oldest"])
def test_the_example_verifies_its_request_and_sees_the_attempt(language: str) -> None:
    assert Programs(language).run("roundtrip") == ["verified order.paid Zoë", "attempt 1 got 204"]


@pytest.mark.parametrize(
    ("language", "name"),
    [
        *((language, "snippet") for language in [*LANGUAGES, "python-async"]),
        ("typescript", "snippet.cjs"),
    ],
)
def test_the_documented_emit_reaches_an_endpoint(
    language: str, name: str, admin: Client, receiver: str
) -> None:
    admin.endpoints.DeleteOwner(v1.DeleteOwnerRequest(owner="acme"))
    endpoint = v1.Endpoint(owner="acme", url=receiver)
    admin.endpoints.CreateEndpoint(v1.CreateEndpointRequest(endpoint=endpoint))

    Programs(language).run(name)

    [delivery] = admin.deliveries.ListDeliveries(v1.ListDeliveriesRequest(owner="acme")).deliveries
    assert (delivery.event.type, delivery.event.data_json) == ("order.paid", '{"order":4711}')


@pytest.mark.parametrize("language", [*LANGUAGES, "python-async"])
def test_the_documented_loop_handles_and_confirms(language: str, admin: Client) -> None:
    admin.endpoints.DeleteOwner(v1.DeleteOwnerRequest(owner="acme"))
    endpoint = v1.Endpoint(id="acme-pull", owner="acme", pull=True)
    admin.endpoints.CreateEndpoint(v1.CreateEndpointRequest(endpoint=endpoint))
    admin.emit("acme", "order.paid", {"order": 4711})
    waiting = v1.ListDeliveriesRequest(owner="acme", state=v1.DELIVERY_STATE_PENDING)

    with Programs(language).start("pull") as lines:
        assert next(lines) == 'order.paid {"order":4711}'
        wait_until(lambda: not admin.deliveries.ListDeliveries(waiting).deliveries, "it confirms")
