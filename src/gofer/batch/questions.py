"""A batch's questions, from a table, JSON Lines or a program's own rows."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from hashlib import sha256
from itertools import zip_longest
from pathlib import Path
from typing import Any

from gofer.core.errors import UsageError
from gofer.reading import decode, formats
from gofer.reading.tables import Table, read_tables

COLUMNS = ("question", "input", "prompt", "query", "问题")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")

_Record = tuple[str, dict[str, Any], str]
"""Where a row is, its cells, and what is wrong with it."""


@dataclass(frozen=True, kw_only=True)
class Row:
    number: int
    """Its place among the rows, from 1. The header and empty rows do not count."""
    place: str
    """Such as "Line 3 of questions.csv"."""
    cells: dict[str, Any]
    question: str
    problem: str = ""
    """Why it cannot be asked, if it cannot."""

    @property
    def arguments(self) -> dict[str, Any]:
        """Those of `new_run`. A column named context counts only if it holds a JSON object."""
        context = from_json(self.cells.get("context"))
        return {"question": self.question, "context": context if type(context) is dict else None}

    @property
    def digest(self) -> str:
        """Of what must not change once the row has been asked."""
        arguments = self.arguments
        return digest(self.question if arguments["context"] is None else arguments)


@dataclass(frozen=True)
class Questions:
    """The file is read once, so a batch is not upset if it is saved again meanwhile."""

    source: Path | Sequence[Mapping[str, Any] | str]
    column: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    check: Callable[[str], object] | None = field(default=None, kw_only=True)
    """Raises `UsageError` for a question that the agent would refuse."""

    def __str__(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else "the list"

    def __iter__(self) -> Iterator[Row]:
        for number, (place, cells, problem) in enumerate(self._records(), 1):
            names = [name for name in cells if self.is_question(name)]
            problem = problem or self._problem(names, cells)
            question = "" if problem else str(cells[names[0]]).strip()
            problem = f"{place} {problem}." if problem else self._refusal(place, question)
            yield Row(number=number, place=place, cells=cells, question=question, problem=problem)

    def are_in(self, path: Path) -> bool:
        return isinstance(self.source, Path) and path.exists() and path.samefile(self.source)

    def is_question(self, name: str) -> bool:
        wanted = COLUMNS if self.column is None else [self.column.strip().casefold()]
        return name.strip().casefold() in wanted

    def _problem(self, names: list[str], cells: dict[str, Any]) -> str:
        if len(names) > 1:
            return f"has both {names[0]} and {names[1]}. Choose one with --column"
        if not names:
            return f"has no {self._wanted}"
        if isinstance(question := cells[names[0]], dict | list):
            return f"has a {names[0]} that is not text"
        return f"has an empty {names[0]}" if question is None or not str(question).strip() else ""

    def _refusal(self, place: str, question: str) -> str:
        try:
            if self.check:
                self.check(question)
        except UsageError as error:
            return f"{place}: {error}"
        return ""

    @property
    def _wanted(self) -> str:
        if self.column is not None:
            return f"column named {self.column}"
        return f"column named {' or '.join(COLUMNS)}. Name another with --column"

    @cached_property
    def _records(self) -> Callable[[], Iterator[_Record]]:
        path = self.source
        if not isinstance(path, Path):
            return partial(self._items, path, "the list")
        if path.suffix.lower() not in JSON_SUFFIXES:
            return partial(_table_records, self._table(path))
        with formats.reading(str(path)):
            text = decode(formats.read_bytes(path), str(path), encoding=self.encoding).text
        if not (text := text.removeprefix("\ufeff")).lstrip().startswith("["):
            return partial(self._json_lines, text, path.name)
        try:
            return partial(self._items, json.loads(text), path.name)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not a whole JSON array: {error}.") from None

    def _table(self, path: Path) -> Table:
        tables = read_tables(path, self.encoding, self.is_question)
        if self.sheet is not None:
            names = ", ".join(table.name for table in tables)
            if not (tables := [t for t in tables if t.name.casefold() == self.sheet.casefold()]):
                raise UsageError(f"{path} has no sheet named {self.sheet}. It has: {names}.")
        fitting = [table for table in tables if any(map(self.is_question, table.header))]
        if len(fitting) > 1:
            names = ", ".join(table.name for table in fitting)
            raise UsageError(f"{path} has questions in the sheets {names}. Name one with --sheet.")
        if not fitting:
            found = ", ".join(tables[0].header)[:100] if tables else ""
            raise UsageError(f"{path} has no {self._wanted}. Its header is {found!r}.")
        return fitting[0]

    def _json_lines(self, text: str, name: str) -> Iterator[_Record]:
        for line, found in enumerate(re.finditer(r"([^\r\n]*)(?:\r\n?|\n|$)", text), 1):
            place = f"Line {line} of {name}"
            if not (written := found[1].removeprefix("\ufeff").strip()):
                continue
            try:
                yield self._record(place, json.loads(written))
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "too large")
                yield place, {}, f"is not JSON ({cause}). Write one whole object on each line"

    def _items(self, items: Iterable[object], name: str) -> Iterator[_Record]:
        return (self._record(f"Item {n} of {name}", item) for n, item in enumerate(items, 1))

    def _record(self, place: str, value: object) -> _Record:
        if isinstance(value, str):
            return place, {self.column or COLUMNS[0]: value}, ""
        if isinstance(value, Mapping):
            return place, dict(value), ""
        return place, {}, "is not an object or a string"


def digest(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def from_json(cell: Any) -> Any:
    """A table's cell holds a list or an object as JSON."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def _table_records(table: Table) -> Iterator[_Record]:
    names = table.columns
    for line, cells in table:
        spills = any(cells[len(names) :])
        problem = f"has more cells than the header. Quote any that holds {table.separator!r}"
        named = zip_longest(names, table.header, cells[: len(names)], fillvalue="")
        kept = {name: cell for name, heading, cell in named if heading or cell}
        yield f"Line {line} of {table.source}", kept, problem if spills else ""
