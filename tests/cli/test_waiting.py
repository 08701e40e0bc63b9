"""`gofer runs` on a run that waits, or that another process has."""

import json
import time

import pytest
from support.chat_server import call

from gofer import open_store
from gofer.core.events import Started
from gofer.drivers.blocking import run_sync
from gofer.runtime.client import Runs

pytestmark = pytest.mark.usefixtures("effects")


def start(name="r"):
    return "run", "Go", "--tools", "office.py,ask_user", "--run-id", name


def contents(server, role):
    return [m["content"] for m in server.requests[-1]["messages"] if m["role"] == role]


def reply(command, result):
    return command("runs", "reply", (command.folder / "token").read_text(), result)


def test_a_question_is_answered_and_a_text_is_read_after_it(command, model):
    server = model(call("ask_user", question="Which colour?"), "Bleu.")
    paused = command(*start())
    assert paused.returncode == 4
    assert "Which colour?\nTo answer:  gofer runs answer r TEXT\n" in paused.stderr
    for _ in range(2):
        assert command("runs", "send", "r", "In French", "--id", "m").returncode == 0
    assert "another text" in command("runs", "send", "r", "In Dutch", "--id", "m").stderr
    done = command("runs", "answer", "r", "42", "--json")
    assert json.loads(done.stdout)["output"] == "Bleu."
    assert (contents(server, "tool"), contents(server, "user")) == (["42"], ["Go", "In French"])
    late = command("runs", "send", "r", "More")
    assert late.returncode == 1 and "is over" in late.stderr


def test_an_answer_must_fit_its_schema_and_name_one_of_several_questions(command, model):
    model([call("how_many"), call("how_many")], "Done.")
    paused = command(*start())
    assert "gofer runs answer r --call 0 TEXT" in paused.stderr
    assert '{"type": "integer"}' in paused.stderr
    for words, cause in [(["3"], "Name the question"), (["many", "--call", "0"], "does not fit")]:
        refused = command("runs", "answer", "r", *words)
        assert refused.returncode == 2 and cause in refused.stderr
    assert command("runs", "answer", "r", "3", "--call", "0").returncode == 4
    done = json.loads(command("runs", "answer", "r", "4", "--json").stdout)
    assert [step["result"] for step in done["steps"]] == [3, 4]


@pytest.mark.parametrize(("verb", "done"), [("approve", ["paid 5"]), ("deny", [])])
def test_a_decision_on_all_calls_passes_over_waits(command, model, effects, verb, done):
    server = model([call("render"), call("pay", amount=5)], "Done.")
    command(*start())
    decided = command("runs", verb, "r", "--json")
    assert [p["kind"] for p in json.loads(decided.stdout)["pending"]] == ["result"]
    assert (decided.returncode, effects()) == (4, [])  # calls keep their order
    refused = command("runs", verb, "r")
    assert refused.returncode == 2 and "gofer runs deny r --call 0" in refused.stderr
    assert command("runs", "deny", "r", "--call", "0", "--reason", "Too slow").stdout == "Done.\n"
    assert "Too slow" in contents(server, "tool")[0] and effects() == done


def test_a_result_can_be_given_by_hand(command, model):
    server = model(call("render"), "Done.")
    assert "gofer runs use r --call 0 --result TEXT" in command(*start()).stderr
    assert command("runs", "use", "r", "--call", "0", "--result", "ad.mp4").stdout == "Done.\n"
    assert contents(server, "tool") == ["ad.mp4"]


def test_resume_due_takes_up_what_is_due_and_nothing_else(command, model, tmp_path):
    model(call("nap", seconds=3600), call("render"), call("nap", seconds=1), "Done.", "Done.")
    command(*start("late"))
    command(*start("video"))
    nothing = command("runs", "resume", "--due", "--json")
    assert (nothing.returncode, json.loads(nothing.stdout)) == (0, [])
    assert "No run is due" in nothing.stderr
    [timer] = json.loads(command(*start("soon"), "--json").stdout)["pending"]
    assert [reply(command, '{"url": "a"}').returncode for _ in range(2)] == [0, 0]
    assert "another reply" in reply(command, "other").stderr
    assert "queued" in command("runs").stdout
    time.sleep(max(timer["due"] - time.time(), 0))
    done = json.loads(command("runs", "resume", "--due", "--json", cwd=tmp_path).stdout)
    assert {run["run_id"]: run["output"] for run in done} == {"video": "Done.", "soon": "Done."}
    assert "No call has this reply token" in command("runs", "reply", "wrong", "x").stderr


def test_resume_due_goes_on_past_a_run_that_cannot(command, model):
    model(call("render"), call("render"), "Done.")
    gone = command.write("gone.py", "from office import render\ntools = [render]")
    for name, file in ("first", "gone.py"), ("second", "office.py"):
        command("run", "Go", "--tools", file, "--run-id", name)
        reply(command, "ready")
    gone.unlink()
    done = command("runs", "resume", "--due", "--json")
    statuses = [(run["run_id"], run["status"]) for run in json.loads(done.stdout)]
    assert (done.returncode, statuses) == (1, [("first", "failed"), ("second", "finished")])


def test_a_text_and_a_cancel_reach_a_run_in_another_process(command, model, effects):
    server = model(call("hold"), call("hold"), call("pay", amount=1))
    running = command.start(*start(), "--json")
    assert "holding\n" in iter(running.stderr.readline, "")
    assert command("runs", "send", "r", "Hurry").stdout == "Sent to run r.\n"
    command.write("go", "")
    assert "holding\n" in iter(running.stderr.readline, "")
    assert contents(server, "user") == ["Go", "Hurry"]
    assert "ends once the call" in command("runs", "cancel", "r").stdout
    command.write("go", "")
    assert json.loads(running.communicate(timeout=60)[0])["reason"] == "cancelled"
    assert (running.returncode, len(server.requests)) == (3, 2)


def test_show_has_waits_progress_and_texts(command, model):
    model(call("render"), "Done.")
    command(*start())
    command("runs", "send", "r", "In colour")
    reply(command, "ad.mp4")
    queued = command("runs", "show", "r").stdout
    assert "Status: queued" in queued and "gofer runs resume r" in queued
    assert "Paused.\n" not in queued
    command("runs", "resume", "r")
    shown = command("runs", "show", "r").stdout
    for part in ('Progress: {"stage": "queued"}', "waits for its result", "Received: In colour"):
        assert part in shown


def test_show_has_a_run_that_has_not_begun(command):
    command.env["GOFER_STORE"] = path = str(command.folder / "runs.db")
    run_sync(Runs(open_store(path)).enqueue(Started("q", {"input": "Later"})))
    assert "Status: queued" in command("runs", "show", "q").stdout
    assert json.loads(command("runs", "show", "q", "--json").stdout)["run_id"] == "q"


def test_at_a_terminal_a_bad_edit_or_answer_is_explained_and_asked_again(model, effects, terminal):
    server = model(call("pay", amount=5), call("how_many"), "Done.")
    screen = terminal(*start())
    screen.answer("Run this call?", "e\n")
    screen.answer("JSON object:", '{"amount": "lots"}\n')
    screen.expect("amount: Input should be a valid integer")
    screen.answer("Run this call?", "e\n")
    screen.answer("JSON object:", '{"amount": 4}\n')
    screen.answer("Your answer", "many\n")
    screen.expect("does not fit")
    screen.answer("Your answer", "3\n")
    assert (screen.wait(), effects(), contents(server, "tool")[1]) == (0, ["paid 4"], "3")


def test_help_states_the_default_limit(command):
    text = " ".join(command("run", "--help").stdout.split())
    assert "(default: 200; 25 on the embedded model)" in text
