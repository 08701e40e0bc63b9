"""The formats in which an agent without tool calling writes its actions and answers.

Every reader falls back on ReAct's, since models mix formats up and the embedded one knows no other.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from gofer.classic.react_input import without_stray_fence
from gofer.classic.react_text import read_react
from gofer.core.errors import OutputParserException
from gofer.core.messages import HumanMessage, Message
from gofer.core.requests import ToolSpec
from gofer.core.text import as_text
from gofer.parsing.coerce import find_tool, normalize_name
from gofer.pipes.actions import AgentAction, AgentFinish, AgentStep

Decision: TypeAlias = AgentAction | AgentFinish
Reader: TypeAlias = Callable[[str, Sequence[ToolSpec], bool], Decision]
"""From a reply, the tools and whether the reply was cut off."""

_JSON_ADVICE = (
    'Write one JSON object with "action" and "action_input". To answer, the action is '
    '"Final Answer".'
)
_SELF_ASK_ADVICE = "Write 'Follow up:' and a question, or 'So the final answer is:' and the answer."
_BLOB = re.compile(r'\{\s*"(?:action|action_input|thought)"\s*:', re.I)
_DECIDED = re.compile(r"Final Answer\W{0,2}[:：]|Action Input\W{0,2}[:：]|最终答案[:：]")
_CLOSING_FENCE = re.compile(r"(\s*```)?")
_TRIES_TO_ACT = re.compile(
    r"""^\W*(action|行动)\W*[:：]|["']action(_input)?["']\s*:""", re.I | re.M
)
_SELF_ASK = re.compile(
    r"^\W*follow[ -]?up\W{0,2}[:：]\**(?P<question>.+)|so the final answer is\W{0,2}[:：]\**",
    re.I | re.M,
)


@dataclass(frozen=True)
class Format:
    read: Reader
    write: Callable[[list[AgentStep]], str | list[Message]]
    """Writes the steps so far, for the prompt's `agent_scratchpad`."""
    stop: str = "\nObservation"
    """Where a model begins to invent the result of its own action."""


def format_log_to_str(
    intermediate_steps: Sequence[AgentStep],
    observation_prefix: str = "Observation: ",
    llm_prefix: str = "Thought: ",
) -> str:
    return "".join(
        f"{action.log}\n{observation_prefix}{result}\n{llm_prefix}"
        for action, result in intermediate_steps
    )


def format_log_to_messages(steps: Sequence[AgentStep], template: str) -> list[Message]:
    messages: list[Message] = []
    for action, result in steps:
        messages += [*action.messages, HumanMessage(template.format(observation=as_text(result)))]
    return messages


def read_json_action(text: str, tools: Sequence[ToolSpec], cut_off: bool = False) -> Decision:
    """Read `{"action": ..., "action_input": ...}`, and keep an input that is an object one."""
    if (start := _BLOB.search(text)) and not _DECIDED.search(text, 0, start.start()):
        with suppress(ValueError, KeyError, RecursionError):
            blob, end = json.JSONDecoder(strict=False).raw_decode(text, start.start())
            name, given = str(blob["action"]), blob["action_input"]
            fence = _CLOSING_FENCE.match(text, end)
            log = text[: fence.end() if fence else end]
            if tool := find_tool(name, [tool.name for tool in tools]):
                given = "" if given is None else given
                return AgentAction(tool, given if isinstance(given, dict) else as_text(given), log)
            if normalize_name(name) == "finalanswer":
                return AgentFinish({"output": given}, log)
    return read_react(text, tools, cut_off, _JSON_ADVICE)


def read_json_or_prose(text: str, tools: Sequence[ToolSpec], cut_off: bool = False) -> Decision:
    """The same, but a reply that does not even try to act is the answer."""
    try:
        return read_json_action(text, tools, cut_off)
    except OutputParserException:
        if cut_off or not text.strip() or _TRIES_TO_ACT.search(text):
            raise
        return AgentFinish({"output": text}, text)


def read_conversational(
    ai_prefix: str, text: str, tools: Sequence[ToolSpec], cut_off: bool = False
) -> Decision:
    """Read ReAct text whose answer follows the assistant's name, as in `AI: Hello`."""
    label = rf"(?:\*\*)?{re.escape(ai_prefix)}(?:\*\*)?[:：](?:\*\*)?"
    answer = re.search(rf"(?<![A-Za-z]){label}", text)
    if answer and not cut_off and not _DECIDED.search(text, 0, answer.start()):
        return AgentFinish({"output": without_stray_fence(text[answer.end() :].strip())}, text)
    advice = f"Write 'Action:' and 'Action Input:', or '{ai_prefix}:' and your reply."
    return read_react(re.sub(f"(?m)^{label}", "Final Answer:", text), tools, cut_off, advice)


def read_self_ask(text: str, tools: Sequence[ToolSpec], cut_off: bool = False) -> Decision:
    found = _SELF_ASK.search(text)
    if found and found["question"] and not (cut_off and found.end() == len(text)):
        return AgentAction(tools[0].name, found["question"].strip(), text[: found.end()])
    if found and not cut_off:
        return AgentFinish({"output": text[found.end() :].strip()}, text)
    return read_react(text, tools, cut_off, _SELF_ASK_ADVICE)


REACT = Format(read_react, format_log_to_str)
JSON = Format(read_json_action, format_log_to_str)
SELF_ASK = Format(
    read_self_ask,
    partial(format_log_to_str, observation_prefix="Intermediate answer: ", llm_prefix=""),
    "\nIntermediate answer:",
)


def json_in_messages(template_tool_response: str) -> Format:
    return Format(
        read_json_action, partial(format_log_to_messages, template=template_tool_response)
    )
