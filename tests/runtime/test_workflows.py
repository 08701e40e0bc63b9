import asyncio
import os
import random
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal, localcontext
from itertools import islice
from threading import Barrier
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator
from support.running import last_text

from gofer import (
    Agent,
    AIMessage,
    Context,
    File,
    GoferError,
    HookFailed,
    ModelError,
    ReplayDiffers,
    Retry,
    ScriptedModel,
    StepFailed,
    ToolException,
    Usage,
    UsageError,
    Wait,
    Workflow,
    calculator,
    events,
    tool,
)

call = ScriptedModel.call
made = Counter()


@pytest.fixture(autouse=True)
def nothing_made():
    made.clear()


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


def pay(to: str, amount: int = 1) -> str:
    made[to] += amount
    return f"paid {to}"


def fail(why: str) -> str:
    made["fail"] += 1
    raise ToolException(why)


class Price(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def from_dollars(cls, dollars):
        return dollars * 100


@dataclass
class Order:
    day: date
    total: Decimal
    lines: tuple[str, ...]


ORDER = Order(date(2027, 1, 2), Decimal("9.90"), ("茶",))
PLAIN = {1: [Decimal("0.10"), b"\xff", date(2027, 1, 2)], "$type": None}


def read_order() -> Order:
    return ORDER


async def read_plain():
    return PLAIN


def test_results_have_their_own_types_before_and_after_a_resume(run, store):
    pricer, seen = Agent(ScriptedModel(['{"cents": 3}']), output_type=Price), []

    async def process(run, topic):
        calls = run.call(pricer, topic), run.call(read_order), run.call(read_plain)
        seen.append([*await run.gather(*calls), run.now()])
        return await run.ask("Well?")

    steps = [pricer, read_order, read_plain]
    [asked] = run(Workflow(process, steps, store=store), "Tea", run_id="r").pending
    assert Workflow(process, steps, store=store).resume("r", asked.answer("Yes.")).output == "Yes."
    price, order, plain, now = seen[0]
    assert (price.cents, order, plain, seen[1:]) == (300, ORDER, PLAIN, [seen[0]])
    assert now.tzinfo is UTC
    assert len(pricer.model.requests) == 1


def test_a_result_that_its_type_would_change_is_refused_and_kept():
    def price() -> Price:
        made["price"] += 1
        return Price(cents=3)

    async def process(run, topic):
        return await run.call(price)

    workflow = Workflow(process, [price])
    with pytest.raises(UsageError, match=r"step 0 \(price\) is stored, but does not fit"):
        workflow.run("Go", run_id="r")
    del price.__annotations__["return"]
    mended = Workflow(process, [price], store=workflow.store)
    assert (mended.resume("r").output, made) == ({"cents": 300}, {"price": 1})


class Login(BaseModel):
    password: SecretStr


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([Price(cents=3)], "Price comes out otherwise"),
        ({"photo": b"\x89PNG"}, "base64"),
        ("茶".encode("gbk"), "base64"),
        (Login(password="hunter2"), "secret"),
    ],
)
def test_an_argument_that_would_change_on_its_way_is_refused(value, message):
    async def process(run, topic):
        assert await run.call(same, [ORDER, Price(cents=0)]) and await run.call(reader, value)
        return await run.call(pay, value)

    def same(values: tuple[Order, Price]) -> bool:
        return values == (ORDER, Price(cents=0))

    reader = Agent(ScriptedModel(["Read."]))
    with pytest.raises(UsageError, match=f"An argument for pay .*{message}"):
        Workflow(process, [same, reader, pay]).run("Go")


class Accepted(BaseModel):
    note: str


class Rejected(BaseModel):
    note: str


def test_a_result_keeps_its_class_among_others_that_look_alike(store):
    def judge() -> Accepted | Rejected:
        return Rejected(note="No.")

    def judge_all() -> list[Accepted | Rejected]:
        return [judge()]

    async def process(run, step):
        verdict = await run.call(step)
        await run.ask("Well?")
        return type(verdict).__name__

    workflow = Workflow(process, [judge, judge_all], store=store)
    [asked] = workflow.run("judge", run_id="r").pending
    assert workflow.resume("r", asked.answer("Yes.")).output == "Rejected"
    with pytest.raises(GoferError, match="Rejected would come back as Accepted"):
        workflow.run("judge_all")


@pytest.mark.parametrize(
    ("hint", "value", "message"),
    [
        (Accepted | Rejected, Rejected(note="No."), "Rejected would come back as Accepted"),
        (dict, {1: "a"}, "keys would come back as text"),
        (None, date(2027, 1, 2), "Declare it as `given: date`"),
        (dict, {"due": [date(2027, 1, 2)]}, "holds a date, which would arrive as JSON"),
        (list | None, [Rejected(note="No.")], "holds a Rejected, which would arrive as JSON"),
    ],
)
def test_an_argument_that_would_arrive_as_another_type_is_refused(hint, value, message):
    def take(given):
        made["take"] += 1

    async def process(run, topic):
        await run.call(take, value)

    take.__annotations__ = {"given": hint} if hint else {}
    with pytest.raises(GoferError, match=message):
        Workflow(process, [take]).run("Go")
    assert not made


@pytest.mark.parametrize("hint", [None, dict])
@pytest.mark.parametrize("more", [{}, {"value": 1, "problem": ""}])
def test_a_result_may_have_the_keys_with_which_the_log_names_a_class(hint, more):
    def fetch():
        return {"$class": "org.example.Order", **more}

    async def process(run, topic):
        return await run.call(fetch) == fetch()

    fetch.__annotations__ = {"return": hint} if hint else {}
    assert Workflow(process, [fetch]).run("Go").output is True


def test_a_list_in_another_order_is_another_step(store):
    def route(stops: list[str]) -> str:
        return stops[0]

    async def process(run, topic):
        return [await run.call(route, stops), await run.ask("Well?")]

    workflow, stops = Workflow(process, [route], store=store), ["a", "b"]
    [asked] = workflow.run("Go", run_id="r").pending
    stops.reverse()
    with pytest.raises(ReplayDiffers, match="step 0"):
        workflow.resume("r", asked.answer("Yes."))


def test_a_result_that_a_person_gives_must_fit_and_may_be_typed_as_json():
    def count() -> list[int]:
        raise ToolException("Down.")

    async def process(run, topic):
        return sum(await run.call(count))

    workflow = Workflow(process, [count])
    with pytest.raises(GoferError, match="Down"):
        workflow.run("Go", run_id="r")
    [pending] = workflow.resume("r").pending
    with pytest.raises(UsageError, match="does not fit the return type of count"):
        workflow.resume("r", pending.use("three"))
    assert workflow.resume("r", pending.use("[1, 2]")).output == 3


def test_a_secret_is_not_passed_on_as_its_mask():
    def log_in() -> Login:
        return Login(password="hunter2")

    async def process(run, login: Login | None):
        return await run.call(log_in)

    for question in (Login(password="hunter2"), "null"):
        with pytest.raises(UsageError, match="secret is never stored"):
            Workflow(process, [log_in]).run(question)


def test_bytes_come_whole_from_a_nested_workflow():
    async def inner(run, topic) -> bytes:
        return b"\x89PNG"

    async def outer(run, topic):
        return await run.call(nested, topic)

    nested = Workflow(inner)
    assert Workflow(outer, [nested]).run("Go").output == b"\x89PNG"


def test_sets_outlast_a_process(tmp_path):
    (tmp_path / "tags.py").write_text("""
from gofer import Workflow

def tags() -> set[str]:
    return set("abcdefghij")

def count(tags: set[str]) -> int:
    return len(tags)

async def process(run, topic):
    return [await run.call(count, await run.call(tags)), await run.ask("Well?")]

workflow = Workflow(process, [tags, count], store="runs.db")
if workflow.store.runs():
    print(workflow.resume("r", workflow.resume("r").pending[0].answer("Yes.")).output)
else:
    workflow.run("Go", run_id="r")
""")
    for seed in "12":
        env = os.environ | {"PYTHONHASHSEED": seed}
        said = subprocess.check_output([sys.executable, "tags.py"], cwd=tmp_path, env=env)
    assert said.strip() == b"[10, 'Yes.']"


def test_a_question_that_would_differ_at_a_resume_is_refused():
    class Request(BaseModel):
        id: UUID = Field(default_factory=uuid4)

    async def process(run, request: Request):
        return request

    workflow, request = Workflow(process), Request()
    with pytest.raises(UsageError, match="differs each time"):
        workflow.run({})
    assert (workflow.store.runs(), workflow.run(request).output) == ([], request)


def test_any_number_of_gathered_steps_wait_together():
    async def process(run, topic):
        await run.gather(*(run.ask(f"{n}?") for n in range(200)), run.call(pay, "a"))

    assert (len(Workflow(process, [pay]).run("Go").pending), made) == (200, {})


@pytest.mark.parametrize("replaces", [None, "first"])
def test_an_effect_of_an_unfinished_or_replaced_turn_is_not_repeated_unasked(replaces):
    writer = Agent(ScriptedModel(last_text))

    async def process(run, topic):
        await run.call(pay, await run.call(writer, "a"))
        return topic if topic == "Done." else await run.ask("Well?")

    workflow = Workflow(process, [writer, pay])
    for _ in range(2):
        assert workflow.run("Done.", conversation="c").output == "Done."
    workflow.run("Done." if replaces else "Go", conversation="c", run_id="first")
    [pending] = workflow.run("Done.", conversation="c", replaces=replaces).pending
    assert (pending.kind, pending.tool, made) == ("uncertain", "pay", {"a": 3})


def test_an_unfinished_turns_effect_stays_in_doubt_after_a_turn_about_something_else():
    async def process(run, to):
        await run.call(pay, to)
        return "Done." if to == "b" else await run.ask("Well?")

    workflow = Workflow(process, [pay])
    workflow.run("a", conversation="c")
    workflow.run("b", conversation="c")
    [pending] = workflow.run("a", conversation="c").pending
    assert (pending.kind, made) == ("uncertain", {"a": 1, "b": 1})


def test_context_variables_last_from_step_to_step(run):
    async def process(run, topic):
        with localcontext(prec=2):
            await run.call(pay, "a")
            return Decimal(1) / 3

    assert run(Workflow(process, [pay]), "Go").output == Decimal("0.33")


def test_the_question_and_the_answer_have_their_declared_types():
    async def double(run, order: Order) -> Order:
        return Order(order.day, order.total * 2, order.lines)

    async def outer(run, topic):
        return (await run.call(inner, ORDER)).total

    inner = Workflow(double)
    assert inner.run(ORDER, run_id="r").output.total == Decimal("19.80")
    assert inner.resume("r").output.total == Decimal("19.80")
    assert Workflow(outer, [inner]).run("Go").output == Decimal("19.80")
    assert '"total"' in inner.as_tool().description
    with pytest.raises(GoferError, match="total"):
        inner.run('{"day": "2027-01-02"}')


def test_steps_are_found_by_object_or_name_and_need_no_docstring_or_name():
    first, second = (Agent(ScriptedModel([word])) for word in ("one", "two"))
    quit = tool("quit", description="Quit.", return_direct=True)(pay)

    async def process(run, topic):
        calls = run.call(second, topic), run.call(first, {"a": 1}), run.call(pay, "a", amount=2)
        found = [await run.call(quit, "b"), *await run.gather(*calls), *await run.gather()]
        return [*found, await run.call("calculator", "6 * 7")]

    result = Workflow(process, [first, second, pay, quit, calculator]).run("Go")
    assert result.output == ["paid b", "two", "one", "paid a", "42"]
    assert (last_text(first.model.requests[0]), result.agent) == ('{"a": 1}', "process")


def test_files_go_from_the_caller_and_from_tools_to_an_agent():
    photo, chart = (File(text, "image/png", "a.png") for text in (b"photo", b"chart"))
    reader = Agent(ScriptedModel(["Read."]))

    def draw() -> File:
        return chart

    async def process(run, topic):
        return await run.call(reader, topic, files=[*run.files, await run.call(draw)])

    Workflow(process, [reader, draw]).run("Go", files=[photo])
    assert reader.model.requests[0].messages[0].files == (photo, chart)


def test_gathered_agents_run_side_by_side(run):
    both = Barrier(2, timeout=60)
    checker = Agent(ScriptedModel(lambda request: f"{both.wait() * 0}{last_text(request)}"))

    async def process(run, topic):
        return await run.gather(run.call(checker, "a"), run.call(checker, "b"))

    assert run(Workflow(process, [checker]), "Go").output == ["0a", "0b"]


def test_a_loop_may_repeat_a_call_for_a_thousand_steps():
    async def process(run, topic):
        while await run.call(pay, "a") and len(seen) < 999:
            seen.append(1)
        return "Done."

    seen = []
    assert (Workflow(process, [pay]).run("Go").output, made) == ("Done.", {"a": 1000})


def test_a_failed_step_raises_in_the_function_once_the_others_have_ended():
    async def process(run, topic):
        with pytest.raises(StepFailed, match=r"Step 0 \(fail\): No stock\."):
            await run.gather(run.call(fail, "No stock."), run.call(pay, "a"))
        with pytest.raises(StepFailed, match="amount"):
            await run.call(pay, "b", "much")
        error, _ = await run.gather(run.call(fail, "?"), run.call(pay, "a"), return_exceptions=True)
        return error.step

    assert (Workflow(process, [pay, fail]).run("Go").output, made) == (3, {"a": 2, "fail": 2})


def test_an_agent_that_was_cut_short_gives_no_result_and_goes_on_with_a_higher_limit(store):
    model = ScriptedModel([call("calculator", expression="1"), "Whole."])

    def workflow(most):
        slow = Agent(model, [calculator], max_iterations=most)

        async def process(run, topic):
            return await run.call(slow, topic)

        return Workflow(process, [slow], store=store)

    with pytest.raises(GoferError, match="gave no answer: max_iterations"):
        workflow(1).run("Go", run_id="r")
    assert len(model.requests) == 1
    assert workflow(5).resume("r").output == "Whole."


def test_an_agent_whose_failure_was_not_caught_goes_on_where_it_was(store):
    script = [call("pay", to="a"), ModelError("No balance."), "Paid."]
    clerk = Agent(ScriptedModel(script), [tool(pay, description="Pay.")], name="clerk")

    async def inner(run, topic):
        try:
            return await run.call(clerk, topic)
        except StepFailed as error:
            raise RuntimeError("The clerk is away.") from error

    async def outer(run, topic):
        return [await run.call(pay, "b"), await run.call(nested, topic)]

    nested = Workflow(inner, [clerk])
    workflow = Workflow(outer, [pay, nested], store=store)
    with pytest.raises(GoferError, match=r"outer failed.*inner failed.*The clerk is away"):
        workflow.run("Go", run_id="r")
    assert (workflow.resume("r").output, made) == (["paid b", "Paid."], {"a": 1, "b": 1})
    assert workflow.replay("r").output == ["paid b", "Paid."]


def test_a_tool_whose_failure_was_not_caught_is_made_again_only_if_a_person_says_so():
    async def process(run, topic):
        return await run.call(fail, "Down.")

    workflow = Workflow(process, [fail])
    with pytest.raises(GoferError, match="Down") as caught:
        workflow.run("Go", run_id="r")
    assert isinstance(caught.value.__cause__, StepFailed)
    [pending] = workflow.resume("r").pending
    assert (pending.kind, made) == ("uncertain", {"fail": 1})
    assert workflow.resume("r", pending.use("Up.")).output == "Up."


def test_a_failure_that_was_made_up_for_stays_a_failure():
    async def process(run, topic):
        try:
            await run.call(fail, "Down.")
        finally:
            await run.call(pay, "refund")

    workflow = Workflow(process, [fail, pay])
    for go in (lambda: workflow.run("Go", run_id="r"), lambda: workflow.resume("r")):
        with pytest.raises(GoferError, match=r"Down.\nA resume would not try that step again"):
            go()
    assert made == {"fail": 1, "refund": 1}


def test_approvals_questions_results_and_timers_pause_it(store):
    tokens, guarded = [], tool(pay, description="Pay.", needs_approval=True)

    def render(ctx: Context) -> Wait:
        tokens.append(ctx.reply_token)
        return Wait.result()

    async def process(run, topic):
        try:
            amount = await run.ask("How much?", {"type": "integer"})
            with pytest.raises(StepFailed, match="Too much"):
                await run.call(guarded, "a", amount)
            with pytest.raises(StepFailed, match="Nothing came"):
                await run.ask("There?", timeout=0)
            video = await run.call(render)
            return [video, await run.sleep(0), await run.sleep(timedelta(days=1))]
        finally:
            await run.call(guarded, "last")

    def resume(*decisions):
        return Workflow(process, [guarded, render], store=store).resume("r", *decisions)

    workflow = Workflow(process, [guarded, render], store=store)
    [asked] = workflow.run("Go", run_id="r").pending
    [approval] = resume(asked.answer(900)).pending
    assert approval.args == {"to": "a", "amount": 900}
    assert resume(approval.deny("Too much.")).pending[0].kind == "result"
    workflow.reply(tokens[0], {"$type": "int", "$value": "ff"})
    [timer] = resume().pending
    assert timer.due - datetime.now(UTC).timestamp() > 80_000
    [last] = resume(timer.use(None)).pending
    assert resume(last.approve()).output == [{"$type": "int", "$value": "ff"}, None, None]
    assert made == {"last": 1}


async def other_arguments(run, topic):
    await run.call(pay, "z")


async def fewer_steps(run, topic):
    await run.call(pay, "a")


async def fewer_at_once(run, topic):
    await run.call(pay, "a")
    await run.call("guarded", "b")


async def raising(run, topic):
    return 1 / 0


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (other_arguments, r'step 0\.\n.*pay {"to": "a"}\n.*pay {"to": "z"}'),
        (fewer_steps, r"step 1\.\n.*guarded .*\n.*it returns"),
        (fewer_at_once, r'step 2\.\n.*pay {"to": "c"}\n.*nothing more'),
        (raising, r"step 0\.\n.*\n.*ZeroDivisionError"),
    ],
)
def test_another_course_stops_the_run_before_any_call_and_loses_nothing(store, changed, message):
    async def process(run, topic):
        await run.call(pay, "a")
        return await run.gather(run.call("guarded", "b"), run.call(pay, "c"))

    steps = [pay, tool("guarded", description="Pay.", needs_approval=True)(pay)]
    workflow = Workflow(process, steps, store=store)
    [pending] = workflow.run("Go", run_id="r").pending
    with pytest.raises(ReplayDiffers, match=message):
        Workflow(changed, steps, name="process", store=store).resume("r", pending.approve())
    assert made == {"a": 1}
    assert (workflow.resume("r").output, made) == (["paid b", "paid c"], {"a": 1, "b": 1, "c": 1})


async def sleeps(run, topic):
    await asyncio.sleep(1)


async def yields(run, topic):
    await asyncio.sleep(0)


async def makes_a_task(run, topic):
    await asyncio.wait_for(run.call(pay, "a"), 5)


async def gathers_a_coroutine(run, topic):
    coroutine = fewer_steps(run, topic)
    try:
        await run.gather(coroutine)
    finally:
        coroutine.close()


async def forgets_to_await(run, topic):
    run.call(pay, "a")


async def awaits_twice(run, topic):
    await run.gather(*[run.call(pay, "a")] * 2)


async def calls_a_stranger(run, topic):
    try:
        await run.call(fail, "?")
    except Exception:
        return "swallowed"


async def calls_a_namesake(run, topic):
    await run.call(tool("pay", description="Pretend.")(fail), "a")


async def gives_too_much(run, topic):
    await run.call(pay, "a", to="b")


async def misnames_an_argument(run, topic):
    await run.call(pay, whom="a")


async def asks_a_model(run, topic):
    return Agent(ScriptedModel(["Free."])).run(topic).output


def catching(function):
    async def process(run, topic):
        with suppress(Exception):
            await function(run, topic)
        await run.call(pay, "a")

    return process


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (sleeps, "can await only"),
        (yields, "can await only"),
        (makes_a_task, "can await only"),
        (gathers_a_coroutine, "make a Workflow of them"),
        (forgets_to_await, "pay was never awaited"),
        (awaits_twice, "only once"),
        (calls_a_stranger, "calls fail. Add that to its tools, which are: pay."),
        (calls_a_namesake, "calls pay. Add that"),
        (gives_too_much, "too many arguments"),
        (misnames_an_argument, r"given \['whom'\], but takes \['to', 'amount'\]"),
        (asks_a_model, "cannot ask a model"),
        (catching(asks_a_model), "cannot ask a model"),
        (catching(sleeps), "can await only"),
    ],
)
def test_what_would_not_be_stored_is_refused(run, function, message):
    with pytest.raises(GoferError, match=message):
        run(Workflow(function, [pay]), "Go")
    assert not made


def test_a_function_that_is_not_a_workflow_is_refused_at_once():
    with pytest.raises(UsageError, match="async def"):
        Workflow(lambda run, topic: None)


def test_its_budget_and_hooks_cover_its_agents():
    class Rules:
        def after_tool(self, ctx, name, args, result):
            return result.replace("secret", "***")

        def on_answer(self, ctx, output):
            return [*output, ctx.data]

    costly = Agent(ScriptedModel(lambda request: AIMessage("secret", usage=Usage(1000, 0))))

    async def process(run, topic):
        return [await run.call(costly, f"{run.user} {run.data}") for _ in range(4)]

    workflow = Workflow(process, [costly], hooks=[Rules()], max_total_tokens=2500)
    stopped = workflow.run("Go", run_id="r", user="ann", context=7)
    assert (stopped.reason, stopped.usage.total_tokens) == ("max_total_tokens", 3000)
    workflow.max_total_tokens = None
    assert workflow.resume("r").output == ["***"] * 4 + [7]
    assert list(map(last_text, costly.model.requests)) == ["ann 7"] * 4


@pytest.mark.parametrize("limit", [{"max_iterations": 1}, {"max_total_tokens": 900}])
def test_the_function_may_return_once_its_last_step_has_reached_a_limit(limit):
    costly = Agent(ScriptedModel([AIMessage("Whole.", usage=Usage(1000, 0))]))

    async def process(run, topic):
        return await run.call(costly, topic)

    assert Workflow(process, [costly], **limit).run("Go").output == "Whole."


def test_an_agent_is_not_hurried_into_half_an_answer_by_the_workflows_budget():
    calls = ({"name": "pay", "args": {"to": to}, "id": to} for to in "abc")
    steps = [AIMessage(tool_calls=[each], usage=Usage(1000, 0)) for each in calls]
    clerk = Agent(ScriptedModel([*steps, "All paid."]), [tool(pay, description="Pay.")])

    async def process(run, topic):
        return await run.call(clerk, topic)

    workflow = Workflow(process, [clerk], max_total_tokens=2500)
    assert workflow.run("Go", run_id="r").reason == "max_total_tokens"
    workflow.max_total_tokens = None
    assert (workflow.resume("r").output, made) == ("All paid.", {"a": 1, "b": 1, "c": 1})
    assert list(map(last_text, clerk.model.requests)) == ["Go", "paid a", "paid b", "paid c"]


def test_a_step_that_the_time_limit_ended_goes_on_with_more_time(run):
    @tool(description="Fetch.", idempotent=True)
    async def fetch() -> str:
        made["fetch"] += 1
        await asyncio.sleep(60 if made["fetch"] == 1 else 0)
        return "Here."

    async def process(run, topic):
        return await run.call(fetch)

    workflow = Workflow(process, [fetch], max_execution_time=1)
    assert run(workflow, "Go", run_id="r").reason == "max_execution_time"
    workflow.max_execution_time = None
    assert workflow.resume("r").output == "Here."


def test_a_reply_that_a_hook_refuses_is_a_failure():
    class Rules:
        def after_tool(self, ctx, name, args, result):
            raise ToolException("Forged.")

    def render(ctx: Context) -> Wait:
        tokens.append(ctx.reply_token)
        return Wait.result()

    async def process(run, topic):
        with pytest.raises(StepFailed, match="Forged"):
            await run.call(render)
        return "Caught."

    workflow, tokens = Workflow(process, [render], hooks=[Rules()]), []
    workflow.run("Go", run_id="r")
    workflow.reply(tokens[0], "A film.")
    assert workflow.resume("r").output == "Caught."


def test_a_nested_workflows_own_hooks_see_the_answer_to_its_question():
    class Redact:
        def on_question(self, ctx, question):
            return question.replace("4111", "****")

    async def inner(run, topic):
        return await run.ask("Card?")

    async def outer(run, topic):
        return await run.call(nested, topic)

    workflow = Workflow(outer, [nested := Workflow(inner, hooks=[Redact()])])
    [asked] = workflow.run("Go", run_id="r").pending
    assert workflow.resume("r", asked.answer("It is 4111.")).output == "It is ****."


def test_a_replay_has_the_recorded_times_and_names_the_step_that_differs():
    async def process(run, topic):
        await run.call(pay, run.now().isoformat())
        return await run.call(pay, run.now().isoformat(), amount)

    workflow, amount = Workflow(process, [pay]), 1
    assert workflow.run("Go", run_id="r").output == workflow.replay("r").output
    amount = 2
    with pytest.raises(ReplayDiffers, match=r"(?s)step 1.*\"amount\": 1.*\"amount\": 2"):
        workflow.replay("r")


def test_a_hook_cannot_send_its_answer_back():
    class Picky:
        def on_answer(self, ctx, output):
            raise Retry("Longer, please.")

    with pytest.raises(HookFailed, match="Longer, please"):
        Workflow(fewer_steps, [pay], hooks=[Picky()]).run("Go")


def test_the_time_limit_ends_a_function_that_never_awaits(run):
    async def process(run, topic):
        while not made["over"]:
            pass

    assert run(Workflow(process, max_execution_time=0.05), "Go").reason == "max_execution_time"
    made["over"] = 1


def test_as_an_agents_tool_it_pauses_that_run_and_its_failure_is_a_result():
    async def confirm(run, topic):
        """Confirm with the user."""
        return 1 / int(await run.ask(topic))

    model = ScriptedModel([call("confirm", task="How many?"), last_text])
    agent = Agent(model, [Workflow(confirm)])
    paused = agent.run("Go")
    assert model.requests[0].tools[0].description == "Confirm with the user."
    assert "ZeroDivisionError" in agent.resume(paused.run_id, paused.pending[0].answer("0")).output


def test_a_text_is_known_to_be_unread_and_a_turn_is_only_the_question_and_the_answer():
    async def process(run, topic):
        return [await run.call(pay, "a"), await run.ask("Well?")][1]

    workflow = Workflow(process, [pay])
    [asked] = workflow.run("Go", run_id="r", conversation="c").pending
    with pytest.raises(UsageError, match="reads only the answers"):
        workflow.send("r", "Hurry.")
    Agent(ScriptedModel([]), store=workflow.store).send("r", "Hurry.")
    stream = list(workflow.resume_stream("r", asked.answer("Yes.")))
    assert [event.kind for event in stream if isinstance(event, events.Ignored)] == ["text"]
    assert [message.content for message in workflow.store.messages("c")] == ["Go", "Yes."]


@pytest.mark.parametrize("seed", range(20))
def test_a_stream_that_is_closed_anywhere_goes_on_to_the_same_answer(seed):
    dice = random.Random(seed)
    echo = tool(lambda n: n, description="Echo.", idempotent=True)
    shape = [dice.randint(1, 3) for _ in range(6)]

    async def process(run, topic):
        total = 0
        for size in shape:
            total += sum(await run.gather(*(run.call(echo, total + n) for n in range(size))))
        return total

    workflow = Workflow(process, [echo])
    stream = workflow.stream("Go", run_id="r")
    list(islice(stream, dice.randint(1, 30)))
    stream.close()
    assert workflow.resume("r").output == workflow.run("Go").output
