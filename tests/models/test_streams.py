"""Streams as servers really send them, and split in every way."""

import json
import operator
import threading
from functools import reduce
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.chat_server import Raw, call, chunk, sse
from support.strict_servers import SERVERS

from gofer import ModelError, Tool

TOOLS = [Tool(name=name, func=str, description="Echo.") for name in ("find", "now")]
EVENT_STREAM = {"Content-Type": "text/event-stream; charset=utf-8"}

over_a_socket = settings(max_examples=60, suppress_health_check=list(HealthCheck))
cuts = st.lists(st.floats(0, 1), max_size=30)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
arguments = st.dictionaries(st.text(), values, max_size=3)


def split(whole, places):
    marks = [0, *sorted(round(place * len(whole)) for place in places), len(whole)]
    return [whole[start:end] for start, end in pairwise(marks)]


def streamed(model):
    return reduce(operator.add, model.bind_tools(TOOLS).stream("Hi"))


def part(arguments=None, name=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def stream_of(*parts):
    return sse([*(chunk({"tool_calls": [p]}) for p in parts), chunk({}, "stop"), "[DONE]"])


@pytest.mark.parametrize("wire", SERVERS)
def test_a_stream_reads_as_the_whole_reply_however_its_bytes_are_split(chat_server, wire):
    server = chat_server(kind=SERVERS[wire])
    model = server.model(wire=wire, max_retries=0)

    @over_a_socket
    @given(
        st.text("a 价🍎\n\r\u2028\x85"), arguments, cuts, st.sampled_from([b"\n", b"\r\n", b"\r"])
    )
    def check(text, args, places, line_end):
        message = {"role": "assistant", "content": text, "tool_calls": [call("find", **args)]}
        events = b": ping\n\n".join(server.render(dict(message), {"stream": True}).body)
        body = b"\xef\xbb\xbf" + events.replace(b"\n", line_end)
        server.replies += [Raw(split(body, places), headers=EVENT_STREAM), message]
        pieces, whole = streamed(model), model.bind_tools(TOOLS).invoke("Hi")
        assert (pieces.content, pieces.tool_calls) == (whole.content, whole.tool_calls)
        assert (whole.content, whole.tool_calls[0]["args"]) == (text, args)

    check()


def test_valid_arguments_survive_any_split_into_deltas(chat_server):
    server = chat_server()

    @over_a_socket
    @given(arguments | st.just({"a": {"a": {"a": 1}}}), cuts)
    def check(args, places):
        pieces = split(json.dumps(args), places)
        server.replies.append(stream_of(part("", "find", index=0), *(part(p) for p in pieces)))
        assert [made["args"] for made in streamed(server.model()).tool_calls] == [args]

    check()


@pytest.mark.parametrize(
    ("text", "content"),
    [
        ("\n<think>1 < 2</think>\n\nIt is <b>2</b> <", "It is <b>2</b> <"),
        ('One moment.<tool_call>{"name": "now", "arguments": {}}</tool_call>', "One moment."),
        ("Write `<tool_call>` or <think>.", "Write `<tool_call>` or <think>."),
    ],
)
def test_markup_stays_out_of_the_chunks_however_the_text_is_split(chat_server, text, content):
    server = chat_server()

    @over_a_socket
    @given(cuts)
    def check(places):
        deltas = [chunk({"content": piece}) for piece in split(text, places)]
        server.replies.append(sse([*deltas, chunk({}, "stop")]))
        assert streamed(server.model()).content == content

    check()


def test_a_stream_is_cut_at_a_stop_string_however_the_text_is_split(chat_server):
    server = chat_server()

    @over_a_socket
    @given(st.text("ab!", min_size=1), cuts)
    def check(text, places):
        deltas = [chunk({"content": piece}) for piece in split(f"Go {text}", places)]
        server.replies += [sse([*deltas, chunk({}, "stop")]), f"Go {text}"]
        model = server.model(stop=["aab", "!"])
        assert streamed(model).content == model.invoke("Hi").content

    check()


@pytest.mark.parametrize("wire", SERVERS)
def test_a_value_of_the_wrong_type_anywhere_never_crashes(chat_server, wire):
    server = chat_server(kind=SERVERS[wire], repeat=True)
    model = server.model(wire=wire, max_retries=0)
    message = {"role": "assistant", "content": "Hi", "reasoning_content": "Hm"}
    message["tool_calls"] = [call("find", a=1)]

    def slots(value):
        if isinstance(value, dict | list):
            for key in value if isinstance(value, dict) else range(len(value)):
                yield value, key
                yield from slots(value[key])

    @settings(over_a_socket, max_examples=200)
    @given(st.booleans(), st.randoms(), st.sampled_from([None, 7, "x", [], [7], {}, {"x": 7}]))
    def check(stream, random, wrong):
        body = server.render(dict(message), {"stream": stream, "messages": []}).body
        body = (
            [json.loads(e[6:]) for e in body if b"{" in e]
            if stream
            else json.loads(json.dumps(body))
        )
        holder, key = random.choice(list(slots(body)))
        holder[key] = wrong
        server.replies[:] = [sse(body) if stream else Raw(body)]
        try:
            reply = streamed(model)
        except ModelError as problem:
            assert str(problem).startswith("anthropic:m: " if wire == "messages" else "openai:m: ")
        else:
            assert all(isinstance(c["id"], str) and c["name"] for c in reply.all_calls)

    check()


A, B = '{"q": "a"}', '{"q": "b"}'
ONE, TWO = [("find", {"q": "a"})], [("find", {"q": "a"}), ("find", {"q": "b"})]
ODD = {
    "no index": ([part("", "find", id="1"), part(A[:4]), part(A[4:])], ONE),
    "no index, two ids": ([part(A, "find", id="1"), part(B, "find", id="2")], TWO),
    "no index or id": ([part(A, "find"), part(B, "find")], TWO),
    "no index, interleaved": (
        [part(A[:4], "find", id="1"), part(B, "find", id="2"), part(A[4:], id="1")],
        TWO,
    ),
    "interleaved": (
        [part(A[:4], "find", index=0), part(B, "find", index=1), part(A[4:], index=0)],
        TWO,
    ),
    "one index": ([part(A, "find", id="1", index=0), part(B, "find", id="2", index=0)], TWO),
    "one index, two names": (
        [part("", "now", index=0), part(A, "find", index=0)],
        [("now", {}), *ONE],
    ),
    "one id": ([part(A, "find", id="1", index=0), part(B, "find", id="1", index=1)], TWO),
    "a rising index": (
        [part("", "find", index=1), part(A[:4], index=2), part(A[4:], index=3)],
        ONE,
    ),
    "a new id each time": (
        [part(A[:4], "find", id="1", index=0), part(A[4:], id="2", index=0)],
        ONE,
    ),
    "a new id and the name each time": (
        [part(A[:4], "find", id="1", index=0), part(A[4:], "find", id="2", index=0)],
        ONE,
    ),
    "blank id and name": ([part("", "find", id="1", index=0), part(A, "", id="", index=0)], ONE),
    "repeated name": ([part(p, "find", id="1", index=0) for p in ("", A[:4], A[4:])], ONE),
    "name in pieces": ([part("", "fi", index=0), part("", "nd", index=0), part(A, index=0)], ONE),
    "name last": ([part(A, id="1", index=0), part("", "find", index=0)], ONE),
    "growing arguments": ([part(p, "find", index=0) for p in (A[:3], A[:7], A)], ONE),
    "resent at the end": ([part(p, "find", index=0) for p in (A[:4], A[4:], A)], ONE),
    "empty object first": ([part("{}", "find", index=0), part(A, "find", index=0)], ONE),
    "an object": ([part({"q": "a"}, "find", index=0)], ONE),
}


@pytest.mark.parametrize(("parts", "expected"), ODD.values(), ids=ODD)
def test_odd_deltas(chat_server, parts, expected):
    reply = streamed(chat_server(stream_of(*parts)).model())
    assert [(made["name"], made["args"]) for made in reply.all_calls] == expected


def test_an_emoji_split_between_deltas(chat_server):
    events = [json.dumps(chunk({"content": half})) for half in "\ud83c\udf4e"]
    model = chat_server(sse([*events, "[DONE]"])).model()
    assert streamed(model).content == "🍎"


@pytest.mark.parametrize("kind", ["application/json", "text/plain"])
def test_a_stream_under_another_content_type(chat_server, kind):
    events = sse([chunk({"content": "Hello."}, "stop")]).body
    assert streamed(chat_server(Raw(events, headers={"Content-Type": kind})).model()).content


@pytest.mark.parametrize("wire", SERVERS)
@pytest.mark.parametrize("then", ["waits", "pings", "hangs up"])
def test_a_stream_is_over_at_its_last_event(chat_server, ask, wire, then):
    server = chat_server(kind=SERVERS[wire])
    done, gave_up = threading.Event(), threading.Event()

    def body():
        yield from server.render({"content": "Hello."}, {"stream": True}).body
        for _ in range(3000):
            if then == "hangs up" or done.wait(0.01):
                return
            yield b": ping\n\n" if then == "pings" else b""
        gave_up.set()

    server.replies += [Raw(body(), headers=EVENT_STREAM, cut=True), "Again."]
    replies = [ask(server.model(wire=wire, max_retries=0), "Hi").content for _ in range(2)]
    done.set()
    assert replies == ["Hello.", "Again."] and not gave_up.is_set()


@pytest.mark.parametrize("keep_alive", [b"\n\n", b": keep-alive\n\n"])
def test_keep_alives_ahead_of_a_body(chat_server, keep_alive):
    whole = b'{"choices": [{"message": {"content": "Hello."}}]}'
    for body in ([whole], sse([chunk({"content": "Hello."}, "stop")]).body):
        assert chat_server(Raw([keep_alive, *body])).model().invoke("Hi").content == "Hello."


def test_a_server_that_ignores_the_wish_to_stream(chat_server):
    whole = Raw({"choices": [{"message": {"content": "Hello."}}]})
    reply = streamed(chat_server(whole).model())
    assert (reply.content, reply.usage.estimated) == ("Hello.", True)


def test_chunks_cannot_be_taken_back_so_a_cut_after_one_is_an_error(chat_server):
    model = chat_server(sse([chunk({"content": "Hel"})], cut=True), "Hello.").model()
    chunks = model.stream("Hi")
    assert next(chunks).content == "Hel"
    with pytest.raises(ModelError, match="connection"):
        next(chunks)
