// Headless Chromium, and what every page in it is held to.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, before, test } from "node:test";

import axe from "axe-core";
import { chromium } from "playwright-core";

import { PATIENCE, Server } from "./server.js";

export const LAUNCH = { executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim() };
export const NARROW = { width: 390, height: 844 };
export const WIDE = { width: 1280, height: 800 };

/**
 * One server and one browser for a file. Each of its tests gets an owner and a page, and fails if that
 * page throws, breaks its security policy or calls another host.
 */
export function suite(flags = () => []) {
  const shared = {};
  let owners = 0;
  before(async () => {
    [shared.server, shared.browser] = await Promise.all([Server.start(...(await flags())), chromium.launch(LAUNCH)]);
  });
  after(() => Promise.all([shared.server.stop(), shared.browser.close()]));

  return (name, body) =>
    test(name, async () => {
      const context = await shared.browser.newContext({ viewport: WIDE, locale: "en-GB", timezoneId: "Asia/Kolkata" });
      context.setDefaultTimeout(PATIENCE);
      const [page, faults, owner] = [await context.newPage(), [], `owner-${++owners}`];
      page.on("pageerror", (error) => faults.push(error.message));
      page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
      page.on("request", (request) => /^http:..127\./.test(request.url()) || faults.push(request.url()));
      const open = async (address = "", link = {}) => {
        await page.goto((await shared.server.link(owner, link)).replace("#", `${address}#`));
        await page.locator("#screen h1").waitFor();
      };
      try {
        await body({ ...shared, context, page, owner, open });
        assert.deepEqual(faults, []);
      } finally {
        await context.close();
      }
    });
}

/** Waits until the text is on show. */
export function sees(within, text) {
  return within.getByText(text).filter({ visible: true }).first().waitFor();
}

export function press(within, name) {
  return within.getByRole("button", { name, exact: true }).click();
}

export function follow(within, name) {
  return within.getByRole("link", { name, exact: true }).first().click();
}

/** Presses a button, and says yes to its question. */
export async function pressAndConfirm(page, name) {
  await press(page.locator("#screen"), name);
  await press(page.getByRole("dialog"), name);
}

/** What axe finds, and whether the page is wider than the window. */
export async function flaws(page) {
  await page.evaluate(axe.source);
  return page.evaluate(async () => {
    const { violations } = await window.axe.run({ preload: false });
    const found = violations.map((it) => `${it.id}: ${it.nodes.map((node) => node.target).join(", ")}`);
    return document.documentElement.scrollWidth > innerWidth ? [...found, "it scrolls sideways"] : found;
  });
}
