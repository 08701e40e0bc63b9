"""Changing a call's arguments after they have been validated, as a hook or a person does.

They work on the values that the tool would get. To validate those again would repeat whatever the
validators did, such as turning dollars into cents. So what they leave alone is read from the
model's own input again, and only what they change is new.
"""

from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeAlias

from pydantic import ValidationError

from gofer.core.errors import ArgumentError, UsageError
from gofer.core.frozen import thaw
from gofer.core.text import as_text, shorten, to_jsonable
from gofer.tools.arguments import MAX_FAULTS, Signature, read_arguments

Json: TypeAlias = dict[str, Any]
Arguments: TypeAlias = tuple[Json, dict[str, Any]]
"""As input for the tool's validators, and as what those make of it."""


def as_shown(args: Json, validated: dict[str, Any]) -> Json:
    """The values that the tool gets, unless it takes them under other names than the model's."""
    return to_jsonable(validated) if validated.keys() >= args.keys() else args


def with_values(
    tool: Signature, given: str | Json, values: Json | None, changed: Json
) -> Arguments:
    """Read what the model gave, put in what was `changed`, and make it come out as `values`."""
    args, validated = read_arguments(tool, given)
    if values is None:
        return args, validated
    if (edited := _input_for(args, validated, values, changed)) != args:
        args, validated = _read(tool, edited, changed)
    # A default or a validator may give another value each time, such as a new id.
    for name in (values.keys() & validated.keys()).difference(changed):
        if to_jsonable(validated[name]) != values[name]:
            with suppress(ArgumentError):
                pinned, read = _read(tool, args | {name: values[name]}, [name])
                if to_jsonable(read[name]) == values[name]:
                    args, validated[name] = pinned, read[name]
    return args, validated


def check_edit(tool: Signature, given: str | Json, edit: Json, changed: Json) -> None:
    """Refuse what would be repaired if a model had written it. A blank is not a missing amount."""
    faults = []
    try:
        args = _input_for(*read_arguments(tool, given), edit, changed)
        tool.validate(thaw(args))
        read = read_arguments(tool, args)[0]
        faults = [
            f"{name}: {_shown(value)} does not fit"
            if name in tool.args
            else f"{name}: No such name"
            for name, value in args.items()
            if name not in read or differs(value, read[name])
        ]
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


def _input_for(args: Json, validated: dict[str, Any], values: Json, changed: Json) -> Json:
    if not validated.keys() >= args.keys():  # what was shown is the input itself
        return values
    shown = to_jsonable(validated)
    kept = {name: value for name, value in args.items() if name in values}
    new = values.keys() & changed.keys()
    return kept | {name: _merged(args.get(name), shown.get(name), changed[name]) for name in new}


def _merged(given: Any, shown: Any, new: Any) -> Any:
    """Within a value that was changed, keep the input for each part that was not."""
    if new == shown and given is not None:
        return given
    if all(isinstance(each, dict) for each in (given, shown, new)):
        return {key: _merged(given.get(key), shown.get(key), new[key]) for key in new}
    if all(isinstance(each, list) and len(each) == len(new) for each in (new, given, shown)):
        return list(map(_merged, given, shown, new))
    return new


def _read(tool: Signature, given: Json, new: Collection[str]) -> Arguments:
    """A new number is checked by the validators, but is already in the tool's own unit."""
    args, validated = read_arguments(tool, given)
    for name in validated.keys() & given.keys() & set(new):
        number = validated[name]
        if type(number) in (int, float, Decimal) and differs(given[name], number):
            # A cap or a rounding changes nothing the second time. A change of unit does.
            with suppress(ArgumentError):
                if read_arguments(tool, args | {name: to_jsonable(number)})[1][name] == number:
                    continue
            with suppress(ArithmeticError, ValueError):
                validated[name] = type(number)(str(given[name]))
    return args, validated


def _shown(value: object) -> str:
    return shorten(repr(value) if isinstance(value, str) else as_text(value), 80)
