"""From a tool's input as one piece of text, as ReAct gives it, to its arguments by name."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from gofer.core.requests import ToolSpec
from gofer.parsing.coerce import accepting, find_tool, fit, normalize_name
from gofer.parsing.lenient_json import read_call_arguments, read_json

_QUOTES = {'"""': '"""', "'''": "'''", '"': '"', "'": "'", "“": "”", "‘": "’", "「": "」"}
_FENCE = re.compile(
    r"(`{3,9}+|~{3,9}+)(?:[\w+#-]*+[ \t\r]*+\n|json(?=[{\[])|(?:json|sql|py) ++)?+(.*)\1", re.S
)
_FENCE_LEFTOVER = re.compile(r"\Ajson[ \r]*+\n(?=[{\[])")  # its language, without the backticks
# The first inner quote of `"say "hi""` or `'it's'` ends no string. That of `'a' + 'b'` does.
_INNER_QUOTE = re.compile(r"""(?<=[ {(=])["'`]\w|(?<=[a-z])['’][a-z]""")
NOTHING = re.compile(r"[(\[（]?(?:none|null|n/?a|no (?:input|arg).*|-|无|空)?[)\]）.。]?", re.I)
_FIRST_KEY = re.compile(r"""[{(]*+\s*+(?:- )?\\?["'“]?(\w++)\\?["'”]?\s*+([=:＝：])(?!=)""")
_ONE_KEYWORD = re.compile(r"""\w{2,}+=(?:"[^"]*+"|'[^']*+')""")
_ONE_IN_BRACKETS = re.compile(r"""[\[({]\s*+(?:"[^"]*+"|'[^']*+')\s*+[\])}]""")
_WRAPPERS = {"arguments", "args", "parameters", "params", "input", "kwargs", "properties"}
_WRAPPERS |= {"action_input", "tool_input"}
_NAMING = {"name", "tool", "action", "function"}
_KINDS_OF_CALL = ("function", "function_call", "tool", "tool_call", "tool_use", "object")


def unquote(text: str) -> str:
    """Remove the Markdown and then the quotes around the whole of a text, and keep all inside."""
    text = _FENCE_LEFTOVER.sub("", text.strip())
    if (fence := _FENCE.fullmatch(text)) and f"\n{fence[1]}" not in fence[2]:
        indent = re.search(r"\n( *+)\Z", fence[2])  # a fence that is indented indents its lines too
        code = re.sub(f"(?m)^{indent[1]}", "", fence[2]) if indent else fence[2]
        text = code.lstrip("\r\n").rstrip()
        if "\n" in text:
            return text
    return _inside(_inside(text, {"`": "`"}), _QUOTES)


def _inside(text: str, quotes: dict[str, str]) -> str:
    for opening, closing in quotes.items():
        if text.startswith(opening) and text[len(opening) :].endswith(closing):
            inside = text[len(opening) : -len(closing)]
            if opening == '"' and re.search(r'\\["u]', inside):  # written as JSON, escapes and all
                with suppress(ValueError):
                    return str(json.loads(text, strict=False))
            if closing not in inside or _INNER_QUOTE.match(inside, inside.index(closing)):
                return inside
    return text


def by_name(given: dict[str, Any], tool: ToolSpec) -> dict[str, Any]:
    """Take arguments out of any wrapper, and spell their names as the tool does."""
    properties = tool.parameters.get("properties", {})
    if given.keys() <= properties.keys():
        return given
    strangers = given.keys() - _labels(given, tool.name)
    if len(strangers) == 1 and strangers <= _WRAPPERS and not strangers & properties.keys():
        inner = fit(given[strangers.pop()], {"type": "object"}, {})
        outer = given.keys() & properties.keys()  # an `id` beside the wrapper may be an argument
        if isinstance(inner, dict) and outer <= inner.keys() <= properties.keys():
            return inner
    unused = {normalize_name(name): name for name in properties if name not in given}
    return {k if k in properties else unused.pop(normalize_name(k), k): v for k, v in given.items()}


def _labels(given: dict[str, Any], name: str) -> set[str]:
    """Pick the keys that only say which call this is. `"action": "delete"` says more than that."""
    labels = {key for key in given.keys() & _NAMING if find_tool(str(given[key]), [name])}
    if given.get("type") in _KINDS_OF_CALL:
        labels.add("type")
    return labels | {"id"} if labels else labels


def read_input(text: str, tool: ToolSpec) -> dict[str, Any]:
    """Read text as arguments if it names the tool's own, and else as the main argument's value.

    Raise ValueError if it is neither.
    """
    schema = tool.parameters
    properties, required = schema.get("properties", {}), schema.get("required", [])
    if not required and NOTHING.fullmatch(text):
        return {}
    if not required and not properties:  # it takes nothing, or its schema does not say what
        if not text.startswith("{"):
            raise ValueError("the tool takes no input")
        return dict(read_json(text))
    main = next(iter(required or properties))
    first = _FIRST_KEY.match(text)
    is_named = first is not None and normalize_name(first[1]) in map(normalize_name, properties)
    if text.startswith("{"):
        try:
            given = read_json(text)
        except ValueError:
            if is_named or len(required) > 1:
                raise
        else:
            if isinstance(given, dict) and not _is_value(given, main, tool):
                return given
    elif (given := _listed(text, tool)) is not None:
        return given
    elif first and is_named and (len(properties) > 1 or "\n" not in text):
        given = _unquoted_pairs(text, first[2], tool)
        if main in given or len(required) != 1:
            return given
    elif len(properties) > 1 and _names_one_later(text, properties):
        return _unquoted_pairs(f"{main}={text}", "=", tool)
    elif main != "tool_input" and _ONE_KEYWORD.fullmatch(text):
        raise ValueError(f"the tool has no argument {text.partition('=')[0]!r}")
    if len(required) > 1:
        raise ValueError("it is one value, and the tool takes several")
    value = fit(text, properties.get(main), schema)
    if value == text and _ONE_IN_BRACKETS.fullmatch(text) and not _parses_json(tool, main):
        raise ValueError("it is not clear whether the brackets are part of the value")
    return {main: value}


def _parses_json(tool: ToolSpec, main: str) -> bool:
    return main == "tool_input" or "json" in tool.description.lower()


def _is_value(given: dict[str, Any], main: str, tool: ToolSpec) -> bool:
    """Say whether an object is the main argument's value, as for a tool that parses JSON itself."""
    schema = tool.parameters
    properties = schema.get("properties", {})
    named = by_name(given, tool).keys()
    if len(schema.get("required", ())) > 1 or named & properties.keys():
        return False
    if _parses_json(tool, main):
        return True
    # `{"q": "tea"}` for `query` may as well be a wrong name as a value.
    is_misnamed = any(isinstance(value, str) for value in given.values())
    return bool(given) and (not is_misnamed or bool(accepting(given, properties.get(main), schema)))


def _names_one_later(text: str, names: Collection[str]) -> bool:
    """Spot `green tea, limit=2`, but not `find("tea", limit=2)`, which is one piece of code."""
    is_code = "(" in text or "\n" in text
    return not is_code and any(name in names for name in re.findall(r", ?(\w++)=(?!=)", text))


def _listed(text: str, tool: ToolSpec) -> dict[str, Any] | None:
    """Read `"tea", limit=2`, if that is what it is."""
    schema = tool.parameters
    properties = schema.get("properties", {})
    try:
        values, named = read_call_arguments(text[1:-1] if text[:1] + text[-1:] == "()" else text)
    except ValueError:
        return None
    placed, named = dict(zip(properties, values, strict=False)), by_name(named, tool)
    fits = all(accepting(value, properties[name], schema) for name, value in placed.items())
    if not fits or len(placed) < len(values) or placed.keys() & named.keys():
        return None
    return placed | named if len(placed) > 1 or named.keys() & properties.keys() else None


def _unquoted_pairs(text: str, sign: str, tool: ToolSpec) -> dict[str, Any]:
    """Read `query=green tea, limit=2`, or the same with colons or on several lines."""
    schema = tool.parameters
    names = "|".join(map(re.escape, schema["properties"]))
    start = rf"(?:^|[,，;&\n]|(?<!\s)[ ](?=(?:{names})=))[ \t]*+(?:- )?"
    head, *parts = re.split(rf"{start}(\w++)[ \t]*+{sign}", text)
    pairs = dict(zip(parts[::2], (part.strip() for part in parts[1::2]), strict=True))
    given = {key: unquote(value) for key, value in pairs.items()}
    is_open = any(v[:1] in ("", *"|>`", *_QUOTES) and given[k] == v for k, v in pairs.items())
    given = by_name(given, tool)
    if head or is_open or len(given) * 2 < len(parts) or given.keys() - schema["properties"].keys():
        raise ValueError("it is not clear where each value ends")
    return dict(fit(given, schema, schema))
