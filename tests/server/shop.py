"""The agent that these tests serve. Its model is the scripted server that the environment names."""

import time
from pathlib import Path

from gofer import Agent, AgentExecutor, PromptTemplate, create_react_agent, tool

print("This is printed on import.")


@tool
def echo(text: str) -> str:
    """Say a text back."""
    print("This is printed by a tool.")
    if text == "exit":
        raise SystemExit(3)
    return text


@tool(needs_approval=True)
def pay(amount: int) -> str:
    """Pay some money."""
    return f"paid {amount}"


def _wait_for(file):
    """Note the call in `FILE.calls`, then wait for the file to exist."""
    with Path(f"{file}.calls").open("a") as calls:
        calls.write("called\n")
    while not Path(file).exists():
        time.sleep(0.01)
    return "there"


@tool(idempotent=True)
def wait(file: str) -> str:
    """Wait for a file."""
    return _wait_for(file)


@tool
def send(file: str) -> str:
    """Wait for a file, in a way that must not be repeated."""
    return _wait_for(file)


clerk = Agent("openai:m", [echo, pay], name="clerk")
shop = Agent(
    "openai:m", [echo, pay, wait, send, clerk], name="shop", instructions="Sell.", max_iterations=4
)

prompt = PromptTemplate("{tools} {tool_names} {input} {agent_scratchpad}")
react = AgentExecutor(agent=create_react_agent("openai:m", [echo], prompt), tools=[echo])
