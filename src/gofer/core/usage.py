"""Tokens used, and what they cost."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Usage:
    """Token counts. Cached tokens are part of the input, and reasoning is part of the output."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None
    """In US dollars. None if the price of any of these tokens is unknown."""
    estimated: bool = False
    """The provider gave no counts, so some of these are guessed from the text's length."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"total_tokens": self.total_tokens}

    def _at_cost(self, cost: float) -> Usage:
        """`dataclasses.replace` at a third of its cost, as every reply is priced."""
        parts = self.cached_tokens, self.cache_write_tokens, self.reasoning_tokens
        return Usage(self.input_tokens, self.output_tokens, *parts, cost, self.estimated)

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
            self.estimated or other.estimated,
        )

    def __str__(self) -> str:
        cached = f" ({self.cached_tokens:,} cached)" if self.cached_tokens else ""
        reasoning = f" ({self.reasoning_tokens:,} reasoning)" if self.reasoning_tokens else ""
        counts = f"{self.input_tokens:,} tokens in{cached}, {self.output_tokens:,} out{reasoning}"
        cost = f", ${self.cost:.{6 if self.cost < 0.01 else 4}f}" if self.cost else ""
        return f"{'about ' if self.estimated else ''}{counts}{cost}"


NO_USAGE = Usage(cost=0.0)
