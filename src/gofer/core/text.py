"""Values as JSON, and as text: for a model, for the wire and for a terminal."""

import dataclasses
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic_core import to_json, to_jsonable_python

MAX_DEPTH = 100
MAX_ITEMS = 1_000_000
"""The most that one value may draw from iterators and objects, either of which can be endless."""

SECRET_NAME = re.compile(
    r"(?:(?<![a-z])(?:key|pass|pat|auth|sig|ak|sk)|(?:api|app|access|secret|private|account)key"
    r"|token|secret|password|passwd|passphrase|[_-]pwd|credentials?|authorization|signature|cookie"
    r")(?:_?\d+)?$",
    re.I,
)
"""Matches the name of a variable, parameter or attribute that probably holds a credential."""

# Chinese stays Chinese: escapes cost tokens, and small models misread them.
_readable = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
_compact = json.JSONEncoder(ensure_ascii=False, default=str, separators=(",", ":")).encode

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_MAX_INT_BITS = 14_000  # Python's JSON refuses an integer of over 4,300 digits


def to_jsonable(value: object) -> Any:
    """Copy any value into JSON's types, which read the same before and after being stored.

    This uses up the iterators in the value. What an iterator raises is passed on.
    """
    return value if type(value) is str else Converter().convert(value)


class Converter:
    """Copies one value. A subclass may keep more types than JSON has."""

    def __init__(self) -> None:
        self.ancestors: set[int] = set()
        self.items_left = MAX_ITEMS

    def convert(self, value: Any) -> Any:
        kind = type(value)
        if kind is str or kind is bool or value is None:
            return value
        if kind is int:
            return value if value.bit_length() < _MAX_INT_BITS else str(Decimal(value))
        if kind is float:
            return value if math.isfinite(value) else json.dumps(value)
        if id(value) in self.ancestors:
            return "[circular reference]"
        if len(self.ancestors) == MAX_DEPTH:
            return f"[nested more than {MAX_DEPTH} deep]"
        self.ancestors.add(id(value))
        try:
            if kind is dict:
                return self.record(value.items())
            return list(map(self.convert, value)) if kind is list else self.other(value)
        finally:
            self.ancestors.remove(id(value))

    def record(self, pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        """A name that comes twice, as `id` does in a join, gets a number."""
        record: dict[str, Any] = {}
        for key, value in pairs:
            name = first = key if type(key) is str else as_text(self.convert(key))
            count = 1
            while name in record:
                name = f"{first}_{(count := count + 1)}"
            record[name] = self.convert(value)
        return record

    def limited(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            if not self.items_left:
                yield f"[cut after {MAX_ITEMS:,} items]"
                return
            self.items_left -= 1
            yield item

    def other(self, value: Any) -> Any:
        """Libraries' types are known by their attributes, so that none has to be imported."""
        kind: Any = type(value)
        if isinstance(value, Enum):
            return self.convert(value.value)
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, int | float):
            return self.convert(int(value) if isinstance(value, int) else float(value))
        if isinstance(value, bytes | bytearray | memoryview):
            return _decoded(bytes(value))
        if kind.__name__ in ("NaTType", "NAType"):  # pandas' missing values
            return None
        if hasattr(kind, "isoformat") or hasattr(kind, "total_seconds"):
            return to_jsonable_python(value, fallback=str)
        if hasattr(kind, "__pydantic_serializer__"):
            return self.model(value)
        if hasattr(kind, "iloc"):
            return self.pandas(value)
        if hasattr(kind, "tolist"):
            return self.array(value)
        for method in ("to_dicts", "to_list", "to_pylist"):  # Polars and Arrow
            if hasattr(kind, method):
                return self.convert(getattr(value, method)())
        if hasattr(kind, "__array__"):
            return self.array(value.__array__())
        if isinstance(value, Mapping):
            return self.record(value.items())
        if names := _column_names(value):
            return self.record(zip(names, value, strict=True))
        if dataclasses.is_dataclass(kind):
            return self.record((f.name, getattr(value, f.name)) for f in dataclasses.fields(kind))
        # What has a `__str__` has chosen its text, though it may be iterable, as a path can be.
        has_text = kind.__str__ is not object.__str__
        if isinstance(value, Iterator) or (isinstance(value, Iterable) and not has_text):
            return list(map(self.convert, self.limited(value)))
        return self.instance(value)

    def model(self, model: Any) -> Any:
        """Let a pydantic model write itself, with its aliases, exclusions and serializers."""
        try:
            return self.convert(to_jsonable_python(model, fallback=self.convert))
        except ValueError:  # a cycle, or bytes that are not text
            return self.convert(type(model).__pydantic_serializer__.to_python(model, by_alias=True))

    def pandas(self, table: Any) -> Any:
        """A frame becomes records, and a series a list or an object. Row labels are kept."""
        index = table.index
        is_numbered = index.names == [None] and list(index) == list(range(len(index)))
        if table.ndim == 2 and not is_numbered:
            table = table.reset_index(allow_duplicates=True)
        rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
        if table.ndim == 2:
            names = [as_text(name) for name in table.columns]
            return [self.record(zip(names, row, strict=True)) for row in rows]
        return self.convert(rows) if is_numbered else self.record(zip(index, rows, strict=True))

    def array(self, array: Any) -> Any:
        dtype = getattr(array, "dtype", None)
        if names := getattr(dtype, "names", None):
            if not array.ndim:
                return self.record((name, array[name]) for name in names)
            return list(map(self.convert, array))
        if getattr(dtype, "kind", None) in ("M", "m"):  # `tolist` would give nanoseconds
            array = array.astype(str)
        plain = array.tolist()
        return str(plain) if type(plain) is type(array) else self.convert(plain)

    def instance(self, value: Any) -> Any:
        """An object's own text, or its public attributes if that text is only an address."""
        try:
            text = str(value)
        except Exception as error:
            return f"A {type(value).__name__} that cannot be written as text: {error}"
        if not _ADDRESS.search(text):
            return text
        slots = (name for base in type(value).__mro__ for name in getattr(base, "__slots__", ()))
        attributes = [
            (name, "[hidden]" if SECRET_NAME.search(name) else getattr(value, name))
            for name in (*getattr(value, "__dict__", ()), *slots)
            if not name.startswith("_") and hasattr(value, name)
        ]
        if not 0 < len(attributes) <= self.items_left:
            return _ADDRESS.sub("", text)
        self.items_left -= len(attributes)
        return self.record(attributes)


def _column_names(row: Any) -> Any:
    """The names in a named tuple, or in a row from sqlite3, SQLAlchemy or asyncpg."""
    kind = type(row)
    if not (hasattr(kind, "__len__") and hasattr(kind, "__getitem__")):
        return None
    if hasattr(kind, "_fields"):
        return row._fields
    return row.keys() if kind.__name__ in ("Row", "Record") and hasattr(kind, "keys") else None


def _decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return repr(data) if len(data) <= 256 else f"[{len(data):,} bytes that are not UTF-8 text]"


def as_text(value: object) -> str:
    """Write a value as a model should see it: text as it is, anything else as JSON."""
    if type(value) is str:
        return value
    if isinstance(value, dict | list):
        try:
            return _readable(value)
        except (TypeError, ValueError, RecursionError):
            pass  # it holds more than JSON's types
    value = to_jsonable(value)
    return value if isinstance(value, str) else _readable(value)


def json_bytes(value: object) -> bytes:
    """Encode for the wire. Half a surrogate pair, which servers refuse, becomes `?`."""
    try:
        return to_json(value, fallback=str)
    except ValueError:  # only the standard encoder, which is slower, lets those through
        return _compact(value).encode(errors="replace")


def join_pieces(pieces: Iterable[str]) -> str:
    """Join a stream's pieces. Some servers split an emoji between two of them."""
    text = "".join(pieces)
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def printable(text: str) -> str:
    """Spell out the control characters that a terminal would obey. Tabs and line ends stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def estimate_tokens(text: str) -> int:
    """Guess on the high side. Counting bytes makes the guess hold for Chinese too."""
    return len(text.encode(errors="replace")) // 3
