"""How a run turned out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from gofer.core.actions import AgentStep
from gofer.core.approvals import Pending
from gofer.core.events import Reason
from gofer.core.run import Run
from gofer.core.usage import Usage

Output = TypeVar("Output", covariant=True)

STOPPED: dict[Reason | None, str] = {
    "max_iterations": "Agent stopped due to max iterations.",
    "max_execution_time": "Agent stopped due to the time limit (max_execution_time).",
    "max_total_tokens": "Agent stopped due to the token limit (max_total_tokens).",
    "max_cost": "Agent stopped due to the cost limit (max_cost).",
    "loop": "Agent stopped because it was stuck in a loop, repeating the same calls.",
    "cancelled": "Agent stopped because the run was cancelled.",
}
WAITING = {"approval": "needs approval", "uncertain": "was interrupted, and may have run"}
"""Why a call waits for a person, by its `kind`."""


@dataclass(frozen=True)
class Result(Generic[Output]):
    output: Output
    """The answer. Without one: why the run stopped, or "" if it paused; None for a typed output."""
    status: Literal["finished", "paused", "stopped"]
    reason: Reason | None
    """The limit that stopped the run."""
    pending: tuple[Pending, ...]
    """The calls that a paused run waits on."""
    run_id: str
    _run: Run = field(repr=False, compare=False)

    @property
    def steps(self) -> list[AgentStep]:
        """Each call that ended, as `(action, observation)`, with its whole result."""
        return self._run.steps

    @property
    def usage(self) -> Usage:
        """Tokens and cost, sub-agents included."""
        return self._run.usage
