"""Runs each group of rows at its usual size and at ten times that, and prints the table."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import command_line
import json_api
import languages
import migration
import operations
from server import Server
from timing import Timing

Group = Callable[[Server, int], Iterator[Timing]]

GROUPS: dict[str, Group] = {
    **{name: partial(languages.rows, name) for name in languages.TIMERS},
    "rust": command_line.rust,
    "cli": command_line.rows,
    "http": json_api.rows,
    "erase": operations.erase,
    "attempt": operations.attempt,
    "broadcast": operations.broadcast,
    "backfill": operations.backfill,
    "search": operations.search,
    "migration": migration.rows,
}


def measure(group: Group, scale: int) -> list[Timing]:
    with Server() as server:
        return list(group(server, scale))


def cell(timing: Timing) -> str:
    seconds = timing.seconds
    took = f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.1)}f} ms"
    return f"{timing.size:,}: {took}"


def main(picked: list[str]) -> None:
    if unknown := set(picked) - set(GROUPS):
        sys.exit(f"no row starts with {', '.join(sorted(unknown))}; pick from {', '.join(GROUPS)}")
    print("| What is timed | Usual size | Ten times that | Growth |\n|---|---|---|---|", flush=True)
    for name, group in GROUPS.items():
        if picked and name not in picked:
            continue
        for usual, large in zip(measure(group, 1), measure(group, 10), strict=True):
            growth = f"{large.seconds / usual.seconds:.1f}"
            cells = f"`{name}`: {usual.what}", cell(usual), cell(large), growth
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
