"""Classic's chat history, on the tables that LangChain wrote and in a form that it still reads."""

from __future__ import annotations

import asyncio
import json
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from gofer.classic.memory import BaseChatMessageHistory, for_history
from gofer.core.errors import StoreError, UsageError
from gofer.core.messages import Message
from gofer.extras import needs_extra
from gofer.pipes.messages import from_stored, to_stored

with needs_extra("sql"):
    import sqlalchemy as sa
    from sqlalchemy import orm

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

T = TypeVar("T")


class MessageConverter(Protocol):
    """Maps messages to the rows of a SQLAlchemy model, which has an `id` that orders them."""

    def get_sql_model_class(self) -> Any: ...
    def to_sql_model(self, message: Message, session_id: str) -> Any: ...
    def from_sql_model(self, row: Any, /) -> Message: ...


class SQLChatMessageHistory(BaseChatMessageHistory):
    """The messages of one session, in any database that SQLAlchemy reaches.

    `connection` is a URL or an engine. The table is made if it does not exist.
    """

    def __init__(
        self,
        session_id: str,
        table_name: str = "message_store",
        session_id_field_name: str = "session_id",
        custom_message_converter: MessageConverter | None = None,
        connection: str | sa.URL | sa.Engine | AsyncEngine | None = None,
        engine_args: dict[str, Any] | None = None,
        async_mode: bool | None = None,
        *,
        connection_string: str | None = None,
    ) -> None:
        if "://" in table_name:  # until LangChain 1.0, the second argument was the URL
            connection_string, table_name = table_name, "message_store"
        connection = connection or connection_string
        self.engine: Any = connection
        if isinstance(connection, str | sa.URL):
            self.engine = _new_engine(connection, engine_args or {}, bool(async_mode))
            if not async_mode:
                weakref.finalize(self, self.engine.dispose)
        self.async_mode = hasattr(self.engine, "sync_engine")
        if not self.async_mode and not isinstance(self.engine, sa.Engine):
            raise UsageError(
                "Name the database as connection=, with a URL or a SQLAlchemy engine: "
                'SQLChatMessageHistory("ada", connection="sqlite:///chat.db")'
            )
        self.session_id = session_id
        self.converter = custom_message_converter or _converter(table_name, session_id_field_name)
        self._model = self.converter.get_sql_model_class()
        if not hasattr(self._model, session_id_field_name):
            raise UsageError(f"The converter's model has no column {session_id_field_name!r}.")
        self._session_column = getattr(self._model, session_id_field_name)
        self._has_table = False
        if not self.async_mode:
            self._do(self._make_table)

    @property
    def messages(self) -> list[Message]:  # type: ignore[override]
        return self._do(self._read)

    def add_messages(self, messages: Iterable[Message | str]) -> None:
        """Append messages, all or none."""
        self._do(lambda session: self._add(session, messages))

    def clear(self) -> None:
        self._do(self._clear)

    async def aget_messages(self) -> list[Message]:
        return await self._ado(self._read)

    async def aadd_messages(self, messages: Iterable[Message | str]) -> None:
        await self._ado(lambda session: self._add(session, messages))

    async def aclear(self) -> None:
        await self._ado(self._clear)

    def _make_table(self, session: orm.Session) -> None:
        table = self._model.__table__
        try:
            table.create(session.connection(), checkfirst=True)
            session.commit()
        except sa.exc.DBAPIError:
            session.rollback()
            # It is no failure if another process has just made it.
            if not sa.inspect(session.connection()).has_table(table.name, table.schema):
                raise
        self._has_table = True

    def _read(self, session: orm.Session) -> list[Message]:
        query = sa.select(self._model).where(self._session_column == self.session_id)
        rows = session.scalars(query.order_by(self._model.id))
        return [self.converter.from_sql_model(row) for row in rows]

    def _add(self, session: orm.Session, messages: Iterable[Message | str]) -> None:
        session.add_all(
            self.converter.to_sql_model(m, self.session_id) for m in for_history(self, messages)
        )
        session.commit()

    def _clear(self, session: orm.Session) -> None:
        session.execute(sa.delete(self._model).where(self._session_column == self.session_id))
        session.commit()

    def _do(self, work: Callable[[orm.Session], T]) -> T:
        if self.async_mode:
            raise UsageError("This history is async. Use aget_messages, aadd_messages or aclear.")
        with self._explained(), orm.Session(self.engine) as session:
            return work(session)

    async def _ado(self, work: Callable[[orm.Session], T]) -> T:
        if not self.async_mode:
            return await asyncio.to_thread(self._do, work)
        from sqlalchemy.ext.asyncio import AsyncSession

        with self._explained():
            async with AsyncSession(self.engine) as session:
                if not self._has_table:
                    await session.run_sync(self._make_table)
                return await session.run_sync(work)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise StoreError(f"Cannot use the chat history's database: {cause}") from None


def _new_engine(url: str | sa.URL, options: dict[str, Any], asynchronous: bool) -> Any:
    try:
        url = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("")
    # An @ in the host is the rest of a password, which an error would quote.
    if not url.drivername or "@" in (url.host or ""):
        raise UsageError(
            "connection is not a database URL. Write sqlite:///chat.db or "
            "postgresql://USER:PASSWORD@HOST/DATABASE, and in the password write @ as %40."
        )
    if not asynchronous:
        return sa.create_engine(url, **options)
    from sqlalchemy.ext.asyncio import create_async_engine

    return create_async_engine(url, **options)


class _Converter:
    """LangChain's own table: an id, a session and a message as JSON."""

    def __init__(self, table: str, session_column: str) -> None:
        self.session_column = session_column
        columns = {
            "id": sa.Column(sa.Integer, primary_key=True),
            session_column: sa.Column(sa.Text),
            "message": sa.Column(sa.Text),
        }
        self.model = type("Row", (orm.declarative_base(),), {"__tablename__": table, **columns})

    def get_sql_model_class(self) -> Any:
        return self.model

    def to_sql_model(self, message: Message, session_id: str) -> Any:
        text = json.dumps(to_stored(message))
        return self.model(**{self.session_column: session_id, "message": text})

    def from_sql_model(self, row: Any, /) -> Message:
        try:
            return from_stored(json.loads(row.message))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise StoreError(
                f"Row {row.id} of {row.__tablename__} is not a chat message ({error!r}). "
                "Mend or delete that row."
            ) from None


_converter = cache(_Converter)
