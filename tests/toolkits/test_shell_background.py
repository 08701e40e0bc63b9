"""The shell's time limits, and the processes that outlast a call."""

import asyncio
import socket
import subprocess
import sys
import uuid

import pytest
from support.programs import posix_only
from support.running import results
from support.shell import eventually, is_running, only_bubblewrap, python

from gofer import Agent, GoferError, PythonTool, ScriptedModel, ShellTool, ToolException, tool

pytestmark = posix_only("Windows has no sandbox")

FETCH = python("""import time
for _ in range(200):
    try:
        print(create_connection(("127.0.0.1", 8123)).recv(9).decode())
        break
    except OSError:
        time.sleep(0.05)""")
TRY_ONCE = python("create_connection(('127.0.0.1', 8123))")
SERVE = python("""server = create_server(("127.0.0.1", 8123))
while True:
    client, _ = server.accept()
    print("a visit")
    client.send(b"hello")""")


@pytest.fixture
def mark():
    return f"300.{uuid.uuid4().int}"


@pytest.fixture(params=["bubblewrap", "landlock", "none"])
def any_shell(request, folder):
    return lambda **options: ShellTool(
        folder, sandbox=request.param, needs_approval=False, **options
    )


def call(commands, **more):
    return ScriptedModel.call("terminal", commands=commands, **more)


@tool(needs_approval=True)
def confirm() -> str:
    """Confirm."""
    return "Confirmed."


def test_the_model_is_told_the_limits_and_may_ask_for_more_time(shell):
    terminal = shell(timeout=0.2, max_timeout=47)
    assert "0.2 by default, at most 47" in terminal.description
    assert "`timeout` of up to 47" in terminal.invoke("sleep 30")
    assert "status 0" in terminal.invoke({"commands": "sleep 0.5", "timeout": 47})
    with pytest.raises(ValueError, match="in seconds, above 0 and at most 47"):
        terminal.invoke({"commands": "true", "timeout": 48})
    with pytest.raises(GoferError, match="max_timeout"):
        shell(timeout=48, max_timeout=47)


def test_what_is_left_running_is_said_to_be_ended(shell):
    assert "left running was ended" in shell().invoke("sleep 30 &\necho began")
    assert "left running" not in shell().invoke("true & wait; true && echo 'a&b' 2>&1")


@only_bubblewrap
def test_a_server_is_reached_read_and_stopped_by_later_calls(shell, run):
    calls = [call(SERVE, background=True), call(FETCH), call("jobs"), call("kill %1")]
    model = ScriptedModel([*calls, call(TRY_ONCE), "Done."])
    started, fetched, listed, stopped, refused = results(run(Agent(model, [shell()]), "Go."))
    assert started.startswith("[Background process 1 is running. It ends with the run")
    assert fetched.startswith("began\nhello\n")
    assert listed == "[Background process 1 is running.]\nbegan\na visit"
    assert stopped == "[Background process 1 has ended: it was stopped.]"
    assert "ConnectionRefusedError" in refused


@only_bubblewrap
def test_a_run_reaches_neither_another_runs_server_nor_the_hosts(shell):
    terminal = shell()

    def agent(*replies):
        return Agent(ScriptedModel([*replies, "Done."]), [terminal, confirm])

    first = agent(call(SERVE, background=True), call(FETCH), ScriptedModel.call("confirm"))
    paused = first.run("Go.", run_id="r", user="ada")
    with socket.create_server(("127.0.0.1", 0)) as host:
        to_host = python(f"create_connection({host.getsockname()})")
        calls = call("sleep 300", background=True), call(TRY_ONCE), call(to_host), call("jobs")
        _, *refused, listed = results(agent(*calls).run("Go.", run_id="r", user="bo"))
    assert all("ConnectionRefusedError" in result for result in refused)
    assert listed == "[Background process 1 is running.]"
    first.resume("r", paused.pending[0].approve())


STARTS_A_THREAD_IN_EACH_FORK = """
import os, sys, threading, time
from gofer import ShellTool

os.register_at_fork(after_in_child=lambda: threading.Thread(target=time.sleep, args=[5]).start())
terminal = ShellTool(sys.argv[1], sandbox="bubblewrap")
terminal.invoke({"commands": sys.argv[2], "background": True})
print(terminal.invoke(sys.argv[3]), terminal.invoke("kill %1"))
"""


@only_bubblewrap
def test_a_server_is_reached_in_a_program_whose_forks_have_threads(shell, folder):
    words = [sys.executable, "-c", STARTS_A_THREAD_IN_EACH_FORK, folder, SERVE, FETCH]
    assert subprocess.check_output(words, text=True).startswith("began\nhello\n")


@pytest.mark.parametrize("shell", ["landlock"], indirect=True)
def test_a_sandbox_with_no_loopback_says_so(shell):
    assert "not even on localhost" in shell().invoke({"commands": "sleep 3", "background": True})


def test_it_outlasts_a_pause_and_an_event_loop_and_ends_with_the_run(any_shell, mark, tmp_path):
    def agent(*replies):
        return Agent(ScriptedModel(replies), [any_shell(), confirm], store=tmp_path / "runs.db")

    first = agent(call(f"sleep {mark} &", background=True), ScriptedModel.call("confirm"))
    paused = asyncio.run(first.arun("Go."))
    result = agent(call("jobs"), "Done.").resume(paused.run_id, paused.pending[0].approve())
    assert results(result)[-1] == "[Background process 1 is running.]"
    assert eventually(lambda: not is_running(mark))


def test_its_output_and_its_end_come_with_later_results_once(any_shell, folder):
    terminal = any_shell()
    waiting = "until [ -e go ]; do sleep 0.05; done; seq 100000; exit 3"
    terminal.invoke({"commands": waiting, "background": True})
    (folder / "go").touch()
    told = []
    assert eventually(lambda: told.append(terminal.invoke("true")) or "status 3" in str(told))
    assert "100000" in "".join(told) and "left out. Send `jobs`" in "".join(told)
    assert max(map(len, told)) < 2_300
    assert terminal.invoke("true") == "Done, with exit status 0."
    assert "status 3.]\n1\n2\n" in terminal.invoke("jobs")


def test_their_number_and_their_time_are_limited(folder, monkeypatch):
    monkeypatch.setattr("gofer.toolkits.shell._STARTING_SECONDS", 0)
    starts = [call(f"sleep 30{n}", background=True) for n in range(9)]
    terminal = ShellTool(folder, needs_approval=False)
    result = Agent(ScriptedModel([*starts, "Done."]), [terminal]).run("Go.")
    assert "Stop one first" in results(result)[8]
    terminal.invoke({"commands": "sleep 300", "background": True, "timeout": 0.1})
    assert eventually(lambda: "its 0.1 seconds were up" in terminal.invoke("jobs"))


KILLED = """
import os, sys
from gofer import Agent, ScriptedModel, ShellTool

start = ScriptedModel.call("terminal", commands="sleep " + os.environ["MARK"], background=True)
model = ScriptedModel([start, lambda request: os._exit(9)])
shell = ShellTool(sandbox=sys.argv[1], needs_approval=False)
Agent(model, [shell], store="../runs.db").run("Go.", run_id="r")
"""


def test_it_dies_with_gofer_and_the_resumed_run_is_told(any_shell, folder, mark, monkeypatch):
    monkeypatch.setenv("MARK", mark)
    died = subprocess.run([sys.executable, "-c", KILLED, any_shell().sandbox], cwd=folder)
    assert died.returncode == 9
    assert eventually(lambda: not is_running(mark))
    model = ScriptedModel([call("true"), call("sleep 300", background=True), "Done."])
    _, first, second = results(Agent(model, [any_shell()], store=folder / "../runs.db").resume("r"))
    assert "[Background process 1 is gone" in first
    assert second.startswith("[Background process 2 is running") and "gone" not in second


def test_the_next_turn_is_told_that_it_is_gone(shell):
    model = ScriptedModel([call("sleep 300", background=True), ".", call("true"), "."])
    agent = Agent(model, [shell()])
    agent.run("Start it.", conversation="c")
    assert "process 1 is gone" in results(agent.run("Use it.", conversation="c"))[0]


def test_a_script_gets_all_of_the_output_or_an_error(shell):
    script = PythonTool(tools=[shell()])
    assert script.invoke("len(terminal('seq 5000').splitlines())") == "5001"
    with pytest.raises(ToolException, match="would be cut"):
        script.invoke("terminal('seq 100000')")
