"""Tools and calls in the notation that small models know best: `name(argument="JSON value")`."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from gofer.core.requests import ToolSpec
from gofer.core.text import as_text
from gofer.models.wires.tool_specs import map_children

MAX_CALLS = 8

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "null"}
# One line, spaced as the examples are. What the grammar cannot express is left to validation.
_LAYOUT = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": True,
    "coerce_one_of": True,
}
_decode = json.JSONDecoder().raw_decode


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]

    def __str__(self) -> str:
        listed = ", ".join(f"{name}={_json(value)}" for name, value in self.arguments.items())
        return f"{self.name}({listed})"


def describe(tool: ToolSpec) -> str:
    schema = tool.parameters
    lines = [f"{tool.name}({_fields(schema, schema.get('$defs', {}))}): {tool.description}"]
    for name, field in schema.get("properties", {}).items():
        if note := field.get("description"):
            lines.append(f"  {name}: {note}")
    return "\n".join(lines)


def _fields(schema: dict[str, Any], definitions: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}{'' if name in schema.get('required', ()) else '?'}: {_type(field, definitions)}"
        for name, field in schema.get("properties", {}).items()
    )


def _type(schema: Any, definitions: dict[str, Any]) -> str:
    match schema:
        case {"$ref": str(reference)}:
            name = reference.rpartition("/")[2]
            others = {other: kind for other, kind in definitions.items() if other != name}
            return _type(definitions[name], others) if name in definitions else name
        case {"enum": values}:
            return " | ".join(map(_json, values))
        case {"anyOf": kinds} | {"oneOf": kinds}:
            return " | ".join(_type(kind, definitions) for kind in kinds)
        case {"type": "array"}:
            return f"list[{_type(schema.get('items'), definitions)}]"
        case {"type": "object"}:
            return f"{{{_fields(schema, definitions)}}}" if schema.get("properties") else "dict"
        case {"type": str(kind)}:
            return _TYPES.get(kind, kind)
    return "any"


def call_rules(tools: Sequence[ToolSpec]) -> list[str]:
    """The rules of a Lark grammar in which `calls` is some valid calls of one of these tools.

    A call of another tool waits for the next turn, since it may depend on these calls' results.
    """
    runs = (f'tool{n} (" and " tool{n}){{0,{MAX_CALLS - 1}}}' for n in range(len(tools)))
    rules = ["calls: " + " | ".join(runs)]
    for index, tool in enumerate(tools):
        schema, rule = map_children(tool.parameters, _closed), f"tool{index}"
        fields = schema.get("properties", {})
        rules.append(f'{rule}: {_json(tool.name + "(")} {rule}_first0 ")"')
        # Arguments come in order. `first` is the rest of the list if none was written, else `next`.
        for at, (name, field) in enumerate(fields.items()):
            value = f"{rule}_value{at}"
            rules.append(json_rule(value, field, schema.get("$defs", {})))
            for state, comma in (("first", ""), ("next", ", ")):
                given = f"{_json(f'{comma}{name}=')} {value} {rule}_next{at + 1}"
                skipped = "" if name in schema.get("required", ()) else f" | {rule}_{state}{at + 1}"
                rules.append(f"{rule}_{state}{at}: {given}{skipped}")
        rules += [f'{rule}_{state}{len(fields)}: ""' for state in ("first", "next")]
    return rules


def _closed(schema: dict[str, Any]) -> dict[str, Any]:
    """A tool refuses a name that an object does not list, whereas JSON Schema allows it."""
    listed = schema.get("properties")
    if "allOf" in schema or (listed and schema.keys() & {"anyOf", "oneOf", "$ref"}):
        return schema  # each part lists only some of the names
    schema = map_children(schema, _closed)
    is_whole = listed and listed.keys() >= set(schema.get("required", ()))
    return {"additionalProperties": False, **schema} if is_whole else schema


def with_types_only(tool: ToolSpec) -> ToolSpec:
    fields = {
        name: {"type": field["type"]} if isinstance(field, dict) and "type" in field else {}
        for name, field in tool.parameters.get("properties", {}).items()
    }
    required = tool.parameters.get("required", [])
    return ToolSpec(tool.name, tool.description, {"properties": fields, "required": required})


def json_rule(name: str, schema: Any, definitions: dict[str, Any] | None = None) -> str:
    schema = schema if isinstance(schema, dict) else {}  # `true` is a schema too
    return f"{name}: %json " + _json({"$defs": definitions or {}, **schema, "x-guidance": _LAYOUT})


def read_calls(text: str, tools: Sequence[ToolSpec]) -> list[Call]:
    """Read what `call_rules` allows. Raise ValueError for anything else, as for a part of it."""
    for tool in tools:
        if text.startswith(f"{tool.name}("):
            call, at = Call(tool.name, {}), len(tool.name) + 1
            while not text.startswith(")", at):
                equals = text.index("=", at)
                name = text[at:equals].removeprefix(", ")
                call.arguments[name], at = _decode(text, equals + 1)
            rest = text[at + 1 :]
            return [call, *(read_calls(rest.removeprefix(" and "), tools) if rest else ())]
    raise ValueError(f"Not a call: {text}")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else as_text(value)
