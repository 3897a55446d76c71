// Draws docs/portal.png. Given a folder, it draws every screen there instead: wide and narrow, light
// and dark, empty and full.

import { join } from "node:path";

import { chromium } from "playwright-core";

import { LAUNCH, NARROW, WIDE } from "./browser.js";
import { scene } from "./scene.js";
import { ROOT, Server } from "./server.js";

const [folder] = process.argv.slice(2);
const [server, browser] = await Promise.all([Server.start("--portal-name=Acme webhooks"), chromium.launch(LAUNCH)]);

async function draw(owner, screens, look, path) {
  const [page, link] = [await browser.newPage({ locale: "en-GB", ...look }), await server.link(owner)];
  for (const [name, address] of Object.entries(screens)) {
    await page.goto(link.replace("#", `${address}#`));
    await page.locator("#screen h1").waitFor();
    await page.screenshot({ path: path(name), fullPage: folder !== undefined });
  }
  await page.close();
}

async function drawAll(owner, screens) {
  for (const [size, viewport] of Object.entries({ wide: WIDE, narrow: NARROW })) {
    for (const colorScheme of ["light", "dark"]) {
      await draw(owner, screens, { viewport, colorScheme }, (name) => join(folder, `${owner}-${size}-${colorScheme}-${name}.png`));
    }
  }
}

try {
  if (folder) {
    const empty = ["endpoints", "add", "log", "recover", "catalogue", "activity"];
    await drawAll("empty", Object.fromEntries(empty.map((it) => [it, it])));
    await drawAll("full", await scene(server, "full"));
  } else {
    const { endpoint } = await scene(server, "acme");
    await draw("acme", { endpoint }, { viewport: { width: 1200, height: 790 }, deviceScaleFactor: 1.5 }, () => join(ROOT, "docs/portal.png"));
  }
} finally {
  await Promise.all([server.stop(), browser.close()]);
}
