"""The routes for a sidebar, and those for upkeep."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient
from support.postgres import running_postgres
from support.served import until

from gofer import (
    Agent,
    MemoryToolkit,
    ScriptedModel,
    StoreError,
    UsageError,
    asgi_app,
    open_store,
    tool,
)
from gofer.drivers.blocking import run_sync
from gofer.runtime.base import first_event
from gofer.runtime.client import Runs

ANN = {"X-User": "ann"}


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return tmp_path / "runs.db" if request.param == "sqlite" else None


@pytest.fixture
def served():
    with ExitStack() as stack:

        def served(agent, **options):
            app = asgi_app(agent, identify=lambda request: request.headers.get("x-user"), **options)
            return stack.enter_context(TestClient(app, "http://localhost", headers=ANN))

        yield served


def waiter(location):
    """An agent that makes one call, which lasts until the gate opens."""
    gate = threading.Event()

    def wait() -> bool:
        """Wait."""
        return gate.wait(60)

    model = ScriptedModel([ScriptedModel.call("wait"), "Done.", "Again."])
    return Agent(model, [wait], store=location), model, gate


def test_a_user_lists_reads_and_deletes_only_their_own(served, location):
    agent = Agent(ScriptedModel(["Hello.", "Hi."]), store=location)
    agent.run("I keep bees.", user="ann", conversation="a/b")
    agent.run("I keep hens.", user="bob", conversation="b")
    http = served(agent)
    [listed] = http.get("/conversations", params={"user": "bob"}).json()
    assert (listed["id"], listed["title"], listed["turns"]) == ("a/b", "I keep bees.", 1)
    messages = http.get("/conversations/a/b").json()["messages"]
    assert [each["parts"][-1]["text"] for each in messages] == ["I keep bees.", "Hello."]
    for method in "GET", "DELETE":
        for path in "/conversations/b", "/conversations/none":
            assert http.request(method, path).status_code == 404
    assert http.post("/conversations/b/messages", json={"input": "Hi"}).status_code == 403
    assert http.delete("/conversations/a/b").status_code == 204
    assert [run.user for run in agent.store.runs()] == ["bob"]
    assert http.get("/conversations").json() == []


def test_a_new_conversation_is_listed_at_once_and_deleting_it_ends_its_run(served, location):
    agent, model, gate = waiter(location)
    http = served(agent)
    http.post("/conversations/c/messages", json={"input": "Wait."})
    until(lambda: model.requests)
    assert [(c["id"], c["title"]) for c in http.get("/conversations").json()] == [("c", "Wait.")]
    assert http.get("/conversations", headers={"X-User": "bob"}).json() == []
    assert http.delete("/conversations/c").status_code == 204
    gate.set()
    assert (agent.store.runs(), agent.store.conversations()) == ([], [])


def test_messages_that_race_through_two_servers_make_one_turn(served, location):
    agent, model, gate = waiter(location)
    servers = served(agent), served(agent)

    def send(number):
        body = {"input": f"Text {number % 4}.", "id": str(number % 4)}
        return servers[number % 3 % 2].post("/conversations/c/messages", json=body)

    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(send, range(8)))
    assert sorted(response.status_code for response in responses) == [200] * 7 + [201]
    [run] = agent.store.runs()
    gate.set()
    servers[0].get(f"/runs/{run.id}/events")
    texts = [m.content for m in model.requests[-1].messages if m.type == "human"]
    assert sorted(texts) == [f"Text {number}." for number in range(4)]
    assert {send(number).json()["id"] for number in range(4)} == {run.id}  # though it has ended
    for id in "0123":
        other = {"input": "Other.", "id": id}
        assert servers[0].post("/conversations/c/messages", json=other).status_code == 409
    assert servers[0].post("/conversations/c/messages", json={"input": "More."}).status_code == 201


def test_a_message_that_comes_as_the_run_ends_starts_a_turn(served, tmp_path, monkeypatch):
    agent, _, gate = waiter(tmp_path / "runs.db")
    http, send = served(agent), agent.store.send
    first = http.post("/conversations/c/messages", json={"input": "Wait."}).json()["id"]

    def send_too_late(*arguments):
        gate.set()
        until(lambda: agent.store.run(first).status == "finished")
        return send(*arguments)

    monkeypatch.setattr(agent.store, "send", send_too_late)
    late = http.post("/conversations/c/messages", json={"input": "Late."})
    assert late.status_code == 201
    assert "Again." in http.get(f"/runs/{late.json()['id']}/events").text


def test_a_user_lists_and_deletes_only_their_own_facts(served, location):
    facts = {"ann": "Keeps bees.", "bob": "Keeps hens."}
    replies = [(ScriptedModel.call("remember", fact=fact), "Noted.") for fact in facts.values()]
    agent = Agent(ScriptedModel([*replies[0], *replies[1]]), [MemoryToolkit()], store=location)
    for user in facts:
        agent.run("Remember it.", user=user, conversation=user)
    http = served(agent)
    [fact] = http.get("/memories", params={"user": "bob"}).json()
    assert fact["text"] == facts["ann"]
    assert http.delete(f"/memories/{fact['id']}").status_code == 204
    assert http.get("/memories").json() == []
    [other] = agent.store.memories("bob")
    assert http.delete(f"/memories/{other.id}", params={"user": "bob"}).status_code == 404
    assert agent.store.memories("bob") == [other]


@pytest.mark.parametrize("hangs", [False, True])
def test_ready_needs_no_sign_in_and_fails_with_the_store(served, tmp_path, monkeypatch, hangs):
    agent, back = Agent(ScriptedModel([]), store=tmp_path / "runs.db"), threading.Event()
    http, read = served(agent), agent.store.database.read
    del http.headers["X-User"]

    def read_when_back(*arguments):
        if not back.wait(60 if hangs else 0):
            raise StoreError("db.internal is down.")
        return read(*arguments)

    monkeypatch.setattr(agent.store.database, "read", read_when_back)
    down = http.get("/ready")
    assert (down.status_code, "internal" in down.text) == (503, False)
    assert http.get("/health").is_success
    back.set()
    until(lambda: http.get("/ready").is_success)


def test_retain_deletes_what_is_old(served, location):
    agent = Agent(ScriptedModel(["Hello."]), store=location)
    agent.run("Hi", user="ann", conversation="c")
    with pytest.raises(UsageError, match="retain is '30d'"):
        asgi_app(agent, retain="30d")
    assert served(agent, retain=3600).get("/conversations").json()
    served(agent, retain=0.1)
    until(lambda: not (agent.store.conversations() or agent.store.runs()))


def test_the_command_retains_too(serve, tmp_path):
    Agent(ScriptedModel(["Hello."]), store=tmp_path / "runs.db").run("Hi", conversation="c")
    serve("--store", tmp_path / "runs.db", "--retain", "1s")
    store = open_store(tmp_path / "runs.db")
    until(lambda: not store.conversations())


def test_another_sites_page_may_chat_with_a_cookie_once_it_is_allowed(served):
    http = served(Agent(ScriptedModel([])), origins=["https://chat.example.com"])
    for origin, status in ("https://chat.example.com", 200), ("https://example.org", 400):
        asks = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        assert http.options("/api/chat", headers=asks).status_code == status
    allowed = http.get("/conversations", headers={"Origin": "https://chat.example.com"})
    assert allowed.headers["access-control-allow-credentials"] == "true"
    assert http.post("/ag-ui", headers={"Origin": "https://example.org"}).status_code == 403


def queue(store, user, question, **options):
    """Leave a run of another agent's waiting to be begun, as one for the workers does."""
    agent = Agent(ScriptedModel([]), name="other", store=store)
    started = first_event(agent, question, user=user, conversation="c", **options)
    run_sync(Runs(store, agent.config).enqueue(started))


def test_a_turn_that_has_yet_to_begin_is_shown_in_place_of_what_it_replaces(served, location):
    agent = Agent(ScriptedModel(["1", "2"]), store=location)
    _, second = (agent.run(text, user="ann", conversation="c") for text in ("Bees.", "Goats."))
    queue(agent.store, "ann", "Geese.", replaces=second.run_id)
    *shown, last = served(agent).get("/conversations/c").json()["messages"]
    assert [each["parts"][-1]["text"] for each in shown] == ["Bees.", "1", "Geese."]
    assert last["metadata"]["status"] == "running"


def test_a_run_that_is_queued_for_anothers_conversation_gives_no_right_to_it(served, location):
    agent = Agent(ScriptedModel(["Hello."]), store=location)
    agent.run("Hi", user="bob", conversation="c")
    queue(agent.store, "ann", "Mine.")
    assert served(agent).delete("/conversations/c").status_code == 404
    assert agent.store.messages("c")


@pytest.mark.postgres
def test_ready_follows_a_database_that_stops_and_starts(served):
    with running_postgres() as postgres:
        http = served(Agent(ScriptedModel([]), store=postgres.url()))
        until(lambda: http.get("/ready").is_success)
        postgres.stop()
        assert http.get("/ready").status_code == 503
        postgres.start()
        until(lambda: http.get("/ready").is_success)


def test_a_pruned_turn_gives_no_right_to_a_later_run_with_the_same_id(served, location):
    pay = tool("pay", description="Pay.", needs_approval=True)(lambda: "Paid.")
    agent = Agent(ScriptedModel(["Hello.", ScriptedModel.call("pay")]), [pay], store=location)
    agent.run("I keep bees.", user="ann", conversation="a", run_id="order")
    agent.store.delete("order")
    [pending] = agent.run("I keep hens.", user="bob", conversation="b", run_id="order").pending
    http = served(agent)
    shown = http.get("/conversations/a").text
    assert "bees" in shown and "hens" not in shown
    approval = {"id": f"order:{pending.id}", "approved": True}
    parts = [{"type": "tool-pay", "state": "approval-responded", "approval": approval}]
    chat = {"id": "a", "messages": [{"id": "order", "role": "assistant", "parts": parts}]}
    assert http.post("/api/chat", json=chat).status_code == 409
    assert agent.store.run("order").status == "paused"
