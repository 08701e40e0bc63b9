"""Finding the arguments, at any depth, that a tool does not have and so would never act on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from gofer.parsing.coerce import Schema

_IGNORED = ("extra_forbidden", "unexpected_keyword_argument")


class _Member(NamedTuple):
    path: tuple[str | int, ...]
    is_listed: bool
    is_welcome: bool
    """Its object takes names that it does not list."""


def find_strays(given: dict[str, Any], args_schema: Any, parameters: Schema) -> list[str]:
    """Give the path of each. `args_schema` is the tool's own, and `parameters` its JSON Schema."""
    if given.keys() <= parameters["properties"].keys() and not any(map(_nests, given.values())):
        return []
    if isinstance(args_schema, dict):
        parameters = args_schema
    members = list(_members(given, [parameters], parameters))
    if args_schema is None or isinstance(args_schema, dict):
        paths = [each.path for each in members if not (each.is_listed or each.is_welcome)]
    else:
        closed = {each.path[-1] for each in members if not each.is_welcome}
        paths = [path for path in _ignored_by(args_schema, given) if path[-1] in closed]
    return [".".join(map(str, path)) for path in paths]


def _nests(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_nests, value)))


def _ignored_by(model: Any, given: dict[str, Any]) -> list[tuple[str | int, ...]]:
    """Ask pydantic, for a JSON Schema shows neither aliases nor which of a union it will choose."""
    validator = model if isinstance(model, TypeAdapter) else TypeAdapter(model)
    given = _without(set(_computed_fields(validator.core_schema)), given)
    try:
        validator.validate_python(given, strict=False, extra="forbid")
    except ValidationError as error:
        return [fault["loc"] for fault in error.errors() if fault["type"] in _IGNORED]
    return []


def _without(names: set[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(names, item) for key, item in value.items() if key not in names}
    return [_without(names, item) for item in value] if isinstance(value, list) else value


def _computed_fields(node: Any) -> Iterator[str]:
    """These come back with the rest when a person or a hook edits a call's arguments."""
    if isinstance(node, dict):
        if node.get("type") == "computed-field":
            yield node.get("alias") or node["property_name"]
        node = list(node.values())
    for inner in node if isinstance(node, list) else ():
        yield from _computed_fields(inner)


def _members(
    value: Any, schemas: list[Any], root: Schema, path: tuple[str | int, ...] = ()
) -> Iterator[_Member]:
    if not _nests(value):
        return
    parts = _parts(schemas, root)
    if isinstance(value, list):
        for index, item in enumerate(value):
            inner = [[*part.get("prefixItems", [])[index:], part.get("items")][0] for part in parts]
            yield from _members(item, inner, root, (*path, index))
        return
    # An empty list of properties is how servers write both "no arguments" and "any object".
    lists_names = any(part.get("properties") if path else "properties" in part for part in parts)
    is_open = not lists_names or any(
        part.get("additionalProperties", False) is not False or "patternProperties" in part
        for part in parts
    )
    for key, item in value.items():
        listed = [part["properties"][key] for part in parts if key in part.get("properties", ())]
        is_required = any(key in names for p in parts if type(names := p.get("required")) is list)
        yield _Member((*path, key), bool(listed) or is_required, is_open)
        inner = listed or [part.get("additionalProperties") for part in parts]
        yield from _members(item, inner, root, (*path, key))


def _parts(schemas: list[Any], root: Schema) -> list[Schema]:
    """List some schemas, with all those that they refer to or are combined from."""
    found: dict[int, Schema] = {}
    waiting = list(schemas)
    while waiting:
        if isinstance(part := waiting.pop(), dict) and id(part) not in found:
            found[id(part)] = part
            waiting += [*part.get("anyOf", ()), *part.get("oneOf", ()), *part.get("allOf", ())]
            waiting += [part.get("then"), part.get("else")]
            if reference := part.get("$ref"):
                definitions = root.get("$defs") or root.get("definitions", {})
                waiting.append(definitions.get(reference.rpartition("/")[2]))
    return list(found.values())
