"""Classic's four SQL tools, and one that saves a result."""

import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from sqlalchemy import SingletonThreadPool

from gofer.core.errors import ToolException, UsageError
from gofer.core.requests import LISTING_SEPARATOR
from gofer.model import Model, as_model
from gofer.reading.tables import SUFFIXES
from gofer.toolkits.bounds import cut
from gofer.toolkits.sql import sessions
from gofer.toolkits.sql.database import SQLDatabase
from gofer.tools.decorator import tool
from gofer.tools.execute import FOR_THE_MODEL, for_script
from gofer.tools.langchain import is_langchain
from gofer.tools.tool import Tool

# It names no folder, and nothing that Windows refuses or takes for a device.
_FILE_NAME = re.compile(
    r'(?i)(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))\w[^\x00-\x1f/\\:*?"<>|]{0,79}'
)
_OPTION = re.compile(r"\+(output_folder|name|encoding|day_first|decimal_comma)=([^+]*)")
_DATABASE_OPTIONS = (
    "schema", "include_tables", "ignore_tables", "view_support", "sample_rows_in_table_info",
    "indexes_in_table_info", "custom_table_info", "max_string_length",
)  # fmt: skip
_ROWS = {"type": "array", "items": {"type": "object"}}
_CHECK = (
    "Look for mistakes in this {dialect} query, such as NOT IN with NULL, a wrong join or a wrong "
    "range. Reply with only the query, corrected if it needs that.\n\n{query}"
)


@dataclass
class SQLDatabaseToolkit:
    """Tools for `db`. With `llm` there is one more, which has that model check a query."""

    db: SQLDatabase
    llm: object = None
    output_folder: str | PathLike[str] | None = None
    """Where the model may save results. With none, it has no tool for that."""
    prompt: object = None
    """Classic accepts this, and does nothing with it."""
    name: str = ""
    """Starts each tool's name, as in `shop_sql_db_query`. By default a second has `db2`."""

    def __post_init__(self) -> None:
        self.db = _as_database(self.db)
        if not re.fullmatch(r"([A-Za-z]\w{0,39})?", self.name, re.ASCII):
            raise UsageError(f"The name {self.name!r} must be a short word in ASCII, such as shop.")

    @property
    def dialect(self) -> str:
        return self.db.dialect

    def get_context(self) -> dict[str, str]:
        """Return the values of a prompt's `table_info` and `table_names`."""
        names = ", ".join(self.db.get_usable_table_names())
        return {"table_info": self.db.get_table_info(), "table_names": names}

    @classmethod
    def from_spec(cls, spec: str) -> Self:
        """Read what follows `--tools sql:`, which is a URL or a path, then any `+OPTION=VALUE`."""
        options: dict[str, Any] = dict(_OPTION.findall(spec))
        own = {key: options.pop(key) for key in ("output_folder", "name") if key in options}
        path = Path(source := _OPTION.sub("", spec)).expanduser()
        if "://" not in source and (path.suffix.lower() in (*SUFFIXES, ".txt") or path.is_dir()):
            for name in options.keys() - {"encoding"}:
                if options[name].lower() not in ("true", "false"):
                    raise UsageError(f"Write +{name}=true or +{name}=false.")
                options[name] = options[name].lower() == "true"
            return cls(SQLDatabase.from_files(path, **options), **own)
        if options:
            raise UsageError(f"The option {min(options)} is only for CSV files and workbooks.")
        url = source if "://" in source else f"sqlite:///{path}"
        return cls(SQLDatabase.from_uri(url), **own)

    def get_tools(self) -> list[Tool]:
        db = self.db
        kind = "SELECT query" if db.read_only else "statement"
        # On such an engine, as for SQLite in memory, each thread would find a database of its own.
        parallel = not isinstance(db.engine.pool, SingletonThreadPool)
        about = f"Run one {db.dialect} {kind} on the tables."

        # With the columns at hand, a model need not list and describe tables first.
        @tool(
            handle_tool_error=True,
            description=about + LISTING_SEPARATOR + db.overview(),
            response_format="content_and_artifact",
            idempotent=db.read_only,
            parallel=parallel and db.read_only,
            timeout=None if db.dialect in sessions.GUARDED else db.timeout,
            result_schema=_ROWS if db.read_only else {"anyOf": [_ROWS, {"type": "string"}]},
        )
        def sql_db_query(query: str) -> Any:
            if for_script.get():
                return db.rows(query), {FOR_THE_MODEL: db.doubts(query)}
            return db.run(query)

        @tool(idempotent=True, handle_tool_error=True, parallel=parallel)
        def sql_db_schema(table_names: str | list[str]) -> str:
            """Show the types, keys and first rows of some tables."""
            asked = table_names if isinstance(table_names, list) else re.split("[,，]", table_names)
            names = [name for each in asked if (name := each.strip(" \n'\"`[]"))]
            return cut(db.get_table_info(names), "Ask for fewer tables.")

        @tool(idempotent=True, handle_tool_error=True, parallel=parallel)
        def sql_db_list_tables(tool_input: str = "") -> str:
            """List the tables."""
            return cut(", ".join(db.get_usable_table_names())) or "There are no tables."

        @tool(idempotent=True, handle_tool_error=True, parallel=False)
        def sql_db_save(query: str, file_name: str) -> str:
            """Save every row of a SELECT query for the user, as a .csv or .xlsx file."""
            if not _FILE_NAME.fullmatch(file_name):
                raise ToolException("Error: give a plain file name, such as totals.csv.")
            has_suffix = file_name.lower().endswith((".csv", ".xlsx"))
            name = file_name if has_suffix else f"{file_name}.csv"
            return db.save(query, Path(self.output_folder or "", name).expanduser())

        tools: list[Tool] = [sql_db_query, sql_db_schema, sql_db_list_tables]
        if self.output_folder is not None:
            tools.append(sql_db_save)
        if self.llm:
            tools.append(_checker(as_model(self.llm), db.dialect))
        for each in tools:
            if self.name:
                each.name = f"{self.name}_{each.name}"
            else:
                each.database = db
        return tools


def _as_database(db: Any) -> SQLDatabase:
    """LangChain's `SQLDatabase` shares its engine and settings with one that is read-only."""
    if isinstance(db, SQLDatabase):
        return db
    if not is_langchain(db, "SQLDatabase"):
        raise UsageError(f"{db!r:.100} is not a database. Use SQLDatabase.from_uri(...).")
    return SQLDatabase(db._engine, **{name: getattr(db, f"_{name}") for name in _DATABASE_OPTIONS})


def _checker(model: Model, dialect: str) -> Tool:
    @tool(idempotent=True)
    def sql_db_query_checker(query: str) -> str:
        """Proofread a query, without running it."""
        return str(model.predict(_CHECK.format(dialect=dialect, query=query)))

    return sql_db_query_checker
