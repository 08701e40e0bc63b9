"""The tables in a CSV file or a workbook, found among what people save around them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path

from gofer.core.text import as_text, shorten
from gofer.reading import formats, headers
from gofer.reading.cells import is_value
from gofer.reading.headers import IsHeading
from gofer.reading.text import Refused, UnreadableFile, decode
from gofer.reading.workbooks import Row, Sheet, read_workbook

SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LONGEST_CELL = 10_000_000
SAMPLE_ROWS = 100
"""The rows in which the separator and the header are looked for."""

_SEPARATORS = "\t;,|"  # of two that fit equally well, the first is less likely to be text
_NO_SEPARATOR = "\0"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
# Banks put a tab after a cell to keep it as text, even after its closing quote.
_QUOTED_AND_TABS = re.compile(rb'("[^"]*")(?:\t+(?=[,\r\n]|\Z))?')


@dataclass(frozen=True)
class Table:
    """Every cell is text. A workbook's numbers are written plainly, and its dates as in ISO."""

    name: str
    """Its sheet's, or its file's without the suffix."""
    source: str
    """Where it is, for a message."""
    header: list[str]
    """The headings as they are written, so some may be blank or repeated."""
    title: list[str]
    """The lines above the header, and any units under it."""
    separator: str
    """Empty for a sheet."""
    all_rows: Callable[[], Iterator[Row]]
    rows_above: int
    """How many of those are the title and the header."""
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Row]:
        """The rows of data that are not blank. One may have fewer cells than the header."""
        return islice(self.all_rows(), self.rows_above, None)

    @property
    def columns(self) -> list[str]:
        """A name for each column, no two alike in any letter case."""
        headings = (text or f"column_{place}" for place, text in enumerate(self.header, 1))
        return unique(headings)

    def from_line(self, line: int) -> "Table":
        """The table that starts further down, with a header of its own."""

        def rest() -> Iterator[Row]:
            return dropwhile(lambda row: row[0] < line, self.all_rows())

        return _table(self.name, self.source, rest, self.separator, None)


def read_tables(
    path: Path, encoding: str | None = None, is_heading: IsHeading | None = None
) -> list[Table]:
    """Read a CSV file, or each visible sheet that is not empty. Raises `UnreadableFile`.

    A caller that needs a certain column says with `is_heading` how to know it.
    """
    with formats.reading(str(path)):
        data = formats.read_bytes(path)
        match formats.kind_of(data, path.suffix.lower()):
            case "text":
                text = decode(data, str(path), encoding=encoding).text.removeprefix("\ufeff")
                found = [_csv_table(path, text, is_heading)]
            case "workbook":
                sheets, hidden = read_workbook(data)
                found = [t for sheet in sheets for t in _sheet_tables(path, sheet, is_heading)]
                for table in found if hidden else ():
                    table.notes.append(f"Hidden sheets of its workbook are left out: {hidden}")
            case _:
                raise Refused("it is neither a CSV file nor a workbook")
    return [table for table in found if table.header]


def unique(names: Iterable[str]) -> list[str]:
    """Number each name that an earlier one has taken."""
    taken: dict[str, str] = {}
    for name in names:
        numbered = (name if n == 1 else f"{name}_{n}" for n in range(1, len(taken) + 2))
        free = next(each for each in numbered if each.lower() not in taken)
        taken[free.lower()] = free
    return list(taken.values())


def csv_line(values: Iterable[object], separator: str = ",") -> str:
    """Write a row in which text stays text: it is quoted, and starts no formula."""
    return separator.join(map(_csv_cell, values)) + "\r\n"


def _csv_cell(value: object) -> str:
    if type(value) in (int, float, Decimal):
        return str(value)
    text = value if type(value) is str else "" if value is None else as_text(value)
    guard = "'" if _FORMULA.match(text) else ""
    return '"' + guard + text.replace('"', '""') + '"'


def listed(rows: list[Row], count: int = 0) -> str:
    """Name the first five rows, of these or of `count`."""
    more = (count or len(rows)) - 5
    texts = [f"line {n} ({shorten(', '.join(filter(None, cells)), 80)})" for n, cells in rows[:5]]
    return ", ".join(texts) + (f", and {more:,} more" if more > 0 else "")


def _sheet_tables(path: Path, sheet: Sheet, is_heading: IsHeading | None) -> list[Table]:
    """A range that is marked as a table is one. What else the sheet holds may be another."""
    source, rest, tables = f"sheet {sheet.name} of {path.name}", sheet.rows, []
    for lines, columns in () if is_heading else sorted(sheet.marked, key=lambda m: m.lines.start):
        rows = [(n, cells[columns]) for n, cells in rest if n in lines and any(cells[columns])]
        if rows:
            header = headers.tidied(rows[0][1])
            tables.append(Table(sheet.name, source, header, [], "", rows.__iter__, 1))
        for line, cells in rest:
            if line in lines:
                cells[columns] = [""] * len(cells[columns])
        rest = [row for row in rest if any(row[1])]
    holds_data = sum(any(map(is_value, cells)) for _, cells in rest[:SAMPLE_ROWS]) > 1
    if holds_data or not tables:
        tables.append(_table(sheet.name, source, rest.__iter__, "", is_heading))
    elif rest:
        is_near = any(line == lines.stop for line, _ in rest for lines, _ in sheet.marked)
        said = tables[0].doubts if is_near else tables[0].notes
        said.append(f"What is outside its marked range is left out: {listed(rest)}")
    for table in tables:
        table.doubts.extend(sheet.doubts)
    return tables


# CSV


def _csv_table(path: Path, text: str, is_heading: IsHeading | None) -> Table:
    if re.match(r"(?i)\s*<(\?xml|!doctype|html|table|meta)\b", text):
        raise Refused("it is a web page or XML. Open it in Excel, and save it as .xlsx")
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    # StringIO would take four bytes for each character. Old programs end a file with Ctrl-Z.
    data = text.removesuffix("\x1a").encode()

    def rows(separator: str) -> Iterator[Row]:
        has_padding = separator == "," and b'"\t' in data
        file = io.BytesIO(_QUOTED_AND_TABS.sub(rb"\1", data) if has_padding else data)
        lines = io.TextIOWrapper(file, "utf-8")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                if any(cells := list(map(str.strip, cells))):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise UnreadableFile(
                str(path),
                f'the row at line {line} is broken ({error}). A cell that opens with " must '
                f"close with one, double any inside, and be under {LONGEST_CELL:,} characters",
            ) from None

    def sample(separator: str) -> list[list[str]]:
        found: list[list[str]] = []
        with suppress(UnreadableFile):  # quotes look broken under the wrong separator
            found.extend(cells for _, cells in islice(rows(separator), SAMPLE_ROWS))
        return found

    named = _SEPARATOR_LINE.fullmatch(re.split("[\r\n]", text[:20])[0])
    present = [s for s in _SEPARATORS if s in text] or [","]
    separator = named[1] if named else _separator({s: sample(s) for s in present}, is_heading)
    return _table(path.stem, path.name, partial(rows, separator), separator, is_heading)


def _separator(samples: dict[str, list[list[str]]], is_heading: IsHeading | None) -> str:
    """Choose the one that gives the most rows of one width, or none for a single column."""

    def fit(separator: str) -> int:
        # A tab before a comma only keeps a cell as text.
        rows = (cells for cells in samples[separator] if "\0," not in "\0".join(cells))
        widths = list(dropwhile((1).__eq__, map(len, rows)))
        split = Counter(width for width in widths if width > 1)
        return max(split.values()) if 2 * split.total() > len(widths) else 0

    ranked = sorted(samples, key=fit, reverse=True)
    if is_heading:
        for separator in ranked:
            for cells in samples[separator]:
                if any(map(is_heading, cells)):
                    # Under a lone heading, commas and semicolons are part of the text.
                    return separator if len(cells) > 1 else _NO_SEPARATOR
    best = samples[ranked[0]]
    # One heading over 1,5 and 2,25 is a column with decimal commas.
    is_one_column = len(best) > 1 and len(best[0]) == 1 and all(map(str.isdigit, best[1]))
    return ranked[0] if fit(ranked[0]) and not is_one_column else _NO_SEPARATOR


# The header


def _table(
    name: str,
    source: str,
    all_rows: Callable[[], Iterator[Row]],
    separator: str,
    is_heading: IsHeading | None,
) -> Table:
    lines = list(islice(all_rows(), SAMPLE_ROWS))
    if not lines:
        return Table(name, source, [], [], separator, all_rows, 0)
    rows = [cells for _, cells in lines]
    at = headers.place(rows, is_heading)
    title = [" ".join(filter(None, cells)) for cells in rows[:at]]
    if not is_heading and headers.is_data(rows[at], rows[at + 1 :]):
        header, end = [""] * max(map(len, rows)), at
    else:
        header, end = rows[at], at + 1
        while at and lines[at - 1][0] + 1 == lines[at][0] and headers.needs(header, rows[at - 1]):
            at -= 1
            header, title = headers.combined(rows[at], header), title[:-1]
        header = headers.tidied(header)
        if not is_heading and len(rows) > end + 1 and headers.is_units(rows[end], rows[end + 1]):
            units = zip(header, rows[end], strict=False)
            title.append(", ".join(f"{heading} ({unit})" for heading, unit in units if unit))
            end += 1
    table = Table(name, source, header, title, separator, all_rows, end)
    if unsure := [row for row in lines[:end] if headers.has_amounts(row[1])]:
        table.doubts.append(f"These rows were taken for its header or title: {listed(unsure)}")
    return table
