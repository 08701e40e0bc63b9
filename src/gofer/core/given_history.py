"""A history that the caller keeps, in place of a stored conversation."""

from collections.abc import Sequence

from gofer.core.errors import UsageError
from gofer.core.events import Recalled, Started
from gofer.core.history import NO_ANSWER, NO_RESULT
from gofer.core.messages import (
    AIMessage,
    HumanMessage,
    Message,
    SystemMessage,
    ToolMessage,
    as_messages,
)


def given_history(started: Started) -> tuple[list[Message], Recalled]:
    """Part a history that the caller keeps into its system messages, and turns like any others."""
    given = started.inputs.get("chat_history")
    try:
        messages = as_messages(given) if isinstance(given, list | tuple) else []
    except UsageError:  # a classic pipe may have a form of its own
        messages = []
    turns: list[list[Message]] = []
    for message in (each for each in messages if not isinstance(each, SystemMessage)):
        if isinstance(message, HumanMessage) or not turns:
            turns.append([])
        turns[-1].append(message)
    for turn in turns:
        if not isinstance(turn[-1], AIMessage):
            turn.append(AIMessage(f"{NO_ANSWER[0]}.]"))
    system: list[Message] = [each for each in messages if isinstance(each, SystemMessage)]
    return system, Recalled("", 0, turns, (*range(1, len(turns) + 1),))


def paired(messages: Sequence[Message]) -> list[Message]:
    """Put each call beside a result, and each result beside its call. Providers refuse the rest."""
    mended: list[Message] = []
    awaited: list[str] = []
    for message in (*messages, None):
        if isinstance(message, ToolMessage) and message.tool_call_id in awaited:
            awaited.remove(message.tool_call_id)
            mended.append(message)
            continue
        unknown = f"{NO_RESULT}has no result here. It may have taken effect.]"
        mended += [ToolMessage(unknown, id) for id in awaited]
        awaited = [c["id"] for c in message.all_calls] if isinstance(message, AIMessage) else []
        if isinstance(message, ToolMessage):
            text = f"The result of an earlier call: {message.content}"
            message = HumanMessage(text, files=message.files)
        mended += [message] if message else []
    return mended
