"""The rows that add up other rows, which a sum would count twice.

Arithmetic finds them. Small numbers also add up by chance, so a row is surely a total only if many
digits agree, or if it has no name of its own, or one such as Total.
"""

import re
from array import array
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, compress, product
from math import isclose
from typing import NamedTuple

LABEL_WORDS = ("total", "sum", "gesamt", "average", "计", "計", "总", "平均")
"""Each label holds one of these."""
SUMMARIES = (
    "median", "mean", "minimum", "maximum", "std dev", "target", "overall", "world",
    "carried forward", "brought forward", "of which",
    "中位数", "均值", "最高", "最低", "最大值", "最小值", "标准差", "目标", "全国", "其中",
    "subtotal", "小计", "合计",
)  # fmt: skip
"""The names of rows that are no data, and that no sum gives away."""

_WORD = (
    r"(?:grand |sub-? ?)?totals?|sum|summe|gesamt|average|[合总小共總] *[计計]|汇总|总和|平均值?"
)
_BARE_LABEL = re.compile(rf"(?i)(?:{_WORD}) ?[:：]?")
_LABEL = re.compile(rf"(?i)(?<![a-z])(?:{_WORD})(?![a-z])")
_SUMMARY = re.compile(
    rf"(?i)({'|'.join(SUMMARIES)}) ?([:：(（].*)?|of which .+|.+(subtotal|[小合]计)"
)
_HEAD_ROWS = 1_000
_TAIL_ROWS = 10
_SHORT_ROWS = 100
_GROUPS = 8

# The parts of a published total are often rounded.
_is_near = partial(isclose, rel_tol=1e-4)
_is_roughly = partial(isclose, rel_tol=1e-3)


class Totals(NamedTuple):
    """Rows by their place, from 0."""

    sure: list[int]
    unsure: list[int]


def is_label(cell: str) -> bool:
    return len(cell) < 40 and bool(_LABEL.search(cell))


def is_summary(cell: str) -> bool:
    return bool(_SUMMARY.fullmatch(cell))


def find_totals(
    amounts: Sequence["array[float]"],
    labelled: Collection[int],
    names: Callable[[int], list[str]],
) -> Totals:
    """Look under the rows that they add up, or else above them.

    `amounts` are the columns of numbers, and `names` gives a row's cells in the other columns.
    """
    places = range(len(amounts[0]))
    under = _search(amounts, places, labelled, names)
    if under.sure:
        return under
    above = _search(amounts, places[::-1], labelled, names)
    unsure = {*under.unsure, *above.unsure, *_grand_total(amounts)}
    for column, way in () if above.sure else product(amounts, (1, -1)):
        unsure.update(_outline(column, places[:_HEAD_ROWS][::way]))
    return Totals(sorted(above.sure), sorted(unsure - {*above.sure}))


def _grand_total(amounts: Sequence["array[float]"]) -> list[int]:
    """Find one anywhere among sorted rows. Each level of subtotals adds it to the sum once more."""
    place = amounts[0].index(max(amounts[0]))
    agreeing = [
        top
        for column in amounts
        if (top := column[place]) and round(times := sum(column) / top) in (2, 3, 4)
        if _is_near(times, round(times)) and column.count(top) == 1
    ]
    return [place] if 2 * len(agreeing) > len(amounts) and _digits(agreeing) > 3 else []


def _outline(column: "array[float]", places: range) -> list[int]:
    """Find subtotals with no grand total, as in a ledger, if their parts are most of the rows."""
    amounts = [column[place] for place in places]
    sums = [round(each, 4) for each in accumulate(amounts)]
    ends = {total: step for step, total in reversed([*enumerate(sums)])}
    runs: dict[float, range] = {}  # by amount, since a price's multiples add up again and again
    for step, amount in enumerate(amounts):
        end = ends.get(round(sums[step] + amount, 4), 0)
        is_round = len(f"{amount:g}".replace(".", "").strip("-0")) < 3
        parts = amounts[step + 1 : end + 1] if end < step + _SHORT_ROWS else []
        if parts and min(parts) >= 0 and max(parts) < amount and not is_round:
            runs[amount] = range(step, end + 1)
    is_outline = len(runs) > 1 and 2 * len({*chain(*runs.values())}) > len(amounts)
    return [places[run.start] for run in runs.values()] if is_outline else []


def _search(
    amounts: Sequence["array[float]"],
    places: range,
    labelled: Collection[int],
    names: Callable[[int], list[str]],
) -> Totals:
    columns = [column[:: places.step] for column in amounts]
    # A run of rows starts at the top or after a total, with the sums of the data before it.
    starts, sums, found = [0], [[0.0] * len(columns)], Totals([], [])
    running, reached = sums[0], 0
    hunches: dict[int, int] = {}  # rows that may add up by chance, by the start that each makes
    for step in _worth_a_look(columns, {*map(places.index, labelled)}, starts, found):
        running = [sum(c[reached:step], own) for c, own in zip(columns, running, strict=True)]
        place, row, reached = places[step], [column[step] for column in columns], step
        has_label = place in labelled
        agreeing: list[float] = []
        start = 0
        for n in (*range(len(starts) - 1, 0, -1)[:_GROUPS], 0):
            some = _agreeing(columns, range(starts[n], step), running, sums[n], has_label)
            if len(some) > len(agreeing):
                agreeing, start = some, starts[n]
            if len(agreeing) == len(row):
                break
        is_last = step == len(places) - 1
        if is_last and places.step > 0 and not (agreeing or has_label) and _is_mean(columns):
            found.unsure.append(place)
        if not (has_label or agreeing) or not any(row):
            continue
        digits = _digits(agreeing)
        is_most = 2 * len(agreeing) > len(row) - row.count(0)
        is_striking = len(agreeing) > 1 and digits > 5
        cells, others = names(place), names(places[start])
        has_gap = any(other and not cell for cell, other in zip(cells, others, strict=True))
        is_bare = any(map(_BARE_LABEL.fullmatch, cells))
        if has_label:
            adds_up = is_most or (bool(agreeing) and step - start > 1)
            is_sure = adds_up and (is_bare or has_gap or digits > 2)
            is_likely = is_most or is_bare or has_gap or bool(found.sure)
        else:
            is_sure = is_most and ((has_gap and not any(cells)) or (is_striking and is_last))
            is_possible = is_most and digits > 1
            stands_out = (has_gap and digits > 2) or is_last or start in hunches
            is_beside_rates = is_last and digits > 2  # which do not add up
            is_likely = is_striking or is_beside_rates or (is_possible and stands_out)
            if is_possible and start in hunches:  # two groups in a row are no chance
                found.unsure.append(hunches.pop(start))
            elif is_possible and not (is_sure or is_likely) and len(places) < _SHORT_ROWS:
                hunches[step + 1] = place
                starts.append(step + 1)
                sums.append([own + amount for own, amount in zip(running, row, strict=True)])
        if is_sure or is_likely:
            (found.sure if is_sure else found.unsure).append(place)
            starts.append(reached := step + 1)
            sums.append(running)
    return found


def _is_mean(columns: list["array[float]"]) -> bool:
    """Whether most numbers in the last row are averages, to four digits or more in all."""
    ends = [(column[-1], column[:-1]) for column in columns if column[-1] and len(column) > 2]
    means = [
        last
        for last, rest in ends
        if last % 1 and last not in rest[-_SHORT_ROWS:]
        if round(sum(rest) / len(rest), len(repr(last).partition(".")[2][:9])) == round(last, 9)
    ]
    return 2 * len(means) > len(ends) and _digits(means) > 3


def _digits(amounts: list[float]) -> int:
    return sum(min(len(f"{abs(n):g}".replace(".", "").lstrip("0")), 4) for n in set(amounts))


def _worth_a_look(
    columns: list["array[float]"], labelled: set[int], starts: list[int], found: Totals
) -> Iterator[int]:
    """Pass over most of a long table, until it proves to have totals without labels."""
    steps = range(len(columns[0]))
    likely = {*labelled, *steps[-_TAIL_ROWS:]}
    for head in (column[:_HEAD_ROWS] for column in columns):
        likely.update(compress(steps, map(_is_near, head, accumulate(head, initial=0))))
    for step in sorted(likely):
        known = len(found.sure)
        yield step
        is_proof = step not in labelled and len(found.sure) > known
        if is_proof or (starts[-1] == step + 1 and len(steps) < _HEAD_ROWS):
            yield from steps[step + 1 :]
            return


def _agreeing(
    columns: list["array[float]"],
    run: range,
    ends: list[float],
    starts: list[float],
    has_label: bool,
) -> list[float]:
    """Give the numbers in the row after a run that are its sums."""
    is_close = _is_roughly if has_label and len(run) > 1 else _is_near
    return [
        amount
        for column, end, start in zip(columns, ends, starts, strict=True)
        if (amount := column[run.stop]) and is_close(amount, end - start)
        # One that only repeats a number among zeros is no evidence.
        if has_label or not any(is_close(amount, column[step]) for step in run)
    ]
