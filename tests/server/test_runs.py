import pytest
from support.chat_server import call, error
from support.served import Served, until

from gofer import Agent, ScriptedModel


def stored(entries):
    return [(position, event["type"]) for position, event in entries if position is not None]


def test_a_run_can_be_read_listed_and_found(shop, script):
    script(call("echo", text="a"), "答案", "Second.")
    first = shop.settled(shop.start("螺栓 100% 有货吗？", run_id="订单/1 ?#"))
    second = shop.settled(shop.start())
    assert (first["status"], first["output"], first["steps"]) == ("finished", "答案", 1)
    assert first["usage"]["input_tokens"] == 200
    assert "origin" not in first

    def listed(**params):
        return [run["id"] for run in shop.get("/runs", params=params).json()]

    assert listed(limit=2) == [second["id"], first["id"]]
    assert listed(limit=1, before=second["id"]) == listed(search="100% 有货") == [first["id"]]
    assert first["id"] not in listed(status="failed")


def test_half_an_emoji_breaks_neither_the_list_nor_the_stream(shop, script):
    script("Done.")
    as_json = {"Content-Type": "application/json"}
    run_id = shop.post("/runs", content=r'{"input": "cut \ud83d"}', headers=as_json).json()["id"]
    (_, started), *_ = shop.follow(run_id)
    assert started["inputs"]["input"] == shop.get("/runs").json()[0]["question"] == "cut \ud83d"


def test_an_id_makes_starting_safe_to_repeat(shop, script):
    requests = script("Once.")
    shop.settled(shop.start("Go.", run_id="again"))
    repeated = shop.post("/runs", json={"input": "Go.", "run_id": "again"})
    assert (repeated.status_code, repeated.json()["output"], len(requests)) == (200, "Once.", 1)
    assert shop.post("/runs", json={"input": "Other.", "run_id": "again"}).status_code == 409


def test_runs_of_one_conversation_share_a_memory(shop, script):
    requests = script("Hello, Ada.", "Ada.")
    for question in ("I am Ada.", "Who am I?"):
        shop.settled(shop.start(question, conversation="ada"))
    assert [m["content"] for m in requests[1]["messages"]][1:3] == ["I am Ada.", "Hello, Ada."]


def test_a_run_outlives_its_client_who_then_misses_nothing(shop, script, gate):
    script(call("wait", file=gate.file), "It is there now.")
    run_id, seen = shop.start(), []
    for entry in shop.follow(run_id):
        seen.append(entry)
        if entry[1]["type"] == "CallStarted":
            break
    for entry in shop.follow(run_id, after=seen[-1][0] - 1):
        if entry == seen[-1]:
            gate.open()
        else:
            seen.append(entry)
    assert stored(seen) == stored(shop.follow(run_id))
    assert [position for position, _ in stored(seen)] == list(range(9))
    tokens = [(position, event["text"]) for position, event in seen if event["type"] == "Token"]
    assert {position for position, _ in tokens} == {None}
    assert "".join(text for _, text in tokens) == "It is there now."
    assert shop.get(f"/runs/{run_id}/events", headers={"Last-Event-ID": "8"}).status_code == 204


def test_a_run_that_another_process_writes_is_followed(command, tmp_path):
    store = tmp_path / "runs.db"
    model = ScriptedModel(["Done."])
    writing = Agent(model, store=store).stream("Go.", run_id="theirs")
    next(writing)
    ui = Served(command, "ui", "--store", store)
    following = ui.follow("theirs")
    seen = [next(following)]
    list(writing)
    assert stored([*seen, *following]) == list(
        enumerate(["Started", "Requested", "Replied", "Finished"])
    )
    assert ui.post("/runs", json={"input": "Go."}).status_code == 405
    assert ui.post("/runs/theirs/cancel").status_code == 405


def test_each_request_is_rebuilt_as_the_model_got_it(shop, script):
    requests = script(call("clerk", task="Look."), call("echo", text="x"), "Seen.", "Done.")
    run_id = shop.start()
    positions = [position for position, kind in stored(shop.follow(run_id)) if kind == "Requested"]
    for position, sent in zip(positions, requests, strict=True):
        rebuilt = shop.get(f"/runs/{run_id}/requests/{position}").json()
        contents = [message.get("content") or "" for message in rebuilt["messages"]]
        assert contents == [message["content"] or "" for message in sent["messages"]]
        assert [t["name"] for t in rebuilt["tools"]] == [
            t["function"]["name"] for t in sent["tools"]
        ]
    assert shop.get(f"/runs/{run_id}/requests/0").status_code == 404
    assert shop.get(f"/runs/{run_id}/requests/999").status_code == 404


@pytest.mark.parametrize(
    ("verb", "body", "told"),
    [
        ("approve", None, "paid 5"),
        ("approve", {"call": "0", "args": {"amount": 3}}, "paid 3"),
        ("deny", {"reason": "Too much."}, "Too much."),
        (
            "resume",
            {"decisions": [{"call": "0", "verdict": "use", "result": "by cash"}]},
            "by cash",
        ),
    ],
)
def test_a_decision_carries_a_paused_run_on(shop, script, verb, body, told):
    requests = script(call("pay", amount=5), "Done.")
    run = shop.settled(shop.start())
    assert run["pending"] == [{"id": "0", "tool": "pay", "args": {"amount": 5}, "kind": "approval"}]
    assert shop.post(f"/runs/{run['id']}/{verb}", json=body).status_code == 200
    assert shop.settled(run["id"])["output"] == "Done."
    assert told in requests[1]["messages"][-1]["content"]
    assert shop.post(f"/runs/{run['id']}/{verb}", json=body).status_code == 409


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"call": "7"}, 409),
        ({"cal": "0"}, 400),
        ({"args": {"amount": 1}}, 400),
        ({"call": "0", "args": {"amount": "lots"}}, 400),
    ],
)
def test_a_bad_approval_approves_nothing(shop, script, body, status):
    script([call("pay", amount=5), call("pay", amount=6)])
    before = shop.settled(shop.start())
    assert shop.post(f"/runs/{before['id']}/approve", json=body).status_code == status
    assert shop.settled(before["id"]) == before


def test_a_failed_run_can_be_resumed(shop, script):
    script(error(400, "Out of credit."), "Done.")
    run = shop.settled(shop.start())
    assert (run["status"], "Out of credit." in run["error"]) == ("failed", True)
    shop.post(f"/runs/{run['id']}/resume")
    run = shop.settled(run["id"])
    assert (run["output"], run["error"]) == ("Done.", None)


def test_a_tool_that_exits_fails_its_run_and_not_the_server(shop, script):
    script(call("echo", text="exit"))
    assert "sys.exit(3)" in shop.settled(shop.start())["error"]


def test_cancelling_does_not_wait_for_a_call(shop, script, gate):
    script(call("send", file=gate.file))
    run_id = shop.start()
    until(gate.calls)
    following = shop.follow(run_id)
    next(following)
    assert shop.post(f"/runs/{run_id}/resume").status_code == 409
    assert shop.post(f"/runs/{run_id}/cancel").json()["reason"] == "cancelled"
    assert stored(following)[-1][1] == "Stopped"
    assert shop.post(f"/runs/{run_id}/resume").status_code == 409


def test_a_run_can_be_cancelled_at_any_moment(shop, script):
    script(lambda request: call("echo", text=str(len(request["messages"]))), repeat=True)
    for _ in range(20):
        cancelled = shop.post(f"/runs/{shop.start()}/cancel")
        assert (cancelled.status_code, cancelled.json().get("status")) == (200, "stopped")


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", "/runs/nothing", None, 404),
        ("GET", "/runs/nothing/events", None, 404),
        ("POST", "/runs/nothing/cancel", None, 404),
        ("POST", "/runs/nothing/approve", None, 404),
        ("GET", "/nothing", None, 404),
        ("GET", "/runs?status=asleep", None, 400),
        ("POST", "/runs", {"input": " "}, 400),
        ("POST", "/runs", {"input": "Go.", "run_id": "a\nb"}, 400),
    ],
)
def test_every_error_has_one_shape(shop, method, path, body, status):
    response = shop.http.request(method, path, json=body)
    assert response.status_code == status
    assert set(response.json()["error"]) == {"message", "type", "param", "code"}


def test_a_health_check_may_use_head(shop):
    assert shop.http.head("/health").status_code == 200


def test_openapi_describes_the_runs_api(shop, script):
    described = shop.get("/openapi.json").json()
    verbs = ["", "/events", "/approve", "/deny", "/resume", "/cancel"]
    assert {f"/runs/{{run_id}}{verb}" for verb in verbs} < set(described["paths"])
    script("Done.")
    fields = described["components"]["schemas"]["RunDetail"]["properties"]
    assert set(shop.settled(shop.start())) == set(fields)
