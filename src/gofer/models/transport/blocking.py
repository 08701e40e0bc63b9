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
    if proxy:
        login = unquote(urllib3.util.parse_url(proxy).auth or "") or None
        pools: urllib3.PoolManager = urllib3.ProxyManager(
            proxy,
            proxy_headers=urllib3.make_headers(proxy_basic_auth=login),
            proxy_ssl_context=tls,
            ssl_context=tls,
            maxsize=IDLE_CONNECTIONS,
        )
    else:
        pools = urllib3.PoolManager(ssl_context=tls, maxsize=IDLE_CONNECTIONS)
    pools.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}
    if proxy:
        return partial(pools.urlopen, "POST", url)
    # The manager would parse the URL and look its pool up anew for each request.
    pool, path = pools.connection_from_url(url), urllib3.util.parse_url(url).request_uri
    return partial(pool.urlopen, "POST", path, assert_same_host=False)


class _Countdown(io.RawIOBase):
    """Makes a socket's timeout cover all reads together, so that no slow drip can outlast it."""

    def __init__(self, sock: socket.socket, reader: io.RawIOBase) -> None:
        self.sock, self.reader = sock, reader
        self.deadline = math.inf

    def readinto(self, buffer: Any) -> int | None:
        now = time.monotonic()
        self.deadline = min(self.deadline, now + (self.sock.gettimeout() or 0))
        if (left := self.deadline - now) <= 0:
            raise TimeoutError
        self.sock.settimeout(left)
        return self.reader.readinto(buffer)

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self.reader.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_Countdown(sock, self.fp.detach()))


class _Pool(urllib3.HTTPConnectionPool):
    class ConnectionCls(urllib3.connection.HTTPConnection):
        response_class = _Response


class _SecurePool(urllib3.HTTPSConnectionPool):
    class ConnectionCls(urllib3.connection.HTTPSConnection):
        response_class = _Response
