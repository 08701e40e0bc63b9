// The whole request that a model was sent at one step.

import { get, runPath } from "./api.js";
import { attempt, button, byId, el, excerpt } from "./dom.js";
import { asText, json, plural } from "./format.js";

const ROLES = {
  SystemMessage: "system",
  HumanMessage: "user",
  AIMessage: "assistant",
  ToolMessage: "tool",
};

export function showRequest(id, position) {
  const dialog = byId("request");
  const head = el(
    "header",
    el("h2", "What the model was sent"),
    button("", "Close", () => dialog.close()),
  );
  const body = el("div.body", { tabIndex: 0 });
  dialog.replaceChildren(head, body);
  dialog.onclick = ({ target }) => target === dialog && dialog.close();
  dialog.showModal();
  attempt(body, async () => {
    const request = await get(runPath(id, `/requests/${position}`));
    const { model, messages, tools, tool_choice } = request;
    const facts = [model, plural(messages.length, "message")];
    if (tool_choice !== "auto") facts.push(`tool choice: ${tool_choice}`);
    body.append(
      el("p.facts", facts.join(" · ")),
      folded(plural(tools.length, "tool"), () => tools.map(tool)),
      folded("As JSON", () => [el("pre", json(request))]),
      ...messages.map(message),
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

function message({ $type, name, content, reasoning, tool_calls = [], invalid_tool_calls = [] }) {
  const calls = [...tool_calls, ...invalid_tool_calls];
  return el(
    `section.message.${ROLES[$type]}`,
    el("h3", [ROLES[$type], name].filter(Boolean).join(" · ")),
    reasoning && excerpt("p.reasoning", reasoning),
    content && excerpt("p.text", asText(content)),
    ...calls.map((call) => excerpt("pre", `${call.name} ${json(call.args)}`)),
  );
}
