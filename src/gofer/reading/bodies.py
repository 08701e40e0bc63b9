"""A table's data by column, less its totals, and what to tell a reader of it."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise

from gofer.core.text import shorten
from gofer.reading.columns import Column, Spelling, settle
from gofer.reading.extent import Extent, is_like_a_header
from gofer.reading.tables import Table, listed
from gofer.reading.text import UnreadableFile
from gofer.reading.totals import LABEL_WORDS, SUMMARIES, find_totals, is_label, is_summary
from gofer.reading.workbooks import Row

MAX_COLUMNS = 1_999
"""SQLite's limit, less one for the line number."""

_MOST_TABLES = 50  # in one sheet or file, which is read from its top for each
_CHUNK_ROWS = 200  # more would outlive a young collection, and set the garbage collector to work


def bodies(table: Table, spelling: Spelling) -> Iterator["Body"]:
    """Read a table, and any others that stand under it."""
    for _ in range(_MOST_TABLES):
        yield (body := Body(table, spelling))
        if not body.next_table:
            return
        table = table.from_line(body.next_table)
    body.doubts.append(f"More tables, from line {body.next_table}, are left out")


class Body:
    def __init__(self, table: Table, spelling: Spelling) -> None:
        if len(table.header) > MAX_COLUMNS:
            raise UnreadableFile(table.source, f"it has over {MAX_COLUMNS:,} columns")
        self.table, self._spelling = table, spelling
        self.notes, self.doubts = [*table.notes], [*table.doubts]
        if title := [line for line in table.title if not line.lower().startswith("sep=")]:
            self.notes.append(f"Around its header: {shorten(' / '.join(title), 200)}")
        if not any(table.header):
            self.doubts.append("It seems to have no header, so its first row is data")
        self._read(extent := Extent(table))
        self.next_table = extent.next_table
        self.notes += extent.notes
        self.doubts += extent.doubts
        self._take_out_totals()
        self._check_layout()
        self._check_rows(extent.odd)

    def _read(self, rows: Iterable[Row]) -> None:
        """Keep the cells by column. Each chunk but the last has `_CHUNK_ROWS` rows."""
        every, lines = [Column(name) for name in self.table.columns], []
        for chunk in _chunked(iter(rows)):
            numbers, cells = zip(*chunk, strict=True)
            lines.append(array("q", numbers))
            for column, own in zip(every, zip(*cells, strict=True), strict=True):
                column.add(own)
        self._every, self.lines = every, lines
        self._chunks: dict[int, list[Row]] = {}
        named = zip(every, self.table.header, strict=True)
        self.columns = [column for column, heading in named if heading or not column.is_empty]
        settle(self.columns, self._spelling, self.table.separator)

    def _chunk(self, place: int) -> list[Row]:
        if place not in self._chunks:
            cells = zip(*(column.written(place) for column in self._every), strict=True)
            self._chunks = {place: list(zip(self.lines[place], map(list, cells), strict=True))}
        return self._chunks[place]

    def _row(self, place: int) -> Row:
        return self._chunk(place // _CHUNK_ROWS)[place % _CHUNK_ROWS]

    def _take_out_totals(self) -> None:
        amounts = [c.amounts() for c in self.columns if c.type in ("INTEGER", "REAL")]
        if not amounts:
            return
        worded = [(n, c) for n, c in enumerate(self._every) if c.type == "TEXT" or c.strays]
        labelled = {place for _, c in worded for place in _places(c, LABEL_WORDS, is_label)}
        sure, unsure = find_totals(
            amounts, labelled, lambda place: [self._row(place)[1][n] for n, _ in worded]
        )
        if unsure:
            self.doubts.append(f"These rows may be totals of others: {self._listed(unsure)}")
        named = _places(worded[0][1], SUMMARIES, is_summary) if worded else []
        if named := sorted({*named} - {*sure, *unsure}):
            self.doubts.append(f"These rows may be summaries, and no data: {self._listed(named)}")
        if sure:
            self.notes.append(f"Rows of totals are left out: {self._listed(sure)}")
            # A total's label or its rounding may have swayed a column's type, so judge them again.
            rows = chain.from_iterable(map(self._chunk, range(len(self.lines))))
            aside = set(sure)
            self._read(row for place, row in enumerate(rows) if place not in aside)

    def _check_layout(self) -> None:
        """Tell of other tables that no blank line sets apart."""
        ends = [cells for _, cells in self._chunk(len(self.lines) - 1)[-2:]] if self.lines else []
        for n, (before, column) in enumerate(pairwise(self._every), 1):
            if before in self.columns or column is self.columns[0] or column.is_empty:
                continue
            is_longer = any(any(end[n:]) and not any(end[:n]) for end in ends)
            if column.type == "TEXT" or is_longer or not any(any(end[n:]) for end in ends):
                self.doubts.append(f"A second table may stand beside it, from {column.name} on")
                break
        strayed = [column for column in self.columns if column.strays]
        for chunk in range(len(self.lines)) if strayed else ():
            if not strayed[0].strays.keys().isdisjoint(strayed[0].written(chunk)):
                near = self._chunk(chunk)
                rows = [row for row in near if is_like_a_header(row, near)]
                if rows and (strayed[1:] or not all(rows[0][1])):
                    self.doubts.append(f"A second header may be among its rows: {listed(rows)}")
                break

    def _check_rows(self, odd: list[Row]) -> None:
        """Tell of rows that stand out, and of names that may hold for the rows under them."""
        if odd := [row for row in odd if any(row[0] in lines for lines in self.lines)]:
            self.doubts.append(f"After a blank line, another table may start: {listed(odd)}")
        if len(self.columns) < 2 or not self.lines or self._every[0].type != "TEXT":
            return
        top = self._chunk(0)
        # In two columns, a name that lacks its amount looks the same, but is seldom the first.
        lone = [row for row, under in pairwise(top) if _is_lone(row[1]) and not _is_lone(under[1])]
        has_amounts = any(column.type != "TEXT" for column in self.columns)
        if lone and has_amounts and (len(self.columns) > 2 or lone[0] is top[0]):
            self.doubts.append(f"These rows may only name a section: {listed(lone)}")
        names = [cells[0] for _, cells in top if cells[0]]
        if not top[0][1][0] and self.table.header[0] and not all(self.table.header[:-1]):
            self.doubts.append(f"A second header may be among its rows: {listed(top[:1])}")
        elif top[0][1][0] and 1 < len(set(names)) == len(names) <= 2 * len(top) / 3:
            self.doubts.append(f"A blank in {self._every[0].name} may stand for the name above it")

    def _listed(self, places: list[int]) -> str:
        return listed([self._row(place) for place in places[:5]], len(places))


def _places(column: Column, words: Iterable[str], fits: Callable[[str], bool]) -> list[int]:
    """Find the cells that fit, each of which has one of the words."""
    return [
        chunk * _CHUNK_ROWS + place
        for chunk in column.chunks_with(words)
        for place, cell in enumerate(column.written(chunk))
        if fits(cell)
    ]


def _is_lone(cells: list[str]) -> bool:
    return not any(cells[1:])


def _chunked(rows: Iterator[Row]) -> Iterator[list[Row]]:
    return iter(lambda: list(islice(rows, _CHUNK_ROWS)), [])
