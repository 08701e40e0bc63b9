"""CSV files and workbooks, copied into a temporary SQLite database."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from gofer.core.errors import UsageError
from gofer.core.text import shorten
from gofer.reading import UnreadableFile
from gofer.reading.bodies import Body, bodies
from gofer.reading.columns import Column, Spelling
from gofer.reading.tables import SUFFIXES, read_tables, unique
from gofer.store.sqlite import is_store_file
from gofer.toolkits.folder import Folder
from gofer.toolkits.sql.describe import Note
from gofer.toolkits.sql.operands import Kind, Operands

_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


def load(
    paths: Iterable[Path], encoding: str | None, spelling: Spelling
) -> tuple[sqlite3.Connection, list[Note], Operands]:
    """Make tables of what the files hold, and say how they were read."""
    # With no name, SQLite keeps what outgrows its cache in a private file, and deletes it after.
    connection = sqlite3.connect("", check_same_thread=False, uri=True)
    kinds: list[tuple[str, Kind]] = []
    found: list[tuple[Path, Body]] = []
    for file in _files(paths):
        if is_store_file(file):
            raise UnreadableFile(str(file), "it belongs to a store of runs, which no tool may open")
        if file.suffix.lower() in _DATABASE_SUFFIXES:
            kinds += ((name, None) for name in _copy_database(file, connection))
        elif tables := read_tables(file, encoding):
            found += ((file, body) for table in tables for body in bodies(table, spelling))
        else:
            raise UnreadableFile(str(file), "it is empty")
    notes: list[Note] = []
    names = _names(found, _tables_in(connection, "main"))
    by_source = defaultdict(list)
    for name, (file, body) in zip(names, found, strict=True):
        by_source[file, body.table.name].append(name)
    with connection:
        for name, (file, body) in zip(names, found, strict=True):
            _insert(connection, name, body)
            kinds += ((column.name, _kind(column)) for column in body.columns)
            notes += _notes(name, body)
            if others := [each for each in by_source[file, body.table.name] if each != name]:
                text = f"Its sheet or file has more than one table. See also {', '.join(others)}"
                notes.append(Note(name, None, shorten(text, 200), True))
    return connection, notes, Operands(connection, kinds)


def _names(found: list[tuple[Path, Body]], taken: list[str]) -> list[str]:
    uses = Counter(name for _, name in {(file, body.table.name.lower()) for file, body in found})
    wanted = (
        f"{file.stem}_{body.table.name}"
        if uses[body.table.name.lower()] > 1 and not body.table.separator
        else body.table.name
        for file, body in found
    )
    return unique([*taken, *wanted])[len(taken) :]


def _files(paths: Iterable[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        # Office keeps a lock file named ~$... beside each open workbook.
        visible = (file for file in Folder(path).files() if not file.name.startswith((".", "~$")))
        if not (inside := [file for file in visible if file.suffix.lower() in SUFFIXES]):
            raise UsageError(f"The folder {path} has no CSV file or workbook.")
        files += inside
    if not files:
        raise UsageError("Name at least one CSV file, workbook or folder of them.")
    return list(dict.fromkeys(files))


def _copy_database(file: Path, connection: sqlite3.Connection) -> list[str]:
    """Give the names of the columns."""
    columns = []
    try:
        connection.execute("ATTACH ? AS other", [f"{file.absolute().as_uri()}?mode=ro"])
        for table in map(_quoted, _tables_in(connection, "other")):
            connection.execute(f"CREATE TABLE main.{table} AS SELECT * FROM other.{table}")
            columns += [name for _, name, *_ in connection.execute(f"PRAGMA table_info({table})")]
        connection.execute("DETACH other")
    except sqlite3.Error as error:
        raise UnreadableFile(str(file), str(error)) from None
    return columns


def _tables_in(connection: sqlite3.Connection, schema: str) -> list[str]:
    query = f"SELECT name FROM {schema}.sqlite_master WHERE type IN ('table', 'view')"
    return [name for (name,) in connection.execute(query) if not name.startswith("sqlite_")]


def _insert(connection: sqlite3.Connection, name: str, body: Body) -> None:
    columns = body.columns
    table, names = _quoted(name), [_quoted(column.name) for column in columns]
    definitions = (f"{name} {column.type}" for name, column in zip(names, columns, strict=True))
    # Each column's type makes SQLite turn the text of its numbers into numbers.
    values = "".join(", nullif(?, '')" if column.has_blanks else ", ?" for column in columns)
    try:
        connection.execute(f"CREATE TABLE {table} ({', '.join(definitions)})")
    except sqlite3.Error as error:
        raise UnreadableFile(body.table.source, f"{error}. Rename it") from None
    insert = f"INSERT INTO {table} (_rowid_, {', '.join(names)}) VALUES (?{values})"
    for chunk in zip(body.lines, *(column.values() for column in columns), strict=True):
        connection.executemany(insert, zip(*chunk, strict=True))


def _kind(column: Column) -> Kind:
    return "text" if column.type == "TEXT" else "mixed" if column.strays else "number"


def _notes(name: str, body: Body) -> Iterator[Note]:
    yield from (Note(name, None, text, False) for text in body.notes)
    yield from (Note(name, None, text, True) for text in body.doubts)
    for column in body.columns:
        if column.notes:
            text = f"{column.name} {'; '.join(column.notes)}"
            yield Note(name, column.name, text, column.is_doubt)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
