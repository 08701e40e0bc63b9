// A call in the timeline: its arguments, what was decided, each attempt, and its result.

import { el, excerpt } from "./dom.js";
import { fileList } from "./files.js";
import {
  asText, duration, facts, hookTime, json, spending, visible, waitText,
} from "./format.js";
import { t } from "./language.js";
import { totalOf, UNREADABLE } from "./ledger.js";

const VERDICTS = { approve: t`approved`, deny: t`denied`, use: t`given its result` };
const AFTER_ATTEMPTS = { ...VERDICTS, deny: t`not run again` };
const ENDS_OF_WAITS = { answer: t`answered`, deny: t`given up` };

export class Call {
  facts = el("span.facts");
  args = el("pre.args");
  /** The run's clock when the tool was called. It is null before that, and after a result. */
  began = null;
  took = 0;
  hooked = 0;
  /** The number of the attempt that is shown last. */
  number = 1;
  /** The arguments of each earlier attempt that gave no result. */
  attempts = [];
  /** The result of a workflow's failed step, which a resume makes again. */
  failure = null;
  /** What a sub-agent, or the tool itself, has asked a model. */
  requests = [];
  /** The tool has returned a wait, and so is known to have run. */
  waits = false;
  /** When its timer ends, if it waits for one. */
  due = null;
  /** That of a sub-agent or a script. */
  timeline = null;

  constructor({ tool, tool_input }, { runId, ledger }) {
    Object.assign(this, { tool, runId, ledger });
    const isCall = tool !== UNREADABLE;
    const head = el("div.head", el("b", isCall ? tool : t`Unreadable reply`), this.facts);
    this.element = el("section.call", head, isCall && this.args);
    this.showArguments(tool_input);
    this.say("planned", t`not run yet`);
  }

  /** The tool was called, and has given neither a result nor a wait. */
  get isInDoubt() {
    return this.began !== null && !this.waits && !this.timeline;
  }

  say(state, facts) {
    this.element.dataset.state = this.state = state;
    this.facts.textContent = facts;
  }

  tag(text) {
    this.facts.before(el("span.tag", text));
  }

  /** A person, a hook or a repair may change them, up to the moment of the call. */
  showArguments(args) {
    const input = argumentsText(args);
    if (input === this.input) return;
    this.input = input;
    this.args.replaceWith((this.args = excerpt("pre.args", input)));
  }

  check({ args }) {
    this.hooked += this.ledger.hooked;
    if (args && !this.isInDoubt) this.showArguments(args);
  }

  /** The call is to be made again, so an attempt that failed or was cut short is shown apart. */
  keepAttempt() {
    const { failure, number, input } = this;
    if (!this.isInDoubt && !failure) return;
    if (!failure) this.attempts.push(input);
    const title = failure
      ? t`Attempt ${number} failed`
      : t`Attempt ${number} was interrupted, and may have taken effect`;
    const earlier = el("div.attempt", el("p.warning", title), excerpt("pre.args", input), failure);
    this.label?.remove();
    this.progress?.remove();
    this.args.before(earlier, (this.label = el("p.facts", t`Attempt ${++this.number}`)));
    this.began = this.failure = null;
  }

  /** A sub-agent goes on where it failed, and its own timeline has the error. */
  reopen() {
    if (this.timeline) {
      this.result.remove();
      this.began = this.ledger.clock - this.took;
    } else this.failure = this.result;
  }

  start({ args }) {
    this.keepAttempt();
    Object.assign(this, { began: this.ledger.clock, waits: false, skipped: false });
    this.showArguments(args);
    this.say("busy", t`running…`);
  }

  /** Share a frame with a call that is under way, and with those already beside it. */
  runBeside({ element }) {
    if (!element.parentElement.matches(".parallel")) {
      const frame = el("div.parallel", el("p.label", t`In parallel`));
      element.replaceWith(frame);
      frame.append(element);
    }
    if (this.element.parentElement !== element.parentElement) {
      element.parentElement.append(this.element);
    }
  }

  /** Only the latest report is shown, since a tool may make thousands. */
  report({ data }) {
    this.progress?.remove();
    this.args.after((this.progress = excerpt("pre.progress", asText(data))));
  }

  beginWait(event) {
    this.waits = true;
    this.due = event.kind === "timer" ? event.due : null;
    if (event.question) this.element.append(excerpt("p.text", event.question));
    this.say("waiting", waitText(event));
  }

  ask({ args }) {
    if (this.state === "decided") {
      this.tag(t`asked again`);
      this.showArguments(args);
    }
    this.say("waiting", this.isInDoubt ? t`may have taken effect` : t`waits for a person`);
  }

  decide({ decision: { verdict, args }, at }) {
    this.skipped = verdict !== "approve";
    const wasTried = this.isInDoubt || this.failure;
    const label = (this.waits ? ENDS_OF_WAITS : wasTried ? AFTER_ATTEMPTS : VERDICTS)[verdict];
    if (label) this.tag(args ? t`edited and approved` : label);
    else if (at < this.due) this.tag(t`ended early`);
    if (verdict === "deny" && this.isInDoubt) this.tag(t`may have taken effect`);
    if (!this.skipped) this.keepAttempt();
    if (args) this.showArguments(args);
    this.say("decided", this.skipped ? "" : t`not run yet`);
  }

  end({ result, failed, timed_out, files }) {
    const ran = this.began !== null && !this.skipped;
    const broke = failed && !this.skipped;
    const spent = this.requests.length && spending(totalOf(this.requests));
    this.took = ran ? this.ledger.beforeHooks - this.began : 0;
    const took = ran && duration(this.took);
    const hooked = hookTime(this.hooked + this.ledger.hooked);
    this.say(broke ? "failed" : "done", facts(broke && t`failed`, took, hooked, spent));
    if (timed_out) this.tag(t`may have taken effect`);
    Object.assign(this, { began: null, attempts: [] });
    if (failed || !this.timeline?.answered) {
      this.element.append((this.result = excerpt("pre.result", asText(result))));
    }
    if (files) this.element.append(fileList(this.runId, files));
  }

  /** Each attempt at this call, or at the ones inside it, while it has no result. */
  unfinished() {
    if (this.timeline && this.began !== null) return this.timeline.unfinished();
    const inputs = this.isInDoubt ? [...this.attempts, this.input] : this.attempts;
    return inputs.map((input) => ({ tool: this.tool, input }));
  }

  interrupt() {
    this.timeline?.interrupt();
    const isActive = ["busy", "waiting"].includes(this.state) && !this.waits;
    const isOpen = !["done", "failed"].includes(this.state);
    if (!(this.ledger.isOver ? isOpen : isActive)) return;
    if (this.unfinished().length) this.say("unsure", t`may have taken effect`);
    else if (this.failure) this.say("failed", t`failed`);
    else this.say("left", this.began === null ? t`not run` : t`not ended`);
  }

  nest(timeline) {
    this.timeline = timeline;
    this.element.classList.add("nested");
    this.element.append(timeline.element);
  }

  /** Take note of an event of the timeline inside it. */
  noteInside({ type, is_workflow }) {
    if (is_workflow && !this.isAgent) this.tag(t`workflow`);
    if (type === "Requested" && !this.isAgent) this.tag(t`sub-agent`);
    this.isAgent ||= is_workflow || type === "Requested";
    if (type === "Requested" || type === "Spent") this.requests.push(this.ledger.requests.at(-1));
    // A tool that timed out may still ask a model, after this call has ended.
    if (this.state !== "busy" && type !== "Spent") this.say("busy", t`running…`);
  }
}

/** As JSON, unless they are one text of several lines, such as a script. */
function argumentsText(args) {
  const [first, ...others] = typeof args === "string" ? [args] : Object.values(args ?? {});
  const isCode = typeof first === "string" && first.includes("\n") && !others.length;
  return isCode ? visible(first) : json(args);
}
