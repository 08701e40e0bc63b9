import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import documents
from support.programs import posix_only

from gofer import Agent, FileToolkit, ScriptedModel, ToolException, UsageError
from gofer.core.requests import LISTING_SEPARATOR
from gofer.toolkits import files

needs_links = posix_only("a link needs a privilege")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def use(root):
    tools = {tool.name: tool for tool in FileToolkit(root).get_tools()}

    def use(name, **args):
        """Call a tool with those of the arguments that it takes."""
        return tools[name].invoke({key: args[key] for key in args.keys() & tools[name].args.keys()})

    return use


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
        "1\t\\1\n2\tTwo 二",
    ]


def test_a_file_is_not_made_where_a_folder_was_meant(root, use):
    with pytest.raises(ToolException, match="folders are made with it"):
        use("write_file", path="docs/", content="")
    assert not any(root.iterdir())


@pytest.mark.parametrize("path", ["../secret", "{out}/secret", "a/../../secret"])
def test_no_path_leaves_the_root(root, use, path):
    (root.parent / "secret").write_text("hunter2")
    with pytest.raises(ToolException, match="outside the working folder"):
        use("view_file", path=path.format(out=root.parent))


@needs_links
@pytest.mark.parametrize(
    "path", ["../root2/secret", "{out}/secret", "file", "folder/secret", "dangling", "a/../../new"]
)
def test_no_tool_follows_a_link_out_of_the_root(root, use, path):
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


@needs_links
def test_a_loop_of_links_is_no_way_out(root, use):
    (root.parent / "secret").write_text("hunter2")
    (root / "out").symlink_to(root.parent)
    (root / "loop").symlink_to("loop")
    with pytest.raises(ToolException):
        use("view_file", path="loop/../out/secret")


@posix_only("Windows has no modes")
def test_a_write_keeps_the_mode_and_does_not_pass_through_a_hard_link(root, use):
    (outside := root.parent / "script").write_text("old")
    outside.chmod(0o750)
    (root / "script").hardlink_to(outside)
    assert "keep the old text" in use("write_file", path="script", content="new")
    (root / "twin").hardlink_to(outside)
    assert "keep the old text" in use("edit_file", path="twin", old="old", new="new")
    assert use("edit_file", path="twin", old="new", new="newer") == "Edited twin."
    assert outside.read_text() == "old"
    assert (root / "script").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_works_the_same_however_it_was_saved_and_stays_so(root, use, encoding, newline):
    (root / "a").write_text("名字\nb\nc\n", encoding, newline=newline)
    assert use("view_file", path="a") == "1\t名字\n2\tb\n3\tc"
    assert use("search_files", text="c") == "a:3: c"
    with pytest.raises(ToolException, match="lacks that text"):
        use("edit_file", path="a", old="b\n\nc", new="")
    use("edit_file", path="a", old="名字\nb", new="水果\ny")
    assert (root / "a").read_bytes() == "水果\ny\nc\n".replace("\n", newline).encode(encoding)
    use("write_file", path="a", content="苹果\n")
    assert (root / "a").read_bytes() == f"苹果{newline}".encode(encoding)


def test_a_character_that_the_encoding_lacks_is_never_dropped(root, use):
    (root / "a").write_text("Größe ungültig", "cp1252")
    with pytest.raises(ToolException, match="has no '大'"):
        use("edit_file", path="a", old="Größe", new="大小")
    assert (root / "a").read_text("cp1252") == "Größe ungültig"
    assert "in UTF-8" in use("write_file", path="a", content="大小")
    assert (root / "a").read_text("utf-8") == "大小"


def test_a_range_of_lines_is_numbered(root, use):
    (root / "a").write_text("".join(f"line {n}\n" for n in range(1, 50_001)))
    more = "[The file goes on to line 50000.]"
    assert use("view_file", path="a", line=9, end_line=10) == f"9\tline 9\n10\tline 10\n{more}"
    assert use("view_file", path="a", line=50_000, end_line=10**6) == "50000\tline 50000"
    assert use("view_file", path="a", line=-1) == "50000\tline 50000"
    assert use("view_file", path="a", line=50_001) == "The file has only 50000 lines."
    whole = use("view_file", path="a")
    assert whole.endswith(more) and len(whole) < 250_000
    assert "[Cut: " in use("search_files", text="line")


def test_documents_are_read_and_never_overwritten(root, use):
    (root / "a.pdf").write_bytes(pdf := documents.pdf("Dues rise in May"))
    (root / "a.html").write_text("<p>Dues</p>")
    assert "Dues rise in May" in use("view_file", path="a.pdf")
    assert use("search_files", text="dues") == "a.html:1: <p>Dues</p>\na.pdf:2: Dues rise in May"
    for name in "edit_file", "write_file":
        with pytest.raises(ToolException, match="Only plain text"):
            use(name, path="a.pdf", old="May", new="June", content="x")
    assert (root / "a.pdf").read_bytes() == pdf


@pytest.mark.parametrize(
    ("args", "found"),
    [
        ({"text": "[error]"}, ["log.txt:1: [ERROR] pay(3)"]),
        ({"text": r"^def \w+\(", "regex": True}, ["src/pay.py:1: def pay():"]),
        ({"text": "zebra|def"}, ["[Taken as a regex.]", "src/pay.py:1: def pay():"]),
        (
            {"text": "pay(3)", "regex": True},
            ["[Taken as plain text.]", "log.txt:1: [ERROR] pay(3)"],
        ),
        ({"text": "pay(", "glob": "*.{js,TS}"}, ["src/ui/a.ts:1: pay()"]),
        ({"glob": "src/**/*.py, *.txt"}, ["log.txt", "src/pay.py"]),
        ({"glob": "ui/*", "path": "src"}, ["src/ui/a.ts"]),
        ({"glob": "!src/"}, [".gitignore", "log.txt"]),
        ({"text": "built"}, ["Nothing matches."]),
        ({"text": "built", "path": "dist"}, ["dist/a.js:1: built pay()"]),
    ],
)
def test_a_search_takes_patterns_and_globs_and_honours_gitignore(use, args, found):
    tree = {"log.txt": "[ERROR] pay(3)", "src/pay.py": "def pay():", "src/ui/a.ts": "pay()"}
    for path, content in (tree | {".gitignore": "dist/", "dist/a.js": "built pay()"}).items():
        use("write_file", path=path, content=content)
    assert use("search_files", **args).splitlines() == found


def test_a_search_that_would_never_end_is_stopped(root, use, monkeypatch):
    monkeypatch.setattr(files, "SEARCH_SECONDS", 0.2)
    (root / "slow").write_text("a" * 80 + "!")
    assert "[Stopped at slow" in use("search_files", text="^(a|aa)+$", regex=True)


def test_edits_from_threads_and_processes_are_all_kept(root):
    (root / "a").write_text("".join(f"item {n}: open\n" for n in range(2000)))
    script = """
import sys
from concurrent.futures import ThreadPoolExecutor
from gofer import FileToolkit
edit = FileToolkit().get_tools()[-1]
def close(n): edit.invoke({"path": "a", "old": f"item {n}: open", "new": f"item {n}: done"})
list(ThreadPoolExecutor(4).map(close, range(int(sys.argv[1]), 100, 2)))
"""

    def start(first):
        subprocess.run([sys.executable, "-c", script, first], cwd=root, check=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(start, "01"))
    assert (root / "a").read_text().count("done") == 100
    assert [file.name for file in root.iterdir()] == ["a"]


@pytest.mark.parametrize("path", [".env", "runs.db", "runs.db-wal"])
def test_secrets_and_the_store_are_neither_shown_nor_changed(root, use, path):
    (root / ".env").write_text("KEY=hunter2")
    agent = Agent(ScriptedModel(["hunter2"]), store=root / "runs.db")
    agent.run("Go.")
    assert use("search_files", text="hunter2") == "Nothing matches."
    for name in "search_files", "view_file", "write_file", "edit_file":
        with pytest.raises(ToolException, match=r"secrets|store of runs"):
            use(name, path=path, text="h", content="x", old="h", new="x")
    view = FileToolkit(root, allow=".env").get_tools()[2]
    assert view.invoke(".env") == "1\tKEY=hunter2"


def test_in_a_home_folder_a_call_waits_for_a_person(root, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(root))

    def status(toolkit):
        model = ScriptedModel([ScriptedModel.call("list_files"), "Done."])
        return Agent(model, [toolkit]).run("Go.").status

    (root / "project").mkdir()
    assert status(FileToolkit(root)) == status(FileToolkit(root.parent)) == "paused"
    assert status(FileToolkit(root / "project")) == "finished"
    assert status(FileToolkit(root, needs_approval=False)) == "finished"


@pytest.mark.parametrize(
    ("name", "args", "cause"),
    [
        ("view_file", {"path": "missing"}, "No such file|not found|cannot find"),
        ("view_file", {"path": "."}, "Use list_files"),
        ("view_file", {"path": "binary"}, "not text"),
        ("view_file", {"path": "a\0"}, "null"),
        ("view_file", {"path": "twice", "line": 2, "end_line": 1}, "end_line must be 2"),
        ("search_files", {"text": "a", "path": "missing"}, "No such file|not found|cannot find"),
        ("search_files", {"text": "a(", "regex": True}, "not a regex"),
        ("write_file", {"path": ".git/HEAD", "content": ""}, "read-only"),
        ("write_file", {"path": ".", "content": ""}, "is a folder"),
        ("edit_file", {"path": "twice", "old": "a", "new": "b"}, "2 times"),
        ("edit_file", {"path": "twice", "old": "z", "new": "b"}, "lacks that text"),
    ],
)
def test_errors_name_the_cause(root, use, name, args, cause):
    (root / "binary").write_bytes(bytes(range(256)))
    (root / "twice").write_text("a\na")
    with pytest.raises(ToolException, match=cause):
        use(name, **args)
    assert (root / "twice").read_text() == "a\na"


@posix_only("Windows has no pipes among files")
def test_a_pipe_is_not_read(root, use):
    os.mkfifo(root / "pipe")
    with pytest.raises(ToolException, match="not a file"):
        use("view_file", path="pipe")
    assert use("search_files", text="a") == "Nothing matches."


def test_a_search_names_the_files_that_it_could_not_read(root, use):
    (root / "a.pdf").write_text("水果", "utf-8")
    assert "[Not searched: a.pdf (it is damaged" in use("search_files", text="水果")


def test_only_readers_are_idempotent_and_parallel(root):
    readers = [tool.name for tool in FileToolkit(root, read_only=True).get_tools()]
    assert readers == ["list_files", "search_files", "view_file"]
    for tool in FileToolkit(root).get_tools():
        assert tool.idempotent == (tool.parallel is not False) == (tool.name in readers)


def test_replace_all_changes_every_place(root, use):
    (root / "a").write_bytes(b"a = 1\r\nb = a\r\n")
    with pytest.raises(ToolException, match=r"2 times.*replace_all"):
        use("edit_file", path="a", old="a", new="x")
    assert (
        use("edit_file", path="a", old="a", new="aa", replace_all=True) == "Edited a in 2 places."
    )
    assert (root / "a").read_bytes() == b"aa = 1\r\nb = aa\r\n"


@pytest.mark.parametrize(
    ("old", "nearest"),
    [
        ("def total(items):\n    return sum(items)", "501\tdef total(items):\n502\t\treturn sum("),
        ("def totl(item):", "501\tdef total(items):"),
        ("502\t\treturn sum(items)", "502\t\treturn sum(items)"),
        ("# 计算订单总价", "503\t# 计算订单的总价"),
        ("value_377 = 378", "378\tvalue_377 = 377"),
        ("import asyncio", "Read it, and copy"),
        ("  \n  ", "Read it, and copy"),
    ],
)
def test_an_edit_that_misses_shows_the_nearest_text(root, use, old, nearest):
    filler = "".join(f"value_{n} = {n}\n" for n in range(500))
    text = f"{filler}def total(items):\n\treturn sum(items)\n# 计算订单的总价\n"
    (root / "a").write_text(text, "utf-8", newline="\r\n")
    with pytest.raises(ToolException) as miss:
        use("edit_file", path="a", old=old, new="")
    assert nearest in str(miss.value) and len(str(miss.value)) < 300


@pytest.mark.parametrize("sees", [True, False])
def test_a_picture_is_shown_to_a_model_that_can_see(root, sees):
    (root / "shot.jpg").write_bytes(png := b"\x89PNG\r\n\x1a\n\0\0")
    (root / "huge.png").write_bytes(png + bytes(5_000_000))
    views = [ScriptedModel.call("view_file", path=name) for name in ("shot.jpg", "huge.png")]
    model = ScriptedModel([views, "Done."])
    model.file_types = ("image/png",) * sees
    Agent(model, [FileToolkit(root)]).run("Look.")
    shot, huge = model.requests[1].messages[-2:]
    assert [(file.data, file.media_type) for file in shot.files] == [(png, "image/png")] * sees
    assert ("needs a model with vision" in shot.content) != sees
    assert "smaller copy" in huge.content


def test_the_description_names_the_top_of_the_folder(root):
    def described(**options):
        return FileToolkit(root, **options).get_tools()[0].description

    assert described() == "List the files in a folder."
    for name in "src", "node_modules", "dist", ".git":
        (root / name).mkdir()
    for name in "README.md", ".env", "id_rsa", "credentials.json", ".gitignore":
        (root / name).write_text("dist/")
    Agent(ScriptedModel(["Hi."]), store=root / "runs.db").run("Go.")
    assert described().endswith(f"{LISTING_SEPARATOR}src/, README.md")
    assert "README" not in described(needs_approval=True)
    for n in range(1000):
        (root / f"file{n:03}").touch()
    assert described().endswith("file063, and 936 more")


def test_approval_can_be_for_writes_alone(root):
    call = ScriptedModel.call
    model = ScriptedModel([[call("list_files"), call("write_file", path="a", content="")]])
    result = Agent(model, [FileToolkit(root, needs_approval="writes")]).run("Go.")
    assert (len(result.steps), [each.tool for each in result.pending]) == (1, ["write_file"])
    with pytest.raises(UsageError, match='"writes"'):
        FileToolkit(root, needs_approval="write")


def test_a_search_detects_no_encoding_where_files_are_utf8(root, use, monkeypatch):
    monkeypatch.setattr("chardet.detect", None)
    (root / "a").write_text("Größe 大小", "utf-8-sig")
    assert use("search_files", text="^grÖße", regex=True) == "a:1: Größe 大小"


def test_a_search_for_two_lines_is_refused_and_not_answered_with_nothing(root, use):
    (root / "a.txt").write_text("one\ntwo\n")
    with pytest.raises(ToolException, match="one line at a time"):
        use("search_files", text="one\ntwo")
