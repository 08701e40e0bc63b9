"""What an error from a server means, and how it is put to a person or a model."""

from collections.abc import Sequence

from gofer.core.text import as_text, shorten
from gofer.extras import needs_extra
from gofer.toolkits.mcp.config import Server
from gofer.toolkits.mcp.messages import HTTPRefusal

with needs_extra("mcp"):
    from httpx2 import HTTPStatusError
    from mcp import Client, MCPError, types
    from mcp.client.oauth import OAuthError
    from mcp.shared.exceptions import (
        ConnectionClosedError,
        RequestTimeoutError,
        SessionNotFoundError,
    )
    from mcp_types.version import MODERN_PROTOCOL_VERSIONS


def wants_sign_in(error: BaseException) -> bool:
    return isinstance(_first(error), OAuthError) or _status(error) == 401


def is_expired(error: BaseException) -> bool:
    """The server does not know the session. The protocol says 404 for that, and many say 400."""
    if isinstance(error, HTTPRefusal) and "Mcp-Session-Id" in error.response.request.headers:
        return _status(error) in (400, 404) and error.code != types.INVALID_PARAMS
    return isinstance(error, SessionNotFoundError)


def of_listing(name: str, server: Server, error: BaseException) -> str:
    if not wants_sign_in(error):
        advice = "Check its " + (
            "url and headers" if server.url else "command and its error output"
        )
    elif callable(server.auth):
        advice = 'Tools are listed with no user, so "auth" must also sign in when ctx.user is None'
    elif server.auth:
        advice = "It wants a sign-in, or a key in its headers"
    else:
        advice = 'It wants a sign-in: give its entry "auth", or a valid key in "headers"'
    return f"The MCP server {name!r} cannot be used ({_cause(server, error)}). {advice}."


def of_call(tool: str, server: Server, error: BaseException, was_sent: bool) -> str:
    cause = _cause(server, error)
    if wants_sign_in(error):
        return f"{tool} did not run, because its server wants the user to sign in ({cause})."
    if not was_sent or is_expired(error):
        return f"{tool} did not run, because its server cannot be used ({cause})."
    is_silence = isinstance(error, ConnectionClosedError | RequestTimeoutError)
    if isinstance(error, MCPError) and not is_silence and _status(error) < 500:
        return f"{tool} failed: {cause}"
    return (
        f"The server of {tool} gave no result ({cause}). The call may have "
        "taken effect, so check before you repeat one that changes something."
    )


def unasked(client: Client | None, complaint: str, questions: Sequence[str]) -> str:
    """Say why an older server could not put its question, if it has tried or has complained."""
    if not client or client.protocol_version in MODERN_PROTOCOL_VERSIONS:
        return ""
    if not (questions or "elicit" in complaint.lower()):
        return ""
    what = shorten(" ".join(map(repr, questions)), 1000) or "a question"
    return (
        f"[The server wanted to ask the user {what}, and could not. It speaks MCP "
        f"{client.protocol_version}, in which a question holds the call open, so that the run "
        "cannot pause. It needs revision 2026-07-28 or later.]"
    )


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _status(error: BaseException) -> int:
    error = _first(error)
    return error.response.status_code if isinstance(error, HTTPRefusal | HTTPStatusError) else 0


def _cause(server: Server, error: BaseException) -> str:
    error = _first(error)
    data = error.data if isinstance(error, MCPError) else None
    text = str(error) if data is None else f"{error} {as_text(data)}"
    return shorten(server.redact(text), 4000) or type(error).__name__
