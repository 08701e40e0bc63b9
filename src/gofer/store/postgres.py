"""PostgreSQL: a few connections for the process, and a lease for each run.

A write goes to the server as one message, which it runs and commits as one transaction with no
further word from us. So a process that freezes, wherever it does, holds no lock on any row.
"""

from __future__ import annotations

import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any

from gofer.core.errors import StoreError, UsageError
from gofer.extras import needs_extra
from gofer.store.database import (
    DELETE_INDEX,
    DELETE_UNUSED_FILE,
    FILE_USERS,
    INDEX_AGAIN,
    Database,
    Lease,
    Statement,
    Written,
    run_lost,
)
from gofer.store.inbox import Unread
from gofer.store.search import trigrams

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

LEASE_SECONDS = 5
RENEW_SECONDS = 1
RETRY_SECONDS = 0.2
CONNECTIONS = 4
"""For reads and writes. Renewing leases may take one more, since it must never queue."""

# Without these, a server that vanishes would hang a run for hours. The URL can override each.
_SETTINGS = {
    "application_name": "gofer",
    "client_encoding": "utf8",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
_EXPIRY = f"clock_timestamp() + interval '{LEASE_SECONDS} seconds'"
# No lease could be renewed while the server was down, so after a restart each gets time for that.
_IS_HELD = (
    "greatest(lease.expires, pg_postmaster_start_time() + "
    f"interval '{3 * RENEW_SECONDS} seconds') >= clock_timestamp()"
)

_LEASES = [
    """CREATE TABLE gofer_leases (
        run TEXT PRIMARY KEY, holder TEXT NOT NULL UNIQUE, expires TIMESTAMPTZ NOT NULL)""",
    # The row stays locked until the write commits, so no takeover can come between the two.
    """CREATE FUNCTION gofer_fence(claimed TEXT) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        PERFORM FROM gofer_leases WHERE holder = claimed FOR UPDATE;
        IF NOT FOUND THEN RAISE integrity_constraint_violation; END IF;
    END $$""",
]
_SEARCH = [
    """CREATE TABLE gofer_search (
        run BIGINT PRIMARY KEY REFERENCES gofer_runs ON DELETE CASCADE,
        text TEXT NOT NULL, trigrams SMALLINT[] NOT NULL)""",
    "CREATE INDEX gofer_trigrams ON gofer_search USING gin (trigrams)",
]
_FILES = [
    f"""CREATE FUNCTION gofer_delete_unused_file() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        {DELETE_UNUSED_FILE}; RETURN NULL;
    END $$""",
    *(
        f"""CREATE TRIGGER {table}_deleted AFTER DELETE ON {table}
            FOR EACH ROW EXECUTE FUNCTION gofer_delete_unused_file()"""
        for table in FILE_USERS
    ),
]
_ACCENTS = INDEX_AGAIN.format(r"~ '[\u00a0-\u2e7f]'")
_INDEXES = [
    "ALTER TABLE gofer_indexes ALTER data SET STORAGE EXTERNAL",  # unpacking it would slow a search
    f"""CREATE FUNCTION gofer_delete_index() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        {DELETE_INDEX}; RETURN NULL;
    END $$""",
    """CREATE TRIGGER gofer_conversation_deleted AFTER DELETE ON gofer_conversations
        FOR EACH ROW EXECUTE FUNCTION gofer_delete_index()""",
]
_WRITE_LOCK = int.from_bytes(b"gofer")
"""An advisory lock that writes share, and that a delete takes for itself."""


class _Away(StoreError):
    """The server cannot be reached, or is stopping or starting."""


class _Binary(tuple[Any, ...]):
    """A query whose bytes come as they are. To send them as hex takes several times as long."""


class _Process:
    """What a forked child must not share with its parent."""

    def __init__(self) -> None:
        self.idle: list[psycopg.Connection[Any]] = []
        self.holders: set[str] = set()
        self.renewing = False
        self.guard = Lock()
        # Not a Semaphore, which could deadlock when the garbage collector releases a run.
        self.slots: SimpleQueue[None] = SimpleQueue()
        for _ in range(CONNECTIONS):
            self.slots.put(None)

    @contextmanager
    def slot(self) -> Iterator[None]:
        self.slots.get()
        try:
            yield
        finally:
            self.slots.put(None)


class Postgres(Database):
    lease_seconds = LEASE_SECONDS + 1.0
    serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
    blob = "BYTEA"
    is_shared = True
    lock_user = "SELECT pg_advisory_xact_lock(hashtext(owner)) FROM gofer_runs WHERE id = ?"
    own_migrations = (_LEASES, _SEARCH, [*_FILES, *_INDEXES, _ACCENTS])

    def __init__(self, url: str) -> None:
        self.settings: dict[str, Any] = {**_SETTINGS, **_parse(url)}
        host, port, database = (self.settings.get(key, "") for key in ("host", "port", "dbname"))
        self.name = f"postgresql://{host}{port and ':'}{port}/{database}"
        self.processes: dict[int, _Process] = {}

    @property
    def process(self) -> _Process:
        pid = os.getpid()
        return self.processes.get(pid) or self.processes.setdefault(pid, _Process())

    def read(self, sql: str, *values: object) -> list[Any]:
        with self.process.slot():
            return self._send("read", (sql, *values)).rows

    def read_large(self, sql: str, *values: object) -> list[Any]:
        with self.process.slot():
            return self._send("read", _Binary((sql, *values))).rows

    def write(self, *statements: Statement, patience: float = 0, sync: bool = True) -> Written:
        lock = (f"SELECT pg_advisory_xact_lock_shared({_WRITE_LOCK})",)
        give_up, is_retry = time.monotonic() + patience, False
        while True:
            try:
                with self.process.slot():
                    return self._send("write to", lock, *statements, is_retry=is_retry)
            except _Away:
                if time.monotonic() >= give_up:
                    raise
            is_retry = True
            time.sleep(RETRY_SECONDS)

    def delete(self, *statements: Statement) -> Written:
        lock = (f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})",)
        with self.process.slot():
            return self._send("write to", lock, *statements)

    def is_blank(self) -> bool:
        return not self.read(
            "SELECT FROM pg_class WHERE relname = 'gofer_format' AND pg_table_is_visible(oid)"
        )

    def lease(self, run: str) -> Lease | None:
        holder = secrets.token_hex(16)
        take = (
            f"INSERT INTO gofer_leases AS lease VALUES (?, ?, {_EXPIRY}) ON CONFLICT (run) "
            "DO UPDATE SET holder = excluded.holder, expires = excluded.expires "
            f"WHERE NOT {_IS_HELD} OR lease.holder = excluded.holder"
        )
        if not self.write((take, run, holder)).changed:
            return None
        process = self.process
        with process.guard:
            process.holders.add(holder)
            if not process.renewing:
                Thread(target=self._renew, name="gofer-leases", daemon=True).start()
                process.renewing = True
        return Lease(partial(self._release, holder), [("SELECT gofer_fence(?)", holder)])

    def leased(self, runs: Sequence[str]) -> set[str]:
        sql = f"SELECT run FROM gofer_leases AS lease WHERE run = ANY (?) AND {_IS_HELD}"
        return {run for (run,) in self.read(sql, list(runs))}

    def add_text(self, run: str, text: str) -> Statement:
        return (
            "INSERT INTO gofer_search SELECT number, ?, ?::smallint[] FROM gofer_runs "
            "WHERE id = ? ON CONFLICT DO NOTHING",
            text, trigrams(text), run,
        )  # fmt: skip

    def has_trigrams(self, trigrams: Sequence[int]) -> tuple[str, object]:
        return "trigrams @> ?::smallint[]", list(trigrams)

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self.process.idle.pop().close()

    def _release(self, holder: str) -> None:
        with suppress(KeyError, StoreError):  # a lease that cannot be ended soon lapses
            self.process.holders.remove(holder)
            self.write(("DELETE FROM gofer_leases WHERE holder = ?", holder))

    def _renew(self) -> None:
        """Renew all of this process's leases at once, for as long as it has any."""
        process = self.process
        renew = f"UPDATE gofer_leases SET expires = {_EXPIRY} WHERE holder = ANY (?::text[])"
        while True:
            time.sleep(RENEW_SECONDS)
            with process.guard:
                if not (holders := list(process.holders)):
                    process.renewing = False
                    return
            with suppress(StoreError):  # the run hears of it at its next write
                self._send("write to", (renew, holders))

    def _send(self, verb: str, *statements: Statement, is_retry: bool = False) -> Written:
        try:
            try:
                connection = self.process.idle.pop()
            except IndexError:
                return self._run(self._connect(), statements)
            try:
                return self._run(connection, statements)
            except psycopg.Error:
                if not connection.broken:
                    raise
            # It died, most likely while idle, as after a restart of the server. Try a new one.
            self.close()
            is_retry = True
            return self._run(self._connect(), statements)
        except psycopg.errors.CheckViolation as error:
            raise Unread from error
        except psycopg.IntegrityError as error:
            if is_retry and isinstance(error, psycopg.errors.UniqueViolation):
                return Written([], 0)  # past the fence, only our own first try can have the key
            raise run_lost() from error
        except psycopg.Error as error:
            cause = str(error).partition("\n")[0]
            advice = "" if error.sqlstate else " Check the URL, and that the server is up."
            # These classes are for a lost connection, and for an operator's intervention.
            kind = _Away if (error.sqlstate or "08")[:2] in ("08", "57") else StoreError
            raise kind(f"Cannot {verb} the store {self.name}: {cause}.{advice}") from None

    def _connect(self) -> psycopg.Connection[Any]:
        # A client-side cursor binds values itself, which is what lets statements share a message.
        return psycopg.connect(
            autocommit=True, cursor_factory=psycopg.ClientCursor, **self.settings
        )

    def _run(
        self, connection: psycopg.Connection[Any], statements: tuple[Statement, ...]
    ) -> Written:
        script = ";".join(statement[0] for statement in statements).replace("?", "%s")
        values = [value for statement in statements for value in statement[1:]]
        try:
            binary = isinstance(statements[0], _Binary)
            cursor = psycopg.Cursor(connection) if binary else connection.cursor()
            cursor.execute(script, values, prepare=False, binary=binary)
            while cursor.nextset():
                pass
            rows = cursor.fetchall() if cursor.rownumber is not None else []
            return Written(rows, cursor.rowcount)
        finally:
            if connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                self.process.idle.append(connection)
            elif not connection.broken:
                connection.close()


def _parse(url: str) -> dict[str, Any]:
    """Read a URL. If it is wrong, quote none of it, for any part may be a piece of the password."""
    with suppress(psycopg.Error, ValueError):
        parts = conninfo_to_dict(url)
        place = f"{parts.get('host')}{parts.get('dbname')}{parts.get('port')}"
        if "@" not in place and not str(parts.get("port", "")).strip("0123456789,"):
            return parts
    raise UsageError(
        "The store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "and in the password write @ as %40, / as %2F and % as %25."
    )
