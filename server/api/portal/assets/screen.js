// Shows the screen of the present address, and keeps it up to date.

import { prepare } from "./controls.js";
import { morph } from "./morph.js";
import { all, byId, dropQuestion, hasEnded, noteConnection, parse, sentence } from "./page.js";
import { address, call, push } from "./session.js";

const LIVE_WAIT = 1_000;
/** A screen that is not live only looks whether the server and the link are still there. */
const IDLE_WAIT = 3_000;
/** A screen that takes long to make is asked for less often. */
const WAIT_FACTOR = 10;
/** Rows stand still for so long after the pointer has moved over them. */
const HOLD_TIME = 2_500;

const screen = byId("screen");
/** The address whose screen is on show. */
let shown = "";
/** Rises with each request. An answer to an earlier one is dropped. */
let turn = 0;
let timer = 0;
let pointed = { at: -Infinity, element: /** @type {Element | null} */ (null) };
let isPaused = false;
/** Rises whenever the customer goes somewhere. */
let moves = 0;
/** The last screen that was left with something typed and not saved. @type {HTMLElement | null} */
let draft = null;

/** Shows the present address anew. @param {string} [html] Its screen, if that has been fetched. */
export function show(html) {
  [shown, moves] = ["", moves + 1];
  dropQuestion();
  return update({ html });
}

/** Goes on with a new link. The screen stays only if that is for the same person, with the same rights. */
export async function renew() {
  const who = await call("session").catch(() => null);
  if (who === screen.firstElementChild?.getAttribute("data-who")) return update();
  screen.replaceChildren();
  return show();
}

/** Goes to an address. If the server refuses it, a caller with `refused` stays where it is. @param {string} to @param {(problem: import("./session.js").Problem) => void} [refused] */
export async function go(to, refused) {
  const mine = ++moves;
  let html;
  if (refused) {
    try {
      html = await call(to);
    } catch (error) {
      const problem = noteConnection(error);
      if (problem) return refused(problem);
    }
  }
  if (mine !== moves) return;
  push(to);
  return show(html);
}

/** @param {{ html?: string, isAfterAction?: boolean }} options */
export async function update({ html, isAfterAction = false } = {}) {
  const [mine, began, wanted] = [++turn, performance.now(), address()];
  const isNew = shown !== wanted;
  const isLive = screen.firstElementChild?.hasAttribute("data-live") ?? false;
  const isRefresh = !isNew && (isAfterAction || (isLive && !isPaused));
  clearTimeout(timer);
  try {
    const kept = isRefresh ? all("[data-keep]").map((it) => it.dataset.keep ?? "") : undefined;
    html ??= await call(isNew || isRefresh ? wanted : "session", { kept });
    if (mine !== turn) return;
    noteConnection();
    if (isNew) replace(parse(html), wanted);
    else if (isRefresh) refresh(parse(html), isAfterAction);
  } catch (error) {
    if (mine !== turn) return;
    const problem = noteConnection(error);
    // Overload passes, and so may a fault in the server.
    if (problem && problem.status !== 429 && (isNew || problem.status === 404)) {
      const failure = parse(byId("failure").innerHTML);
      all(".cause", failure).forEach((it) => (it.textContent = sentence(problem.message)));
      replace(failure, wanted);
    } else if (problem) {
      byId("away").hidden = false;
    }
  }
  const isSoon = shown !== wanted || !byId("away").hidden || screen.firstElementChild?.hasAttribute("data-live");
  const wait = Math.max(isSoon ? LIVE_WAIT : IDLE_WAIT, Math.min(WAIT_FACTOR * (performance.now() - began), 5_000));
  if (!hasEnded()) timer = setTimeout(() => document.hidden || void update(), wait);
}

/** @param {HTMLElement} fresh @param {string} wanted */
function replace(fresh, wanted) {
  const { title, section, viewer } = fresh.dataset;
  const isFirst = !screen.firstElementChild;
  const focused = screen.firstElementChild?.getAttribute("data-title") === title ? document.activeElement?.id : "";
  draft = screen.querySelector("[data-draft=changed]")?.closest("[data-address]") ?? draft;
  const isResumed = draft?.dataset.address === wanted && draft.dataset.who === fresh.dataset.who;
  fresh.dataset.address = wanted;
  dropQuestion();
  if (isResumed && draft?.querySelector("[data-draft=changed]")) {
    screen.replaceChildren(draft);
  } else {
    screen.replaceChildren(fresh);
    prepare(fresh);
  }
  [shown, isPaused] = [wanted, false];
  document.title = `${title ?? ""} · ${byId("name").textContent}`;
  if (viewer) byId("viewer").textContent = viewer;
  for (const link of all("nav a")) link.ariaCurrent = link.getAttribute("href") === section ? "page" : null;
  // A frame that has just loaded must not take the focus from the page around it.
  if (isFirst) return;
  const same = focused && document.getElementById(focused);
  if (same) return same.focus();
  scrollTo(0, 0);
  screen.querySelector("h1")?.focus({ preventScroll: true });
}

/** @param {HTMLElement} fresh @param {boolean} isAfterAction */
function refresh(fresh, isAfterAction) {
  const hadFocus = screen.contains(document.activeElement);
  const isHeld = !isAfterAction && all("[data-holds]").some(isInUse);
  /** @param {Element} old @param {Element} now */
  const isKept = (old, now) =>
    (old.hasAttribute("data-keep") && old.getAttribute("data-keep") === now.getAttribute("data-keep")) ||
    old.matches(isHeld ? "[aria-busy], [data-holds]" : "[aria-busy]");
  morph(screen.firstElementChild ?? screen, fresh, isKept);
  if (hadFocus && !screen.contains(document.activeElement)) screen.querySelector("h1")?.focus({ preventScroll: true });
  showPace(isHeld);
}

/** Nobody can open or read a row that moves. @param {HTMLElement} rows */
function isInUse(rows) {
  const selection = getSelection();
  return (
    (performance.now() - pointed.at < HOLD_TIME && rows.contains(pointed.element)) ||
    rows.querySelector(":focus-visible") !== null ||
    (selection !== null && !selection.isCollapsed && rows.contains(selection.anchorNode))
  );
}

/** @param {boolean} isHeld */
function showPace(isHeld) {
  const [text, mood] = isPaused ? ["Paused", "neutral"] : isHeld ? ["Held while you look", "neutral"] : ["Live", "good"];
  for (const pace of all("#pace")) Object.assign(pace, { textContent: text, className: `badge ${mood}` });
  for (const pause of all("#pause")) pause.textContent = isPaused ? "Resume" : "Pause";
}

export function togglePause() {
  isPaused = !isPaused;
  showPace(false);
  void update();
}

/** @param {PointerEvent} event */
export function notePointer(event) {
  pointed = { at: performance.now(), element: event.target instanceof Element ? event.target.closest("[data-holds]") : null };
}
