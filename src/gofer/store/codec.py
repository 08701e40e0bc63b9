"""Events as a store's rows, and as an exported run. docs/store.md has the format."""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from datetime import date, datetime
from functools import cache
from hashlib import sha256
from typing import Any, TypeAlias

from gofer.core.errors import StoreError
from gofer.core.events import Event, HandedOff, Recalled, Remembered, Requested, Started
from gofer.core.messages import File
from gofer.core.packing import PARTS, TAG, Files, to_json, tuple_fields
from gofer.store.inbox import Item
from gofer.store.upgrade import upgraded

FORMAT = 3
"""The version of stores and of exported runs."""

_EVENTS = {cls.__name__: cls for cls in Event.__subclasses__()}
LoadFile: TypeAlias = Callable[[str], bytes | None]

_LONG_VALUE, _SMALLEST_PIECE = 1_024, 256


def encode(event: Event, files: Files) -> str:
    """Write an event's row. What other runs are likely to repeat goes to `files`, in pieces."""
    data = event.to_dict(files)
    repeated: tuple[str, ...] = ()
    match event:
        case Started():
            data["inputs"] = {name: _shared(each, files) for name, each in data["inputs"].items()}
            repeated = ("instructions", "tools", "caller_tools")
        case Requested(kept=kept):
            repeated = ("tools", "options") if kept else ("tools", "options", "messages")
        case HandedOff():
            repeated = ("instructions",)
        case Remembered():
            repeated = ("facts",)
        case Recalled():
            repeated = ("summary", "changes", "kept")
    return to_json(data | {name: _shared(data[name], files) for name in repeated if name in data})


def _shared(value: Any, files: Files) -> Any:
    """Cut a long value's JSON into pieces, which a store keeps once however many runs have them.

    Each piece is the largest power of two that leaves as much again. So values that begin alike,
    as a chat does from one turn to the next, differ only in a few small pieces at the end.
    """
    if len(text := to_json(value)) < _LONG_VALUE:
        return value
    digests, start = [], 0
    while (size := 2 ** (len(text) - start).bit_length() // 4) >= _SMALLEST_PIECE:
        piece = text[start : start + size].encode()
        digests.append(sha256(piece).hexdigest()[:32])
        files[digests[-1]], start = piece, start + size
    return {TAG: "pieces", "digests": digests, "rest": text[start:]}


def decode(data: dict[str, Any], version: int = FORMAT, load_file: LoadFile | None = None) -> Event:
    try:
        data = data if version == FORMAT else upgraded(data, version)
        values = {name: unpack(value, load_file) for name, value in data.items()}
        event: Event = _build(_EVENTS[values.pop("type")], values)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise StoreError(f"An event is damaged, or is from a newer gofer ({error!r}).") from None
    return event


def dumps(events: Iterable[Event]) -> str:
    """Write a run as one JSON document, with a line for each event so that it diffs well."""
    files: Files = {}
    lines = ",\n".join(to_json(event.to_dict(files)) for event in events)
    attached = to_json(_in_base64(files))
    return f'{{"gofer":{FORMAT},"events":[\n{lines}\n],"files":{attached}}}\n'


def loads(text: str) -> list[Event]:
    """Read what `dumps` wrote."""
    advice = "Make one with `gofer runs export`."
    try:
        document = json.loads(text.removeprefix("\ufeff"))
    except (RecursionError, ValueError) as error:
        raise StoreError(f"This is not a whole exported run ({error}). {advice}") from None
    match document:
        case {"gofer": int(version)} if version > FORMAT:
            raise too_new("This exported run", version)
        case {"gofer": int(version), "events": list(items)}:
            load_file = cache(lambda digest: b64decode(document["files"][digest]))
            events = [decode(item, version, load_file) for item in items]
            if events and isinstance(events[0], Started):
                return events
    raise StoreError(f"This is JSON, but not an exported run. {advice}")


def encode_item(item: Item) -> str:
    """Its files are inside it, so that they go with it if a hook blocks it."""
    files: Files = {}
    body = {"kind": item.kind, "name": item.name, "screened": item.screened}
    return to_json(body | {"event": item.event.to_dict(files), "files": _in_base64(files)})


def decode_item(body: dict[str, Any], number: int) -> Item:
    event = decode(body["event"], FORMAT, lambda digest: b64decode(body["files"][digest]))
    return Item(body["kind"], body["name"], event, screened=body["screened"], number=number)


def _in_base64(files: Files) -> dict[str, str]:
    return {digest: b64encode(data).decode() for digest, data in files.items()}


def too_new(what: str, version: int) -> StoreError:
    return StoreError(
        f"{what} is from a newer gofer: it has format {version}, and this one reads up to "
        f"format {FORMAT}. Upgrade gofer to use it. Nothing was changed."
    )


class _Printed(str):
    """Stands in for an object among a run's inputs, and fills a prompt exactly as that did."""

    shown: str

    def __repr__(self) -> str:
        return self.shown


def unpack(data: Any, load_file: LoadFile | None = None) -> Any:
    if type(data) is list:
        return [unpack(item, load_file) for item in data]
    if type(data) is not dict:
        return data
    values = {key: unpack(item, load_file) for key, item in data.items()}
    match values.pop(TAG, None):
        case None:
            return values
        case "float":
            return float(values["value"])
        case "tuple":
            return tuple(values["value"])
        case "dict":
            return dict(values["value"])
        case "date":
            return date.fromisoformat(values["value"])
        case "datetime":
            return datetime.fromisoformat(values["value"])
        case "object":
            printed = _Printed(values["value"])
            printed.shown = values["repr"]
            return printed
        case "pieces" if load_file:
            pieces = [piece for digest in values["digests"] if (piece := load_file(digest))]
            if len(pieces) < len(values["digests"]):
                raise ValueError("a piece of it is missing")
            return unpack(json.loads(b"".join(pieces).decode() + values["rest"]), load_file)
        case "File":
            if load_file is None or (content := load_file(values["digest"])) is None:
                return File(b"[This file was deleted with its run.]", "text/plain", values["name"])
            return File(content, values["media_type"], values["name"])
        case name:
            return _build(PARTS[name], values)


def _build(cls: type, values: dict[str, Any]) -> Any:
    for name in tuple_fields(cls) & values.keys():
        values[name] = None if values[name] is None else tuple(values[name])
    return cls(**values)
