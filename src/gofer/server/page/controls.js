// What a person can do with a run as it stands.

import { post, runPath } from "./api.js";
import { CancelDialog } from "./cancel.js";
import { decisionCard } from "./decision.js";
import { attempt, byId, cached, el, setChildren } from "./dom.js";
import { guardedButton, rest } from "./guard.js";
import { t } from "./language.js";
import { isWait } from "./ledger.js";
import { Races } from "./races.js";

export class Controls {
  element = el("footer");
  buttons = el("div.buttons");
  actions = el("div", this.buttons);
  later = el("p.facts", t`You can decide once the run has paused again.`);
  cancelling = null;

  /** `canAct` says whether this server has the run's agent. `acted` is called after each act. */
  constructor(id, ledger, canAct, acted) {
    Object.assign(this, { id, ledger, canAct, acted, races: new Races(id) });
  }

  card = cached((call) => decisionCard(this.id, call, this.canAct && ((one) => this.decide(one))));
  notice = cached((text) => el("p.notice", { role: "status" }, text));
  action = cached((style, label, method, ...values) =>
    guardedButton(style, label, () => attempt(this.actions, () => this[method](...values))),
  );

  /** `limit` names a limit at which a resumed run would only stop again, and `refused` such a step. */
  draw(status, limit, refused) {
    const waiting = [...this.ledger.waiting.values()];
    for (const { id } of waiting) this.races.shown.add(id);
    const cards = waiting.map((call) => this.card(call));
    // While an approved call runs, the others stay in view, with whatever is typed in them.
    for (const choice of cards.flatMap((card) => [...card.querySelectorAll(".guarded")])) {
      choice.disabled = status !== "paused";
    }
    if (status !== this.status) this.actions.querySelector(".problem")?.remove();
    this.status = status;

    const { isOver } = this.ledger;
    const canAct = this.canAct && !isOver;
    const isAsking = status === "paused" && waiting.length > 0;
    const isIdle = status !== "running" && status !== "queued";
    const undecided = waiting.filter((call) => !isWait(call));
    const ids = undecided.map(({ id }) => id);
    // One click must not repeat calls that may have run already.
    const isRoutine = ids.length > 1 && undecided.every(({ kind }) => kind === "approval");
    const buttons = [
      isAsking && isRoutine && this.action(".all", t`Approve all ${ids.length}`, "approve", ids),
      isIdle && !isAsking && !limit && !refused && this.action(".primary", t`Resume`, "resume"),
      this.action(".quiet", t`Cancel the run`, "confirmCancel"),
    ];
    const advice = this.advice(status, limit, refused);
    const notices = [...this.races.lost(this.ledger.decisions), advice];
    const parts = [
      ...notices.filter(Boolean).map((text) => this.notice(text)),
      ...cards,
      canAct && cards.length > 0 && !isIdle && this.later,
      canAct && this.actions,
    ];

    const hadFocus = this.element.contains(document.activeElement);
    const changes = [setChildren(this.buttons, buttons), setChildren(this.element, parts)];
    if (changes.includes(true)) rest();
    this.cancelling?.draw();
    if (hadFocus && !this.element.contains(document.activeElement)) {
      byId("main").focus({ preventScroll: true });
    }
  }

  advice(status, limit, refused) {
    if (this.ledger.isOver) return null;
    if (status === "queued") return t`It waits for a server or a worker to take it up.`;
    if (status === "interrupted") {
      const how = this.canAct ? "" : t`To go on: gofer runs resume ${this.id}`;
      return `${t`The process that was running this has stopped.`} ${how}`;
    }
    if (refused) {
      const why = t`A resume would not try ${refused} again. Only a new run can.`;
      return `${why} ${t`If the workflow can now do without it: gofer runs resume ${this.id}`}`;
    }
    if (!limit) return null;
    const command = `gofer runs resume ${this.id} --${limit.replaceAll("_", "-")} N`;
    return t`To go on, serve the agent with a higher ${limit}, or run: ${command}`;
  }

  decide(...decisions) {
    return this.races.note(decisions, this.send("resume", { decisions }));
  }

  /** Each call is named, so as to approve none that has come up since they were drawn. */
  approve(ids) {
    return this.decide(...ids.map((call) => ({ call, verdict: "approve" })));
  }

  resume() {
    return this.send("resume");
  }

  async confirmCancel() {
    this.cancelling = new CancelDialog(this.id, this.ledger);
    if (await this.cancelling.confirmed) await this.send("cancel");
  }

  send(verb, body) {
    return post(runPath(this.id, `/${verb}`), body).finally(this.acted);
  }
}
