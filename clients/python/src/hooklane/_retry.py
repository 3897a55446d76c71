"""When an emit is tried again, and for how long. The clients do the calling and the waiting."""

from dataclasses import dataclass
from time import monotonic
from typing import Any

import grpc

from hooklane._connections import Connections

TRY_TIMEOUT = 10.0
EMIT_TIMEOUT = 30.0

_WAITS = (0.1, 0.2, 0.4, 0.8, 1.6)


def is_transient(error: grpc.RpcError) -> bool:
    """Whether the same call may work later: the server or its database was away or overloaded."""
    if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED):
        return True
    # A stream that a proxy resets has no code of its own.
    reset_codes = (grpc.StatusCode.INTERNAL, grpc.StatusCode.CANCELLED)
    return error.code() in reset_codes and "RST_STREAM" in (error.details() or "")


def timed_out(error: grpc.RpcError) -> bool:
    return error.code() == grpc.StatusCode.DEADLINE_EXCEEDED


@dataclass(frozen=True)
class Limits:
    try_timeout: float
    emit_timeout: float

    def __post_init__(self) -> None:
        if not (self.try_timeout > 0 and self.emit_timeout > 0):
            raise ValueError("a time limit must be more than zero")


class Tries:
    """The tries of one emit. A call's `own_timeout` replaces the limits, and is not retried."""

    def __init__(
        self, connections: Connections[Any], limits: Limits, own_timeout: float | None
    ) -> None:
        self._connections, self._limits, self._own_timeout = connections, limits, own_timeout
        self._deadline = monotonic() + limits.emit_timeout
        self._waits = iter(_WAITS)
        self._generation = connections.generation

    def start(self) -> float:
        """Return the timeout of the next try."""
        self._generation = self._connections.generation
        if self._own_timeout is not None:
            return self._own_timeout
        return min(self._limits.try_timeout, self._deadline - monotonic())

    def failed(self, error: grpc.RpcError) -> float:
        """Return the wait before the next try, or raise the error if there is none."""
        if timed_out(error):
            self._connections.renew(self._generation)
        wait = next(self._waits, None)
        if wait is None:
            raise error
        if self._own_timeout is not None:
            goes_on = is_transient(error)
        else:
            has_time = monotonic() + wait < self._deadline
            goes_on = has_time and (is_transient(error) or timed_out(error))
        if not goes_on:
            raise error
        return wait
