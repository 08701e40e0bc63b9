// The card for one pending call: one that needs a decision, or has run and waits.

import { parse } from "./api.js";
import { attempt, button, el } from "./dom.js";
import { draft, drafted, forget } from "./drafts.js";
import { json, visible, waitText } from "./format.js";
import { guardedButton } from "./guard.js";
import { t } from "./language.js";
import { isWait } from "./ledger.js";

const WORDS = {
  approval: { why: t`needs your approval`, yes: t`Approve`, no: t`Deny` },
  uncertain: { why: t`may have run already`, yes: t`Run it again`, no: t`Skip it` },
  question: { no: t`Do not answer`, commands: "answer|deny" },
  result: { no: t`Stop waiting`, commands: "use|deny" },
  timer: { no: t`Stop waiting`, commands: "use|deny" },
};
const EDITED = t`A hook or a validator changed the edit. The tool will get these arguments.`;
const TWICE = t`Find out whether it took effect. Running it again may do the same thing twice.`;

/** `decide` sends a decision. Without it, the card only shows the call. */
export function decisionCard(runId, call, decide) {
  const { id, tool, args, kind, question, schema, wasEdited } = call;
  const { why = waitText(call), yes, no, commands = "approve|deny|use" } = WORDS[kind];
  const title = el("h2", el("code", tool), ` ${why}`);
  const card = el("fieldset.pending", title);
  const subject = el(
    "div",
    wasEdited && el("p.warning", EDITED),
    kind === "uncertain" && el("p.warning", TWICE),
    question ? el("p.text", visible(question)) : argumentList(args),
    schema && el("p.facts", t`The answer is JSON that fits: `, el("code", json(schema))),
  );
  if (!decide) {
    const command = el("code", `gofer runs ${commands} ID --call ${id}`);
    card.append(subject, el("p", t`Decide in a terminal: `, command));
    return card;
  }

  const draftName = (part) => `${part} ${runId} ${id}`;
  const field = (tag, part, label, more) =>
    drafted(draftName(part), el(tag, { ariaLabel: label, placeholder: label, ...more }));
  const send = (style, label, decision) =>
    guardedButton(style, label, () => attempt(card, () => decide({ call: id, ...decision() })));
  const back = (part) =>
    button("", t`Back`, () => {
      forget(draftName(part));
      show(choosing);
    });

  // Each of these offers only the buttons that act on what it shows.
  function choosing() {
    const reason = field("input", "reason", t`Why not? (optional)`);
    const approve = (style) => yes && send(style, yes, () => ({ verdict: "approve" }));
    const deny = (style) => send(style, no, () => ({ verdict: "deny", reason: reason.value }));
    // What may have run already is safest left alone.
    const choices =
      kind === "uncertain" ? [deny(".primary"), approve("")] : [approve(".primary"), deny("")];
    return [
      subject,
      el("div.buttons", ...choices, reason),
      el(
        "div.links",
        yes && button(".link", t`Edit the arguments`, () => show(editing)),
        button(".link", t`Give the result yourself`, () => show(supplying)),
      ),
    ];
  }

  function answering() {
    const text = field(schema ? "textarea.code" : "textarea", "answer", t`Your answer`);
    const answer = send(".primary", t`Send the answer`, () => {
      if (!text.value.trim()) throw new Error(t`Type the answer first.`);
      return { verdict: "answer", result: schema ? readJson(text.value) : text.value };
    });
    return [subject, text, el("div.buttons", answer, send("", no, () => ({ verdict: "deny" })))];
  }

  function editing() {
    const value = visible(JSON.stringify(args, null, 2));
    const text = field("textarea.code", "args", t`Arguments`, { value, spellcheck: false });
    const decision = () => ({ verdict: "approve", args: readArguments(text.value) });
    const run = send(".primary", t`Run with these arguments`, decision);
    return [text, el("div.buttons", run, back("args"))];
  }

  function supplying() {
    const text = field("textarea", "result", t`The result, for the model to read`);
    const use = send(".primary", t`Use this result`, () => {
      if (!text.value.trim()) throw new Error(t`Type the result first.`);
      return { verdict: "use", result: text.value };
    });
    const note = el("p.facts", isWait(call) ? t`The wait ends.` : t`The tool will not be called.`);
    return [subject, text, note, el("div.buttons", use, back("result"))];
  }

  function show(parts) {
    card.replaceChildren(title, ...parts());
    card.classList.toggle("changing", parts === editing || parts === supplying);
    card.querySelector("textarea")?.focus();
  }

  const has = (part) => draft(draftName(part)) !== null;
  show(question ? answering : has("args") ? editing : has("result") ? supplying : choosing);
  return card;
}

/** Never an excerpt: a person must see the whole of what they approve. */
function argumentList(args) {
  const rows = Object.entries(args).flatMap(([name, value]) => [
    el("dt", visible(name)),
    el("dd", typeof value === "string" ? el("q", visible(value)) : json(value)),
  ]);
  return rows.length ? el("dl.arguments", ...rows) : el("p.facts", t`No arguments`);
}

function readJson(text) {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(t`This is not JSON: ${error.message}`);
  }
}

function readArguments(text) {
  const args = readJson(text);
  if (Object.getPrototypeOf(args ?? 0) === Object.prototype) return args;
  throw new Error(t`Give the arguments as a JSON object, with a name for each.`);
}
