// One run in full, kept up to date: its question, figures, timeline and controls.

import { follow, get, now, runPath, sleep } from "./api.js";
import { Controls } from "./controls.js";
import { cached, el, excerpt, setChildren } from "./dom.js";
import { Figures } from "./figures.js";
import { fileList } from "./files.js";
import { moment, STATUSES } from "./format.js";
import { t } from "./language.js";
import { Ledger } from "./ledger.js";
import { Timeline } from "./timeline.js";

const TICK_SECONDS = 0.2;
const POLL_SECONDS = 2;

const MARKS = {
  ...STATUSES,
  queued: t`Queued`,
  cancelled: t`Cancelled`,
  uncertain: t`Needs checking`,
};

export const stateOf = ({ status, interrupted, queued }) =>
  interrupted ? "interrupted" : queued ? "queued" : status;

/** What a run is marked as. A cancel is no mere stop, and an uncertain call no mere pause. */
export function statusOf(run) {
  const state = stateOf(run);
  if (state === "stopped" && run.reason === "cancelled") return "cancelled";
  return state === "paused" && run.uncertain ? "uncertain" : state;
}

export const statusMark = (status) => el(`span.status.${status}`, MARKS[status]);

/** A run that was handed to workers need not name its agent. */
export const isServed = (run, served) =>
  served.agent !== null && [served.agent, ""].includes(run.agent);

export class RunView {
  ledger = new Ledger();
  figures = new Figures();
  title = el("div");
  agent = el("span");
  badge = el("span", { role: "status" });
  position = -1;
  /** How many tokens and resets have come since that position. */
  unstored = 0;
  status = null;
  mark = null;
  isFollowing = false;
  wake = () => {};
  part = cached(excerpt);

  /** `run` is the server's summary. `changed` is called with each new status. */
  constructor(run, served, signal, changed) {
    Object.assign(this, { run, signal, changed });
    this.timeline = new Timeline(run.id, this.ledger);
    this.controls = new Controls(run.id, this.ledger, isServed(run, served), () => this.wake());
    this.agent.textContent = run.agent;
    const byline = el(
      "p.byline",
      this.badge,
      this.agent,
      run.user && el("span", { title: t`User` }, run.user),
      el("time", moment(run.started_at)),
      el("code", { title: t`The run's id` }, run.id),
    );
    const { figures, timeline, controls } = this;
    const parts = [figures.element, timeline.element, timeline.delivered, controls.element];
    this.element = el("article.run", this.title, byline, ...parts);
    this.followEvents();
    this.keepTime();
  }

  get isWorkflow() {
    return this.ledger.isWorkflow;
  }

  get isLive() {
    return !this.signal.aborted && !this.ledger.isOver;
  }

  /** It is queued, or failed there. It has no events, so the server's summary is all there is. */
  get isUnbegun() {
    const { queued, status, started_at, updated_at } = this.run;
    return this.position < 0 && started_at === updated_at && (queued || status === "failed");
  }

  async followEvents() {
    while (this.isLive) {
      const woken = new Promise((resolve) => (this.wake = resolve));
      this.isFollowing = true;
      // Those come again if the connection broke, unless the run has moved on.
      let repeats = this.unstored;
      try {
        for await (const events of follow(this.run.id, this.position, this.signal)) {
          for (const event of events) {
            if (event.position !== undefined) repeats = 0;
            if (repeats) repeats--;
            else this.take(event);
          }
          if (events.some(({ position }) => position !== undefined)) this.draw();
        }
        await this.askServer();
      } catch (error) {
        if (error.status === 404) return;
      }
      this.isFollowing = false;
      // The run waits, or the connection broke. Somebody else may carry it on.
      await Promise.race([woken, sleep(POLL_SECONDS)]);
    }
  }

  /** Move the clock between events. No event tells of a crash or a queue, so ask about those. */
  async keepTime() {
    for (let tick = 1; this.isLive; tick++) {
      await sleep(TICK_SECONDS);
      if (!(this.ledger.status === "running" || this.isFollowing) || document.hidden) continue;
      this.draw();
      if (tick % (POLL_SECONDS / TICK_SECONDS) === 0) this.askServer().catch(() => {});
    }
  }

  async askServer() {
    const endedEarly = ["stopped", "failed"].includes(this.ledger.status);
    const detail = endedEarly || this.isUnbegun ? "" : "?brief=true";
    this.run = await get(runPath(this.run.id, detail), this.signal);
    this.draw();
  }

  take(event) {
    if (event.position === undefined) this.unstored++;
    else {
      Object.assign(this, { position: event.position, unstored: 0 });
      this.ledger.apply(event);
    }
    if (event.position === 0) this.drawTitle(this.ledger, event.files);
    this.timeline.apply(event);
  }

  drawTitle({ question, isWorkflow }, files) {
    if (isWorkflow) this.agent.append(" ", el("span.tag", t`workflow`));
    document.title = `${question.slice(0, 60)} · gofer`;
    setChildren(this.title, [excerpt("h1.question", question), fileList(this.run.id, files)]);
  }

  drawUnbegun({ question, error }) {
    setChildren(this.title, [
      this.part("h1.question", question || t`The question shows once the run has begun.`),
      error && this.part("p.problem", t`It failed before it could begin. ${error}`),
    ]);
  }

  draw() {
    const { ledger, run, isUnbegun } = this;
    // A run's past is not to be acted on, so wait until its events have caught up with it.
    const isBehind = this.position < 0 || ledger.last < run.updated_at;
    if (this.signal.aborted || (isBehind && !isUnbegun)) return;
    const isCurrent = isUnbegun || ledger.last === run.updated_at;
    const status = isCurrent ? stateOf(run) : ledger.status;
    if (isUnbegun) this.drawUnbegun(run);
    else this.figures.draw(ledger, status === "running" ? ledger.clockAt(now()) : ledger.clock);
    const limit = status === "stopped" && (isCurrent ? run.limit : ledger.reason);
    this.controls.draw(status, limit, isCurrent && run.refused_step);
    const uncertain = [...ledger.waiting.values()].some(({ kind }) => kind === "uncertain");
    const mark = statusOf({ status, uncertain, reason: ledger.reason });
    if (mark === this.mark) return;
    Object.assign(this, { status, mark });
    if (status === "interrupted") this.timeline.interrupt();
    this.badge.replaceChildren(statusMark(mark));
    this.changed(status);
  }
}
