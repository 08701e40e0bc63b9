"""The cells of a workbook's sheets, as text."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree import ElementTree

from gofer.reading.text import Refused

Row = tuple[int, list[str]]
"""A row's line in its file or sheet, from 1, and its cells without the spaces around them."""

_STYLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*? s="(\d+)"')
_FILLED_CELL = re.compile(rb'[<:]c [^>]*?r="([A-Z]+)(\d+)"[^>/]*>(?!</)')
_SCANNED_BYTES = 1_000_000
_SMALL_GRID = 5_000_000
_MOST_BLANKS_PER_CELL = 20

_Padded = tuple[int, int, int]
"""A cell's row and column, from 0, and how many digits it shows."""


def read_sheets(data: bytes) -> Iterator[tuple[str, list[Row]]]:
    """Give the name of each visible sheet, and its rows that are not blank."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
        xml_of, digits = _parts(data)
        for about in workbook.sheets_metadata:
            if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
                xml = xml_of(about.name)
                _check_spread(about.name, xml)
                padded = _zero_padded(xml, digits) if digits else []
                yield about.name, list(_sheet_rows(workbook.get_sheet_by_name(about.name), padded))


def _sheet_rows(sheet: Any, padded: list[_Padded]) -> Iterator[Row]:
    if sheet.start is None:
        return
    grid, (top, left) = sheet.to_python(), sheet.start
    for row, column, digits in padded:
        if 0 <= row - top < len(grid) and 0 <= column - left < len(grid[0]):
            value = grid[row - top][column - left]
            if isinstance(value, int | float):
                grid[row - top][column - left] = _cell_text(value).zfill(digits)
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
    if not isinstance(value, float):
        return str(value).strip()
    if value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return f"{value:.15g}"  # the digits that a spreadsheet shows


def _parts(data: bytes) -> tuple[Callable[[str], bytes], dict[int, int]]:
    """Of an .xlsx, give each sheet's XML by name, and the styles that pad to so many digits."""
    if not zipfile.is_zipfile(file := io.BytesIO(data)):
        return lambda name: b"", {}
    archive = zipfile.ZipFile(file)

    def read(part: str) -> bytes:
        path = "xl/" + part.removeprefix("/").removeprefix("xl/")
        return archive.read(path) if path in archive.namelist() else b""

    def find(part: str, path: str) -> list[dict[str, str]]:
        found = ElementTree.fromstring(read(part) or b"<none/>").iterfind(path)
        return [{k.rpartition("}")[2]: v for k, v in each.items()} for each in found]

    codes = {f["numFmtId"]: f["formatCode"] for f in find("styles.xml", "{*}numFmts/*")}
    styles = (codes.get(xf.get("numFmtId", ""), "") for xf in find("styles.xml", "{*}cellXfs/*"))
    digits = {n: len(code) for n, code in enumerate(styles) if re.fullmatch("00+", code)}
    links = {link["Id"]: link["Target"] for link in find("_rels/workbook.xml.rels", "*")}
    parts = {sheet["name"]: links[sheet["id"]] for sheet in find("workbook.xml", "{*}sheets/*")}
    return lambda name: read(parts.get(name, "")), digits


def _check_spread(name: str, xml: bytes) -> None:
    """Calamine takes memory for every blank between a sheet's cells, and aborts without it."""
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


def _zero_padded(xml: bytes, digits: dict[int, int]) -> list[_Padded]:
    """Find the cells that hold 123 and show 00123. Calamine tells no formats."""
    return [
        (int(row) - 1, _column_number(letters), digits[int(style)])
        for letters, row, style in _STYLED_CELL.findall(xml)
        if int(style) in digits
    ]


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1
