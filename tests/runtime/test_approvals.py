import asyncio
from contextlib import aclosing

import pytest
from support.running import last_text, results

from gofer import Agent, Decision, GoferError, ScriptedModel, UsageError, events, tool

call = ScriptedModel.call


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(needs_approval=lambda args: args["amount"] > 100)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return f"paid {amount}"

    return pay


@pytest.mark.parametrize(
    ("decide", "amounts", "told"),
    [
        (lambda pending: pending.approve(), [500], "paid 500"),
        (lambda pending: pending.approve({"amount": 200}), [200], 'arguments to {"amount": 200}'),
        (lambda pending: pending.deny("Too much."), [], "did not run. Too much."),
        (lambda pending: pending.use("paid in cash"), [], "paid in cash"),
    ],
)
def test_a_person_decides(run, pay, paid, decide, amounts, told):
    model = ScriptedModel([call("pay", amount=500), "Done."])
    agent = Agent(model, [pay])
    paused = run(agent, "Go")
    [pending] = paused.pending
    assert (paused.status, pending.tool, pending.args) == ("paused", "pay", {"amount": 500})
    assert agent.resume(paused.run_id).pending == paused.pending
    assert paid == []
    assert asyncio.run(agent.aresume(paused.run_id, decide(pending))).output == "Done."
    assert paid == amounts
    assert told in last_text(model.requests[1])


def test_siblings_finish_and_decisions_can_come_one_by_one(pay, paid, tmp_path):
    pay.parallel = True
    model = ScriptedModel([[call("pay", amount=n) for n in (500, 5, 700)], "Done."])

    def agent():
        return Agent(model, [pay], store=tmp_path / "runs.db")

    paused = agent().run("Go")
    first, second = paused.pending
    assert paid == [5]
    assert agent().resume(paused.run_id, second.approve()).pending == (first,)
    assert agent().resume(paused.run_id, first.approve()).status == "finished"
    assert paid == [5, 700, 500]


def test_calls_that_must_keep_their_order_wait_behind_a_pending_one(pay, paid):
    agent = Agent(ScriptedModel([[call("pay", amount=n) for n in (500, 5, 700)], "Done."]), [pay])
    paused = agent.run("Go")
    assert ([pending.id for pending in paused.pending], paid) == (["0", "2"], [])
    agent.resume(paused.run_id, *(pending.approve() for pending in paused.pending))
    assert paid == [500, 5, 700]


def test_a_bad_decision_changes_nothing(pay, paid):
    agent = Agent(ScriptedModel([call("pay", amount=500), "Done."]), [pay])
    paused = agent.run("Go")
    [pending] = paused.pending
    with pytest.raises(GoferError, match=r"edited arguments.*amount"):
        agent.resume(paused.run_id, pending.approve({"amount": "lots"}))
    with pytest.raises(GoferError, match="pay, a tool that agent lacks"):
        Agent(agent.model, store=agent.store).resume(paused.run_id, pending.approve())
    agent.resume(paused.run_id, pending.approve())
    with pytest.raises(GoferError, match="does not wait for a decision"):
        agent.resume(paused.run_id, pending.approve())
    assert paid == [500]


def test_a_pending_call_needs_a_real_decision_whatever_its_tool_says_later(pay, paid):
    agent = Agent(ScriptedModel([call("pay", amount=500)]), [pay])
    paused = agent.run("Go")
    pay.needs_approval = False
    assert agent.resume(paused.run_id).pending == paused.pending
    with pytest.raises(GoferError, match="approve, deny, use or answer"):
        agent.resume(paused.run_id, Decision("0", "reject"))
    assert paid == []


def test_a_broken_approval_test_asks(pay):
    pay.needs_approval = lambda args: args["missing"]
    assert Agent(ScriptedModel([call("pay", amount=1)]), [pay]).run("Go").status == "paused"


@pytest.mark.parametrize("idempotent", [False, True])
def test_an_interrupted_call_is_rerun_only_if_that_is_harmless(idempotent):
    attempts = []

    @tool(idempotent=idempotent)
    def send() -> str:
        """Send."""
        attempts.append(1)
        if len(attempts) == 1:
            raise KeyboardInterrupt
        return "sent"

    agent = Agent(ScriptedModel([call("send"), "Done."]), [send])
    with pytest.raises(KeyboardInterrupt):
        agent.run("Go", run_id="r")
    result = agent.resume("r")
    if not idempotent:
        assert (result.pending[0].kind, len(attempts)) == ("uncertain", 1)
        result = agent.resume("r", result.pending[0].approve())
    assert results(result) == ["sent"]


@pytest.mark.parametrize("driver", ["sync", "async"])
@pytest.mark.parametrize("seen", range(1, 12))
def test_a_stream_closed_at_any_event_resumes_to_the_same_end(pay, paid, tmp_path, driver, seen):
    def reply(request):
        return "All done." if request.messages[-1].type == "tool" else call("pay", amount=5)

    agent = Agent(ScriptedModel(reply), [pay], store=tmp_path / "runs.db")

    async def read():
        async with aclosing(agent.astream("Go", run_id="r")) as stream:
            for _ in range(seen):
                await anext(stream)

    if driver == "async":
        asyncio.run(read())
    else:
        stream = agent.stream("Go", run_id="r")
        for _ in range(seen):
            next(stream)
        stream.close()
    assert (agent.resume("r").output, paid) == ("All done.", [5])


def test_a_run_id_makes_asking_twice_harmless(pay, paid):
    agent = Agent(ScriptedModel([call("pay", amount=5), "Done."]), [pay])
    assert agent.run("Go", run_id="r") == agent.run("Go", run_id="r")
    assert paid == [5]
    with pytest.raises(GoferError, match="another question"):
        agent.run("Stop", run_id="r")


def test_a_run_in_hand_cannot_be_resumed():
    agent = Agent(ScriptedModel(["Hi."]))
    stream = agent.stream("Go")
    started = next(stream)
    assert isinstance(started, events.Started)
    with pytest.raises(GoferError, match="already running"):
        agent.resume(started.run_id)


def test_without_a_store_old_runs_are_forgotten_but_not_paused_ones(pay):
    agent = Agent(ScriptedModel([call("pay", amount=500), *["Done."] * 151]), [pay])
    paused = agent.run("Go")
    for _ in range(150):
        agent.run("Go")
    assert len(agent.store.runs(limit=500)) == 101
    assert agent.resume(paused.run_id, paused.pending[0].deny()).output == "Done."


def test_writes_asks_only_about_a_tool_that_is_not_idempotent():
    def made(**options):
        return tool(lambda: None, description="Do it.", **options)

    assert made(needs_approval="writes").needs_approval is True
    assert made(needs_approval="writes", idempotent=True).needs_approval is False
    with pytest.raises(UsageError, match=r"cannot be 'never'.*\"writes\""):
        made(needs_approval="never")


def test_a_resume_needs_the_same_name_and_only_the_tools_of_open_calls(pay, paid):
    first = Agent(ScriptedModel([call("pay", amount=500)] * 2), [pay, tool("old")(pay.func)])
    [kept], [gone] = (first.run("Go", run_id=run_id).pending for run_id in "ab")

    def later(*tools, **options):
        return Agent(ScriptedModel(["Done."]), tools, store=first.store, **options)

    with pytest.raises(GoferError, match="belongs to the agent 'agent'"):
        later(pay, name="marketing").resume("a", kept.approve())
    assert later(pay).resume("a", kept.approve()).output == "Done."
    assert (later().resume("b", gone.deny()).output, paid) == ("Done.", [500])
