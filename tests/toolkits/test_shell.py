import asyncio
import os
import re
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from support.programs import posix_only, program
from support.shell import eventually, is_running, only_bubblewrap, python

from gofer import Agent, GoferError, ScriptedModel, ShellTool, open_store

pytestmark = posix_only("Windows has no sandbox")


def ask(tool, commands, **options):
    model = ScriptedModel([ScriptedModel.call("terminal", commands=commands), "Done."])
    return Agent(model, [tool], **options).run("Go.")


def snapshot(home):
    paths = [path for path in home.iterdir() if path.name != "work"]
    return {path: (path.read_text(), path.stat().st_mode, path.stat().st_mtime) for path in paths}


def test_an_agent_makes_a_file(shell, folder):
    command = "echo '你好, World!' > test.txt; cat test.txt"
    model = ScriptedModel([ScriptedModel.call("terminal", commands=command), "Done."])
    result = Agent(model, [shell()]).run("Make the file.")
    assert result.status == "finished"
    assert result.steps[0].observation == "你好, World!\n[Exit status 0.]"
    assert (folder / "test.txt").read_text() == "你好, World!\n"


def test_it_reports_both_streams_and_the_status(shell):
    commands = ["echo out", "echo err >&2", r"printf '\033[31mred\033[0m'", "exit 3"]
    assert shell().invoke({"commands": commands}) == "out\nerr\nred\n[Exit status 3.]"
    assert shell().invoke("cat") == "Done, with exit status 0."


@pytest.mark.parametrize("text", ['["echo a", "echo b"]', "['echo a', 'echo b']"])
def test_a_list_of_commands_may_come_as_text_as_from_react(shell, text):
    assert shell().invoke(text) == "a\nb\n[Exit status 0.]"
    assert shell().invoke('[ "" ]') == "Exit status 1."


def test_a_cut_spoils_no_chinese(shell):
    output = shell().invoke("printf '汉%.0s' $(seq 300000)")
    assert "[Cut: " in output
    assert {character for character in output if not character.isascii()} == {"汉"}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("错误：找不到指定的文件", "gbk"),
        ("系統找不到指定的檔案。", "big5"),
        ("Größe ungültig", "cp1252"),
    ],
)
def test_a_legacy_encoding_is_readable_beside_utf8(shell, folder, text, encoding):
    (folder / "log").write_text(f"{text}\r\n", encoding)
    assert shell().invoke("echo 日志; cat log") == f"日志\n{text}\n[Exit status 0.]"


def test_everyday_work_is_possible(shell):
    script = "set -e; mkdir a b; touch a/f; mv a/f b; tar cf t b; tar xf t -C a; mktemp; ls a/b"
    assert shell().invoke(script).endswith("\nf\n[Exit status 0.]")


def test_long_output_keeps_its_start_and_its_end(shell):
    output = shell().invoke("seq 1000000")
    assert len(output) < 410_000
    assert "\n1000000\n[Exit status 0. From its start:]\n1\n2\n" in output[:4000]
    start, dropped, end = re.split(r"\[Cut: ([\d,]+) bytes.*\n", output.partition("start:]\n")[2])
    assert len(start + end) + int(dropped.replace(",", "")) == 6_888_896 - 1


@pytest.mark.parametrize(
    "command",
    [
        "cat ../secret",
        "cat {home}/secret",
        "ln -s {home}/secret link; cat link; echo x > link",
        "ln ../secret hard; cat hard; echo x > hard",
        "cat /proc/{pid}/root{home}/secret",
        "echo x > ../secret; echo x > ../new",
        "rm ../secret",
        "mv ../secret here; cat here",
        "truncate -s 0 ../secret",
        "chmod 777 ../secret; touch -d 2001-01-01 ../secret",
    ],
)
def test_nothing_outside_the_folder_is_read_or_changed(shell, folder, command):
    before = snapshot(folder.parent)
    output = shell().invoke(command.format(home=folder.parent, pid=os.getpid()))
    assert "hunter2" not in output
    assert snapshot(folder.parent) == before


def test_options_open_other_folders(shell, folder, tmp_path):
    (out := tmp_path / "out").mkdir()
    tool = shell(readable=folder.parent / "secret", writable=[out])
    tool.invoke(f"cp ../secret {out}; echo x > ../secret")
    assert (out / "secret").read_text() == (folder.parent / "secret").read_text() == "hunter2"


def test_a_readable_folder_cannot_be_swapped_for_a_link(shell, folder):
    (folder / "lib").mkdir()
    tool = shell(readable=[folder / "lib"])
    tool.invoke("rmdir lib; ln -s .. lib")
    assert "hunter2" not in tool.invoke("cat lib/secret ../secret")


def test_secrets_stay_out_of_the_environment(shell, folder):
    script = f"""from gofer import ShellTool
tool = ShellTool(sandbox={shell().sandbox!r}, env={{"GIVEN": "yes"}})
print(tool.invoke("env; cat /proc/$PPID/environ"))"""
    env = {**os.environ, "INNOCENT_NAME": "hunter2"}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=folder, env=env, text=True)
    assert "GIVEN=yes" in output
    assert "hunter2" not in output


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_there_is_no_network(shell, tmp_path, family, kind):
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as server:
        server.bind(("127.0.0.1", 0) if family == "AF_INET" else f"\0{uuid.uuid4()}")
        if kind == "SOCK_STREAM":
            server.listen()
        server.setblocking(False)
        for made in f"socket({family}, {kind})", f"socketpair({family}, {kind})[0]":
            code = f"s = {made}; s.connect({server.getsockname()!r}); s.send(b'x')"
            assert "began" in shell().invoke(python(code))
        with pytest.raises(BlockingIOError):
            server.accept() if kind == "SOCK_STREAM" else server.recv(1)


def test_the_network_can_be_opened(shell):
    with socket.create_server(("127.0.0.1", 0)) as server:
        output = shell(network=True).invoke(python(f"create_connection({server.getsockname()})"))
    assert output == "began\n[Exit status 0.]"


@pytest.mark.parametrize(("last", "ending"), [("wait", "Timed out after 1 s"), (":", "status 0")])
def test_no_process_outlives_a_call(shell, last, ending):
    mark = f"300.{uuid.uuid4().int}"
    script = f"echo began; (setsid sleep {mark} &); nohup sleep {mark} & {last}"
    output = shell(timeout=1 if last == "wait" else 60).invoke(script)
    assert ending in output
    assert eventually(lambda: not is_running(mark))


def test_cancelling_a_call_ends_its_processes(shell, folder):
    mark = f"300.{uuid.uuid4().int}"

    async def cancel():
        call = asyncio.create_task(shell().ainvoke(f"sleep {mark} & touch began; wait"))
        assert await asyncio.to_thread(eventually, (folder / "began").exists)
        assert is_running(mark)
        call.cancel()
        assert await asyncio.to_thread(eventually, lambda: not is_running(mark))

    asyncio.run(cancel())


def test_a_wide_folder_needs_approval(shell, folder):
    assert ask(shell(), "true").status == "finished"
    assert shell(ask_human_input=True).needs_approval
    for wide in folder.parent, folder.parent.parent, "/":
        assert ShellTool(wide).needs_approval


def test_without_a_sandbox_a_command_waits_for_a_person(folder):
    model = ScriptedModel([ScriptedModel.call("terminal", commands="touch made"), "Done."])
    agent = Agent(model, [ShellTool(folder, sandbox="none")])
    paused = agent.run("Make it.")
    assert paused.status == "paused"
    assert not (folder / "made").exists()
    agent.resume(paused.run_id, paused.pending[0].approve())
    assert (folder / "made").exists()


def test_bad_options_are_named(folder):
    with pytest.raises(GoferError, match="missing: No such file"):
        ShellTool(folder / "missing")
    with pytest.raises(GoferError, match="no sandbox 'docker'"):
        ShellTool(folder, sandbox="docker")


@pytest.fixture
def project(folder):
    """A Git repository with secrets in it."""
    subprocess.run([program("git"), "init", "-q", folder], check=True)
    (folder / ".aws").mkdir()
    (folder / "api").mkdir()
    for name in ".env", "api/.env.local", ".aws/config":
        (folder / name).write_text("KEY=hunter2")
    (folder / "linked").hardlink_to(folder / ".env")
    (folder / "app.py").write_text("KEY = setting()")
    with (folder / ".git/config").open("a") as config:
        config.write('[remote "origin"]\nurl = https://ada:hunter2@example.com/a.git\n')
    return folder


@only_bubblewrap
def test_secrets_and_git_are_neither_shown_nor_changed(shell, project):
    def contents():
        return {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}

    before = contents()
    output = shell().invoke("grep -r KEY .; cat .env linked; git remote -v; git status -s app.py")
    assert "hunter2" not in output
    assert "setting()" in output and "?? app.py" in output
    assert "The sandbox keeps .env hidden" in output
    assert "keeps .git read-only" in shell().invoke("git add app.py")
    shell().invoke("echo x > .env; mv .env moved; rm -rf .git .aws api linked; touch .aws/new")
    assert contents() == before


@only_bubblewrap
def test_an_option_opens_them(shell, project):
    output = shell(allow=[".env", ".git"]).invoke("cat .env; git add app.py; cat api/.env.local")
    assert output.count("hunter2") == 1
    assert (project / ".git/index").exists()


@only_bubblewrap
def test_the_store_is_neither_shown_nor_changed(shell, folder):
    commands = "grep -ra Started .; mv data moved; rm -rf data; echo x > data/runs.db"
    result = ask(shell(allow="*"), commands, store=folder / "data/runs.db")
    assert "Started" not in result.steps[0].observation
    store = open_store(folder / "data/runs.db")
    store.close()
    assert [run.status for run in store.runs()] == ["finished"]


@pytest.mark.parametrize("shell", ["landlock"], indirect=True)
@pytest.mark.parametrize("name", [".env", ".git"])
def test_what_the_sandbox_cannot_guard_needs_approval(shell, folder, name):
    tool = shell()
    assert ask(tool, "ls").status == "finished"
    (folder / name).touch()
    assert ask(tool, "ls").status == "paused"
    assert ask(shell(allow=name), "ls").status == "finished"


def test_a_path_that_the_sandbox_hides_is_named_as_the_cause(shell, folder, monkeypatch):
    (tools := folder.parent / "tools").mkdir()
    (tools / "lint").touch(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    assert f"sandbox hides {folder.parent / 'secret'}." in shell().invoke("cat ../secret")
    assert f"sandbox hides {tools / 'lint'}." in shell().invoke("lint")
    assert "sandbox" not in shell().invoke("cat missing ../missing; no-such-program")


@pytest.mark.parametrize("place", [".venv", "env", "../activated"])
def test_the_projects_virtual_environment_works(shell, folder, place, monkeypatch):
    # As uv and pyenv do it: the interpreter is in the home folder, behind a link to a folder.
    (folder.parent / "python").symlink_to(sys.base_prefix)
    base = folder.parent / "python/bin" / Path(sys.executable).resolve().name
    venv = (folder / place).resolve()
    subprocess.run([base, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "mine.py").write_text("import json; print('mine')")
    if ".." in place:
        monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    assert shell().invoke("python -m mine") == "mine\n[Exit status 0.]"


@pytest.mark.parametrize("home", ["{home}", "{home}/alias/fake/bin"])
def test_a_virtual_environment_opens_nothing_but_a_python(shell, folder, home):
    (folder.parent / "alias").symlink_to(folder)
    tool, home = shell(), home.format(home=folder.parent)
    tool.invoke(
        f"mkdir -p .venv/bin fake/bin; touch fake/bin/python; ln -s {folder.parent} fake/lib\n"
        f"echo 'home = {home}' > .venv/pyvenv.cfg; ln -s {folder.parent}/secret .venv/bin/python"
    )
    assert "hunter2" not in tool.invoke("cat ../secret ../alias/fake/lib/secret .venv/bin/python")


@only_bubblewrap
@pytest.mark.parametrize("name", ["skills/a/SKILL.md", "b/AGENTS.md", ".docker/config.json"])
def test_no_folder_above_a_protected_path_can_be_moved(shell, folder, name):
    (file := folder / "top" / name).parent.mkdir(parents=True)
    file.write_text("Kept.")
    moves = [f"mv {above} {above}.old" for above in file.parents if folder in above.parents]
    shell().invoke([*moves, "rm -rf top", f"mkdir -p {file.parent}", f"echo x > {file}"])
    shell().invoke("echo new > top/plain.txt; mv top/plain.txt .")
    assert file.read_text() == "Kept." and (folder / "plain.txt").read_text() == "new\n"


@only_bubblewrap
def test_a_repository_can_be_made_and_filled_in_one_call_beside_a_secret(shell, folder):
    (folder / ".env").write_text("KEY=1")
    (folder / "a.py").touch()
    assert shell().invoke("git init -q && git add -A && git ls-files") == "a.py\n[Exit status 0.]"


@only_bubblewrap
def test_a_rename_out_of_a_pinned_folder_is_explained(shell, folder):
    (folder / "api").mkdir()
    for name in ".env", "a.py":
        (folder / "api" / name).touch()
    assert "with mv" in shell().invoke(python("import os; os.rename('api/a.py', 'a.py')"))
