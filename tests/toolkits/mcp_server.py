"""An MCP server with the odd behaviours that the tests need. Arguments: [MODE [PORT]]."""

import math
import os
import socket
import sys
import time

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.types import ToolAnnotations
from uvicorn.protocols.http.h11_impl import H11Protocol

server = MCPServer("odd", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def pid() -> int:
    """Give the server's process id."""
    return os.getpid()


@server.tool()
def environment() -> str:
    """Give the server's environment."""
    return repr(dict(os.environ))


@server.tool()
def header(name: str, context: Context) -> str:
    """Give a header of the request."""
    return context.request_context.request.headers[name]


@server.tool()
def repeat(text: str, times: int) -> str:
    """Repeat a text."""
    return text * times


@server.tool()
def rows() -> list[dict[str, int]]:
    """List some records."""
    return [{"id": id} for id in range(6)]


@server.tool()
def picture() -> Image:
    """Give a picture."""
    return Image(data=b"\x89PNG", format="png")


@server.tool()
async def hang() -> None:
    """Never answer."""
    await anyio.sleep_forever()


@server.tool()
def crash() -> None:
    """Die."""
    os._exit(1)


class Impatient(H11Protocol):
    """Hangs up on a connection that has rested for gunicorn's two seconds, as a request comes."""

    rests_until = math.inf

    def on_response_complete(self):
        super().on_response_complete()
        self.rests_until = time.monotonic() + 1.9

    def data_received(self, data):
        if time.monotonic() > self.rests_until:
            return self.transport.abort()
        self.rests_until = math.inf
        return super().data_received(data)


mode = sys.argv[1] if sys.argv[1:] else "stdio"
if mode in ("http", "sse"):
    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    print(listener.getsockname()[1], flush=True)
    app = server.sse_app() if mode == "sse" else server.streamable_http_app()
    protocol = Impatient if "impatient" in sys.argv else "auto"
    uvicorn.Server(uvicorn.Config(app, http=protocol, log_level="error")).run([listener])
else:
    server.run()
    if mode == "stubborn":
        time.sleep(120)
