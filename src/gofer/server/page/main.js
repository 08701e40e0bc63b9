// Start-up, and showing the run that the address names.

import { get, sleep } from "./api.js";
import { askBox } from "./ask.js";
import { byId, el } from "./dom.js";
import { keepListFresh, markCurrent } from "./list.js";
import { showRun } from "./run.js";

const served = await whatIsServed();
let showing = new AbortController();

byId("served").textContent = [served.agent, served.model].filter(Boolean).join(" · ");
if (served.agent !== null) byId("ask").append(askBox(`Ask ${served.agent}`));
addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  byId("search").focus();
});
route();
keepListFresh();

async function whatIsServed() {
  while (true) {
    try {
      return await get("agent");
    } catch (error) {
      Object.assign(byId("offline"), { hidden: false, textContent: error.message });
      await sleep(2);
    }
  }
}

function route() {
  const id = new URLSearchParams(location.hash.slice(1)).get("run");
  showing.abort();
  showing = new AbortController();
  document.body.classList.toggle("has-run", id !== null);
  document.title = "gofer";
  markCurrent(id);
  if (id === null) byId("main").replaceChildren(welcome());
  else showRun(byId("main"), id, served, showing.signal);
}

function welcome() {
  return el(
    "div.welcome",
    el("h1", served.agent === null ? "Choose a run" : "Ask a question, or choose a run"),
    el("p", "Each run shows its thoughts, calls and results, and what the model was sent."),
    el("ul.tools", { ariaLabel: "Tools" }, ...served.tools.map((name) => el("li", name))),
  );
}
