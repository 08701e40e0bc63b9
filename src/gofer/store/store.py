"""What every store can do. All of it may block, and any of it may raise `StoreError`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from gofer.core.errors import WrongUser
from gofer.core.events import Event, Reason, Recalled, Started, Status
from gofer.core.messages import Message
from gofer.core.run import Run
from gofer.core.usage import Usage
from gofer.evaluation import Evaluation, EvaluationInfo, Score


@dataclass(frozen=True)
class RunInfo:
    """A run at a glance, kept beside its events so that a list of runs reads none of them."""

    id: str
    agent: str
    question: str
    """Cut to 200 characters."""
    conversation: str | None
    origin: dict[str, Any]
    status: Status
    """`running` is also the status of a run whose process died: see `interrupted`."""
    reason: Reason | None
    started_at: float
    updated_at: float
    seconds: float
    """Time spent running, without pauses and downtime."""
    steps: int
    usage: Usage
    user: str | None = None
    failed_calls: int = 0
    queued: bool = False
    """It waits for a worker to begin it."""
    interrupted: bool = False
    """It is `running`, but the process that had it has gone. The store finds out at each read."""

    @staticmethod
    def of(run: Run) -> RunInfo:
        started = run.started
        return RunInfo(
            started.run_id, started.agent, started.question[:200], started.conversation,
            started.origin, run.status, run.reason, started.at, run.updated_at, run.seconds,
            len(run.calls), run.usage, started.user, run.failed_calls, started.queued,
        )  # fmt: skip

    @property
    def expects_lease(self) -> bool:
        return self.status == "running" and not self.queued


@dataclass(frozen=True)
class ConversationInfo:
    id: str
    turns: int
    updated_at: float
    user: str | None = None


class LeasedLog(ABC):
    """The lease on one run, which is the sole right to add to it, and the events that it had."""

    events: list[Event]

    @abstractmethod
    def append(self, events: Sequence[Event], run: Run) -> None:
        """Durably add events, all or none, with `run` as they leave it.

        Once the run is not running, the same write puts its turn at the end of its conversation,
        in place of any that it put there before. Raises `RunBusy` if the lease has been lost. After
        any failure, the run must be claimed again.
        """

    @abstractmethod
    def replace_start(self, started: Started) -> None:
        """Overwrite the first event of a queued run with what the hooks have made of it."""

    @abstractmethod
    def release(self) -> None:
        """Give the lease up. It is quick, and never raises."""


class Store(ABC):
    name = "memory"
    """Its path, or its URL without the user and password."""
    is_shared = False
    """Many machines can use it at once."""
    is_blocking = True
    """False if no method ever waits, so that async callers need no thread for it."""
    lease_seconds = 0.0
    """For how many seconds a dead process may seem to hold a run. Retry `acquire` for this long."""

    @abstractmethod
    def acquire(self, run_id: str) -> LeasedLog:
        """Take the lease on a run, which need not exist. Raises `RunBusy` at once if it is held."""

    @abstractmethod
    def events(self, run_id: str, start: int = 0) -> list[Event]:
        """Read a run's events from position `start` on. Raises `RunNotFound`."""

    @abstractmethod
    def run(self, run_id: str) -> RunInfo:
        """Raises `RunNotFound`."""

    @abstractmethod
    def runs(
        self,
        *,
        status: Status | Literal["interrupted"] | None = None,
        search: str = "",
        tool_failed: bool = False,
        conversation: str | None = None,
        user: str | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> list[RunInfo]:
        """List runs, newest first. `before` is the id of the last run of the previous page.

        Each word of `search` must be in the run's question, answer, tool names or errors, or in
        its id, agent, conversation or user.
        """

    @abstractmethod
    def delete(self, run_id: str) -> None:
        """Delete a run, but not its turn in a conversation. Raises `RunNotFound` or `RunBusy`."""

    @abstractmethod
    def prune(self, older_than: float) -> int:
        """Delete and count the finished, stopped and failed runs untouched for so many seconds."""

    @abstractmethod
    def recall(self, conversation: str, user: str | None = None) -> Recalled:
        """Return the summary that covers the most turns, and the turns after those.

        A new conversation becomes this user's. Raises `WrongUser` if it is not theirs.
        """

    @abstractmethod
    def messages(self, conversation: str, user: str | None = None) -> list[Message]:
        """Read a whole conversation. Raises `WrongUser` if it is not that of a given user."""

    @abstractmethod
    def conversations(self, limit: int = 50, *, user: str | None = None) -> list[ConversationInfo]:
        """List conversations, the most recently used first."""

    @abstractmethod
    def delete_conversation(self, conversation: str) -> None:
        """Delete a conversation, and its runs, which quote it."""

    @abstractmethod
    def delete_user(self, user: str) -> None:
        """Delete all of a user's runs and conversations."""

    @abstractmethod
    def save_evaluation(self, info: EvaluationInfo) -> None:
        """Add an evaluation, or replace what `evaluations` says of it."""

    @abstractmethod
    def save_score(self, evaluation_id: str, score: Score) -> None:
        """Add a score to a saved evaluation, in place of any with its number."""

    @abstractmethod
    def evaluation(self, evaluation_id: str) -> Evaluation:
        """Read an evaluation with its scores. Raises `RunNotFound`."""

    @abstractmethod
    def evaluations(self, limit: int = 50, *, name: str | None = None) -> list[EvaluationInfo]:
        """List evaluations, newest first."""

    @abstractmethod
    def delete_evaluation(self, evaluation_id: str) -> None:
        """Delete an evaluation and its scores, but not its runs. Raises `RunNotFound`."""

    def close(self) -> None:  # noqa: B027
        """Close the connections. Using the store again opens new ones."""


def check_owner(conversation: str, owner: str | None, user: str | None) -> None:
    if owner != user:
        raise WrongUser(
            f"The conversation {conversation!r} belongs to another user. "
            "Pass the user who began it, or choose another conversation."
        )
