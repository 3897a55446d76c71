// What a customer must not see, do or have done to them.

import assert from "node:assert/strict";

import { follow, press, sees, suite } from "./browser.js";
import { receiver } from "./server.js";

const test = suite();

/** An endpoint that fails, with a delivery and an attempt. Each of its texts has `mark` in it. */
async function marked(server, owner, mark) {
  const to = await receiver(() => [500, `body ${mark}`, { "x-note": mark }]);
  const settings = { url: `${to.url}/secret-path`, description: `name ${mark}`, filter: `subject != ${JSON.stringify(mark)}` };
  const { id } = await server.add(owner, settings);
  await server.emit(owner, { subject: `subject ${mark}`, ordering_key: mark, data: { [mark]: mark } });
  await server.settles(id, (it) => it.consecutiveFailures);
  return { id, to, delivery: (await server.get(id)).status.headDeliveryId };
}

function post(server, link, address, body = "") {
  const headers = { authorization: `Bearer ${link.split("#token=")[1]}` };
  return fetch(`http://${server.publicAddress}/portal/screens/${address}`, { method: "POST", headers, body });
}

const FORM = "kind=url&url=http://127.0.0.1:1/&overlap_hours=0&confirmed=true&scope=all&start_time=2001-01-01T00:00:00Z&before=kind%3Dpull";
const actions = ({ id, delivery }) => [
  ...["edit", "enable", "disable", "delete", "test", "secret", "rotate", "pull-token"].map((it) => `endpoints/${id}/${it}`),
  `log/${delivery}/retry`, `log/${delivery}/skip`, "recover", "recover/count",
];

test("one owner sees nothing of another's, and can change nothing", async ({ server, page, owner, open }) => {
  const theirs = await marked(server, "rival", "theirs");
  const before = await server.get(theirs.id);
  const own = await marked(server, owner, "ours");
  for (const address of ["endpoints", "log", "log?search=subject", "recover", "activity?links=true"]) {
    await open(address);
    assert.match(await page.content(), /ours/, address);
    assert.doesNotMatch(await page.content(), new RegExp(`theirs|rival|${theirs.id}`), address);
  }
  for (const address of ["endpoints?search=theirs", "log?search=theirs", `log?search=${theirs.delivery}`, "log?search=rival"]) {
    await open(address);
    await sees(page, /matches\./);
  }
  for (const address of [`endpoints/${theirs.id}`, `endpoints/${theirs.id}/edit`, `log/${theirs.delivery}`, `log?endpoint=${theirs.id}`, `activity?endpoint=${theirs.id}`, `recover?endpoint_id=${theirs.id}`]) {
    await open(address);
    await sees(page, "There is no");
    assert.doesNotMatch(await page.content(), /theirs/, address);
  }
  const [attempt] = (await server.call("DeliveryService/ListAttempts", { filter: { owner: "rival" } })).attempts;
  await open(`log/${own.delivery}?attempt=${attempt.id}`);
  assert.doesNotMatch(await page.content(), /theirs/);
  await open("add");
  await page.getByText("Filter and body").click();
  await press(page, "Preview on recent events");
  await sees(page, "subject ours");
  assert.doesNotMatch(await page.content(), /theirs/);

  const link = await server.link(owner);
  for (const address of actions(theirs)) {
    assert.equal((await post(server, link, address, `${FORM}&endpoint_id=${theirs.id}`)).status, 404, address);
  }
  assert.deepEqual([await server.get(theirs.id), theirs.to.requests.length], [before, 1]);
});

test("a read-only link shows no secret and no button, and the server holds it to that", async ({ server, page, owner, open }) => {
  const own = await marked(server, owner, "ours");
  for (const address of ["endpoints", `endpoints/${own.id}`, `log/${own.delivery}`, "recover", "activity"]) {
    await open(address, { read_only: true });
    await sees(page, "ada@example.com · read-only");
    assert.equal(await page.locator("form[method=post]").count(), 0, address);
    assert.doesNotMatch(await page.content(), /secret-path|body ours|v1,/, address);
  }
  const link = await server.link(owner, { read_only: true });
  for (const address of [...actions(own), "add", "preview"]) {
    assert.equal((await post(server, link, address, `${FORM}&endpoint_id=${own.id}`)).status, 403, address);
  }
});

test("what customers, events and receivers write stays text", async ({ server, page, owner, open }) => {
  const mark = `"'></textarea></pre></title><b id=made>&lt;`;
  const { id, delivery } = await marked(server, owner, mark);
  const event_type = { name: "<b/id=made>", description: mark, example_json: JSON.stringify(mark) };
  await server.call("EventTypeService/DeclareEventType", { event_type });
  const screens = ["endpoints", `endpoints/${id}`, `endpoints/${id}/edit`, "log", `log/${delivery}`, "recover", "activity", "catalogue"];
  for (const address of [...screens, `catalogue/${encodeURIComponent(event_type.name)}`, `log?search=${encodeURIComponent(mark)}`]) {
    await open(address, { actor: mark });
    assert.ok((await page.locator("#screen").textContent()).includes(mark), address);
    assert.equal(await page.locator("#made").count(), 0, address);
  }
  await server.call("EventTypeService/DeleteEventType", { name: event_type.name });
  await open(`endpoints/${encodeURIComponent(event_type.name)}`);
  await sees(page, event_type.name);
});

test("the token reaches no address, no referrer and no log", async ({ server, context, page, owner }) => {
  await marked(server, owner, "ours");
  const [link, seen] = [await server.link(owner), []];
  const token = link.split("#token=")[1];
  page.on("request", (request) => seen.push(request.url().split("#")[0], request.headers().referer ?? ""));
  const response = await page.goto(link);
  await follow(page, "name ours");
  await sees(page, "Signing secret");
  const [tab] = await Promise.all([context.waitForEvent("page"), page.getByRole("link", { name: "Whole log" }).click({ modifiers: ["ControlOrMeta"] })]);
  await sees(tab, "subject ours");
  await page.goBack();
  await sees(page, "Add an endpoint");

  assert.ok(![page.url(), tab.url(), await page.content(), server.log, ...seen].join().includes(token));
  assert.deepEqual(await context.cookies(), []);
  assert.match(response.headers()["content-security-policy"], /^default-src 'none'; script-src 'self'; style-src 'self';.* frame-ancestors 'none'$/);
});
