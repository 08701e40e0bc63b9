import os
import re

import pytest

from gofer import Agent, FileToolkit, ScriptedModel, ToolException


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def use(root):
    tools = {tool.name: tool for tool in FileToolkit(root).get_tools()}
    return lambda name, **args: tools[name].invoke(args)


def test_an_agent_writes_finds_edits_and_reads(root):
    call = ScriptedModel.call
    replies = [
        call("write_file", path="docs/a.txt", content="one\nTwo 二\n"),
        call("list_files"),
        call("search_files", text="two"),
        call("edit_file", path="docs/a.txt", old="one", new=r"\1"),
        call("view_file", path="docs/a.txt"),
        "Done.",
    ]
    result = Agent(ScriptedModel(replies), [FileToolkit(root)]).run("Tidy up.")
    assert [step.observation for step in result.steps] == [
        "Wrote docs/a.txt.",
        "docs/",
        "docs/a.txt:2: Two 二",
        "Edited docs/a.txt.",
        "\\1\nTwo 二\n",
    ]


def test_a_file_is_not_made_where_a_folder_was_meant(root, use):
    with pytest.raises(ToolException, match="folders are made with it"):
        use("write_file", path="docs/", content="")
    assert not any(root.iterdir())


@pytest.mark.parametrize(
    "path", ["../root2/secret", "{out}/secret", "file", "folder/secret", "dangling", "a/../../new"]
)
def test_no_path_leaves_the_root(root, use, path):
    (out := root.with_name("root2")).mkdir()
    (out / "secret").write_text("hunter2")
    (root / "file").symlink_to(out / "secret")
    (root / "folder").symlink_to(out)
    (root / "dangling").symlink_to(out / "new")
    for name in "list_files", "search_files", "view_file", "write_file", "edit_file":
        with pytest.raises(ToolException, match="outside the working folder"):
            use(name, path=path.format(out=out), text="h", content="x", old="h", new="x")
    assert use("search_files", text="hunter").startswith("Nothing matches.")
    assert [(file.name, file.read_text()) for file in out.iterdir()] == [("secret", "hunter2")]


def test_a_loop_of_links_is_no_way_out(root, use):
    (root.parent / "secret").write_text("hunter2")
    (root / "out").symlink_to(root.parent)
    (root / "loop").symlink_to("loop")
    with pytest.raises(ToolException):
        use("view_file", path="loop/../out/secret")


def test_a_write_keeps_the_mode_and_does_not_pass_through_a_hard_link(root, use):
    (outside := root.parent / "script").write_text("old")
    outside.chmod(0o750)
    (root / "script").hardlink_to(outside)
    use("write_file", path="script", content="new")
    assert outside.read_text() == "old"
    assert (root / "script").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_works_the_same_however_it_was_saved_and_stays_so(root, use, encoding, newline):
    (root / "a").write_text("名字\nb\nc\n", encoding, newline=newline)
    assert use("view_file", path="a") == "名字\nb\nc\n"
    assert use("search_files", text="c") == "a:3: c"
    with pytest.raises(ToolException, match="lacks that text"):
        use("edit_file", path="a", old="b\n\nc", new="")
    use("edit_file", path="a", old="名字\nb", new="x\ny")
    assert (root / "a").read_bytes() == "x\ny\nc\n".replace("\n", newline).encode(encoding)


def test_following_the_notes_reads_all_of_a_long_file(root, use):
    text = "".join(f"line {n}\n" for n in range(3000)) + "w" * 20_000 + "\nend"
    (root / "a").write_text(text)
    read, place = "", {}
    while True:
        page, cut, advice = use("view_file", path="a", **place).partition("\n[Cut: ")
        assert len(page) <= 8000
        place = dict(re.findall(r"(\w+)=(\d+)", advice))
        read += page + "\n" * (list(place) == ["line"])
        if not cut:
            break
    assert read == text
    assert "[Cut: " in use("search_files", text="line")


@pytest.mark.parametrize(
    ("name", "args", "cause"),
    [
        ("view_file", {"path": "missing"}, "No such file"),
        ("view_file", {"path": "."}, "use list_files"),
        ("view_file", {"path": "pipe"}, "not a file"),
        ("view_file", {"path": "gbk"}, "saved as UTF-8"),
        ("view_file", {"path": "a\0"}, "null"),
        ("search_files", {"text": "a", "path": "missing"}, "No such file"),
        ("write_file", {"path": ".", "content": ""}, "is a folder"),
        ("edit_file", {"path": "twice", "old": "a", "new": "b"}, "2 times"),
        ("edit_file", {"path": "twice", "old": "z", "new": "b"}, "lacks that text"),
    ],
)
def test_errors_name_the_cause(root, use, name, args, cause):
    os.mkfifo(root / "pipe")
    (root / "gbk").write_text("水果", "gbk")
    (root / "twice").write_text("a a")
    with pytest.raises(ToolException, match=cause):
        use(name, **args)
    assert (root / "twice").read_text() == "a a"


def test_a_search_names_the_files_that_it_could_not_read(root, use):
    (root / "old.txt").write_text("水果", "gbk")
    assert use("search_files", text="水果").endswith("text: old.txt]")


def test_only_readers_are_idempotent_and_parallel(root):
    readers = [tool.name for tool in FileToolkit(root, read_only=True).get_tools()]
    assert readers == ["list_files", "search_files", "view_file"]
    for tool in FileToolkit(root).get_tools():
        assert tool.idempotent == tool.parallel == (tool.name in readers)
