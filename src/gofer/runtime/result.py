"""How a run turned out. The library, the command, the server and a batch all report this."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

from gofer.core.calls import Pending, Step
from gofer.core.errors import GoferError, RunPaused
from gofer.core.events import Reason, Status
from gofer.core.frozen import thaw
from gofer.core.messages import File
from gofer.core.run import Run
from gofer.core.text import as_text
from gofer.core.usage import Usage

Output = TypeVar("Output", covariant=True)

STOPPED: dict[Reason, str] = {
    "max_iterations": "Agent stopped due to max iterations.",
    "max_execution_time": "Agent stopped due to the time limit (max_execution_time).",
    "max_total_tokens": "Agent stopped due to the token limit (max_total_tokens).",
    "max_cost": "Agent stopped due to the cost limit (max_cost).",
    "max_daily_cost": "Agent stopped due to the user's daily cost limit (max_daily_cost).",
    "loop": "Agent stopped because it was stuck in a loop, repeating the same calls.",
    "cancelled": "Agent stopped because the run was cancelled.",
    "blocked": "Agent stopped because the run was blocked.",
}
WAITING = {
    "approval": "needs approval",
    "uncertain": "may already have run",
    "question": "waits for an answer",
    "result": "waits for its result",
    "timer": "waits for its time",
}
"""Why a call is pending, by its `kind`."""


@dataclass(frozen=True)
class Result(Generic[Output]):
    output: Output | None
    """The answer. Without one: why the run stopped, or "" if it paused; None for a typed output."""
    status: Status
    """An agent's own methods give `finished`, `paused` or `stopped`, and raise on a failure."""
    reason: Reason | None
    """What stopped the run."""
    pending: tuple[Pending, ...]
    """The calls that a paused run waits on."""
    run_id: str
    usage: Usage = field(repr=False)
    """Tokens and cost, sub-agents included."""
    run: Run = field(repr=False, compare=False)
    """The state folded from the log. It is for gofer's own use, and may change in any release."""

    @staticmethod
    def of(run: Run, read_output: Callable[[str], Any] | None = None) -> Result[Any]:
        if run.live_output:
            output = thaw(run.live_output.output)
        elif run.finished and run.finished.log and read_output:  # the log has only its JSON
            output = read_output(run.finished.log)
        elif run.finished:
            output = thaw(run.finished.output)
        else:
            output = None if read_output else _why_stopped(run)
        pending = tuple(replace(p, args=thaw(p.args), schema=thaw(p.schema)) for p in run.pending)
        return Result(output, run.status, run.reason, pending, run.started.run_id, run.usage, run)

    @property
    def answer(self) -> Output:
        """The output of a finished run. Raises `RunPaused` or `GoferError` for any other."""
        if self.status == "finished":
            return cast(Output, self.output)
        error = RunPaused(self.text, self.pending) if self.pending else GoferError(self.text)
        error.run_id = self.run_id
        raise error

    @property
    def agent(self) -> str:
        """The name of the agent that spoke last. It gets the conversation's next turn too."""
        return self.run.agent

    @cached_property
    def steps(self) -> list[Step]:
        """Each call that ended, as `(action, observation)`, with its whole result."""
        return self.run.steps()

    @property
    def files(self) -> list[File]:
        """What was delivered to the user, by sub-agents too, in order and without repeats."""
        return list(dict.fromkeys(file for event in self.run.delivered for file in event.files))

    @property
    def text(self) -> str:
        """The answer as text, or a sentence that says why there is none."""
        if self.run.finished:
            return as_text(self.run.finished.output)
        if self.status != "paused":
            return self.run.error if self.status == "failed" else _why_stopped(self.run)
        calls = " ".join(
            f"A call of {call.tool} {WAITING[call.kind]}. {call.question or ''}".strip()
            for call in self.pending
        )
        if all(call.is_wait for call in self.pending):
            return f"Run {self.run_id} is paused. {calls}"
        return (
            f"Run {self.run_id} is paused. {calls} A person can decide with `resume`, in gofer's "
            f"web page, or with `gofer runs approve {self.run_id}` or "
            f"`gofer runs deny {self.run_id}`."
        )

    def to_dict(self) -> dict[str, Any]:
        """The whole result as JSON values."""
        run = self.run
        steps = [
            {
                "tool": call.ended.tool,
                "args": thaw(call.started.args if call.started else call.input),
                "result": thaw(call.ended.result),
                "failed": call.ended.failed,
            }
            for call in run.calls
            if call.ended
        ]
        return {
            "status": self.status,
            "output": thaw(run.finished.output) if run.finished else None,
            "error": run.error if self.status == "failed" else None,
            "run_id": self.run_id,
            "agent": self.agent,
            "reason": self.reason,
            "question": run.started.question,
            "conversation": run.started.conversation,
            "pending": [pending.to_dict() for pending in self.pending],
            "steps": steps,
            "files": [file.to_dict() for file in self.files],
            "usage": self.usage.to_dict(),
            "seconds": round(run.seconds, 3),
        }


def _why_stopped(run: Run) -> str:
    return f"{STOPPED[run.stopped.reason]} {run.stopped.detail}".strip() if run.stopped else ""
