"""Tools and an agent that answer questions about a JSON document too large to be shown whole."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gofer.models.model import Model
from gofer.planners.react import create_react_agent
from gofer.runtime.executor import AgentExecutor
from gofer.toolkits.classic import react_prompt
from gofer.toolkits.json.spec import JsonSpec
from gofer.tools.decorator import tool
from gofer.tools.tool import Tool

__all__ = ["JsonSpec", "JsonToolkit", "create_json_agent"]

_PREFIX = (
    "Answer the question from a JSON document, which these tools read. Search first. "
    "Use only what the tools show, and say so if the document lacks the answer."
)


@dataclass
class JsonToolkit:
    spec: JsonSpec

    def get_tools(self) -> list[Tool]:
        @tool(idempotent=True)
        def json_spec_list_keys(tool_input: str = "data") -> str:
            """List the keys at a JSON path. The path of the top is: data"""
            return self.spec.keys(tool_input)

        @tool(idempotent=True)
        def json_spec_get_value(tool_input: str) -> str:
            """Get the value at a JSON path."""
            return self.spec.value(tool_input)

        @tool(idempotent=True)
        def json_spec_search(words: str) -> str:
            """Search the JSON document for a name, key or value."""
            return self.spec.search(words)

        return [json_spec_list_keys, json_spec_get_value, json_spec_search]


def create_json_agent(
    llm: Model | str,
    toolkit: JsonToolkit,
    *,
    prefix: str = _PREFIX,
    suffix: str | None = None,
    format_instructions: str | None = None,
    input_variables: list[str] | None = None,
    agent_executor_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> AgentExecutor:
    """Build a ReAct agent. `options` go to `AgentExecutor`; the prompt finds its own variables."""
    tools = toolkit.get_tools()
    agent = create_react_agent(llm, tools, react_prompt(prefix, format_instructions, suffix))
    return AgentExecutor(agent=agent, tools=tools, **{**options, **(agent_executor_kwargs or {})})
