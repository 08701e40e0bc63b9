"""What a model is asked, in no provider's format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gofer.core.frozen import Frozen
from gofer.core.messages import Message
from gofer.core.text import as_text, estimate_tokens

LISTING_SEPARATOR = "\nContents at the start:\n"
"""Ends a tool's description, before a listing that changes as it is used, as a folder's does."""


@dataclass(frozen=True)
class ToolSpec(Frozen):
    """A tool as a model sees it. `parameters` is the JSON Schema of an object."""

    name: str
    description: str
    parameters: dict[str, Any]

    @cached_property
    def encoded(self) -> dict[object, Any]:
        """Each wire format keeps its encoding of this tool here, under a key of its own."""
        return {}

    @cached_property
    def estimated_tokens(self) -> int:
        return estimate_tokens(self.name + self.description + as_text(self.parameters))


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message] = ()
    tools: tuple[ToolSpec, ...] = ()
    tool_choice: str = "auto"
    """`auto`, `none`, `required`, or a tool's name."""
    react: bool = False
    """The messages describe the tools and ask for ReAct text, so `tools` is not to be sent."""
    output_schema: dict[str, Any] | None = None
    """The messages ask for an answer in this JSON Schema. A model that can enforce it should."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Parameters that the user bound, such as `stop`."""
    stream: bool = False
    """Somebody is reading the reply's tokens as they come."""
    deadline: float | None = None
    """When the run's time is up, by `time.monotonic`."""

    def _replace(self, **changes: Any) -> "Request":
        """`dataclasses.replace` at a fifth of its cost, for the copies that every step makes."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **changes)
        return copy

    @property
    def estimated_tokens(self) -> int:
        tools = () if self.react else self.tools
        return estimate_size(self.messages) + sum(tool.estimated_tokens for tool in tools)


def estimate_size(messages: Sequence[Message]) -> int:
    """Guess how many tokens some messages take."""
    return sum(message.estimated_tokens for message in messages)
