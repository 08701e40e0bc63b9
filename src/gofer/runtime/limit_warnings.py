"""Telling a model that it nears a limit, so that it can end with an answer."""

from collections.abc import Iterator
from dataclasses import replace

from gofer.core.events import Reason, Warned
from gofer.core.run import Limits, Run
from gofer.runtime.config import AgentConfig

NEAR = 0.8
MOST_STEPS_AHEAD = 20

_WRAP_UP = "Finish what matters most, and then give your answer."
_ANSWER = "Call no more tools in this turn. Give your answer now: your findings, and what is left."
_RAISED = "Your limit has been raised, so go on with the task."


def new_warning(run: Run, config: AgentConfig, limits: Limits) -> Warned | None:
    """Give the warning that now holds, unless the model has had it."""
    if run.replies or not run.calls:
        return None
    found, had = list(_warnings(run, limits)), run.warned
    if not (found or (had and had.limit)) or run.needs_whole_answer:
        return None
    now = max(found, key=lambda each: each.last) if found else Warned(None, _RAISED)
    if had and (now.limit, now.last) == (had.limit, had.last):
        return None
    # A script, or a planner that is a user's own function, would take a note for part of a result.
    return now if config.model else replace(now, text="")


def _warnings(run: Run, limits: Limits) -> Iterator[Warned]:
    if (most := limits.max_iterations) is not None:
        left = most - run.iterations + bool(run.started.scope)  # see `Run.next`
        if left <= 1:
            yield Warned("max_iterations", f"You are at your step limit. {_ANSWER}", last=True)
        elif left <= min(most // 5, MOST_STEPS_AHEAD):
            yield Warned("max_iterations", f"You have {left} steps before your limit. {_WRAP_UP}")
    used, step = run.usage, run.last_usage
    if tokens := limits.max_total_tokens:
        yield from _near("max_total_tokens", "tokens", tokens, used.total_tokens, step.total_tokens)
    if dollars := limits.max_cost:
        yield from _near("max_cost", "money", dollars, used.cost or 0, step.cost or 0)
    if (dollars := limits.max_daily_cost) and (today := run.daily_cost) is not None:
        yield from _near("max_daily_cost", "money", dollars, today, step.cost or 0)
    if seconds := limits.max_execution_time:
        yield from _near("max_execution_time", "time", seconds, run.seconds, 0)


def _near(limit: Reason, name: str, budget: float, used: float, step: float) -> Iterator[Warned]:
    if used + 1.5 * step >= budget:  # each request is longer than the one before
        yield Warned(limit, f"You are at your limit of {name}. {_ANSWER}", last=True)
    elif used >= NEAR * budget:
        yield Warned(limit, f"You are near your limit of {name}. {_WRAP_UP}")
