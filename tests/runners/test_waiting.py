"""Questions, replies, timers and progress, on each runner."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from runners.desks import everything_in, on
from support.served import until

from gofer import (
    Agent,
    AgentExecutor,
    Caller,
    ChatPromptTemplate,
    Context,
    PythonTool,
    RunBusy,
    RunEnded,
    RunNotFound,
    RunPaused,
    ScriptedModel,
    UsageError,
    Wait,
    ask_user,
    create_tool_calling_agent,
    events,
    tool,
)

call = ScriptedModel.call
ASK = call("ask_user", question="Which colour?")
on_server = on("server-sqlite")


@pytest.fixture
def tokens():
    return []


@pytest.fixture
def render(tokens):
    def render(ctx: Context, timeout: float | None = None) -> Wait:
        """Render a video."""
        tokens.append(ctx.reply_token)
        return Wait.result(timeout=timeout)

    return render


def test_a_reply_is_the_result_and_may_come_twice(desk, render, tokens):
    desk.hire([call("render", timeout=3600), "Done."], [render])
    desk.start()
    [pending], [token] = desk.settled().pending, tokens
    assert pending.kind == "result"
    assert pending.due == pytest.approx(desk.events(events.Waiting)[0].at + 3600, abs=60)
    for wrong in token[:-1] + "x", token.partition("-")[0], "nonsense":
        with pytest.raises(RunNotFound, match="reply token"):
            desk.reply(wrong, "forged")
    with pytest.raises(UsageError, match="not for approval"):
        desk.send(pending.approve())
    with pytest.raises(UsageError, match="no answer"):
        desk.send(pending.answer("Blue."))

    desk.reply(token, {"url": "片.mp4", "size": 4})
    desk.reply(token, {"size": 4, "url": "片.mp4"})
    result = desk.settled()
    assert (result.output, result.steps[0].observation) == ("Done.", {"url": "片.mp4", "size": 4})
    desk.reply(token, {"url": "片.mp4", "size": 4})
    with pytest.raises(UsageError, match="another reply"):
        desk.reply(token, {"url": "other"})
    assert tokens == [token] and token.partition("-")[2] not in everything_in(desk.store)
    assert desk.agent.replay("r").output == "Done."


@pytest.mark.parametrize("waits", [True, False])
def test_an_early_reply_counts_if_the_call_then_waits(desk, tokens, waits):
    def render(ctx: Context) -> object:
        """Render a video."""
        tokens.append(ctx.reply_token)
        return desk.gate.hold(Wait.result(timeout=0) if waits else "at once")

    desk.hire([call("render"), "Done."], [render])
    desk.start()
    desk.gate.wait()
    desk.reply(tokens[0], "early")
    desk.gate.open()
    assert (desk.settled().output, desk.heard()) == ("Done.", ["", "early" if waits else "at once"])
    assert (desk.events(events.Paused), len(desk.events(events.Ignored))) == ([], not waits)


def test_a_reply_after_the_timeout_is_ignored_and_one_after_the_end_refused(desk, render, tokens):
    desk.hire(
        [call("render", timeout=0.2), call("render", timeout=0), ASK, "Done."], [render, ask_user]
    )
    desk.start()
    desk.until(lambda: len(desk.events(events.Waiting)) == 3)
    [question] = desk.settled().pending
    assert "Nothing came by" in desk.heard()[1]
    desk.reply(tokens[0], "belated")
    assert desk.settled().pending == (question,)
    assert [each.kind for each in desk.events(events.Ignored)] == ["reply"]
    desk.send(question.answer("Blue."))
    assert desk.settled().output == desk.agent.replay("r").output == "Done."
    with pytest.raises(RunEnded):
        desk.reply(tokens[1], "belated")
    assert "belated" not in everything_in(desk.store)


def test_a_reply_passes_after_tool(desk, render, tokens):
    class Mask:
        def after_tool(self, ctx, name, args, result):
            return f"{name} {ctx.call_id} {result.replace('4111-x', '****')}"

    desk.hire([call("render"), "Done."], [render], hooks=[Mask()])
    desk.start()
    desk.settled()
    desk.reply(tokens[0], "4111-x")
    assert (desk.settled().output, desk.heard()) == ("Done.", ["", "render r:0 ****"])
    assert "4111-x" not in everything_in(desk.store)
    assert desk.agent.replay("r").output == "Done."


def test_a_reply_settles_a_call_that_a_crash_left_uncertain(desk, tokens):
    def render(ctx: Context) -> Wait:
        """Render a video."""
        tokens.append(ctx.reply_token)
        raise KeyboardInterrupt

    desk.hire([call("render"), "Done."], [render])
    with pytest.raises(KeyboardInterrupt):
        desk.agent.run("Go.", run_id="r")
    desk.reply(tokens[0], "made")
    desk.resume()
    assert (desk.settled().output, desk.heard(), len(tokens)) == ("Done.", ["", "made"], 1)


def test_an_answer_must_fit_its_schema(desk):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}

    def count() -> Wait:
        """Ask how many."""
        return Wait.question("How many?", schema=schema)

    desk.hire([call("count"), ASK, "Done."], [count, ask_user])
    desk.start()
    [pending] = desk.settled().pending
    assert (pending.kind, pending.question, pending.schema) == ("question", "How many?", schema)
    with pytest.raises(UsageError, match=r"\$\.n must"):
        desk.send(pending.answer({"n": "four"}))
    desk.send(pending.answer({"n": 4}))
    [second] = desk.settled().pending
    desk.send(pending.answer({"n": 4}))  # a repeat does not answer the next question
    with pytest.raises(UsageError, match="as text"):
        desk.send(second.answer(4))
    desk.send(second.deny("Choose."))
    assert desk.settled().steps[0].observation == {"n": 4}
    assert desk.heard()[-1].endswith("no result. Choose.")
    assert desk.agent.replay("r").output == "Done."


@pytest.mark.parametrize("idempotent", [True, False])
def test_a_timer_and_a_questions_timeout_end_by_themselves(desk, idempotent):
    @tool(idempotent=idempotent)
    def nap() -> Wait:
        """Wait a moment."""
        return Wait.until(datetime.now(UTC) + timedelta(seconds=0.2))

    @tool(idempotent=idempotent)
    def ask() -> Wait:
        """Ask, but not for long."""
        return Wait.question("Well?", timeout=0)

    desk.hire([call("nap"), call("ask"), "Done."], [nap, ask])
    desk.start()
    desk.until(lambda: desk.events(events.Finished))
    timer, question = desk.events(events.Waiting)
    assert (timer.kind, question.kind) == ("timer", "question")
    assert desk.events(events.Decided)[0].at >= timer.due
    assert "is over" in desk.heard()[1] and "Nothing came" in desk.heard()[3]
    assert desk.agent.replay("r").output == "Done."


def test_a_replay_does_not_go_by_the_clock(tokens):
    @tool(idempotent=True)
    def render(ctx: Context) -> Wait:
        """Render a video."""
        tokens.append(ctx.reply_token)
        return Wait.result(timeout=3600 if len(tokens) == 1 else 0)

    agent = Agent(ScriptedModel([call("render"), "Done."]), [render])
    agent.run("Go.", run_id="r")
    assert agent.replay("r").status == "paused"
    agent.reply(tokens[0], "made")
    assert agent.resume("r").steps == agent.replay("r").steps


def test_calls_wait_side_by_side_and_end_in_any_order(desk, render, tokens):
    desk.hire(
        [[call("render"), call("render", timeout=3600)], "Done."], [tool(parallel=True)(render)]
    )
    desk.start()
    first, _ = desk.settled().pending
    desk.reply(max(tokens), "second")
    assert desk.settled().pending == (first,)
    desk.reply(min(tokens), "first")
    assert (desk.settled().output, desk.heard()) == ("Done.", ["", "first", "second"])


@pytest.mark.parametrize("inside", ["helper", "python"])
def test_a_sub_agent_and_a_script_can_wait(desk, render, tokens, inside):
    replies = [
        ASK,
        call("render"),
        lambda request: str([m.content for m in request.messages[2::2]]),
    ]
    helper = Agent(ScriptedModel(replies), [ask_user, render], name="helper")
    code = "print([ask_user(question='Which colour?'), render()])"
    first = call("helper", task="Go.") if inside == "helper" else call("python", code=code)
    desk.hire([first, "Done."], [helper, PythonTool(tools=[ask_user, render])])
    desk.start()
    [question] = desk.settled().pending
    assert (question.id, question.question) == ("0.0", "Which colour?")
    desk.send("For the top.")
    desk.send(question.answer("Blue."))
    assert desk.settled().pending[0].kind == "result"
    desk.reply(tokens[0], "made")
    assert desk.settled().output == "Done."
    assert [text.strip() for text in desk.heard()] == ["", "['Blue.', 'made']", "For the top."]
    assert len(tokens) == 1
    assert desk.agent.replay("r").output == "Done."


@pytest.mark.parametrize("is_async", [False, True])
def test_progress_is_stored_while_its_call_runs(desk, is_async):
    def work(ctx: Context) -> str:
        """Work."""
        ctx.emit({"stage": "排队"})
        until(lambda: desk.events(events.Emitted))
        ctx.emit(2)
        return "worked"

    async def awork(ctx: Context) -> str:
        """Work."""
        from anyio.to_thread import run_sync

        return await run_sync(work, ctx)

    desk.hire([call("work"), "Done."], [tool("work")(awork if is_async else work)])
    desk.start()
    assert (desk.settled().output, desk.heard()) == ("Done.", ["", "worked"])
    shown = [events.for_user(each) for each in desk.events(events.Emitted | events.CallEnded)]
    assert shown[:2] == [events.Emitted(0, {"stage": "排队"}), events.Emitted(0, 2)]
    assert desk.agent.replay("r").output == "Done."


def test_deleting_a_waiting_run_takes_its_inbox_timer_and_token(desk, render, tokens):
    def delete():
        with suppress(RunBusy):  # its session is about to let go
            return desk.store.delete("r") is None

    desk.hire([call("render", timeout=3600), call("render")], [render])
    desk.start()
    desk.settled()
    desk.send("Private.", id="m1")
    until(delete)
    assert "Private." not in everything_in(desk.store)
    desk.start()
    until(lambda: len(tokens) == 2)
    with pytest.raises(RunNotFound):
        desk.reply(tokens[0], "For the earlier run of this id.")
    desk.send("Other.", id="m1")


def test_the_next_turn_is_told_of_a_wait():
    model = ScriptedModel([ASK, "Hello."])
    agent = Agent(model, [ask_user])
    agent.run("Go.", conversation="c")
    agent.run("Hi.", conversation="c")
    assert "waiting for the user's answer" in model.requests[-1].messages[2].content


def test_an_executor_waits_and_is_told_things(render, tokens):
    prompt = ChatPromptTemplate([("user", "{input}"), ("placeholder", "{agent_scratchpad}")])
    model, tools = ScriptedModel([ASK, call("render"), "Fini."]), [ask_user, tool(render)]
    executor = AgentExecutor(create_tool_calling_agent(model, tools, prompt), tools)
    with pytest.raises(RunPaused) as paused:
        executor.invoke({"input": "Go."})
    run_id = paused.value.run_id
    executor.send(run_id, paused.value.pending[0].answer("Blue."))
    with pytest.raises(RunPaused):
        executor.resume(run_id)
    executor.send(run_id, "In French.")
    executor.reply(tokens[0], "made")
    assert executor.resume(run_id)["output"] == executor.replay(run_id)["output"] == "Fini."
    heard = " ".join(message.content for message in model.requests[-1].messages)
    assert heard.index("Blue.") < heard.index("made") < heard.index("In French.")


@on_server
def test_a_user_answers_their_own_questions_and_ends_no_other_wait(desk, render, tokens):
    def post(user, route, **body):
        return desk.http.post(f"/runs{route}", json=body, headers={"user": user}).status_code

    def identify(request):
        return Caller(request.headers["user"], decides=request.headers["user"] != "ada")

    desk.hire([ASK, call("render"), "Done."], [ask_user, render], serving={"identify": identify})
    assert post("ada", "", input="Go.", run_id="r") == 201
    desk.settled()
    assert post("bob", "/r/answer", answer="Red.") == post("bob", "/r/messages", input="Hi.") == 404
    assert post("bob", "/r/cancel") == 404
    assert post("ada", "/r/answer", answer="Blue.") == 200
    [pending] = desk.settled().pending
    assert post("ada", "/r/answer", answer="made", call=pending.id) == 400
    assert post("ada", "/r/resume", decisions=[vars(pending.use("made"))]) == 403
    assert post("ada", "/r/approve") == 409
    desk.reply(tokens[0], "made")  # with no sign-in
    assert (desk.settled().output, desk.heard()) == ("Done.", ["", "Blue.", "", "made"])


@on_server
@pytest.mark.parametrize(
    ("body", "kind", "result"),
    [
        ('"好了"'.encode("utf-8-sig"), "application/json", "好了"),
        ('"好了"'.encode("gbk"), "application/json; charset=GBK", "好了"),
        ("好了".encode("gbk"), "text/plain; charset=gbk", "好了"),
        (b"", "application/json", None),
        (b"{", "application/json", UsageError),
        (b"[" * 10**5 + b"]" * 10**5, "application/json", UsageError),
        (b"a", "text/plain; charset=none", UsageError),
    ],
    ids=["bom", "gbk-json", "gbk-text", "empty", "cut", "deep", "charset"],
)
def test_a_webhooks_body_is_read_as_it_was_meant(desk, render, tokens, body, kind, result):
    desk.hire([call("render"), "Done."], [render])
    desk.start()
    desk.settled()
    sent = desk.http.post(f"/replies/{tokens[0]}", content=body, headers={"content-type": kind})
    if result is UsageError:
        assert (sent.status_code, desk.settled().status) == (400, "paused")
    else:
        assert desk.settled().steps[0].observation == result
