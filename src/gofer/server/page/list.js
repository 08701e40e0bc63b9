// The list of runs, and its filters.

import { address, link } from "./address.js";
import { findRuns } from "./api.js";
import { button, el, problem, setChildren } from "./dom.js";
import { duration, facts, moment, spending, STATUSES } from "./format.js";
import { t } from "./language.js";
import { statusMark, statusOf } from "./run.js";

const PAGE = 50;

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
    ...Object.entries(STATUSES).map(([status, name]) => new Option(name, status)),
  );
  toolFailed = el("input", { type: "checkbox" });
  list = el("ol.list", { id: "runs", onkeydown: moveFocus });
  nav = el("nav", { ariaLabel: t`Runs` }, this.list);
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
    this.nav,
  );
  rows = new Map();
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
    const request = ++this.requests;
    try {
      const runs = await findRuns(this.filters, wanted + 1);
      if (request === this.requests) this.draw(runs);
    } catch (error) {
      if (error.status) setChildren(this.nav, [problem(error)]);
    }
  }

  draw(runs) {
    const rows = runs.slice(0, this.wanted).map((run) => {
      const row = this.rows.get(run.id) ?? new Row();
      row.draw(run);
      return [run.id, row];
    });
    this.rows = new Map(rows);
    setChildren(this.list, rows.map(([, row]) => row.element));
    const isFiltered = Object.values(this.filters).some(Boolean);
    const none = el("p.empty", isFiltered ? t`No run matches.` : t`There are no runs yet.`);
    const hasOlder = runs.length > this.wanted;
    setChildren(this.nav, [runs.length ? this.list : none, hasOlder && this.older]);
  }
}

/** A row keeps its link from one refresh to the next, and so its focus. */
class Row {
  link = el("a");
  element = el("li", this.link);

  draw(run) {
    this.link.href = link({ run: run.id });
    this.link.ariaCurrent = address().run === run.id ? "page" : null;
    if (JSON.stringify(run) === this.drawn) return;
    this.drawn = JSON.stringify(run);
    const took = (run.status !== "running" || run.interrupted) && duration(run.seconds);
    this.link.replaceChildren(
      el("span.title", run.question),
      el("time", moment(run.started_at)),
      el(
        "span.facts",
        statusMark(statusOf(run)),
        el("span", facts(took, spending(run.usage))),
        run.failed_calls && el("span.mark", t`${run.failed_calls} failed call(s)`),
      ),
    );
  }
}

export function moveFocus(event) {
  const side = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (!side) return;
  event.preventDefault();
  event.target.closest("li")[side]?.firstChild.focus();
}
