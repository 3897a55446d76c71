"""The Python client, as the tests run it. clients/tests/programs.py lists the commands."""

import math
import os
import sys
from datetime import datetime

import grpc

from hooklane import Client, new_event, v1

DATA = {"text": "Zoë <b>&</b> 🦀"}


def report(*responses: v1.EmitResponse) -> None:
    for response in responses:
        print(response.event_id, "duplicate" if response.duplicate else "new")


def run(client: Client, command: str, owner: str) -> None:
    match command:
        case "emit":
            report(client.emit(owner, "test", DATA))
        case "batch":
            report(*client.emit_batch([new_event(owner, "test", DATA)] * 100))
        case "too-large":
            report(client.emit(owner, "test", "x" * 20_000_000))
        case "fields":
            time = datetime.fromtimestamp(1_700_000_000.25)
            report(
                client.emit(
                    owner,
                    "test",
                    DATA,
                    id="i",
                    subject="s",
                    source="o",
                    time=time,
                    ordering_key="k",
                )
            )
        case "not-json":
            for data in (math.nan, {"a": [math.inf]}, -math.inf, {1}, b"", datetime.now()):
                try:
                    report(client.emit(owner, "test", data))
                except (TypeError, ValueError):
                    print("refused")
        case "watch":
            mine = v1.AttemptFilter(owner=owner)
            for message in client.watch(mine, on_disconnect=lambda _: print("disconnect")):
                print(message.attempt.event_id or "heartbeat")


ca_pem = os.environ["HOOKLANE_CA"].encode() or None
with Client(os.environ["HOOKLANE_SERVER"], os.environ["HOOKLANE_TOKEN"], ca_pem=ca_pem) as client:
    try:
        run(client, sys.argv[1], sys.argv[2])
    except grpc.RpcError as error:
        print("error", error.code().value[0])
