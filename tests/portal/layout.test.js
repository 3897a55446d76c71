// Every screen, by axe and by its width.

import assert from "node:assert/strict";

import { flaws, NARROW, press, sees, suite, WIDE } from "./browser.js";
import { scene } from "./scene.js";

// The hardest kind of accent to keep readable.
const test = suite(() => ["--portal-accent=#ffd400"]);

async function check(page, what) {
  for (const [viewport, colorScheme] of [[WIDE, "light"], [NARROW, "dark"]]) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    assert.deepEqual(await flaws(page), [], `${what}, ${colorScheme}`);
  }
}

test("empty screens say what to do, and have no flaw", async ({ page, open }) => {
  const texts = { endpoints: "Verify the signature", log: "No event has been sent", recover: "no endpoint to send to", catalogue: "No event types", activity: "Nothing has been changed" };
  for (const [address, text] of Object.entries(texts)) {
    await open(address);
    await sees(page, text);
    await check(page, address);
  }
});

test("full screens have no flaw, wide or narrow, light or dark", async ({ server, page, owner, open }) => {
  const screens = await scene(server, owner);
  for (const address of Object.values(screens)) {
    await open(address);
    await page.evaluate(() => document.querySelectorAll("details").forEach((it) => (it.open = true)));
    await check(page, address);
  }
  await open(screens.endpoint);
  await press(page, "Send");
  await press(page, "Reveal");
  await page.locator("#example .exchange").waitFor();
  await check(page, "an example and a secret");
  await press(page, "Delete");
  await check(page, "a question");
});
