"""Have the database itself hold a connection to reading and to a time limit, where it can."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from math import ceil
from typing import Any

from sqlalchemy import Connection

GUARDED = {"sqlite", "postgresql", "mysql", "mariadb"}
_REPORTING_PRAGMAS = {
    *("table_info", "table_xinfo", "table_list", "foreign_key_list", "database_list"),
    *("index_list", "index_info", "index_xinfo", "data_version", "page_size"),
}


def limited(
    connection: Connection, read_only: bool, seconds: float, schema: str | None
) -> AbstractContextManager[object]:
    match connection.dialect.name:
        case "sqlite":
            return _sqlite(connection.connection.driver_connection, read_only, seconds)
        case "postgresql":
            _postgresql(connection, read_only, seconds, schema)
        case "mysql" | "mariadb":
            _mysql(connection, read_only, seconds, schema)
    return nullcontext()


@contextmanager
def _sqlite(connection: Any, read_only: bool, seconds: float) -> Iterator[None]:
    """Set the limits, then lift them, for the engine may be one that the user's code shares."""

    def authorize(action: int, name: str, *details: object) -> int:
        # ATTACH, which VACUUM INTO uses too, opens or makes any file. A PRAGMA can undo a limit.
        refused = action == sqlite3.SQLITE_ATTACH or (
            action == sqlite3.SQLITE_PRAGMA and name.lower() not in _REPORTING_PRAGMAS
        )
        return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK

    deadline = time.monotonic() + seconds
    (before,) = connection.execute("PRAGMA query_only").fetchone()
    connection.execute(f"PRAGMA query_only = {before or read_only}")
    connection.set_authorizer(authorize)
    connection.set_progress_handler(lambda: time.monotonic() > deadline, 1_000)
    try:
        yield
    finally:
        connection.set_progress_handler(None, 0)
        connection.set_authorizer(None)
        connection.execute(f"PRAGMA query_only = {before}")


def _postgresql(
    connection: Connection, read_only: bool, seconds: float, schema: str | None
) -> None:
    # Naming a level makes a transaction even on an engine that is set to autocommit.
    connection.execution_options(isolation_level="READ COMMITTED")
    if read_only:
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
    connection.exec_driver_sql(f"SET LOCAL statement_timeout = {ceil(seconds * 1000)}")
    if schema:
        quoted = connection.dialect.identifier_preparer.quote(schema)
        connection.exec_driver_sql(f"SET LOCAL search_path = {quoted}")


def _mysql(connection: Connection, read_only: bool, seconds: float, schema: str | None) -> None:
    connection.detach()  # these settings last as long as it does, so keep it out of the pool
    if read_only:
        connection.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
    if getattr(connection.dialect, "is_mariadb", False):
        connection.exec_driver_sql(f"SET SESSION max_statement_time = {seconds}")
    else:
        connection.exec_driver_sql(f"SET SESSION max_execution_time = {ceil(seconds * 1000)}")
    if schema:
        connection.exec_driver_sql(f"USE {connection.dialect.identifier_preparer.quote(schema)}")
