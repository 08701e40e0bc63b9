"""Which rows name a table's columns, judged by what stands under them."""

import re
from collections.abc import Callable, Sequence
from itertools import zip_longest

from gofer.reading.cells import MISSING, is_value, moment, number

IsHeading = Callable[[str], bool]

_PERIOD = re.compile(r"(19|20)\d\d(-?\d\d)?|1\d|0?\d")
_YEAR = re.compile(r"(19|20)\d\d年?")
_REMARK = re.compile(r"[(（\[].*[)）\]]", re.DOTALL)


def place(rows: list[list[str]], is_heading: IsHeading | None) -> int:
    """Pass over titles, which fill few columns, and then over wider lines that are no header."""
    filled = [_filled(cells) for cells in rows]
    widest = max(filled, key=len)
    # pandas leaves the first heading blank, even in a table of two columns.
    unnamed_first = widest - {min(widest)}
    at = next(
        n
        for n, columns in enumerate(filled)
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
    names_groups = len(set(cells)) < len(cells) or not _filled(under) <= _filled(row)
    # A corner that is blank, or merged with the one under it, leaves room for a lower row.
    has_corner = bool(under[0]) and row[0] == under[0] and row != under
    is_upper = is_detail or names_groups or has_corner
    return is_upper and _heads(under, data) and not (data and is_units(under, data[0]))


def _is_labelled(row: list[str]) -> bool:
    return row[0].startswith("# ") or any(cell.endswith((":", "：")) for cell in row)


def _heads(row: list[str], data: list[list[str]]) -> bool:
    """Whether a row is all words or a run of years, and some stand over numbers or dates."""
    years = {int(cell[:4]) for cell in row if _YEAR.fullmatch(cell)}
    is_run = len(years) > 1 and max(years) - min(years) < 2 * len(years)
    if any(is_value(cell) and not (is_run and _YEAR.fullmatch(cell)) for cell in row):
        return False
    words = {n for n in _filled(row) if not MISSING.fullmatch(row[n])}
    under = ((row[n], cells[n]) for cells in data for n in words if n < len(cells))
    return any(is_value(cell) and not (is_value(top) and _YEAR.match(cell)) for top, cell in under)


def starts_another(rows: list[list[str]], header: list[str], last: list[str]) -> bool:
    """Whether the rows after a blank line are a new table, and not more of one that has `last`."""
    at = next((n for n, cells in enumerate(rows[:4]) if len(_filled(cells)) > 1), None)
    if at is None:
        return False
    first, data = rows[at], rows[at + 1 : at + 6]
    if [*filter(None, tidied(first))] == [*filter(None, header)]:
        return at > 0  # under a title of its own, or else it is only the top of a page
    if not is_unlike(first, [last, *data]):
        return False
    is_reshaped = len(data) > 1 and all(_filled(cells) == _filled(first) for cells in data)
    is_reshaped &= _filled(first) != _filled(last) and _filled(first) != _filled(header)
    return _heads(first, data) or (is_reshaped and not any(map(is_value, first)))


def is_unlike(row: list[str], others: list[list[str]]) -> bool:
    """Whether none of its cells comes again in its column, as those of data often do."""
    return not any(a and a == b for cells in others for a, b in zip(row, cells, strict=False))


def has_amounts(row: list[str]) -> bool:
    """Whether most of a row is numbers that name no years or months, as in a row of data."""
    amounts = [cell for cell in row if number(cell) and not _PERIOD.fullmatch(cell)]
    return 2 * len(amounts) > len(_filled(row))


def tidied(header: list[str]) -> list[str]:
    return [" ".join(re.sub(r'^="(.*)"$', r"\1", heading).split()) for heading in header]


def is_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether the first row is like the next. Years, months and dates can be headings."""
    values = [cell for cell in row if is_value(cell)]
    if not below or not values or list(map(is_value, row)) != list(map(is_value, below[0])):
        return False
    if all(_PERIOD.fullmatch(cell) for cell in values):
        return len(values) == 1 and len(values[0]) < 4
    return [bool(moment(cell)) for cell in row] == [bool(moment(cell)) for cell in below[0]]


def is_units(row: list[str], below: list[str]) -> bool:
    """Whether a row has only remarks in brackets, or only short words, each over a number."""
    if all(_REMARK.fullmatch(cell) and not is_value(cell) for cell in row if cell):
        return not all(_REMARK.fullmatch(below[n]) for n in _filled(row) & _filled(below))
    over_values = all(n < len(below) and is_value(below[n]) for n in _filled(row))
    are_words = all(len(cell) < 12 and not is_value(cell) for cell in row)
    return over_values and are_words and _filled(row) < _filled(below)


def needs(header: list[str], above: list[str]) -> bool:
    """Whether the headings need the row above to tell them apart."""
    headings = [text for text, upper in zip_longest(header, above) if text or upper]
    unclear = not all(headings) or len(set(headings)) < len(headings)
    is_merged = any(upper and upper == text for upper, text in zip(above, header, strict=False))
    return (unclear or is_merged) and len(_filled(above)) > 1


def combined(above: list[str], header: list[str]) -> list[str]:
    """Put each group's name, which is written once, before the headings under it."""
    names, group = [], ""
    for upper, lower in zip_longest(above, header, fillvalue=""):
        group = upper or (group if lower else "")
        is_merged = f"{lower} ".startswith(f"{group} ")
        names.append(lower if is_merged else f"{group} {lower}".strip())
    return names


def _filled(cells: Sequence[str]) -> set[int]:
    return {n for n, cell in enumerate(cells) if cell}
