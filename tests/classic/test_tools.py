import asyncio
import functools
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, ValidationError
from support.running import results

from gofer import (
    Agent,
    AgentExecutor,
    GoferError,
    PromptTemplate,
    ScriptedModel,
    Tool,
    ToolException,
    ToolMessage,
    create_react_agent,
    tool,
)

call = ScriptedModel.call


@tool
def repeat(word: str, times: int = 2) -> str:
    """重复一个词。

    Args:
        word: 要重复的词
        times: How often.
    """
    return word * times


def test_a_tool_describes_itself_from_its_function():
    assert repeat.name == "repeat"
    assert repeat.description.startswith("重复一个词。\n\nArgs:")
    assert repeat.args == {
        "word": {"title": "Word", "type": "string", "description": "要重复的词"},
        "times": {"title": "Times", "type": "integer", "default": 2, "description": "How often."},
    }
    assert repeat.func("a", 3) == "aaa"


def test_invoke_takes_arguments_a_string_or_a_call():
    assert repeat.invoke({"word": "a", "times": "3"}) == "aaa"
    assert repeat.invoke("a") == repeat.run("a") == asyncio.run(repeat.ainvoke("a")) == "aa"
    message = repeat.invoke(
        {"type": "tool_call", "id": "1", "name": "repeat", "args": {"word": "a"}}
    )
    assert message == ToolMessage("aa", "1", name="repeat")
    assert repeat.invoke({"word": 3}) == "33"  # mended as in a run
    with pytest.raises(ValidationError):
        repeat.invoke({"word": "a", "times": "many"})


class Point(BaseModel):
    x: int = Field(description="Across.")
    y: int = 0


def test_arguments_may_be_models_and_have_any_name():
    @tool("move it", description="Move.")
    async def move(to: Point, json: Annotated[str, "A label."], title: str = Field("t")):
        return to.x + to.y, json, title

    assert move.args["json"]["description"] == "A label."
    assert "title" in move.spec.parameters["properties"]
    assert move.invoke({"to": {"x": 1, "y": "2"}, "json": "j"}) == (3, "j", "t")


def test_an_args_schema_stands_in_for_the_signature():
    @tool(args_schema=Point)
    def norm(x, y):
        """Measure."""
        return x + y

    assert (norm.args["x"]["description"], norm.invoke({"x": "4"})) == ("Across.", 4)


def renamed(function):
    @functools.wraps(function)
    def wrapper(tool_input, *args, **kwargs):
        return function(tool_input.strip(), *args, **kwargs)

    return wrapper


def positional(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(args[0].strip(), *args[1:])

    return wrapper


@pytest.mark.parametrize("decorator", [renamed, positional])
def test_a_tool_works_over_a_users_own_decorator(decorator):
    async def arepeat(word: str, times: int = 2) -> str:
        """Repeat."""
        return word * times

    for function in (repeat.func, arepeat):
        wrapped = tool(decorator(function))
        assert list(wrapped.args) == ["word", "times"]
        assert wrapped.invoke({"word": " a ", "times": 3}) == "aaa"


def test_a_text_goes_by_position_and_a_dict_by_keyword():
    @functools.wraps(repeat.func)
    def spy(*args, **kwargs):
        return args, kwargs

    assert tool(spy).invoke("a") == (("a",), {"times": 2})
    assert tool(spy).invoke({"word": "a"}) == ((), {"word": "a", "times": 2})

    class Query(BaseModel):
        question: str

    assert Tool("shout", lambda q: q.upper(), args_schema=Query).invoke({"question": "a"}) == "A"


def test_any_callable_that_gives_a_coroutine_is_awaited_even_from_another(run):
    async def inner(word: str) -> str:
        """Shout."""
        return word.upper()

    async def outer(word: str) -> str:
        """Call another async tool, blocking."""
        return tool(inner).invoke(word)

    tools = [outer, Tool("lazy", lambda word: inner(word), "Shout.")]
    model = ScriptedModel([call("outer", word="a"), call("lazy", word="b"), "Done."])
    assert results(run(Agent(model, tools), "Go")) == ["A", "B"]


def test_what_a_partial_has_bound_is_kept_from_the_model():
    def search(query: str, key: str = "") -> str:
        """Search."""
        return key

    bound = tool(functools.partial(search, key="secret"))
    model = ScriptedModel(["Final Answer: Hi"])
    prompt = PromptTemplate("{tools}{tool_names}{agent_scratchpad}")
    AgentExecutor(create_react_agent(model, [bound], prompt), [bound]).invoke({})
    assert "secret" not in repr(model.requests)
    assert bound.invoke({"query": "a"}) == "secret"
    with pytest.raises(ValueError, match="key: No such argument"):
        bound.invoke({"query": "a", "key": "mine"})


def test_a_validator_that_raises_is_an_observation():
    def look_up(code: Annotated[str, AfterValidator(lambda code: {}[code])]):
        """Look up."""

    model = ScriptedModel([call("look_up", code="a"), "Done."])
    assert "KeyError" in results(Agent(model, [look_up]).run("Go"))[0]


def test_classic_error_options():
    def refuse(n: int):
        """Refuse."""
        raise ToolException("No.")

    assert tool(refuse, handle_tool_error=True).invoke({"n": 1}) == "No."
    assert tool(refuse, handle_validation_error=True).invoke({}) == "Tool input validation error"
    polite = tool(refuse, handle_tool_error=lambda error: f"Sorry. {error}")
    model = ScriptedModel([call("refuse", n=1), "Done."])
    assert results(Agent(model, [polite]).run("Go")) == ["Sorry. No."]


def test_a_toolkit_is_anything_with_get_tools():
    class Kit:
        def get_tools(self):
            return [Tool(name="shout", func=str.upper, description="Shout."), self.size]

        def size(self, word: str) -> int:
            """Count."""
            return len(word)

    model = ScriptedModel([[call("shout", tool_input="a"), call("size", word="ab")], "Done."])
    assert results(Agent(model, [Kit()]).run("Go")) == ["A", 2]


@pytest.mark.parametrize(
    "value", [10**5000, b"\xff", object(), float("nan"), {frozenset(): 3}, "\ud800"], ids=type
)
def test_a_tool_may_return_anything(value, tmp_path):
    give = tool(lambda: value, description="Give.")
    agent = Agent(ScriptedModel([call(give.name), "Done."]), [give], store=tmp_path / "runs.db")
    [given] = results(agent.run("Go"))
    assert given == value if isinstance(value, dict) else given is value  # a dict is copied


def test_a_tool_may_be_cached_or_a_generator(tmp_path):
    def letters(word: str):
        """Spell."""
        yield from word

    model = ScriptedModel([[call("letters", word="ab"), call("repeat", word="a")], "Done."])
    agent = Agent(model, [letters, functools.cache(repeat.func)], store=tmp_path / "runs.db")
    assert results(agent.run("Go")) == [["a", "b"], "aa"]
    assert model.requests[1].messages[-2].content == '["a", "b"]'


def test_mistakes_in_a_tool_are_explained():
    def opaque(loop: asyncio.AbstractEventLoop):
        """Take what no model can write."""

    with pytest.raises(ValueError, match="needs a docstring"):
        tool(lambda: 1)
    with pytest.raises(GoferError, match="cannot be described"):
        tool(opaque)
    with pytest.raises(GoferError, match="no option 'need_approval'"):
        tool(repeat.func, need_approval=True)
