"""The messages of a chat. They are frozen, so each is encoded once however often it is sent."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, ClassVar, Literal, NotRequired, TypeAlias, TypedDict, cast, get_args

from gofer.core.errors import UsageError
from gofer.core.frozen import Frozen
from gofer.core.text import as_text, estimate_tokens
from gofer.core.usage import Usage

MAX_FILE_BYTES = 50_000_000
IMAGE_TOKENS, PDF_PAGE_TOKENS = 1_500, 1_000
"""Typical counts. The real ones depend on the provider and the picture's size."""

_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}


@dataclass(frozen=True)
class File:
    """An attachment to a question, or a tool's result: an image, a PDF or text."""

    data: bytes = field(repr=False)
    media_type: str
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise UsageError(f"A File's data is bytes, not {type(self.data).__name__}.")
        if len(self.data) > MAX_FILE_BYTES:
            raise UsageError(
                f"{self.label} is larger than {MAX_FILE_BYTES // 10**6} MB. Attach a smaller "
                "file, or give the agent a toolkit that reads it."
            )
        # Saved pictures often have the wrong suffix, and providers refuse a type that is wrong.
        found = (kind for kind, start in _SIGNATURES.items() if re.match(start, self.data))
        vars(self)["media_type"] = next(found, self.media_type)

    @cached_property
    def estimated_tokens(self) -> int:
        if self.media_type.startswith("image/"):
            return IMAGE_TOKENS
        if self.media_type == "application/pdf":
            # A compressed PDF hides its pages, so there its size has to do.
            pages = len(re.findall(rb"/Type\s*/Page\b", self.data)) or len(self.data) // 50_000 + 1
            return pages * PDF_PAGE_TOKENS
        return len(self.data) // 3

    @cached_property
    def digest(self) -> str:
        return sha256(self.data).hexdigest()

    @property
    def label(self) -> str:
        return f"{self.name} ({self.media_type})" if self.name else self.media_type

    def to_dict(self) -> dict[str, Any]:
        """All but its data."""
        about = {"name": self.name, "media_type": self.media_type}
        return about | {"size": len(self.data), "digest": self.digest}


class Delivery(str):
    """A tool's result that hands a `file` to the run's user. The model gets only these words."""

    file: File

    @staticmethod
    def of(file: File) -> Delivery:
        delivery = Delivery(f"The user now has {file.name} ({len(file.data):,} bytes).")
        delivery.file = file
        return delivery


class ToolCall(TypedDict):
    name: str
    args: dict[str, Any]
    id: str
    type: NotRequired[Literal["tool_call"]]


class InvalidToolCall(TypedDict):
    """A call that must not run. `args` is what the model wrote, and `error` what it is told."""

    name: str
    args: str
    id: str
    error: str
    type: NotRequired[Literal["invalid_tool_call"]]


@dataclass
class RawCall:
    """A call as a model wrote it, before its name and arguments are read."""

    name: str
    arguments: Any
    """Text that should be JSON, or whatever the server sent in its place."""
    id: str | None = None


@dataclass(frozen=True)
class ProviderState(Frozen):
    """What a provider wants back with its own message, such as signed or encrypted reasoning."""

    provider: str
    data: Any


@dataclass(frozen=True, kw_only=True)
class BaseMessage(Frozen):
    name: str | None = field(default=None, repr=False)
    id: str | None = field(default=None, repr=False)
    additional_kwargs: dict[str, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def encoded(self) -> dict[object, Any]:
        """Each wire format keeps its encoding of this message here, under a key of its own."""
        return {}

    @cached_property
    def estimated_tokens(self) -> int:
        calls = as_text(self.tool_calls) if isinstance(self, AIMessage) and self.tool_calls else ""
        return estimate_tokens(text_of(cast(Message, self)) + calls) + self.estimated_file_tokens

    @property
    def estimated_file_tokens(self) -> int:
        content = getattr(self, "content", "")
        images = sum("image_url" in part for part in content) if isinstance(content, list) else 0
        files: tuple[File, ...] = getattr(self, "files", ())
        return images * IMAGE_TOKENS + sum(file.estimated_tokens for file in files)


@dataclass(frozen=True)
class SystemMessage(BaseMessage):
    content: str
    type: Literal["system"] = field(default="system", repr=False)
    files: ClassVar[tuple[File, ...]] = ()


@dataclass(frozen=True)
class HumanMessage(BaseMessage):
    content: str | list[dict[str, Any]]
    """Text, or a list of parts in the Chat Completions format (`text`, `image_url`)."""
    files: tuple[File, ...] = field(default=(), kw_only=True, repr=False)
    type: Literal["human"] = field(default="human", repr=False)


@dataclass(frozen=True)
class AIMessage(BaseMessage):
    content: str = ""
    _: KW_ONLY
    tool_calls: list[ToolCall] = field(default_factory=list)
    invalid_tool_calls: list[InvalidToolCall] = field(default_factory=list, repr=False)
    reasoning: str = field(default="", repr=False)
    citations: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """The sources that the provider gave, as from its own search. A page's has its `url`."""
    state: ProviderState | None = field(default=None, repr=False)
    usage: Usage | None = field(default=None, repr=False, compare=False)
    cut_off: bool = field(default=False, repr=False)
    """The model ran out of output tokens before it was done."""
    type: Literal["ai"] = field(default="ai", repr=False)
    files: ClassVar[tuple[File, ...]] = ()

    @property
    def all_calls(self) -> list[ToolCall]:
        """Every call that awaits a result. Servers accept an invalid one without arguments."""
        if not self.invalid_tool_calls:
            return list(self.tool_calls)
        invalid = (ToolCall(name=c["name"], args={}, id=c["id"]) for c in self.invalid_tool_calls)
        return [*self.tool_calls, *invalid]

    @property
    def usage_metadata(self) -> dict[str, int] | None:
        """The token counts as classic programs read them."""
        names = ("input_tokens", "output_tokens", "total_tokens")
        return {name: getattr(self.usage, name) for name in names} if self.usage else None

    @property
    def response_metadata(self) -> dict[str, Any]:
        """What classic programs most often read there."""
        names = ("prompt_tokens", "completion_tokens", "total_tokens")
        counts = dict(zip(names, (self.usage_metadata or {}).values(), strict=False))
        reason = "length" if self.cut_off else "tool_calls" if self.all_calls else "stop"
        return {"token_usage": counts, "finish_reason": reason}

    def __add__(self, later: AIMessage) -> AIMessage:
        """Join the chunks of a stream. Only the last has calls and usage."""
        return replace(later, content=self.content + later.content)


@dataclass(frozen=True)
class ToolMessage(BaseMessage):
    content: str
    tool_call_id: str
    _: KW_ONLY
    status: Literal["success", "error"] = field(default="success", repr=False)
    artifact: Any = field(default=None, repr=False)
    files: tuple[File, ...] = field(default=(), repr=False)
    type: Literal["tool"] = field(default="tool", repr=False)

    def __post_init__(self) -> None:
        artifact = self.artifact  # the caller's own object, which a run never puts here
        vars(self).update(content=as_text(self.content), artifact=None)  # programs pass raw results
        super().__post_init__()
        vars(self)["artifact"] = artifact


Message: TypeAlias = SystemMessage | HumanMessage | AIMessage | ToolMessage
_CLASSES = frozenset(get_args(Message))

ROLES: dict[str, type[SystemMessage | HumanMessage | AIMessage]] = {
    "system": SystemMessage,
    "developer": SystemMessage,
    "user": HumanMessage,
    "human": HumanMessage,
    "assistant": AIMessage,
    "ai": AIMessage,
}


def as_message(item: object) -> Message:
    """Accept a message, the user's text, a `(role, text)` pair or a Chat Completions dict."""
    match item:
        case BaseMessage():
            return cast(Message, item)
        case str():
            return HumanMessage(item)
        case {"role": "tool", "tool_call_id": str(call_id), "content": content}:
            return ToolMessage(_joined(content), call_id)
        case {"role": "assistant" | "ai", "tool_calls": list(calls), **rest}:
            text = _joined(rest.get("content"))
            return AIMessage(text, tool_calls=[_as_tool_call(call) for call in calls])
        case (str(role), content) | {"role": str(role), "content": content} if role in ROLES:
            is_human = ROLES[role] is HumanMessage
            return ROLES[role](cast(Any, content or "") if is_human else _joined(content))
    raise UsageError(
        f"{item!r:.200} is not a message. Use gofer's HumanMessage, AIMessage, SystemMessage or "
        f"ToolMessage, or a (role, text) pair with one of these roles: {', '.join(ROLES)}."
    )


def _joined(content: Any) -> Any:
    """Chat Completions gives a text as itself, as a list of parts, or as null."""
    if isinstance(content, list) and all(isinstance(p, dict) and "text" in p for p in content):
        return "".join(part["text"] for part in content)
    return "" if content is None else content


def _as_tool_call(call: object) -> ToolCall:
    match call:
        case {"id": str(id), "name": str(name), "args": dict(args)}:
            return ToolCall(name=name, args=args, id=id)
        case {"id": str(id), "function": {"name": str(name), **function}}:
            given = function.get("arguments") or {}
            try:
                read = json.loads(given) if isinstance(given, str) else given
            except ValueError:  # a model once wrote them so, and the result tells what came of it
                read = {}
            return ToolCall(name=name, args=read if isinstance(read, dict) else {}, id=id)
    raise UsageError(f"{call!r:.200} is not a tool call. It needs an id, and a function's name.")


def as_messages(items: Iterable[Any], convert: Callable[[Any], Any] = lambda x: x) -> list[Message]:
    """`convert` is first given each item that is not plainly a message."""
    # A long history passes through here at every step, so spare its messages a call each.
    return [item if type(item) in _CLASSES else as_message(convert(item)) for item in items]


def attachments_of(message: Message) -> list[File]:
    """Its files that a user gave. A tool's result may be in a user's message, and names its own."""
    files = message.files if isinstance(message, HumanMessage) else ()
    return [file for file in files if f"[Attached: {file.label}]" not in text_of(message)]


def text_of(message: Message) -> str:
    """Return a message's text, without any pictures."""
    if isinstance(message.content, str):
        return message.content
    return "".join(part.get("text", "") for part in message.content)
