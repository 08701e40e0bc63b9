"""Which errors are waited out, which shrink the request, and which stop at once."""

import time
from email.utils import formatdate

import pytest
from support.chat_server import KEY, Raw, chunk, error, sse
from support.strict_servers import SERVERS

from gofer import Agent, ContextOverflow, ModelError, Tool

TOOLS = [Tool(name="add", func=str, description="Add.")]
TEXT = {"type": "text", "text": "The total is 12"}
MESSAGE = {"type": "message", "content": [TEXT]}
GOOGLE = {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Check your billing details."}

PASSING = {
    "rate limit": lambda: error(429, "Slow down", code="rate_limit_exceeded"),
    "server error": lambda: error(500, "Oops"),
    "error that names tools": lambda: error(500, "Unknown error in tool call"),
    "overloaded": lambda: error(529, "Overloaded", type="overloaded_error"),
    "gateway page": lambda: Raw([b"<html>Bad gateway</html>"], 502),
    "qwen's throttle": lambda: error(
        429, "See https://example.com/error-code#token-limit", code="insufficient_quota"
    ),
    "told to retry": lambda: error(400, "Hiccup", {"x-should-retry": "true"}),
    "error in a 200": lambda: error(200, "Upstream overloaded", code=502),
    "error in a stream": lambda: sse([chunk({"role": "assistant"}), {"error": "Overloaded"}]),
    "cut body": lambda: Raw([b'{"choices": ['], cut=True),
    "cut stream": lambda: sse([chunk({"role": "assistant"})], cut=True),
    "unclosed stream": lambda: sse([chunk({"role": "assistant"})]),
    "no choices": lambda: Raw({"choices": []}),
    "empty reply": lambda: "",
    "no capacity": lambda: {"finish_reason": "insufficient_system_resource"},
}
FINAL = [
    error(401, "Incorrect API key provided"),
    error(402, "Insufficient Balance"),
    error(404, "The model does not exist"),
    error(400, "Your account is overdue", code="Arrearage"),
    error(400, "Invalid schema for function 'add': 'object' is not allowed here"),
    error(400, "Unsupported parameter: 'stop' is not supported", param="stop"),
    error(429, "You exceeded your current quota", type="insufficient_quota"),
    error(429, "Spent", details={"error_code": "enforced_spend_limit_reached"}),
    error(429, "Used up", details=[{"violations": [{"quotaId": "RequestsPerDayPerModel"}]}]),
    error(429, "Come back tomorrow", {"Retry-After": "86400"}),
    error(500, "Broken for good", {"x-should-retry": "false"}),
    error(429, "余额不足或无可用资源包", code="1113"),
    error(429, "Your account is suspended", type="exceeded_current_quota_error"),
    error(429, "已达到 5 小时的使用上限", code="1308"),
    error(400, "max_tokens exceeds the limit of 8192"),
    error(200, "Bad key", code=401),
    error(200, "Pay first", type="billing_error"),
]
TOO_LONG = [
    error(400, "Too much", code="context_length_exceeded"),
    error(400, "This model's maximum context length is 4096 tokens."),
    error(400, "Your input exceeds the context window of this model."),
    error(400, "prompt is too long: 300000 tokens > 200000 maximum"),
    error(400, "input length and `max_tokens` exceed context limit: 1 + 2 > 2"),
    error(400, "Range of input length should be [1, 30720]", code="InvalidParameter"),
    error(400, "The input token count exceeds the maximum number of tokens allowed"),
    error(400, "This model's maximum prompt length is 131072"),
    error(400, "Too much", type="exceed_context_size_error"),
    error(500, "the input is longer than the context length"),
    error(200, "maximum context length is 8 tokens"),
    Raw({"object": "error", "message": "maximum context length is 8 tokens"}, 400),
    error(400, "Invalid request: Your request exceeded model token limit: 8 (requested: 9)"),
    error(400, "Prompt exceeds max length"),
    error(400, "Prompt 超长"),
    error(400, "Reworded", code="1261"),
    error(400, "Total tokens of image and text exceed max message tokens."),
    error(400, "Input length 9 exceeds the maximum allowed input length of 8 tokens."),
    error(400, "The input (9 tokens) is longer than the model's context length (8 tokens)."),
    error(400, "Please reduce the length of the messages or completion."),
    error(400, "Provider returned error", metadata={"raw": "prompt is too long"}),
    error(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 8, Requested 9."),
    Raw({"code": 20015, "message": "prompt_tokens (9) must be less than max_seq_len (8)."}, 400),
    Raw({"error": "The number of tokens to keep is greater than the context length."}, 400),
    Raw({"error": "Trying to keep the first 9 tokens when context the overflows."}, 400),
    Raw({"base_resp": {"status_code": 2013, "status_msg": "context window exceeds limit"}}),
    {"content": "The total is 12", "finish_reason": "model_context_window_exceeded"},
    Raw([b"Request Entity Too Large"], 413),
]


@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
def test_a_passing_fault_is_retried(chat_server, ask, fault):
    server = chat_server(fault(), "Hello.")
    assert ask(server.model().bind_tools(TOOLS), "Hi").content == "Hello."
    assert server.bodies[0] == server.bodies[1]


@pytest.mark.parametrize("fault", FINAL, ids=lambda fault: fault.body["error"]["message"])
def test_a_final_fault_stops_at_once_in_the_providers_words(chat_server, fault):
    server = chat_server(fault, "Hello.")
    with pytest.raises(ModelError, match=fault.body["error"]["message"]):
        server.model().bind_tools(TOOLS).invoke("Hi")
    assert len(server.requests) == 1


@pytest.mark.parametrize("fault", TOO_LONG)
def test_a_full_context_is_told_apart(chat_server, fault):
    with pytest.raises(ContextOverflow):
        chat_server(fault).model().invoke("Hi")


@pytest.mark.parametrize(
    ("headers", "details", "least", "most"),
    [
        ({"Retry-After": "7"}, [], 7, 7),
        ({"Retry-After": "7", "retry-after-ms": "6500"}, [], 6.5, 6.5),
        ({"Retry-After": "in a minute"}, [], 30, 60),
        ({"Retry-After": "soon"}, [], 0, 1),
        ({}, [{"retryDelay": "22s"}], 22, 22),
    ],
)
def test_the_wait_that_a_server_asks_for(chat_server, monkeypatch, headers, details, least, most):
    if "in a minute" in headers.values():
        headers = {"Retry-After": formatdate(time.time() + 60, usegmt=True)}
    fault = Raw({"error": GOOGLE | {"details": details}}, 429, headers)
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    chat_server(fault, "Hello.").model().invoke("Hi")
    assert least <= sum(waits) <= most


def test_waits_grow_and_retries_run_out(chat_server, monkeypatch):
    monkeypatch.setattr("gofer.models.backoff.FIRST_WAIT", 1)
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    server = chat_server(error(503, "Still down"), repeat=True)
    with pytest.raises(ModelError, match="openai:m: HTTP 503: Still down"):
        server.model(max_retries=3).invoke("Hi")
    assert len(server.requests) == 4
    assert [0.74 < wait / 2**n <= 1 for n, wait in enumerate(waits)] == [True] * 3


@pytest.mark.parametrize("reason", ["network_error", "abort", "a reason yet to be invented"])
def test_a_reply_that_broke_off_is_not_the_answer(chat_server, reason):
    half = {"content": "The total is 12", "finish_reason": reason}
    agent = Agent(chat_server(half, "12,500.", half, "12,500.").model())
    assert agent.run("Total?").output == list(agent.stream("Total?"))[-1].output == "12,500."


@pytest.mark.parametrize(
    ("wire", "body"),
    [
        ("messages", {"content": [TEXT], "stop_reason": "schema_enforcement_failed"}),
        ("responses", {"output": [MESSAGE], "status": "cancelled"}),
    ],
)
def test_nor_is_it_in_the_other_formats(chat_server, wire, body):
    server = chat_server(Raw(body), kind=SERVERS[wire])
    with pytest.raises(ModelError, match="broke off"):
        server.model(wire=wire, max_retries=0).invoke("Hi")


@pytest.mark.parametrize(
    ("reason", "cut_off"), [("sensitive", True), ("eos", False), ("STOP", False)]
)
def test_other_servers_words_for_the_end(chat_server, ask_either_way, reason, cut_off):
    model = chat_server({"content": "Twelve", "finish_reason": reason}).model()
    assert ask_either_way(model, "Hi").cut_off == cut_off


def test_the_cause_behind_openrouters_error_is_shown(chat_server):
    fault = error(400, "Provider returned error", metadata={"raw": '{"error": "Region blocked"}'})
    with pytest.raises(ModelError, match=r"Provider returned error: .*Region blocked"):
        chat_server(fault).model().invoke("Hi")


def test_minimaxs_errors_come_inside_a_200(chat_server):
    body = {"choices": None, "base_resp": {"status_code": 1004, "status_msg": "login fail"}}
    with pytest.raises(ModelError, match="login fail"):
        chat_server(Raw(body), "Hello.").model().invoke("Hi")


def test_an_empty_reply_is_paid_for(chat_server):
    assert chat_server("", "Hello.").model().invoke("Hi").usage.input_tokens == 200


def test_a_model_that_stays_empty_gives_way_to_its_fallback(chat_server):
    model = chat_server("", repeat=True).model().with_fallbacks([chat_server("Hello.").model()])
    reply = model.invoke("Hi")
    assert (reply.content, reply.usage.input_tokens) == ("Hello.", 300)


def test_a_gateways_own_shape_of_error_keeps_its_words(chat_server):
    with pytest.raises(ModelError, match="余额不足"):
        chat_server(Raw({"code": 1113, "msg": "余额不足"})).model().invoke("Hi")


def test_a_fallback_is_asked_without_waiting_and_with_its_own_parameters(chat_server, send):
    first, second = chat_server(error(429, "Busy", {"Retry-After": "100"})), chat_server("Hello.")
    spare = second.model(api_key="another-key", top_p=0.5).bind(seed=1)
    assert send(first.model(temperature=0).with_fallbacks([spare]), "Hi").content == "Hello."
    assert second.requests[0].keys() == {"model", "messages", "top_p", "seed"}
    assert second.headers[0]["Authorization"] == "Bearer another-key"


def test_the_first_model_is_asked_again_if_its_fallback_is_dead(chat_server):
    first, second = chat_server(error(500, "Oops"), "Hello."), chat_server(error(401, "Bad key"))
    assert first.model().with_fallbacks([second.model()]).invoke("Hi").content == "Hello."


def test_when_all_fail_each_is_heard(chat_server):
    model = chat_server(error(402, "No balance")).model().with_fallbacks(["deepseek:chat"])
    with pytest.raises(ModelError, match=r"No balance\n.*DEEPSEEK_API_KEY"):
        model.invoke("Hi")


@pytest.mark.parametrize("status", [200, 401, 500])
def test_an_error_is_one_safe_line_without_the_key(chat_server, send, status):
    words = f"Bad key {KEY} and gateway-token\n\x1b[2J" + f"{KEY} " * 9000
    server = chat_server(error(status, words), repeat=True)
    model = server.model(headers={"X-Gateway": "Token gateway-token"})
    with pytest.raises(ModelError, match=r"Bad key \[key\] and \[key\] ") as caught:
        send(model, "Hi")
    message = str(caught.value)
    assert message.isprintable() and len(message) < 800
    assert "sk-" not in f"{caught.value!r} {model!r} {vars(model)}"
    assert KEY not in str(caught.value.__context__) and not caught.value.__cause__


def test_a_key_echoed_as_the_reply_is_hidden(chat_server):
    assert chat_server(f"{KEY} has expired.").model().invoke("Hi").content == "[key] has expired."
