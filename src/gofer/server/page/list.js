// The searchable list of runs.

import { get, sleep } from "./api.js";
import { byId, el } from "./dom.js";
import { cost, duration, moment, plural, tokens } from "./format.js";

const PAGE = 50;
const POLL_SECONDS = 2;

const list = byId("runs");
let current = null;
let wanted = PAGE;
let latest = 0;
let shown = "";

export const runAddress = (id) => `#${new URLSearchParams({ run: id })}`;

export function markCurrent(id) {
  current = id;
  for (const link of list.querySelectorAll("a")) {
    link.ariaCurrent = link.dataset.run === id ? "page" : null;
  }
}

export async function keepListFresh() {
  byId("search").oninput = byId("status").onchange = () => {
    wanted = PAGE;
    refreshList();
  };
  byId("older").onclick = () => {
    wanted += PAGE;
    refreshList();
  };
  list.onkeydown = (event) => {
    const side = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    if (!side) return;
    event.preventDefault();
    event.target.closest("li")[side]?.firstChild.focus();
  };
  while (true) {
    if (!document.hidden) await refreshList();
    await sleep(POLL_SECONDS);
  }
}

export async function refreshList() {
  const turn = ++latest;
  try {
    const runs = await newest(wanted + 1);
    if (turn === latest) draw(runs);
    byId("offline").hidden = true;
  } catch (error) {
    const textContent = error.status ? error.message : "The server is out of reach. Trying again…";
    Object.assign(byId("offline"), { hidden: false, textContent });
  }
}

async function newest(count) {
  const query = new URLSearchParams({ search: byId("search").value.trim() });
  if (byId("status").value) query.set("status", byId("status").value);
  const runs = [];
  while (runs.length < count) {
    const limit = Math.min(count - runs.length, 1000);
    query.set("limit", limit);
    const page = await get(`runs?${query}`);
    runs.push(...page);
    if (page.length < limit) break;
    query.set("before", page.at(-1).id);
  }
  return runs;
}

function draw(runs) {
  const filtered = byId("search").value || byId("status").value;
  byId("no-runs").textContent = filtered ? "No run matches." : "There are no runs yet.";
  byId("no-runs").hidden = runs.length > 0;
  byId("older").hidden = runs.length <= wanted;
  if (JSON.stringify(runs) === shown) return;
  shown = JSON.stringify(runs);
  const focused = document.activeElement.dataset.run;
  list.replaceChildren(...runs.slice(0, wanted).map(row));
  markCurrent(current);
  [...list.querySelectorAll("a")]
    .find((link) => link.dataset.run === focused)
    ?.focus({ preventScroll: true });
}

function row(run) {
  const spent = [duration(run.seconds), plural(tokens(run.usage), "token")];
  if (run.usage.cost) spent.push(cost(run.usage));
  const link = el(
    "a",
    { href: runAddress(run.id) },
    el("span.question", run.question),
    el("time", moment(run.started_at)),
    el("span.facts", el(`span.status.${run.status}`, run.status), spent.join(" · ")),
  );
  link.dataset.run = run.id;
  return el("li", link);
}
