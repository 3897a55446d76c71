// The portal in another site's frame, behind a proxy, and through a restart.

import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";

import { chromium } from "playwright-core";

import { follow, LAUNCH, press, sees, suite } from "./browser.js";
import { listen, PATIENCE, receiver, ROOT, until } from "./server.js";

const folder = mkdtempSync(join(tmpdir(), "hooklane-"));
after(() => rmSync(folder, { recursive: true }));

/** The application has the manual's page, and a route that makes links. */
const [, framing] = readFileSync(join(ROOT, "docs/portal.md"), "utf8").match(/```html\n([^]*?)```/);
const application = { link: null };
const serveApplication = async ({ url }, response) =>
  url === "/portal-link" ? response.end(await application.link()) : response.writeHead(200, { "content-type": "text/html" }).end(`<h1>Our shop</h1>${framing}`);
const [listed, unlisted] = [await listen(serveApplication), await listen(serveApplication)];

const proxy = { to: null, strips: false };
const proxyOrigin = await listen((incoming, response) => {
  if (!incoming.url.startsWith("/hooks/")) return response.writeHead(404).end();
  const url = `http://${proxy.to}${proxy.strips ? incoming.url.slice("/hooks".length) : incoming.url}`;
  const outgoing = request(url, { method: incoming.method, headers: incoming.headers, agent: false });
  outgoing.on("response", (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)));
  incoming.pipe(outgoing).on("error", () => response.writeHead(502).end("<h1>Bad gateway</h1>"));
});
// To a browser, `localhost` and 127.0.0.1 are different sites.
const site = (origin) => origin.replace("127.0.0.1", "localhost");

writeFileSync(join(folder, "logo.svg"), '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="30"/>');
const plain = suite(() => [
  `--public-url=${proxyOrigin}/hooks/`, `--portal-origin=${site(listed)}`, `--portal-return-url=${listed}/settings`,
  "--portal-name=Tea & <Co>", `--portal-logo=${join(folder, "logo.svg")}`, "--portal-accent=#0a7", "--portal-theme=dark",
]);
const test = (name, body) => plain(name, (given) => ((proxy.to = given.server.publicAddress), body(given)));

test("it works in a listed site's frame without cookies, and gets a new link from there", async ({ server, owner }) => {
  mkdirSync(join(folder, "profile/Default"), { recursive: true });
  writeFileSync(join(folder, "profile/Default/Preferences"), '{"profile": {"cookie_controls_mode": 1}}');
  const browser = await chromium.launchPersistentContext(join(folder, "profile"), LAUNCH);
  browser.setDefaultTimeout(PATIENCE);
  try {
    const links = [];
    application.link = async () => {
      links.push(await server.call("TokenService/CreatePortalLink", { owner }));
      return links.at(-1).url;
    };
    const page = await browser.newPage();
    await page.goto(site(listed));
    const portal = page.frameLocator("iframe");
    await follow(portal, "Add an endpoint");
    const cookie = () => ((document.cookie = "a=b; SameSite=None; Secure"), document.cookie);
    assert.equal(await page.frames()[1].evaluate(cookie), "");
    await sees(portal, "Where events go");
    await Promise.all([page.waitForEvent("framenavigated"), page.frames()[1].evaluate(() => void setTimeout(() => location.reload()))]);

    await portal.locator("[name=url]").fill((await receiver()).url);
    await server.call("TokenService/RevokeToken", { id: links[0].info.id });
    await until("a new link", () => links.length === 2);
    await portal.locator("#ended").waitFor({ state: "hidden" });
    await press(portal, "Add the endpoint");
    await sees(portal, "Signing secret");

    // The customer has changed accounts in another tab.
    application.link = () => server.link("another", { actor: "bob" });
    await follow(portal, "Activity");
    await sees(portal, "added");
    await server.call("TokenService/RevokeToken", { id: links[1].info.id });
    await sees(portal, "Nothing has been changed yet");

    const refused = page.waitForEvent("console", (message) => message.text().includes("frame-ancestors"));
    await page.goto(site(unlisted));
    await refused;
  } finally {
    await browser.close();
  }
});

test("it works under a path prefix, whether or not the proxy takes that off", async ({ server, page, owner, open }) => {
  const { id } = await server.add(owner, { url: (await receiver()).url, description: "Books" });
  for (proxy.strips of [false, true]) {
    await page.goto((await server.link(owner)).replace("/portal/#", "/portal#"));
    await follow(page, "Books");
    await follow(page, "Edit");
    await sees(page, "Where events go");
    await page.reload();
    await press(page, "Save");
    await sees(page, "Nothing was changed");
    assert.equal(page.url(), `${proxyOrigin}/hooks/portal/endpoints/${id}`);
    await open("log");
  }
});

test("the name, the logo, the accent and the theme are the operator's", async ({ server, page, owner, open }) => {
  await open();
  assert.equal(await page.title(), "Endpoints · Tea & <Co>");
  const look = () => [document.querySelector(".brand img").naturalWidth, getComputedStyle(document.querySelector("#screen .primary")).backgroundColor, getComputedStyle(document.body).colorScheme];
  assert.deepEqual(await page.evaluate(look), [90, "rgb(0, 170, 119)", "dark"]);
  await page.goto(`${await server.link(owner)}&theme=light`);
  await page.waitForFunction(() => getComputedStyle(document.body).colorScheme === "light");
});

test("an expired link says so, hides what it showed, and leads back to the application", async ({ server, page, owner }) => {
  await page.goto(`${proxyOrigin}/hooks/portal/log`);
  await sees(page, "This page needs a link");
  const { url, info } = await server.call("TokenService/CreatePortalLink", { owner });
  await page.goto(url);
  await sees(page, "Get events as they happen");
  server.sql(`UPDATE hooklane.tokens SET expires_at = now() WHERE id = '${info.id}'`);
  await sees(page, "This link has expired");
  assert.ok(await page.locator("#screen").isHidden());
  await follow(page, "Get a new link");
  await page.waitForURL(`${listed}/settings`, { waitUntil: "commit" });
});

test("when the server restarts, the page says so and resumes", async ({ server, page, owner, open }) => {
  await server.add(owner, { url: (await receiver()).url });
  await server.emit(owner, { subject: "before/1" });
  await open("log");
  await server.halt();
  await sees(page, "The server cannot be reached");
  await sees(page, "before/1");
  await server.revive();
  await server.emit(owner, { subject: "after/1" });
  await sees(page, "after/1");
  assert.ok(await page.locator("#away").isHidden());
});
