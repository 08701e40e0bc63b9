"""Have the database itself hold a connection to reading and to a time limit, where it can."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from math import ceil
from threading import Timer
from typing import Any, Protocol

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

MAX_VALUE_BYTES = 50_000_000
"""SQLite works in this process, so one value that it builds must not fill the memory."""

GUARDED = {"sqlite", "postgresql", "mysql", "mariadb"}
_REPORTING_PRAGMAS = {
    *("table_info", "table_xinfo", "table_list", "foreign_key_list", "database_list"),
    *("index_list", "index_info", "index_xinfo", "data_version", "page_size"),
}


class Limits(Protocol):
    read_only: bool
    timeout: float
    schema: str | None


def limited(
    connection: Connection, limits: Limits, max_rows: int | None
) -> AbstractContextManager[object]:
    match connection.dialect.name:
        case "sqlite":
            return _sqlite(connection.connection.driver_connection, limits)
        case "postgresql":
            return _postgresql(connection, limits)
        case "mysql" | "mariadb":
            _mysql(connection, limits, max_rows)
            if not limits.read_only:
                return _killed_after(connection, limits.timeout)
    return nullcontext()


@contextmanager
def _sqlite(connection: Any, limits: Limits) -> Iterator[None]:
    """Set the limits, then lift them, for the engine may be one that the user's code shares."""

    def authorize(action: int, name: str, *details: object) -> int:
        # ATTACH, which VACUUM INTO uses too, opens or makes any file. A PRAGMA can undo a limit.
        refused = action == sqlite3.SQLITE_ATTACH or (
            action == sqlite3.SQLITE_PRAGMA and name.lower() not in _REPORTING_PRAGMAS
        )
        return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK

    deadline = time.monotonic() + limits.timeout
    (before,) = connection.execute("PRAGMA query_only").fetchone()
    connection.execute(f"PRAGMA query_only = {before or limits.read_only}")
    connection.set_authorizer(authorize)
    connection.set_progress_handler(lambda: time.monotonic() > deadline, 1_000)
    longest = connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    try:
        yield
    finally:
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)
        connection.set_progress_handler(None, 0)
        connection.set_authorizer(None)
        connection.execute(f"PRAGMA query_only = {before}")


@contextmanager
def _postgresql(connection: Connection, limits: Limits) -> Iterator[None]:
    with ExitStack() as stack:
        if connection.dialect.driver == "psycopg":
            from gofer.toolkits.sql.psycopg import adapted

            stack.enter_context(adapted(connection))
        # Naming a level makes a transaction even on an engine that is set to autocommit.
        run = connection.execution_options(isolation_level="READ COMMITTED").exec_driver_sql
        if limits.read_only:
            run("SET TRANSACTION READ ONLY")
        run(f"SET LOCAL statement_timeout = {ceil(limits.timeout * 1000)}")
        if limits.schema:
            quoted = connection.dialect.identifier_preparer.quote(limits.schema)
            run(f"SET LOCAL search_path = {quoted}")
        yield


def _mysql(connection: Connection, limits: Limits, max_rows: int | None) -> None:
    connection.detach()  # these settings last as long as it does, so keep it out of the pool
    run = connection.exec_driver_sql
    if limits.read_only and "tidb" in run("SELECT version()").scalar_one().lower():
        # TiDB has no read-only transaction, and refuses to pretend. This one is rolled back.
        run("START TRANSACTION")
    elif limits.read_only:
        run("SET SESSION TRANSACTION READ ONLY")
    if max_rows is not None:
        run(f"SET SESSION sql_select_limit = {max_rows + 1}")  # its drivers read every row
    if getattr(connection.dialect, "is_mariadb", False):
        run(f"SET SESSION max_statement_time = {limits.timeout}")
    else:
        run(f"SET SESSION max_execution_time = {ceil(limits.timeout * 1000)}")
    if limits.schema:
        run(f"USE {connection.dialect.identifier_preparer.quote(limits.schema)}")


@contextmanager
def _killed_after(connection: Connection, seconds: float) -> Iterator[None]:
    """MySQL's own time limit holds only for SELECT, so another connection stops the rest."""
    number = connection.exec_driver_sql("SELECT connection_id()").scalar_one()

    def kill() -> None:
        with suppress(SQLAlchemyError), connection.engine.connect() as other:  # it may have ended
            other.exec_driver_sql(f"KILL QUERY {number}")

    (timer := Timer(seconds, kill)).start()
    try:
        yield
    finally:
        timer.cancel()
