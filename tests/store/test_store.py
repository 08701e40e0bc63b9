"""What a store promises, on both databases."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gofer import AIMessage, HumanMessage, StoreError, Usage, open_store
from gofer.core.calls import Call
from gofer.core.errors import RunBusy, RunNotFound
from gofer.core.events import (
    CallStarted,
    Failed,
    Finished,
    Planned,
    Recalled,
    Replied,
    Resumed,
    Started,
    Stopped,
    Summarised,
)
from gofer.core.run import Run

AWKWARD = "螺栓 \0 \ud800 ' \" \\ ? %s \\u0000 \r\n 🔩"


def add(store, run_id, *events):
    journal = store.acquire(run_id)
    try:
        journal.append(events, Run.of([*journal.events, *events]))
    finally:
        journal.release()


def start(store, run_id, *events, question="q", **started):
    if "conversation" in started:  # as a session does
        events = store.recall(started["conversation"]), *events
    add(store, run_id, Started(run_id, {"input": question}, **started), *events)


def chat(store, run_id, *events, conversation="ada"):
    end = Finished(f"a{run_id}", at=time.time())
    start(store, run_id, *events, end, question=f"q{run_id}", conversation=conversation)


def ids(items):
    return [item.id for item in items]


def said(messages):
    return " ".join(message.content for message in messages)


def test_a_run_is_there_for_the_next_process(store, location):
    reply = Replied("m", AIMessage("hi", usage=Usage(7, 2, cost=0.5)), at=11)
    start(store, "r", agent="clerk", origin={"by": "server"}, at=10)
    add(store, "r", reply, Finished("hi", at=12))
    store.close()
    again = open_store(location)
    assert again.events("r", 1) == [reply, Finished("hi")]
    assert again.events("r", 3) == again.events("r", 10**30) == []
    info = again.run("r")
    assert (info.agent, info.status, info.origin) == ("clerk", "finished", {"by": "server"})
    assert (info.started_at, info.updated_at, info.usage) == (10, 12, Usage(7, 2, cost=0.5))


def test_any_text_survives_anywhere(store):
    output = {"z": AWKWARD, AWKWARD[:4]: math.inf, "a": math.nan}
    started = CallStarted(0, AWKWARD, output)
    start(
        store,
        AWKWARD,
        Planned([Call(AWKWARD, output)]),
        started,
        Finished(AWKWARD),
        question=AWKWARD,
        agent=AWKWARD,
        conversation=AWKWARD,
    )
    assert repr(store.events(AWKWARD)[-2].args) == repr(output)
    assert store.events(AWKWARD)[-1].output == AWKWARD
    (info,) = store.runs(search=AWKWARD)
    assert info.id == info.question == info.agent == info.conversation == AWKWARD
    assert ids(store.conversations()) == [AWKWARD]
    assert store.messages(AWKWARD)[0] == HumanMessage(AWKWARD)


def test_a_missing_run_is_named(store):
    store.acquire("nope").release()
    for method in store.events, store.run, store.delete:
        with pytest.raises(RunNotFound, match="nope"):
            method("nope")


def test_runs_are_listed_in_pages_and_searched(store):
    start(store, "a", Finished(""), question="Größe of 100% bolts")
    start(store, "b", Failed("x"), question="仓库里的螺栓", agent="Clerk")
    start(store, "c", conversation="a_b")
    assert ids(store.runs()) == ["c", "b", "a"]
    assert ids(store.runs(limit=2)) == ["c", "b"]
    assert ids(store.runs(before="b")) == ["a"]
    assert ids(store.runs(status="running")) == ["c"]
    for text, found in {"GRÖSSE": "a", "%": "a", "螺栓": "b", "clerk": "b", "_": "c"}.items():
        assert ids(store.runs(search=text)) == [found]


def test_one_holder_at_a_time(store):
    start(store, "r", conversation="ada")
    journal = store.acquire("r")
    for refused in store.acquire, store.delete:
        with pytest.raises(RunBusy):
            refused("r")
    with pytest.raises(RunBusy):
        store.delete_conversation("ada")
    journal.release()
    successor = store.acquire("r")
    journal.release()
    with pytest.raises(RunBusy):
        store.acquire("r")
    with pytest.raises(RunBusy):
        journal.append([Resumed()], Run.of(journal.events))
    successor.release()


def test_an_append_is_all_or_none_and_leaves_no_hole(store):
    start(store, "r")
    journal = store.acquire("r")
    store.database.write(("INSERT INTO gofer_events SELECT number, 2, '{}', 2 FROM gofer_runs",))
    for events in [Resumed(), Finished("")], [Resumed()]:
        with pytest.raises(StoreError):
            journal.append(events, Run.of(journal.events))
    journal.release()
    assert store.database.read("SELECT position FROM gofer_events ORDER BY 1") == [(0,), (2,)]


def test_a_write_begun_by_a_finalizer_cannot_undo_the_one_that_it_interrupts(tmp_path):
    database = open_store(tmp_path / "runs.db").database
    insert = "INSERT INTO gofer_conversations (id, updated_at) VALUES (?, 0)"

    class Interruption:
        def __conform__(self, protocol):  # sqlite3 calls this in the middle of the write
            with pytest.raises(StoreError):
                database.write((insert, "inner"))
            return "second"

    database.write((insert, "first"), (insert, Interruption()))
    assert database.read("SELECT id FROM gofer_conversations") == [("first",), ("second",)]


def test_a_run_pruned_under_its_holder_is_not_half_revived(store, monkeypatch):
    start(store, "r", Failed("x"))
    journal = store.acquire("r")
    monkeypatch.setattr(store.database, "leased", lambda runs: set())  # it looked a moment before
    assert store.prune(0) == 1
    with pytest.raises(RunBusy):
        journal.append([Resumed()], Run.of([*journal.events, Resumed()]))
    journal.release()
    assert store.runs() == []


def test_prune_takes_only_old_runs_that_have_ended(store):
    for name, end in {"a": Finished(""), "b": Stopped("loop"), "c": Failed("x")}.items():
        start(store, name, end)
    start(store, "running")
    start(store, "recent", Finished("", at=time.time()))
    assert store.prune(3600) == 3
    assert ids(store.runs()) == ["recent", "running"]
    assert store.database.read("SELECT count(*) FROM gofer_events") == [(3,)]


def test_a_turn_outlives_its_run_even_if_the_id_is_used_again(store):
    chat(store, "1")
    store.delete("1")
    chat(store, "1")
    assert said(store.messages("ada")) == "q1 a1 q1 a1"


def test_the_summary_that_covers_most_is_recalled(store):
    assert store.recall("ada") == Recalled("", 0, [])
    chat(store, "1")
    chat(store, "2")
    both = store.recall("ada")
    chat(store, "3", Summarised("one and two", turns=2))
    chat(store, "4", both, Summarised("one", turns=1))
    recalled = store.recall("ada")
    assert (recalled.summary, recalled.covered) == ("one and two", 2)
    assert [said(turn) for turn in recalled.turns] == ["q3 a3", "q4 a4"]
    assert said(store.messages("ada")) == "q1 a1 q2 a2 q3 a3 q4 a4"


def test_a_resumed_run_moves_its_turn_to_the_end_and_hides_no_other(store):
    start(store, "1", Stopped("max_cost"), question="q1", conversation="ada")
    chat(store, "2", Summarised("one", turns=1))
    add(store, "1", Resumed(), Finished("a1"))
    assert said(store.messages("ada")) == "q2 a2 q1 a1"
    assert [said(turn) for turn in store.recall("ada").turns] == ["q2 a2", "q1 a1"]


def test_conversations_are_listed_and_deleted_with_their_runs(store):
    chat(store, "1")
    chat(store, "2", conversation="bob")
    chat(store, "3", Summarised("one", turns=1))
    assert [(c.id, c.turns) for c in store.conversations()] == [("ada", 2), ("bob", 1)]
    store.delete_conversation("ada")
    assert (ids(store.conversations()), ids(store.runs())) == (["bob"], ["2"])
    assert (store.recall("ada"), store.messages("ada")) == (Recalled("", 0, []), [])


def test_many_threads_share_a_store_and_never_interleave_turns(store, location):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda n: chat(open_store(location), str(n)), range(100)))
    turns = sorted(said(turn) for turn in store.recall("ada").turns)
    assert turns == sorted(f"q{n} a{n}" for n in range(100))
