"""Tools' names and schemas, in forms that every provider accepts.

A schema here only guides the model. Arguments are still checked against the tool's own.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias
from urllib.parse import unquote
from zlib import crc32

from gofer.core.messages import RawCall
from gofer.core.requests import ToolSpec
from gofer.core.text import as_text

Schema: TypeAlias = dict[str, Any]

MAX_EXPANSIONS = 500
"""Of references in one schema. Nested ones can multiply, so past this the rest are kept."""
MAX_GROWTH = 8_000
"""In characters. A schema that would grow by more keeps its references, to save tokens."""

# A name that looks like an alias gets an alias too, so that the two can never meet.
_LEGAL = re.compile(r"(?!.*__[0-9a-f]{8}$)[A-Za-z_][A-Za-z0-9_-]{0,63}")
_LEGAL_ARGUMENT = re.compile(r"[A-Za-z0-9_.-]{1,64}")

_DEFINITIONS = ("$defs", "definitions")
_COMBINERS = ("allOf", "anyOf", "oneOf")
_HOLD_NAMED_SCHEMAS = {"properties", "patternProperties", *_DEFINITIONS}
_HOLD_SCHEMAS = {
    "items", "prefixItems", "contains", "additionalProperties", "propertyNames",
    "anyOf", "oneOf", "allOf", "not", "if", "then", "else",
}  # fmt: skip
_SAFE_KEYWORDS = {
    "title", "description", "pattern",
    "minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength",
}  # fmt: skip
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number"}


def legal_name(name: str) -> str:
    """The name, or an alias that depends on nothing else, and so is the same in every request."""
    return name if _LEGAL.fullmatch(name) else _alias(name, "tool")


def _alias(name: str, kind: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9]+", "_", name).lstrip("_0123456789")[:54].rstrip("_")
    return f"{stem or kind}__{crc32(name.encode(errors='replace')):08x}"


def real_name(written: str, tools: Iterable[ToolSpec]) -> str:
    if "__" not in written:
        return written
    alias = written.rpartition(".")[2]  # some models put `functions.` in front
    return next((tool.name for tool in tools if legal_name(tool.name) == alias), written)


def with_legal_arguments(schema: Schema, real: dict[str, str]) -> Schema:
    """Give an alias to each argument whose name would be refused, and note its name in `real`."""

    def legal(name: str) -> str:
        if _LEGAL_ARGUMENT.fullmatch(name):
            return name
        real[alias := _alias(name, "arg")] = name
        return alias

    schema = map_children(schema, lambda child: with_legal_arguments(child, real))
    if properties := _properties(schema):
        schema["properties"] = {
            legal(name): each
            if legal(name) == name or not isinstance(each, dict)
            else each | {"title": name}
            for name, each in properties.items()
        }
        if isinstance(schema.get("required"), list):
            schema["required"] = list(map(legal, schema["required"]))
    return schema


def real_arguments(call: RawCall, tools: Iterable[ToolSpec]) -> Any:
    """Put the real names back. This is done in the text, which may yet have to be repaired."""
    real: dict[str, str] = {}
    if re.search(r'__[0-9a-f]{8}"', text := as_text(call.arguments)):
        for tool in tools:
            if tool.name == call.name:
                with_legal_arguments(tool.parameters, real)
    for alias, name in real.items():
        text = text.replace(f'"{alias}"', json.dumps(name))
    return text if real else call.arguments


def portable_schema(tool: ToolSpec, basic: bool = False) -> Schema:
    """A tool's parameters. With `basic`, only the keywords that the strictest servers know."""
    schema = _without_references(tool.parameters, MAX_EXPANSIONS)
    if not basic and len(repr(schema)) > len(repr(tool.parameters)) + MAX_GROWTH:
        schema = _without_references(tool.parameters, 0)
    schema = _type_in_branches(_flat_root(schema))
    if basic:
        schema = _basic(schema)
    # A prompt may speak of the tool by its real name.
    return schema if legal_name(tool.name) == tool.name else {**schema, "title": tool.name}


def map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Apply `change` to each schema inside this one, but not to data such as a `default`."""

    def changed(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(changed, value))
        return change(value) if isinstance(value, dict) else value

    result = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            result[keyword] = {name: changed(child) for name, child in value.items()}
        elif keyword in _HOLD_SCHEMAS:
            result[keyword] = changed(value)
    return result


def _without_references(root: Schema, limit: int) -> Schema:
    """Write each `$ref` out, since Ollama drops them. A recursive one has to stay.

    So does any past the `limit`, unless it is part of the root object.
    """
    kept: dict[str, str] = {}  # each reference that stays, with its name under `$defs`
    expansions = 0

    def expand(schema: Schema, within: tuple[str, ...], is_top: bool = False) -> Schema:
        nonlocal expansions
        own = {key: value for key, value in schema.items() if key not in _DEFINITIONS}
        tops = [each for key in _COMBINERS for each in own.get(key, ())] if is_top else []
        own = map_children(own, lambda child: expand(child, within, child in tops))
        if (target := _target(root, reference := own.get("$ref", ""))) is None:
            return own
        if reference in within or expansions >= (MAX_EXPANSIONS if is_top else limit):
            name = re.sub(r"\W", "_", re.sub(r"^#/(\$defs|definitions)/", "", reference))
            return own | {"$ref": f"#/$defs/{kept.setdefault(reference, name)}"}
        expansions += 1
        del own["$ref"]
        return expand(target, (*within, reference), is_top) | own

    schema = expand(root, ("#",), is_top=True)
    definitions: Schema = {}
    while missing := [reference for reference in kept if kept[reference] not in definitions]:
        definitions[kept[missing[0]]] = expand(_target(root, missing[0]) or {}, (*kept,))
    return schema | {"$defs": definitions} if definitions else schema


def _target(root: Schema, reference: object) -> Schema | None:
    """The part of the schema that a reference points at, if there is one."""
    if not (isinstance(reference, str) and reference.partition("/")[0] == "#"):
        return None
    node: Any = root
    try:
        for step in reference.split("/")[1:]:
            key = unquote(step).replace("~1", "/").replace("~0", "~")
            node = node[key] if isinstance(node, dict) else node[int(key)]
    except (LookupError, TypeError, ValueError):
        return None
    return node if isinstance(node, dict) else None


def _flat_root(schema: Schema) -> Schema:
    """Merge `anyOf` and its like into the root object. OpenAI, Anthropic and Kimi refuse them."""
    for keyword in _COMBINERS:
        if not isinstance(schema.get(keyword), list):
            continue
        schema = dict(schema)
        branches = [_flat_root(each) for each in schema.pop(keyword) if isinstance(each, dict)]
        properties: Schema = {}
        for name in dict.fromkeys(name for each in branches for name in each.get("properties", ())):
            forms = [each["properties"][name] for each in branches if name in _properties(each)]
            forms = [form for index, form in enumerate(forms) if form not in forms[:index]]
            joiner = "allOf" if keyword == "allOf" else "anyOf"
            properties[name] = {joiner: forms} if forms[1:] else forms[0]
        schema |= {"type": "object", "properties": properties | _properties(schema)}
        needs = [list(each.get("required", ())) for each in branches]
        if keyword == "allOf":
            required = [name for names in (schema.get("required", ()), *needs) for name in names]
            schema["required"] = list(dict.fromkeys(required))
        elif needs and all(needs):
            choices = "; or ".join(" and ".join(names) for names in needs)
            schema = _with_note(schema, f"Give {choices}.")
    return schema


def _type_in_branches(schema: Schema) -> Schema:
    """Move a `type` that stands beside `anyOf` into each branch, which Kimi insists on."""
    if "type" in schema and isinstance(branches := schema.get("anyOf"), list):
        schema = dict(schema)
        shared = {"type": schema.pop("type")}
        schema["anyOf"] = [shared | each if isinstance(each, dict) else each for each in branches]
    return map_children(schema, _type_in_branches)


def _basic(original: Schema | bool) -> Schema:
    """Reduce a schema to what Gemini and Kimi both take. Other rules go in its description."""
    schema = dict(original) if isinstance(original, dict) else {}
    for part in schema.pop("allOf", ()):
        schema = part | schema if isinstance(part, dict) else schema
    types = schema.pop("type") if isinstance(schema.get("type"), list) else ()
    branches = schema.pop("anyOf", None) or schema.pop("oneOf", [{"type": t} for t in types])
    branches = [each for each in branches if isinstance(each, dict) and each.get("type") != "null"]
    if len(branches) == 1:
        return _basic(branches[0] | schema)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    basic = {key: value for key, value in schema.items() if key in _SAFE_KEYWORDS}
    if branches:
        basic["anyOf"] = list(map(_basic, branches))
    else:
        basic["type"] = schema.get("type") or _implied_type(schema)
    if basic.get("type") == "array":
        items = schema.get("items") or schema.get("prefixItems", {})
        basic["items"] = _basic({"anyOf": items} if isinstance(items, list) else items)
    if properties := {name: _basic(each) for name, each in _properties(schema).items()}:
        basic["properties"] = properties
    if required := [name for name in schema.get("required") or () if name in properties]:
        basic["required"] = required
    values = [value for value in schema.get("enum", ()) if value is not None]
    if values and all(value and isinstance(value, str) for value in values):
        basic["enum"] = values
    for keyword in ("enum", "format", "default", "exclusiveMinimum", "exclusiveMaximum"):
        if keyword not in basic and schema.get(keyword) is not None:
            basic = _with_note(basic, f"({keyword}: {as_text(schema[keyword])})")
    return basic


def _implied_type(schema: Schema) -> str:
    if schema.keys() & {"properties", "required", "additionalProperties", "$ref"}:
        return "object"
    if schema.keys() & {"items", "prefixItems"}:
        return "array"
    return _JSON_TYPES.get(type(next(iter(schema.get("enum", ())), "")), "string")


def _properties(schema: Schema) -> Schema:
    return schema.get("properties") or {}


def _with_note(schema: Schema, note: str) -> Schema:
    return schema | {"description": f"{schema.get('description', '')} {note}".lstrip()}
