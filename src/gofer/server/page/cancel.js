// The dialog that asks before a run is cancelled. It keeps up with the run while it is open.

import { button, cached, el, setChildren, showDialog } from "./dom.js";
import { guardedButton, rest } from "./guard.js";
import { t } from "./language.js";

export class CancelDialog {
  body = el("div.cancelling");
  line = cached(el);
  keep = button("", t`Keep the run`, () => this.dialog.close());
  cancel = guardedButton(".danger", t`Cancel it`, () => this.dialog.close("yes"));
  buttons = el("div.buttons", this.keep, this.cancel);

  constructor(id, ledger) {
    this.ledger = ledger;
    const name = el("p.named", ledger.question && el("q", ledger.question), el("code", id));
    this.dialog = showDialog(".small", t`Cancel this run?`, name, this.body);
    addEventListener("hashchange", () => this.dialog.close(), { once: true });
    this.confirmed = new Promise((resolve) =>
      this.dialog.addEventListener("close", () => resolve(this.dialog.returnValue === "yes")),
    );
    this.draw();
    this.keep.focus();
  }

  draw() {
    if (!this.dialog.open) return;
    const { isOver, inFlight } = this.ledger;
    const tools = [...new Set(inFlight.values())].join(", ");
    const forGood = t`It cannot be resumed, and what its tools have done is not undone.`;
    const begun = t`${tools} has been called, and may still take effect.`;
    const lines = isOver
      ? [this.line("p", t`The run has ended, so there is nothing to cancel.`)]
      : [this.line("p", forGood), tools && this.line("p.warning", begun)];
    if (isOver) this.keep.textContent = t`Close`;
    this.cancel.hidden = isOver;
    if (setChildren(this.body, [...lines, this.buttons])) rest();
  }
}
