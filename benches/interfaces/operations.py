"""Single calls whose work is in the server. They are made over gRPC, with the Python client."""

import json
from collections.abc import Iterator

from hooklane import v1
from receiver import receiver
from server import Server
from timing import PATIENCE, RUNS, SHORT_RUNS, Timing, check, timed
from traffic import USUAL, compact, records


def erase(server: Server, scale: int) -> Iterator[Timing]:
    client, endpoints, events = server.client, 100 * scale, 10_000 * scale
    for number in range(endpoints):
        server.add_pull_endpoint("wide", f"wide-{number}")
    ids = server.fill("wide", RUNS)

    def erase_event(run: int) -> int:
        request = v1.EraseEventRequest(owner="wide", event_id=ids[run])
        return client.deliveries.EraseEvent(request, timeout=PATIENCE).skipped_count

    yield timed("one event, by the endpoints that it waits for", endpoints, erase_event)
    left = client.deliveries.ListEvents(v1.ListEventsRequest(owner="wide")).events
    check("erased events", sum(it.erased for it in left), RUNS)

    server.fill(server.add_pull_endpoint("leaving"), events)
    server.cli("pull", "leaving", "--limit", str(events // 2))
    server.check_counts("leaving", pending=events // 2, delivered=events // 2)

    def delete_owner(_: int) -> int:
        request = v1.DeleteOwnerRequest(owner="leaving")
        return client.endpoints.DeleteOwner(request, timeout=PATIENCE).event_count

    yield timed("an owner's events, half of them delivered", events, delete_owner, runs=1)
    check("events left", server.events(owner="leaving"), [])


def attempt(server: Server, scale: int) -> Iterator[Timing]:
    client, size = server.client, 100 * scale
    with receiver() as url:
        batch = v1.Batch(max_events=size, max_bytes=2_000_000)
        endpoint = v1.Endpoint(id="batches", owner="batches", url=url, batch=batch)
        client.endpoints.CreateEndpoint(v1.CreateEndpointRequest(endpoint=endpoint, disabled=True))
        server.fill("batches", size)
        watch = client.deliveries.WatchAttempts(v1.WatchAttemptsRequest(), timeout=PATIENCE)
        next(watch)
        server.cli("endpoint", "enable", "batches")
        request = v1.GetAttemptRequest(id=next(it.attempt.id for it in watch if it.attempt.id))
        watch.cancel()

    def get(_: int) -> int:
        return client.deliveries.GetAttempt(request).request.body.count('"customer"')

    yield timed("`GetAttempt`, by the events in its request", size, get, runs=SHORT_RUNS)
    body = client.deliveries.GetAttempt(request).request.body
    check("the rebuilt data", json.loads(body)[-1]["data"], USUAL)


def broadcast(server: Server, scale: int) -> Iterator[Timing]:
    owners = 10_000 * scale
    server.add_customers(owners)
    events = [v1.Event(**it) for it in records("", RUNS, data_json=compact(USUAL))]

    def send(run: int) -> int:
        request = v1.BroadcastRequest(event=events[run])
        return server.client.emitter.Broadcast(request, timeout=PATIENCE).delivery_count

    yield timed("owners with one endpoint each", owners, send)
    server.check_emitted("original", RUNS)


def backfill(server: Server, scale: int) -> Iterator[Timing]:
    events = 10_000 * scale
    server.fill(server.add_pull_endpoint("acme"), events)
    added = [server.add_pull_endpoint("acme", f"new-{run}") for run in range(RUNS)]

    def replay(run: int) -> int:
        request = v1.ReplayDeliveriesRequest(endpoint_id=added[run], scope=v1.REPLAY_SCOPE_MISSING)
        return server.client.deliveries.ReplayDeliveries(request, timeout=PATIENCE).count

    yield timed("events for a new endpoint", events, replay)
    server.check_counts(added[-1], pending=events)


def search(server: Server, scale: int) -> Iterator[Timing]:
    endpoints = 100_000 * scale
    server.add_customers(endpoints)

    def first_page(what: str, query: str, matches: int) -> Timing:
        request = v1.ListEndpointsRequest(query=query, page_size=50)
        find = server.client.endpoints.ListEndpoints
        return timed(what, endpoints, lambda _: len(find(request).endpoints), matches, runs=5)

    yield first_page("endpoints, for a text that one has", f"/shop-{endpoints - 7}/", 1)
    yield first_page("endpoints, for a text that one in 1,000 has", "777/orders", 50)
    yield first_page("endpoints, for a text that a third have", "équipe paris", 50)
