"""Servers that sign users in, ask them things, change, forget and fail."""

import asyncio
import base64
import json
import sys
from functools import partial

import pytest
from mcp.client import oauth
from support.hotel import HOTEL_ON_STDIO, visit
from support.served import until

from gofer import Agent, GoferError, MCPToolkit, ScriptedModel, ToolException, UsageError

call = ScriptedModel.call


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def local():
    with MCPToolkit({"hotel": HOTEL_ON_STDIO}) as toolkit:
        yield toolkit


def names(toolkit):
    return [tool.name for tool in toolkit.get_tools()]


def told(toolkit, tool, **options):
    [step] = Agent(ScriptedModel([call(tool), "Done."]), [toolkit]).run("Go.", **options).steps
    return step.observation


async def browse(url):
    await asyncio.to_thread(visit, url)


def test_a_server_that_wants_a_sign_in_says_so(hotel):
    with pytest.raises(GoferError, match=r'HTTP 401.*give its entry "auth"'):
        MCPToolkit({"hotel": hotel("oauth").entry}).get_tools()


def test_a_token_that_expires_between_calls_is_refreshed(hotel):
    hotel = hotel("oauth")
    auth = oauth.BrowserAuth("test", open_url=browse)
    with MCPToolkit({"hotel": hotel.entry | {"auth": auth}}) as toolkit:
        assert told(toolkit, "whoami") == "guest1"
        hotel.expire_tokens()
        assert told(toolkit, "whoami") == "guest1"
    assert hotel.counts() == {"sign-ins": 1, "refreshes": 1}


@pytest.mark.parametrize("era", ["new", "old"])
def test_each_user_has_their_own_sign_in(hotel, era):
    hotel = hotel("oauth", era)
    app = oauth.OAuthApp("test", store=oauth.InMemoryOAuthStore())
    auth_of = partial(app.auth, hotel.entry["url"])

    async def sign_in(user):
        async def open_url(url):
            visits.append(asyncio.create_task(browse(url)))

        visits = []
        await oauth.authorize_in_browser(auth_of(user_id=user), open_url=open_url)
        await asyncio.gather(*visits)

    for user in "service", "ada", "lin":
        asyncio.run(sign_in(user))
    only_users = {"auth": lambda ctx: auth_of(user_id=ctx.user)}
    with pytest.raises(GoferError, match=r"when ctx\.user is None"):
        MCPToolkit({"hotel": hotel.entry | only_users}).get_tools()

    everybody = {"auth": lambda ctx: auth_of(user_id=ctx.user or "service")}
    with MCPToolkit({"hotel": hotel.entry | everybody}) as toolkit:

        async def at_once(*users):
            runs = (asyncio.to_thread(told, toolkit, "whoami", user=u, run_id="r") for u in users)
            return await asyncio.gather(*runs)

        ada, lin, stranger = asyncio.run(at_once("ada", "lin", "stranger"))

        def wrapped() -> str:
            """Call the server's tool."""
            return next(t for t in toolkit.get_tools() if t.name == "whoami").invoke({})

        assert told(wrapped, "wrapped", user="ada") == "guest2"
    assert (ada, lin) == ("guest2", "guest3")
    assert "did not run, because its server wants the user to sign in" in stranger


def ask(toolkit, tool, hooks=(), **args):
    agent = Agent(ScriptedModel([call(tool, **args), "Done."]), [toolkit], hooks=hooks)
    [pending] = agent.run("Go.", run_id="r").pending
    return agent, pending


def test_an_answer_must_fit_the_servers_form_and_passes_the_hooks(local):
    class Shout:
        def on_question(self, ctx, text):
            return text.upper()

    agent, pending = ask(local, "check_in", [Shout()], room=7)
    assert (pending.kind, pending.args) == ("question", {"room": 7})
    with pytest.raises(UsageError, match="does not fit"):
        agent.resume("r", pending.answer("Lin"))
    [step] = agent.resume("r", pending.answer({"name": "Lin"})).steps
    assert step.observation == "LIN is in room 7."


def test_an_answer_is_never_given_to_another_question(local):
    agent, first = ask(local, "haggle")
    local.close()
    [second] = agent.resume("r", first.answer({"name": "Lin"})).pending
    assert second.question != first.question


@pytest.mark.parametrize("answer", ["accept", "decline"])
def test_a_server_may_send_the_user_to_a_page(local, answer):
    agent, pending = ask(local, "pay")
    assert "https://pay.example/1" in pending.question
    assert agent.resume("r", pending.answer(answer)).steps[0].observation == answer


def test_an_older_server_cannot_ask_and_the_model_is_told_why(hotel):
    with MCPToolkit({"hotel": hotel("old").entry}) as toolkit:
        assert "a question, and could not. It speaks MCP 2025-11-25" in told(toolkit, "haggle")
        said = told(toolkit, "wake")
    assert "No call is set." in said and "'At what time?', and could not" in said


@pytest.mark.parametrize("status", ["404", "400"])
def test_calls_that_meet_an_expired_session_are_made_in_a_new_one(hotel, status):
    hotel = hotel("old", status)
    with MCPToolkit({"hotel": hotel.entry}, include="brochure") as toolkit:
        [brochure] = toolkit.get_tools()
        hotel.forget_sessions()

        async def at_once():
            return await asyncio.gather(*(brochure.ainvoke({}) for _ in range(3)))

        assert list(map(len, asyncio.run(at_once()))) == [2_000_000] * 3


@pytest.mark.parametrize("era", ["new", "old"])
def test_a_tool_that_a_server_adds_is_in_the_next_run(hotel, era):
    with MCPToolkit({"hotel": hotel(era).entry}) as toolkit:
        model = ScriptedModel([call("open_spa"), "Open.", call("sauna"), "Done."])
        agent, narrowed = Agent(model, [toolkit]), Agent(model, [toolkit])
        narrowed.tools.pop()
        agent.run("Open the spa.")
        until(lambda: "sauna" in names(toolkit))
        assert agent.run("Use it.").steps[0].observation == "Warm."
        assert "sauna" not in narrowed.config.tools


def test_a_link_is_read_through_its_server_or_else_described(local):
    said = told(local, "links")
    assert "Congee, 12 yuan" in said and "map: hotel://map (The floors)" in said


PLANNED = """
import json, sys
results = json.loads(sys.argv[1])
results["initialize"] = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                         "serverInfo": {"name": "own", "version": "1"}}
for request in map(json.loads, sys.stdin):
    result = results.get(request["method"])
    error = {"code": -32601, "message": "No.", "data": {"field": "berth"}}
    if "id" in request:
        reply = {"result": result} if result else {"error": error}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def planned(*tools, result=None):
    """An entry for a server that sends what no SDK would let it."""
    plan = json.dumps({"tools/list": {"tools": tools}, "tools/call": result})
    return {"command": sys.executable, "args": ["-c", PLANNED, plan]}


def test_one_faulty_tool_does_not_take_the_rest_with_it():
    entry = planned(
        {"name": "empty", "inputSchema": {}},
        {"name": "bare"},
        {"name": "nulls", "inputSchema": {"properties": None}},
        {"name": "lists", "inputSchema": None, "outputSchema": {"type": "array"}},
        {"name": "broken", "inputSchema": {"required": "all"}},
    )
    with pytest.warns(match="'broken' is left out.* inputSchema"), MCPToolkit({"a": entry}) as kit:
        assert names(kit) == ["empty", "bare", "nulls", "lists"]
        with pytest.raises(ToolException, match=r'No\. \{"field": ?"berth"\}'):
            kit.get_tools()[0].invoke({})


def embedded(name, kind, data):
    resource = {"uri": f"file:///{name}", "mimeType": kind, "blob": base64.b64encode(data).decode()}
    return {"content": [{"type": "resource", "resource": resource}]}


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (embedded("a.csv", "text/csv", "泊位,长度\n北一,30".encode("gbk")), "a.csv]\n泊位,长度"),
        (embedded("a.bin", None, bytes(range(256))), "[Left out: file:///a.bin"),
        ({"content": [], "structuredContent": {"id": None}}, "null"),
        ({"content": [{"type": "text", "text": "Made T-5."}]}, "Made T-5."),
        ({"content": [{"type": "image", "data": "x", "mimeType": "image/png"}]}, "[Left out"),
        ({"structuredContent": ["T-5"]}, '["T-5"]'),
        ({"content": [{"type": "json", "json": {"id": "T-5"}}]}, "T-5"),
    ],
)
def test_a_result_is_not_lost_to_its_form(result, expected):
    schema = {"type": "object", "properties": {"id": {"type": "string"}}}
    with MCPToolkit({"a": planned({"name": "go", "outputSchema": schema}, result=result)}) as kit:
        assert expected in told(kit, "go")


def test_a_server_that_is_down_is_left_out_unless_it_is_required():
    servers = {"up": planned({"name": "go"}), "down": {"command": "no-such-program"}}
    with pytest.warns(match="'down' cannot be used"), MCPToolkit(servers, pinned="stop") as toolkit:
        assert names(toolkit) == ["go"]
    servers["down"]["required"] = True
    with pytest.raises(GoferError, match="'down' cannot be used"):
        MCPToolkit(servers).get_tools()


def test_an_unknown_key_is_named_and_a_slip_is_refused():
    with pytest.warns(match="unknown key 'alwaysAllow'"):
        MCPToolkit({"a": {"command": "c", "alwaysAllow": []}})
    for key in "excludedTools", "exclude", "header", "auth":
        with pytest.raises(UsageError, match=f"['\"]{key}['\"]"):
            MCPToolkit({"a": {"url": "https://example.com", key: "secret"}})


@pytest.mark.parametrize("key", ["transportType", "oauth", "auth"])
def test_another_clients_key_that_looks_like_ours_is_only_named(key):
    with pytest.warns(match=f"{key}.*ignored"):
        MCPToolkit({"a": {"url": "https://example.com", key: {"CLIENT_ID": "x"}}})


@pytest.mark.parametrize("kind", [None, "application/octet-stream"])
def test_a_picture_is_known_by_its_bytes(kind):
    entry = planned({"name": "go"}, result=embedded("a", kind, b"GIF89a\0\0"))
    with MCPToolkit({"a": entry}) as kit:
        assert [file.media_type for file in kit.get_tools()[0].invoke({})] == ["image/gif"]
