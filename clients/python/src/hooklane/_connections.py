"""Replacing a connection without ending the calls on it.

New calls use the current connection. `renew` retires that one, and the next call opens another. A
retired connection is closed when its last call ends.
"""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

_C = TypeVar("_C")


class Connections(Generic[_C]):
    def __init__(self, open: Callable[[], _C], close: Callable[[_C], object]) -> None:
        self._open, self._close = open, close
        # The garbage collector may end a stream, and so release, on a thread that holds the lock.
        self._lock = threading.RLock()
        self._current: _C | None = None
        self._calls: dict[_C, int] = {}
        self.generation = 0
        self.closed = False

    def acquire(self) -> _C:
        """Return the connection for one call, which must `release` it."""
        with self._lock:
            if self.closed:
                raise ValueError("the client is closed")
            if self._current is None:
                self._current = self._open()
                # Being current counts as a call.
                self._calls[self._current] = 1
            self._calls[self._current] += 1
            return self._current

    def release(self, connection: _C) -> None:
        with self._lock:
            if self.closed:
                return
            self._calls[connection] -= 1
            if self._calls[connection]:
                return
            del self._calls[connection]
        self._close(connection)

    def renew(self, generation: int) -> None:
        """Retire the connection of that generation, unless another call has done so."""
        with self._lock:
            if generation != self.generation or self._current is None:
                return
            retired, self._current = self._current, None
            self.generation += 1
        self.release(retired)

    def shut(self) -> list[_C]:
        """Refuse further calls, and return the connections that are left to close."""
        with self._lock:
            self.closed = True
            left, self._calls = list(self._calls), {}
            return left
