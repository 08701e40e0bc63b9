// Buttons that act on a run. A click that was meant for something else must never land on one.
//
// So they all rest for a moment after any of them appears or goes, and after any click that may
// move them. A click during the rest only prolongs it, and is told why.

import { button, el } from "./dom.js";
import { t } from "./language.js";

/** Longer than the slowest double click that Windows allows. */
const REST_MS = 1000;
const WHY_MS = 4000;
const WHY = t`Buttons wait a second after a click or a change, so that a stray click does nothing.`;

let timer;

export function guardedButton(selector, label, action) {
  const element = button(`${selector}.guarded`, label, () =>
    element.ariaDisabled ? explain(element) : action(),
  );
  return Object.assign(element, { ariaDisabled: "true", title: WHY });
}

/** It floats, so that nothing moves. */
function explain(element) {
  document.querySelector(".resting")?.remove();
  const why = el("p.resting", { role: "status" }, WHY);
  (element.closest("dialog") ?? document.body).append(why);
  setTimeout(() => why.remove(), WHY_MS);
}

/** Call this after putting guarded buttons on the page, or moving them. */
export function rest() {
  const mark = (value) => {
    for (const each of document.querySelectorAll(".guarded")) each.ariaDisabled = value;
  };
  mark("true");
  clearTimeout(timer);
  timer = setTimeout(mark, REST_MS, null);
}

addEventListener("click", ({ target }) => target.closest("button, a, summary") && rest());
