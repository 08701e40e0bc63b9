// What a person can do with a run as it stands.

import { post, runPath } from "./api.js";
import { askBox } from "./ask.js";
import { attempt, button, el } from "./dom.js";
import { json } from "./format.js";

const WORDS = {
  approval: { why: "needs your approval", yes: "Approve", no: "Deny" },
  uncertain: { why: "was interrupted, and may have run", yes: "Run it again", no: "Skip it" },
};

export function controls(run, served, changed) {
  const ours = served.agent !== null && [served.agent, ""].includes(run.agent);
  const act = (label, style, verb, body = () => ({})) =>
    button(style, label, ({ target }) =>
      attempt(target.parentElement, async () => {
        await post(runPath(run.id, `/${verb}`), body());
        changed();
      }),
    );

  function question({ id, tool, args, kind }) {
    const { why, yes, no } = WORDS[kind];
    const reason = el("input", { placeholder: "Why not? (optional)", ariaLabel: "Why not" });
    const choices = el(
      "div.buttons",
      act(yes, ".primary", "approve", () => ({ call: id })),
      act(no, "", "deny", () => ({ call: id, reason: reason.value })),
      reason,
    );
    const elsewhere = el("p", "Decide with ", el("code", "gofer runs approve|deny"));
    // Never an excerpt: a person must see the whole of what they approve.
    return el(
      "section.pending",
      el("h2", el("code", tool), ` ${why}`),
      el("pre", json(args)),
      ours ? choices : elsewhere,
    );
  }

  const { pending = [] } = run;
  const parts = pending.map(question);
  if (!ours) return parts;
  const over = run.status === "finished" || run.reason === "cancelled";
  if (over) return run.conversation ? [askBox("Ask a follow-up", run.conversation)] : [];
  const waiting = pending.length;
  const rest = el(
    "div.buttons",
    waiting > 1 && act(`Approve all ${waiting}`, "", "resume", () => approvals(pending)),
    run.status !== "running" && !waiting && act("Resume", ".primary", "resume"),
    act("Cancel the run", ".quiet", "cancel"),
  );
  return [...parts, rest];
}

/** Name each call, so as to approve none that has come up since the page was drawn. */
const approvals = (pending) => ({
  decisions: pending.map(({ id }) => ({ call: id, verdict: "approve" })),
});
