"""The tables in a CSV file or a workbook, found among what people save around them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import dropwhile, islice, zip_longest
from pathlib import Path

from gofer.core.text import as_text
from gofer.reading import formats
from gofer.reading.cells import MISSING, is_value, moment
from gofer.reading.text import Refused, UnreadableFile, decode
from gofer.reading.workbooks import Row, read_sheets

SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LONGEST_CELL = 10_000_000
SAMPLE_ROWS = 100
"""The rows in which the separator and the header are looked for."""

_SEPARATORS = "\t;,|"  # of two that fit equally well, the first is less likely to be text
_NO_SEPARATOR = "\0"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")

IsHeading = Callable[[str], bool]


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

    def __iter__(self) -> Iterator[Row]:
        """The rows of data that are not blank. One may have fewer cells than the header."""
        return islice(self.all_rows(), self.rows_above, None)

    @property
    def columns(self) -> list[str]:
        """A name for each column, no two alike in any letter case."""
        headings = (text or f"column_{place}" for place, text in enumerate(self.header, 1))
        return unique(headings)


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
                found = [
                    _table(name, f"sheet {name} of {path.name}", rows.__iter__, "", is_heading)
                    for name, rows in read_sheets(data)
                ]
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


# CSV


def _csv_table(path: Path, text: str, is_heading: IsHeading | None) -> Table:
    if re.match(r"(?i)\s*<(\?xml|!doctype|html|table|meta)\b", text):
        raise Refused("it is a web page or XML. Open it in Excel, and save it as .xlsx")
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    # StringIO would take four bytes for each character. Old programs end a file with Ctrl-Z.
    data = text.removesuffix("\x1a").encode()

    def rows(separator: str) -> Iterator[Row]:
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8")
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
    separator = named[1] if named else _separator({s: sample(s) for s in _SEPARATORS}, is_heading)
    return _table(path.stem, path.name, partial(rows, separator), separator, is_heading)


def _separator(samples: dict[str, list[list[str]]], is_heading: IsHeading | None) -> str:
    """Choose the one that gives the most rows of one width, or none for a single column."""

    def fit(separator: str) -> int:
        widths = list(dropwhile((1).__eq__, map(len, samples[separator])))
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
    at = _header_place(rows, is_heading)
    title = [" ".join(filter(None, cells)) for cells in rows[:at]]
    if not is_heading and _is_data(rows[at], rows[at + 1 :]):
        return Table(name, source, [""] * max(map(len, rows)), title, separator, all_rows, at)
    header = rows[at]
    if at and lines[at - 1][0] + 1 == lines[at][0] and _is_upper_header(rows[at - 1], header):
        header, title = _combined(rows[at - 1], header), title[:-1]
    header = [" ".join(heading.split()) for heading in header]
    if not is_heading and len(rows) > at + 2 and _is_units(rows[at + 1], rows[at + 2]):
        units = zip(header, rows[at + 1], strict=False)
        title.append(", ".join(f"{heading} ({unit})" for heading, unit in units if unit))
        at += 1
    return Table(name, source, header, title, separator, all_rows, at + 1)


def _header_place(rows: list[list[str]], is_heading: IsHeading | None) -> int:
    """Pass over titles, which fill few columns, and then over wider lines that are no header."""
    filled = [_filled(cells) for cells in rows]
    widest = max(filled, key=len)
    # pandas leaves the first heading blank, even in a table of two columns.
    unnamed_first = widest - {min(widest)}
    at = next(
        place
        for place, columns in enumerate(filled)
        if 2 * len(columns) > len(widest) or columns == unnamed_first
    )
    while at + 1 < len(rows) and _gives_way(rows[at], rows[at + 1], rows[at + 2 : at + 7]):
        at += 1
    if is_heading:
        # It may be further down, but not among the data, where the same word could be a value.
        near = [n for n in range(len(rows)) if n <= at or filled[n - 1] != widest]
        named = [n for n in near if any(map(is_heading, rows[n]))]
        return max(named, key=lambda n: (n <= at, len(filled[n])), default=at)
    return at


def _gives_way(row: list[str], under: list[str], data: list[list[str]]) -> bool:
    """Whether the header is lower than `row`, which holds an export's details or group names."""
    if _is_labelled(row):
        return _filled(row) < _filled(under) or _is_labelled(under) or _heads(under, data)
    cells = list(filter(None, row))
    is_detail = len(cells) == 2 and is_value(cells[1])  # such as `Exported, 2024-01-31`
    return _heads(under, data) and (is_detail or bool(_filled(under) - _filled(row)))


def _is_labelled(row: list[str]) -> bool:
    return row[0].startswith("# ") or any(cell.endswith((":", "：")) for cell in row)


def _heads(row: list[str], data: list[list[str]]) -> bool:
    """Whether a row is all words, and some of them stand over numbers or dates."""
    words = {n for n in _filled(row) if not MISSING.fullmatch(row[n])}
    over_values = any(is_value(cells[n]) for cells in data for n in words if n < len(cells))
    return over_values and not any(map(is_value, row))


def _is_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether the first row is like the next. Years, months and dates can be headings."""
    values = [cell for cell in row if is_value(cell)]
    if not below or not values or list(map(is_value, row)) != list(map(is_value, below[0])):
        return False
    if all(re.fullmatch(r"(19|20)\d\d(-?\d\d)?|1\d|0?\d", cell) for cell in values):
        return len(values) == 1 and len(values[0]) < 4
    return [bool(moment(cell)) for cell in row] == [bool(moment(cell)) for cell in below[0]]


def _is_units(row: list[str], below: list[str]) -> bool:
    """Whether a row has only short words, each over a number, and nothing over the text."""
    over_values = all(n < len(below) and is_value(below[n]) for n in _filled(row))
    are_words = all(len(cell) < 12 and not is_value(cell) for cell in row)
    return over_values and are_words and _filled(row) < _filled(below)


def _is_upper_header(above: list[str], header: list[str]) -> bool:
    """Whether the headings need the row above to tell them apart."""
    headings = [text for text, upper in zip_longest(header, above) if text or upper]
    unclear = not all(headings) or len(set(headings)) < len(headings)
    is_merged = any(upper and upper == text for upper, text in zip(above, header, strict=False))
    return (unclear or is_merged) and len(_filled(above)) > 1


def _combined(above: list[str], header: list[str]) -> list[str]:
    """Put each group's name, which is written once, before the headings under it."""
    names, group = [], ""
    for upper, lower in zip_longest(above, header, fillvalue=""):
        group = upper or (group if lower else "")
        names.append(" ".join(dict.fromkeys(filter(None, (group, lower)))))
    return names


def _filled(cells: Sequence[str]) -> set[int]:
    return {place for place, cell in enumerate(cells) if cell}
