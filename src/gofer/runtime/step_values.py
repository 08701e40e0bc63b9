"""A workflow's arguments and results go through the log. They come out the same, or are refused."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from gofer.core.call_state import CallState
from gofer.core.errors import UsageError
from gofer.core.frozen import thaw
from gofer.core.run import Run
from gofer.core.text import as_text, to_jsonable
from gofer.runtime.config import SubAgent
from gofer.tools import results
from gofer.tools.arguments import read_arguments
from gofer.tools.edits import by_alias, differs
from gofer.tools.tool import Tool

_SCALARS = (str, int, float, bool, type(None))
_PLAIN = (*_SCALARS, list, tuple, Mapping)
_CLASS = "$class"
_ANY = TypeAdapter[Any](Any)


def as_argument(value: object) -> Any:
    """Its JSON, with each set sorted, since a set's order differs from one process to the next."""
    written = to_jsonable(value)
    if isinstance(written, list | dict):
        with suppress(ValueError):  # it holds itself
            return _sets_sorted(written, _ANY.dump_python(value, by_alias=True, warnings=False))
    return written


def arguments_for(
    tool: Tool, values: Sequence[object], written: Sequence[Any], keywords: Sequence[str]
) -> dict[str, Any]:
    """Name them. A mistake is raised before the call is logged, so that it can be mended."""
    names = [*list(tool.args)[: len(values) - len(keywords)], *keywords]
    if len(args := dict(zip(names, written, strict=False))) < len(values):
        raise UsageError(f"{tool.name} was given too many arguments: it takes {[*tool.args]}.")
    schema = tool.spec.parameters
    has_strays = args.keys() - tool.args.keys() and not schema.get("additionalProperties")
    if has_strays or not args.keys() >= set(schema.get("required", ())):
        raise UsageError(f"{tool.name} was given {names}, but takes {[*tool.args]}.")
    if all(type(value) in _SCALARS for value in values) and not isinstance(tool, SubAgent):
        return args
    what = f"An argument for {tool.name}"
    if not isinstance(tool, SubAgent) or tool.config().catch_up:  # a model reads any text
        check_exact(values, what)
    if isinstance(tool, SubAgent):
        return {name: as_text(value) for name, value in args.items()}
    try:
        arriving = by_alias(tool, read_arguments(tool, args)[1])
    except Exception:  # the step fails for it
        return args
    for name, value in (
        () if isinstance(tool.args_schema, dict) else zip(names, values, strict=True)
    ):
        is_untyped = tool.args.get(name, {}).keys() <= {"title", "description", "default"}
        if is_untyped and not isinstance(value, _PLAIN):
            kind = type(value).__name__
            raise UsageError(f"{what} would arrive as JSON. Declare it as `{name}: {kind}`.")
        for was, now in _parts(value, arriving.get(name)):
            if was is not value and isinstance(now, _PLAIN) and not isinstance(was, _PLAIN):
                raise UsageError(
                    f"{what} holds a {type(was).__name__}, which would arrive as JSON. Declare "
                    f"what is inside `{name}`, or convert it first."
                )
        if why := _changed(value, arriving.get(name)):
            raise UsageError(f"{what} cannot be passed on as it is. {why}.")
    return args


def check_exact(value: object, what: str) -> None:
    """Refuse a value that would not be the same once it had been through JSON."""
    try:
        results.Exactness(as_json=True).convert(value)
    except ValueError as error:
        raise UsageError(f"{what} cannot be passed on as it is. {_reason(error)}.") from None


class Results:
    """Writes and reads those of one workflow's tools."""

    def __init__(self) -> None:
        self._type_of = cache(results.checked_type)

    def to_log(self, tool: Tool, value: object) -> Any:
        """Classes with the same fields look alike in JSON, so the log then says which it was."""
        logged = results.to_log(value)
        if isinstance(logged, dict) and _CLASS in logged:  # its own key must not pass for ours
            return {_CLASS: type(value).__name__, "value": logged, "problem": ""}
        if not (isinstance(logged, list | dict) and (declared := self._type_of(tool))):
            return logged
        with suppress(Exception):  # `read` meets it too, once the result is safe
            plain, name = results.from_log(logged), type(value).__name__
            if _changed(value, declared.validate_python(plain)):
                own = results.member_type(tool, name) or declared
                why = _changed(value, own.validate_python(plain))
                return {_CLASS: name, "value": logged, "problem": why}
        return logged

    def read(self, tool: Tool, run: Run, call: CallState) -> Any:
        assert call.ended
        if call.waiting:  # its result came from outside, and is not what its tool returned
            return thaw(call.ended.result)
        value = results.value_of(call, tool)
        try:
            if isinstance(tool, SubAgent):
                return _output_of(tool, run.children.get(call.number), value)
            return self._typed(tool, call, value)
        except ValueError as error:
            raise UsageError(
                f"The result of step {call.number} ({tool.name}) is stored, but does not fit its "
                f"declared type. {_reason(error)}. Change the type or take it away, and resume "
                "the run."
            ) from None

    def _typed(self, tool: Tool, call: CallState, value: Any) -> Any:
        assert call.ended
        declared = self._type_of(tool)
        if isinstance(value, dict) and _CLASS in value and not call.decision:
            if declared and value["problem"]:
                raise ValueError(value["problem"])
            declared, value = results.member_type(tool, value[_CLASS]) or declared, value["value"]
        if call.ended.files:
            return results.with_files(value, list(call.ended.files))
        if not declared or (call.decision and results.may_wait(tool)):
            return value
        typed = declared.validate_python(value, strict=False)
        results.Exactness(as_json=False).convert(typed)
        pair = to_jsonable(value), to_jsonable(typed)
        if not call.decision and differs(*pair) and differs(*map(_unordered, pair)):
            raise ValueError("It comes out otherwise when it is read as that")
        return typed


def _output_of(tool: SubAgent, child: Run | None, value: Any) -> Any:
    config = tool.config()
    read, answer = (config.of(child) if child else config).read_output, child and child.finished
    if not read or (answer and not answer.log):
        return value
    # Validators may change a value each time, so begin from the model's own words.
    if answer and to_jsonable(output := read(answer.log)) == to_jsonable(value):
        return output
    return read(as_text(value))


def _changed(value: Any, read: Any) -> str:
    """Say what has come back from its JSON as something else that only looks the same."""
    for was, now in _parts(value, read):
        if None not in (_fields(was), _fields(now)) and not isinstance(was, type(now)):
            names = f"{type(was).__name__} would come back as {type(now).__name__}"
            return f"{names}, so give each a Literal field that tells them apart"
        are_dicts = isinstance(was, dict) and isinstance(now, dict)
        if are_dicts and (int, str) in zip(map(type, was), map(type, now), strict=False):
            return "A dict's keys would come back as text, so declare it as dict[int, ...]"
    return ""


def _parts(value: Any, read: Any) -> Iterator[tuple[Any, Any]]:
    """Pair a value, and each part of it that is no scalar, with what its JSON was read as."""
    yield value, read
    pairs: Iterable[tuple[Any, Any]] = ()
    if (own := _fields(value)) is not None and (other := _fields(read)) is not None:
        pairs = ((own.get(name), each) for name, each in other.items())
    elif isinstance(value, dict) and isinstance(read, dict):
        pairs = ((each, read[key]) for key, each in value.items() if key in read)
    elif isinstance(value, list | tuple) and isinstance(read, list | tuple):
        pairs = zip(value, read, strict=False)
    for was, now in pairs:
        if type(was) not in _SCALARS:
            yield from _parts(was, now)


def _fields(value: Any) -> dict[str, Any] | None:
    if is_dataclass(value):
        return {each.name: getattr(value, each.name, None) for each in fields(value)}
    return vars(value) if isinstance(value, BaseModel) else None


def _sets_sorted(written: Any, value: Any) -> Any:
    if isinstance(value, dict) and isinstance(written, dict) and len(value) == len(written):
        items = map(_sets_sorted, written.values(), value.values())
        return dict(zip(written, items, strict=True))
    if isinstance(value, list | tuple) and isinstance(written, list) and len(value) == len(written):
        return list(map(_sets_sorted, written, value))
    is_set = isinstance(value, set | frozenset) and isinstance(written, list)
    return sorted(written, key=repr) if is_set else written


def _unordered(value: Any) -> Any:
    """A result that was a set is logged as a list, in the order that it had in that process."""
    if isinstance(value, dict):
        return {key: _unordered(item) for key, item in value.items()}
    return sorted(map(_unordered, value), key=repr) if isinstance(value, list) else value


def _reason(error: ValueError) -> str:
    return error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
