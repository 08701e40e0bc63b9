"""What every model can do. A subclass only has to say how one request becomes one reply."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from contextvars import ContextVar
from copy import copy
from dataclasses import replace
from typing import Any, Self

from gofer.core.errors import UsageError
from gofer.core.events import Event, Token
from gofer.core.messages import AIMessage, as_messages
from gofer.core.requests import Request
from gofer.core.usage import Usage
from gofer.drivers.blocking import drive
from gofer.drivers.jobs import Flow, Job
from gofer.models.attempts import Attempts
from gofer.models.reply import Reply
from gofer.prompts.pipe import Runnable
from gofer.tools.lists import as_tools

ask_through_run: ContextVar[Callable[[Model, Request], Flow[AIMessage]] | None] = ContextVar(
    "ask_through_run", default=None
)
"""Set while a run calls its pipe, so that it can journal and budget any model in there."""


class Model(Runnable[AIMessage]):
    name: str
    """`PROVIDER:NAME`. Prices are looked up by it."""
    context_window: int | None = None
    """In tokens. If it is None, the provider is trusted to say when a request is too long."""
    price: tuple[float, float] | None = None
    """US dollars for a million input and a million output tokens. It beats the published price."""
    max_retries = 4
    fallbacks: tuple[Model, ...] = ()
    bound = Request()
    """What `bind` and `bind_tools` add to every request."""

    @abstractmethod
    def generate(
        self, request: Request, stream: bool, deadline: float | None
    ) -> Iterator[Token | Reply]:
        """Ask once: yield any tokens as they come, and last the whole reply.

        Tokens are only wanted if `stream` is set. Past `deadline` (by `time.monotonic`), and on any
        other fault that may pass, raise `TransientError`. Raise `ContextOverflow` if the request is
        too long, and `ModelError` for the rest.
        """

    agenerate: Callable[[Request, bool, float | None], AsyncIterator[Token | Reply]] | None = None
    """The async form of `generate`. Without one, `generate` runs on a thread."""

    def bind_tools(
        self,
        tools: Iterable[object],
        *,
        tool_choice: str | bool | dict[str, Any] | None = None,
        **options: Any,
    ) -> Self:
        """Return a copy that offers these tools with every request."""
        if isinstance(tool_choice, dict):
            tool_choice = tool_choice.get("function", tool_choice).get("name", str(tool_choice))
        choice = "required" if tool_choice in (True, "any") else tool_choice or "auto"
        specs = tuple(tool.spec for tool in as_tools(tools))
        if choice not in ("auto", "none", "required", *(spec.name for spec in specs)):
            raise UsageError(f"tool_choice is auto, none, required or a tool's name, not {choice}.")
        return self.bind(**options).with_request(tools=specs, tool_choice=choice)

    def bind(self, **options: Any) -> Self:
        """Return a copy that sends these parameters, such as `stop`, with every request."""
        return self.with_request(options={**self.bound.options, **options})

    def with_request(self, **fields: Any) -> Self:
        changed = copy(self)
        changed.bound = replace(self.bound, **fields)
        return changed

    def with_fallbacks(self, fallbacks: Iterable[Model | str]) -> Self:
        """Return a copy that turns to these models, in order, whenever it fails."""
        from gofer.models.lookup import as_model

        changed = copy(self)
        for model in map(as_model, [fallbacks] if isinstance(fallbacks, str) else fallbacks):
            changed.fallbacks += (model, *model.fallbacks)
        return changed

    def with_own_price(self, usage: Usage) -> Usage:
        if self.price is None:
            return usage
        cost = usage.input_tokens * self.price[0] + usage.output_tokens * self.price[1]
        return replace(usage, cost=cost / 1e6)

    def flow(self, input: Any) -> Flow[AIMessage]:
        request = self._request(input)
        if ask := ask_through_run.get():
            return (yield from ask(self, request))
        return (yield from Attempts(self, request, emit=lambda event: None).flow())

    def stream(self, input: Any, **options: Any) -> Iterator[AIMessage]:
        """Yield the reply in chunks, which add up to it. The last has the calls and the usage."""
        return drive(self.bind(**options)._chunks(input))

    def astream(self, input: Any, **options: Any) -> AsyncIterator[AIMessage]:
        from gofer.drivers.asynchronous import adrive

        return adrive(self.bind(**options)._chunks(input))

    def _chunks(self, input: Any) -> Generator[list[Job] | AIMessage, Any, None]:
        if ask_through_run.get():  # the run must count it, and passes its tokens on by itself
            yield (yield from self.flow(input))
            return
        events: list[Event] = []
        # A chunk cannot be taken back, so there is no retry once one has gone out.
        request = self._request(input)
        flow = Attempts(self, request, events.append, stream=True, can_reset=False).flow()
        done: Any = None
        while True:
            try:
                jobs = flow.send(done)
            except StopIteration as end:
                jobs, reply = [], end.value
            yield from (
                AIMessage(e.text) for e in events if isinstance(e, Token) and not e.reasoning
            )
            events.clear()
            if not jobs:
                yield replace(reply, content="")
                return
            done = yield jobs

    def _request(self, input: Any) -> Request:
        items = input if isinstance(input, list | tuple) else [input]
        return replace(self.bound, messages=as_messages(items))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
