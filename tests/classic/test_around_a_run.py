"""What classic has around a run: callbacks, events, memory and sessions. And hooks, with them."""

import asyncio
import re
import subprocess
import sys

import pytest
from pydantic import BaseModel
from support.chat_server import KEY

from gofer import (
    AgentExecutor,
    BaseCallbackHandler,
    ChatMessageHistory,
    ChatOpenAI,
    ChatPromptTemplate,
    Context,
    ConversationBufferMemory,
    File,
    RunnableWithMessageHistory,
    RunPaused,
    ScriptedModel,
    StrOutputParser,
    Wait,
    create_tool_calling_agent,
    hub,
    tool,
)

call = ScriptedModel.call


@tool
def double(n: int) -> int:
    """Double a number."""
    return 2 * n


def executor_of(model, tools=(double,), **options):
    model = ScriptedModel(model) if isinstance(model, list) else model
    agent = create_tool_calling_agent(model, tools, hub.pull("hwchase17/openai-tools-agent"))
    return AgentExecutor(agent, tools, **options)


def memory():
    return ConversationBufferMemory(memory_key="chat_history", return_messages=True)


class Diary(BaseCallbackHandler):
    def __init__(self):
        self.heard = []

    def on_chain_start(self, serialized, inputs, **kwargs):
        self.heard.append(f"asked {inputs['input']}")

    def on_llm_start(self, serialized, prompts, **kwargs):
        self.heard.append("model")

    def on_llm_new_token(self, token, **kwargs):
        self.heard.append(token)

    def on_agent_action(self, action, **kwargs):
        self.heard.append(f"chose {action.tool}")

    async def on_tool_start(self, serialized, input_str, **kwargs):
        self.heard.append(f"{serialized['name']} {input_str}")

    def on_tool_end(self, output, **kwargs):
        self.heard.append(f"got {output}")

    def on_agent_finish(self, finish, **kwargs):
        self.heard.append(f"said {finish.return_values['output']}")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_calls_handlers_hear_all_and_the_executors_only_of_the_agent(is_async):
    own, given = Diary(), Diary()
    executor = executor_of([call("double", n=2), "It is 4."], callbacks=[own])
    if is_async:
        asyncio.run(executor.arun("2?", callbacks=[given]))
    else:
        executor.invoke("2?", {"callbacks": [given]})
    assert own.heard == ["asked 2?", "chose double", "said It is 4."]
    assert given.heard == [
        *("asked 2?", "model", "chose double", "double {'n': 2}", "got 4"),
        *("model", "It", " is", " 4.", "said It is 4."),
    ]


def test_a_models_handler_hears_each_request_once_in_a_run_or_outside_one(chat_server):
    diary, server = Diary(), chat_server("Hi.", "Bye.")
    llm = ChatOpenAI(base_url=server.url, api_key=KEY, callbacks=[diary])
    executor_of(llm).run("?", callbacks=[diary])
    asyncio.run(llm.ainvoke("?"))
    assert diary.heard == ["asked ?", "model", "Hi.", "said Hi.", "model", "Bye."]


def test_a_failing_handler_is_logged_unless_it_is_a_guard(caplog):
    class Guard(BaseCallbackHandler):
        def on_tool_start(self, serialized, input_str, **kwargs):
            raise PermissionError("No.")

    ran, guard = [], Guard()
    note = tool("note", description="Note it.")(lambda: ran.append(1))
    executor = executor_of([call("note"), "Done.", call("note")], [note])
    assert executor.run("?", callbacks=[guard]) == "Done." and "Guard" in caplog.text
    guard.raise_error = True
    with pytest.raises(PermissionError):
        executor.run("?", callbacks=[guard])
    assert ran == [1]


def test_astream_events_has_tokens_tools_and_the_output():
    executor = executor_of([call("double", n=2), "It is 4."]).with_config(run_name="Clerk")

    async def collect():
        return [event async for event in executor.astream_events("2?", version="v2")]

    events = asyncio.run(collect())
    data = {event["event"]: event["data"] for event in events}
    tokens = [e["data"]["chunk"].content for e in events if e["event"] == "on_chat_model_stream"]
    assert (events[0]["event"], events[0]["name"]) == ("on_chain_start", "Clerk")
    assert (data["on_tool_start"], data["on_tool_end"]) == ({"input": {"n": 2}}, {"output": 4})
    assert "".join(tokens) == events[-1]["data"]["output"]["output"] == "It is 4."


def test_memory_is_loaded_before_a_call_and_saved_once_it_has_ended():
    pay = tool("pay", description="Pay.", needs_approval=True)(lambda: "paid")
    model = ScriptedModel(["Hello.", call("pay"), "Paid."])
    executor = executor_of(model, [pay], memory=memory())
    list(executor.stream({"input": "I am Ada."}))
    with pytest.raises(RunPaused) as paused:
        executor.invoke("Pay.")
    assert model.requests[1].messages[1].content == "I am Ada."
    assert len(executor.memory.buffer) == 2
    executor.resume(paused.value.run_id, paused.value.pending[0].approve())
    executor.resume(paused.value.run_id)
    assert [m.content for m in executor.memory.buffer] == ["I am Ada.", "Hello.", "Pay.", "Paid."]


def with_sessions(runnable, books):
    return RunnableWithMessageHistory(
        runnable,
        lambda session_id: books.setdefault(session_id, ChatMessageHistory()),
        input_messages_key="input",
        history_messages_key="chat_history",
    )


def session(name):
    return {"configurable": {"session_id": name}}


def test_sessions_are_kept_apart():
    books, model = {}, ScriptedModel(lambda request: f"Seen {len(request.messages)}.")
    clerk = with_sessions(executor_of(model), books)
    assert clerk.invoke({"input": "a"}, session("ines"))["output"] == "Seen 2."
    assert asyncio.run(clerk.ainvoke({"input": "b"}, session("omar")))["output"] == "Seen 2."
    assert list(clerk.stream({"input": "c"}, session("ines")))[-1]["output"] == "Seen 4."
    assert str(books["ines"]) == "Human: a\nAI: Seen 2.\nHuman: c\nAI: Seen 4."
    with pytest.raises(ValueError, match="session_id"):
        clerk.invoke({"input": "d"})


def test_what_a_hook_removes_reaches_no_memory_history_or_handler():
    class Redact:
        def on_question(self, ctx, question):
            return re.sub(r"\d{16}", "[card]", question)

    books, diary, question = {}, Diary(), {"input": "Charge 4111111111111111."}
    remembering = executor_of(["Done."], hooks=[Redact()], memory=memory())
    remembering.invoke(question, {"callbacks": [diary]})
    list(
        with_sessions(executor_of(["Done."], hooks=[Redact()]), books).stream(question, session(1))
    )
    kept = [remembering.memory.buffer_as_str, str(books[1]), diary.heard[0]]
    assert all("[card]" in text and "4111" not in text for text in kept)


def test_the_user_the_context_and_files_reach_tools_and_the_model():
    def whoami(ctx: Context[dict]) -> str:
        """Say who asks."""
        return f"{ctx.user} in {ctx.data['region']}"

    model = ScriptedModel([call("whoami"), "Done."])
    clerk = with_sessions(executor_of(model, [whoami]), {})
    notes = File(b"Bring milk.", "text/plain", "notes.txt")
    clerk.invoke({"input": "Who?"}, session(1), user="ada", context={"region": "eu"}, files=[notes])
    question, *_, result = model.requests[1].messages[1:]
    assert result.content == "ada in eu"
    assert question.files == (notes,) or "Bring milk." in question.content


def test_an_executor_runs_batches_and_joins_pipes():
    executor = executor_of(ScriptedModel(lambda request: request.messages[-1].content.upper()))
    assert [each["output"] for each in executor.batch(["a", {"input": "b"}])] == ["A", "B"]
    assert (str.strip | executor | (lambda result: result["output"])).invoke(" c ") == "C"
    assert executor("d", return_only_outputs=True) == {"output": "D"}


def test_a_model_gives_text_streams_and_typed_answers_without_an_agent():
    class Tea(BaseModel):
        tins: int

    model = ScriptedModel(["Two words", "Plain", '```json\n{"tins": 9}\n```'])
    chain = ChatPromptTemplate.from_template("{x}") | model | StrOutputParser()
    assert list(filter(None, chain.stream("?"))) == ["Two", " words"]
    assert model.predict("?") == "Plain"
    assert model.with_structured_output(Tea).invoke("?") == Tea(tins=9)


def test_the_agent_api_needs_no_langchain():
    program = """
import sys

class Absent:
    def find_spec(self, name, *rest):
        assert not name.startswith("langchain"), name

sys.meta_path.insert(0, Absent())
from gofer import *

model = ScriptedModel(["Action: Calculator\\nAction Input: 6*7", "AI: 42", "Final Answer: 42"])
tools, memory = load_tools(["llm-math"], llm=model), ConversationBufferMemory("chat_history")
agent = initialize_agent(tools, model, "conversational-react-description", memory=memory)
agent.run("6*7?", callbacks=[StreamingStdOutCallbackHandler()])
AgentExecutor(create_react_agent(model, tools, hub.pull("hwchase17/react")), tools).run("?")
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("AI: 42")


def test_handlers_can_tell_a_summary_from_the_agents_reply():
    @tool
    def read(day: int) -> str:
        """Read a day of the log."""
        return f"Day {day}. " + "Calm. " * 200

    class Replies(BaseCallbackHandler):
        def on_llm_end(self, response, tags, **kwargs):
            heard.add((response.generations[0][0].text, *tags))

    days, heard = [call("read", day=day) for day in range(60)], set()
    model = ScriptedModel(
        lambda asked: (days.pop() if days else "Done.") if asked.tools else "Notes.",
        context_window=4000,
    )
    config = {"callbacks": [Replies()], "tags": ["mine"]}
    executor_of(model, [read], max_iterations=99).invoke({"input": "Go."}, config)
    assert heard == {("", "mine"), ("Notes.", "mine", "summary"), ("Done.", "mine")}


def test_handlers_hear_of_a_call_that_waits_when_it_ends():
    def choose(ctx: Context) -> Wait:
        """Ask."""
        ctx.emit("asking")
        return Wait.question("Which?")

    executor, diary = executor_of([call("choose"), "Done."], [tool(choose)]), Diary()
    diary.raise_error = True
    with pytest.raises(RunPaused) as paused:
        executor.invoke({"input": "Go."}, {"callbacks": [diary]})
    assert diary.heard[-1] == "choose {}"
    executor.send(run_id := paused.value.run_id, "No hurry.")
    executor.resume(run_id, paused.value.pending[0].answer("Blue."), config={"callbacks": [diary]})
    assert "got Blue." in diary.heard and diary.heard[-1] == "said Done."
