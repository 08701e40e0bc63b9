"""`model=` and `tools=` as functions of the `Context`."""

import asyncio
import pickle
from dataclasses import dataclass

import pytest

from gofer import (
    Agent,
    AgentExecutor,
    Context,
    GoferError,
    HostedModel,
    ModelError,
    PythonTool,
    ScriptedModel,
    UsageError,
    evaluate,
    events,
    tool,
)
from gofer.drivers.blocking import run_sync
from gofer.runtime.base import first_event, open_session
from gofer.tools.collect import run_cleanups

call = ScriptedModel.call
KEY = "sk-0123456789abcdef0123"


@tool(needs_approval=True)
def mail(text: str) -> str:
    """Send a letter."""
    return f"sent {text}"


def export() -> str:
    """Export everything."""
    return "exported"


def named(name, *replies, **options):
    model = ScriptedModel(replies, **options)
    model.name = name
    return model


def chosen(agent, run_id):
    log = agent.store.events(run_id)
    return [(e.scope, e.model, e.tools) for e in log if isinstance(e, events.Chosen)]


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    return tmp_path / "runs.db" if request.param == "sqlite" else None


@pytest.mark.parametrize("is_async", [False, True])
def test_each_user_gets_their_own_and_the_log_says_which(is_async):
    models = {"ann": named("large", call("export"), "Done."), "bo": named("small", "No.")}
    asked = []

    async def tools(ctx):
        asked.append(ctx.user)
        return [export] if ctx.user == "ann" else []

    agent = Agent(lambda ctx: models[ctx.user], tools)
    ann, bo = (
        asyncio.run(agent.arun("Go.", user=user)) if is_async else agent.run("Go.", user=user)
        for user in models
    )
    assert ann.steps[0].observation == "exported" and not models["bo"].requests[0].tools
    assert chosen(agent, ann.run_id) == [((), "large", ("export",))]
    assert chosen(agent, bo.run_id) == [((), "small", ())]
    assert asked == ["ann", "bo"]  # and not at each step
    assert agent.replay(ann.run_id).output == "Done."
    assert pickle.loads(pickle.dumps(ann)).output == "Done."


def test_after_a_downgrade_the_lost_tool_does_not_run(store):
    large = named("large", call("mail", text="a"), call("mail", text="b"))
    plan = {"model": large, "tools": [mail, export]}
    agent = Agent(lambda ctx: plan["model"], lambda ctx: plan["tools"], store=store)
    result = agent.run("Go.")
    result = agent.resume(result.run_id, result.pending[0].approve())
    plan.update(model=named("small", call("export"), "Done."), tools=[mail])
    result = agent.resume(result.run_id, result.pending[0].approve())
    assert "export is not a valid tool" in result.steps[-1].observation
    assert chosen(agent, result.run_id) == [
        ((), "large", ("mail", "export")),
        ((), "small", ("mail",)),
    ]


@pytest.mark.parametrize("nested", [False, True])
def test_a_resume_is_refused_while_the_tool_of_an_open_call_is_missing(store, nested):
    tools = [mail]
    model = named("m", call("mail", text="a"), "Not sent.")
    agent = Agent(model, lambda ctx: tools, name="clerk", store=store)
    if nested:
        agent = Agent(named("top", call("clerk", task="Write."), "Not sent."), [agent], store=store)
    paused = agent.run("Go.")
    tools.clear()
    with pytest.raises(UsageError, match="open call of mail"):
        agent.resume(paused.run_id, paused.pending[0].approve())
    assert agent.store.run(paused.run_id).status == "paused"
    assert agent.resume(paused.run_id, paused.pending[0].deny()).output == "Not sent."


def test_a_sub_agent_chooses_when_it_is_called_and_its_edits_are_checked(store):
    model = named("inner", call("mail", text="a"), "Sent.")
    clerk = Agent(lambda ctx: model, lambda ctx: ctx.data["mail"] * [mail], name="clerk")
    unused = Agent(lambda ctx: 1 / 0, name="unused")
    script = call("python", code="print(clerk(task='Write.'))")
    tools = [PythonTool(tools=[clerk]), unused]
    agent = Agent(named("top", script, "Done."), lambda ctx: tools, store=store)
    paused = agent.run("Go.", context={"mail": True})
    with pytest.raises(UsageError, match="text"):
        agent.resume(paused.run_id, paused.pending[0].approve({"text": ["b"] * 2}))
    result = agent.resume(paused.run_id, paused.pending[0].approve({"text": "b"}))
    assert "Sent." in result.steps[0].observation
    assert model.requests[-1].messages[-1].content.startswith("sent b")
    assert chosen(agent, result.run_id)[1:] == [((0, 0), "inner", ("mail",))]


def test_another_agents_run_is_refused_before_any_function_is_called():
    first = Agent(named("m", call("mail", text="a")), [mail], name="first")
    second = Agent(lambda ctx: 1 / 0, name="second", store=first.store)
    with pytest.raises(UsageError, match="belongs to the agent 'first'"):
        second.resume(first.run("Go.").run_id)


@pytest.mark.parametrize(
    ("model", "tools", "why"),
    [
        (lambda ctx: {}[f"api_key={KEY}"], [], "model= function of agent failed. KeyError"),
        (lambda ctx: KEY, [], "is not a model"),
        (lambda ctx: None, [], "is not a model"),
        (named("m"), lambda ctx: None, "tools= function of agent failed.*None is not a tool"),
    ],
)
def test_a_function_that_fails_fails_the_run_which_can_be_resumed(store, model, tools, why):
    agent = Agent(model, tools, store=store)
    with pytest.raises(GoferError, match=why) as raised:
        agent.run("Go.")
    run_id = raised.value.run_id
    assert agent.store.run(run_id).status == "failed"
    assert KEY not in "".join(event.to_json() for event in agent.store.events(run_id))
    agent.model, agent.tools = lambda ctx: named("m", "Mended."), lambda ctx: []
    assert agent.resume(run_id).output == "Mended."


def test_what_follows_from_the_model_follows_from_the_chosen_one():
    model = named("m", ModelError("Down."), context_window=4000)
    model.max_iterations = 1
    spare = named("spare", call("export"))
    agent = Agent(lambda ctx: model, [export], fallbacks=[spare])
    result = agent.run("Go.")
    assert (result.reason, len(spare.requests)) == ("max_iterations", 1)
    assert agent.store.started(result.run_id).page == 2000


def test_max_cost_needs_the_price_of_the_chosen_model():
    unpriced = HostedModel("openai:unheard-of", base_url="http://127.0.0.1:1/v1", api_key=KEY)
    with pytest.raises(GoferError, match="price of openai:unheard-of is not known"):
        Agent(lambda ctx: unpriced, max_cost=1).run("Go.")


def test_many_chosen_tools_are_searched():
    many = [tool(f"export_{n}")(export) for n in range(200)]
    model = named("m", "Hello.")
    Agent(model, lambda ctx: many).run("Hello.")
    assert [spec.name for spec in model.requests[0].tools] == ["search_tools"]


def test_the_context_is_checked_first_and_has_its_type():
    @dataclass
    class Plan:
        model: str

    agent = Agent(lambda ctx: named(ctx.data.model, "Hi."), context_type=Plan)
    with pytest.raises(UsageError, match="Pass context="):
        agent.run("Go.")
    assert chosen(agent, agent.run("Go.", context=Plan("large")).run_id) == [((), "large", ())]


def test_a_callers_tool_cannot_take_the_name_of_a_chosen_one():
    agent = Agent(named("m", call("paint")), lambda ctx: [export])

    def start(name):
        started = first_event(agent, "Go.", caller_tools=[{"name": name}])
        return run_sync(open_session(agent, started).flow())

    with pytest.raises(UsageError, match="export is taken"):
        start("export")
    assert start("paint").pending[0].kind == "result"


def test_one_plain_function_is_still_one_tool():
    def weather(city):
        """Give the weather."""

    def whoami(ctx: Context) -> str:
        """Name the user."""

    def for_user(run: Context) -> list:
        """Choose the tools."""
        return [export]

    cases = [(export, "export"), (weather, "weather"), (whoami, "whoami"), (for_user, "export")]
    for given, name in cases:
        model = named("m", "Hi.")
        Agent(model, given).run("Go.")
        assert [spec.name for spec in model.requests[0].tools] == [name]


def test_a_classic_executor_says_that_it_takes_a_list():
    with pytest.raises(UsageError, match="give AgentExecutor that list"):
        AgentExecutor(agent=lambda inputs: None, tools=lambda ctx: [export])


def test_one_case_whose_function_fails_does_not_end_an_evaluation():
    models = {"ann": named("m", call("export"), "Done.")}
    agent = Agent(lambda ctx: models[ctx.user], lambda ctx: [export])
    cases = [{"input": "Go.", "user": user, "must_call": ["export"]} for user in ("bo", "ann")]
    assert evaluate(agent, cases).pass_rate == 0.5


def test_a_cleanup_that_raises_keeps_neither_the_lease_nor_the_others(store):
    def tools(ctx):
        run_cleanups.get().extend([lambda: 1 / 0, lambda: closed.append(True)])
        return [mail]

    closed, model = [], ScriptedModel([call("mail", text="hi")])
    agent = Agent(model, tools, store=store)
    with pytest.raises(ZeroDivisionError):
        agent.run("Go.", run_id="r")
    agent.store.delete("r")
    assert closed == [True]
