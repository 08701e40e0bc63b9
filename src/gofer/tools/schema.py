"""From a function's signature to a validator, and to a JSON Schema that wastes no tokens."""

import json
import math
import re
from collections.abc import Callable
from functools import partial
from inspect import Parameter
from typing import Annotated, Any, NotRequired, Unpack, get_args, get_origin
from urllib.parse import unquote

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict, get_type_hints

from gofer.parsing.coerce import Schema, normalize_name
from gofer.tools.signature import bound_names, context_parameters, hint_of, signature_of


class Variadic(list[Any]):
    """The values of a parameter such as `*numbers`, which a model gives as a list."""


def arguments_of(function: Callable[..., Any], described: dict[str, str]) -> TypeAdapter[Any]:
    """Build the validator. It is a TypedDict, for a model would reserve names such as `json`."""
    parameters = signature_of(function).parameters
    bound = bound_names(function) | context_parameters(function).keys()
    fields: dict[str, Any] = {}
    options: dict[str, Any] = {}
    for name, parameter in parameters.items():
        if name in bound:
            continue
        hint = hint_of(parameter, function)
        if parameter.kind is Parameter.VAR_KEYWORD and get_origin(hint) is Unpack:
            [keywords] = get_args(hint)
            for key, each in get_type_hints(keywords, include_extras=True).items():
                fields[key] = each if key in keywords.__required_keys__ else NotRequired[each]
        elif parameter.kind is Parameter.VAR_KEYWORD:
            options["extra_items"] = hint
        elif parameter.kind is not Parameter.VAR_POSITIONAL:
            fields[name] = _field(hint, described.get(name), parameter.default)
        elif hint is not Any or name != "args" or name in described:  # a bare `*args` is a habit
            values = Annotated[list[hint], AfterValidator(Variadic)]  # type: ignore[valid-type]
            fields[name] = _field(values, described.get(name), Field([], validate_default=True))
    arguments = TypedDict("Arguments", fields, **options)  # type: ignore[misc]
    if not (options and bound):
        return TypeAdapter(arguments)
    return TypeAdapter(Annotated[arguments, AfterValidator(partial(_without, bound))])


def _without(bound: set[str], args: dict[str, Any]) -> dict[str, Any]:
    """`**kwargs` takes any name but those that the program has set."""
    if taken := bound & args.keys():
        raise ValueError(f"{min(taken)} cannot be set")
    return args


def _field(hint: Any, description: str | None, default: Any) -> Any:
    notes = [note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)]
    if description := description or " ".join(notes):
        hint = Annotated[hint, Field(description=description)]
    if default is Parameter.empty:
        return hint
    return Annotated[hint, default if isinstance(default, FieldInfo) else Field(default=default)]


def validate(validator: TypeAdapter[Any], args: dict[str, Any]) -> dict[str, Any]:
    """Convert arguments to the function's types, or raise pydantic's ValidationError."""
    try:
        return dict(validator.validate_python(args))
    except ValidationError as error:
        if not any(e["type"].endswith(("_type", "instance_of")) for e in error.errors()):
            raise
        try:  # a strict model takes a date as text, or a tuple as a list, only from JSON
            text = json.dumps(args)
        except (TypeError, ValueError):
            raise error from None
    return dict(validator.validate_json(text))


# The keywords that hold schemas. Any other holds data, in which a `title` is not a title.
_ONE_OR_MORE = {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not"}
_BY_NAME = {"properties", "patternProperties", "$defs", "definitions"}
_SAFE_INTEGER = 2**53 - 1  # JavaScript's own limit, which zod writes into each integer's schema
_IMPLIED: dict[str, list[Any]] = {
    "description": ["", None],
    "default": [None],
    "required": [[]],
    "additionalProperties": [False],
    "propertyNames": [{"type": "string"}],
    "minimum": [-_SAFE_INTEGER],
    "maximum": [_SAFE_INTEGER],
}
_FAMILIAR_FORMATS = ("date", "date-time", "time", "email", "uuid", "ipv4", "ipv6")


def lean(schema: Schema) -> Schema:
    """Drop what tells a model nothing. A schema is paid for in every request."""
    slim: Schema = _lean(schema)
    for section in ("$defs", "definitions"):
        if definitions := slim.pop(section, None):
            used: Schema = {}
            while found := _referred(section, [slim, used]) & (definitions.keys() - used.keys()):
                used |= {name: each for name, each in definitions.items() if name in found}
            slim |= {section: used} if used else {}
    return slim


def without_titles(schema: Any) -> Any:
    """Drop the titles alone, for a schema that a provider may enforce to the letter."""
    if isinstance(schema, list):
        return [without_titles(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    slim = {key: value for key, value in schema.items() if key != "title"}
    for key in slim.keys() & _ONE_OR_MORE:
        slim[key] = without_titles(slim[key])
    for key in slim.keys() & _BY_NAME:
        slim[key] = {name: without_titles(each) for name, each in slim[key].items()}
    return slim


def _referred(section: str, schemas: object) -> set[str]:
    text = json.dumps(schemas, ensure_ascii=False, default=str)
    references = re.findall(f'"#/{re.escape(section)}/([^"/]+)', text)
    return {unquote(name).replace("~1", "/").replace("~0", "~") for name in references}


def _lean(schema: Any, name: str | None = None) -> Any:
    if isinstance(schema, list):
        return [_lean(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    match schema:  # to leave it out is the same as to send null
        case {"default": None, "anyOf": [dict(only), {"type": "null"}], **rest}:
            schema = {**only, **rest}
    slim = {}
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            slim[key] = {k: _lean(v, k if key == "properties" else None) for k, v in value.items()}
        elif not _is_noise(key, schema, name):
            slim[key] = _lean(value) if key in _ONE_OR_MORE else value
    return slim


def _is_noise(key: str, schema: Schema, name: str | None) -> bool:
    value = schema[key]
    if key in ("title", "description") and name and isinstance(value, str):
        repeats_name = normalize_name(value) in ("", normalize_name(name))
        return repeats_name or (key == "title" and bool(schema.get("description")))
    if isinstance(value, float) and not math.isfinite(value):  # which JSON cannot hold
        return True
    if key == "pattern":
        return schema.get("format") in _FAMILIAR_FORMATS
    return key in ("title", "$schema", "$comment") or value in _IMPLIED.get(key, ())
