"""A chat request that is sent again acts once, and one that is only alike gets its own run."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from fastapi.testclient import TestClient
from support.chat_server import call
from support.served import refuses, until

from gofer import Agent, ScriptedModel, asgi_app, open_store
from gofer.store.in_memory import MemoryStore

BODY = {"model": "shop", "messages": [{"role": "user", "content": "Send it."}]}


def tried(times):
    return {"X-Stainless-Retry-Count": str(times)}


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "memory":
        return MemoryStore()
    sqlite = request.param == "sqlite"
    store = open_store(tmp_path / "runs.db" if sqlite else request.getfixturevalue("postgres_url"))
    request.addfinalizer(store.close)
    return store


def client_of(agent):
    app = asgi_app(agent, identify=lambda request: request.headers.get("user", "ada"))
    return TestClient(app, "http://localhost")


def run_of(client, headers):
    return client.post("/v1/chat/completions", json=BODY, headers=headers).json()["gofer"]["run_id"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_times_out_gets_its_answer_from_any_server(serve, script, gate, stream):
    script(call("send", file=gate.file), "Sent.", "Another.")
    first, second = serve(), serve()

    def trace(event, info):  # the time runs only once the server has the request in hand
        if event == "http11.receive_response_headers.started":
            until(gate.calls)

    hooks = {"request": [lambda request: request.extensions.update(trace=trace)]}
    http = openai.DefaultHttpxClient(event_hooks=hooks)
    impatient = first.openai().with_options(timeout=0.3, max_retries=1, http_client=http)
    create = impatient.chat.completions.create
    if stream:
        create(**BODY, stream=True, timeout=60).close()
    else:
        with pytest.raises(openai.APITimeoutError):
            create(**BODY)
    until(gate.calls)
    gate.open()
    until(lambda: first.get("/runs?status=finished").json())
    again = second.post("/v1/chat/completions", json=BODY | {"stream": stream}, headers=tried(2))
    assert (len(first.get("/runs").json()), gate.calls()) == (1, 1)
    assert "Sent." in again.text


def test_a_retry_never_gets_an_answer_that_was_given(store):
    with client_of(Agent(ScriptedModel(lambda request: "Sent."), store=store)) as client:
        assert len({run_of(client, tried(times)) for times in (0, 0, 1, 2)}) == 4


def test_each_retry_takes_one_unanswered_request(store):
    assert [store.note_request("same", 0, run_id) for run_id in "ab"] == ["a", "b"]
    assert store.note_request("other", 1, "c") == "c"
    assert sorted(store.note_request("same", 1, run_id) for run_id in "def") == ["a", "b", "f"]
    store.forget_request("f")
    assert sorted(store.note_request("same", 2, run_id) for run_id in "ghi") == ["a", "b", "i"]


def test_a_retry_waits_for_a_first_try_that_a_hook_holds_and_is_no_other_users(store):
    checking, passed = threading.Event(), threading.Event()

    class Slow:
        def on_question(self, ctx, question):
            if ctx.user == "ada":
                checking.set()
                passed.wait(30)

    agent = Agent(ScriptedModel(lambda request: "Sent."), hooks=[Slow()], store=store)
    noted, note = [], store.note_request
    store.note_request = lambda *row: noted.append(run_id := note(*row)) or run_id
    with client_of(agent) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(run_of, client, tried(0))
        checking.wait(30)
        others = run_of(client, tried(1) | {"user": "bo"})
        second = pool.submit(run_of, client, tried(1))
        until(lambda: len(noted) == 3)
        passed.set()
        assert first.result() == second.result() != others
    assert len(agent.model.requests) == 2


def test_an_idempotency_key_names_one_run_of_its_user():
    key = {"Idempotency-Key": "order-7"}
    with client_of(Agent(ScriptedModel(["Sent.", "Sent."]))) as client:
        assert run_of(client, key) == run_of(client, key) != run_of(client, key | {"user": "bo"})
        other = {"messages": [{"role": "user", "content": "Keep it."}]}
        assert client.post("/v1/chat/completions", json=other, headers=key).status_code == 409


def test_a_request_that_a_restart_cuts_off_is_told_its_run(serve, script, gate):
    script(call("send", file=gate.file), "Sent.")
    server = serve()
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(server.openai().chat.completions.create, **BODY)
        until(gate.calls)
        server.process.send_signal(signal.SIGTERM)
        until(lambda: refuses(server))
        gate.open()
        error = asked.exception()
    assert error.status_code == 503
    assert (serve().settled(error.body["run_id"])["output"], gate.calls()) == ("Sent.", 1)
