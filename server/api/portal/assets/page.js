// What lies around the screen: notices, questions, and the state of the connection.

import { hasToken, Problem } from "./session.js";

const NOTICE_TIME = 6_000;
const thisYear = new Date().getFullYear();
/** @type {Intl.DateTimeFormatOptions} */
const CLOCK = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" };
const recent = new Intl.DateTimeFormat([], CLOCK);
const old = new Intl.DateTimeFormat([], { ...CLOCK, year: "numeric" });
let noticeTimer = 0;

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} selector @param {ParentNode} within @returns {HTMLElement[]} */
export function all(selector, within = document) {
  return Array.from(/** @type {NodeListOf<HTMLElement>} */ (within.querySelectorAll(selector)));
}

/** The server's HTML as an element, with its times in the viewer's zone. @param {string} html */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  for (const element of all("time", template.content)) {
    const time = new Date(element.getAttribute("datetime") ?? "");
    element.textContent = (time.getFullYear() === thisYear ? recent : old).format(time);
  }
  for (const input of all("[data-instant]", template.content)) {
    const time = new Date(input.dataset.instant ?? "");
    const local = new Date(time.getTime() - time.getTimezoneOffset() * 60_000);
    if (!Number.isNaN(local.getTime())) input.setAttribute("value", local.toISOString().slice(0, 16));
  }
  return /** @type {HTMLElement} */ (template.content.firstElementChild);
}

/** A server's message as a sentence. @param {string} message */
export function sentence(message) {
  const text = message.replace(/`([^`]*)`/g, "“$1”");
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
}

/** @param {string} text @param {boolean} isBad */
export function tell(text, isBad = false) {
  const notice = byId("notice");
  Object.assign(notice, { textContent: text, hidden: false, className: isBad ? "bad" : "" });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.hidden = true), NOTICE_TIME * (isBad ? 2 : 1));
}

/** @param {string} question @param {string} consequence @param {string} verb @returns {Promise<boolean>} */
export function ask(question, consequence, verb) {
  const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));
  byId("question").textContent = question;
  byId("consequence").textContent = consequence;
  byId("yes").textContent = verb;
  byId("yes").onclick = () => dialog.close("yes");
  byId("no").onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/** A question is about the screen on which it was asked. */
export function dropQuestion() {
  document.querySelector("dialog")?.close();
}

export function hasEnded() {
  return !byId("ended").hidden;
}

/**
 * Shows whether the server is there and takes the token, after a call with this outcome.
 * Returns the problem if it is of another kind.
 * @param {unknown} error
 */
export function noteConnection(error = null) {
  if (error !== null && !(error instanceof Problem)) throw error;
  const isEnded = error?.status === 401;
  if (isEnded && !hasEnded()) {
    // It holds nothing secret, and only a listed origin can be the parent.
    parent.postMessage({ type: "hooklane:expired" }, "*");
    scrollTo(0, 0);
  }
  byId("away").hidden = !error?.isAway;
  byId("ended").hidden = !isEnded;
  byId("expired").hidden = !hasToken();
  byId("unlinked").hidden = hasToken();
  // What has been typed stays, to be saved with a new link.
  byId("screen").hidden = isEnded && !document.querySelector("[data-draft=changed]");
  return isEnded || error?.isAway ? null : error;
}
