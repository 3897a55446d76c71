// The log, a delivery, and the catalogue.

import assert from "node:assert/strict";

import { follow, press, pressAndConfirm, sees, suite } from "./browser.js";
import { declareTypes } from "./scene.js";
import { orders, receiver, until } from "./server.js";

const test = suite();
const subjects = (page) => page.locator("#list .event span").allTextContents();
const lists = (page, expected) => until(`the rows ${expected}`, async () => String(await subjects(page)) === String(expected));
/** Waits until the page has heard from the server twice, so that it has had its chance to change. */
const twoBeats = async (page) => {
  for (let beat = 0; beat < 2; beat++) await page.waitForResponse(/screens/);
};

test("the log has history at once, goes on live, and stands still while it is used", async ({ server, page, owner, open }) => {
  await server.add(owner, { url: (await receiver()).url });
  await server.emit(owner, ...orders(60));
  await open("log");
  assert.deepEqual((await subjects(page)).slice(0, 2), ["orders/60", "orders/59"]);
  await page.getByLabel("Search").fill("half a wor");
  await server.emit(owner, { subject: "live/1" });
  await sees(page, "live/1");
  assert.equal(await page.locator("#search:focus").inputValue(), "half a wor");

  await press(page, "Pause");
  await server.emit(owner, { subject: "live/2" });
  await twoBeats(page);
  assert.equal((await subjects(page))[0], "live/1");
  await press(page, "Resume");
  await sees(page, "live/2");

  await page.locator("#apply").focus();
  await page.keyboard.press("Tab");
  await server.emit(owner, { subject: "live/3" });
  await twoBeats(page);
  await sees(page, "Held while you look");
  assert.equal((await subjects(page))[0], "live/2");

  await follow(page, "Older");
  await lists(page, orders(12).map((it) => it.subject).reverse());
});

test("the log is filtered and searched, and back and reload keep the place", async ({ server, page, owner, open }) => {
  const { id } = await server.add(owner, { url: (await receiver()).url, filter: "data.total != 2" });
  await server.emit(owner, ...orders(3), { id: "inv-77", type: "invoice.issued", subject: "invoices/77", data: { total: 9 } });
  await server.settles(id, (it) => !it.pendingCount);
  await open("log");
  await page.getByLabel("State").selectOption("filtered");
  await lists(page, ["orders/2"]);
  const apply = async (label, text, expected) => {
    await follow(page, "Clear");
    await page.getByRole("link", { name: "Clear" }).waitFor({ state: "detached" });
    await page.getByLabel(label, { exact: true }).fill(text);
    await press(page, "Apply");
    await page.getByRole("link", { name: "Clear" }).waitFor();
    await lists(page, expected);
  };
  await apply("Type", "invoice.*", ["invoices/77"]);
  await apply("Search", "inv-77", ["invoices/77"]);
  // The page's zone is 5:30 ahead of UTC.
  const local = (minutes) => new Date(Date.now() + (330 + minutes) * 60_000).toISOString().slice(0, 16);
  await apply("From", local(30), []);
  const from = local(-30);
  await apply("From", from, ["invoices/77", "orders/3", "orders/2", "orders/1"]);
  await page.reload();
  assert.equal(await page.getByLabel("From").inputValue(), from);
  await apply("Search", "order 3", ["orders/3"]);

  const time = page.locator("#list time");
  const utc = Date.parse(await time.getAttribute("datetime"));
  assert.ok((await time.textContent()).endsWith(new Date(utc + 330 * 60_000).toISOString().slice(11, 19)));
  await follow(page, "order.paid");
  await sees(page, "Payload");
  await page.reload();
  await sees(page, "orders/3");
  await page.goBack();
  await lists(page, ["orders/3"]);

  await page.getByLabel("Type").fill("a*b");
  await press(page, "Apply");
  await sees(page.locator("[data-field=event_types]"), "a pattern is like");
});

test("a delivery shows its payload, and both sides of each attempt", async ({ server, page, owner, open }) => {
  const to = await receiver(() => [503, "try later", { "x-why": "deploy" }]);
  await server.add(owner, { url: to.url });
  await server.emit(owner, { id: "big-1", data_json: '{"n":12345678901234567890123,"price":1.10}' });
  await open("log/big-1");
  await sees(page.locator("#payload"), /"n": 12345678901234567890123,\s+"price": 1.10/);
  await sees(page, "try later");
  to.answer = () => [200, "thanks"];
  await press(page, "Retry now");
  await sees(page, "thanks");
  await page.getByRole("link", { name: "Attempt 1" }).click();
  await sees(page, "x-why: deploy");
  await sees(page, `webhook-signature: ${to.requests[0].headers["webhook-signature"]}`);
  await pressAndConfirm(page, "Send again");
  await until("the repeat", () => to.requests.length === 3);
});

test("the catalogue has each type's description, schema and example", async ({ server, page, open }) => {
  await declareTypes(server);
  await server.call("EventTypeService/DeclareEventType", { event_type: { name: "odd/na?me#%", description: "Has odd marks" } });
  await open("catalogue");
  await follow(page, "order.paid");
  for (const text of ["The payment for an order", '"description": "In cents"', '"sku": "tea-500g"']) await sees(page, text);
  await page.goBack();
  await follow(page, "odd/na?me#%");
  await sees(page, "It has none");
  await page.reload();
  await sees(page, "Has odd marks");
});
