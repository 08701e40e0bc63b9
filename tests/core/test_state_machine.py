"""Whatever a model does, and wherever a run is cut short, the log alone says how to go on."""

from hypothesis import given, settings
from hypothesis import strategies as st

from gofer import Agent, AIMessage, HumanMessage, ScriptedModel, events, tool
from gofer.core.request_diff import LastRequest
from gofer.core.requests import Request
from gofer.core.run import Run
from gofer.store import codec

call = ScriptedModel.call

CALLS = st.builds(
    call,
    st.sampled_from(["read", "write", "guarded", "missing"]),
    size=st.sampled_from([1, 2, 900, 5000, "bad"]),
)
SCRIPTS = st.lists(
    st.lists(CALLS, min_size=1, max_size=3) | st.just(AIMessage("So", cut_off=True)), max_size=8
)


def text(size: int) -> dict:
    """Return something of about this size."""
    return {"letters": ("字" * size,)}


TOOLS = [
    tool("read", idempotent=True)(text),
    tool("write", parallel=False)(text),
    tool("guarded", needs_approval=True)(text),
]


def agent_after(script, log):
    """An agent whose store holds `log`, by way of JSON, and whose model has the rest to say."""
    log = codec.loads(codec.dumps(log)) if log else []
    said = sum(isinstance(event, events.Replied) for event in log)
    moves = [e for e in log if isinstance(e, events.Replied) and e.purpose == "move"]
    rest = [*script, "Done."][len(moves) :]
    model = ScriptedModel(
        lambda asked: rest.pop(0) if asked.tools else "Notes.", context_window=3000
    )
    agent = Agent(model, TOOLS)
    if log:
        journal = agent.store.acquire("r")
        journal.append(log, Run.of(log))
        journal.release()
    return agent, said


def to_the_end(agent):
    result = agent.run("Go", run_id="r")
    while result.pending:
        result = agent.resume("r", *(pending.approve() for pending in result.pending))
    return result


@settings(max_examples=60)
@given(SCRIPTS, st.data())
def test_a_run_cut_anywhere_sends_the_requests_of_an_unbroken_one(script, data):
    unbroken, _ = agent_after(script, [])
    expected = to_the_end(unbroken)
    log = unbroken.store.events("r")
    # A summary is stored in the same write as the reply that holds it.
    places = [n for n in range(1, len(log)) if not isinstance(log[n], events.Summarised)]
    cut = log[: data.draw(st.sampled_from(places))]
    resumed, said = agent_after(script, cut)
    result = to_the_end(resumed)
    assert (result.status, result.output) == (expected.status, expected.output)
    assert result.usage == expected.usage
    assert resumed.model.requests == unbroken.model.requests[said:]
    ended = {event.call for event in cut if isinstance(event, events.CallEnded)}
    later = resumed.store.events("r", len(cut))
    assert not ended & {event.call for event in later if isinstance(event, events.CallStarted)}


@settings(max_examples=60)
@given(SCRIPTS)
def test_every_request_pairs_each_call_with_one_result_and_can_be_rebuilt(script):
    agent, _ = agent_after(script, [])
    to_the_end(agent)
    journalled = [e for e in agent.store.events("r") if isinstance(e, events.Requested)]
    sent = LastRequest()
    for request, event in zip(agent.model.requests, journalled, strict=True):
        sent.apply(event)
        assert (sent.messages, sent.tools) == (request.messages, request.tools)
        awaited = []
        for message in request.messages:
            if message.type == "tool":
                assert message.tool_call_id == awaited.pop(0)
            else:
                assert not awaited
                awaited = [c["id"] for c in message.all_calls] if message.type == "ai" else []
        assert not awaited


@given(st.lists(st.lists(st.text("ab", max_size=4).map(HumanMessage), max_size=4)))
def test_any_requests_can_be_rebuilt_from_their_differences(requests):
    sent = LastRequest()
    for messages in requests:
        sent.apply(sent.difference("model", Request(messages)))
        assert sent.messages == messages
