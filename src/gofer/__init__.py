"""gofer: a small runtime for LLM agents that finish."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gofer.core import events as events

# Each name is imported on first use, so that a program pays only for what it uses.
_MODULES = {
    "core.actions": "AgentAction AgentFinish AgentStep",
    "core.approvals": "Decision Pending",
    "core.errors": "GoferError ModelError OutputParserException RunPaused StoreError ToolException",
    "core.messages": "AIMessage HumanMessage SystemMessage ToolMessage",
    "core.usage": "Usage",
    "tools.tool": "Tool tool",
    "prompts.templates": "ChatPromptTemplate MessagesPlaceholder PromptTemplate",
    "models.hosted": "ChatOpenAI HostedModel",
    "models.local.model": "LocalModel",
    "models.scripted": "ScriptedModel",
    "planners.react": "create_react_agent",
    "planners.tool_calling": "OpenAIToolsAgentOutputParser create_openai_tools_agent "
    "create_tool_calling_agent format_to_openai_tool_messages",
    "store.history": "SQLChatMessageHistory",
    "store.lookup": "open_store",
    "runtime.agent": "Agent",
    "runtime.executor": "AgentExecutor",
    "runtime.result": "Result",
    "toolkits.calculator": "calculator",
    "toolkits.files": "FileToolkit",
    "toolkits.github": "GitHubAPIWrapper GitHubToolkit",
    "toolkits.json": "JsonSpec JsonToolkit create_json_agent",
    "toolkits.mcp": "MCPToolkit",
    "toolkits.python": "PythonTool",
    "toolkits.shell": "ShellTool",
    "toolkits.sql": "SQLDatabase SQLDatabaseToolkit create_sql_agent",
    "toolkits.web": "WebToolkit",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gofer' has no attribute {name!r}")
    globals()[name] = found = getattr(import_module(f"gofer.{_HOMES[name]}"), name)
    return found
