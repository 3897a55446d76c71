// The TypeScript client, as the tests run it. clients/tests/programs.py lists the commands.

import { Client, ConnectError, newEvent, type v1 } from "hooklane";

const DATA = { text: "Zoë <b>&</b> 🦀" };

const { HOOKLANE_SERVER = "", HOOKLANE_TOKEN = "", HOOKLANE_CA = "" } = process.env;
const [command, owner = ""] = process.argv.slice(2);
const client = new Client(HOOKLANE_SERVER, HOOKLANE_TOKEN, { caPem: HOOKLANE_CA || undefined });

function report(...responses: v1.EmitResponse[]): void {
  for (const { eventId, duplicate } of responses) {
    console.log(eventId, duplicate ? "duplicate" : "new");
  }
}

try {
  if (command === "emit") {
    report(await client.emit(owner, "test", DATA));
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
    const onDisconnect = () => {
      console.log("disconnect");
    };
    for await (const { attempt } of client.watch({ owner }, { onDisconnect })) {
      console.log(attempt?.eventId ?? "heartbeat");
    }
  }
} catch (error) {
  if (!(error instanceof ConnectError)) throw error;
  console.log("error", error.code);
}
