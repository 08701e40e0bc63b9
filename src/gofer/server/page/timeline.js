// A run's events as a timeline. Each event changes only its own part, however long the run is.

import { Call } from "./call.js";
import { copyButton, el, excerpt, moveInto } from "./dom.js";
import { fileList } from "./files.js";
import { asText, json } from "./format.js";
import { t } from "./language.js";
import { isWait, placeOf } from "./ledger.js";
import { Markdown } from "./markdown.js";
import { Turn } from "./turn.js";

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
};

/** An answer is Markdown, unless it is data. */
const answerOf = (output) =>
  typeof output === "string" ? new Markdown(output).element : el("pre", json(output));

/**
 * One agent's events, each shown after the ledger has taken it in. A sub-agent or a script has a
 * timeline of its own, inside the call that runs it.
 */
export class Timeline {
  element = el("ol.timeline");
  delivered = el("section.delivered");
  files = [];
  calls = [];
  /** The calls of the latest reply. */
  planned = [];
  turn = null;
  /** The agent that speaks, once there has been a hand-off. */
  agent = null;

  constructor(runId, ledger, isInside = false) {
    Object.assign(this, { runId, ledger, isInside });
  }

  apply(event, scope = event.scope) {
    if (event.type === "Delivered") this.addFiles(event); // a sub-agent's are for the user too
    else if (scope.length) this.applyInside(event, scope);
    else this[`on${event.type}`]?.(event);
  }

  applyInside(event, [number, ...deeper]) {
    const call = this.calls[number];
    if (!call.timeline) call.nest(new Timeline(this.runId, this.ledger, true));
    const wasBusy = call.state === "busy";
    call.noteInside(event);
    if (!wasBusy && call.state === "busy") this.setBeside(call);
    call.timeline.apply(event, deeper);
  }

  /** Only calls that are at work together are parallel, whatever else their reply asked for. */
  setBeside(call) {
    const other = this.planned.find((each) => each !== call && each.state === "busy");
    if (other) call.runBeside(other);
  }

  add(kind, ...children) {
    return this.element.appendChild(el(`li.${kind}`, ...children));
  }

  callAt(place) {
    const [number, ...deeper] = place.split(".");
    const call = this.calls[number];
    return deeper.length ? call.timeline.callAt(deeper.join(".")) : call;
  }

  unfinished() {
    return this.calls.flatMap((call) => call.unfinished());
  }

  /** Nothing that was under way will end by itself. */
  interrupt() {
    this.turn?.interrupt();
    for (const call of this.calls) call.interrupt();
  }

  onRecalled({ summary }) {
    if (summary) this.add("note", t`Earlier turns of the conversation were given as a summary`);
  }

  onHandedOff({ agent }) {
    this.agent = agent;
    const title = this.turn ? t`Handed off to ${agent}` : t`${agent} keeps the conversation`;
    this.add("handed", el("h2", title));
  }

  onWithheld() {
    this.add("note", t`The request was refused, so parts of earlier turns were left out`);
  }

  onRemembered({ withheld }) {
    if (withheld) this.add("note", t`The request was refused, so the user's facts were left out`);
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
    this.turn = new Turn(this, purpose === "summary");
    this.element.append(this.turn.element);
  }

  onToken(event) {
    this.turn?.write(event);
  }

  onReset() {
    this.turn?.rewrite();
  }

  onRetried(event) {
    this.turn.retry(event);
  }

  onReplied(event) {
    this.turn.end(event);
  }

  onPlanned({ calls }) {
    this.planned = calls.map((call) => new Call(call, this));
    this.calls.push(...this.planned);
    this.add("calls", ...this.planned.map((call) => call.element));
  }

  onCallChecked(event) {
    this.calls[event.call].check(event);
  }

  onCallStarted(event) {
    this.calls[event.call].start(event);
    this.setBeside(this.calls[event.call]);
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
    if (!fresh.length) return;
    if (!this.files.length) this.delivered.append(el("h2", t`Delivered files`));
    this.files.push(...fresh);
    this.delivered.append(fileList(this.runId, fresh));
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

  onReopened(event) {
    this.calls[event.call].reopen();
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
    for (const each of pending) if (!isWait(each)) this.callAt(placeOf(each.id)).ask(each);
  }

  onDecided(event) {
    this.callAt(placeOf(event.decision.call)).decide(event);
    this.decided = this.ledger.status === "paused";
  }

  onResumed() {
    this.interrupt();
    this.resumed = this.decided ? null : this.add("note", t`Resumed`);
    this.decided = false;
  }

  onFinished({ output }) {
    // What a script or a workflow gives is no Markdown, and is shown as its call's result.
    if (this.isInside && !this.turn) return;
    this.answered = true;
    const title = this.agent ? t`Answer from ${this.agent}` : t`Answer`;
    const answer = this.add("answer", el("h2", title));
    moveInto(answer, this.turn?.takeIfSame(output) ?? answerOf(output));
    answer.append(copyButton(asText(output)));
  }

  onStopped({ reason, detail = "" }) {
    const why = el("p", `${REASONS[reason]} ${detail}`);
    if (reason !== "cancelled") return this.endEarly("stopped", t`Stopped`, why);
    // Cancelling a crashed run takes it up only to end it.
    if (this.resumed === this.element.lastChild) this.resumed?.remove();
    this.endEarly("cancelled", t`Cancelled`);
  }

  onFailed({ error }) {
    this.endEarly("failed", t`Failed`, excerpt("p.text", error));
  }

  endEarly(status, title, why) {
    this.interrupt();
    this.add(`ending.${status}`, el("h2", title), why, ...this.unfinished().map(warning));
  }
}

const warning = ({ tool, input }) =>
  el("p.warning", t`${tool} had been called, and may have taken effect: `, el("code", input));
