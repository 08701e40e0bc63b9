"""Make it an error to do arithmetic on text, or to compare text with a number.

SQLite would take '7:45' for 7, and hold any text to be greater than any number. So a copy of the
query runs first, with a check on each operand whose kind is not known. The result still comes from
the query as it was written.
"""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import Literal

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from gofer.core.errors import ToolException
from gofer.core.text import shorten
from gofer.reading.cells import hours

Kind = Literal["number", "text", "mixed"] | None
_Value = str | bytes | float | None

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_OPERATORS = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod)
_FUNCTIONS = (exp.Sum, exp.Avg, exp.Abs, exp.Round, exp.Neg, exp.Floor, exp.Ceil)
_ORDERS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_EQUALITIES = (exp.EQ, exp.NEQ, exp.In)


class Operands:
    """Checks the queries on one connection, whose tables never change."""

    def __init__(self, connection: sqlite3.Connection, kinds: Iterable[tuple[str, Kind]]) -> None:
        self._connection, self._fault = connection, ""
        self._kinds: dict[str, Kind] = {}
        for name, kind in kinds:
            if (other := self._kinds.setdefault(name.lower(), kind)) != kind:
                self._kinds[name.lower()] = "mixed" if "mixed" in (kind, other) else None
        connection.create_function("gofer_number", 1, self._number)
        connection.create_function("gofer_alike", 3, self._alike)
        connection.create_function("hours", 1, self._hours, deterministic=True)

    def check(self, query: str, max_rows: int | None) -> None:
        """Raise ToolException for such a fault. Any other is left for the query itself to meet."""
        self._fault = ""
        with suppress(SqlglotError, RecursionError, sqlite3.Error):
            if checked := _with_checks(sqlglot.parse_one(query, "sqlite"), self._kinds):
                sql = checked.sql("sqlite", unsupported_level=ErrorLevel.IGNORE)
                with closing(self._connection.execute(sql)) as rows:
                    for _ in islice(rows, max_rows):
                        pass
        if self._fault:
            raise ToolException(f"Error: {self._fault}")

    def _number(self, value: _Value) -> _Value:
        if isinstance(value, str) and not _NUMBER.fullmatch(value):
            self._refuse(value, "not a number", _way_out(value))
        return value

    def _alike(self, value: object, other: object, is_converted: bool) -> bool:
        text, number = (value, other) if isinstance(value, str) else (other, value)
        is_unlike = isinstance(text, str) and isinstance(number, int | float)
        if is_unlike and not (is_converted and text is other and _NUMBER.fullmatch(str(text))):
            way_out = "Quote both or neither, or use CAST."
            if not _NUMBER.fullmatch(str(text)) and text is value:
                way_out = _way_out(str(text))
            self._refuse(str(text), f"and cannot be compared with the number {number}", way_out)
        return True

    def _hours(self, value: _Value) -> _Value:
        if not isinstance(value, str):
            return value
        if (found := hours(value)) is None:
            self._refuse(value, "not a length of time", "Leave such cells out.")
        return found

    def _refuse(self, text: str, why: str, way_out: str) -> None:
        # SQLite does not pass on what a function raises.
        self._fault = f"{shorten(text, 40)!r} is text, {why}. {way_out}"
        raise ValueError


def _way_out(text: str) -> str:
    if ":" in text and hours(text) is not None:
        return "hours(x) gives 7.5 for '7:30'."
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return "Compare a date with one in quotes, and count days with julianday(x)."
    return "Convert such cells, or leave them out with typeof(x) <> 'text' and tell the user."


def _with_checks(tree: exp.Expr, kinds: dict[str, Kind]) -> exp.Expr | None:
    """Give None if nothing needs one."""
    aliases = {node.alias.lower() for node in tree.find_all(exp.Alias)}
    aliases |= {c.name.lower() for node in tree.find_all(exp.TableAlias) for c in node.columns}
    # Whoever asks for a column's type knows of its text, and conditions have no set order.
    sorted_out = {c.name.lower() for f in tree.find_all(exp.Typeof) for c in f.find_all(exp.Column)}

    def kind_of(node: exp.Expr) -> Kind:
        node = node.unnest()
        if isinstance(node, exp.Column):
            return None if node.name.lower() in aliases else kinds.get(node.name.lower())
        if isinstance(node, exp.Literal):
            return "text" if node.is_string else "number"
        return "number" if isinstance(node, (*_OPERATORS, *_FUNCTIONS, exp.Count)) else None

    def is_known(node: exp.Expr) -> bool:
        return isinstance(node, exp.Column) and node.name.lower() in sorted_out

    is_changed = False
    for node in reversed(list(tree.walk())):  # so that a copy of a part has that part's checks
        for operand in _operands(node):
            if kind_of(operand) != "number" and not is_known(operand):
                operand.replace(exp.Anonymous(this="gofer_number", expressions=[operand.copy()]))
                is_changed = True
        is_changed |= isinstance(node, exp.Anonymous) and node.name.lower() == "hours"
        pairs = [pair for pair in _compared(node, kind_of) if not any(map(is_known, pair))]
        if checks := [_alike(*pair) for pair in pairs]:
            node.replace(exp.case().when(exp.and_(*checks), node.copy()))
            is_changed = True
    return tree if is_changed else None


def _operands(node: exp.Expr) -> list[exp.Expr]:
    if isinstance(node, _OPERATORS):
        return [node.left, node.right]
    if isinstance(node, exp.Anonymous) and node.name.lower() == "total":
        found = node.expressions[:1]
    elif isinstance(node, _FUNCTIONS) or (
        isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.NUMERIC_TYPES)
    ):
        found = [node.this]
    else:
        return []
    return [each.expressions[0] if isinstance(each, exp.Distinct) else each for each in found]


def _compared(
    node: exp.Expr, kind_of: Callable[[exp.Expr], Kind]
) -> Iterator[tuple[exp.Expr, exp.Expr]]:
    """Give the pairs that a node compares, unless they are surely of one kind."""
    if not isinstance(node, (*_ORDERS, *_EQUALITIES)):
        return
    others = [*map(node.args.get, ("expression", "low", "high")), *node.expressions[:10]]
    for other in filter(None, others):
        value, other = (other, node.this) if _is_constant(node.this) else (node.this, other)
        kinds = {kind_of(value), kind_of(other)}
        # A check would slow a join, and a cell that is unlike its column is simply unequal.
        is_harmless = not _is_constant(other) or "mixed" in kinds or other == exp.Literal.string("")
        is_equality = isinstance(node, _EQUALITIES)
        if kinds not in ({"number"}, {"text"}) and not (is_equality and is_harmless):
            yield value, other


def _is_constant(node: exp.Expr) -> bool:
    return node.find(exp.Column, exp.Star) is None


def _alike(value: exp.Expr, other: exp.Expr) -> exp.Expr:
    # SQLite itself makes a number of '5' when it is compared with a column of numbers.
    is_converted = exp.convert(isinstance(value, exp.Column))
    return exp.Anonymous(this="gofer_alike", expressions=[value.copy(), other.copy(), is_converted])
