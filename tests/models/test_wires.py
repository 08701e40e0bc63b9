"""Each wire format, against a stand-in that holds it to the official SDK's types."""

import json
from functools import partial

import pytest
from support.chat_server import Raw, call, sse
from support.strict_servers import SERVERS, conforms, unmarked

from gofer import AIMessage, HumanMessage, ModelError, SystemMessage, Tool, ToolMessage, Usage, tool
from gofer.core.errors import ContextOverflow


@tool
def price(fruit: str, kilos: float = 1) -> float:
    """查询水果的价格。"""
    return 10 * kilos


@tool
def now() -> str:
    """Tell the time."""
    return "noon"


@pytest.fixture
def serve(chat_server):
    def start(wire, *replies, **options):
        server = chat_server(*replies, kind=SERVERS[wire])
        return server, server.model(wire=wire, **options).bind_tools([price, now])

    return start


@pytest.fixture(params=SERVERS)
def each(request, serve):
    return partial(serve, request.param)


def results(reply, text="10"):
    return [ToolMessage(text, made["id"]) for made in reply.all_calls]


def test_the_type_check_can_fail():
    from openai.types.chat import ChatCompletionMessageParam as Param

    assert conforms({"role": "tool", "content": "", "tool_call_id": "a"}, Param)
    assert not conforms({"role": "tool", "content": ""}, Param)
    assert not conforms({"role": "user", "content": "", "colour": "red"}, Param)
    assert not conforms({"role": "user", "content": [{"type": "text", "text": 1}]}, Param)


def test_calls_and_results_make_a_round_trip(each, ask):
    calls = [call("price", fruit="苹果", kilos=2.5), call("now")]
    server, model = each({"content": "Let me look.", "tool_calls": calls}, "二十五元 🍎")
    history = [SystemMessage("Be brief."), HumanMessage("多少钱？")]
    reply = ask(model, history)
    assert reply.content == "Let me look."
    assert [(c["id"], c["name"], c["args"]) for c in reply.tool_calls] == [
        (calls[0]["id"], "price", {"fruit": "苹果", "kilos": 2.5}),
        (calls[1]["id"], "now", {}),
    ]
    answer = ask(model, [*history, reply, *results(reply), HumanMessage("Go on.")])
    assert (answer.content, answer.usage.total_tokens) == ("二十五元 🍎", 110)
    for text in ("Be brief.", "Let me look.", "苹果", "查询水果的价格。", "Go on."):
        assert text.encode() in server.bodies[1]


@pytest.mark.parametrize(
    ("wire", "fields"),
    [
        ("chat", {"messages"}),
        ("responses", {"input", "store"}),
        ("messages", {"messages", "max_tokens", "cache_control"}),
    ],
)
def test_nothing_is_sent_that_was_not_set(serve, wire, fields):
    server, model = serve(wire, "Hello.", temperature=None)
    model.invoke("Hi")
    assert server.requests[0].keys() == {"model", "tools", *fields}


@pytest.mark.parametrize(
    ("wire", "expected"),
    [
        ("chat", {"max_tokens": 9, "stop": ["END"], "reasoning_effort": "low"}),
        ("responses", {"max_output_tokens": 9, "reasoning": {"effort": "low"}}),
        (
            "messages",
            {"max_tokens": 9, "stop_sequences": ["END"], "output_config": {"effort": "low"}},
        ),
    ],
)
def test_parameters_take_each_formats_names(serve, wire, expected):
    server, model = serve(wire, "One END two", max_tokens=9, reasoning_effort="low")
    assert model.bind(stop=["END"], parallel_tool_calls=False).invoke("Hi").content == "One "
    assert expected.items() <= server.requests[0].items()


@pytest.mark.parametrize("choice", ["none", "required", "price"])
def test_tool_choice(each, choice):
    server, model = each("Fine.")
    model.bind_tools([price], tool_choice=choice).invoke("Hi")
    sent = json.dumps(server.requests[0]["tool_choice"]).replace("any", "required")
    assert choice in sent


def test_a_history_from_elsewhere_is_accepted(each):
    server, model = each("Fine.")
    made = AIMessage(
        " ",
        tool_calls=[{"name": "查 价", "args": {}, "id": "functions.price:0"}],
        invalid_tool_calls=[{"name": "", "args": "{", "id": "functions.price.0", "error": "No."}],
    )
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    question = HumanMessage([{"type": "text", "text": "Half a pair: \ud83d"}, picture])
    history = [question, AIMessage(""), "Well?", made, *results(made, ""), SystemMessage("Stop.")]
    assert model.invoke(history).content == "Fine."
    assert b"AAAA" in server.bodies[0]


def test_illegal_tool_names_go_out_legal_and_come_back_whole(each, ask_either_way):
    names = ["a b", "a.b", "a_b", "查询价格", "查询库存", "9lives", "x" * 70, "x" * 71]

    def call_all(request):
        return [call(t.get("function", t)["name"], text="x") for t in request["tools"]]

    server, model = each(call_all, "Done.", "Again.")
    tools = [Tool(name=name, func=str, description="Echo.") for name in names]
    reply = ask_either_way(model.bind_tools(tools), "Hi")
    assert [made["name"] for made in reply.tool_calls] == names
    ask_either_way(model.bind_tools(tools[::-1]), ["Hi", reply, *results(reply)])
    assert unmarked(server.requests[1]["tools"]) == unmarked(server.requests[0]["tools"])[::-1]

    alias = call_all(server.requests[0])[0]["function"]["name"]
    model.bind_tools([tools[0], Tool(name=alias, func=str, description="Echo.")]).invoke("Hi")
    assert len({made["function"]["name"] for made in call_all(server.requests[2])}) == 2


def test_a_reply_that_ran_out_of_tokens_runs_no_call(each, ask_either_way):
    _, model = each({"tool_calls": [call("now")], "finish_reason": "length"})
    reply = ask_either_way(model, "Hi")
    assert reply.cut_off and reply.invalid_tool_calls and not reply.tool_calls


@pytest.mark.parametrize("wire", ["responses", "messages"])
def test_usage_is_split_the_same_way(serve, wire, ask_either_way):
    _, model = serve(wire, "Hello.")
    assert ask_either_way(model, "Hi").usage == Usage(100, 10, 60, 30, 4)


@pytest.mark.parametrize("wire", ["responses", "messages"])
def test_sealed_reasoning_returns_only_to_its_maker(serve, wire, ask_either_way):
    server, model = serve(
        wire, {"reasoning_content": "Hmm, well.", "tool_calls": [call("now")]}, "A"
    )
    reply = ask_either_way(model, "Hi")
    assert reply.reasoning == "Hmm, well."
    history = ["Hi", reply, *results(reply)]
    model.invoke(history)
    assert len(server.requests) == 2 and b"sealed" in server.bodies[1]
    for other_wire in SERVERS:
        other, stranger = serve(other_wire, "B")
        stranger.invoke(history)
        assert b"sealed" not in other.bodies[0] and b"Hmm" not in other.bodies[0]


def test_responses_gets_each_messages_phase_back(serve):
    server, model = serve("responses", "One.", "Two.")
    model.invoke(["Hi", model.invoke("Hi"), "More."])
    assert server.requests[1]["input"][1]["phase"] == "final_answer"


def test_responses_gets_a_repaired_call_back_with_its_reasoning(serve):
    sloppy = call("price") | {
        "function": {"name": "functions.price", "arguments": "{'fruit': 'fig'}"}
    }
    server, model = serve("responses", {"reasoning_content": "Hmm.", "tool_calls": [sloppy]}, "A")
    reply = model.invoke("Hi")
    model.invoke(["Hi", reply, *results(reply)])
    _, reasoning, made, _ = server.requests[1]["input"]
    assert (reasoning["type"], made["arguments"]) == ("reasoning", '{"fruit": "fig"}')


def test_responses_keeps_the_reasoning_of_a_call_whose_id_was_replaced(serve):
    twins = [call("now") | {"id": "same"}] * 2
    server, model = serve("responses", {"reasoning_content": "Hmm.", "tool_calls": twins}, "A")
    reply = model.invoke("Hi")
    model.invoke(["Hi", reply, *results(reply)])
    assert server.requests[1]["input"][1]["type"] == "reasoning"


def test_reasoning_with_nothing_after_it_breaks_no_history(each):
    _, model = each(*[{"reasoning_content": "Hmm."}] * 2, "Hello.")
    assert model.invoke(["Hi", model.invoke("Hi"), "Well?"]).content == "Hello."


def test_signed_thinking_may_be_dropped_once_the_history_has_changed(serve, ask_either_way):
    server, model = serve(
        "messages", {"reasoning_content": "Hmm.", "tool_calls": [call("now")]}, *"AB"
    )
    reply = model.invoke("A long question")
    shrunk = ["A short one", reply, *results(reply)]
    assert [ask_either_way(model, shrunk).content for _ in "AB"] == ["A", "B"]
    assert ["thinking" in request for request in server.requests] == [False, False, True, True]


def test_anthropics_other_reasons_to_stop(serve, ask_either_way):
    full = {"content": "So", "finish_reason": "model_context_window_exceeded"}
    _, model = serve("messages", full, {"finish_reason": "refusal"})
    with pytest.raises(ContextOverflow):
        ask_either_way(model, "Hi")
    with pytest.raises(ModelError, match="refused"):
        ask_either_way(model, "Hi")


@pytest.mark.parametrize(
    ("wire", "event"),
    [
        ("messages", {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}),
        ("messages", {"type": "message_start", "message": {}}),
        ("responses", {"type": "error", "code": "server_error", "message": "Busy"}),
        ("responses", {"type": "response.failed", "response": {"error": {"message": "Busy"}}}),
        ("responses", {"type": "response.created", "response": {}}),
    ],
)
def test_a_stream_that_fails_or_never_closes_is_retried(serve, wire, event):
    _, model = serve(wire, sse([event]), "Hello.")
    assert "".join(chunk.content for chunk in model.stream("Hi")) == "Hello."


@pytest.mark.parametrize("body", [b"", b"[]", b"{}", b"<html>", b"[" * 100_000], ids=len)
def test_a_body_of_the_wrong_shape_is_retried(each, body):
    _, model = each(Raw([body]), "Hello.")
    assert model.invoke("Hi").content == "Hello."
