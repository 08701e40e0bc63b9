"""Running the app on a port of its own, until a signal stops it."""

import asyncio
import signal
import socket

from gofer.core.errors import GoferError, UsageError
from gofer.extras import needs_extra
from gofer.runtime.client import Runs

with needs_extra("server"):
    import uvicorn

    from gofer.server.app import build_app
    from gofer.server.guard import Access, is_loopback, token_from_environment
    from gofer.server.service import Service

KEEP_ALIVE_SECONDS = 75
"""Longer than clients and load balancers keep an idle connection. A request that is sent just as
the server closes one is lost, and uvicorn's own 5 seconds are exactly those of httpx."""


class Listener:
    """Takes the port at once, so that a refusal comes before a slow model has loaded."""

    def __init__(self, host: str, port: int, hosts: list[str], origins: list[str]) -> None:
        host, token = host.strip("[]"), token_from_environment()
        if not is_loopback(host):
            if not token:
                raise UsageError(
                    f"Other machines could reach --host {host!r}, so it needs a token. "
                    "Set GOFER_TOKEN to a long random text."
                )
            hosts = hosts or ["*"]  # a page that lacks the token gains nothing by a false name
        self.access = Access(token, hosts, origins)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self.socket = socket.create_server((host, port), family=family, backlog=2048)
        except (OSError, OverflowError) as error:
            raise GoferError(
                f"Cannot listen on port {port} of {host}: {error}. Choose another --port or --host."
            ) from None
        # Small chunks must not wait for the one before to be acknowledged.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.socket.getsockname()[1]}"

    def serve(self, runs: Runs, service: Service | None = None) -> None:
        class Server(uvicorn.Server):
            async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
                """Uvicorn waits for every stream before it tells the app, so end them first."""
                for listening in self.servers:
                    listening.close()
                closing = service and asyncio.create_task(service.close())
                while closing and not (closing.done() or self.force_exit):  # a second Ctrl-C
                    await asyncio.sleep(0.05)
                runs.closed = True
                await super().shutdown(sockets)

        app = build_app(runs, self.access, service)
        config = uvicorn.Config(
            app,
            ws="none",
            log_level="warning",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=1,
        )
        server = Server(config)
        # Uvicorn raises the signal again once it has stopped, which would look like a crash.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        server.run([self.socket])
