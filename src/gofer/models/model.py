"""A model as a run uses it, and its reply. `gofer.model` adds what only programs use."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from copy import copy
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Self, TypeAlias

from gofer.core.events import Token
from gofer.core.messages import ProviderState, RawCall
from gofer.core.requests import Request
from gofer.core.usage import Usage
from gofer.models.backoff import RateLimit
from gofer.models.prices import priced


@dataclass
class Reply:
    """A reply as it came from a model, before its text and calls are parsed."""

    text: str = ""
    calls: list[RawCall] = field(default_factory=list)
    reasoning: str = ""
    state: ProviderState | None = None
    usage: Usage | None = None
    cut_off: bool = False
    """The model was stopped before it was done, by its limit on output or by a filter."""
    model: str = ""
    """The provider's own name for the model that replied."""
    citations: list[dict[str, Any]] = field(default_factory=list)
    fees: float = 0
    """US dollars for the provider's own tools, beside the price of the tokens."""
    refusal: str = ""
    """The server found fault with a call that the model wrote, which is `text`, in these words."""
    left_out: tuple[str, ...] = ()
    """The options that were not sent, as the server does not take them."""


AsyncReply: TypeAlias = Awaitable[Reply] | AsyncIterator[Token | Reply]


class Model(ABC):
    """A language model. A subclass implements `generate`, which serves sync and async runs."""

    name = "custom"
    """As runs record it. The price list is searched for a name of the form `PROVIDER:NAME`."""
    context_window: int | None = None
    """In tokens. If it is None, the model is trusted to say when a request is too long."""
    max_iterations: int | None = None
    """A lower default for its agents, if it is too weak or slow to be left on a long job."""
    price: tuple[float, float] | None = None
    """US dollars for a million input and a million output tokens, in place of any other price."""
    caches_prompts = False
    """A request that begins as an earlier one did costs less, so its tools should never change."""
    max_retries = 4
    """After a `TransientError`. Rate limits are waited out and do not count, unless this is 0."""
    file_types: Sequence[str] = ()
    """The media types that `generate` takes as files, such as `image/*`. Others come as text."""
    _base_url = ""
    """The model's server, if it has one. The price list knows many providers by their address."""
    options: Mapping[str, Any] = {}
    """What it adds to each request by itself, such as `temperature`."""
    fallbacks: tuple[Model, ...] = ()
    bound = Request()
    """What `bind` and `bind_tools` add to every request."""

    @abstractmethod
    def generate(self, request: Request) -> Reply | Iterator[Token | Reply] | AsyncReply:
        """Answer one request: return a `Reply`, or yield tokens and then a `Reply`.

        It may be sync or async. Raise `TransientError` for a fault that may pass, `RateLimitError`
        for a rate limit, `ContextOverflow` if the request is too long, and else `ModelError`.
        If the try was paid for all the same, set the error's `usage`.
        """

    agenerate: Callable[[Request], AsyncReply] | None = None
    """An optional async twin of a sync `generate`, which spares async runs a thread."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        owner = next(each for each in cls.__mro__ if vars(each).keys() & {"generate", "agenerate"})
        if "agenerate" not in vars(owner):  # an inherited twin would bypass the new `generate`
            cls.agenerate = None

    @cached_property
    def rate_limit(self) -> RateLimit:
        return RateLimit()

    def takes_file(self, media_type: str) -> bool:
        return any(fnmatchcase(media_type, pattern) for pattern in self.file_types)

    def bind(self, **options: Any) -> Self:
        """Return a copy that sends these parameters, such as `stop`, with every request."""
        return self.with_request(options={**self.bound.options, **options})

    def with_request(self, **fields: Any) -> Self:
        changed = self._copy()
        changed.bound = replace(self.bound, **fields)
        return changed

    def with_fallbacks(self, fallbacks: Iterable[Model]) -> Self:
        """Return a copy that turns to these models, in order, whenever it fails."""
        changed = self
        for model in fallbacks:
            changed = changed._copy()
            changed.fallbacks += (model, *model.fallbacks)
        return changed

    def _copy(self) -> Self:
        changed = copy(self)
        changed.rate_limit = self.rate_limit
        return changed

    def priced(self, usage: Usage) -> Usage:
        """Fill in what these tokens cost now, if that is known."""
        if self.price is None:
            return priced(usage, self.name, time.time(), self._base_url)
        cost = usage.input_tokens * self.price[0] + usage.output_tokens * self.price[1]
        return usage._at_cost(cost / 1e6)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
