"""Who gets in. Every request passes here before any route sees it."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from hmac import compare_digest
from ipaddress import IPv6Address, ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import get_route_path  # type: ignore[attr-defined]
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gofer.core.errors import GoferError, UsageError
from gofer.server.callers import OPERATOR, Identify, caller_from
from gofer.server.errors import HTTPError, as_http_error

MAX_BODY = 70 * 2**20
"""Room for the largest file that can be attached, in base64."""

_TOO_LARGE = f"The body is over the limit of {MAX_BODY // 2**20} MiB."
_PUBLIC = re.compile(r"/|/health|/ready|/static/[\w-]+\.\w+|/replies/[\w-]+")
"""A reply needs no sign-in, since its token is a secret that only its sender was given."""
_HOST = re.compile(r"(?:\[(?P<ipv6>[\da-f:.]+)\]|(?P<name>[\w.-]+))(?::\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def token_from_environment() -> str:
    return os.environ.get("GOFER_TOKEN", "").strip()


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return ((isinstance(address, IPv6Address) and address.ipv4_mapped) or address).is_loopback


@dataclass
class Access:
    token: str = field(repr=False)
    hosts: Collection[str] = ()
    """Names for this server, besides loopback's. `*` is any."""
    origins: Collection[str] = ()
    """Other sites whose pages may call it."""
    identify: Identify | None = None
    """The application's own sign-in, which takes the place of the rule about this machine."""

    def __post_init__(self) -> None:
        if not re.fullmatch("[ -~]*", self.token):
            raise UsageError("The token must be printable ASCII, as it travels in a header.")
        for host in self.hosts:
            if not (host == "*" or _host_of(host)):
                raise UsageError(f"{host!r} is not a host name, such as agent.example.com.")
        self.hosts = [_host_of(host) or "*" for host in self.hosts]
        self.origins = [origin.lower().rstrip("/") for origin in self.origins]
        for origin in self.origins:
            if not re.fullmatch(r"[\w+.-]+://[^/*]+", origin):
                raise UsageError(f"{origin!r} is not an origin, such as https://chat.example.com.")
        if "*" in self.hosts and not (self.token or self.identify):
            raise UsageError("To answer to any host name, set a token in GOFER_TOKEN.")

    async def check(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        self._check_host(_host_of(host))
        self._check_origin(headers.get("origin"), host)
        if not _PUBLIC.fullmatch(get_route_path(scope)):
            self._check_caller(headers.get("authorization", ""), scope.get("client"))
            identify, request = self.identify, Request(scope)
            scope["gofer.caller"] = await caller_from(identify, request) if identify else OPERATOR
        length = headers.get("content-length", "")
        if length.isdecimal() and float(length) > MAX_BODY:
            raise HTTPError(413, _TOO_LARGE)

    def _check_host(self, name: str) -> None:
        """A page whose own name was pointed at this machine still sends that name."""
        if not (is_loopback(name) or name in self.hosts or "*" in self.hosts):
            raise HTTPError(
                403,
                f"This server does not answer to the name {name!r:.100}. "
                "Allow it with --allow-host, or with hosts= in asgi_app.",
            )

    def _check_origin(self, origin: str | None, host: str) -> None:
        own = (f"http://{host}", f"https://{host}")
        if origin is not None and origin.lower() not in (*own, *self.origins):
            raise HTTPError(
                403,
                f"Pages at {origin!r:.100} may not call this server. "
                "Allow them with --allow-origin, or with origins= in asgi_app.",
            )

    def _check_caller(self, authorization: str, client: tuple[str, int] | None) -> None:
        if self.token:
            scheme, _, given = authorization.partition(" ")
            matches = compare_digest(given.strip().encode(), self.token.encode())
            if not (matches and scheme.lower() == "bearer"):
                raise HTTPError(
                    401, "Send the server's GOFER_TOKEN as `Authorization: Bearer ...`."
                )
        elif client and not (self.identify or is_loopback(client[0])):
            # It is mounted in another server, which chose the address to listen on.
            raise HTTPError(403, "Without GOFER_TOKEN, this server answers only its own machine.")


def _host_of(header: str) -> str:
    found = _HOST.fullmatch(header.lower())
    return found["ipv6"] or found["name"] if found else ""


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY:  # FastAPI would turn any other error into a 400
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self.app
        if scope["type"] == "http":
            try:
                await self.access.check(scope)
            except (GoferError, HTTPException) as error:
                app = as_http_error(error).response()
        await app(scope, receive_within_limit, send_with_headers)
