"""What every store can do. All of it may block, and any of it may raise `StoreError`."""

from __future__ import annotations

import math
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from gofer.core.errors import RunNotFound, UsageError, WrongUser
from gofer.core.events import Event, Failed, Reason, Recalled, Replied, Spent, Started, Status
from gofer.core.messages import Message
from gofer.core.run import Run
from gofer.core.usage import Usage
from gofer.evaluation import Comparison, Evaluation, EvaluationInfo, Score, compare
from gofer.store.inbox import Item

REMIND_SECONDS = 60
MOST_PARKED = 8
UNANSWERED_SECONDS = DAY_SECONDS = 86_400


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
    """It waits for a server or a worker to begin it, or to read what sets it going again."""
    interrupted: bool = False
    """It is `running`, but the process that had it has gone. The store finds out at each read."""
    refusal: str = field(default="", repr=False)
    """Why it failed before it could begin. It then has no events."""
    uncertain: bool = False
    """It is `paused` on a call that may already have taken effect."""
    replaced: bool = False
    """An edit has taken its turn out of its conversation. The store finds out at each read."""

    @staticmethod
    def of(run: Run) -> RunInfo:
        started = run.started
        return RunInfo(
            started.run_id, started.agent, started.question[:200], started.conversation,
            started.origin, run.status, run.reason, started.at, run.updated_at, run.seconds,
            len(run.calls), run.usage, started.user, run.failed_calls,
            uncertain=run.status == "paused" and any(p.kind == "uncertain" for p in run.pending),
        )  # fmt: skip

    @property
    def is_final(self) -> bool:
        return self.status == "finished" or self.reason in ("cancelled", "blocked")

    def restarted(self) -> RunInfo:
        """As it stands once it has been sent something that sets it going."""
        if self.status == "running":
            return self
        return replace(
            self, status="running", reason=None, queued=True, refusal="", uncertain=False
        )

    def has_status(self, status: Status | Literal["interrupted"] | None) -> bool:
        """A run that has been taken over, and asks about a call, still counts as interrupted."""
        if status == "interrupted":
            return self.interrupted or self.uncertain
        return status in (None, self.status)

    @property
    def expects_lease(self) -> bool:
        return self.status == "running" and not self.queued


@dataclass(frozen=True)
class ConversationInfo:
    id: str
    turns: int
    updated_at: float
    user: str | None = None
    title: str = ""
    """Its first question, cut to 200 characters."""


class StoredTurn(NamedTuple):
    run_id: str
    """Empty for the note that stands where turns were taken back, which only models read."""
    at: float
    """When it was asked."""
    messages: list[Message]


class Fact(NamedTuple):
    id: str
    text: str


class Parked(NamedTuple):
    """A paused run as its last session left it."""

    events: list[Event]
    run: Run
    secret: str


class LeasedLog(ABC):
    """The lease on one run, which is the sole right to add to its log and take from its inbox."""

    events: list[Event]
    """Those that it had."""
    folded: Run | None = None
    """Their fold, if the run was parked."""
    secret: str
    """The key of its reply tokens. It is in no event."""
    is_charged = False
    """Each write adds the cost of its events to the `daily_cost` of the run's user."""

    def __init__(self) -> None:
        self.inbox: list[Item] = []
        """What had been sent and not taken, at the last read or write."""
        self.taken: list[Item] = []
        """The next write marks these as taken, and erases their content."""
        self.freed: list[Item] = []
        """Of those, the ones that may be sent again."""
        self.is_cancelled = False
        self.on_notice: Callable[[], object] | None = None
        """Is called, on any thread, when the run is found to have been sent something."""

    def take(self, item: Item, free: bool = False) -> None:
        self.inbox.remove(item)
        if item.number >= 0:
            self.taken.append(item)
            self.freed += [item] if free else []

    def deliver(self, items: Iterable[Item]) -> None:
        for item in items:
            self.inbox.append(item)
            if item.kind == "cancel":
                self.is_cancelled = True

    def notify(self, cancel: bool) -> None:
        if cancel:
            self.is_cancelled = True
        if callback := self.on_notice:
            callback()

    @abstractmethod
    def append(self, events: Sequence[Event], run: Run, wake_at: float | None = None) -> None:
        """Durably add events, all or none, with `run` as they leave it, and read the inbox.

        Once the run is not running, the same write puts its turn at the end of its conversation,
        in place of any that it put there before. From `wake_at` on, the run is `due` unless held.

        Raises `Unread` if the run would end with an item not taken, and `RunBusy` if the lease has
        been lost. After any failure but the first, the lease must be acquired again.
        """

    @abstractmethod
    def read_inbox(self) -> None: ...

    @abstractmethod
    def refuse(self, why: str) -> None:
        """Fail a run that has not begun. Its start stays in the inbox, for a resume."""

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
        """Read a run's events from position `start` on. Raises `RunNotFound`.

        A run has none until it has begun.
        """

    @abstractmethod
    def started(self, run_id: str) -> Started:
        """Read a run's first event or, until it has begun, what that is to be made from."""

    def load(self, run_id: str) -> Run:
        """Fold a run's events. For one that has not begun, make do with what is known of it."""
        if parked := self._unpark(run_id):
            snapshot = parked.run.snapshot()
            self.park(parked)
            return snapshot
        if events := self.events(run_id):
            return Run.of(events)
        info = self.run(run_id)
        about: Any = {name: getattr(info, name) for name in ("conversation", "origin", "user")}
        run = Run(
            Started(run_id, {"input": info.question}, info.agent, **about, at=info.started_at)
        )
        if info.refusal:
            run.apply(Failed(info.refusal, at=info.updated_at))
        return run

    def park(self, parked: Parked) -> None:
        """Keep a run at hand. To read its log again at each of many pauses would be quadratic."""
        self._parked[parked.run.started.run_id] = parked
        for oldest in list(self._parked)[:-MOST_PARKED]:
            self._parked.pop(oldest, None)

    def _unpark(self, run_id: str) -> Parked | None:
        """Take a parked run, unless it has since been added to, or deleted."""
        if parked := self._parked.pop(run_id, None):
            with suppress(RunNotFound):
                is_same = self.secret(run_id) == parked.secret
                return parked if is_same and not self.events(run_id, len(parked.events)) else None
        return None

    @cached_property
    def _parked(self) -> dict[str, Parked]:
        return {}

    @abstractmethod
    def enqueue(self, info: RunInfo, start: Item) -> bool:
        """Add a run that a runner is to begin, unless its id is taken. Say whether it was added."""

    @abstractmethod
    def send(self, run_id: str, items: Sequence[Item]) -> bool:
        """Add to a run's inbox, all or none, with no lease. Say whether the run is then due.

        An item that is there already is passed over. Raises `RunEnded` or `RunNotFound`.
        """

    @abstractmethod
    def checksums(self, run_id: str, *keys: str) -> dict[str, str]:
        """Give the checksums of the items that were sent under any of these keys."""

    @abstractmethod
    def secret(self, run_id: str) -> str | None:
        """Raises `RunNotFound`."""

    @abstractmethod
    def due(self, agent: str | None = None) -> Iterator[tuple[str, float]]:
        """List the runs whose `wake_at` has come and that nobody holds, each with that time.

        Given an agent's name, leave out those that are known to be another's.
        """

    @abstractmethod
    def woken(self, run_id: str, wake_at: float) -> None:
        """Clear a run's `wake_at`, unless it has been set again. A paused run's is only put off."""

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
    def expire(self, older_than: float) -> int:
        """Prune, but also delete such conversations, and runs that only a person could resume."""

    @abstractmethod
    def daily_cost(self, user: str) -> float:
        """Add up what a user has been charged in the last 24 hours. No deletion changes it."""

    @abstractmethod
    def claim(self, conversation: str, user: str | None) -> None:
        """Make a new conversation this user's. Raises `WrongUser` if it is another's."""

    @abstractmethod
    def recall(self, conversation: str, user: str | None = None, run_id: str = "") -> Recalled:
        """Claim a conversation, and read its summary and the turns after it, less this run's."""

    @abstractmethod
    def turns(self, conversation: str, user: str | None = None) -> list[StoredTurn]:
        """Read a whole conversation. Raises `WrongUser` if it is not that of a given user."""

    def turn_ids(self, conversation: str, user: str | None = None) -> list[str]:
        """Give the run ids of `turns`, without reading them. A run under way may be left out."""
        return [turn.run_id for turn in self.turns(conversation, user)]

    def turn_events(self, conversation: str, run_id: str, start: int = 0) -> list[Event]:
        """As `events`, for a turn's run. Once that is deleted, anybody's run may take its id."""
        events = self.events(run_id, start)
        if self.started(run_id).conversation != conversation:
            raise RunNotFound(f"The run {run_id!r} of this conversation has been deleted.")
        return events

    def messages(self, conversation: str, user: str | None = None) -> list[Message]:
        return [message for turn in self.turns(conversation, user) for message in turn.messages]

    @abstractmethod
    def take_back(self, conversation: str, run_ids: Sequence[str], note: list[Message]) -> None:
        """Put a note in place of these runs' turns for good, and drop any summary of them."""

    @abstractmethod
    def conversations(self, limit: int = 50, *, user: str | None = None) -> list[ConversationInfo]:
        """List conversations, the most recently used first."""

    @abstractmethod
    def delete_conversation(self, conversation: str) -> None:
        """Delete a conversation, and its runs, which quote it."""

    @abstractmethod
    def delete_user(self, user: str) -> None:
        """Delete all of a user's runs and conversations, and blank the scores of their cases."""

    @abstractmethod
    def memories(self, user: str) -> list[Fact]:
        """List a user's facts, oldest first."""

    @abstractmethod
    def forget(self, user: str, id: str) -> bool:
        """Delete a user's fact, and say whether there was one. Its id stays taken."""

    @abstractmethod
    def remember(self, run_id: str, fact: Fact, most: int) -> None:
        """Give a run's user a fact, unless its id is taken or they have `most` already."""

    @abstractmethod
    def last_turns(self, user: str) -> dict[str, int]:
        """Give the number of the newest turn of each of a user's conversations."""

    @abstractmethod
    def turns_in(
        self, user: str, spans: Sequence[tuple[str, int, int]]
    ) -> dict[tuple[str, int], StoredTurn]:
        """Read a user's turns by conversation, first number and last. Files may be left unread."""

    @abstractmethod
    def load_index(self, user: str) -> tuple[str, bytes]:
        """Give a key, and what was saved. Deleting any of the user's conversations voids both."""

    @abstractmethod
    def save_index(self, user: str, key: str, data: bytes) -> None:
        """Does nothing if the key is void, since the data may then tell of what was deleted."""

    @abstractmethod
    def folder(self, run_id: str, root: str) -> str:
        """Give the random name of a folder in `root` for a run's conversation, or else for the run.

        Whatever deletes that conversation, or that run, removes the folder too.
        """

    @abstractmethod
    def note_request(self, checksum: str, retries: int, run_id: str) -> str:
        """Note a try at a chat request, and give the id of the run that is to answer it.

        That is the run of the latest unanswered request with this checksum and fewer retries, if
        there is one, and otherwise `run_id`. Two tries with the same count never get the same run.
        """

    @abstractmethod
    def forget_request(self, run_id: str) -> None:
        """Note that the request of this run has been answered."""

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
        """List evaluations, newest first, with the figures of all their scores so far."""

    def comparison(self, evaluation: Evaluation, against: str | None = None) -> Comparison | None:
        """Compare with another, the earlier first, or else with the last whole one of its name."""
        if against:
            return compare(*sorted([self.evaluation(against), evaluation], key=lambda one: one.at))
        for info in self.evaluations(sys.maxsize, name=evaluation.name):
            if info.is_complete and info.at < evaluation.at:
                found = compare(self.evaluation(info.id), evaluation)
                return found if found.shared else None  # another file may have the same name
        return None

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


def cutoff_for(older_than: float) -> float:
    if math.isnan(older_than):  # to PostgreSQL, everything is older than that
        raise UsageError("The age is nan. Give a number of seconds.")
    return time.time() - older_than


def cost_of(events: Iterable[Event]) -> float:
    return sum(e.usage.cost or 0 for e in events if isinstance(e, Replied | Spent))
