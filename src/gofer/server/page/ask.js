// The box for a question.

import { post } from "./api.js";
import { attempt, el } from "./dom.js";
import { runAddress } from "./list.js";

/** Without a conversation, each question begins one, so that it can be followed up. */
export function askBox(label, conversation) {
  const text = el("textarea", { placeholder: `${label}…`, ariaLabel: label, rows: 2 });
  const form = el("form.ask", text, el("button.primary", "Ask"));

  text.onkeydown = (event) => {
    // The Enter that picks a word in an input method must not send. Safari marks it only by code.
    const composing = event.isComposing || event.keyCode === 229;
    if (event.key !== "Enter" || event.shiftKey || composing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!text.value.trim()) return;
    attempt(form, async () => {
      const run = await post("runs", {
        input: text.value,
        conversation: conversation ?? newName(),
      });
      text.value = "";
      location.hash = runAddress(run.id);
    });
  };
  return form;
}

const newName = () => `page-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
