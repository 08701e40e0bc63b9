"""Telling a model that it nears a limit, so that it can end with an answer."""

from dataclasses import replace

from gofer.core.events import Reason, Warned
from gofer.core.run import Limits, Run
from gofer.runtime.config import AgentConfig

NEAR = 0.8
MOST_STEPS_AHEAD = 20

_WRAP_UP = "Finish what matters most, and then give your answer."
_ANSWER = "Call no more tools. Give your answer now: what you have found, and what is left to do."
_RAISED = Warned(None, "Your limit has been raised, so go on with the task.")
_NAMES: dict[Reason, str] = {
    "max_total_tokens": "tokens",
    "max_cost": "money",
    "max_execution_time": "time",
}


def new_warning(run: Run, config: AgentConfig) -> Warned | None:
    """Give the warning that now holds, unless the model has had it."""
    if run.replies or not run.calls:
        return None
    had = run.warned or _RAISED
    now = max(_warnings(run, config.limits), key=lambda each: each.last, default=_RAISED)
    if (now.limit, now.last) == (had.limit, had.last):
        return None
    # A script, or a planner that is a user's own function, would take a note for part of a result.
    return now if config.model else replace(now, text="")


def _warnings(run: Run, limits: Limits) -> list[Warned]:
    found = []
    if (most := limits.max_iterations) is not None:
        left = most - run.iterations + bool(run.started.scope)  # see `Run.next`
        if left <= 1:
            found.append(Warned("max_iterations", f"You are at your step limit. {_ANSWER}", True))
        elif left <= min(most // 5, MOST_STEPS_AHEAD):
            text = f"You have {left} steps left before your limit. {_WRAP_UP}"
            found.append(Warned("max_iterations", text))
    usage, latest = run.usage, run.last_usage
    for reason, name in _NAMES.items():
        if (budget := getattr(limits, reason)) is None:
            continue
        used, step = {
            "tokens": (usage.total_tokens, latest.total_tokens),
            "money": (usage.cost or 0, latest.cost or 0),
            "time": (run.seconds, 0),
        }[name]
        if used + 1.5 * step >= budget:  # each request is longer than the one before
            found.append(Warned(reason, f"You are at your limit of {name}. {_ANSWER}", True))
        elif used >= NEAR * budget:
            found.append(Warned(reason, f"You are near your limit of {name}. {_WRAP_UP}"))
    return found
