"""Tools that the caller runs, as a browser does."""

import socket

import pytest

from gofer import (
    Agent,
    AgentExecutor,
    Blocked,
    ChatPromptTemplate,
    ScriptedModel,
    UsageError,
    create_tool_calling_agent,
)
from gofer.core.events import CallStarted
from gofer.drivers.blocking import drive, run_sync
from gofer.runtime.base import first_event, open_session

call = ScriptedModel.call
COLOUR = {"type": "string", "enum": ["red", "blue"]}


def declared(name="paint", **parameters):
    schema = {"type": "object", "properties": {"colour": COLOUR}, "required": ["colour"]}
    return {"name": name, "description": "Paint the page.", "parameters": schema | parameters}


def start(agent, *tools):
    return run_sync(open_session(agent, first_event(agent, "Go.", caller_tools=tools)).flow())


def look_up(order: str) -> str:
    """Find an order."""
    return "shipped"


def test_a_call_waits_for_its_result_in_any_process(tmp_path):
    first = ScriptedModel([[call("paint", colour="red"), call("paint", colour="blue")]])
    paused = start(Agent(first, [look_up], store=tmp_path / "runs.db"), declared())
    assert [(p.kind, p.args["colour"]) for p in paused.pending] == [
        ("result", "red"),
        ("result", "blue"),
    ]
    second = ScriptedModel(["Done.", "Hello."])
    agent = Agent(second, [look_up], store=tmp_path / "runs.db")
    result = agent.resume(paused.run_id, *(p.use("painted") for p in paused.pending))
    assert [step.observation for step in result.steps] == ["painted", "painted"]
    assert second.requests[0].tools == first.requests[0].tools
    assert agent.store.started(paused.run_id).tools == ("look_up",)
    assert agent.replay(paused.run_id).output == "Done."
    agent.run("Another user's question.")
    assert [spec.name for spec in second.requests[1].tools] == ["look_up"]


@pytest.mark.parametrize("args", [{"colour": "green"}, {}, {"colour": "red", "size": 1}])
def test_a_call_must_fit_the_schema(args):
    referring = declared(properties={"colour": {"$ref": "#/$defs/c"}}, **{"$defs": {"c": COLOUR}})
    for tool in (declared(), referring):
        [step] = start(Agent(ScriptedModel([call("paint", **args), "No."])), tool).steps
        assert step.failed and "Invalid arguments for paint" in step.observation


def test_a_pattern_is_shown_to_the_model_and_never_run():
    tool = declared(properties={"colour": {"type": "string", "pattern": "^(a+)+$"}})
    model = ScriptedModel([call("paint", colour="a" * 60 + "!")])
    assert start(Agent(model), tool).pending
    assert "pattern" in model.requests[0].tools[0].parameters["properties"]["colour"]


def test_a_call_and_its_result_pass_the_hooks():
    class Hooks:
        def before_tool(self, ctx, tool, args):
            return {"colour": "blue"}

        def after_tool(self, ctx, tool, args, result):
            return result.upper()

    agent = Agent(ScriptedModel([call("paint", colour="red"), "Done."]), hooks=[Hooks()])
    paused = start(agent, declared())
    assert paused.pending[0].args == {"colour": "blue"}
    assert agent.resume(paused.run_id, paused.pending[0].use("ok")).steps[0].observation == "OK"


def test_an_interrupted_call_is_never_uncertain():
    agent = Agent(ScriptedModel([call("paint", colour="red")]))
    started = first_event(agent, "Go.", caller_tools=[declared()])
    session = open_session(agent, started)
    stream = drive(session.flow())
    next(event for event in stream if isinstance(event, CallStarted))
    session.writer._last_write_succeeded = False  # as in a crash, nothing more is stored
    stream.close()
    assert [pending.kind for pending in agent.resume(started.run_id).pending] == ["result"]


@pytest.mark.parametrize("name", ["look_up", "LookUp", "read_result", "search_tools"])
def test_it_cannot_take_the_name_of_another_tool(name):
    with pytest.raises(UsageError, match=f"{name} is taken"):
        start(Agent(ScriptedModel([]), [look_up]), declared(name))


def test_a_tool_that_the_agent_has_gained_comes_first():
    agent = Agent(ScriptedModel([call("paint", colour="red"), call("look_up", order="1"), "Ok."]))
    paused = start(agent, declared(), declared("look_up"))
    agent.tools = [look_up]
    assert agent.resume(paused.run_id, paused.pending[0].use("")).steps[1].observation == "shipped"


DOUBLING = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 9} for n in range(9)} | {"d9": {}}


@pytest.mark.parametrize(
    ("tools", "why"),
    [
        (["paint"], "list of JSON objects"),
        ([{"description": "No name."}], "list of JSON objects"),
        ([declared("two words")], "a name of"),
        ([declared(7)], "a name of"),
        ([declared(), declared("Paint")], "Two of"),
        ([declared(f"t{n}") for n in range(65)], "64 tools"),
        ([declared(description="x" * 100_000)], "100,000 characters"),
        ([declared(type="string")], "must describe an object"),
        ([declared(required="colour")], "is not of type 'array'"),
        ([declared(properties={"a": {"$ref": "#"}})], "refers to itself"),
        ([declared(**{"$defs": DOUBLING})], "too large"),
        ([declared(patternProperties={"(a+)+$": {}})], "may not use patternProperties"),
    ],
)
def test_a_bad_declaration_is_refused(tools, why):
    agent = Agent(ScriptedModel([]))
    with pytest.raises(UsageError, match=why):
        start(agent, *tools)
    assert not agent.store.runs()


def test_a_remote_reference_is_refused_and_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/colour.json"
        with pytest.raises(UsageError, match="is no part of it"):
            start(Agent(ScriptedModel([])), declared(properties={"colour": {"$ref": url}}))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_nothing_of_them_is_kept_with_a_blocked_question():
    class Block:
        def on_question(self, ctx, question):
            raise Blocked("No.")

    agent = Agent(ScriptedModel([]), hooks=[Block()])
    assert agent.store.started(start(agent, declared()).run_id).caller_tools == ()


def test_a_classic_agent_says_that_it_cannot_offer_them():
    prompt = ChatPromptTemplate.from_messages(
        [("human", "{input}"), ("placeholder", "{agent_scratchpad}")]
    )
    agent = AgentExecutor(agent=create_tool_calling_agent(ScriptedModel([]), [], prompt), tools=[])
    with pytest.raises(UsageError, match="classic agent"):
        start(agent, declared())
