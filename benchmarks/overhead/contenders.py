"""The same agent in each runtime, at its defaults but for the step limit and telemetry.

Each function takes the server's URL, and returns a sync and an async way from a question to its
answer. Each imports what it needs itself, since imports are part of a cold start.
"""

from functools import partial

from workload import KEY, MODEL, STEP_LIMIT, SYSTEM, TOOLS


def _executor(api, url):
    tools = [api.tool(function) for function in TOOLS]
    prompt = api.ChatPromptTemplate.from_messages(
        [("system", SYSTEM), ("user", "{input}"), api.MessagesPlaceholder("agent_scratchpad")]
    )
    model = api.ChatOpenAI(model=MODEL, base_url=url, api_key=KEY)
    agent = api.create_tool_calling_agent(model, tools, prompt)
    return api.AgentExecutor(agent=agent, tools=tools, max_iterations=STEP_LIMIT)


def _invoked(executor):
    async def arun(question):
        return (await executor.ainvoke({"input": question}))["output"]

    return lambda question: executor.invoke({"input": question})["output"], arun


def gofer_executor(url):
    import gofer

    return _invoked(_executor(gofer, url))


def gofer_executor_streamed(url):
    import gofer

    executor = _executor(gofer, url)

    async def arun(question):
        return [chunk async for chunk in executor.astream({"input": question})][-1]["output"]

    return lambda question: list(executor.stream({"input": question}))[-1]["output"], arun


def _agent(url, store=None):
    from gofer import Agent, HostedModel

    model = HostedModel(f"openai:{MODEL}", base_url=url, api_key=KEY)
    return Agent(model, TOOLS, instructions=SYSTEM, max_iterations=STEP_LIMIT, store=store)


def gofer_agent(url, store=None):
    agent = _agent(url, store)

    async def arun(question):
        return (await agent.arun(question)).output

    return lambda question: agent.run(question).output, arun


gofer_sqlite = partial(gofer_agent, store="runs.db")


def gofer_agent_streamed(url):
    agent = _agent(url)

    async def arun(question):
        return [event async for event in agent.astream(question)][-1].output

    return lambda question: list(agent.stream(question))[-1].output, arun


def bare_loop(url):
    import bare

    return bare.loop(url, bare.on_urllib3, bare.on_aiohttp)


def bare_httpx2(url):
    import bare

    return bare.loop(url, bare.on_httpx2, bare.on_async_httpx2)


def langchain_classic(url):
    from types import SimpleNamespace

    from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
    from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    api = SimpleNamespace(
        AgentExecutor=AgentExecutor,
        ChatOpenAI=ChatOpenAI,
        ChatPromptTemplate=ChatPromptTemplate,
        MessagesPlaceholder=MessagesPlaceholder,
        create_tool_calling_agent=create_tool_calling_agent,
        tool=tool,
    )
    return _invoked(_executor(api, url))


def langchain(url, saver=None, **options):
    from uuid import uuid4

    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model=MODEL, base_url=url, api_key=KEY)
    agent = create_agent(model, TOOLS, system_prompt=SYSTEM, checkpointer=saver)

    def asking(question):
        config = {"recursion_limit": 2 * STEP_LIMIT, "configurable": {"thread_id": uuid4().hex}}
        return {"messages": [("user", question)]}, config

    async def arun(question):
        return (await agent.ainvoke(*asking(question), **options))["messages"][-1].content

    return lambda question: agent.invoke(*asking(question), **options)["messages"][-1].content, arun


def langgraph_sqlite(url):
    """As durable as gofer's store: each step is synced to the disk before the next begins."""
    import sqlite3

    from langgraph.checkpoint.sqlite import SqliteSaver

    connection = sqlite3.connect("runs.db", check_same_thread=False)
    connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
    run, _ = langchain(url, SqliteSaver(connection), durability="sync")
    return run, None


def pydantic_ai(url):
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key=KEY))
    agent = Agent(model, instructions=SYSTEM, tools=TOOLS)
    limits = UsageLimits(request_limit=STEP_LIMIT)

    async def arun(question):
        return (await agent.run(question, usage_limits=limits)).output

    return lambda question: agent.run_sync(question, usage_limits=limits).output, arun


def openai_agents(url):
    import agents
    from agents import Runner
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    model = agents.OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=url, api_key=KEY))
    tools = [agents.function_tool(function) for function in TOOLS]
    agent = agents.Agent(name="agent", instructions=SYSTEM, model=model, tools=tools)

    def run(question):
        return Runner.run_sync(agent, question, max_turns=STEP_LIMIT).final_output

    async def arun(question):
        return (await Runner.run(agent, question, max_turns=STEP_LIMIT)).final_output

    return run, arun


def agno(url):
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    model = OpenAIChat(id=MODEL, base_url=url, api_key=KEY)
    agent = Agent(model=model, instructions=SYSTEM, tools=TOOLS, telemetry=False)

    async def arun(question):
        return (await agent.arun(question)).content

    return lambda question: agent.run(question).content, arun


def smolagents(url):
    """It has no async form, and an agent holds one run's memory, so each run needs its own."""
    from smolagents import LogLevel, OpenAIModel, ToolCallingAgent, tool

    model = OpenAIModel(MODEL, api_base=url, api_key=KEY)
    tools = [tool(function) for function in TOOLS]

    def run(question):
        agent = ToolCallingAgent(tools, model, verbosity_level=LogLevel.OFF, max_steps=STEP_LIMIT)
        return agent.run(question)

    return run, None
