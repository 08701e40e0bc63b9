"""Whole runs on hosted models."""

import asyncio
import time

import pytest
from pydantic import BaseModel
from support.chat_server import KEY, call, chunk, error, sse
from support.strict_servers import SERVERS, MessagesServer

from gofer import (
    Agent,
    AgentExecutor,
    ModelError,
    PromptTemplate,
    Tool,
    create_react_agent,
    events,
    tool,
)

WRITTEN_CALL = '<tool_call>\n{"name": "查价", "arguments": {"fruit": "%s"}}\n</tool_call>'


@tool("查价")
def price(fruit: str) -> int:
    """Return the price of a kilo."""
    return {"apple": 10, "pear": 6}[fruit]


class Bill(BaseModel):
    total: int


def first_tool(**arguments):
    def reply(request):
        offered = request["tools"][0]
        made = call(offered.get("function", offered)["name"], **arguments)
        return {"reasoning_content": "I should look.", "tool_calls": [made]}

    return reply


def shown(stream):
    text = ""
    for event in stream:
        if isinstance(event, events.Reset | events.Requested):
            text = ""
        elif isinstance(event, events.Token) and not event.reasoning:
            text += event.text
    return text


@pytest.mark.parametrize("wire", SERVERS)
def test_a_resumed_run_sends_the_same_bytes(chat_server, tmp_path, wire):
    script = [first_tool(fruit="apple"), first_tool(fruit="fig"), error(402, "No balance"), "10"]
    server = chat_server(*script, kind=SERVERS[wire])

    def agent():
        return Agent(server.model(wire=wire), [price], store=tmp_path / "runs.db")

    with pytest.raises(ModelError, match="No balance") as failure:
        agent().run("How much?")
    result = agent().resume(failure.value.run_id)
    assert (result.output, result.steps[0][1], result.usage.total_tokens) == ("10", 10, 330)
    assert len(server.bodies) == 4 and server.bodies[2] == server.bodies[3]
    assert b"I should look." in server.bodies[3]


def test_anthropic_goes_on_after_the_history_is_shrunk(chat_server):
    def read(page: int) -> str:
        """Read a page."""
        return "word " * 2000

    full = error(400, "prompt is too long: 9000 tokens > 8000 maximum")
    script = [*(first_tool(page=n) for n in range(3)), full, "Done."]
    server = chat_server(*script, kind=MessagesServer)
    assert Agent(server.model(), [read]).run("Read it all.").output == "Done."
    assert len(server.bodies[-1]) < len(server.bodies[3])


@pytest.mark.parametrize("wire", SERVERS)
def test_a_fallback_on_another_provider_carries_on_with_the_steps_so_far(chat_server, wire):
    first = chat_server(first_tool(fruit="apple"), error(402, f"{KEY} has no balance"))
    second = chat_server("It is 10.", kind=SERVERS[wire])
    agent = Agent(first.model("deepseek:m"), [price], fallbacks=[second.model(wire=wire)])
    log = list(agent.stream("How much?"))
    assert log[-1].output == shown(log) == "It is 10."
    (retried,) = (event for event in log if isinstance(event, events.Retried))
    assert retried.error == "deepseek:m: HTTP 402: [key] has no balance"
    assert b"apple" in second.bodies[0] and b"I should look." not in second.bodies[0]


def test_a_retry_takes_back_the_tokens_of_a_cut_stream(chat_server):
    agent = Agent(chat_server(sse([chunk({"content": "It is 7"})], cut=True), "It is 10.").model())

    async def collect():
        return [event async for event in agent.astream("How much?")]

    log = asyncio.run(collect())
    assert events.Token("It is 7") in log and shown(log) == "It is 10."


def test_the_runs_time_limit_cuts_a_request_and_a_wait_short(chat_server):
    def drip():
        while True:
            time.sleep(0.02)
            yield ""

    for reply in (sse(drip()), error(429, "Later", {"Retry-After": "100"})):
        result = Agent(chat_server(reply).model(), max_execution_time=0.3).run("Hi")
        assert (result.status, result.reason) == ("stopped", "max_execution_time")


@pytest.mark.parametrize("refused", [False, True])
def test_the_text_protocol_by_option_and_after_a_refusal(chat_server, refused):
    invented = "\n<tool_response>99</tool_response>\nIt is 99."
    script = [WRITTEN_CALL % "apple" + WRITTEN_CALL % "pear" + invented, '{"total": 16}']
    server = chat_server(*[error(400, "gemma does not support tools")] * refused, *script)
    model = server.model("vllm:gemma", tool_calling="auto" if refused else "text")
    result = Agent(model, [price], instructions="Be brief.", output_type=Bill).run("How much?")
    assert (result.output, [seen for _, seen in result.steps]) == (Bill(total=16), [10, 6])
    assert server.requests[-1].keys() == {"model", "messages"}
    system, _, calls, results = server.requests[-1]["messages"]
    assert "Be brief." in system["content"] and price.description in system["content"]
    assert calls["content"] == WRITTEN_CALL % "apple" + "\n" + WRITTEN_CALL % "pear"
    assert results["content"].split()[1::3] == ["10", "6"]


def test_the_text_protocol_stops_a_model_that_only_repeats_itself(chat_server):
    server = chat_server(WRITTEN_CALL % "apple", repeat=True)
    result = Agent(server.model(tool_calling="text"), [price]).run("How much?")
    assert (result.status, result.reason) == ("stopped", "loop")
    assert server.requests[-1]["messages"][-1]["content"].endswith("Use no tool now.")


@pytest.mark.parametrize(
    ("name", "wire", "tools", "enforced"),
    [
        ("xai:m", "responses", [price], True),
        ("vllm:m", "chat", [], True),
        ("vllm:m", "chat", [price], False),
        ("deepseek:m", "chat", [], False),
    ],
)
def test_a_schema_is_enforced_only_where_that_is_safe(chat_server, name, wire, tools, enforced):
    server = chat_server('{"total": 16}', kind=SERVERS[wire])
    result = Agent(server.model(name, wire=wire), tools, output_type=Bill).run("How much?")
    assert (result.output, b"json_schema" in server.bodies[0]) == (Bill(total=16), enforced)


def test_react_sends_neither_tools_nor_stop(chat_server):
    action = "Action: 查价\nAction Input: pear\nObservation: 99\nFinal Answer: 99"
    server = chat_server(action, "Final Answer: 6")
    prompt = PromptTemplate.from_template("{tools} {tool_names} {input} {agent_scratchpad}")
    agent = create_react_agent(server.model(), [price], prompt)
    assert AgentExecutor(agent=agent, tools=[price]).invoke({"input": "Pears?"})["output"] == "6"
    assert server.requests[1].keys() == {"model", "messages"} and b"99" not in server.bodies[1]


def test_a_tool_that_is_renamed_after_a_run_is_offered_anew(chat_server):
    server, echo = chat_server("Hi.", repeat=True), Tool("echo", str.strip, "Echo.")
    Agent(server.model(), [echo]).run("Hi")
    echo.name, echo.description = "repeat", "Repeat."
    Agent(server.model(), [echo]).run("Hi")
    offered = [request["tools"][0]["function"] for request in server.requests]
    assert [(each["name"], each["description"]) for each in offered] == [
        ("echo", "Echo."),
        ("repeat", "Repeat."),
    ]


@pytest.mark.parametrize("wire", SERVERS)
@pytest.mark.parametrize("streamed", [False, True])
def test_an_empty_reply_counts_though_the_run_then_fails(chat_server, wire, streamed):
    server = chat_server("", error(401, "The key has expired."), kind=SERVERS[wire])
    agent = Agent(server.model(wire=wire, price=(1e4, 0)))
    with pytest.raises(ModelError, match="expired"):
        list(agent.stream("Hi", run_id="r")) if streamed else agent.run("Hi", run_id="r")
    usage = agent.store.run("r").usage
    assert (usage.total_tokens, usage.cost, usage.estimated) == (110, 1, False)


@pytest.mark.parametrize("reason", ["network_error", "content_filter"])
def test_a_failed_try_counts_at_the_price_of_its_own_model(chat_server, run, reason):
    first = chat_server({"content": "", "finish_reason": reason}).model(price=(1e4, 0))
    spare = chat_server("Hello.").model(price=(2e4, 0))
    usage = run(Agent(first, fallbacks=[spare]), "Hi").usage
    assert (usage.total_tokens, usage.cost) == (220, 3)


@pytest.mark.parametrize(
    "delta", [{"content": "word "}, {"tool_calls": [{"function": {"arguments": "word "}}]}]
)
def test_a_stream_that_breaks_off_is_estimated(chat_server, delta):
    agent = Agent(chat_server(sse([chunk(delta)] * 500, cut=True), "Hello.").model())
    list(agent.stream("Hi", run_id="r"))
    usage = agent.store.run("r").usage
    assert usage.estimated and 500 < usage.output_tokens < 1000


def test_a_stream_that_is_abandoned_is_estimated(chat_server):
    agent = Agent(chat_server("word " * 500).model())
    stream = agent.stream("Hi", run_id="r")
    tokens = (event for event in stream if isinstance(event, events.Token))
    assert all(next(tokens) for _ in range(300))
    stream.close()
    assert agent.store.run("r").usage.output_tokens >= 300


@pytest.mark.parametrize("reply", ["", {"content": "It is", "finish_reason": "network_error"}])
def test_retries_pass_a_budget_by_one_reply_at_most(chat_server, run, reply):
    server = chat_server(reply, repeat=True)
    agent = Agent(server.model(), fallbacks=[server.model()], max_total_tokens=100)
    assert run(agent, "Hi", run_id="r").reason == "max_total_tokens"
    assert (len(server.requests), agent.store.run("r").usage.total_tokens) == (1, 110)


@pytest.mark.parametrize("wire", SERVERS)
def test_a_reply_has_the_name_that_its_provider_gave_the_model(chat_server, wire):
    agent = Agent(chat_server("Hello.", repeat=True, kind=SERVERS[wire]).model("xai:a", wire=wire))
    for log in agent.stream("Hi"), agent.store.events(agent.run("Hi").run_id):
        (replied,) = (event for event in log if isinstance(event, events.Replied))
        assert (replied.model, replied.reported_model) == ("xai:a", "m")


@pytest.mark.parametrize(("name", "caches"), [("deepseek:m", True), ("ollama:m", False)])
def test_a_cut_result_leaves_the_tools_alone_where_there_is_a_cache(chat_server, name, caches):
    server = chat_server(call("read", text="a"), call("read_result", result=0), "Done.")
    read = Tool("read", lambda text: "word " * 5000, "Read.")
    assert "word" in Agent(server.model(name), [read]).run("Go.").steps[1].observation
    assert [len(request["tools"]) for request in server.requests] == [1 + caches, 2, 2]
