"""Holding requests to a run's budgets: its own, and those that a tool makes by itself."""

import time
from dataclasses import dataclass

from gofer.core.errors import GoferError
from gofer.core.events import Reason, Spent
from gofer.core.usage import Usage
from gofer.models.model import Model
from gofer.models.retry import Meter, current_meter
from gofer.runtime.config import ActiveAgent, require_prices, user_of
from gofer.store.store import Store


def spent_budget(ctx: ActiveAgent, model: Model) -> Reason | None:
    """Name a budget that forbids a request to this model."""
    if any(limit.needs_prices for limit in ctx.limits):
        require_prices([model])
    return ctx.run.spent(ctx.limits, time.time(), ctx.writer.posted_usage())


def read_daily_cost(ctx: ActiveAgent) -> None:
    """Learn what the user's other runs have cost by now, and have this one charged. It blocks."""
    writer, root = ctx.writer, ctx.run.lineage[-1]
    user = user_of(root.started, "max_daily_cost")
    if root.started.is_case:  # it must neither lock its user out, nor fail for what they have spent
        root.other_cost = 0
        return
    if root.other_cost is None:
        writer.log.is_charged = not _is_charged_above(writer.store, user)
    others = writer.store.daily_cost(user) - (writer.written_usage.cost or 0)
    # While a write of this run's is under way, that comes out too low.
    root.other_cost = others if root.other_cost is None else max(others, root.other_cost)


def _is_charged_above(store: Store, user: str) -> bool:
    """A run that a tool has started also counts in that tool's run, and must not be paid twice."""
    meter = current_meter.get()
    while isinstance(meter, CallMeter):
        above, meter = meter.ctx.writer, meter.outer
        is_same = above.store is store or (store.is_blocking and above.store.name == store.name)
        if is_same and above.run.started.user == user and above.log.is_charged:
            return True
    return False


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
        if ctx.has_daily_budget:
            read_daily_cost(ctx)
        if reason := spent_budget(ctx, model):
            raise GoferError(f"The run has reached its {reason}, so {model.name} was not asked.")
        if self.outer:
            self.outer.check(model)

    def count(self, model: str, usage: Usage) -> None:
        self.ctx.writer.post(Spent(self.call, model, usage), self.ctx.run.started.scope)
        if self.outer:
            self.outer.count(model, usage)
