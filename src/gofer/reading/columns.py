"""What a column of cells holds, judged from all of them, and what a reader must be told of it.

A long column has few shapes: with its digits made alike, 2,345.67 is 1,111.11. So the shapes are
what is read to choose a type, and the cells are read only if they need rewriting.
"""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, partial, reduce
from itertools import islice

from gofer.core.text import shorten
from gofer.reading.cells import EITHER_ORDER, MISSING, has_zone, hours, moment, number, time_of_day

MAX_SHAPES = 5_000
"""A column with more is text."""

# Cells are kept joined by NUL, which no cell holds, so that one call works on thousands of them.
_SHAPE = bytes.maketrans(b"0123456789\1", b"11111111110")
_DAY_FIRST = re.compile(rb"\0(?:1[3-9]|2\d|3[01])[-/]\d\d?[-/]\d")
_MONTH_FIRST = re.compile(rb"\0\d\d?[-/](?:1[3-9]|2\d|3[01])[-/]\d")
_YEAR_AND_DAY = re.compile(rb"\0(\d{4})-\d\d-(\d\d)")
_LEADING_ZERO_OR_PLUS = re.compile(r"0\d+(\.\d+)?|\+\d{8,}")
_LONG_ID = re.compile(r"\d{16,}[Xx]?")
_CODE_HEADING = re.compile(
    r"(?i:(?<![a-z])(id|no|code|zip|sku|phone|tel|version|isbn)\.?)$|[a-z]I[Dd]$"
    r"|(号|码|电话|版本)$"
)
_DATE_HEADING = re.compile(r"(?i)date|(?<![a-z])day$|日期")
_DURATION_HEADING = re.compile(r"(?i)hours|hrs|duration|elapsed|worked|时长|工时|用时|耗时")
_PAST_A_DAY = re.compile(rb"\0(?:-\d+|2[4-9]|[3-9]\d|\d{3,}):")
_AMOUNT = re.compile(  # with a unit that is not known, as in $1.5m or Rs 20.00
    r"-?[^\w\s]?\d+([.,]\d+)* ?[^\W\d]{1,4}\.?|[A-Za-z.]{1,3} ?\d+(,\d{3})*[.,]\d{2,3}"
)
_MEASURED = re.compile(r"\d[.,]\d|\d \d|\d[kM]$")  # and so no label, as 12A is
_SERIAL_DATE = re.compile(r"[2-5]\d{4}(\.\d+)?")
_PLAIN = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_ROUNDED = re.compile(r"\d(\.\d+)?[eE]\+(1[1-9]|2\d)")
# How exporters keep a spreadsheet from taking text for a number or a formula.
_GUARDED = re.compile(r"""(?<=\0)(?:="([^\0"]*)"|['`]([-=+@][^\0']*|\d+))(?=\0)""")
_TRUTHS = {"true": "1", "false": "0"}

_Read = Callable[[str], str | None]


@dataclass(frozen=True)
class Spelling:
    """How a table writes what could be read in two ways. None where that is not known."""

    day_first: bool | None = None
    decimal_comma: bool | None = None


@dataclass(eq=False)
class Column:
    """Add its cells, call `settle`, and then read its type, notes and values."""

    name: str
    type: str = "TEXT"
    notes: list[str] = field(default_factory=list)
    is_doubt: bool = False
    """Whether a note is of something that could make a result wrong."""

    strays: dict[str, None] = field(default_factory=dict)
    """The first few cells that are unlike the rest, and stay as they were written."""

    def __post_init__(self) -> None:
        self._written: list[bytes] = []
        self._chunks: list[bytes] = []
        self._shapes: Counter[bytes] = Counter()

    def add(self, cells: Sequence[str]) -> None:
        text = "\0".join(["", *cells, ""])
        if not text.isascii():
            text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
        self._written.append(text.encode())
        self._chunks.append(self._written[-1])
        if len(self._shapes) <= MAX_SHAPES:
            # A zero that leads says something: 007 is a code, and 0,125 has a decimal comma.
            marked = self._chunks[-1].replace(b"\x000", b"\0\1").replace(b"\0-0", b"\0-\1")
            self._shapes.update(marked.translate(_SHAPE)[1:-1].split(b"\0"))

    @property
    def is_empty(self) -> bool:
        return not any(self._shapes)

    @property
    def has_blanks(self) -> bool:
        return any(b"\0\0" in chunk for chunk in self._chunks)

    def values(self) -> Iterator[list[str]]:
        """The cells of each `add`, as SQL reads them. One with no value is empty."""
        return map(_split, self._chunks)

    def written(self, chunk: int) -> list[str]:
        """The cells of one `add`, as they came."""
        return _split(self._written[chunk])

    def amounts(self) -> "array[float]":
        """Its numbers, with 0 for any other cell."""
        found = array("d")
        for cells in self.values():
            if self.strays:
                cells = [cell if _PLAIN.fullmatch(cell) else "" for cell in cells]
            found.fromlist([float(cell) if cell else 0 for cell in cells])
        return found

    def chunks_with(self, words: Iterable[str]) -> Iterator[int]:
        """Say which of its `add`s had any of these words, in any letter case."""
        # Shapes are far fewer than cells, and keep their words.
        wanted = [word.encode() for word in words]
        shapes = b"\0".join(self._shapes).lower()
        if len(self._shapes) <= MAX_SHAPES:
            wanted = [word for word in wanted if word in shapes]
        for place, chunk in enumerate(self._written if wanted else ()):
            if any(map(chunk.lower().__contains__, wanted)):
                yield place

    @cached_property
    def spelling(self) -> Spelling:
        """What its own cells prove."""
        day_first = None
        if any(map(EITHER_ORDER.match, self._dates)):
            day, month = (any(map(p.search, self._chunks)) for p in (_DAY_FIRST, _MONTH_FIRST))
            day_first = day if day != month else None
        points, commas = (self._count(self._numbers[mark]) for mark in ".,")
        proves = points != commas and self._is_most(max(points, commas)) and not self._is_code
        return Spelling(day_first, commas > points if proves else None)

    def settle(self, told: Spelling, shown: Spelling, separator: str) -> None:
        """Choose a type. Its own cells count first, then the user's word, then other columns."""
        known = (self.spelling, told, shown)
        day_first = next((s.day_first for s in known if s.day_first is not None), None)
        comma = next((s.decimal_comma for s in known if s.decimal_comma is not None), None)
        if any(map(_ROUNDED.fullmatch, self._valued)) and (
            example := self._examples(_ROUNDED.fullmatch, 1)
        ):
            self._doubt(f"has numbers such as {example}, whose last digits may have been lost")
        if self.is_empty:
            self.notes.append("is empty")
        elif self._is_most(self._count(self._dates)):
            self._as_dates(day_first)
        elif self._valued and all(shape.lower() in _TRUTHS for shape in self._valued):
            self.type = "BOOLEAN"
            self.notes.append("has 1 for true and 0 for false")
            self._convert(lambda cell: _TRUTHS.get(cell.lower()), {})
        elif not self._is_code and self._is_most(max(map(self._count, self._numbers.values()))):
            self._as_numbers(self._decimal_mark(comma, separator))
        elif self._is_most(self._count(self._times)):
            self._as_times()
        else:
            self._as_text()

    def _as_text(self) -> None:
        if any(mark in chunk for chunk in self._chunks for mark in (b'\0="', b"\0'", b"\0`")):
            self._rewrite(partial(_GUARDED.sub, r"\1\2"))
        amounts = {s for s in self._valued if s in self._numbers["."] or _AMOUNT.fullmatch(s)}
        if not self._is_most(self._count(amounts)) or not any(map(_MEASURED.search, amounts)):
            return
        if self._is_code:
            self.notes.append("is text and sorts as text, because it may be a code")
        else:
            example = self._examples(lambda cell: not (MISSING.fullmatch(cell) or number(cell)), 1)
            self._doubt(f"is left as text and sorts as text, because {example} is not a number")

    def _as_times(self) -> None:
        is_length = _DURATION_HEADING.search(self.name) or any(
            map(_PAST_A_DAY.search, self._chunks)
        )
        if is_length or not all(":" in shape for shape in self._times):
            self.type = "REAL"
            is_open = any(shape.count(":") == 1 for shape in self._times)
            self.notes.append(
                "has 7.5 for 7:30, be it hours or minutes" if is_open else "is in hours"
            )
            self._convert(_hours_text, {})
        else:
            self.notes.append("is HH:MM:SS")
            self._convert(time_of_day, {})

    def _as_dates(self, day_first: bool | None) -> None:
        if day_first is None and (example := self._examples(EITHER_ORDER.match, 1)):
            self._doubt(
                f"is left as text, because {example} may have the day or the month first "
                "(the option day_first says which)"
            )
            return
        # Its type stays TEXT. Under a type called DATE, SQLite finds no date before '2025'.
        midnight = " 00:00:00" if any(":" in shape for shape in self._dates) else ""

        def read(cell: str) -> str | None:
            text = moment(cell, bool(day_first))
            return text + midnight if text and len(text) == 10 else text

        zone = " in UTC" if any(map(has_zone, self._dates)) else ""
        self.notes.append(f"is YYYY-MM-DD{midnight and ' HH:MM:SS'}{zone}")
        self._convert(read, {"/": "-", "T": " ", "Z": ""})
        if not all(re.search(r"\d{4}", shape) for shape in self._dates):
            self._doubt_short_years(bool(day_first))

    def _doubt_short_years(self, day_first: bool) -> None:
        found = {pair for chunk in self._chunks for pair in _YEAR_AND_DAY.findall(chunk)}
        years, days = {int(year) for year, _ in found}, {day for _, day in found}
        last = max(years, default=0)
        if day_first and len(days) < len(years) and 2000 < min(years) <= last < 2032:
            self._doubt("was read with a year of two digits last, but the year may be first")
        elif last > date.today().year:
            self._doubt(f"has years of two digits, and {last} may be {last - 100}")

    def _decimal_mark(self, comma: bool | None, separator: str) -> str:
        if comma is not None:
            return "," if comma else "."
        points, commas = self._numbers["."], self._numbers[","]
        unclear = {shape for shape in points if shape in commas and points[shape] != commas[shape]}
        has_comma = any("," in shape for shape in unclear)
        # Semicolons are the separator where a comma is the decimal mark.
        mark = "," if has_comma and separator == ";" else "."
        if has_comma or (unclear and separator == ";"):
            example = self._examples(lambda cell: number(cell, ".") != number(cell, ","), 1)
            self._doubt(
                f"was read with a decimal {'comma' if mark == ',' else 'point'}, but {example} "
                "can be read in two ways (the option decimal_comma says which)"
            )
        return mark

    def _as_numbers(self, mark: str) -> None:
        numbers = self._numbers[mark].values()
        units = sorted({unit for _, unit in numbers if unit})
        if len(units) > 1:
            self._doubt(f"is left as text, because it mixes the units {', '.join(units)}")
            return
        self.type = "INTEGER" if all(text.lstrip("-").isdigit() for text, _ in numbers) else "REAL"
        if units:
            self.notes.append("has 0.5 for 50%" if units == ["%"] else f"is in {units[0]}")
        bare = (text for text, unit in numbers if not unit and float(text))
        if units in (["%"], ["m"]) and any(bare):  # 5 may be 5% or 500%, and m may be millions
            self._doubt(f"has numbers both with and without {units[0]}")
        if _DATE_HEADING.search(self.name) and all(map(_SERIAL_DATE.fullmatch, self._first())):
            self.notes.append("may hold a spreadsheet's day numbers: read x as date(x + 2415018.5)")
        extras = set(b"".join(self._shapes).decode()) - {*"01-", mark}
        swaps = dict.fromkeys(extras, "") | {mark: "."}
        self._convert(lambda cell: found.text if (found := number(cell, mark)) else None, swaps)

    def _convert(self, read: _Read, swaps: dict[str, str]) -> None:
        """Rewrite the cells with `read`. One that it cannot read stays as it is, and is reported.

        Where swapping characters does the same to every shape, that is done, being far quicker.
        """

        def swapped(text: str) -> str:
            return reduce(lambda text, swap: text.replace(*swap), swaps.items(), text)

        def rewritten(cell: str) -> str:
            if (new := read(cell)) or MISSING.fullmatch(cell):
                return new or ""
            if len(self.strays) < 3:
                self.strays[cell] = None
            return cell

        def one_by_one(text: str) -> str:
            cells = text.split("\0")
            new = {cell: rewritten(cell) for cell in dict.fromkeys(cells)}
            return "\0".join(map(new.__getitem__, cells))

        shapes = [shape.decode() for shape in self._shapes]
        if marks := [shape for shape in shapes if shape and MISSING.fullmatch(shape)]:
            found = self._examples(lambda cell: cell and MISSING.fullmatch(cell), len(marks))
            self.notes.append(f"has NULL for {found}")
        is_simple = swaps and all(
            swapped(s) == (read(s) if s in self._valued else "") for s in shapes
        )
        self._rewrite(swapped if is_simple else one_by_one)
        if self.strays:
            self._doubt(f"also has cells of another kind, such as {_listed(self.strays)}")

    def _rewrite(self, change: Callable[[str], str]) -> None:
        for place, chunk in enumerate(self._chunks):
            self._chunks[place] = change(chunk.decode()).encode()

    def _doubt(self, note: str) -> None:
        self.notes.append(note)
        self.is_doubt = True

    @cached_property
    def _valued(self) -> dict[str, int]:
        """How often each shape occurs, but for those that stand for no value."""
        if len(self._shapes) > MAX_SHAPES:
            return {}
        shapes = ((shape.decode(), count) for shape, count in self._shapes.items())
        return {shape: count for shape, count in shapes if not MISSING.fullmatch(shape)}

    @cached_property
    def _dates(self) -> list[str]:
        return [shape for shape in self._valued if len(shape) < 50 and moment(shape)]

    @cached_property
    def _times(self) -> list[str]:
        short = (shape for shape in self._valued if len(shape) < 50)
        return [s for s in short if hours(s) is not None or (":" in s and time_of_day(s))]

    @cached_property
    def _numbers(self) -> dict[str, dict[str, tuple[str, str]]]:
        """By decimal mark, the shapes that are numbers, and how they read."""
        short = [shape for shape in self._valued if len(shape) < 50]
        return {mark: {s: n for s in short if (n := number(s, mark))} for mark in ".,"}

    @cached_property
    def _is_code(self) -> bool:
        """Whether reading it as numbers would lose zeros or digits, as from 007 or version 1.10."""
        if _CODE_HEADING.search(self.name) and not all(map(str.isdigit, self._valued)):
            return True
        if any(map(_LEADING_ZERO_OR_PLUS.fullmatch, self._valued)):
            return True
        has_fractions = any("." in shape and "+" not in shape for shape in self._valued)
        return any(map(_LONG_ID.fullmatch, self._valued)) and not has_fractions

    def _count(self, shapes: Iterable[str]) -> int:
        return sum(self._valued[shape] for shape in shapes)

    def _is_most(self, count: int) -> bool:
        return 2 * count > sum(self._valued.values())

    def _cells(self) -> Iterator[str]:
        """Each different cell, though it may come again from a later chunk."""
        for chunk in self._chunks:
            yield from dict.fromkeys(chunk.decode().split("\0"))

    def _first(self) -> Iterator[str]:
        return islice(filter(None, self._cells()), 100)

    def _examples(self, test: Callable[[str], object], count: int) -> str:
        return _listed(dict.fromkeys(islice(filter(test, self._cells()), count)))


def _split(chunk: bytes) -> list[str]:
    return chunk[1:-1].decode().split("\0")


def _hours_text(cell: str) -> str | None:
    return None if (found := hours(cell)) is None else repr(found)


def _listed(cells: Iterable[str]) -> str:
    return ", ".join(repr(shorten(cell, 40)) for cell in cells)


def settle(columns: Sequence[Column], told: Spelling, separator: str) -> None:
    """Choose the types of a table's columns. One that proves a spelling speaks for the others."""

    def agreed(votes: Iterable[bool | None]) -> bool | None:
        cast = set(votes) - {None}
        return cast.pop() if len(cast) == 1 else None

    shown = Spelling(
        agreed(column.spelling.day_first for column in columns),
        agreed(column.spelling.decimal_comma for column in columns),
    )
    for column in columns:
        column.settle(told, shown, separator)
