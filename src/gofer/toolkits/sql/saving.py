"""A query's rows as a CSV file or a workbook, in which text stays text."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain
from math import isfinite
from pathlib import Path
from typing import Any

from gofer.core.errors import ToolException
from gofer.core.text import as_text
from gofer.extras import needs_extra
from gofer.reading.tables import csv_line
from gofer.toolkits.sql.describe import saved_value

MAX_SAVED_BYTES = 1_000_000_000

_DIGITS = 15  # a spreadsheet keeps no more of a number


def write(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> int:
    """Go by the path's suffix, and give the number of rows."""
    lines = chain([header], ([*map(saved_value, row)] for row in rows))
    return (_workbook if path.suffix.lower() == ".xlsx" else _csv)(path, lines) - 1


def _csv(path: Path, rows: Iterable[Sequence[object]]) -> int:
    count = size = 0
    # Without the byte order mark, Excel garbles UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        for row in rows:
            count, size = count + 1, size + file.write(csv_line(row))
            _check_size(size)
    return count


def _workbook(path: Path, rows: Iterable[Sequence[object]]) -> int:
    with needs_extra("sql"):
        import xlsxwriter

    count = size = 0
    options = {"constant_memory": True, "tmpdir": path.parent}
    with path.open("wb") as file, xlsxwriter.Workbook(file, options) as book:
        # With no time in it, a call that is repeated after a crash finds its own file.
        book.set_properties({"created": datetime(2000, 1, 1)})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for row in rows:
            for place, value in enumerate(row):
                if value is not None and _write_cell(sheet, count, place, value):
                    raise ToolException(
                        "Error: a sheet holds 1,048,576 rows, and a cell 32,767 characters. "
                        "Save this result as .csv."
                    )
            count, size = count + 1, size + sum(len(str(value)) for value in row)
            _check_size(size)
    return count


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> Any:
    """Give 0 if it fits. The sheet's own `write` would make formulas and links of text."""
    if isinstance(value, bool):
        return sheet.write_boolean(row, column, value)
    is_number = isinstance(value, int | float | Decimal) and isfinite(value)
    if is_number and (isinstance(value, float) or abs(value) < 10**_DIGITS):
        return sheet.write_number(row, column, float(value))
    text = (value if isinstance(value, str) else as_text(value)).encode(errors="replace").decode()
    if text.startswith("<r>") and text.endswith("</r>"):  # which it would take for its own XML
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    return sheet.write_string(row, column, text)


def _check_size(size: int) -> None:
    if size > MAX_SAVED_BYTES:
        raise ToolException(f"Error: the result is over {MAX_SAVED_BYTES:,} bytes.")
