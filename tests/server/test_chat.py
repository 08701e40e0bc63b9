import threading

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.chat_server import call, chunk, error, sse

from gofer import Agent, AgentAction, File, ScriptedModel, calculator, events
from gofer.server.deltas import Deltas

QUESTION = [{"role": "user", "content": "有货吗？"}]
LONG = "A long reply goes on and on. " * 10


def ask(server, messages=QUESTION, **options):
    return server.openai().chat.completions.create(model="any", messages=messages, **options)


def joined(chunks, field="content"):
    return "".join(getattr(c.choices[0].delta, field, "") or "" for c in chunks if c.choices)


def test_the_agent_is_the_first_model(shop, script):
    models = shop.openai().models
    assert [model.id for model in models.list()] == ["shop", "shop-no-tools"]
    assert models.retrieve("shop").owned_by == "gofer"
    with pytest.raises(openai.NotFoundError, match="There are: shop"):
        models.retrieve("gpt")


def test_a_completion_is_a_whole_run(shop, script):
    script(call("echo", text="有"), "有货。")
    completion = ask(shop, temperature=0.3, max_tokens=5, user="ada")
    (choice,) = completion.choices
    assert (choice.message.content, choice.finish_reason) == ("有货。", "stop")
    assert (completion.usage.prompt_tokens, completion.usage.total_tokens) == (200, 220)
    assert shop.get(f"/runs/{completion.gofer['run_id']}").json()["steps"] == 1


def test_the_model_gets_the_system_messages_the_history_and_the_pictures(shop, script):
    requests = script("A cat.")
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    ask(
        shop,
        [
            {"role": "system", "content": "Be {brief}."},
            {"role": "user", "content": [{"type": "text", "text": "Hello"}]},
            {"role": "assistant", "content": None, "tool_calls": [call("theirs")]},
            {"role": "tool", "tool_call_id": "x", "content": "their result"},
            {"role": "assistant", "content": "Hi."},
            {"role": "developer", "content": "No emoji."},
            {"role": "user", "content": [picture, {"type": "text", "text": "What is it?"}]},
        ],
    )
    *system, hello, hi, question = requests[0]["messages"]
    assert {message["role"] for message in system} == {"system"}
    assert "\n\n".join(m["content"] for m in system) == "Sell.\n\nBe {brief}.\n\nNo emoji."
    assert [m["content"] for m in (hello, hi)] == ["Hello", "Hi."]
    assert picture in question["content"]
    assert {"type": "text", "text": "What is it?"} in question["content"]


@pytest.mark.parametrize("url", ["data:image/png;base64,AAAA", "https://example.com/cat.png"])
def test_a_picture_needs_no_words(shop, script, url):
    requests, picture = script("A cat."), {"type": "image_url", "image_url": {"url": url}}
    messages = [{"role": "user", "content": [{"type": "text", "text": " "}, picture]}]
    assert ask(shop, messages).choices[0].message.content == "A cat."
    sent = [message["content"] for message in requests[0]["messages"]]
    assert [picture] in sent and all(sent)


def test_a_file_is_a_question_on_the_runs_api_and_in_the_library(shop, script):
    script("Read.")
    run_id = shop.start("", files=[{"data": "aGk=", "media_type": "text/plain"}])
    assert shop.settled(run_id)["output"] == "Read."
    assert Agent(ScriptedModel(["Read."])).run("", files=[File(b"hi", "text/plain")]).output


def test_a_front_end_can_ask_for_a_title_with_no_tools_and_no_stored_run(shop, script):
    requests, before = script("Bolts"), shop.get("/runs").json()
    messages = [{"role": "user", "content": "Give this chat a title."}]
    reply = shop.openai().chat.completions.create(model="shop-no-tools", messages=messages)
    assert (reply.choices[0].message.content, requests[0]["messages"]) == ("Bolts", messages)
    assert "tools" not in requests[0]
    assert [run["id"] for run in shop.get("/runs").json()] == [run["id"] for run in before]


def test_a_remark_before_a_call_stays_out_of_the_content(shop, script):
    script({"content": "Let me look.", "tool_calls": [call("echo", text="x")]}, "We have it.")
    chunks = list(ask(shop, stream=True, stream_options={"include_usage": True}))
    assert chunks[0].choices[0].delta.role == "assistant"
    assert joined(chunks) == "We have it."
    assert joined(chunks, "reasoning_content") == '\nLet me look.\n\n→ echo {"text": "x"}\n'
    assert chunks[-2].choices[0].finish_reason == "stop"
    assert (chunks[-1].choices, chunks[-1].usage.total_tokens) == ([], 220)


def test_a_long_answer_arrives_while_it_is_written(shop, script):
    seen = threading.Event()

    def pieces():
        yield chunk({"content": LONG})
        yield chunk({"content": "Seen." if seen.wait(30) else "Nobody saw it."}, "stop")
        yield "[DONE]"

    script(sse(pieces()))
    chunks = []
    for piece in ask(shop, stream=True):
        chunks.append(piece)
        if joined(chunks):
            seen.set()
    assert joined(chunks) == LONG + "Seen."
    assert all(piece.choices and piece.usage is None for piece in chunks)


@pytest.mark.parametrize(
    ("lost", "answer", "content"),
    [
        ("We ha", "No stock.", "No stock."),
        (LONG, LONG + "Done.", LONG + "Done."),
        (LONG, "No stock.", LONG + "\n\nNo stock."),
    ],
)
def test_a_reply_that_starts_again(shop, script, lost, answer, content):
    failing = sse([chunk({"content": lost}), {"error": {"message": "Overloaded", "code": 503}}])
    script(failing, answer)
    assert joined(ask(shop, stream=True)) == content


def test_a_sub_agents_words_are_not_the_answer(shop, script):
    script(call("clerk", task="Look."), LONG, "Yes.")
    assert joined(ask(shop, stream=True)) == "Yes."


def test_only_the_final_answer_of_react_text_is_content(serve, script):
    script(f"Thought: {LONG}\nAction: echo\nAction Input: x", f"Thought: {LONG}\nFinal Answer: 42")
    assert joined(ask(serve(agent="react"), stream=True)) == "42"


def test_a_pause_says_how_to_go_on(shop, script):
    script(call("pay", amount=5))
    completion = ask(shop)
    state = completion.gofer
    assert (state["status"], state["pending"][0]["args"]) == ("paused", {"amount": 5})
    assert f"gofer runs approve {state['run_id']}" in completion.choices[0].message.content


@pytest.mark.parametrize("stream", [False, True])
def test_a_plain_question_is_the_content(studio, script, stream):
    script(call("ask_user", question="哪种颜色？"))
    reply = ask(studio, stream=stream)
    assert (joined(reply) if stream else reply.choices[0].message.content) == "哪种颜色？"


@pytest.mark.parametrize(
    ("tool", "args", "kind", "told"),
    [("choose", {}, "question", "Which size?"), ("remind", {"at": 4e9}, "timer", "for its time")],
)
def test_any_other_wait_ends_the_completion_and_says_why(studio, script, tool, args, kind, told):
    script(call(tool, **args))
    completion = ask(studio)
    content = completion.choices[0].message.content
    assert "is paused" in content and told in content and "approve" not in content
    assert completion.gofer["pending"][0]["kind"] == kind


@pytest.mark.parametrize(
    ("draft", "content", "aside"),
    [("Yes.", "Oui.", "\nYes.\n\n← In French.\n"), (LONG, f"{LONG}\n\nOui.", "\n← In French.\n")],
    ids=["held", "sent"],
)
def test_a_text_that_comes_as_the_run_answers(shop, script, draft, content, aside):
    def answering(request):
        run_id = shop.get("/runs").json()[0]["id"]
        shop.post(f"/runs/{run_id}/messages", json={"input": "In French."}).raise_for_status()
        return draft

    script(answering, "Oui.", answering, "Oui.")
    chunks = list(ask(shop, stream=True))
    assert (joined(chunks), joined(chunks, "reasoning_content")) == (content, aside)
    assert ask(shop).choices[0].message.content == "Oui."


def test_a_limit_finishes_with_length(shop, script):
    script(*(call("echo", text=str(number)) for number in range(4)))
    chunks = list(ask(shop, stream=True))
    assert "max iterations" in joined(chunks)
    assert chunks[-1].choices[0].finish_reason == "length"


def test_a_failure_is_an_error_that_the_client_does_not_retry(shop, script):
    requests = script(error(400, "No such model."), repeat=True)
    with pytest.raises(openai.InternalServerError, match="No such model") as caught:
        ask(shop)
    assert (caught.value.status_code, caught.value.code, len(requests)) == (502, "run_failed", 1)
    with pytest.raises(openai.APIError, match="No such model"):
        list(ask(shop, stream=True))


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "assistant", "content": "Hi."}]}, "messages"),
        ({"messages": [{"role": "user", "content": " "}]}, "messages"),
        ({"messages": [{"role": "robot", "content": "Hi."}]}, "messages.0.role"),
        ({"messages": [{"role": "user", "content": 5}]}, "messages.0.content"),
        (
            {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]},
            "messages.0.content.0.type",
        ),
        ({"n": 2}, "n"),
    ],
)
def test_a_bad_request_names_its_fault(shop, script, fields, param):
    with pytest.raises(openai.BadRequestError) as caught:
        ask(shop, **fields)
    assert (caught.value.param, caught.value.type) == (param, "invalid_request_error")


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b"[" * 100_000], ids=len)
def test_a_body_that_is_no_json_object(shop, body):
    headers = {"Content-Type": "application/json"}
    response = shop.post("/v1/chat/completions", content=body, headers=headers)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid_request")
    assert "JSON object in UTF-8" in response.text


def test_a_base_url_without_v1_is_told_so(shop):
    assert "under /v1" in shop.post("/chat/completions", json={}).json()["error"]["message"]


CONFIG = Agent(ScriptedModel([]), [calculator]).config
replies = st.lists(st.sampled_from(["a", "b", "ab" * 150]), min_size=1, max_size=4)
setbacks = st.sampled_from([events.Reset(), events.Planned([AgentAction("echo", {}, "")])])


@given(st.lists(st.tuples(replies, setbacks), max_size=3), replies)
def test_the_content_ends_with_the_answer_whatever_came_before(earlier, last):
    happened = [e for pieces, end in earlier for e in (*map(events.Token, pieces), end)]
    deltas, answer = Deltas(CONFIG), "".join(last)
    sent = [d for event in (*happened, *map(events.Token, last)) for d in deltas.of(event)]
    content = "".join(delta.get("content", "") for delta in (*sent, *deltas.ending(answer)))
    assert content.split("\n\n")[-1] == answer
    if all(len("".join(pieces)) < 200 for pieces, _ in earlier):
        assert content == answer
