// A run's events as a timeline. Each event changes only its own part, however long the run is.

import { button, el, excerpt } from "./dom.js";
import { asText, count, duration, json, plural } from "./format.js";

const UNREADABLE = "_Exception";
const VERDICTS = { approve: "approved", deny: "denied", use: "answered by a person" };
const LIMITS = {
  max_iterations: "It reached its limit on turns",
  max_execution_time: "It reached its time limit",
  max_total_tokens: "It reached its token limit",
  max_cost: "It reached its cost limit",
  loop: "It was repeating the same calls",
  cancelled: "It was cancelled",
};

/** One agent's events. A sub-agent has a timeline of its own, inside the call that runs it. */
export class Timeline {
  element = el("ol.timeline");
  calls = [];
  turn = null;
  turns = 0;

  constructor(showRequest) {
    this.showRequest = showRequest;
  }

  apply(event, scope = event.scope) {
    if (scope.length) this.calls[scope[0]].inner(this.showRequest).apply(event, scope.slice(1));
    else this[`on${event.type}`]?.(event);
  }

  add(kind, ...children) {
    return this.element.appendChild(el(`li.${kind}`, ...children));
  }

  callAt(id) {
    const [number, ...deeper] = id.split(".");
    const call = this.calls[number];
    return deeper.length ? call.timeline.callAt(deeper.join(".")) : call;
  }

  /** Nothing that was under way will end by itself. */
  interrupt() {
    this.turn?.interrupt();
    for (const call of this.calls) call.interrupt();
  }

  onRecalled({ summary, turns }) {
    if (!summary && !turns.length) return;
    const what = [summary && "a summary", turns.length && plural(turns.length, "earlier turn")];
    this.add("note", `Recalled from the conversation: ${what.filter(Boolean).join(" and ")}`);
  }

  onRequested(event) {
    this.turn?.interrupt();
    this.turn = new Turn(++this.turns, event, this.showRequest);
    this.element.append(this.turn.element);
  }

  onToken(event) {
    this.turn?.write(event);
  }

  onReset() {
    this.turn?.blank();
  }

  onRetried({ model, error, wait }) {
    const text = `${model} failed: ${error} Trying again${wait ? ` in ${duration(wait)}` : ""}.`;
    this.turn.blank();
    this.turn.said.before(excerpt("p.retry", text));
  }

  onReplied(event) {
    this.turn.end(event);
  }

  onPlanned({ actions }) {
    const calls = actions.map((action) => new Call(action));
    this.calls.push(...calls);
    const group = this.add("calls", ...calls.map((call) => call.element));
    for (const call of calls) Object.assign(call, { group, siblings: calls });
  }

  onCallStarted(event) {
    this.calls[event.call].start(event);
  }

  onCallEnded(event) {
    this.calls[event.call].end(event);
  }

  onShrunk() {
    this.add("note", "The context was full, so earlier results were cut");
  }

  onPaused({ pending }) {
    this.interrupt();
    for (const { id } of pending) this.callAt(id).say("waiting", "waits for a person");
  }

  onDecided({ decision }) {
    this.callAt(decision.call).decide(VERDICTS[decision.verdict]);
  }

  onResumed() {
    this.interrupt();
    this.add("note", "Resumed");
  }

  onFinished({ output }) {
    this.turn?.omit(output);
    this.add("answer", el("h2", "Answer"), el("p.text", asText(output)));
  }

  onStopped({ reason }) {
    this.interrupt();
    this.add("ending.stopped", el("h2", "Stopped"), el("p", `${LIMITS[reason]}.`));
  }

  onFailed({ error }) {
    this.interrupt();
    this.add("ending.failed", el("h2", "Failed"), excerpt("p.text", error));
  }
}

/** A request to a model, and its reply. */
class Turn {
  said = el("div");
  facts = el("span.facts", "thinking…");

  constructor(number, { at, model, position }, showRequest) {
    this.at = at;
    this.name = el("span.name", model);
    const open = button(".link", "Request", () => showRequest(position));
    open.ariaLabel = `Request ${number}`;
    const head = el("div.head", el("b", `${number}`), this.name, this.facts, open);
    this.element = el("li.turn.busy", head, this.said);
  }

  write({ text, reasoning }) {
    const kind = reasoning ? "reasoning" : "text";
    if (this.said.lastChild?.className !== kind) this.said.append(el(`p.${kind}`));
    this.said.lastChild.append(text);
  }

  blank() {
    this.said.replaceChildren();
  }

  end({ at, model, message: { content = "", reasoning, usage, cut_off } }) {
    const used =
      usage && `${count(usage.input_tokens ?? 0)} in, ${count(usage.output_tokens ?? 0)} out`;
    const facts = [duration(at - this.at), used, cut_off && "cut off"];
    this.element.classList.remove("busy");
    this.name.textContent = model;
    this.facts.textContent = facts.filter(Boolean).join(" · ");
    this.content = content.trim();
    this.blank();
    if (reasoning) this.said.append(excerpt("p.reasoning", reasoning.trim()));
    if (this.content) this.said.append(excerpt("p.text", this.content));
  }

  /** Do not show the answer twice. */
  omit(answer) {
    if (this.content && this.content === asText(answer).trim()) this.said.lastChild.remove();
  }

  interrupt() {
    if (!this.element.classList.contains("busy")) return;
    this.element.classList.remove("busy");
    this.facts.textContent = "no reply";
    this.blank();
  }
}

class Call {
  facts = el("span.facts");

  constructor({ tool, tool_input }) {
    this.unreadable = tool === UNREADABLE;
    this.head = el("div.head", el("b", this.unreadable ? "Unreadable reply" : tool), this.facts);
    this.input = json(tool_input);
    this.args = excerpt("pre.args", this.input);
    this.element = el("section.call", this.head, !this.unreadable && this.args);
  }

  say(state, facts) {
    this.element.dataset.state = this.state = state;
    this.facts.textContent = facts;
  }

  tag(text) {
    this.facts.before(el("span.tag", text));
  }

  start({ at, args }) {
    this.at = at;
    if (json(args) !== this.input) {
      // They were repaired or edited. Show what the tool got.
      this.args.replaceWith((this.args = excerpt("pre.args", (this.input = json(args)))));
    }
    if (this.siblings.some((call) => call.state === "busy") && !this.group.matches(".parallel")) {
      this.group.classList.add("parallel");
      this.group.prepend(el("p.label", "In parallel"));
    }
    this.say("busy", "running…");
  }

  end({ at, result, failed }) {
    const facts = [failed && "failed", this.at && duration(at - this.at)];
    this.say(failed ? "failed" : "done", facts.filter(Boolean).join(" · "));
    if (failed || !this.timeline) this.element.append(excerpt("pre.result", asText(result)));
  }

  decide(verdict) {
    this.tag(verdict);
    this.say("decided", "");
  }

  interrupt() {
    if (this.timeline) this.timeline.interrupt();
    if (this.state === "busy" || this.state === "waiting") this.say("left", "not ended");
  }

  inner(showRequest) {
    if (!this.timeline) {
      this.timeline = new Timeline(showRequest);
      this.tag("sub-agent");
      this.element.classList.add("agent");
      this.element.append(this.timeline.element);
    }
    if (this.state === "left") this.say("busy", "running…");
    return this.timeline;
  }
}
