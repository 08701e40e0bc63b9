"""A reply as it came from a model, before anything has been made of it."""

from dataclasses import dataclass, field
from typing import Any

from gofer.core.messages import ProviderState
from gofer.core.usage import Usage


@dataclass
class RawCall:
    name: str
    arguments: Any
    """Text that should be JSON, or whatever the server sent in its place."""
    id: str | None = None


@dataclass
class Reply:
    text: str = ""
    calls: list[RawCall] = field(default_factory=list)
    reasoning: str = ""
    state: ProviderState | None = None
    usage: Usage | None = None
    cut_off: bool = False
    """The model ran out of output tokens before it was done."""
