// Start-up, and showing whatever the address names.

import { address, link } from "./address.js";
import { get, runPath, sleep } from "./api.js";
import { AskBox } from "./ask.js";
import { byId, el, problem, setChildren } from "./dom.js";
import { EvaluationList } from "./evaluation-list.js";
import { showEvaluation } from "./evaluation.js";
import { facts } from "./format.js";
import { language, t } from "./language.js";
import { RunList } from "./list.js";
import { Thread } from "./thread.js";
import { signIn, signOutButton, token } from "./token.js";

const RETRY_SECONDS = 2;
const POLL_SECONDS = 2;

document.documentElement.lang = language;
const main = byId("main");
const served = await whatIsServed();
const runs = new RunList();
const evaluations = new EvaluationList();
const back = el("a.back", t`← Back`);
const tabs = el(
  "div.tabs",
  el("a", { href: "#" }, t`Runs`),
  el("a", { href: "#view=evaluations" }, t`Evaluations`),
);
const header = el(
  "header",
  el("a.brand", { href: "#" }, el("img", { src: "static/icon.svg", alt: "" }), "gofer"),
  el("span.served", facts(served.agent, served.model)),
  token() && signOutButton(),
);
const ask = served.agent !== null && new AskBox(t`Ask ${served.agent}`).element;
let showing = new AbortController();
let list = runs;
let thread = null;

main.before(back);
addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  runs.search.focus();
});
route();
while (true) {
  await sleep(POLL_SECONDS);
  if (!document.hidden) await list.refresh();
}

async function whatIsServed() {
  while (true) {
    try {
      return await get("agent");
    } catch (error) {
      if (error.status === 403) {
        await signIn(t`The server would not let you in. ${error.message}`);
        continue;
      }
      Object.assign(byId("offline"), { hidden: false, textContent: error.message });
      await sleep(RETRY_SECONDS);
    }
  }
}

async function route() {
  const { view, run, evaluation, against } = address();
  showing.abort();
  showing = new AbortController();
  const { signal } = showing;
  document.body.classList.toggle("has-chosen", Boolean(run || evaluation));
  document.title = "gofer";
  back.href = link(run ? { run: null } : { evaluation: null, against: null });
  list = view === "evaluations" ? evaluations : runs;
  tabs.firstChild.ariaCurrent = list === runs ? "page" : null;
  tabs.lastChild.ariaCurrent = list === evaluations ? "page" : null;
  setChildren(byId("side"), [header, ask, tabs, list.element]);
  runs.followAddress();
  const listed = list.refresh();
  while (!signal.aborted) {
    try {
      if (run) return await showRun(run, signal);
      if (!evaluation) return main.replaceChildren(welcome());
      await listed;
      return await showEvaluation(main, evaluation, against, evaluations, signal);
    } catch (error) {
      if (!signal.aborted) main.replaceChildren(problem(error));
      if (error.status < 500) return;
      await sleep(RETRY_SECONDS);
    }
  }
}

async function showRun(id, signal) {
  const run = await get(runPath(id, "?brief=true"), signal);
  if (!thread?.has(run)) thread = new Thread(main, run, served, () => list.refresh());
  if (!thread.element.contains(document.activeElement)) main.focus({ preventScroll: true });
  await thread.show(run, signal);
}

function welcome() {
  return el(
    "div.welcome",
    el("h1", served.agent === null ? t`Choose a run` : t`Ask a question, or choose a run`),
    el("p", t`Each run shows its thoughts, calls and results, and what the model was sent.`),
    el("ul.chips", { ariaLabel: t`Tools` }, ...served.tools.map((name) => el("li", name))),
  );
}
