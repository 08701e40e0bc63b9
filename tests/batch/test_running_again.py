"""A batch that is run again, after its results, its agent or its process met with something."""

import csv

import pytest
from support.served import until

PARSER = '''
import asyncio, os
from gofer import Agent, ScriptedModel, tool

@tool(idempotent=True)
async def parse(name: str) -> str:
    """Parse a file."""
    await asyncio.sleep(0.2 if name == "bad" else 0.5)
    if name == "bad":
        os._exit(77)
    return "parsed"

def reply(request):
    last = request.messages[-1]
    return "Done." if last.type == "tool" else ScriptedModel.call("parse", name=last.content)

agent = Agent(ScriptedModel(reply), [parse])
'''


@pytest.fixture
def batch(command):
    command.write("q.csv", "question\none\ntwo\n")
    command.write("app.py", saying("draft"))
    return lambda *words: command("batch", "q.csv", "app.py:agent", *words)


def saying(answer):
    return f"from gofer import *\nagent = Agent(ScriptedModel(lambda request: {answer!r}))\n"


def column(command, name, file="q.results.csv"):
    with (command.folder / file).open(encoding="utf-8-sig", newline="") as rows:
        return [row[name] for row in csv.DictReader(rows)]


def test_edits_to_the_results_are_kept_in_a_copy(command, batch):
    assert batch("--token-budget", 1, "--concurrency", 1).returncode == 3
    batch()  # which replaces a skipped row that nobody has touched
    assert not list(command.folder.glob("*earlier*"))
    results = command.folder / "q.results.csv"
    results.write_bytes(results.read_bytes().replace(b"draft", b"CORRECTED", 1))
    assert "q.results.earlier-1.csv" in batch().stderr
    results.write_bytes(results.read_bytes() + b"my own row\r\n")
    batch()
    assert column(command, "output", "q.results.earlier-1.csv") == ["CORRECTED", "draft"]
    assert column(command, "question", "q.results.earlier-2.csv")[-1] == "my own row"
    assert column(command, "output") == ["draft", "draft"]


def test_an_earlier_agents_answers_do_not_pass_for_the_new_ones(command, batch):
    batch()
    command.write("app.py", saying("second"))
    command.write("q.csv", "question\none\ntwo\nthree\n")
    refused = batch()
    assert refused.returncode == 2 and "agent has changed" in refused.stderr
    assert "Keeping 2 answers" in batch("--keep").stderr
    assert column(command, "output") == ["draft", "draft", "second"]
    assert batch("--fresh").returncode == 0
    assert column(command, "output") == ["second"] * 3
    assert column(command, "output", "q.results.earlier-1.csv") == ["draft", "draft", "second"]


def test_a_prompt_in_a_file_of_its_own_is_part_of_the_agent_and_a_limit_is_not(command, batch):
    command.write("app.py", saying("hi") + "agent.instructions = open('prompt.txt').read()")
    command.write("prompt.txt", "Be kind.")
    batch()
    assert batch("--max-iterations", 9).returncode == 0
    command.write("prompt.txt", "Be brief.")
    assert "agent has changed" in batch().stderr


def test_a_row_that_ends_the_process_takes_no_other_with_it(command, batch):
    command.write("app.py", PARSER)
    command.write("q.csv", "question\none\nbad\nthree\n")
    assert [batch("--retry").returncode for _ in range(5)] == [77, 77, 77, 1, 1]
    assert column(command, "status") == ["finished", "failed", "finished"]
    assert "set aside" in column(command, "error")[1]


WAITER = '''
from gofer import Agent, ScriptedModel, Wait

def rest(row: str) -> Wait:
    """Wait."""
    return Wait.result(timeout=0.5 if row == "one" else 3600)

def reply(request):
    last = request.messages[-1]
    return last.content if last.type == "tool" else ScriptedModel.call("rest", row=last.content)

agent = Agent(ScriptedModel(reply), [rest])
'''


def test_a_row_that_waits_goes_on_once_its_wait_is_over(command, batch):
    command.write("app.py", WAITER)
    first = batch()
    assert first.returncode == 4 and "let their waits end" in first.stderr
    assert "waits for its result" in column(command, "error")[1]
    until(lambda: batch() and column(command, "status") == ["finished", "paused"])
    assert "Nothing came" in column(command, "output")[0]
    command("runs", "use", column(command, "run_id")[1], "--call", 0, "--result", "Here.")
    assert batch().returncode == 0
    assert column(command, "output")[1] == "Here."
