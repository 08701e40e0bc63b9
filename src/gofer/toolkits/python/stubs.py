"""Tools as Python functions: the signatures that a model reads, and the calls that it writes."""

import builtins
import json
import keyword
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from gofer.core.errors import UsageError
from gofer.core.requests import LISTING_SEPARATOR
from gofer.core.text import to_jsonable
from gofer.parsing.coerce import Schema, choices
from gofer.tools.results import UNKNOWN_TYPE, result_type
from gofer.tools.tool import Tool

MAX_DEPTH = 4

_NAMES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_NAMES |= {"array": "list", "object": "dict"}
_KEPT = {"decimal": "Decimal"} | {n: n for n in ("bytes", "date", "datetime", "time", "timedelta")}


def by_function_name(tools: list[Tool]) -> dict[str, Tool]:
    functions: dict[str, Tool] = {}
    for tool in tools:
        name = _identifier(tool.name)
        name += "_" * hasattr(builtins, name)  # which would be found first
        if (other := functions.setdefault(name, tool)) is not tool:
            raise UsageError(
                f"The tools {other.name!r} and {tool.name!r} would both be {name} in Python. "
                "Give one another name."
            )
    return functions


def described(functions: dict[str, Tool]) -> str:
    """Give the signatures. The tools' listings come after them all, as in any description."""
    stubs = "\n".join(_stub(name, tool) for name, tool in functions.items())
    listings = "\n".join(
        f"For {name}:\n{listing}"
        for name, tool in functions.items()
        if (listing := tool.spec.description.partition(LISTING_SEPARATOR)[2])
    )
    return stubs + LISTING_SEPARATOR + listings if listings else stubs


def _stub(name: str, tool: Tool) -> str:
    spec = tool.spec
    schema, fields = spec.parameters, spec.parameters["properties"]
    parameters, notes = [], [spec.description.partition(LISTING_SEPARATOR)[0].strip()]
    for key in _parameters(tool):
        field = fields[key] if isinstance(fields[key], dict) else {}
        parameter = f"{_identifier(key)}: {_annotation(field, schema)}"
        if key not in schema.get("required", ()):
            parameter += f" = {field.get('default')!r}"
        parameters.append(parameter)
        notes += _notes(_identifier(key), field, schema)
    if schema.get("additionalProperties"):
        parameters.append("**more")
    returns = _result_schema(tool)
    arrow = f" -> {_annotation(returns, returns)}" if returns else ""
    docstring = "\n".join(notes).replace("\n", "\n    ")
    return f'def {name}({", ".join(parameters)}){arrow}:\n    """{docstring}"""'


def _notes(path: str, schema: Any, root: Schema) -> Iterator[str]:
    """Yield the descriptions of an argument and of the fields within it."""
    if isinstance(schema, dict) and "description" in schema:
        yield f"{path}: {schema['description']}"
    for choice in choices(schema, root) if path.count("[") < MAX_DEPTH else ():
        if "items" in choice:
            yield from _notes(f"{path}[i]", choice["items"], root)
        for name, field in choice.get("properties", {}).items():
            yield from _notes(f"{path}[{name!r}]", field, root)


def arguments(tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Name a call's arguments as the tool does, or raise TypeError as Python would."""
    names = _parameters(tool)
    if len(args) > len(names):
        raise TypeError(f"{tool.name} takes {len(names)} arguments, and was given {len(args)}")
    given, real = dict(zip(names, args, strict=False)), {_identifier(name): name for name in names}
    for key, value in kwargs.items():
        if (name := real.get(key, key)) in given:
            raise TypeError(f"{tool.name} was given two values for {key}")
        if name not in names and names and not tool.spec.parameters.get("additionalProperties"):
            raise TypeError(f"{tool.name} has no argument {key}")
        given[name] = value
    return dict(to_jsonable(given))


def _parameters(tool: Tool) -> list[str]:
    required = tool.spec.parameters.get("required", ())
    return sorted(tool.args, key=lambda name: name not in required)


def _identifier(name: str) -> str:
    name = re.sub(r"\W+|^(?=\d)", "_", name)
    return name + "_" * keyword.iskeyword(name)


def _result_schema(tool: Tool) -> Schema | None:
    if declared := result_type(tool):
        with suppress(*UNKNOWN_TYPE):
            return declared.json_schema(mode="serialization", schema_generator=_AsInAScript)
    return tool.result_schema


class _AsInAScript(GenerateJsonSchema):
    """Names the types that a script gets as they are, where JSON Schema would say "string"."""

    def _own_type(self, schema: Any) -> Schema:
        return {"x-python": _KEPT[schema["type"]]}

    decimal_schema = bytes_schema = _own_type
    date_schema = datetime_schema = time_schema = timedelta_schema = _own_type

    def dict_schema(self, schema: Any) -> Schema:
        parts = (schema.get(part, {"type": "any"}) for part in ("keys_schema", "values_schema"))
        return {"type": "object", "x-entries": [self.generate_inner(part) for part in parts]}


def _annotation(schema: Any, root: Schema, depth: int = 0) -> str:
    return " | ".join(dict.fromkeys(_type(each, root, depth) for each in choices(schema, root)))


def _type(schema: Schema, root: Schema, depth: int) -> str:
    """An object is written as a dict of types, which shows that it is read with brackets."""
    match schema:
        case {"enum": list(values)}:
            return f"Literal{values!r}"
        case {"const": value}:
            return f"Literal[{value!r}]"
        case {"x-python": str(name)}:
            return name
        case {"x-entries": [keys, values]} if (keys or values) and depth < MAX_DEPTH:
            key = _annotation(keys, root, MAX_DEPTH).replace("list", "tuple")
            return f"dict[{key}, {_annotation(values, root, depth + 1)}]"
        case {"items": dict(items)} if items and depth < MAX_DEPTH:
            return f"list[{_annotation(items, root, depth + 1)}]"
        case {"properties": dict(fields)} if fields and depth < MAX_DEPTH:
            members = (
                f"{json.dumps(name, ensure_ascii=False)}: {_annotation(field, root, depth + 1)}"
                for name, field in fields.items()
            )
            return f"{{{', '.join(members)}}}"
        case {"type": "string", "format": str(format)}:
            return f"Annotated[str, {format!r}]"
    return _NAMES.get(schema.get("type", ""), "Any")
