"""A time limit on each read of a blocking stream, which gRPC does not offer."""

import threading
from collections.abc import Callable, Iterator
from time import monotonic
from typing import TypeVar

_T = TypeVar("_T")


class Watchdog:
    """Calls `cancel` once a read has taken `seconds`. Time between reads does not count."""

    def __init__(self, seconds: float, cancel: Callable[[], object]) -> None:
        self._seconds, self._cancel = seconds, cancel
        self._deadline: float | None = None
        self._stopped = threading.Event()
        self.fired = False
        threading.Thread(target=self._run, daemon=True).start()

    def read(self, stream: Iterator[_T]) -> _T | None:
        """Return the next message, or None at the end."""
        self._deadline = monotonic() + self._seconds
        try:
            return next(stream, None)
        finally:
            self._deadline = None

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        while (left := self._time_left()) > 0:
            if self._stopped.wait(left):
                return
        self.fired = True
        self._cancel()

    def _time_left(self) -> float:
        deadline = self._deadline
        return self._seconds if deadline is None else deadline - monotonic()
