"""The client against a real llama.cpp server, with a model too small to be asked for sense."""

import json
import subprocess
import time
from contextlib import suppress
from http.client import HTTPConnection

import pytest
from pydantic import BaseModel
from support.ports import reserved_port
from support.programs import program

from gofer import Agent, AIMessage, ChatOpenAI, HostedModel, ModelError, ToolMessage, tool
from gofer.core.errors import ContextOverflow

KEY = "llama-test-key"
QUESTION = "What is the capital of France?"

# The model's own template has no tools, and then the server drops them.
TEMPLATE = """\
{% for tool in tools or [] %}{{ tool | tojson }}
{% endfor %}{% if tools and tools[0].function.name == "get_stock" %}EXAMPLES{% endif %}\
{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
# The model passes `gofer check` only if its template shows it calls to copy.
EXAMPLE = """\
<|im_start|>user
How many ITEMs are in stock? Use the tool.<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "get_stock", "arguments": {"item": "ITEM"} }
</tool_call><|im_end|>
<|im_start|>tool
COUNT<|im_end|>
<|im_start|>assistant
There are COUNT.<|im_end|>
"""
TEMPLATE = TEMPLATE.replace(
    "EXAMPLES",
    "".join(
        EXAMPLE.replace("ITEM", item).replace("COUNT", count)
        for item, count in [("nut", "12"), ("screw", "405"), ("nail", "68")]
    ),
)

each_wire = pytest.mark.parametrize("wire", ["chat", "responses", "messages"])


@tool
def light(on: bool) -> str:
    """Switch the light on or off."""
    return "Done."


@pytest.fixture(scope="module")
def url(request):
    command = [program("llama-server"), "--model", request.getfixturevalue("small_gguf")]
    port = reserved_port()
    command += f"--port {port} --ctx-size 1024 --parallel 1 --threads 1 --jinja --temp 0".split()
    command += ["--api-key", KEY, "--chat-template", TEMPLATE]
    command += ["--n-predict", "200"]  # so small a model may ramble until its context is full
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready(port):
                assert server.poll() is None, "llama-server ended"
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_ready(port):
    with suppress(OSError):
        (connection := HTTPConnection("127.0.0.1", port)).request("GET", "/health")
        with connection.getresponse() as response:
            connection.close()
            return response.status == 200
    return False


def model(url, **options):
    options = {"api_key": KEY, "temperature": 0, "max_tokens": 12, **options}
    return HostedModel("llamacpp:small", base_url=url, **options)


@each_wire
def test_an_answer_with_the_servers_own_counts(url, ask, wire):
    llm = ChatOpenAI(base_url=url, api_key=KEY, temperature=0, max_tokens=12, wire=wire)
    reply = ask(llm, QUESTION)
    assert "Paris" in reply.content
    assert reply.usage.output_tokens > 0 and not reply.usage.estimated


@each_wire
def test_a_call_and_its_result(url, ask_either_way, wire):
    history = []
    for id_ in "ab":  # such a model calls a tool only when it has calls to copy
        made = AIMessage(tool_calls=[{"name": "light", "args": {"on": True}, "id": id_}])
        history += ["Light on.", made, ToolMessage("Done.", id_), AIMessage("It is on.")]
    asked = model(url, wire=wire, max_tokens=60).bind_tools([light])
    reply = ask_either_way(asked, [*history, "Light on."])
    (made,) = reply.tool_calls
    assert (made["name"], made["args"]) == ("light", {"on": True})
    assert len(made["id"]) > 9, "the server's own id"
    history += ["Light on.", reply, ToolMessage("Done.", made["id"])]
    assert ask_either_way(asked, history).content.strip() == "It is on."


def test_a_run_with_a_typed_answer(url):
    class Verdict(BaseModel):
        true: bool

    result = Agent(model(url, max_tokens=40), output_type=Verdict).run("Is snow white?")
    assert isinstance(result.output, Verdict)


def test_gofer_check(url, command):
    def check(key):
        env = {"LLAMA_BASE_URL": url, "LLAMA_API_KEY": key}
        done = command("check", "--model", "llamacpp:small", "--json", env=env)
        assert key not in done.stdout + done.stderr
        return done.returncode, {c["name"]: c["status"] for c in json.loads(done.stdout)["checks"]}

    status, checks = check(KEY)
    del checks["sandbox"]
    passed = ["key", "reply", "stream", "tools", "follow-up", "usage"]
    assert (status, checks) == (0, dict.fromkeys(passed, "ok") | {"price": "note"})
    status, checks = check("a-wrong-key")
    assert (status, checks["reply"]) == (1, "failed")


def test_its_refusals(url):
    with pytest.raises(ContextOverflow):
        model(url).invoke("word " * 2000)
    with pytest.raises(ModelError, match=r"401: Invalid API Key.*LLAMA_API_KEY"):
        model(url, api_key="wrong").invoke(QUESTION)
    assert model(url, max_tokens=2).invoke(QUESTION).cut_off
