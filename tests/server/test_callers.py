"""What an end user of `asgi_app(identify=)` may do."""

from dataclasses import dataclass

import pytest
from fastapi.testclient import TestClient
from support.chat_server import call

from gofer import (
    Agent,
    AgentExecutor,
    Caller,
    Context,
    PromptTemplate,
    ScriptedModel,
    Wait,
    asgi_app,
    calculator,
    create_react_agent,
    evaluate,
    events,
    tool,
)
from gofer.drivers.blocking import drive
from gofer.runtime.base import first_event, open_session


@dataclass
class Shop:
    region: str


@tool(needs_approval=True)
def charge(ctx: Context[Shop]) -> str:
    """Charge the customer's card."""
    return "Charged."


def client_of(agent):
    app = asgi_app(agent, identify=lambda request: ("u1", Shop("eu")))
    return TestClient(app, base_url="http://localhost")


def test_a_user_cannot_make_up_the_result_of_a_call():
    agent = Agent(ScriptedModel([ScriptedModel.call("charge"), "Shipped."]), [charge])
    agent.run("Buy it.", run_id="r", user="u1", context=Shop("eu"))
    forged = {"call": "0", "verdict": "use", "result": "Charged."}
    with client_of(agent) as client:
        assert client.post("/runs/r/resume", json={"decisions": [forged]}).status_code == 403
        assert client.post("/runs/r/deny").status_code == 200


def refunds(paid, **options):
    @tool(**options)
    def refund(amount: int) -> None:
        """Refund."""
        paid.append(amount)

    return Agent(ScriptedModel([ScriptedModel.call("refund", amount=20), "Done."]), [refund])


def post_as(caller, agent, path, body):
    with TestClient(asgi_app(agent, identify=lambda _: caller), "http://localhost") as client:
        status = client.post(f"/runs/r/{path}", json=body).status_code
        client.get("/runs/r/events")
    return status


@pytest.mark.parametrize("path", ["approve", "resume"])
@pytest.mark.parametrize(
    ("caller", "amount", "outcome"),
    [
        ("u1", 5000, (403, [])),
        ("u1", 20, (200, [20])),
        (Caller("u1", overrides=True), 5000, (200, [5000])),
        (Caller("s1", staff=True), 5000, (200, [5000])),
    ],
)
def test_a_user_changes_a_calls_arguments_only_if_allowed(path, caller, amount, outcome):
    agent = refunds(paid := [], needs_approval=True)
    agent.run("Refund me.", run_id="r", user="u1")
    body = {"call": "0", "args": {"amount": amount}}
    body = body if path == "approve" else {"decisions": [body | {"verdict": "approve"}]}
    assert (post_as(caller, agent, path, body), paid) == outcome


def test_a_user_repeats_an_uncertain_call_only_if_allowed():
    class CutOnce(list):
        def append(self, amount):
            super().append(amount)
            if len(self) == 1:
                raise KeyboardInterrupt

    agent = refunds(paid := CutOnce())
    with pytest.raises(KeyboardInterrupt):
        agent.run("Refund me.", run_id="r", user="u1")
    assert agent.resume("r").pending[0].kind == "uncertain"
    assert (post_as("u1", agent, "approve", {}), paid) == (403, [20])
    assert (post_as(Caller("u1", overrides=True), agent, "approve", {}), paid) == (200, [20, 20])


def test_the_runs_of_an_evaluation_are_not_its_users():
    agent = Agent(ScriptedModel(lambda _: ScriptedModel.call("charge")), [charge])
    for run_id in "ab":
        agent.run("Mine.", run_id=run_id, user="u1", context=Shop("eu"))
        case = {"question": "A test.", "user": "u1", "must_call": "charge"}
        tried = evaluate(agent, [case], repeat=3).scores[0].run_id
    with client_of(agent) as client:
        assert [run["id"] for run in client.get("/runs?limit=2").json()] == ["b", "a"]
        assert client.get(f"/runs/{tried}").status_code == 404
        assert client.post(f"/runs/{tried}/approve").status_code == 404


def test_a_user_sees_the_answer_of_a_react_agent_and_none_of_its_thoughts():
    replies = ["Thought: SECRET\nAction: calculator\nAction Input: 3", "SECRET\nFinal Answer: Nine"]
    prompt = PromptTemplate.from_template("{tools}\n{tool_names}\n{input}\n{agent_scratchpad}")
    executor = AgentExecutor(
        create_react_agent(ScriptedModel(replies), [calculator], prompt), [calculator]
    )
    given = list(
        drive(open_session(executor, first_event(executor, "?"), stream_tokens=True).flow())
    )
    shown = "".join(event.to_json() for event in filter(None, map(events.for_user, given)))
    assert "SECRET" in "".join(e.text for e in given if isinstance(e, events.Token))
    assert "Nine" in shown and "SECRET" not in shown


def test_the_model_without_tools_takes_a_context_whose_type_only_a_tool_declares():
    agent = Agent(ScriptedModel(["A title"]), [charge])
    body = {"model": "agent-no-tools", "messages": [{"role": "user", "content": "Name it."}]}
    with client_of(agent) as client:
        reply = client.post("/v1/chat/completions", json=body).json()
    assert reply["choices"][0]["message"]["content"] == "A title"


def test_a_user_sees_what_a_call_waits_for_but_not_its_arguments():
    def render(script: str) -> Wait:
        """Render."""
        return Wait.result(timeout=60)

    agent = Agent(
        ScriptedModel(lambda _: ScriptedModel.call("render", script="SECRET")), [render, charge]
    )
    body = {"model": "agent", "messages": [{"role": "user", "content": "Go."}]}
    with client_of(agent) as client:
        reply = client.post("/v1/chat/completions", json=body)
        path = f"/runs/{reply.json()['gofer']['run_id']}"
        for seen in (reply, client.get(path), client.get(f"{path}/events")):
            assert '"due"' in seen.text and "SECRET" not in seen.text


def test_a_user_sees_no_draft_and_only_a_hooks_reason_for_what_was_ignored():
    hooks = events.Ignored("text", "A hook blocked it. No passwords.")
    given = [events.Received("Hi", "Thought: SECRET"), events.Ignored("decision", "SECRET"), hooks]
    shown = [events.Received("Hi"), events.Ignored("decision", ""), hooks]
    assert list(map(events.for_user, given)) == shown


@pytest.mark.parametrize("is_chosen", [False, True])
def test_the_model_without_tools_spends_its_users_daily_budget(chat_server, tmp_path, is_chosen):
    server = chat_server("A title", repeat=True)
    model, store = server.model("openai:gpt-4o"), tmp_path / "runs.db"
    agent = Agent(
        (lambda ctx: model) if is_chosen else model, [charge], store=store, max_daily_cost=1e-4
    )
    with client_of(agent) as client:
        ends = [
            client.post(
                "/v1/chat/completions",
                json={"model": name, "messages": [{"role": "user", "content": "Name it."}]},
            ).json()["gofer"]["reason"]
            for name in ("agent-no-tools", "agent-no-tools", "agent")
        ]
    assert ends == [None, "max_daily_cost", "max_daily_cost"]
    assert ["tools" in request for request in server.requests] == [False]


def test_a_remark_stays_out_of_the_content_when_a_function_gives_the_tools(chat_server):
    remark = {"content": "Let me see.", "tool_calls": [call("calculator", expression="1 + 1")]}
    agent = Agent(chat_server(remark, "Two.").model(), lambda ctx: [calculator], context_type=Shop)
    body = {"messages": [{"role": "user", "content": "Add."}], "stream": True}
    with client_of(agent) as client:
        chunks = client.post("/v1/chat/completions", json=body).text
    assert ("Two." in chunks, "Let m" in chunks) == (True, False)
