"""Who is measured, and on what. A key names a function of contenders.py."""

from typing import NamedTuple

STEPS = ("cold", "step10", "step100")
USUAL = (*STEPS, "runs200")
AT_SCALE = ("step1000", "runs2000")


class Entry(NamedTuple):
    label: str
    environment: str
    measures: tuple[str, ...] = USUAL


LINEUP = {
    "gofer_executor": Entry(
        "gofer AgentExecutor", "gofer", (*USUAL, *AT_SCALE, "calls", "import", "help", "size")
    ),
    "gofer_agent": Entry("gofer Agent", "gofer", (*USUAL, "calls")),
    "gofer_executor_streamed": Entry("gofer AgentExecutor, streamed", "gofer"),
    "gofer_agent_streamed": Entry("gofer Agent, streamed", "gofer"),
    "agno": Entry("agno", "agno", (*USUAL, "size")),
    "langchain": Entry("LangChain 1.x", "langchain"),
    "langchain_classic": Entry("LangChain classic", "langchain"),
    "openai_agents": Entry("openai-agents", "openai-agents", (*USUAL, "size")),
    "pydantic_ai": Entry("pydantic-ai", "pydantic-ai", (*USUAL, "size")),
    "smolagents": Entry("smolagents", "smolagents", (*USUAL, "size")),
    "bare_loop": Entry("Bare loop, urllib3 and aiohttp", "bare", (*USUAL, *AT_SCALE)),
    "bare_httpx2": Entry("Bare loop, httpx2", "bare"),
    "gofer_sqlite": Entry("gofer Agent, SQLite", "gofer", (*STEPS, "calls")),
    "langgraph_sqlite": Entry("LangGraph, SQLite", "langchain", STEPS),
}
