"""Times work, and checks that it was done."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from time import perf_counter

RUNS = 3
# For work that takes only milliseconds.
SHORT_RUNS = 15
# No single step may take longer, in seconds.
PATIENCE = 300


@dataclass(frozen=True)
class Timing:
    what: str
    size: int
    seconds: float


def check(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise AssertionError(f"{what}: expected {expected!r:.200}, and found {found!r:.200}")


def timed(
    what: str, size: int, work: Callable[[int], int], gives: int | None = None, runs: int = RUNS
) -> Timing:
    """Take the median of several runs.

    `work` gets the run's number, and returns a count. That must be `gives`, or else the size.
    """
    times = []
    for run in range(runs):
        start = perf_counter()
        count = work(run)
        times.append(perf_counter() - start)
        check(what, count, size if gives is None else gives)
    return Timing(what, size, median(times))
