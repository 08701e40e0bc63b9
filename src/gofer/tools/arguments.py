"""From the name and the input that a model wrote to a tool and arguments that it can take."""

import math
import re
from typing import Any, Protocol

from pydantic import ValidationError

from gofer.core.errors import ArgumentError
from gofer.core.frozen import thaw
from gofer.core.requests import ToolSpec
from gofer.core.text import as_text, shorten
from gofer.parsing.coerce import Schema, accepting, choices, fit, keep_digits, map_leaves
from gofer.parsing.text_arguments import by_name, read_input
from gofer.tools.strays import find_strays

MAX_FAULTS = 10

_NUMERIC = re.compile(
    r"\s*+[-+]?(?:nan|inf(?:inity)?|(?:\d++(?:_\d++)*+\.?\d*+|\.\d++)(?:e[-+]?\d++)?)\s*+", re.I
)
_COMPACT_DATE = re.compile(r"([12]\d{3})(0[1-9]|1[0-2])([0-3]\d)")
_FORMATS = {"date": "YYYY-MM-DD", "date-time": "YYYY-MM-DDThh:mm:ss", "time": "hh:mm:ss"}
_FILLERS = {"", "_", "no_input"}
"""With an empty value, these stand for no arguments: from some models, and in classic's tools."""


class Signature(Protocol):
    """As much of a `Tool` as it takes to read its arguments."""

    name: str
    args_schema: Any

    @property
    def args(self) -> dict[str, Any]: ...
    @property
    def spec(self) -> ToolSpec: ...
    def validate(self, args: dict[str, Any]) -> dict[str, Any]: ...


def read_arguments(
    tool: Signature, tool_input: str | dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a call's arguments as JSON, and as the tool's own types, or raise ArgumentError."""
    schema = tool.spec.parameters
    if isinstance(tool_input, str):
        try:
            tool_input = keep_digits(read_input(tool_input, tool.spec), schema)
        except ValueError as error:
            raise _refusal(tool, [f"The input cannot be read: {error}"]) from None
    given = tool_input if tool_input.keys() <= tool.args.keys() else _renamed(tool, tool_input)
    if isinstance(tool.args_schema, dict):  # whoever serves the tool checks the values
        if missing := [name for name in schema.get("required", ()) if name not in given]:
            faults = [f"{name}: Field required" for name in missing]
            raise _refusal(tool, _strays(tool, given) + faults)
        given = fit(given, schema, schema)
    try:
        given, validated = _validated(tool, given)
    except ValidationError:
        given = fit(given, schema, schema)
        try:
            given, validated = _validated(tool, given)
        except ValidationError as error:
            raise _refusal(tool, _strays(tool, given) + _faults(error)) from error
    # Without `append=True` or `cwd="build"`, it would be another call than the one that was meant.
    if strays := _strays(tool, given):
        raise _refusal(tool, strays)
    return given, validated


def _strays(tool: Signature, given: dict[str, Any]) -> list[str]:
    paths = find_strays(given, tool.args_schema, tool.spec.parameters)
    return [f"{shorten(path, 80)}: No such argument" for path in paths]


def _validated(tool: Signature, given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    def checked(value: Any, allowed: list[Schema], path: str) -> Any:
        if isinstance(tool.args_schema, dict) and isinstance(value, str):
            return value  # it goes to the tool's server as it is
        if _moment_format(value, allowed):
            value = _with_dashes(value)
        if advice := _misreading(value, allowed):
            raise _refusal(tool, [f"{shorten(path, 80)}: {advice} (got {_shown(value)})"])
        return value

    if not all(_is_plain(value, tool.args.get(name)) for name, value in given.items()):
        schema = tool.spec.parameters
        given = map_leaves(checked, given, [schema], schema)
    return given, tool.validate(thaw(given))  # a copy, which the tool may change


def _is_plain(value: Any, schema: Any) -> bool:
    """Words, and a whole number where a number is wanted, can be read in only one way."""
    if type(value) is int and isinstance(schema, dict):
        return schema.get("type") in ("integer", "number") and "format" not in schema
    return isinstance(value, str) and not _NUMERIC.fullmatch(value)


def _moment_format(value: Any, allowed: list[Schema]) -> str | None:
    """Give the form to write, if pydantic would read this value as a date or a time."""
    formats = []
    for choice in allowed:
        if choice.get("format") in _FORMATS:
            formats.append(_FORMATS[choice["format"]])
        elif accepting(value, choice, {}):
            return None
    return formats[0] if formats else None


def _with_dashes(value: Any) -> Any:
    """20240102 is a day, though pydantic would count it as seconds from 1970."""
    day = type(value) in (str, int) and _COMPACT_DATE.fullmatch(str(value))
    return "-".join(day.groups()) if day else value


def _misreading(value: Any, allowed: list[Schema]) -> str | None:
    """Say what is wrong with a value that pydantic would turn into one that nobody meant."""
    types = {choice.get("type") for choice in allowed}
    is_numeric_text = isinstance(value, str) and _NUMERIC.fullmatch(value)
    if isinstance(value, bool):
        is_number = types & {"integer", "number"} and not types & {"boolean", None}
        return "Input should be a number" if is_number else None
    if not (is_numeric_text or isinstance(value, int | float)):
        return None
    if form := _moment_format(value, allowed):
        return f"Input should be written as {form}"
    # NaN fails every comparison, so it would pass a limit such as `amount > 100`.
    is_read_as_float = is_numeric_text and "number" in types and not types & {"string", None}
    if (isinstance(value, float) or is_read_as_float) and not math.isfinite(float(value)):
        return "Input should be a finite number"
    # Where a provider sends the arguments as parsed JSON, a long number has been rounded by now.
    is_long = isinstance(value, float) and (abs(value) >= 2**53 or float(f"{value:.15g}") != value)
    if is_long and (types >= {"number", "string"} or types - {"null"} == {"integer"}):
        return "Write so long a number in full, as a string"
    return None


def _renamed(tool: Signature, given: dict[str, Any]) -> dict[str, Any]:
    """Give the tool's own names to the arguments that can only mean those."""
    schema = tool.spec.parameters
    if tool.args_schema is None and len(given) == 1:  # its one argument has no name of its own
        return dict(zip(tool.args, given.values(), strict=True))
    if schema.get("additionalProperties") and given.keys() >= set(schema.get("required", ())):
        return given
    is_filler = not tool.args and given.keys() <= _FILLERS and not any(given.values())
    return {} if is_filler else by_name(given, tool.spec)


def _faults(error: ValidationError) -> list[str]:
    faults = []
    for fault in error.errors():
        field = shorten(".".join(map(str, fault["loc"])), 80) or "arguments"
        got = "" if fault["type"] == "missing" else f" (got {_shown(fault['input'])})"
        faults.append(f"{field}: {fault['msg']}{got}")
    return faults


def _shown(value: object) -> str:
    return shorten(f'"{value}"' if isinstance(value, str) else as_text(value), 80)


def _refusal(tool: Signature, faults: list[str]) -> ArgumentError:
    schema = tool.spec.parameters
    fields = ", ".join(
        f'"{name}": {_kind(field, schema)}'
        + " (optional)" * (name not in schema.get("required", ()))
        for name, field in schema["properties"].items()
    )
    return ArgumentError(
        f"Invalid arguments for {tool.name}. {'. '.join(faults[:MAX_FAULTS])}. "
        f"Call it again with a JSON object: {{{fields}}}",
        faults,
    )


def _kind(schema: Any, root: Schema) -> str:
    kinds: list[str] = []
    for choice in choices(schema, root):
        kinds += map(_shown, choice["enum"]) if "enum" in choice else [choice.get("type", "any")]
    return " or ".join(kinds)
