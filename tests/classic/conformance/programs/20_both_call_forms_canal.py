"""A vendor's model that behaves as LangChain's Gemini model does.

Its reply has the call twice: in `tool_calls`, and as `function_call` in `additional_kwargs`. And it
sends a result only if that answers one of an earlier reply's `tool_calls`.
"""

import json
import os
from urllib.request import Request, urlopen

from langchain.agents import AgentExecutor, create_tool_calling_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool


class Vendor(BaseChatModel):
    @property
    def _llm_type(self):
        return "vendor"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(each) for each in tools])

    def _generate(self, messages, stop=None, run_manager=None, tools=None, **options):
        asked = {call["id"] for each in messages for call in getattr(each, "tool_calls", [])}
        kept = [each for each in messages if each.type != "tool" or each.tool_call_id in asked]
        body = {
            "messages": [{"role": each.type, "content": each.content} for each in kept],
            "tools": tools,
        }
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        said = json.load(urlopen(Request(url, json.dumps(body).encode())))["choices"][0]["message"]
        reply = AIMessage(said["content"] or "")
        for call in said.get("tool_calls", []):
            wanted = call["function"]
            parsed = {
                "id": call["id"],
                "name": wanted["name"],
                "args": json.loads(wanted["arguments"]),
            }
            reply = AIMessage("", tool_calls=[parsed], additional_kwargs={"function_call": wanted})
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def lock_width(lock: str) -> str:
    """Give the width of a lock on the canal."""
    return f"{lock} is 4.35 metres wide"


prompt = ChatPromptTemplate.from_messages(
    [("user", "{input}"), ("placeholder", "{agent_scratchpad}")]
)
pilot = AgentExecutor(
    agent=create_tool_calling_agent(Vendor(), [lock_width], prompt), tools=[lock_width]
)
print("pilot:", pilot.invoke({"input": "Will a barge of 4 metres fit Heron Lock?"})["output"])
