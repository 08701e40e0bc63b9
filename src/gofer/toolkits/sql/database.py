"""A database that a model may query: read-only unless its owner says otherwise."""

import filecmp
import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

import sqlalchemy
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from gofer.core.errors import ToolException, UsageError
from gofer.core.text import printable
from gofer.extras import needs_extra
from gofer.reading.columns import Spelling
from gofer.store.sqlite import is_store_file
from gofer.toolkits.bounds import (
    MAX_CHARS,
    MAX_SCRIPT_CHARS,
    cut,
    cut_lines,
    most_chars,
    most_lines,
)
from gofer.toolkits.sql import describe, saving, sessions, spreadsheets
from gofer.toolkits.sql.guard import READ_ONLY, Statement
from gofer.toolkits.sql.operands import Operands
from gofer.tools.values import to_plain

MAX_SCRIPT_ROWS = 100_000

_T = TypeVar("_T")
_Result = sqlalchemy.CursorResult[Any]
_log = logging.getLogger("gofer")

_FENCE = re.compile(r"\A\s*```(?:\w*\n)?|```\s*\Z")
_TIMED_OUT = re.compile("^interrupted|statement timeout|was interrupted")
_JSON_AGGREGATE = re.compile(r"(?i)\bjsonb?_group_(array|object)\b")
_REFUSED = re.compile("read.?only|not authorized|authorization denied|one statement at a time")
_OVERVIEW_CHARS = 3_000
# A store may share a PostgreSQL database with the user's data. It holds everybody's conversations.
_STORE_PREFIX = "gofer_"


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
    notes: Sequence[describe.Note] = ()
    """How `from_files` read its files."""

    def __post_init__(self) -> None:
        if not isinstance(self.engine, sqlalchemy.Engine):
            raise UsageError(
                "SQLDatabase takes a sync engine. For a URL, use SQLDatabase.from_uri."
            )
        self._lock = Lock()
        self._operands: Operands | None = None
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
        return cls(_new_engine(database_uri, dict(engine_args or {}), must_exist), **options)

    @classmethod
    def from_files(
        cls,
        *paths: str | PathLike[str],
        encoding: str | None = None,
        day_first: bool | None = None,
        decimal_comma: bool | None = None,
        **options: Any,
    ) -> Self:
        """Make a table of each CSV file and of each sheet. A folder stands for those in it.

        The tables of a SQLite file are copied too, so that one query can join them all.
        `day_first` and `decimal_comma` say how to read a column whose own cells leave it open.
        """
        if not options.get("read_only", True):
            raise UsageError("Tables that come from files are read-only. Leave out read_only.")
        files = [Path(path).expanduser() for path in paths]
        spelling = Spelling(day_first, decimal_comma)
        connection, notes, operands = spreadsheets.load(files, encoding, spelling)
        for note in notes:
            if note.is_doubt:
                _log.warning("%s", printable(f"In {note.table}: {note.text}."))
        engine = sqlalchemy.create_engine(
            "sqlite://", creator=lambda: connection, poolclass=sqlalchemy.StaticPool
        )
        db = cls(engine, notes=notes, **options)
        db._operands = operands
        return db

    @property
    def dialect(self) -> str:
        return self.engine.dialect.name

    @property
    def _engine(self) -> sqlalchemy.Engine:
        """LangChain has no public name for it, so its programs use this one."""
        return self.engine

    def get_usable_table_names(self) -> list[str]:
        names = self.include_tables or self._all_tables(self.view_support)
        return sorted(set(names) - set(self.ignore_tables or ()))

    def get_table_info(self, table_names: Iterable[str] | None = None) -> str:
        """Give the definition and the first rows of some tables, or of all."""
        usable = self.get_usable_table_names()
        found = [self._find(asked, usable) for asked in table_names or usable]
        custom = self.custom_table_info or {}
        return "\n\n".join(
            (schema == self.schema and custom.get(name)) or self._describe(name, schema)
            for schema, name in found
        )

    table_info = property(get_table_info)

    def run(self, command: str) -> str:
        """Run a statement and give its rows under their column names, or raise ToolException."""
        statement = self._checked(command)
        max_rows = most_lines(self.max_rows)
        text = self._execute(statement, max_rows, lambda rows: self._result_text(rows, statement))
        return text + self._doubts(statement)

    def rows(self, command: str) -> list[dict[str, Any]] | str:
        """As `run`, but give every row as a dict of its values, or raise ToolException."""
        statement = self._checked(command)

        def read(result: _Result) -> list[dict[str, Any]] | str:
            return _records(result) if result.returns_rows else self._result_text(result, statement)

        return self._execute(statement, MAX_SCRIPT_ROWS, read)

    def doubts(self, command: str) -> str:
        """Give what `run` would add about the unclear cells that a statement reads."""
        return self._doubts(self._checked(command)).strip() if self.notes else ""

    def save(self, query: str, path: str | PathLike[str]) -> str:
        """Write all of a query's rows to an .xlsx or a CSV file, and say so. None is replaced."""
        statement, path = self._checked(query), Path(path)
        if not statement.is_query:
            raise ToolException("Error: only a SELECT query can be saved.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=path.parent, prefix=".") as folder:
                draft = Path(folder, path.name)
                count = self._execute(
                    statement, None, lambda rows: saving.write(draft, [*rows.keys()], rows)
                )
                if not path.exists():
                    draft.replace(path)
                elif not filecmp.cmp(draft, path, shallow=False):
                    raise ToolException(f"Error: {path.name} exists. Choose another name.")
        except OSError as error:
            raise ToolException(f"Error: cannot write {path}: {error.strerror}.") from None
        return f"Saved {count:,} rows to {path}.{self._doubts(statement)}"

    save_csv = save

    def run_no_throw(self, command: str) -> str:
        try:
            return self.run(command)
        except ToolException as error:
            return str(error)

    def overview(self, table_names: Iterable[str] | None = None) -> str:
        """Name the columns of some tables, or of as many as fit in a prompt."""
        lines = map(self._summary, table_names or self.get_usable_table_names())
        return cut_lines(lines, "For more, list the tables.", _OVERVIEW_CHARS)

    def _checked(self, command: str) -> Statement:
        statement = Statement(_FENCE.sub("", command).strip().rstrip(";"), self.dialect)
        if self.read_only and self.dialect != "sqlite":  # whose own guard is complete
            statement.check_reads_only()
        of_a_store = {text for text in statement.texts if text.startswith(_STORE_PREFIX)}
        if hidden := statement.tables_among(self._hidden | of_a_store):
            raise ToolException(f"Error: {min(hidden)} is off limits. List the tables.")
        if self.dialect in ("mysql", "mariadb") and statement.double_quoted:
            # MySQL would take sum("size") for the sum of a word, and answer 0.
            raise ToolException("Error: put a name in `backticks`, and text in 'single quotes'.")
        return statement

    def _execute(
        self, statement: Statement, max_rows: int | None, read: Callable[[_Result], _T]
    ) -> _T:
        # A cursor on the server keeps a vast result out of memory.
        options = {"stream_results": statement.is_query, "no_parameters": True}
        with self._session(max_rows) as connection:
            try:
                if self.dialect == "sqlite" and statement.may_take_a_name_for_text:
                    connection.exec_driver_sql(f"EXPLAIN {statement.with_backticks()}").close()
                if self.dialect == "sqlite" and statement.is_query:
                    _try_as_text(connection, statement.sql, max_rows)
                if self._operands and statement.is_query:
                    self._operands.check(statement.sql, max_rows)
                with connection.exec_driver_sql(statement.sql, execution_options=options) as result:
                    value = read(result)
                if not self.read_only:
                    connection.commit()
            except SQLAlchemyError as error:
                failure = _cause(error)
            else:
                return value
        raise ToolException(f"Error: {failure}\n{self._advice(failure, statement)}")

    def _advice(self, failure: str, statement: Statement) -> str:
        if _TIMED_OUT.search(failure):
            return f"It was stopped after {self.timeout:g} seconds. Write a quicker query."
        if "string or blob too big" in failure:
            return (
                f"A value is over {sessions.MAX_VALUE_BYTES:,} bytes. Check each join's condition."
            )
        if _REFUSED.search(failure.lower()):
            return READ_ONLY if self.read_only else "Send one statement, on this database's tables."
        named = [name for name in self.get_usable_table_names() if name.lower() in statement.names]
        quoted = any(token.text in failure for token in statement.double_quoted)
        hint = " Text goes in 'single quotes'." if quoted else ""
        return f"Correct the query.{hint} It can use:\n{self.overview(named)}"

    def _result_text(self, result: _Result, statement: Statement) -> str:
        if not result.returns_rows:
            count = result.rowcount
            if count < 0 and self.dialect == "sqlite" and statement.changes_rows:
                # Python's driver counts only for a statement that starts with its verb.
                count = result.connection.exec_driver_sql("SELECT changes()").scalar_one()
            return f"Done. Rows changed: {count}." if count >= 0 else "Done."
        width = most_chars(MAX_CHARS if statement.words[0] == "show" else self.max_string_length)
        header = describe.row_text(result.keys(), width)
        rows = (describe.row_text(row, width) for row in result)
        body = cut_lines(rows, "Narrow the query, or count in SQL.", max_lines=self.max_rows)
        return f"{header}\n{body or '(no rows)'}"

    def _doubts(self, statement: Statement) -> str:
        """Repeat the doubts about what a statement reads, where the model cannot miss them."""
        return "".join(
            f"\n[Tell the user, if it matters here. In {note.table}: {note.text}.]"
            for note in self.notes
            if note.is_doubt
            and note.table.lower() in statement.names
            and (note.column is None or statement.may_read(note.column))
        )

    def _notes_on(self, name: str) -> str:
        return "".join(f"\n-- {note.text}" for note in self.notes if note.table == name)

    def _find(self, asked: str, usable: list[str]) -> tuple[str | None, str]:
        """Give the schema and name of a table, however a query may spell it."""
        if name := _match(asked, usable):
            return self.schema, name
        prefix, _, bare = re.sub(r"[\"`\[\]]", "", asked).rpartition(".")
        with self._connect() as connection:
            inspector = sqlalchemy.inspect(connection)
            own = self.schema or inspector.default_schema_name
            schema = _match(prefix, inspector.get_schema_names()) if prefix else own
            if schema == own or (schema and not self.include_tables):
                schema = self.schema if schema == own else schema
                name = _match(bare, _names(inspector, schema, views=True))
        if not name or name.lower() in self._hidden:
            known = cut(", ".join(usable), limit=_OVERVIEW_CHARS)
            raise ToolException(f"Error: there is no table {asked!r}. There are: {known}")
        return schema, name

    def _summary(self, name: str) -> str:
        try:
            with self._connect() as connection:
                text = describe.summary(sqlalchemy.inspect(connection), name, self.schema)
        except ToolException as error:  # one such table must not hide the others
            return f"{name} cannot be read. {error}"
        return text + self._notes_on(name)

    def _describe(self, name: str, schema: str | None) -> str:
        parts = []
        try:
            with self._connect() as connection:
                inspector = sqlalchemy.inspect(connection)
                text = describe.definition(inspector, name, schema, self.indexes_in_table_info)
                parts.append(text + self._notes_on(name))
            if count := self.sample_rows_in_table_info:
                table = sqlalchemy.table(name, schema=schema)
                sample = sqlalchemy.select(sqlalchemy.text("*")).select_from(table).limit(count)
                with self._session(count) as connection:
                    result = connection.execute(sample)
                    rows = (describe.row_text(row, 100) for row in [result.keys(), *result])
                    parts += ["/* Its first rows:", *rows, "*/"]
        except ToolException as error:
            parts.append(f"{name} cannot be read. {error}")
        return "\n".join(parts)

    def _all_tables(self, views: bool) -> list[str]:
        with self._connect() as connection:
            return _names(sqlalchemy.inspect(connection), self.schema, views)

    @contextmanager
    def _connect(self) -> Iterator[sqlalchemy.Connection]:
        """Lend a connection. Whatever is not committed on it is rolled back."""
        # Asked each time, for an empty file can become a store after the tools are made.
        if self.dialect == "sqlite" and is_store_file(_file_of(self.engine.url)):
            raise ToolException("Error: it is a store of runs, which no tool may open.")
        shared = isinstance(self.engine.pool, sqlalchemy.StaticPool)
        try:
            if self.dialect != "sqlite":
                _drop_closed_connections(self.engine)
            with self._lock if shared else nullcontext(), self.engine.connect() as connection:
                yield connection
        except SQLAlchemyError as error:
            raise ToolException(f"Error: {_cause(error)}") from None

    @contextmanager
    def _session(self, max_rows: int | None) -> Iterator[sqlalchemy.Connection]:
        with self._connect() as connection, sessions.limited(connection, self, max_rows):
            yield connection


def _drop_closed_connections(engine: sqlalchemy.Engine) -> None:
    """Servers close idle ones. `pool_pre_ping` would not cover an engine that the user made."""
    try:
        with engine.connect() as connection:
            connection.execute(sqlalchemy.select(1))
    except DBAPIError as error:
        if not error.connection_invalidated:  # which has made the pool renew them all
            raise


def _try_as_text(connection: sqlalchemy.Connection, query: str, max_rows: int | None) -> None:
    """SQLite holds a JSON aggregate to its limit only once it is built, but a text as it grows."""
    if _JSON_AGGREGATE.search(query):
        with connection.exec_driver_sql(_JSON_AGGREGATE.sub("group_concat", query)) as rows:
            for _ in islice(rows, max_rows):
                pass


def _file_of(url: sqlalchemy.URL) -> Path:
    name = url.database or ""
    return Path(url2pathname(urlsplit(name).path) if name.startswith("file:") else name)


def _names(inspector: sqlalchemy.Inspector, schema: str | None, views: bool) -> list[str]:
    names = inspector.get_table_names(schema)
    if inspector.dialect.name == "postgresql":  # these hold rows as tables do
        names += inspector.get_materialized_view_names(schema)
    names += inspector.get_view_names(schema) if views else []
    return [name for name in names if not name.startswith(_STORE_PREFIX)]


def _match(asked: str, names: list[str]) -> str | None:
    """Find a name as it is spelled, or else in any letter case."""
    alike = (name for name in names if name.lower() == asked.lower())
    return asked if asked in names else next(alike, None)


def _records(result: _Result) -> list[dict[str, Any]]:
    records, size = [], 0
    for row in result:
        records.append(to_plain(row))
        size += sum(len(str(value)) for value in row)
        if len(records) > MAX_SCRIPT_ROWS or size > MAX_SCRIPT_CHARS:
            raise ToolException(
                f"Error: the result is over {MAX_SCRIPT_ROWS:,} rows or {MAX_SCRIPT_CHARS:,} "
                "characters. Narrow the query, count in SQL, or read it in parts with LIMIT."
            )
    return records


def _cause(error: SQLAlchemyError) -> str:
    """The database's own words, without its echo of the statement or SQLAlchemy's link."""
    return cut(re.sub(r"\nLINE \d+:.*\n *\^", "", str(getattr(error, "orig", error))), limit=1_000)


def _new_engine(
    uri: str | sqlalchemy.URL, options: dict[str, Any], must_exist: bool
) -> sqlalchemy.Engine:
    try:
        url = sqlalchemy.make_url(uri)
        if url.drivername in ("postgres", "postgresql"):
            with needs_extra("postgres"):
                return sqlalchemy.create_engine(url.set(drivername="postgresql+psycopg"), **options)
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
