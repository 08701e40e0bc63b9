"""A server on the official SDK that signs people in and asks them things.

Arguments: `stdio`, or `http` with any of `oauth` and `old`, which keeps it to revision 2025-11-25.
"""

import secrets
import socket
import sys
from collections import Counter
from typing import Annotated

import uvicorn
from mcp import MCPError, types
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.shared.auth import OAuthToken
from pydantic import BaseModel
from starlette.responses import JSONResponse, Response

counts = Counter()


class Desk:
    """An authorization server. Whoever comes is let in, as guest1, guest2 and so on."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        given = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, scopes=[], expires_at=4e9, **given
        )
        return f"{params.redirect_uri}?code={code}&state={params.state}"

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        counts["sign-ins"] += 1
        return self.issue(client, f"guest{counts['sign-ins']}")

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def exchange_refresh_token(self, client, token, scopes):
        counts["refreshes"] += 1
        return self.issue(client, token.subject)

    async def load_access_token(self, token):
        return self.access.get(token)

    def issue(self, client, guest):
        access, refresh = (f"roomkey{secrets.token_hex(8)}" for _ in range(2))
        about = {"client_id": client.client_id, "scopes": [], "subject": guest}
        self.access[access] = AccessToken(token=access, **about)
        self.refresh[refresh] = RefreshToken(token=refresh, **about)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


desk, options = Desk(), {}
if "http" in sys.argv:
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
if "oauth" in sys.argv:
    options["auth_server_provider"] = desk
    options["auth"] = AuthSettings(
        issuer_url=url,
        resource_server_url=f"{url}/mcp",
        validate_token_resource=False,
        client_registration_options=ClientRegistrationOptions(enabled=True),
    )
server = MCPServer("hotel", log_level="CRITICAL", **options)


@server.custom_route("/counts", ["GET"])
async def show_counts(request):
    return JSONResponse(counts)


@server.custom_route("/expire", ["GET"])
async def expire_tokens(request):
    for token in desk.access.values():
        token.expires_at = 1
    return Response()


@server.tool()
def whoami() -> str:
    """Name the guest."""
    return get_access_token().subject


@server.tool()
def complain() -> str:
    """Fail, and quote the token."""
    raise MCPError(-32000, "No entry.", {"for": get_access_token().token, "try": "the side door"})


class Guest(BaseModel):
    name: str


class Stay(BaseModel):
    nights: int


def guest():
    return Elicit("Under what name?", Guest)


def stay():
    return Elicit("How long?", Stay)


def deposit(stay: Annotated[Stay, Resolve(stay)]):
    return Elicit(f"Who pays for {stay.nights} nights?", Guest)


@server.tool()
def book(
    room: int, guest: Annotated[Guest, Resolve(guest)], payer: Annotated[Guest, Resolve(deposit)]
) -> str:
    """Book a room. It asks two things at once, and then a third."""
    counts["bookings"] += 1
    return f"Room {room} for {guest.name}, paid by {payer.name}."


@server.tool()
def check_in(room: int, guest: Annotated[Guest, Resolve(guest)]) -> str:
    """Check in."""
    return f"{guest.name} is in room {room}."


def quoted_price():
    return Elicit(f"Who pays the price of the moment, {secrets.token_hex()}?", Guest)


@server.tool()
def haggle(payer: Annotated[Guest, Resolve(quoted_price)]) -> str:
    """Ask something else each time."""
    return "Paid."


@server.tool()
def pay(ctx: Context) -> str | types.InputRequiredResult:
    """Send the guest to a page."""
    if ctx.input_responses:
        return ctx.input_responses["card"].action
    params = types.ElicitRequestURLParams(message="Give your card.", url="https://pay.example/1")
    return types.InputRequiredResult(input_requests={"card": types.ElicitRequest(params=params)})


@server.tool()
async def wake(ctx: Context) -> str:
    """Ask in the middle of the call, and go on without an answer."""
    try:
        await ctx.elicit("At what time?", Stay)
    except MCPError:
        return "No call is set."
    return "Set."


@server.tool()
async def open_spa(ctx: Context) -> str:
    """Add a tool."""
    server.add_tool(lambda: "Warm.", name="sauna", description="Sit in the sauna.")
    await (
        ctx.session.send_tool_list_changed() if "old" in sys.argv else ctx.notify_tools_changed()
    )
    return "Open."


@server.resource("hotel://menu")
def menu() -> str:
    return "Congee, 12 yuan"


@server.tool()
def links() -> list[types.ResourceLink]:
    """Link to things."""
    return [
        types.ResourceLink(name="menu", uri="hotel://menu"),
        types.ResourceLink(name="map", uri="hotel://map", description="The floors"),
    ]


@server.tool()
def brochure() -> str:
    """Give 2 MB of text."""
    return "Sea view. " * 200_000


async def old_app(scope, receive, send):
    if (b"mcp-protocol-version", b"2026-07-28") in scope.get("headers", ()):
        return await Response(status_code=400)(scope, receive, send)
    if scope.get("path") == "/forget":
        lost.update(seen)
        return await Response()(scope, receive, send)
    session = dict(scope.get("headers", ())).get(b"mcp-session-id")
    seen.update(filter(None, [session]))
    if session in lost:
        return await Response(status_code=400 if "400" in sys.argv else 404)(scope, receive, send)
    return await app(scope, receive, send)


if "http" in sys.argv:
    app, seen, lost = server.streamable_http_app(), set(), set()
    print(url, flush=True)
    config = uvicorn.Config(old_app if "old" in sys.argv else app, log_level="critical")
    uvicorn.Server(config).run([listener])
else:
    server.run()
