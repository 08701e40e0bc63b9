"""What is deleted is gone, and nothing else is, whatever runs beside the deletion."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from random import Random

import pytest

from gofer import (
    Agent,
    Context,
    File,
    RunBusy,
    RunNotFound,
    ScriptedModel,
    StoreError,
    UsageError,
    Wait,
    evaluate,
    tool,
)
from gofer.store import sqlite

SCAN = File(b"SCAN OF A PASSPORT", "text/plain", "scan.txt")
RULES = "You help our customers. " * 90


def clerk(store, **options):
    return Agent(ScriptedModel(lambda request: "Noted."), store=store, **options)


@pytest.mark.parametrize(
    ("method", "argument"),
    [
        ("delete", "r"),
        ("prune", -1),
        ("expire", -1),
        ("delete_conversation", "c"),
        ("delete_user", "ada"),
    ],
)
def test_no_file_of_an_open_store_keeps_what_was_deleted(tmp_path, method, argument):
    def on_disk():
        return b"".join(file.read_bytes() for file in tmp_path.iterdir())

    agent, conversation = (
        clerk(tmp_path / "runs.db"),
        None if method in ("delete", "prune") else "c",
    )
    agent.run("It is X9988776.", user="ada", conversation=conversation, files=[SCAN], run_id="r")
    assert b"X9988776" in on_disk()
    getattr(agent.store, method)(argument)
    assert b"X9988776" not in on_disk() and SCAN.data not in on_disk()


def test_a_busy_store_keeps_no_scrap_of_a_deleted_user(tmp_path):
    agent, random = clerk(tmp_path / "runs.db"), Random(1)
    users = [f"user{n:03}x" for n in range(30)]
    for n in range(30, 130):
        for user in random.choices(users, k=8):
            agent.run(f"{user} " * random.randint(1, 60), user=user, conversation=user)
        agent.store.delete_user(user := users.pop(random.randrange(30)))
        users.append(f"user{n:03}x")
        assert not any(user.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_a_copy_that_a_reader_keeps_alive_is_reported(tmp_path, monkeypatch):
    agent = clerk(tmp_path / "runs.db")
    agent.run("It is X9988776.", user="ada")
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0)
    with closing(sqlite3.connect(tmp_path / "runs.db")) as reader:
        reader.executescript("BEGIN; SELECT * FROM gofer_runs")
        with pytest.raises(StoreError, match="another program is reading"):
            agent.store.delete_user("ada")
    agent.store.delete_user("ada")
    assert not (tmp_path / "runs.db-wal").read_bytes()


def test_a_conversation_keeps_its_files_through_a_prune(anywhere):
    agent = clerk(anywhere)
    agent.run("Here.", files=[SCAN], conversation="c")
    assert anywhere.prune(-1) == 1
    agent.run("Whose is it?", conversation="c")
    assert agent.model.requests[-1].messages[0].files == (SCAN,)


def test_deleting_fails_no_run_that_shares_a_file_and_leaves_none_behind(store):
    def serve_and_delete(user):
        agent = clerk(store, instructions=RULES)
        for _ in range(40):
            agent.run("Hello.", user=user, conversation=user, files=[SCAN])
            store.delete_user(user)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(serve_and_delete, ["ada", "bo", "cy"]))
    assert store.database.read("SELECT count(*) FROM gofer_files") == [(0,)]


@pytest.mark.parametrize("instructions", ["", RULES], ids=["short", "long"])
def test_a_turn_that_ends_and_is_pruned_while_the_next_reads_it(store, monkeypatch, instructions):
    agent, read = clerk(store, instructions=instructions), store.database.read
    agent.run("First.", conversation="c")
    next(second := agent.stream("Second.", conversation="c"))

    def read_and_prune(sql, *values):
        rows = read(sql, *values)
        if sql.startswith("SELECT event") and rows:
            monkeypatch.undo()
            list(second)
            assert store.prune(-1) == 2
        return rows

    monkeypatch.setattr(store.database, "read", read_and_prune)
    agent.run("Third.", conversation="c")
    said = [message.content for message in agent.model.requests[-1].messages]
    assert said[-5:] == ["First.", "Noted.", "Second.", "Noted.", "Third."]


def test_earlier_steps_can_be_read_while_their_runs_are_pruned(anywhere):
    def note() -> None:
        """Take a note."""

    def look_back(ctx: Context) -> int:
        """Count the earlier steps."""
        next(steps := ctx.past_steps())
        anywhere.prune(-1)
        return len(list(steps))

    for each in note, look_back:
        model = ScriptedModel([ScriptedModel.call(each.__name__), "Done."])
        result = Agent(model, [each], store=anywhere).run("Go.", conversation="c")
    assert result.steps[0].observation == 0


def test_prune_passes_over_a_run_that_is_being_resumed(anywhere):
    for run_id in "ab":
        clerk(anywhere).run("Hello.", run_id=run_id)
    log = anywhere.acquire("a")
    assert anywhere.prune(-1) == 1
    log.release()
    with pytest.raises(RunNotFound):
        anywhere.run("b")


def test_a_user_with_a_run_under_way_is_not_half_deleted(anywhere):
    agent = clerk(anywhere)
    with closing(agent.stream("First.", user="ada")) as stream:
        next(stream)
        agent.run("Second.", user="ada")
        with pytest.raises(RunBusy):
            anywhere.delete_user("ada")
    assert len(anywhere.runs()) == 2


def test_an_evaluation_keeps_only_the_figures_of_a_deleted_user(anywhere):
    cases = [{"question": f"I am {who}.", "user": who, "expected": who} for who in ("ada", "bo")]
    evaluation = evaluate(clerk(anywhere), cases)
    anywhere.prune(-1)
    anywhere.delete_user("ada")
    after = anywhere.evaluation(evaluation.id)
    assert (after.info, after.scores[1]) == (evaluation.info, evaluation.scores[1])
    first = after.scores[0]
    assert "ada" not in str([first.question, first.failures, first.user])
    assert "Noted" not in str(first)


def test_a_user_who_is_deleted_while_being_scored_stays_deleted(anywhere):
    cases = [{"question": "I am Ada.", "user": "ada"}]
    scorers = [lambda case, result: anywhere.delete_user("ada")]
    evaluation = evaluate(clerk(anywhere), cases, scorers=scorers)
    assert "Ada" not in str(anywhere.evaluation(evaluation.id).scores)


def test_expiry_deletes_what_is_untouched_and_leaves_what_will_go_on(anywhere, monkeypatch):
    def remind() -> Wait:
        """Wait for years."""
        return Wait.until(datetime(2099, 1, 1))

    def begin(name, reply):
        tools = [remind, tool("pay", needs_approval=True)(remind)]
        agent = Agent(ScriptedModel([reply]), tools, store=anywhere)
        agent.run("Hello.", conversation=name.rstrip("2"), run_id=name, files=[SCAN])

    calls = {"paused": ScriptedModel.call("pay"), "timer": ScriptedModel.call("remind")}
    for name in ("old", "used", "paused", "timer"):
        begin(name, calls.get(name, "Noted."))
    assert anywhere.expire(3600) == 0
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + 7200)
    begin("used2", "Noted.")
    assert anywhere.expire(3600) == 3
    assert [run.id for run in anywhere.runs()] == ["used2", "timer"]
    assert [(each.id, each.turns) for each in anywhere.conversations()] == [
        ("used", 2),
        ("timer", 1),
    ]
    assert anywhere.messages("used")[0].files == (SCAN,)


@pytest.mark.parametrize("deletion", ["prune", "expire"])
def test_an_age_that_is_no_number_deletes_nothing(anywhere, deletion):
    Agent(ScriptedModel(["Hello."]), store=anywhere).run("Hi.")
    with pytest.raises(UsageError, match="number of seconds"):
        getattr(anywhere, deletion)(float("nan"))
    assert len(anywhere.runs()) == 1
