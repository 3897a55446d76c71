"""What the drivers of `Client` and `AsyncClient` have in common."""

import math
import os
from datetime import datetime
from decimal import Decimal
from typing import Any

import grpc

from hooklane import v1

DATA = {"text": "Zoë <b>&</b> 🦀"}
FIELDS: dict[str, Any] = {
    "id": "i",
    "subject": "s",
    "source": "o",
    "time": datetime.fromtimestamp(1_700_000_000.25),
    "ordering_key": "k",
}
NOT_JSON = (math.nan, {"a": [math.inf]}, -math.inf, {1}, b"", Decimal("NaN"))

SETTINGS: dict[str, Any] = {
    "server": os.environ["HOOKLANE_SERVER"],
    "token": os.environ["HOOKLANE_TOKEN"],
    "ca_pem": os.environ["HOOKLANE_CA"].encode() or None,
}
for limit in ("try_timeout", "emit_timeout"):
    if milliseconds := os.environ.get(f"{limit.upper()}_MS"):
        SETTINGS[limit] = int(milliseconds) / 1000
OWN_TIMEOUT = int(os.environ.get("OWN_TIMEOUT_MS", 0)) / 1000 or None


class HandlerError(Exception):
    pass


def report(*responses: v1.EmitResponse) -> None:
    for response in responses:
        print(response.event_id, "duplicate" if response.duplicate else "new")


def report_disconnect(_: grpc.RpcError) -> None:
    print("disconnect")


def handle(event: v1.Event) -> bool:
    """Return whether the loop is to stop."""
    print(event.id)
    if event.type == "fail":
        raise HandlerError
    return event.type == "stop"
