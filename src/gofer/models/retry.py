"""Getting one reply out of a model: retries, waits and fallbacks."""

from __future__ import annotations

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from inspect import isasyncgenfunction, iscoroutinefunction
from typing import Any, Protocol

from gofer.core.errors import (
    ContextOverflow,
    ModelError,
    RateLimitError,
    TransientError,
    UsageError,
)
from gofer.core.events import NO_CALL, Event, Replied, Retried, Spent, Token
from gofer.core.messages import AIMessage
from gofer.core.request_diff import logged_options
from gofer.core.requests import Request
from gofer.core.text import estimate_tokens
from gofer.core.usage import NO_USAGE, Usage
from gofer.drivers.jobs import DeadlineExceeded, Flow, Job, call, sleep, wait
from gofer.models.backoff import LONGEST_RETRY_AFTER, MOST_REFUSALS, backoff_seconds
from gofer.models.files import files_in, fit_files
from gofer.models.model import Model, Reply
from gofer.models.parse_reply import read_reply
from gofer.models.token_filter import TokenFilter

log = logging.getLogger("gofer.models")


class Meter(Protocol):
    def check(self, model: Model) -> None:
        """Raise if this model may not be asked."""

    def count(self, model: str, usage: Usage) -> None: ...


current_meter: ContextVar[Meter | None] = ContextVar("current_meter", default=None)
"""Is set while a tool runs, so that whatever it asks of a model counts in that tool's run."""


@dataclass(eq=False)
class _Candidate:
    """A model that one request may go to, and how it has fared with that request."""

    model: Model
    errors: list[ModelError] = field(default_factory=list)
    retry_at: float = 0.0

    @property
    def limited_until(self) -> float:
        return self.model.rate_limit.until if self.model.max_retries else 0.0

    def schedule_retry(self, error: ModelError, sent_at: float) -> bool:
        """Return False if the model is not to be asked again."""
        self.errors.append(error)
        if not (isinstance(error, TransientError) and self.model.max_retries):
            return False
        if isinstance(error, RateLimitError):
            self.retry_at = time.monotonic() + backoff_seconds(len(self.errors))
            may_lift = self.model.rate_limit.record_refusal(error, sent_at)
            return may_lift and len(self.errors) < MOST_REFUSALS
        failures = sum(not isinstance(each, RateLimitError) for each in self.errors)
        seconds = backoff_seconds(failures) if error.retry_after is None else error.retry_after
        self.retry_at = time.monotonic() + seconds
        return failures <= self.model.max_retries and seconds <= LONGEST_RETRY_AFTER


@dataclass
class Attempts:
    """One request, sent to a model and its fallbacks until one of them replies."""

    model: Model
    request: Request
    emit: Callable[[Event], None]
    stream: bool = False
    can_reset: bool = True
    """Whether the reader can discard tokens. If not, a fault after the first is not retried."""
    deadline: float | None = None
    """When the run's time is up. Past it, `DeadlineExceeded` is raised."""
    is_logged: bool = False
    """Each try that is paid for in vain is a `Spent` event. If not, the reply's usage has it."""

    def __post_init__(self) -> None:
        self.tokens = TokenFilter(self.emit, self.can_reset)
        self.wasted = NO_USAGE
        self.has_warned = False
        self.next_model = self.model

    def flow(self) -> Flow[AIMessage]:
        everyone = [_Candidate(model) for model in (self.model, *self.model.fallbacks)]
        candidates, failed = list(everyone), None
        while True:
            chosen = candidates[0]
            if failed or chosen.limited_until > time.monotonic():
                chosen = yield from self._wait_for_one(candidates, failed)
            has_spare = any(not (each.errors or each is chosen) for each in candidates)
            sent_at = time.monotonic()
            try:
                message = yield from self._attempt(chosen.model, has_spare)
            except ContextOverflow:
                self.tokens.clear()
                raise
            except ModelError as error:
                self._check_deadline(time.monotonic())
                if not (failed := chosen).schedule_retry(error, sent_at):
                    candidates.remove(chosen)
                if not candidates or not self.tokens.clear():
                    error.args = ("\n".join(str(c.errors[-1]) for c in everyone if c.errors),)
                    raise
            else:
                chosen.model.rate_limit.record_reply(sent_at)
                return message

    def _wait_for_one(
        self, candidates: list[_Candidate], failed: _Candidate | None
    ) -> Flow[_Candidate]:
        """Choose the model that can be asked soonest, so that no fallback waits for a backoff."""
        while True:
            now = time.monotonic()
            chosen = min(
                candidates, key=lambda c: (max(c.retry_at, c.limited_until, now), bool(c.errors))
            )
            name, limit, until = chosen.model.name, chosen.model.rate_limit, chosen.limited_until
            ready_at = max(chosen.retry_at, limit.take_turn() if until > now else now)
            seconds = round(ready_at - now, 3)
            if failed or seconds:
                self._check_deadline(ready_at)
            if failed:
                self._tell(failed.model, str(failed.errors[-1]), seconds, chosen.model)
            elif seconds:
                self._tell(chosen.model, limit.reason, seconds, chosen.model)
            elif chosen.model is not self.next_model:
                why = "It was not asked, since it is still rate limited."
                self._tell(self.next_model, why, 0, chosen.model)
            if until > now and seconds > 2 and not self.has_warned:
                log.warning("%s is rate limited. Waiting for the limit to lift.", name)
                self.has_warned = True
            if seconds:
                yield from sleep(seconds)
            if chosen.limited_until <= until:  # no other run was refused in the meantime
                return chosen
            failed = None

    def _tell(self, failed: Model, why: str, wait: float, next_model: Model) -> None:
        retried, self.next_model = Retried(failed.name, why, wait), next_model
        if next_model is not self.model:
            options = logged_options(self._request_to(next_model), next_model.options)
            retried = replace(retried, fallback=next_model.name, options=options)
        self.emit(retried)

    def _request_to(self, fallback: Model) -> Request:
        return self.request._replace(options={**self.request.options, **fallback.bound.options})

    def _attempt(self, model: Model, has_spare: bool) -> Flow[AIMessage]:
        """Ask once more after an empty reply. A second is left to a fallback, or to the parser."""
        message, reply = yield from self._ask(model)
        if _is_empty(message):
            self._waste(model, message.usage)
            self.tokens.clear()
            self._tell(model, "The reply was empty.", 0, model)
            message, reply = yield from self._ask(model)
            if _is_empty(message) and has_spare:
                self._waste(model, message.usage)
                raise TransientError(f"{model.name}: The reply was empty.")
        if self.wasted is not NO_USAGE:
            message = replace(message, usage=self.wasted + (message.usage or NO_USAGE))
        if self.stream:
            self.tokens.finish(message)
        self.emit(Replied(model.name, message, reported_model=reply.model, left_out=reply.left_out))
        return message

    def _waste(self, model: Model, usage: Usage | None) -> None:
        if usage and self.is_logged:
            self.emit(Spent(NO_CALL, model.name, usage))
        elif usage:
            self.wasted += usage

    def _ask(self, model: Model) -> Flow[tuple[AIMessage, Reply]]:
        """Give a reply, both parsed and as it came."""
        request = self.request if model is self.model else self._request_to(model)
        if self.stream or self.deadline:
            request = request._replace(stream=self.stream, deadline=self.deadline)
        if any(not model.takes_file(file.media_type) for file in files_in(request.messages)):
            request = yield from call(fit_files, request, model.takes_file, model.name)
        if meter := current_meter.get():
            meter.check(model)
        generation = _Generation(model, request)
        try:
            while isinstance(piece := (yield from wait(generation.next_piece())), Token):
                self.tokens.add(piece)
        except BaseException as error:  # what was written before a cancel is paid for too
            self._waste(model, usage := generation.usage_until(error))
            if meter and usage:
                meter.count(model.name, usage)
            raise
        usage = piece.usage and model.priced(piece.usage)
        if piece.fees and usage and usage.cost is not None:
            usage = replace(usage, cost=usage.cost + piece.fees)
        message = read_reply(piece, request, usage)
        if message.usage is None:
            message = replace(message, usage=model.priced(_estimated_usage(request, message)))
        if meter and message.usage:
            meter.count(model.name, message.usage)
        return message, piece

    def _check_deadline(self, moment: float) -> None:
        if self.deadline is not None and moment >= self.deadline:
            raise DeadlineExceeded


class _Generation:
    """One call of `generate`, in any of its forms, as jobs that either driver can carry out.

    Each job gives the next token if the request is streamed, and otherwise the whole reply.
    """

    def __init__(self, model: Model, request: Request) -> None:
        self.model, self.request = model, request
        self.is_async = iscoroutinefunction(model.generate) or isasyncgenfunction(model.generate)
        self.agenerate: Any = model.generate if self.is_async else model.agenerate
        self.pieces: Any = None
        self.written: list[str] = []

    def usage_until(self, error: BaseException) -> Usage | None:
        """What a try that gave no reply cost, by the provider's count or else by its tokens."""
        usage = error.usage if isinstance(error, ModelError) else None
        if self.written and (not usage or usage.estimated):
            usage = usage or Usage(self.request.estimated_tokens, estimated=True)
            output = max(usage.output_tokens, estimate_tokens("".join(self.written)))
            usage = replace(usage, output_tokens=output)
        return usage and self.model.priced(usage)

    def next_piece(self) -> Job:
        return Job(
            None if self.is_async else self._next,
            self._anext if self.agenerate else None,
            needs_task=not self.request.stream,  # a task for each token costs more than reading it
        )

    def _next(self) -> Token | Reply:
        if self.pieces is None:
            result = self.model.generate(self.request)
            self.pieces = result if isinstance(result, Iterator) else iter([result])
        for piece in self.pieces:
            if isinstance(piece, Reply):
                next(self.pieces, None)  # lets the model release what it holds
                return piece
            if token := self._note(piece):
                return token
        raise self._misuse("no Reply")

    async def _anext(self) -> Token | Reply:
        if self.pieces is None:
            result = self.agenerate(self.request)
            self.pieces = result if isinstance(result, AsyncIterator) else _awaited(result)
        async for piece in self.pieces:
            if isinstance(piece, Reply):
                await anext(self.pieces, None)
                return piece
            if token := self._note(piece):
                return token
        raise self._misuse("no Reply")

    def _note(self, piece: object) -> Token | None:
        """Keep a token's text, and give it back if somebody is to read it."""
        if not isinstance(piece, Token):
            raise self._misuse(f"a {type(piece).__name__}")
        self.written.append(piece.text)
        return piece if self.request.stream else None

    def _misuse(self, given: str) -> UsageError:
        return UsageError(
            f"{type(self.model).__name__}.generate gave {given}. "
            "Return a Reply, or yield each events.Token and then a Reply."
        )


async def _awaited(result: Awaitable[Reply]) -> AsyncIterator[Reply]:
    yield await result


def _is_empty(message: AIMessage) -> bool:
    return not (message.content.strip() or message.all_calls or message.cut_off)


def _estimated_usage(request: Request, reply: AIMessage) -> Usage:
    """Guess the counts that a provider left out, so that budgets still hold."""
    reasoning = estimate_tokens(reply.reasoning)
    output = reply.estimated_tokens + reasoning
    return Usage(request.estimated_tokens, output, reasoning_tokens=reasoning, estimated=True)
