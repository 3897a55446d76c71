// Hands the page's events to the other modules, and shows the first screen.

import { onButton, onInput } from "./controls.js";
import { submit } from "./forms.js";
import { go, notePointer, renew, show, togglePause, update } from "./screen.js";
import { accept, base, openInTab } from "./session.js";

/** @param {MouseEvent} event */
function onClick(event) {
  const target = event.target instanceof Element ? event.target.closest("a:not([target]), button") : null;
  if (target instanceof HTMLAnchorElement && target.href.startsWith(base.href) && event.button <= 1) {
    event.preventDefault();
    if (target.matches("[data-cancels]")) target.closest("form")?.setAttribute("data-draft", "");
    if (event.button === 1 || event.ctrlKey || event.metaKey || event.shiftKey) openInTab(target.href);
    else void go(target.href.slice(base.href.length));
  } else if (target instanceof HTMLButtonElement && event.button === 0) {
    if (target.id === "pause") togglePause();
    else onButton(target);
  }
}

function arrive() {
  accept(location.hash);
  void show();
}

// The base is relative to the first address, and must not move with the later ones.
document.querySelector("base")?.setAttribute("href", base.href);

addEventListener("click", onClick);
addEventListener("auxclick", onClick);
addEventListener("pointermove", notePointer);
addEventListener("pointerdown", notePointer);
addEventListener("popstate", arrive);
addEventListener("input", ({ target }) => onInput(/** @type {HTMLInputElement} */ (target)));
addEventListener("change", ({ target }) => {
  const control = /** @type {HTMLInputElement} */ (target);
  if (control.form?.method === "get" && control.matches("select, [type=checkbox]")) control.form.requestSubmit();
});
addEventListener("submit", (event) => {
  event.preventDefault();
  void submit(/** @type {HTMLFormElement} */ (event.target), event.submitter);
});
document.addEventListener("visibilitychange", () => document.hidden || void update());
// The page around the frame can renew the link. The screen stays, with all that has been typed.
addEventListener("message", ({ source, data }) => {
  if (source === parent && source !== window && data?.type === "hooklane:link" && URL.canParse(data.url)) {
    accept(new URL(data.url).hash);
    void renew();
  }
});
arrive();
