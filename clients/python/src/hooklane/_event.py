"""Events made from native values."""

import secrets
import threading
from collections.abc import Iterable
from datetime import datetime
from time import time_ns

from hooklane._json import encode
from hooklane.v1 import EmitBatchRequest, EmitRequest, Event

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

    `data` may hold UUIDs, dates, times, decimals, enums, dataclasses and pydantic models. Raises
    ValueError for NaN and the infinities, and TypeError for any other type that JSON lacks.
    """
    event = Event(
        id=id,
        owner=owner,
        type=type,
        data_json=encode(data),
        subject=subject,
        source=source,
        ordering_key=ordering_key,
    )
    if time is not None:
        # Protobuf would read a naive time as UTC, which `datetime.now()` is not.
        event.time.FromDatetime(time.astimezone())
    return event


def emit_request(event: Event) -> EmitRequest:
    """A request with a copy of the event, which has an id."""
    request = EmitRequest(event=event)
    request.event.id = event.id or new_id()
    return request


def batch_request(events: Iterable[Event]) -> EmitBatchRequest:
    """A request with copies of the events, which all have ids."""
    request = EmitBatchRequest(events=events)
    for event in request.events:
        event.id = event.id or new_id()
    return request
