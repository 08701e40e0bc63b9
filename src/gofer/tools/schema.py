"""From a function's signature and docstring to a validator and a JSON Schema."""

import inspect
from collections.abc import Callable
from functools import partial
from inspect import Parameter
from itertools import takewhile
from typing import Annotated, Any, get_type_hints

from pydantic import Field, TypeAdapter
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def named_parameters(function: Callable[..., Any]) -> list[Parameter]:
    # What a partial has bound may be a key, so the model neither sees nor sets it.
    bound = function.keywords if isinstance(function, partial) else {}
    parameters = inspect.signature(function).parameters.values()
    return [p for p in parameters if p.kind not in _VARIADIC and p.name not in bound]


def read_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """Split a docstring into what it says of the whole, and what it says of each argument."""
    if "\n" not in docstring:
        return docstring, {}
    import docstring_parser

    parsed = docstring_parser.parse(docstring)
    described = {p.arg_name: p.description for p in parsed.params if p.description}
    if not described:
        return docstring, {}
    parsed.meta = [item for item in parsed.meta if item not in parsed.params]
    return docstring_parser.compose(parsed).strip(), described


def arguments_of(function: Callable[..., Any], described: dict[str, str]) -> TypeAdapter[Any]:
    """Build the validator. It is a TypedDict, for a model would reserve names such as `json`."""
    annotated = inspect.unwrap(getattr(function, "func", function))  # sees through `partial`
    hints = get_type_hints(
        annotated if inspect.isroutine(annotated) else type(annotated).__call__, include_extras=True
    )
    fields = {}
    for parameter in named_parameters(function):
        hint = hints.get(parameter.name, Any)
        notes = [note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)]
        if description := described.get(parameter.name) or " ".join(notes):
            hint = Annotated[hint, Field(description=description)]
        if isinstance(parameter.default, FieldInfo):
            hint = Annotated[hint, parameter.default]
        elif parameter.default is not Parameter.empty:
            hint = Annotated[hint, Field(default=parameter.default)]
        fields[parameter.name] = hint
    return TypeAdapter(TypedDict("Arguments", fields))  # type: ignore[operator]


def without_titles(schema: Any) -> Any:
    """Drop the titles that pydantic adds. They repeat the names, and cost tokens on every call."""
    if isinstance(schema, list):
        return [without_titles(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    trimmed = {}
    for key, value in schema.items():
        if key in ("properties", "$defs"):  # here the keys are names, and one may be `title`
            trimmed[key] = {name: without_titles(item) for name, item in value.items()}
        elif key in ("default", "const", "enum", "examples"):
            trimmed[key] = value
        elif key != "title":
            trimmed[key] = without_titles(value)
    return trimmed


def passed_by_position(function: Callable[..., Any], fields: list[str]) -> tuple[list[str], ...]:
    """Name the leading arguments to pass by position: of a dict input, and of a text input.

    Classic passes a text by position and a dict by keyword, and users' decorators rely on both.
    """
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # some built-in functions have no signature, and take no keywords
        return fields, fields
    open_ended = any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
    if len(fields) == 1 and fields[0] not in parameters and not open_ended:
        return fields, fields
    leading = [name for name, p in parameters.items() if p.kind < Parameter.VAR_POSITIONAL]
    names = list(takewhile(fields.__contains__, leading))
    count = sum(p.kind is Parameter.POSITIONAL_ONLY for p in parameters.values())
    # `functools.wraps` shows the inner function's signature, but each wrapper has its own, in
    # which the arguments may have other names, or none.
    while hasattr(function, "__wrapped__"):
        wrapper, function = function, function.__wrapped__
        if not (inspect.isfunction(wrapper) or inspect.ismethod(wrapper)):
            continue  # such as `functools.cache`, which passes on whatever it gets
        own = inspect.signature(wrapper, follow_wrapped=False).parameters.values()
        kinds = {p.kind for p in own}
        if Parameter.VAR_POSITIONAL in kinds and Parameter.VAR_KEYWORD not in kinds:
            return names, names
        for position, parameter in enumerate(own, 1):
            if parameter.kind < Parameter.VAR_POSITIONAL and parameter.name not in names:
                count = max(count, position)
    return names[:count], names[: count or 1]
