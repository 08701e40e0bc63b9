import asyncio
import json

import pytest
from fastapi.testclient import TestClient
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode
from support.chat_server import call, error
from support.served import until

from gofer import (
    Agent,
    Context,
    Model,
    ModelError,
    Reply,
    ScriptedModel,
    ToolException,
    Wait,
    asgi_app,
    events,
    instrument,
    tool,
)


@tool
def look_up(name: str) -> str:
    """Look a name up."""
    if name == "SECRET-bad":
        raise ToolException("SECRET-error")
    return "SECRET-result"


@tool(needs_approval=True)
def pay() -> str:
    """Pay."""
    return "paid"


@pytest.fixture
def tracing():
    tracing, exporter = TracerProvider(), InMemorySpanExporter()
    tracing.add_span_processor(SimpleSpanProcessor(exporter))
    tracing.spans = exporter.get_finished_spans
    stop = instrument(tracing)
    yield tracing
    stop()


def tree(spans, parent=None):
    """Spans as nested lists of names, in the order in which they began."""
    children = [span for span in spans if (span.parent and span.parent.span_id) == parent]
    return [
        [span.name, *below] if (below := tree(spans, span.context.span_id)) else span.name
        for span in sorted(children, key=lambda span: span.start_time)
    ]


def run_with_a_failed_call(chat_server):
    calls = [call("look_up", name="SECRET-good"), call("look_up", name="SECRET-bad")]
    server = chat_server(error(429, "SECRET-wait", {"Retry-After": "0"}), calls, "SECRET-answer")
    agent = Agent(server.model(), [look_up], instructions="SECRET-rules")
    return agent.run("SECRET-question", conversation="ada")


def test_spans_follow_the_conventions_and_hold_no_content(tracing, chat_server):
    with tracing.get_tracer("test").start_as_current_span("request"):
        result = run_with_a_failed_call(chat_server)
    spans = tracing.spans()
    inside = ["chat m", "execute_tool look_up", "execute_tool look_up", "chat m"]
    assert tree(spans) == [["request", ["invoke_agent agent", *inside]]]
    chat, *tools, _, run, _ = spans
    assert chat.kind == SpanKind.CLIENT
    assert chat.attributes["gen_ai.provider.name"] == "openai"
    assert chat.attributes["gen_ai.usage.input_tokens"] == 100
    assert [event.name for event in chat.events] == ["gofer.retry"]
    assert {span.attributes.get("error.type") for span in tools} == {None, "tool_error"}
    assert {span.attributes["gen_ai.conversation.id"] for span in (run, chat)} == {"ada"}
    assert run.attributes["gofer.run.id"] == result.run_id
    used = {name for span in spans for name in span.attributes if name.startswith("gen_ai.")}
    used.remove("gen_ai.usage.cache_write.input_tokens")  # newer than the package's constants
    assert used <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
    assert "SECRET" not in "".join(span.to_json() for span in spans)


@pytest.mark.parametrize("reported", ["m-2031-01-02", None])
def test_the_model_that_replied_is_the_one_that_the_provider_named(tracing, reported):
    class Hosted(Model):
        name = "acme:m"

        def generate(self, request):
            return Reply("Hi.", model=reported or "")

    Agent(Hosted()).run("Hello.")
    assert tracing.spans()[0].attributes.get("gen_ai.response.model") == reported


def test_content_is_there_on_request(tracing, chat_server):
    instrument(tracing, content=True)
    run_with_a_failed_call(chat_server)
    _, *tools, chat, _ = tracing.spans()
    messages = json.loads(chat.attributes["gen_ai.input.messages"])
    assert [m["role"] for m in messages] == ["system", "user", "assistant", "tool", "tool"]
    assert messages[2]["parts"][0]["arguments"] == {"name": "SECRET-good"}
    (answer,) = json.loads(chat.attributes["gen_ai.output.messages"])
    assert answer["parts"] == [{"type": "text", "content": "SECRET-answer"}]
    told = {s.attributes.get("gen_ai.tool.call.result") or s.status.description for s in tools}
    assert told == {"SECRET-result", "SECRET-error"}


def test_a_sub_agent_nests_before_and_after_a_pause(tracing):
    clerk = Agent(ScriptedModel([ScriptedModel.call("pay"), "Paid."]), [pay], name="clerk")
    boss = Agent(ScriptedModel([ScriptedModel.call("clerk", task="Pay."), "Done."]), [clerk])
    paused = boss.run("Go.")
    assert tracing.spans()[-1].attributes["gofer.status"] == "paused"
    asyncio.run(boss.aresume(paused.run_id, paused.pending[0].approve()))
    chat = "chat scripted"
    assert tree(tracing.spans()) == [
        ["invoke_agent agent", chat, ["execute_tool clerk", ["invoke_agent clerk", chat]]],
        [
            "invoke_agent agent",
            ["execute_tool clerk", ["invoke_agent clerk", "execute_tool pay", chat]],
            chat,
        ],
    ]


def test_a_failure_marks_the_request_and_the_run(tracing):
    with pytest.raises(ModelError):
        Agent(ScriptedModel([ModelError("SECRET")])).run("Go.")
    statuses = [(span.status.status_code, span.status.description) for span in tracing.spans()]
    assert statuses == [(StatusCode.ERROR, None)] * 2


def test_a_run_that_is_let_go_leaves_no_span_open(tracing):
    stream = Agent(ScriptedModel(["One two."])).stream("Go.")
    next(event for event in stream if isinstance(event, events.Token))
    stream.close()
    assert [span.attributes["gofer.status"] for span in tracing.spans()] == ["interrupted"] * 2


def test_a_wait_ends_its_span_and_what_a_run_is_told_or_spends_is_an_event(tracing):
    def render(ctx: Context) -> Wait:
        """Render."""
        ctx.emit("SECRET-stage")
        ScriptedModel(["A title."]).invoke("Name it.")
        return Wait.question("SECRET-question")

    agent = Agent(ScriptedModel([ScriptedModel.call("render"), "Done."]), [render])
    paused = agent.run("Go.")
    _, began, _ = tracing.spans()
    assert began.attributes["gofer.wait.kind"] == "question"
    assert [event.name for event in began.events] == ["gofer.emitted", "gofer.spent"]
    assert began.events[1].attributes["gofer.input_tokens"] > 0
    agent.send(paused.run_id, "SECRET-text")
    agent.resume(paused.run_id, paused.pending[0].answer("SECRET-answer"))
    ended, _, run = tracing.spans()[3:]
    assert ended.attributes["gofer.wait.ended"] == "question"
    assert [event.name for event in run.events] == ["gofer.received"]
    assert "SECRET" not in "".join(span.to_json() for span in tracing.spans())


def test_a_text_that_a_paused_run_only_takes_in_makes_no_span(tracing):
    agent = Agent(ScriptedModel([ScriptedModel.call("pay")]), [pay])
    agent.run("Go.", run_id="r")
    before = tracing.spans()
    with TestClient(asgi_app(agent), "http://localhost", client=("127.0.0.1", 1)) as client:
        client.post("/runs/r/messages", json={"input": "No hurry."}).raise_for_status()
        until(lambda: isinstance(agent.store.events("r")[-1], events.Received))
    assert tracing.spans() == before


def test_a_request_for_a_summary_is_marked(tracing):
    agent = Agent(ScriptedModel(lambda request: "Yes.", context_window=3000))
    for question in ["word " * 700, "more " * 700, "And?"]:
        agent.run(question, conversation="c")
    assert [s.attributes["gofer.purpose"] for s in tracing.spans()[-3:-1]] == ["summary", "move"]


def test_tracing_can_be_stopped(tracing):
    instrument(tracing)()
    Agent(ScriptedModel(["Done."])).run("Go.")
    assert tracing.spans() == ()


def test_a_specialists_span_is_inside_the_first_agents(tracing):
    to = ScriptedModel.call
    billing = Agent(ScriptedModel([to("transfer_to_desk")]), name="billing")
    desk = Agent(
        ScriptedModel([to("transfer_to_billing"), "Bye."]), name="desk", handoffs=[billing]
    )
    desk.run("Hi.")
    first = "chat scripted", "execute_tool transfer_to_billing"
    second = ["invoke_agent billing", "chat scripted", "execute_tool transfer_to_desk"]
    third = ["invoke_agent desk", "chat scripted"]
    assert tree(tracing.spans()) == [["invoke_agent desk", *first, second, third]]
