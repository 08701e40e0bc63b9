"""Which runs a server or a worker takes up by itself, and which it leaves alone."""

import signal
import subprocess
import sys
import time
from copy import copy

import pytest
from runners.desks import ServerDesk, on
from support.served import Served, until

from gofer import Agent, Context, ScriptedModel, Wait, ask_user, events, open_store
from gofer.runners.sweep import EVERY_SECONDS
from gofer.store.postgres import LEASE_SECONDS

call = ScriptedModel.call
ASK = call("ask_user", question="Which colour?")


sweeping = on("server-sqlite", "server-postgres", "workers-postgres")


def nap() -> Wait:
    """Wait a moment."""
    return Wait.result(timeout=0.3)


def napper(request):
    return "Done." if request.messages[1:] else call("nap")


def swept(desk):
    """Wait until the sweep has been past all that is due now, by giving it a later timer."""
    twin = copy(desk.agent)
    twin.hooks, twin.model = [], ScriptedModel(napper)
    run_id = twin.run("Nap.").run_id
    until(lambda: events.Resumed in map(type, desk.store.events(run_id)))


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, office):
    location = office.folder / "runs.db"
    if request.param == "postgres":
        location = request.getfixturevalue("postgres_url")
    office.command.env["GOFER_STORE"] = str(location)
    yield (store := open_store(location))
    store.close()


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_the_runs_of_a_server_that_has_gone_go_on_under_one_that_was_there(office, store, how):
    first, second = (Served(office.command, "serve", "clerk.py:agent") for _ in range(2))
    runs = [first.start(f"note {n}; look gate") for n in range(5)]
    office.wait_for("look gate", 5)
    for run_id in runs:  # which must not take them from the first
        second.post(f"/runs/{run_id}/messages", json={"input": "-; -; note sent"})
    assert office.calls().count("look gate") == 5
    getattr(first.process, how)()
    office.open("gate")
    first.process.wait()
    for run_id in runs:
        assert second.settled(run_id)["output"] == "sent"
    assert [office.calls().count(f"note {n}") for n in range(5)] == [1] * 5
    assert office.calls().count("note sent") == 5


def test_a_cancel_reaches_a_run_in_another_process(office, store):
    served = Served(office.command, "serve", "clerk.py:agent")
    run_id = served.start("look never; note late")
    office.wait_for("look never")
    Agent(ScriptedModel([]), store=store).cancel(run_id)
    assert (served.settled(run_id)["reason"], office.calls()) == ("cancelled", ["look never"])


def test_a_run_that_a_person_stopped_is_left_alone_even_if_it_is_sent_a_text(office, store):
    command = office.command
    served = Served(command, "serve", "clerk.py:agent")
    running = command.start("run", "look gate", "--agent", "clerk.py:agent", "--run-id", "r")
    office.wait_for("look gate")
    running.send_signal(signal.SIGINT)
    running.wait()
    office.open("gate")
    log = store.events("r")
    assert served.post("/runs/r/messages", json={"input": "Hello."}).json()["interrupted"]
    assert (list(store.due()), store.events("r")) == ([], log)
    served.post("/runs/r/resume")
    assert served.settled("r")["status"] == "finished"
    assert events.Received("Hello.") in store.events("r")


@sweeping
@pytest.mark.parametrize("name", ["other", "agent"])
def test_another_agents_run_is_left_alone_even_if_it_is_told_things_here(desk, name):
    def other() -> None:
        """Be another tool."""

    desk.hire(napper, [nap, ask_user])
    owner = Agent(ScriptedModel([ASK, "Mine."]), [ask_user, other], name=name, store=desk.store)
    [pending], log = owner.run("Go.", run_id="r").pending, desk.store.events("r")
    desk.send("Hello.")
    desk.send(pending.answer("Blue."))
    swept(desk)
    assert desk.store.events("r") == log
    assert owner.resume("r").output == "Mine."


@on("server-sqlite")
@pytest.mark.parametrize(
    ("names", "is_taken"),
    [("nap ask", True), ("nap", True), ("nap ask more", True), ("nap more", False), ("", False)],
)
def test_served_agents_with_no_name_are_told_apart_by_their_tools(desk, names, is_taken):
    def more() -> None:
        """Be another tool."""

    tools, before = {"nap": nap, "ask": ask_user, "more": more}, ServerDesk(desk.location)
    before.hire([lambda _: before.gate.hold(ASK)], map(tools.get, names.split()))
    before.start()
    before.gate.wait()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gofer.runners.local.GRACE_SECONDS", 0)
        before.stack.close()
    before.gate.open()
    desk.hire(lambda _: "Done.", [nap, ask_user])
    swept(desk)
    assert (events.Resumed in map(type, desk.store.events("r"))) == is_taken


SHOP = """
from gofer import Agent, CheckSources, ScriptedModel, Wait

def nap() -> Wait:
    "Wait."
    return Wait.result(timeout=600)

def refund() -> None:
    "Refund an order."

def model(answer):
    call = ScriptedModel.call("nap")
    return ScriptedModel(lambda request: answer if request.messages[-1].type == "tool" else call)

def make():
    return Agent(model("Made."), [nap], instructions="Be brief.", store="runs.db")

made = make()
staff = Agent(model("Staff."), [nap, refund], store="runs.db")
twin = Agent(model("Twin."), [nap], hooks=[CheckSources()], store="runs.db")
"""


@pytest.mark.parametrize(
    ("tools", "heir", "answer"),
    [
        ("[nap, refund]", "shop.py:agent", "New."),
        ("lambda ctx: [nap]", "shop.py:agent", "New."),
        ("[nap]", "moved.py:agent", "Old."),
    ],
)
def test_an_agent_with_no_name_is_known_by_where_or_how_it_is_made(command, tools, heir, answer):
    first = SHOP + "agent = Agent(model('Old.'), [nap], store='runs.db')\n"
    begin = "agent.send('r', agent.run('Go.', run_id='r').pending[0].use('Rested.'))"
    subprocess.run(
        [sys.executable, command.write("shop.py", first + begin)], cwd=command.folder, check=True
    )
    command.write("moved.py", first)
    command.write("other.py", first.replace("[nap]", "[nap, refund]"))
    command.write(
        "shop.py",
        SHOP + f"agent = Agent(model('New.'), {tools}, instructions='Be new.', store='runs.db')",
    )
    for name in "shop.py:staff", "shop.py:twin", "shop.py:made", "other.py:agent":
        other = Served(command, "serve", name)
        until(lambda other=other: "Run r is due, and is left" in other.log.read_text())
        other.process.kill()
    assert Served(command, "serve", heir).settled("r")["output"] == answer


@on("server-memory", "server-sqlite")
def test_a_full_server_wakes_what_is_due_once_it_has_room(desk):
    replies = [ASK, lambda _: desk.gate.hold("First."), "Second."]
    desk.hire(replies, [ask_user], serving={"max_runs": 1})
    desk.start()
    [pending] = desk.settled().pending
    until(lambda: desk.http.post("/runs", json={"input": "Hold."}).status_code == 201)
    desk.gate.wait()
    desk.send(pending.answer("Blue."))
    assert desk.store.run("r").queued
    desk.gate.open()
    assert desk.settled().output == "Second."


@on("server-sqlite")
def test_a_slow_hook_holds_up_neither_its_sender_nor_the_sweep(desk):
    class Slow:
        def on_question(self, ctx, text):
            return desk.gate.hold(text) if text == "Slow." else text

    desk.hire(lambda request: ASK, [nap, ask_user], hooks=[Slow()])
    desk.start()
    desk.settled()
    Agent(ScriptedModel([]), store=desk.store).send("r", "Slow.")
    desk.gate.wait()
    swept(desk)


@sweeping
@pytest.mark.parametrize("cause", ["text", "broken hook", "missing tool"])
def test_no_run_stays_due_once_it_has_been_woken(desk, cause, monkeypatch):
    class Broken:
        def on_question(self, ctx, text):
            raise RuntimeError

    tools = [nap] if cause == "missing tool" else [nap, ask_user]
    desk.hire(napper, tools, name="shop", hooks=[Broken()] * (cause == "broken hook"))
    earlier = Agent(ScriptedModel([ASK]), [ask_user], name="shop", store=desk.store)
    earlier.run("Go.", run_id="r")
    earlier.send("r", "Hello.")
    until(lambda: desk.events(events.Received | events.Failed))
    assert desk.settled().status == ("paused" if cause == "text" else "failed")
    taken, acquire = [], desk.store.acquire
    monkeypatch.setattr(desk.store, "acquire", lambda run: taken.append(run) or acquire(run))
    for _ in range(2):
        swept(desk)
    assert taken.count("r") <= 1  # Temporal may have been told twice
    assert "r" not in dict(desk.store.due())


@on("server-postgres", "workers-postgres")
def test_a_result_outlasts_an_outage_that_is_longer_than_a_lease(desk, postgres_server):
    def ship(ctx: Context) -> str:
        """Have an effect."""
        shipped.append(desk.gate.hold())
        ctx.emit("nearly")
        time.sleep(EVERY_SECONDS)
        return "shipped"

    shipped = []
    desk.hire([call("ship"), "Done."], [ship])
    desk.start()
    desk.gate.wait()
    postgres_server.stop()
    try:
        desk.gate.open()
        time.sleep(LEASE_SECONDS + 1)
    finally:
        postgres_server.start()
    assert not desk.store.run("r").interrupted  # so nobody else could take it, either
    assert (desk.settled().output, desk.heard()) == ("Done.", ["", "shipped"])
    assert (len(shipped), desk.events(events.Resumed)) == (1, [])


@on("workers-postgres")
def test_what_is_handed_over_while_temporal_is_away_is_taken_up_later(desk, monkeypatch):
    async def refuse(*args, **options):
        raise RuntimeError("Connection refused")

    desk.hire([ASK, "Done."], [ask_user], working=False)
    with monkeypatch.context() as patch:
        patch.setattr(desk.client.temporal.client, "start_workflow", refuse)
        desk.start()
        desk.send("Hello.")
    desk.begin_work()
    assert (desk.settled().status, desk.heard()) == ("paused", ["Hello."])
