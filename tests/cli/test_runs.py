import json
import runpy
import shutil
import sqlite3
from contextlib import closing

import pytest
from support.chat_server import KEY, call

from gofer import Agent, ScriptedModel, calculator, open_store
from gofer.cli.saved_options import _without_secrets

START = ("run", "Pay the bill", "--tools", "office.py", "--run-id", "r")

APP = """
from gofer import AgentExecutor, ChatPromptTemplate, create_tool_calling_agent
from gofer import MessagesPlaceholder as Place
from office import pay

prompt = ChatPromptTemplate([Place("chat_history"), ("user", "{input}"), Place("agent_scratchpad")])
planner = create_tool_calling_agent("openai:m", [pay], prompt)
executor = AgentExecutor(agent=planner, tools=[pay], store="own.db")
"""


def last_result(server):
    return server.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("decision", "done", "told"),
    [
        (["approve"], ["paid 5"], "paid 5"),
        (["approve", "--args", '{"amount": 2}'], ["paid 2"], "paid 2"),
        (["deny", "--reason", "太贵了"], [], "太贵了"),
    ],
)
def test_a_paused_run_is_decided_from_another_folder(
    command, model, effects, tmp_path, decision, done, told
):
    server = model(call("pay", amount=5), "Done.")
    paused = command(*START, "--instructions", "Be careful.")
    assert (paused.returncode, paused.stdout, effects()) == (4, "", [])
    assert 'pay {"amount": 5}' in paused.stderr
    assert "gofer runs approve r\n" in paused.stderr
    decided = command("runs", *decision, "r", cwd=tmp_path, env={"GOFER_MODEL": "openai:other"})
    assert (decided.returncode, decided.stdout, effects()) == (0, "Done.\n", done)
    assert told in last_result(server)
    assert server.requests[1]["model"] == "m"
    assert server.requests[1]["messages"][0]["content"] == "Be careful."


def test_calls_are_decided_one_by_one_and_a_bad_decision_changes_nothing(command, model, effects):
    model([call("pay", amount=1), call("pay", amount=2)], "Done.")
    assert [p["id"] for p in json.loads(command(*START, "--json").stdout)["pending"]] == ["0", "1"]
    for words, cause in [
        (["--args", '{"amount": 3}'], "name one of the calls that wait: 0 (pay), 1 (pay)"),
        (["--call", "0", "--args", '{"amount": "lots"}'], "amount"),
        (["--args", "amount=3"], "JSON object"),
    ]:
        refused = command("runs", "approve", "r", *words)
        assert refused.returncode == 2
        assert cause in refused.stderr
    assert command("runs", "approve", "r", "--call", "1").returncode == 4
    assert command("runs", "deny", "r").stdout == "Done.\n"
    assert "waits for no decision" in command("runs", "approve", "r").stderr
    assert effects() == ["paid 2"]


@pytest.mark.parametrize(
    ("decision", "times", "told"),
    [(["use", "--result", "It arrived."], 1, "It arrived."), (["approve"], 2, "mailed")],
)
def test_a_call_cut_off_by_a_crash_waits_for_a_person(
    command, model, effects, decision, times, told
):
    server = model(call("crash"), "Done.")
    assert abs(command(*START).returncode) == 9
    paused = command("runs", "resume", "r")
    assert paused.returncode == 4
    assert "gofer runs use r --result" in paused.stderr
    assert command("runs", *decision, "r").stdout == "Done.\n"
    assert (effects(), last_result(server)) == (["mailed"] * times, told)


def test_a_run_that_a_process_holds_is_refused(command, model, effects):
    model(call("hang"))
    assert "hanging\n" in iter(command.start(*START).stderr.readline, "")
    for verb in ("resume", "delete"):
        assert "held by another process" in command("runs", verb, "r").stderr


def test_a_run_whose_folder_moved_says_how_to_go_on(command, model, effects, tmp_path):
    model(call("pay", amount=5), "Done.")
    command(*START)
    command.folder = shutil.move(command.folder, tmp_path / "moved")
    assert "give its --tools again" in command("runs", "approve", "r").stderr
    assert (
        "pay, a tool that agent lacks"
        in command("runs", "approve", "r", "--tools", "calculator").stderr
    )
    assert command("runs", "approve", "r", "--tools", "office.py").stdout == "Done.\n"


def test_an_executor_begun_by_the_command_is_found_again(command, model, effects, tmp_path):
    model(call("pay", amount=5), "Done.")
    command.write("app.py", APP)
    paused = command("run", "Pay", "--agent", "app.py:executor")
    advice = next(line for line in paused.stderr.splitlines() if "runs approve" in line)
    assert "own.db" in advice
    assert command(*advice.partition("gofer ")[2].split(), cwd=tmp_path).stdout == "Done.\n"
    assert effects() == ["paid 5"]


def test_a_run_begun_in_python_keeps_the_decision_until_its_agent_is_named(command, model, effects):
    server = model(call("pay", amount=5), "Done.")
    command.write("app.py", APP)
    pay = runpy.run_path(command.folder / "office.py")["pay"]
    agent = Agent(server.model(), [pay], store=command.folder / "own.db")
    agent.run("Pay", run_id="r", conversation="c")
    assert command("runs", "resume", "r", "--store", "own.db").returncode == 2
    stored = command("runs", "approve", "r", "--store", "own.db")
    assert (stored.returncode, effects()) == (0, [])
    assert "--agent FILE.py:NAME" in stored.stderr
    assert command("runs", "resume", "r", "--agent", "app.py:executor").stdout == "Done.\n"
    assert effects() == ["paid 5"]


def test_built_in_tools_keep_their_relative_paths_and_no_key_is_stored(command, model, tmp_path):
    with closing(sqlite3.connect(command.folder / "shop.db")) as shop:
        shop.execute("CREATE TABLE bolts (id)")
    server = model(call("sql_db_list_tables"), "Done.")
    command("run", "Tables?", "--tools", "sql:shop.db", "--run-id", "r", "--max-iterations", "0")
    command("runs", "resume", "r", "--max-iterations", "5", cwd=tmp_path)
    assert "bolts" in last_result(server)
    assert KEY not in command("runs", "export", "r").stdout


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("sql:postgresql://ada:s3:c/r@t@db:5432/shop", "sql:postgresql://ada@db:5432/shop"),
        ("sql:mysql://db/shop?passwd=x&ssl=1&PASSWORD=y", "sql:mysql://db/shop?ssl=1&"),
        ("sql:mssql:///?odbc_connect=UID%3Dada%3BPWD%3Dx", "sql:mssql:///?"),
        ("sql:postgresql://ada@db:5432/shop", "sql:postgresql://ada@db:5432/shop"),
        ("sql:sqlite:///C:/ada@home/shop.db", "sql:sqlite:///C:/ada@home/shop.db"),
    ],
)
def test_a_databases_password_is_not_kept(given, kept):
    assert _without_secrets(given) == kept


def test_runs_are_listed_shown_exported_and_deleted(command):
    command.env["GOFER_STORE"] = store = str(command.folder / "runs.db")
    script = [ScriptedModel.call("calculator", expression="6*7"), "It is 42.", "你好"]
    agent = Agent(ScriptedModel(script, price=(1000, 1000)), [calculator], store=store)
    result = agent.run("What is\n6 times 7?", run_id="first")
    agent.run("打个招呼", run_id="second")

    _, second, first = command("runs").stdout.splitlines()
    assert second.startswith("second")
    assert first.endswith(f"${result.usage.cost:.4f}  What is 6 times 7?")
    found = json.loads(command("runs", "list", "--search", "招呼", "--json").stdout)
    assert [run["id"] for run in found] == ["second"]
    shown = command("runs", "show", "first").stdout
    for part in ('calculator {"expression": "6*7"}', "Answer: It is 42.", str(result.usage)):
        assert part in shown

    command("runs", "export", "first", "first.json")
    assert agent.replay(command.folder / "first.json").output == "It is 42."
    assert command("runs", "delete", "first").returncode == 0
    missing = command("runs", "show", "first")
    assert missing.returncode == 1
    assert "no run 'first'" in missing.stderr


def test_prune_spares_young_and_paused_runs_and_cancel_ends_one(command, model, effects):
    command.env["GOFER_STORE"] = store = str(command.folder / "runs.db")
    model(call("pay", amount=5))
    command(*START)
    Agent(ScriptedModel(["Hi."]), store=store).run("Hello")
    assert "such as 30d" in command("runs", "prune", "--older-than", "30").stderr
    assert command("runs", "prune", "--older-than", "1h").stdout == "Deleted 0 runs.\n"
    assert command("runs", "prune", "--older-than", "0s").stdout == "Deleted 1 run.\n"
    assert "0 runs, and" in command("runs", "prune", "--older-than", "1h", "--conversations").stdout
    assert command("runs", "cancel", "r").returncode == 0
    assert [(run.id, run.reason) for run in open_store(store).runs()] == [("r", "cancelled")]
    assert (command("runs", "resume", "r").returncode, effects()) == (3, [])


def test_at_a_terminal_the_command_asks(model, effects, terminal):
    server = model(call("pay", amount=5), call("pay", amount=9), "Done.")
    screen = terminal(*START)
    screen.answer("Run this call?", "e\n")
    screen.answer("JSON object:", '{"amount": 4}\n')
    screen.answer("Run this call?", "n\n")
    screen.answer("A reason", "Enough.\n")
    assert (screen.wait(), effects()) == (0, ["paid 4"])
    assert "Enough." in last_result(server)


def test_an_executor_at_a_terminal_explains_a_bad_edit(command, model, effects, terminal):
    model(call("pay", amount=5), "Done.")
    command.write("app.py", APP + 'executor.invoke({"input": "Pay", "chat_history": []})')
    screen = terminal("run", "Unasked", "--agent", "app.py")  # which runs it as it loads
    screen.answer("Run this call?", "e\n")
    screen.answer("JSON object:", '{"amount": "lots"}\n')
    screen.expect("amount: Input should be a valid integer")
    screen.answer("Run this call?", "y\n")
    screen.wait()
    assert effects() == ["paid 5"]
