"""Earlier turns help a later one, and never spoil it: a conversation's, or a caller's own."""

import threading
from contextlib import suppress
from dataclasses import replace

import pytest

from gofer import (
    Agent,
    AgentExecutor,
    AIMessage,
    Blocked,
    ChatPromptTemplate,
    ContextOverflow,
    HookFailed,
    HumanMessage,
    MemoryToolkit,
    ModelError,
    Retry,
    ScriptedModel,
    SystemMessage,
    create_tool_calling_agent,
    tool,
)

call = ScriptedModel.call
PROMPT = ChatPromptTemplate.from_messages(
    [("placeholder", "{chat_history}"), ("user", "{input}"), ("placeholder", "{agent_scratchpad}")]
)


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    return tmp_path / "runs.db" if request.param == "sqlite" else None


def shown(request):
    return "\n".join(str(message.content) for message in request.messages)


def search() -> str:
    """Search."""
    return "A forbidden page."


def filtered(request):
    if "forbidden" in shown(request):
        raise ModelError("Content Exists Risk")
    return call("search") if request.messages[-1].content == "Search." else "At nine."


def executor_on(model):
    return AgentExecutor(agent=create_tool_calling_agent(model, [search], PROMPT), tools=[search])


@pytest.mark.parametrize("question", ["A forbidden topic.", "Search."])
def test_what_a_provider_refused_is_sent_once_more_and_then_never(store, question):
    agent = Agent(model := ScriptedModel(filtered), [search], store=store)
    agent.run("I am Lin.", conversation="c")
    with pytest.raises(ModelError):
        agent.run(question, conversation="c")
    model.requests.clear()
    later = [agent.run("When do you open?", conversation="c") for _ in range(3)]
    assert ["forbidden" in shown(request) for request in model.requests] == [
        True,
        False,
        False,
        False,
    ]
    assert "I am Lin." in shown(model.requests[-1])
    assert "forbidden" in str(agent.store.messages("c"))
    assert agent.replay(later[0].run_id).output == "At nine."


def test_a_refused_turn_that_a_hook_kept_back_at_first_is_still_withheld(store):
    class Latest:
        def before_model(self, ctx, request):
            return None if ctx.steps else replace(request, messages=request.messages[-1:])

    def reply(request):
        return call("look") if request.messages[-1].content == "Look." else filtered(request)

    look = tool("look", description="Look.")(lambda: "A sign.")
    agent = Agent(ScriptedModel(reply), [look], hooks=[Latest()], store=store)
    with pytest.raises(ModelError):
        agent.run("A forbidden topic.", conversation="c")
    assert agent.run("Look.", conversation="c").output == "At nine."


def test_a_turn_is_not_blamed_for_a_key_that_has_expired(store):
    agent = Agent(ScriptedModel(lambda request: ModelError("The key has expired.")), store=store)
    for question in "Book a table for six.", "Try again.":
        with pytest.raises(ModelError):
            agent.run(question, conversation="c", run_id=question)
    agent.model = ScriptedModel(["Booked."])
    agent.resume("Try again.")
    assert "for six" in shown(agent.model.requests[0])


def test_what_before_model_blocked_is_no_part_of_the_next_turn(store):
    class OnlyTheNewest:
        def before_model(self, ctx, request):
            if "forbidden" in request.messages[-1].content:
                raise Blocked("We do not discuss that.")

    agent = Agent(ScriptedModel(["At nine."]), hooks=[OnlyTheNewest()], store=store)
    assert agent.run("A forbidden topic.", conversation="c").reason == "blocked"
    agent.run("When do you open?", conversation="c")
    assert "forbidden" not in shown(agent.model.requests[0])


def test_an_answer_that_was_sent_back_is_not_in_the_conversation(store):
    class Policy:
        def on_answer(self, ctx, output):
            if "cost us" in output:
                raise Retry("Keep our costs to yourself.")

    agent = Agent(ScriptedModel(["It cost us 3.", "It is 9."]), hooks=[Policy()], store=store)
    agent.run("How much?", conversation="c")
    assert [message.content for message in agent.store.messages("c")] == ["How much?", "It is 9."]


def test_a_call_that_timed_out_is_uncertain_in_later_turns_until_it_is_made(store):
    paid, release = [], threading.Event()

    @tool(timeout=0.05)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return release.wait(60)

    agent = Agent(ScriptedModel([call("pay", amount=5), "Done."] * 3), [pay], store=store)
    agent.run("Pay.", conversation="c")
    agent.store.prune(0)
    paused = agent.run("Well?", conversation="c")
    assert [pending.kind for pending in paused.pending] == ["uncertain"]
    release.set()
    pay.timeout = None
    agent.resume(paused.run_id, paused.pending[0].approve())
    assert agent.run("And next month's.", conversation="c").status == "finished"
    assert paid == [5, 5, 5]


def test_an_old_turn_that_is_resumed_does_not_repeat_a_later_one(store):
    def pay(amount: int) -> str:
        """Pay."""
        return "Receipt 4471."

    script = [ModelError("Down."), call("pay", amount=5), "Paid.", call("pay", amount=5)]
    agent = Agent(ScriptedModel(script), [pay], store=store)
    with pytest.raises(ModelError):
        agent.run("Pay Lin.", conversation="c", run_id="old")
    agent.run("Please pay her.", conversation="c")
    assert [pending.kind for pending in agent.resume("old").pending] == ["uncertain"]
    sent = shown(agent.model.requests[-1])
    assert "4471" in sent and sent.count("Pay Lin.") == 1
    assert agent.store.load("old").last_request.messages == agent.model.requests[-1].messages


def test_a_conversation_that_is_deleted_while_a_hook_runs_stays_deleted(store):
    class Slow:
        def on_question(self, ctx, question):
            agent.store.delete_user("lin")

    agent = Agent(ScriptedModel(["Noted.", "No idea."]), store=store)
    agent.run("My locker is 4471.", user="lin", conversation="c")
    agent.hooks.append(Slow())
    agent.run("Which locker?", user="lin", conversation="c")
    assert "4471" not in shown(agent.model.requests[-1])


def test_a_result_stays_as_it_was_when_its_run_goes_on(store):
    script = [call("search"), call("search"), "Done."]
    agent = Agent(ScriptedModel(script), [tool(search, needs_approval=True)], store=store)
    results = [agent.run("Go")]
    while results[-1].pending:
        results.append(agent.resume(results[0].run_id, results[-1].pending[0].approve()))
    seen = [(len(result.steps), result.to_dict()["output"]) for result in results]
    assert seen == [(0, None), (1, None), (2, "Done.")]


def test_a_given_history_that_does_not_fit_is_summarised():
    def reply(request):
        if len(shown(request)) > 6_000:
            raise ContextOverflow("Too long.")
        return "They like tea." if "Summarise" in shown(request) else "At nine."

    history = [SystemMessage("Be kind."), *[HumanMessage("word " * 60), AIMessage("I see.")] * 40]
    inputs = {"input": "When do you open?", "chat_history": history}
    model = ScriptedModel(reply)
    assert executor_on(model).invoke(inputs)["output"] == "At nine."
    first, second, *_ = model.requests[-1].messages
    assert first.content == "Be kind." and "They like tea." in second.content


def test_a_given_history_with_a_refused_question_is_answered():
    inputs = {"input": "When do you open?", "chat_history": [("user", "A forbidden topic.")]}
    assert executor_on(ScriptedModel(filtered)).invoke(inputs)["output"] == "At nine."


def test_a_given_history_that_was_cut_in_a_call_is_mended():
    asked = {"role": "assistant", "tool_calls": [{"id": "b", "function": {"name": "search"}}]}
    history = [{"role": "tool", "tool_call_id": "a", "content": "Found."}, asked]
    executor_on(model := ScriptedModel(["Hi."])).invoke({"input": "Hi", "chat_history": history})
    found, _, unknown, _ = model.requests[0].messages
    assert (found.type, "Found." in found.content) == ("human", True)
    assert (unknown.tool_call_id, "may have taken effect" in unknown.content) == ("b", True)


@pytest.mark.parametrize("error", [Blocked, RuntimeError])
def test_a_word_that_a_hook_has_come_to_refuse_costs_one_turn(store, error):
    class Moderation:
        def before_model(self, ctx, request):
            if "tea" in shown(request):
                raise error("We do not discuss that.")

    agent = Agent(ScriptedModel(lambda request: "Noted."), store=store)
    for question in "I like tea.", "I am Lin.":
        agent.run(question, conversation="c")
    agent.hooks.append(Moderation())
    with suppress(HookFailed):
        agent.run("Hello?", conversation="c")
    assert agent.run("My locker is 4471.", conversation="c").status == "finished"
    agent.run("Which locker?", conversation="c")
    assert "4471" in shown(agent.model.requests[-1])


def test_an_old_approval_does_not_repeat_what_a_later_turn_has_done(store):
    script = [call("search"), call("search"), "Found."]
    agent = Agent(ScriptedModel(script), [tool(search, needs_approval=True)], store=store)
    old, new = (agent.run(question, conversation="c") for question in ("Search.", "Well?"))
    agent.resume(new.run_id, new.pending[0].approve())
    assert agent.resume(old.run_id, old.pending[0].approve()).pending[0].kind == "uncertain"


@pytest.mark.parametrize("conversation", ["c", "d", None])
def test_a_fact_that_the_provider_refuses_does_not_spoil_its_users_runs(store, conversation):
    agent = Agent(ScriptedModel(["Hello."]), [MemoryToolkit()], store=store)
    agent.run("I am Lin.", user="lin", conversation="c")
    agent.model = ScriptedModel([call("remember", fact="A forbidden wish."), ModelError("Risk")])
    with pytest.raises(ModelError):
        agent.run("Note it.", user="lin", conversation="c")
    agent.model = model = ScriptedModel(filtered)
    later = agent.run("When do you open?", user="lin", conversation=conversation)
    assert "facts about the user are left out" in shown(model.requests[-1])
    assert ("I am Lin." in shown(model.requests[-1])) == (conversation == "c")
    assert agent.replay(later.run_id).output == "At nine."


def test_a_finished_turn_that_is_refused_in_a_summary_costs_no_turn(store):
    def reply(request):
        return filtered(request) if "Summarise" in shown(request) else "Noted."

    agent = Agent(ScriptedModel(reply, context_window=3000), store=store)
    for question in "A forbidden topic. " * 200, "word " * 700, "Hello?":
        assert agent.run(question, conversation="c").output == "Noted."
