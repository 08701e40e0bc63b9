"""Writing one run to a database: its events, their files, its search text and its turn."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import Any

from gofer.core.errors import RunBusy, StoreError
from gofer.core.events import (
    CallEnded,
    Emitted,
    Event,
    Recalled,
    Replied,
    Spent,
    Started,
    Summarised,
    Waiting,
)
from gofer.core.packing import Files, pack, to_json
from gofer.core.run import Run
from gofer.core.turn import turn_of
from gofer.store.codec import FORMAT, decode_item, encode, encode_item
from gofer.store.database import Database, Lease, Statement, as_key
from gofer.store.inbox import Item, Unread
from gofer.store.search import SearchText
from gofer.store.store import DAY_SECONDS, LeasedLog, RunInfo, cost_of

RUN_NUMBER = "(SELECT number FROM gofer_runs WHERE id = ?)"
EVENT_COUNT = "(SELECT count(*) FROM gofer_events WHERE gofer_events.run = runs.number)"
PATIENCE_SECONDS = 30
"""How long a write waits for a database that is away, if it holds what cannot be had again."""
_PAID_FOR = (Replied, CallEnded, Waiting, Emitted, Spent)
"""The last two come during a call, which is given up if their write is."""
_LONG_TEXT = 5_000
"""A longer search text is indexed again only when its run stops running, not at each new error."""


class SqlLog(LeasedLog):
    def __init__(self, database: Database, lease: Lease, run_id: str, events: list[Event]) -> None:
        super().__init__()
        self.database, self.lease, self.events = database, lease, events
        self.key, self.length = as_key(run_id), len(events)
        self.saved_files: set[str] = set()
        self.text = SearchText(events)
        self.indexed_length: int | None = None
        self.failure: StoreError | None = None
        self.row: dict[str, object] = {}
        """Its row as last written, while it is running. Others then change only `wake_at`."""
        sql = "SELECT info, secret, taken FROM gofer_runs WHERE id = ?"
        [(self.info, secret, self.taken_through)] = database.read(sql, self.key) or [
            (None, None, 0)
        ]
        self.secret = secret or os.urandom(16).hex()
        self.read_through = -1
        if self.info:
            self.read_inbox()

    def append(self, events: Sequence[Event], run: Run, wake_at: float | None = None) -> None:
        if self.failure:
            raise self.failure
        # While a sub-agent writes, a call may be under way beside it.
        is_dear = any(isinstance(event, _PAID_FOR) or event.scope for event in events)
        patience = PATIENCE_SECONDS if is_dear else 0
        # A workflow's next write follows at once. It updates the row, and syncs this one too.
        is_between_steps = (
            run.started.is_workflow
            and [CallEnded] == [type(event) for event in events]
            and not (run.open_calls or self.taken)
            and self.row.get("failed_calls") == run.failed_calls
        )
        row = () if is_between_steps else self._state(run, wake_at)
        statements = (*row, *self._statements(events, run), self._unread())
        try:
            written = self.database.write(
                *self.lease.fence, *statements, patience=patience, sync=not is_between_steps
            )
        except Unread:
            self.saved_files, self.indexed_length, self.row = set(), None, {}
            self.read_inbox()
            raise
        except StoreError as error:
            self.failure = error  # whatever came next would leave a hole in the run
            raise
        self.length += len(events)
        self.info, self.taken, self.freed = self.info or "{}", [], []
        self._deliver_rows(written.rows)

    def read_inbox(self) -> None:
        self._deliver_rows(self.database.read(*self._unread()))

    def refuse(self, why: str) -> None:
        info = json.loads(self.info) | {"status": "failed", "refusal": why, "queued": False}
        sql = "UPDATE gofer_runs SET status = 'failed', wake_at = NULL, info = ? WHERE id = ?"
        self.database.write(*self.lease.fence, (sql, to_json(info), self.key))

    def requeue(self) -> None:
        """Move a run that format 2 had queued to the inbox, since hooks may yet change it."""
        started = self.events[0]
        assert isinstance(started, Started)
        start = Item("start", "", started, started.checksum, screened=bool(started.checksum))
        self.database.delete(
            *self.lease.fence,
            (f"DELETE FROM gofer_events WHERE run = {RUN_NUMBER}", self.key),
            (f"DELETE FROM gofer_file_uses WHERE run = {RUN_NUMBER}", self.key),
            add_start(self.key, start),
        )
        self.events, self.length, self.text = [], 0, SearchText(())
        self.inbox.insert(0, replace(start, number=0))
        self.read_through = max(self.read_through, 0)

    def release(self) -> None:
        self.failure = RunBusy("This process has released the run, so it cannot add to it.")
        self.lease.release()

    def _unread(self) -> Statement:
        return (
            f"SELECT number, body FROM gofer_inbox WHERE run = {RUN_NUMBER} AND number > ? "
            "AND body IS NOT NULL ORDER BY number",
            self.key, self.read_through,
        )  # fmt: skip

    def _deliver_rows(self, rows: list[Any]) -> None:
        if rows:
            self.deliver(decode_item(json.loads(body), number) for number, body in rows)
            self.read_through = rows[-1][0]

    def _state(self, run: Run, wake_at: float | None) -> Iterator[Statement]:
        """Write the run's own row, and mark what it has taken from its inbox."""
        info = RunInfo.of(run)
        taken = self.taken_through = max([self.taken_through, *(i.number for i in self.taken)])
        row = row_of(info) | {"taken": taken, "secret": self.secret, "closed": int(run.is_final)}
        # SQLite writes the index of each column that is set, even to the value that it has.
        columns = {name: value for name, value in row.items() if self.row.get(name) != value}
        columns["wake_at"], self.row = wake_at, row if run.status == "running" else {}
        if not self.info:
            yield add_run(info, columns)
            return
        names = ", ".join(f"{name} = ?" for name in columns)
        yield f"UPDATE gofer_runs SET {names} WHERE id = ?", *columns.values(), self.key
        if run.status == "paused":  # what was sent just before could not wake it, as it was running
            sql = "UPDATE gofer_runs SET status = 'running', wake_at = ? WHERE id = ? AND sent > ?"
            yield sql, info.updated_at, self.key, taken
        if self.taken:
            sql = f"UPDATE gofer_inbox SET body = NULL WHERE run = {RUN_NUMBER} AND number <= ?"
            yield f"{sql} AND body IS NOT NULL", self.key, taken
        for item in self.freed:
            sql = f"UPDATE gofer_inbox SET key = NULL WHERE run = {RUN_NUMBER} AND number = ?"
            yield sql, self.key, item.number

    def _statements(self, events: Sequence[Event], run: Run) -> Iterator[Statement]:
        key, conversation = self.key, as_key(run.started.conversation)
        if self.is_charged and run.started.user and (cost := cost_of(events)):
            payer, at = as_payer(run.started.user), run.updated_at
            yield "DELETE FROM gofer_charges WHERE payer = ? AND at < ?", payer, at - DAY_SECONDS
            yield "INSERT INTO gofer_charges VALUES (?, ?, ?)", payer, at, cost
        self.text.add(events)
        is_due = self.text.length < _LONG_TEXT or run.status != "running" or not self.indexed_length
        if is_due and self.text.length != self.indexed_length:
            yield from self._index(key)
        files: Files = {}
        for position, event in enumerate(events, self.length):
            if isinstance(event, Recalled):
                event = _without_turns(event)
            elif isinstance(event, Summarised) and event.turns and (now := run.recalled):
                yield from _save_summary(run, now)
            sql = f"INSERT INTO gofer_events VALUES ({RUN_NUMBER}, ?, ?, {FORMAT})"
            yield sql, key, position, encode(event, files)
        yield from self._save_files(key, files)
        # To write its whole turn at each of many pauses would square a run's size.
        if run.status == "paused" and run.pauses > 1 and conversation is not None:
            yield touch_conversation(conversation, run.started.user, run.updated_at)
        elif run.status != "running":
            yield from save_turn(run, self.length + len(events))

    def _save_files(self, key: str, files: Files) -> Iterator[Statement]:
        # Sorted, or two runs that add the same files could deadlock on PostgreSQL.
        for digest in sorted(files.keys() - self.saved_files):
            self.saved_files.add(digest)
            sql = "INSERT INTO gofer_files VALUES (?, ?) ON CONFLICT DO NOTHING"
            yield sql, digest, files[digest]
            sql = f"INSERT INTO gofer_file_uses VALUES ({RUN_NUMBER}, ?) ON CONFLICT DO NOTHING"
            yield sql, key, digest

    def _index(self, key: str) -> Iterator[Statement]:
        self.indexed_length = self.text.length
        yield f"DELETE FROM gofer_search WHERE run = {RUN_NUMBER}", key
        yield self.database.add_text(key, str(self.text))


def row_of(info: RunInfo) -> dict[str, object]:
    """The columns of `gofer_runs` that change as a run goes on."""
    return {
        "status": info.status,
        "updated_at": info.updated_at,
        "failed_calls": info.failed_calls,
        "agent": as_key(info.agent),
        "info": to_json(pack(vars(info))),
    }


def add_run(info: RunInfo, columns: dict[str, object]) -> Statement:
    columns = columns | {"id": as_key(info.id), "conversation": as_key(info.conversation)}
    columns |= {"owner": as_key(info.user), "search": ""}
    marks = ", ".join("?" * len(columns))
    return f"INSERT INTO gofer_runs ({', '.join(columns)}) VALUES ({marks})", *columns.values()


def add_start(key: str, start: Item) -> Statement:
    sql = f"INSERT INTO gofer_inbox VALUES ({RUN_NUMBER}, 0, ?, ?, ?)"
    return sql, key, start.key, start.checksum, encode_item(start)


def _without_turns(recalled: Recalled) -> Recalled:
    """The turns have rows of their own. To copy them into each run would square a store's size."""
    if recalled.turns and not recalled.numbers:  # a run of format 1 keeps its own copy
        return replace(recalled, covered=0)
    return replace(recalled, turns=[], numbers=recalled.numbers[-1:])


def _save_summary(run: Run, now: Recalled) -> Iterator[Statement]:
    """It is not kept if turns have been taken back since they were read, as it may tell of them."""
    conversation = as_key(run.started.conversation or "")
    yield touch_conversation(conversation, run.started.user, run.updated_at)  # for its lock
    yield (
        "UPDATE gofer_conversations SET summary = ?, notes = ?, covered = ? "
        "WHERE id = ? AND covered < ? AND NOT EXISTS ("
        "  SELECT 1 FROM gofer_turns WHERE conversation = id AND number > ? AND run_id = '')",
        to_json(now.summary), to_json([now.changes, now.kept]), now.covered,
        conversation, now.covered, now.last,
    )  # fmt: skip


def as_payer(user: str) -> str:
    """A charge outlasts its user by up to a day, so it does not hold their name."""
    return blake2b(as_key(user).encode(), digest_size=16).hexdigest()


def touch_conversation(conversation: str, user: str | None, at: float) -> Statement:
    return (
        "INSERT INTO gofer_conversations (id, owner, updated_at) VALUES (?, ?, ?) "
        "ON CONFLICT (id) DO UPDATE SET updated_at = excluded.updated_at",
        conversation, as_key(user), at,
    )  # fmt: skip


def save_turn(run: Run, length: int) -> Iterator[Statement]:
    """Put a run's turn last, if it has changed. The old row stays, for the runs that read it.

    Nothing is written once the run is past `length` events, as a writer with no lease may find.
    """
    started = run.started
    if (turn := turn_of(run)) is None or started.conversation is None:
        return
    conversation, key = as_key(started.conversation), as_key(started.run_id)
    files: Files = {}
    messages = to_json(pack(turn, files))
    source = f"FROM gofer_runs AS runs WHERE id = ? AND replaced = 0 AND {EVENT_COUNT} = {length}"
    # This comes first because it locks the conversation, so turns are numbered as they commit.
    yield touch_conversation(conversation, started.user, run.updated_at)
    yield (
        "UPDATE gofer_turns SET run = NULL, replaced_after = "
        "(SELECT max(number) FROM gofer_turns WHERE conversation = ?) "
        f"WHERE run = (SELECT number {source}) AND messages <> ?",
        conversation, key, messages,
    )  # fmt: skip
    yield (
        "INSERT INTO gofer_turns (conversation, messages, at, events, run, run_id) "
        f"SELECT ?, ?, ?, {length}, number, id {source} "
        "ON CONFLICT (run) DO UPDATE SET events = excluded.events",
        conversation, messages, started.at, key,
    )  # fmt: skip
    for digest in files:
        yield (
            "INSERT INTO gofer_conversation_files SELECT ?, digest FROM gofer_file_uses "
            f"WHERE run = (SELECT number {source}) AND digest = ? ON CONFLICT DO NOTHING",
            conversation, key, digest,
        )  # fmt: skip
