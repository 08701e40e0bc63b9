// One evaluation, case by case, and what changed between it and another.

import { link } from "./address.js";
import { get, sleep } from "./api.js";
import { button, cached, el, excerpt, setChildren, table } from "./dom.js";
import { outcome } from "./evaluation-list.js";
import { count, duration, facts, moment, money, percent } from "./format.js";
import { t } from "./language.js";

const PAGE = 100;
const TICK_SECONDS = 0.5;
/** As `against` in the address. Without one, the server chooses what to compare it with. */
const NOTHING = "-";

/** Views are kept, so that Back finds one as it was left. */
const viewOf = cached((id, against) => new EvaluationView(id, against));

/** Show an evaluation in `main`, and read it again whenever the list of them all changes. */
export async function showEvaluation(main, id, against, list, signal) {
  const view = viewOf(id, against);
  await view.update(list.all, signal);
  main.replaceChildren(view.element);
  main.scrollTo(0, view.top);
  view.focused?.focus({ preventScroll: true });
  signal.addEventListener("abort", () => {
    view.top = main.scrollTop;
    view.focused = view.element.querySelector(":focus");
  });
  while (!signal.aborted) {
    if (JSON.stringify(list.all) !== view.listed) await view.update(list.all, signal);
    await sleep(TICK_SECONDS);
  }
}

class EvaluationView {
  element = el("article.evaluation");
  choice = el("select", { onchange: () => (location.hash = link({ against: this.choice.value })) });
  picker = el("label.against", t`Compare with`, this.choice);
  scores = el("div.wide");
  option = cached((text, value) => new Option(text, value));
  top = 0;

  constructor(id, against) {
    Object.assign(this, { id, against });
  }

  async update(all, signal) {
    const { id, against } = this;
    const query = new URLSearchParams(against && { against: against === NOTHING ? "" : against });
    const evaluation = await get(`evaluations/${encodeURIComponent(id)}?${query}`, signal);
    this.listed = JSON.stringify(all);
    this.draw(evaluation, all.filter((each) => each.id !== id));
  }

  draw(evaluation, others) {
    const { id, name, agent, at, planned, scored, results, comparison } = evaluation;
    document.title = `${name} · gofer`;
    const pair = comparison ? [comparison.before, comparison.after] : [];
    this.drawChoice(others, pair.find((each) => each.id !== id));
    this.scores.replaceChildren(figures(evaluation, pair));
    const passing = (test) => results.filter(({ passes, attempts }) => test(passes / attempts));
    this.sections ??= {
      broke: new Cases("broke", t`Broke`, true),
      fixed: new Cases("fixed", t`Fixed`, true),
      failing: new Cases("failing", t`Failing`, !comparison),
      flaky: new Cases("flaky", t`Flaky`, !comparison),
      passing: new Cases("passing", t`Passing`, false),
    };
    const sofar = t`${count(scored)} of ${count(planned)} attempts have been run.`;
    setChildren(this.element, [
      el("h1.question", name),
      el("p.byline", el("span", agent), el("time", moment(at)), el("code", id)),
      scored < planned && el("p.notice", sofar, " ", t`It is still running, or was cut short.`),
      others.length > 0 && this.picker,
      this.scores,
      comparison && verdict(comparison),
      this.sections.broke.draw(comparison?.broke),
      this.sections.fixed.draw(comparison?.fixed),
      this.sections.failing.draw(passing((rate) => rate === 0)),
      this.sections.flaky.draw(passing((rate) => rate > 0 && rate < 1)),
      this.sections.passing.draw(passing((rate) => rate === 1)),
    ]);
  }

  drawChoice(others, chosen) {
    const option = (each) =>
      this.option(facts(each.name, moment(each.at), outcome(each), each.id), each.id);
    const options = [this.option(t`Nothing`, NOTHING), ...others.map(option)];
    setChildren(this.choice, [...options, chosen && option(chosen)]);
    const value = chosen?.id ?? NOTHING;
    if (this.choice.value !== value) this.choice.value = value;
  }
}

/** Either of a `pair` may be the evaluation that is open, so that one is marked. */
function figures(evaluation, pair) {
  const row = (name, { id, passed, scored, planned, pass_rate, interval, per_pass }) => [
    facts(name, name && id === evaluation.id && t`this one`, scored < planned && t`so far`),
    `${count(passed)} / ${count(scored)}`,
    ...(scored ? [el("b", percent(pass_rate)), interval.map(percent).join(" – ")] : ["–", "–"]),
    ...(per_pass
      ? [count(Math.round(per_pass[0])), money(per_pass[1]), duration(per_pass[2])]
      : ["–", "–", "–"]),
  ];
  const perPass = [t`Tokens per pass`, t`Cost per pass`, t`Time per pass`];
  const [before, after] = pair;
  const rows = before ? [row(t`Before`, before), row(t`After`, after)] : [row("", evaluation)];
  return table(".scores", ["", t`Passed`, t`Pass rate`, t`95% interval`, ...perPass], rows);
}

function verdict({ fixed, broke, unchanged, unmatched, verdict, p_value }) {
  const p = Number(p_value.toPrecision(2));
  const findings = {
    better: t`It got better (p = ${p}).`,
    worse: t`It got worse (p = ${p}).`,
    noise: t`That could be noise (p = ${p}).`,
  };
  const sentences = [
    t`${count(fixed.length)} fixed, ${count(broke.length)} broke, ${count(unchanged)} unchanged.`,
    fixed.length + broke.length > 0 && findings[verdict],
    unmatched > 0 && t`Cases in only one of the two, or with other checks: ${count(unmatched)}.`,
  ];
  return el(`p.verdict.${verdict}`, sentences.filter(Boolean).join(" "));
}

/** The cases of one kind. What a reader has opened stays open as more of them come. */
class Cases {
  list = el("ol");
  total = el("span.facts");
  more = button(".quiet", t`Show more`, () => this.draw(this.results, this.wanted + PAGE));
  item = cached(oneCase);
  wanted = PAGE;

  constructor(kind, title, open) {
    const summary = el("summary", title, " ", this.total);
    this.element = el(`details.cases.${kind}`, { open }, summary, this.list, this.more);
  }

  draw(results = [], wanted = this.wanted) {
    Object.assign(this, { results, wanted });
    setChildren(this.list, results.slice(0, wanted).map((result) => this.item(result)));
    this.total.textContent = count(results.length);
    this.more.hidden = results.length <= wanted;
    return results.length > 0 && this.element;
  }
}

function oneCase(result) {
  const { question, before } = result;
  const attempts = [before && attempt(before, t`Before`), attempt(result, before && t`After`)];
  return el("li", excerpt("h2.text", question), el("div.attempts", ...attempts));
}

/** Of several attempts at a case, this is the first that failed, if any did. */
function attempt({ run_id, output, failures, passes, attempts }, label) {
  const share = attempts > 1 && t`${passes} of ${attempts} passed`;
  const open = el("a.link", { href: link({ run: run_id }) }, t`Open the run`);
  return el(
    "div",
    el("div.head", el("span.facts", facts(label, share)), open),
    excerpt("p.text", output),
    ...failures.map((failure) => excerpt("p.problem", failure)),
  );
}
