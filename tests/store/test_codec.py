import datetime
import decimal
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gofer import (
    AIMessage,
    HumanMessage,
    Pending,
    StoreError,
    ToolMessage,
    Usage,
    UsageError,
)
from gofer.core import events
from gofer.core.calls import Call
from gofer.core.messages import ProviderState, SystemMessage
from gofer.core.requests import ToolSpec
from gofer.store.codec import FORMAT, decode, dumps, loads

REPLY = AIMessage(
    "Looking.",
    tool_calls=[{"name": "stock", "args": {"item": "螺栓"}, "id": "a"}],
    reasoning="think",
    state=ProviderState("anthropic", [{"signature": "x"}]),
    usage=Usage(10, 2, cost=0.0),
)
PENDING = Pending("0.1", "pay", {"sum": 3}, "approval")
EVERY_EVENT = [
    events.Started("r", {"input": "hi", "past": [[HumanMessage("a")]]}, "clerk", ("stock",), "c"),
    events.Resumed(at=12.5),
    events.Recalled(
        "so far", 2, [[HumanMessage("q"), REPLY, ToolMessage("4", "a", status="error")]]
    ),
    events.Requested("m", 0, [SystemMessage("s")], tools=(ToolSpec("t", "d", {"type": "object"}),)),
    events.Requested("m", 1, [], tools=(), reused=([0, 2, 5],), tails=([-1, 7, 120],)),
    events.Remembered({"f1": "Likes tea."}),
    events.Withheld((3, 4), (5,)),
    events.Token("to", reasoning=True),
    events.Reset(scope=(0, 2)),
    events.Retried("m", "429", 1.5),
    events.Replied("m", REPLY),
    events.Planned([Call("stock", {"item": "螺栓"}, "a")], [REPLY]),
    events.CallChecked(0, {"item": "bolt"}),
    events.CallDeferred(0),
    events.CallStarted(0, "stock", {}),
    events.CallEnded(0, "stock", None, failed=True),
    events.Chosen("m", ("pay",)),
    events.HandedOff("billing", "You bill."),
    events.Reopened(2),
    events.Shrunk(1, 2, 3),
    events.Received("In French.", draft="Hello."),
    events.Ignored("text", "A hook blocked it."),
    events.Emitted(0, {"stage": 1}),
    events.Delivered(0, ()),
    events.Spent(0, "m", Usage(3, 4)),
    events.Waiting(0, "question", "Which?", {"enum": [1, 2]}, 99.5),
    events.Summarised("notes", first_call=3, changes=("pay {}",)),
    events.Warned("max_cost", "Finish.", last=True),
    events.Paused((PENDING,)),
    events.Decided(PENDING.use({"paid": True})),
    events.Finished("done", extras={"sources": [1]}),
    events.Stopped("max_cost"),
    events.Failed("boom"),
]


def through_text(event):
    text = event.to_json()
    assert b"\0" not in text.encode()
    return decode(json.loads(text, parse_constant=pytest.fail))


def test_every_kind_of_event_comes_back():
    assert {type(event) for event in EVERY_EVENT} == set(events.Event.__subclasses__())
    for event in EVERY_EVENT:
        again = through_text(event)
        assert (again, again.at) == (event, event.at)
    assert through_text(events.Replied("m", REPLY)).message.usage == REPLY.usage


texts = st.text() | st.sampled_from(["$type", "type", "value", "tuple", "\0", "\\\ud800", "\udc80"])
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | texts
    | st.builds(HumanMessage, texts),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(texts | st.integers(), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(values)
def test_inputs_come_back_with_their_types_and_their_order(value):
    event = events.Started("r", {"z": value, "a": 1})
    assert repr(through_text(event)) == repr(event)


def test_a_users_dict_is_never_taken_for_a_tag():
    for lookalike in (
        events.Replied("m", REPLY).to_dict()["message"],
        {"$type": "float", "value": "1"},
    ):
        assert through_text(events.CallEnded(0, "t", lookalike)).result == lookalike


def test_objects_among_the_inputs_fill_a_prompt_as_they_did():
    now = datetime.datetime(2026, 1, 2, 3, 4)
    inputs = {"now": now, "day": now.date(), "sum": decimal.Decimal("1.50"), "all": [range(3), {1}]}
    template = "{now} {now:%H.%M} {day:%d} {sum} {sum!r} {all}"
    exported = through_text(through_text(events.Started("r", inputs)))
    assert template.format(**exported.inputs) == template.format(**inputs)


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(UsageError, match="contains itself"):
        events.Started("r", {"input": loop})


def test_an_export_reads_however_an_editor_saved_it():
    text = dumps(EVERY_EVENT)
    assert loads(text) == EVERY_EVENT
    assert loads("\ufeff" + text.replace("\n", "\r\n")) == EVERY_EVENT
    assert loads(json.dumps(json.loads(text), indent=2)) == EVERY_EVENT


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a whole exported run"),
        (dumps(EVERY_EVENT)[:-9], "not a whole exported run"),
        ("[" * 100_000, "not a whole exported run"),
        ("[]", "not an exported run"),
        (dumps([]), "not an exported run"),
        (f'{{"gofer": {FORMAT + 1}}}', "newer gofer"),
        ('{"gofer": 1, "events": [{"type": "Dreamt"}]}', "damaged.*Dreamt"),
        ('{"gofer": 1, "events": [{"type": "Started"}]}', "damaged.*run_id"),
    ],
    ids=range(8),
)
def test_a_bad_export_is_explained(text, cause):
    with pytest.raises(StoreError, match=cause):
        loads(text)


@given(st.sampled_from(EVERY_EVENT), st.data())
def test_a_damaged_event_raises_nothing_but_a_store_error(event, data):
    stored = event.to_dict()
    stored[data.draw(st.sampled_from(sorted(stored)))] = data.draw(values)
    try:
        assert isinstance(decode(stored), events.Event)
    except StoreError as error:
        assert "damaged" in str(error)
