import pytest
from support.chat_server import call

CTRL_D = "\x04"

HOUSE = '''
from pathlib import Path

from gofer import Agent, FileToolkit, ModelError, ScriptedModel, tool

call = ScriptedModel.call


def embedded(*replies):
    model = ScriptedModel(replies)
    model.name = "local"
    return model


@tool(needs_approval=lambda args: args["name"] == "mains")
def switch(name: str) -> str:
    """Turn a switch."""
    with open("switched.txt", "a") as file:
        print(name, file=file)
    return "Turned."


@tool(idempotent=True)
def look() -> str:
    """Look around."""
    return "Dark."


lamp, fan, mains = (call("switch", name=name) for name in ("lamp", "fan", "mains"))
'''


@pytest.fixture
def switched(command):
    return lambda: "".join(f.read_text() for f in command.folder.glob("switched.txt")).split()


def test_always_lasts_for_the_chat_and_leaves_a_tool_s_own_rule(command, terminal, switched):
    replies = 'call("look"), [lamp, fan], "One.", lamp, mains, "Two."'
    command.write("house.py", f"{HOUSE}agent = Agent(embedded({replies}), [switch, look])")
    screen = terminal("chat", "--agent", "house.py")
    screen.answer("you>", "Lights\r")
    screen.expect('switch {"name": "lamp"}')
    assert switched() == []
    screen.answer("[a]lways", "a\n")
    screen.expect("One.")
    screen.answer("you>", "More\r")
    screen.expect('switch {"name": "mains"}')
    screen.answer("[y]es, [n]o", "n\n\n")
    screen.expect("Two.")
    assert (switched(), screen.text.count("Run this call?")) == (["lamp", "fan", "lamp"], 2)


@pytest.mark.parametrize(
    "agent",
    [
        'Agent(ScriptedModel([ModelError("Down.")] * 2), [switch], fallbacks=[small])',
        'Agent(ScriptedModel([call("agent", task="Go"), "Done."]), [Agent(small, [switch])])',
        "Agent(lambda ctx: small, lambda ctx: [switch])",
        'Agent(ScriptedModel([call("agent", task="Go"), "."]), [Agent(lambda c: small, [switch])])',
    ],
)
def test_the_embedded_model_is_asked_about_wherever_it_works(command, terminal, switched, agent):
    command.write("house.py", f'{HOUSE}small = embedded(lamp, "Done.")\nagent = {agent}')
    screen = terminal("run", "What if?", "--agent", "house.py")
    screen.answer("[a]lways", "n\n\n")
    assert (screen.wait(), switched(), screen.text.count("Run this call?")) == (0, [], 1)


def test_another_model_is_not_asked_about_nor_is_any_in_a_pipe(command, terminal, switched):
    command.write(
        "house.py",
        f'{HOUSE}small = Agent(embedded(fan, "Done."), [switch])\n'
        'large = Agent(ScriptedModel([lamp, "Done."]), [switch], fallbacks=[embedded()])',
    )
    assert terminal("run", "Go", "--agent", "house.py:large").wait() == 0
    assert command("run", "Go", "--agent", "house.py:small").returncode == 0
    assert switched() == ["lamp", "fan"]


def test_the_demo_runs_unasked(command, terminal, pytestconfig):
    command.write("fruit.py", (pytestconfig.rootpath / "examples/fruit.py").read_text())
    replies = 'call("fruit_price", fruit="apple"), call("calculator", expression="3*10"), "30"'
    command.write(
        "house.py",
        f"{HOUSE}from fruit import fruit_price\nfrom gofer import calculator\n"
        f"agent = Agent(embedded({replies}), [calculator, fruit_price])",
    )
    screen = terminal("run", "How much?", "--agent", "house.py")
    assert screen.wait() == 0
    assert "< fruit_price: 10" in screen.text


def test_an_edit_is_shown_as_a_diff_when_asked_about_and_when_made(command, model, terminal):
    command.write("kit.py", 'import gofer\nkit = gofer.FileToolkit(needs_approval="writes")')
    notes = command.write("notes.txt", "rope\nchain\n")
    model(
        call("view_file", path="notes.txt"),
        call("edit_file", path="notes.txt", old="chain", new="锁链\x1b]0;title\x07"),
        call("write_file", path="notes.txt", content="line\n" * 100),
        "Done.",
    )
    screen = terminal("chat", "--tools", "kit.py")
    screen.answer("you>", "Edit\r")
    diff = "@@ -1,2 +1,2 @@\r\n rope\r\n-chain\r\n+锁链\\x1b]0;title\\x07\r\n"
    screen.expect(diff)
    screen.answer("Run this call?", "y\n")
    screen.expect(diff)
    screen.expect("Edited notes.txt")
    screen.expect("+line\r\n" * 100)  # nothing is left out of what a person must approve
    screen.answer("Run this call?", "y\n")
    screen.expect("… and 45 more lines")
    screen.answer("you>", CTRL_D)
    assert (screen.wait(), notes.read_text()) == (0, "line\n" * 100)
    assert b"\x1b[31m-chain" in screen.raw and b"\x1b]0" not in screen.raw
