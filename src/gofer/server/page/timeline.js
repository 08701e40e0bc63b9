// A run's events as a timeline. Each event changes only its own part, however long the run is.

import { button, el, excerpt } from "./dom.js";
import { fileList } from "./files.js";
import {
  asText, count, duration, facts, json, money, spending, visible, waitText,
} from "./format.js";
import { t } from "./language.js";
import { isWait, placeOf, totalOf, UNREADABLE } from "./ledger.js";
import { Markdown } from "./markdown.js";
import { showRequest } from "./request.js";

const VERDICTS = { approve: t`approved`, deny: t`denied`, use: t`given its result` };
const ENDS_OF_WAITS = { answer: t`answered`, deny: t`given up` };
const IGNORED = {
  text: t`A text was not used.`,
  decision: t`A decision was not used.`,
  reply: t`A reply was not used.`,
};
const REASONS = {
  max_iterations: t`It reached its limit on turns.`,
  max_execution_time: t`It reached its time limit.`,
  max_total_tokens: t`It reached its token limit.`,
  max_cost: t`It reached its cost limit.`,
  max_daily_cost: t`It reached its user's daily cost limit.`,
  loop: t`It was repeating the same calls.`,
  blocked: t`A hook blocked it.`,
  cancelled: t`It was cancelled.`,
};

/** An answer is Markdown, unless it is data. */
export const answerOf = (output) =>
  typeof output === "string" ? new Markdown(output).element : el("pre", json(output));

/**
 * One agent's events, each shown after the ledger has taken it in. A sub-agent or a script has a
 * timeline of its own, inside the call that runs it.
 */
export class Timeline {
  element = el("ol.timeline");
  delivered = el("div.files.delivered");
  files = [];
  calls = [];
  turn = null;
  /** It is inside a call, and has asked no model. */
  isScript = false;

  constructor(runId, ledger) {
    Object.assign(this, { runId, ledger });
  }

  apply(event, scope = event.scope) {
    if (event.type === "Delivered") this.addFiles(event); // a sub-agent's are for the user too
    else if (scope.length) this.calls[scope[0]].applyInside(event, scope.slice(1));
    else this[`on${event.type}`]?.(event);
  }

  add(kind, ...children) {
    return this.element.appendChild(el(`li.${kind}`, ...children));
  }

  callAt(place) {
    const [number, ...deeper] = place.split(".");
    const call = this.calls[number];
    return deeper.length ? call.timeline.callAt(deeper.join(".")) : call;
  }

  /** Nothing that was under way will end by itself. */
  interrupt() {
    this.turn?.interrupt();
    for (const call of this.calls) call.interrupt();
  }

  onRecalled({ summary }) {
    if (summary) this.add("note", t`Earlier turns of the conversation were given as a summary`);
  }

  onReceived({ text, draft }) {
    const title = draft ? t`Text received before the answer was given` : t`Text received`;
    this.add("received", el("h2", title), excerpt("p.text", text));
  }

  onIgnored({ kind, why }) {
    this.add("ignored", el("h2", IGNORED[kind]), excerpt("p.text", why));
  }

  onRequested({ purpose }) {
    this.turn?.interrupt();
    this.turn = new Turn(this.runId, this.ledger, purpose === "summary");
    this.element.append(this.turn.element);
  }

  onToken(event) {
    this.turn?.write(event);
  }

  onReset() {
    this.turn?.blank();
  }

  onRetried({ model, error, wait }) {
    const next = wait ? t`Trying again in ${duration(wait)}.` : t`Trying again.`;
    this.turn.blank();
    const cause = error.replace(`${model}: `, "");
    const why = t`${model} failed: ${cause}`;
    this.turn.said.before(excerpt("p.retry", `${why} ${next}`));
  }

  onReplied(event) {
    this.turn.end(event);
  }

  onPlanned(event) {
    const calls = event.calls.map((call) => new Call(call, this));
    this.calls.push(...calls);
    const group = this.add("calls", ...calls.map((call) => call.element));
    for (const call of calls) Object.assign(call, { group, siblings: calls });
  }

  onCallStarted(event) {
    this.calls[event.call].start(event);
  }

  onCallDeferred(event) {
    this.calls[event.call].began = null;
  }

  onEmitted(event) {
    this.calls[event.call].report(event);
  }

  /** They stay at the end, after the answer, where the reader will look for them. */
  addFiles({ files }) {
    const isNew = (file) => !this.files.some((f) => f.digest === file.digest && f.name === file.name);
    const fresh = files.filter(isNew);
    this.files.push(...fresh);
    if (fresh.length) this.delivered.append(fileList(this.runId, fresh));
  }

  onSpent(event) {
    // A failed try at the run's own request belongs to no call.
    this.calls[event.call]?.requests.push(this.ledger.requests.at(-1));
  }

  onWaiting(event) {
    this.calls[event.call].beginWait(event);
  }

  onCallEnded(event) {
    this.calls[event.call].end(event);
  }

  onShrunk() {
    this.add("note", t`The context was full, so earlier results were cut`);
  }

  onSummarised({ text, turns, first_call, read }) {
    if (read) return; // the next request goes on with it
    const done = turns ? t`Earlier turns were summarised` : t`Earlier steps were summarised`;
    const none = first_call ? t`Earlier steps were left out` : t`The model wrote no summary`;
    this.add("note", text ? done : none);
  }

  onWarned({ limit, text }) {
    const near = t`The model was told that it nears its ${limit}`;
    if (text) this.add("note", limit ? near : t`The model was told that it has room again`);
  }

  onPaused({ pending }) {
    this.interrupt();
    for (const each of pending) if (!isWait(each)) this.callAt(placeOf(each.id)).ask();
  }

  onDecided({ decision }) {
    this.callAt(placeOf(decision.call)).decide(decision);
    this.decided = this.ledger.status === "paused";
  }

  onResumed() {
    this.interrupt();
    this.resumed = this.decided ? null : this.add("note", t`Resumed`);
    this.decided = false;
  }

  onFinished({ output }) {
    if (this.isScript) return; // what it printed is no Markdown, and is shown as its call's result
    this.answered = true;
    const written = this.turn?.takeIfSame(output);
    this.add("answer", el("h2", t`Answer`), written ?? answerOf(output));
  }

  onStopped({ reason, detail = "" }) {
    // Cancelling a crashed run takes it up only to end it.
    if (reason === "cancelled" && this.resumed === this.element.lastChild) this.resumed?.remove();
    this.endEarly("stopped", t`Stopped`, el("p", `${REASONS[reason]} ${detail}`));
  }

  onFailed({ error }) {
    this.endEarly("failed", t`Failed`, excerpt("p.text", error));
  }

  endEarly(status, title, why) {
    const unsure = this.calls.flatMap((call) => call.unfinished());
    this.interrupt();
    this.add(`ending.${status}`, el("h2", title), why, ...unsure.map(warning));
  }
}

/** As JSON, unless they are one text of several lines, such as a script. */
function argumentsText(args) {
  const [first, ...others] = typeof args === "string" ? [args] : Object.values(args ?? {});
  const isCode = typeof first === "string" && first.includes("\n") && !others.length;
  return isCode ? visible(first) : json(args);
}

const warning = ({ tool, input }) =>
  el("p.warning", t`${tool} had been called, and may have taken effect: `, el("code", input));

/** A request to a model, and its reply. */
class Turn {
  said = el("div");
  facts = el("span.facts", t`thinking…`);

  constructor(runId, ledger, isSummary) {
    Object.assign(this, { ledger, isSummary });
    this.began = ledger.clock;
    const { number, model, position } = (this.request = ledger.requests.at(-1));
    this.name = el("span.name", model);
    const open = button(".link", t`Request`, () => showRequest(runId, position));
    open.ariaLabel = t`Request ${number}`;
    const tag = isSummary && el("span.tag", t`summary`);
    const head = el("div.head", el("b", `${number}`), this.name, tag, this.facts, open);
    this.element = el("li.turn.busy", head, this.said);
    this.blank();
  }

  blank() {
    this.reasoning = el("p.reasoning");
    this.text = new Markdown();
    this.said.replaceChildren(this.reasoning, this.text.element);
  }

  write({ text, reasoning }) {
    (reasoning ? this.reasoning : this.text).append(text);
  }

  end({ model, message: { content = "", reasoning = "", usage, cut_off } }) {
    const used = totalOf([this.request]);
    this.element.classList.remove("busy");
    this.name.textContent = model;
    this.facts.textContent = facts(
      duration(this.ledger.clock - this.began),
      usage && t`${count(used.input_tokens)} in, ${count(used.output_tokens)} out`,
      used.cached_tokens && t`${count(used.cached_tokens)} cached`,
      used.cost && money(used.cost),
      cut_off && t`cut off`,
    );
    if (this.isSummary) return this.said.replaceChildren(excerpt("p.reasoning", asText(content)));
    if (this.text.text !== content) this.text = new Markdown(asText(content));
    this.said.replaceChildren(excerpt("p.reasoning", reasoning.trim()), this.text.element);
  }

  /** Give up the reply's text if it is the answer, which is not to be shown twice. */
  takeIfSame(answer) {
    const isSame = typeof answer === "string" && answer.trim() === this.text.text.trim();
    return isSame ? this.text.element : null;
  }

  interrupt() {
    if (!this.element.matches(".busy")) return;
    this.element.classList.remove("busy");
    this.facts.textContent = t`no reply`;
    this.blank();
  }
}

class Call {
  facts = el("span.facts");
  /** The run's clock when the tool was called. It is null before that, and after a result. */
  began = null;
  /** What a sub-agent, or the tool itself, has asked a model. */
  requests = [];
  /** The tool has returned a wait, and so is known to have run. */
  waits = false;

  constructor({ tool, tool_input }, { runId, ledger }) {
    Object.assign(this, { tool, runId, ledger, input: argumentsText(tool_input) });
    this.args = excerpt("pre.args", this.input);
    const isCall = tool !== UNREADABLE;
    const head = el("div.head", el("b", isCall ? tool : t`Unreadable reply`), this.facts);
    this.element = el("section.call", head, isCall && this.args);
  }

  say(state, facts) {
    this.element.dataset.state = this.state = state;
    this.facts.textContent = facts;
  }

  tag(text) {
    this.facts.before(el("span.tag", text));
  }

  start({ args }) {
    this.began = this.ledger.clock;
    if (argumentsText(args) !== this.input) {
      // They were repaired or edited. Show what the tool got.
      this.input = argumentsText(args);
      this.args.replaceWith((this.args = excerpt("pre.args", this.input)));
    }
    if (this.siblings.some((call) => call.state === "busy") && !this.group.matches(".parallel")) {
      this.group.classList.add("parallel");
      this.group.prepend(el("p.label", t`In parallel`));
    }
    this.say("busy", t`running…`);
  }

  /** Only the latest report is shown, since a tool may make thousands. */
  report({ data }) {
    this.progress?.remove();
    this.args.after((this.progress = excerpt("pre.progress", asText(data))));
  }

  beginWait(event) {
    this.waits = true;
    if (event.question) this.element.append(excerpt("p.text", event.question));
    this.say("waiting", waitText(event));
  }

  ask() {
    if (this.state === "decided") this.tag(t`asked again`);
    this.say("waiting", t`waits for a person`);
  }

  end({ result, failed, timed_out, files }) {
    const ran = this.began !== null && !this.skipped;
    const broke = failed && !this.skipped;
    const spent = this.requests.length && spending(totalOf(this.requests));
    const took = ran && duration(this.ledger.clock - this.began);
    this.say(broke ? "failed" : "done", facts(broke && t`failed`, took, spent));
    if (timed_out) this.tag(t`may have taken effect`);
    this.began = null;
    if (failed || !this.timeline?.answered) {
      this.element.append(excerpt("pre.result", asText(result)));
    }
    if (files) this.element.append(fileList(this.runId, files));
  }

  decide({ verdict, args }) {
    this.skipped = verdict !== "approve";
    const label = (this.waits ? ENDS_OF_WAITS : VERDICTS)[verdict];
    if (label) this.tag(args ? t`edited and approved` : label);
    this.say("decided", "");
  }

  /** This call or the ones inside it, if a tool was called and has given no result. */
  unfinished() {
    if (this.began === null || this.waits) return [];
    return this.timeline ? this.timeline.calls.flatMap((call) => call.unfinished()) : [this];
  }

  interrupt() {
    this.timeline?.interrupt();
    if (this.state !== "busy" && this.state !== "waiting") return;
    if (this.waits && !this.ledger.isOver) return;
    if (this.unfinished().length) this.say("unsure", t`may have taken effect`);
    else this.say("left", this.began === null ? t`not run` : t`not ended`);
  }

  applyInside(event, scope) {
    if (!this.timeline) {
      this.timeline = new Timeline(this.runId, this.ledger);
      this.element.classList.add("nested");
      this.element.append(this.timeline.element);
    }
    if (event.type === "Requested" && !this.isAgent) this.tag(t`sub-agent`);
    this.isAgent ||= event.type === "Requested";
    const isRequest = event.type === "Requested" || event.type === "Spent";
    if (isRequest) this.requests.push(this.ledger.requests.at(-1));
    this.timeline.isScript = !this.timeline.turn;
    // A tool that timed out may still ask a model, after this call has ended.
    if (this.state !== "busy" && event.type !== "Spent") this.say("busy", t`running…`);
    this.timeline.apply(event, scope);
  }
}
