"""The examples, and the code in docs/clients.md."""

from hooklane import Client, v1
from programs import Programs


def test_the_example_verifies_its_request_and_sees_the_attempt(programs: Programs) -> None:
    assert programs.run("roundtrip") == ["verified order.paid Zoë", "attempt 1 got 204"]


def test_the_documented_emit_reaches_an_endpoint(
    programs: Programs, admin: Client, receiver: str
) -> None:
    admin.endpoints.DeleteOwner(v1.DeleteOwnerRequest(owner="acme"))
    endpoint = v1.Endpoint(owner="acme", url=receiver)
    admin.endpoints.CreateEndpoint(v1.CreateEndpointRequest(endpoint=endpoint))

    programs.run("snippet")

    [delivery] = admin.deliveries.ListDeliveries(v1.ListDeliveriesRequest(owner="acme")).deliveries
    assert (delivery.event.type, delivery.event.data_json) == ("order.paid", '{"order":4711}')
