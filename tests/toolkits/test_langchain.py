import asyncio
import subprocess
import sys
from typing import Annotated

import pytest
from langchain_core import tools as langchain
from pydantic import BaseModel

import gofer
from gofer.tools.collect import as_tools


class Order(BaseModel):
    item: str
    count: int


@langchain.tool(parse_docstring=True)
def price(order: Order, discount: float = 0) -> float:
    """Price an order.

    Args:
        order: What is bought.
        discount: A fraction.
    """
    if order.item != "bolt":
        raise langchain.ToolException("Only bolts are sold.")
    return order.count * 2 * (1 - discount)


@langchain.tool
async def double(number: int) -> int:
    """Double a number."""
    return number * 2


class Stock(langchain.BaseTool):
    name: str = "stock"
    description: str = "Count an item."

    def _run(self, item: str, run_manager=None) -> str:
        return f"40 {item}s"


shout = langchain.Tool(name="shout", func=str.upper, description="Shout a text.")


class Shop(langchain.BaseToolkit):
    def get_tools(self):
        return [Stock(), shout]


@pytest.mark.parametrize("face", ["sync", "async"])
def test_an_agent_uses_every_kind_of_tool_and_a_toolkit(face):
    call = gofer.ScriptedModel.call
    replies = [
        call("price", order={"item": "bolt", "count": 5}, discount=0.5),
        call("double", number=4),
        call("stock", item="bolt"),
        call("shout", tool_input="hi"),
        call("price", order={"item": "nut", "count": 1}),
        call("double", number="many"),
        "Done.",
    ]
    agent = gofer.Agent(gofer.ScriptedModel(replies), [price, double, Shop()])

    result = agent.run("Go.") if face == "sync" else asyncio.run(agent.arun("Go."))

    *seen, invalid = [observation for _, observation in result.steps]
    assert seen == [5.0, 8, "40 bolts", "HI", "Only bolts are sold."]
    assert "valid integer" in invalid


def test_a_react_agent_gives_plain_strings():
    inputs = {"double": "4", "stock": "bolt", "shout": "hi there"}
    replies = [f"Action: {name}\nAction Input: {text}" for name, text in inputs.items()]
    tools = [double, *Shop().get_tools()]
    prompt = gofer.PromptTemplate.from_template("{tools} {tool_names} {input} {agent_scratchpad}")
    agent = gofer.create_react_agent(
        gofer.ScriptedModel([*replies, "Final Answer: done"]), tools, prompt
    )
    executor = gofer.AgentExecutor(agent=agent, tools=tools, return_intermediate_steps=True)

    steps = executor.invoke({"input": "Go."})["intermediate_steps"]

    assert [observation for _, observation in steps] == [8, "40 bolts", "HI THERE"]


def test_the_model_sees_the_arguments_that_langchain_would_show():
    @langchain.tool(return_direct=True)
    def greet(name: str, user: Annotated[str, langchain.InjectedToolArg] = "") -> str:
        """Greet somebody."""
        return name

    priced, greeted, shouted = as_tools([price, greet, shout])

    assert priced.spec.description == "Price an order."
    assert priced.args["discount"]["description"] == "A fraction."
    assert (list(greeted.args), greeted.return_direct) == (["name"], True)
    assert list(shouted.args) == ["tool_input"]


def test_a_json_schema_and_an_artifact_are_understood():
    theirs = langchain.StructuredTool(
        name="find",
        description="Find a word.",
        args_schema={"type": "object", "properties": {"word": {"type": "string"}}},
        func=lambda word: (f"Found {word}.", object()),
        response_format="content_and_artifact",
    )
    assert as_tools([theirs])[0].invoke({"word": "bolt"}) == "Found bolt."


def test_gofer_does_not_import_langchain():
    check = "import sys, gofer.tools.langchain; assert 'langchain_core' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
