"""`Client`, as the tests run it. clients/tests/programs.py lists the commands."""

import signal
import sys
import threading

import grpc

import shared
from hooklane import Client, new_event, v1
from shared import DATA, report, report_disconnect


def run(client: Client, command: str, owner: str) -> None:
    match command:
        case "emit":
            report(client.emit(owner, "test", DATA, timeout=shared.OWN_TIMEOUT))
        case "batch":
            report(*client.emit_batch([new_event(owner, "test", DATA)] * 100))
        case "too-large":
            report(client.emit(owner, "test", "x" * 20_000_000))
        case "fields":
            report(client.emit(owner, "test", DATA, **shared.FIELDS))
        case "not-json":
            for data in shared.NOT_JSON:
                try:
                    report(client.emit(owner, "test", data))
                except (TypeError, ValueError):
                    print("refused")
        case "watch":
            mine = v1.AttemptFilter(owner=owner)
            for message in client.watch(mine, on_disconnect=report_disconnect):
                print(message.attempt.event_id or "heartbeat")
        case "beside":
            watch = client.deliveries.WatchAttempts(v1.WatchAttemptsRequest())
            next(watch)
            print("watching")
            input()
            report(client.emit(owner, "test", DATA))
            print(next(it.attempt.event_id for it in watch if it.attempt.owner == owner))
            watch.cancel()
            input()
        case "consume":
            stop = threading.Event()
            signal.signal(signal.SIGTERM, lambda *_: stop.set())

            def handle(event: v1.Event) -> None:
                if shared.handle(event):
                    stop.set()

            client.consume(owner, handle, stop=stop, max_events=3, on_disconnect=report_disconnect)
            print("stopped")


with Client(**shared.SETTINGS) as client:
    try:
        run(client, sys.argv[1], sys.argv[2])
    except shared.HandlerError:
        print("handler failed")
    except grpc.RpcError as error:
        print("error", error.code().value[0])
