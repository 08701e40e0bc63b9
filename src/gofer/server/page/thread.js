// A conversation as one thread. The chosen run is shown in full, and the others as a question and
// its answer. A run outside any conversation is a thread of one.

import { link } from "./address.js";
import { findRuns, get, runPath, sleep } from "./api.js";
import { AskBox } from "./ask.js";
import { attempt, cached, el, excerpt, setChildren } from "./dom.js";
import { fileList } from "./files.js";
import { duration, facts, moment, spending } from "./format.js";
import { t } from "./language.js";
import { isServed, RunView, statusMark, statusOf } from "./run.js";
import { answerOf } from "./timeline.js";

const POLL_SECONDS = 3;
const NEAR_PIXELS = 40;

export class Thread {
  element = el("div.thread");
  /** The conversation's runs, oldest first. */
  runs = [];
  /** What to keep in view as the thread grows: its "end", the chosen run's "start", or nothing. */
  pinned = null;
  brief = cached(briefTurn);

  /** `changed` is called when the chosen run has a new status. */
  constructor(main, first, served, changed) {
    Object.assign(this, { main, served, changed, conversation: first.conversation });
    this.box = new AskBox(t`Ask a follow-up`, this.conversation, this.conversation ?? first.id);
    new ResizeObserver(() => this.scroll()).observe(this.element);
  }

  has(run) {
    return run.conversation !== null && run.conversation === this.conversation;
  }

  async show(run, signal) {
    this.view = new RunView(run, this.served, signal, () => {
      this.changed();
      this.draw();
    });
    await this.fetchRuns();
    if (signal.aborted) return;
    this.draw();
    if (!this.element.isConnected) this.main.replaceChildren(this.element);
    this.watchScrolling(signal);
    const isLast = this.element.querySelector(".run:last-of-type") === this.view.element;
    const isOpen = ["running", "paused"].includes(run.status);
    this.pinned = isLast && isOpen ? "end" : "start";
    this.scroll();
    while (this.conversation !== null) {
      await sleep(POLL_SECONDS);
      if (signal.aborted) return;
      if (!document.hidden) await this.fetchRuns().then(() => this.draw());
    }
  }

  async fetchRuns() {
    const { conversation } = this;
    if (conversation === null) return;
    this.runs = await findRuns({ conversation }).then(
      (runs) => runs.reverse(),
      () => this.runs,
    );
  }

  draw() {
    const { view, runs, box } = this;
    const turns = runs.map((run) => (run.id === view.run.id ? view.element : this.brief(run)));
    const status = view.status ?? statusOf(view.run);
    const isOpen = ["running", "queued", "paused"].includes(status);
    // Outside a conversation there is no follow-up, but what has been typed must stay in view.
    const isAlone = this.conversation === null;
    const hasBox = isServed(view.run, this.served) && (isOpen || !isAlone || box.text.value);
    box.aim(isOpen || isAlone ? view.run.id : null, status === "paused");
    setChildren(this.element, [...turns, view.element, hasBox && box.element]);
  }

  scroll() {
    if (this.pinned === "end") this.main.scrollTop = this.main.scrollHeight;
    if (this.pinned === "start") this.view.element.scrollIntoView();
    this.top = this.main.scrollTop;
  }

  watchScrolling(signal) {
    const { main } = this;
    const onScroll = () => {
      if (main.scrollTop === this.top) return; // it was not the reader who scrolled
      const atEnd = main.scrollHeight - main.scrollTop - main.clientHeight < NEAR_PIXELS;
      this.pinned = atEnd && (this.pinned === "end" || this.view.status === "running") && "end";
    };
    // Unfolding a text is for reading it, but an act on the run is for seeing what comes of it.
    const onClick = ({ target }) => {
      const isAct = target.matches(".guarded, .ask .primary");
      if (target.matches("button")) this.pinned = isAct && "end";
    };
    main.addEventListener("scroll", onScroll, { signal });
    main.addEventListener("click", onClick, { signal });
  }
}

/** The list has only the start of the question. The rest and the answer come once it is in view. */
function briefTurn(run) {
  const steps = el("a.link", { href: link({ run: run.id }) }, t`Show the steps`);
  steps.onclick = () => void (steps.href = link({ run: run.id })); // the filters may have changed
  const byline = el(
    "p.byline",
    run.status !== "finished" && statusMark(statusOf(run)),
    el("span", facts(moment(run.started_at), duration(run.seconds), spending(run.usage))),
    steps,
  );
  const element = el("article.run.brief", el("h2.question", run.question), byline);
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some(({ isIntersecting }) => isIntersecting)) return;
    observer.disconnect();
    attempt(element, async () => {
      const { question, status, output, error, files } = await get(runPath(run.id));
      const ending = status === "finished" ? answerOf(output) : excerpt("p.problem", error ?? "");
      setChildren(element, [excerpt("h2.question", question), byline, ending, fileList(run.id, files)]);
    });
  });
  observer.observe(element);
  return element;
}
