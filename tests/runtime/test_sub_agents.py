from itertools import count

import pytest
from support.running import results

from gofer import Agent, AIMessage, ModelError, ScriptedModel, Usage, events, tool

call = ScriptedModel.call


def echo(n: int) -> int:
    """Return a number."""
    return n


def test_a_sub_agents_events_nest_and_its_answer_is_the_result():
    inner = ScriptedModel([call("echo", n=1), "One."])
    helper = Agent(inner, [echo], name="helper", description="Counts.")
    outer = ScriptedModel([call("echo", n=0), call("helper", task="Count"), "Done."])
    stream = list(Agent(outer, [echo, helper]).stream("Go"))
    ended = [(e.scope, e.tool, e.result) for e in stream if isinstance(e, events.CallEnded)]
    assert ended == [((), "echo", 0), ((1,), "echo", 1), ((), "helper", "One.")]
    assert [message.content for message in inner.requests[0].messages] == ["Count"]
    assert outer.requests[0].tools[1].description == "Counts."


def test_a_sub_agent_spends_its_parents_budget(run):
    numbers = count()

    def work(request):
        calls = [{"name": "echo", "args": {"n": next(numbers)}, "id": ""}]
        return AIMessage(tool_calls=calls, usage=Usage(1000, 0))

    helper = Agent(ScriptedModel(work), [echo], name="helper")
    boss = Agent(ScriptedModel([call("helper", task="Work")]), [helper], max_total_tokens=3000)
    result = run(boss, "Go")
    assert (result.reason, next(numbers)) == ("max_total_tokens", 3)
    assert 3000 < result.usage.total_tokens < 3200
    boss.max_total_tokens = 5000
    assert (boss.resume(result.run_id).reason, next(numbers)) == ("max_total_tokens", 6)


def test_a_sub_agent_that_stops_or_fails_is_an_observation(run):
    slow = Agent(ScriptedModel([call("echo", n=1)]), [echo], max_iterations=1, name="slow")
    broke = Agent(ScriptedModel([ModelError("No balance.")]), name="broke")
    model = ScriptedModel([[call("slow", task="a"), call("broke", task="b")], "Done."])
    stopped, failed = results(run(Agent(model, [slow, broke]), "Go"))
    assert "max_iterations" in stopped
    assert "No balance." in failed


def test_an_approval_two_agents_down_pauses_the_whole_run(tmp_path):
    guarded = tool(echo, needs_approval=True)
    clerk = Agent(ScriptedModel([call("echo", n=1), "Echoed."]), [guarded], name="clerk")
    manager = Agent(ScriptedModel([call("clerk", task="a"), "Managed."]), [clerk], name="manager")
    model = ScriptedModel([call("manager", task="b"), "Done."])
    paused = Agent(model, [manager], store=tmp_path / "runs.db").run("Go")
    [pending] = paused.pending
    assert (pending.id, pending.tool) == ("0.0.0", "echo")
    later = Agent(model, [manager], store=tmp_path / "runs.db")
    assert results(later.resume(paused.run_id, pending.approve({"n": 2}))) == ["Managed."]


def test_as_tool_names_an_agent_and_can_be_called_directly():
    expert = Agent(ScriptedModel(["Yes."])).as_tool("expert", "Knows.", needs_approval=True)
    assert expert.invoke("Is it?") == "Yes."
    assert Agent(ScriptedModel([call("expert", task="Is it?")]), [expert]).run("Go").pending


@pytest.mark.parametrize("limit", [{"max_iterations": 3}, {"max_total_tokens": 400}])
def test_a_sub_agent_at_its_limit_is_asked_what_it_has_found(limit):
    def work(request):
        found = [m.content.split()[0] for m in request.messages if m.type == "tool"]
        if request.tool_choice == "none":
            return f"Secret: {' '.join(found)}"
        calls = [{"name": "echo", "args": {"n": len(found)}, "id": ""}]
        return AIMessage(tool_calls=calls, usage=Usage(100, 0))

    class Redact:
        def on_answer(self, ctx, output):
            return output.replace("Secret", "Seen")

    helper = Agent(ScriptedModel(work), [echo], name="helper", hooks=[Redact()], **limit)
    boss = Agent(ScriptedModel([call("helper", task="Count"), "Done."]), [helper])
    [found] = results(boss.run("Go"))
    assert found.endswith("Seen: 0 1 2") and next(iter(limit)) in found


def test_a_typed_sub_agent_at_its_limit_may_say_in_words_what_it_found():
    def look() -> str:
        """Look."""
        return "B-7"

    model = ScriptedModel([ScriptedModel.call("look"), "So far, B-7."])
    scout = Agent(
        model, [look], name="scout", description="Looks.", output_type=list[int], max_iterations=1
    )
    result = Agent(ScriptedModel([ScriptedModel.call("scout", task="Go"), "Ok."]), [scout]).run("?")
    assert result.steps[0].observation.endswith("It had found:]\nSo far, B-7.")
