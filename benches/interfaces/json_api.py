"""JSON over HTTP, on one connection. Bodies are made beforehand, and parsing answers is timed."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from typing import Any
from urllib.parse import quote, urlsplit

from server import Server
from timing import PATIENCE, RUNS, SHORT_RUNS, Timing, check, timed
from traffic import USUAL, compact, order, records


class Api(HTTPConnection):
    def __init__(self, server: Server) -> None:
        super().__init__(urlsplit(server.address).netloc, timeout=PATIENCE)
        self._token = server.token

    def call(self, path: str, body: bytes | None = None) -> dict[str, Any]:
        headers = {"authorization": f"Bearer {self._token}", "content-type": "application/json"}
        self.request("GET" if body is None else "POST", path, body, headers)
        response = self.getresponse()
        answer: dict[str, Any] = json.loads(response.read())
        check(f"the status of {path}", response.status, 200)
        return answer


def encode(value: object) -> bytes:
    return compact(value).encode()


def count_pages(page_after: Callable[[str], dict[str, Any]], field: str, most: int) -> int:
    count, token = 0, ""
    for _ in range(most):
        page = page_after(token)
        count += len(page.get(field, ()))
        if not (token := page.get("nextPageToken") or page.get("next_page_token") or ""):
            break
    return count


def emits(api: Api, server: Server, scale: int) -> Iterator[Timing]:
    few, many, kilobytes = 100 * scale, 1000 * scale, 100 * scale
    for owner in ("single", "batch", "large"):
        server.add_pull_endpoint(owner)

    def post(bodies: list[bytes]) -> int:
        return sum(api.call("/v1/events", body)["delivery_count"] for body in bodies)

    singles = [list(map(encode, records("single", few, data=USUAL))) for _ in range(RUNS)]
    yield timed("`POST /v1/events`, one at a time", few, lambda run: post(singles[run]))
    server.check_emitted("single", RUNS * few)

    large = order(kilobytes)
    larges = [[encode(it)] for it in records("large", SHORT_RUNS, data=large)]
    what = "`POST /v1/events`, kB in one event"
    yield timed(what, kilobytes, lambda run: post(larges[run]), 1, runs=SHORT_RUNS)
    server.check_emitted("large", SHORT_RUNS, large)

    batch = partial(records, "batch", 100, data_json=compact(USUAL))
    batches = [[encode({"events": batch()}) for _ in range(many // 100)] for _ in range(RUNS)]

    def emit_batches(run: int) -> int:
        answers = (api.call("/hooklane.v1.EmitService/EmitBatch", it) for it in batches[run])
        return sum(it["deliveryCount"] for answer in answers for it in answer["results"])

    yield timed("`EmitBatch`, events in batches of 100", many, emit_batches)
    server.check_emitted("batch", RUNS * many)


def reads(api: Api, server: Server, scale: int) -> Iterator[Timing]:
    """Read the events that `emits` sent in batches."""
    many = 1000 * scale
    stored = RUNS * many

    receipt = ""

    def pull_page() -> int:
        nonlocal receipt
        page = api.call("/v1/webhooks/batch/pull", encode({"ack": receipt}))
        receipt = page.get("receipt", "")
        return len(page["events"])

    def pull(_: int) -> int:
        return sum(pull_page() for _page in range(many // 100))

    yield timed("events pulled in pages of 100", many, pull)
    check("events left", pull_page(), 0)
    server.check_counts("batch", delivered=stored)

    def events(token: str) -> dict[str, Any]:
        request = {"owner": "batch", "page_size": 1000, "page_token": token}
        return api.call("/hooklane.v1.DeliveryService/ListEvents", encode(request))

    def route(field: str, token: str) -> dict[str, Any]:
        return api.call(f"/v1/webhooks/batch/{field}?page_size=1000&page_token={quote(token)}")

    def listing(what: str, page_after: Callable[[str], dict[str, Any]], field: str) -> Timing:
        return timed(what, stored, lambda _: count_pages(page_after, field, stored))

    yield listing("`ListEvents`, in pages of 1,000", events, "events")
    for field in ("deliveries", "attempts"):
        yield listing(f"`GET …/{field}`, in pages of 1,000", partial(route, field), field)


def rows(server: Server, scale: int) -> Iterator[Timing]:
    with closing(Api(server)) as api:
        yield from emits(api, server, scale)
        yield from reads(api, server, scale)
