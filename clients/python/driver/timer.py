"""Either client, as `make bench-interfaces` times it. The argument `async` picks `AsyncClient`.

benches/interfaces/languages.py lists the commands.
"""

import asyncio
import json
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

from hooklane import AsyncClient, Client, new_event, v1

BATCH = 100
SETTINGS = os.environ["HOOKLANE_SERVER"], os.environ["HOOKLANE_TOKEN"]


class Tally:
    """Counts pulled events, and stops the loop when it has enough."""

    def __init__(self, wanted: int, stop: threading.Event | asyncio.Event) -> None:
        self.seen, self._wanted, self._stop = 0, wanted, stop

    def __call__(self, _: v1.Event) -> None:
        self.seen += 1
        if self.seen == self._wanted:
            self._stop.set()


def commands() -> Iterator[tuple[str, str, int, object]]:
    data = None
    for line in sys.stdin:
        command, name, count = line.split()
        if command == "load":
            data = json.loads(Path(name).read_bytes())
            print(0, flush=True)
        else:
            yield command, name, int(count), data


def event(owner: str, data: object, number: int) -> v1.Event:
    key = f"orders/{number}"
    return new_event(owner, "order.paid", data, id=str(uuid4()), subject=key, ordering_key=key)


def run(client: Client, command: str, name: str, count: int, data: object) -> int:
    if command == "pull":
        stop = threading.Event()
        client.consume(name, tally := Tally(count, stop), stop=stop)
        return tally.seen
    if command == "emit":
        return sum(client.emit_event(event(name, data, it)).delivery_count for it in range(count))
    queued = 0
    for first in range(0, count, BATCH):
        events = [event(name, data, first + it) for it in range(BATCH)]
        queued += sum(it.delivery_count for it in client.emit_batch(events))
    return queued


async def run_async(client: AsyncClient, command: str, name: str, count: int, data: object) -> int:
    if command == "pull":
        stop = asyncio.Event()
        await client.consume(name, tally := Tally(count, stop), stop=stop)
        return tally.seen
    queued = 0
    if command == "emit":
        for number in range(count):
            queued += (await client.emit_event(event(name, data, number))).delivery_count
        return queued
    for first in range(0, count, BATCH):
        events = [event(name, data, first + it) for it in range(BATCH)]
        queued += sum(it.delivery_count for it in await client.emit_batch(events))
    return queued


async def serve_async() -> None:
    async with AsyncClient(*SETTINGS) as client:
        for command in commands():
            print(await run_async(client, *command), flush=True)


def serve() -> None:
    with Client(*SETTINGS) as client:
        for command in commands():
            print(run(client, *command), flush=True)


if sys.argv[1:] == ["async"]:
    asyncio.run(serve_async())
else:
    serve()
