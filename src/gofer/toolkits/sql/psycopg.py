"""What psycopg must do otherwise than by default, while it runs a model's statements."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader
from sqlalchemy import Connection, event

_TIMES = ("date", "time", "timetz", "timestamp", "timestamptz", "interval")


@contextmanager
def adapted(connection: Connection) -> Iterator[None]:
    """None of this outlasts the block, for the engine may be one that the user's code shares."""
    event.listen(connection, "before_cursor_execute", _read_any_time)
    driver: Any = connection.connection.driver_connection
    # Behind a pooler such as PgBouncer, the next transaction may not find a prepared statement.
    before, driver.prepare_threshold = driver.prepare_threshold, None
    try:
        yield
    finally:
        driver.prepare_threshold = before


def _read_any_time(connection: Connection, cursor: Any, *statement: object) -> None:
    for name in _TIMES:
        cursor.adapters.register_loader(name, _TimeOrText)


class _TimeOrText(Loader):
    """Gives as text what Python's types cannot hold, such as `infinity`, 44 BC and 24:00."""

    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual: Any = psycopg.adapters.get_loader(oid, self.format)
        self._usual = usual(oid, context)

    def load(self, data: Buffer) -> object:
        try:
            return self._usual.load(data)
        except psycopg.DataError:
            return bytes(data).decode()
