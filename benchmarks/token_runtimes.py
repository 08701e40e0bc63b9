"""Do one job of tokens.py on one runtime: `python token_runtimes.py RUNTIME JOB URL [FEATURE]`.

Each runtime is at its defaults, but for telemetry and the feature, which is `search` or `code`.
Its function returns one that takes a question and the history, and returns the new history.
"""

import sys

from token_jobs import JOBS

MODEL, KEY, SYSTEM = "gpt-4o-mini", "unused", "You are a helpful assistant."
RESULT = "42"


def gofer(tools, url, feature, provider="openai"):
    import uuid

    from gofer import Agent, HostedModel, Tool

    def from_schema(name, description, parameters):
        return Tool(name, lambda **args: RESULT, description, args_schema=parameters)

    tools = [tool if callable(tool) else from_schema(**tool) for tool in tools]
    if feature == "code":
        from gofer import PythonTool

        tools = [PythonTool(tools=tools)]
    model = HostedModel(f"{provider}:{MODEL}", base_url=url, api_key=KEY)
    agent = Agent(model, tools, instructions=SYSTEM)

    def ask(question, conversation):
        conversation = conversation or uuid.uuid4().hex
        assert agent.run(question, conversation=conversation).status == "finished"
        return conversation

    return ask


def gofer_with_a_cache(tools, url, feature):
    """gofer does not know whether a server on loopback caches, unless it has a provider's name."""
    return gofer(tools, url, feature, provider="xai")


def pydantic_ai(tools, url, feature):
    from pydantic_ai import Agent, Tool
    from pydantic_ai.capabilities import ToolSearch
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def from_schema(name, description, parameters):
        return Tool.from_schema(lambda **args: RESULT, name, description, parameters)

    tools = [tool if callable(tool) else from_schema(**tool) for tool in tools]
    capabilities = [ToolSearch(tools="all")] if feature == "search" else []
    if feature == "code":
        from pydantic_ai_harness import CodeMode

        capabilities = [CodeMode(max_tool_calls=1000)]
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key=KEY))
    agent = Agent(model, instructions=SYSTEM, tools=tools, capabilities=capabilities)
    return lambda question, history: agent.run_sync(
        question, message_history=history
    ).all_messages()


def langchain(tools, url, feature):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolSearchMiddleware
    from langchain_core.tools import StructuredTool, tool
    from langchain_openai import ChatOpenAI

    def from_schema(name, description, parameters):
        return StructuredTool.from_function(
            lambda **args: RESULT, name=name, description=description, args_schema=parameters
        )

    tools = [tool(each) if callable(each) else from_schema(**each) for each in tools]
    middleware = [ToolSearchMiddleware(searchable_tools=tools)] if feature == "search" else []
    if feature == "code":
        from langchain_quickjs import CodeInterpreterMiddleware

        tools, middleware = [], [CodeInterpreterMiddleware(ptc=tools)]
    model = ChatOpenAI(model=MODEL, base_url=url, api_key=KEY)
    agent = create_agent(model, tools, system_prompt=SYSTEM, middleware=middleware)

    def ask(question, history):
        return agent.invoke({"messages": [*(history or []), ("user", question)]})["messages"]

    return ask


def openai_agents(tools, url, feature):
    import agents
    from openai import AsyncOpenAI

    async def result(context, arguments):
        return RESULT

    def from_schema(name, description, parameters):
        return agents.FunctionTool(name, description, parameters, result, strict_json_schema=False)

    agents.set_tracing_disabled(True)
    tools = [agents.function_tool(t) if callable(t) else from_schema(**t) for t in tools]
    model = agents.OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=url, api_key=KEY))
    agent = agents.Agent(name="agent", instructions=SYSTEM, model=model, tools=tools)

    def ask(question, history):
        messages = [*(history or []), {"role": "user", "content": question}]
        # Its default of 10 turns would stop the research job.
        return agents.Runner.run_sync(agent, messages, max_turns=20).to_input_list()

    return ask


def main(runtime, job, url, feature=None):
    job = JOBS[job]()
    ask, history = globals()[runtime](job.tools, url, feature), None
    for question in job.questions:
        history = ask(question, history if job.is_chat else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
