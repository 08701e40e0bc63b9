"""Hooks change, deny and block, and what they remove is kept nowhere."""

import asyncio
from dataclasses import replace

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.hooks import CARD, hook
from support.running import last_text, results

from gofer import (
    Agent,
    AgentExecutor,
    Blocked,
    ChatPromptTemplate,
    HookFailed,
    Retry,
    ScriptedModel,
    SystemMessage,
    Tool,
    ToolException,
    UsageError,
    create_tool_calling_agent,
    events,
    instrument,
    tool,
)

call = ScriptedModel.call


class Redact:
    def on_question(self, ctx, question):
        return question.replace(CARD, "[card]")

    async def after_tool(self, ctx, name, args, result):
        return str(result).replace(CARD, "[card]")

    def on_answer(self, ctx, output):
        return output.replace(CARD, "[card]")


@tool(response_format="content_and_artifact")
def account(name: str) -> tuple:
    """Read an account."""
    if name == "closed":
        raise LookupError(f"Card {CARD} is closed.")
    return {"card": CARD}, {"source": CARD}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(needs_approval=lambda args: args["amount"] > 100)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    return pay


@pytest.mark.parametrize("driver", ["stream", "astream"])
def test_a_redacted_value_is_in_no_request_store_stream_or_span(driver, tmp_path):
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    clerk = Agent(ScriptedModel([call("account", name="a"), "Found."]), [account], name="clerk")
    script = [call("account", name="closed"), call("clerk", task="Look."), f"It is {CARD}.", "Yes."]
    model, store = ScriptedModel(script), tmp_path / "runs.db"
    agent = Agent(model, [account, clerk], hooks=[Redact()], store=store)

    async def gathered(stream):
        return [event async for event in stream]

    stop = instrument(provider, content=True)
    try:
        stream = getattr(agent, driver)(f"Is {CARD} mine?", conversation="c", run_id="r")
        seen = list(stream) if driver == "stream" else asyncio.run(gathered(stream))
    finally:
        stop()
    assert (
        "".join(e.text for e in seen if type(e) is events.Token and not e.scope) == "It is [card]."
    )
    assert agent.run(f"Is {CARD} mine?", conversation="c", run_id="r").output == "It is [card]."
    with pytest.raises(UsageError, match="another question"):
        agent.run("Is it not?", conversation="c", run_id="r")
    agent.run("Sure?", conversation="c")
    places = {
        "stream": "".join(event.to_json() for event in seen),
        "requests": repr([r.messages for r in (*model.requests, *clerk.model.requests)]),
        "spans": "".join(span.to_json() for span in spans.get_finished_spans()),
        "store": str(b"".join(file.read_bytes() for file in tmp_path.iterdir())),
    }
    for place, text in places.items():
        assert (place, "[card]" in text, CARD in text) == (place, True, False)
    assert agent.replay("r").output == "It is [card]."


def test_hooks_hold_on_an_executor():
    prompt = ChatPromptTemplate([("user", "{input}"), ("placeholder", "{agent_scratchpad}")])
    model = ScriptedModel([call("account", name="a"), f"It is {CARD}."])
    planner = create_tool_calling_agent(model, [account], prompt)
    executor = AgentExecutor(planner, [account], hooks=[Redact()], return_intermediate_steps=True)
    outputs = executor.invoke({"input": f"Is {CARD} mine?"}, run_id="r")
    stored = [event.to_json() for event in executor.store.events("r")]
    assert outputs["output"] == "It is [card]."
    assert CARD not in repr([outputs, stored, model.requests])


def test_no_hook_is_applied_twice_across_a_pause(pay, paid, tmp_path):
    def agent(*script):
        policy = hook(
            on_question=lambda ctx, question: f"{question}!",
            before_tool=lambda ctx, name, args: {"amount": args["amount"] * 2},
            after_tool=lambda ctx, name, args, result: f"{result} {args['amount']}",
            on_answer=lambda ctx, output: f"{output}!",
        )
        return Agent(ScriptedModel(script), [pay], hooks=[policy], store=tmp_path / "runs.db")

    [pending] = agent(call("pay", amount="60")).run("Pay", run_id="r").pending
    assert pending.args == {"amount": 120}
    second = agent("Done")
    result = second.resume("r", pending.approve())
    assert (paid, results(result), result.output) == ([120], ["paid 120"], "Done!")
    assert second.model.requests[0].messages[0].content == "Pay!"
    assert agent().resume("r").output == agent().replay("r").output == "Done!"


def test_a_denial_is_read_by_the_model_and_holds_for_edited_arguments(pay, paid, run):
    def limit(ctx, name, args):
        if args["amount"] > 500:
            raise ToolException("At most 500.")

    model = ScriptedModel([call("pay", amount=900), call("pay", amount=200), "No."])
    agent = Agent(model, [pay], hooks=[hook(before_tool=limit)])
    paused = run(agent, "Pay")
    assert last_text(model.requests[1]) == "At most 500."
    result = agent.resume(paused.run_id, paused.pending[0].approve({"amount": 800}))
    assert (paid, results(result)) == ([], ["At most 500."] * 2)


def test_a_request_can_be_changed_without_changing_the_history(pay, run):
    def remind(ctx, request):
        return replace(request, messages=[SystemMessage("Be kind."), *request.messages], tools=())

    model = ScriptedModel([call("pay", amount=1), "Done."])
    run(Agent(model, [pay], hooks=[hook(before_model=remind)]), "Pay")
    assert [m.type for m in model.requests[1].messages] == ["system", "human", "ai", "tool"]
    assert model.requests[1].tools == ()


def test_an_answer_can_be_sent_back(run):
    def even(ctx, output):
        if output % 2:
            raise Retry("Give an even number.")

    model = ScriptedModel(["3", "4"])
    assert run(Agent(model, output_type=int, hooks=[hook(on_answer=even)]), "Pick").output == 4
    assert last_text(model.requests[1]) == "Give an even number."


@pytest.mark.parametrize("error", [Blocked("Not here."), KeyError(CARD)], ids=["blocked", "broken"])
@pytest.mark.parametrize(
    ("where", "requests", "calls"),
    [
        ("on_question", 0, 0),
        ("before_model", 0, 0),
        ("before_tool", 1, 0),
        ("after_tool", 1, 1),
        ("on_answer", 2, 1),
    ],
)
def test_a_hook_that_raises_lets_nothing_through(where, requests, calls, error, run):
    def refuse(*args):
        raise error

    def charge() -> str:
        """Charge."""
        made.append(1)
        return CARD if where == "after_tool" else "ok"

    made, model = [], ScriptedModel([call("charge"), CARD])
    agent = Agent(model, [charge], hooks=[hook(**{where: refuse})])
    question = CARD if where == "on_question" else "Charge"
    if isinstance(error, Blocked):
        result = run(agent, question, run_id="r")
        assert (result.status, result.reason) == ("stopped", "blocked")
        assert "Not here." in result.output
        assert agent.resume("r").reason == "blocked"
    else:
        with pytest.raises(HookFailed, match="KeyError"):
            run(agent, question, run_id="r")
    assert (len(model.requests), len(made)) == (requests, calls)
    stored = [e.to_json() for info in agent.store.runs() for e in agent.store.events(info.id)]
    assert CARD not in "".join(stored)


@pytest.mark.parametrize(
    ("bad", "why"),
    [(Redact, "instance"), (print, "not a hook"), (hook(on_anwser=print), "on_anwser")],
)
def test_a_hook_that_would_do_nothing_is_refused(bad, why):
    with pytest.raises(UsageError, match=why):
        Agent(ScriptedModel([]), hooks=[bad])


def test_a_call_behind_a_pause_is_judged_after_the_calls_before_it():
    class OneRefund:
        def before_tool(self, ctx, name, args):
            if ctx.steps:
                raise ToolException("One refund is enough.")

    tools = [Tool("refund", str, "Refund.", needs_approval=True), Tool("voucher", str, "Give.")]
    both = [call("refund", tool_input="cash"), call("voucher", tool_input="credit")]
    agent = Agent(ScriptedModel([both, "Done."]), tools, hooks=[OneRefund()])
    paused = agent.run("Go")
    result = agent.resume(paused.run_id, paused.pending[0].approve())
    assert results(result) == ["cash", "One refund is enough."]


def test_a_hook_that_edits_a_result_leaves_the_tools_data_alone():
    class Drop:
        def after_tool(self, ctx, name, args, result):
            del result["card"]

    record = {"name": "Ada", "card": CARD}
    model = ScriptedModel([call("find", tool_input="Ada"), "Done."])
    result = Agent(model, [Tool("find", lambda _: record, "Find.")], hooks=[Drop()]).run("Go")
    assert (results(result), record["card"]) == ([{"name": "Ada"}], CARD)


@pytest.mark.parametrize(
    ("slot", "history"),
    [("placeholder", [("human", f"It is {CARD}."), ("ai", "Ok.")]), ("system", f"Human: {CARD}")],
)
def test_a_history_that_the_caller_keeps_is_redacted_too(slot, history):
    model = ScriptedModel(["Yes."])
    prompt = ChatPromptTemplate.from_messages(
        [(slot, "{chat_history}"), "{input}", ("placeholder", "{agent_scratchpad}")]
    )
    executor = AgentExecutor(create_tool_calling_agent(model, [], prompt), [], hooks=[Redact()])
    executor.invoke({"input": "Got it?", "chat_history": history}, run_id="r")
    assert "[card]" in model.requests[0].messages[0].content
    assert CARD not in "".join(event.to_json() for event in executor.store.events("r"))


def test_a_step_shows_the_arguments_that_the_call_ran_with():
    class Cap:
        def before_tool(self, ctx, name, args):
            return {"tool_input": "50"}

    model = ScriptedModel([call("pay", tool_input="500"), "Done."])
    [(action, paid)] = Agent(model, [Tool("pay", str, "Pay.")], hooks=[Cap()]).run("Go").steps
    assert (action.tool_input, paid) == ({"tool_input": "50"}, "50")


def test_an_option_that_a_hook_sets_for_one_user_does_not_reach_the_next():
    class Tag:
        def before_model(self, ctx, request):
            if ctx.user:
                request.options["user"] = ctx.user

    model = ScriptedModel(["One.", "Two."])
    agent = Agent(model, hooks=[Tag()])
    agent.run("Go", user="u1")
    agent.run("Go")
    assert [request.options for request in model.requests] == [{"user": "u1"}, {}]
