"""Requests that a server refuses for its own rules, and one that it cuts without a word."""

import json
import re

import pytest
from pydantic import BaseModel
from support.chat_server import call, error, sse
from support.strict_servers import SERVERS

from gofer import Agent, ContextOverflow, File, ModelError, ScriptedModel, Tool


def stock(item: str) -> int:
    """Count an item."""
    return len(item)


class Place(BaseModel):
    城市: str


def weather(地点: Place, 天数: int = 1) -> str:
    """查询天气。"""
    return f"{地点.城市} {天数}"


@pytest.mark.parametrize(
    ("name", "wire", "tries"), [("anthropic:m", "messages", 2), ("openai:m", "chat", 3)]
)
@pytest.mark.parametrize("streamed", [False, True])
def test_arguments_with_chinese_names_get_aliases(chat_server, name, wire, tries, streamed):
    def answer(request):
        tool = request["tools"][0]
        schema = tool.get("input_schema") or tool["function"]["parameters"]
        place, days = schema["properties"]
        [city] = schema["properties"][place]["properties"]
        if not (place + days + city).isascii():
            return error(400, "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'")
        assert schema["required"] == [place] and schema["properties"][days]["title"] == "天数"
        return (
            "晴" if request["messages"][1:] else call("weather", **{place: {city: "宁波"}, days: 3})
        )

    server = chat_server(answer, repeat=True, kind=SERVERS[wire])
    agent = Agent(server.model(name), [weather])
    list(agent.stream("天气？", run_id="r")) if streamed else agent.run("天气？", run_id="r")
    assert (agent.resume("r").steps[0].observation, len(server.requests)) == ("宁波 3", tries)


def refused_call(written):
    why = "Tool call validation failed: it did not match the schema"
    return error(400, why, code="tool_use_failed", failed_generation=written)


@pytest.mark.parametrize(
    ("written", "told"),
    [
        ('{"name": "stock", "arguments": {"part": "bolt", "n": 1}}', "Invalid arguments for stock"),
        ('{"name": "browse", "arguments": {}}', "did not match the schema"),
        ("", "did not match the schema"),
    ],
)
@pytest.mark.parametrize("in_stream", [False, True])
def test_the_model_is_told_of_a_call_that_groq_refuses(chat_server, run, written, told, in_stream):
    refusal = sse([refused_call(written).body]) if in_stream else refused_call(written)
    server = chat_server(refusal, call("stock", item="bolt"), "4")
    result = run(Agent(server.model(), [stock]), "Bolts?")
    assert (result.output, result.steps[-1].observation) == ("4", 4)
    assert told in server.requests[1]["messages"][-1]["content"]


def test_a_call_where_there_are_no_tools_is_asked_again(chat_server, ask):
    assert ask(chat_server(refused_call("{}"), "Hello.").model(), "Hi").content == "Hello."


def test_mistral_carries_on_with_anothers_calls_and_a_tools_picture(chat_server):
    def chart():
        """Draw a chart."""
        return File(b"\x89PNG a chart", "image/png")

    def mistral(request):
        messages = request["messages"]
        for id in (each["id"] for message in messages for each in message.get("tool_calls", ())):
            if not re.fullmatch(r"[a-zA-Z0-9]{9}", id):
                return error(400, f"Tool call id was {id} but must be a-z, A-Z, 0-9.")
        roles = " ".join(message["role"] for message in messages)
        if "tool user" in roles:
            return error(400, "Unexpected role 'user' after role 'tool'")
        return error(400, "Roles must alternate") if "user user" in roles else "It is flat."

    first = chat_server([call("chart"), call("chart")], error(401, "No key"))
    spare = chat_server(mistral, repeat=True)
    agent = Agent(first.model(), [chart], fallbacks=[spare.model()])
    assert agent.run("Sales?").output == "It is flat."
    assert spare.bodies[-1].count(b"data:image/png") == 2


METERS = [Tool(f"meter_{n}", lambda day: "0", f"Read meter {n}.") for n in range(300)]


@pytest.mark.parametrize("count", [126, 300])
def test_no_request_has_over_128_tools_however_small_they_are(count):
    names = [tool.name for tool in METERS[:count]]
    loads = [ScriptedModel.call("search_tools", query=" ".join(names[n::6])) for n in range(6)]
    model = ScriptedModel([loads, "Done."])
    Agent(model, METERS[:count]).run("Read them all.")
    assert [len(request.tools) for request in model.requests][1:] == [126]
    assert len(model.requests[0].tools) < 20


def test_too_many_tools_with_no_search_is_an_error_and_not_the_text_protocol(chat_server):
    refusal = error(400, "Invalid 'tools': array too long. The maximum is 128.", param="tools")
    with pytest.raises(ModelError, match="leave tool_search on"):
        Agent(chat_server(refusal, "Hello.").model(), METERS, tool_search=False).run("Hi")


def ollama(chat_server, reply, lists_models=True):
    """Keeps the newest messages that fit in 4,096 tokens, and replies to those."""

    def answer(request):
        kept = list(request["messages"])
        while len(json.dumps(kept)) > 4 * 4096 and kept[1:]:
            del kept[0]
        usage = {"prompt_tokens": min(len(json.dumps(kept)) // 4, 4096), "completion_tokens": 9}
        return {**reply(kept), "usage": usage}

    server = chat_server(answer, repeat=True)
    if lists_models:
        server.pages["/api/ps"] = {"models": [{"name": "qwen3:latest", "context_length": 4096}]}
    return server.model("ollama:qwen3")


def test_a_run_on_ollama_shrinks_to_the_window_that_it_reports(chat_server, run):
    pages = iter(range(6))

    def reply(kept):
        assert kept[0]["content"] == "Any pets?"
        number = next(pages, None)
        return {"content": "No."} if number is None else {"tool_calls": [call("page", n=number)]}

    def page(n: int) -> str:
        """Read a page."""
        return "Keep the yard tidy. " * 350

    model = ollama(chat_server, reply)
    assert run(Agent(model, [page]), "Any pets?").output == "No." and model.context_window == 4096


def test_a_request_that_ollama_has_cut_gets_no_reply(chat_server, ask):
    model = ollama(chat_server, lambda kept: {"content": "Hello."})
    assert ask(model, "word " * 2000).content == "Hello."
    with pytest.raises(ContextOverflow, match=r"4,096 tokens.*OLLAMA_CONTEXT_LENGTH"):
        ask(model, "word " * 8000)


def test_an_ollama_that_keeps_its_window_to_itself_gets_a_warning(chat_server, send, caplog):
    model = ollama(chat_server, lambda kept: {"content": "Hello."}, lists_models=False)
    assert send(model, "word " * 2000).content == "Hello." and not caplog.text
    assert send(model, "word " * 8000).content == "Hello." and "only a part" in caplog.text


def test_the_rest_of_a_long_description_goes_in_the_schema(chat_server):
    def answer(request):
        function = request["tools"][0]["function"]
        if len(function["description"]) > 1024:
            return error(400, "Invalid 'tools[0].function.description': string too long.")
        return function["description"] + function["parameters"]["description"]

    text = "word " * 300 + "end."
    agent = Agent(chat_server(answer, repeat=True).model(), [Tool("long", len, text)])
    assert agent.run("Repeat it.").output == text


@pytest.mark.parametrize("why", ["sensitive_words_detected", "input new_sensitive (1026)"])
def test_a_filter_that_answers_500_is_not_retried_and_spoils_no_later_turn(chat_server, why):
    server = chat_server(lambda r: error(500, why) if "taboo" in str(r) else "Hi.", repeat=True)
    agent = Agent(server.model())
    with pytest.raises(ModelError, match="sensitive"):
        agent.run("A taboo.", conversation="c")
    assert len(server.requests) == 1
    assert agent.run("Hello.", conversation="c").output == "Hi."
