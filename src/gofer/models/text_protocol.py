"""Tools for a server without tool calling: described in the prompt, and called in the text.

The tags are those that most open models were trained on. `read_reply` finds the calls.
"""

from dataclasses import replace
from itertools import groupby
from typing import Any

from gofer.core.messages import AIMessage, HumanMessage, Message, SystemMessage, ToolMessage
from gofer.core.requests import Request, ToolSpec
from gofer.core.text import as_text
from gofer.models.files import files_in

INSTRUCTIONS = """\
You can use these tools:
<tools>
{tools}
</tools>

To use one, write this and then stop:
<tool_call>
{{"name": "the tool's name", "arguments": {{"an argument's name": "its value"}}}}
</tool_call>
The result will come back in <tool_response> tags. Never write those yourself. \
When you need no more tools, reply with the answer alone."""

DEMANDS = {"auto": "", "none": "Use no tool now.", "required": "You must use a tool now."}


def in_text(request: Request) -> Request:
    """Rewrite a request so that it has no tools, calls or tool messages."""
    messages = list(map(_as_text, request.messages))
    if not request.tools:
        return replace(request, messages=merged(messages))
    tools = "\n".join(map(_describe, request.tools))
    after_system = next((i for i, m in enumerate(messages) if m.type != "system"), len(messages))
    messages.insert(after_system, SystemMessage(INSTRUCTIONS.format(tools=tools)))
    messages += _demand(request.tool_choice)
    # Enforcing the answer's schema would rule out calls.
    return replace(request, messages=merged(messages), tools=(), output_schema=None)


def without_tool_choice(request: Request) -> Request:
    """Rewrite a request for a server that has tool calling, but no `tool_choice`."""
    if (choice := request.tool_choice) == "none" or not request.tools:
        return replace(request, tools=(), tool_choice="auto")
    tools = tuple(tool for tool in request.tools if choice in ("required", tool.name))
    messages = [*request.messages, *_demand("required")]
    return replace(request, messages=messages, tools=tools, tool_choice="auto")


def _demand(tool_choice: str) -> list[Message]:
    demand = DEMANDS.get(tool_choice, f"You must use {tool_choice} now.")
    return [HumanMessage(demand)] if demand else []


def _describe(tool: ToolSpec) -> str:
    return as_text(
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    )


def _as_text(message: Message) -> Message:
    if isinstance(message, ToolMessage):
        # A result must not be able to close its tag, and go on as if it were the user.
        content = message.content.replace("</tool_response", r"<\/tool_response")
        return HumanMessage(f"<tool_response>\n{content}\n</tool_response>", files=message.files)
    if isinstance(message, AIMessage) and message.all_calls:
        calls = (as_text({"name": c["name"], "arguments": c["args"]}) for c in message.all_calls)
        tagged = (f"<tool_call>\n{call}\n</tool_call>" for call in calls)
        return AIMessage("\n".join([message.content, *tagged]).lstrip())
    return message


def merged(messages: list[Message]) -> list[Message]:
    """Join neighbours of one role, since many chat templates insist that roles alternate."""
    joined: list[Message] = []
    for (_, is_text), group in groupby(messages, lambda m: (m.type, isinstance(m.content, str))):
        first, *rest = group
        if rest and is_text:
            fields: dict[str, Any] = {
                "content": "\n\n".join(str(m.content) for m in (first, *rest))
            }
            if files := files_in([first, *rest]):
                fields["files"] = tuple(files)
            first, rest = replace(first, **fields), []
        joined += [first, *rest]
    return joined
