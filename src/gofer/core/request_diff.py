"""Requests as differences, so that a log grows with the history and not with its square."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gofer.core.events import Purpose, Requested
from gofer.core.messages import Message, text_of
from gofer.core.requests import Request, ToolSpec
from gofer.core.text import to_jsonable

_SAMPLING = {"stop", "reasoning", "reasoning_effort", "thinking", "verbosity"}
"""The options that are logged besides numbers and switches. Any other might hold a key."""


@dataclass
class LastRequest:
    """A run's latest request, rebuilt from its `Requested` events."""

    messages: list[Message] = field(default_factory=list)
    tools: tuple[ToolSpec, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    history: Sequence[Message] = ()
    """The conversation's earlier turns. The log has them already, so requests refer to them."""

    def apply(self, event: Requested) -> None:
        added = list(event.messages)
        if event.history_at is not None:
            added[event.history_at : event.history_at] = self.history
        if event.shared:
            start = text_of(self.messages[event.kept])[: event.shared]
            added[0] = replace(added[0], content=start + text_of(added[0]))
        self.messages[event.kept :] = added
        if event.tools is not None:
            self.tools = event.tools
        if event.options is not None:
            self.options = event.options

    def difference(
        self,
        model: str,
        request: Request,
        defaults: Mapping[str, Any] = {},
        purpose: Purpose = "move",
    ) -> Requested:
        """`defaults` are the model's own options."""
        before, after = self.messages, list(request.messages)
        kept, shared = len(before), 0
        if after[:kept] != before:
            kept = common_start(before, after)
        added = after[kept:]
        if (history_at := self._find_history(added)) is not None:
            del added[history_at : history_at + len(self.history)]
        elif added and kept < len(before):  # a prompt written as text is one message that grows
            old, new = before[kept].content, added[0].content
            if isinstance(old, str) and isinstance(new, str):
                shared = common_start(old, new)
                added[0] = replace(added[0], content=new[shared:])
        tools = None if request.tools == self.tools else request.tools
        options = {
            name: to_jsonable(value)
            for name, value in {**defaults, **request.options}.items()
            if isinstance(value, int | float) or name in _SAMPLING
        }
        changed = None if options == self.options else options
        choice = request.tool_choice
        return Requested(model, kept, added, shared, tools, choice, history_at, changed, purpose)

    def _find_history(self, messages: list[Message]) -> int | None:
        if length := len(self.history):
            for start in range(len(messages) - length + 1):
                if messages[start : start + length] == list(self.history):
                    return start
        return None


def common_start(old: str | list[Message], new: str | list[Message]) -> int:
    """Find the length of the common start, comparing in bulk."""
    lengths = range(1, min(len(old), len(new)) + 1)
    return bisect_left(lengths, True, key=lambda length: old[:length] != new[:length])
