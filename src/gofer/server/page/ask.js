// The box for a question or, while a run works or waits, for a text to that run.

import { link } from "./address.js";
import { get, post, runPath } from "./api.js";
import { attempt, el } from "./dom.js";
import { draft, drafted, forget, keep } from "./drafts.js";
import { Attachments } from "./files.js";
import { t } from "./language.js";

export class AskBox {
  element = el("form.ask");
  send = el("button.primary");
  note = el("p.facts", { role: "status" });

  /**
   * `turn` may give a new run's `conversation`, and the run that it `replaces`. Without a
   * conversation, each question begins one, so that it can be followed up.
   */
  constructor(label, turn = {}, place = "") {
    Object.assign(this, { label, turn, name: `question ${place}` });
    const text = (this.text = drafted(this.name, el("textarea")));
    const attachments = (this.attachments = new Attachments(this.name, this.element));
    this.element.append(text, this.note, attachments.element, attachments.button, this.send);
    this.aim(null);

    text.oninput = () => (this.note.textContent = "");
    text.onkeydown = (event) => {
      // The Enter that picks a word in an input method must not send. Safari marks it only by code.
      const composing = event.isComposing || event.keyCode === 229;
      // A phone's keyboard has no Shift+Enter.
      const breaks = event.shiftKey || matchMedia("(pointer: coarse)").matches;
      if (event.key !== "Enter" || breaks || composing) return;
      event.preventDefault();
      this.send.click();
    };
    this.element.onsubmit = (event) => {
      event.preventDefault();
      if (text.value.trim() || attachments.files.length) attempt(this.element, () => this.submit());
    };
  }

  get tryName() {
    return `sending of ${this.name}`;
  }

  /** Send to this run from now on or, with null, start a new one. */
  aim(runId, isPaused) {
    if (runId !== this.runId || isPaused !== this.isPaused) this.note.textContent = "";
    Object.assign(this, { runId, isPaused });
    const telling = isPaused ? t`Leave a text for when the run goes on` : t`Tell the run something`;
    const label = runId === null ? this.label : telling;
    Object.assign(this.text, { placeholder: `${label}…`, ariaLabel: label });
    this.send.textContent = runId === null ? t`Ask` : t`Send`;
    this.attachments.button.hidden = runId !== null;
  }

  async submit() {
    const input = this.text.value;
    const files = this.attachments.files.map(({ name, size }) => ({ name, size }));
    // A try is kept until it is answered, so that the same words again count once, even after a
    // reload has taken their files.
    const last = JSON.parse(draft(this.tryName));
    const isAgain = last?.input === input && (!files.length || json(files) === json(last.files));
    const sending = isAgain ? last : { id: newId(), runId: this.runId, input, files };
    keep(this.tryName, json(sending));
    try {
      await (sending.runId === null ? this.ask(sending, isAgain) : this.tell(sending));
    } catch (error) {
      if (error.status < 500) forget(this.tryName); // it was refused, so the next try is a new one
      throw error;
    }
    forget(this.tryName);
    if (this.text.value !== input) return;
    this.text.value = "";
    forget(this.name);
  }

  async ask({ id, input, files: meant }, isAgain) {
    const { attachments, turn } = this;
    const sent = attachments.files;
    if (!(isAgain && (await exists(id)))) {
      const names = meant.map(({ name }) => name).join(", ");
      if (meant.length > sent.length) this.refuse(t`It was not sent. Attach ${names} again.`);
      const files = await attachments.read();
      await post("runs", { input, files, run_id: id, conversation: `page-${id}`, ...turn });
    }
    attachments.set(attachments.files.filter((file) => !sent.includes(file)));
    location.hash = link({ run: id });
  }

  async tell({ id, input, files, runId }) {
    if (files.length) {
      this.refuse(t`A run under way takes no files. Remove them, or wait for it to end.`);
    }
    await post(runPath(runId, "/messages"), { input, id });
    if (runId === this.runId) this.note.textContent = t`Sent. It shows once the run takes it in.`;
  }

  refuse(why) {
    forget(this.tryName);
    throw new Error(why);
  }
}

const json = JSON.stringify;

const exists = (runId) =>
  get(runPath(runId, "?brief=true")).catch((error) => {
    if (error.status !== 404) throw error;
  });

const newId = () =>
  crypto.getRandomValues(new BigUint64Array(1))[0].toString(16).padStart(16, "0");
