// The client, as `make bench-interfaces` times it. benches/interfaces/languages.py lists the commands.

import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

import { Client, newEvent } from "hooklane";

const BATCH = 100;

const client = new Client(process.env.HOOKLANE_SERVER ?? "", process.env.HOOKLANE_TOKEN ?? "");
let data: unknown;

function event(owner: string, number: number) {
  const key = `orders/${String(number)}`;
  return newEvent(owner, "order.paid", data, { id: randomUUID(), subject: key, orderingKey: key });
}

async function run(command: string, name: string, count: number): Promise<number> {
  let done = 0;
  if (command === "load") {
    data = JSON.parse(readFileSync(name, "utf8"));
  } else if (command === "emit") {
    for (let number = 0; number < count; number++) {
      done += (await client.emitEvent(event(name, number))).deliveryCount;
    }
  } else if (command === "batch") {
    for (let first = 0; first < count; first += BATCH) {
      const events = Array.from({ length: BATCH }, (_, at) => event(name, first + at));
      for (const result of await client.emitBatch(events)) done += result.deliveryCount;
    }
  } else {
    const stop = new AbortController();
    const tally = () => {
      if (++done === count) stop.abort();
    };
    await client.consume(name, tally, { signal: stop.signal });
  }
  return done;
}

for await (const line of createInterface({ input: process.stdin })) {
  const [command = "", name = "", count] = line.split(" ");
  console.log(String(await run(command, name, Number(count))));
}
