"""Events made from native values."""

import json
import secrets
import threading
from datetime import datetime
from time import time_ns

from hooklane.v1 import Event

_clock_lock = threading.Lock()
_last_tick = 0


def new_id() -> str:
    """Make an event id: `msg_` and a version 7 UUID in hex. Later ids sort after earlier ones."""
    global _last_tick
    with _clock_lock:
        # Milliseconds, then 12 bits that count the ids made within one.
        tick = _last_tick = max((time_ns() // 1_000_000) << 12, _last_tick + 1)
    return f"msg_{tick >> 12:012x}7{tick & 0xFFF:03x}{1 << 63 | secrets.randbits(62):016x}"


def new_event(
    owner: str,
    type: str,
    data: object,
    *,
    id: str = "",
    subject: str = "",
    source: str = "",
    time: datetime | None = None,
    ordering_key: str = "",
) -> Event:
    """Make an event with `data` as JSON. A `time` without a zone is local time.

    Raises ValueError for NaN and the infinities, and TypeError for a type that JSON lacks.
    """
    event = Event(
        id=id,
        owner=owner,
        type=type,
        data_json=json.dumps(data, allow_nan=False, ensure_ascii=False, separators=(",", ":")),
        subject=subject,
        source=source,
        ordering_key=ordering_key,
    )
    if time is not None:
        # Protobuf would read a naive time as UTC, which `datetime.now()` is not.
        event.time.FromDatetime(time.astimezone())
    return event
