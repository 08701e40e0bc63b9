"""Finding runs, in memory and on both databases."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from store.test_format import FORMAT_1, FORMAT_2, restore

from gofer import Agent, ModelError, ScriptedModel, StoreError, open_store, tool
from gofer.core.calls import Call
from gofer.core.events import CallStarted, Finished, Planned, Started
from gofer.core.run import Run
from gofer.drivers.blocking import run_sync
from gofer.runtime.client import Runs
from gofer.store import search


@pytest.fixture
def store(anywhere, monkeypatch):
    monkeypatch.setattr(search, "NEWEST", 2)  # so that a few runs are enough to need the index
    return anywhere


@tool
def exchange_rate(currency: str) -> str:
    """Give a rate."""
    if currency != "EUR":
        raise LookupError(f"没有 {currency} 的汇率")
    return "confidential"


@tool(needs_approval=True)
def issue_refund(order: int) -> str:
    """Refund an order."""
    return "done"


def run(store, run_id, question, *replies, **options):
    agent = Agent(ScriptedModel(replies), [exchange_rate, issue_refund], store=store)
    result = agent.run(question, run_id=run_id, **options)
    return agent, result


def begin(store, run_id, *events, question="q", **started):
    """Store a run, and return its journal, still claimed."""
    events = [Started(run_id, {"input": question}, **started), *events]
    journal = store.acquire(run_id)
    journal.append(events, Run.of(events))
    return journal


def found(store, text="", **filters):
    return [info.id for info in store.runs(search=text, **filters)]


def test_words_are_found_in_questions_answers_tools_and_errors(store):
    rate = ScriptedModel.call("exchange_rate", currency="XAU")
    run(store, "long", "Read on. " * 500 + "Where is invoice INV-20417?", "已退款到原账户。")
    run(store, "gold", "发40套Ｍ８螺栓", rate, "Sorry.", conversation="Shop", user="ada")
    run(store, "euro", "Order 42", ScriptedModel.call("exchange_rate", currency="EUR"), "Größe")
    run(store, "waits", "Order 1420", ScriptedModel.call("issue_refund", order=1))
    with pytest.raises(ModelError):
        run(store, "broke", "Hello", ModelError("Insufficient balance"))
    for number in range(3):
        run(store, f"new{number}", "Hello", "Hi.")
    expected = {
        "inv-20417 退款": "long",
        "VOICE 0417": "long",
        "款": "long",
        "款退": "",
        "invoice 汇率": "",
        "m8　螺栓 40套": "gold",
        "xau 汇率": "gold",
        "ada shop": "gold",
        "exchange_rate": "euro gold",
        "GRÖSSE": "euro",
        "42": "euro",
        "refund order": "waits",
        "balance": "broke",
        "confidential": "",
        "e%e": "",
        'hello" OR': "",
    }
    assert {text: " ".join(found(store, text)) for text in expected} == expected
    assert found(store, "hello", limit=3) == ["new2", "new1", "new0"]
    assert found(store, "hello", before="new0") == found(store, "hello", status="failed")
    assert found(store, conversation="Shop") == found(store, "rate", user="ada") == ["gold"]


TEXTS = {
    "policy": "Refused by our content\npolicy.",
    "apart": "The policy on content",
    "number": "订单20414在哪里？",
    "hashed": "Order #777 (urgent)",
    "curly": "Don’t ship 10–20 of Ana's “blue” ones",
    "accents": "Café Zoe\u0308, İzmir, Łódź, Nguyễn",
    "plain": "naive resume",
    "wide": "ＩＮＶ－３３１ ｶﾞｽ 한국",
    "hidden": "re\xadfund\u200b",
    "code": "C++ or C#???",
}
SEARCHES = {
    '"content policy"': "policy",
    "“Content Policy” refused": "policy",
    "「policy on」": "apart",
    '"content policy': "apart policy",
    "'content' (policy).": "apart policy",
    "#20414": "number",
    "订单＃２０４１４，哪里？": "number",
    "#777": "hashed",
    '"#20414"': "",
    "don't 10-20 ana’s": "curly",
    '"blue"': "curly",
    "cafe zoë izmir lodz nguyen": "accents",
    "Naïve, RÉSUMÉ!": "plain",
    "inv-331 ガス 한국": "wide",
    "カス": "",
    "하": "",
    "refund": "hidden",
    "c++ c#": "code",
    "???": "code",
    "f#": "",
}


def test_a_search_is_found_however_either_side_was_typed(store):
    for run_id, question in TEXTS.items():
        begin(store, run_id, question=question).release()
    assert {text: " ".join(found(store, text)) for text in SEARCHES} == SEARCHES


@pytest.mark.parametrize("fixtures", [FORMAT_1, FORMAT_2], ids=["1", "2"])
def test_so_it_is_in_a_store_of_an_older_format(location, fixtures, monkeypatch):
    monkeypatch.setattr(search, "NEWEST", 2)
    first = "run = (SELECT number FROM gofer_runs WHERE id = 'first')"
    said = """replace(event, '"input":"', '"input":"Café, don’t. ')"""
    changes = [f"UPDATE gofer_events SET event = {said} WHERE {first}"]
    if fixtures == FORMAT_2:
        changes.append(f"UPDATE gofer_search SET text = text || ' café , don ’ t . ' WHERE {first}")
    store, _ = restore(location, *changes, fixtures=fixtures)
    assert found(store, "cafe don't") == found(store, "Café") == ["first"]


def test_any_parts_of_any_words_find_what_reading_every_run_would(store):
    dice = random.Random(1)

    def text(length):
        return "".join(dice.choices("aab螺栓_% ", k=length))

    texts = {f"-{number}": text(30) for number in range(30)}
    for run_id, question in texts.items():
        begin(store, run_id, Finished(""), question=question).release()
    for run_id in dice.sample(sorted(texts), 10):
        store.delete(run_id)
        del texts[run_id]
    for _ in range(100):
        words = [word for word in text(6).split() if not (word.isalpha() and len(word) < 3)]
        if words:
            exact = {id for id, question in texts.items() if all(w in question for w in words)}
            # Spaces count only between letters.
            loose = {id for id in texts if all(w in texts[id].replace(" ", "") for w in words)}
            assert exact <= set(found(store, " ".join(words))) <= loose


def test_a_failed_tool_is_counted_and_a_denied_call_is_not(store):
    bad = ScriptedModel.call("exchange_rate", currency="XAU")
    clerk = Agent(ScriptedModel([bad, bad, "No."]), [exchange_rate], name="clerk")
    model = ScriptedModel([ScriptedModel.call("clerk", task="Ask."), "No."])
    Agent(model, [clerk], store=store).run("q", run_id="inside")
    agent, paused = run(store, "denied", "q", ScriptedModel.call("issue_refund", order=1), "No.")
    agent.resume("denied", paused.pending[0].deny())
    assert [info.failed_calls for info in store.runs()] == [0, 2]
    assert found(store, tool_failed=True) == found(store, "汇率", tool_failed=True) == ["inside"]


def test_a_running_run_that_nobody_holds_is_interrupted(store):
    begin(store, "crashed").release()
    run_sync(Runs(store).enqueue(Started("queued", {"input": "q"})))
    begin(store, "done", Finished("")).release()
    journal = begin(store, "held")
    assert [info.id for info in store.runs() if info.interrupted] == ["crashed"]
    assert found(store, status="interrupted", limit=1) == ["crashed"]
    assert found(store, status="running") == ["held", "queued", "crashed"]
    journal.release()
    assert store.run("held").interrupted
    store.acquire("held").release()  # looking did not keep it


def test_a_run_that_asks_about_an_uncertain_call_still_counts_as_interrupted(store):
    payment = Planned([Call("exchange_rate", {"currency": "EUR"}, "a")])
    begin(store, "killed", payment, CallStarted(0, "exchange_rate", {}), agent="agent").release()
    refund = ScriptedModel.call("issue_refund", order=1)
    agent, _ = run(store, "waits", '{"uncertain":true}', refund, "Done.")
    [doubt] = agent.resume("killed").pending
    assert [info.uncertain for info in store.runs()] == [False, True]
    assert found(store, status="interrupted") == found(store, "rate", status="interrupted")
    assert found(store, status="interrupted") == ["killed"]
    assert found(store, status="paused") == ["waits", "killed"]
    run_sync(Runs(store).resume("killed", [doubt.deny()]))
    assert (store.run("killed").uncertain, found(store, status="interrupted")) == (False, [])


@pytest.mark.parametrize("fixtures", [FORMAT_1, FORMAT_2], ids=["1", "2"])
def test_so_does_one_of_an_older_format(location, fixtures):
    sql = """UPDATE gofer_events SET event = replace(event, '"approval"', '"uncertain"')"""
    store, _ = restore(location, sql, fixtures=fixtures)
    assert [info.id for info in store.runs(status="interrupted") if info.uncertain] == ["paused"]
    assert found(store, "paused", status="interrupted") == ["paused"]


def test_a_run_whose_turn_was_replaced_is_listed_as_such(store):
    for run_id, replaces in ("kept", None), ("old", None), ("new", "old"):
        run(store, run_id, "q", "a", conversation="c", replaces=replaces)
    assert [info.id for info in store.runs() if info.replaced] == ["old"]
    assert store.run("old").replaced


def test_runs_of_format_1_are_found_too(location):
    name, connect = ("postgres", psycopg.connect) if "://" in location else ("sqlite", None)
    dump = (Path(__file__).parent / f"fixtures/format1/{name}.sql").read_text("utf-8")
    with closing((connect or sqlite3.connect)(location)) as connection:
        (connection.execute if connect else connection.executescript)(dump)
        for run_id, old, new in [
            ("stopped", "{", "damaged"),
            ("approved", '"type":"CallEnded"', '"type":"CallEnded","failed":true'),
        ]:
            connection.execute(
                f"UPDATE gofer_events SET event = replace(event, '{old}', '{new}') "
                f"WHERE run = (SELECT number FROM gofer_runs WHERE id = '{run_id}')"
            )
        connection.commit()
    store = open_store(location)
    before = store.runs()
    assert found(store, "你好 ada") == ["first"]
    assert found(store, "stopped") == ["stopped"]
    assert store.runs() == before
    assert found(store, tool_failed=True) == [info.id for info in before if info.failed_calls]
    assert found(store, tool_failed=True) == ["approved"]


def test_a_store_that_is_only_to_be_read_is_not_made(location, tmp_path):
    with pytest.raises(StoreError, match="There is no store at"):
        open_store(location, create=False)
    assert not list(tmp_path.glob("runs*"))
    assert open_store(location) is open_store(location, create=False)


@pytest.mark.parametrize("words", [["ui", "--port", "0"], ["runs", "list"], ["conversations"]])
def test_a_command_that_reads_makes_nothing_at_a_mistyped_path(command, words):
    result = command(*words, "--store", "dta/runs.db")
    assert result.returncode and "There is no store at" in result.stderr
    assert not list(command.folder.iterdir())
