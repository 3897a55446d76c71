// Things that happen while the page waits, asks or is being edited.

import assert from "node:assert/strict";

import { follow, press, sees, suite } from "./browser.js";
import { orders, receiver, until } from "./server.js";

const test = suite();

/** Holds the requests for some screens back, until `release` has been called and they are answered. */
async function hold(page, pattern) {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  await page.route(pattern, (route) => opened.then(() => route.continue()));
  return async function release() {
    const answered = page.waitForEvent("requestfinished", (request) => pattern.test(request.url()));
    open();
    await answered;
    await page.waitForResponse(/screens/);
  };
}

test("a question does not outlast its screen", async ({ server, page, owner, open }) => {
  const { id } = await server.add(owner, { pull: true, description: "Production" });
  await open();
  await follow(page, "Production");
  await press(page, "Delete");
  await sees(page, "Delete “Production”?");
  await page.goBack();
  await page.getByRole("dialog").waitFor({ state: "hidden" });
  await server.get(id);
});

test("a second click, while the next screen loads, adds no second endpoint", async ({ server, page, owner, open }) => {
  await open("add");
  await page.getByRole("radio", { name: "Pull" }).check();
  const release = await hold(page, /screens.endpoints.ep_/);
  await press(page, "Add the endpoint");
  await sees(page, "The endpoint is added");
  await press(page, "Add the endpoint");
  await release();
  assert.equal((await server.call("EndpointService/ListEndpoints", { owner })).endpoints.length, 1);
});

test("a late answer neither pulls the customer back nor offers another replay than the form says", async ({ server, page, owner, open }) => {
  await server.emit(owner, ...orders(3));
  await server.add(owner, { pull: true });
  await open("log");
  let release = await hold(page, /state=failed/);
  await page.getByLabel("State").selectOption("failed");
  await follow(page, "Recover");
  await release();
  assert.match(page.url(), /recover$/);

  release = await hold(page, /recover.count/);
  await page.getByLabel("Never sent").check();
  await press(page, "Count them");
  await page.getByLabel("Skipped").check();
  await release();
  assert.equal(await page.locator("#count").textContent(), "");
});

test("a form keeps what was typed through a look elsewhere, and a header that was added meanwhile", async ({ server, page, owner, open }) => {
  const { id } = await server.add(owner, { url: (await receiver()).url, headers: { "X-A": "first" } });
  await open(`endpoints/${id}/edit`);
  await page.getByLabel("Header value").fill("second");
  await follow(page, "Catalogue");
  await sees(page, "The types of events");
  await server.call("EndpointService/UpdateEndpoint", { endpoint: { id, headers: { "X-A": "", "X-B": "theirs" } }, update_mask: "headers" });
  await page.goBack();
  assert.equal(await page.getByLabel("Header value").inputValue(), "second");
  await press(page, "Save");
  await sees(page, "X-A, X-B");

  await follow(page, "Edit");
  await page.locator("[name=description]").fill("Thought better of");
  await follow(page, "Cancel");
  await follow(page, "Edit");
  assert.equal(await page.locator("[name=description]").inputValue(), "");
});

test("a waiting delivery is not sent whole with each refresh, and an erasure reaches it", async ({ server, page, owner, open }) => {
  const { id } = await server.add(owner, { url: (await receiver(() => 500)).url });
  await server.emit(owner, { id: "private-1", data: { name: "Ada Private" } });
  await server.settles(id, (it) => it.consecutiveFailures);
  await open("log/private-1");
  assert.doesNotMatch(await (await page.waitForResponse(/screens.log/)).text(), /Ada Private/);
  await page.waitForResponse(/screens.log/);
  await sees(page.locator("#attempts"), "Ada Private");
  await server.call("DeliveryService/EraseEvent", { owner, event_id: "private-1" });
  await sees(page, "This event has been erased");
  await until("the request to go too", async () => !(await page.content()).includes("Ada Private"));
});
