"""The store of an agent that was given none. It writes nothing to disk and encodes nothing."""

from __future__ import annotations

import atexit
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from threading import RLock
from typing import Literal

from gofer.core import events as ev
from gofer.core.errors import RunBusy, RunNotFound, StoreError
from gofer.core.frozen import freeze
from gofer.core.messages import Message, text_of
from gofer.core.run import Run
from gofer.core.turn import turn_of
from gofer.evaluation import Evaluation, EvaluationInfo, Score
from gofer.store.folders import new_folder_name, remove_folder
from gofer.store.inbox import Item, Unread, ended
from gofer.store.store import (
    DAY_SECONDS,
    REMIND_SECONDS,
    UNANSWERED_SECONDS,
    ConversationInfo,
    Fact,
    LeasedLog,
    RunInfo,
    Store,
    StoredTurn,
    check_owner,
    cost_of,
    cutoff_for,
)

MOST_RUNS, MOST_CHARACTERS = 100, 50_000_000
"""What is remembered, besides the runs that are under way or wait for a person."""
_NO_SUMMARY = ev.Recalled("", 0, [])


@dataclass
class _Conversation:
    user: str | None
    turns: dict[int, StoredTurn] = field(default_factory=dict)
    numbers: dict[str, int | None] = field(default_factory=dict)
    """The number of each run's turn, or None once that has been taken back."""
    first_numbers: dict[str, int] = field(default_factory=dict)
    """A summary may tell of a turn as it was before it moved."""
    last_number: int = 0
    last_note: int = 0
    summary: ev.Recalled = field(default_factory=lambda: _NO_SUMMARY)
    updated_at: float = 0.0
    folders: dict[str, str] = field(default_factory=dict)

    def put(self, run: Run) -> None:
        """Put a run's turn at the end, in place of any that it had, unless nothing has changed."""
        started, number = run.started, self.numbers.get(run.started.run_id, 0)
        if number is not None and (messages := turn_of(run)):
            turn = StoredTurn(started.run_id, started.at, freeze(messages))
            if turn != self.turns.get(number):
                self.turns.pop(number, None)
                self.numbers[started.run_id] = self.add(turn, run.updated_at)
                self.first_numbers.setdefault(started.run_id, self.last_number)

    def add(self, turn: StoredTurn, at: float) -> int:
        self.last_number, self.updated_at = self.last_number + 1, at
        self.turns[self.last_number] = turn
        return self.last_number

    @property
    def asked(self) -> list[StoredTurn]:
        return [turn for turn in list(self.turns.values()) if turn.run_id]

    def info(self, name: str) -> ConversationInfo:
        turns = sorted(self.asked, key=lambda turn: turn.at)
        title = text_of(turns[0].messages[0])[:200] if turns else ""
        return ConversationInfo(name, len(turns), self.updated_at, self.user, title)


@dataclass
class _Row:
    events: list[ev.Event] = field(default_factory=list)
    queued: RunInfo | None = None
    """What is known of it until it has begun."""
    status: ev.Status = "running"
    is_closed: bool = False
    inbox: list[Item] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)
    sent: int = 0
    secret: str = ""
    folders: dict[str, str] = field(default_factory=dict)
    """The name of its own in each root."""


@dataclass
class _Fact:
    text: str | None
    conversation: str | None
    run: str
    at: float


class MemoryStore(Store):
    is_blocking = False

    def __init__(self) -> None:
        self._lock = RLock()
        self._rows: dict[str, _Row] = {}
        self._wake_at: dict[str, float] = {}
        self._holders: dict[str, _MemoryLog] = {}
        self._forgettable: dict[str, int] = {}  # each with its size, oldest first
        self._size = 0
        self._conversations: dict[str, _Conversation] = {}
        self._requests: dict[str, tuple[str, int, float]] = {}  # a checksum, retries and a time
        self._charges: dict[str, list[tuple[float, float]]] = {}  # each user's times and costs
        self._facts: dict[str, dict[str, _Fact]] = {}
        self._indexes: dict[str | None, tuple[str, bytes]] = {}
        self._evaluations: dict[str, EvaluationInfo] = {}
        self._scores: dict[str, dict[int, Score]] = {}

    def acquire(self, run_id: str) -> LeasedLog:
        with self._lock:
            self._check_free(run_id)
            self._size -= self._forgettable.pop(run_id, 0)
            self._holders[run_id] = log = _MemoryLog(self, run_id)
            if parked := self._unpark(run_id):
                log.folded = parked.run
            return log

    def events(self, run_id: str, start: int = 0) -> list[ev.Event]:
        return self._row(run_id).events[start:]

    def started(self, run_id: str) -> ev.Started:
        with self._lock:
            row = self._row(run_id)
            return Run.of(row.events[:1] or [row.inbox[0].event]).started

    def enqueue(self, info: RunInfo, start: Item) -> bool:
        with self._lock:
            if info.id in self._rows or info.id in self._holders:
                return False
            self._rows[info.id] = _Row(
                [], info, inbox=[replace(start, number=0)], checksums={start.key: start.checksum}
            )
            self._wake_at[info.id] = info.started_at
            return True

    def send(self, run_id: str, items: Sequence[Item]) -> bool:
        with self._lock:
            row, now = self._row(run_id), time.time()
            for item in [i for i in items if not i.repeats(row.checksums.get(i.key), run_id)]:
                if row.is_closed:
                    raise ended(run_id)
                row.sent, row.checksums[item.key] = row.sent + 1, item.checksum
                row.inbox.append(replace(item, number=row.sent))
                if row.status in item.wakes:
                    self._wake_at[run_id] = now
                if row.status in item.restarts:
                    row.status = "running"
                if item.kind == "cancel" and (holder := self._holders.get(run_id)):
                    holder.notify(cancel=True)
            return self._wake_at.get(run_id, math.inf) <= now

    def checksums(self, run_id: str, *keys: str) -> dict[str, str]:
        with self._lock:
            known = self._row(run_id).checksums
            return {key: known[key] for key in keys if key in known}

    def secret(self, run_id: str) -> str | None:
        return self._row(run_id).secret

    def due(self, agent: str | None = None) -> Iterator[tuple[str, float]]:
        now, times = time.time(), self._wake_at.copy().items()
        return ((run, at) for run, at in times if at <= now and run not in self._holders)

    def woken(self, run_id: str, wake_at: float) -> None:
        with self._lock:
            if self._wake_at.get(run_id) == wake_at:
                del self._wake_at[run_id]
                if self._rows[run_id].status == "paused":
                    self._wake_at[run_id] = time.time() + REMIND_SECONDS

    def run(self, run_id: str) -> RunInfo:
        with self._lock:
            row = self._row(run_id)
            info = row.queued or RunInfo.of(Run.of(row.events))
            info = info.restarted() if row.status == "running" else info
            if known := self._conversations.get(info.conversation or ""):
                info = replace(info, replaced=known.numbers.get(run_id, 0) is None)
            return replace(info, interrupted=info.expects_lease and run_id not in self._holders)

    def runs(
        self,
        *,
        status: ev.Status | Literal["interrupted"] | None = None,
        search: str = "",
        tool_failed: bool = False,
        conversation: str | None = None,
        user: str | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> list[RunInfo]:
        from gofer.store.search import SearchText

        with self._lock:
            ids = list(self._rows)
            found = map(self.run, reversed(ids[: ids.index(before)] if before in ids else ids))
            return [
                run
                for run in found
                if run.has_status(status)
                and (run.failed_calls or not tool_failed)
                and conversation in (None, run.conversation)
                and user in (None, run.user)
                and (not search or SearchText(self.events(run.id)).has(search))
            ][:limit]

    def delete(self, run_id: str) -> None:
        with self._lock:
            self._row(run_id)
            self._delete([run_id])
            self._delete_facts(lambda fact: fact.conversation is None and fact.run == run_id)

    def prune(self, older_than: float) -> int:
        cutoff = cutoff_for(older_than)
        return self._prune(cutoff, lambda run: run.status not in ("running", "paused"))

    def expire(self, older_than: float) -> int:
        with self._lock:
            cutoff = cutoff_for(older_than)
            count = self._prune(cutoff, lambda run: run.id not in self._wake_at)
            in_use = {run.conversation for run in self.runs(limit=len(self._rows))}
            for name, known in list(self._conversations.items()):
                if known.updated_at < cutoff and name not in in_use:
                    self._delete_conversation(name)
            self._delete_facts(
                lambda f: f.conversation is None and f.run not in self._rows and f.at < cutoff
            )
            return count

    def daily_cost(self, user: str) -> float:
        with self._lock:
            since, charges = time.time() - DAY_SECONDS, self._charges.get(user, [])
            charges[:] = [(at, cost) for at, cost in charges if at > since]
            return sum(cost for _, cost in charges)

    def claim(self, conversation: str, user: str | None) -> None:
        with self._lock:
            known = self._conversations.setdefault(conversation, _Conversation(user))
        check_owner(conversation, known.user, user)

    def recall(self, conversation: str, user: str | None = None, run_id: str = "") -> ev.Recalled:
        with self._lock:
            self.claim(conversation, user)
            known = self._up_to_date(conversation, but=run_id)
            own, covered = known.numbers.get(run_id) or 0, known.summary.covered
            turns = {n: turn.messages for n, turn in known.turns.items() if covered < n != own}
        return replace(known.summary, turns=list(turns.values()), numbers=tuple(turns), own=own)

    def turns(self, conversation: str, user: str | None = None) -> list[StoredTurn]:
        with self._lock:
            if conversation not in self._conversations:
                return []
            known = self._up_to_date(conversation)
            if user is not None:
                check_owner(conversation, known.user, user)
            return [turn._replace(messages=list(turn.messages)) for turn in known.asked]

    def take_back(self, conversation: str, run_ids: Sequence[str], note: list[Message]) -> None:
        with self._lock:
            if not (known := self._conversations.get(conversation)):
                return
            known.turns = {n: turn for n, turn in known.turns.items() if turn.run_id not in run_ids}
            if any(
                0 < known.first_numbers.get(each, 0) <= known.summary.covered for each in run_ids
            ):
                known.summary = _NO_SUMMARY
            known.numbers |= dict.fromkeys(each for each in run_ids if each in self._rows)
            known.last_note = known.add(StoredTurn("", now := time.time(), freeze(note)), now)

    def conversations(self, limit: int = 50, *, user: str | None = None) -> list[ConversationInfo]:
        found = [
            known.info(name)
            for name, known in list(self._conversations.items())
            if known.turns and user in (None, known.user)
        ]
        return sorted(found, key=lambda info: -info.updated_at)[:limit]

    def delete_conversation(self, conversation: str) -> None:
        with self._lock:
            runs = self.runs(conversation=conversation, limit=len(self._rows))
            self._delete([run.id for run in runs])
            if conversation in self._conversations:
                self._delete_conversation(conversation)

    def delete_user(self, user: str) -> None:
        with self._lock:
            self._delete([run.id for run in self.runs(user=user, limit=len(self._rows))])
            for scores in self._scores.values():
                scores |= {n: score.blanked() for n, score in scores.items() if score.user == user}
            for name in [name for name, each in self._conversations.items() if each.user == user]:
                self._delete_conversation(name)
            self._facts.pop(user, None)

    def memories(self, user: str) -> list[Fact]:
        with self._lock:
            return [Fact(id, f.text) for id, f in self._facts.get(user, {}).items() if f.text]

    def forget(self, user: str, id: str) -> bool:
        with self._lock:
            if was_there := id in dict(self.memories(user)):
                self._facts[user][id].text = None
            return was_there

    def remember(self, run_id: str, fact: Fact, most: int) -> None:
        with self._lock:
            run = self.started(run_id)
            if run.user is not None and len(self.memories(run.user)) < most:
                new = _Fact(fact.text, run.conversation, run_id, time.time())
                self._facts.setdefault(run.user, {}).setdefault(fact.id, new)

    def last_turns(self, user: str) -> dict[str, int]:
        with self._lock:
            return {
                name: c.last_number for name, c in self._conversations.items() if c.user == user
            }

    def turns_in(
        self, user: str, spans: Sequence[tuple[str, int, int]]
    ) -> dict[tuple[str, int], StoredTurn]:
        with self._lock:
            return {
                (name, number): turn
                for name, first, last in spans
                if (known := self._conversations.get(name)) and known.user == user
                for number in range(first, last + 1)
                if (turn := known.turns.get(number)) and turn.run_id
            }

    def load_index(self, user: str) -> tuple[str, bytes]:
        with self._lock:
            new = os.urandom(16).hex(), b""
            return self._indexes.setdefault(user, new) if self.last_turns(user) else new

    def save_index(self, user: str, key: str, data: bytes) -> None:
        with self._lock:
            if self.load_index(user)[0] == key:
                self._indexes[user] = key, data

    def folder(self, run_id: str, root: str) -> str:
        with self._lock:
            name = self.started(run_id).conversation
            owner = self._row(run_id) if name is None else self._conversations[name]
            if not owner.folders:  # nothing could find them once this process has gone
                atexit.register(_remove_folders, owner.folders)
            return owner.folders.setdefault(root, new_folder_name())

    def note_request(self, checksum: str, retries: int, run_id: str) -> str:
        with self._lock:
            now, known = time.time(), self._requests.items()
            self._requests = {run: row for run, row in known if row[2] > now - UNANSWERED_SECONDS}
            same = ((row, run) for run, row in self._requests.items() if row[0] == checksum)
            _, run_id = max((each for each in same if each[0][1] < retries), default=((), run_id))
            self._requests[run_id] = checksum, retries, now
            return run_id

    def forget_request(self, run_id: str) -> None:
        with self._lock:
            self._requests.pop(run_id, None)

    def save_evaluation(self, info: EvaluationInfo) -> None:
        self._scores.setdefault(info.id, {})
        self._evaluations[info.id] = info

    def save_score(self, evaluation_id: str, score: Score) -> None:
        with self._lock:
            is_deleted = score.user is not None and score.run_id not in self._rows
            self._scores[evaluation_id][score.number] = score.blanked() if is_deleted else score

    def evaluation(self, evaluation_id: str) -> Evaluation:
        if not (info := self._evaluations.get(evaluation_id)):
            raise RunNotFound(f"There is no evaluation {evaluation_id!r}.")
        return Evaluation.of(info, list(self._scores[evaluation_id].values()))

    def evaluations(self, limit: int = 50, *, name: str | None = None) -> list[EvaluationInfo]:
        newest_first = list(self._evaluations.values())[::-1]
        return [self.evaluation(e.id).info for e in newest_first if name in (None, e.name)][:limit]

    def delete_evaluation(self, evaluation_id: str) -> None:
        self.evaluation(evaluation_id)
        del self._evaluations[evaluation_id], self._scores[evaluation_id]

    def _up_to_date(self, conversation: str, but: str = "") -> _Conversation:
        """Give a conversation, with the turns that are under way as they now stand."""
        known = self._conversations[conversation]
        for log in self._holders.values():
            if log.conversation == conversation and log.run_id != but:
                known.put(Run.of(log.row.events))
        return known

    def _row(self, run_id: str) -> _Row:
        if (row := self._rows.get(run_id)) is None:
            raise RunNotFound(f"There is no run {run_id!r}. To keep runs, give the agent a store.")
        return row

    def _prune(self, cutoff: float, may_go: Callable[[RunInfo], bool]) -> int:
        with self._lock:
            free = (run for run in self.runs(limit=len(self._rows)) if run.id not in self._holders)
            old = [run.id for run in free if run.updated_at < cutoff and may_go(run)]
            self._delete(old)
            return len(old)

    def _delete(self, run_ids: Sequence[str]) -> None:
        for run_id in run_ids:
            self._check_free(run_id)
        for run_id in run_ids:
            self._size -= self._forgettable.pop(run_id, 0)
            self._forget(run_id)

    def _delete_conversation(self, name: str) -> None:
        known = self._conversations.pop(name)
        self._indexes.pop(known.user, None)
        self._delete_facts(lambda fact: fact.conversation == name)
        _remove_folders(known.folders)

    def _delete_facts(self, test: Callable[[_Fact], bool]) -> None:
        for user, facts in self._facts.items():
            self._facts[user] = {id: fact for id, fact in facts.items() if not test(fact)}

    def _check_free(self, run_id: str) -> None:
        if run_id in self._holders:
            raise RunBusy(f"Run {run_id} is already running. Wait for it to end.")

    def _forget(self, run_id: str) -> None:
        self._wake_at.pop(run_id, None)
        if (row := self._rows.pop(run_id)).folders:
            with suppress(StoreError):  # another run may be making room, and must not fail for it
                _remove_folders(row.folders)
        for started in row.events[:1]:
            assert isinstance(started, ev.Started)
            if known := self._conversations.get(started.conversation or ""):
                known.numbers.pop(run_id, None)  # the turn stays, even if the id is used again


class _MemoryLog(LeasedLog):
    def __init__(self, store: MemoryStore, run_id: str) -> None:
        super().__init__()
        self.store, self.run_id = store, run_id
        self.row = store._rows.get(run_id) or _Row()
        self.events, self.read_through = list(self.row.events), -1
        self.secret = self.row.secret = self.row.secret or os.urandom(16).hex()
        self.conversation: str | None = None
        self.read_inbox()

    def append(self, events: Sequence[ev.Event], run: Run, wake_at: float | None = None) -> None:
        store, row = self.store, self.row
        with store._lock:
            if row.inbox:
                self.read_inbox()
                if self.inbox and run.is_final:
                    raise Unread
                for item in self.freed:
                    del row.checksums[item.key]
                row.inbox, self.taken, self.freed = [i for i in self.inbox if i.number >= 0], [], []
            row.events += events
            row.status, row.is_closed, row.queued = run.status, run.is_final, None
            if row.inbox and run.status == "paused":
                row.status, wake_at = "running", run.updated_at
            store._rows[self.run_id] = row
            if wake_at is None:
                store._wake_at.pop(self.run_id, None)
            else:
                store._wake_at[self.run_id] = wake_at
            if self.is_charged and run.started.user and (cost := cost_of(events)):
                store._charges.setdefault(run.started.user, []).append((run.updated_at, cost))
            if run.recalled is None or (name := run.started.conversation) is None:
                return
            self.conversation = name
            known = store._conversations.setdefault(name, _Conversation(run.started.user))
            now = run.recalled  # a summary may tell of turns that have been taken back since
            if now.covered > known.summary.covered and now.last >= known.last_note:
                known.summary = now
            if run.status != "running":
                known.put(run)

    def read_inbox(self) -> None:
        if new := [item for item in self.row.inbox if item.number > self.read_through]:
            self.deliver(new)
            self.read_through = new[-1].number

    def refuse(self, why: str) -> None:
        assert self.row.queued
        self.row.queued = replace(self.row.queued, status="failed", queued=False, refusal=why)
        self.row.status = "failed"
        self.store._wake_at.pop(self.run_id, None)

    def release(self) -> None:
        store, row = self.store, self.row
        with store._lock:
            if store._holders.get(self.run_id) is not self:
                return
            if row.status == "running" and self.conversation in store._conversations:
                store._up_to_date(self.conversation)
            del store._holders[self.run_id]
            if row.events and row.status != "paused" and self.run_id not in store._wake_at:
                store._forgettable[self.run_id] = size = sum(map(_size, row.events))
                store._size += size
            kept = store._forgettable
            while len(kept) > MOST_RUNS or (len(kept) > 1 and store._size > MOST_CHARACTERS):
                store._size -= kept.pop(oldest := next(iter(kept)))
                store._forget(oldest)


def _remove_folders(folders: dict[str, str]) -> None:
    for root, name in folders.items():
        remove_folder(root, name)


def _size(event: ev.Event) -> int:
    match event:
        case ev.Started(files=files):
            return len(str(event.inputs)) + sum(len(file.data) for file in files)
        case ev.CallEnded(files=files, artifact=artifact):
            return len(event.text) + len(str(artifact)) + sum(len(file.data) for file in files)
        case ev.Delivered(files=files):
            return sum(len(file.data) for file in files)
        case ev.Replied(message=message):
            return len(message.content) + len(message.reasoning)
    return 0
