"""Runs the programs that clients/test has built on the installed packages.

Each language has `roundtrip` (its example), `snippet` (its emit in docs/clients.md), `pull` (its
loop in docs/pull.md) and `driver`. All but Java have a receiver from examples/receivers.
A driver takes a command and an owner:

    emit       emits one value, and prints `ID new` or `ID duplicate`
    batch      the same for a batch that holds one event object 100 times
    fields     the same with every optional field set
    too-large  the same with 20 MB of data
    not-json   emits six values that JSON cannot hold, and prints `refused` for each
    watch      prints `heartbeat`, `disconnect` or an attempt's event id, as they come
    beside     opens a stream on the generated stub and prints `watching`. After a line of input it
               emits, prints the event id of the stream's next attempt, and stays until it is killed
    consume    takes an endpoint's id, and prints its events' ids in pages of 3, or `disconnect`.
               An event of the type `fail` ends it with `handler failed`. One of the type `stop`,
               or SIGTERM, ends it with `stopped`

When a call fails, it prints `error` and the number of the gRPC code. TRY_TIMEOUT_MS and
EMIT_TIMEOUT_MS set the client's limits, and OWN_TIMEOUT_MS that of the call in `emit`.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# A program that runs longer is killed, which fails whatever waits for it.
PATIENCE_SECONDS = 30

INSTALLED = Path(os.environ["INSTALLED"])
LANGUAGES = ["python", "typescript", "go", "java"]
# `oldest` is on the lower bounds of the package's dependencies.
DRIVERS = [*LANGUAGES, "python-async", "python-oldest", "python-async-oldest"]


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.02)


@dataclass
class Running:
    """Yields the lines that a program prints, as they come."""

    process: subprocess.Popen[str]

    def __iter__(self) -> "Running":
        return self

    def __next__(self) -> str:
        assert self.process.stdout is not None
        return next(self.process.stdout).rstrip("\n")

    def proceed(self) -> None:
        print(file=self.process.stdin, flush=True)


@dataclass
class Programs:
    language: str
    patience: float = PATIENCE_SECONDS

    def run(self, name: str, *arguments: str, **variables: str) -> list[str]:
        """Return the lines that the program prints, once it has ended by itself and well."""
        with self._spawn(name, arguments, variables) as process:
            output, _ = process.communicate()
        assert process.returncode == 0, output
        return output.splitlines()

    @contextmanager
    def start(self, name: str, *arguments: str, **variables: str) -> Iterator[Running]:
        """Give the lines that the program prints as they come, and end it afterwards."""
        with self._spawn(name, arguments, variables) as process:
            yield Running(process)

    @contextmanager
    def _spawn(
        self, name: str, arguments: tuple[str, ...], variables: dict[str, str]
    ) -> Iterator[subprocess.Popen[str]]:
        language, *variant = self.language.split("-")
        if "async" in variant:
            name = f"async_{name}"
        if "oldest" in variant:
            variables = {"PYTHONPATH": str(INSTALLED / "python/oldest"), **variables}
        path = INSTALLED / language / name
        command = {
            "python": [sys.executable, "-u", "-X", "utf8", f"{path}.py"],
            "typescript": ["node", str(path) if path.suffix else f"{path}.js"],
            "go": [f"{path}/program"],
            "java": ["java", f"@{INSTALLED}/java/options", name.capitalize()],
        }[language]
        # A zone other than UTC shows a local time that is taken for UTC.
        environment = {**os.environ, "HOOKLANE_CA": "", "TZ": "XXX-3", **variables}
        with subprocess.Popen(
            [*command, *arguments],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        ) as process:
            watchdog = threading.Timer(self.patience, process.kill)
            watchdog.start()
            try:
                yield process
            finally:
                watchdog.cancel()
                process.kill()
