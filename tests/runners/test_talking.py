"""Texts, decisions and cancels, on each runner."""

import asyncio
from threading import Event

import pytest
from runners.desks import everything_in, on
from support.served import until

from gofer import (
    Agent,
    Blocked,
    ModelError,
    RunEnded,
    RunNotFound,
    ScriptedModel,
    UsageError,
    ask_user,
    events,
    tool,
)
from gofer.drivers.blocking import run_sync

call = ScriptedModel.call
ASK = call("ask_user", question="Which colour?")
on_workers = on("workers-postgres")


@pytest.fixture
def hold(desk):
    def hold() -> str:
        """Take a while."""
        return desk.gate.hold()

    return hold


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(needs_approval=True)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    return pay


class Censor:
    def on_question(self, ctx, text):
        if "forbidden" in text:
            raise Blocked("Not that.")
        return text.replace("4111-x", "****") + "!"


def test_texts_sent_during_a_call_follow_its_result_and_one_id_counts_once(desk, hold):
    desk.hire([call("hold"), "Fini."], [hold])
    desk.start(conversation="c")
    desk.gate.wait()
    desk.send("In French.", id="m1")
    desk.send("In French.", id="m1")
    with pytest.raises(UsageError, match="another text"):
        desk.send("In German.", id="m1")
    desk.send("快点。")
    desk.send("快点。")
    desk.gate.open()
    assert desk.settled().output == "Fini."
    assert desk.heard() == ["", "held", "In French.", "快点。", "快点。"]
    assert [each.content for each in desk.store.messages("c")] == ["Go.", *desk.heard(), "Fini."]
    assert desk.agent.replay("r").output == "Fini."

    desk.send("In French.", id="m1")  # a repeat succeeds even now
    with pytest.raises(RunEnded):
        desk.send("Too late.")


def test_a_text_sent_during_the_last_request_is_answered_too(desk):
    desk.hire([lambda _: desk.gate.hold("Done."), "Fini."])
    desk.start(conversation="c")
    desk.gate.wait()
    desk.send("In French.")
    desk.gate.open()
    assert desk.settled().output == "Fini."
    assert desk.heard() == ["Done.", "In French."]
    assert [each.content for each in desk.store.messages("c")] == ["Go.", *desk.heard(), "Fini."]
    assert len(desk.events(events.Finished)) == 1
    assert desk.agent.replay("r").output == "Fini."


def test_a_text_keeps_a_direct_result_from_ending_the_run(desk, hold):
    desk.hire([call("hold"), "Fini."], [tool(return_direct=True)(hold)])
    desk.start()
    desk.gate.wait()
    desk.send("In French.")
    desk.gate.open()
    assert desk.settled().output == desk.agent.replay("r").output == "Fini."


def test_a_text_neither_approves_nor_answers(desk, pay, paid):
    desk.hire([call("pay", amount=4), ASK, "Done."], [pay, ask_user])
    desk.start()
    for count, kind in enumerate(("approval", "question"), 1):
        [pending] = desk.settled().pending
        desk.send("yes")
        desk.until(lambda count=count: len(desk.events(events.Received)) == count)
        assert (desk.settled().pending, pending.kind, len(paid)) == ((pending,), kind, count - 1)
        desk.send(pending.answer("Blue.") if pending.is_wait else pending.approve())
    assert desk.settled().output == "Done."
    assert desk.heard() == ["", "paid", "yes", "", "Blue.", "yes"]
    assert desk.agent.replay("r").output == "Done."


@pytest.mark.parametrize("status", ["stopped", "failed"])
def test_a_text_is_kept_until_a_resume(desk, status):
    desk.hire([ModelError("No."), "Fini."] if status == "failed" else ["Fini."])
    desk.agent.max_iterations = 0 if status == "stopped" else 5
    desk.start()
    assert desk.settled().status == status
    desk.agent.max_iterations = 5
    desk.send("In French.")
    assert (desk.store.run("r").status, list(desk.store.due())) == (status, [])
    desk.resume()
    assert (desk.settled().output, desk.heard()) == ("Fini.", ["In French."])


def test_what_cannot_be_read_is_refused(desk):
    desk.hire([], hooks=[Censor()])
    desk.start("forbidden")
    assert desk.settled().reason == "blocked"
    with pytest.raises(RunEnded):
        desk.send("Hello?")
    with pytest.raises(RunNotFound):
        desk.send("Hello?", run_id="other")
    with pytest.raises(UsageError, match="Give a text"):
        desk.send(" ")
    with pytest.raises(UsageError, match="10 MB"):
        desk.send("x" * 10_000_001)


def test_texts_and_answers_pass_the_hooks_once_and_leave_nothing_behind(desk, hold):
    desk.hire([call("hold"), ASK, "Done."], [hold, ask_user], hooks=[Censor()])
    desk.start(conversation="c")
    desk.gate.wait()
    desk.send("Card 4111-x")
    desk.send("A forbidden text")
    desk.gate.open()
    [pending] = desk.settled().pending
    desk.send(pending.answer("A forbidden answer"))
    assert desk.settled().pending == (pending,)
    desk.send(pending.answer("Blue 4111-x"))
    assert desk.settled().output == "Done."
    assert desk.heard() == ["", "held", "Card ****!", "", "Blue ****!"]
    assert [each.kind for each in desk.events(events.Ignored)] == ["text", "decision"]
    assert not any(secret in everything_in(desk.store) for secret in ("4111-x", "forbidden"))
    assert desk.agent.replay("r").output == "Done."


def test_a_blocked_answer_does_not_stand_in_the_way_of_the_next():
    agent = Agent(ScriptedModel([ASK, "Done."]), [ask_user], hooks=[Censor()])
    [pending] = agent.run("Go.", run_id="r").pending
    agent.send("r", pending.answer("forbidden"))
    agent.send("r", pending.answer("Blue"))
    assert agent.resume("r").steps[0].observation == "Blue!"


def test_a_decision_counts_once_and_another_is_refused(desk, pay, paid):
    desk.hire([call("pay", amount=4), lambda _: desk.gate.hold("Done.")], [pay])
    desk.start()
    [pending] = desk.settled().pending
    desk.send(pending.approve())
    with pytest.raises(UsageError, match=r"decided otherwise|does not wait"):
        desk.send(pending.deny())
    desk.gate.open()
    assert (desk.settled().output, paid) == ("Done.", [4])
    desk.agent.send("r", pending.approve())


def test_a_cancel_ends_a_paused_run_and_says_what_was_not_read(desk, pay, paid):
    desk.hire([call("pay", amount=4)], [pay])
    desk.start()
    [pending] = desk.settled().pending
    desk.cancel()
    desk.cancel()
    assert (desk.settled().reason, paid, list(desk.store.due())) == ("cancelled", [], [])
    with pytest.raises(RunEnded):
        desk.send("Hello?")
    with pytest.raises(RunEnded):
        desk.agent.send("r", pending.approve())


@pytest.mark.parametrize("inside", [False, True], ids=["call", "sub-agent"])
def test_a_cancel_interrupts_an_async_call(desk, inside):
    interrupted = Event()

    async def hang() -> None:
        """Never end."""
        desk.gate.reached.set()
        try:
            await asyncio.sleep(600)
        finally:
            interrupted.set()

    helper = Agent(ScriptedModel([call("hang")]), [hang], name="helper")
    desk.hire([call("helper", task="Go.") if inside else call("hang")], [hang, helper])
    desk.start()
    desk.gate.wait()
    desk.send("Unread.")
    desk.cancel()
    assert (desk.settled().reason, len(desk.model.requests)) == ("cancelled", 1)
    assert interrupted.wait(60)
    # The text was logged during the call, unless the cancel overtook it.
    ignored = [each.why for each in desk.events(events.Ignored)]
    was_logged = bool(desk.events(events.Received))
    assert ignored == ([] if was_logged else ["The run was cancelled first."])
    assert ("Unread." in everything_in(desk.store)) == was_logged


@pytest.mark.parametrize("during", ["call", "request", "answer"])
def test_nothing_begins_after_a_cancel(desk, hold, during):
    made = []

    def note() -> None:
        """Have an effect."""
        made.append(1)

    replies = {
        "call": [call("hold"), call("note")],
        "request": [lambda _: desk.gate.hold(call("note"))],
        "answer": [lambda _: desk.gate.hold("Done.")],
    }
    desk.hire(replies[during], [hold, note])
    desk.start()
    desk.gate.wait()
    desk.cancel()
    if not desk.is_async:  # a sync run learns of it once its own thread is free
        desk.gate.open()
    assert (desk.settled().reason, made, len(desk.model.requests)) == ("cancelled", [], 1)


@on_workers
def test_a_queued_run_reads_its_texts_first(desk):
    desk.hire(["Fini."], hooks=[Censor()], working=False)
    desk.start()
    desk.send("In French.")
    desk.agent.send("r", "Card 4111-x")
    assert "4111-x" not in everything_in(desk.store)
    desk.begin_work()
    assert (desk.settled().output, desk.heard()) == ("Fini.", ["In French.!", "Card ****!"])


@on_workers
def test_a_queued_run_is_cancelled_with_no_worker_and_keeps_nothing_unscreened(desk):
    desk.hire([], working=False)
    desk.start("Card 4111-x")
    desk.send("Card 4111-x")
    desk.cancel()
    assert desk.store.run("r").reason == "cancelled"
    assert "4111-x" not in everything_in(desk.store)


@on_workers
def test_a_queued_run_whose_instructions_raise_fails_once(desk):
    def instructions(ctx):
        tries.append(1)
        return "Be brief." if len(tries) > 1 else 1 / 0

    tries = []
    desk.hire(["Done."], instructions=instructions)
    desk.start()
    assert desk.settled().status == "failed"
    run_sync(desk.client.temporal.wake(desk.store.run("r")))
    workflow = desk.store.run("r").origin["temporal"]["workflow"]
    asyncio.run(desk.client.temporal.client.get_workflow_handle(workflow).result())
    assert (desk.settled().status, tries) == ("failed", [1])
    desk.resume()
    assert desk.settled().output == "Done."


@on_workers
def test_a_cancel_is_not_lost_when_the_run_then_fails_to_begin(desk):
    desk.hire([], instructions=lambda ctx: 1 / desk.gate.hold(0))
    desk.start()
    desk.gate.wait()
    desk.cancel()
    desk.gate.open()
    desk.until(lambda: desk.store.run("r").reason == "cancelled")


def test_a_plain_agent_reaches_a_run_whatever_runs_it(desk):
    desk.hire([ASK, "Done."], [ask_user])
    desk.start()
    desk.agent.send("r", desk.settled().pending[0].answer("Blue."))
    assert desk.settled().output == "Done."
    until(lambda: not any(desk.store.due()))
