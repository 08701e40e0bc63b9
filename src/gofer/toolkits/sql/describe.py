"""Tables and rows as text for a model."""

import json
from collections.abc import Iterable
from datetime import date, time, timedelta
from typing import NamedTuple

from sqlalchemy import Dialect, Inspector
from sqlalchemy.types import Enum, NullType

from gofer.core.text import shorten

_SHORT_BYTES = 32  # a flag, a UUID or a digest


class Note(NamedTuple):
    """How a table, or one column of it, was read from a file."""

    table: str
    column: str | None
    text: str
    is_doubt: bool
    """Whether it could make a result wrong, and so goes with each result that it bears on."""


def row_text(values: Iterable[object], width: int) -> str:
    return " | ".join(_cell(value, width) for value in values)


def _cell(value: object, width: int) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bytes | memoryview):
        return f"0x{value.hex()}" if 0 < len(value) <= _SHORT_BYTES else f"<{len(value):,} bytes>"
    text = shorten(f"{value:.15g}" if isinstance(value, float) else _text(value), width)
    unclear = text in ("", "NULL") or any(sign in text for sign in "|\r\n")
    return json.dumps(text, ensure_ascii=False) if unclear else text


def _text(value: object) -> str:
    if isinstance(value, timedelta) and value < timedelta(0):  # which prints as -1 day, 22:30:00
        hours, rest = divmod(-value, timedelta(hours=1))
        return f"-{hours}{str(rest).removeprefix('0')}"
    return str(value)


def saved_value(value: object) -> object:
    """A value for a file: whole, but without the noise of binary fractions."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return float(f"{value:.15g}")
    if isinstance(value, bytes | memoryview):
        return value.hex()
    return _text(value) if isinstance(value, date | time | timedelta) else value


def quoted(dialect: Dialect, *names: str) -> str:
    """Quote only the names that need it, since small models garble quotes."""
    quote = dialect.identifier_preparer.quote
    any_case = dialect.name in ("sqlite", "mysql", "mariadb", "mssql")
    return ", ".join(
        name if any_case and quote(name.lower()) == name.lower() else quote(name) for name in names
    )


def summary(inspector: Inspector, table: str, schema: str | None) -> str:
    columns = [column["name"] for column in inspector.get_columns(table, schema)]
    return f"{quoted(inspector.dialect, table)}({quoted(inspector.dialect, *columns)})"


def definition(inspector: Inspector, table: str, schema: str | None, indexes: bool) -> str:
    """Write CREATE TABLE. SQLAlchemy's own fails on a column of a type that it does not know."""
    dialect = inspector.dialect
    lines = []
    for column in inspector.get_columns(table, schema):
        line = quoted(dialect, column["name"])
        if not isinstance(column["type"], NullType):
            line += f" {column['type'].compile(dialect)}"
        if not column["nullable"]:
            line += " NOT NULL"
        kind = getattr(column["type"], "item_type", column["type"])
        if isinstance(kind, Enum) and kind.name:  # whose name does not give its values
            line += f" /* {' or '.join(map(repr, kind.enums))} */"
        lines.append(f"{line} /* {column['comment']} */" if column.get("comment") else line)
    if primary := inspector.get_pk_constraint(table, schema)["constrained_columns"]:
        lines.append(f"PRIMARY KEY ({quoted(dialect, *primary)})")
    for key in inspector.get_foreign_keys(table, schema):
        own = quoted(dialect, *key["constrained_columns"])
        other = quoted(dialect, *key["referred_columns"])
        target = quoted(dialect, key["referred_table"])
        lines.append(f"FOREIGN KEY ({own}) REFERENCES {target} ({other})")
    for index in inspector.get_indexes(table, schema) if indexes else ():
        columns = quoted(dialect, *filter(None, index["column_names"]))
        lines.append(f"{'UNIQUE' if index['unique'] else 'INDEX'} ({columns})")
    body = ",\n  ".join(lines)
    text = f"CREATE TABLE {quoted(dialect, table)} (\n  {body}\n)"
    if dialect.supports_comments and (
        comment := inspector.get_table_comment(table, schema)["text"]
    ):
        return f"/* {comment} */\n{text}"
    return text
