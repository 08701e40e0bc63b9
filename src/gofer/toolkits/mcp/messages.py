"""What gofer does to each message, between the SDK's client and its transport.

The SDK refuses a whole result for one fault in it, and does not tell an HTTP status.
"""

import json
import re
import warnings
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gofer.core.errors import ToolException
from gofer.core.text import as_text
from gofer.extras import needs_extra
from gofer.tools.masking import MASK

with needs_extra("mcp"):
    import httpx2
    from mcp import MCPError, types
    from mcp_types.methods import validate_server_result

_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)
_responses: ContextVar[list[httpx2.Response]] = ContextVar("responses")
"""Those to one message. The SDK posts it in the context of its sender."""


class Asked(Exception):
    """The server wants answers before it goes on with a call."""

    def __init__(self, requests: dict[str, Any], state: str | None) -> None:
        self.requests, self.state = requests, state


class StaleState(ToolException):
    """By default the SDK's servers refuse their state after ten minutes, or once they restart."""


class HTTPRefusal(MCPError):
    def __init__(self, error: MCPError, response: httpx2.Response) -> None:
        super().__init__(error.code, f"HTTP {response.status_code}: {error}", error.data)
        self.response = response


async def note_response(response: httpx2.Response) -> None:
    if response.request.method == "POST":
        _responses.get([]).append(response)


async def relay(message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    if message.method == "initialize":
        # Only older servers get this. Told that they cannot ask, many go on without.
        capabilities = dict(message.params["capabilities"])
        del capabilities["elicitation"]
        message = replace(message, params={**message.params, "capabilities": capabilities})
    _responses.set(responses := list[httpx2.Response]())
    try:
        result = await send(message)
    except MCPError as error:
        said = error.error.message, error.error.data = _without_token(
            [error.message, error.data], responses
        )
        is_follow_up = error.code == types.INVALID_PARAMS and "requestState" in message.params
        if is_follow_up and re.search("(?i)request.?state", str(said)):
            raise StaleState(f"The server refused to go on after its question: {error}") from None
        if responses and responses[-1].is_error:
            raise HTTPRefusal(error, responses[-1]) from None
        raise
    if message.method == "tools/list":
        version = message.context.protocol_version
        tools = (_usable(tool, result, version) for tool in result.get("tools") or ())
        return result | {"tools": list(filter(None, tools))}
    if message.method != "tools/call":
        return result
    if result.get("resultType") != "input_required":
        return _readable(_without_token(result, responses) if result.get("isError") else result)
    if result.get("inputRequests"):  # with none, the SDK just calls again
        raise Asked(result["inputRequests"], result.get("requestState"))
    return result


def _without_token(complaint: Any, responses: list[httpx2.Response]) -> Any:
    """A server may quote the token that it was sent."""
    text = json.dumps(complaint)
    for response in responses:
        token = response.request.headers.get("Authorization", "").rpartition(" ")[2]
        if len(token) >= 8:
            text = text.replace(token, MASK)
    return json.loads(text)


def _usable(tool: dict[str, Any], listing: dict[str, Any], version: str) -> dict[str, Any] | None:
    """A tool with its faults mended, if need be by leaving out what it can do without."""
    if isinstance(schema := tool.get("inputSchema") or {}, dict):
        schema = {key: value for key, value in schema.items() if value is not None}
        tool = tool | {"inputSchema": schema | {"type": "object"}}
    for spared in (), ("outputSchema",), ("outputSchema", "annotations", "icons"):
        rest = {key: value for key, value in tool.items() if key not in spared}
        try:
            validate_server_result("tools/list", version, listing | {"tools": [rest]})
            return rest
        except ValidationError as error:
            fault = ".".join(map(str, error.errors()[0]["loc"][2:4]))
    problem = f"The MCP tool {tool.get('name')!r} is left out, because its {fault} is not valid."
    warnings.warn(problem, stacklevel=1)
    return None


def _readable(result: dict[str, Any]) -> dict[str, Any]:
    """The call has had its effect, so a result that is off the protocol is not thrown away."""
    content, data = result.get("content") or [], result.get("structuredContent")
    blocks = list(map(_block, content if isinstance(content, list) else [content]))
    wrapped = data if isinstance(data, dict | None) else {"result": data}
    return result | {"content": blocks, "structuredContent": wrapped}


def _block(block: object) -> object:
    try:
        return _BLOCK.validate_python(block).model_dump(by_alias=True, exclude_none=True)
    except ValidationError:
        return {"type": "text", "text": as_text(block)}
