// The list of runs, and its filters.

import { address, link } from "./address.js";
import { findRuns } from "./api.js";
import { button, el, problem, setChildren } from "./dom.js";
import { duration, facts, moment, spending, STATUSES } from "./format.js";
import { t } from "./language.js";
import { Rows } from "./list-rows.js";
import { statusMark, statusOf } from "./run.js";

const PAGE = 50;
const FILTERS = { ...STATUSES, stopped: t`Stopped or cancelled` };

export class RunList {
  search = el("input", {
    type: "search",
    maxLength: 1000,
    placeholder: t`Search runs`,
    ariaLabel: t`Search runs`,
  });
  status = el(
    "select",
    { ariaLabel: t`Status` },
    new Option(t`All`, ""),
    ...Object.entries(FILTERS).map(([status, name]) => new Option(name, status)),
  );
  toolFailed = el("input", { type: "checkbox" });
  rows = new Rows("run", t`Runs`, describe);
  older = button(".quiet.older", t`Show older runs`, () => this.refresh(this.wanted + PAGE));
  element = el(
    "div.pane",
    el(
      "div.filters",
      { oninput: () => this.filter() },
      this.search,
      this.status,
      el("label", this.toolFailed, t`Only runs in which a tool failed`),
    ),
    this.rows.nav,
  );
  wanted = PAGE;
  requests = 0;

  /** Show the filters that the address names. */
  followAddress() {
    const { search = "", status = "", tool_failed } = address();
    this.search.value = search;
    this.status.value = status;
    this.toolFailed.checked = Boolean(tool_failed);
  }

  get filters() {
    const { search, status, toolFailed } = this;
    return { search: search.value.trim(), status: status.value, tool_failed: toolFailed.checked };
  }

  filter() {
    history.replaceState(null, "", link(this.filters));
    this.refresh(PAGE);
  }

  async refresh(wanted = this.wanted) {
    this.wanted = wanted;
    this.rows.returnToPlace();
    const request = ++this.requests;
    try {
      const runs = await findRuns(this.filters, wanted + 1);
      if (request === this.requests) this.draw(runs);
    } catch (error) {
      if (error.status) setChildren(this.rows.nav, [problem(error)]);
    }
  }

  draw(runs) {
    this.rows.draw(runs.slice(0, this.wanted));
    const isFiltered = Object.values(this.filters).some(Boolean);
    const none = el("p.empty", isFiltered ? t`No run matches.` : t`There are no runs yet.`);
    const hasOlder = runs.length > this.wanted;
    setChildren(this.rows.nav, [runs.length ? this.rows.list : none, hasOlder && this.older]);
  }
}

function describe(run) {
  const took = (run.status !== "running" || run.interrupted) && duration(run.seconds);
  return [
    el("span.title", run.question || t`(no text)`),
    el("time", moment(run.started_at)),
    el(
      "span.facts",
      statusMark(statusOf(run)),
      el("span", facts(took, spending(run.usage), run.replaced && t`replaced by an edit`)),
      run.failed_calls && el("span.mark", t`${run.failed_calls} failed call(s)`),
    ),
  ];
}
