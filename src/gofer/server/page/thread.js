// A conversation as one thread. The chosen run is shown in full, and the others as a question and
// its answer. A run outside any conversation is a thread of one.

import { link } from "./address.js";
import { findRuns, sleep } from "./api.js";
import { AskBox } from "./ask.js";
import { briefTurn } from "./brief.js";
import { attempt, button, cached, el, setChildren } from "./dom.js";
import { showEditor } from "./edit.js";
import { t } from "./language.js";
import { isServed, RunView, stateOf } from "./run.js";

const POLL_SECONDS = 3;
const NEAR_PIXELS = 40;
const OPEN = ["running", "queued", "paused"];

export class Thread {
  element = el("div.thread");
  /** The conversation's runs, oldest first. */
  runs = [];
  /** What to keep in view as the thread grows: its "end", the chosen run's "start", or nothing. */
  pinned = null;
  brief = cached((run) => briefTurn(run, this));
  replacedNotice = cached(replacedNotice);

  /** `changed` is called when the chosen run has a new status. */
  constructor(main, first, served, changed) {
    Object.assign(this, { main, served, changed, conversation: first.conversation });
    const { conversation } = this;
    this.box = new AskBox(t`Ask a follow-up`, { conversation }, conversation ?? first.id);
    new ResizeObserver(() => this.scroll()).observe(this.element);
  }

  has(run) {
    return run.conversation !== null && run.conversation === this.conversation;
  }

  async show(run, signal) {
    this.view = new RunView(run, this.served, signal, () => {
      this.changed();
      this.draw();
      // An edit takes the old turns out only once it begins.
      if (run.queued) this.fetchRuns().then(() => this.draw());
    });
    this.edit = null;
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
    const standing = runs.filter((run) => !run.replaced);
    if (runs.some((run) => run.id === view.run.id && run.replaced)) {
      this.edit?.remove();
      return setChildren(this.element, [this.replacedNotice(standing.at(-1)?.id), view.element]);
    }
    const turns = standing.map((run) => (run.id === view.run.id ? view.element : this.brief(run)));
    const status = view.status ?? stateOf(view.run);
    const isOpen = OPEN.includes(status);
    this.edit ||= this.editButton({ ...view.run, status });
    if (this.edit && !this.edit.parentNode) view.element.querySelector(".byline").append(this.edit);
    // Outside a conversation there is no follow-up, but what has been typed must stay in view.
    const isAlone = this.conversation === null;
    const takesText = isOpen ? !view.isWorkflow : !isAlone;
    const hasBox = isServed(view.run, this.served) && (takesText || box.text.value);
    box.aim(isOpen || isAlone ? view.run.id : null, status === "paused");
    setChildren(this.element, [...turns, view.element, hasBox && box.element]);
  }

  editButton(run) {
    if (run.conversation === null || OPEN.includes(run.status)) return null;
    if (!isServed(run, this.served)) return null;
    const edit = button(".link", t`Edit or regenerate`, () =>
      attempt(edit.parentNode, async () => {
        await this.fetchRuns();
        const after = this.runs.slice(this.runs.findIndex(({ id }) => id === run.id) + 1);
        await showEditor(run, after.filter(({ replaced }) => !replaced).length);
      }),
    );
    return edit;
  }

  /** Change a turn's height, and leave what is being read where it is. */
  steadily(change) {
    const { main } = this;
    const { top, bottom } = main.getBoundingClientRect();
    const inView = [...this.element.querySelectorAll(":scope > .run")].filter((turn) => {
      const edges = turn.getBoundingClientRect();
      return edges.bottom > top && edges.top < bottom;
    });
    // Turns load in any order, so one that has just loaded is not yet the one being read.
    if (!inView.includes(this.anchor)) {
      this.anchor = inView.find((turn) => !turn.matches(".loading")) ?? inView[0];
    }
    const { anchor } = this;
    if (!anchor) return change();
    const [place, scrolled] = [anchor.getBoundingClientRect().top, main.scrollTop];
    change();
    const moved = anchor.getBoundingClientRect().top - place;
    if (Math.abs(moved) >= 1) main.scrollBy(0, moved);
    this.top += main.scrollTop - scrolled;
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
      // Nor is it when something above has grown, and the browser makes up for that.
      if (this.pinned === "end" && main.scrollTop > this.top) return;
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

const replacedNotice = (latest) =>
  el(
    "p.notice",
    t`An edit replaced this turn, so it is no longer in its conversation. `,
    latest && el("a.link", { href: link({ run: latest }) }, t`Show the conversation as it stands`),
  );
