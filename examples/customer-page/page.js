// A customer's webhooks page. Text from the server is only ever inserted as text.

import { watch } from "./watch.js";

const SHOWN_ATTEMPTS = 50;

// In an application, this is a route behind the login that makes a short-lived owner token.
const session = await (await fetch("session.json", { cache: "no-store" })).json();

const byId = (id) => document.getElementById(id);

async function call(method, path, body) {
  const response = await fetch(`${session.server}/v1/webhooks${path}`, {
    method,
    headers: { authorization: `Bearer ${session.token}`, "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
const span = (text, className = "") => element("span", { className }, text);
const button = (label, action) => element("button", { onclick: () => act(action) }, label);
const notify = (text, className) => byId("notice").replaceChildren(span(text, className));
const complain = (error) => notify(error.message, "bad");
const outcome = (attempt) => attempt.error || `HTTP ${attempt.status_code}`;

/** Runs an action, and shows what it returns or throws. */
const act = (action) => action().then(notify).then(refresh).catch(complain);

function endpointRow({ id, url, events, enabled, status }) {
  const path = `/${encodeURIComponent(id)}`;
  const test = button("Test", async () => {
    const { attempt } = await call("POST", `${path}/test`);
    if (!attempt.success) throw new Error(`The test failed: ${outcome(attempt)}`);
    return "The test was delivered.";
  });
  const toggle = button(enabled ? "Disable" : "Enable", async () => {
    await call("PATCH", path, { enabled: !enabled });
    return enabled ? "Disabled. Events wait until you enable it." : "Enabled.";
  });
  const state = !enabled ? "Disabled" : status.consecutive_failures ? "Failing" : "Active";
  return row(
    span(url),
    events.join(", ") || "*",
    span(state, state === "Active" ? "good" : "bad"),
    status.pending_count,
    element("div", {}, test, toggle),
  );
}

async function refresh() {
  const { endpoints, event_types } = await call("GET", "?page_size=1000");
  byId("endpoints").replaceChildren(...endpoints.map(endpointRow));
  byId("types").replaceChildren(...event_types.map((it) => new Option(it.description, it.name)));
}

let refreshTimer;

function showAttempt(attempt) {
  const time = attempt.start_time.toLocaleTimeString();
  const result = span(outcome(attempt), attempt.success ? "good" : "bad");
  byId("attempts").prepend(row(time, attempt.event_type, span(attempt.url), result));
  byId("attempts").children[SHOWN_ATTEMPTS]?.remove();
  // An attempt can change its endpoint's state. Ask at most once a second.
  refreshTimer ??= setTimeout(() => {
    refreshTimer = undefined;
    refresh().catch(complain);
  }, 1000);
}

byId("add").onsubmit = (event) => {
  event.preventDefault();
  const { url, events } = Object.fromEntries(new FormData(event.target));
  act(async () => {
    const { secret } = await call("POST", "", { url, events: events.match(/[^\s,]+/g) });
    event.target.reset();
    return `Added. Verify its requests with the secret ${secret}`;
  });
};

const showLive = (text) => (byId("live").textContent = text);

refresh().catch(complain);
watch(session, showAttempt, (live) => showLive(live ? "live" : "reconnecting")).catch((error) => {
  showLive("stopped");
  complain(error);
});
