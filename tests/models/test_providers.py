"""Settings, presets, and what particular servers need."""

import pytest
from pydantic import SecretStr
from support.chat_server import KEY, ChatServer, call, chunk, error, require, sse
from support.strict_servers import MessagesServer, ResponsesServer

from gofer import AIMessage, ChatOpenAI, HostedModel, ModelError, ToolMessage, Usage, tool
from gofer.model import as_model

PREFIXES = {
    "openai": "OPENAI",
    "anthropic": "ANTHROPIC",
    "deepseek": "DEEPSEEK",
    "qwen": "DASHSCOPE",
    "gemini": "GEMINI",
    "xai": "XAI",
    "glm": "ZHIPUAI",
    "kimi": "MOONSHOT",
    "doubao": "ARK",
    "minimax": "MINIMAX",
    "siliconflow": "SILICONFLOW",
    "openrouter": "OPENROUTER",
    "azure": "AZURE_OPENAI",
}
THOUGHT = "<think>\nLook it up.\n</think>\n\nOne moment."
USE_RESPONSES = (
    "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions. "
    "Please use /v1/responses instead."
)
FOREIGN = AIMessage(tool_calls=[{"name": "now", "args": {}, "id": "foreign"}])


@tool
def now() -> str:
    """Tell the time."""
    return "noon"


def answered(*replies):
    history = ["Hi"]
    for reply in replies:
        history += [reply, *(ToolMessage("noon", made["id"]) for made in reply.tool_calls)]
    return history


@pytest.mark.parametrize(("provider", "prefix"), PREFIXES.items())
def test_a_preset_needs_its_own_key_and_takes_no_other(chat_server, monkeypatch, provider, prefix):
    server = chat_server("Hello.", kind=MessagesServer if provider == "anthropic" else ChatServer)
    monkeypatch.setenv(f"{prefix}_BASE_URL", server.url)
    for other in set(PREFIXES.values()) - {prefix}:
        monkeypatch.setenv(f"{other}_API_KEY", "the-wrong-key")
    model = as_model(f"{provider}:some/model:7b")
    with pytest.raises(ModelError, match=f"{prefix}_API_KEY"):
        model.invoke("Hi")
    monkeypatch.setenv(f"{prefix}_API_KEY", f" {KEY}\r\n")
    assert model.invoke("Hi").content == "Hello."
    assert server.requests[0]["model"] == "some/model:7b"
    assert {KEY, f"Bearer {KEY}"} & set(server.headers[0].values())


@pytest.mark.parametrize("provider", ["ollama", "lmstudio", "vllm", "llamacpp"])
def test_ones_own_server_needs_no_key(chat_server, monkeypatch, provider):
    server = chat_server("Hello.")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    HostedModel(f"{provider}:m", base_url=server.url).invoke("Hi")
    assert "Authorization" not in server.headers[0]


@pytest.mark.parametrize("variable", ["OPENAI_BASE_URL", "OPENAI_API_BASE"])
@pytest.mark.parametrize("ending", ["", "/", "/chat/completions", "?api-version=1"])
def test_openais_variables(chat_server, monkeypatch, variable, ending):
    server = chat_server("Hello.", repeat=True)
    monkeypatch.setenv(variable, server.url + ending)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert ChatOpenAI().invoke("Hi").content == as_model("openai:m").invoke("Hi").content


@pytest.mark.parametrize(
    ("base_url", "name", "url"),
    [
        (None, "openai:m", "https://api.openai.com/v1/responses"),
        (
            "https://api.deepseek.com/v1",
            "deepseek:m",
            "https://api.deepseek.com/v1/chat/completions",
        ),
        (
            "https://api.openai.com.example",
            "openai:m",
            "https://api.openai.com.example/chat/completions",
        ),
    ],
)
def test_the_host_decides_the_format_and_the_price(base_url, name, url):
    model = ChatOpenAI(model="m", base_url=base_url)
    assert (model.name, model.endpoint.route(model.endpoint.wire).url) == (name, url)


@pytest.mark.parametrize(
    ("base_url", "provider"),
    [
        ("https://open.bigmodel.cn/api/paas/v4/", "glm"),
        ("https://api.z.ai/api/coding/paas/v4", "glm"),
        ("https://API.moonshot.cn:443/v1", "kimi"),
        ("https://api.moonshot.ai/v1", "kimi"),
        ("https://ark.cn-beijing.volces.com/api/v3", "doubao"),
        ("https://api.minimax.io/v1", "minimax"),
        ("https://api.siliconflow.cn/v1", "siliconflow"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("https://shop.openai.azure.com/openai/v1/", "azure"),
        ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "qwen"),
        ("http://127.0.0.1:1234/v1", "lmstudio"),
        ("http://localhost:11434/v1", "ollama"),
        ("http://localhost:8000/v1", "openai"),
        ("https://api.moonshot.cn.example/v1", "openai"),
        ("https://dashscope.bucket.aliyuncs.com/v1", "openai"),
    ],
)
def test_a_provider_is_recognised_by_its_address(base_url, provider):
    assert ChatOpenAI("m", base_url=base_url).name == f"{provider}:m"


@pytest.mark.parametrize(
    ("given", "wire", "path"),
    [
        ("/", "chat", "/openai/v1/chat/completions"),
        ("/openai/v1/", "responses", "/openai/v1/responses"),
        ("/openai/deployments/d?v=1", "chat", "/openai/deployments/d/chat/completions?v=1"),
        ("/openai/deployments/d/chat/completions?v=1", "responses", "/openai/responses?v=1"),
    ],
)
def test_azures_addresses(monkeypatch, given, wire, path):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"https://shop.openai.azure.com{given}")
    endpoint = HostedModel("azure:d", wire=wire).endpoint
    assert endpoint.route(endpoint.wire).url == f"https://shop.openai.azure.com{path}"


def test_azure_takes_a_key_or_a_fresh_token(chat_server):
    server, tokens = chat_server("Hello.", repeat=True), iter(["eyJ.first", "eyJ.second"])
    server.model("azure:d").invoke("Hi")
    model = server.model("azure:d", api_key=lambda: next(tokens))
    model.invoke("Hi")
    model.invoke("Hi")
    assert [(each["api-key"], each["Authorization"]) for each in server.headers] == [
        (KEY, f"Bearer {KEY}"),
        (None, "Bearer eyJ.first"),
        (None, "Bearer eyJ.second"),
    ]


def test_a_known_host_gets_its_own_key_in_preference_to_openais(monkeypatch):
    endpoint = ChatOpenAI(base_url="https://api.deepseek.com").endpoint
    for variable in ("OPENAI_API_KEY", "DEEPSEEK_API_KEY"):
        monkeypatch.setenv(variable, variable.lower())
        assert endpoint.key() == variable.lower()


def test_classic_options(chat_server):
    server = chat_server("Hello.")
    model = ChatOpenAI(
        model_name="m",
        openai_api_base=server.url,
        openai_api_key=SecretStr(KEY),
        temperature=0,
        max_tokens=None,
        request_timeout=30,
        streaming=True,
        default_headers={"user-agent": "mine"},
        model_kwargs={"user": "ada"},
        extra_body={"enable_thinking": False},
    )
    assert model.bind_tools([now]) is not model
    assert model.invoke([("system", "Be brief."), ("user", "Hi")]).content == "Hello."
    assert server.requests[0] == {
        "model": "m",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}],
        "temperature": 0,
        "user": "ada",
        "enable_thinking": False,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    assert server.headers[0].get_all("User-Agent") == ["mine"]
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: as_model("deepseak:m"), "Unknown provider 'deepseak'.*deepseek"),
        (lambda: as_model("gpt-4o"), "PROVIDER:NAME"),
        (lambda: as_model("azure:d"), "AZURE_OPENAI_ENDPOINT"),
        (lambda: as_model(object()), "ChatOpenAI"),
        (lambda: ChatOpenAI(http_client=1), "extra_body"),
        (lambda: ChatOpenAI(base_url="localhost:8000"), "http://HOST:PORT"),
        (lambda: ChatOpenAI(base_url="https://me:secret@host/v1"), "no user name"),
        (lambda: ChatOpenAI(timeout=0), "above 0"),
        (lambda: ChatOpenAI(wire="grpc"), "chat, responses, messages"),
        (lambda: ChatOpenAI(default_headers={"A": "b\r\nC: d"}), "header 'A'"),
        (lambda: ChatOpenAI().bind_tools([now], tool_choice="then"), "a tool's name"),
    ],
)
def test_a_wrong_setting_says_how_to_put_it_right(make, advice):
    with pytest.raises(ValueError, match=advice):
        make()


def test_a_key_that_cannot_be_a_header_is_not_shown(chat_server):
    with pytest.raises(ModelError, match="characters that no key has") as caught:
        chat_server().model(api_key="“sk-secret”").invoke("Hi")
    assert "sk-secret" not in str(caught.value)


class DeepSeek(ChatServer):
    def check(self, request, headers):
        super().check(request, headers)
        complete = all("reasoning_content" in m for m in request["messages"] if "tool_calls" in m)
        require(complete, "The `reasoning_content` in the thinking mode must be passed back.")


@pytest.mark.parametrize("name", ["deepseek:m", "openai:m"])
def test_deepseek_gets_its_reasoning_back(chat_server, ask_either_way, name):
    server = chat_server(
        {"reasoning_content": "想一想", "tool_calls": [call("now")]}, "A", kind=DeepSeek
    )
    model = server.model(name).bind_tools([now])
    model.invoke(answered(FOREIGN, ask_either_way(model, "Hi")))
    turns = [m for m in server.requests[-1]["messages"] if m["role"] == "assistant"]
    assert [turn["reasoning_content"] for turn in turns] == ["", "想一想"]


class Kimi(ChatServer):
    def check(self, request, headers):
        complete = all(m.get("reasoning_content") for m in request["messages"] if "tool_calls" in m)
        require(complete, "thinking is enabled but reasoning_content is missing in a message")


@pytest.mark.parametrize(("name", "requests"), [("kimi:m", 1), ("openai:m", 2)])
def test_kimi_carries_on_from_another_models_calls(chat_server, name, requests):
    server = chat_server("Noon.", kind=Kimi)
    assert server.model(name).invoke(answered(FOREIGN)).content == "Noon."
    assert len(server.requests) == requests


def test_kimi_streams_its_usage_inside_the_choice(chat_server):
    last = chunk({"content": "A"}, "stop")
    last["choices"][0]["usage"] = {"prompt_tokens": 9, "completion_tokens": 1, "cached_tokens": 8}
    *_, reply = chat_server(sse([last, "[DONE]"])).model("kimi:m").stream("Hi")
    assert reply.usage == Usage(9, 1, 8)


def test_openrouter_gets_whole_reasoning_details_back(chat_server):
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0}
    pieces = [text | {"text": "Let "}, text | {"text": "me."}, text | {"signature": "s"}]
    pieces += [sealed | {"data": "a"}, sealed | {"data": "b"}]
    whole = [text | {"text": "Let me.", "signature": "s"}, *pieces[3:]]
    deltas = [{"reasoning_details": [piece]} for piece in pieces] + [{"tool_calls": [call("now")]}]
    stream = sse([*map(chunk, deltas), "[DONE]"])
    for reply in stream, {"reasoning_details": whole, "tool_calls": [call("now")]}:
        server, other = chat_server(reply, "Noon."), chat_server("Noon.")
        model = server.model("openrouter:m").bind_tools([now])
        model.invoke(history := answered(model.invoke("Hi")))
        assert server.requests[1]["messages"][1]["reasoning_details"] == whole
        other.model().invoke(history)
        assert b"reasoning" not in other.bodies[0]


@pytest.mark.parametrize(("name", "content"), [("minimax:m", THOUGHT), ("vllm:m", "One moment.")])
def test_minimax_gets_its_think_tags_back(chat_server, ask_either_way, name, content):
    server = chat_server({"content": THOUGHT, "tool_calls": [call("now")]}, "Noon.")
    model = server.model(name).bind_tools([now])
    model.invoke(answered(reply := ask_either_way(model, "Hi")))
    assert (reply.content, server.requests[1]["messages"][1]["content"]) == ("One moment.", content)


@pytest.mark.parametrize("choice", ["required", "now"])
def test_glm_is_told_in_words_to_call_a_tool(chat_server, choice):
    server = chat_server(call("now"))
    server.model("glm:m").bind_tools([now], tool_choice=choice).invoke("Hi")
    assert server.requests[0].keys() == {"model", "messages", "tools"}
    assert "must use a tool" in server.requests[0]["messages"][-1]["content"]


class Relay(ResponsesServer):
    """Has a model that takes tools only on /responses."""

    def answer(self, handler, body):
        if handler.path.endswith("/chat/completions"):
            return error(400, USE_RESPONSES, param="reasoning_effort")
        return super().answer(handler, body)


def test_a_model_that_wants_responses_gets_its_tools_there(chat_server, ask, caplog):
    server = chat_server(call("now"), "Noon.", kind=Relay)
    model = server.model().bind_tools([now])
    assert ask(model, answered(ask(model, "Hi"))).content == "Noon."
    assert [request["tools"][0]["name"] for request in server.requests] == ["now", "now"]
    (record,) = caplog.records
    assert "Using the Responses API" in record.message and "not supported" in record.message


def test_without_responses_the_text_protocol_is_the_last_resort(chat_server, caplog):
    server = chat_server(error(400, USE_RESPONSES), "Noon.", error(400, USE_RESPONSES))
    assert server.model().bind_tools([now]).invoke("Hi").content == "Noon."
    assert ["input" in request for request in server.requests] == [False, True, False]
    assert [record.message[:23] for record in caplog.records] == ["Using the text protocol"]
    with pytest.raises(ModelError, match=r"404.*sent to /responses.*Function tools"):
        server.model(tool_calling="native").bind_tools([now]).invoke("Hi")


@pytest.mark.parametrize(
    "refusal",
    [
        "invalid temperature: only 1 is allowed for this model",
        "Unsupported value: 'temperature' does not support 0 with this model.",
    ],
)
def test_a_refused_temperature_is_left_out_with_a_warning(chat_server, caplog, refusal):
    server = chat_server(error(400, refusal), "Hello.")
    assert server.model(temperature=0).invoke("Hi").content == "Hello."
    assert "temperature" not in server.requests[1] and "Leaving out temperature" in caplog.text


def test_gemini_gets_its_signatures_back(chat_server, ask_either_way):
    signed = call("now") | {"id": "", "extra_content": {"google": {"thought_signature": "abc"}}}
    server = chat_server({"tool_calls": [signed, call("now")], "finish_reason": "stop"}, "A")
    model = server.model("gemini:m").bind_tools([now])
    model.invoke(answered(FOREIGN, ask_either_way(model, "Hi")))
    calls = [made for m in server.requests[1]["messages"] for made in m.get("tool_calls", ())]
    assert [made.get("extra_content") for made in calls] == [
        {"google": {"thought_signature": "skip_thought_signature_validator"}},
        signed["extra_content"],
        None,
    ]


def test_qwen_is_always_asked_for_a_stream(chat_server):
    server = chat_server("Hello.")
    assert server.model("qwen:m").invoke("Hi").usage.total_tokens == 110
    assert server.requests[0]["stream"]


def test_ollama_is_kept_from_calling_by_having_no_tools(chat_server):
    server = chat_server("Hello.")
    server.model("ollama:m").bind_tools([now], tool_choice="none").invoke("Hi")
    assert server.requests[0].keys() == {"model", "messages"}


@pytest.mark.parametrize(
    ("status", "refusal", "field"),
    [
        (400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.", "max_tokens"),
        (422, "Extra inputs are not permitted: stream_options", "stream_options"),
        (400, "This model does not support this tool_choice", "tool_choice"),
        (400, "registry.ollama.ai/library/gemma:2b does not support tools", "tools"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice', "tools"),
        (400, "This model does not support Function Calling", "tools"),
        (400, "Unrecognized request argument supplied: tools", "tools"),
        (400, "`tools` is not supported with this model", "tools"),
        (400, "Tool calling is disabled", "tools"),
        (400, "This server doesn’t accept tools", "tools"),
        (400, 'Invalid JSON payload received. Unknown name "tools": Cannot find field.', "tools"),
        (422, "[{'type': 'extra_forbidden', 'loc': ('body', 'tools')}]", "tools"),
        (400, "当前模型不支持工具调用", "tools"),
        (404, "No endpoints found that support tool use.", "tools"),
        (500, "tools param requires --jinja flag", "tools"),
    ],
)
def test_a_quirk_is_learned_for_good(chat_server, status, refusal, field):
    server = chat_server(error(status, refusal), "A", "B")
    model = server.model(max_tokens=9, max_retries=0)
    for answer in "AB":
        chunks = model.bind_tools([now], tool_choice="none").stream("Hi")
        assert next(chunks).content == answer
        list(chunks)
    assert [field in request for request in server.requests] == [True, False, False]


def test_a_server_that_only_streams(chat_server, send):
    refusal = error(400, "parameter.enable_thinking must be set to false for non-streaming calls")
    server = chat_server(refusal, "Hello.")
    assert send(server.model(), "Hi").content == "Hello."
    assert server.requests[1]["stream"]


def test_a_refused_stop_is_applied_in_the_client(chat_server, ask):
    server = chat_server(error(400, "Argument not supported on this model: stop"), "One END two")
    assert ask(server.model("xai:m").bind(stop=["END"]), "Hi").content == "One "
    assert ["stop" in request for request in server.requests] == [True, False]


def test_system_messages_are_joined_for_a_template_that_takes_one(chat_server):
    server = chat_server(error(500, "System message must be at the beginning."), "Hello.")
    server.model().invoke([("system", "Be brief."), ("system", "Be kind."), "Hi"])
    assert [m["content"] for m in server.requests[1]["messages"]] == ["Be brief.\n\nBe kind.", "Hi"]


def test_a_rate_limit_teaches_nothing(chat_server):
    server = chat_server(error(429, "Slow down, or lower max_completion_tokens"), "Hello.")
    server.model(max_tokens=9).invoke("Hi")
    assert server.bodies[0] == server.bodies[1]


def test_a_lesson_that_did_not_help_is_forgotten(chat_server):
    server = chat_server(*[error(400, "does not support tools")] * 2, "Hello.")
    model = server.model().bind_tools([now])
    with pytest.raises(ModelError):
        model.invoke("Hi")
    model.invoke("Hi")
    assert ["tools" in request for request in server.requests] == [True, False, True]


def test_the_text_protocol_can_be_chosen_in_the_environment(chat_server, monkeypatch):
    monkeypatch.setenv("GOFER_TOOL_CALLING", "text")
    server = chat_server('<tool_call>{"name": "now", "arguments": {}}</tool_call>')
    assert server.model().bind_tools([now]).invoke("Hi").tool_calls[0]["name"] == "now"
    assert "tools" not in server.requests[0]


def test_native_tool_calling_can_be_insisted_on(chat_server):
    model = chat_server(error(400, "does not support tools"), "A").model(tool_calling="native")
    with pytest.raises(ModelError, match="does not support tools"):
        model.bind_tools([now]).invoke("Hi")


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 60}},
        {"completion_tokens": 10, "prompt_cache_hit_tokens": 60, "prompt_tokens_details": None},
        {"completion_tokens": 10, "cached_tokens": 60},
        {"completion_tokens": 6, "total_tokens": 110, "prompt_cache_hit_tokens": 60},
    ],
)
def test_usage_in_each_dialect(chat_server, ask_either_way, usage):
    usage = usage | {"prompt_tokens": 100, "completion_tokens_details": {"reasoning_tokens": 4}}
    model = chat_server({"content": "A", "usage": usage}).model(price=(1, 2))
    assert ask_either_way(model, "Hi").usage == Usage(100, 10, 60, 0, 4, cost=0.00012)
