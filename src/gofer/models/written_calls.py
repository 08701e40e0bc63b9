"""Calls that a model wrote in its text, told apart from text that only shows a call."""

import re
from collections.abc import Collection
from typing import Any

from gofer.models.reply import RawCall
from gofer.tools.arguments import find_tool
from gofer.tools.inputs import unquote
from gofer.tools.literals import read_value

_NAME_KEYS = ("name", "tool", "tool_name", "function", "action", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input", "tool_input")

# The tags and special tokens that chat templates put around calls, and between their parts.
_TAG = (
    r"</?(?:[｜|]DSML[｜|]|\w++:)?(?:tool_calls?|tool_use|function_calls?|function|invoke)>"
    r"|<[|｜](?:tool[_▁](?!output|response)[\w▁]++|python_tag|eo[mt]_id|call|message)[|｜]>"
    r"|<\|(?:start\|>assistant|channel\|>commentary|constrain\|>json)|\[(?:TOOL_CALLS|ARGS)\]"
)
_NAMING_TAG = r"""<function=|<(?:[｜|]DSML[｜|])?(?:invoke|function) name=["']|to=(?=functions\.)"""
_CODE = r"```.*?(?:```|\Z)|`[^`\n]*+`"
_OPENING = re.compile(rf"{_CODE}|(?P<tag>(?!</)(?:{_TAG}|{_NAMING_TAG}))", re.S)
_MARKUP = re.compile(rf"(?:\s|{_TAG}|function(?=<)|```(?:json)?|json(?=<)|[;,])*+")
_NAME = re.compile(rf"""(?:{_NAMING_TAG})?([\w.:-]++)(?:["']?>)?""")
_PARAMETER = re.compile(
    r"""\s*+<(?:[｜|]DSML[｜|])?parameter(?:=| name=)["']?([\w.-]++)[^<>]*+>"""
    r"\n?(.*?)\n?</(?:[｜|]DSML[｜|])?parameter>"
    r"|\s*+<arg_key>([\w.-]++)</arg_key>\s*+<arg_value>(.*?)</arg_value>",
    re.S,
)
_CLOSING = re.compile(r"\s*+(?:</(?!.{0,6}parameter|arg_)|<[|｜]tool.call.end)")
_RESULT = re.compile(r"<[|｜]?(?:tool|function)[_▁](?:response|result|output)|Observation")
_OWN_LINE = re.compile(r"^(?:```\w*+\s*+)?[{\[]", re.M)
_EXAMPLE = re.compile(
    r"\b(?:example|sample|e\.g|looks? like|like this|would|could|you can|format)\b|例|比如|格式",
    re.I,
)

UNREADABLE = "Your reply holds a tool call that cannot be read: {}. Make the call again."
UNCLEAR = (
    "Your reply shows a tool call among other text, so it was not run. To make the call, send it "
    "alone. If it is only an example, say so, and put it in a code fence."
)


class UnusableCall(Exception):
    """The text holds a call that must not run. The message tells the model why."""


def find_calls(text: str, names: Collection[str]) -> tuple[str, list[RawCall]]:
    """Return the text that comes before any calls, and the calls. What follows them is invented."""
    if "<" in text or "[TOOL_CALLS]" in text:
        for opening in _OPENING.finditer(text):
            if opening["tag"]:
                if found := _tagged(text, opening.start(), names):
                    return found
                break
    return _untagged(text, names) or (text, [])


def _tagged(text: str, start: int, names: Collection[str]) -> tuple[str, list[RawCall]] | None:
    before, calls, end = text[:start], list[RawCall](), start
    if _EXAMPLE.search(before.rstrip().rpartition("\n")[2]):
        return None
    try:
        while found := _read_call(text, end, names):
            calls += found[0]
            end = found[1]
    except ValueError as error:
        raise UnusableCall(UNREADABLE.format(error)) from None
    after = text[_past_markup(text, end) :]
    in_sentence = (
        before.rpartition("\n")[2].strip() and after and "\n" not in text[end : -len(after)]
    )
    if in_sentence and not _RESULT.match(after):
        return None
    if not calls:
        raise UnusableCall(UNREADABLE.format("it needs a tool's name and JSON arguments"))
    if before.strip() and after and not _RESULT.match(after):
        raise UnusableCall(UNCLEAR)
    return before.strip(), calls


def _read_call(text: str, at: int, names: Collection[str]) -> tuple[list[RawCall], int] | None:
    """Read a call as JSON, or as a name and then its arguments. Say where it ends."""
    start = _past_markup(text, at)
    if text.startswith(("{", "["), start):
        value, end = read_value(text, start)
        if calls := calls_in(value, tagged=True):
            return calls, end
        raise ValueError('it needs a "name" and "arguments"')
    if not (name := _NAME.match(text, start)):
        return None
    at, arguments = name.end(), {}
    while parameter := _PARAMETER.match(text, at):
        key, value = (group for group in parameter.groups() if group is not None)
        arguments[key], at = value, parameter.end()
    if _CLOSING.match(text, at):
        return [RawCall(name[1], arguments)], at
    if not arguments and text.startswith("{", at := _past_markup(text, at)):
        value, end = read_value(text, at)
        return [RawCall(name[1], value)], end
    if arguments or name.start(1) > start or (name[1] in names and text[at : at + 1] in "(<"):
        raise ValueError("its arguments are not complete JSON")
    return None


def _past_markup(text: str, at: int) -> int:
    markup = _MARKUP.match(text, at)
    return markup.end() if markup else at


def _untagged(text: str, names: Collection[str]) -> tuple[str, list[RawCall]] | None:
    """With no tag to mark it, only a reply that is nothing but calls of real tools is run."""
    if text.rstrip().endswith((")", ")]", "```")):
        code = re.fullmatch(r"\[?([\w.]++)\((.*)\)\]?", unquote(text), re.S)
        if code and find_tool(code[1], names) and re.match(r"\s*+(?:\w++=|$)", code[2]):
            return "", [RawCall(code[1], code[2])]
    if not (opening := _OWN_LINE.search(text)) and not text.lstrip().startswith("{"):
        return None
    before = text[: opening.start()].strip() if opening else ""
    at, calls = opening.end() - 1 if opening else _past_markup(text, 0), list[RawCall]()
    if _EXAMPLE.search(before):
        return None
    while text.startswith(("{", "["), at):
        try:
            value, end = read_value(text, at)
        except ValueError as error:
            begun = re.match(r"""[\[{\s]*+"name":\s*+"([^"]*+)",\s*+"(\w++)""", text[at:])
            if begun and begun[1] in names and begun[2] in _ARGUMENT_KEYS:
                raise UnusableCall(UNREADABLE.format(error)) from None
            return None
        found = calls_in(value)
        if not found:
            return None
        calls += found
        at = _past_markup(text, end)
    if not any(find_tool(call.name, names) for call in calls):
        return None
    if at < len(text) and (before or _EXAMPLE.search(text, at)):
        return None
    if before or at < len(text):
        raise UnusableCall(UNCLEAR)
    return "", calls


def calls_in(value: Any, tagged: bool = False) -> list[RawCall]:
    """Return the calls that some JSON spells out, or none if it holds anything else."""
    match value:
        case list():
            each = [calls_in(item, tagged) for item in value]
            return [call for calls in each for call in calls] if all(each) else []
        case {"tool_calls": inner} | {"function_call": inner} | {"function": dict(inner)}:
            return calls_in(inner, tagged)
        case dict():
            rest = {
                key: item for key, item in value.items() if key not in ("id", "type", "thought")
            }
            name = next((rest.pop(key) for key in _NAME_KEYS if key in rest), None)
            if isinstance(name, str) and len(rest) == 1 and min(rest) in _ARGUMENT_KEYS:
                return [RawCall(name, rest[min(rest)])]
            if isinstance(name, str) and tagged:
                return [RawCall(name, rest)]
    return []
