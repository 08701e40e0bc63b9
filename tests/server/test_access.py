import asyncio
import re

import httpx
import openai
import pytest
from fastapi import FastAPI
from support.chat_server import call
from support.command import Command
from support.served import SHOP, Served, until

from gofer import Agent, GoferError, ScriptedModel, asgi_app

TOKEN = "correct-horse-battery"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
FRIEND = "https://chat.example.com"


@pytest.fixture(scope="module")
def locked(provider, tmp_path_factory):
    command = Command(tmp_path_factory.mktemp("locked"))
    command.env |= {**provider.env, "no_proxy": "127.0.0.1", "GOFER_TOKEN": TOKEN}
    options = ["--allow-host", "Agent.example.com", "--allow-origin", FRIEND, "--max-runs", 1]
    yield Served(command, "serve", f"{SHOP}:shop", *options)
    command.close()


def test_every_route_but_health_and_the_page_needs_the_token(locked):
    described = locked.get("/openapi.json", headers=BEARER).json()["paths"]
    routes = [
        (method, re.sub("{.*?}", "1", path)) for path in described for method in described[path]
    ]
    routes += [("get", "/openapi.json"), ("get", "/nothing"), ("options", "/runs")]
    let_in = [
        path for method, path in routes if locked.http.request(method, path).status_code != 401
    ]
    assert let_in == ["/replies/1", "/health", "/ready"]
    assert locked.post("/replies/1").status_code == 404  # it has a token of its own
    assert [locked.get(path).status_code for path in ("/", "/static/main.js")] == [200, 200]


@pytest.mark.parametrize(
    "value",
    ["Bearer", "Bearer wrong", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", TOKEN, b"Bearer \xe9"],
)
def test_a_wrong_token_is_refused(locked, value):
    response = locked.get(f"/runs?token={TOKEN}", headers={"Authorization": value})
    assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize(
    "path", ["/static/%2e%2e/runs", "/static/..%2fapp.py", "/health/%2e%2e/runs"]
)
def test_the_open_paths_lead_nowhere_else(locked, path):
    assert locked.get(path).status_code == 401


def test_the_token_is_the_openai_clients_key(locked, script):
    assert locked.openai(TOKEN).models.list().data[0].id == "shop"
    with pytest.raises(openai.AuthenticationError):
        locked.openai("wrong").models.list()
    assert TOKEN not in locked.log.read_text()


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8000", 200),
        ("[::1]:8000", 200),
        ("other.example", 403),
        ("localhost.other.example", 403),
        ("127.0.0.1.other.example", 403),
        ("other.example@localhost", 403),
    ],
)
def test_only_its_own_names_are_answered(shop, host, status):
    assert shop.get("/runs", headers={"Host": host}).status_code == status


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1", FRIEND])
def test_another_sites_page_cannot_start_a_run(shop, script, origin):
    requests = script("Done.")
    response = shop.post("/runs", json={"input": "Go."}, headers={"Origin": origin})
    assert (response.status_code, requests) == (403, [])
    assert "access-control-allow-origin" not in response.headers


def test_a_form_cannot_start_a_run(shop):
    plain = {"Content-Type": "text/plain"}
    assert shop.post("/runs", content='{"input": "Go."}', headers=plain).status_code == 400


def test_allowed_names_and_sites_still_need_the_token(locked):
    friendly = {"Host": "agent.example.com", "Origin": FRIEND}
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    assert locked.http.options("/runs", headers=friendly | asking).status_code == 200
    assert locked.get("/runs", headers=friendly).status_code == 401
    let_in = locked.get("/runs", headers=friendly | BEARER)
    assert (let_in.status_code, let_in.headers["Access-Control-Allow-Origin"]) == (200, FRIEND)
    for stranger in ({"Host": "other.example"}, {"Origin": "https://other.example"}):
        assert locked.get("/runs", headers=stranger | BEARER).status_code == 403


@pytest.mark.parametrize("words", [["serve", "--host", "0.0.0.0"], ["ui", "--host", ""]])
def test_another_address_needs_a_token(command, words):
    done = command(*words, "--port", 0, env={"GOFER_TOKEN": " "})
    assert (done.returncode, "GOFER_TOKEN" in done.stderr) == (2, True)


@pytest.mark.parametrize("declared", [True, False])
def test_a_huge_body_is_refused(shop, declared):
    pieces = [b" " * 2**20] * 71
    content = b"".join(pieces) if declared else iter(pieces)
    response = shop.post("/runs", content=content, headers={"Content-Type": "application/json"})
    assert (response.status_code, response.json()["error"]["code"]) == (413, "request_too_large")


def test_runs_past_the_limit_are_refused_until_there_is_room(locked, script, gate):
    script(call("wait", file=gate.file), "First.", "Second.")

    def start():
        return locked.post("/runs", json={"input": "Go."}, headers=BEARER)

    assert start().status_code == 201
    assert (start().status_code, start().headers["Retry-After"]) == (429, "1")
    chat = locked.openai(TOKEN).with_options(max_retries=0).chat.completions
    with pytest.raises(openai.RateLimitError):
        chat.create(model="shop", messages=[{"role": "user", "content": "Go."}])
    assert len(locked.get("/runs", headers=BEARER).json()) == 1
    gate.open()
    second = until(lambda: start().json().get("id"))
    assert "Second." in locked.get(f"/runs/{second}/events", headers=BEARER).text


def through_mount(app, method, path, client="127.0.0.1", **options):
    """Send a request, with no socket, to the app inside another."""
    outer = FastAPI()
    outer.mount("/agent", app)

    async def send():
        transport = httpx.ASGITransport(outer, client=(client, 1))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            return await http.request(method, f"/agent{path}", **options)

    return asyncio.run(send())


def test_a_mounted_app_keeps_the_rules_and_uses_the_agents_store(monkeypatch):
    monkeypatch.setenv("GOFER_TOKEN", TOKEN)
    agent = Agent(ScriptedModel(["Done."]))
    app, body = asgi_app(agent), {"messages": [{"role": "user", "content": "Go."}]}
    statuses = [through_mount(app, "GET", p).status_code for p in ("/", "/static/api.js", "/runs")]
    assert statuses == [200, 200, 401]
    done = through_mount(app, "POST", "/v1/chat/completions", json=body, headers=BEARER).json()
    assert agent.store.run(done["gofer"]["run_id"]).status == "finished"


def test_without_a_token_a_mounted_app_answers_only_its_own_machine():
    app = asgi_app(Agent(ScriptedModel([])))
    assert through_mount(app, "GET", "/runs").status_code == 200
    assert through_mount(app, "GET", "/runs", client="192.0.2.1").status_code == 403


@pytest.mark.parametrize(
    "options",
    [
        {"hosts": ["*"]},
        {"hosts": "a.example"},
        {"hosts": ["https://a.example"]},
        {"origins": ["*"]},
        {"token": "密码"},
        {"max_runs": 0},
    ],
)
def test_unsafe_or_useless_settings_are_refused(options):
    with pytest.raises(GoferError):
        asgi_app(Agent(ScriptedModel([])), **options)
