"""Changing a call's arguments after they have been validated, as a hook or a person does.

They work on the values that the tool would get. To validate those again would repeat whatever the
validators did, such as turning dollars into cents. So what they leave alone is read from the
model's own input again, and only what they change is new.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeAlias

from pydantic import TypeAdapter, ValidationError

from gofer.core.errors import ArgumentError, UsageError
from gofer.core.frozen import thaw
from gofer.core.text import as_text, shorten, to_jsonable
from gofer.tools.arguments import MAX_FAULTS, Signature, read_arguments

Json: TypeAlias = dict[str, Any]
Arguments: TypeAlias = tuple[Json, dict[str, Any]]
"""As input for the tool's validators, and as what those make of it."""


def as_shown(tool: Signature, args: Json, validated: dict[str, Any]) -> Json:
    """The values that the tool gets or, if a validator has renamed some, the input itself."""
    shown: Json = by_alias(tool, to_jsonable(validated))
    return shown if shown.keys() >= args.keys() else args


def by_alias(tool: Signature, values: Any) -> Any:
    """Put values under the names that the model knows them by."""
    if not isinstance(values, dict) or values.keys() <= tool.args.keys():
        return values
    aliases = {field: alias for alias, field in _fields(tool).items()}
    return {aliases.get(name, name): value for name, value in values.items()}


def with_values(
    tool: Signature, given: str | Json, values: Json | None, changed: Json
) -> Arguments:
    """Read what the model gave, put in what was `changed`, and make it come out as `values`."""
    args, validated = read_arguments(tool, given)
    if values is None or (values == args and not changed):
        return args, validated
    if (shown := as_shown(tool, args, validated)) is args:
        return read_arguments(tool, values)
    if (edited := _input_for(args, shown, values, changed)) != args:
        args, validated = _read(tool, edited, changed)
    # A default or a validator may give another value each time, such as a new id.
    for name, field in _paired(tool, values.keys() - changed.keys(), validated):
        if to_jsonable(validated[field]) != values[name]:
            with suppress(ArgumentError):
                pinned, read = _read(tool, args | {name: values[name]}, [name])
                if to_jsonable(read[field]) == values[name]:
                    args, validated[field] = pinned, read[field]
    return args, validated


def check_edit(tool: Signature, given: str | Json, edit: Json, changed: Json) -> None:
    """Refuse what would be repaired if a model had written it. A blank is not a missing amount."""
    faults = []
    try:
        args, validated = read_arguments(tool, given)
        shown = as_shown(tool, args, validated)
        args = edit if shown is args else _input_for(args, shown, edit, changed)
        tool.validate(thaw(args))
        read = read_arguments(tool, args)[0]
        faults = [
            f"{name}: {_shown(value)} does not fit"
            if name in tool.args
            else f"{name}: No such name"
            for name, value in args.items()
            if name not in read or differs(value, read[name])
        ] or _against_schema(tool, read, changed)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}"
            + ("" if fault["type"] == "missing" else f", not {_shown(fault['input'])}")
            for fault in error.errors()
        ]
    except ArgumentError as error:
        faults = list(error.faults)
    except Exception as error:  # from a user's own validator
        faults = [f"A validator raised {type(error).__name__}"]
    if faults:
        raise UsageError(
            f"The edited arguments cannot be used, so the call still waits. "
            f"{'. '.join(faults[:MAX_FAULTS])}. {tool.name} takes: {', '.join(tool.args)}."
        )


def differs(typed: Any, result: Any) -> bool:
    """Say whether something that was typed came out otherwise, apart from defaults and spelling."""
    if isinstance(typed, dict) and isinstance(result, dict):
        return any(name not in result or differs(v, result[name]) for name, v in typed.items())
    if isinstance(typed, list) and isinstance(result, list) and len(typed) == len(result):
        return any(map(differs, typed, result))
    with suppress(ArithmeticError):
        return Decimal(str(typed)) != Decimal(str(result))
    return bool(typed != result)


def _against_schema(tool: Signature, args: Json, changed: Json) -> list[str]:
    """A bare JSON Schema has no validator, and its server may take a blank for no amount."""
    if not isinstance(tool.args_schema, dict):
        return []
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    kind = validators.validator_for(tool.args_schema, Draft202012Validator)
    with suppress(Exception):  # the schema is broken, or refers to one that is never fetched
        errors = kind(tool.args_schema, registry=Registry()).iter_errors(args)
        ours = (error for error in errors if error.path and error.path[0] in changed)
        return [f"{error.json_path[2:]}: {shorten(error.message, 200)}" for error in ours]
    return []


def _fields(tool: Signature) -> dict[str, str]:
    """For each name that the model is shown, the one under which the tool gets its value."""
    if tool.args_schema is None or isinstance(tool.args_schema, dict):
        return {}
    return dict(zip(tool.args, _field_names(tool.args_schema), strict=False))


@lru_cache(128)
def _field_names(model: Any) -> list[str]:
    validator = model if isinstance(model, TypeAdapter) else TypeAdapter(model)
    return list(validator.json_schema(by_alias=False).get("properties", ()))


def _paired(tool: Signature, names: Iterable[str], validated: Json) -> list[tuple[str, str]]:
    """Pair each name with its key in `validated`, if it has one."""
    fields = _fields(tool)
    return [(name, field) for name in names if (field := fields.get(name, name)) in validated]


def _input_for(args: Json, shown: Json, values: Json, changed: Json) -> Json:
    kept = {name: value for name, value in args.items() if name in values}
    new = values.keys() & changed.keys()
    return kept | {name: _merged(args.get(name), shown.get(name), changed[name]) for name in new}


def _merged(given: Any, shown: Any, new: Any) -> Any:
    """Within a value that was changed, keep the input for each part that was not."""
    if new == shown and given is not None:
        return given
    if all(isinstance(each, dict) for each in (given, shown, new)):
        return {key: _merged(given.get(key), shown.get(key), new[key]) for key in new}
    if all(isinstance(each, list) for each in (new, given, shown)) and len(given) == len(shown):
        if len(new) == len(shown) and not all(item in shown for item in new):
            return list(map(_merged, given, shown, new))
        return [given[shown.index(item)] if item in shown else item for item in new]
    return new


def _read(tool: Signature, given: Json, new: Collection[str]) -> Arguments:
    """A new number is checked by the validators, but is already in the tool's own unit."""
    args, validated = read_arguments(tool, given)
    for name, field in _paired(tool, given.keys() & set(new), validated):
        number = validated[field]
        if type(number) in (int, float, Decimal) and differs(given[name], number):
            # A cap or a rounding changes nothing the second time. A change of unit does.
            with suppress(ArgumentError):
                if read_arguments(tool, args | {name: to_jsonable(number)})[1][field] == number:
                    continue
            with suppress(ArithmeticError, ValueError):
                validated[field] = type(number)(str(given[name]))
    return args, validated


def _shown(value: object) -> str:
    return shorten(repr(value) if isinstance(value, str) else as_text(value), 80)
