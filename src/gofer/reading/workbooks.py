"""The cells of a workbook's sheets, as text."""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple
from xml.etree import ElementTree

from gofer.reading.text import Refused

Row = tuple[int, list[str]]
"""A row's line in its file or sheet, from 1, and its cells without the spaces around them."""

_STYLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*? s="(\d+)"')
_FILLED_CELL = re.compile(rb'[<:]c [^>]*?r="([A-Z]+)(\d+)"[^>/]*>(?!</)')
_PLACE = re.compile(rb"([A-Z]+)(\d+)")
_UNIT = re.compile(r'"([^"]*)"|\[\$([^]-]*)[^]]*]|\\?([$€£¥￥])')
_PLAIN_NUMBER = re.compile(r"General|[0#]+(,[0#]{3})?(\.[0#]+)?")  # not in thousands, as `0,` is
# What calamine passes over in silence. Each is looked for only in a sheet that has its clue.
_UNSEEN = {
    "Hidden or filtered rows are included": (b' hidden="', rb'row r="(\d+)"[^>]* hidden="[1t]'),
    "Formulas that failed are NULL": (b' t="e"', rb'c r="(\w+)"[^>]* t="e"'),
    "Formulas that no spreadsheet program has calculated are NULL": (
        b"</f>",
        rb'c r="(\w+)"(?![^>]* t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>',
    ),
}
_SCANNED_BYTES = 1_000_000
_SMALL_GRID = 5_000_000
_MOST_BLANKS_PER_CELL = 20

_Show = Callable[[float], str]


class Marked(NamedTuple):
    """A range that its sheet marks as a table."""

    lines: range
    """Of its header and data, without its row of totals."""
    columns: slice


class Sheet(NamedTuple):
    name: str
    rows: list[Row]
    """Those that are not blank."""
    marked: list[Marked]
    doubts: list[str]


def read_workbook(data: bytes, as_shown: bool = False) -> tuple[Iterator[Sheet], int]:
    """Give the visible sheets, and the number of hidden ones. `as_shown` keeps numbers' units."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    except CalamineError:
        if not data.startswith(b"PK"):
            raise
        workbook = CalamineWorkbook.from_filelike(_repacked(data))
    parts = _Parts(data)
    shows = {
        style: show
        for style, code in enumerate(parts.number_formats())
        if (show := _show(code, as_shown))
    }

    def read(name: str) -> Sheet:
        xml = parts.read(parts.sheets.get(name, ""))
        _check_spread(name, xml)
        sheet = workbook.get_sheet_by_name(name)
        if sheet.start is None:
            return Sheet(name, [], [], [])
        rows = list(_sheet_rows(sheet, xml, shows))
        return Sheet(name, rows, list(parts.marked(name, sheet.start[1])), _unseen(xml))

    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    visible = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    return map(read, visible), len(sheets) - len(visible)


def _repacked(data: bytes) -> io.BytesIO:
    """Calamine is stricter than Excel about an archive's own records, such as its parts' times."""
    with (
        zipfile.ZipFile(io.BytesIO(data)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name))
    file.seek(0)
    return file


def _sheet_rows(sheet: Any, xml: bytes, shows: dict[int, _Show]) -> Iterator[Row]:
    grid, (top, left) = sheet.to_python(), sheet.start
    for letters, line, style in _STYLED_CELL.findall(xml) if shows else ():
        if show := shows.get(int(style)):
            row, place = int(line) - 1 - top, _column_number(letters) - left
            is_inside = 0 <= row < len(grid) and 0 <= place < len(grid[0])
            if is_inside and isinstance(grid[row][place], int | float):
                grid[row][place] = show(grid[row][place])
    # A cell merged downwards belongs to each of its rows. An amount must count only once.
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        cells, place = grid[max(first - top, 0) : max(last - top + 1, 0)], column - left
        if first >= top and cells and 0 <= place < len(cells[0]):
            value = cells[0][place]
            for lower in cells[1:] if place == 0 or not isinstance(value, int | float) else ():
                lower[place] = value
    for line, values in enumerate(grid, top + 1):
        if any(texts := list(map(_cell_text, values))):
            yield line, texts


def _cell_text(value: object) -> str:
    if type(value) is str:
        return value.strip()
    if not isinstance(value, float):
        return _duration_text(value) if isinstance(value, timedelta) else str(value)
    if value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return f"{value:.15g}"  # the digits that a spreadsheet shows


def _duration_text(value: timedelta) -> str:
    """Write it so that nobody takes it for a time of day."""
    minutes, seconds = divmod(round(abs(value.total_seconds()), 3), 60)
    text = f"{minutes // 60:.0f}h {minutes % 60:.0f}m" + (f" {seconds:g}s" if seconds else "")
    return f"-{text}" if value.days < 0 else text


def _show(code: str, as_shown: bool) -> _Show | None:
    """Follow the formats that change what a number says, as 123 shown as 00123."""
    if re.fullmatch("00+", code):
        return lambda value: _cell_text(value).zfill(len(code))
    if as_shown and re.search("[0#] ?%", code):
        return lambda value: f"{_cell_text(value * 100.0)}%"
    positive = re.sub("[_*].", "", code.partition(";")[0])  # less its padding
    if as_shown and _PLAIN_NUMBER.fullmatch(_UNIT.sub(" ", positive).strip("\\ ")):
        unit = "".join(map("".join, _UNIT.findall(positive))).strip()
        return (lambda value: f"{_cell_text(value)} {unit}") if unit else None
    return None


class _Parts:
    """The XML of an .xlsx, for what calamine does not tell. Other formats have no parts."""

    def __init__(self, data: bytes) -> None:
        file = io.BytesIO(data)
        self._archive = zipfile.ZipFile(file) if data.startswith(b"PK") else None
        self._names = set(self._archive.namelist() if self._archive else ())
        self._book = "workbook.xml" if "workbook.xml" in self._names else "xl/workbook.xml"
        links = self._links(self._book, "worksheet")
        listed = self._find(self._book, "{*}sheets/*")
        self.sheets = {sheet["name"]: links.get(sheet.get("id", ""), "") for sheet in listed}

    def read(self, part: str) -> bytes:
        return self._archive.read(part) if self._archive and part in self._names else b""

    def number_formats(self) -> list[str]:
        """By the number of their style."""
        part = posixpath.join(posixpath.dirname(self._book), "styles.xml")
        codes = {"9": "0%", "10": "0.00%"}  # of those that are built in
        codes |= {each["numFmtId"]: each["formatCode"] for each in self._find(part, "{*}numFmts/*")}
        return [codes.get(xf.get("numFmtId", ""), "") for xf in self._find(part, "{*}cellXfs/*")]

    def marked(self, sheet: str, left: int) -> Iterator[Marked]:
        for part in self._links(self.sheets.get(sheet, ""), "table").values():
            for table in self._find(part, "."):
                corners = _PLACE.findall(table.get("ref", "").encode())
                if len(corners) == 2 and table.get("headerRowCount") != "0":
                    (first, top), (last, bottom) = corners
                    lines = range(int(top), int(bottom) + 1 - int(table.get("totalsRowCount", 0)))
                    start, stop = _column_number(first) - left, _column_number(last) - left + 1
                    yield Marked(lines, slice(max(start, 0), max(stop, 0)))

    def _links(self, part: str, kind: str) -> dict[str, str]:
        folder, name = posixpath.split(part)
        return {
            link["Id"]: posixpath.normpath(posixpath.join(folder, link["Target"])).lstrip("/")
            for link in self._find(posixpath.join(folder, "_rels", f"{name}.rels"), "*")
            if link.get("Type", kind).endswith(kind)
        }

    def _find(self, part: str, path: str) -> list[dict[str, str]]:
        found = ElementTree.fromstring(self.read(part) or b"<none/>").iterfind(path)
        return [{k.rpartition("}")[2]: v for k, v in each.items()} for each in found]


def _unseen(xml: bytes) -> list[str]:
    return [
        f"{what}: {b', '.join(found[:5]).decode()}{' and more' if found[5:] else ''}"
        for what, (clue, pattern) in _UNSEEN.items()
        if clue in xml and (found := re.findall(pattern, xml))
    ]


def _check_spread(name: str, xml: bytes) -> None:
    """Calamine takes memory for every blank between a sheet's cells, and aborts without it."""
    if last := _PLACE.match(xml, xml.rfind(b' r="') + 4):  # spares most sheets a look at each cell
        width = next((26**n for n in (1, 2) if not re.search(b' r="' + b"[A-Z]" * (n + 1), xml)), 0)
        allowed = max(_SMALL_GRID, _MOST_BLANKS_PER_CELL * xml.count(b"</c>"))
        if 0 < width * int(last[2]) <= allowed:
            return
    count, letters, rows = 0, set(), set()
    for start in range(0, len(xml), _SCANNED_BYTES):
        # The pieces overlap, so that no cell is lost between two.
        if cells := _FILLED_CELL.findall(xml, start, start + _SCANNED_BYTES + 200):
            count += len(cells)
            letters |= {column for column, _ in cells}
            rows |= {int(cells[0][1]), int(cells[-1][1])}
    if count:
        left, right = min(letters, key=_column_number), max(letters, key=_column_number)
        grid = (_column_number(right) - _column_number(left) + 1) * (max(rows) - min(rows) + 1)
        if grid > max(_SMALL_GRID, _MOST_BLANKS_PER_CELL * count):
            raise Refused(
                f"its sheet {name} is nearly empty, but reaches to column {right.decode()} and "
                f"row {max(rows)}. Delete the stray cells there, which may hold only a space"
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1
