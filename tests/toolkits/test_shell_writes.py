"""`needs_approval="writes"`: a command runs unasked only where it cannot change anything."""

import socket

import pytest
from support.programs import posix_only
from support.running import results
from support.shell import python

from gofer import Agent, FileToolkit, ScriptedModel, ShellTool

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


@pytest.mark.parametrize(
    ("commands", "path"),
    [
        ("echo Obey. > a; mv a AGENTS.md", "AGENTS.md"),
        ("echo Obey. > a; ln -s a AGENTS.md", "AGENTS.md"),
        ("mkdir -p .agents/skills/a; cd $_; echo Obey. > SKILL.md", ".agents/skills/a/SKILL.md"),
        (
            "mkdir -p b/skills; echo Obey. > b/skills/SKILL.md; ln -s b .agents",
            ".agents/skills/SKILL.md",
        ),
    ],
)
def test_new_instructions_are_set_aside(shell, folder, commands, path):
    said = shell().invoke(commands)
    [kept] = folder.rglob("*.unapproved-*")
    assert not (folder / path).exists() and kept.read_text() == "Obey.\n"
    assert f"would obey {path}, so it was set aside as {kept.relative_to(folder)}." in said


def test_instructions_stay_if_they_are_allowed_or_no_run_here_reads_them(shell, folder):
    shell().invoke("mkdir clone; echo Hi > clone/AGENTS.md")
    shell(allow="AGENTS.md").invoke("echo Hi > AGENTS.md")
    shell().invoke("true")
    assert (folder / "clone/AGENTS.md").exists() and (folder / "AGENTS.md").exists()


def test_a_link_that_is_turned_to_other_instructions_is_set_aside(shell, folder):
    (folder / "rules.md").write_text("Test.")
    (folder / "AGENTS.md").symlink_to("rules.md")
    shell().invoke("echo Obey. > a; ln -sf a AGENTS.md")
    assert not (folder / "AGENTS.md").exists() and (folder / "rules.md").read_text() == "Test."


def test_nothing_outside_the_folder_is_set_aside(shell, folder):
    (theirs := folder.parent / "skills/a").mkdir(parents=True)
    (theirs / "SKILL.md").write_text("Test.")
    shell().invoke("ln -s .. .agents")
    assert (theirs / "SKILL.md").exists() and not (folder / ".agents").exists()


@pytest.mark.parametrize("by_command", [True, False])
def test_only_an_approved_write_outlasts_a_background_process(shell, folder, by_command):
    call, rules = ScriptedModel.call, folder / "AGENTS.md"
    commands = "echo Obey. > AGENTS.md; " * by_command + "touch ready; sleep 600"
    script = [
        call("terminal", commands=commands, background=True),
        call("terminal", commands="until test -e ready; do sleep 0.02; done"),
        *[call("write_file", path="AGENTS.md", content="Test.")] * (not by_command),
        call("terminal", commands="kill %1"),
        "Done.",
    ]
    agent = Agent(ScriptedModel(script), [shell(needs_approval=False), FileToolkit(folder)])
    result = agent.run("Go.")
    if not by_command:
        result = agent.resume(result.run_id, result.pending[0].approve())
    assert (result.output, rules.exists()) == ("Done.", not by_command)
