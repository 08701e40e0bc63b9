"""Classic programs, over a real socket."""

import asyncio
import json
import threading
from typing import Annotated

import pytest
from pydantic import AfterValidator, Field
from support.chat_server import call

from gofer import (
    AgentAction,
    AgentExecutor,
    AgentFinish,
    AIMessage,
    ChatPromptTemplate,
    GoferError,
    HumanMessage,
    MessagesPlaceholder,
    OpenAIToolsAgentOutputParser,
    PromptTemplate,
    RunPaused,
    ScriptedModel,
    create_openai_tools_agent,
    create_react_agent,
    create_tool_calling_agent,
    format_to_openai_tool_messages,
    tool,
)

REACT = PromptTemplate.from_template(
    "{tools}\n[{tool_names}]\nQ: {input}\nThought:{agent_scratchpad}"
)
CHAT = ChatPromptTemplate.from_messages(
    [
        ("system", "你是助手"),
        ("placeholder", "{chat_history}"),
        ("user", "{input}"),
        MessagesPlaceholder("agent_scratchpad"),
    ]
)


@tool
def length(word: str) -> int:
    """返回单词的长度"""
    return len(word)


@tool
def join(words: list[str], glue: str = " ") -> dict:
    """Join words."""
    return {"text": glue.join(words)}


TOOLS = [length, join]


def by_hand(llm, tools, prompt):
    return (
        {
            "input": lambda x: x["input"],
            "agent_scratchpad": lambda x: format_to_openai_tool_messages(x["intermediate_steps"]),
            "chat_history": lambda x: x.get("chat_history", []),
        }
        | prompt
        | llm.bind_tools(tools)
        | OpenAIToolsAgentOutputParser()
    )


def calling(server, tools=TOOLS, build=create_tool_calling_agent, **options):
    return AgentExecutor(agent=build(server.model(), tools, CHAT), tools=tools, **options)


def reacting(server, **options):
    agent = create_react_agent(server.model(), TOOLS, REACT)
    return AgentExecutor(agent=agent, tools=TOOLS, **options)


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    if request.param == "sync":
        return AgentExecutor.invoke
    return lambda executor, inputs: asyncio.run(executor.ainvoke(inputs))


@pytest.mark.parametrize("build", [create_tool_calling_agent, create_openai_tools_agent, by_hand])
def test_a_tool_calling_agent_with_history(chat_server, invoke, build):
    server = chat_server([call("length", word="eudca"), call("join", words=["你", "好"])], "5")
    inputs = {"input": "多长?", "chat_history": [HumanMessage(content="Hi"), AIMessage("Hello")]}
    assert invoke(calling(server, build=build), inputs) == {**inputs, "output": "5"}
    said = [message["content"] for message in server.requests[1]["messages"]]
    assert said[:4] + said[5:] == ["你是助手", "Hi", "Hello", "多长?", "5", '{"text": "你 好"}']
    assert server.requests[0]["tools"][0]["function"]["description"] == "返回单词的长度"


def test_a_react_agent(chat_server, invoke):
    first = ' Count.\nAction: length\nAction Input: "it\'s"'
    second = 'Action: join\nAction Input: {"words": ["a", "b"], "glue": "-"}'
    server = chat_server(first + "\nObservation: 99\nFinal Answer: 99", second, "Final Answer: 4 ")
    result = invoke(reacting(server, return_intermediate_steps=True), {"input": "How long?"})
    assert result["output"] == "4"
    (action, observation), _ = result["intermediate_steps"]
    assert (action.tool, action.tool_input, action.log, observation) == ("length", "it's", first, 4)
    assert not {"stop", "tools"} & server.requests[2].keys()
    [message] = server.requests[2]["messages"]
    assert message["content"] == (
        "length(word: str) -> int - 返回单词的长度\n"
        "join(words: list[str], glue: str = ' ') -> dict - Join words.\n"
        f"[length, join]\nQ: How long?\nThought:{first}\nObservation: 4\n"
        f"Thought: {second}\nObservation: {{'text': 'a-b'}}\nThought: "
    )


def test_a_react_prompt_shows_types_without_their_notes():
    def ship(item: Annotated[str, AfterValidator(lambda item: item)], count: int = Field(1)):
        """Ship."""

    model = ScriptedModel(["Final Answer: Hi"])
    AgentExecutor(create_react_agent(model, [ship], REACT), [ship]).invoke("Go")
    assert model.requests[0].messages[0].content.startswith("ship(item: str, count: int = 1) - ")


def test_a_react_log_holds_its_prompt_once(chat_server, tmp_path):
    actions = [f"Action: length\nAction Input: {'a' * n}" for n in range(1, 9)]
    executor = reacting(chat_server(*actions, "Final Answer: 8"))
    executor.invoke({"input": "Go"}, run_id="r")
    executor.export("r", tmp_path / "run.json")
    assert (
        json.dumps(json.loads((tmp_path / "run.json").read_text("utf-8"))).count("[length, join]")
        == 1
    )
    assert executor.replay(tmp_path / "run.json") == {"input": "Go", "output": "8"}


def test_stream_gives_steps_and_no_tokens(chat_server):
    async def collect(executor):
        return [chunk async for chunk in executor.astream({"input": "Go"})]

    for read in (lambda e: list(e.stream({"input": "Go"})), lambda e: asyncio.run(collect(e))):
        server = chat_server([call("length", word="a"), call("length", word="bb")], "Three.")
        chunks = read(calling(server))
        keys = ["actions", "actions", "steps", "steps", "output"]
        assert [list(chunk) for chunk in chunks] == [[key, "messages"] for key in keys]
        assert "Invoking: `length` with `{'word': 'a'}`" in chunks[0]["actions"][0].log
        assert {chunk["steps"][0].observation for chunk in chunks[2:4]} == {1, 2}
        assert chunks[-1] == {"output": "Three.", "messages": [AIMessage("Three.")]}


def test_iter_gives_steps_then_the_output(chat_server):
    step, last = calling(chat_server(call("length", word="a"), "One.")).iter({"input": "Go"})
    assert (step["intermediate_step"][0][1], last["output"]) == (1, "One.")


def test_sync_methods_run_calls_in_order_on_the_callers_thread(chat_server):
    seen = []

    def note(n: int):
        """Note."""
        seen.append((n, threading.get_ident()))

    calling(chat_server([call("note", n=n) for n in range(4)], "Done."), [note]).invoke("Go")
    assert seen == [(n, threading.get_ident()) for n in range(4)]


def test_a_limit_gives_classics_words_and_names_itself(chat_server):
    output = calling(chat_server(call("length", word="a")), max_iterations=1).invoke("Go")["output"]
    assert (output, output.reason) == ("Agent stopped due to max iterations.", "max_iterations")
    output = reacting(chat_server(), max_execution_time=0).invoke("Go")["output"]
    assert output == "Agent stopped due to iteration limit or time limit."
    assert output.reason == "max_execution_time"


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({}, "Action Input"),
        ({"handle_parsing_errors": "Mind the format."}, "Mind the format."),
        ({"handle_parsing_errors": lambda error: type(error).__name__}, "OutputParserException"),
    ],
)
def test_an_unreadable_reply_goes_back_to_the_model(chat_server, options, advice):
    server = chat_server("Action: length", "Final Answer: 4")
    result = reacting(server, return_intermediate_steps=True, **options).invoke("Go")
    [(action, observation)] = result["intermediate_steps"]
    assert (action.tool, result["output"]) == ("_Exception", "4")
    assert advice in observation


def test_options_can_be_set_afterwards_and_run_gives_the_output(chat_server):
    executor = reacting(chat_server("Action: length", "Final Answer: 4"))
    assert (executor.max_iterations, executor.handle_parsing_errors) == (15, True)
    executor.max_iterations, executor.handle_parsing_errors = 1, "Again."
    assert executor.run("Go").reason == "max_iterations"
    assert executor.store.events(executor.store.runs()[0].id)[-2].result == "Again."
    assert executor.run(input="Go") == "4"


def test_parsing_errors_are_raised_on_request(chat_server):
    with pytest.raises(ValueError, match="Action Input"):
        reacting(chat_server("Action: length"), handle_parsing_errors=False).invoke("Go")


def test_an_unknown_option_is_ignored_with_a_warning_unless_it_may_be_a_safeguard(chat_server):
    with pytest.warns(UserWarning, match="agent_type"):
        executor = calling(chat_server("Hi."), agent_type="tool-calling")
    with pytest.warns(UserWarning, match="verbose"):
        assert executor.invoke("Go", {"recursion_limit": 5}, verbose=True)["output"] == "Hi."
    with pytest.raises(GoferError, match="max_cost"):
        calling(chat_server(), max_costs=1)
    with pytest.raises(GoferError, match="user= to a call"):
        calling(chat_server(), user="ada")


def test_missing_variables_raise_what_classic_raised(chat_server):
    with pytest.raises(ValueError, match="tool_names"):
        create_react_agent("openai:m", TOOLS, PromptTemplate("{tools}{agent_scratchpad}"))
    with pytest.raises(KeyError, match="'input'"):
        calling(chat_server()).invoke({"question": "Go"})


def test_trimming_keeps_a_turn_whole(chat_server):
    turns = [[call("length", word=f"{n}{letter}") for letter in "ab"] for n in range(3)]
    server = chat_server(*turns, "Done.")
    assert calling(server, trim_intermediate_steps=1).invoke("Go")["output"] == "Done."
    assert [m["role"] for m in server.requests[-1]["messages"][2:]] == ["assistant", "tool", "tool"]


def test_a_planner_may_be_a_plain_function_that_calls_a_model():
    model = ScriptedModel(["bolt", "Four letters."])

    def planner(inputs):
        text = "".join(chunk.content for chunk in model.stream(inputs["input"]))
        if not inputs["intermediate_steps"]:
            return AgentAction("length", text, "")
        return AgentFinish({"output": text, "size": inputs["intermediate_steps"][0][1]}, text)

    executor = AgentExecutor(agent=planner, tools=TOOLS)
    assert executor.invoke("Go") == {"input": "Go", "output": "Four letters.", "size": 4}
    assert executor.store.runs()[0].usage.total_tokens > 0


def test_a_reply_is_not_paid_for_again_when_a_users_parser_crashes(chat_server, tmp_path):
    server = chat_server("Hello.")
    parsers = iter([lambda message: 1 / 0, OpenAIToolsAgentOutputParser()])

    def executor():
        pipe = ChatPromptTemplate.from_template("{input}") | server.model() | next(parsers)
        return AgentExecutor(agent=pipe, tools=[], store=tmp_path / "runs.db")

    with pytest.raises(GoferError, match="ZeroDivisionError") as caught:
        executor().invoke({"input": "Hi"})
    assert executor().resume(caught.value.run_id) == {"input": "Hi", "output": "Hello."}
    assert len(server.requests) == 1


def test_a_pause_away_from_a_terminal_raises_with_the_way_on(chat_server, tmp_path):
    server = chat_server(call("length", word="bolt"), "Four.")
    options = {"build": by_hand, "store": tmp_path / "runs.db"}
    tools = [tool(length.func, needs_approval=True)]
    inputs = {"input": "Go", "chat_history": [HumanMessage("Hi"), ("ai", "Hello")]}
    with pytest.raises(RunPaused, match=r"executor\.resume") as caught:
        calling(server, tools, **options).invoke(inputs)
    paused = caught.value
    result = calling(server, tools, **options).resume(paused.run_id, paused.pending[0].approve())
    assert result["output"] == "Four."
    assert server.requests[1]["messages"][:4] == server.requests[0]["messages"]


def test_verbose_shows_react_text(chat_server, capsys):
    server = chat_server("Count.\nAction: length\nAction Input: ab", "Known.\nFinal Answer: 2")
    reacting(server, verbose=True).invoke("Go")
    log = capsys.readouterr().out
    assert log.startswith("\n> Entering new AgentExecutor chain...\nCount.\nAction: length")
    assert "Result of length: 2\nKnown.\nFinal Answer: 2" in log
    assert log.endswith("> Finished chain.\n")
