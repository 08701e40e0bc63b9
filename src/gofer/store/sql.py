"""The store on a database. SQLite and PostgreSQL share every statement."""

from __future__ import annotations

import math
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any, Literal

from gofer.core.errors import RunBusy, RunNotFound, StoreError
from gofer.core.events import Event, Recalled, Started, Status
from gofer.core.packing import pack, to_json
from gofer.core.run import Run
from gofer.store.codec import decode, decode_item, encode_item
from gofer.store.database import NO_LIMIT, Database, Lease, Statement, as_key, bounded, from_key
from gofer.store.folders import new_folder_name, remove_folder
from gofer.store.inbox import Item, Unread, ended
from gofer.store.leased_log import RUN_NUMBER, SqlLog, add_run, add_start, as_payer, row_of
from gofer.store.search import SearchText, newest_runs
from gofer.store.sql_conversations import SqlConversations
from gofer.store.sql_evaluations import SqlEvaluations
from gofer.store.sql_memories import SqlMemories
from gofer.store.sql_requests import SqlRequests
from gofer.store.store import DAY_SECONDS, REMIND_SECONDS, LeasedLog, RunInfo, cutoff_for
from gofer.store.watcher import InboxWatcher

_MAY_BE_INTERRUPTED = "status IN ('running', 'paused') AND (status = 'running' OR info LIKE ?)"


class SqlStore(SqlConversations, SqlEvaluations, SqlMemories, SqlRequests):
    def __init__(self, database: Database) -> None:
        self.database = database
        self.name, self.is_shared = database.name, database.is_shared
        self.lease_seconds = database.lease_seconds
        self._indexing = Lock()
        self._watcher = InboxWatcher(database)
        self._older_counts: dict[tuple[str, float], int] = {}
        weakref.finalize(self, database.close)

    def __repr__(self) -> str:
        return f"<store {self.database.name}>"

    def acquire(self, run_id: str) -> LeasedLog:
        self.database.version()  # a newer gofer may have migrated it since it was opened
        lease = self._lease(as_key(run_id))
        try:
            events, folded, _ = self._unpark(run_id) or (self._events(run_id, 0), None, "")
            log = SqlLog(self.database, lease, run_id, events)
            log.folded = folded
            if log.events and (info := self._info(log.info)).queued and not info.is_final:
                log.requeue()
            self._watcher.watch(log)
            return log
        except BaseException:
            lease.release()
            raise

    def events(self, run_id: str, start: int = 0) -> list[Event]:
        if not (events := self._events(run_id, start)):
            self._find(run_id, "number")
            return events if start else self._events(run_id, 0)  # it began between the two reads
        return events

    def started(self, run_id: str) -> Started:
        sql = f"SELECT body FROM gofer_inbox WHERE run = {RUN_NUMBER} AND number = 0"
        for (body,) in self.database.read(f"{sql} AND body IS NOT NULL", as_key(run_id)):
            return Run.of([self.database.load(body, partial(decode_item, number=0)).event]).started
        return Run.of(self._events(run_id, 0, most=1) or self.events(run_id)).started

    def enqueue(self, info: RunInfo, start: Item) -> bool:
        key, found_by = as_key(info.id), Started(info.id, {"input": info.question}, info.agent)
        try:
            self.database.write(
                add_run(info, row_of(info) | {"wake_at": info.started_at}),
                add_start(key, start),
                self.database.add_text(key, str(SearchText([found_by]))),
            )
        except RunBusy:  # the id is taken
            return False
        return True

    def send(self, run_id: str, items: Sequence[Item]) -> bool:
        key, now = as_key(run_id), time.time()
        known = self.checksums(run_id, *(item.key for item in items))
        new = [item for item in items if not item.repeats(known.get(item.key), run_id)]
        statements: list[Statement] = []
        for item in new:
            # The first locks the run's row, so items are numbered in the order that they commit.
            count = (
                "UPDATE gofer_runs SET sent = sent + 1, "
                f"wake_at = CASE WHEN {_among(item.wakes)} THEN ? ELSE wake_at END, "
                f"status = CASE WHEN {_among(item.restarts)} THEN 'running' ELSE status END "
                "WHERE id = ?"
            )
            add = (
                "INSERT INTO gofer_inbox SELECT number, sent, ?, ?, ? FROM gofer_runs WHERE id = ?"
            )
            statements.append((count, now, key))
            statements.append((add, as_key(item.key), item.checksum, encode_item(item), key))
        is_due = ("SELECT wake_at <= ? FROM gofer_runs WHERE id = ?", now, key)
        try:
            rows = self.database.write(*statements, is_due).rows
        except (RunBusy, Unread) as error:
            if self.checksums(run_id, *(item.key for item in new)):
                return self.send(run_id, items)  # somebody sent the same in the meantime
            raise ended(run_id) if isinstance(error, Unread) else error from None
        return bool(rows[0][0] if rows else self._find(run_id, "number"))

    def checksums(self, run_id: str, *keys: str) -> dict[str, str]:
        among = ",".join("?" * len(keys)) or "NULL"
        sql = f"SELECT key, checksum FROM gofer_inbox WHERE run = {RUN_NUMBER} AND key IN ({among})"
        rows = self.database.read(sql, as_key(run_id), *map(as_key, keys))
        return {from_key(key): checksum for key, checksum in rows}

    def secret(self, run_id: str) -> str | None:
        secret: str | None = self._find(run_id, "secret")
        return secret

    def due(self, agent: str | None = None) -> Iterator[tuple[str, float]]:
        sql = (
            "SELECT wake_at, id FROM gofer_runs WHERE wake_at >= ? AND wake_at <= ? "
            "AND (wake_at > ? OR id > ?) AND agent IN ('', coalesce(?, agent)) "
            "ORDER BY wake_at, id LIMIT 500"
        )
        now, after = time.time(), (-math.inf, "")
        while rows := self.database.read(sql, after[0], now, *after, as_key(agent)):
            held, after = self.database.leased([key for _, key in rows]), rows[-1]
            yield from ((from_key(key), wake_at) for wake_at, key in rows if key not in held)

    def woken(self, run_id: str, wake_at: float) -> None:
        # A worker whose clock is behind finds a timer not yet due, and stores the same time again.
        sql = (
            "UPDATE gofer_runs SET wake_at = CASE WHEN status = 'paused' THEN ? END "
            "WHERE id = ? AND wake_at = ?"
        )
        self.database.write((sql, time.time() + REMIND_SECONDS, as_key(run_id), wake_at))

    def run(self, run_id: str) -> RunInfo:
        row = self._row(run_id, "info, status, replaced")
        return self._with_interruptions([self._info(*row)])[0]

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
        filters = {
            "status = ?": None if status == "interrupted" else status,
            _MAY_BE_INTERRUPTED: '%"uncertain":true%' if status == "interrupted" else None,
            "failed_calls > 0 AND ?": tool_failed or None,  # as its partial index spells it
            "conversation = ?": as_key(conversation),
            "owner = ?": as_key(user),
            "number < ?": None if before is None else self._find(before, "number"),
        }
        tests = {test: value for test, value in filters.items() if value is not None}
        if search or tool_failed:
            self._index_older_runs()
        most = NO_LIMIT if status == "interrupted" else bounded(limit)
        rows = newest_runs(self.database, tests, search, most)
        found = self._with_interruptions([self._info(*row) for row in rows])
        return [run for run in found if run.has_status(status)][:limit]

    def delete(self, run_id: str) -> None:
        lease = self._lease(key := as_key(run_id))
        try:
            if (conversation := self._find(run_id, "conversation")) is not None:
                self._save_turns(conversation)
            self.database.delete(
                *lease.fence,
                (f"DELETE FROM gofer_facts WHERE conversation IS NULL AND run = {RUN_NUMBER}", key),
                ("DELETE FROM gofer_runs WHERE id = ?", key),
            )
        finally:
            lease.release()
        self._erase()

    def prune(self, older_than: float) -> int:
        old = "status IN ('finished', 'stopped', 'failed') AND updated_at < ?"
        pruned = self._delete_runs(old, cutoff_for(older_than), unless_held=True)
        self._erase()
        return pruned

    def expire(self, older_than: float) -> int:
        cutoff = cutoff_for(older_than)
        count = self._delete_runs("wake_at IS NULL AND updated_at < ?", cutoff, unless_held=True)
        old = (
            "DELETE FROM gofer_conversations WHERE id IN ("
            "  SELECT id FROM gofer_conversations AS talk WHERE updated_at < ? AND NOT EXISTS ("
            "    SELECT 1 FROM gofer_runs WHERE conversation = talk.id) LIMIT 200)"
        )
        indexed = self._indexed_users()
        while self.database.delete((old, cutoff)).changed:
            pass
        sql = "DELETE FROM gofer_facts WHERE conversation IS NULL AND run IS NULL AND at < ?"
        self.database.write((sql, cutoff))
        self._erase()
        self._index_again(indexed - self._indexed_users())
        return count

    def daily_cost(self, user: str) -> float:
        sql = "SELECT coalesce(sum(cost), 0) FROM gofer_charges WHERE payer = ? AND at > ?"
        return float(self.database.read(sql, as_payer(user), time.time() - DAY_SECONDS)[0][0])

    def delete_conversation(self, conversation: str) -> None:
        self._delete_all("conversation", "id", as_key(conversation))
        self._erase()

    def delete_user(self, user: str) -> None:
        self._delete_all("owner", "owner", as_key(user))
        self._blank_scores(user)
        self._erase(rewrite=True)

    def folder(self, run_id: str, root: str) -> str:
        number, conversation = self._row(run_id, "number, conversation")
        column, owner = ("run", number) if conversation is None else ("conversation", conversation)
        find = f"SELECT name FROM gofer_folders WHERE {column} = ? AND root = ?"
        add = f"INSERT INTO gofer_folders (name, {column}, root) VALUES (?, ?, ?)"
        while not (rows := self.database.read(find, owner, key := as_key(root))):
            self.database.write((f"{add} ON CONFLICT DO NOTHING", new_folder_name(), owner, key))
            with suppress(StoreError):  # it is not this run's concern
                self._remove_folders()
        return str(rows[0][0])

    def close(self) -> None:
        self.database.close()

    def _erase(self, rewrite: bool = False) -> None:
        self.database.write(("DELETE FROM gofer_charges WHERE at < ?", time.time() - DAY_SECONDS))
        self.database.erase(rewrite)
        self._remove_folders()

    def _remove_folders(self) -> None:
        """Remove those that have lost their owner. One on another machine is left to that."""
        sql = "SELECT name, root FROM gofer_folders WHERE conversation IS NULL AND run IS NULL"
        with ExitStack() as each:  # so that one which cannot be removed keeps no other
            for name, root in self.database.read(sql):
                each.callback(self._remove_folder, from_key(root), name)

    def _remove_folder(self, root: str, name: str) -> None:
        if Path(root).is_dir():
            remove_folder(root, name)
            self.database.write(("DELETE FROM gofer_folders WHERE name = ?", name))

    def _lease(self, key: str) -> Lease:
        if lease := self.database.lease(key):
            return lease
        raise RunBusy(
            f"Run {key} is held by another process or thread. Wait for that to end, or stop it."
        )

    def _find(self, run_id: str, column: str) -> Any:
        return self._row(run_id, column)[0]

    def _row(self, run_id: str, columns: str) -> Any:
        sql = f"SELECT {columns} FROM gofer_runs WHERE id = ?"
        for row in self.database.read(sql, as_key(run_id)):
            return row
        raise RunNotFound(f"There is no run {run_id!r} in the store {self.database.name}.")

    def _info(self, text: str, status: str = "", replaced: int = 0) -> RunInfo:
        """`text` is as the run's session wrote it. The other columns may have been set since."""
        info = self.database.load(text) | {"replaced": bool(replaced)}
        if "failed_calls" not in info:  # format 1 kept no count, and the first search stores one
            key = info["id"], info["updated_at"]
            if key not in self._older_counts:
                self._older_counts[key] = self._reread(RunInfo(**info))[0].failed_calls
            info["failed_calls"] = self._older_counts[key]
        return RunInfo(**info).restarted() if status == "running" else RunInfo(**info)

    def _with_interruptions(self, runs: list[RunInfo]) -> list[RunInfo]:
        if not (keys := [as_key(run.id) for run in runs if run.expects_lease]):
            return runs
        free = set(keys) - self.database.leased(keys)
        # A run that ended since it was read has no lease either, so read it again.
        sql = "SELECT 1 FROM gofer_runs WHERE id = ? AND status = 'running'"
        return [
            replace(run, interrupted=True)
            if as_key(run.id) in free and self.database.read(sql, as_key(run.id))
            else run
            for run in runs
        ]

    def _index_older_runs(self) -> None:
        """Index older formats' runs. Doing so at the upgrade would keep a large store shut."""
        sql = "SELECT info FROM gofer_runs WHERE failed_calls IS NULL ORDER BY number LIMIT 200"
        same = "SELECT number FROM gofer_runs WHERE id = ? AND info = ?"
        drop = f"DELETE FROM gofer_search WHERE run = ({same})"
        with self._indexing:
            while rows := self.database.read(sql):
                statements: list[Statement] = []
                for (stored,) in rows:
                    info, text = self._reread(RunInfo(**self.database.load(stored)))
                    key, new = as_key(info.id), to_json(pack(vars(info)))
                    update = (
                        "UPDATE gofer_runs SET failed_calls = ?, info = ?, search = '' "
                        "WHERE id = ? AND failed_calls IS NULL",  # unless it has been resumed since
                        info.failed_calls, new, key,
                    )  # fmt: skip
                    statements += [update, (drop, key, new), self.database.add_text(key, str(text))]
                self.database.write(*statements)

    def _reread(self, info: RunInfo) -> tuple[RunInfo, SearchText]:
        """Add what format 1 did not keep of a run. A damaged one must not hide all the others."""
        events: list[Event] = [Started(info.id, {"input": info.question}, info.agent)]
        with suppress(StoreError):
            events = self.events(info.id) or events
        return replace(info, failed_calls=Run.of(events).failed_calls), SearchText(events)

    def _delete_all(self, run_column: str, conversation_column: str, key: str) -> None:
        running = f"SELECT id FROM gofer_runs WHERE {run_column} = ? AND status = 'running'"
        with ExitStack() as leases:
            for (run,) in self.database.read(running, key):
                leases.callback(self._lease(run).release)
            self._delete_runs(f"{run_column} = ?", key)
            self.database.delete(
                (f"DELETE FROM gofer_runs WHERE {run_column} = ?", key),  # any begun meanwhile
                (f"DELETE FROM gofer_conversations WHERE {conversation_column} = ?", key),
                (f"DELETE FROM gofer_facts WHERE {run_column} = ?", key),
            )

    def _delete_runs(self, test: str, value: object, unless_held: bool = False) -> int:
        """Delete a few at a time, so that live runs get their turn."""
        keys = [k for (k,) in self.database.read(f"SELECT id FROM gofer_runs WHERE {test}", value)]
        deleted = 0
        for start in range(0, len(keys), 200):
            some = keys[start : start + 200]
            if free := set(some) - (self.database.leased(some) if unless_held else set()):
                sql = f"DELETE FROM gofer_runs WHERE id IN ({','.join('?' * len(free))}) AND {test}"
                deleted += self.database.delete((sql, *free, value)).changed
        return deleted

    def _events(self, run_id: str, start: int, most: int = NO_LIMIT) -> list[Event]:
        """Read some events, or none if the run is deleted while they are put together."""
        sql = (
            "SELECT event, format, conversation FROM gofer_runs JOIN gofer_events ON run = number "
            "WHERE id = ? AND position >= ? ORDER BY position LIMIT ?"
        )
        read = partial(self.database.read, sql, as_key(run_id), bounded(start))
        load_file, events = cache(self._file), []
        try:
            for text, version, conversation in read(most):
                build = partial(decode, version=version, load_file=load_file)
                if isinstance(event := self.database.load(text, build), Recalled):
                    event = self._with_turns(conversation, event)
                events.append(event)
        except StoreError:
            if read(1):
                raise
            return []
        return events


def _among(statuses: Sequence[str]) -> str:
    return " OR ".join(f"status = '{status}'" for status in statuses) or "FALSE"
