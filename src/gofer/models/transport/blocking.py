"""The blocking transport, on urllib3."""

from __future__ import annotations

import http.client
import io
import math
import os
import socket
import time
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from ssl import SSLContext
from typing import Any
from urllib.parse import unquote

import urllib3

from gofer.models.transport.route import CONNECT_SECONDS, LINGER_SECONDS, Head, Route

IDLE_CONNECTIONS = 100
READ_SLICE_SECONDS = 0.125


def post(
    route: Route, headers: dict[str, str], body: bytes, seconds: float, is_over: Callable[[], bool]
) -> Iterator[Head | bytes]:
    try:
        response = _opener(os.getpid(), route.url, route.proxy, route.tls)(
            body=body,
            headers=headers,
            timeout=urllib3.Timeout(total=seconds, connect=CONNECT_SECONDS),
            retries=False,
            redirect=False,
            preload_content=False,
        )
        try:
            yield Head(response.status, response.headers)
            while not is_over() and (piece := response.read1(1 << 16, decode_content=True)):
                yield piece
            if sock := getattr(response.connection, "sock", None):
                sock.settimeout(LINGER_SECONDS)
                response.drain_conn()
        finally:
            response.close()  # hangs up, unless the whole body was read
            response.release_conn()
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise route.failure(error) from None


@lru_cache
def _opener(
    pid: int, url: str, proxy: str | None, tls: SSLContext | None
) -> Callable[..., urllib3.BaseHTTPResponse]:
    """Keyed by process, so that a forked child never talks on its parent's connections."""
    pools = _pool_manager(proxy, ssl_context=tls, maxsize=IDLE_CONNECTIONS)
    classes = pools.pool_classes_by_scheme
    pools.pool_classes_by_scheme = {scheme: _with_deadline(classes[scheme]) for scheme in classes}
    if proxy:
        return partial(pools.urlopen, "POST", url)
    # The manager would parse the URL and look its pool up anew for each request.
    pool, path = pools.connection_from_url(url), urllib3.util.parse_url(url).request_uri
    return partial(pool.urlopen, "POST", path, assert_same_host=False)


def _pool_manager(proxy: str | None, **options: Any) -> urllib3.PoolManager:
    if not proxy:
        return urllib3.PoolManager(**options)
    if proxy.startswith("socks"):
        from urllib3.contrib.socks import SOCKSProxyManager

        # These schemes have the proxy resolve the host's name, which the local resolver may block.
        proxy = proxy.replace("socks5:", "socks5h:", 1).replace("socks4:", "socks4a:", 1)
        return SOCKSProxyManager(proxy, **options)
    login = unquote(urllib3.util.parse_url(proxy).auth or "") or None
    headers = urllib3.make_headers(proxy_basic_auth=login)
    tls = options["ssl_context"]
    return urllib3.ProxyManager(proxy, proxy_headers=headers, proxy_ssl_context=tls, **options)


def _with_deadline(pool: Any) -> type:
    """A subclass of a class of pools, whose connections are also a `_Connection`."""
    connection = type("Connection", (_Connection, pool.ConnectionCls), {})
    return type("Pool", (pool,), {"ConnectionCls": connection})


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_DeadlineReader(sock, self.fp.detach()))


class _Connection(urllib3.connection.HTTPConnection):
    """Reads through `_DeadlineReader`. Writes a request's head and body at once, as one packet."""

    response_class = _Response
    _held: list[bytes] | None = None

    def request(self, *args: Any, **options: Any) -> None:
        held = self._held = []
        try:
            super().request(*args, **options)
        finally:
            self._held = None
        self.send(b"".join(held))

    def send(self, data: Any) -> None:
        if self._held is None:
            super().send(data)
        else:
            self._held.append(data)


class _DeadlineReader(io.RawIOBase):
    """Makes a socket's timeout cover all reads together, so that no slow drip can outlast it.

    It waits in short slices, because on Windows Ctrl-C does not interrupt a blocked read.
    """

    def __init__(self, sock: socket.socket, file: io.RawIOBase) -> None:
        # The file keeps the socket open. It is not read, as it is unusable after one timeout.
        self.sock, self.file = sock, file
        self.deadline = math.inf

    def readinto(self, buffer: Any) -> int:
        if (timeout := self.sock.gettimeout() or 0) != READ_SLICE_SECONDS:  # a new one was set
            self.deadline = min(self.deadline, time.monotonic() + timeout)
            self.sock.settimeout(READ_SLICE_SECONDS)
        while time.monotonic() < self.deadline:
            try:
                return self.sock.recv_into(buffer)
            except TimeoutError as error:
                if error.errno:  # the system has given the connection up
                    raise
        raise TimeoutError

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self.file.close()
        super().close()
