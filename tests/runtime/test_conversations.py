import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import chat_server as served
from support.running import last_text

from gofer import Agent, ScriptedModel, open_store

call = ScriptedModel.call


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    memory = Agent(ScriptedModel([])).store
    return memory if request.param == "memory" else open_store(tmp_path / "runs.db")


def echo(text: str) -> str:
    """Return the text."""
    return text


def test_a_later_run_sees_earlier_turns_of_its_own_conversation(run, store):
    first = Agent(ScriptedModel([call("echo", text="猫"), "A cat.", "Other."]), [echo], store=store)
    run(first, "Which pet?", conversation="ada")
    run(first, "Elsewhere", conversation="bob")
    model = ScriptedModel(["Four."])
    run(Agent(model, [echo], store=store), "How many legs?", conversation="ada")
    said = [message.content for message in model.requests[0].messages]
    assert said == ["Which pet?", "", "猫", "A cat.", "How many legs?"]
    assert [(c.id, c.turns) for c in store.conversations()] == [("ada", 2), ("bob", 1)]
    store.delete_conversation("ada")
    assert store.messages("ada") == []
    assert [info.question for info in store.runs()] == ["Elsewhere"]


def test_a_stopped_run_leaves_one_whole_turn_even_if_it_is_resumed(store):
    model = ScriptedModel([call("echo", text="a"), "Done."])
    stopped = Agent(model, [echo], store=store, max_iterations=1).run("Go", conversation="c")
    assert [m.type for m in store.messages("c")] == ["human", "ai", "tool", "ai"]
    Agent(model, [echo], store=store).resume(stopped.run_id)
    assert [m.content for m in store.messages("c")] == ["Go", "", "a", "Done."]


def test_runs_at_once_do_not_interleave_their_turns(store):
    barrier = threading.Barrier(4, timeout=30)

    def reply(request):
        barrier.wait()
        text = last_text(request)
        return text if request.messages[-1].type == "tool" else call("echo", text=text)

    agent = Agent(ScriptedModel(reply), [echo], store=store)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda question: agent.run(question, conversation="c"), "abcd"))
    said = "".join(message.content for message in store.messages("c"))
    assert sorted(said[n : n + 3] for n in range(0, 12, 3)) == ["aaa", "bbb", "ccc", "ddd"]


def test_an_overlong_conversation_is_summarised_seldom_and_kept_whole(store):
    summaries = []

    def reply(request):
        if request.tools:
            assert sum(len(m.content) for m in request.messages) < 5000
            return "Noted." if request.messages[-1].type == "tool" else call("echo", text="x" * 100)
        assert last_text(request).startswith(summaries[-1] if summaries else "User: Fact 0")
        summaries.append(f"Summary {len(summaries)}")
        return summaries[-1]

    model = ScriptedModel(reply, context_window=4000)
    for n in range(40):
        Agent(model, [echo], store=store).run(f"Fact {n} " + "y" * 200, conversation="c")
    assert 2 <= len(summaries) <= 8
    summary, _, oldest, *_ = model.requests[-1].messages
    assert f"\n{summaries[-1]}\n" in summary.content
    assert oldest.content.startswith("Fact")
    assert len(store.messages("c")) == 40 * 4


def test_a_conversation_is_summarised_when_the_provider_says_that_it_is_too_long(chat_server):
    def reply(request):
        too_long = served.error(400, "Too long.", code="context_length_exceeded")
        return too_long if len(json.dumps(request)) > 5000 else "Noted."

    server = chat_server(reply, repeat=True)
    agent = Agent(server.model())
    for n in range(20):
        assert agent.run(f"Fact {n} " + "y" * 900, conversation="c").output == "Noted."
    assert "summary" in server.requests[-1]["messages"][0]["content"]


def test_a_history_of_chat_completions_dicts_keeps_its_calls():
    function = {"name": "tide", "arguments": '{"port": "Hull"}'}
    history = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "t", "function": function}]},
        {"role": "tool", "tool_call_id": "t", "content": "05:20"},
        {"role": "assistant", "content": "At 05:20.", "tool_calls": None},
    ]
    model = ScriptedModel(["Yes."])
    model.invoke(history)
    system, asked, result, answer = model.requests[0].messages
    assert (system.type, system.content, answer.content) == ("system", "Be brief.", "At 05:20.")
    assert asked.tool_calls == [{"name": "tide", "args": {"port": "Hull"}, "id": "t"}]
    assert (result.tool_call_id, result.content) == ("t", "05:20")
