// Where a run's time and tokens went.

import { el, svg } from "./dom.js";
import { count, duration } from "./format.js";

const MOST_LANES = 6;
const MOST_COLUMNS = 60;
const PARTS = ["cached", "input", "output"];

export class Chart {
  element = el("div.charts");
  /** Seconds that the run has been running. Pauses and downtime are left out. */
  clock = 0;
  last = null;
  running = true;
  open = new Map();
  lanes = new Map();
  replies = [];

  apply(event) {
    const { type, at, scope } = event;
    if (this.running && type !== "Resumed") this.clock += Math.max(at - (this.last ?? at), 0);
    this.last = at;
    if (!scope.length && type !== "Decided") {
      this.running = !["Paused", "Stopped", "Failed"].includes(type);
    }
    if (type === "Requested") this.open.set(`model ${scope}`, this.clock);
    if (type === "CallStarted") this.open.set(`call ${[...scope, event.call]}`, this.clock);
    // A sub-agent's time is that of its own requests and calls.
    if (type === "Started") this.open.delete(`call ${scope}`);
    if (type === "CallEnded") this.close(`call ${[...scope, event.call]}`, "tool", event.tool);
    if (type === "Replied") {
      this.close(`model ${scope}`, "model", event.model);
      const { input_tokens = 0, cached_tokens = 0, output_tokens = 0 } = event.message.usage ?? {};
      const input = Math.max(input_tokens - cached_tokens, 0);
      this.replies.push({ cached: cached_tokens, input, output: output_tokens });
    }
  }

  close(key, kind, name) {
    if (!this.open.has(key)) return;
    const id = `${kind} ${name}`;
    if (!this.lanes.has(id)) this.lanes.set(id, { kind, name, spans: [] });
    this.lanes.get(id).spans.push([this.open.get(key), this.clock]);
    this.open.delete(key);
  }

  draw() {
    if (!this.replies.length) return;
    this.element.replaceChildren(
      timeChart([...this.lanes.values()], this.clock),
      tokenChart(this.replies),
    );
  }
}

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

const axis = (from, to) => el("div.axis", el("span", from), el("span", to));

/** A lane for each model and tool, marked wherever it was at work. */
function timeChart(lanes, total) {
  const spent = (lane) => sum(lane.spans.map(([from, to]) => to - from));
  lanes.sort((a, b) => spent(b) - spent(a));
  if (lanes.length > MOST_LANES) {
    const rest = lanes.splice(MOST_LANES - 1);
    lanes.push({
      kind: "tool",
      name: `${rest.length} others`,
      spans: rest.flatMap((l) => l.spans),
    });
  }
  const x = (seconds) => (seconds / (total || 1)) * 99.5;
  const mark = ([from, to]) => `M${x(from)} 0h${Math.max(x(to - from), 0.5)}v1H${x(from)}z`;
  const rows = lanes.flatMap((lane) => [
    el("span.name", { title: lane.name }, lane.name),
    svg(
      "svg",
      { viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": true },
      svg("path", { class: lane.kind, d: lane.spans.map(mark).join("") }),
    ),
    el("span.total", duration(spent(lane))),
  ]);
  return el(
    "figure",
    el("figcaption", "Time"),
    el("div.lanes", ...rows, axis("0", duration(total))),
  );
}

/** A column for each request or, in a long run, for each few. */
function tokenChart(replies) {
  const each = Math.ceil(replies.length / MOST_COLUMNS);
  const groups = Array.from({ length: Math.ceil(replies.length / each) }, (_, index) =>
    replies.slice(index * each, (index + 1) * each),
  );
  const spent = (group, part) => sum(group.map((reply) => reply[part]));
  const parts = PARTS.filter((part) => spent(replies, part));
  const mean = (group, part) => spent(group, part) / group.length;
  const highest = Math.max(...groups.map((group) => sum(parts.map((part) => mean(group, part)))));
  const columns = groups.map((group, index) => {
    const which =
      each === 1 ? `Request ${index + 1}` : `From request ${index * each + 1}, on average`;
    const amounts = parts.map((part) => `${count(Math.round(mean(group, part)))} ${part}`);
    const pieces = parts.map((part) => {
      const piece = el(`span.${part}`);
      piece.style.height = `${(mean(group, part) / highest) * 100}%`;
      return piece;
    });
    return el("div", { title: `${which}: ${amounts.join(", ")}` }, ...pieces);
  });
  const key = (part) => el("span", el(`i.${part}`), `${count(spent(replies, part))} ${part}`);
  return el(
    "figure",
    el("figcaption", "Tokens by request"),
    el("div.columns", { ariaHidden: true }, ...columns),
    el("div.legend", ...parts.map(key)),
  );
}
