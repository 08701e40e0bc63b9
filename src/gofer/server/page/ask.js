// The box for a question or, while a run works or waits, for a text to that run.

import { link } from "./address.js";
import { post, runPath } from "./api.js";
import { attempt, el } from "./dom.js";
import { draft, drafted, forget, keep } from "./drafts.js";
import { Attachments } from "./files.js";
import { t } from "./language.js";

export class AskBox {
  send = el("button.primary");
  note = el("p.facts", { role: "status" });

  /** Without a conversation, each question begins one, so that it can be followed up. */
  constructor(label, conversation, place = "") {
    Object.assign(this, { label, conversation, name: `question ${place}` });
    const text = (this.text = drafted(this.name, el("textarea")));
    const changed = () => {
      forget(this.tryName);
      this.note.textContent = "";
    };
    text.oninput = changed;
    const attachments = (this.attachments = new Attachments(text, changed));
    const parts = [text, this.note, attachments.element, attachments.button, this.send];
    this.element = el("form.ask", ...parts);
    this.aim(null);

    text.onkeydown = (event) => {
      // The Enter that picks a word in an input method must not send. Safari marks it only by code.
      const composing = event.isComposing || event.keyCode === 229;
      if (event.key !== "Enter" || event.shiftKey || composing) return;
      event.preventDefault();
      this.send.click();
    };
    this.element.onsubmit = (event) => {
      event.preventDefault();
      if (text.value.trim()) attempt(this.element, () => this.submit());
    };
  }

  get tryName() {
    return `sending of ${this.name}`;
  }

  /** Send to this run from now on or, with null, start a new one. */
  aim(runId, isPaused) {
    if (runId !== this.runId) this.note.textContent = "";
    this.runId = runId;
    const telling = isPaused ? t`Leave a text for when the run goes on` : t`Tell the run something`;
    const label = runId === null ? this.label : telling;
    Object.assign(this.text, { placeholder: `${label}…`, ariaLabel: label });
    this.send.textContent = runId === null ? t`Ask` : t`Send`;
    this.attachments.button.hidden = runId !== null;
  }

  async submit() {
    const input = this.text.value;
    // These are kept until the text changes, so that trying again after a lost response repeats
    // the same request, which counts once.
    const { id, runId } = JSON.parse(draft(this.tryName)) ?? { id: newId(), runId: this.runId };
    keep(this.tryName, JSON.stringify({ id, runId }));
    await (runId === null ? this.ask(input, id) : this.tell(input, id, runId));
    forget(this.tryName);
    if (this.text.value !== input) return;
    this.text.value = "";
    forget(this.name);
  }

  async ask(input, id) {
    const { attachments, conversation } = this;
    const files = attachments.files.length ? await attachments.read() : undefined;
    await post("runs", { input, files, run_id: id, conversation: conversation ?? `page-${id}` });
    attachments.set([]);
    location.hash = link({ run: id });
  }

  async tell(input, id, runId) {
    if (this.attachments.files.length) {
      forget(this.tryName);
      throw new Error(t`A run under way takes no files. Remove them, or wait for it to end.`);
    }
    await post(runPath(runId, "/messages"), { input, id }).catch((error) => {
      if (error.status === 409) forget(this.tryName); // the run is over, so the next try asks anew
      throw error;
    });
    if (runId === this.runId) this.note.textContent = t`Sent. It shows once the run takes it in.`;
  }
}

const newId = () =>
  crypto.getRandomValues(new BigUint64Array(1))[0].toString(16).padStart(16, "0");
