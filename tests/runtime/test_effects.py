"""What a tool does is done once, in order, and stays in the log as it was."""

import asyncio
import copy
import logging
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import FrozenInstanceError

import pytest
from support.running import last_text, results

from gofer import (
    Agent,
    File,
    GoferError,
    ModelError,
    RunPaused,
    ScriptedModel,
    Tool,
    UsageError,
    events,
    tool,
)
from gofer.runtime.decisions import choose_pending

call = ScriptedModel.call


class Crash(BaseException):
    """Ends a session as a kill would, since the runtime catches no such exception."""


def test_sync_tools_take_turns_even_in_sibling_sub_agents(run):
    busy, order = threading.Lock(), []

    def withdraw(amount: int) -> int:
        """Withdraw."""
        assert busy.acquire(blocking=False)
        threading.Event().wait(0.02)
        order.append(amount)
        busy.release()
        return amount

    def clerk(name, amount):
        return Agent(ScriptedModel([call("withdraw", amount=amount), "Ok."]), [withdraw], name=name)

    own = [call("withdraw", amount=n) for n in (3, 1, 2)]
    model = ScriptedModel([own, [call("a", task="Go"), call("b", task="Go")], "Done."])
    run(Agent(model, [withdraw, clerk("a", 4), clerk("b", 5)]), "Go")
    assert (order[:3], sorted(order[3:])) == ([3, 1, 2], [4, 5])


def test_sync_tools_and_their_cursors_stay_on_the_callers_thread():
    with closing(sqlite3.connect(":memory:")) as connection:

        def count(n: int) -> object:
            """Count."""
            return connection.execute("SELECT ?", [n])

        model = ScriptedModel([[call("count", n=1), call("count", n=2)], "Done."])
        assert results(Agent(model, [count]).run("Go")) == [[(1,)], [(2,)]]


@pytest.mark.parametrize(
    ("again", "waits"), [({"amount": "5", "to": "ada"}, True), ({"amount": 6}, False)]
)
def test_the_same_call_after_a_timeout_waits_for_a_person(again, waits):
    paid = []

    @tool(timeout=0.01)
    async def pay(amount: int, to: str = "ada") -> None:
        """Pay."""
        paid.append(amount)
        await asyncio.sleep(30)

    model = ScriptedModel([call("pay", amount=5), call("pay", **again), "Done."])
    result = asyncio.run(Agent(model, [pay]).arun("Go"))
    assert [pending.kind for pending in result.pending] == ["uncertain"] * waits
    assert paid == ([5] if waits else [5, 6])


def test_an_approval_does_not_also_answer_whether_to_pay_again():
    paid = []

    @tool(needs_approval=True)
    def pay(amount: int, currency: str = "EUR") -> None:
        """Pay."""
        paid.append(amount)
        raise Crash

    agent = Agent(ScriptedModel([call("pay", amount=5), "Done."]), [pay])
    [first] = agent.run("Go", run_id="r").pending
    assert first.args == {"amount": 5, "currency": "EUR"}
    with pytest.raises(Crash):
        agent.resume("r", first.approve())
    [second] = agent.resume("r").pending
    with pytest.raises(UsageError, match="does not wait for a decision"):
        agent.resume("r", first.approve())
    assert (agent.resume("r", second.use("paid")).output, paid) == ("Done.", [5])


def test_a_call_that_keeps_killing_its_process_is_set_aside(tmp_path):
    program = '''
import os, sys
from gofer import Agent, ScriptedModel, tool

@tool(idempotent=True)
def report() -> None:
    """Report."""
    os._exit(9)

model = ScriptedModel([ScriptedModel.call("report")])
Agent(model, [report], store=sys.argv[1]).run("Go", run_id="r")
'''
    command = [sys.executable, "-c", program, tmp_path / "runs.db"]
    ends = [subprocess.run(command, capture_output=True, text=True) for _ in range(5)]
    assert [end.returncode for end in ends] == [9, 9, 9, 1, 9]  # a person may try again
    assert "set aside" in ends[3].stderr


def test_interrupting_an_idempotent_call_does_not_count_as_a_crash():
    interruptions = [KeyboardInterrupt] * 5

    @tool(idempotent=True)
    def report() -> str:
        """Report."""
        if interruptions:
            raise interruptions.pop()
        return "made"

    agent = Agent(ScriptedModel([call("report"), "Done."]), [report])
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt):
            agent.run("Go", run_id="r")
    assert results(agent.resume("r")) == ["made"]


def test_no_tool_listener_or_caller_can_rewrite_the_log(run):
    cart = []

    def add(order: dict) -> list:
        """Add to the cart."""
        cart.append(order["items"].pop())
        return cart

    calls = [call("add", order={"items": [item]}) for item in ("tea", "milk")]
    agent = Agent(ScriptedModel([*calls, "Done."]), [add])
    run(agent, "Go", run_id="r").steps[0].observation.clear()
    *_, asked, first, _, second = agent.model.requests[-1].messages
    assert asked.tool_calls[0]["args"] == {"order": {"items": ["tea"]}}
    assert (first.content, second.content) == ('["tea"]', '["tea", "milk"]')
    assert results(agent.resume("r")) == [["tea"], ["tea", "milk"]]
    started = next(e for e in agent.store.events("r") if isinstance(e, events.CallStarted))
    with pytest.raises(TypeError, match="read-only"):
        started.args["order"]["items"].append("secret")
    with pytest.raises(FrozenInstanceError):
        started.tool = "other"
    copy.deepcopy(started.args)["order"]["items"].append("allowed")


def test_what_async_and_nested_iterators_yield_reaches_the_model_and_the_caller(run):
    async def news():
        """List news."""
        yield "up"
        yield "down"

    async def orders() -> object:
        """List orders."""
        return [{"items": map(str.upper, ["bolt"])}]

    model = ScriptedModel([call("news"), call("orders"), "Done."])
    assert results(run(Agent(model, [news, orders]), "Go")) == [
        ["up", "down"],
        [{"items": ["BOLT"]}],
    ]
    assert "BOLT" in last_text(model.requests[-1])


def test_a_task_cancelled_inside_a_tool_fails_only_its_call(run):
    async def quote() -> None:
        """Quote."""
        inner = asyncio.create_task(asyncio.sleep(30))
        inner.cancel()
        await inner

    result = run(Agent(ScriptedModel([call("quote"), "None."]), [quote]), "Go")
    assert (result.output, result.steps[0].failed) == ("None.", True)


def test_an_exit_in_a_tool_fails_the_run_and_keeps_its_status(run):
    def leave() -> None:
        """Leave."""
        sys.exit(3)

    agent = Agent(ScriptedModel([call("leave")]), [leave])
    with pytest.raises(GoferError, match=r"sys.exit\(3\)") as raised:
        run(agent, "Go", run_id="r")
    assert (raised.value.code, agent.store.run("r").status) == (3, "failed")


def test_an_exception_is_masked_and_its_traceback_logged(caplog):
    key = "made0up9Zq4Lw7Xk2Vb8Nc5Rt1Hy6Jd3"

    def look_up() -> None:
        """Look up."""
        raise OSError(f"404 for https://weather.example/now?q=Paris&api_key={key}")

    model = ScriptedModel([call("look_up"), "Done."])
    with caplog.at_level(logging.WARNING):
        Agent(model, [look_up]).run("Go")
    assert "q=Paris" in last_text(model.requests[-1])
    assert "in look_up" in caplog.text
    assert key not in caplog.text + last_text(model.requests[-1])


def test_an_async_approval_test_is_awaited(run):
    async def is_large(args):
        return args["amount"] > 100

    @tool(needs_approval=is_large)
    def pay(amount: int) -> None:
        """Pay."""

    model = ScriptedModel([call("pay", amount=1), call("pay", amount=500)])
    assert [p.args for p in run(Agent(model, [pay]), "Go").pending] == [{"amount": 500}]


def test_a_sub_agent_that_gives_no_answer_says_what_it_did():
    def pay(amount: int) -> str:
        """Pay."""
        return "Paid."

    clerk = Agent(ScriptedModel([call("pay", amount=5), ModelError("Down.")]), [pay], name="clerk")
    model = ScriptedModel([call("clerk", task="Pay 5."), "Done."])
    Agent(model, [clerk]).run("Go")
    assert last_text(model.requests[1]).endswith('changes something:\npay {"amount": 5}')


def test_approving_all_twice_does_not_repeat_another_call_that_crashed():
    def pay() -> str:
        """Pay."""
        raise Crash

    sign = Tool("sign", str, "Sign.", needs_approval=True)
    agent = Agent(ScriptedModel([call("sign", tool_input="x"), call("pay")]), [sign, pay])
    paused = agent.run("Go")
    with pytest.raises(Crash):
        agent.resume(paused.run_id, paused.pending[0].approve())
    run = agent.resume(paused.run_id).run
    with pytest.raises(UsageError, match=r"name it: 1 \(pay\)"):
        choose_pending(run, None, approving=True)


def test_a_step_keeps_a_result_that_its_tool_later_changes():
    cart = []

    def add(item: str) -> dict:
        """Add to the cart."""
        cart.append(item)
        return {"cart": cart}

    model = ScriptedModel([call("add", item="tea"), call("add", item="jam"), "Done."])
    assert results(Agent(model, [add]).run("Go")) == [{"cart": ["tea"]}, {"cart": ["tea", "jam"]}]


def test_files_deep_in_a_result_are_attached():
    photo = File(b"\x89PNG....", "image/png", "a.png")
    model = ScriptedModel([call("album", tool_input="x"), "Nice."])
    Agent(model, [Tool("album", lambda _: {"photos": [{"file": photo}]}, "List.")]).run("Go")
    assert model.requests[1].messages[-1].files == (photo,)


def test_an_agent_invoked_as_a_tool_does_not_pass_a_pause_for_an_answer():
    sign = Tool("sign", str, "Sign.", needs_approval=True)
    with pytest.raises(RunPaused):
        Agent(ScriptedModel([call("sign", tool_input="x")]), [sign]).as_tool().invoke("Go")
