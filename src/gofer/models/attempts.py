"""Getting one reply out of a model, whatever it takes: retries, backoff and fallbacks."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING

from gofer.core.errors import ContextOverflow, ModelError, TransientError
from gofer.core.events import Event, Replied, Reset, Retried, Token
from gofer.core.messages import AIMessage
from gofer.core.requests import Request, estimate_size
from gofer.core.usage import NO_USAGE, Usage
from gofer.drivers.jobs import Flow, Job, Overdue, sleep, wait
from gofer.models.calls import read_reply
from gofer.models.reply import Reply

if TYPE_CHECKING:
    from gofer.models.model import Model

FIRST_WAIT, LONGEST_BACKOFF = 0.5, 8.0
LONGEST_RETRY_AFTER = 120.0


@dataclass
class Attempts:
    model: Model
    request: Request
    emit: Callable[[Event], None]
    stream: bool = False
    can_reset: bool = True
    deadline: float | None = None
    """When the run's time is up. Past it, `Overdue` is raised."""
    shown: list[Token] = field(default_factory=list)

    def flow(self) -> Flow[AIMessage]:
        """Ask each model in turn. When all have failed, wait, and ask those worth asking again."""
        models = [self.model, *self.model.fallbacks]
        for retries in count():
            waits = []
            for model in list(models):
                try:
                    return (yield from self.attempt(model))
                except ContextOverflow:
                    raise
                except ModelError as error:
                    last = model is models[-1]
                    if (pause := _pause_after(error, retries, model)) is None:
                        models.remove(model)
                    else:
                        waits.append(pause)
                    self.check_time(min(waits) if last and waits else 0)
                    if not models or (self.shown and not self.can_reset):
                        raise
                    self.reset()
                    self.emit(Retried(model.name, str(error), min(waits) if last else 0))
            yield from sleep(min(waits))
        raise AssertionError

    def attempt(self, model: Model) -> Flow[AIMessage]:
        """Ask once, or twice if the reply is empty. A second empty reply is the parser's to answer."""
        message = yield from self.ask(model)
        if not (message.content.strip() or message.all_calls or message.cut_off):
            self.reset()
            self.emit(Retried(model.name, "The reply was empty.", 0))
            wasted = message.usage or NO_USAGE
            message = yield from self.ask(model)
            message = replace(message, usage=wasted + (message.usage or NO_USAGE))
        self.show_rest(message.content)
        self.emit(Replied(model.name, message))
        return message

    def ask(self, model: Model) -> Flow[AIMessage]:
        arguments = (self.request, self.stream, self.deadline)
        pieces = model.generate(*arguments)
        apieces = model.agenerate(*arguments) if model.agenerate else None
        # Each piece is a job of its own if somebody waits for tokens. If not, all are one job.
        wanted = (Token, Reply) if self.stream else Reply

        def pull() -> Token | Reply:
            for piece in pieces:
                if isinstance(piece, wanted):
                    if isinstance(piece, Reply):
                        next(pieces, None)  # lets the model release what it holds
                    return piece
            raise ModelError(f"{model.name} ended without a reply.")

        async def apull() -> Token | Reply:
            assert apieces is not None
            async for piece in apieces:
                if isinstance(piece, wanted):
                    if isinstance(piece, Reply):
                        await anext(apieces, None)
                    return piece
            raise ModelError(f"{model.name} ended without a reply.")

        while isinstance(piece := (yield from wait(Job(pull, apull if apieces else None))), Token):
            self.shown.append(piece)
            self.emit(piece)
        message = read_reply(piece, self.request)
        return replace(message, usage=model.with_own_price(piece.usage or self.estimate(message)))

    def estimate(self, message: AIMessage) -> Usage:
        """Guess the counts that a provider left out, so that budgets still hold."""
        return Usage(estimate_size(self.request.messages), estimate_size([message]), estimated=True)

    def show_rest(self, content: str) -> None:
        """See to it that the tokens since the last reset spell the reply as it was finally read."""
        if not self.stream:
            return
        shown = "".join(token.text for token in self.shown if not token.reasoning)
        if content.startswith(shown):
            content = content[len(shown) :]
        elif self.can_reset:
            self.reset()
        else:
            return
        if content:
            self.emit(Token(content))

    def reset(self) -> None:
        if self.shown:
            self.shown.clear()
            self.emit(Reset())

    def check_time(self, pause: float) -> None:
        if self.deadline is not None and time.monotonic() + pause >= self.deadline:
            raise Overdue


def _pause_after(error: ModelError, retries: int, model: Model) -> float | None:
    """How long to leave a model that failed, or None if it is not to be asked again."""
    if not isinstance(error, TransientError) or retries >= model.max_retries:
        return None
    if error.retry_after is not None:
        return error.retry_after if error.retry_after <= LONGEST_RETRY_AFTER else None
    # The jitter keeps many runs from all coming back at once.
    return min(FIRST_WAIT * 2.0**retries, LONGEST_BACKOFF) * random.uniform(0.75, 1)
