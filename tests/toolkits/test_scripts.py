"""`PythonTool(tools=...)`: code whose calls of tools are ordinary calls of the run."""

import asyncio
import subprocess
import sys
from typing import Literal

import psutil
import pytest
from pydantic import BaseModel
from support.running import results

from gofer import Agent, Context, PythonTool, ScriptedModel, Tool, ToolException, tool


def script(code):
    return ScriptedModel.call("python", code=code)


def printed(code, *tools, **options):
    agent = Agent(ScriptedModel([script(code), "Done."]), [PythonTool(tools=tools, **options)])
    return results(agent.run("Go."))[0]


class Order(BaseModel):
    id: int
    total: float


@tool(idempotent=True)
def get_order(id: int, currency: Literal["usd", "cny"] = "usd") -> Order:
    """Give an order.

    Args:
        id: Its number.
    """
    if id < 0:
        raise ToolException("There is no such order.")
    return Order(id=id, total=id * 2)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(needs_approval=lambda args: args["amount"] > 100)
    def pay(amount: float, note: str = "") -> str:
        """Pay."""
        paid.append(amount)
        return f"paid {amount:g} {note}".strip()

    return pay


def test_a_script_loops_over_tools_and_the_model_reads_only_what_it_prints(run):
    model = ScriptedModel([script("sum(get_order(n)['total'] for n in range(40))"), "Done."])
    assert results(run(Agent(model, [PythonTool(tools=[get_order])]), "Go.")) == ["1560.0"]
    assert len(model.requests) == 2 and len(model.requests[1].messages) == 3
    assert (
        model.requests[0]
        .tools[0]
        .description.endswith(
            "def get_order(id: int, currency: Literal['usd', 'cny'] = 'usd')"
            ' -> {"id": int, "total": float}:\n    """Give an order.\n    id: Its number."""'
        )
    )


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("get_order(-1)", "There is no such order."),
        ("get_order('x')", "valid integer"),
        ("get_order(1, id=1)", "two values"),
        ("get_order(1, curency='cny')", "no argument curency"),
        ("get_order(1, 2, 3)", "takes 2"),
        ("pay(float('nan'))", "finite"),
        ("slow(len)", "must be text"),
        ("slow('a')", "timed out"),
    ],
)
def test_a_call_that_fails_raises_in_the_script(call, error, pay):
    slow = Tool("slow", coroutine=lambda text: asyncio.sleep(9), timeout=0.01)
    code = f"try:\n  {call}\nexcept Exception as error:\n  print('caught', error)"
    told = printed(code, get_order, pay, slow)
    assert told.startswith("caught") and error in told


def test_names_that_python_cannot_spell_and_calls_that_repeat():
    schema = {"properties": {"from": {"type": "string"}}}
    tools = [
        Tool("mail.send", lambda **args: args["from"], args_schema=schema, return_direct=True),
        Tool("list", str.upper),
    ]
    code = "[mail_send(from_='a') for _ in range(6)] + [list_('b')]"
    assert printed(code, *tools) == str([*"aaaaaaB"])


def test_a_script_that_fails_says_what_it_had_done(pay, paid):
    told = printed("get_order(1); print(pay(5)); 1 / 0", get_order, pay)
    assert told.startswith("paid 5") and "ZeroDivisionError" in told
    assert told.endswith('something:\npay {"amount": 5}')
    assert "stopped after 3 calls" in printed("while True: pay(1)", pay, max_calls=3)
    assert paid == [5, 1, 1, 1]


def test_an_approval_pauses_in_mid_script_and_the_script_takes_the_same_course(pay, paid, tmp_path):
    code = """
        import datetime, random, time
        note = f"{random.random()} {time.time()} {datetime.datetime.now()} {datetime.date.today()}"
        print(pay(1, note) == f"paid 1 {note}")
        for amount in (200, 300):
            try:
                print(pay(amount))
            except RuntimeError as error:
                print(error)
    """

    def agent(*replies):
        return Agent(ScriptedModel(replies), [PythonTool(tools=[pay])], store=tmp_path / "runs.db")

    children = psutil.Process().children()
    paused = agent(script(code)).run("Pay.")
    assert (paid, paused.pending[0].tool) == ([1], "pay")
    assert psutil.Process().children() == children
    paused = agent().resume(paused.run_id, paused.pending[0].approve({"amount": 150}))
    result = agent("Done.").resume(paused.run_id, paused.pending[0].deny("Too much."))
    assert paid == [1, 150]
    assert results(result) == [
        '[A person changed the arguments of pay from {"amount": 200} to {"amount": 150}. '
        "The code did not know.]\nTrue\npaid 150\n"
        "A person denied this call, so it did not run. Too much."
    ]


def test_a_script_that_would_take_another_course_is_stopped(pay, paid, tmp_path):
    (tmp_path / "due").write_text("5")
    model = ScriptedModel([script("pay(int(open('due').read())); pay(200)"), "Done."])
    agent = Agent(model, [PythonTool(tmp_path, tools=[pay])])
    paused = agent.run("Pay.")
    (tmp_path / "due").write_text("6")
    [told] = results(agent.resume(paused.run_id, paused.pending[0].approve()))
    assert "another course" in told and paid == [5, 200]


def test_hooks_and_the_context_reach_each_call():
    def whoami(ctx: Context, prefix: str) -> str:
        """Name the user."""
        return f"{prefix}{ctx.user} {ctx.call_id} card 4111"

    class Policy:
        def before_tool(self, ctx, name, args):
            return {"prefix": "@"} if name == "whoami" else None

        def after_tool(self, ctx, name, args, result):
            return result.replace("4111", "****") if name == "whoami" else None

    model = ScriptedModel([script("whoami('')"), "Done."])
    agent = Agent(model, [PythonTool(tools=[whoami])], hooks=[Policy()])
    assert results(agent.run("Go.", user="ada", run_id="r")) == ["@ada r:0.0 card ****"]


def test_outside_a_run_it_works_but_approves_nothing(pay, paid):
    python = PythonTool(tools=[pay])
    assert python.invoke("pay(1)") == "paid 1"
    with pytest.raises(ToolException, match="approval"):
        python.invoke("pay(200)")
    with pytest.raises(ToolException, match=r"(?s)^Traceback.*NameError"):
        python.invoke("refund(1)")
    assert paid == [1]


PAYROLL = """
import os, sys
from gofer import Agent, PythonTool, ScriptedModel

def pay(n: int) -> int:
    "Pay."
    with open("ledger", "a") as ledger:
        print(n, file=ledger)
    if sys.argv[1] == "during":
        os._exit(9)
    return n

class Crash:
    def before_tool(self, ctx, name, args):
        if name == "pay" and sys.argv[1] == "before" and has_worked:
            os._exit(9)

    def after_tool(self, ctx, name, args, result):
        global has_worked
        has_worked = True

def reply(request):
    code = "sum(pay(n) for n in range(1, 5))"
    last = request.messages[-1]
    return last.content if last.type == "tool" else ScriptedModel.call("python", code=code)

has_worked = False
agent = Agent(ScriptedModel(reply), [PythonTool(tools=[pay])], hooks=[Crash()], store="runs.db")
result = agent.run("Pay.", run_id="r")
while result.pending:
    [call] = result.pending
    assert call.kind == "uncertain"
    result = agent.resume("r", call.use(call.args["n"]))
print(result.output)
"""


@pytest.mark.parametrize(("moment", "deaths"), [("during", 4), ("before", 3)])
def test_killed_at_each_call_a_script_does_nothing_twice(moment, deaths, tmp_path):
    command = [sys.executable, "-c", PAYROLL, moment]
    lives = [
        subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        for _ in range(deaths + 1)
    ]
    assert [life.returncode for life in lives] == [9] * deaths + [0]
    assert lives[-1].stdout == "10\n"
    assert (tmp_path / "ledger").read_text().split() == ["1", "2", "3", "4"]
