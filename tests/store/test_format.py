"""What earlier formats stored must keep opening whole, whatever gofer becomes."""

import json
import sqlite3
from contextlib import closing
from dataclasses import MISSING, replace
from pathlib import Path

import psycopg
import pytest
from fastapi.testclient import TestClient
from runners.desks import everything_in
from store import depot, harbour, office
from support.served import until

from gofer import Agent, RunEnded, ScriptedModel, Usage, asgi_app, open_store
from gofer.core import packing
from gofer.core.events import Event, Recalled
from gofer.core.run import Run
from gofer.evaluation import EvaluationInfo, Score
from gofer.models.prices import priced
from gofer.runtime.result import Result
from gofer.store import codec
from gofer.store.store import RunInfo

FORMAT_1 = Path(__file__).with_name("fixtures") / "format1"
FORMAT_2 = FORMAT_1.with_name("format2")
FIELDS = json.loads((FORMAT_1 / "fields.json").read_text())


def restore(location, *statements, fixtures=FORMAT_1):
    """Make an old store. Return it, and the events that it held before gofer opened it."""
    postgres = "://" in location
    with closing((psycopg.connect if postgres else sqlite3.connect)(location)) as connection:
        dump = (fixtures / ("postgres.sql" if postgres else "sqlite.sql")).read_text("utf-8")
        (connection.execute if postgres else connection.executescript)(dump)
        for statement in statements:
            connection.execute(statement)
        rows = connection.execute("SELECT event FROM gofer_events ORDER BY run, position")
        events = [json.loads(event) for (event,) in rows]
        connection.commit()
    return open_store(location), events


@pytest.fixture
def old(location):
    return restore(location)


def as_format_1(event):
    """Undo the upgrade, to show that it lost nothing."""
    data = event.to_dict()
    data.pop("compact", None)
    if data["type"] != "Planned":
        return data
    log, names = data.pop("messages"), {"text": "log", "id": "tool_call_id"}
    data["actions"] = [
        {names.get(name, name): value for name, value in call.items()}
        | {"$type": "AgentAction", "message_log": "as before" if number else log}
        for number, call in enumerate(data.pop("calls"))
    ]
    return data


def test_every_run_reads_as_it_was_written(old):
    store, written = old
    runs = store.runs()[::-1]
    assert {run.id: run.status for run in runs} == {
        "paused": "paused",
        "first": "finished",
        "summarised": "finished",
        "stopped": "stopped",
        "failed": "failed",
        "approved": "finished",
    }
    assert [as_format_1(event) for run in runs for event in store.events(run.id)] == written
    assert runs == [RunInfo.of(Run.of(store.events(run.id))) for run in runs]
    assert {event["type"] for event in written} == {name for name in FIELDS if "at" in FIELDS[name]}


def test_its_paused_run_goes_on(old, tmp_path):
    ledger = office.Ledger(tmp_path / "ledger")
    agent = office.manager(old[0], ledger)
    (pending,) = agent.resume("paused").pending
    assert agent.resume("paused", pending.approve()).status == "finished"
    assert ledger.read("stock", "mail", "pay") == [("pay", "40")]


def test_its_conversation_goes_on(old):
    store, model = old[0], ScriptedModel(["Yes."])
    Agent(model, store=store).run("Sure?", conversation="ada")
    assert "She is Ada." in model.requests[0].messages[0].content
    said = [message.content for message in store.messages("ada")[1:]]
    assert said == ["你好，Ada。", "Who am I?", "Ada.", "Sure?", "Yes."]


@pytest.mark.parametrize("is_pruned", [False, True])
@pytest.mark.parametrize(("run_id", "turns"), [("paused", 2), ("failed", 3)])
def test_its_unfinished_turn_comes_last_only_if_it_was_last(location, run_id, turns, is_pruned):
    number = f"(SELECT number FROM gofer_runs WHERE id = '{run_id}')"
    store, _ = restore(
        location,
        f"UPDATE gofer_runs SET conversation = 'ada' WHERE id = '{run_id}'",
        "UPDATE gofer_events SET event = "
        """replace(event, '"run_id"', '"conversation":"ada","run_id"') """
        f"WHERE run = {number} AND position = 0",
        f"UPDATE gofer_events SET position = position + 100 WHERE run = {number} AND position > 0",
        f"INSERT INTO gofer_events VALUES ({number}, 1, "
        """'{"type":"Recalled","summary":"","covered":0,"turns":[]}')""",
        f"UPDATE gofer_turns SET run = NULL WHERE {is_pruned}",
        f"DELETE FROM gofer_runs WHERE id IN ('first', 'summarised') AND {is_pruned}",
    )
    store.recall("ada")
    assert store.conversations()[0].turns == turns


def test_its_export_loads():
    run = Run.of(codec.loads((FORMAT_1 / "run.json").read_text()))
    assert (run.finished.output, run.calls[0].input) == ("Paid.", {"sum": 4})


def test_its_run_that_crashed_in_a_payment_asks_before_paying_again(location):
    number = "(SELECT number FROM gofer_runs WHERE id = 'approved')"
    store, written = restore(
        location,
        f"DELETE FROM gofer_events WHERE run = {number} AND position > 7",
        "UPDATE gofer_runs SET status = 'running' WHERE id = 'approved'",
    )
    assert written[-1]["type"] == "CallStarted"
    paid = []

    def pay(sum: int) -> None:
        """Pay."""
        paid.append(sum)

    agent = Agent(ScriptedModel(["Paid."]), [pay], store=store)
    [pending] = agent.resume("approved").pending
    assert (pending.kind, paid) == ("uncertain", [])
    assert (agent.resume("approved", pending.approve()).output, paid) == ("Paid.", [4])


def test_its_exports_replay():
    result = depot.native(ScriptedModel([])).replay(FORMAT_1 / "native.json")
    assert result.output == depot.Verdict(ship=True)
    outputs = depot.react(ScriptedModel([])).replay(FORMAT_1 / "react.json")
    assert outputs["output"] == "660"
    assert [step.action.tool for step in outputs["intermediate_steps"]] == ["shelves", "_Exception"]


def test_its_replies_get_the_price_of_their_own_time():
    events = codec.loads((FORMAT_1 / "native.json").read_text("utf-8"))
    assert '"cost"' not in (FORMAT_1 / "native.json").read_text("utf-8")
    usage = events[-2].usage
    assert usage.cost == priced(Usage(1_000_000), "deepseek:deepseek-chat", events[-2].at).cost > 0


@pytest.fixture
def second(location):
    """The agent of the store of format 2, the calls that it makes, and that store's events."""
    store, written = restore(location, fixtures=FORMAT_2)
    deeds = []
    yield harbour.agent(store, lambda *deed: deeds.append(deed)), deeds, written
    store.close()


def test_every_run_of_format_2_reads_as_it_was_written(second):
    agent, _, written = second
    store, runs = agent.store, agent.store.runs()[::-1]
    events = [event for run in runs for event in store.events(run.id)]
    assert len(runs) == 11
    for event, was in zip(events, written, strict=True):
        was.pop("queued", None)
        if isinstance(event, Recalled):  # whose turns have rows of their own
            assert (event.summary, event.covered) == (was["summary"], was["covered"])
        else:
            assert json.loads(codec.encode(event, {})) == was
    assert [run.id for run in runs if run.queued] == ["queued", "unseen"]
    assert [replace(run, queued=False, interrupted=False) for run in runs] == [
        RunInfo.of(store.load(run.id)) for run in runs
    ]
    assert [run.id for run in store.runs(search="Paid 40")] == ["edited"]
    assert dict(store.due("harbour")).keys() == {"queued", "unseen", "served"}
    with pytest.raises(RunEnded):
        agent.send("edited", "Too late.")


def test_the_unfinished_runs_of_format_2_go_on_and_then_replay(second):
    agent, deeds, _ = second
    [approval], [doubt] = agent.resume("paused").pending, agent.resume("half-done").pending
    assert (approval.kind, doubt.kind, doubt.args, deeds) == ("approval", "uncertain", {"n": 7}, [])
    agent.send("paused", approval.approve())
    agent.send("half-done", doubt.use("It went."))
    outputs = {
        "paused": "Paid 4.",
        "half-done": "It went.",
        "decided": "Paid 50.",
        "served": "潮" * 8,
        "queued": "Card ****",
        "unseen": "Card ****",
    }
    assert {name: agent.resume(name).output for name in outputs} == outputs
    assert deeds == [("pay", 4), ("pay", 50), ("read", 7)]
    assert {agent.store.run(name).question for name in ("queued", "unseen")} == {"Card ****!"}
    assert "4111-x" not in everything_in(agent.store)
    assert agent.store.messages("bills", user="ada")[-1].content == "Paid 4."
    for run in agent.store.runs():
        assert agent.replay(run.id).output == agent.store.load(run.id).finished.output


def test_a_queued_run_of_format_2_can_be_told_things_or_cancelled(second):
    agent = second[0]
    agent.send("queued", "Hello")
    assert agent.resume("queued").output == "Hello"
    agent.cancel("unseen")
    assert agent.store.run("unseen").reason == "cancelled"
    assert "4111-x" not in everything_in(agent.store)


def test_a_server_takes_up_the_run_that_one_of_format_2_left(second):
    agent = second[0]
    with TestClient(asgi_app(agent)):
        until(lambda: agent.store.run("served").status == "finished")
    assert agent.store.run("half-done").interrupted


def test_the_files_and_scores_of_format_2_are_deleted_with_their_user(location):
    score = Score(1, "case", "I am Ada.", "e-1", "Hello.", [], Usage(), 1.0)
    rows = [
        {k: v for k, v in vars(score).items() if k != "user"},
        vars(EvaluationInfo("e", "", "", 0, 1)),
    ]
    score, info = (packing.to_json(packing.pack(row)) for row in rows)
    store, _ = restore(
        location,
        f"INSERT INTO gofer_files VALUES ('{'f' * 64}', 'data')",
        f"INSERT INTO gofer_file_uses VALUES (7, '{'f' * 64}')",
        "UPDATE gofer_runs SET id = 'e-1', owner = 'eve' WHERE id = 'edited'",
        f"INSERT INTO gofer_evaluations (id, name, info) VALUES ('e', '', '{info}')",
        f"INSERT INTO gofer_scores VALUES ('e', 1, '{score}')",
        fixtures=FORMAT_2,
    )
    store.prune(-(10**9))
    assert store.database.read("SELECT count(*) FROM gofer_files") == [(1,)]
    store.delete_conversation("tides")
    assert store.database.read("SELECT count(*) FROM gofer_files") == [(0,)]
    store.delete_user("eve")
    assert "Ada" not in store.evaluation("e").scores[0].question


def test_a_summary_of_format_2_is_kept(second):
    agent = second[0]
    agent.run("More?", conversation="tides")
    assert "They spoke of tides." in agent.model.requests[0].messages[0].content
    assert len(agent.store.messages("tides")) == 6


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_turn_of_format_2_can_be_replaced(location, is_pruned):
    store, _ = restore(location, fixtures=FORMAT_2)
    with closing(store):
        if is_pruned:
            store.prune(0)
        first, second = store.turns("tides")
        agent = Agent(ScriptedModel(["Noted."]), store=store)
        agent.run("More?", conversation="tides", replaces=second.run_id)
        summary, _, question = (each.content for each in agent.model.requests[0].messages)
        assert ("They spoke of tides." in summary, question) == (True, "More?")
        assert store.turns("tides")[:-1] == [first]


@pytest.mark.parametrize("name", ["paused", "edited", "summarised", "shrunk", "warned"])
def test_the_exports_of_format_2_replay(name):
    path = FORMAT_2 / f"{name}.json"
    recorded = Result.of(Run.of(codec.loads(path.read_text("utf-8"))))
    replayed = harbour.agent().replay(path)
    assert (replayed.text, replayed.steps) == (recorded.text, recorded.steps)


@pytest.mark.parametrize("name", ["half-done", "queued"])
def test_the_unfinished_exports_of_format_2_load(name):
    events = codec.loads((FORMAT_2 / f"{name}.json").read_text("utf-8"))
    assert (events[0].run_id, Run.of(events).status) == (name, "running")


@pytest.mark.parametrize("fixtures", [FORMAT_1, FORMAT_2], ids=["1", "2"])
def test_no_field_has_gone_and_no_default_has_changed(fixtures):
    """A default is not written, so to change one would change every stored run."""
    now = {
        cls.__name__: {name: "required" if v is MISSING else repr(v) for name, v in fields.items()}
        for cls in (*Event.__subclasses__(), *packing.PARTS.values())
        for fields in [packing.defaults(cls)]
    }
    pinned = json.loads((fixtures / "fields.json").read_text())
    pinned["Started"].pop("queued", None)  # the upgrade moves such a run to its inbox
    for name, fields in pinned.items():
        if fixtures == FORMAT_1 and name in ("Planned", "AgentAction"):  # and makes calls of these
            continue
        assert fields.items() <= now[name].items()
        assert all(now[name][added] != "required" for added in now[name].keys() - fields.keys())


def test_a_steps_bytes_do_not_grow_with_the_run(tmp_path):
    def echo(n: int) -> int:
        """Echo a number."""
        return n

    def bytes_per_step(steps):
        model = ScriptedModel([*(ScriptedModel.call("echo", n=n) for n in range(steps)), "Done."])
        agent = Agent(model, [echo], store=tmp_path / "runs.db", max_iterations=None)
        return len(codec.dumps(agent.store.events(agent.run("Echo.").run_id))) / steps

    assert bytes_per_step(100) < bytes_per_step(10) * 1.05
