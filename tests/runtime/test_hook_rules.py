"""A hook's rule holds however the calls are made, and whatever form a text comes in."""

import asyncio
import io
from dataclasses import replace

import docx
import pytest
from support.hooks import CARD, hook
from support.running import results

from gofer import (
    Agent,
    AgentExecutor,
    File,
    PromptTemplate,
    ScriptedModel,
    SystemMessage,
    ToolException,
    create_react_agent,
    tool,
)

call = ScriptedModel.call


def at_most_100(ctx, name, args):
    made = [step.action for step in ctx.all_steps if step.observation == "Refunded."]
    if args.get("amount", 0) + sum(action.tool_input["amount"] for action in made) > 100:
        raise ToolException("That is over the limit.")


@pytest.fixture
def refund():
    async def refund(amount: int) -> str:
        """Refund an order."""
        await asyncio.sleep(0)
        refund.paid.append(amount)
        return "Refunded."

    refund.paid = []
    return refund


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_limit_holds_for_calls_that_could_run_side_by_side(run, refund, idempotent):
    model = ScriptedModel([[call("refund", amount=80), call("refund", amount=70)], "Done."])
    tools = [tool(refund, idempotent=idempotent)]
    run(Agent(model, tools, hooks=[hook(before_tool=at_most_100)]), "Go")
    assert refund.paid == [80]


@pytest.mark.parametrize("whose", ["parent", "clerk"])
def test_a_limit_holds_across_sub_agents(run, refund, whose):
    def hooks(name):
        return [hook(before_tool=at_most_100)] if name == whose else []

    def reply(request):
        return "Done." if request.messages[-1].type == "tool" else call("refund", amount=80)

    clerk = Agent(ScriptedModel(reply), [refund], name="clerk", hooks=hooks("clerk"))
    model = ScriptedModel([[call("clerk", task="One."), call("clerk", task="Two.")], "Done."])
    run(Agent(model, [clerk], hooks=hooks("parent")), "Go")
    assert refund.paid == [80]


def test_a_call_that_was_checked_before_a_pause_is_checked_again(refund):
    held = tool(refund, needs_approval=lambda args: args["amount"] > 75)
    model = ScriptedModel([[call("refund", amount=80), call("refund", amount=70)], "Done."])
    agent = Agent(model, [held], hooks=[hook(before_tool=at_most_100)])
    paused = agent.run("Go")
    agent.resume(paused.run_id, paused.pending[0].approve())
    assert refund.paid == [80]


def test_reads_still_run_side_by_side_under_a_hook_that_only_watches():
    together = asyncio.Barrier(2)

    @tool(idempotent=True, timeout=60)
    async def read(n: int) -> int:
        """Read."""
        await together.wait()
        return n

    model = ScriptedModel([[call("read", n=1), call("read", n=2)], "Done."])
    agent = Agent(model, [read], hooks=[hook(before_tool=lambda ctx, name, args: None)])
    assert results(agent.run("Go")) == [1, 2]


@pytest.mark.parametrize("change", [{"tools": ()}, {"tool_choice": "none"}])
def test_a_tool_that_was_taken_away_does_not_run(refund, change):
    taking = hook(before_model=lambda ctx, request: replace(request, **change))
    result = Agent(ScriptedModel([call("refund", amount=5), "No."]), [refund], hooks=[taking]).run(
        "Go"
    )
    assert refund.paid == []
    assert results(result) == ["refund is not a valid tool, try one of []."]


def word_file(text):
    document, data = docx.Document(), io.BytesIO()
    document.add_paragraph(text)
    document.save(data)
    return File(data.getvalue(), "application/octet-stream", "mail.docx")


def gbk_file(text):
    return File(f"请用这张银行卡付款，谢谢。{text}".encode("gbk"), "text/plain", "mail.txt")


@pytest.mark.parametrize("make", [word_file, gbk_file])
def test_on_question_screens_the_text_of_an_attachment(make):
    masking = hook(
        on_question=lambda ctx, text: f"{text.replace(CARD, '[card]')} Be brief.".lower()
    )
    agent, clean = Agent(ScriptedModel(["Noted."]), hooks=[masking]), make("No card here.")
    agent.run("Read these.", files=[make(f"Charge {CARD}."), clean], run_id="r")
    masked, untouched = agent.store.started("r").files
    assert "charge [card]." in masked.data.decode()
    assert untouched == clean


def test_before_model_is_shown_a_file_that_will_be_sent_as_text():
    def mail() -> File:
        """Fetch the mail."""
        return gbk_file(CARD)

    def mask(ctx, request):
        masked = [replace(m, content=m.content.replace(CARD, "[card]")) for m in request.messages]
        return replace(request, messages=masked)

    model = ScriptedModel([call("mail"), "Done."])
    model.file_types = ()
    Agent(model, [mail], hooks=[hook(before_model=mask)]).run("Go")
    assert "谢谢。[card]" in model.requests[-1].messages[-1].content


@pytest.mark.parametrize("place", ["beside", "within"])
def test_a_prompt_whose_start_changes_is_not_stored_again(place):
    def look(n: str) -> str:
        """Look."""
        return f"<{n}>" + " some words" * 30

    def stamp(ctx, request):
        line, [prompt] = f"{len(ctx.steps)} calls so far.", request.messages
        if place == "beside":
            return replace(request, messages=[SystemMessage(line), prompt])
        return replace(request, messages=[replace(prompt, content=line + prompt.content)])

    model = ScriptedModel(
        [*(f"Action: look\nAction Input: {n}" for n in range(9)), "Final Answer: X"]
    )
    prompt = PromptTemplate.from_template("{tools} {tool_names} {input} {agent_scratchpad}")
    agent = create_react_agent(model, [look], prompt)
    executor = AgentExecutor(agent=agent, tools=[look], hooks=[hook(before_model=stamp)])
    executor.invoke("Go", run_id="r")
    assert "".join(event.to_json() for event in executor.store.events("r")).count("<1>") == 2
    sent = model.requests[-1].messages
    assert sent[0].content.startswith("9 calls") and sent[-1].content.count("some words") == 270
    assert executor.replay("r")["output"] == "X"
