import json
import re
from itertools import pairwise

import pytest
from support import chat_server as served
from support.running import last_text, results

from gofer import Agent, GoferError, ScriptedModel, events

call = ScriptedModel.call
BOOK = "".join(f"第{n}行\n" for n in range(9000))


def read_book() -> str:
    """Read the book."""
    return BOOK


def lookup(key: int, size: int) -> str:
    """Look a record up."""
    return f"record {key} ".ljust(size, "x")


def test_a_large_result_comes_in_pages_that_add_up_to_it(run):
    pages = []

    def read_on(request):
        page, _, notice = last_text(request).partition("\n[Cut at")
        pages.append(page)
        assert [spec.name for spec in request.tools] == ["read_book", "read_result"]
        return (
            call("read_result", **json.loads(re.search("{.*}", notice)[0])) if notice else "Read."
        )

    model = ScriptedModel([call("read_book"), *[read_on] * 10])
    result = run(Agent(model, [read_book]), "Go")
    assert "".join(pages) == results(result)[0] == BOOK
    assert max(map(len, pages)) < 16_500
    assert len(model.requests[0].tools) == 1


def test_a_later_turn_can_read_on_but_another_conversation_cannot():
    def read_on(request):
        [notice] = re.findall('{"run.*}', str(agent.store.messages("c")[2].content))
        return call("read_result", **json.loads(notice))

    model = ScriptedModel([call("read_book"), "Long.", read_on, "Yes."])
    agent = Agent(model, [read_book])
    agent.run("Read it.", conversation="c")
    assert results(agent.run("And then?", conversation="c"))[0].startswith(BOOK[16_000:32_000])
    agent.model = ScriptedModel([call("read_book"), read_on, "No."])
    assert "no longer has" in results(agent.run("And then?", conversation="other"))[1]


def test_reading_past_the_end_is_explained():
    wrong = [call("read_result", result=9, start=0), call("read_result", result=0, start=10**6)]
    result = Agent(ScriptedModel([call("read_book"), wrong, "Done."]), [read_book]).run("Go")
    assert "no result 9" in results(result)[1]
    assert f"only {len(BOOK)} characters" in results(result)[2]


def limited(chat_server, most_bytes, replies):
    replies = iter(replies)

    def reply(request):
        if len(json.dumps(request)) > most_bytes:
            return served.error(400, "Too long.", code="context_length_exceeded")
        return next(replies) if "tools" in request else "Notes."

    return chat_server(reply, repeat=True)


@pytest.mark.parametrize(("steps", "size"), [(20, 3000), (1, 15_000), (60, 10)])
def test_a_run_finishes_in_a_context_that_it_overflows(chat_server, steps, size):
    calls = [served.call("lookup", key=n, size=size) for n in range(steps)]
    server = limited(chat_server, 12_000, [*calls, "Done."])
    agent = Agent(server.model(), [lookup], max_iterations=None)
    result = agent.run("Go")
    assert [len(text) for text in results(result)] == [size] * steps
    assert server.requests[-1]["messages"][-1]["content"].startswith(f"record {steps - 1} ")
    # Between cuts, each request only adds to the one before.
    log = agent.store.events(result.run_id)
    cuts = sum(isinstance(event, events.Shrunk | events.Summarised) for event in log)
    sent = [request["messages"] for request in server.requests if "tools" in request]
    assert 0 < sum(new[: len(old)] != old for old, new in pairwise(sent)) == cuts <= steps // 2 + 1


def test_a_known_window_is_kept_without_being_told():
    calls = [call("lookup", key=n, size=1500) for n in range(20)]
    model = ScriptedModel(
        lambda asked: calls.pop(0) if calls and asked.tools else "Done.", context_window=4000
    )
    assert Agent(model, [lookup]).run("Go").output == "Done."
    assert max(sum(len(m.content) for m in asked.messages) for asked in model.requests) < 12_000


def test_a_question_that_cannot_fit_fails_in_the_providers_words(chat_server):
    with pytest.raises(GoferError, match="Too long"):
        Agent(limited(chat_server, 1000, []).model()).run("word " * 1000)
