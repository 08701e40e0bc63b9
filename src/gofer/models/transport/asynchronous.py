"""The async transport, on aiohttp."""

from __future__ import annotations

import asyncio
import atexit
import io
import math
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import aiohttp

from gofer.models.transport.route import CONNECT_SECONDS, LINGER_SECONDS, Head, Route

_FAULTS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

_sessions: dict[asyncio.AbstractEventLoop, AsyncIterator[aiohttp.ClientSession]] = {}


async def post(
    route: Route, headers: dict[str, str], body: bytes, seconds: float, is_over: Callable[[], bool]
) -> AsyncIterator[Head | bytes]:
    timeout = aiohttp.ClientTimeout(seconds, sock_connect=CONNECT_SECONDS, ceil_threshold=math.inf)
    try:
        async with (await _session()).post(
            route.url,
            data=body if len(body) < 2**20 else io.BytesIO(body),  # or aiohttp warns
            headers=headers,
            timeout=timeout,
            proxy=route.proxy,
            ssl=route.tls or True,
            allow_redirects=False,
        ) as response:
            yield Head(response.status, response.headers)
            while not is_over() and (piece := await response.content.readany()):
                yield piece
            if not response.content.is_eof():
                with suppress(*_FAULTS):
                    await asyncio.wait_for(response.content.read(), LINGER_SECONDS)
    except _FAULTS as error:
        raise route.failure(error) from None


async def _session() -> aiohttp.ClientSession:
    """The running loop's session. Connections cannot be shared between loops."""
    loop = asyncio.get_running_loop()
    if loop not in _sessions:
        for other in list(_sessions):
            if other.is_closed():
                _sessions.pop(other, None)
        _sessions[loop] = _keep_session(loop)
    return await anext(_sessions[loop])


async def _keep_session(loop: asyncio.AbstractEventLoop) -> AsyncIterator[aiohttp.ClientSession]:
    """A generator, because closing those is the one thing that `asyncio.run` does for a library."""
    session = aiohttp.ClientSession(
        connector=_Connector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
    )
    atexit.register(session.detach)
    try:
        while True:
            yield session
    finally:
        _sessions.pop(loop, None)
        atexit.unregister(session.detach)
        await session.close()


class _Connector(aiohttp.TCPConnector):
    def __del__(self, _warnings: object = None) -> None:
        """A loop run by hand may never close its generators. That is no cause for complaint."""
