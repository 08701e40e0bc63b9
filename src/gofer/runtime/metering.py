"""Counting the models that a tool asks by itself, or through an agent of its own."""

import time
from dataclasses import dataclass

from gofer.core.errors import GoferError
from gofer.core.events import Spent
from gofer.core.usage import Usage
from gofer.models.model import Model
from gofer.models.retry import Meter
from gofer.runtime.config import ActiveAgent, require_prices


@dataclass(slots=True)
class CallMeter:
    """Its methods are called on the tool's thread."""

    ctx: ActiveAgent
    call: int
    outer: Meter | None
    """That of the call inside which this run was started, if any."""

    def check(self, model: Model) -> None:
        ctx = self.ctx
        if ctx.writer.is_closed:
            return  # the tool left this work running, and it is no longer the run's
        if any(limit.max_cost is not None for limit in ctx.limits):
            require_prices([model])
        if reason := ctx.run.spent(ctx.limits, time.time(), ctx.writer.posted_usage()):
            raise GoferError(f"The run has reached its {reason}, so {model.name} was not asked.")
        if self.outer:
            self.outer.check(model)

    def count(self, model: str, usage: Usage) -> None:
        self.ctx.writer.post(Spent(self.call, model, usage), self.ctx.run.started.scope)
        if self.outer:
            self.outer.count(model, usage)
