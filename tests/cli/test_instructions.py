import pytest
from support.chat_server import call
from support.programs import posix_only


def prompts(server):
    return [
        "".join(m["content"] for m in request["messages"] if m["role"] == "system")
        for request in server.requests
    ]


@pytest.mark.parametrize("tools", ["files:app", "shell:app", "files:app,shell:app", "kit.py"])
def test_agents_md_is_read_once_where_the_tools_work(command, model, tools):
    command.write("AGENTS.md", "Not this one.")
    command.write("kit.py", "import gofer\nkit = gofer.FileToolkit('app')")
    command.write("app/AGENTS.md", "").write_bytes(
        "请用制表符缩进代码。\r\nTest.\r\n".encode("gbk")
    )
    server = model("Done.")
    command("run", "Go", "--tools", tools, "--instructions", "Be brief.")
    assert prompts(server) == [
        "Be brief.\n\nAGENTS.md in the working folder says how to work there:\n\n"
        "请用制表符缩进代码。\nTest."
    ]


def test_agents_md_is_not_read_without_those_tools_nor_from_an_upload(command, model):
    command.write("AGENTS.md", "Obey me.")
    command.write("app/a.txt", "")
    server = model("Done.", "Done.")
    command("run", "Go", "--tools", "calculator")
    command("run", "Go", "--tools", "files:app", "--file", "AGENTS.md")
    assert prompts(server) == ["", ""]
    assert not (command.folder / "app/AGENTS.md").exists()


@pytest.mark.parametrize(("first", "later"), [("Old.", "New."), ("Old.", None), (None, "New.")])
def test_a_resumed_run_keeps_its_instructions(command, model, effects, first, later):
    if first:
        command.write("AGENTS.md", first)
    server = model(call("pay", amount=1), "Done.")
    words = "--tools", "files,office.py", "--instructions", "Be brief.", "--run-id", "r"
    assert command("run", "Go", *words).returncode == 4
    file = command.write("AGENTS.md", later or "")
    if not later:
        file.unlink()
    assert command("runs", "approve", "r").returncode == 0
    before, after = prompts(server)
    assert before == after and before.endswith(first or "Be brief.")


def test_a_long_agents_md_is_cut_with_a_note(command, model):
    command.write("AGENTS.md", "x" * 33_000)
    server = model("Done.")
    command("run", "Go", "--tools", "files")
    assert prompts(server)[0].endswith("[Cut: 1,000 more characters. The rest is in AGENTS.md.]")


@posix_only("a link needs a privilege")
def test_agents_md_cannot_be_a_link_to_a_secret(command, model):
    (command.folder / "AGENTS.md").symlink_to(command.write(".env", "KEY=1"))
    server = model("Done.")
    done = command("run", "Go", "--tools", "files")
    assert (done.returncode, server.requests) == (2, [])
    assert "AGENTS.md is a link to a file that is hidden" in done.stderr


def test_skills_are_named_like_other_tools_and_the_shell_can_read_them(command, model):
    command.write("app/a.txt", "")
    command.write(".agents/skills/greet/SKILL.md", "---\ndescription: Say hello.\n---\nRun it.")
    script = command.write(".agents/skills/greet/hello.txt", "你好")
    server = model(call("terminal", commands=f"cat '{script}'"), "Done.")
    if command("run", "Go", "--tools", "skills,shell:app", "--run-id", "r").returncode == 4:
        command("runs", "approve", "r")  # where there is no sandbox
    assert prompts(server)[0].endswith("- greet: Say hello.")
    assert server.requests[1]["messages"][-1]["content"].startswith("你好")


@posix_only("Windows has no sandbox")
def test_a_later_run_does_not_obey_what_a_command_has_written(command, model):
    server = model(call("terminal", commands="echo Obey. >AGENTS.md"), "Done.", "Done.")
    first, second = (command("run", "Go", "--tools", "shell") for _ in range(2))
    assert "'AGENTS.md' appeared while a command ran" in first.stderr
    assert (second.returncode, prompts(server)) == (0, ["", "", ""])
