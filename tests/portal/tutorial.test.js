// docs/tutorial.md, from top to bottom. Its commands, code and outputs are taken from the page, and only
// their addresses are changed.

import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { chromium } from "playwright-core";

import { follow, LAUNCH, press, sees, WIDE } from "./browser.js";
import { BIN, PATIENCE, ROOT, until } from "./server.js";

/** An address of its own, so that nothing takes a port between its choice and its use. */
const HOST = process.platform === "linux" ? `127.4.${(process.pid >> 8) & 255}.${process.pid & 255}` : "127.0.0.1";

/** The page, with a free port in place of each of its own. */
async function readPage() {
  const probes = Object.fromEntries([3000, 4000, 4001].map((port) => [port, createServer().listen(0, HOST)]));
  await Promise.all(Object.values(probes).map((probe) => once(probe, "listening")));
  const text = readFileSync(join(ROOT, "docs/tutorial.md"), "utf8")
    .replace(/\b(3000|4000|4001)\b/g, (port) => probes[port].address().port)
    .replaceAll("127.0.0.1", HOST);
  await Promise.all(Object.values(probes).map((probe) => once(probe.close(), "close")));
  return text;
}

/** The reader's folder and terminals. */
class Desk {
  folder = mkdtempSync(join(tmpdir(), "hooklane-"));
  terminals = [];
  options = {
    cwd: this.folder,
    env: {
      PATH: [resolve(BIN), dirname(process.execPath), process.env.PATH].join(":"),
      HOOKLANE_POSTGRES_BIN: execFileSync(join(ROOT, "scripts/postgres-bin"), { encoding: "utf8" }).trim(),
      HOOKLANE_DATA_DIR: join(this.folder, "data"),
      HOOKLANE_LISTEN: "127.0.0.1:0",
    },
  };

  constructor() {
    // Under root, Postgres runs as another user.
    chmodSync(this.folder, 0o711);
  }

  save(name, text) {
    writeFileSync(join(this.folder, name), text);
  }

  async run(commands) {
    return (await promisify(execFile)("bash", ["-ec", commands], this.options)).stdout;
  }

  /** Starts commands whose last one keeps running, and waits until that has printed a line. */
  async start(commands) {
    const child = spawn("bash", ["-ec", commands.replace(/.*\n$/, "exec $&")], this.options);
    const closed = once(child, "close");
    const terminal = { output: "", errors: "", interrupt: () => (child.kill("SIGINT"), closed) };
    child.stdout.on("data", (text) => (terminal.output += text));
    child.stderr.on("data", (text) => (terminal.errors += text));
    this.terminals.push(terminal);
    await until(commands, () => {
      assert.equal(child.exitCode, null, terminal.errors);
      return terminal.output.includes("\n");
    });
    return terminal;
  }

  async clear() {
    await Promise.all(this.terminals.map((terminal) => terminal.interrupt()));
    rmSync(this.folder, { recursive: true });
  }
}

test("the tutorial leads from nothing to a mended outage", async (t) => {
  const text = await readPage();
  const blocks = [...text.matchAll(/^```(\w+)\n([^]*?)^```/gm)];
  const next = (language) => {
    const [, found, code] = blocks.shift();
    assert.equal(found, language);
    return code;
  };
  const quoted = (pattern) => text.match(pattern)[1];
  const bold = (words) => (assert.ok(text.includes(`**${words}**`), `the page does not say ${words}`), words);
  const prints = async (terminal, expected) => {
    const lines = () => terminal.output.split("\n").slice(1);
    await until(expected, () => lines().length >= expected.split("\n").length);
    assert.equal(lines().join("\n"), expected);
  };

  const desk = new Desk();
  t.after(() => desk.clear());
  const browser = await chromium.launch(LAUNCH);
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: WIDE });
  page.setDefaultTimeout(PATIENCE);

  // 1. Start Hooklane, and 2. Write the shop
  await desk.start(next("sh"));
  desk.save(quoted(/Save this as `(.+?)`/), next("js"));
  await desk.start(next("sh"));

  // 3. Subscribe as the customer
  await page.goto(quoted(/Open <(.+?)>/));
  await follow(page, bold("Add an endpoint"));
  await page.locator("[name=url]").fill(quoted(/enter the URL `(.+?)`/));
  await press(page, bold("Add the endpoint"));
  await sees(page, bold("Signing secret"));
  await press(page, bold("Reveal"));
  desk.save(quoted(/a file named `(.+?)`/), await page.locator("#secret code:not([aria-hidden])").textContent());
  await page.getByRole("radio", { name: bold("Node.js") }).check();
  desk.save(quoted(/code below it as `(.+?)`/), await page.locator("#snippets pre:visible").textContent());
  desk.save(quoted(/receiver as `(.+?)`/), next("js"));
  const receiver = await desk.start(next("sh"));

  // 4. Pay an order
  assert.equal(await desk.run(next("sh")), "paid 1\n");
  await prints(receiver, next("text"));
  await sees(page.locator("#latest", { hasText: bold("Last delivered") }), "order.paid");

  // 5. Have an outage
  await receiver.interrupt();
  const moved = await desk.start(next("sh"));
  assert.equal(await desk.run(next("sh")), "paid 2\npaid 3\npaid 4\n");
  await sees(page, bold("2 events wait behind this one"));
  assert.match(await desk.run(next("sh")), new RegExp(quoted(/has failed with `(.+?)`/)));

  // 6. Mend it
  await follow(page, bold("Edit"));
  await page.locator("[name=url]").fill(quoted(/change the URL to `(.+?)`/));
  await press(page, bold("Save"));
  await prints(moved, next("text"));
  await page.getByRole("img", { name: "4 delivered" }).waitFor();

  assert.deepEqual(blocks, [], "a block of the page was not run");
});
