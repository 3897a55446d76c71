"""The Python, TypeScript, Go and Java clients, each through a timer beside its driver in clients/.

A timer reads commands from its input, and answers each with a count:

    load FILE 0          parses the file, whose value is the data of later events. Answers 0
    emit OWNER COUNT     emits events one at a time. Answers how many deliveries were queued
    batch OWNER COUNT    the same in batches of 100
    pull ENDPOINT COUNT  runs the pull loop up to that count. Answers how many events it handled
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from server import ROOT, Server
from timing import PATIENCE, RUNS, SHORT_RUNS, Timing, timed
from traffic import USUAL, compact, order

INSTALLED = Path(os.environ["INSTALLED"])
TIMERS = {
    "python": [sys.executable, f"{INSTALLED}/python/timer.py"],
    "python-async": [sys.executable, f"{INSTALLED}/python/timer.py", "async"],
    "typescript": ["node", f"{INSTALLED}/typescript/timer.js"],
    "go": [f"{INSTALLED}/go/timer/program"],
    "java": ["java", "-classpath", f"{INSTALLED}/java:{INSTALLED}/java/lib/*", "Timer"],
}
# Node and the JVM compile what they have run often.
WARM_UP = (("emit", 2000), ("batch", 3000), ("pull", 5000))


def install(language: str) -> None:
    if not (INSTALLED / language).exists():
        command = [f"{ROOT}/clients/install-package", language, f"{INSTALLED}/{language}"]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if done.returncode:
            sys.exit(done.stdout)


@contextmanager
def timer(server: Server, name: str) -> Iterator[Callable[[str, str, int], int]]:
    install(name.removesuffix("-async"))
    pipe = subprocess.PIPE
    with subprocess.Popen(
        TIMERS[name], env=server.environment, stdin=pipe, stdout=pipe, text=True
    ) as process:

        def ask(command: str, target: str, count: int) -> int:
            print(command, target, count, file=process.stdin, flush=True)
            if process.stdout is None or not (answer := process.stdout.readline()):
                raise RuntimeError(f"the timer for {name} ended during `{command}`")
            return int(answer)

        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        try:
            yield ask
        finally:
            watchdog.cancel()
            process.kill()


def rows(name: str, server: Server, scale: int) -> Iterator[Timing]:
    few, many, kilobytes = 100 * scale, 1000 * scale, 100 * scale
    large = order(kilobytes)
    Path("usual.json").write_text(compact(USUAL))
    Path("large.json").write_text(compact(large))
    for owner in ("warm", "single", "batch", "large"):
        server.add_pull_endpoint(owner)

    with timer(server, name) as ask:
        ask("load", "usual.json", 0)
        for command, count in WARM_UP:
            ask(command, "warm", count)

        yield timed("events, one at a time", few, lambda _: ask("emit", "single", few))
        server.check_emitted("single", RUNS * few)
        yield timed("events in batches of 100", many, lambda _: ask("batch", "batch", many))
        server.check_emitted("batch", RUNS * many)
        yield timed("events through the pull loop", many, lambda _: ask("pull", "batch", many))
        server.check_counts("batch", delivered=RUNS * many)

        ask("load", "large.json", 0)
        yield timed(
            "kB in one event", kilobytes, lambda _: ask("emit", "large", 1), 1, runs=SHORT_RUNS
        )
        server.check_emitted("large", SHORT_RUNS, large)
