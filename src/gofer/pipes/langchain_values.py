"""gofer's values as LangChain's, for its handlers, prompts, parsers and agents."""

import sys
from typing import Any

from langchain_core import agents, outputs

from gofer.core.messages import Message
from gofer.pipes.actions import AgentAction, AgentFinish, AgentStep, LLMResult
from gofer.pipes.messages import to_langchain


def as_langchain(value: Any) -> Any:
    """Convert messages, actions and steps, alone or in lists and dicts. All else stays as it is."""
    match value:
        case AgentStep(action, observation):
            return as_langchain(action), observation
        case AgentAction():
            return _action(value)
        case AgentFinish():
            return agents.AgentFinish(value.return_values, value.log)
        case LLMResult():
            replies = [
                outputs.ChatGeneration(message=as_langchain(g.message))
                for g in value.generations[0]
            ]
            return outputs.LLMResult(generations=[[*replies]], llm_output=value.llm_output)
        case list():
            return list(map(as_langchain, value))
        case dict():
            return {name: as_langchain(each) for name, each in value.items()}
    return to_langchain(value) if isinstance(value, Message) else value


def _action(action: AgentAction) -> Any:
    """LangChain's scratchpad formatters tell actions apart by their class."""
    fields: dict[str, Any] = {
        "tool": action.tool,
        "tool_input": action.tool_input,
        "log": action.log,
    }
    if not action.message_log:
        return agents.AgentAction(**fields)
    fields["message_log"] = as_langchain(list(action.message_log))
    if action.tool_call_id is None:
        return agents.AgentActionMessageLog(**fields)
    return _tool_action_class()(**fields, tool_call_id=action.tool_call_id)


def _tool_action_class() -> Any:
    """Importing langchain-classic is slow, and a program that has its formatters has done so."""
    module = sys.modules.get("langchain_classic.agents.output_parsers.tools")
    return module.ToolAgentAction if module else _ToolAgentAction


class _ToolAgentAction(agents.AgentActionMessageLog):
    tool_call_id: str
