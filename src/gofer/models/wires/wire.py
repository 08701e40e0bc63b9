"""What a wire format has to supply, and the part of the work that is the same for all."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, TypeAlias, TypeVar

from gofer.core.errors import ContextOverflow, ModelError, TransientError, UsageError
from gofer.core.events import Token
from gofer.core.messages import AIMessage, Message
from gofer.core.requests import Request, ToolSpec
from gofer.core.text import json_bytes
from gofer.core.usage import Usage
from gofer.models.model import Reply
from gofer.models.presets import Quirk
from gofer.models.wires.tool_specs import portable_schema, with_legal_arguments

Json: TypeAlias = dict[str, Any]
Item = TypeVar("Item", bound=Message | ToolSpec)

# Why a reply ended, in the words of each format and of the servers that stray from them.
_COMPLETE = {
    "", "stop", "tool_calls", "tool_call", "function_call", "end_turn", "stop_sequence", "tool_use",
    "eos", "eos_token", "end", "normal", "complete", "completed", "pause_turn",
}  # fmt: skip
_OUT_OF_TOKENS = {"length", "max_tokens", "max_output_tokens", "model_length", "incomplete"}
_FILTERED = {"content_filter", "sensitive", "refusal", "safety", "recitation", "prohibited_content"}


class Decoder(ABC):
    """Reads one reply, whole or event by event. An error in it is raised as a `ProviderError`."""

    closed = False
    """The stream has sent its last event."""
    finished = False
    """The reply is complete, though events with its usage may follow."""
    is_paused = False
    """The server has stopped in the middle of using its own tools, and can be asked to go on."""
    model: str | None = None
    """As the server names it."""

    def __init__(self, provider: str, request: Request) -> None:
        self.provider, self.request = provider, request

    @abstractmethod
    def whole(self, body: Json) -> None: ...

    @abstractmethod
    def event(self, event: Json) -> Iterator[Token]: ...

    @abstractmethod
    def reply(self) -> Reply: ...

    @abstractmethod
    def counted(self) -> Usage | None:
        """The server's counts so far."""

    def searches(self) -> int:
        """How many web searches the server made, and bills apart from the tokens."""
        return 0

    def charged(self, usage: Any) -> float | None:
        """OpenRouter's own figure, in US dollars. Any other server's may be in any currency."""
        if not self.provider.startswith("openrouter@"):
            return None
        match usage:
            case {
                "is_byok": True,
                "cost_details": {"upstream_inference_cost": int() | float() as own},
            }:
                return own + (self.charged({"cost": usage.get("cost")}) or 0)
            case {"cost": int() | float() as cost} if not usage.get("is_byok"):
                return cost
        return None


class Wire(ABC):
    path: ClassVar[str]
    decoder: ClassVar[type[Decoder]]

    def __init__(self, server: str, quirks: Quirk) -> None:
        self.quirks = quirks
        self.provider = f"{server}{self.path}"
        """Tags the state in a reply, which goes back only to the server that made it."""
        self.cache_key = f"{self.provider} {quirks.value}"

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def encode(self, model: str, request: Request, stream: bool) -> bytes: ...

    def cached(
        self, items: Iterable[Item], encode: Callable[[Item], Iterable[Json]]
    ) -> list[bytes]:
        """Each item's objects as JSON, joined by commas. An item is encoded once in its life."""
        key = self.cache_key

        def first_time(item: Item) -> bytes:
            encoded = item.encoded[key] = b",".join(map(json_bytes, encode(item)))
            return encoded

        return [item.encoded[key] if key in item.encoded else first_time(item) for item in items]

    def state_of(self, message: AIMessage) -> Any:
        state = message.state
        return state.data if state and state.provider == self.provider else None

    def takes_file(self, media_type: str) -> bool:
        refusal = Quirk.NO_IMAGES if media_type.startswith("image/") else Quirk.NO_PDFS
        return refusal not in self.quirks

    def parameters_of(self, tool: ToolSpec) -> Json:
        schema = portable_schema(tool, basic=Quirk.BASIC_TOOL_SCHEMAS in self.quirks)
        return with_legal_arguments(schema, {}) if Quirk.ASCII_ARGUMENTS in self.quirks else schema

    def tools(
        self, request: Request, fields: Json, encode: Callable[[ToolSpec], Iterable[Json]]
    ) -> list[bytes]:
        """The request's tools, after any that were given as an option, which leave `fields`."""
        if not (given := fields.pop("tools", None)):
            return self.cached(request.tools, encode)
        if not (isinstance(given, list | tuple) and all(isinstance(t, dict) for t in given)):
            raise UsageError("A model's `tools` are dicts in its provider's format, in a list.")
        names = {tool.get("function", tool).get("name") for tool in given}
        others = (tool for tool in request.tools if tool.name not in names)
        return [*map(json_bytes, given), *self.cached(others, encode)]

    def schema_of(self, request: Request) -> Json | None:
        """The answer's schema, if this server can be asked to enforce it."""
        schema = request.output_schema
        if not schema or request.react or Quirk.NO_SCHEMA in self.quirks:
            return None
        return schema if schema.get("type") == "object" else None


def is_cut_off(finish_reason: str | None, text: str) -> bool:
    """Whether the model was stopped early. Raises if the reply broke off, or if that is unclear."""
    reason = str(finish_reason or "").lower()
    if reason in _COMPLETE:
        return False
    if reason == "model_context_window_exceeded":
        raise ContextOverflow("The reply ran past the end of the context window.")
    if reason in _FILTERED and not text:
        raise ModelError(f"The model refused to reply, or a content filter withheld it ({reason}).")
    if reason in _OUT_OF_TOKENS or reason in _FILTERED:
        return True
    raise TransientError(f"The reply broke off ({finish_reason}).")


def json_object(fields: Mapping[str, Any], **arrays: list[bytes]) -> bytes:
    """Encode fields, and add arrays of encoded items to them. Empty arrays are left out."""
    parts = [json_bytes(fields)[:-1]]
    for name, items in arrays.items():
        if items and name not in fields:
            parts += b',"%s":[' % name.encode(), b",".join(filter(None, items)), b"]"
    return b"".join([*parts, b"}"])


def cache_mark(fields: Json, request: Request) -> Json | None:
    """Have Claude cache all of a request. Give the mark with which to cache its start too, unless
    the messages have marks of their own, since a request may have only four."""
    mark: Json | None = fields.get("cache_control", {"type": "ephemeral"})
    messages = request.messages
    # A ReAct prompt is one message that grows. It would cost extra to write, and never be read.
    if not request.react or any(message.type == "ai" for message in messages):
        fields["cache_control"] = mark
    parts = (part for m in messages if isinstance(m.content, list) for part in m.content)
    return None if any("cache_control" in part for part in parts) else mark


def citations_in(items: Any) -> list[Json]:
    """Each source as the server gave it, but flat, and with a page's address as `url`."""
    found: list[Json] = []
    for item in items if isinstance(items, list) else ():
        match item:
            case str():
                found.append({"url": item})
            case {"url_citation": dict(inner)}:
                found.append(inner)
            case {"link": url}:  # GLM
                found.append({"url": url, **item})
            case {"type": "file"}:  # OpenRouter's copy of a PDF that it has read
                pass
            case dict():
                found.append(item)
    return found


def count(usage: Any, *path: str) -> int:
    """A token count. Servers leave out or null any of them."""
    for name in path:
        if type(usage) is not dict or name not in usage:
            return 0
        usage = usage[name]
    return usage if type(usage) is int and usage > 0 else 0


def stop_strings(options: Mapping[str, Any]) -> list[str]:
    stop = options.get("stop") or []
    return [stop] if isinstance(stop, str) else list(filter(None, stop))
