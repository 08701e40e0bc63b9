"""`needs_approval="writes"`: a command runs unasked only where it cannot change anything."""

import socket

import pytest
from support.programs import posix_only
from support.running import results
from support.shell import python

from gofer import Agent, ScriptedModel, ShellTool

pytestmark = posix_only("Windows has no sandbox")


@pytest.fixture
def notes(folder):
    (folder / "notes").write_text("rope\n")
    return folder / "notes"


def agent(terminal, commands, **more):
    call = ScriptedModel.call("terminal", commands=commands, **more)
    return Agent(ScriptedModel([call, "Done."]), [terminal])


@pytest.mark.parametrize(
    "commands", ["cat notes", "ls 2>&1 && grep -h 'r.*e$' notes | sort\nsed -n 1p < notes"]
)
def test_reading_is_not_asked_about(shell, notes, commands):
    [told] = results(agent(shell(needs_approval="writes"), commands).run("Go."))
    assert told.endswith("rope\n[Exit status 0.]")


@pytest.mark.parametrize(
    ("commands", "more"),
    [
        ("echo x > notes", {}),
        ("cat notes\nsed -i s/rope/x/ notes", {}),
        ("echo $(echo x > notes)", {}),
        ("echo x | sed -n 'w notes'", {"read_only": False}),
        ("echo x > notes", {"background": True}),
    ],
)
def test_a_change_waits_for_approval(shell, notes, commands, more):
    asking = agent(shell(needs_approval="writes"), commands, **more)
    paused = asking.run("Go.")
    assert notes.read_text() == "rope\n"
    asking.resume(paused.run_id, paused.pending[0].approve())
    assert notes.read_text() == "x\n"


@pytest.mark.parametrize(
    ("commands", "more"), [("echo x | sed -n 'w notes'", {}), ("rm notes", {"read_only": True})]
)
def test_a_change_that_passes_for_reading_fails(shell, notes, commands, more):
    [told] = results(agent(shell(needs_approval="writes"), commands, **more).run("Go."))
    assert "It ran read-only" in told and notes.read_text() == "rope\n"


def test_an_unasked_command_has_no_network(shell):
    terminal = shell(needs_approval="writes", network=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        commands = python(f"create_connection({server.getsockname()})")
        [told] = results(agent(terminal, commands, read_only=True).run("Go."))
    assert "began" in told and "Exit status 1" in told


def test_where_nothing_enforces_it_every_call_is_asked_about(folder):
    for terminal in (
        ShellTool(folder, sandbox="none", needs_approval="writes"),
        ShellTool(folder.parent, needs_approval="writes"),
    ):
        assert agent(terminal, "ls").run("Go.").status == "paused"


def test_a_secret_that_the_sandbox_cannot_hide_is_not_read_unasked(shell, folder):
    (folder / ".env").write_text("hunter2")
    terminal = shell(needs_approval="writes")
    result = agent(terminal, "cat .env").run("Go.")
    assert result.status == ("paused" if terminal.sandbox == "landlock" else "finished")
    assert "hunter2" not in str(results(result))
