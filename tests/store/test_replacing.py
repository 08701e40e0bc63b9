"""`replaces=` takes turns out of a conversation, and keeps word of what they did."""

import threading

import pytest

from gofer import (
    Agent,
    AgentExecutor,
    Blocked,
    ChatPromptTemplate,
    ModelError,
    RunEnded,
    RunNotFound,
    ScriptedModel,
    UsageError,
    WrongUser,
    create_tool_calling_agent,
    tool,
)

call = ScriptedModel.call


@pytest.fixture
def paid():
    return []


@pytest.fixture
def agent(anywhere, paid):
    def pay(amount: int) -> str:
        """Send money."""
        paid.append(amount)
        return f"Receipt R-{amount}."

    @tool(idempotent=True)
    def look(item: str) -> str:
        """Look something up."""
        return "On the shelf."

    tools = [pay, look, tool("wire", needs_approval=True)(pay)]
    return Agent(ScriptedModel([]), tools, store=anywhere)


def ask(agent, question, *script, **options):
    agent.model = ScriptedModel(script or ["Noted."])
    return agent.run(question, conversation="c", **options)


def shown(agent):
    return "\n".join(str(message.content) for message in agent.model.requests[0].messages)


def questions(agent):
    return [turn.messages[0].content for turn in agent.store.turns("c")]


def test_an_edit_drops_its_turn_and_those_after_it_and_keeps_their_runs(agent):
    _, goats, hens = (ask(agent, each) for each in ("Bees.", "Goats.", "Hens."))
    geese = ask(agent, "Geese.", replaces=goats.run_id)
    assert shown(agent) == "Bees.\nNoted.\nGeese."
    ask(agent, "Ducks.")
    assert shown(agent) == "Bees.\nNoted.\nGeese.\nNoted.\nDucks."
    assert [m.content for m in agent.store.messages("c")][::2] == ["Bees.", "Geese.", "Ducks."]
    assert [(each.turns, each.title) for each in agent.store.conversations()] == [(3, "Bees.")]
    assert len(agent.store.runs()) == 5
    assert [m.content for m in agent.store.load(hens.run_id).recalled.messages][2] == "Goats."
    for run, question in ((hens, "Hens."), (geese, "Geese.")):
        assert agent.replay(run.run_id).output == "Noted.", question


def test_the_first_turn_can_be_regenerated_again_and_again(agent):
    first = ask(agent, "Name a boat.", "Ark.")
    second = ask(agent, "Name a boat.", "Argo.", replaces=first.run_id)
    ask(agent, "Name a ship.", "Beagle.", replaces=second.run_id)
    ask(agent, "Name a raft.", "Kon-Tiki.", replaces=first.run_id)  # from a tab that is behind
    assert shown(agent) == "Name a raft."
    assert [(each.turns, each.title) for each in agent.store.conversations()] == [
        (1, "Name a raft.")
    ]


@pytest.mark.parametrize("is_pruned", [False, True])
def test_the_model_is_told_of_the_effects_for_good(agent, is_pruned):
    run = ask(agent, "Pay Ada.", call("look", item="Ada"), call("pay", amount=5), "Paid her.")
    if is_pruned:
        agent.store.prune(0)
    for question in ("Pay Bo.", "Pay Cy."):
        run = ask(agent, question, replaces=run.run_id)
        assert shown(agent).count('pay {"amount": 5} -> Receipt R-5.') == 1
        assert not any(word in shown(agent) for word in ("Ada", "Paid her", "look"))
    assert [message.content for message in agent.store.messages("c")] == ["Pay Cy.", "Noted."]


def test_the_model_is_told_of_a_sub_agents_effects(agent):
    clerk = Agent(ScriptedModel([call("pay", amount=7), "Done."]), agent.tools, name="clerk")
    agent.tools = [clerk]
    run = ask(agent, "Pay.", call("clerk", task="See to it."), "Paid.")
    ask(agent, "Pay.", replaces=run.run_id)
    assert 'pay {"amount": 7}' in shown(agent)


def test_a_replaced_turn_can_no_longer_be_approved(agent, paid):
    paused = ask(agent, "Wire 900.", call("wire", amount=900))
    ask(agent, "Wire nothing.", replaces=paused.run_id)
    assert shown(agent) == "Wire nothing."
    with pytest.raises(RunEnded):
        agent.send(paused.run_id, paused.pending[0].approve())
    assert (agent.resume(paused.run_id).reason, paid) == ("cancelled", [])
    assert questions(agent) == ["Wire nothing."]


def test_a_turn_under_way_is_stopped_and_its_call_is_not_repeated_unasked(agent):
    began, replaced, made = threading.Event(), threading.Event(), []

    def send(amount: int) -> str:
        """Send money slowly."""
        made.append(amount)
        began.set()
        replaced.wait(60)
        return "Sent."

    model = ScriptedModel([call("send", amount=5), call("send", amount=6)])
    slow, agent.tools = Agent(model, [send], store=agent.store), [send]
    options = {"conversation": "c", "run_id": "slow"}
    (thread := threading.Thread(target=slow.run, args=["Send 5."], kwargs=options)).start()
    assert began.wait(60)
    again = ask(agent, "Send five.", call("send", amount=5), replaces="slow")
    replaced.set()
    thread.join()
    assert ([each.kind for each in again.pending], made) == (["uncertain"], [5])
    assert agent.store.run("slow").reason == "cancelled"
    assert questions(agent) == ["Send five."]


def test_an_earlier_turn_that_ended_later_stays(agent):
    paused = ask(agent, "Wire 9.", call("wire", amount=9))
    later = ask(agent, "Hens.")
    agent.model = ScriptedModel(["Wired."])
    agent.resume(paused.run_id, paused.pending[0].approve())
    geese = ask(agent, "Geese.", replaces=later.run_id)
    assert questions(agent) == ["Wire 9.", "Geese."]
    assert "Hens" not in shown(agent) + str(agent.store.load(geese.run_id).recalled)


@pytest.mark.parametrize(("number", "is_kept"), [(0, False), (3, True)])
def test_a_summary_goes_only_if_it_tells_of_a_replaced_turn(agent, number, is_kept):
    def reply(request):
        is_summary = "Summarise" in request.messages[-1].content
        return "A summary of sheep." if is_summary else "Noted."

    agent.model = ScriptedModel(reply, context_window=3000)
    texts = ["sheep " * 500, "goats " * 500, "Hens.", "Ducks."]
    runs = [agent.run(text, conversation="c") for text in texts]
    assert agent.store.recall("c").summary
    ask(agent, "Geese.", replaces=runs[number].run_id)
    assert ("sheep" in shown(agent)) == is_kept


def test_a_summary_that_was_being_written_does_not_bring_a_replaced_turn_back(agent):
    def reply(request):
        if "Summarise" not in request.messages[-1].content:
            return "Noted."
        agent.store.take_back("c", ["sheep"], [])  # as an edit does, before its cancel is read
        return "A summary of sheep."

    agent.model = ScriptedModel(reply, context_window=3000)
    for name in ("sheep", "goats", "hens"):
        agent.run(f"{name} " * 500, conversation="c", run_id=name)
    ask(agent, "Geese.")
    assert "goats" in shown(agent) and "sheep" not in shown(agent)


def test_a_failed_turn_is_replaced_and_a_failed_edit_can_be_resumed(agent):
    with pytest.raises(ModelError):
        ask(agent, "Hens.", ModelError("Down."), run_id="first")
    with pytest.raises(ModelError):
        ask(agent, "Geese.", ModelError("Down."), run_id="edit", replaces="first")
    ask(agent, "Ducks.")
    ask(agent, "Geese.", run_id="edit", replaces="first")
    assert questions(agent) == ["Ducks.", "Geese."]
    with pytest.raises(UsageError, match="exists"):
        ask(agent, "Geese.", run_id="edit")


def test_an_edit_that_a_hook_blocks_still_takes_the_old_turn_out(agent):
    class Guard:
        def on_question(self, ctx, question):
            if "secret" in question:
                raise Blocked("No.")

    agent.hooks = [Guard()]
    blocked = ask(agent, "A secret.", replaces=ask(agent, "Hens.").run_id)
    ask(agent, "Geese.", replaces=blocked.run_id)
    assert shown(agent) == "Geese."


def test_only_a_turn_of_ones_own_conversation_is_replaced(agent):
    mine = ask(agent, "Bees.", user="ada")
    agent.model = ScriptedModel(["Noted."])
    other = agent.run("Goats.", conversation="d", user="bo")
    for run_id in (other.run_id, "nowhere", "new"):
        with pytest.raises(RunNotFound, match="none to replace"):
            ask(agent, "Geese.", user="ada", run_id="new", replaces=run_id)
    with pytest.raises(WrongUser):
        ask(agent, "Geese.", user="bo", replaces=mine.run_id)
    with pytest.raises(UsageError, match="conversation="):
        agent.run("Geese.", replaces=mine.run_id)
    assert (questions(agent), len(agent.store.runs())) == (["Bees."], 2)


def test_deleting_the_conversation_deletes_what_was_replaced(agent):
    run = ask(agent, "Pay.", call("pay", amount=5), "Paid.")
    ask(agent, "Hens.", replaces=run.run_id)
    agent.store.delete_conversation("c")
    ask(agent, "Geese.", run_id=run.run_id)
    assert (shown(agent), questions(agent)) == ("Geese.", ["Geese."])


def test_a_classic_executor_replaces_a_turn(anywhere):
    slots = [("placeholder", "{chat_history}"), ("human", "{input}")]
    prompt = ChatPromptTemplate.from_messages([*slots, ("placeholder", "{agent_scratchpad}")])
    pipe = create_tool_calling_agent(model := ScriptedModel(["Quack.", "Honk."]), [], prompt)
    executor = AgentExecutor(agent=pipe, tools=[], store=anywhere)
    executor.invoke({"input": "Ducks?"}, conversation="c", run_id="ducks")
    executor.invoke({"input": "Geese?"}, conversation="c", replaces="ducks")
    assert [message.content for message in model.requests[1].messages] == ["Geese?"]
    assert [message.content for message in anywhere.messages("c")] == ["Geese?", "Honk."]
