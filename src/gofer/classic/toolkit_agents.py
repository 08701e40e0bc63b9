"""Classic's ready-made agents for SQL and JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from gofer.classic import prompts
from gofer.classic.builders import create_react_agent, create_tool_calling_agent
from gofer.classic.executor import AgentExecutor, warn_ignored
from gofer.classic.templates import ChatPromptTemplate, PromptTemplate
from gofer.core.errors import UsageError
from gofer.tools.langchain import is_langchain

if TYPE_CHECKING:
    from gofer.toolkits.json import JsonToolkit
    from gofer.toolkits.sql import SQLDatabase, SQLDatabaseToolkit

_SQL_PREFIX = (
    "Answer the question by querying a {dialect} database. Select only the columns that you need, "
    "and at most {top_k} rows unless more are asked for. If a query fails, correct it."
)
_TOOL_CALLING = ("tool-calling", "openai-tools", "openai-functions", "openai-multi-functions")
_JSON_PREFIX = (
    "Answer the question from a JSON document, which these tools read. Search first. "
    "Use only what the tools show, and say so if the document lacks the answer."
)


def _react_prompt(prefix: str, instructions: str | None, suffix: str | None) -> PromptTemplate:
    parts = [prefix, "{tools}", instructions or prompts.REACT, suffix or prompts.QUESTION]
    return PromptTemplate("\n\n".join(parts))


def create_sql_agent(
    llm: object,
    toolkit: SQLDatabaseToolkit | None = None,
    agent_type: str | None = None,
    *,
    db: SQLDatabase | None = None,
    prompt: Any = None,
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
    if is_langchain(toolkit) and toolkit:  # whose tools could write
        db, toolkit = toolkit.db, None
    if db and not toolkit:
        from gofer.toolkits.sql import SQLDatabaseToolkit  # needs an extra

        toolkit = SQLDatabaseToolkit(db, llm)
    elif not toolkit:
        raise UsageError("create_sql_agent needs db= or toolkit=.")
    db, tools = toolkit.db, [*toolkit.get_tools(), *extra_tools]
    react = agent_type in (None, "zero-shot-react-description")
    if not react and agent_type not in _TOOL_CALLING:
        raise UsageError(f"agent_type is 'tool-calling', or None for ReAct, not {agent_type!r}.")
    if prompt is None and react:
        prompt = _react_prompt(prefix or _SQL_PREFIX, format_instructions, suffix)
    elif prompt is None:
        system = "\n\n".join(filter(None, [prefix or _SQL_PREFIX, suffix]))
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
    return _executor(agent, tools, {**options, **(agent_executor_kwargs or {})})


def create_json_agent(
    llm: object,
    toolkit: JsonToolkit,
    *,
    prefix: str = _JSON_PREFIX,
    suffix: str | None = None,
    format_instructions: str | None = None,
    input_variables: list[str] | None = None,
    agent_executor_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> AgentExecutor:
    """Build a ReAct agent. `options` go to `AgentExecutor`; the prompt finds its own variables."""
    tools = toolkit.get_tools()
    agent = create_react_agent(llm, tools, _react_prompt(prefix, format_instructions, suffix))
    return _executor(agent, tools, {**options, **(agent_executor_kwargs or {})})


def _executor(agent: object, tools: Iterable[object], options: dict[str, Any]) -> AgentExecutor:
    """Programs pass `agent=` or `tools=`, as they would to `initialize_agent`."""
    warn_ignored("A ready-made agent", options.keys() & {"agent", "tools"})
    return AgentExecutor(**{**options, "agent": agent, "tools": tools})
