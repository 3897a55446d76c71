// What controls do without the server. Each kind is an attribute in the templates.

import { all, byId, tell } from "./page.js";

/** The fields of each form with `data-draft`, as they were first shown. @type {WeakMap<Element, string>} */
export const firstShown = new WeakMap();
const LARGEST_FILE = 32 << 10;

/** A form's fields. Local times become RFC 3339. @param {HTMLFormElement} form */
export function fieldsOf(form) {
  const fields = new URLSearchParams();
  for (const [name, value] of new FormData(form)) if (typeof value === "string") fields.append(name, value);
  for (const input of form.querySelectorAll("input")) {
    if (input.type === "datetime-local" && input.value) fields.set(input.name, new Date(input.value).toJSON() ?? input.value);
  }
  return fields;
}

/** @param {HTMLElement} fresh */
export function prepare(fresh) {
  showWhatApplies();
  for (const form of fresh.querySelectorAll("form")) firstShown.set(form, fieldsOf(form).toString());
}

/** `data-when="kind" data-is="url slack"` shows only while one of those values of `kind` is checked. */
function showWhatApplies() {
  for (const part of all("[data-when]")) {
    const checked = document.querySelector(`[name="${part.dataset.when ?? ""}"]:checked`)?.getAttribute("value");
    part.hidden = !part.dataset.is?.split(" ").includes(checked ?? "");
  }
}

/** @param {HTMLElement} list @param {string} text */
function narrow(list, text) {
  for (const item of all("[data-item]", list)) item.hidden = !item.textContent.toLowerCase().includes(text.trim().toLowerCase());
  for (const group of all("[data-group]", list)) group.hidden = !group.querySelector("[data-item]:not([hidden])");
  for (const note of all("[data-nothing]", list)) note.hidden = list.querySelector("[data-group]:not([hidden])") !== null;
}

/** @param {Element} code */
async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    tell("Copied.");
  } catch {
    // A frame may lack the right to the clipboard.
    getSelection()?.selectAllChildren(code);
    tell("It is selected. Copy it with your keyboard or the menu.");
  }
}

/** @param {HTMLInputElement} picker */
async function readFile(picker) {
  const [file] = picker.files ?? [];
  const field = picker.form?.elements.namedItem(picker.dataset.fills ?? "");
  if (!file || !(field instanceof HTMLTextAreaElement)) return;
  if (file.size > LARGEST_FILE) tell("That file is over 32 KiB, so it is no certificate or key.", true);
  else field.value = await file.text();
}

/** @param {HTMLInputElement} input */
export function onInput(input) {
  const { form, dataset } = input;
  if (dataset.narrows) return narrow(byId(dataset.narrows), input.value);
  if (dataset.fills) void readFile(input);
  if (form?.hasAttribute("data-draft")) form.dataset.draft = "changed";
  if (form?.dataset.clears) byId(form.dataset.clears).replaceChildren();
  for (const result of all("[data-outdated]", form ?? input)) result.hidden = false;
  showWhatApplies();
}

/** @param {HTMLElement} button */
export function onButton(button) {
  const [parent, template] = [button.parentElement, button.previousElementSibling];
  if (button.matches("[data-copy]")) {
    all("code", parent ?? button).forEach((code) => void copy(code));
  } else if (button.matches("[data-remove]")) {
    all("[data-add]", parent?.parentElement ?? button)[0]?.focus();
    parent?.remove();
  } else if (button.matches("[data-add]") && template instanceof HTMLTemplateElement) {
    template.before(template.content.cloneNode(true));
    template.previousElementSibling?.querySelector("input")?.focus();
  }
}
