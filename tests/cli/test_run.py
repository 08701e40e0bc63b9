import json
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from support.chat_server import call, error
from support.programs import posix_only

HOSTILE = "a\x1b]0;title\x07\x1b[2J\x9b31m\r\u202eb"


def test_help_imports_nothing_heavy():
    words = [sys.executable, "-X", "importtime", "-m", "gofer", "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "gofer.cli.main" in imported
    assert not imported & {"pydantic", "pydantic_core", "rich", "asyncio", "gofer.runtime"}


def test_every_command_has_help():
    from gofer.cli.main import COMMANDS, _parser

    for name in COMMANDS:
        with pytest.raises(SystemExit, match="0"):
            _parser(name).parse_args([name, "--help"])


def test_the_answer_is_alone_on_standard_output(command, model):
    command.write(
        "noisy.py",
        "import os\n"
        "print('loading')\n"
        "def price(fruit: str) -> int:\n"
        '    """查价格."""\n'
        "    print('looking\\x1b[2J')\n"
        "    os.system('echo child')\n"
        "    return 10\n",
    )
    server = model(call("price", fruit="苹果"), call("calculator", expression="3*10"), "30 元")
    done = command("run", "三斤苹果？", "--tools", "calculator, noisy.py", "--instructions", "简短")
    assert (done.returncode, done.stdout) == (0, "30 元\n")
    for shown in ("loading", "looking\\x1b[2J", "child", "苹果", "300 tokens in, 30 out"):
        assert shown in done.stderr
    assert [m["content"] for m in server.requests[0]["messages"]] == ["简短", "三斤苹果？"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_piped_question_reads_the_same_however_it_was_saved(command, model, encoding):
    server = model("好。")
    command("run", "-", input="你好\r\n吗\r\n".encode(encoding), encoding=None)
    assert server.requests[0]["messages"][-1]["content"] == "你好\n吗"


@pytest.mark.parametrize("words", [["run", "-"], ["chat"]])
def test_a_piped_question_that_is_not_text_is_refused_and_not_garbled(command, model, words):
    server = model("好。")
    done = command(*words, input=bytes(range(256)), encoding=None)
    assert (done.returncode, server.requests) == (2, [])
    assert b"Standard input is not" in done.stderr


def test_a_file_may_wrap_standard_output_anew(command, model):
    command.write(
        "wraps.py",
        "import io, sys\n"
        "from gofer import calculator\n"
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8')\n"
        "print('你好')\n",
    )
    model("Hello.")
    done = command("run", "Hi", "--tools", "wraps.py")
    assert (done.returncode, done.stdout) == (0, "Hello.\n")
    assert "你好" in done.stderr


def test_json_has_the_steps_usage_and_cost(command, model):
    model(call("calculator", expression="6*7"), "四十二")
    done = command(
        "run", "-", "--tools", "calculator", "--json", "--verbose", "--model", "openai:gpt-4o",
        input="6 times 7?\n",
    )  # fmt: skip
    result = json.loads(done.stdout)
    assert "四十二" in done.stdout
    assert (result["status"], result["question"]) == ("finished", "6 times 7?")
    assert [(s["tool"], s["args"], str(s["result"])) for s in result["steps"]] == [
        ("calculator", {"expression": "6*7"}, "42")
    ]
    assert result["usage"]["total_tokens"] == 220
    assert f"${result['usage']['cost']:.6f}" in done.stderr
    assert "Result of calculator: 42" in done.stderr


@pytest.mark.parametrize("flag", ["--verbose", "--json"])
def test_control_characters_are_never_written_raw(command, model, effects, flag):
    model(call("echo", text=HOSTILE), HOSTILE)
    done = command("run", HOSTILE, "--tools", "office.py", "--run-id", "r", flag)
    if flag == "--json":
        assert json.loads(done.stdout)["output"] == HOSTILE
    later = [["list"], ["export", "r"]] if flag == "--json" else [["show", "r"]]
    for each in (done, *(command("runs", *words) for words in later)):
        assert "title" in each.stdout
        assert not set(each.stdout + each.stderr) & set("\x1b\x07\x9b\u202e")


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--max-iterations", "1"), ("--max-total-tokens", "50"), ("--max-cost", "1e-6")],
)
def test_a_limit_stops_the_run_and_a_higher_one_lets_it_go_on(command, model, flag, value):
    model(call("calculator", expression="1+1"), "2")
    options = ("--tools", "calculator", "--model", "openai:gpt-4o", "--run-id", "r")
    done = command("run", "1+1?", *options, flag, value)
    assert (done.returncode, done.stdout) == (3, "")
    assert f"gofer runs resume r {flag} N" in done.stderr
    assert command("runs", "resume", "r", flag, "1000").stdout == "2\n"


def test_a_users_daily_cost_holds_from_a_chat_to_a_run(command, model):
    model("Hello.", "Hello again.")
    options = ("--model", "openai:gpt-4o", "--max-daily-cost", "1e-6")
    assert "--user" in command("run", "Hi", *options).stderr
    assert "Hello." in command("chat", *options, "--user", "ann", input="Hi\n").stdout
    done = command("run", "Hi", *options, "--user", "ann", "--run-id", "r")
    assert done.returncode == 3 and "gofer runs resume r --max-daily-cost N" in done.stderr
    assert command("runs", "resume", "r", "--max-daily-cost", "1").stdout == "Hello again.\n"


def test_a_hung_tool_times_out(command, model, effects):
    server = model(call("hang"), "It hung.")
    assert command("run", "Go", "--tools", "office.py", "--tool-timeout", "0.1").returncode == 0
    assert "timed out" in server.requests[1]["messages"][-1]["content"]


def test_a_fallback_takes_over(command, model):
    server = model(error(402, "No balance"), "From the second.")
    done = command("run", "Hi", "--fallback", "openai:second")
    assert (done.stdout, server.requests[1]["model"]) == ("From the second.\n", "second")
    assert "No balance" in done.stderr


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["Hi", "--model", "deepseek:x"], 1, "DEEPSEEK_API_KEY"),
        (["Hi", "--model", "nowhere:x"], 2, "Unknown provider 'nowhere'"),
        (["Hi", "--tools", "calculater"], 2, "calculator"),
        (["Hi", "--max-cost", "1"], 2, "price of openai:m is not known"),
        (["Hi", "--max-iterations", "many"], 2, "--max-iterations"),
        (["Hi", "--store", "notes.txt"], 1, "not a gofer store"),
        (["Hi", "--agent", "app.py:agent", "--model", "openai:x"], 2, "--model cannot"),
        (["What", "is", "this"], 2, "in quotes"),
        ([" "], 2, "question is empty"),
    ],
)
def test_a_failure_is_one_message_and_one_json_object(command, model, words, status, cause):
    model()
    command.write("notes.txt", "Not a database.")
    done = command("run", *words, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"]) == (status, "failed")
    assert cause in result["error"]
    assert done.stderr.startswith(f"gofer: {result['error']}\n")
    assert len(done.stderr.splitlines()) <= 2


def test_an_unreachable_server_is_named_and_the_run_can_go_on(command, model):
    model("Here.")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = command("run", "Hi", env={"OPENAI_BASE_URL": f"http://{address}/v1"})
    *_, message, advice = done.stderr.splitlines()
    assert done.returncode == 1
    assert address in message
    assert command(*advice.partition(": gofer ")[2].split()).stdout == "Here.\n"


@posix_only("Windows sends Ctrl-C only through a console")
def test_ctrl_c_stops_at_once_and_leaves_the_run_to_resume(command, model, effects):
    model(call("hang"))
    process = command.start("run", "Go", "--tools", "office.py", "--json")
    assert "hanging\n" in iter(process.stderr.readline, "")
    process.send_signal(signal.SIGINT)
    result = json.loads(process.communicate(timeout=30)[0])
    assert (process.returncode, result["status"]) == (130, "interrupted")
    assert "may already have run" in command("runs", "resume", result["run_id"]).stderr


def test_a_tool_that_exits_does_not_pass_for_success(command, model):
    command.write("leave.py", 'def leave():\n    """Leave."""\n    raise SystemExit(0)')
    model(call("leave"))
    done = command("run", "Go", "--tools", "leave.py")
    assert done.returncode == 1
    assert "sys.exit(0)" in done.stderr


def test_the_store_is_the_flag_or_the_variable_or_a_private_file(command, model):
    model("Hello.", repeat=True)
    command("run", "default")
    command("run", "variable", env={"GOFER_STORE": "a.db"})
    command("run", "flag", "--store", "b.db", env={"GOFER_STORE": "a.db"})
    default = Path(command.env["XDG_DATA_HOME"], "gofer", "runs.db")
    assert sys.platform == "win32" or stat.S_IMODE(default.stat().st_mode) == 0o600
    for store, question in ((default, "default"), ("a.db", "variable"), ("b.db", "flag")):
        listed = json.loads(command("runs", "--store", store, "list", "--json").stdout)
        assert [run["question"] for run in listed] == [question]


def test_a_turn_is_replaced(command, model):
    server, run = model("Quack.", "Honk."), ("run", "--conversation", "c")
    command(*run, "Ducks?", "--run-id", "ducks")
    assert command(*run, "Geese?", "--replaces", "ducks").stdout == "Honk.\n"
    assert [message["content"] for message in server.requests[1]["messages"]] == ["Geese?"]
    refused = command(*run, "Swans?", "--replaces", "owls").stderr
    assert "none to replace" in refused and "To resume" not in refused


def test_conversations_are_remembered_read_and_deleted(command, model):
    server = model(call("calculator", expression="2+2"), "4", "8")
    command("run", "2+2?", "--conversation", "算术", "--tools", "calculator")
    assert command("run", "Twice that?", "--conversation", "算术").stdout == "8\n"
    assert server.requests[2]["messages"][0]["content"] == "2+2?"
    row = command("conversations").stdout.splitlines()[1].split()
    assert (row[0], row[-1]) == ("算术", "2")
    assert command("conversations", "show", "算术").stdout.splitlines() == [
        "user: 2+2?",
        '> calculator {"expression": "2+2"}',
        "< calculator: 4",
        "assistant: 4",
        "user: Twice that?",
        "assistant: 8",
    ]
    messages = json.loads(command("conversations", "show", "算术", "--json").stdout)
    assert messages[1]["tool_calls"][0]["id"] == messages[2]["tool_call_id"]
    assert command("conversations", "delete", "算术").returncode == 0
    assert "no conversation '算术'" in command("conversations", "delete", "算术").stderr
    assert command("runs", "--json").stdout == "[]\n"


def test_a_users_own_agent_runs_with_a_typed_answer(command):
    command.write(
        "app.py",
        "from gofer import Agent, ScriptedModel\n"
        "agent = Agent(ScriptedModel(['[1, 2]']), output_type=list[int], verbose=True)\n"
        "if __name__ == '__main__':\n"
        "    raise SystemExit('not to be run')\n",
    )
    done = command("run", "Count", "--agent", "app.py:agent")
    assert json.loads(done.stdout) == [1, 2]
    assert done.stderr.count("Answer: ") == 1


def test_the_line_for_a_long_result_has_its_start_and_its_end(command, model, effects):
    model(call("echo", text="collecting\n" + "ok\n" * 5000 + "1 failed"), "Done.")
    progress = command("run", "Test", "--tools", "office.py").stderr.splitlines()
    assert progress[1].startswith("< echo: collecting ok") and progress[1].endswith("ok 1 failed")
    assert max(map(len, progress)) < 320
