"""What a reply holds besides its answer: commentary, reasoning, sources and a bill."""

import pytest
from support.chat_server import USAGE, Raw, call, chunk, sse
from support.strict_servers import SERVERS, MessagesServer, ResponsesServer

from gofer import Agent, UsageError, calculator, events

PAGE = {"url": "https://example.com/tides", "title": "Tides"}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def said(text, phase="final_answer", annotations=()):
    part = {"type": "output_text", "text": text, "annotations": annotations}
    return {"type": "message", "role": "assistant", "phase": phase, "content": [part]}


def response(*items):
    def reply(request):
        whole = {"status": "completed", "output": items, "usage": {"input_tokens": 1}}
        stream = []
        for item in items:
            stream.append({"type": "response.output_item.added", "item": item})
            for part in item.get("content", ()):
                stream.append({"type": "response.output_text.delta", "delta": part["text"]})
            stream.append({"type": "response.output_item.done", "item": item})
        stream.append({"type": "response.completed", "response": whole})
        return sse(stream) if request.get("stream") else Raw(whole)

    return reply


def completion(message, **more):
    def reply(request):
        if request.get("stream"):
            return sse([chunk(message) | more, chunk({}, "stop") | more, "[DONE]"])
        return Raw({"choices": [{"message": message, "finish_reason": "stop"}], **more})

    return reply


def claude(*blocks, stop="end_turn", searches=0):
    def reply(request):
        usage = {"output_tokens": 10, "server_tool_use": {"web_search_requests": searches}}
        if not request.get("stream"):
            return Raw({"content": blocks, "stop_reason": stop, "usage": usage})
        stream = [{"type": "message_start", "message": {}}]
        for index, block in enumerate(blocks):
            start = {key: value for key, value in block.items() if key != "citations"}
            stream.append({"type": "content_block_start", "index": index, "content_block": start})
            for each in block.get("citations", ()):
                delta = {"type": "citations_delta", "citation": each}
                stream.append({"type": "content_block_delta", "index": index, "delta": delta})
        stream.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage})
        return sse([*stream, {"type": "message_stop"}])

    return reply


def test_commentary_is_no_part_of_the_answer(chat_server, ask):
    remark = said("I will check.", "commentary")
    server = chat_server(response(remark), response(remark, said("Yes.")), kind=ResponsesServer)
    reply = ask(server.model(wire="responses"), "Is it so?")
    assert (reply.content, reply.reasoning) == ("Yes.", "I will check.")


def test_commentary_beside_a_call_is_its_text(chat_server, ask):
    made = {"type": "function_call", "call_id": "c", "name": "calculator", "arguments": "{}"}
    server = chat_server(response(said("I will check.", "commentary"), made), kind=ResponsesServer)
    assert ask(server.model(wire="responses"), "Is it so?").content == "I will check."


NOTHING = {"name": "", "arguments": ""}


@pytest.mark.parametrize(
    "empty",
    [
        {"function_call": NOTHING},
        {"function_call": NOTHING | {"arguments": "{}"}},
        {"tool_calls": [{"function": NOTHING}]},
    ],
)
def test_a_call_with_nothing_in_it_is_no_call(chat_server, ask_either_way, empty):
    reply = ask_either_way(chat_server(completion({"content": "Yes.", **empty})).model(), "So?")
    assert (reply.content, reply.all_calls) == ("Yes.", [])


@pytest.mark.parametrize(
    "part",
    [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Seven sixes."}]},
        {"type": "thinking", "thinking": "Seven sixes."},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Seven sixes."}]},
    ],
)
def test_reasoning_as_a_part_of_the_content(chat_server, ask_either_way, part):
    server = chat_server(completion({"content": [part, {"type": "text", "text": "42"}]}))
    reply = ask_either_way(server.model(), "7 times 6?")
    assert (reply.content, reply.reasoning) == ("42", "Seven sixes.")


@pytest.mark.parametrize(
    ("provider", "bill", "cost"),
    [
        ("openrouter", {"cost": 0.02, "cost_details": {"upstream_inference_cost": 0.02}}, 0.02),
        ("openrouter", {"cost": 0}, 0),
        (
            "openrouter",
            {"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 20}},
            21,
        ),
        ("openrouter", {"cost": 1, "is_byok": True}, None),
        ("openai", {"cost": 7}, None),
    ],
)
def test_a_reply_costs_what_openrouter_charged(chat_server, ask_either_way, provider, bill, cost):
    model = chat_server({"content": "Hi.", "usage": USAGE | bill}).model(f"{provider}:unlisted")
    assert ask_either_way(model, "Hi").usage.cost == cost


@pytest.mark.parametrize(
    ("wire", "own"), [("responses", {"type": "web_search"}), ("messages", SEARCH)]
)
def test_a_providers_own_tool_goes_beside_the_agents(chat_server, wire, own):
    server = chat_server(call("calculator", expression="6*7"), "42", kind=SERVERS[wire])
    result = Agent(server.model(wire=wire, tools=[own]), [calculator]).run("6 times 7?")
    first, second = server.requests[1]["tools"][:2]
    assert (first, second["name"], result.steps[0].observation) == (own, "calculator", "42")
    with pytest.raises(UsageError, match="goes to the model"):
        Agent(server.model(), [own])
    with pytest.raises(UsageError, match="dicts in its provider's format"):
        server.model(wire=wire, tools=[calculator]).invoke("Hi")


@pytest.mark.parametrize(
    ("wire", "reply"),
    [
        ("responses", response(said("At six.", annotations=[{"type": "url_citation", **PAGE}]))),
        ("messages", claude({"type": "text", "text": "At six.", "citations": [PAGE]})),
        ("chat", completion({"content": "At six.", "annotations": [{"url_citation": PAGE}]})),
        ("chat", completion({"content": "At six."}, citations=[PAGE["url"]])),
        ("chat", completion({"content": "At six."}, web_search=[{"link": PAGE["url"]}])),
    ],
)
def test_citations_stay_on_the_reply_and_in_the_store(chat_server, tmp_path, wire, reply):
    server = chat_server(reply, repeat=True, kind=SERVERS[wire])
    agent = Agent(server.model(wire=wire), store=tmp_path / "runs.db")
    for log in agent.stream("When?"), agent.store.events(agent.run("When?").run_id):
        (replied,) = (event for event in log if isinstance(event, events.Replied))
        assert [each["url"] for each in replied.message.citations] == [PAGE["url"]]


SEARCHING = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
ANSWER = {"type": "text", "text": "At six."}


class Searching(MessagesServer):
    def check(self, request, headers):
        """A reply that was paused may come last."""
        more = [{"role": "user", "content": [ANSWER]}] * (request["messages"][-1]["role"] != "user")
        super().check(request | {"messages": request["messages"] + more}, headers)


def test_a_search_that_anthropic_pauses_goes_on_and_is_paid_for(chat_server, ask):
    script = [claude(SEARCHING, stop="pause_turn"), claude(FOUND, ANSWER, searches=1), "Welcome."]
    server = chat_server(*script, kind=Searching)
    model = server.model("anthropic:claude-sonnet-4-6", tools=[SEARCH])
    reply = ask(model, "When?")
    assert (reply.content, reply.usage.output_tokens) == ("At six.", 20)
    assert reply.usage.cost == pytest.approx(20 * 15e-6 + 0.01)
    model.invoke(["When?", reply, "Thanks."])
    sent = [request["messages"][1]["content"] for request in server.requests[1:]]
    assert sent == [[SEARCHING], [SEARCHING, FOUND, ANSWER]]


def test_a_search_that_never_ends_is_cut_off(chat_server):
    server = chat_server(claude(SEARCHING, stop="pause_turn"), repeat=True, kind=Searching)
    assert server.model().invoke("When?").cut_off and len(server.requests) == 6
