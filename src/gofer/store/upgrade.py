"""Reading what earlier formats stored. Rows stay as they were written, and change as they are read.

So a store of any size opens at once, and an upgrade cannot be cut short.
"""

from dataclasses import asdict
from typing import Any, TypeAlias

from gofer.core.calls import UNREADABLE
from gofer.core.usage import Usage

Json: TypeAlias = dict[str, Any]


def upgraded(event: Json, version: int) -> Json:
    if version == 1:
        return _from_format_1(event)
    # Format 2 kept a queued run as its first event. `SqlStore` moves that to the run's inbox.
    return {name: value for name, value in event.items() if name != "queued"}


def _from_format_1(event: Json) -> Json:
    match event["type"]:
        case "Planned":
            return _planned(event)
        case "Replied":
            return _replied(event)
        case "CallEnded":
            return event | {"tool": _tool(event["tool"]), "compact": False}
    return event


def _planned(event: Json) -> Json:
    """Format 1 kept LangChain's actions, each with its own list of the messages behind it."""
    calls: list[Json] = []
    messages: list[Json] = []
    for action in event["actions"]:
        if (log := action.get("message_log", [])) != "as before":
            log = log["value"] if isinstance(log, dict) else log
            messages += [message for message in log if message not in messages]
        call = {
            "$type": "Call",
            "tool": _tool(action["tool"]),
            "tool_input": action["tool_input"],
            "id": action.get("tool_call_id"),
            "error": action.get("error"),
            "text": action["log"],
        }
        calls.append(call)
    rest = {name: value for name, value in event.items() if name != "actions"}
    return rest | {"calls": calls, "messages": messages}


def _replied(event: Json) -> Json:
    """Format 1 left a published price to be looked up. Take the one of the reply's own time."""
    from gofer.models.prices import priced

    if not (stored := event["message"].get("usage")):
        return event
    usage = Usage(**{name: value for name, value in stored.items() if name != "$type"})
    usage = priced(usage, event["model"], event.get("at", 0.0))
    return event | {"message": event["message"] | {"usage": stored | asdict(usage)}}


def _tool(name: str) -> str:
    return UNREADABLE if name == "_Exception" else name
