"""CSV files and workbooks, copied into a temporary SQLite database."""

import re
import sqlite3
from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, islice
from math import isclose
from pathlib import Path

from gofer.core.errors import UsageError
from gofer.core.text import shorten
from gofer.reading import UnreadableFile
from gofer.reading.cells import MISSING, is_value, number
from gofer.reading.columns import Column, Spelling, settle
from gofer.reading.tables import SUFFIXES, Table, read_tables, unique
from gofer.reading.workbooks import Row
from gofer.store.sqlite import is_store_file
from gofer.toolkits.folder import Folder
from gofer.toolkits.sql.describe import Note

MAX_COLUMNS = 1_999
"""SQLite's limit, less one for the line number."""

_CHUNK_ROWS = 500  # more would outlive a young collection, and set the garbage collector to work
_FOOTER_ROWS = 20
_TOTAL_WORD = r"(?:grand |sub-? ?)?totals?|sum|summe|gesamt|[合总小共總] *[计計]|汇总|总和"
_BARE_TOTAL = re.compile(rf"(?i)(?:{_TOTAL_WORD}) ?[:：]?")
_TOTAL = re.compile(rf"(?i)(?<![a-z])(?:{_TOTAL_WORD})(?![a-z])")
_TOTAL_HINTS = ("total", "sum", "gesamt", "计", "計", "总")
_DECIMAL_COMMA = re.compile(r",\d\d?\b(?!,)")
_FOOTNOTE = re.compile(r"[*#※]|```|\D{1,20}(：|: |:$)")


def load(
    paths: Iterable[Path], encoding: str | None, spelling: Spelling
) -> tuple[sqlite3.Connection, list[Note]]:
    """Make a table of each CSV file and sheet, and say how they were read."""
    # With no name, SQLite keeps what outgrows its cache in a private file, and deletes it after.
    connection = sqlite3.connect("", check_same_thread=False)
    found = [(file, table) for file in _files(paths) for table in _tables(file, encoding)]
    uses = Counter(table.name.lower() for _, table in found)
    names = unique(
        f"{file.stem}_{table.name}"
        if uses[table.name.lower()] > 1 and not table.separator
        else table.name
        for file, table in found
    )
    notes = []
    with connection:
        for name, (_, table) in zip(names, found, strict=True):
            notes += _Loader(name, table).load(connection, spelling)
    return connection, notes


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


def _tables(file: Path, encoding: str | None) -> list[Table]:
    if is_store_file(file):
        raise UnreadableFile(str(file), "it belongs to a store of runs, which no tool may open")
    if not (tables := read_tables(file, encoding)):
        raise UnreadableFile(str(file), "it is empty")
    return tables


class _Loader:
    """Copies one table. Each row's `rowid` is its line in the file."""

    def __init__(self, name: str, table: Table) -> None:
        self.name, self.table = name, table
        self.columns = [Column(heading) for heading in table.columns]
        self.lines: list[array[int]] = []
        self.notes: list[Note] = []
        if len(self.columns) > MAX_COLUMNS:
            raise UnreadableFile(table.source, f"it has over {MAX_COLUMNS:,} columns")

    def load(self, connection: sqlite3.Connection, spelling: Spelling) -> list[Note]:
        if title := [line for line in self.table.title if not line.lower().startswith("sep=")]:
            self._note(f"Around its header: {shorten(' / '.join(title), 200)}")
        if not any(self.table.header):
            self._note("It seems to have no header, so its first row is data", is_doubt=True)
        rows, totals = self._body(), []
        while chunk := list(islice(rows, _CHUNK_ROWS)):
            totals += (found := _like_totals(chunk))
            aside = {line for line, _ in found}
            self._add([row for row in chunk if row[0] not in aside])
        if totals:
            self._add(self._not_totals(totals))
        named = zip(self.columns, self.table.header, strict=True)
        columns = [column for column, heading in named if heading or not column.is_empty]
        if not self.table.separator and any(column.is_empty for column in columns) and self.lines:
            self._note("A formula has no value until a spreadsheet program has saved its workbook")
        settle(columns, spelling, self.table.separator)
        self._insert(connection, columns)
        return self.notes + [
            Note(
                self.name, column.name, f"{column.name} {'; '.join(column.notes)}", column.is_doubt
            )
            for column in columns
            if column.notes
        ]

    def _body(self) -> Iterator[Row]:
        """Give the rows, less the notes under the table, which have more blanks than any row."""
        footer: list[Row] = []
        most_blanks = None
        for row in self._padded():
            blanks = row[1].count("")
            if most_blanks is None or blanks > most_blanks:
                is_sparse = most_blanks is not None and 2 * blanks >= len(self.columns)
                if is_sparse and len(footer) < _FOOTER_ROWS and (footer or _is_footnote(row)):
                    footer.append(row)
                    continue
                if not _like_totals([row]):
                    most_blanks = blanks
            if footer:
                yield from footer
                footer = []
            yield row
        if footer:
            self._note(f"Notes under it are left out: {_listed(footer)}")

    def _padded(self) -> Iterator[Row]:
        """Give rows as wide as the header, less any repeats of it."""
        width, header = len(self.columns), self.table.header
        for line, cells in self.table:
            if len(cells) != width:
                if any(cells[width:]):
                    raise UnreadableFile(
                        self.table.source,
                        f"line {line} has more cells than the header. "
                        f"Put quotes around any cell that holds {self.table.separator!r}",
                    )
                cells = cells[:width] + [""] * (width - len(cells))
            if cells != header or width == 1:
                yield line, cells

    def _add(self, rows: list[Row]) -> None:
        if rows:
            lines, cells = zip(*rows, strict=True)
            self.lines.append(array("q", lines))
            for column, own in zip(self.columns, zip(*cells, strict=True), strict=True):
                column.add(own)

    def _not_totals(self, rows: list[Row]) -> list[Row]:
        """Sort the rows that are labelled like totals. Total may be a company, or a film."""
        usual = [n for n, column in enumerate(self.columns) if not column.is_empty]
        adding_up = self._adding_up(rows)
        left_out, doubtful, kept = [], [], []
        for line, cells in rows:
            is_bare = any(map(_BARE_TOTAL.fullmatch, cells))
            has_gaps = not all(cells[place] for place in usual)
            if is_bare + has_gaps + (line in adding_up) > 1:
                left_out.append((line, cells))
                continue
            kept.append((line, cells))
            if is_bare or line in adding_up:
                doubtful.append((line, cells))
        if left_out:
            self._note(f"Rows of totals are left out: {_listed(left_out)}")
        if doubtful:
            self._note(f"These rows may be totals of others: {_listed(doubtful)}", is_doubt=True)
        return kept

    def _adding_up(self, rows: list[Row]) -> set[int]:
        """The lines with a number that is the sum of its column, or of it since the last such."""
        lines = list(chain(*self.lines))
        ends = [bisect(lines, line) for line, _ in rows]
        found: set[int] = set()
        for place, column in reversed(list(enumerate(self.columns))):
            if len(found) == len(rows) or not any(is_value(cells[place]) for _, cells in rows):
                continue
            mark = "," if any(_DECIMAL_COMMA.search(cells[place]) for _, cells in rows) else "."
            amounts = (_amount(cell, mark) for chunk in column.values() for cell in chunk)
            sums = array("d", accumulate(amounts, initial=0))
            for (line, cells), start, end in zip(rows, [0, *ends], ends, strict=False):
                total = _amount(cells[place], mark)
                parts = (sums[end] - sums[start], sums[-1])
                if total and any(isclose(total, part, rel_tol=1e-3) for part in parts):
                    found.add(line)
        return found

    def _insert(self, connection: sqlite3.Connection, columns: list[Column]) -> None:
        table, names = _quoted(self.name), [_quoted(column.name) for column in columns]
        definitions = (f"{name} {column.type}" for name, column in zip(names, columns, strict=True))
        # Each column's type makes SQLite turn the text of its numbers into numbers.
        values = ", nullif(?, '')" * len(columns)
        try:
            connection.execute(f"CREATE TABLE {table} ({', '.join(definitions)})")
        except sqlite3.Error as error:
            raise UnreadableFile(self.table.source, f"{error}. Rename it") from None
        insert = f"INSERT INTO {table} (_rowid_, {', '.join(names)}) VALUES (?{values})"
        for chunk in zip(self.lines, *(column.values() for column in columns), strict=True):
            connection.executemany(insert, zip(*chunk, strict=True))

    def _note(self, text: str, is_doubt: bool = False) -> None:
        self.notes.append(Note(self.name, None, text, is_doubt))


def _like_totals(rows: list[Row]) -> list[Row]:
    """The rows that have only numbers after a label such as Total."""
    starts = "\0".join(chain.from_iterable(cells[:3] for _, cells in rows)).lower()
    if not any(hint in starts for hint in _TOTAL_HINTS):  # spares most rows a closer look
        return []

    def is_like(cells: list[str]) -> bool:
        labels = [n for n, cell in enumerate(cells[:3]) if len(cell) < 40 and _TOTAL.search(cell)]
        rest = cells[labels[-1] + 1 :] if labels else []
        return bool(rest) and all(is_value(cell) or MISSING.fullmatch(cell) for cell in rest)

    return [row for row in rows if is_like(row[1])]


def _is_footnote(row: Row) -> bool:
    return bool(_FOOTNOTE.match(next(filter(None, row[1])))) and not _like_totals([row])


def _amount(cell: str, decimal_mark: str) -> float:
    return float(found.text) if (found := number(cell, decimal_mark)) else 0


def _listed(rows: list[Row]) -> str:
    texts = [f"line {line} ({shorten(', '.join(filter(None, cells)), 80)})" for line, cells in rows]
    more = f", and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return ", ".join(texts[:5]) + more


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
