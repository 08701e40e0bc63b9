"""One tool call, from being planned to having a result."""

from dataclasses import dataclass
from typing import Any

from gofer.core.actions import AgentAction, AgentStep
from gofer.core.approvals import Decision
from gofer.core.events import CallEnded, CallStarted


@dataclass(eq=False, slots=True)
class Call:
    number: int
    action: AgentAction
    started: CallStarted | None = None
    ended: CallEnded | None = None
    asked: bool = False
    """A person has been asked about it, so it waits for them whatever its tool says later."""
    decision: Decision | None = None
    """A person's word that has not been acted on yet."""
    edited: dict[str, Any] | None = None
    """Arguments that a person put in place of the model's."""

    @property
    def input(self) -> str | dict[str, Any]:
        return self.action.tool_input if self.edited is None else self.edited

    @property
    def step(self) -> AgentStep:
        """The call with its whole result, as the run's caller gets it."""
        assert self.ended is not None
        step = AgentStep(self.action, self.ended.result)
        step.failed = self.ended.failed
        return step

    def start(self, event: CallStarted) -> None:
        self.started = event
        self.decision = None  # an approval covers one attempt, not another after a crash

    def decide(self, decision: Decision) -> None:
        self.decision = decision
        if decision.args is not None:
            self.edited = decision.args
