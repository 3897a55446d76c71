// The client and the test helper inside Jest's sandbox, which has its own Error, Map and Date.

const { once } = require("node:events");
const { createServer } = require("node:net");

const { Client, Code, ConnectError, newEvent, v1 } = require("hooklane");
const { TemporaryServer } = require("hooklane/testing");
const pg = require("pg");

jest.setTimeout(60_000);

let hooklane;
beforeAll(async () => (hooklane = await TemporaryServer.start()));
beforeEach(() => hooklane.reset());
afterAll(() => hooklane.close());

test("a refused call is a ConnectError", async () => {
  const error = await hooklane.client.emit("", "a", 1).catch((error) => error);
  expect(error).toBeInstanceOf(ConnectError);
  expect(error.code).toBe(Code.InvalidArgument);
});

test("a connection that breaks is tried again", async () => {
  let connections = 0;
  const stop = new AbortController();
  const server = createServer((socket) => {
    socket.resetAndDestroy();
    if (++connections === 2) stop.abort();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = new Client(`127.0.0.1:${server.address().port}`, "token");

  await expect(client.emit("acme", "a", 1, stop)).rejects.toBeInstanceOf(ConnectError);
  server.close();
  expect(connections).toBe(2);
});

test("what JSON would lose is refused", () => {
  const ours = [new Map(), new Set(), new Date(NaN)];
  // Node makes the clones outside the sandbox.
  for (const data of [...ours, ...globalThis.structuredClone(ours)]) {
    expect(() => newEvent("acme", "a", data)).toThrow(TypeError);
  }
});

test("a generator is no handler, and confirms nothing", async () => {
  const { client } = hooklane;
  await client.endpoints.createEndpoint({ endpoint: { id: "p", owner: "acme", pull: true } });
  await client.emit("acme", "a", 1);

  const options = { signal: globalThis.AbortSignal.timeout(10_000) };
  await expect(client.consume("p", async function* () {}, options)).rejects.toThrow("generator");

  expect((await client.deliveries.pullEvents({ endpointId: "p" })).events).toHaveLength(1);
});

test("a reset leaves nothing, not even what SQL has just committed", async () => {
  const { client } = hooklane;
  for (const owner of ["quiet", "_system"]) {
    await client.endpoints.createEndpoint({ endpoint: { owner, pull: true } });
  }
  await client.tokens.createToken({ role: v1.Role.EMIT });
  await client.eventTypes.declareEventType({ eventType: { name: "a" } });
  await client.emit("acme", "a", 1, { id: "same" });
  const database = new pg.Client(hooklane.databaseUrl);
  await database.connect();
  await database.query("SELECT hooklane.emit('by-sql', 'a', '1')");
  await database.end();

  await hooklane.reset();

  expect(await hooklane.events()).toEqual([]);
  expect((await client.endpoints.listEndpoints({})).endpoints).toEqual([]);
  expect((await client.tokens.listTokens({})).tokens).toEqual([]);
  expect((await client.eventTypes.listEventTypes({})).eventTypes).toEqual([]);
  expect((await client.emit("acme", "a", 2, { id: "same" })).duplicate).toBe(false);
});

test("events come oldest first across pages", async () => {
  const numbers = [...Array(1000).keys()];
  await hooklane.client.emitBatch(numbers.map((number) => newEvent("acme", "a", number)));
  await hooklane.client.emit("other", "b", 1000);

  const data = async (filter) => (await hooklane.events(filter)).map((event) => event.data);
  expect(await data()).toEqual([...numbers, 1000]);
  expect(await data({ type: "b" })).toEqual([1000]);
  expect(await data({ owner: "", type: "b" })).toEqual([1000]);
  expect(await data({ owner: "other" })).toEqual([1000]);
});

test("a wait ends with the event, or names what came instead", async () => {
  await hooklane.client.emit("acme", "a", 1);
  await expect(hooklane.waitFor({ type: "b" }, 50)).rejects.toThrow("acme a 1");

  const later = hooklane.waitFor({ where: (event) => event.data > 1 }, 30_000);
  await hooklane.client.emit("acme", "a", 2);
  expect((await later).data).toBe(2);
});

test("a server that cannot start is an error", async () => {
  await expect(TemporaryServer.start("no-such-program")).rejects.toThrow("ENOENT");
  await expect(TemporaryServer.start("false")).rejects.toThrow("ended with status 1");
});
