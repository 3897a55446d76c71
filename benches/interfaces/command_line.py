"""The command line. It is built on the Rust client, and so stands for that too."""

import csv
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from server import Server
from timing import RUNS, SHORT_RUNS, Timing, check, timed
from traffic import TYPE, USUAL, compact, order, records

SCHEMA = {
    "type": "object",
    "required": ["customer", "lines"],
    "properties": {"lines": {"type": "array", "items": {"type": "object", "required": ["sku"]}}},
}


def write(name: str, rows: list[dict[str, Any]]) -> str:
    with open(name, "w", newline="") as file:
        if name.endswith(".csv"):
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(f"{compact(row)}\n" for row in rows)
    return name


def emit_one(server: Server, owner: str, data: str, number: int) -> int:
    key = f"orders/{number}"
    fields = "--owner", owner, "--id", str(uuid4()), "--subject", key, "--ordering-key", key
    return int(json.loads(server.cli("emit", TYPE, data, *fields, "--json"))["delivery_count"])


def emit_file(server: Server, what: str, form: str, count: int) -> Timing:
    server.add_pull_endpoint(form)
    data = compact(USUAL) if form == "csv" else USUAL
    files = [write(f"{run}.{form}", records(form, count, data=data)) for run in range(RUNS)]

    def emit(run: int) -> int:
        return int(json.loads(server.cli("emit", "--file", files[run], "--json"))["deliveries"])

    timing = timed(what, count, emit)
    server.check_emitted(form, RUNS * count)
    return timing


def rust(server: Server, scale: int) -> Iterator[Timing]:
    calls, many, kilobytes = 10 * scale, 1000 * scale, 100 * scale
    emit = partial(emit_one, server, server.add_pull_endpoint("single"), compact(USUAL))
    yield timed("`emit`, a process for each event", calls, lambda _: sum(map(emit, range(calls))))
    server.check_emitted("single", RUNS * calls)

    yield emit_file(server, "`emit --file`, events in JSON Lines", "jsonl", many)
    pull = partial(server.cli, "pull", "jsonl", "--limit", str(many))
    yield timed("`pull`, events", many, lambda _: pull().count(b"\n"))
    server.check_counts("jsonl", delivered=RUNS * many)

    large = order(kilobytes)
    Path("large.json").write_text(compact(large))
    emit = partial(emit_one, server, server.add_pull_endpoint("large"), "@large.json")
    yield timed("`emit`, kB in one event", kilobytes, emit, 1, runs=SHORT_RUNS)
    server.check_emitted("large", SHORT_RUNS, large)


def listing(server: Server, what: str, command: str, count: int) -> Timing:
    """Time a listing as a table, which has a line for each item below its header."""
    return timed(what, count, lambda _: server.cli(*command.split()).count(b"\n") - 1)


def import_endpoints(server: Server, count: int) -> Timing:
    def endpoint(owner: str) -> dict[str, str]:
        return {
            "owner": owner,
            "url": f"{server.address}/hooks/{owner}",
            "secret": uuid4().hex,
            "event_types": "order.*,invoice.paid",
            "description": "Bestellungen für 東京",
        }

    files = [
        write(f"{run}.csv", [endpoint(f"customer-{run}-{it}") for it in range(count)])
        for run in range(RUNS)
    ]

    def run(number: int) -> int:
        said = server.cli("endpoint", "import", files[number], "--disabled", "--json")
        return int(json.loads(said)["created"])

    return timed("`endpoint import`, endpoints in CSV", count, run)


def apply_types(server: Server, count: int) -> Timing:
    """Each run changes every type."""
    names = [f"order.step_{number}" for number in range(count)]
    for run in range(RUNS):
        entry = {"description": f"Änderung {run}", "schema": SCHEMA, "example": USUAL}
        Path(f"{run}.json").write_text(compact(dict.fromkeys(names, entry)))

    def apply(run: int) -> int:
        return server.cli("event-type", "apply", f"{run}.json").count(b" order.step_")

    timing = timed("`event-type apply`, types with a schema and an example", count, apply)
    check("types", server.cli("event-type", "list").count(f"Änderung {RUNS - 1}".encode()), count)
    return timing


def rows(server: Server, scale: int) -> Iterator[Timing]:
    endpoints, events = 100 * scale, 1000 * scale
    yield import_endpoints(server, endpoints)
    yield listing(server, "`endpoint list`", "endpoint list", RUNS * endpoints)

    yield emit_file(server, "`emit --file`, events in CSV", "csv", events)
    stored = RUNS * events
    server.cli("pull", "csv")
    for command in ("events", "delivery list", "attempts"):
        yield listing(server, f"`{command} --limit 0`", f"{command} --limit 0", stored)
    export = partial(server.cli, "events", "--limit", "0", "--json")
    yield timed("`events --limit 0 --json`", stored, lambda _: export().count(b'"data_json"'))

    yield apply_types(server, 100 * scale)
