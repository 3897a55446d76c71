// A real server on a private Postgres, and receivers for it to send to.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const BIN = process.env.HOOKLANE_BIN ?? join(process.env.CARGO_TARGET_DIR ?? join(ROOT, "target"), "debug");
/** How long any condition may take. It only ever runs out in a test that fails. */
export const PATIENCE = 60_000;
const POSTGRES_BIN = execFileSync(join(ROOT, "scripts/postgres-bin"), { encoding: "utf8" }).trim();

export async function until(what, holds) {
  for (const end = Date.now() + PATIENCE; Date.now() < end; await setTimeout(25)) {
    const result = await holds();
    if (result) return result;
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** Serves on loopback until the process ends. */
export async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1").unref();
  server.on("connection", (socket) => socket.unref());
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** `answer` returns a status, or that with a body and headers. */
export async function receiver(answer = () => 200) {
  const it = { answer, requests: [] };
  const origin = await listen(async (request, response) => {
    const got = { headers: request.headers, path: request.url, body: (await buffer(request)).toString() };
    it.requests.push(got);
    const [status, body, headers] = [it.answer(got)].flat();
    response.writeHead(status, headers).end(body);
  });
  return Object.assign(it, { url: `${origin}/webhooks` });
}

export class Server {
  folder = mkdtempSync(join(tmpdir(), "hooklane-"));
  log = "";

  static async start(...flags) {
    const server = new Server();
    chmodSync(server.folder, 0o711);
    // An address of its own, so that nothing takes its port during a restart.
    const host = process.platform === "linux" ? `127.3.${(process.pid >> 8) & 255}.${process.pid & 255}` : "127.0.0.1";
    const probe = createServer().listen(0, host);
    await once(probe, "listening");
    server.publicAddress = `${host}:${probe.address().port}`;
    await once(probe.close(), "close");
    return server.revive(flags);
  }

  async revive(flags = this.flags) {
    this.flags = flags;
    const fixed = ["--dev", "--supervised", "--log=debug", "--listen=127.0.0.1:0", `--public-listen=${this.publicAddress}`];
    const env = { PATH: process.env.PATH, HOOKLANE_POSTGRES_BIN: POSTGRES_BIN, HOOKLANE_DATA_DIR: this.folder };
    this.process = spawn(join(BIN, "hooklane-server"), [...fixed, ...flags], { env });
    this.process.stderr.on("data", (text) => (this.log += text));
    for await (const line of createInterface(this.process.stdout)) return Object.assign(this, JSON.parse(line));
    throw new Error(`the server did not start: ${this.log}`);
  }

  async halt() {
    this.process.stdin.end();
    await once(this.process, "exit");
  }

  async stop() {
    await this.halt();
    rmSync(this.folder, { recursive: true });
  }

  async call(method, request) {
    const headers = { authorization: `Bearer ${this.token}`, "content-type": "application/json" };
    const response = await fetch(`${this.address}/hooklane.v1.${method}`, { method: "POST", headers, body: JSON.stringify(request) });
    const answer = await response.json();
    if (!response.ok) throw new Error(`${method}: ${answer.message}`);
    return answer;
  }

  sql(statement) {
    return execFileSync(join(POSTGRES_BIN, "psql"), ["-XAtc", statement, this.database_url], { encoding: "utf8" });
  }

  async link(owner, more = {}) {
    return (await this.call("TokenService/CreatePortalLink", { owner, actor: "ada@example.com", ...more })).url;
  }

  /** By default, nothing is retried while a test runs. */
  async add(owner, settings) {
    const endpoint = { owner, retry_policy: { delays: ["3600s"], max_attempts: 10 }, ...settings };
    const created = await this.call("EndpointService/CreateEndpoint", { endpoint });
    return { id: created.endpoint.id, secret: created.secret };
  }

  async get(id) {
    return (await this.call("EndpointService/GetEndpoint", { id })).endpoint;
  }

  async emit(owner, ...events) {
    const whole = ({ data = {}, ...event }) => ({ owner, type: "order.paid", data_json: JSON.stringify(data), ...event });
    await this.call("EmitService/EmitBatch", { events: events.map(whole) });
  }

  async settles(id, holds) {
    await until("the endpoint's status", async () => holds((await this.get(id)).status));
  }
}

/** So many events, with the subjects `orders/1` and so on. */
export function orders(count, more = {}) {
  return Array.from({ length: count }, (_, index) => ({ subject: `orders/${index + 1}`, data: { total: index + 1 }, ...more }));
}
