// Adding, editing and mending endpoints.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import { follow, press, pressAndConfirm, sees, suite } from "./browser.js";
import { declareTypes } from "./scene.js";
import { orders, receiver, until } from "./server.js";

const test = suite();
const idOf = (page) => page.url().match(/endpoints\/([^/]+)/)[1];
const field = (page, name) => page.locator(`[name=${name}]`);
const unfold = (page, title) => page.locator("summary", { hasText: title }).click();

test("a customer adds an endpoint with every setting, and an edit changes only what was touched", async ({ server, page, open }) => {
  await declareTypes(server);
  const to = await receiver();
  const pem = execFileSync("openssl", "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop -keyout - -out -".split(" "), { encoding: "utf8", stdio: "pipe" });
  const [key, certificate] = pem.split(/(?=-----BEGIN CERT)/);
  await open();
  await follow(page, "Add an endpoint");
  await page.getByLabel("Only some types").check();
  await page.getByPlaceholder("Find a type").fill("paid");
  await page.locator("[value='shipment.sent']").waitFor({ state: "hidden" });
  await page.locator("[value='order.paid']").check();
  for (const title of ["Filter and body", "Headers", "OAuth2", "Certificates", "Batches", "Limits"]) await unfold(page, title);
  await press(page, "Add a header");
  await field(page, "oauth2").check();
  await field(page, "batch").check();
  await page.getByLabel("Read a file into Client certificate").setInputFiles({ name: "shop.pem", mimeType: "text/plain", buffer: Buffer.from(`\ufeff${certificate.replaceAll("\n", "\r\n")}`) });
  await until("the file", () => field(page, "certificate_pem").inputValue());
  const typed = {
    url: to.url, description: "Books", event_types: "invoice.*", filter: "data.total > 5", template: '{"n": {{ data.total }}}',
    header_name: "X-Key", header_value: "k-123", token_url: `${to.url}/token`, client_id: "shop", client_secret: "s3cret", scopes: "a b",
    params: "audience=x=y", key_pem: key, max_events: "50", max_wait: "0.5", concurrency: "4", rate_limit: "2.5",
  };
  for (const [name, value] of Object.entries(typed)) await field(page, name).fill(value);
  await press(page, "Add the endpoint");
  await sees(page, "No events yet");

  const id = idOf(page);
  const added = await server.get(id);
  assert.deepEqual(added, {
    ...added, url: to.url, description: "Books", eventTypes: ["order.paid", "invoice.*"], filter: typed.filter, template: typed.template,
    headers: { "X-Key": "" }, oauth2: { tokenUrl: typed.token_url, clientId: "shop", scopes: ["a", "b"], params: { audience: "x=y" } },
    tls: { certificatePem: certificate.trim() }, batch: { maxEvents: 50, maxBytes: 1 << 20, maxWait: "0.500s" }, concurrency: 4, rateLimit: 2.5,
  });

  await follow(page, "Edit");
  await field(page, "header_name").waitFor();
  await server.call("EndpointService/UpdateEndpoint", { endpoint: { id, rate_limit: 9 }, update_mask: "rateLimit" });
  await field(page, "description").fill("Ledger");
  await press(page, "Save");
  await sees(page, "The changes are saved");
  const edited = await server.get(id);
  assert.deepEqual(edited, { ...added, description: "Ledger", rateLimit: 9, updateTime: edited.updateTime });

  await follow(page, "Who changed it");
  await sees(page, "ada@example.com changed Ledger");
  await sees(page, "Description: Books → Ledger");
  await sees(page, "An administrator changed Ledger");
});

test("an error stands at its field, and nothing that was typed is lost", async ({ server, page, owner, open }) => {
  const to = await receiver();
  const { id } = await server.add(owner, { url: to.url, headers: { "X-Key": "stored" }, filter: "true", concurrency: 2, batch: {} });
  await open(`endpoints/${id}/edit`);
  await field(page, "description").fill("Typed by hand");
  for (const [name, wrong, at, words] of [
    ["url", "not a url", "url", /URL|http/],
    ["url", (await receiver()).url, "headers", /needs a value/],
    ["filter", "data.total >", "filter", /./],
    ["template", "{{ nope(", "template", /./],
    ["concurrency", "17", "concurrency", /at most 16/],
    ["rate_limit", "fast", "rate_limit", /Must be a number/],
    ["max_events", "5000", "max_events", /1000|1,000/],
  ]) {
    const right = await field(page, name).inputValue();
    await field(page, name).fill(wrong);
    await press(page, "Save");
    assert.match(await page.locator(`[data-field=${at}] > #problem`).textContent(), words);
    assert.equal(await page.locator(`[data-field=${at}] :focus`).getAttribute("aria-invalid"), "true");
    assert.equal(await field(page, name).inputValue(), wrong);
    await field(page, name).fill(right);
  }
  await field(page, "url").press("Enter");
  await sees(page, "The changes are saved");
  await press(page, "Send");
  await page.locator("#example .exchange").waitFor();
  assert.equal((await server.get(id)).description, "Typed by hand");
  assert.equal(to.requests[0].headers["x-key"], "stored");
});

test("a preview tries the filter and the template on examples, and then on recent events", async ({ server, page, owner, open }) => {
  await declareTypes(server);
  await open("add");
  await unfold(page, "Filter and body");
  await field(page, "filter").fill("data.total > 1");
  await field(page, "template").fill('{"text": {{ "Total " ~ data.total }}}');
  await press(page, "Preview on recent events");
  await sees(page, "these are examples");
  await sees(page, '"text": "Total 1500"');
  await server.emit(owner, ...orders(2));
  await press(page, "Preview on recent events");
  await sees(page, '"text": "Total 2"');
  await sees(page, "Would be filtered order.paid orders/1");
  await field(page, "filter").fill("false");
  await sees(page, "The form has changed since");
});

test("a preset sends a chat message, and a change to pull gives a token that pulls", async ({ server, page, owner, open }) => {
  await declareTypes(server);
  const to = await receiver();
  await open("add");
  await page.getByRole("radio", { name: "Slack" }).check();
  await field(page, "url").fill(to.url);
  await press(page, "Add the endpoint");
  await field(page, "event_type").selectOption("order.paid");
  await press(page, "Send");
  await sees(page.locator("#example"), "webhook-test:");
  assert.match(JSON.parse(to.requests[0].body).text, /order.paid/);

  await follow(page, "Edit");
  await page.getByRole("radio", { name: "Pull" }).check();
  await press(page, "Save");
  await sees(page, "This removes its URL.");
  await press(page.getByRole("dialog"), "Save");
  await pressAndConfirm(page, "Make a token");
  const env = { PATH: process.env.PATH, TOKEN: await page.locator("#secret code").textContent() };
  await server.emit(owner, { id: "pulled-1" });
  const pulled = execFileSync("sh", ["-c", await page.locator("#pulling pre").textContent()], { env, stdio: "pipe" });
  assert.equal(JSON.parse(pulled).events[0].id, "pulled-1");
});

test("an endpoint says what holds it up, and retry, skip and enable mend it", async ({ server, page, owner, open }) => {
  const to = await receiver(({ body }) => (JSON.parse(body).subject === "orders/1" ? 401 : 200));
  const { id } = await server.add(owner, { url: to.url, description: "Warehouse" });
  await open();
  await server.emit(owner, ...orders(413));
  await sees(page, "413 waiting · HTTP 401");
  await sees(page, "Failing");
  await follow(page, "Warehouse");
  await sees(page, "412 events wait behind this one, which gets 401");
  await press(page, "Retry now");
  await page.getByRole("img", { name: "0 delivered and 2 failed" }).waitFor();

  await pressAndConfirm(page, "Disable");
  await sees(page, "The endpoint is disabled. Its events wait, and");
  await press(page, "Skip");
  await press(page.getByRole("dialog"), "Cancel");
  assert.equal((await server.get(id)).status.pendingCount, "413");
  await pressAndConfirm(page, "Skip");
  await sees(page, /^412 events wait$/);
  await press(page, "Enable");
  await page.getByRole("img", { name: "412 delivered" }).waitFor();
  await page.locator("#hold-up").waitFor({ state: "detached" });

  to.answer = () => 200;
  await follow(page, "Recover events");
  await press(page, "Count them");
  await sees(page, "there are some under: Skipped");
  await page.getByLabel("Skipped").check();
  await press(page, "Count them");
  await sees(page, "1 event would be sent to Warehouse");
  assert.equal(to.requests.length, 414);
  await press(page, "Send 1 event");
  await page.getByRole("img", { name: "413 delivered" }).waitFor();

  await pressAndConfirm(page, "Delete");
  await sees(page, "Get events as they happen");
});

test("events from before an endpoint can be counted and sent, as counted", async ({ server, page, owner, open }) => {
  const to = await receiver();
  await server.emit(owner, ...orders(3));
  await server.add(owner, { url: to.url });
  await open("recover");
  await page.getByLabel("Never sent").check();
  await page.getByLabel("Since").fill("2999-01-01T00:00");
  await press(page, "Count them");
  await page.locator("[data-field=start_time] #problem").waitFor();
  await page.getByLabel("Since").fill("2001-01-01T00:00");
  await press(page, "Count them");
  await press(page, "Send 3 events");
  await until("three requests", () => to.requests.length === 3);
  assert.deepEqual(to.requests.map((it) => JSON.parse(it.body).subject), ["orders/1", "orders/2", "orders/3"]);
});

test("the secret is in no page until it is revealed, and can be copied and rotated", async ({ server, context, page, owner, open }) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  const { id, secret } = await server.add(owner, { url: (await receiver()).url });
  await open(`endpoints/${id}`);
  assert.ok(!(await page.content()).includes(secret));
  await press(page, "Reveal");
  await press(page, "Copy Signing secret");
  await sees(page, "Copied.");
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), secret);
  await pressAndConfirm(page, "Rotate");
  await sees(page, "The old secret signs too");
  const rotated = (await server.call("EndpointService/GetSecret", { id })).secret;
  assert.notEqual(rotated, secret);
  assert.equal(await page.locator("#secret code").textContent(), rotated);
  await server.call("EndpointService/RotateSecret", { id });
  await page.getByRole("button", { name: "Reveal" }).waitFor();
});

test("an endpoint can be added and deleted by the keyboard alone", async ({ server, page, open }) => {
  const tabTo = async (name) => {
    for (let presses = 0; presses < 60; presses++) {
      await page.keyboard.press("Tab");
      if (await page.evaluate((it) => [document.activeElement.textContent, document.activeElement.name].includes(it), name)) return;
    }
    assert.fail(`the keyboard does not reach ${name}`);
  };
  const enter = async (name, text) => {
    await tabTo(name);
    await page.keyboard.press("Enter");
    await sees(page, text);
  };
  await open();
  await enter("Add an endpoint", "Where events go");
  await tabTo("url");
  await page.keyboard.type(`${(await receiver()).url}\n`);
  await sees(page, "Signing secret");
  const id = idOf(page);
  await enter("Delete", "removed for good");
  await enter("Delete", "Get events as they happen");
  await assert.rejects(server.get(id), /there is no endpoint/);
});

test("one ordering key that fails shows, though others succeed", async ({ server, page, owner, open }) => {
  const to = await receiver(({ body }) => (JSON.parse(body).partitionkey === "bad" ? 401 : 200));
  const { id } = await server.add(owner, { url: to.url, concurrency: 4, description: "Keyed" });
  await server.emit(owner, ...orders(2, { ordering_key: "bad" }), ...orders(9, { ordering_key: "good" }));
  await server.settles(id, (it) => it.deliveredCount === "9" && it.nextAttemptTime);
  await open();
  await sees(page, /failing/i);
  await follow(page, "Keyed");
  await sees(page, "2 events wait. The oldest is this one, which gets 401");
  await sees(page, "The next try is in");
});
