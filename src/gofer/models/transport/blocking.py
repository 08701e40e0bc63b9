"""The blocking transport, on sockets that are kept for reuse."""

from __future__ import annotations

import os
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import cast

from gofer.models.transport.http import FAULTS, Response, Target, address, name_of, target_of
from gofer.models.transport.route import CONNECT_SECONDS, LINGER_SECONDS, Head, Route

IDLE_CONNECTIONS = 100
READ_SLICE_SECONDS = 0.125
"""A read waits in slices, because on Windows Ctrl-C does not interrupt a blocked one."""


def post(
    route: Route, headers: dict[str, str], body: bytes, seconds: float, is_over: Callable[[], bool]
) -> Iterator[Head | bytes]:
    deadline, response = time.monotonic() + seconds, Response()
    try:
        target = target_of(route.url, route.proxy)
        idle = _idle(os.getpid(), target, route.tls)
        sock = idle.take() or _connect(target, route.tls, min(seconds, CONNECT_SECONDS))
        try:
            sock.settimeout(max(deadline - time.monotonic(), 0.001))
            # A server may refuse a long request and hang up before its end. Its reason can be read.
            with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                sock.sendall(target.post(headers, body))
            sock.settimeout(READ_SLICE_SECONDS)
            while not (response.is_complete or is_over()):
                yield from response.feed(_receive(sock, deadline))
            deadline = time.monotonic() + LINGER_SECONDS
            with suppress(*FAULTS):
                while not response.is_complete:
                    deque(response.feed(_receive(sock, deadline)), maxlen=0)
        finally:
            if response.keeps_alive and len(idle) < IDLE_CONNECTIONS:
                idle.append(sock)
            else:
                sock.close()
    except FAULTS as error:
        raise route.failure(error) from None


def _receive(sock: socket.socket, deadline: float) -> bytes:
    """One deadline covers all reads, so that no slow drip can outlast it."""
    while time.monotonic() < deadline:
        try:
            return sock.recv(1 << 16)
        except TimeoutError as error:
            if error.errno:  # the system has given the connection up
                raise
    raise TimeoutError


class _Idle(list[socket.socket]):
    def take(self) -> socket.socket | None:
        with suppress(IndexError):
            while not _is_quiet(sock := self.pop()):
                sock.close()
            return sock
        return None

    def __del__(self) -> None:
        for sock in self:
            sock.close()


@lru_cache
def _idle(pid: int, target: Target, tls: ssl.SSLContext | None) -> _Idle:
    """Keyed by process, so that a forked child never talks on its parent's connections."""
    return _Idle()


def _is_quiet(sock: socket.socket) -> bool:
    """An idle connection with anything to read has been closed by its server."""
    try:
        sock.settimeout(0)
        sock.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
    return False


def _connect(target: Target, tls: ssl.SSLContext | None, seconds: float) -> socket.socket:
    if target.is_tunnelled:
        return _tunnel(target, tls, seconds)
    if target.is_socks:
        sock = target.through_socks(seconds)
    else:
        sock = socket.create_connection(address(target.peer), seconds)
    sock.settimeout(seconds)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    if tls and target.peer.scheme == "https":
        return tls.wrap_socket(sock, server_hostname=name_of(target.peer))
    return sock


def _tunnel(target: Target, tls: ssl.SSLContext | None, seconds: float) -> socket.socket:
    """This is left to urllib3, as Python's own sockets cannot speak TLS inside TLS."""
    from http.client import HTTPException

    from urllib3.connection import HTTPSConnection, ProxyConfig
    from urllib3.exceptions import HTTPError
    from urllib3.util import parse_url

    connection = HTTPSConnection(
        *address(target.proxy),
        timeout=seconds,
        ssl_context=tls,
        proxy=parse_url(target.proxy.geturl()),
        proxy_config=ProxyConfig(tls, False, None, None),
    )
    connection.set_tunnel(*address(target.url), target.login, target.proxy.scheme)
    try:
        connection.connect()
    except (HTTPError, HTTPException) as error:
        raise ConnectionError from error
    return cast(socket.socket, connection.sock)
