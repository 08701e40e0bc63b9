"""Classic's four SQL tools, and an agent that uses them."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import SingletonThreadPool

from gofer.core.errors import UsageError
from gofer.models.lookup import as_model
from gofer.models.model import Model
from gofer.planners.react import create_react_agent
from gofer.planners.tool_calling import create_tool_calling_agent
from gofer.prompts.templates import ChatPromptTemplate, Template
from gofer.runtime.executor import AgentExecutor
from gofer.toolkits.bounds import cut
from gofer.toolkits.classic import react_prompt
from gofer.toolkits.sql import sessions
from gofer.toolkits.sql.database import SQLDatabase
from gofer.tools.decorator import tool
from gofer.tools.tool import Tool

_PREFIX = (
    "Answer the question by querying a {dialect} database. Select only the columns that you need, "
    "and at most {top_k} rows unless more are asked for. If a query fails, correct it."
)
_CHECK = (
    "Look for mistakes in this {dialect} query, such as NOT IN with NULL, a wrong join or a wrong "
    "range. Reply with only the query, corrected if it needs that.\n\n{query}"
)


@dataclass
class SQLDatabaseToolkit:
    """Tools for `db`. With `llm` there is one more, which has that model check a query."""

    db: SQLDatabase
    llm: Model | str | None = None

    def get_tools(self) -> list[Tool]:
        db = self.db
        kind = "SELECT query" if db.read_only else "statement"
        # On such an engine, as for SQLite in memory, each thread would find a database of its own.
        parallel = not isinstance(db.engine.pool, SingletonThreadPool)

        # With the columns at hand, a model need not list and describe tables first.
        @tool(
            handle_tool_error=True,
            description=f"Run one {db.dialect} {kind} on these tables:\n{db.overview()}",
            idempotent=db.read_only,
            parallel=parallel and db.read_only,
            timeout=None if db.dialect in sessions.GUARDED else db.timeout,
        )
        def sql_db_query(query: str) -> str:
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

        tools = [sql_db_query, sql_db_schema, sql_db_list_tables]
        return [*tools, _checker(as_model(self.llm), db.dialect)] if self.llm else tools


def _checker(model: Model, dialect: str) -> Tool:
    @tool(idempotent=True)
    def sql_db_query_checker(query: str) -> str:
        """Proofread a query, without running it."""
        return model.invoke(_CHECK.format(dialect=dialect, query=query)).content

    return sql_db_query_checker


def create_sql_agent(
    llm: Model | str,
    toolkit: SQLDatabaseToolkit | None = None,
    agent_type: str | None = None,
    *,
    db: SQLDatabase | None = None,
    prompt: Template[Any] | None = None,
    prefix: str | None = None,
    suffix: str | None = None,
    format_instructions: str | None = None,
    input_variables: list[str] | None = None,
    top_k: int = 10,
    extra_tools: Iterable[object] = (),
    agent_executor_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> AgentExecutor:
    """Build an agent. `options` go to `AgentExecutor`; the prompt finds its own variables."""
    if db and not toolkit:
        toolkit = SQLDatabaseToolkit(db, llm)
    elif db or not toolkit:
        raise UsageError("create_sql_agent needs either db= or toolkit=, and not both.")
    db, tools = toolkit.db, [*toolkit.get_tools(), *extra_tools]
    react = agent_type in (None, "zero-shot-react-description")
    if not react and agent_type not in ("tool-calling", "openai-tools", "openai-functions"):
        raise UsageError(f"agent_type is 'tool-calling', or None for ReAct, not {agent_type!r}.")
    if prompt is None and react:
        prompt = react_prompt(prefix or _PREFIX, format_instructions, suffix)
    elif prompt is None:
        system = "\n\n".join(filter(None, [prefix or _PREFIX, suffix]))
        prompt = ChatPromptTemplate(
            [("system", system), ("user", "{input}"), ("placeholder", "{agent_scratchpad}")]
        )
    known: dict[str, Callable[[], object]] = {
        "dialect": lambda: db.dialect,
        "top_k": lambda: top_k,
        "table_info": db.get_table_info,
        "table_names": lambda: ", ".join(db.get_usable_table_names()),
    }
    prompt = prompt.partial(
        **{name: known[name]() for name in known.keys() & prompt.input_variables}
    )
    agent = (create_react_agent if react else create_tool_calling_agent)(llm, tools, prompt)
    return AgentExecutor(agent=agent, tools=tools, **{**options, **(agent_executor_kwargs or {})})
