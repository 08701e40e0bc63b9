"""What a tool, a hook or an `instructions` function may know about the run that it serves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from gofer.core.calls import Step

Data = TypeVar("Data", covariant=True)


class RunAccess:
    """How a `Context` reaches its run. This one is for a context that a test makes, with no run."""

    was_read = False
    """Somebody has asked for its steps."""

    def steps(self) -> list[Step]:
        return []

    def all_steps(self) -> list[Step]:
        return []

    def past_steps(self) -> Iterator[Step]:
        return iter(())

    def at_end(self, callback: Callable[[], object]) -> None:
        pass

    def emit(self, data: object) -> None:
        pass

    def reply_token(self) -> str:
        return ""


@dataclass(frozen=True)
class Context(Generic[Data]):
    """All of it comes from the run's log, so it is the same wherever the run resumes.

    A tool gets one by annotating a parameter with this class. The model never sees or sets it.
    """

    data: Data
    """What the caller passed as `context=`. Each use gets a copy of its own."""
    user: str | None = None
    run_id: str = ""
    conversation: str | None = None
    call_id: str = ""
    """Names one tool call among all runs, and stays the same if that call is tried again."""
    _run: RunAccess = field(default=RunAccess(), repr=False, compare=False)
    state: Any = field(default=None, repr=False)
    """What this call last gave to `Wait.question(state=)`, once that question has its answer."""
    answer: Any = field(default=None, repr=False)
    """That answer, as the hooks left it."""

    @property
    def steps(self) -> list[Step]:
        """The agent's calls that have ended in this run, with their results as JSON values."""
        return self._run.steps()

    @property
    def all_steps(self) -> list[Step]:
        """As `steps`, with those of the agents above it, and of sub-agents that have ended."""
        return self._run.all_steps()

    def past_steps(self) -> Iterator[Step]:
        """As `all_steps`, newest first, and then those of the conversation's earlier runs.

        Those are read from the store as they are reached, so stop at the one that you need.
        """
        return self._run.past_steps()

    def at_end(self, callback: Callable[[], object]) -> None:
        """Call this when the run ends or is interrupted in this process. A pause is no end."""
        self._run.at_end(callback)

    def emit(self, data: object) -> None:
        """Report a tool's progress as an `Emitted` event, which the run's user may see."""
        self._run.emit(data)

    @property
    def reply_token(self) -> str:
        """A secret with which anybody can give this call its result, after `Wait.result`."""
        return self._run.reply_token()
