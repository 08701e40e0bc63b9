"""LangChain's own models under `Agent`, over a socket."""

import asyncio
import json
import subprocess
import sys

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import LLM, FakeListChatModel
from langchain_openai import ChatOpenAI
from support.chat_server import KEY, call, error
from support.strict_servers import MessagesServer

from gofer import (
    Agent,
    AgentExecutor,
    File,
    ModelError,
    Tool,
    create_tool_calling_agent,
    events,
    hub,
)


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def openai(server, **options):
    return ChatOpenAI(
        model="gpt-4o-mini", base_url=server.url, api_key=KEY, max_retries=0, **options
    )


class Anthropic(MessagesServer):
    def check(self, request, headers):
        """LangChain writes a lone text without its block, which the strict checks do not expect."""

    def render(self, message, request):
        """The official SDK reads only events that are named."""
        raw = super().render(message, request)
        if request.get("stream"):
            raw.body = [
                b"event: %s\n%s" % (json.loads(e[5:])["type"].encode(), e) for e in raw.body
            ]
        return raw


def run(agent, question):
    return agent.run(question)


def arun(agent, question):
    return asyncio.run(agent.arun(question))


@pytest.mark.parametrize("ask", [run, arun])
def test_a_chat_model_calls_tools_and_is_counted_and_priced(chat_server, ask):
    server = chat_server(call("add", a=1, b=2), "It is 3.")
    result = ask(Agent(openai(server).bind(seed=7).with_config(tags=["x"]), [add]), "1 + 2?")
    assert (result.output, result.usage.input_tokens) == ("It is 3.", 200)
    assert result.usage.cost > 0
    assert (server.requests[1]["messages"][-1]["content"], server.requests[1]["seed"]) == ("3", 7)


def test_the_name_that_the_server_reports_is_kept(chat_server):
    agent = Agent(openai(chat_server("Hi.")))
    stored = agent.store.events(agent.run("Hello.").run_id)
    assert all(e.reported_model for e in stored if isinstance(e, events.Replied))


def test_tokens_are_streamed(chat_server):
    agent = Agent(openai(chat_server(call("add", a=1, b=2), "It is three, I think.")), [add])
    tokens = [event.text for event in agent.stream("?") if isinstance(event, events.Token)]
    assert len(tokens) > 2 and "".join(tokens) == "It is three, I think."


def test_a_name_that_the_provider_refuses_is_mapped_and_back(chat_server):
    def by_alias(request):
        return call(request["tools"][0]["function"]["name"], tool_input="茶")

    stock = Tool("查 库存", lambda tea: f"{tea}:9", "Count tins.")
    result = Agent(openai(chat_server(by_alias, "九")), [stock]).run("?")
    assert (result.steps[0].action.tool, result.steps[0].observation) == ("查 库存", "茶:9")


def test_arguments_that_were_cut_off_in_a_stream_are_not_completed(chat_server):
    cut = call("add")
    cut["function"]["arguments"] = '{"a": 1, "b": 2'
    server = chat_server(cut, "Sorry.")
    list(Agent(openai(server), [add]).stream("?"))
    assert "cut off" in server.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize("streamed", [False, True])
def test_signed_thinking_goes_back_to_anthropic(chat_server, streamed):
    thought = {"reasoning_content": "I should add.", "tool_calls": [call("add", a=1, b=2)]}
    server = chat_server(thought, "It is 3.", kind=Anthropic)
    model = ChatAnthropic(model="claude-haiku-4-5", base_url=server.url[:-3], api_key=KEY)
    agent = Agent(model, [add])
    assert (list(agent.stream("?"))[-1] if streamed else agent.run("?")).output == "It is 3."
    thinking = server.requests[1]["messages"][1]["content"][0]
    assert thinking["thinking"] == "I should add." and thinking["signature"]


def test_a_classic_executor_gives_anthropics_answer_as_blocks(chat_server):
    server = chat_server("It is 3.", kind=Anthropic)
    model = ChatAnthropic(model="claude-haiku-4-5", base_url=server.url[:-3], api_key=KEY)
    agent = create_tool_calling_agent(model, [add], hub.pull("hwchase17/openai-tools-agent"))
    assert AgentExecutor(agent, [add]).run("?")[0]["text"] == "It is 3."


def test_a_picture_reaches_the_model(chat_server):
    server = chat_server("A dot.")
    Agent(openai(server)).run("What?", files=[File(b"\x89PNG\r\n\x1a\n", "image/png")])
    assert server.requests[0]["messages"][-1]["content"][1]["image_url"]["url"].startswith("data:")


def test_a_model_without_tool_calling_gets_the_tools_in_its_prompt():
    written = '<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call>'

    class Homemade(LLM):
        _llm_type = "homemade"

        def _call(self, prompt, stop=None, **options):
            assert "Add two numbers." in prompt
            return "It is 3." if "\n3\n" in prompt else written

    for model in (Homemade(), FakeListChatModel(responses=[written, "It is 3."])):
        result = Agent(model, [add]).run("?")
        assert (result.steps[0].observation, result.output) == (3, "It is 3.")


def test_faults_are_retried_left_to_a_fallback_or_raised_without_the_key(chat_server):
    flaky = chat_server(error(503, "Busy", {"retry-after": "0"}), "Hi.")
    assert Agent(openai(flaky)).run("?").output == "Hi."

    refusing = chat_server(error(401, f"Bad key {KEY}"), repeat=True)
    model = openai(refusing).with_fallbacks([openai(chat_server("Spare."))])
    assert Agent(model).run("?").output == "Spare."
    with pytest.raises(ModelError, match="Bad key") as caught:
        Agent(openai(refusing)).run("?")
    assert KEY not in str(caught.value)


def test_a_killed_run_resumes_without_asking_or_paying_again(chat_server, tmp_path, monkeypatch):
    program = '''
import os, sys
from langchain_openai import ChatOpenAI
from gofer import Agent, tool

def pay(amount: int) -> str:
    """Pay."""
    print("paid", flush=True)
    return "done"

@tool(idempotent=True)
def look() -> str:
    """Look."""
    return os.kill(os.getpid(), 9) if sys.argv[1] == "die" else "seen"

print(Agent(ChatOpenAI(), [pay, look], store="runs.db").run("Pay.", run_id="r").output)
'''
    server = chat_server(call("pay", amount=5), call("look"), "Settled.")
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    first, second = (
        subprocess.run([sys.executable, "-c", program, fate], cwd=tmp_path, capture_output=True)
        for fate in ("die", "live")
    )
    assert first.returncode != 0
    assert (first.stdout.split(), second.stdout.split()) == ([b"paid"], [b"Settled."])
    roles = [message["role"] for message in server.requests[2]["messages"]]
    assert roles[-5:] == ["user", "assistant", "tool", "assistant", "tool"]
