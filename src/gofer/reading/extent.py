"""Which of the rows under a header are that table's own."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

from gofer.core.text import shorten
from gofer.reading import headers
from gofer.reading.cells import MISSING, is_value
from gofer.reading.tables import Table, listed
from gofer.reading.text import UnreadableFile
from gofer.reading.totals import is_label
from gofer.reading.workbooks import Row

_HELD_ROWS = 100
_FOOTER_ROWS = 20
_FOOTNOTE = re.compile(r"[*#※]|```|\D{1,20}(：|: |:$)|.{60}", re.DOTALL)


class Extent:
    """Iterate over it once, for the rows. That fills its attributes."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self.next_table = 0
        """The line at which another starts, if one does."""
        self.odd: list[Row] = []
        """The rows after a blank line that are unlike those before it."""

    def __iter__(self) -> Iterator[Row]:
        return chain.from_iterable(self._without_footer(self._own_rows()))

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
                    if is_tail or is_like_a_header(row, [(previous, last), *ahead]):
                        self.odd.append(row)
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

    def _without_footer(self, rows: Iterator[Row]) -> Iterator[Iterable[Row]]:
        """Leave out the notes under the table, which have more blanks than any row near."""
        held = list(islice(rows, _HELD_ROWS))
        while len(held := held + list(islice(rows, _HELD_ROWS))) == 2 * _HELD_ROWS:
            yield held[:_HELD_ROWS]
            del held[:_HELD_ROWS]
        start = next(
            (n for n in range(max(len(held) - _FOOTER_ROWS, 1), len(held)) if _is_footer(held, n)),
            len(held),
        )
        if footer := held[start:]:
            is_sure = all(_is_remark(cell) for _, cells in footer for cell in cells if cell)
            said = self.notes if is_sure else self.doubts
            said.append(f"Rows that look like notes under it are left out: {listed(footer)}")
        yield held[:start]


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


def is_like_a_header(row: Row, near: list[Row]) -> bool:
    words = [cell for cell in row[1] if not MISSING.fullmatch(cell)]
    is_words = len(set(words)) == len(words) > 1 and not any(map(is_value, words))
    return is_words and headers.is_unlike(row[1], [cells for n, cells in near if n != row[0]])


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "1", cell)
