// The TypeScript client, as the tests run it. clients/tests/programs.py lists the commands.

import { createInterface } from "node:readline";

import { Client, ConnectError, newEvent, type v1 } from "hooklane";

const DATA = { text: "Zoë <b>&</b> 🦀" };

const { HOOKLANE_SERVER = "", HOOKLANE_TOKEN = "", HOOKLANE_CA = "" } = process.env;
const [command, owner = ""] = process.argv.slice(2);
const setting = (name: string) => Number(process.env[name]) || undefined;
const client = new Client(HOOKLANE_SERVER, HOOKLANE_TOKEN, {
  caPem: HOOKLANE_CA || undefined,
  tryTimeoutMs: setting("TRY_TIMEOUT_MS"),
  emitTimeoutMs: setting("EMIT_TIMEOUT_MS"),
});

class HandlerError extends Error {}

function onDisconnect(): void {
  console.log("disconnect");
}

function report(...responses: v1.EmitResponse[]): void {
  for (const { eventId, duplicate } of responses) {
    console.log(eventId, duplicate ? "duplicate" : "new");
  }
}

try {
  if (command === "emit") {
    report(await client.emit(owner, "test", DATA, { timeoutMs: setting("OWN_TIMEOUT_MS") }));
  } else if (command === "batch") {
    report(...(await client.emitBatch(Array<v1.Event>(100).fill(newEvent(owner, "test", DATA)))));
  } else if (command === "too-large") {
    report(await client.emit(owner, "test", "x".repeat(20_000_000)));
  } else if (command === "fields") {
    const time = new Date(1_700_000_000_250);
    const fields = { id: "i", subject: "s", source: "o", time, orderingKey: "k" };
    report(await client.emit(owner, "test", DATA, fields));
  } else if (command === "not-json") {
    for (const data of [NaN, { a: [Infinity] }, 1n, new Map(), [new Date(NaN)], undefined]) {
      await client.emit(owner, "test", data).then(report, (error: unknown) => {
        if (!(error instanceof TypeError)) throw error;
        console.log("refused");
      });
    }
  } else if (command === "watch") {
    for await (const { attempt } of client.watch({ owner }, { onDisconnect })) {
      console.log(attempt?.eventId ?? "heartbeat");
    }
  } else if (command === "beside") {
    const input = createInterface(process.stdin)[Symbol.asyncIterator]();
    const cancel = new AbortController();
    let opened = false;
    for await (const { attempt } of client.deliveries.watchAttempts({}, cancel)) {
      if (!opened) {
        opened = true;
        console.log("watching");
        await input.next();
        report(await client.emit(owner, "test", DATA));
      } else if (attempt?.owner === owner) {
        console.log(attempt.eventId);
        break;
      }
    }
    cancel.abort();
    await input.next();
  } else if (command === "consume") {
    const stop = new AbortController();
    process.on("SIGTERM", () => {
      stop.abort();
    });
    const handle = async (event: v1.Event) => {
      await new Promise(setImmediate);
      console.log(event.id);
      if (event.type === "fail") throw new HandlerError();
      if (event.type === "stop") stop.abort();
    };
    await client.consume(owner, handle, { signal: stop.signal, maxEvents: 3, onDisconnect });
    console.log("stopped");
  }
} catch (error) {
  if (error instanceof HandlerError) console.log("handler failed");
  else if (error instanceof ConnectError) console.log("error", error.code);
  else throw error;
}
