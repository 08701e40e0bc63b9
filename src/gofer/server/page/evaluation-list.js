// The list of evaluations.

import { get } from "./api.js";
import { el, problem, setChildren } from "./dom.js";
import { count, facts, moment, percent } from "./format.js";
import { t } from "./language.js";
import { Rows } from "./list-rows.js";

const MOST = 500;

/** The cases that happened to come first say little of the rest, so a part has no pass rate. */
export const outcome = ({ scored, planned, pass_rate }) =>
  scored < planned ? t`Unfinished` : percent(pass_rate);

export class EvaluationList {
  rows = new Rows("evaluation", t`Evaluations`, describe, { against: null, run: null });
  element = this.rows.nav;
  all = [];

  async refresh() {
    this.rows.returnToPlace();
    try {
      this.all = await get(`evaluations?limit=${MOST}`);
    } catch (error) {
      if (error.status) setChildren(this.element, [problem(error)]);
      return;
    }
    this.rows.draw(this.all);
    const none = el("p.empty", t`There are no evaluations yet. Make one with gofer eval.`);
    setChildren(this.element, [this.all.length ? this.rows.list : none]);
  }
}

function describe(evaluation) {
  const { name, agent, at, passed, scored, planned } = evaluation;
  const [mark, score] =
    scored < planned
      ? ["b.warning", t`${count(scored)} of ${count(planned)} run`]
      : ["b", `${count(passed)} / ${count(scored)}`];
  return [
    el("span.title", name),
    el("time", moment(at)),
    el("span.facts", el(mark, outcome(evaluation)), facts(score, agent)),
  ];
}
