"""The little that a store needs from SQLite or PostgreSQL, and the tables that it keeps there."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, overload

from gofer.core.errors import RunBusy, StoreError
from gofer.core.packing import to_json
from gofer.store.codec import FORMAT, too_new, unpack

Statement: TypeAlias = tuple[Any, ...]
"""SQL that both databases take, then a value for each `?` in it."""

NO_LIMIT = 2**31 - 1

# Entry N takes a store from format N to N + 1, in one transaction. A released entry never changes.
MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE gofer_runs (
            number {serial}, id TEXT NOT NULL UNIQUE, conversation TEXT, status TEXT NOT NULL,
            updated_at DOUBLE PRECISION NOT NULL, search TEXT NOT NULL, info TEXT NOT NULL)""",
        "CREATE INDEX gofer_runs_by_status ON gofer_runs (status, number)",
        """CREATE INDEX gofer_runs_by_conversation ON gofer_runs (conversation)
            WHERE conversation IS NOT NULL""",
        """CREATE TABLE gofer_events (
            run BIGINT NOT NULL REFERENCES gofer_runs ON DELETE CASCADE,
            position INTEGER NOT NULL, event TEXT NOT NULL, PRIMARY KEY (run, position))""",
        """CREATE TABLE gofer_conversations (
            id TEXT PRIMARY KEY, updated_at DOUBLE PRECISION NOT NULL,
            covered INTEGER NOT NULL DEFAULT 0, summary TEXT NOT NULL DEFAULT '""')""",
        "CREATE INDEX gofer_conversations_by_time ON gofer_conversations (updated_at)",
        """CREATE TABLE gofer_turns (
            number {serial},
            conversation TEXT NOT NULL REFERENCES gofer_conversations ON DELETE CASCADE,
            run BIGINT UNIQUE REFERENCES gofer_runs ON DELETE SET NULL, messages TEXT NOT NULL)""",
        "CREATE INDEX gofer_turns_in_order ON gofer_turns (conversation, number)",
    ],
    [
        "ALTER TABLE gofer_events ADD format INTEGER NOT NULL DEFAULT 1",
        "ALTER TABLE gofer_runs ADD owner TEXT",
        "CREATE INDEX gofer_runs_by_owner ON gofer_runs (owner, number) WHERE owner IS NOT NULL",
        "ALTER TABLE gofer_conversations ADD owner TEXT",
        """CREATE INDEX gofer_conversations_by_owner ON gofer_conversations (owner)
            WHERE owner IS NOT NULL""",
        "ALTER TABLE gofer_turns ADD replaced_after BIGINT",
        # A summary covered a count of turns. Now it names the last of them.
        """UPDATE gofer_conversations SET covered = coalesce((
            SELECT number FROM (
                SELECT number, row_number() OVER (ORDER BY number) AS place FROM gofer_turns
                WHERE conversation = gofer_conversations.id) AS turns
            WHERE place = gofer_conversations.covered), 0) WHERE covered > 0""",
        "CREATE TABLE gofer_files (digest TEXT PRIMARY KEY, data {blob} NOT NULL)",
        """CREATE TABLE gofer_file_uses (
            run BIGINT NOT NULL REFERENCES gofer_runs ON DELETE CASCADE,
            digest TEXT NOT NULL REFERENCES gofer_files, PRIMARY KEY (run, digest))""",
        "CREATE INDEX gofer_file_uses_by_file ON gofer_file_uses (digest)",
        # `failed_calls` is NULL until a run has its row in gofer_search. That replaces the column
        # `search`, which stays empty because SQLite before 3.35 cannot drop it.
        "ALTER TABLE gofer_runs ADD failed_calls INTEGER",
        "CREATE INDEX gofer_runs_with_failed_calls ON gofer_runs (number) WHERE failed_calls > 0",
        "CREATE INDEX gofer_runs_to_index ON gofer_runs (number) WHERE failed_calls IS NULL",
        """CREATE TABLE gofer_evaluations (
            number {serial}, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL, info TEXT NOT NULL)""",
        """CREATE TABLE gofer_scores (
            evaluation TEXT NOT NULL REFERENCES gofer_evaluations (id) ON DELETE CASCADE,
            number INTEGER NOT NULL, score TEXT NOT NULL, PRIMARY KEY (evaluation, number))""",
    ],
    [
        "ALTER TABLE gofer_conversations ADD notes TEXT NOT NULL DEFAULT '[[],[]]'",
        """CREATE TABLE gofer_inbox (
            run BIGINT NOT NULL REFERENCES gofer_runs ON DELETE CASCADE, number INTEGER NOT NULL,
            key TEXT, checksum TEXT NOT NULL, body TEXT,
            PRIMARY KEY (run, number), UNIQUE (run, key))""",
        "ALTER TABLE gofer_runs ADD sent INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE gofer_runs ADD taken INTEGER NOT NULL DEFAULT 0",
        # When a message races a run's end, this refuses whichever of the two comes second.
        """ALTER TABLE gofer_runs ADD closed INTEGER NOT NULL DEFAULT 0
            CHECK (closed = 0 OR taken = sent)""",
        "ALTER TABLE gofer_runs ADD secret TEXT",
        "ALTER TABLE gofer_runs ADD agent TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE gofer_runs ADD wake_at DOUBLE PRECISION",
        "CREATE INDEX gofer_runs_due ON gofer_runs (wake_at, agent) WHERE wake_at IS NOT NULL",
        # What a server or a worker had under way is taken over by the next.
        """UPDATE gofer_runs SET wake_at = updated_at WHERE status = 'running'
            AND replace(replace(info, '"server":', ''), '"temporal":', '') <> info""",
        """UPDATE gofer_runs SET info = '{{"uncertain":true,' || substr(info, 2)
            WHERE status = 'paused' AND (SELECT replace(event, '"kind":"uncertain"', '') <> event
                FROM gofer_events WHERE run = number ORDER BY position DESC LIMIT 1)""",
        """CREATE TABLE gofer_conversation_files (
            conversation TEXT NOT NULL REFERENCES gofer_conversations ON DELETE CASCADE,
            digest TEXT NOT NULL REFERENCES gofer_files, PRIMARY KEY (conversation, digest))""",
        "CREATE INDEX gofer_conversation_files_by_file ON gofer_conversation_files (digest)",
        # A piece of a long value has a shorter digest than a file.
        """INSERT INTO gofer_conversation_files SELECT DISTINCT conversation, digest
            FROM gofer_file_uses JOIN gofer_runs ON number = run
            WHERE length(digest) = 64 AND conversation IN (SELECT id FROM gofer_conversations)""",
        # How many of its run's events a turn was written from.
        "ALTER TABLE gofer_turns ADD events INTEGER NOT NULL DEFAULT 0",
        """UPDATE gofer_turns SET events = (
            SELECT count(*) FROM gofer_events WHERE gofer_events.run = gofer_turns.run)
            WHERE run IN (SELECT number FROM gofer_runs WHERE status = 'paused')""",
        "ALTER TABLE gofer_scores ADD owner TEXT",
        "CREATE INDEX gofer_scores_by_owner ON gofer_scores (owner) WHERE owner IS NOT NULL",
        """UPDATE gofer_scores SET owner = (SELECT owner FROM gofer_runs
            WHERE id = gofer_scores.evaluation || '-' || gofer_scores.number)""",
        """CREATE TABLE gofer_requests (
            run TEXT PRIMARY KEY, checksum TEXT NOT NULL, retries INTEGER NOT NULL,
            at DOUBLE PRECISION NOT NULL)""",
        "CREATE INDEX gofer_requests_by_checksum ON gofer_requests (checksum)",
        "CREATE INDEX gofer_requests_by_time ON gofer_requests (at)",
        # A row outlasts its owner, until a process that can reach the folder has removed that.
        """CREATE TABLE gofer_folders (
            name TEXT PRIMARY KEY, root TEXT NOT NULL,
            conversation TEXT REFERENCES gofer_conversations ON DELETE SET NULL,
            run BIGINT REFERENCES gofer_runs ON DELETE SET NULL,
            UNIQUE (conversation, root), UNIQUE (run, root))""",
        "ALTER TABLE gofer_runs ADD replaced INTEGER NOT NULL DEFAULT 0",
        # These two outlast the turn's run. A row with no id marks where turns were taken back.
        "ALTER TABLE gofer_turns ADD run_id TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE gofer_turns ADD at DOUBLE PRECISION NOT NULL DEFAULT 0",
        """UPDATE gofer_turns SET
            run_id = coalesce((SELECT id FROM gofer_runs WHERE number = run), 'turn-' || number),
            at = coalesce(
                (SELECT updated_at FROM gofer_turns AS next JOIN gofer_runs AS runs
                    ON runs.number = next.run WHERE next.conversation = gofer_turns.conversation
                    AND next.number >= gofer_turns.number ORDER BY next.number LIMIT 1),
                (SELECT updated_at FROM gofer_conversations WHERE id = conversation))""",
        """CREATE TABLE gofer_charges (
            payer TEXT NOT NULL, at DOUBLE PRECISION NOT NULL, cost DOUBLE PRECISION NOT NULL)""",
        "CREATE INDEX gofer_charges_by_payer ON gofer_charges (payer, at)",
        """CREATE TABLE gofer_facts (
            number {serial}, owner TEXT NOT NULL, id TEXT NOT NULL, text TEXT,
            conversation TEXT REFERENCES gofer_conversations ON DELETE CASCADE,
            run BIGINT REFERENCES gofer_runs ON DELETE SET NULL,
            at DOUBLE PRECISION NOT NULL, UNIQUE (owner, id))""",
        "CREATE INDEX gofer_facts_by_conversation ON gofer_facts (conversation)",
        "CREATE INDEX gofer_facts_by_run ON gofer_facts (run)",
        "CREATE TABLE gofer_indexes (owner TEXT PRIMARY KEY, key TEXT NOT NULL, data {blob})",
    ],
]
FILE_USERS = ("gofer_file_uses", "gofer_conversation_files")
DELETE_UNUSED_FILE = "DELETE FROM gofer_files WHERE digest = old.digest" + "".join(
    f" AND NOT EXISTS (SELECT 1 FROM {table} WHERE digest = old.digest)" for table in FILE_USERS
)
"""The body of a trigger on each of those tables."""
INDEX_AGAIN = (
    "UPDATE gofer_runs SET failed_calls = NULL "
    "WHERE number IN (SELECT run FROM gofer_search WHERE text {})"
)
"""Format 2 kept accents and typography. This leaves the runs that have any to the next search."""
DELETE_INDEX = "DELETE FROM gofer_indexes WHERE owner = old.owner"
"""The body of a trigger on `gofer_conversations`."""


class Lease(NamedTuple):
    """The lease on one run."""

    release: Callable[[], None]
    fence: Sequence[Statement] = ()
    """Put before a write, these make it fail if the lease has been lost."""


class Written(NamedTuple):
    """What a write's last statement gave: the rows that it selected, and how many it changed."""

    rows: list[Any]
    changed: int


class Database(ABC):
    name: str
    """What to call it in a message. It holds no password."""
    lease_seconds = 0.0
    serial: str
    """The type of a primary key that counts up by itself."""
    blob: str
    is_shared = False
    """Many machines can use it at once."""
    lock_user = "SELECT ?"
    """Given a run's id, it makes a write wait for any other that has locked the run's user."""
    own_migrations: Sequence[Sequence[str]] = ()
    """What this kind of database needs beyond each entry of `MIGRATIONS`."""

    @abstractmethod
    def read(self, sql: str, *values: object) -> list[Any]:
        """Return a query's rows."""

    def read_large(self, sql: str, *values: object) -> list[Any]:
        """Return rows that hold megabytes."""
        return self.read(sql, *values)

    @abstractmethod
    def write(self, *statements: Statement, patience: float = 0, sync: bool = True) -> Written:
        """Commit all of them or none. Wait up to `patience` seconds for a server that is away.

        Without `sync` the commit outlasts the process, but perhaps not a power cut before the next.
        Raises `Unread` if the check on an inbox refuses, and `RunBusy` if a fence or a key does.
        """

    def delete(self, *statements: Statement) -> Written:
        """Write with no other write under way, as one may be about to share a file that goes."""
        return self.write(*statements)

    def erase(self, rewrite: bool = False) -> None:  # noqa: B027
        """Remove the copies of deleted rows, as far as the database lets a client.

        To find the last of them it must `rewrite` the whole store, while other writes wait.
        """

    @abstractmethod
    def lease(self, run: str) -> Lease | None:
        """Take the lease on a run, or return None if somebody has it."""

    @abstractmethod
    def leased(self, runs: Sequence[str]) -> set[str]:
        """Say which of these runs somebody has the lease on."""

    @abstractmethod
    def add_text(self, run: str, text: str) -> Statement:
        """Give a run its row in `gofer_search`, unless it has one."""

    @abstractmethod
    def has_trigrams(self, trigrams: Sequence[int]) -> tuple[str, object]:
        """Give an indexed condition on `gofer_search`, and the value of its `?`."""

    @abstractmethod
    def is_blank(self) -> bool:
        """Say whether a store has yet to be made here. Raise if something else is in its place."""

    @abstractmethod
    def close(self) -> None: ...

    def load(self, text: str, build: Callable[[Any], Any] = unpack) -> Any:
        """Read a column of JSON."""
        try:
            return build(json.loads(text))
        except (KeyError, TypeError, ValueError) as error:
            raise StoreError(f"A row of the store {self.name} is damaged ({error!r}).") from None

    def version(self) -> int:
        """Read the store's format, and refuse one that is too new."""
        version: int = self.read("SELECT coalesce(max(version), 0) FROM gofer_format")[0][0]
        if version > FORMAT:
            raise too_new(f"The store {self.name}", version)
        return version

    def prepare(self) -> None:
        """Make the store, or bring it up to date. Many processes may try at once."""
        while (version := self._version_if_any()) < FORMAT:
            script = [
                "CREATE TABLE IF NOT EXISTS gofer_format (version INTEGER PRIMARY KEY)",
                f"INSERT INTO gofer_format VALUES ({version + 1})",  # only one of them can
                *(sql.format(serial=self.serial, blob=self.blob) for sql in MIGRATIONS[version]),
                *(self.own_migrations[version] if version < len(self.own_migrations) else ()),
            ]
            try:
                self.write(*((sql,) for sql in script))
            except StoreError:
                if self._version_if_any() == version:
                    raise

    def _version_if_any(self) -> int:
        return 0 if self.is_blank() else self.version()


def bounded(count: int) -> int:
    return max(0, min(count, NO_LIMIT))


def no_store(place: object) -> StoreError:
    return StoreError(f"There is no store at {place}. Check --store, or GOFER_STORE.")


def run_lost() -> RunBusy:
    return RunBusy("This process has lost the run: another has taken it over, or deleted it.")


@overload
def as_key(name: str) -> str: ...
@overload
def as_key(name: None) -> None: ...
def as_key(name: str | None) -> str | None:
    """An id as a column holds it: with JSON's escapes, since no column takes every string."""
    return None if name is None else to_json(str(name))[1:-1]


def from_key(key: str | None) -> Any:
    return json.loads(f'"{key}"') if key and "\\" in key else key
