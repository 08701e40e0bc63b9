// A request to a model in the timeline: its tries, and its reply as that is written.

import { button, el, excerpt } from "./dom.js";
import { asText, count, duration, facts, hookTime, money } from "./format.js";
import { t } from "./language.js";
import { totalOf } from "./ledger.js";
import { Markdown } from "./markdown.js";
import { showRequest } from "./request.js";

export class Turn {
  facts = el("span.facts", t`thinking…`);
  reasoning = el("p.reasoning");
  text = new Markdown();

  /** `agent` is given once the run has been handed from one to another. */
  constructor({ runId, ledger, agent }, isSummary) {
    Object.assign(this, { runId, ledger, isSummary, began: ledger.clock, hooked: ledger.hooked });
    const { number, model, position } = (this.request = ledger.requests.at(-1));
    this.position = position;
    this.name = el("span.name", model);
    const open = button(".link", t`Request`, () =>
      showRequest(runId, this.position, this.name.textContent),
    );
    open.ariaLabel = t`Request ${number}`;
    const tags = [agent, isSummary && t`summary`].map((text) => text && el("span.tag", text));
    const head = el("div.head", el("b", `${number}`), this.name, ...tags, this.facts, open);
    this.element = el("li.turn.busy", head, this.reasoning, !isSummary && this.text.element);
  }

  write({ text, reasoning }) {
    (reasoning ? this.reasoning : this.text).append(text);
  }

  /** Show these in place of what has been written. A text that only goes on keeps its selection. */
  rewrite(reasoning = "", text = "") {
    this.reasoning.replaceWith((this.reasoning = excerpt("p.reasoning", reasoning)));
    const written = this.text.text;
    if (text.startsWith(written)) this.text.append(text.slice(written.length));
    else if (text !== written.trim()) {
      this.text.element.replaceWith((this.text = new Markdown(text)).element);
    }
  }

  /** The head is of the latest try, so a model that gives way keeps its request in its own line. */
  retry({ model, error, wait, position }) {
    const [next, tried] = [this.request.model, this.position];
    const isOther = next !== model;
    const cause = error.replace(`${model}: `, "");
    const what = isOther ? t`Trying ${next}` : t`Trying again`;
    const then = wait ? t`${what} in ${duration(wait)}.` : t`${what}.`;
    const line = excerpt("p.retry", [t`${model} failed: ${cause}`, `${then} `].join("\n"));
    const open = () => showRequest(this.runId, tried, model);
    if (isOther) line.append(button(".link", t`Request to ${model}`, open));
    this.rewrite();
    this.reasoning.before(line);
    this.position = position;
    this.name.textContent = next;
  }

  end({ model, message: { content = "", reasoning = "", usage, cut_off } }) {
    const used = totalOf([this.request]);
    this.element.classList.remove("busy");
    this.name.textContent = model;
    this.facts.textContent = facts(
      duration(this.ledger.beforeHooks - this.began),
      hookTime(this.hooked + this.ledger.hooked),
      usage && t`${count(used.input_tokens)} in, ${count(used.output_tokens)} out`,
      used.cached_tokens && t`${count(used.cached_tokens)} cached`,
      used.cost && money(used.cost),
      cut_off && t`cut off`,
    );
    if (this.isSummary) this.rewrite(asText(content));
    else this.rewrite(reasoning.trim(), asText(content));
  }

  /** Give up the reply's text if it is the answer, which is not to be shown twice. */
  takeIfSame(answer) {
    const isSame = typeof answer === "string" && answer.trim() === this.text.text.trim();
    return isSame && !this.isSummary ? this.text.element : null;
  }

  interrupt() {
    if (!this.element.matches(".busy")) return;
    this.element.classList.remove("busy");
    this.facts.textContent = t`no reply`;
    this.rewrite();
  }
}
