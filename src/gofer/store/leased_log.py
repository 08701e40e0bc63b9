"""Writing one run to a database: its events, their files, its search text and its turn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gofer.core.errors import RunBusy, StoreError
from gofer.core.events import Event, Recalled, Started, Summarised
from gofer.core.packing import Files, pack, to_json
from gofer.core.run import Run
from gofer.core.turn import turn_of
from gofer.store.codec import FORMAT, encode
from gofer.store.database import Database, Lease, Statement, as_key
from gofer.store.search import SearchText
from gofer.store.store import LeasedLog, RunInfo

RUN_NUMBER = "(SELECT number FROM gofer_runs WHERE id = ?)"
DELETE_UNUSED_FILES = (
    "DELETE FROM gofer_files WHERE digest NOT IN (SELECT digest FROM gofer_file_uses)",
)
_LONG_TEXT = 5_000
"""A longer search text is indexed again only when its run stops running, not at each new error."""


class SqlLog(LeasedLog):
    def __init__(self, database: Database, lease: Lease, events: list[Event]) -> None:
        self.database, self.lease, self.events = database, lease, events
        self.length = len(events)
        self.saved_files: set[str] = set()
        self.text = SearchText(events)
        self.indexed_length: int | None = None
        self.failure: StoreError | None = None

    def append(self, events: Sequence[Event], run: Run) -> None:
        if self.failure:
            raise self.failure
        try:
            self.database.write(*self.lease.fence, *self._statements(events, run))
        except StoreError as error:
            self.failure = error  # whatever came next would leave a hole in the run
            raise
        self.length += len(events)

    def replace_start(self, started: Started) -> None:
        key, info = as_key(started.run_id), RunInfo.of(Run(started))
        self.text = SearchText([started, *self.events[1:]])
        files: Files = {}
        drop_files = (f"DELETE FROM gofer_file_uses WHERE run = {RUN_NUMBER}", key)
        is_withheld = started.files != Run.of(self.events[:1]).started.files  # a hook blocked it
        self.database.write(
            *self.lease.fence,
            *((drop_files, DELETE_UNUSED_FILES) if is_withheld else ()),
            (
                f"UPDATE gofer_events SET event = ? WHERE run = {RUN_NUMBER} AND position = 0",
                encode(started, files), key,
            ),
            *self._save_files(key, files),
            ("UPDATE gofer_runs SET info = ? WHERE id = ?", to_json(pack(vars(info))), key),
            *self._index(key),
        )  # fmt: skip

    def release(self) -> None:
        self.failure = RunBusy("This process has released the run, so it cannot add to it.")
        self.lease.release()

    def _statements(self, events: Sequence[Event], run: Run) -> Iterator[Statement]:
        info = RunInfo.of(run)
        key, conversation = as_key(info.id), as_key(info.conversation)
        state = (info.status, info.updated_at, info.failed_calls, to_json(pack(vars(info))), key)
        if self.length:
            columns = "status = ?, updated_at = ?, failed_calls = ?, info = ?"
            yield f"UPDATE gofer_runs SET {columns} WHERE id = ?", *state
        else:
            columns = "status, updated_at, failed_calls, info, id, conversation, owner, search"
            sql = f"INSERT INTO gofer_runs ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, '')"
            yield sql, *state, conversation, as_key(info.user)
        self.text.add(events)
        is_due = self.text.length < _LONG_TEXT or run.status != "running" or not self.indexed_length
        if is_due and self.text.length != self.indexed_length:
            yield from self._index(key)
        files: Files = {}
        for position, event in enumerate(events, self.length):
            if isinstance(event, Recalled):
                files |= {f.digest: f.data for m in event.messages for f in getattr(m, "files", ())}
                event = _without_turns(event)
            elif isinstance(event, Summarised) and event.turns and (now := run.recalled):
                yield (
                    "UPDATE gofer_conversations SET summary = ?, notes = ?, covered = ? "
                    "WHERE id = ? AND covered < ?",
                    to_json(now.summary), to_json([now.changes, now.kept]), now.covered,
                    conversation, now.covered,
                )  # fmt: skip
            sql = f"INSERT INTO gofer_events VALUES ({RUN_NUMBER}, ?, ?, {FORMAT})"
            yield sql, key, position, encode(event, files)
        yield from self._save_files(key, files)
        if run.status != "running":
            yield from save_turn(run)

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


def _without_turns(recalled: Recalled) -> Recalled:
    """The turns have rows of their own. To copy them into each run would square a store's size."""
    if recalled.turns and not recalled.numbers:  # a run of format 1 keeps its own copy
        return replace(recalled, covered=0)
    return replace(recalled, turns=[], numbers=recalled.numbers[-1:])


def touch_conversation(conversation: str, user: str | None, at: float) -> Statement:
    return (
        "INSERT INTO gofer_conversations (id, owner, updated_at) VALUES (?, ?, ?) "
        "ON CONFLICT (id) DO UPDATE SET updated_at = excluded.updated_at",
        conversation, as_key(user), at,
    )  # fmt: skip


def save_turn(run: Run, only_in_this_status: bool = False) -> Iterator[Statement]:
    """Put a run's turn last, if it has changed. The old row stays, for the runs that read it.

    A writer without the run's lease sets `only_in_this_status`, so as not to undo its ending.
    """
    started = run.started
    if (turn := turn_of(run)) is None or started.conversation is None:
        return
    conversation, key = as_key(started.conversation), as_key(started.run_id)
    messages = to_json(pack(turn))
    source = "FROM gofer_runs WHERE id = ?" + f" AND status = '{run.status}'" * only_in_this_status
    # This comes first because it locks the conversation, so turns are numbered as they commit.
    yield touch_conversation(conversation, started.user, run.updated_at)
    yield (
        "UPDATE gofer_turns SET run = NULL, replaced_after = "
        "(SELECT max(number) FROM gofer_turns WHERE conversation = ?) "
        f"WHERE run = (SELECT number {source}) AND messages <> ?",
        conversation, key, messages,
    )  # fmt: skip
    yield (
        f"INSERT INTO gofer_turns (conversation, messages, run) SELECT ?, ?, number {source} "
        "ON CONFLICT (run) DO NOTHING",
        conversation, messages, key,
    )  # fmt: skip
