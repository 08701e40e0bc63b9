"""Messages to and from LangChain's: its objects, and the JSON in which it stores them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from gofer.core.frozen import thaw
from gofer.core.messages import (
    ROLES,
    AIMessage,
    HumanMessage,
    InvalidToolCall,
    Message,
    ProviderState,
    ToolCall,
    ToolMessage,
    as_messages,
    text_of,
)
from gofer.core.packing import pack
from gofer.core.text import to_jsonable
from gofer.core.usage import Usage
from gofer.parsing.thinking import split_thinking
from gofer.pipes.actions import AgentAction, AgentFinish
from gofer.store.codec import unpack
from gofer.tools.langchain import is_langchain

_OURS = ("reasoning", "state", "cut_off")
"""Fields that LangChain has no place for. They travel in `response_metadata`, which it keeps."""


_THEIRS = "langchain"
"""Tags the state that holds a reply as LangChain made it, with its blocks and signatures."""


def transcript(messages: Iterable[Any], human: str = "Human", ai: str = "AI") -> str:
    """Write messages as lines of `Human: ...` and `AI: ...`."""
    labels = {"system": "System", "human": human, "ai": ai, "tool": "Tool"}
    return "\n".join(f"{labels[m.type]}: {text_of(m)}" for m in read_messages(messages))


def as_prompt(messages: Sequence[Message]) -> str:
    """Write messages as the one text that a completion model continues."""
    if len(messages) == 1 and messages[0].type == "human":
        return text_of(messages[0])
    return f"{transcript(messages)}\nAI:"


def read_messages(items: Iterable[Any]) -> list[Message]:
    """Accept LangChain's messages, and all that `as_message` does."""
    return as_messages(items, as_gofer)


def as_gofer(value: Any) -> Any:
    """Convert LangChain's messages and actions, alone or in lists and dicts. All else stays."""
    if type(value) in (list, tuple):
        return type(value)(map(as_gofer, value))
    if type(value) is dict:
        return {name: as_gofer(each) for name, each in value.items()}
    return _from_model(value) if hasattr(type(value), "model_dump") else value


def _from_model(value: Any) -> Any:
    if is_langchain(value, "AgentFinish"):
        return AgentFinish(value.return_values, value.log)
    if is_langchain(value, "AgentAction"):
        asked_by = as_gofer(list(getattr(value, "message_log", ())))
        call_id = getattr(value, "tool_call_id", None)
        return AgentAction(value.tool, value.tool_input, value.log, asked_by, call_id)
    return from_langchain(value) if is_langchain(value, "BaseMessage") else value


def from_langchain(message: Any) -> Message:
    data = message.model_dump()
    converted = from_stored({"type": message.type, "data": data})
    if not isinstance(converted, AIMessage) or converted.state:
        return converted
    kept = {name: data[name] for name in ("content", "additional_kwargs", "response_metadata")}
    if isinstance(message.content, str) and not any(message.additional_kwargs.values()):
        return converted
    if converted.all_calls:  # Gemini's replies have each call in both forms
        kept["has_tool_calls"] = True
    return replace(converted, state=ProviderState(_THEIRS, to_jsonable(kept)))


def to_langchain(message: Message) -> Any:
    from langchain_core.messages import messages_from_dict

    stored = to_stored(message)
    if message.additional_kwargs.get("role") == "function":
        stored = {"type": "function", "data": {"name": message.name, "content": message.content}}
    elif original := original_of(message):
        has_tool_calls = original.pop("has_tool_calls", False)
        stored["data"] |= thaw(original)
        if "function_call" in original["additional_kwargs"] and not has_tool_calls:
            stored["data"]["tool_calls"] = []  # the call was made in the older form alone
    return messages_from_dict([stored])[0]


def original_of(message: Message) -> dict[str, Any] | None:
    """Return the fields of a reply as LangChain made it, unless a hook has changed its text."""
    state = message.state if isinstance(message, AIMessage) else None
    if state is None or state.provider != _THEIRS:
        return None
    is_unchanged = (
        split_thinking(_text(state.data["content"]))[1].strip() == text_of(message).strip()
    )
    return dict(state.data) if is_unchanged else None


def to_stored(message: Message) -> dict[str, Any]:
    data: dict[str, Any] = {
        "content": message.content,
        "additional_kwargs": message.additional_kwargs,
        "response_metadata": {},
        "type": message.type,
        "name": message.name,
        "id": message.id,
    }
    if isinstance(message, AIMessage):
        data["tool_calls"] = [{**call, "type": "tool_call"} for call in message.tool_calls]
        data["invalid_tool_calls"] = [
            {**call, "type": "invalid_tool_call"} for call in message.invalid_tool_calls
        ]
        data["usage_metadata"] = message.usage_metadata
        if own := {name: value for name in _OURS if (value := getattr(message, name))}:
            data["response_metadata"] = {"gofer": pack(own)}
    elif isinstance(message, ToolMessage):
        data["tool_call_id"] = message.tool_call_id
        data["artifact"] = message.artifact
        data["status"] = message.status
    return {"type": message.type, "data": to_jsonable(data)}


def from_stored(stored: dict[str, Any]) -> Message:
    data = stored["data"]
    # A streamed reply is stored as an AIMessageChunk, and a ChatMessage names its own role.
    kind = stored["type"].removesuffix("MessageChunk").lower()
    kind = data["role"] if kind == "chat" else kind
    text = _text(data["content"])
    common = {
        "name": data.get("name"),
        "id": data.get("id"),
        "additional_kwargs": data.get("additional_kwargs") or {},
    }
    if kind == "tool":
        status, artifact = data.get("status", "success"), data.get("artifact")
        return ToolMessage(text, data["tool_call_id"], status=status, artifact=artifact, **common)
    if ROLES.get(kind) is AIMessage:
        counts = data.get("usage_metadata")
        return AIMessage(
            text,
            tool_calls=[_call(call) for call in data.get("tool_calls", ())],
            invalid_tool_calls=[_invalid(call) for call in data.get("invalid_tool_calls", ())],
            usage=Usage(counts["input_tokens"], counts["output_tokens"]) if counts else None,
            **unpack(data.get("response_metadata", {}).get("gofer", {})),
            **common,
        )
    if kind == "system":
        return ROLES[kind](text, **common)
    # No provider of gofer's takes any other role, so it is read as the user's words.
    if kind == "function":
        common["additional_kwargs"] = {"role": kind}
    return HumanMessage(data["content"], **common)


def _text(content: str | list[Any]) -> str:
    if isinstance(content, str):
        return content
    return "".join(part if isinstance(part, str) else part.get("text", "") for part in content)


def _call(call: dict[str, Any]) -> ToolCall:
    return ToolCall(name=call["name"], args=call["args"], id=call["id"] or "", type="tool_call")


def _invalid(call: dict[str, Any]) -> InvalidToolCall:
    name, args, call_id, error = (call.get(key) or "" for key in ("name", "args", "id", "error"))
    return InvalidToolCall(name=name, args=args, id=call_id, error=error, type="invalid_tool_call")
