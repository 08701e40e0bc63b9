// The whole request that a model was sent at one step.

import { get, runPath } from "./api.js";
import { attempt, button, el, excerpt, showDialog } from "./dom.js";
import { fileList } from "./files.js";
import { asText, facts, json } from "./format.js";
import { t } from "./language.js";

const ROLES = {
  SystemMessage: "system",
  HumanMessage: "user",
  AIMessage: "assistant",
  ToolMessage: "tool",
};

const NOTES = {
  output_schema: t`output_schema goes as the provider's response format, where that can be enforced.`,
  react: t`The tools are described in the messages, and are not sent apart.`,
};

/** `asked` is the model that the timeline names. */
export function showRequest(id, position, asked) {
  const body = el("div.body", { tabIndex: 0 });
  const close = button(".close", t`Close`, () => dialog.close());
  const dialog = showDialog(".request", t`What the model was sent`, close, body);
  dialog.addEventListener("mousedown", ({ target, detail }) => {
    // The backdrop closes it, though not with the second half of the double click that opened it.
    if (target === dialog && detail === 1) dialog.close();
  });
  addEventListener("hashchange", () => dialog.close(), { once: true });
  attempt(body, async () => {
    const request = await get(runPath(id, `/requests/${position}`));
    const { model, messages, tools, tool_choice, options, not_kept, left_out } = request;
    const settings = Object.entries({ tool_choice, ...options });
    const notes = [
      asked !== model && t`It went on to ${asked}, whose own options were not stored.`,
      not_kept.length &&
        t`Also sent, but not stored, as a key could be in them: ${not_kept.join(", ")}`,
      left_out?.length && t`Left out, as the server does not take them: ${left_out.join(", ")}`,
      left_out?.includes("tools") && NOTES.react,
      !left_out && t`With no reply, it is not known whether an option had to be left out.`,
      ...Object.keys(options).map((name) => NOTES[name]),
      t`This is the request before it was fitted to the provider's format and limits.`,
    ];
    body.append(
      el("p.facts", facts(model, t`${messages.length} message(s)`)),
      el("ul.chips", ...settings.map(([name, value]) => el("li", `${name}: ${asText(value)}`))),
      ...notes.filter(Boolean).map((note) => el("p.facts", note)),
      folded(t`${tools.length} tool(s)`, () => tools.map(tool)),
      folded(t`As JSON`, () => [el("pre", json(request))]),
      ...messages.map((each) => message(id, each)),
    );
  });
}

function folded(summary, contents) {
  const details = el("details", el("summary", summary));
  details.addEventListener("toggle", () => details.append(...contents()), { once: true });
  return details;
}

const tool = ({ name, description, parameters }) =>
  el("section.message", el("h3", name), el("p.text", description), el("pre", json(parameters)));

function message(runId, { $type, name, content, reasoning, files, ...rest }) {
  const { tool_calls = [], invalid_tool_calls = [] } = rest;
  const calls = [...tool_calls, ...invalid_tool_calls];
  return el(
    `section.message.${ROLES[$type]}`,
    el("h3", facts(ROLES[$type], name)),
    reasoning && excerpt("p.reasoning", reasoning),
    content && excerpt("p.text", asText(content)),
    fileList(runId, files),
    ...calls.map((call) => excerpt("pre", `${call.name} ${json(call.args)}`)),
  );
}
