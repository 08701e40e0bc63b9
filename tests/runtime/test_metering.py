"""What a tool asks of a model counts in its run."""

import pytest
from support.running import results

from gofer import Agent, AIMessage, ScriptedModel, Usage, events

call = ScriptedModel.call


def dear(**options):
    return ScriptedModel(lambda request: AIMessage("Short.", usage=Usage(1000, 0)), **options)


def outer(tool, **options):
    free = AIMessage(tool_calls=[{"name": tool.__name__, "args": {}, "id": "1"}], usage=Usage())
    return Agent(ScriptedModel([free, AIMessage("Done.", usage=Usage())]), [tool], **options)


@pytest.mark.parametrize("kind", ["model", "agent", "async", "nested"])
def test_it_is_in_the_usage_and_in_the_store(run, kind, tmp_path):
    def direct() -> str:
        """Ask."""
        return dear().invoke("Hi").content

    async def awaited() -> str:
        """Ask."""
        return (await Agent(dear()).arun("Hi")).output

    def through() -> str:
        """Ask."""
        return (outer(direct) if kind == "nested" else Agent(dear())).run("Hi").output

    tool = {"model": direct, "async": awaited}.get(kind, through)
    agent = outer(tool, store=tmp_path / "runs.db")
    assert run(agent, "Go", run_id="r").usage.total_tokens == 1000
    assert agent.store.run("r").usage.total_tokens == 1000
    assert events.Spent in map(type, agent.store.events("r"))
    assert dear().invoke("Afterwards").content and agent.store.run("r").usage.total_tokens == 1000


def test_a_budget_is_passed_by_one_reply_at_most(run):
    def tireless() -> None:
        """Ask for ever."""
        while model.invoke("Again"):
            pass

    model = dear()
    result = run(outer(tireless, max_total_tokens=2500), "Go")
    assert (result.reason, len(model.requests)) == ("max_total_tokens", 3)
    assert "reached its max_total_tokens" in results(result)[0]


def test_a_cost_limit_refuses_a_model_of_unknown_price():
    def unpriced() -> str:
        """Ask."""
        return Agent("ollama:my-own-model").run("Hi").output

    assert "price of ollama:my-own-model" in results(outer(unpriced, max_cost=1).run("Go"))[0]
