"""`AsyncClient`, as the tests run it. clients/tests/programs.py lists the commands."""

import asyncio
import gc
import signal
import sys

import grpc

import shared
from hooklane import AsyncClient, new_event, v1
from shared import DATA, report, report_disconnect


async def run(client: AsyncClient, command: str, owner: str) -> None:
    match command:
        case "emit":
            report(await client.emit(owner, "test", DATA, timeout=shared.OWN_TIMEOUT))
        case "batch":
            report(*await client.emit_batch([new_event(owner, "test", DATA)] * 100))
        case "too-large":
            report(await client.emit(owner, "test", "x" * 20_000_000))
        case "fields":
            report(await client.emit(owner, "test", DATA, **shared.FIELDS))
        case "not-json":
            for data in shared.NOT_JSON:
                try:
                    report(await client.emit(owner, "test", data))
                except (TypeError, ValueError):
                    print("refused")
        case "watch":
            mine = v1.AttemptFilter(owner=owner)
            async for message in client.watch(mine, on_disconnect=report_disconnect):
                print(message.attempt.event_id or "heartbeat")
        case "beside":
            watch = client.deliveries.WatchAttempts(v1.WatchAttemptsRequest())
            messages = aiter(watch)
            await anext(messages)
            print("watching")
            await asyncio.to_thread(input)
            report(await client.emit(owner, "test", DATA))
            while (attempt := (await anext(messages)).attempt).owner != owner:
                pass
            print(attempt.event_id)
            watch.cancel()
            # In grpc.aio, a call keeps its socket open until the call is collected.
            del watch, messages
            while True:
                gc.collect()
                await asyncio.sleep(0.05)
        case "consume":
            stop = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)

            async def handle(event: v1.Event) -> None:
                if shared.handle(event):
                    stop.set()

            await client.consume(
                owner, handle, stop=stop, max_events=3, on_disconnect=report_disconnect
            )
            print("stopped")


async def main(client: AsyncClient) -> None:
    async with client:
        try:
            await run(client, sys.argv[1], sys.argv[2])
        except shared.HandlerError:
            print("handler failed")
        except grpc.RpcError as error:
            print("error", error.code().value[0])


asyncio.run(main(AsyncClient(**shared.SETTINGS)))
