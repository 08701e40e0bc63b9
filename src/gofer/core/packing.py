"""Values as strict JSON, in the one form that events have in a store and on the wire."""

import json
import math
from dataclasses import MISSING, fields
from datetime import date, datetime
from functools import cache, lru_cache
from typing import Any, TypeAlias

import pydantic_core

from gofer.core.calls import Call, Decision, Pending
from gofer.core.messages import (
    AIMessage,
    File,
    HumanMessage,
    ProviderState,
    SystemMessage,
    ToolMessage,
)
from gofer.core.requests import ToolSpec
from gofer.core.text import to_jsonable
from gofer.core.usage import Usage

TAG = "$type"
PARTS: dict[str, type] = {
    cls.__name__: cls
    for cls in (
        SystemMessage, HumanMessage, AIMessage, ToolMessage, ProviderState, Usage, ToolSpec,
        Call, Pending, Decision,
    )
}  # fmt: skip

Files: TypeAlias = dict[str, bytes]
"""The contents of attached files by digest. The JSON holds only the digest."""

_PLAIN = frozenset({str, int, bool, type(None)})
_compact = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


def to_json(data: object) -> str:
    """Write packed data as text that any database takes: NUL and lone surrogates are escaped."""
    try:
        return pydantic_core.to_json(data).decode()
    except ValueError:  # it refuses lone surrogates, and deep nesting
        return _compact(data).encode(errors="backslashreplace").decode()


def pack(value: Any, files: Files | None = None) -> Any:
    """Reduce a value to JSON's types, with a tag on whatever they alone would not bring back."""
    cls: type = type(value)
    if cls in _PLAIN:
        return value
    if cls is float:
        return value if math.isfinite(value) else {TAG: "float", "value": str(value)}
    if tag := _tag_of(cls):
        return {TAG: tag, **pack_fields(value, PARTS[tag], files)}
    if isinstance(value, list):
        return [pack(item, files) for item in value]
    if isinstance(value, tuple):
        return {TAG: "tuple", "value": [pack(item, files) for item in value]}
    if isinstance(value, dict):
        if TAG not in value and {str}.issuperset(map(type, value)):
            return {k: v if type(v) in _PLAIN else pack(v, files) for k, v in value.items()}
        pairs = [[pack(key, files), pack(item, files)] for key, item in value.items()]
        return {TAG: "dict", "value": pairs}
    if isinstance(value, File):
        if files is not None:
            files[value.digest] = value.data
        about = {"media_type": value.media_type, "name": value.name}
        return {TAG: "File", "digest": value.digest, **about}
    # A subclass of one of these needs no tag, unless it prints in a way of its own.
    if isinstance(value, int | float) or (
        isinstance(value, str) and repr(value) == str.__repr__(value)
    ):
        return pack(to_jsonable(value))
    if cls is date or cls is datetime:  # a prompt may give these a format
        return {TAG: cls.__name__, "value": value.isoformat()}
    # The runtime records JSON values only, so what remains is among a classic prompt's inputs.
    return {TAG: "object", "value": str(value), "repr": repr(value)}


def pack_fields(instance: object, cls: type, files: Files | None) -> dict[str, Any]:
    data = {}
    for name, default, is_tuple in _plan(cls):
        value = getattr(instance, name)
        if value is default or (
            default is not MISSING and isinstance(value, type(default)) and value == default
        ):
            continue
        if type(value) not in _PLAIN:
            value = pack(list(value) if is_tuple else value, files)
        data[name] = value
    return data


@lru_cache(1024)
def _tag_of(cls: type) -> str | None:
    return next((base.__name__ for base in cls.__mro__ if PARTS.get(base.__name__) is base), None)


@cache
def _plan(cls: type) -> list[tuple[str, Any, bool]]:
    """List each field's name and default, and whether it is a tuple."""
    return [(name, default, name in tuple_fields(cls)) for name, default in defaults(cls).items()]


def defaults(cls: type) -> dict[str, Any]:
    return {
        f.name: f.default_factory() if callable(f.default_factory) else f.default
        for f in fields(cls)
    }


@cache
def tuple_fields(cls: type) -> set[str]:
    """Name the fields declared as tuples, which are written as plain lists."""
    return {f.name for f in fields(cls) if str(f.type).startswith("tuple[")}
