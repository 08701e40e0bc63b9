// The decisions that this tab has sent for a run, held against those that were taken.

import { parse } from "./api.js";
import { draft, keep } from "./drafts.js";
import { t } from "./language.js";
import { isWait } from "./ledger.js";

const DECIDED_ELSEWHERE = {
  approve: (tool) => t`Someone else approved ${tool}.`,
  deny: (tool) => t`Someone else denied ${tool}.`,
  use: (tool) => t`Someone else gave the result of ${tool}.`,
  answer: (tool) => t`Someone else answered ${tool}.`,
};

const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export class Races {
  /** The ids of the pending calls that this tab has shown. */
  shown = new Set();

  constructor(runId) {
    this.name = `decisions of ${runId}`;
    /** Each with its `fate`: "stored", "refused" or, if no response came, "unknown". */
    this.sent = parse(draft(this.name) ?? "[]");
  }

  /** Note the decisions that `posting` sends, and what comes of it. They outlast a reload. */
  async note(decisions, posting) {
    const sent = decisions.map((decision) => ({ ...decision, fate: "unknown" }));
    const mark = (fate) => sent.forEach((each) => (each.fate = fate));
    const save = () => keep(this.name, JSON.stringify(this.sent));
    this.sent.push(...sent);
    save();
    mark("stored"); // its event may come before its response
    try {
      await posting;
    } catch (error) {
      mark(error.status < 500 ? "refused" : "unknown");
      throw error;
    } finally {
      save();
    }
  }

  /** A notice for each of the ledger's decisions that the person here did not expect. */
  *lost(decisions) {
    for (const [id, { tool, kind, verdict, args, result }] of decisions) {
      const tries = this.sent.filter(({ call }) => call === id);
      const alike = tries.filter(
        (mine) => mine.fate !== "refused" && mine.verdict === verdict && isSame(mine.args, args),
      );
      // A hook may change a result, so only the lack of a response leaves room for doubt.
      if (alike.some((mine) => mine.fate === "stored" || isSame(mine.result, result))) continue;
      const late = t`Your decision came too late, and was not used.`;
      const yours = tries.at(-1)?.args ? t`Your edit was not used.` : tries.length ? late : "";
      // A reply or the clock ends a wait with the same verdicts that a person gives.
      const isByPerson = verdict === "answer" || !isWait({ kind });
      const theirs = args ? t`Someone else edited and approved ${tool}.` : null;
      if (alike.length) yield t`${tool} got something other than what you sent.`;
      else if (!isByPerson && yours) yield `${t`The wait of ${tool} had ended.`} ${yours}`;
      else if (isByPerson && (yours || this.shown.has(id))) {
        yield `${theirs ?? DECIDED_ELSEWHERE[verdict](tool)} ${yours}`;
      }
    }
  }
}
