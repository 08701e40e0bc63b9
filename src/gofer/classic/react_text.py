"""From ReAct text to an action or an answer. The first decision counts: the rest is invented."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from gofer.classic.react_input import in_fence, read_content, without_stray_fence
from gofer.classic.react_labels import Label, find_labels
from gofer.core.errors import OutputParserException
from gofer.core.requests import ToolSpec
from gofer.core.text import as_text
from gofer.parsing.coerce import find_tool, normalize_name
from gofer.parsing.lenient_json import read_json
from gofer.parsing.text_arguments import NOTHING, unquote
from gofer.parsing.thinking import split_thinking
from gofer.parsing.written_calls import UnusableCall, calls_in, find_calls
from gofer.pipes.actions import AgentAction, AgentFinish

FORMAT = (
    "To use a tool, write 'Action:' and its name, then on the next line 'Action Input:' and its "
    "input. To answer, write 'Final Answer:' and the answer."
)
NO_ACTION = "Invalid Format: Missing 'Action:' after 'Thought:'"
NO_INPUT = "Invalid Format: Missing 'Action Input:' after 'Action:'"
UNDECIDED = "Invalid Format: Give either one action or one answer"
CUT_OFF = "Your reply was cut off, so nothing ran. Write it again, shorter"

# Nearly every action is written exactly as the prompt asks, and needs none of the care below.
_PLAIN = re.compile(
    r" ?(?:Thought:)?[^:：<`#]*?^Action: (?P<tool>\S++) *+\n"
    r"""Action Input: (?!(?P=tool)\()(?P<input>[\w+-][^\n<:：]*+|"[^\n"]*+"|\{[^\n<]*\})\s*+""",
    re.M,
)
_NO_TOOL = re.compile(r"\W*+(?:$|(?:none|null|n/?a|no (?:action|tool))\b|无\b|无需|不需要)", re.I)
_LAST_WORD = re.compile(r"\nObserv(?:ation:?)?\Z")
_ANSWER_AS_TOOL = ("finalanswer", "finish", "最终答案")
_CALL = re.compile(r"([^(（\[{\n]++)(?!(?<= )\(\w)(?:[(（\[](.*)[)）\]]|(\{.*\}))[`*.。]*+", re.S)
_AROUND_A_NAME = re.compile(
    r"^(?:(?:use|call|the)\b|使用|调用|\s)++|(?:\btool|\bfunction|工具)\W*+$| (?:\(|- ).*", re.I
)


class _Decision(NamedTuple):
    tool: str | None
    """None for an answer."""
    text: str
    end: int


def read_react(
    text: str, tools: Sequence[ToolSpec], cut_off: bool = False, advice: str = FORMAT
) -> AgentAction | AgentFinish:
    """Read a reply, or raise OutputParserException with what the model should be told."""
    by_name = {tool.name: tool for tool in tools}
    if not cut_off and (plain := _PLAIN.fullmatch(text)) and plain["tool"] in by_name:
        return AgentAction(plain["tool"], unquote(plain["input"]), text)
    reply = split_thinking(text)[1]
    labels = find_labels(reply)
    try:
        tool, content, end = _decide(reply, labels, by_name)
        if cut_off and not (labels and labels[-1].start >= end):
            raise OutputParserException(CUT_OFF)
    except OutputParserException as error:
        raise OutputParserException(f"{CUT_OFF if cut_off else error}. {advice}", text) from None
    # The log is replayed to the model, so a closing fence stays in it.
    log = reply[:end] if reply[end:].strip("`*\r\n\t ") else reply
    if tool is None:
        return AgentFinish({"output": content}, log)
    return AgentAction(tool, content, log)


def _decide(text: str, labels: list[Label], tools: dict[str, ToolSpec]) -> _Decision:
    ahead = text[: next((label.start for label in labels if label.kind != "thought"), None)]
    if "{" in ahead or "<" in ahead:
        with suppress(OutputParserException):
            return _unlabelled(ahead, tools)
    for index, label in enumerate(labels):
        if label.kind == "answer":
            return _answer(text, labels[index:], tools)
        if label.kind == "action" and _is_meant(text, labels[index : index + 2], tools):
            return _action(text, labels[index:], tools)
    raise OutputParserException(NO_ACTION)


def _written(text: str, labels: list[Label]) -> str:
    """Return what stands between the first of some labels and the second."""
    return text[labels[0].end : labels[1].start if labels[1:] else None].strip()


def _is_meant(text: str, labels: list[Label], tools: dict[str, ToolSpec]) -> bool:
    """Tell an action from `Action: None`, and from the word in a sentence."""
    following = labels[1].kind if labels[1:] else None
    if labels[0].inline:
        lead = text[max(labels[0].start - 3, 0) : labels[0].start].strip()
        return following == "input" and not (labels[1].inline and lead[-1:].isalnum())
    is_void = following == "action" or _NO_TOOL.match(_written(text, labels))
    return not is_void or _names_a_tool(text, labels, tools)


def _action(text: str, labels: list[Label], tools: dict[str, ToolSpec]) -> _Decision:
    if _is_shown(text, labels):
        raise OutputParserException(UNDECIDED)
    written, end = read_content(text, labels[0], labels[1:])
    if unquote(written).startswith("{"):
        return _unlabelled(written, tools)._replace(end=end)
    name, given = _name_and_input(written, tools)
    at = next((i for i, label in enumerate(labels) if i and label.kind != "thought"), 0)
    has_label = labels[at].kind == "input"
    if has_label:
        labelled, end = read_content(text, labels[at], _endings(text, labels[at + 1 :], tools))
        if labelled.startswith(f"{name}("):  # the whole call once more
            labelled = _name_and_input(labelled, tools)[1] or labelled
        given = given if given and NOTHING.fullmatch(labelled) else labelled
    if name not in tools:
        is_answer = given and normalize_name(name) in _ANSWER_AS_TOOL
        return _Decision(None if is_answer else name, unquote(given), end)
    if not given and _lacks_input(tools[name], written, has_label):
        raise OutputParserException(NO_INPUT)
    return _Decision(name, unquote(given), end)


def _lacks_input(tool: ToolSpec, written: str, has_label: bool) -> bool:
    """Say whether an action that came with no input should have had one."""
    required = tool.parameters.get("required", [])
    if has_label:  # a tool of one nameless string is often one that ignores it
        return required not in ([], ["tool_input"])
    says_more = not find_tool(written, [tool.name])  # which may be meant for an optional argument
    return bool(required or (says_more and tool.parameters.get("properties")))


def _endings(text: str, labels: list[Label], tools: dict[str, ToolSpec]) -> list[Label]:
    """Pick the labels that can end an input. `Action: ring Ada`, in a note, is part of it."""
    pairs = (labels[index : index + 2] for index in range(len(labels)))
    return [
        pair[0]
        for pair in pairs
        if pair[0].kind != "action"
        or pair[-1].kind == "input"
        or _NO_TOOL.match(_written(text, pair))
        or _names_a_tool(text, pair, tools)
    ]


def _names_a_tool(text: str, labels: list[Label], tools: dict[str, ToolSpec]) -> bool:
    return _name_and_input(_written(text, labels), tools)[0] in tools


def _is_shown(text: str, labels: list[Label]) -> bool:
    """An action in a fence may be an example, if another decision follows outside the fence."""
    after = next((later for later in labels[1:] if later.kind not in ("input", "thought")), None)
    if after is None or after.kind == "observation":
        return False
    return in_fence(text, labels[0]) and not in_fence(text, after)


def _name_and_input(written: str, tools: dict[str, ToolSpec]) -> tuple[str, str]:
    """Read what follows `Action:`, which may be a whole call, or a name among other words."""
    line, whole = written.partition("\n")[0].strip(), unquote(written)
    call = _CALL.fullmatch(whole) or _CALL.fullmatch(line)
    if call and line not in tools and (name := find_tool(call[1], [*tools, *_ANSWER_AS_TOOL])):
        given = call[2] or call[3] or ""
        is_signature = name in tools and given in tools[name].parameters.get("properties", ())
        is_several = ")" in given.partition("(")[0]  # `a(1) and b(2)`
        return name, "" if is_signature or is_several else given
    names = (find_tool(words, tools) for words in (line, whole, _AROUND_A_NAME.sub("", line)))
    return next(filter(None, names), line), ""


def _answer(text: str, labels: list[Label], tools: dict[str, ToolSpec]) -> _Decision:
    end = _answer_end(text, labels, tools)
    answer = without_stray_fence(_LAST_WORD.sub("", text[labels[0].end : end].strip()))
    return _Decision(None, answer.removesuffix(labels[0].closing), end)


def _answer_end(text: str, labels: list[Label], tools: dict[str, ToolSpec]) -> int:
    """An answer runs to the end, labels and all, unless the model goes on to play another turn."""
    first_part, fences = _written(text, labels), 0
    if first_part.endswith((":", "：")):  # it introduces an example
        return len(text)
    for index in range(1, len(labels)):
        pair, label = labels[index : index + 2], labels[index]
        fences += text.count("```", labels[index - 1].start, label.start)
        if fences % 2 or label.inline:
            continue
        if [each.kind for each in pair] == ["question", "thought"]:
            return label.start
        if label.kind == "answer" and _written(text, pair) == first_part:
            return labels[1].start
        if label.kind == "answer" or (label.kind == "action" and _names_a_tool(text, pair, tools)):
            raise OutputParserException(UNDECIDED)
    return len(text)


def _unlabelled(text: str, tools: dict[str, ToolSpec]) -> _Decision:
    """Models that were trained on JSON calls or tags fall back on them."""
    calls = []
    with suppress(ValueError):
        calls = calls_in(read_json(text))
    with suppress(UnusableCall):
        calls = calls or find_calls(text, tools)[1]
    if len(calls) != 1:
        raise OutputParserException(NO_ACTION)
    name, given = calls[0].name, calls[0].arguments
    is_answer = name not in tools and normalize_name(name) in _ANSWER_AS_TOOL
    tool = None if is_answer else find_tool(name, tools) or name
    return _Decision(tool, "" if given is None else as_text(given), len(text))
