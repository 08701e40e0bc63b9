"""The results of a script's calls, written to the log in a form that gives the same values back.

What JSON has no type for is written as `{"$type": "Decimal", "$value": "9.90"}`.
"""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from gofer.core.text import MAX_ITEMS
from gofer.tools.values import to_plain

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
