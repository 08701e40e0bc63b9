"""A table's rows of data, less its totals and the notes under it, and what to tell a reader."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise

from gofer.core.text import shorten
from gofer.reading import headers
from gofer.reading.cells import MISSING, is_value
from gofer.reading.columns import Column, Spelling, settle
from gofer.reading.tables import Table, listed
from gofer.reading.text import UnreadableFile
from gofer.reading.totals import LABEL_WORDS, SUMMARIES, find_totals, is_label, is_summary
from gofer.reading.workbooks import Row

MAX_COLUMNS = 1_999
"""SQLite's limit, less one for the line number."""

_MOST_TABLES = 50  # in one sheet or file, which is read from its top for each
_CHUNK_ROWS = 200  # more would outlive a young collection, and set the garbage collector to work
_FOOTER_ROWS = 20
_FOOTNOTE = re.compile(r"[*#※]|```|\D{1,20}(：|: |:$)|.{60}", re.DOTALL)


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
        self.next_table = 0
        """The line at which another starts, if one does."""
        if title := [line for line in table.title if not line.lower().startswith("sep=")]:
            self.notes.append(f"Around its header: {shorten(' / '.join(title), 200)}")
        if not any(table.header):
            self.doubts.append("It seems to have no header, so its first row is data")
        self._odd: list[Row] = []
        """The rows after a blank line that are unlike those before it."""
        self._read(self._without_footer(self._own_rows()))
        self._take_out_totals()
        self._check_layout()
        self._check_rows()

    def _read(self, chunks: Iterable[list[Row]]) -> None:
        """Keep the cells by column. Each chunk but the last has `_CHUNK_ROWS` rows."""
        every, lines = [Column(name) for name in self.table.columns], []
        for rows in filter(None, chunks):
            numbers, cells = zip(*rows, strict=True)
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

    def _own_rows(self) -> Iterator[Row]:
        """Give rows as wide as the header, less any repeats of it, up to the next table."""
        header, rows = self.table.header, iter(self.table)
        # Some programs leave a blank line after every row.
        steps = [b[0] - a[0] for a, b in pairwise(islice(self.table.all_rows(), 20))]
        step, width, previous, last, count = min(steps, default=1), len(header), 0, header, 0
        ahead: list[Row] = []
        repeats: list[Row] = []
        breaks, short, gaps = [], [], 0
        while row := ahead.pop(0) if ahead else next(rows, None):
            line, cells = row
            if is_apart := previous and line - previous > step and "\n" not in "".join(last):
                ahead += islice(rows, 9 - len(ahead))
                if headers.starts_another([cells, *(each for _, each in ahead)], header, last):
                    self.next_table = line
                    break
                if ahead and _filled(cells) == 1 and 2 * _filled(ahead[0][1]) > width > 1:
                    breaks.append(row)  # a title
                elif cells != header:
                    is_tail = not gaps and len(ahead) < 2 < count  # such as a target
                    if is_tail or _is_like_a_header(row, [(previous, last), *ahead]):
                        self._odd.append(row)
                gaps += 1
            if len(cells) != width:
                if 1 < len(cells) < width:
                    short.append(line)
                row = line, (cells := self._fitted(row))
            if cells != header or width == 1:
                count += 1
                yield row
            else:
                (breaks if is_apart or _filled(last) == 1 else repeats).append(row)
            previous, last = row
        if repeats:
            self.notes.append(f"Repeats of its header are left out: {listed(repeats[:1])}")
        if breaks:
            self.doubts.append(f"It may be more than one table. See {listed(breaks)}")
        if 0 < 2 * len(short) < count:
            lines = shorten(", ".join(map(str, short)), 40)
            self.doubts.append(f"Lines that lack cells may have some in the wrong column: {lines}")

    def _fitted(self, row: Row) -> list[str]:
        (line, cells), width = row, len(self.table.header)
        if any(cells[width:]):
            raise UnreadableFile(
                self.table.source,
                f"line {line} has more cells than the header. "
                f"Put quotes around any cell that holds {self.table.separator!r}",
            )
        return cells[:width] + [""] * (width - len(cells))

    def _without_footer(self, rows: Iterator[Row]) -> Iterator[list[Row]]:
        """Give chunks, less the notes under the table, which have more blanks than any row near."""
        held = list(islice(rows, _CHUNK_ROWS))
        while len(held := held + list(islice(rows, _CHUNK_ROWS))) == 2 * _CHUNK_ROWS:
            yield held[:_CHUNK_ROWS]
            del held[:_CHUNK_ROWS]
        start = next(
            (n for n in range(max(len(held) - _FOOTER_ROWS, 1), len(held)) if _is_footer(held, n)),
            len(held),
        )
        if footer := held[start:]:
            is_sure = all(_is_remark(cell) for _, cells in footer for cell in cells if cell)
            said = self.notes if is_sure else self.doubts
            said.append(f"Rows that look like notes under it are left out: {listed(footer)}")
        yield from _chunked(iter(held[:start]))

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
            self._read(_chunked(row for place, row in enumerate(rows) if place not in aside))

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
                rows = [row for row in near if _is_like_a_header(row, near)]
                if rows and (strayed[1:] or not all(rows[0][1])):
                    self.doubts.append(f"A second header may be among its rows: {listed(rows)}")
                break

    def _check_rows(self) -> None:
        """Tell of rows that stand out, and of names that may hold for the rows under them."""
        odd = [row for row in self._odd if any(row[0] in lines for lines in self.lines)]
        if odd:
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


def _is_footer(rows: list[Row], start: int) -> bool:
    line, cells = rows[start]
    fewest = min(each.count("") for _, each in rows[start:])
    if 2 * fewest < len(cells):
        return False
    place, first = next((n, cell) for n, cell in enumerate(cells) if cell)
    above = [each for _, each in rows[max(start - 50, 0) : start] if not any(map(is_label, each))]
    if is_value(first) or is_label(first) or _shape(first) in {_shape(e[place]) for e in above}:
        return False
    is_marked = bool(_FOOTNOTE.match(first))
    is_sparser = fewest > max((each.count("") for each in above), default=fewest)
    if not any(map(is_value, chain.from_iterable(above))):  # where all is text, little stands out
        return is_sparser and is_marked and len(cells) > 2
    is_apart = line > rows[start - 1][0] + 1 or all(is_value(each[place]) for each in above)
    is_lone = fewest == len(cells) - 1
    return (is_sparser and (is_apart or is_marked)) or (is_lone and is_apart and is_marked)


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _is_remark(cell: str) -> bool:
    return bool(_FOOTNOTE.match(cell)) or len(cell.encode()) > 25


def _is_like_a_header(row: Row, near: list[Row]) -> bool:
    words = [cell for cell in row[1] if not MISSING.fullmatch(cell)]
    is_words = len(set(words)) == len(words) > 1 and not any(map(is_value, words))
    return is_words and headers.is_unlike(row[1], [cells for n, cells in near if n != row[0]])


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "1", cell)
