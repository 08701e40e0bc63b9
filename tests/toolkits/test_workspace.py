"""A folder for each conversation, and the files that are handed back from it."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest
from support.programs import lacking

from gofer import (
    Agent,
    Blocked,
    File,
    GoferError,
    PythonTool,
    ScriptedModel,
    ToolException,
    Workspace,
    events,
    open_store,
)

call = ScriptedModel.call
WRITE, DELIVER = call("write_file", path="a.txt", content="mine"), call("deliver", path="a.txt")
LIST = call("list_files")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def turn(request, root, tmp_path):
    """Runs calls in turn. Each run has a new agent and a new workspace."""
    store = Agent(ScriptedModel([])).store
    if request.param != "memory":
        sqlite = request.param == "sqlite"
        store = open_store(tmp_path / "db" if sqlite else request.getfixturevalue("postgres_url"))
        request.addfinalizer(store.close)

    def turn(*calls, hooks=(), **options):
        turn.model = ScriptedModel([*calls, "Done."])
        turn.agent = Agent(turn.model, [Workspace(root)], store=store, hooks=hooks)
        return turn.agent.run("Go.", **options)

    turn.store = store
    return turn


def text(words, name):
    return File(words.encode(), "text/plain", name)


def contents(root):
    return {path.name: path.read_text() for path in root.glob("*/[!.]*")}


def said(result):
    return [step.observation for step in result.steps]


def test_a_conversation_keeps_its_folder_and_no_other_has_it(turn, root):
    turn(WRITE, conversation="c")
    assert said(turn(LIST, conversation="c")) == [".attached\na.txt"]
    assert said(turn(LIST, conversation="d")) == said(turn(LIST)) == [".attached"]
    [own] = (path.parent.name for path in root.glob("*/a.txt"))
    assert turn(call("view_file", path=f"../{own}/a.txt"), conversation="d").steps[0].failed
    assert own not in repr(turn.model.requests[0])


@pytest.mark.parametrize(
    ("name", "on_disk"),
    [
        ("销售 2026.csv", "销售 2026.csv"),
        ("../../up.txt", "up.txt"),
        ("C:\\Users\\ada\\a:b?.txt", "a_b_.txt"),
        ("..", "attachment.txt"),
        (None, "attachment.txt"),
        ("nul.txt", "_nul.txt"),
        (".attached", "_.attached"),
        ("长" * 200 + ".txt", "长" * 78 + ".txt"),
    ],
)
def test_an_attachment_gets_a_plain_name(turn, root, name, on_disk):
    turn(LIST, files=[text("x", name)])
    assert contents(root) == {on_disk: "x"}


def test_attachments_are_placed_once_and_the_newest_keeps_its_name(turn, root):
    turn(conversation="c", files=[text("one", "a.txt")])  # which calls no tool
    turn.store.prune(0)
    turn(call("edit_file", path="a.txt", old="one", new="edited"), conversation="c")
    turn(LIST, conversation="c")
    assert contents(root) == {"a.txt": "edited"}
    turn(LIST, conversation="c", files=[text("two", "a.txt"), text("one", "a.txt")])
    assert contents(root) == {"a (2).txt": "edited", "a (3).txt": "two", "a.txt": "one"}


def test_the_folder_has_an_attachment_as_the_hooks_left_it(turn, root):
    class Mask:
        def on_question(self, ctx, question):
            return question.replace("4111", "[card]")

    turn(LIST, hooks=[Mask()], conversation="c", files=[text("card 4111", "a.txt")])
    assert contents(root) == {"a.txt": "card [card]"}


def test_a_file_that_the_model_cannot_take_is_only_named(root):
    model = ScriptedModel([LIST, "Done."], context_window=8000)
    model.file_types = ("text/*",)
    files = [File(b"\0\1\2", "application/zip", "a.zip"), text("1,2\n" * 10**5, "big.csv")]
    result = Agent(model, [Workspace(root)]).run("Go.", files=[*files, text("x", "small.txt")])
    question = model.requests[0].messages[-1]
    assert [file.name for file in question.files] == ["small.txt"]
    assert "a.zip" in question.content and "big.csv" in question.content
    assert said(result) == [".attached\na.zip\nbig.csv\nsmall.txt"]


def test_a_delivered_file_is_the_users_and_no_models(turn, tmp_path):
    data = File(b"\xff\0 binary", "application/zip", "图.zip")
    turn(conversation="c", files=[data])
    deliver = call("deliver", path="图.zip")
    result = turn([WRITE, DELIVER], deliver, deliver, conversation="c")
    assert result.files == [text("mine", "a.txt"), data]
    assert not any(m.files for m in turn.model.requests[-1].messages if m.type == "tool")
    turn.agent.export(result.run_id, tmp_path / "run.json")
    turn.store.delete_conversation("c")
    assert turn.agent.replay(tmp_path / "run.json").files == result.files


def test_sub_agents_and_scripts_share_the_folder_and_deliver(root):
    workspace = Workspace(root)
    helper = Agent(ScriptedModel([WRITE, DELIVER, "Sent."]), [workspace], name="helper")
    script = call("python", code="print(deliver('in.txt'), view_file('a.txt'))")
    model = ScriptedModel([call("helper", task="Write."), script, "Done."])
    agent = Agent(model, [helper, PythonTool(tools=[workspace])])
    shown = [events.for_user(e) for e in agent.stream("Go.", files=[text("x", "in.txt")])]
    assert [e for e in shown if isinstance(e, events.Delivered)] == [
        events.Delivered(0, (text("mine", "a.txt"),)),
        events.Delivered(1, (text("x", "in.txt"),)),
    ]
    assert "mine" in model.requests[-1].messages[-1].content


def test_a_hook_holds_a_file_back_only_by_refusing(turn):
    class Scan:
        def after_tool(self, ctx, name, args, result):
            if name == "deliver" and b"virus" in result.file.data:
                raise ToolException("It is infected.")
            return f"<result>{result}</result>"

    bad = call("deliver", path="b.txt")
    result = turn(WRITE, DELIVER, bad, hooks=[Scan()], files=[text("virus", "b.txt")])
    assert result.files == [text("mine", "a.txt")]


def test_only_a_file_of_the_folder_is_delivered(turn, root, tmp_path):
    turn(WRITE, conversation="c")
    [folder] = root.iterdir()
    (tmp_path / "outside").write_text("secret")
    (folder / "out").symlink_to(tmp_path / "outside")
    (folder / "in.txt").symlink_to("a.txt")
    (folder / "sub").mkdir()
    with (folder / "big").open("wb") as big:
        big.truncate(50_000_001)
    paths = "out", "../../outside", "sub", "missing", "big", "in.txt"
    result = turn(*(call("deliver", path=path) for path in paths), conversation="c")
    for words, why in zip(said(result), ["outside"] * 2 + ["folder", "No such", "50 MB"]):  # noqa: B905
        assert why in words
    assert result.files == [text("mine", "a.txt")]


def test_a_spoilt_list_of_attachments_locks_nobody_out(turn, root):
    turn(LIST, conversation="c", files=[text("one", "a.txt")])
    [listing] = root.glob("*/.attached")
    listing.unlink()
    listing.symlink_to("a.txt")
    listing.parent.chmod(0o500)
    assert said(turn(LIST, conversation="c")) == [".attached\na.txt"]
    assert contents(root) == {"a.txt": "one"}


def test_a_folder_goes_with_its_owner(turn, root):
    def write(name, **options):
        return turn(call("write_file", path=name, content=""), **options)

    write("c", conversation="c"), write("ada", conversation="d", user="ada")
    write("lone of ada", user="ada"), write("lone", run_id="r"), write("old")
    for folder in root.iterdir():
        folder.chmod(0o500)
    turn.store.delete("r")
    turn.store.delete_user("ada")
    assert contents(root).keys() == {"c", "old"}
    turn.store.prune(0)
    assert contents(root).keys() == {"c"}
    turn.store.delete_conversation("c")
    assert not any(root.iterdir())
    assert said(turn(LIST, conversation="c", user="bo")) == [".attached"]


def test_a_folder_that_was_out_of_reach_is_removed_later(root, tmp_path):
    agent = Agent(
        ScriptedModel([WRITE, "A.", LIST, "B."]), [Workspace(root)], store=tmp_path / "db"
    )
    agent.run("Go.", conversation="c")
    root.rename(tmp_path / "unmounted")
    agent.store.delete_conversation("c")
    (tmp_path / "unmounted").rename(root)
    agent.run("Go.", conversation="c")
    assert contents(root) == {}


def test_with_no_store_the_folders_go_with_the_process(root):
    program = f"""from gofer import *
model = ScriptedModel([ScriptedModel.call("list_files"), "Done."])
assert not Agent(model, [Workspace({str(root)!r})]).run("Go.", conversation="c").steps[0].failed"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert not any(root.iterdir())


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_command_cannot_see_the_other_folders(sandbox, root, tmp_path):
    (tmp_path / "shared.txt").write_text("for all")
    try:
        workspace = Workspace(root, sandbox=sandbox, readable=[tmp_path])
    except GoferError as error:
        lacking(str(error))
    look = call("terminal", commands="cat .env ../../shared.txt ../*/a.txt; ls ..")
    agent = Agent(ScriptedModel([WRITE, "Done.", look, "Done."]), [workspace])
    agent.run("Go.", conversation="c")
    [other] = root.iterdir()
    [seen] = said(agent.run("Go.", conversation="d", files=[text("my own ", ".env")]))
    assert "my own for all" in seen and "mine" not in seen and other.name not in seen


AGENT = """
import os
from gofer import Agent, ScriptedModel, Workspace, tool

@tool(idempotent=True)
def crash() -> str:
    "Die, if told to."
    return os.kill(os.getpid(), 9) if os.environ.get("DIE") else "alive"

call = ScriptedModel.call
edit = call("edit_file", path="表.txt", old="old", new="new")
plan = [edit, call("crash"), call("deliver", path="表.txt"), "Done."]
model = ScriptedModel(lambda request: plan[sum(m.type == "ai" for m in request.messages)])
agent = Agent(model, [Workspace("root"), crash])
"""


def test_other_processes_resume_save_and_delete(command):
    command.write("agent.py", AGENT)
    given = command.write("表.txt", "old")
    words = "--agent", "agent.py", "--file", given, "--run-id", "r", "--conversation", "c"
    assert command("run", "Go.", *words, env={"DIE": "1"}).returncode
    resumed = command("runs", "resume", "r", "--json")
    assert [(f["name"], f["size"]) for f in json.loads(resumed.stdout)["files"]] == [("表.txt", 3)]
    assert "gofer runs files r" in resumed.stderr
    assert command("runs", "files", "r").stdout == "表 (2).txt\n"
    assert (given.read_text(), given.with_name("表 (2).txt").read_text()) == ("old", "new")
    assert command("conversations", "delete", "c").returncode == 0
    assert os.listdir(command.folder / "root") == []  # noqa: PTH208


def test_the_folder_has_attachments_only_as_the_hooks_left_them(turn, root):
    class Screen:
        def on_question(self, ctx, text):
            if "forbidden" in text:
                raise Blocked("No.")
            return text.replace("4111", "####")

    def attached(**texts):
        files = [File(text.encode(), "text/csv", f"{name}.csv") for name, text in texts.items()]
        return {"files": files, "hooks": [Screen()], "conversation": "c"}

    with suppress(Blocked):
        turn(LIST, **attached(refused="forbidden"))
    turn(LIST, **attached(cards="card\n4111", plain="n\n1"))
    placed = {path.name: path.read_text() for path in root.glob("*/[!.]*")}
    assert placed == {"cards.csv.txt": "card\n####", "plain.csv": "n\n1"}
