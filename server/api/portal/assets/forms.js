// Sends forms. A form is never drawn anew for an error, so nothing that was typed is lost.

import { fieldsOf, firstShown } from "./controls.js";
import { all, ask, noteConnection, parse, sentence, tell } from "./page.js";
import { go, update } from "./screen.js";
import { call, Problem } from "./session.js";

/** @typedef {{ notice: string, go: string, part: string, question: string, consequence: string }} Done */

/** @param {HTMLFormElement} form @param {HTMLElement | null} button */
export async function submit(form, button) {
  // Read now: a refresh may change the form while the question is open.
  const to = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "";
  const fields = fieldsOf(form);
  const { ask: question, consequence, draft } = form.dataset;
  if (form.method === "get") {
    const query = new URLSearchParams([...fields].filter(([, value]) => value)).toString();
    return go(query ? `${to}?${query}` : to, (problem) => showProblem(form, problem));
  }
  const verb = button?.textContent || "Save";
  if (form.ariaBusy || (question && !(await ask(question, consequence ?? "", verb)))) return;
  const asked = fields.toString();
  if (draft !== undefined) fields.set("before", firstShown.get(form) ?? "");

  clearProblem();
  form.ariaBusy = "true";
  try {
    /** @type {Done} */
    let done = JSON.parse(await call(to, { form: fields }));
    noteConnection();
    if (done.question && form.isConnected && (await ask(done.question, done.consequence, verb))) {
      fields.set("confirmed", "true");
      done = JSON.parse(await call(to, { form: fields }));
    }
    // A form that has done its work stays busy until the next screen is there, so it cannot do it twice.
    if (done.go) form.dataset.draft &&= "";
    else form.ariaBusy = null;
    if (!form.dataset.clears || asked === fieldsOf(form).toString()) await finish(done, form);
  } catch (error) {
    form.ariaBusy = null;
    const problem = noteConnection(error);
    if (problem) showProblem(form, problem);
    else if (error instanceof Problem && error.isAway) tell("There was no answer, so look whether it was done before you try again.", true);
  }
}

/** @param {Done} done @param {HTMLFormElement} form */
async function finish(done, form) {
  if (done.notice) tell(done.notice);
  // The customer may have moved on, and this screen may be another endpoint's.
  if (form.isConnected && done.go) return go(done.go);
  if (form.isConnected && done.part) {
    const part = parse(done.part);
    document.getElementById(part.id)?.replaceWith(part);
    (all("[data-focus]", part)[0] ?? part).focus();
  }
  if (document.querySelector("[data-live]")) await update({ isAfterAction: true });
}

function clearProblem() {
  document.getElementById("problem")?.remove();
  for (const control of all("[aria-invalid]")) ["aria-invalid", "aria-describedby"].forEach((it) => control.removeAttribute(it));
}

/** @param {HTMLFormElement} form @param {Problem} problem */
function showProblem(form, problem) {
  clearProblem();
  const field = all("[data-field]", form).find((it) => it.dataset.field === problem.field && !it.closest("[hidden]"));
  if (!field && !form.hasAttribute("data-draft")) return tell(sentence(problem.message), true);

  const text = sentence(field ? problem.message.replace(`${problem.field}: `, "") : problem.message);
  const note = Object.assign(document.createElement("span"), { id: "problem", className: "problem", role: "alert", textContent: text });
  if (!field) return form.lastElementChild?.before(note);
  field.append(note);
  field.closest("details")?.setAttribute("open", "");
  const controls = all("input, select, textarea", field);
  // Of several rows, the message names the one at fault. What it lacks is in the box beside the name.
  const named = controls.find((it) => it instanceof HTMLInputElement && it.matches(".header > :first-child") && problem.message.includes(`\`${it.value}\``));
  const control = (named && problem.message.includes("value") ? controls[controls.indexOf(named) + 1] : named) ?? controls[0];
  control?.setAttribute("aria-invalid", "true");
  control?.setAttribute("aria-describedby", note.id);
  control?.focus({ preventScroll: true });
  note.scrollIntoView({ block: "center" });
}
