// A run's figures and charts, drawn from its ledger.

import { el, svg, table } from "./dom.js";
import { count, duration, facts, money, percent, spending, tokens } from "./format.js";
import { t } from "./language.js";
import { totalOf } from "./ledger.js";

const MOST_LANES = 6;
const MOST_COLUMNS = 48;
const MOST_LABELS = 12;
const COLOURS = 4;

/** Pairs of a name and a value, in a row. */
const figureRow = (pairs) =>
  el("dl.figures", ...pairs.map(([name, value]) => el("div", el("dt", name), el("dd", value))));

export class Figures {
  totals = el("div");
  time = el("figure");
  spending = el("figure");
  shares = el("div.shares");
  charts = el("div.charts", this.time, this.spending, this.shares);
  element = el("div", this.totals, this.charts);
  replies = null;

  /** `seconds` is the run's clock now, which is ahead of the ledger's while it runs. */
  draw({ requests, calls, spans }, seconds) {
    const usage = totalOf(requests);
    const about = usage.estimated ? "~" : "";
    this.totals.replaceChildren(
      figureRow([
        [t`Time`, duration(seconds)],
        [t`Requests`, count(requests.length)],
        [t`Calls`, count(calls)],
        [t`Tokens in`, about + count(usage.input_tokens)],
        [t`Tokens out`, about + count(usage.output_tokens)],
        [t`Cost`, money(usage.cost)],
      ]),
    );
    this.charts.hidden = spans.length < 2;
    this.spending.hidden = !tokens(usage);
    this.time.replaceChildren(...timeChart(spans, seconds));

    // These change only with a reply, and a redraw would take away the tooltip that is being read.
    const replies = requests.filter((request) => request.usage).length;
    if (replies === this.replies) return;
    this.replies = replies;
    const measure = usage.cost ? ({ cost }) => cost : tokens;
    const title = usage.cost ? t`Cost by request` : t`Tokens by request`;
    this.spending.replaceChildren(el("figcaption", title), ...requestChart(requests, measure));
    this.shares.replaceChildren(...shareTables(requests, measure));
  }
}

/** A lane for each model and tool and one for hooks, marked wherever it was at work. */
function timeChart(spans, total) {
  const lane = (name, spans) => ({ name, spans, seconds: covered(spans) });
  const closed = spans.map((span) => ({ to: Math.max(total, span.from), ...span }));
  const lanes = [...Map.groupBy(closed, ({ kind, name }) => `${kind} ${name}`).values()]
    .map((spans) => lane(spans[0].name ?? t`Hooks`, spans))
    .sort((a, b) => b.seconds - a.seconds);
  if (lanes.length > MOST_LANES) {
    const rest = lanes.splice(MOST_LANES - 1);
    lanes.push(lane(t`${rest.length} others`, rest.flatMap(({ spans }) => spans)));
  }
  const x = (seconds) => (seconds / (total || 1)) * 99.5;
  const mark = ({ from, to }) => `M${x(from)} 0h${Math.max(x(to - from), 0.5)}v1H${x(from)}z`;
  const paths = (spans) =>
    [...Map.groupBy(spans, ({ kind, failed }) => (failed ? "failed" : kind))].map(([kind, some]) =>
      svg("path", { class: kind, d: some.map(mark).join("") }),
    );
  const box = { viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": true };
  const rows = lanes.flatMap(({ name, spans, seconds }) => [
    el("span.name", { title: name }, name),
    svg("svg", box, ...paths(spans)),
    el("span.total", duration(seconds)),
  ]);
  const axis = el("div.axis", el("span", "0"), el("span", duration(total)));
  return [el("figcaption", t`Time`), el("div.lanes", ...rows, axis)];
}

/** For how long at least one of the spans lasted, so that parallel calls count once. */
function covered(spans) {
  let [seconds, end] = [0, 0];
  for (const { from, to } of spans.toSorted((a, b) => a.from - b.from)) {
    seconds += Math.max(to - Math.max(from, end), 0);
    end = Math.max(end, to);
  }
  return seconds;
}

/** A column for each request or, in a long run, for each few, with a colour for each agent. */
function requestChart(requests, measure) {
  const agents = [...new Set(requests.map(({ agent }) => agent))];
  const colour = (agent) => `.colour${agents.indexOf(agent) % COLOURS}`;
  const each = Math.ceil(requests.length / MOST_COLUMNS);
  const groups = [...Map.groupBy(requests, (_, index) => Math.floor(index / each)).values()];
  const highest = Math.max(...groups.map((group) => measure(totalOf(group)))) || 1;
  const labelEvery = Math.ceil(groups.length / MOST_LABELS);
  const columns = groups.map((group, index) => {
    const [first, last] = [group[0].number, group.at(-1).number];
    const which = first === last ? t`Request ${first}` : t`Requests ${first} to ${last}`;
    const pieces = [...Map.groupBy(group, ({ agent }) => agent)].map(([agent, some]) => {
      const piece = el(`span${colour(agent)}`);
      piece.style.height = `${(measure(totalOf(some)) / highest) * 100}%`;
      return piece;
    });
    const label = index % labelEvery === 0 && el("small", `${first}`);
    return el("div", { title: facts(which, spending(totalOf(group))) }, ...pieces, label);
  });
  const key = (agent) => el("span", el(`i${colour(agent)}`), agent);
  return [
    el("div.columns", { ariaHidden: true }, ...columns),
    el("div.legend", ...(agents.length > 1 ? agents.map(key) : [])),
  ];
}

/** What each agent and model spent, if there are several. An agent's sub-agents count apart. */
function shareTables(requests, measure) {
  const agents = Map.groupBy(requests, ({ agent }) => agent);
  const models = Map.groupBy(requests, ({ model }) => model);
  const pairs = Map.groupBy(requests, ({ agent, model }) => facts(agent, model));
  const isOneToOne = pairs.size === agents.size && pairs.size === models.size;
  const tables = isOneToOne ? { [t`Agent`]: pairs } : { [t`Agent`]: agents, [t`Model`]: models };
  const all = measure(totalOf(requests)) || 1;
  const row = ([name, some]) => {
    const usage = totalOf(some);
    const counts = [some.length, usage.input_tokens, usage.output_tokens].map(count);
    return [name, ...counts, money(usage.cost), percent(measure(usage) / all)];
  };
  const headings = [t`Requests`, t`Tokens in`, t`Tokens out`, t`Cost`, t`Share`];
  return Object.entries(tables)
    .filter(([, groups]) => groups.size > 1)
    .map(([name, groups]) => table("", [name, ...headings], [...groups].map(row)));
}
