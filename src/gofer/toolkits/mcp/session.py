"""One session with a server, held open by one task on the background loop.

The SDK's contexts must be left by the task that entered them, and callers come and go: threads,
and event loops that end. So that task does nothing but hold them, and callers borrow its client.
"""

import asyncio
import atexit
import os
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from gofer.drivers.background import background_loop
from gofer.extras import needs_extra
from gofer.models.transport.route import is_local
from gofer.toolkits.mcp.config import Server
from gofer.toolkits.mcp.failures import wants_sign_in
from gofer.toolkits.mcp.messages import note_response, relay

with needs_extra("mcp"):
    import httpx2
    from mcp import Client, StdioServerParameters, types
    from mcp.client.sse import sse_client
    from mcp.client.stdio import stdio_client
    from mcp.client.streamable_http import streamable_http_client
    from mcp_types.version import MODERN_PROTOCOL_VERSIONS

T = TypeVar("T")

MAX_EVENT_BYTES = 100_000_000
CONNECT_SECONDS = 15
"""The other servers' tools wait this long for a host that cannot be reached."""
IDLE_SECONDS = 1
"""A call is lost if it is sent as its server closes an idle connection, and cannot safely be sent
again. Uvicorn and Node do that after 5 seconds, which is the HTTP client's own default."""


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, background_loop())


class Session:
    """One task, from connecting to disconnecting. `on_change` hears of changes to the tools."""

    def __init__(
        self, server: Server, auth: Any, seconds: float, on_change: Callable[[], object] | None
    ) -> None:
        self._server, self._auth, self._seconds, self._on_change = server, auth, seconds, on_change
        self.unanswered: list[str] = []
        """The questions that an older server has put in the middle of a call."""
        self._is_retired = self._is_ending = False
        self._pid = os.getpid()
        self._client: Client | None = None
        self._error: Exception = ConnectionError("the connection was closed")
        self._settled = asyncio.Event()
        self._borrowers = 0
        self.task = asyncio.create_task(self._hold())
        atexit.register(self._end_with_program)

    def is_ours(self) -> bool:
        """A forked child inherits this object, but not the task or the right to end the server."""
        return self._pid == os.getpid()

    def is_open(self) -> bool:
        return self.is_ours() and not self._is_retired and not self.task.done()

    @asynccontextmanager
    async def borrowed(self) -> AsyncIterator[Client]:
        self._borrowers += 1
        try:
            await self._settled.wait()
            if self._client is None:
                raise self._error
            yield self._client
        finally:
            self._borrowers -= 1
            if self._is_retired:
                self.retire()

    def retire(self) -> None:
        """Take no more calls, and end once those under way have."""
        self._is_retired = True
        if not self._borrowers:
            self._cancel()

    async def end(self) -> None:
        self._cancel()
        await asyncio.wait([self.task])

    def _cancel(self) -> None:
        if not self._is_ending:  # a second cancel would interrupt the SDK as it ends the process
            self._is_retired = self._is_ending = True
            self.task.cancel()

    def _end_with_program(self) -> None:
        if self.is_ours():
            submit(self.end()).result()

    async def _hold(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                self._client = client = await self._connect(stack)
                self._settled.set()
                await self._subscribe(client)
                await asyncio.Event().wait()
        except Exception as error:
            self._error = error
        finally:
            self._client = None
            self._settled.set()
            atexit.unregister(self._end_with_program)

    async def _subscribe(self, client: Client) -> None:
        """A newer server tells of changes only while it is asked to. They too reach `_hear`."""
        tools = client.server_capabilities.tools
        is_modern = client.protocol_version in MODERN_PROTOCOL_VERSIONS
        while self._on_change and is_modern and tools and tools.list_changed:
            with suppress(Exception):
                async with client.listen(tools_list_changed=True) as changes:
                    self._on_change()  # for any that came while nobody listened
                    async for _ in changes:
                        pass
            await asyncio.sleep(60)

    async def _connect(self, stack: AsyncExitStack) -> Client:
        server = self._server
        try:
            return await stack.enter_async_context(self._open(server.transport.lower() == "sse"))
        except Exception as error:
            # This is the protocol's way to find an older server.
            if server.url and not server.transport and not wants_sign_in(error):
                with suppress(Exception):
                    return await stack.enter_async_context(self._open(is_sse=True))
            raise

    @asynccontextmanager
    async def _open(self, is_sse: bool) -> AsyncIterator[Client]:
        server, url = self._server, self._server.url or ""
        http = partial(
            httpx2.AsyncClient,
            trust_env=not is_local(url),  # no proxy for this computer
            limits=httpx2.Limits(max_connections=100, keepalive_expiry=IDLE_SECONDS),
            event_hooks={"response": [note_response]},
        )
        async with AsyncExitStack() as stack:
            transport: Any
            if server.command:
                # Beside `env`, the SDK passes on only a few variables with no keys, such as PATH.
                process = StdioServerParameters(
                    command=server.command, args=server.args, env=server.env, cwd=server.cwd
                )
                errors = sys.__stderr__ or sys.stderr  # a notebook's is not a file
                transport = stdio_client(process, errors)
            elif is_sse:
                transport = sse_client(
                    url,
                    server.headers,
                    httpx_client_factory=http,
                    auth=self._auth,
                    max_sse_event_size=MAX_EVENT_BYTES,
                )
            else:
                timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
                client = http(headers=server.headers, auth=self._auth, timeout=timeout)
                transport = streamable_http_client(
                    url,
                    http_client=await stack.enter_async_context(client),
                    max_sse_event_size=MAX_EVENT_BYTES,
                )
            yield await stack.enter_async_context(
                Client(
                    transport,
                    read_timeout_seconds=self._seconds,
                    middleware=[relay],
                    message_handler=self._hear,
                    elicitation_callback=self._refuse_question,
                    validate_tool_results=False,  # the call has had its effect by then
                )
            )

    async def _hear(self, message: object) -> None:
        if self._on_change and isinstance(message, types.ToolListChangedNotification):
            self._on_change()

    async def _refuse_question(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ErrorData:
        self.unanswered.append(params.message)
        return types.ErrorData(code=types.INVALID_REQUEST, message="Elicitation not supported")
