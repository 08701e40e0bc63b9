import itertools

import pytest
from langchain_classic import memory as memories
from langchain_core import messages as theirs
from langchain_core.chat_history import InMemoryChatMessageHistory

import gofer
from gofer import (
    AIMessage,
    ChatMessageHistory,
    ConversationBufferMemory,
    ConversationBufferWindowMemory,
    HumanMessage,
    ScriptedModel,
    SQLChatMessageHistory,
)


def talk(memory, *turns):
    for turn in turns:
        memory.save_context({"input": f"q{turn}"}, {"output": f"a{turn}"})
    return memory.load_memory_variables({})


def test_a_memory_gives_a_transcript_or_messages():
    assert talk(ConversationBufferMemory(ai_prefix="Bot"), 1) == {"history": "Human: q1\nBot: a1"}
    memory = ConversationBufferMemory(memory_key="past", return_messages=True)
    assert talk(memory, 1) == {"past": [HumanMessage("q1"), AIMessage("a1")]}


@pytest.mark.parametrize(("k", "shown"), [(0, ""), (1, "Human: q3\nAI: a3")])
def test_a_window_shows_the_last_turns_and_keeps_all(k, shown):
    memory = ConversationBufferWindowMemory(k=k)
    assert talk(memory, 1, 2, 3) == {"history": shown}
    assert len(memory.chat_memory.messages) == 6


def test_a_memory_asks_which_of_several_inputs_to_keep():
    with pytest.raises(ValueError, match=r"input_key .* a, b"):
        ConversationBufferMemory().save_context({"a": "1", "b": "2"}, {"output": "3"})


def test_langchains_history_is_given_its_own_messages():
    history = InMemoryChatMessageHistory()
    assert talk(ConversationBufferMemory(chat_memory=history), 1)["history"] == "Human: q1\nAI: a1"
    assert history.messages == [theirs.HumanMessage("q1"), theirs.AIMessage("a1")]


def test_a_history_takes_its_url_as_older_programs_give_it(tmp_path):
    url = f"sqlite:///{tmp_path}/chat.db"
    SQLChatMessageHistory("ada", connection_string=url).add_user_message("Hi")
    assert SQLChatMessageHistory("ada", url).messages == [HumanMessage("Hi")]


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_turn_that_paused_reaches_its_history_once_resumed(tmp_path, elsewhere):
    histories = {"s": ChatMessageHistory(), "other": ChatMessageHistory()}
    pay = gofer.tool("pay", description="Pay.", needs_approval=True)(lambda: "Paid.")
    slots = [("placeholder", "{past}"), ("user", "{input}"), ("placeholder", "{agent_scratchpad}")]
    model = ScriptedModel([ScriptedModel.call("pay"), "It is paid."])

    def build():
        agent = gofer.create_tool_calling_agent(model, [pay], gofer.ChatPromptTemplate(slots))
        executor = gofer.AgentExecutor(agent, [pay], store=tmp_path / "runs.db")
        keys = {"input_messages_key": "input", "history_messages_key": "past"}
        return executor, gofer.RunnableWithMessageHistory(
            executor, lambda id: histories[id], **keys
        )

    (executor, chat), config = build(), {"configurable": {"session_id": "s"}}
    with pytest.raises(gofer.RunPaused) as paused:
        chat.invoke({"input": "Pay."}, config)
    resumer, run_id = build()[1] if elsewhere else executor, paused.value.run_id
    resumer.resume(run_id, paused.value.pending[0].approve(), config=config)
    resumer.resume(run_id, config=config)
    assert [message.content for message in histories["s"].messages] == ["Pay.", "It is paid."]


def executor_with(memory=None, *replies, tools=()):
    slots = [
        ("placeholder", "{history}"),
        ("user", "{input}"),
        ("placeholder", "{agent_scratchpad}"),
    ]
    model = ScriptedModel(list(replies) or (lambda request: repr(request.messages)))
    agent = gofer.create_tool_calling_agent(model, tools, gofer.ChatPromptTemplate(slots))
    return gofer.AgentExecutor(agent, tools, memory=memory)


def in_session(history):
    keys = {"input_messages_key": "input", "history_messages_key": "history"}
    return gofer.RunnableWithMessageHistory(executor_with(), lambda: history, **keys)


def in_memory(history):
    return executor_with(ConversationBufferMemory(chat_memory=history, return_messages=True))


def in_langchains_memory(history):
    return executor_with(
        memories.ConversationBufferMemory(chat_memory=history, return_messages=True)
    )


@pytest.mark.parametrize("other", ["bo", None])
@pytest.mark.parametrize(
    ("build", "kind"),
    [
        *itertools.product([in_session, in_memory], ["gofer", "langchain", "stored"]),
        (in_langchains_memory, "langchain"),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_history_belongs_to_its_first_user(tmp_path, build, kind, other):
    kept = ChatMessageHistory() if kind == "gofer" else InMemoryChatMessageHistory()

    def ask(text, user):
        url = f"sqlite:///{tmp_path}/chat.db"
        history = SQLChatMessageHistory("s", connection=url) if kind == "stored" else kept
        return build(history).invoke({"input": text}, user=user)["output"]

    ask("My passport is X99.", "ada")
    with pytest.raises(gofer.WrongUser, match="conversation="):
        ask("What did I say?", other)
    assert "X99" in ask("What did I say?", "ada")


def test_a_run_is_not_resumed_into_the_memory_of_another_user():
    pay = gofer.tool("pay", description="Pay.", needs_approval=True)(lambda: "Paid.")
    executor = executor_with(None, ScriptedModel.call("pay"), "Hello.", tools=[pay])
    with pytest.raises(gofer.RunPaused) as paused:
        executor.invoke({"input": "Pay."}, user="bo")
    executor.memory = ConversationBufferMemory(return_messages=True)
    executor.invoke({"input": "Hello."}, user="ada")
    with pytest.raises(gofer.WrongUser):
        executor.resume(paused.value.run_id, paused.value.pending[0].approve())


def test_a_memory_of_any_class_belongs_to_its_first_user():
    class Notes:
        def __init__(self):
            self.memory = []

        def load_memory_variables(self, inputs):
            return {"history": self.memory}

        def save_context(self, inputs, outputs):
            self.memory.append(inputs["input"])

    theirs = memories.ConversationBufferMemory(return_messages=True, input_key="input")
    combined = memories.CombinedMemory(memories=[theirs])
    for first, second in [
        (notes := Notes(), notes),
        (combined, memories.ReadOnlySharedMemory(memory=theirs)),
    ]:
        executor_with(first).invoke({"input": "My passport is X99."}, user="ada")
        with pytest.raises(gofer.WrongUser):
            executor_with(second).invoke({"input": "What did I say?"}, user="bo")
