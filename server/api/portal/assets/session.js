// The token, and every call that carries it.

const KEY = "hooklane-portal";
const SCREEN_TIME = 10_000;

/** @typedef {{ token: string, theme: string }} Link */

/** The portal's root. */
export const base = new URL(document.baseURI);

/** A history entry has its own link, so two frames in one tab can show two owners. */
let link = /** @type {Link | null} */ (history.state) ?? stored() ?? { token: "", theme: "" };

export class Problem extends Error {
  /** @param {number} status @param {string} message @param {string} field */
  constructor(status, message, field = "") {
    super(message);
    this.status = status;
    this.field = field;
  }

  /** The server or its database is away. A proxy in between has statuses of its own for that. */
  get isAway() {
    return this.status === 0 || this.status > 500;
  }
}

/** A browser that blocks third-party cookies may refuse a frame any storage. @returns {Link | null} */
function stored() {
  try {
    return JSON.parse(sessionStorage.getItem(KEY) ?? "null");
  } catch {
    return null;
  }
}

/** Takes over the token in a link's fragment, if it has one, and clears the address bar. @param {string} fragment */
export function accept(fragment) {
  const given = new URLSearchParams(fragment.slice(1));
  const token = given.get("token");
  if (token) link = { token, theme: given.get("theme") ?? link.theme };
  if (link.theme) document.documentElement.dataset.theme = link.theme;
  history.replaceState(link, "", location.pathname + location.search);
  try {
    sessionStorage.setItem(KEY, JSON.stringify(link));
  } catch {
    // The history entry has it.
  }
}

export function hasToken() {
  return link.token !== "";
}

/** The present address, from the portal's root. */
export function address() {
  return (location.pathname.slice(base.pathname.length).replace(/\/+$/, "") || "endpoints") + location.search;
}

/** @param {string} to */
export function push(to) {
  if (to !== address()) history.pushState(link, "", new URL(to, base));
}

/** A new tab shares nothing with this one, so it gets a link of its own. @param {string} url */
export function openInTab(url) {
  open(`${url}#${new URLSearchParams(link).toString()}`, "_blank", "noopener");
}

/**
 * Returns the answer's text, or throws a Problem.
 * @param {string} to
 * @param {{ form?: URLSearchParams, kept?: string[] }} options With `kept`, it is a refresh, and the page has those parts.
 */
export async function call(to, { form, kept } = {}) {
  if (!/^[!-~]+$/.test(link.token)) throw new Problem(401, "there is no token");
  const headers = { authorization: `Bearer ${link.token}`, ...(kept && { "hooklane-kept": kept.join(" ") }) };
  const request = form ? { method: "POST", body: form } : { signal: AbortSignal.timeout(SCREEN_TIME) };
  let response, text;
  try {
    response = await fetch(new URL(`screens/${to}`, base), { headers, ...request });
    text = await response.text();
  } catch {
    throw new Problem(0, "the server cannot be reached");
  }
  if (response.ok) return text;
  const isProblem = response.headers.get("content-type") === "application/problem+json";
  const { detail, field } = isProblem ? JSON.parse(text) : { detail: `the server answered ${response.status}`, field: "" };
  throw new Problem(response.status, detail, field);
}
