"""The results of a script's or a workflow's calls, logged so that the same values come back.

What JSON has no type for is written as `{"$type": "Decimal", "$value": "9.90"}`.
"""

import json
import math
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from gofer.core.call_state import CallState
from gofer.core.frozen import thaw
from gofer.core.messages import File
from gofer.core.tables import read_result_text
from gofer.core.text import MAX_ITEMS, Converter, as_text, to_jsonable
from gofer.core.wait import Wait
from gofer.tools import signature
from gofer.tools.tool import Tool
from gofer.tools.values import label_of, to_plain

UNKNOWN_TYPE = (NameError, TypeError, ValueError, RuntimeError)
"""What pydantic raises for an annotation that it cannot use."""

_TAG = {"$type", "$value"}
_END_OF_A_CUT = f"[cut after {MAX_ITEMS:,} items]"

_FORMS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    Decimal: (str, Decimal),
    datetime: (datetime.isoformat, datetime.fromisoformat),  # before `date`, which it extends
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (lambda t: [t.days, t.seconds, t.microseconds], lambda parts: timedelta(*parts)),
    bytes: (lambda data: b64encode(data).decode(), b64decode),
    float: (str, float),
    int: (hex, lambda digits: int(digits, 16)),
    tuple: (list, tuple),
    dict: (lambda found: list(map(list, found.items())), dict),
}
"""How each type is written, and read."""
_READERS = {kind.__name__: read for kind, (_, read) in _FORMS.items()}


def to_log(result: object) -> Any:
    return _written(to_plain(result))


def _written(value: Any) -> Any:
    match value:
        case str() | None:
            return value
        case int() if value.bit_length() <= 64:
            return value
        case float() if math.isfinite(value):
            return value
        case list():
            return list(map(_written, value))
        case dict() if all(type(key) is str for key in value) and value.keys() != _TAG:
            return {key: _written(item) for key, item in value.items()}
    kind = next(kind for kind in _FORMS if isinstance(value, kind))
    write, _ = _FORMS[kind]
    return {"$type": kind.__name__, "$value": _written(write(value))}


def from_log(logged: Any) -> Any:
    """Undo `to_log`, or raise OverflowError if the log has only a part of the result."""
    if isinstance(logged, list):
        if logged and logged[-1] == _END_OF_A_CUT:
            raise OverflowError(f"The result has over {MAX_ITEMS:,} items. Ask for fewer.")
        return list(map(from_log, logged))
    if not isinstance(logged, dict):
        return logged
    if logged.keys() == _TAG:
        return _READERS[logged["$type"]](from_log(logged["$value"]))
    return {key: from_log(item) for key, item in logged.items()}


def value_of(call: CallState, tool: Tool) -> Any:
    """Give the result of a call that succeeded, in Python's own types."""
    assert call.ended
    result = thaw(call.ended.result)
    if call.decision and call.decision.verdict in ("use", "answer"):  # it came as plain JSON
        with suppress(ValueError):
            result = fitted(tool, result)
        result = to_log(_as_declared(tool, result))
    is_json = tool.result_schema and tool.result_schema.get("type") != "string"
    if is_json and isinstance(result, str):
        with suppress(ValueError):
            return read_result_text(result)
    return from_log(result)


class Exactness(Converter):
    """Raises ValueError for a value of which the log would keep only a likeness."""

    def __init__(self, as_json: bool) -> None:
        """`as_json` is for an argument, which has no tags, and which its tool validates again."""
        super().__init__()
        self.as_json = as_json

    def other(self, value: Any) -> Any:
        if hasattr(value, "get_secret_value"):
            raise ValueError("A secret is never stored, so let the tool that needs it read it")
        if self.as_json and isinstance(value, bytes) and to_jsonable(value).encode() != value:
            raise ValueError("JSON has no bytes, so pass a path, or the data in base64")
        return super().other(value)

    def model(self, model: Any) -> Any:
        self.record(vars(model).items())
        if self.as_json and model.__pydantic_validator__.validate_json(as_text(model)) != model:
            raise ValueError(
                f"{type(model).__name__} comes out otherwise when it reads its own JSON"
            )


def with_files(value: Any, files: list[File]) -> Any:
    """Put a result's files back in the places of their labels."""
    if isinstance(value, dict):
        return {key: with_files(item, files) for key, item in value.items()}
    if isinstance(value, list):
        return [with_files(item, files) for item in value]
    return files.pop(0) if files and value == label_of(files[0]) else value


def result_type(tool: Tool) -> TypeAdapter[Any] | None:
    with suppress(*UNKNOWN_TYPE):
        return TypeAdapter(hints[0]) if (hints := _hints(tool)) else None
    return None


def checked_type(tool: Tool) -> TypeAdapter[Any] | None:
    """Its result's type, unless that takes nearly anything, or would have to be read lazily."""
    declared = result_type(tool)
    is_plain = declared and declared.core_schema["type"] in ("any", "str", "generator")
    return None if is_plain else declared


def member_type(tool: Tool, name: str) -> TypeAdapter[Any] | None:
    """The class of this name in the union that a tool returns."""
    found = (hint for hint in _hints(tool)[1:] if isinstance(hint, type) and hint.__name__ == name)
    return next(map(TypeAdapter, found), None)


def may_wait(tool: Tool) -> bool:
    return Wait in _hints(tool)


def fitted(tool: Tool, given: Any) -> Any:
    """Read a result that a person gave, perhaps as text. Raise ValueError if it cannot fit."""
    if not (declared := checked_type(tool)) or may_wait(tool):
        return given
    if declared.core_schema["type"] == "none":
        return None
    try:
        declared.validate_python(given)
    except ValidationError:
        if not isinstance(given, str):
            raise
        declared.validate_python(given := json.loads(given))
    return given


def _hints(tool: Tool) -> tuple[Any, ...]:
    """Its return annotation, if that tells of the result, and then the types inside that."""
    function = tool.func or tool.coroutine
    if function and not tool.result_schema and tool.response_format == "content":
        with suppress(*UNKNOWN_TYPE):
            hint = signature.hint_of(signature.result_of(function), function)
            return hint, *get_args(hint)
    return ()


def _as_declared(tool: Tool, result: Any) -> Any:
    """Give a result that came as JSON the types that its tool declares, if it fits them."""
    if declared := result_type(tool):
        with suppress(ValidationError):
            typed = declared.validate_python(result)
            if to_jsonable(typed) == result:
                return typed
    return result
