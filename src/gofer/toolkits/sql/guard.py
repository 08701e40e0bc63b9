"""The first guard, which reads a statement. The second, in `sessions`, is the database's own.

It goes by words and not by a tree, so that valid SQL which a parser cannot follow still runs.
"""

import re
from contextlib import suppress
from itertools import pairwise

from sqlglot import Dialect, ParseError, Token, TokenError, TokenType, exp

from gofer.core.errors import ToolException

READ_ONLY = "The database is read-only. Send one SELECT statement."

# SQLAlchemy's names, where sqlglot has another.
_DIALECTS = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql"}
_QUERY = re.compile(r"select|with|values|table|\(")
_REPORT = re.compile("explain|show|describe|desc")
# SQL Server needs no semicolon between statements, so these are refused wherever they stand.
_WRITING = re.compile(
    "insert|update|delete|merge|into|create|alter|drop|grant|revoke|deny|commit|exec(ute)?"
    "|shutdown|kill|dbcc|backup|restore|reconfigure"
)
# Functions that a read-only transaction allows, though they reach files, sessions or servers.
_REACHING_OUT = re.compile(
    r"""pg_(read|ls|file|stat_file|stat_reset|terminate|cancel|reload|rotate|promote|switch|backup
           |create|drop|copy|logical|wal_replay|(try_)?advisory)(_\w+)?
      | lo_(im|ex)port | dblink\w* | set_config | \w+_to_xml\w* | ts_(stat|rewrite)
      | load_file | open(rowset|query|datasource)""",
    re.VERBOSE,
)


class Statement:
    def __init__(self, sql: str, dialect: str) -> None:
        self.sql = sql
        self.reader = (Dialect.get(_DIALECTS.get(dialect, dialect)) or Dialect)()
        try:  # after a bracket, or what follows EXPLAIN would come as one string
            tokens = self.reader.tokenize(f"({sql}")[1:]
        except TokenError:
            raise ToolException("Error: a quote or a comment is not closed.") from None
        self.texts = {token.text.lower() for token in tokens}
        """Strings too, for SQLite takes one as a table's name."""
        self._tokens = tokens
        # Every kind of string is left out: what one says cannot run.
        tokens = [token for token in tokens if not token.token_type.name.endswith("STRING")]
        self.names = {token.text.lower() for token in tokens}
        self.words = [t.text.lower() for t in tokens if t.token_type is not TokenType.IDENTIFIER]
        while self.words[-1:] == [";"]:
            self.words.pop()
        if not self.words:
            raise ToolException("Error: there is no statement. Send one SELECT statement.")

    @property
    def is_query(self) -> bool:
        return bool(_QUERY.fullmatch(self.words[0])) and not self._writing()

    def tables_among(self, names: set[str]) -> set[str]:
        """Say which of these it may use as tables, and not just as columns of the same name."""
        if not self.is_query:
            return names & self.names
        if found := names & self.texts:
            with suppress(ParseError, RecursionError):
                nodes = (n for tree in self.reader.parse(self.sql) if tree for n in tree.walk())
                found &= {node.name.lower() for node in nodes if _is_table(node)}
        return found

    @property
    def changes_rows(self) -> bool:
        return self.words[0] == "with" and not self.is_query

    @property
    def double_quoted(self) -> list[Token]:
        # Places count from the bracket that was put before the statement.
        return [token for token in self._tokens if self.sql[token.start - 1] == '"']

    @property
    def may_take_a_name_for_text(self) -> bool:
        """SQLite reads a name in double quotes as text if there is no such column."""
        return bool(self.double_quoted) and self.words[0] not in ("explain", "pragma")

    def may_read(self, column: str) -> bool:
        stars = (before for before, word in pairwise(self.words) if word == "*")
        return column.lower() in self.names or any(b in ("select", ",", ".") for b in stars)

    def with_backticks(self) -> str:
        """Put backticks for double quotes. In backticks, an unknown name is never a string."""
        sql = self.sql
        for token in reversed(self.double_quoted):
            name = token.text.replace("`", "``")
            sql = f"{sql[: token.start - 1]}`{name}`{sql[token.end :]}"
        return sql

    def _writing(self) -> str | None:
        shows_table = self.words[:3] in (["show", "create", "table"], ["show", "create", "view"])
        words = self.words[3:] if shows_table else self.words
        return next((word for word in words if word == ";" or _WRITING.fullmatch(word)), None)

    def check_reads_only(self) -> None:
        if word := self._writing():
            advice = READ_ONLY if word == ";" else f"{READ_ONLY} Quote a column of that name."
            raise ToolException(f"Error: {word.upper()} is not allowed here. {advice}")
        # PostgreSQL would itself refuse a second statement after a query, but not after a report.
        if not self.is_query and (not _REPORT.fullmatch(self.words[0]) or ";" in self.sql):
            raise ToolException(f"Error: that is not a query. {READ_ONLY}")
        # MySQL obeys what is in such a comment, and PostgreSQL spells any name after U&.
        disguises = re.findall(r'/\*(?:M?!|\+)|\bU&"', self.sql, re.IGNORECASE)
        if refused := disguises or list(filter(_REACHING_OUT.fullmatch, self.names)):
            raise ToolException(f"Error: {min(refused)} is not allowed here. {READ_ONLY}")


def _is_table(node: exp.Expr) -> bool:
    is_after_in = isinstance(node.parent, exp.In) and node.arg_key == "field"  # `x IN table`
    return is_after_in or isinstance(node, exp.Table)
