"""`max_daily_cost`: what one user may cost in 24 hours."""

import subprocess
import sys
import time

import pytest

from gofer import (
    Agent,
    AgentExecutor,
    AIMessage,
    ChatPromptTemplate,
    Context,
    ScriptedModel,
    TransientError,
    Usage,
    UsageError,
    create_tool_calling_agent,
    evaluate,
    tool,
)


def reply(tool=None, **args):
    calls = [{"name": tool, "args": args, "id": "1"}] if tool else []
    return AIMessage("" if tool else "Done.", tool_calls=calls, usage=Usage(1, 0))


def dollar_each(*replies):
    return ScriptedModel(replies or (lambda request: reply()), price=(1e6, 0))


@tool(polling=True)
def look() -> str:
    """Look."""
    return "Nothing."


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    return tmp_path / "runs.db" if request.param == "sqlite" else None


def test_it_holds_for_each_user_and_outlasts_their_runs(run, store):
    model = dollar_each()
    agent = Agent(model, max_daily_cost=2, store=store)
    assert [run(agent, "Go", user="ann").reason for _ in range(2)] == [None, None]
    agent.store.delete_user("ann")
    stopped = run(agent, "Go", user="ann")
    assert (stopped.reason, len(model.requests)) == ("max_daily_cost", 2)
    assert "daily cost limit" in stopped.output
    assert run(agent, "Go", user="bo").output == "Done."


def test_a_stopped_run_goes_on_the_next_day_and_replays(store, monkeypatch):
    model = dollar_each(reply(), *[reply("look")] * 4, reply())
    agent = Agent(model, [look], max_daily_cost=4, store=store)
    agent.run("Go", user="ann")
    run_id = agent.run("Go", user="ann").run_id
    assert (agent.resume(run_id).reason, len(model.requests)) == ("max_daily_cost", 4)
    assert "limit of money" in model.requests[-1].messages[-1].content
    assert agent.replay(run_id).reason == "max_daily_cost"
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 24 * 3600 + 1)
    assert agent.resume(run_id).output == agent.replay(run_id).output == "Done."
    assert agent.store.daily_cost("ann") == 2


def test_what_another_process_spends_meanwhile_stops_the_next_request(tmp_path):
    program = """
from gofer import Agent, AIMessage, ScriptedModel, Usage
model = ScriptedModel([AIMessage("Done.", usage=Usage(9, 0))], price=(1e6, 0))
Agent(model, max_daily_cost=10, store="runs.db").run("Go", user="ann")
"""

    def elsewhere() -> None:
        """Let another process work."""
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)

    model = dollar_each(reply("elsewhere"), reply())
    agent = Agent(model, [elsewhere], max_daily_cost=10, store=tmp_path / "runs.db")
    assert (agent.run("Go", user="ann").reason, len(model.requests)) == ("max_daily_cost", 1)


def test_it_counts_sub_agents_failed_tries_and_models_in_tools_once_each(run, store):
    def asks(ctx: Context) -> str:
        """Ask a model, and an agent that has the same limit."""
        dollar_each().invoke("Hi")
        own = Agent(dollar_each(), max_daily_cost=99, store=store or agent.store)
        return own.run("Hi", user=ctx.user).output

    broken = TransientError("It broke off.")
    broken.usage, broken.retry_after = Usage(1, 0), 0
    model = dollar_each(broken, reply("helper", task="Go"), reply("asks"), reply())
    agent = Agent(
        model, [Agent(dollar_each(), name="helper"), asks], max_daily_cost=99, store=store
    )
    assert run(agent, "Go", user="ann").usage.cost == agent.store.daily_cost("ann") == 7


def test_a_tool_that_asks_for_ever_passes_it_by_one_reply_at_most(run, store):
    def tireless() -> None:
        """Ask for ever."""
        while inner.invoke("Again"):
            pass

    inner = dollar_each()
    agent = Agent(dollar_each(reply(), reply("tireless")), [tireless], max_daily_cost=5.5)
    agent.store = store
    run(agent, "Go", user="ann")
    assert (run(agent, "Go", user="ann").reason, len(inner.requests)) == ("max_daily_cost", 4)
    assert agent.store.daily_cost("ann") == 6


def test_a_sub_agents_own_limit_holds_over_runs():
    helper = Agent(inner := dollar_each(), name="helper", max_daily_cost=1)
    agent = Agent(ScriptedModel([reply("helper", task="Go"), reply()] * 2), [helper])
    first, second = (agent.run("Go", user="ann").steps[0].observation for _ in range(2))
    assert (first, len(inner.requests)) == ("Done.", 1) and "max_daily_cost" in second


def test_a_pause_does_not_keep_yesterdays_count(monkeypatch):
    guarded = tool(needs_approval=True)(look)
    agent = Agent(dollar_each(reply(), reply("look"), reply()), [guarded], max_daily_cost=2)
    agent.run("Go", user="ann")
    paused, now = agent.run("Go", user="ann"), time.time
    monkeypatch.setattr(time, "time", lambda: now() + 24 * 3600 + 1)
    assert agent.resume(paused.run_id, paused.pending[0].approve()).output == "Done."


def test_it_needs_a_user_and_a_price():
    agent = Agent(dollar_each(), max_daily_cost=1)
    with pytest.raises(UsageError, match="needs user="):
        agent.run("Go")
    assert not agent.store.runs()
    with pytest.raises(UsageError, match="needs user="):
        Agent(dollar_each(reply("agent", task="Go")), [agent]).run("Go")
    with pytest.raises(UsageError, match="price of ollama:my-own-model"):
        Agent("ollama:my-own-model", max_daily_cost=1)


def test_it_holds_on_a_classic_executor():
    prompt = ChatPromptTemplate.from_messages(
        [("human", "{input}"), ("placeholder", "{agent_scratchpad}")]
    )
    agent = create_tool_calling_agent(dollar_each(), [look], prompt)
    executor = AgentExecutor(agent=agent, tools=[look], max_daily_cost=1)
    first, second = (executor.invoke({"input": "Go"}, user="ann")["output"] for _ in range(2))
    assert (first, second.reason) == ("Done.", "max_daily_cost")


def test_an_evaluation_neither_spends_a_users_day_nor_is_stopped_by_it(store):
    agent = Agent(model := dollar_each(), max_daily_cost=1, store=store)
    agent.run("Go", user="ann")
    evaluate(agent, [{"question": "Go", "user": user} for user in ("ann", "bo")])
    assert len(model.requests) == 3
    assert agent.run("Go", user="bo").output == "Done."
