// A turn of a thread in brief: its question and its answer.

import { link } from "./address.js";
import { get, runPath, sleep } from "./api.js";
import { copyButton, el, excerpt, problem, setChildren } from "./dom.js";
import { fileList } from "./files.js";
import { duration, facts, json, moment, spending } from "./format.js";
import { t } from "./language.js";
import { Markdown } from "./markdown.js";
import { statusMark, statusOf } from "./run.js";

const RETRY_SECONDS = 2;

/** The list has only the start of the question. The rest comes once the turn is nearly in view. */
export function briefTurn(run, thread) {
  const steps = el("a.link", { href: link({ run: run.id }) }, t`Show the steps`);
  steps.onclick = () => void (steps.href = link({ run: run.id })); // the filters may have changed
  const byline = el(
    "p.byline",
    run.status !== "finished" && statusMark(statusOf(run)),
    el("span", facts(moment(run.started_at), duration(run.seconds), spending(run.usage))),
    steps,
    thread.editButton(run),
  );
  const start = [el("h2.question", run.question), byline];
  const element = el("article.run.brief.loading", ...start);

  async function load(entries) {
    if (!entries.some(({ isIntersecting }) => isIntersecting)) return;
    observer.disconnect();
    try {
      const detail = await get(runPath(run.id));
      const parts = await partsOf(detail, byline);
      thread.steadily(() => setChildren(element, parts));
      element.classList.remove("loading");
    } catch (error) {
      thread.steadily(() => setChildren(element, [...start, problem(error)]));
      if (error.status === 404) return;
      await sleep(RETRY_SECONDS);
      observer.observe(element);
    }
  }
  const observer = new IntersectionObserver(load, { root: thread.main, rootMargin: "100% 0px" });
  observer.observe(element);
  return element;
}

async function partsOf({ id, question, attachments, answered_by, files, ...run }, byline) {
  return [
    excerpt("h2.question", question),
    fileList(id, attachments),
    byline,
    answered_by && el("p.facts", t`Answered by ${answered_by}`),
    ...(run.status === "finished" ? await answer(run) : [excerpt("p.problem", run.error ?? "")]),
    fileList(id, files),
  ];
}

/** It is parsed before it is shown, so that the turn changes its height only once. */
async function answer({ output }) {
  if (typeof output !== "string") return [el("pre", json(output)), copyButton(json(output))];
  const markdown = new Markdown(output);
  await markdown.ready;
  return [markdown.element, copyButton(output)];
}
