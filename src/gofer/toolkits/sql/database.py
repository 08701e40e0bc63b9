"""A database that a model may query: read-only unless its owner says otherwise."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from threading import Lock
from typing import Any, Self

import sqlalchemy
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from gofer.core.errors import ToolException, UsageError
from gofer.extras import needs_extra
from gofer.toolkits.bounds import cut, cut_lines
from gofer.toolkits.sql import sessions, tables
from gofer.toolkits.sql.guard import READ_ONLY, Statement

_FENCE = re.compile(r"\A\s*```(?:\w*\n)?|```\s*\Z")
_TIMED_OUT = re.compile("^interrupted|statement timeout|execution time exceeded|max_statement_time")
_REFUSED = re.compile("read.?only|not authorized|authorization denied|one statement at a time")
_OVERVIEW_CHARS = 3_000


@dataclass(eq=False)
class SQLDatabase:
    """An engine, the tables that a model is shown, and the limits on each statement."""

    engine: sqlalchemy.Engine
    schema: str | None = None
    _: KW_ONLY
    include_tables: Collection[str] | None = None
    ignore_tables: Collection[str] | None = None
    view_support: bool = False
    sample_rows_in_table_info: int = 3
    indexes_in_table_info: bool = False
    custom_table_info: Mapping[str, str] | None = None
    max_string_length: int = 300
    read_only: bool = True
    max_rows: int = 100
    timeout: float = 30

    def __post_init__(self) -> None:
        if not isinstance(self.engine, sqlalchemy.Engine):
            raise UsageError(
                "SQLDatabase takes a sync engine. For a URL, use SQLDatabase.from_uri."
            )
        self._lock = Lock()
        try:
            present = self._all_tables(views=True)
        except ToolException as error:
            raise UsageError(f"Cannot open {self.engine.url}. {error}") from None
        if missing := {*(self.include_tables or ()), *(self.ignore_tables or ())} - {*present}:
            raise UsageError(
                f"There is no table {min(missing)!r}. There are: {', '.join(present)}."
            )
        self._hidden = {name.lower() for name in self.ignore_tables or ()}
        if self.include_tables:
            self._hidden |= {name.lower() for name in present if name not in self.include_tables}

    @classmethod
    def from_uri(
        cls,
        database_uri: str | sqlalchemy.URL,
        engine_args: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Self:
        must_exist = options.get("read_only", True)
        return cls(_engine(database_uri, dict(engine_args or {}), must_exist), **options)

    @property
    def dialect(self) -> str:
        return self.engine.dialect.name

    def get_usable_table_names(self) -> list[str]:
        names = self.include_tables or self._all_tables(self.view_support)
        return sorted(set(names) - set(self.ignore_tables or ()))

    def get_table_info(self, table_names: Iterable[str] | None = None) -> str:
        """Give the definition and the first rows of some tables, or of all."""
        usable = self.get_usable_table_names()
        spellings = {name.lower(): name for name in usable} | {name: name for name in usable}
        texts = []
        for asked in table_names or usable:
            if not (name := spellings.get(asked) or spellings.get(asked.lower())):
                known = cut(", ".join(usable), limit=_OVERVIEW_CHARS)
                raise ToolException(f"Error: there is no table {asked!r}. There are: {known}")
            texts.append((self.custom_table_info or {}).get(name) or self._describe(name))
        return "\n\n".join(texts)

    table_info = property(get_table_info)

    def run(self, command: str) -> str:
        """Run a statement and give its rows under their column names, or raise ToolException."""
        sql = _FENCE.sub("", command).strip().rstrip(";")
        statement = Statement(sql, self.dialect)
        if self.read_only and self.dialect != "sqlite":  # whose own guard is complete
            statement.check_reads_only()
        if hidden := statement.tables_among(self._hidden):
            raise ToolException(f"Error: {min(hidden)} is off limits. Use sql_db_list_tables.")
        with self._session() as connection:
            try:
                # A cursor on the server keeps a vast result out of memory.
                options = {"stream_results": statement.is_query, "no_parameters": True}
                with connection.exec_driver_sql(sql, execution_options=options) as result:
                    text = self._result_text(result)
                if not self.read_only:
                    connection.commit()
            except SQLAlchemyError as error:
                failure = _cause(error)
            else:
                return text
        raise ToolException(f"Error: {failure}\n{self._advice(failure, statement)}")

    def run_no_throw(self, command: str) -> str:
        try:
            return self.run(command)
        except ToolException as error:
            return str(error)

    def overview(self, table_names: Iterable[str] | None = None) -> str:
        """Name the columns of some tables, or of as many as fit in a prompt."""
        names = table_names or self.get_usable_table_names()
        with self._connect() as connection:
            inspector = sqlalchemy.inspect(connection)
            lines = (tables.summary(inspector, name, self.schema) for name in names)
            return cut_lines(lines, "For more, use sql_db_list_tables.", _OVERVIEW_CHARS)

    def _advice(self, failure: str, statement: Statement) -> str:
        if _TIMED_OUT.search(failure):
            return f"It was stopped after {self.timeout:g} seconds. Write a quicker query."
        if _REFUSED.search(failure.lower()):
            return READ_ONLY if self.read_only else "Send one statement, on this database's tables."
        named = [name for name in self.get_usable_table_names() if name.lower() in statement.names]
        return f"Correct the query. It can use:\n{self.overview(named)}"

    def _result_text(self, result: sqlalchemy.CursorResult[Any]) -> str:
        if not result.returns_rows:
            return f"Done. Rows changed: {max(result.rowcount, 0)}."
        header = tables.row_text(result.keys(), self.max_string_length)
        rows = (tables.row_text(row, self.max_string_length) for row in result)
        body = cut_lines(rows, "Narrow the query, or count in SQL.", max_lines=self.max_rows)
        return f"{header}\n{body or '(no rows)'}"

    def _describe(self, name: str) -> str:
        with self._connect() as connection:
            inspector = sqlalchemy.inspect(connection)
            text = tables.definition(inspector, name, self.schema, self.indexes_in_table_info)
        if not self.sample_rows_in_table_info:
            return text
        table = sqlalchemy.table(name, schema=self.schema)
        sample = sqlalchemy.select(sqlalchemy.text("*")).select_from(table)
        with self._session() as connection:
            result = connection.execute(sample.limit(self.sample_rows_in_table_info))
            rows = "\n".join(tables.row_text(row, 100) for row in [result.keys(), *result])
        return f"{text}\n/* Its first rows:\n{rows}\n*/"

    def _all_tables(self, views: bool) -> list[str]:
        with self._connect() as connection:
            inspector = sqlalchemy.inspect(connection)
            names = inspector.get_table_names(self.schema)
            return names + inspector.get_view_names(self.schema) if views else names

    @contextmanager
    def _connect(self) -> Iterator[sqlalchemy.Connection]:
        """Lend a connection. Whatever is not committed on it is rolled back."""
        shared = isinstance(self.engine.pool, sqlalchemy.StaticPool)
        try:
            with self._lock if shared else nullcontext(), self.engine.connect() as connection:
                yield connection
        except SQLAlchemyError as error:
            raise ToolException(f"Error: {_cause(error)}") from None

    @contextmanager
    def _session(self) -> Iterator[sqlalchemy.Connection]:
        with self._connect() as connection, sessions.limited(connection, self):
            yield connection


def _cause(error: SQLAlchemyError) -> str:
    """The database's own words, without its echo of the statement or SQLAlchemy's link."""
    return cut(re.sub(r"\nLINE \d+:.*\n *\^", "", str(getattr(error, "orig", error))), limit=1_000)


def _engine(
    uri: str | sqlalchemy.URL, options: dict[str, Any], must_exist: bool
) -> sqlalchemy.Engine:
    try:
        url = sqlalchemy.make_url(uri)
        if url.drivername in ("postgres", "postgresql"):
            with needs_extra("postgres"):
                return sqlalchemy.create_engine(
                    url.set(drivername="postgresql+psycopg"), **{"pool_pre_ping": True, **options}
                )
        if url.get_backend_name() == "sqlite" and "uri" not in url.query:
            if url.database in (None, "", ":memory:"):  # or each thread would get its own
                shared = {"check_same_thread": False}
                options = {"poolclass": sqlalchemy.StaticPool, "connect_args": shared, **options}
            elif must_exist and not Path(url.database).is_file():  # or SQLite would make it
                raise UsageError(f"There is no SQLite database at {Path(url.database).resolve()}.")
        return sqlalchemy.create_engine(url, **options)
    except ArgumentError as error:
        raise UsageError(f"{error}. A URL is sqlite:///FILE or DIALECT://USER@HOST/NAME.") from None
    except ModuleNotFoundError as error:
        raise UsageError(f"This database needs its driver. Install {error.name}.") from None
