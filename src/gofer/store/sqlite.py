"""SQLite: one connection for the process, and a file lock for each run."""

from __future__ import annotations

import os
import re
import sqlite3
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import Any
from weakref import WeakSet

from gofer.core.errors import StoreError
from gofer.store.database import (
    DELETE_INDEX,
    DELETE_UNUSED_FILE,
    FILE_USERS,
    INDEX_AGAIN,
    Database,
    Lease,
    Statement,
    Written,
    no_store,
    run_lost,
)
from gofer.store.inbox import Unread
from gofer.store.locks import is_at, is_locked, lock, set_lock, try_lock
from gofer.store.search import trigrams

BUSY_SECONDS = 60

_SUFFIXES = ("", "-wal", "-shm", "-journal", "-locks")
_SIDE_FILE = re.compile(f"(?i)(?:{'|'.join(_SUFFIXES[1:])})$")
# A connection in WAL mode keeps these bytes locked to show that it exists: see
# https://sqlite.org/walformat.html. Whoever finds them free may reset or delete the log.
_IN_USE = {"": (0x40000002, 510), "-shm": (128, 1), "-wal": None}
_WRITER = "\0writer"  # no run has this name

_ADVICE = {
    sqlite3.SQLITE_FULL: "Free some space on its disk.",
    sqlite3.SQLITE_IOERR: "Its disk may be full, or the file at a size limit. Free some space.",
    sqlite3.SQLITE_BUSY: f"Another process has kept it locked for {BUSY_SECONDS} s. End that one.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
    sqlite3.SQLITE_CANTOPEN: "Check that it exists, and that you may write to it and its folder.",
    sqlite3.SQLITE_READONLY: "Check that you may write to it and its folder.",
}

_SEARCH = [
    """CREATE TABLE gofer_search (
        run INTEGER PRIMARY KEY REFERENCES gofer_runs ON DELETE CASCADE, text TEXT NOT NULL)""",
    """CREATE VIRTUAL TABLE gofer_trigrams USING fts5(
        terms, content = '', tokenize = ascii, detail = none, columnsize = 0)""",
    """CREATE TRIGGER gofer_text_added AFTER INSERT ON gofer_search BEGIN
        INSERT INTO gofer_trigrams (rowid, terms) VALUES (new.run, gofer_terms(new.text));
    END""",
    """CREATE TRIGGER gofer_text_deleted AFTER DELETE ON gofer_search BEGIN
        INSERT INTO gofer_trigrams (gofer_trigrams, rowid, terms)
        VALUES ('delete', old.run, gofer_terms(old.text));
    END""",
]
_FILES = [
    f"CREATE TRIGGER {table}_deleted AFTER DELETE ON {table} BEGIN {DELETE_UNUSED_FILE}; END"
    for table in FILE_USERS
]
_ACCENTS = INDEX_AGAIN.format("GLOB '*[\xa0-\u2e7f]*'")
_INDEXES = [
    f"""CREATE TRIGGER gofer_conversation_deleted AFTER DELETE ON gofer_conversations
        BEGIN {DELETE_INDEX}; END"""
]


class Sqlite(Database):
    serial, blob = "INTEGER PRIMARY KEY", "BLOB"
    own_migrations = ((), _SEARCH, [*_FILES, *_INDEXES, _ACCENTS])

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        self.locks = Path(f"{path}-locks")
        self.connection: sqlite3.Connection | None = None
        self.guard = RLock()
        self.writing = False
        self.pins: dict[Path, int] = {}
        with _registry:
            _databases.add(self)

    def read(self, sql: str, *values: object) -> list[Any]:
        with self._connected("read") as connection:
            return connection.execute(sql, values).fetchall()

    def write(self, *statements: Statement, patience: float = 0, sync: bool = True) -> Written:
        with self._connected("write to") as connection, self._only_writer():
            if not sync:
                connection.execute("PRAGMA synchronous = NORMAL")
            try:
                with connection:
                    cursor = connection.execute("BEGIN IMMEDIATE")
                    for sql, *values in statements:
                        cursor.execute(sql, values)
                    return Written(cursor.fetchall(), cursor.rowcount)
            finally:
                if not sync:
                    connection.execute("PRAGMA synchronous = FULL")

    def erase(self, rewrite: bool = False) -> None:
        if rewrite:  # `secure_delete` misses what a row left behind when it moved between pages
            with self._connected("write to") as connection, self._only_writer():
                connection.execute("VACUUM")
        deadline = time.monotonic() + BUSY_SECONDS
        while True:  # the write-ahead log still has the pages as they were
            with self._connected("write to") as connection, self._only_writer():
                # To wait for a reader here would keep every writer waiting too.
                connection.execute("PRAGMA busy_timeout = 20")
                try:
                    [(is_busy, *_)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                finally:
                    connection.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
            if not is_busy:
                return
            if time.monotonic() > deadline:
                raise StoreError(
                    f"It is deleted, but a copy is still in {self.name}-wal, which another program "
                    "is reading. Close that one. The next delete or prune removes the copy."
                )
            time.sleep(0.05)

    def lease(self, run: str) -> Lease | None:
        try:
            release = try_lock(self.locks, run)
        except OSError as error:
            raise StoreError(f"Cannot lock a run in {self.locks}: {error.strerror}.") from error
        return Lease(release) if release else None

    def leased(self, runs: Sequence[str]) -> set[str]:
        with self._connected("read"):
            return {run for run in runs if is_locked(self.locks, run)}

    def add_text(self, run: str, text: str) -> Statement:
        sql = "INSERT OR IGNORE INTO gofer_search SELECT number, ? FROM gofer_runs WHERE id = ?"
        return sql, text, run

    def has_trigrams(self, trigrams: Sequence[int]) -> tuple[str, object]:
        return "run IN (SELECT rowid FROM gofer_trigrams(?))", _terms(trigrams)

    def is_blank(self) -> bool:
        names = {name for (name,) in self.read("SELECT name FROM sqlite_master")}
        if names and "gofer_format" not in names:
            raise _not_a_store(self.path)
        return not names

    def prepare(self) -> None:
        super().prepare()
        with suppress(OSError):  # a restored backup lacks it, and tools know a store by it
            self.locks.touch(0o600, exist_ok=False)
        deadline = time.monotonic() + BUSY_SECONDS
        with self._connected("open") as connection:
            while True:
                try:
                    connection.execute("PRAGMA journal_mode = WAL")
                    return self._pin(connection)
                except sqlite3.OperationalError as error:
                    # This is the one statement for which SQLite does not wait by itself.
                    if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)

    def close(self) -> None:
        with self.guard:
            # The last connection tidies the log away as it closes, unless a pin is in its way.
            for descriptor in self.pins.values():
                set_lock(descriptor, "unlock", 0, 0)
            if self.connection:
                self.connection.close()
                self.connection = None
            while self.pins:
                os.close(self.pins.popitem()[1])

    def _pin(self, connection: sqlite3.Connection) -> None:
        """Also hold OFD locks: POSIX drops SQLite's when any thread closes the file.

        Another process would then delete the log that we still write to.
        """
        if self.pins or sys.platform == "win32":
            return
        connection.execute("PRAGMA schema_version").fetchall()  # which opens the log
        if connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]:
            for suffix, span in _IN_USE.items():
                path = Path(f"{self.path}{suffix}")
                self.pins[path] = os.open(path, os.O_RDONLY)
                if span:
                    set_lock(self.pins[path], "shared", *span)

    @contextmanager
    def _only_writer(self) -> Iterator[None]:
        """Hold an OFD lock to write, since another thread could drop SQLite's during a commit."""
        # The garbage collector can close an abandoned run in the middle of another's write.
        if self.writing:
            raise StoreError(f"Cannot write to the store {self.name} inside another write.")
        self.writing = True
        try:
            with ExitStack() as stack:
                if sys.platform != "win32":  # whose locks survive another's close
                    stack.callback(lock(self.locks, _WRITER, BUSY_SECONDS))
                yield
        finally:
            self.writing = False

    @contextmanager
    def _connected(self, verb: str) -> Iterator[sqlite3.Connection]:
        with self.guard:
            try:
                if not self.connection:
                    self.connection = self._connect()
                    self._pin(self.connection)
                yield self.connection
                for path, descriptor in self.pins.items():
                    if not is_at(descriptor, path):
                        raise _deleted(path)
            except OSError as error:
                cause = f"{error.filename or self.locks}: {error.strerror}"
                raise StoreError(f"Cannot {verb} the store {self.name}. {cause}.") from error
            except sqlite3.IntegrityError as error:
                is_unread = error.sqlite_errorcode == sqlite3.SQLITE_CONSTRAINT_CHECK
                raise Unread() if is_unread else run_lost() from error
            except sqlite3.Error as error:
                if _code(error) == sqlite3.SQLITE_NOTADB:
                    raise _not_a_store(self.path) from None
                message = f"Cannot {verb} the store {self.name}: {error}. "
                raise StoreError((message + _ADVICE.get(_code(error), "")).strip()) from error

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode=rw",
            uri=True,
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        connection.create_function("gofer_terms", 1, lambda text: _terms(trigrams(text)))
        try:
            # Anything less than a full sync lets a power cut erase the record that a call began.
            connection.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON"
            )
        except sqlite3.Error:
            connection.close()
            raise
        return connection


def _terms(trigrams: Iterable[int]) -> str:
    return " ".join(map(str, trigrams))


def find_file(location: str, create: bool = True) -> tuple[Path, int]:
    """Return a store's real path and its inode, and with `create` make it, private and empty."""
    try:
        path = Path(location).expanduser().resolve()
        if not (create or path.exists()):
            raise no_store(path)
        # Closing a file drops the process's locks on it, so no thread may connect meanwhile.
        with _registry, suppress(FileExistsError):
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600, exist_ok=False)
        found = path.stat()
    except (OSError, RuntimeError, ValueError) as error:
        raise StoreError(
            f"Cannot make the store {location}: {error}. Choose another path."
        ) from None
    if not path.is_file() or found.st_size == 1:  # SQLite would take a file of one byte for empty
        raise _not_a_store(path)
    return path, found.st_ino


def is_store_file(path: Path) -> bool:
    """Say whether a path is one of a store's files, or a link to one, without opening it."""
    with suppress(OSError, RuntimeError):
        if path.is_symlink():
            path = path.resolve()
        # Every store has a file of locks beside it.
        for name in {str(path), _SIDE_FILE.sub("", str(path))}:
            locks = f"{name}-locks"
            if os.access(locks, os.F_OK) and Path(locks).is_file() and Path(name).is_file():
                return True
        status = path.stat()
        if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
            return any(map(path.samefile, open_store_files()))
    return False


def open_store_files() -> list[Path]:
    """List the files of the stores that this process has opened."""
    with _registry:
        paths = [Path(f"{each.path}{suffix}") for each in _databases for suffix in _SUFFIXES]
    return [path for path in paths if path.exists()]


def _deleted(path: Path) -> StoreError:
    return StoreError(
        f"{path} was deleted, moved or replaced while its store was open, so nothing more can be "
        "kept there. Start the program again."
    )


def _not_a_store(path: Path) -> StoreError:
    return StoreError(
        f"{path} is not a gofer store, so it was left as it is. "
        "Name a store, or a file that does not exist yet."
    )


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


_databases: WeakSet[Sqlite] = WeakSet()
_registry = RLock()
_forking = ExitStack()


def _close_before_fork() -> None:
    """A child that inherits a connection believes that it has the parent's locks, even on a new
    connection of its own, and can then corrupt the file. So none is open across a fork."""
    _registry.acquire()
    for database in list(_databases):
        _forking.enter_context(database.guard)
        database.close()


def _after_fork() -> None:
    _forking.close()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
