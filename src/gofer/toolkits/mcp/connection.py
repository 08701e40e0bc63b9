"""One server: its sessions, its list of tools and its calls."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from inspect import isawaitable
from typing import Any

from gofer.core.context import Context
from gofer.core.errors import ToolException
from gofer.extras import needs_extra
from gofer.toolkits.mcp import failures
from gofer.toolkits.mcp.config import Server
from gofer.toolkits.mcp.messages import Asked
from gofer.toolkits.mcp.session import Session

with needs_extra("mcp"):
    from mcp import Client, types
    from mcp.shared.exceptions import ConnectionClosedError

SIGN_IN_SECONDS = 300
"""What the SDK gives a person to sign in. Its own clock of a request stands still meanwhile."""
RUN_SESSION_SECONDS = 1_800
"""A run that pauses may never end in this process, so its session lasts only so long."""
MOST_LINKS_READ = 5
NOBODY = Context(None)


class Connection:
    """Connects when first needed, and again after the server is lost. Use it through `submit`."""

    def __init__(
        self, name: str, server: Server, seconds: float, on_change: Callable[[], object]
    ) -> None:
        self.name, self.server, self._seconds, self._on_change = name, server, seconds, on_change
        self.tools: list[types.Tool] = []
        self.instructions = ""
        """What the server says about using its tools. It is known once they are listed."""
        self._sessions: dict[object, Session] = {}
        """Under None, the one that lists the tools. If `auth` is a function, one for each run."""
        self._is_stale = False
        self._relisting: asyncio.Task[None] | None = None

    async def list_tools(self) -> str:
        """Say why that failed, if it did. A server that may come back by itself is tried again."""
        try:
            session = await self._session(NOBODY)
            self._is_stale = False
            async with self._borrow(session) as client:
                self.tools = await _tools_of(client)
                self.instructions = (client.instructions or "").strip()
        except Exception as error:
            if self.server.url and not failures.wants_sign_in(error):
                self._list_again()
            return failures.of_listing(self.name, self.server, error)
        return ""

    async def call(
        self, tool: str, args: dict[str, Any], context: Context[Any], **follow_up: Any
    ) -> types.CallToolResult:
        """Raises `Asked` if the server has questions."""
        relisting, may_repeat = self._relisting, True
        while True:
            session, client = await self._session(context), None
            earlier = len(session.unanswered)
            try:
                async with self._borrow(session) as client:
                    result = await client.call_tool(tool, args, **follow_up)
                break
            except (Asked, ToolException):
                raise
            except Exception as error:
                if may_repeat and failures.is_expired(error):  # so the call did not run
                    may_repeat = False
                    continue
                why = failures.of_call(tool, self.server, error, was_sent=client is not None)
                note = failures.unasked(client, why, session.unanswered[earlier:])
                raise ToolException(f"{why} {note}".strip()) from None
        said = str(result.content) if result.is_error else ""
        if note := failures.unasked(client, said, session.unanswered[earlier:]):
            result.content.append(types.TextContent(text=note))
        await self._read_links(session, result)
        if self._relisting and self._relisting is not relisting:
            # The call may have added a tool, which the very next run is to have.
            await asyncio.wait([self._relisting], timeout=5)
        return result

    async def close(self) -> None:
        ours = [session for session in self._sessions.values() if session.is_ours()]
        if ours and self._relisting:
            self._relisting.cancel()
        await asyncio.gather(*(session.end() for session in ours))

    async def _session(self, context: Context[Any]) -> Session:
        auth, key = self.server.auth, None
        if callable(auth) and context is not NOBODY:
            key = context.run_id, context.user, repr(context.data)
        if callable(auth) and not self._is_open(key):
            auth = await _auth_for(auth, context)
        if self._is_open(key):
            return self._sessions[key]
        if key is None and key in self._sessions:  # it may have come back with other tools
            self._list_again()
        on_change = None if key else self._list_again
        session = self._sessions[key] = Session(self.server, auth, self._seconds, on_change)
        if key:
            self._end_with_run(key, session, context)
        return session

    def _is_open(self, key: object) -> bool:
        return key in self._sessions and self._sessions[key].is_open()

    def _end_with_run(self, key: object, session: Session, context: Context[Any]) -> None:
        def forget(_: object) -> None:
            timer.cancel()
            if self._sessions.get(key) is session:
                del self._sessions[key]

        loop = asyncio.get_running_loop()
        timer = loop.call_later(RUN_SESSION_SECONDS, session.retire)
        context.at_end(lambda: loop.call_soon_threadsafe(session.retire))
        session.task.add_done_callback(forget)

    @asynccontextmanager
    async def _borrow(self, session: Session) -> AsyncIterator[Client]:
        seconds, client = self._seconds + (SIGN_IN_SECONDS if self.server.auth else 0), None
        try:
            async with asyncio.timeout(seconds), session.borrowed() as client:
                yield client
        except Exception as error:
            is_lost = isinstance(error, ConnectionClosedError) or failures.is_expired(error)
            # The function is then asked again, and may have a new token.
            is_refused = callable(self.server.auth) and failures.wants_sign_in(error)
            if client is None or is_lost or is_refused:
                session.retire()
            if isinstance(error, TimeoutError):
                raise TimeoutError(f"no answer in {seconds:g} seconds") from None
            raise

    async def _read_links(self, session: Session, result: types.CallToolResult) -> None:
        """A model cannot follow a link, so the server is asked for it. Many links are a listing."""
        links = [block for block in result.content if block.type == "resource_link"]
        for link in links if len(links) <= MOST_LINKS_READ else ():
            with suppress(Exception):  # the link itself is still shown
                async with self._borrow(session) as client:
                    if client.server_capabilities.resources:
                        found = (await client.read_resource(link.uri)).contents
                        result.content += [types.EmbeddedResource(resource=f) for f in found]

    def _list_again(self) -> None:
        self._is_stale = True
        if not self._relisting or self._relisting.done():
            self._relisting = asyncio.create_task(self._relist())

    async def _relist(self) -> None:
        pause = 0.0
        while self._is_stale:
            await asyncio.sleep(pause)
            pause = min(2 * pause + 0.5, 60)
            if not await self.list_tools():
                self._on_change()


async def _auth_for(function: Callable[[Context[Any]], Any], context: Context[Any]) -> Any:
    try:
        auth = await asyncio.to_thread(function, context)
        return await auth if isawaitable(auth) else auth
    except Exception:
        if context is NOBODY:  # it knows only users, and many servers list their tools to anybody
            return None
        raise


async def _tools_of(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:  # it has only prompts or resources
        return []
    tools: dict[str, types.Tool] = {}
    cursor, seen = None, set[str | None]()
    while cursor not in seen:  # some servers repeat their last cursor for ever
        seen.add(cursor)
        listing = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in listing.tools}
        cursor = listing.next_cursor or None
    return list(tools.values())
