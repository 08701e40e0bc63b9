"""The blocking transport: a kept socket, and llhttp's parser.

Python's own client reads headers with its e-mail parser. That and a pool above it cost more CPU
than half of a whole step, so urllib3 is used only to tunnel through a proxy.
"""

from __future__ import annotations

import os
import socket
import ssl
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from gofer.models.transport.connections import pool_for
from gofer.models.transport.route import CONNECT_SECONDS, LINGER_SECONDS, Head, Route

READ_SLICE_SECONDS = 0.125
"""A read waits in slices, because on Windows Ctrl-C does not interrupt a blocked one."""
LARGEST_HEAD, PIECE = 1 << 20, 1 << 16


def post(
    route: Route, headers: dict[str, str], body: bytes, seconds: float, is_over: Callable[[], bool]
) -> Iterator[Head | bytes]:
    deadline = time.monotonic() + seconds
    try:
        pool = pool_for(os.getpid(), route.url, route.proxy, route.tls)
        sock, response = pool.take(min(seconds, CONNECT_SECONDS)), _Response()
        try:
            sock.settimeout(max(deadline - time.monotonic(), 0.001))
            # A server may refuse a long request and hang up before its end. Its reason can be read.
            with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                sock.sendall(pool.head(headers, len(body)) + body)
            sock.settimeout(READ_SLICE_SECONDS)
            while not (response.is_complete or is_over()):
                yield from response.feed(_receive(sock, deadline))
            deadline = time.monotonic() + LINGER_SECONDS
            with suppress(OSError, HttpParserError):
                while not response.is_complete:
                    deque(response.feed(_receive(sock, deadline)), maxlen=0)
        finally:
            pool.give_back(sock, response.keeps_alive)
    except (OSError, HttpParserError, HttpParserUpgrade, UnicodeError, zlib.error) as error:
        raise route.failure(error) from None


def _receive(sock: socket.socket, deadline: float) -> bytes:
    """One deadline covers all reads, so that no slow drip can outlast it."""
    while time.monotonic() < deadline:
        try:
            return sock.recv(PIECE)
        except TimeoutError as error:
            if error.errno:  # the system has given the connection up
                raise
    raise TimeoutError


class _Response:
    """The parser calls the methods whose names start with `on_`."""

    def __init__(self) -> None:
        parser = HttpResponseParser(self)
        # Home-made gateways get these wrong, and the async transport allows them too.
        parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self.parser: HttpResponseParser | None = parser
        self.is_complete = self.keeps_alive = self.has_head = False
        self.headers: dict[str, str] = {}
        self.ready: list[Head | bytes] = []
        self.head_size = 0
        self.unzip: zlib._Decompress | None = None

    def feed(self, data: bytes) -> Iterator[Head | bytes]:
        assert self.parser
        if data:
            self.parser.feed_data(data)
        elif self.has_head and not self.headers.keys() & {"content-length", "transfer-encoding"}:
            self.is_complete = True  # such a body ends with its connection
        else:
            raise ConnectionResetError("The server hung up before the end of its response")
        self.head_size += 0 if self.has_head else len(data)
        if self.head_size > LARGEST_HEAD:
            raise ConnectionError("The response's headers have no end")
        if self.is_complete:
            self.parser = None  # it refers to this object, and cycles are slow to collect
        ready, self.ready = self.ready, []
        for piece in ready:
            if self.unzip and isinstance(piece, bytes):
                while piece:  # a little at a time, so that the limit on a reply's size holds
                    yield self.unzip.decompress(piece, 1 << 24)
                    piece = self.unzip.unconsumed_tail
            else:
                yield piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        assert self.parser
        if (status := self.parser.get_status_code()) < 200:  # the real response follows
            self.headers = {}
            return
        self.has_head = True
        self.ready.append(Head(status, self.headers))
        if self.headers.get("content-encoding", "").lower() in ("gzip", "deflate"):
            self.unzip = zlib.decompressobj(zlib.MAX_WBITS | 32)

    def on_body(self, piece: bytes) -> None:
        self.ready.append(piece)

    def on_message_complete(self) -> None:
        assert self.parser
        if self.has_head:
            self.is_complete, self.keeps_alive = True, self.parser.should_keep_alive()
