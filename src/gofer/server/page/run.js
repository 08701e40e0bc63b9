// One run: its figures, its chart and its timeline, kept up to date.

import { follow, get, runPath, sleep } from "./api.js";
import { Chart } from "./chart.js";
import { controls } from "./controls.js";
import { el, excerpt } from "./dom.js";
import { asText, cost, count, duration, moment } from "./format.js";
import { refreshList } from "./list.js";
import { showRequest } from "./request.js";
import { Timeline } from "./timeline.js";

const REDRAW_SECONDS = 0.5;
const RETRY_SECONDS = 2;

export async function showRun(main, id, served, signal) {
  const view = new RunView(main, id, served, signal);
  main.replaceChildren(view.element);
  main.scrollTop = 0;
  main.focus({ preventScroll: true });
  while (!signal.aborted && !view.over) {
    const nudged = new Promise((resolve) => (view.nudge = resolve));
    try {
      for await (const events of follow(id, view.position, signal)) view.take(events);
      view.chart.draw();
    } catch (error) {
      if (error.status === 404) {
        return view.element.replaceChildren(back(), el("p.problem", error.message));
      }
    }
    // The run waits, or the connection broke. Somebody else may carry it on.
    await Promise.race([nudged, sleep(RETRY_SECONDS)]);
  }
}

const back = () => el("a.back", { href: "#" }, "← All runs");

class RunView {
  position = -1;
  over = false;
  stale = false;
  drawing = false;
  state = "";
  title = el("div");
  summary = el("div");
  footer = el("footer");
  chart = new Chart();

  constructor(main, id, served, signal) {
    Object.assign(this, { main, id, served, signal });
    this.timeline = new Timeline((position) => showRequest(id, position));
    this.element = el(
      "article",
      back(),
      this.title,
      this.summary,
      this.chart.element,
      this.timeline.element,
      this.footer,
    );
  }

  take(events) {
    this.keepingUp(() => {
      for (const event of events) {
        this.timeline.apply(event);
        if (event.position === undefined) continue;
        this.chart.apply(event);
        if (event.position === 0) this.drawTitle(event);
        if (event.scope.length === 0) {
          this.over = event.type === "Finished" || event.reason === "cancelled";
        }
        this.position = event.position;
        this.stale = true;
      }
    });
    this.redraw();
  }

  /** Make a change, and stay at the end of the run if the reader has scrolled to there. */
  keepingUp(change) {
    const { main } = this;
    const atEnd = main.scrollTop && main.scrollHeight - main.scrollTop - main.clientHeight < 40;
    change();
    if (atEnd) main.scrollTop = main.scrollHeight;
  }

  async redraw() {
    if (this.drawing) return;
    this.drawing = true;
    while (this.stale && !this.signal.aborted) {
      this.stale = false;
      try {
        let run = await get(runPath(this.id, "?brief=true"), this.signal);
        if (run.status === "paused") run = await get(runPath(this.id), this.signal);
        this.keepingUp(() => this.draw(run));
      } catch {
        this.stale = true;
      }
      await sleep(REDRAW_SECONDS);
    }
    this.drawing = false;
  }

  drawTitle({ inputs }) {
    const question = asText(inputs.input ?? Object.values(inputs)[0] ?? "");
    document.title = `${question.slice(0, 60)} · gofer`;
    this.title.replaceChildren(excerpt("h1", question));
  }

  draw(run) {
    this.summary.replaceChildren(byline(run), figures(run));
    this.chart.draw();
    // Unless the run has moved on, keep the controls, and what a person is typing in them.
    const state = run.status === "running" ? run.status : `${run.status} ${run.updated_at}`;
    if (state === this.state) return;
    this.state = state;
    const hadFocus = this.footer.contains(document.activeElement);
    this.footer.replaceChildren(...controls(run, this.served, () => this.nudge()));
    if (hadFocus) this.main.focus({ preventScroll: true });
    refreshList();
  }
}

function byline(run) {
  return el(
    "p.byline",
    el(`span.status.${run.status}`, { role: "status" }, run.status),
    el("span", run.agent),
    el("time", moment(run.started_at)),
    el("code", { title: "The run's id" }, run.id),
  );
}

function figures({ seconds, steps, usage }) {
  const about = usage.estimated ? "~" : "";
  const all = {
    Time: duration(seconds),
    Calls: count(steps),
    "Tokens in": about + count(usage.input_tokens),
    "Tokens out": about + count(usage.output_tokens),
    Cost: cost(usage),
  };
  const figure = ([name, value]) => el("div", el("dt", name), el("dd", value));
  return el("dl.figures", ...Object.entries(all).map(figure));
}
