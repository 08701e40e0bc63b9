"""Runs that outgrow their context."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.running import last_text, results

from gofer import (
    Agent,
    AgentExecutor,
    AIMessage,
    ChatPromptTemplate,
    ContextOverflow,
    File,
    ScriptedModel,
    Usage,
    create_tool_calling_agent,
    events,
    tool,
)

call = ScriptedModel.call


def pay(to: str) -> str:
    """Pay."""
    return "Receipt R-88."


@tool(idempotent=True)
def read(day: int) -> str:
    """Read a day of the log."""
    return f"Day {day}. " + "Calm. " * 200 + f"The tide was {day}."


@tool(idempotent=True, keep_result=True)
def rules() -> str:
    """Read the rules."""
    return "Sail. " * 100 + "Never at night."


TOOLS = [pay, read, rules]


def worker(*ending, notes="Notes.", days=60):
    script = [call("rules"), call("pay", to="Tern"), *(call("read", day=n) for n in range(days))]
    script += ending
    return ScriptedModel(
        lambda asked: (script.pop(0) if script else "Done.") if asked.tools else notes,
        context_window=4000,
    )


def executor(model):
    prompt = ChatPromptTemplate([("user", "{input}"), ("placeholder", "{agent_scratchpad}")])
    return AgentExecutor(create_tool_calling_agent(model, TOOLS, prompt), TOOLS, max_iterations=99)


@pytest.mark.parametrize("notes", ["Notes.", " ", AIMessage("No", cut_off=True)])
@pytest.mark.parametrize("make", [executor, lambda model: Agent(model, TOOLS)])
def test_the_question_kept_results_and_changes_outlast_any_summary(make, notes):
    make(model := worker(notes=notes)).run("Settle up.")
    last = str(model.requests[-1].messages)
    assert all(text in last for text in ("Settle up.", "Never at night.", "Tern", "R-88"))
    assert ("Notes." if notes == "Notes." else "no notes") in last and "Day 1." not in last
    assert max(request.estimated_tokens for request in model.requests) < 4000
    assert last_text(model.requests[-1]).endswith("The tide was 59.")


def test_a_summary_is_written_from_the_ends_of_results_that_were_stubs():
    Agent(model := worker(), TOOLS).run("Go")
    assert "The tide was 0." in last_text(next(r for r in model.requests if not r.tools))


def test_summarised_results_can_be_listed_and_read_in_this_turn_and_the_next():
    agent = Agent(worker(call("read_result"), call("read_result", result=5)), TOOLS)
    *_, listed, again = results(agent.run("Go", conversation="c", run_id="one"))
    assert 'result 5: read {"day": 3}' in listed and again == read(3)
    agent.model = ScriptedModel(
        [[call("read_result"), call("read_result", run="one", result=5)], "."]
    )
    listed, again = results(agent.run("Which?", conversation="c"))
    assert "run one (Go):" in listed and again == read(3)


def test_a_conversations_summary_keeps_them_too_and_spares_the_newest_turn(tmp_path):
    def reply(request):
        if not request.tools:
            return "Notes."
        return [call("rules"), call("pay", to="Tern")] if last_text(request) == "Start." else "Ok."

    model = ScriptedModel(reply, context_window=4000)
    for question in ["Start.", *(f"{n} " + "word " * 900 for n in range(4)), "And?"]:
        Agent(model, TOOLS, store=tmp_path / "runs.db").run(question, conversation="c")
    summary, _, newest, *_ = model.requests[-1].messages
    assert "Never at night." in summary.content and "R-88" in summary.content
    assert newest.content == "3 " + "word " * 900


def test_a_summary_of_many_requests_passes_a_budget_by_one_and_goes_on_from_there():
    agent = Agent(ScriptedModel(["Read."]))
    agent.run(" ".join(f"w{n}x" for n in range(9000)), conversation="c")
    reply = AIMessage("Notes.", usage=Usage(1000, 0))
    agent.model = model = ScriptedModel(lambda request: reply, context_window=3000)
    agent.max_total_tokens = 2500
    result = agent.run("So?", conversation="c")
    assert (result.reason, len(model.requests)) == ("max_total_tokens", 3)
    agent.max_total_tokens = None
    assert agent.resume(result.run_id).status == "finished"
    assert sum("w0x" in last_text(request) for request in model.requests) == 1


def test_a_summarised_run_replays_with_no_window_and_no_model():
    agent = Agent(worker(), TOOLS, max_iterations=64)
    result = agent.run("Go")
    kinds = set(map(type, agent.store.events(result.run_id)))
    assert kinds >= {events.Summarised, events.Shrunk, events.Warned}
    agent.model = ScriptedModel([], context_window=4000)
    assert agent.replay(result.run_id).usage == result.usage


PROGRAM = """
import hashlib, json, os, re, sys
from gofer import Agent, ScriptedModel, tool

name, *deaths = sys.argv[1:]

@tool(idempotent=True)
def read(day: int) -> str:
    "Read a day."
    if f"call-{day}" in deaths:
        os._exit(9)
    return f"Day {day}. " + "Calm. " * (day * 37 % 300)

def reply(request):
    text = repr([request.tools, [(m.type, m.content) for m in request.messages]])
    day = max(map(int, re.findall(r"Day (\\d+)", text)), default=-1) + 1
    if not request.tools and day > 200 and "summary" in deaths:
        os._exit(9)
    with open(name, "a") as sent:
        print(json.dumps(text), file=sent)
    if not request.tools:
        return "Notes " + hashlib.sha256(text.encode()).hexdigest()
    return ScriptedModel.call("read", day=day) if day < 300 else "Done."

model = ScriptedModel(reply, context_window=4000)
assert Agent(model, [read], store=f"{name}.db", max_iterations=310).run("Go", run_id="r").answer
"""


def test_300_steps_killed_twice_send_the_requests_of_an_unbroken_run(tmp_path):
    def status(*words):
        return subprocess.run([sys.executable, "-c", PROGRAM, *words], cwd=tmp_path).returncode

    assert status("whole") == 0
    assert [status("cut", "call-97"), status("cut", "summary"), status("cut")] == [9, 9, 0]
    whole, cut = (Path(tmp_path, name).read_text().splitlines() for name in ("whole", "cut"))
    assert cut == whole
    assert sum(bool(re.match(r"\[\(\), ", json.loads(line))) for line in whole) > 10


def test_changes_are_listed_in_the_order_that_they_were_made():
    ship = tool("ship")(pay)
    script = [call(name, to=f"port-{n}") for n, name in enumerate(["pay", "ship", "pay", "ship"])]
    model = ScriptedModel([*script, ContextOverflow("Too long."), "Notes.", "Done."])
    Agent(model, [pay, ship]).run("Go")
    assert re.findall(r"port-(\d)", model.requests[-1].messages[1].content) == ["0", "1", "2"]


def write(content: str, path: str) -> str:
    """Write a file."""
    return "Written."


@tool(idempotent=True)
def text(piece: str, times: int, day: int = 0) -> str:
    """Give a long text."""
    return piece * times + "The end."


def strict(script, window=4000, declared=True):
    """A model that refuses what does not fit."""

    def reply(request):
        if request.estimated_tokens > window:
            raise ContextOverflow("Too long.")
        return (script.pop(0) if script else "Done.") if request.tools else "Notes."

    return ScriptedModel(reply, context_window=window if declared else None)


def days(count):
    return [call("read", day=n) for n in range(count)]


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    "huge", [days(20), days(64), call("write", content="x y " * 4000, path="a.py")]
)
def test_a_run_outlasts_one_iteration_that_is_larger_than_the_context(huge, declared):
    agent = Agent(strict([*days(3), huge, *days(30)], declared=declared), [read, write])
    result = agent.run("Go")
    assert result.output == "Done." and agent.replay(result.run_id).output == "Done."


def test_a_question_that_seems_to_fill_the_context_does_not_cost_the_latest_result():
    model = ScriptedModel([call("rules"), "Done."], context_window=4000)
    Agent(model, TOOLS).run("word " * 2500)
    assert last_text(model.requests[-1]) == rules()


@pytest.mark.parametrize("piece", ["sea", "风"])
def test_old_results_are_cut_before_a_summary_is_paid_for_in_chinese_too(piece):
    model = strict([call("text", piece=piece, times=900, day=n) for n in range(5)])
    Agent(model, [text]).run("Go")
    assert all(request.tools for request in model.requests)
    assert "Cut at character 200" in str(model.requests[-1].messages)


def test_a_skill_stays_whole_and_once_however_often_it_is_loaded():
    skill = tool("skill", idempotent=True, keep_result=True)(text.func)
    load = call("skill", piece="Sail. ", times=500)
    model = strict([*(each for day in days(60) for each in (load, day)), *days(60), days(4)])
    Agent(model, [skill, read]).run("Go")
    assert str(model.requests[-1].messages).count("Sail. " * 500 + "The end.") == 1


def test_a_change_keeps_its_path_through_a_summary_of_steps_and_then_of_turns():
    model = strict([call("write", content="x y " * 100, path="a.py"), *days(60)])
    agent = Agent(model, [read, write])
    for question in ["Go", *["word " * 700] * 4]:
        agent.run(question, conversation="c")
        assert 'write {"path": "a.py"' in str(model.requests[-1].messages)
    assert "A summary of our conversation" in model.requests[-1].messages[0].content


def test_a_picture_that_was_left_out_can_be_seen_again():
    chart = File(b"\x89PNG\r\n\x1a\n", "image/png")
    draw = tool("draw", description="Draw.")(lambda: chart)
    again = call("read_result", result=0)
    model = ScriptedModel([call("draw"), *days(1), ContextOverflow("Too long."), again, "Done."])
    Agent(model, [draw, read]).run("Go")
    first, *_, last = (each for each in model.requests[-1].messages if each.type == "tool")
    assert not first.files and 'read_result with {"result": 0}' in first.content
    assert last.files == (chart,)
