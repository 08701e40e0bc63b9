"""Tools that a run's caller runs, as a browser does. What it says of them is not trusted."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from gofer.core.calls import READ_RESULT
from gofer.core.errors import ArgumentError, UsageError
from gofer.core.requests import ToolSpec
from gofer.core.text import shorten
from gofer.core.wait import Wait
from gofer.parsing.coerce import normalize_name
from gofer.tools import search
from gofer.tools.tool import Tool

MOST_TOOLS, MOST_CHARACTERS, MOST_VALUES, MOST_LEVELS = 64, 100_000, 5_000, 40

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,63}")
# A stranger's schema could make one check take for ever by way of these.
_UNCHECKED = {"pattern", "$ref", "$dynamicRef", "$recursiveRef", "$schema", "$id"}
_REFUSED = {"patternProperties", "unevaluatedProperties", "unevaluatedItems"}


class CallerTool(Tool):
    """A call only waits for its result, so one that a crash interrupted is simply made again."""

    def __init__(self, spec: ToolSpec, allowance: Iterator[int]) -> None:
        from jsonschema import Draft202012Validator, validators

        schema = spec.parameters
        if not isinstance(schema, dict) or schema.get("type", "object") != "object":
            raise ValueError("it must describe an object")
        kind = validators.validator_for(schema, Draft202012Validator)
        kind.check_schema(checked := _inlined(schema, schema, allowance))
        self._checker = kind(checked)
        super().__init__(spec.name, _wait, spec.description, args_schema=schema, idempotent=True)

    def validate(self, args: dict[str, Any]) -> dict[str, Any]:
        if fault := next(self._checker.iter_errors(args), None):
            why = shorten(f"{fault.json_path}: {fault.message}", 300)
            raise ArgumentError(f"Invalid arguments for {self.name}. {why}.", [why])
        return args


def _wait(**args: object) -> Wait:
    return Wait.result()


def read_specs(given: Iterable[dict[str, Any]]) -> tuple[ToolSpec, ...]:
    """Check what a caller declares: the `name`, `description` and `parameters` of each tool."""
    try:
        listed = [(t["name"], t.get("description") or "", t.get("parameters") or {}) for t in given]
        text = json.dumps(listed, ensure_ascii=False, allow_nan=False)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise UsageError(
            "Give the caller's tools as a list of JSON objects, "
            "each with a name, a description and parameters."
        ) from None
    if len(listed) > MOST_TOOLS or len(text) > MOST_CHARACTERS:
        raise UsageError(
            f"A caller may offer {MOST_TOOLS} tools, of {MOST_CHARACTERS:,} characters in all."
        )
    _build(text)
    return tuple(ToolSpec(*each) for each in listed)


def caller_tools(specs: Iterable[ToolSpec]) -> list[Tool]:
    listed = [(spec.name, spec.description, spec.parameters) for spec in specs]
    return _build(json.dumps(listed, ensure_ascii=False))


def taken_names(specs: Iterable[ToolSpec], own: Iterable[str]) -> list[str]:
    """Name those that a model could mean when it calls one of the agent's own tools."""
    taken = set(map(normalize_name, [*own, READ_RESULT, search.NAME]))
    return [spec.name for spec in specs if normalize_name(spec.name) in taken]


@lru_cache(32)  # a page offers the same tools with each question
def _build(text: str) -> list[Tool]:
    tools: dict[str, Tool] = {}
    allowance = iter(range(MOST_VALUES, 0, -1))
    for name, description, parameters in json.loads(text):
        if not (isinstance(name, str) and _NAME.fullmatch(name) and isinstance(description, str)):
            raise UsageError(
                f"The caller's tool {name!r:.80} needs a text as its description, and a name of "
                "up to 64 letters, digits, _, . or - that begins with a letter."
            )
        if (key := normalize_name(name)) in tools:
            raise UsageError(f"Two of the caller's tools are named {name!r}. Rename one.")
        try:
            tools[key] = CallerTool(ToolSpec(name, description, parameters), allowance)
        except Exception as error:
            why = shorten(str(error).partition("\n")[0], 200)
            raise UsageError(f"The schema of the caller's tool {name} is refused: {why}.") from None
    return list(tools.values())


def _inlined(value: Any, root: dict[str, Any], allowance: Iterator[int], level: int = 0) -> Any:
    """Copy a schema for the validator, with each reference replaced by what it refers to."""
    if level > MOST_LEVELS or not next(allowance, 0):
        raise ValueError("the schemas are too large or too deep, or this one refers to itself")
    if isinstance(value, list):
        return [_inlined(each, root, allowance, level + 1) for each in value]
    if not isinstance(value, dict):
        return value
    if refused := _REFUSED & value.keys():
        raise ValueError(f"it may not use {min(refused)}")
    copy = {
        key: _inlined(each, root, allowance, level + 1)
        for key, each in value.items()
        if not (key in _UNCHECKED and isinstance(each, str))
    }
    if not isinstance(reference := value.get("$ref"), str):
        return copy
    return {"allOf": [copy, _inlined(_look_up(reference, root), root, allowance, level + 1)]}


def _look_up(reference: str, root: dict[str, Any]) -> Any:
    from referencing import Registry, Resource, exceptions

    try:  # with an empty registry, nothing is fetched
        return Registry().resolver_with_root(Resource.opaque(root)).lookup(reference).contents
    except exceptions.Unresolvable:
        raise ValueError(f"its $ref {reference!r:.80} is no part of it") from None
