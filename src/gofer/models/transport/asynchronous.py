"""The async transport, on asyncio's connections, which are kept for reuse within their loop."""

from __future__ import annotations

import asyncio
import re
import ssl
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, TypeAlias, cast

from gofer.models.transport.http import (
    FAULTS,
    LARGEST_HEAD,
    Response,
    Target,
    address,
    name_of,
    target_of,
)
from gofer.models.transport.route import CONNECT_SECONDS, LINGER_SECONDS, Head, Route

IDLE_SECONDS = 15
"""A connection that has rested for longer may have been dropped on the way, with no word."""
MOST_UNREAD = 1 << 18

_Idle: TypeAlias = dict[Target, list["_Connection"]]
_pools: dict[asyncio.AbstractEventLoop, AsyncIterator[_Idle]] = {}


async def post(
    route: Route, headers: dict[str, str], body: bytes, seconds: float, is_over: Callable[[], bool]
) -> AsyncIterator[Head | bytes]:
    loop = asyncio.get_running_loop()
    deadline, response = loop.time() + seconds, Response()
    try:
        target = target_of(route.url, route.proxy)
        idle = (await _pool(loop))[target]
        if not (connection := _take(idle, loop.time())):
            async with asyncio.timeout(min(seconds, CONNECT_SECONDS)):
                connection = await _connect(target, route.tls)
        try:
            connection.transport.write(target.post(headers, body))
            while not (response.is_complete or is_over()):
                for piece in response.feed(await connection.read(deadline)):
                    yield piece
            deadline = loop.time() + LINGER_SECONDS
            with suppress(*FAULTS):
                while not response.is_complete:
                    deque(response.feed(await connection.read(deadline)), maxlen=0)
        finally:
            is_clean = response.keeps_alive and not connection.transport.get_write_buffer_size()
            if is_clean and loop in _pools:  # an ending loop may close its pool before a stream
                connection.rests_until = loop.time() + IDLE_SECONDS
                idle.append(connection)
            else:
                connection.close()
    except FAULTS as error:
        raise route.failure(error) from None


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.unread = b""
        self.is_lost = False
        self.error: Exception | None = None
        self.rests_until = 0.0
        self._news: asyncio.Future[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.unread += data
        if len(self.unread) > MOST_UNREAD:
            self.transport.pause_reading()
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_lost, self.error = True, error
        self._wake()

    async def read(self, deadline: float) -> bytes:
        """Give what has come, or nothing once the server has hung up."""
        loop = asyncio.get_running_loop()
        if loop.time() >= deadline:
            raise TimeoutError
        if not (self.unread or self.is_lost):
            self._news, timer = loop.create_future(), loop.call_at(deadline, self._wake)
            try:
                await self._news
            finally:
                timer.cancel()
        data, self.unread = self.unread, b""
        if len(data) > MOST_UNREAD:
            self.transport.resume_reading()
        if not data and (self.error or not self.is_lost):
            raise self.error or TimeoutError
        return data

    def close(self) -> None:
        with suppress(RuntimeError):  # an abandoned stream may be collected after its loop
            self.transport.abort()

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)


def _take(idle: list[_Connection], now: float) -> _Connection | None:
    while idle:
        connection = idle.pop()
        if not (connection.is_lost or connection.unread or now > connection.rests_until):
            return connection
        connection.close()
    return None


async def _connect(target: Target, tls: ssl.SSLContext | None) -> _Connection:
    loop, peer = asyncio.get_running_loop(), target.peer
    options: dict[str, Any]
    if target.is_socks:
        options = {"sock": await asyncio.to_thread(target.through_socks, CONNECT_SECONDS)}
    else:
        host, port = address(peer)
        options = {"host": host, "port": port, "happy_eyeballs_delay": 0.25}
    if peer.scheme == "https":
        options |= {"ssl": tls, "server_hostname": name_of(peer)}
    _, connection = await loop.create_connection(_Connection, **options)
    if tls and target.is_tunnelled:
        try:
            await _tunnel(connection, target, tls)
        except BaseException:
            connection.close()
            raise
    return connection


async def _tunnel(connection: _Connection, target: Target, tls: ssl.SSLContext) -> None:
    loop, head = asyncio.get_running_loop(), b""
    connection.transport.write(target.connect())
    while not re.search(rb"\n\r?\n", head) and len(head) < LARGEST_HEAD:
        if not (data := await connection.read(loop.time() + CONNECT_SECONDS)):
            break
        head += data
    if not re.match(rb"HTTP/1\.[01] 200\b", head):
        status = head.partition(b"\n")[0][:200].decode("latin-1").strip()
        raise ConnectionError(f"It gave no tunnel. {status}")
    name = name_of(target.url)
    secure = await loop.start_tls(connection.transport, connection, tls, server_hostname=name)
    connection.transport = cast(asyncio.Transport, secure)


async def _pool(loop: asyncio.AbstractEventLoop) -> _Idle:
    if loop not in _pools:
        for other in list(_pools):
            if other.is_closed():
                _pools.pop(other, None)
        _pools[loop] = _keep_pool(loop)
    return await anext(_pools[loop])


async def _keep_pool(loop: asyncio.AbstractEventLoop) -> AsyncIterator[_Idle]:
    """A generator, because closing those is the one thing that `asyncio.run` does for a library."""
    pool: _Idle = defaultdict(list)
    try:
        while True:
            yield pool
    finally:
        _pools.pop(loop, None)
        for connection in (each for idle in pool.values() for each in idle):
            connection.close()
