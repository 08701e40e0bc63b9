"""From a reply as it came to a message whose calls can be run, and sent back to any server."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from gofer.core.calls import UNREADABLE
from gofer.core.messages import AIMessage, InvalidToolCall, RawCall, ToolCall, ToolMessage
from gofer.core.requests import Request
from gofer.core.text import as_text
from gofer.core.usage import Usage
from gofer.models.model import Reply
from gofer.parsing.coerce import find_tool, keep_digits
from gofer.parsing.lenient_json import CutOff, read_call_arguments, read_json
from gofer.parsing.thinking import split_thinking
from gofer.parsing.written_calls import UnusableCall, find_calls

MAX_LAYERS = 3
"""Each proxy on the way may encode the arguments as JSON once more."""
CUT_OFF = "Your reply was cut off, so none of its calls ran. Make them again, shorter if need be."
NOT_NOW = "No tool can be used now. Give your answer."


def read_reply(reply: Reply, request: Request, usage: Usage | None = None) -> AIMessage:
    thinking, text = split_thinking(reply.text)
    calls, refusal = reply.calls, CUT_OFF if reply.cut_off else ""
    names = [tool.name for tool in request.tools]
    if names and not calls and _may_hold_calls(text, request):
        try:
            text, calls = find_calls(text, names)
            if request.tool_choice == "none":  # it must not run, and it is no answer either
                refusal = NOT_NOW
        except UnusableCall as error:
            calls, refusal = [RawCall(UNREADABLE, "")], refusal or str(error)
    if reply.refusal and not calls:
        calls, refusal = [RawCall(UNREADABLE, "")], reply.refusal
    valid, invalid = _sort(calls, names, request, refusal) if calls else ([], [])
    return AIMessage(
        text,
        tool_calls=valid,
        invalid_tool_calls=invalid,
        reasoning=reply.reasoning or thinking,
        citations=reply.citations,
        state=reply.state,
        usage=usage or reply.usage,
        cut_off=reply.cut_off,
    )


def _may_hold_calls(text: str, request: Request) -> bool:
    is_typed_answer = request.output_schema is not None and text.lstrip().startswith(("{", "`"))
    return not (request.react or is_typed_answer)


def _sort(
    calls: list[RawCall], names: list[str], request: Request, refusal: str
) -> tuple[list[ToolCall], list[InvalidToolCall]]:
    """Part the calls that can run from those that cannot. With a `refusal`, none can."""
    readings: list[dict[str, Any] | str] = []
    for call in calls:
        try:
            readings.append(_as_object(call.arguments))
        except CutOff:
            readings.append(refusal := CUT_OFF)
        except ValueError as error:
            readings.append(f"The arguments cannot be read: {error}. Send one JSON object.")
    valid: list[ToolCall] = []
    invalid: list[InvalidToolCall] = []
    for call, reading, id in zip(calls, readings, _unique_ids(calls, request), strict=True):
        name = find_tool(call.name, names) or call.name or UNREADABLE
        if isinstance(reading, dict) and not refusal:
            schema = next((tool.parameters for tool in request.tools if tool.name == name), {})
            reading = keep_digits(reading, schema)
            valid.append({"name": name, "args": reading, "id": id, "type": "tool_call"})
        else:
            args, why = as_text(call.arguments), refusal or str(reading)
            invalid.append(
                {"name": name, "args": args, "id": id, "error": why, "type": "invalid_tool_call"}
            )
    return valid, invalid


def _as_object(arguments: Any) -> dict[str, Any]:
    for layer in range(MAX_LAYERS + 1):
        match arguments:
            case dict():
                return arguments
            case None | "" | []:
                return {}
            case str() if not layer or "{" in arguments:
                arguments = "" if arguments.isspace() else _decode(arguments)
            case [dict(only)]:
                return only
    raise ValueError("they have no names")


def _decode(text: str) -> Any:
    try:
        return read_json(text)
    except ValueError:
        with suppress(ValueError):
            by_position, by_name = read_call_arguments(text)
            if by_name and not by_position:
                return by_name
        raise


def _unique_ids(calls: list[RawCall], request: Request) -> Iterator[str]:
    """Keep each id that is new, and number the rest. Nine letters and digits suit every server."""
    used = {message.tool_call_id for message in request.messages if type(message) is ToolMessage}
    numbers = count(len(used) + 1)
    for call in calls:
        id = call.id
        while not id or id in used:
            id = f"call{next(numbers):05}"
        used.add(id)
        yield id
