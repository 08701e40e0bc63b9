// What a person can do with a run as it stands.

import { post, runPath } from "./api.js";
import { decisionCard } from "./decision.js";
import { attempt, button, byId, cached, el, setChildren, showDialog } from "./dom.js";
import { guardedButton, rest } from "./guard.js";
import { t } from "./language.js";
import { isWait } from "./ledger.js";

const DECIDED_ELSEWHERE = {
  approve: (tool) => t`Someone else approved ${tool}.`,
  deny: (tool) => t`Someone else denied ${tool}.`,
  use: (tool) => t`Someone else gave the result of ${tool}.`,
  answer: (tool) => t`Someone else answered ${tool}.`,
};

export class Controls {
  element = el("footer");
  buttons = el("div.buttons");
  actions = el("div", this.buttons);
  /** Each call that this tab has shown, by its pending id, with what this tab made of it. */
  shown = new Map();

  /** `canAct` says whether this server has the run's agent. `acted` is called after each act. */
  constructor(id, ledger, canAct, acted) {
    Object.assign(this, { id, ledger, canAct, acted });
  }

  card = cached((call) => decisionCard(this.id, call, this.canAct && ((one) => this.decide(one))));
  notice = cached((text) => el("p.notice", { role: "status" }, text));
  action = cached((style, label, method, ...values) =>
    guardedButton(style, label, () => attempt(this.actions, () => this[method](...values))),
  );

  /** `limit` names a limit at which a resumed run would only stop again. */
  draw(status, limit) {
    const waiting = [...this.ledger.waiting.values()];
    for (const { id, tool, kind } of waiting) {
      if (!this.shown.has(id)) this.shown.set(id, { tool, kind, tried: false, sent: [] });
    }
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
      isIdle && !isAsking && !limit && this.action(".primary", t`Resume`, "resume"),
      this.action(".quiet", t`Cancel the run`, "confirmCancel"),
    ];
    const notices = [...this.lostRaces(), !isOver && this.advice(status, limit)].filter(Boolean);
    const parts = [...notices.map((text) => this.notice(text)), ...cards, canAct && this.actions];

    const hadFocus = this.element.contains(document.activeElement);
    const changes = [setChildren(this.buttons, buttons), setChildren(this.element, parts)];
    if (changes.includes(true)) rest();
    if (hadFocus && !this.element.contains(document.activeElement)) {
      byId("main").focus({ preventScroll: true });
    }
  }

  advice(status, limit) {
    if (status === "queued") return t`It waits for a server or a worker to take it up.`;
    if (status === "interrupted") {
      const how = this.canAct ? "" : t`To go on: gofer runs resume ${this.id}`;
      return `${t`The process that was running this has stopped.`} ${how}`;
    }
    if (!limit) return null;
    const command = `gofer runs resume ${this.id} --${limit.replaceAll("_", "-")} N`;
    return t`To go on, serve the agent with a higher ${limit}, or run: ${command}`;
  }

  *lostRaces() {
    for (const [id, { tool, kind, tried, sent }] of this.shown) {
      const verdict = this.ledger.verdicts.get(id);
      if (!verdict || sent.includes(verdict)) continue;
      const yours = tried ? t`Your decision came too late, and was not used.` : "";
      // A reply or the clock ends a wait with the same verdicts that a person gives.
      const isByPerson = verdict === "answer" || !isWait({ kind });
      if (isByPerson) yield `${DECIDED_ELSEWHERE[verdict](tool)} ${yours}`;
      else if (tried) yield `${t`The wait of ${tool} had ended.`} ${yours}`;
    }
  }

  async decide(...decisions) {
    for (const { call, verdict } of decisions) {
      this.shown.get(call).tried = true;
      this.shown.get(call).sent.push(verdict);
    }
    await this.send("resume", { decisions }).catch((error) => {
      // Only a refusal shows that it was not stored.
      if (error.status < 500) for (const { call } of decisions) this.shown.get(call).sent.pop();
      throw error;
    });
  }

  /** Each call is named, so as to approve none that has come up since they were drawn. */
  approve(ids) {
    return this.decide(...ids.map((call) => ({ call, verdict: "approve" })));
  }

  resume() {
    return this.send("resume");
  }

  async confirmCancel() {
    const tools = [...new Set(this.ledger.inFlight.values())].join(", ");
    const dialog = showDialog(
      ".small",
      t`Cancel this run?`,
      el("p", t`It cannot be resumed, and what its tools have done is not undone.`),
      tools && el("p.warning", t`${tools} has been called, and may still take effect.`),
      el(
        "div.buttons",
        button("", t`Keep the run`, () => dialog.close()),
        guardedButton(".danger", t`Cancel it`, () => dialog.close("yes")),
      ),
    );
    await new Promise((resolve) => dialog.addEventListener("close", resolve));
    if (dialog.returnValue === "yes") await this.send("cancel");
  }

  send(verb, body) {
    return post(runPath(this.id, `/${verb}`), body).finally(this.acted);
  }
}
