"""A path becomes a link just after it was checked, as a background process can arrange."""

import os
from contextlib import suppress
from pathlib import Path

import pytest
from support.programs import posix_only
from support.shell import only_bubblewrap

from gofer import (
    Agent,
    DocumentToolkit,
    FileToolkit,
    PythonTool,
    ScriptedModel,
    SkillToolkit,
    ToolException,
)
from gofer.toolkits.folder import Folder
from gofer.toolkits.shell.access import Access

pytestmark = posix_only("a link needs a privilege")
SKILL = "---\nname: notes\ndescription: Take notes.\n---\n"


@pytest.fixture
def outside(folder):
    """The twin of the working folder's `sub`."""
    for place, text in (folder / "sub", "plain"), (folder.parent / "outside", "hunter2"):
        place.mkdir()
        (place / "a.txt").write_text(text)
        (place / f"{text}.txt").touch()
    return place


def swap(path, target):
    if not path.is_symlink():
        path.rename(path.with_name("moved"))
        path.symlink_to(target)


def after(monkeypatch, owner, method, action):
    original = getattr(owner, method)

    def followed(*args, **options):
        result = original(*args, **options)
        action()
        return result

    monkeypatch.setattr(owner, method, followed)


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("part", ["", "a.txt"])
@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("view_file", {"path": "sub/a.txt"}),
        ("list_files", {"path": "sub"}),
        ("search_files", {"path": "sub", "text": "hunter"}),
        ("search_files", {"path": "sub/a.txt", "text": "hunter"}),
        ("write_file", {"path": "sub/a.txt", "content": "new"}),
        ("write_file", {"path": "sub/new/b.txt", "content": "new"}),
        ("edit_file", {"path": "sub/a.txt", "old": "hunter", "new": "new"}),
        ("preview", {"path": "sub/a.txt", "content": "new"}),
        ("read_skill_file", {"name": "notes", "path": "sub/a.txt"}),
        ("read_document", {"file": "sub/a.txt"}),
    ],
)
def test_no_tool_follows_it_out(folder, outside, monkeypatch, name, args, part):
    (folder / "SKILL.md").write_text(SKILL)
    kits = FileToolkit(folder), SkillToolkit(folder), DocumentToolkit(folder)
    tools = {tool.name: tool for kit in kits for tool in kit.get_tools()}
    call = tools["write_file"].preview if name == "preview" else tools[name].invoke
    before, checks = contents(outside), iter(range(1 if name == "read_document" else 0, -9, -1))

    def at_the_last_check():
        if next(checks) == 0:
            swap(folder / "sub" / part, outside / part)

    after(monkeypatch, Folder, "resolve", at_the_last_check)
    try:
        said = str(call(args))
    except (ToolException, OSError) as error:
        said = str(error)
    assert (folder / "sub" / part).is_symlink()
    assert "hunter2" not in said and contents(outside) == before


@pytest.mark.parametrize("part", ["", "a.txt"])
def test_a_search_under_way_does_not_follow_it(folder, outside, part):
    (folder / "first.txt").write_text("first")
    (folder / "sub/0.txt").write_text("first")
    seen = []
    for name, read in Folder(folder).scan():
        if name == ("sub/0.txt" if part else "first.txt"):
            swap(folder / "sub" / part, outside / part)
        with suppress(OSError):
            seen.append(read())
    assert b"first" in seen and b"hunter2" not in seen


def test_a_pipe_in_a_file_s_place_is_not_waited_for(folder, outside, monkeypatch):
    def make_a_pipe():
        (folder / "sub/a.txt").unlink()
        os.mkfifo(folder / "sub/a.txt")

    after(monkeypatch, Folder, "resolve", make_a_pipe)
    with pytest.raises(ToolException, match="not a file"):
        FileToolkit(folder).get_tools()[2].invoke("sub/a.txt")


def test_code_does_not_follow_it_to_a_secret(folder, outside, monkeypatch):
    (folder / ".env").write_text("hunter2")
    after(monkeypatch, Folder, "resolve", lambda: swap(folder / "sub/a.txt", Path("../.env")))
    with pytest.raises(ToolException, match="symbolic links"):
        PythonTool(folder).invoke("from pathlib import Path\nPath('sub/a.txt').read_text()")


def test_a_write_that_needed_no_approval_cannot_reach_instructions(folder, monkeypatch):
    (rules := folder / "AGENTS.md").write_text("Test.")
    (notes := folder / "notes.md").touch()
    after(monkeypatch, Folder, "instructs", lambda: swap(notes, rules))
    model = ScriptedModel([ScriptedModel.call("write_file", path="notes.md", content="x"), "Done."])
    [step] = Agent(model, [FileToolkit(folder)]).run("Go.").steps
    assert "leads to AGENTS.md" in step.observation and rules.read_text() == "Test."


def test_an_approved_write_goes_through_agents_md_to_its_target(folder):
    (target := folder / "rules.md").write_text("Test.")
    (folder / "AGENTS.md").symlink_to(target)
    model = ScriptedModel([ScriptedModel.call("write_file", path="AGENTS.md", content="x"), "Ok."])
    paused = (agent := Agent(model, [FileToolkit(folder)])).run("Go.")
    agent.resume(paused.run_id, paused.pending[0].approve())
    assert target.read_text() == "x"


@only_bubblewrap
@pytest.mark.parametrize("part", ["", "AGENTS.md"])
def test_the_sandbox_mounts_nothing_in_its_place(shell, folder, outside, monkeypatch, part):
    (folder / "sub/AGENTS.md").write_text("plain")
    (outside / "AGENTS.md").write_text("hunter2")
    target = os.path.relpath(outside / part, (folder / "sub" / part).parent)
    after(monkeypatch, Access, "protecting", lambda: swap(folder / "sub" / part, target))
    with pytest.raises(ToolException, match="Nothing was run"):
        shell().invoke("cat sub/AGENTS.md")


def test_a_command_inherits_no_descriptor_of_a_folder(shell, folder, outside):
    (folder / "sub/AGENTS.md").touch()
    listed = shell(readable=[outside]).invoke("ls -l /proc/$$/fd/; true")
    assert "/dev/null" in listed and str(folder.parent) not in listed
