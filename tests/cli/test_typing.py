"""Typing in a chat while the agent works, and turns that wait."""

import json
import re
import threading

import pytest
from support.chat_server import call, chunk, error, sse

CTRL_C, CTRL_D = "\x03", "\x04"


@pytest.fixture
def chat(effects, terminal):
    def start(question, *flags):
        screen = terminal("chat", "--tools", "office.py", *flags)
        screen.answer("you>", f"{question}\r")
        return screen

    return start


@pytest.fixture
def runs(command):
    return lambda: json.loads(command("runs", "--json").stdout)[::-1]


def typed(server):
    return [m["content"] for m in server.requests[-1]["messages"] if m["role"] == "user"]


def results(server):
    return [m["content"] for m in server.requests[-1]["messages"] if m["role"] == "tool"]


def enter(screen, line):
    screen.press(f"{line}\r")
    screen.expect(f"\nyou> {line}\r\n")


def test_lines_typed_meanwhile_reach_the_same_run(command, model, chat, runs):
    server = model(call("hold"), "Bonjour.")
    screen = chat("Greet")
    screen.expect("holding")
    enter(screen, "用法语")
    screen.press("Briefly\r/oops\r")
    screen.expect("There is no /oops")  # so the lines before it have been sent
    command.write("go", "")
    screen.expect("Received: Briefly")
    screen.expect("Bonjour.")
    assert (typed(server), len(runs())) == (["Greet", "用法语", "Briefly"], 1)


def test_a_half_typed_line_survives_the_end_of_the_turn(command, model, chat):
    server = model(call("hold"), "One.", "Two.")
    screen = chat("First")
    screen.answer("holding", "half a ")
    screen.expect("half a")
    command.write("go", "")
    screen.answer("tokens in", "line\r")
    screen.expect("Two.")
    assert typed(server) == ["First", "half a line"]


def test_each_line_is_read_once_however_it_meets_the_end_of_a_turn(model, chat):
    server = model(lambda request: f"After {request['messages'][-1]['content']}.", repeat=True)
    lines = [f"line {number}" for number in range(40)]
    screen = chat(lines[0])
    for line in lines[1:]:
        enter(screen, line)
    screen.press(CTRL_D)
    assert (screen.wait(), typed(server)) == (0, lines)


def test_an_answer_that_a_line_overtook_stays_on_the_screen(model, chat):
    sent = threading.Event()

    def slowly():
        yield chunk({"content": "It is blue"})
        sent.wait(60)
        yield from (chunk({"content": ", like the sky."}), chunk({}, "stop"), "[DONE]")

    server = model(sse(slowly()), "C'est bleu.")
    screen = chat("Colour?")
    screen.answer("It is blue", "In French\r/oops\r")
    screen.expect("There is no /oops")
    sent.set()
    for shown in ("It is blue, like the sky.", "Received: In French", "C'est bleu."):
        screen.expect(shown)
    assert typed(server) == ["Colour?", "In French"]


def test_a_line_begun_before_an_approval_does_not_answer_it(command, model, chat, effects):
    server = model(call("hold"), call("pay", amount=5), "Not paid.")
    screen = chat("Pay")
    screen.answer("holding", "yes")
    screen.expect("yes")
    command.write("go", "")
    screen.answer("First send or erase your line.", "\r")
    screen.answer("answer>", "wait, which bill?\r")
    screen.expect("taken as a message")
    screen.answer("Run this call?", "n\r\r")
    screen.expect("Not paid.")
    assert (effects(), typed(server)) == ([], ["Pay", "yes", "wait, which bill?"])


def test_an_answer_typed_twice_approves_one_call(model, chat, effects):
    model([call("pay", amount=1), call("pay", amount=2)], "Done.")
    screen = chat("Pay")
    screen.answer("Run this call?", "y\ry\r")
    screen.expect('pay {"amount": 2}')
    screen.answer("Run this call?", "n\r\r")
    screen.expect("Done.")
    assert effects() == ["paid 1"]


def test_ctrl_c_at_an_approval_runs_nothing(model, chat, effects, runs):
    model(call("pay", amount=1), "Hello.")
    screen = chat("Pay")
    screen.answer("Run this call?", CTRL_C)
    screen.answer("Stopped this turn.", "y\r")
    screen.expect("Hello.")
    assert (effects(), [run["reason"] for run in runs()]) == ([], ["cancelled", None])


def test_after_ctrl_c_an_unread_line_begins_the_next_turn(model, chat):
    server = model(call("hang"), "Right.", "Yes.")
    screen = chat("Hang")
    screen.answer("hanging", "Do it otherwise\r/oops\rand ")
    screen.answer("There is no /oops", CTRL_C)
    screen.expect("Right.")
    screen.answer("tokens in", "then?\r")
    screen.expect("Yes.")
    assert typed(server) == ["Hang", "Do it otherwise", "and then?"]


def test_a_line_that_a_failed_run_never_read_begins_the_next_turn(model, chat):
    sent = threading.Event()
    server = model(lambda _: sent.wait(60) and error(401, "Bad key"), "Here.")
    screen = chat("First")
    screen.answer("thinking", "Second\r/oops\r")
    screen.expect("There is no /oops")
    sent.set()
    screen.expect("Bad key")
    screen.expect("Here.")
    assert typed(server) == ["First", "Second"]


def test_new_waits_for_the_turn_and_keeps_later_lines_from_it(command, model, chat):
    server = model(call("hold"), "One.", "Two.")
    screen = chat("First")
    screen.answer("holding", "/new\rFresh\r")
    screen.expect("/new waits for this turn to end")
    command.write("go", "")
    screen.expect("One.")
    screen.expect("Two.")
    assert typed(server) == ["Fresh"]


def test_the_model_can_ask_and_a_question_left_for_later_can_be_answered(
    command, model, chat, runs
):
    server = model(call("ask_user", question="Colour?"), call("ask_user", question="Size?"), "OK.")
    screen = chat("Paint")
    screen.expect("Colour?")
    screen.answer("Your answer", "蓝色\r")
    screen.expect("Size?")
    screen.answer("Your answer", "\r")
    screen.expect("To answer:")
    assert command("runs", "answer", runs()[0]["id"], "Large").stdout == "OK.\n"
    assert results(server) == ["蓝色", "Large"]


def test_ask_user_is_offered_only_beside_other_tools_at_a_terminal(command, model, terminal):
    command.write("app.py", 'import gofer\nagent = gofer.Agent("openai:m", [gofer.calculator])')
    command.write("own.py", 'def ask_user(text: str):\n    """Ask."""')
    server = model("Hello.", repeat=True)
    for flags in ("--tools calculator", "", "--agent app.py", "--tools own.py"):
        screen = terminal("chat", *flags.split())
        screen.answer("you>", f"Hi\r{CTRL_D}")
        assert screen.wait() == 0
    command("chat", "--tools", "calculator", input="Hi\n")
    offered = [[tool["function"]["name"] for tool in r.get("tools", ())] for r in server.requests]
    assert offered == [["calculator", "ask_user"], [], ["calculator"], ["ask_user"], ["calculator"]]


def test_a_turn_goes_on_when_its_timer_is_due_and_its_result_has_come(command, model, chat):
    server = model(call("nap", seconds=1), call("render"), "Rendered.")
    screen = chat("Render")
    screen.expect("waits for its result")
    screen.press("In colour\r/oops\r")
    screen.expect("There is no /oops")
    command("runs", "reply", (command.folder / "token").read_text(), "ad.mp4")
    screen.expect("Rendered.")
    assert (results(server)[1], typed(server)) == ("ad.mp4", ["Render", "In colour"])


def test_a_piped_line_waits_for_the_timer_of_the_turn_before(command, model, effects):
    server = model(call("nap", seconds=0.5), "One.", "Two.")
    done = command("chat", "--tools", "office.py", input="First\nSecond\n")
    assert "One." in done.stdout and "Two." in done.stdout
    assert "is over" in results(server)[0]


@pytest.mark.parametrize(("key", "status"), [(CTRL_C, "stopped"), (CTRL_D, "paused")])
def test_a_wait_can_be_cancelled_or_left(model, chat, runs, key, status):
    model(call("nap", seconds=3600))
    screen = chat("Nap")
    screen.answer("leaves it waiting", key)
    if key == CTRL_C:
        screen.answer("Stopped this turn.", CTRL_D)
    assert (screen.wait(), [run["status"] for run in runs()]) == (0, [status])


def test_a_question_is_withdrawn_once_it_is_answered_elsewhere(command, model, chat, runs):
    server = model(call("how_many"), "Three it is.")
    screen = chat("Count")
    screen.expect("Your answer")
    assert command("runs", "answer", runs()[0]["id"], "3").returncode == 0
    screen.expect("Three it is.")
    assert results(server) == ["3"]


def test_a_tool_keeps_its_thread_and_can_use_input(command, model, terminal):
    command.write(
        "desk.py",
        'import sqlite3\nbound = sqlite3.connect(":memory:")\n'
        'def name(why: str):\n    """Ask."""\n'
        '    return bound.execute("SELECT upper(?)", [input("Your name? ")]).fetchone()[0]',
    )
    server = model(call("name", why=""), "Hello.")
    screen = terminal("chat", "--tools", "desk.py")
    screen.answer("you>", "Hi\r")
    screen.answer("answer>", "ada\r")
    screen.expect("Hello.")
    assert results(server) == ["ADA"] and "Your name?" in screen.text


def test_what_a_child_process_writes_goes_above_the_prompt(command, model, terminal):
    # Not os.system, which ignores a Ctrl-C that comes before its child has ended.
    command.write(
        "build.py",
        'import os, subprocess, time\ndef build(what: str):\n    """Build."""\n'
        '    while not os.path.exists("go"):\n        time.sleep(0.02)\n'
        '    subprocess.run("echo built; printf unended >&2", shell=True)\n    time.sleep(60)',
    )
    model(call("build", what=""))
    screen = terminal("chat", "--tools", "build.py")
    screen.answer("you>", "Build\r")
    screen.expect("> build")
    screen.expect("you>")
    command.write("go", "")
    screen.answer("unended", CTRL_C)
    screen.answer("Stopped this turn.", CTRL_D)
    assert screen.wait() == 0
    # Each comes after the prompt has been erased, and so is not erased with it.
    assert re.search(rb"\x1b\[J(\x1b\[[0-9;?]*\w)*built\r\n", screen.raw)
    assert re.search(rb"\x1b\[J(\x1b\[[0-9;?]*\w)*unended\r\n", screen.raw)


def test_a_password_that_a_tool_asks_for_is_neither_shown_nor_sent(command, model, terminal):
    command.write(
        "vault.py",
        'from getpass import getpass\ndef unlock(why: str):\n    """Unlock."""\n'
        '    return len(getpass("Password: "))',
    )
    server = model(call("unlock", why=""), "Open.", "Again.")
    screen = terminal("chat", "--tools", "vault.py")
    screen.answer("you>", "Unlock\r")
    screen.answer("Password:", "hunter2\r")
    screen.expect("Open.")
    screen.answer("tokens in", "\x1b[A\r")  # which recalls the last line that was kept
    screen.expect("Again.")
    assert (results(server), typed(server)) == (["7"], ["Unlock", "Unlock"])
    assert "hunter" not in screen.text
