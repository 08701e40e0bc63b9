// The sums of a run, from its events: where its time, tokens and money went, and what it waits for.

import { asText } from "./format.js";

const ENDINGS = { Paused: "paused", Finished: "finished", Stopped: "stopped", Failed: "failed" };
const COUNTS = ["input_tokens", "output_tokens", "cached_tokens"];

/** The tool of a call that stands for a reply that could not be read. */
export const UNREADABLE = "unreadable_reply";

/** A call's place in the run, such as `2.0`. Its pending id may have a suffix: `2.0-2`. */
export const placeOf = (pendingId) => pendingId.split("-")[0];

/** Whether a pending call has run, and waits for an answer, a result or a time. */
export const isWait = ({ kind }) => kind !== "approval" && kind !== "uncertain";

/** The usage of some requests together. Its cost is null if any of theirs is unknown. */
export function totalOf(requests) {
  const all = requests.map(({ usage }) => usage).filter(Boolean);
  const total = (name) => all.reduce((sum, usage) => sum + (usage[name] ?? 0), 0);
  return {
    ...Object.fromEntries(COUNTS.map((name) => [name, total(name)])),
    cost: all.every(({ cost }) => Number.isFinite(cost)) ? total("cost") : null,
    estimated: all.some(({ estimated }) => estimated),
  };
}

export class Ledger {
  status = "running";
  reason = null;
  /** Seconds spent running, up to the latest event. Pauses and downtime are left out. */
  clock = 0;
  last = null;
  /** Seconds that hooks took just before the latest event. */
  hooked = 0;
  question = "";
  isWorkflow = false;
  /** Every request in order, those of sub-agents and tools too. The first is number 1. */
  requests = [];
  calls = 0;
  /** Stretches of a model's, tool's or hook's work, by the run's clock. `to` is unset while it lasts. */
  spans = [];
  /** The pending calls, by place. One that `wasEdited` is asked about again for that reason. */
  waiting = new Map();
  /** The decision on each pending id that has had one, with the call's `tool` and `kind`. */
  decisions = new Map();
  /** The tools that were called and have given no result, by place. */
  inFlight = new Map();

  #agents = new Map();
  /** Each scope's latest request, and the model that it went to first. */
  #asked = new Map();
  #open = new Map();
  #edited = new Set();
  #previous = null;

  apply(event) {
    const { type, at, scope } = event;
    if (this.status === "running" && type !== "Resumed") this.clock = this.clockAt(at);
    this.last = at;
    this.#countHooks(event);
    this[`on${type}`]?.(event, scope.join("."), [...scope, event.call].join("."));
    if (!scope.length && (type in ENDINGS || type === "Resumed")) {
      this.status = ENDINGS[type] ?? "running";
      this.reason = event.reason ?? null;
      for (const key of this.#open.keys()) this.#end(key, true);
      if (type !== "Paused" && type !== "Resumed") this.waiting.clear();
    }
  }

  /** Nothing can follow. Any other run can be resumed, if only with higher limits. */
  get isOver() {
    return this.status === "finished" || ["cancelled", "blocked"].includes(this.reason);
  }

  /** When the model or the tool of the latest event was done. */
  get beforeHooks() {
    return this.clock - this.hooked;
  }

  clockAt(time) {
    return this.clock + Math.max(time - (this.last ?? time), 0);
  }

  onStarted({ agent, inputs, is_workflow = false }, scope) {
    if (!scope) {
      this.question = asText(inputs.input ?? Object.values(inputs)[0] ?? "");
      this.isWorkflow = is_workflow;
    }
    this.#agents.set(scope, agent);
    // The time of a call that runs a sub-agent is that of the requests and calls inside it.
    const span = this.#open.get(`call ${scope}`);
    if (span) this.spans.splice(this.spans.lastIndexOf(span), 1);
    this.inFlight.delete(scope);
  }

  onHandedOff({ agent }, scope) {
    this.#agents.set(scope, agent);
  }

  onRequested({ model, position }, scope) {
    const agent = this.#agents.get(scope);
    const request = { number: this.requests.length + 1, position, scope, agent, model };
    this.requests.push(request);
    this.#asked.set(scope, { request, own: model });
    this.#begin(`model ${scope}`, "model", model);
  }

  onRetried({ model, wait, fallback }, scope) {
    const { request, own } = this.#asked.get(scope);
    request.model = fallback ?? own;
    this.#end(`model ${scope}`, true, model);
    this.#begin(`model ${scope}`, "model", request.model, wait);
  }

  onReplied({ model, message }, scope) {
    this.#end(`model ${scope}`, false, model);
    const request = this.requests.findLast((each) => each.scope === scope && !each.usage);
    if (request) Object.assign(request, { model, usage: message.usage });
  }

  onSpent({ model, usage }, scope) {
    const agent = this.#agents.get(scope);
    this.requests.push({ number: this.requests.length + 1, scope, agent, model, usage });
  }

  onFailed(event, scope) {
    this.#end(`model ${scope}`, true);
  }

  onPlanned({ calls }) {
    this.calls += calls.filter(({ tool }) => tool !== UNREADABLE).length;
  }

  onCallStarted({ tool }, scope, place) {
    this.#begin(`call ${place}`, "tool", tool);
    this.inFlight.set(place, tool);
    this.#edited.delete(place);
    this.waiting.delete(place);
  }

  onCallDeferred(event, scope, place) {
    this.#end(`call ${place}`, false);
    this.inFlight.delete(place);
  }

  onWaiting(event, scope, place) {
    this.onCallDeferred(event, scope, place);
  }

  onCallEnded({ failed }, scope, place) {
    this.#end(`call ${place}`, failed);
    this.inFlight.delete(place);
    this.waiting.delete(place);
  }

  onPaused({ pending }) {
    const entry = (place, call) => [place, { ...call, wasEdited: this.#edited.has(place) }];
    this.waiting = new Map(pending.map((call) => entry(placeOf(call.id), call)));
  }

  onDecided({ decision }) {
    const place = placeOf(decision.call);
    // A reply or a timer names only the place, which may also be the id of an earlier approval.
    const { id, tool, kind } = this.waiting.get(place) ?? {};
    if (id) this.decisions.set(id, { ...decision, tool, kind });
    this.waiting.delete(place);
    if (decision.args) this.#edited.add(place);
  }

  #countHooks({ type, hook_seconds = 0 }) {
    const seconds = this.status === "running" ? Math.min(hook_seconds, this.clock) : 0;
    // A delivery comes between the hooks and the end of their call.
    if (this.#previous !== "Delivered") this.hooked = seconds;
    this.#previous = type;
    if (seconds) this.spans.push({ kind: "hook", from: this.clock - seconds, to: this.clock });
  }

  #begin(key, kind, name, delay = 0) {
    this.#end(key, true);
    const span = { kind, name, from: this.clock + delay };
    this.#open.set(key, span);
    this.spans.push(span);
  }

  /** In formats 1 and 2, a fallback is named only when it answers or fails. */
  #end(key, failed, name) {
    const span = this.#open.get(key);
    if (!span) return;
    const to = this.beforeHooks;
    Object.assign(span, { from: Math.min(span.from, to), to, failed, name: name ?? span.name });
    this.#open.delete(key);
  }
}
