import asyncio
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest
from support import chat_server as served
from support.hooks import hook
from support.running import last_text, results

from gofer import Agent, AIMessage, ChatOpenAI, GoferError, ScriptedModel, Usage, tool

call = ScriptedModel.call


def echo(n: int) -> int:
    """Return a number."""
    return n


def tireless(**options):
    """A model that makes a new call for 100 tokens, for ever."""
    numbers = count()

    def reply(request):
        n = next(numbers)
        calls = [{"name": "echo", "args": {"n": n}, "id": f"c{n}"}]
        return AIMessage(tool_calls=calls, usage=Usage(90, 10))

    return ScriptedModel(reply, **options)


@pytest.mark.parametrize(
    ("limit", "value"), [("max_iterations", 3), ("max_total_tokens", 250), ("max_cost", 0.3)]
)
def test_a_limit_stops_the_run_and_keeps_its_steps(run, limit, value):
    result = run(Agent(tireless(price=(1000, 2000)), [echo], **{limit: value}), "Go")
    assert (result.status, result.reason, results(result)) == ("stopped", limit, [0, 1, 2])
    assert (result.usage.total_tokens, result.usage.cost) == (300, pytest.approx(0.33))
    assert "stopped" in result.output


def test_a_stopped_run_goes_on_under_a_higher_limit_and_counts_what_it_spent():
    model = tireless()
    first = Agent(model, [echo], max_total_tokens=200)
    run_id = first.run("Go").run_id
    assert len(first.resume(run_id).steps) == 2
    assert (
        len(Agent(model, [echo], max_total_tokens=500, store=first.store).resume(run_id).steps) == 5
    )


def test_no_call_begins_once_a_hook_has_used_up_the_time(run, monkeypatch):
    def pay(amount: int):
        """Pay."""
        paid.append(amount)

    now, paid = time.time, []
    slow = hook(before_tool=lambda *_: monkeypatch.setattr("time.time", lambda: now() + 900))
    model = ScriptedModel([call("pay", amount=1), "Paid."])
    agent = Agent(model, [pay], hooks=[slow], max_execution_time=600)
    assert (run(agent, "Go", run_id="r").reason, paid) == ("max_execution_time", [])
    agent.max_execution_time = None
    assert (agent.resume("r").output, paid) == ("Paid.", [1])


def test_the_time_limit_interrupts_a_tool(run):
    async def hang():
        """Hang."""
        await asyncio.sleep(600)

    result = run(Agent(ScriptedModel([call("hang")]), [hang], max_execution_time=0.5), "Go")
    assert (result.status, result.reason) == ("stopped", "max_execution_time")


@pytest.mark.parametrize("on_the_main_thread", [True, False])
def test_the_time_limit_interrupts_a_sync_tool_in_a_sync_run(on_the_main_thread, monkeypatch):
    monkeypatch.setattr("gofer.drivers.alarm.GRACE_SECONDS", 0.2)
    release = threading.Event()

    def hang():
        """Hang, and try again after any error."""
        while not release.is_set():
            with suppress(Exception):
                release.wait(600)

    agent = Agent(ScriptedModel([call("hang")]), [hang], max_execution_time=0.5)
    with ThreadPoolExecutor() as pool:
        result = agent.run("Go") if on_the_main_thread else pool.submit(agent.run, "Go").result()
    release.set()
    assert (result.reason, "may still take effect" in result.steps[0][1]) == (
        "max_execution_time",
        True,
    )


@pytest.mark.skipif(sys.platform == "win32", reason="there the tool is left on its thread")
def test_a_tool_that_the_time_limit_interrupts_can_undo_its_work():
    undone = []

    def transfer():
        """Move money."""
        try:
            time.sleep(600)
        except Exception:
            time.sleep(0.3)
            undone.append(True)
            raise

    result = Agent(ScriptedModel([call("transfer")]), [transfer], max_execution_time=0.5).run("Go")
    assert (result.reason, result.steps[0].timed_out, undone) == (
        "max_execution_time",
        True,
        [True],
    )


def test_sub_agents_side_by_side_pass_a_budget_by_one_reply(run):
    clerk = ScriptedModel(lambda request: AIMessage("Done.", usage=Usage(900, 100)))
    model = ScriptedModel([[call("clerk", task=f"Job {n}.") for n in range(8)]])
    result = run(Agent(model, [Agent(clerk, name="clerk")], max_total_tokens=2500), "Go")
    assert (result.reason, len(clerk.requests)) == ("max_total_tokens", 3)


def test_the_time_limit_interrupts_a_model(run, chat_server):
    release = threading.Event()
    server = chat_server(lambda request: release.wait(600) and "Late.")
    assert run(Agent(server.model(), max_execution_time=0.5), "Go").reason == "max_execution_time"
    release.set()


def test_time_spent_waiting_for_a_person_is_free(monkeypatch):
    agent = Agent(
        ScriptedModel([call("echo", n=1), "Done."]),
        [tool(echo, needs_approval=True)],
        max_execution_time=600,
    )
    paused = agent.run("Go")
    monkeypatch.setattr("time.time", lambda: 1e10)
    assert agent.resume(paused.run_id, paused.pending[0].approve()).output == "Done."


@pytest.mark.parametrize(("own", "agents"), [(None, 0.05), (0.05, None), (0.05, 600)])
def test_a_hung_tool_becomes_an_observation(run, own, agents):
    release = threading.Event()

    @tool(timeout=own)
    def hang():
        """Hang."""
        release.wait(600)

    model = ScriptedModel([call("hang"), "Done."])
    assert run(Agent(model, [hang], tool_timeout=agents), "Go").output == "Done."
    assert "hang timed out after 0.05 seconds" in last_text(model.requests[1])
    release.set()


def test_usage_has_the_published_price(chat_server):
    server = chat_server(served.call("echo", n=1), "Done.")
    model = ChatOpenAI(model="gpt-4o-mini", base_url=server.url, api_key=served.KEY)
    usage = Agent(model, [echo], max_cost=1).run("Go").usage
    assert (usage.input_tokens, usage.output_tokens) == (200, 20)
    assert usage.cost == pytest.approx((200 * 0.15 + 20 * 0.6) / 1e6)


def test_a_cost_limit_needs_every_price_up_front():
    unpriced = "ollama:my-own-model"
    known = ScriptedModel([])
    for options in ({"model": unpriced}, {"fallbacks": [unpriced]}, {"tools": [Agent(unpriced)]}):
        with pytest.raises(GoferError, match="price of ollama:my-own-model is not known"):
            Agent(**{"model": known, **options}, max_cost=1)


def test_a_repeat_is_pointed_out_then_an_answer_demanded_then_the_run_stopped(run):
    model = ScriptedModel(lambda request: call("echo", n=1))
    result = run(Agent(model, [echo]), "Go")
    assert (result.status, result.reason, results(result)) == ("stopped", "loop", [1, 1, 1])
    _, fresh, warned, pressed = model.requests
    assert last_text(fresh) == "1"
    assert "already did this" in last_text(warned)
    assert "best final answer" in last_text(pressed)
    assert (warned.tool_choice, pressed.tool_choice) == ("auto", "none")


@pytest.mark.parametrize("length", [2, 3, 7])
def test_a_cycle_ends_in_an_answer_in_its_third_lap(length):
    numbers = count()
    model = ScriptedModel(
        lambda asked: (
            "Enough." if asked.tool_choice == "none" else call("echo", n=next(numbers) % length)
        )
    )
    assert Agent(model, [echo]).run("Go").output == "Enough."
    assert len(model.requests) == 2 * length + 3


@pytest.mark.parametrize(("polling", "next_result"), [(True, lambda: 0), (False, count().__next__)])
def test_polling_and_changing_results_are_no_loop(polling, next_result):
    @tool(polling=polling)
    def status() -> int:
        """Check."""
        return next_result()

    model = ScriptedModel([call("status")] * 8 + ["Done."])
    assert Agent(model, [status]).run("Go").output == "Done."
    assert last_text(model.requests[-1]).isdigit()


@pytest.mark.parametrize(
    "numbers", [[0, 1, 0, 1], [0, 1, 0, 2, 0, 3, 0, 4, 0], [*range(9), 3, 1, 3]]
)
def test_doing_something_again_later_is_no_loop(numbers):
    model = ScriptedModel([*(call("echo", n=n) for n in numbers), "Done."])
    assert Agent(model, [echo]).run("Go").output == "Done."
    assert [last_text(request) for request in model.requests[1:]] == list(map(str, numbers))


def test_the_default_limit_follows_the_model_and_a_chosen_one_does_not():
    agent, chosen = Agent(tireless(), [echo]), Agent("local", max_iterations=200)
    assert len(agent.run("Go").steps) == 200
    agent.model = "local"
    assert (agent.max_iterations, chosen.max_iterations) == (25, 200)


@pytest.mark.parametrize("limit", [{"max_iterations": 20}, {"max_total_tokens": 2000}])
def test_a_model_is_told_when_it_nears_a_limit_and_when_that_is_raised(limit):
    agent = Agent(model := tireless(), [echo], **limit)
    run_id = agent.run("Go").run_id
    told = {n: text for n, r in enumerate(model.requests) if "limit" in (text := last_text(r))}
    assert list(told) == [16, 19] and "answer now" in told[19]
    setattr(agent, *next((name, value * 2) for name, value in limit.items()))
    agent.resume(run_id)
    assert "raised" in last_text(model.requests[20])
