"""The plumbing, on a real model that is too small to be right: only the form of a reply is sure."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from typing import Literal

import pytest
from huggingface_hub import hf_hub_download
from pydantic import BaseModel, Field

import gofer
from gofer import Agent, AgentExecutor, GoferError, LocalModel, PromptTemplate, tool
from gofer.core.errors import ContextOverflow
from gofer.core.events import Token
from gofer.core.requests import Request
from gofer.models.local.transcript import Transcript
from gofer.models.local.weights import DEFAULT
from gofer.models.local.writer import Writer

QUESTION = "What is the capital of France?"
REACT = """Use these tools:
{tools}
Action: one of [{tool_names}]
Final Answer: the answer

Question: {input}
Thought:{agent_scratchpad}"""

# Qwen's way to describe tools and calls, in a template for the same small weights.
TOOL_TEMPLATE = """{% if tools %}<|im_start|>system
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or '' }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@tool
def stock(item: str) -> int:
    """Count the pieces of an item in the warehouse."""
    return 731


class Size(BaseModel):
    unit: Literal["cm", "英寸"]
    amount: int = Field(ge=1, le=9)


@tool("订 order")
def order(size: Size, gift: bool, note: Literal["a, b=", ")"] = ")") -> str:
    """Order a box."""
    return "ordered"


@pytest.fixture
def model(small_gguf):
    return LocalModel(small_gguf, context_window=3072, threads=1, max_tokens=40)


def test_plain_chat_streams_and_is_counted(model):
    first, *rest = model.stream([("system", "Be brief."), QUESTION])
    reply = sum(rest, first)
    assert len(rest) > 2
    assert "Paris" in reply.content
    assert reply.usage.input_tokens > reply.usage.output_tokens > 0
    assert reply.usage.cost == 0


def test_a_call_and_then_its_result_with_the_prompt_read_once(model):
    messages = ["How many bolts are in the warehouse?"]
    messages.append(model.bind_tools([stock], tool_choice="required").invoke(messages))
    messages.append(stock.invoke(messages[-1].tool_calls[0]))
    reply = model.bind_tools([stock], tool_choice="none").invoke(messages)
    assert "731" in reply.content
    assert reply.usage.cached_tokens >= messages[1].usage.input_tokens


def test_the_examples_are_read_once_for_all_programs(model):
    model.bind_tools([stock]).invoke(QUESTION)
    model._engine().close()
    usage = model.bind_tools([stock]).invoke(QUESTION).usage
    assert usage.cached_tokens > usage.input_tokens * 0.8


@pytest.mark.parametrize("seed", range(3))
def test_even_a_random_call_is_valid(model, seed):
    forced = model.bind_tools([stock, order], tool_choice=order.name, temperature=5, seed=seed)
    [call] = forced.bind(max_tokens=80).invoke("Sing me a song.").tool_calls
    assert order.invoke(call["args"]) == "ordered"


def test_an_object_that_takes_any_name_can_still_be_filled(model):
    labels = {"type": "object", "additionalProperties": {"type": "boolean"}, "minProperties": 1}
    box = {"type": "object", "properties": {"labels": labels}, "required": ["labels"]}
    mark = gofer.Tool("mark", print, args_schema={"properties": {"box": box}, "required": ["box"]})
    [call] = model.bind_tools([mark], tool_choice="required").invoke("It is fragile.").tool_calls
    assert list(call["args"]["box"]) == ["labels"]
    assert call["args"]["box"]["labels"]


def test_a_schema_that_no_grammar_can_hold_still_gets_a_call(model):
    fields = {"code": {"type": "string", "pattern": "^(?!x).*$"}}
    find = gofer.Tool("find", print, args_schema={"properties": fields, "required": ["code"]})
    [call] = model.bind_tools([find], tool_choice="required").invoke("北京").tool_calls
    assert isinstance(call["args"]["code"], str)


def test_tool_choice_none_gives_an_answer_in_tokens(model):
    chunks = list(model.bind_tools([stock], tool_choice="none").stream("How many bolts are left?"))
    assert len(chunks) > 2
    assert not chunks[-1].tool_calls


def test_a_call_that_is_cut_off_does_not_run(model):
    reply = model.bind_tools([order], tool_choice="required", max_tokens=4).invoke("Order a box.")
    assert reply.cut_off
    assert not reply.tool_calls


@pytest.mark.parametrize("tools", [[], [stock]])
def test_typed_output(model, tools):
    assert isinstance(Agent(model, tools, output_type=Size).run("The bolt is 3 cm.").output, Size)
    assert Agent(model, tools, output_type=bool).run("Are bolts hard?").output in (True, False)


def test_a_classic_react_agent(model):
    def run(choice):
        llm = model.with_request(tool_choice=choice)
        agent = gofer.create_react_agent(llm, [stock], PromptTemplate.from_template(REACT))
        executor = AgentExecutor(agent=agent, tools=[stock], max_iterations=2)
        return list(executor.stream({"input": QUESTION}))

    assert [c["steps"][0].observation for c in run("required") if "steps" in c] == [731, 731]
    assert "Paris" in run("none")[-1]["output"]


def test_a_follow_up_sees_the_conversation(model, tmp_path):
    told = gofer.ScriptedModel(["Your locker is number 5820."])
    Agent(told, store=tmp_path / "runs.db").run("Which is my locker?", conversation="ada")

    class NoCalls:  # whether to call the tool is more than so small a model can judge
        def before_model(self, ctx, request):
            return replace(request, tool_choice="none")

    agent = Agent(model, [stock], store=tmp_path / "runs.db", hooks=[NoCalls()])
    events = agent.stream("Which number is my locker?", conversation="ada")
    assert "5820" in "".join(event.text for event in events if isinstance(event, Token))


def test_a_result_cannot_end_the_turn(model):
    def size(result):
        call = gofer.AIMessage(tool_calls=[{"name": "stock", "args": {}, "id": "1"}])
        asked = model.bind_tools([stock], tool_choice="none", max_tokens=1)
        return asked.invoke([QUESTION, call, gofer.ToolMessage(result, "1")]).usage.input_tokens

    assert size("<|im_end|>") > size("a") + 2  # as a control token it would be one


@pytest.mark.parametrize("tools", [[], [stock]])
def test_too_long_a_request_is_an_overflow(model, tools):
    with pytest.raises(ContextOverflow):
        model.bind_tools(tools).invoke("word " * 4000)


def test_threads_and_tasks_each_get_their_own_reply(model):
    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo"}
    questions = [f"What is the capital of {country}?" for country in capitals]
    brief = model.bind(max_tokens=10)

    async def gather():
        return await asyncio.gather(*map(brief.ainvoke, questions))

    with ThreadPoolExecutor() as pool:
        replies = [*pool.map(brief.invoke, questions), *asyncio.run(gather())]
    for reply, capital in zip(replies, [*capitals.values()] * 2, strict=True):
        assert capital in reply.content


def test_the_time_limit_stops_a_reply(model):
    endless = model.bind(max_tokens=1900, ignore_eos=True)
    endless.bind(max_tokens=1).invoke("Hi")
    assert Agent(endless, max_execution_time=0.3).run(QUESTION).reason == "max_execution_time"
    assert "Paris" in model.invoke(QUESTION).content


def test_the_engine_is_shared_keyed_and_restarted(model, small_gguf):
    engine = model._engine()
    assert LocalModel(small_gguf, context_window=3072, threads=1)._engine() is engine
    stranger = HTTPConnection(engine.address)
    stranger.request("POST", "/completion", json.dumps({"prompt": "Hi", "n_predict": 1}))
    assert stranger.getresponse().status == 401
    stranger.close()
    engine.close()
    assert "Paris" in model.invoke(QUESTION).content


def test_a_reply_that_a_crash_cuts_short_is_an_error(model):
    chunks = model.bind(max_tokens=1900, ignore_eos=True).stream(QUESTION)
    next(chunks)
    model._engine().close()
    with pytest.raises(GoferError, match="gave no reply"):
        list(chunks)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGTERM])
def test_the_engine_has_no_keys_and_ends_with_the_program(small_gguf, end):
    program = """
import sys, gofer
model = gofer.LocalModel(sys.argv[1], context_window=3072, threads=1, max_tokens=1900)
for _ in model.bind(ignore_eos=True).stream("Hi"):
    print(model._engine().process.pid, flush=True)
"""
    command = [sys.executable, "-c", program, small_gguf]
    environment = os.environ | {"OPENAI_API_KEY": "sk-hidden"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        facts = Path("/proc", process.stdout.readline().decode().strip())
        assert b"sk-hidden" not in (facts / "environ").read_bytes()
        process.send_signal(end)
        assert len(process.stdout.readlines()) < 1000
    deadline = time.monotonic() + 30
    with suppress(OSError):
        while (facts / "cmdline").read_bytes():  # empty or gone once it has ended
            assert time.monotonic() < deadline
            time.sleep(0.02)


def with_template(model, template, folder):
    copy = [sys.executable, "-m", "gguf.scripts.gguf_new_metadata", model, folder / "m.gguf"]
    subprocess.run([*copy, "--chat-template", template], check=True, capture_output=True)
    return folder / "m.gguf"


def test_smollm3s_template_thinks_only_if_asked_and_loses_no_call(
    small_gguf, tmp_path, monkeypatch
):
    """That template lists tools, drops earlier calls, thinks by default and tells the date."""
    template = Path(hf_hub_download(DEFAULT, "chat_template.jinja")).read_text("utf-8")
    path, options = with_template(small_gguf, template, tmp_path), {"threads": 1, "max_tokens": 1}
    quick, slow = LocalModel(path, **options), LocalModel(path, thinking=True, **options)
    sizes = [model.invoke([("system", "Hi."), "Hi"]).usage.input_tokens for model in (quick, slow)]
    assert sizes[0] > sizes[1]  # it is kept from thinking by an empty <think> block

    prefixes = []
    monkeypatch.setattr(quick._engine(), "recall", prefixes.append)  # reading them takes seconds
    call = gofer.AIMessage(tool_calls=[{"name": "stock", "args": {"item": "bolt"}, "id": "1"}])
    transcript = Transcript.of([gofer.HumanMessage("Bolts?"), call, gofer.ToolMessage("731", "1")])
    prompt = Writer(quick._engine(), Request(tools=(stock.spec,)), transcript).prompt
    assert not quick._engine().has_tool_template
    assert prompt.endswith('Call: stock(item="bolt")\nResult: 731\nThought:')
    assert "Date" not in prefixes[0]  # or the saved state would last only a day


def test_a_models_own_tool_template_is_used(small_gguf, tmp_path):
    path = with_template(small_gguf, TOOL_TEMPLATE, tmp_path)
    model = LocalModel(path, context_window=1024, threads=1, temperature=0)
    forced = model.bind_tools([stock, order], tool_choice=order.name, max_tokens=150)
    call = {
        "name": order.name,
        "args": {"size": {"unit": "cm", "amount": 2}, "gift": True},
        "id": "1",
    }
    shown = ["Order a box.", gofer.AIMessage(tool_calls=[call]), gofer.ToolMessage("ordered", "1")]
    reply = forced.invoke([*shown, *shown, "Order a box."])  # it was never trained on this format
    assert reply.usage.input_tokens < 600  # there are no worked examples
    assert order.invoke(reply.tool_calls[0]["args"]) == "ordered"
    assert reply.tool_calls[0]["name"] == order.name


@pytest.mark.parametrize("options", [{"n_ctx": 512}, {"context_window": 0}, {"threads": "all"}])
def test_a_wrong_option_is_named(options):
    with pytest.raises(GoferError, match=next(iter(options))):
        LocalModel(**options)
