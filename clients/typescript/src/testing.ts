// A real temporary server for an application's tests. Needs the package `pg`.

import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { setTimeout } from "node:timers/promises";

import { timestampDate } from "@bufbuild/protobuf/wkt";
import pg from "pg";

import { Client } from "./client.js";
import type * as v1 from "./gen/index.js";

const FLAGS = ["--ephemeral", "--dev", "--listen", "127.0.0.1:0", "--supervised", "--log", "warn"];
const SYSTEM_OWNER = "_system";
const POLL_MS = 10;
const PATIENCE_MS = 60_000;

/** An event that the server has stored, with its data parsed. */
export interface Emitted {
  id: string;
  owner: string;
  type: string;
  data: unknown;
  dataJson: string;
  subject: string;
  source: string;
  orderingKey: string;
  time: Date;
}

export interface EventFilter {
  owner?: string;
  type?: string;
  where?: (event: Emitted) => boolean;
}

/** A server with a Postgres of its own. Both end with `close`, or with this process. */
export class TemporaryServer {
  /** It has an admin's rights, as `token` does. */
  readonly client: Client;

  private constructor(
    readonly address: string,
    readonly token: string,
    readonly databaseUrl: string,
    private readonly database: pg.Client,
    private readonly stop: () => Promise<void>,
  ) {
    this.client = new Client(address, token);
  }

  /** Starts a server, and resolves once it is ready. `program` is looked for on PATH. */
  static async start(program = "hooklane-server"): Promise<TemporaryServer> {
    // The developer's own settings could point the server at a real database.
    const variables = Object.entries(process.env).filter(
      ([name]) => !name.startsWith("HOOKLANE_") || name === "HOOKLANE_POSTGRES_BIN",
    );
    const env = Object.fromEntries(variables);
    const child = spawn(program, FLAGS, { env, stdio: ["pipe", "pipe", "inherit"] });
    await once(child, "spawn");
    const ended = once(child, "exit");
    const stop = async () => {
      child.stdin.destroy();
      await ended;
    };
    try {
      const line = await firstLine(child);
      if (line === undefined) {
        await ended;
        throw new Error(`${program} ended with status ${String(child.exitCode)}: see its stderr`);
      }
      const ready = JSON.parse(line) as Record<"address" | "token" | "database_url", string>;
      const database = new pg.Client(ready.database_url);
      await database.connect();
      return new TemporaryServer(ready.address, ready.token, ready.database_url, database, stop);
    } catch (error) {
      await stop();
      throw error;
    }
  }

  /** Stops the server, which removes its data. */
  async close(): Promise<void> {
    this.client.close();
    await this.database.end();
    await this.stop();
  }

  /**
   * All that has been emitted, oldest first, with all that SQL has committed. Hooklane's own alerts
   * are left out, unless `owner` is `_system`.
   */
  async events({ owner, type, where = () => true }: EventFilter = {}): Promise<Emitted[]> {
    await this.waitForInbox();
    const events: v1.Event[] = [];
    const request = { owner, type, pageSize: 1000, pageToken: "" };
    do {
      const page = await this.client.deliveries.listEvents(request);
      events.push(...page.events.filter((it) => owner === it.owner || it.owner !== SYSTEM_OWNER));
      request.pageToken = page.nextPageToken;
    } while (request.pageToken);
    return events.reverse().map(parse).filter(where);
  }

  /** The oldest event that matches. Throws if none comes in time, which is before Jest gives up. */
  async waitFor(filter: EventFilter = {}, timeoutMs = 4_000): Promise<Emitted> {
    const deadline = performance.now() + timeoutMs;
    for (;;) {
      const [event] = await this.events(filter);
      if (event) return event;
      if (performance.now() >= deadline) break;
      await setTimeout(POLL_MS);
    }
    const seen = (await this.events()).map((it) => `\n  ${it.owner} ${it.type} ${it.dataJson}`);
    throw new Error(
      `no such event in ${String(timeoutMs)} ms. Emitted:${seen.join("") || " nothing"}`,
    );
  }

  /** Removes all events, endpoints, event types and tokens but the admin's. */
  async reset(): Promise<void> {
    const { endpoints, eventTypes, tokens } = this.client;
    for (const owner of new Set((await this.events()).map((event) => event.owner))) {
      await endpoints.deleteOwner({ owner });
    }
    await removeAll(
      async () => (await endpoints.listEndpoints({})).endpoints,
      ({ id, owner }) =>
        owner === SYSTEM_OWNER
          ? endpoints.deleteEndpoint({ id, force: true })
          : endpoints.deleteOwner({ owner }),
    );
    await removeAll(
      async () => (await eventTypes.listEventTypes({})).eventTypes,
      ({ name }) => eventTypes.deleteEventType({ name }),
    );
    await removeAll(
      async () => (await tokens.listTokens({})).tokens,
      ({ id }) => tokens.revokeToken({ id }),
    );
  }

  /** Waits until the server has picked up the events that SQL has committed so far. */
  private async waitForInbox(): Promise<void> {
    const deadline = performance.now() + PATIENCE_MS;
    const newest = "SELECT max(num)::text AS num FROM hooklane.inbox";
    const { rows } = await this.database.query<{ num: string | null }>(newest);
    const waiting = "SELECT 1 FROM hooklane.inbox WHERE num <= $1 LIMIT 1";
    while ((await this.database.query(waiting, [rows[0]?.num])).rowCount) {
      if (performance.now() >= deadline) {
        throw new Error("the server does not pick up the events that SQL has emitted");
      }
      await setTimeout(POLL_MS);
    }
  }
}

async function firstLine(child: ChildProcessByStdio<Writable, Readable, null>) {
  for await (const line of createInterface(child.stdout)) return line;
  return undefined;
}

async function removeAll<T>(list: () => Promise<T[]>, remove: (item: T) => Promise<unknown>) {
  for (let items = await list(); items.length > 0; items = await list()) {
    for (const item of items) await remove(item);
  }
}

function parse(event: v1.Event): Emitted {
  const { id, owner, type, dataJson, subject, source, orderingKey } = event;
  const data: unknown = JSON.parse(dataJson || "null");
  const time = event.time ? timestampDate(event.time) : new Date(NaN);
  return { id, owner, type, data, dataJson, subject, source, orderingKey, time };
}
