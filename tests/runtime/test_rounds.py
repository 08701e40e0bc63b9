"""A tool that asks a question, and goes on with the answer."""

import pytest

from gofer import Agent, Blocked, Context, ScriptedModel, Wait, tool


class Crash(BaseException):
    pass


@pytest.fixture
def rounds():
    return []


@pytest.fixture
def hire(tmp_path, rounds):
    def hire(*script, crash_at=None, hooks=(), **options):
        def book(ctx: Context, day: str) -> Wait | str:
            """Book a table."""
            rounds.append((ctx.state, ctx.answer))
            if len(rounds) == crash_at:
                raise Crash
            if ctx.state is None:
                return Wait.question("Under what name?", state={})
            if not ctx.state:
                return Wait.question("How many?", {"type": "integer"}, state={"name": ctx.answer})
            return f"{day}: {ctx.answer} for {ctx.state['name']}"

        tools = [tool(book, **options)]
        return Agent(ScriptedModel(script), tools, hooks=hooks, store=tmp_path / "runs.db")

    return hire


BOOK = ScriptedModel.call("book", day="Friday")


def decide(agent, decision):
    agent.send("r", decision)
    return agent.resume("r")


def test_each_answer_reaches_the_tool_under_one_approval(hire, rounds):
    [approval] = hire(BOOK, needs_approval=True).run("Book.", run_id="r").pending
    [name] = decide(hire(needs_approval=True), approval.approve()).pending
    [count] = decide(hire(needs_approval=True), name.answer("Lin")).pending
    hire().send("r", name.answer("Lin"))  # a repeat does not answer the next question
    result = decide(hire("Booked.", needs_approval=True), count.answer(0))
    assert [step.observation for step in result.steps] == ["Friday: 0 for Lin"]
    assert rounds == [(None, None), ({}, "Lin"), ({"name": "Lin"}, 0)]
    assert hire(needs_approval=True).replay("r", run_tools=True).output == "Booked."


def test_the_tool_gets_an_answer_as_the_hooks_leave_it(hire, rounds):
    class Screen:
        def on_question(self, ctx, text):
            if text == "Nobody":
                raise Blocked("Give a name.")
            return text.upper()

    [name] = hire(BOOK).run("Book.", run_id="r").pending
    agent = hire(hooks=[Screen()])
    assert agent.resume("r", name.answer("Nobody")).pending == (name,)
    agent.resume("r", name.answer("Lin"))
    assert rounds == [(None, None), ({}, "LIN")]


def test_a_round_that_was_interrupted_is_uncertain_and_keeps_its_answer(hire, rounds):
    [name] = hire(BOOK).run("Book.", run_id="r").pending
    with pytest.raises(Crash):
        decide(hire(crash_at=2), name.answer("Lin"))
    [doubt] = hire().resume("r").pending
    assert (doubt.kind, len(rounds)) == ("uncertain", 2)
    assert decide(hire(), doubt.approve()).pending[0].question == "How many?"
    assert rounds[1:] == [({}, "Lin")] * 2


def test_a_question_that_is_denied_ends_the_call(hire, rounds):
    [name] = hire(BOOK).run("Book.", run_id="r").pending
    [step] = decide(hire("Not booked."), name.deny("No.")).steps
    assert step.failed
    assert len(rounds) == 1
