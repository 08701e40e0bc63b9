"""A tool's result in Python's own types, which keep the meaning that JSON's would lose."""

from collections.abc import Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Rational
from typing import Any

from gofer.core.messages import File
from gofer.core.text import Converter, as_text, to_jsonable


def to_plain(value: object) -> Any:
    """As `to_jsonable`, but numbers, dates, times, bytes and the keys of dicts stay as they are."""
    return _Plain().convert(value)


def label_of(file: File) -> str:
    return f"[Attached: {file.label}]"


class _Plain(Converter):
    def convert(self, value: Any) -> Any:
        return value if type(value) in (int, float) else super().convert(value)

    def other(self, value: Any) -> Any:
        if isinstance(value, Enum) or type(value).__name__ == "NaTType":
            return super().other(value)
        if isinstance(value, Decimal | date | time | timedelta):
            return value
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        if isinstance(value, Rational) and value.denominator != 1:
            return float(value)
        return label_of(value) if isinstance(value, File) else super().other(value)

    def record(self, pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
        pairs = [(self.key(key), value) for key, value in pairs]
        if len(dict(pairs)) < len(pairs):  # the repeated names are given numbers
            return super().record(pairs)
        return {key: self.convert(value) for key, value in pairs}

    def key(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return tuple(map(self.key, key))
        plain = self.convert(key)
        return as_text(plain) if isinstance(plain, dict | list) else plain

    def model(self, model: Any) -> Any:
        written = to_jsonable(model)  # first, for it is what holds if a field can be read only once
        fields = type(model).__pydantic_serializer__.to_python(model, by_alias=True)
        return _as_written(self.convert(fields), written)


def _as_written(plain: Any, written: Any) -> Any:
    """Where a model writes a field in a way of its own, as it may to mask it, that way holds."""
    if to_jsonable(plain) == written:
        return plain
    if isinstance(plain, list) and isinstance(written, list) and len(plain) == len(written):
        return list(map(_as_written, plain, written))
    if isinstance(plain, dict) and isinstance(written, dict) and plain.keys() == written.keys():
        return {key: _as_written(plain[key], written[key]) for key in written}
    return written
