"""Messages carry a field of the program's own. Classic keeps it, and does not send it."""

from langchain.agents import AgentExecutor, create_tool_calling_agent
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI


@tool
def rehearsal(section: str) -> str:
    """Say when a section of the choir meets."""
    return f"The {section} meet on Thursday at 19:40."


prompt = ChatPromptTemplate.from_messages(
    [("placeholder", "{earlier}"), ("user", "{input}"), ("placeholder", "{agent_scratchpad}")]
)
agent = create_tool_calling_agent(ChatOpenAI(model="gpt-4o-mini"), [rehearsal], prompt)
earlier = [
    HumanMessage(content="I sing with the altos.", sent_at="09:12"),
    AIMessage(content="Noted.", sent_at="09:13"),
]
result = AgentExecutor(agent=agent, tools=[rehearsal]).invoke(
    {"input": "When do we meet?", "earlier": earlier}
)
print("reply:", result["output"])
