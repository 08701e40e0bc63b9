"""From ReAct text to an action or an answer. The first decision counts, and the rest is invented."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from gofer.core.actions import AgentAction, AgentFinish
from gofer.core.errors import OutputParserException
from gofer.core.requests import ToolSpec
from gofer.core.text import as_text
from gofer.models.thinking import split_thinking
from gofer.models.written_calls import UnusableCall, calls_in, find_calls
from gofer.planners.react_labels import Label, find_labels, without_leftovers
from gofer.tools.arguments import find_tool
from gofer.tools.fitting import fold
from gofer.tools.inputs import unquote
from gofer.tools.literals import read_json, read_value

FORMAT = (
    "To use a tool, write 'Action:' and its name, then on the next line 'Action Input:' and its "
    "input. To answer, write 'Final Answer:' and the answer."
)
NO_ACTION = "Invalid Format: Missing 'Action:' after 'Thought:'"
NO_INPUT = "Invalid Format: Missing 'Action Input:' after 'Action:'"
UNDECIDED = "Invalid Format: The reply goes on after its 'Final Answer:'. Give one action or answer"
CUT_OFF = "Your reply was cut off, so nothing ran. Write it again, shorter"

_NO_TOOL = re.compile(r"\W*+(?:$|(?:none|null|n/?a|no (?:action|tool))\b|无|不需要)", re.I)
_ANSWER_AS_TOOL = ("finalanswer", "finish", "最终答案")
_CALL = re.compile(r"([^(（\[{\n]++)(?:[(（\[](.*)[)）\]]|(\{.*\}))[`*.。]*+", re.S)
_FENCED = re.compile(r"(`{3,}+)[^`\n]*+\n.*?\n[ \t]*+\1", re.S)
_REMARK = re.compile(r"\s*+(?:[^\W\d_]|[(（])[^\n=]*[.。…!！)）]\s*+")


class _Unreadable(Exception):
    pass


class _Decision(NamedTuple):
    tool: str | None
    """None for an answer."""
    text: str
    end: int


def read_react(
    text: str, tools: Sequence[ToolSpec], cut_off: bool = False
) -> AgentAction | AgentFinish:
    """Read a reply, or raise OutputParserException with what the model should be told."""
    reply = split_thinking(text)[1]
    try:
        tool, content, end = _decide(reply, {tool.name: tool for tool in tools})
        if cut_off and not reply[end:].strip():
            raise _Unreadable(CUT_OFF)
    except _Unreadable as error:
        raise OutputParserException(f"{CUT_OFF if cut_off else error}. {FORMAT}", text) from None
    if tool is None:
        return AgentFinish({"output": content}, reply[:end])
    return AgentAction(tool, content, reply[:end])


def _decide(text: str, tools: dict[str, ToolSpec]) -> _Decision:
    labels = find_labels(text)
    for index, label in enumerate(labels):
        if label.kind == "answer":
            return _answer(text, label, labels[index + 1 :], tools)
        if label.kind != "action":
            continue
        following = labels[index + 1] if index + 1 < len(labels) else None
        written = text[label.end : following.start if following else None].strip()
        if find_tool(written, tools) or not (
            _NO_TOOL.match(written) or (following and following.kind == "action")
        ):
            return _action(text, label, labels[index + 1 :], tools)
    return _unlabelled(text, tools)


def _action(text: str, label: Label, later: list[Label], tools: dict[str, ToolSpec]) -> _Decision:
    written, end = _content(text, label, later)
    if written.lstrip("`json \r\n").startswith("{"):
        return _unlabelled(written, tools)._replace(end=end)
    name, given = _name_and_input(written, tools)
    while len(later) > 1 and later[0].kind == "thought" and later[1].kind == "input":
        later = later[1:]
    if later and later[0].kind == "input":
        labelled, end = _content(text, later[0], later[1:])
        given = labelled or given
    if name not in tools:
        is_answer = given and fold(name) in _ANSWER_AS_TOOL
        return _Decision(None if is_answer else name, unquote(given), end)
    # A tool of one nameless string is often one that ignores it.
    if not given and tools[name].parameters.get("required", []) not in ([], ["tool_input"]):
        raise _Unreadable(NO_INPUT)
    return _Decision(name, unquote(given), end)


def _name_and_input(written: str, tools: dict[str, ToolSpec]) -> tuple[str, str]:
    """Read what follows `Action:`, which may be a whole call, or a name among other words."""
    line = written.partition("\n")[0].strip()
    if name := find_tool(line, tools) or find_tool(unquote(written), tools):
        return name, ""
    if (call := _CALL.fullmatch(unquote(written))) and (
        name := find_tool(call[1], [*tools, *_ANSWER_AS_TOOL])
    ):
        return name, call[2] or call[3] or ""
    bare = re.sub(
        r"(?i)^(?:(?:use|call|the)\b|使用|调用|\s)++|(?:\btool|\bfunction|工具)\W*+$", "", line
    )
    return find_tool(bare, tools) or line, ""


def _content(text: str, label: Label, later: list[Label]) -> tuple[str, int]:
    """Return what follows a label, and where it ends. A label inside its quotes does not end it."""
    start = len(text) - len(text[label.end :].lstrip())
    closed = _closed_at(text, start)
    end = next((other.start for other in later if other.start >= closed), len(text))
    if closed == start and text.count("```", 0, start) % 2:  # the whole reply is in a fence
        end = start + len(text[start:end].partition("\n```")[0])
    rest = without_leftovers(text[max(closed, label.end) if closed > start else label.end : end])
    if closed > start:
        on_new_line = not rest.partition("\n")[0].strip()
        if not rest.strip("`\r\n ") or (on_new_line and _REMARK.fullmatch(rest)):
            rest = ""
        content = text[start:closed] + rest
    else:
        content = rest.lstrip()
    content = content.rstrip()
    end = start + len(content) if content else label.end
    return content.removesuffix(label.closing), end if text[end:].strip() else len(text)


def _closed_at(text: str, start: int) -> int:
    """Find the end of the fence, string or object that opens at `start`, if one does."""
    if fenced := _FENCED.match(text, start):
        return fenced.end()
    if text.startswith(("{", '"', "'", "“"), start):
        with suppress(ValueError):
            end = read_value(text, start)[1]
            if not text[end : end + 1].isalnum():
                return end
    return start


def _answer(text: str, label: Label, later: list[Label], tools: dict[str, ToolSpec]) -> _Decision:
    """An answer runs to the end, unless the model goes on to play another turn."""
    end, fences, seen = len(text), 0, label.end
    for index, other in enumerate(later):
        fences, seen = fences + text.count("```", seen, other.start), other.start
        if index == 0 and text[label.end : other.start].rstrip().endswith((":", "：")):
            break  # it introduces an example
        if fences % 2 or other.inline:
            continue
        following = later[index + 1] if index + 1 < len(later) else None
        content = text[other.end : following.start if following else None].strip()
        if other.kind == "question" and following and following.kind == "thought":
            end = other.start
            break
        if other.kind == "action" and find_tool(content, tools):
            raise _Unreadable(UNDECIDED)
        if other.kind == "answer":
            end = later[0].start
            if content != text[label.end : end].strip():
                raise _Unreadable(UNDECIDED)
            break
    answer = text[label.end : end].strip()
    if text.count("```", 0, label.start) % 2 and answer.count("```") % 2:
        answer = answer.removesuffix("```").rstrip()
    return _Decision(None, answer.removesuffix(label.closing), end)


def _unlabelled(text: str, tools: dict[str, ToolSpec]) -> _Decision:
    """Models that were trained on JSON calls or tags fall back on them."""
    calls = []
    with suppress(ValueError):
        calls = calls_in(read_json(text))
    with suppress(UnusableCall):
        calls = calls or find_calls(text, tools)[1]
    if len(calls) != 1:
        raise _Unreadable(NO_ACTION)
    name, given = calls[0].name, as_text(calls[0].arguments)
    is_answer = name not in tools and fold(name) in _ANSWER_AS_TOOL
    return _Decision(None if is_answer else find_tool(name, tools) or name, given, len(text))
