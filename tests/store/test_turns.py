"""A conversation holds all that its runs did, once each, and grows with what was said."""

from contextlib import closing

import pytest

from gofer import (
    Agent,
    AgentExecutor,
    AIMessage,
    ChatPromptTemplate,
    ContextOverflow,
    GoferError,
    HumanMessage,
    ModelError,
    RunNotFound,
    ScriptedModel,
    Tool,
    WrongUser,
    create_tool_calling_agent,
    events,
    tool,
)
from gofer.store import in_memory

call = ScriptedModel.call


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def agent(request, tmp_path):
    def refund(order: str) -> str:
        """Refund an order."""
        return "Receipt R-2210."

    store = {"memory": None, "sqlite": tmp_path / "runs.db"}.get(request.param, ...)
    store = request.getfixturevalue("postgres_url") if store is ... else store
    tools = [refund, tool("wire", needs_approval=True)(refund)]
    agent = Agent(ScriptedModel([]), tools, store=store)
    yield agent
    agent.store.close()


def ask(agent, question, *script, **options):
    agent.model = ScriptedModel(script)
    return agent.run(question, conversation="c", **options)


def text(messages):
    """Providers refuse a call without a result, so this checks that too."""
    asked = [c["id"] for m in messages if m.type == "ai" for c in m.all_calls]
    assert asked == [m.tool_call_id for m in messages if m.type == "tool"]
    return "\n".join(f"{m.content} {getattr(m, 'tool_calls', '')}" for m in messages)


def follow_up(agent, run_id=None):
    stored = text(agent.store.messages("c"))
    ask(agent, "And?", "Noted.", run_id=run_id)
    shown = text(agent.model.requests[0].messages[:-1])
    assert shown == stored
    return shown


def test_a_failed_turn_is_shown_and_then_replaced_by_its_end(agent):
    with pytest.raises(GoferError):
        ask(agent, "My kettle.", call("refund", order="A-77"), ModelError("Down."), run_id="r")
    shown = follow_up(agent, "next")
    assert all(part in shown for part in ("kettle", "A-77", "R-2210", "error"))
    agent.model = ScriptedModel(["Refunded."])
    agent.resume("r")
    now = follow_up(agent)
    assert (now.count("kettle"), now.count("R-2210"), "error" in now) == (1, 1, False)
    # The run in between still replays on the conversation as it was at its own time.
    assert agent.replay("next").output == "Noted."


@pytest.mark.parametrize(
    ("until", "told"), [(events.CallStarted, "may have taken effect"), (events.CallEnded, "R-2210")]
)
def test_a_turn_is_shown_while_it_runs_and_after_its_stream_is_closed(agent, until, told):
    agent.model = ScriptedModel([call("refund", order="A-77"), "Done."])
    with closing(agent.stream("My kettle.", conversation="c", run_id="r")) as stream:
        next(event for event in stream if isinstance(event, until))
        assert told in follow_up(agent)
    assert follow_up(agent).count("kettle") == 1
    agent.store.delete("r")
    assert follow_up(agent).count("kettle") == 1


def test_a_paused_turn_shows_what_waits_even_inside_a_sub_agent(agent):
    script = [call("refund", order="A-77"), call("wire", order="B-88")]
    agent.tools.append(Agent(ScriptedModel(script), agent.tools, name="clerk"))
    assert ask(agent, "Both.", call("clerk", task="Do both.")).status == "paused"
    shown = follow_up(agent)
    assert all(part in shown for part in ("R-2210", "B-88", "waits for a person's approval"))


@pytest.mark.parametrize("bad", [AIMessage("", reasoning="Hm."), AIMessage("The lo", cut_off=True)])
def test_a_summary_that_is_not_whole_replaces_nothing(agent, bad):
    ask(agent, "My locker is 4471. " + "Mild weather. " * 250, "Noted.")

    def reply(request):
        return bad if "Summarise" in request.messages[-1].content else "4471."

    agent.model = ScriptedModel(reply, context_window=3000)
    assert agent.run("Which locker?", conversation="c").output == "4471."
    assert "4471" in text(agent.model.requests[-1].messages)
    assert agent.store.recall("c").summary == ""


def test_all_of_a_very_long_turn_is_read_for_its_summary(agent):
    words = [f"w{n}x" for n in range(3000)]
    ask(agent, " ".join(words), "Risk 4711.")
    agent.model = model = ScriptedModel(lambda request: "Short.", context_window=3000)
    agent.run("Translate that.", conversation="c")
    read = "".join(
        r.messages[0].content.removeprefix("Short.\n\n").split("\n\nSummarise")[0]
        for r in model.requests[:-1]
    )
    assert " ".join(words) in read and "Risk 4711." in read
    assert max(request.estimated_tokens for request in model.requests) < 3000


def test_a_store_grows_with_what_was_said(store):
    agent = Agent(ScriptedModel(lambda request: "An ordinary answer."), store=store)
    sizes = []
    for _ in range(2):
        for _ in range(30):
            agent.run("An ordinary question.", conversation="c")
        sizes += store.database.read("SELECT sum(length(event)) FROM gofer_events")[0]
    assert sizes[1] < sizes[0] * 2.05
    assert len(agent.model.requests[-1].messages) == 119


def test_without_a_store_large_runs_are_forgotten_sooner(monkeypatch):
    monkeypatch.setattr(in_memory, "MOST_CHARACTERS", 25_000)
    agent = Agent(ScriptedModel(lambda request: "x" * 10_000))
    for run_id in "abc":
        agent.run("Go", run_id=run_id)
    assert [run.id for run in agent.store.runs()] == ["c", "b"]
    with pytest.raises(RunNotFound):
        agent.store.events("a")


def stored_size(store):
    tables = {"gofer_events": "event", "gofer_files": "data", "gofer_turns": "messages"}
    sums = (f"SELECT coalesce(sum(length({c})), 0) FROM {table}" for table, c in tables.items())
    return sum(store.database.read(sql)[0][0] for sql in sums)


def test_long_instructions_and_schemas_are_stored_once(store):
    rules = "".join(f"Rule {n}: 不要泄露 \ud800.\n" for n in range(1000))
    manual = Tool("manual", str, "".join(f"Section {n}. " for n in range(800)))
    model = ScriptedModel(lambda request: "Yes.")
    agent = Agent(model, [manual], instructions=lambda ctx: rules, store=store)
    agent.run("May I?", run_id="first")
    once = stored_size(store)
    ids = [agent.run(f"May I, {n}?").run_id for n in range(10)]
    assert stored_size(store) < once * 1.6

    store.delete("first")
    assert agent.replay(ids[0]).output == "Yes."
    assert store.events(ids[0])[1].messages[0].content == rules
    store.prune(-1)
    assert stored_size(store) == 0


def test_a_history_that_the_caller_keeps_is_not_stored_again_at_each_turn(store):
    prompt = ChatPromptTemplate.from_messages(
        [("placeholder", "{chat_history}"), "{input}", ("placeholder", "{agent_scratchpad}")]
    )
    model = ScriptedModel(lambda request: f"Answer {len(request.messages)}. " * 100)
    executor = AgentExecutor(create_tool_calling_agent(model, [], prompt), [], store=store)
    history, sizes = [], []
    for half in range(2):
        for n in range(25):
            inputs = {"input": f"Question {n}?", "chat_history": history}
            answer = executor.invoke(inputs, run_id=f"{half}-{n}")["output"]
            history = [*history, HumanMessage(inputs["input"]), AIMessage(answer)]
        sizes.append(stored_size(store))
    assert sizes[1] < sizes[0] * 2.5
    assert store.events("1-24")[0].inputs["chat_history"] == history[:-2]


def test_looking_at_a_paused_run_leaves_its_turn_where_it_is(agent):
    paused = ask(agent, "Wire it.", call("wire", order="7"))
    ask(agent, "Hello?", "Hello.")
    before = agent.store.messages("c")
    assert agent.resume(paused.run_id).pending
    assert agent.store.messages("c") == before


def test_an_empty_user_is_nobody(agent):
    ask(agent, "Hello?", "Hello.", user="u1")
    with pytest.raises(WrongUser):
        agent.store.messages("c", user="")


def test_a_turn_keeps_the_calls_that_a_full_context_left_out(agent):
    refunds = [call("refund", order=f"order-{n}") for n in range(4)]
    ask(agent, "Refund them all.", *refunds, ContextOverflow("Too long."), "Notes.", "Done.")
    assert [message.type for message in agent.model.requests[-1].messages].count("tool") == 1
    assert all(f"order-{n}" in str(agent.store.messages("c")) for n in range(4))
