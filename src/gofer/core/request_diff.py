"""Requests as differences, so that a log grows with the history and not with its square."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

from gofer.core.events import Purpose, Requested
from gofer.core.messages import AIMessage, Message, text_of
from gofer.core.requests import Request, ToolSpec
from gofer.core.text import to_jsonable

_KEPT = {
    "stop", "reasoning", "reasoning_effort", "thinking", "verbosity", "response_format",
    "tool_choice",
}  # fmt: skip
"""The options whose values are logged besides numbers and switches. Any other might hold a key."""
NOT_KEPT = "[not kept]"
SHORTEST_TAIL = 100


def logged_options(request: Request, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Name all that a model is sent besides messages and tools. `defaults` are its own options."""
    options = {**defaults, **request.options}
    for name, value in options.items():
        is_safe = isinstance(value, int | float) or name in _KEPT
        options[name] = to_jsonable(value) if is_safe else NOT_KEPT
    if request.output_schema:
        options["output_schema"] = request.output_schema
    if request.react:
        options["react"] = True
    return options


@dataclass
class LastRequest:
    """A run's latest request, rebuilt from its `Requested` events."""

    messages: list[Message] = field(default_factory=list)
    tools: tuple[ToolSpec, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    history: Sequence[Message] = ()
    """The conversation's earlier turns. The log has them already, so requests refer to them."""
    allowed: frozenset[str] | None = None
    """The only tools that its reply may call, if a hook has chosen among them."""

    def apply(self, event: Requested) -> None:
        added = list(event.messages)
        if event.history_at is not None:
            added[event.history_at : event.history_at] = self.history
        known = [*self.history, *self.messages] if event.reused else []
        for at, start, end in event.reused:
            added[at:at] = known[start:end]
        for which, at, length in event.tails:
            text, old = text_of(added[which]), text_of(self.messages[which or event.kept])
            added[which] = replace(added[which], content=text[:at] + old[-length:] + text[at:])
        if event.shared:
            head = text_of(self.messages[event.kept])[: event.shared]
            added[0] = replace(added[0], content=head + text_of(added[0]))
        self.messages[event.kept :] = added
        if event.tools is not None:
            self.tools = event.tools
        if event.options is not None:
            self.options = event.options
        self.allowed = None
        if event.restricted:
            self.allowed = frozenset(t.name for t in self.tools if event.tool_choice != "none")

    def difference(
        self,
        model: str,
        request: Request,
        defaults: Mapping[str, Any] = {},
        purpose: Purpose = "move",
        restricted: bool = False,
    ) -> Requested:
        before, after = self.messages, list(request.messages)
        kept = len(before)
        if after[:kept] != before:
            kept = common_start(before, after)
        added, is_known = after[kept:], kept < len(before) or (self.history and not before)
        left_out = self._leave_out(added, kept) if is_known else {}
        tools = None if request.tools == self.tools else request.tools
        options = logged_options(request, defaults)
        changed = None if options == self.options else options
        return Requested(
            model, kept, added, tools=tools, tool_choice=request.tool_choice, options=changed,
            purpose=purpose, restricted=restricted, **left_out,
        )  # fmt: skip

    def _leave_out(self, added: list[Message], kept: int) -> dict[str, Any]:
        """Take out of `added` what the log has, and give the fields that will put it back."""
        reused = _stretches(added, [*self.history, *self.messages])
        is_new = [True] * len(added)
        for at, start, end in reused:
            is_new[at : at + end - start] = [False] * (end - start)
        shared, tails = 0, []
        # A prompt that is written as text is one message that grows, or whose start changes.
        for which in (0, -1)[: len(added)] if kept < len(self.messages) else ():
            old, new = self.messages[which or kept].content, added[which].content
            if is_new[which] and isinstance(old, str) and isinstance(new, str):
                if which == 0:
                    shared = common_start(old, new)
                    old, new = old[shared:], new[shared:]
                if (length := _tail_within(old, new)) >= SHORTEST_TAIL:
                    tails.append([which, at := new.index(old[-length:]), length])
                    new = new[:at] + new[at + length :]
                added[which] = replace(added[which], content=new)
        added[:] = compress(added, is_new)
        return {"shared": shared, "reused": (*reused,), "tails": (*tails,)}


def _stretches(messages: list[Message], known: list[Message]) -> list[list[int]]:
    """Find the runs of messages that are known, as `Requested.reused` lists them."""

    def key(message: Message) -> tuple[str, ...]:
        calls = message.tool_calls if isinstance(message, AIMessage) else ()
        return message.type, text_of(message), *(call["id"] for call in calls)

    places = {key(message): place for place, message in reversed(list(enumerate(known)))}
    found, at = [], 0
    while at < len(messages):
        start = places.get(key(messages[at]), len(known))
        if length := common_start(known[start:], messages[at:]):
            found.append([at, start, start + length])
        at += length or 1
    return found


def _tail_within(old: str, new: str) -> int:
    """Find the length of the longest end of one text that is anywhere in another."""
    return bisect_left(range(1, len(old) + 1), True, key=lambda length: old[-length:] not in new)


def common_start(old: str | list[Message], new: str | list[Message]) -> int:
    """Find the length of the common start, comparing in bulk."""
    lengths = range(1, min(len(old), len(new)) + 1)
    return bisect_left(lengths, True, key=lambda length: old[:length] != new[:length])
