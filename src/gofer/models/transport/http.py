"""HTTP/1.1 with no IO, for both transports: a request's head, and a response through llhttp."""

from __future__ import annotations

import socket
import zlib
from base64 import b64encode
from collections.abc import Iterator
from functools import lru_cache
from string import punctuation
from urllib.parse import SplitResult, quote, unquote, urlsplit

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from gofer.models.transport.route import Head

LARGEST_HEAD = 1 << 20
FAULTS = (OSError, HttpParserError, HttpParserUpgrade, UnicodeError, zlib.error)


class Target:
    """A URL, and the way to it."""

    def __init__(self, url: str, proxy: str | None) -> None:
        self.url, self.proxy = urlsplit(url), urlsplit(proxy or "")
        self.is_socks = self.proxy.scheme.startswith("socks")
        self.is_tunnelled = self.proxy.scheme.startswith("http") and self.url.scheme == "https"
        self.peer = self.proxy if self.proxy.scheme.startswith("http") else self.url
        """What is spoken to first, once any SOCKS proxy has connected."""
        self.login: dict[str, str] = {}
        if self.proxy.username is not None:
            login = unquote(f"{self.proxy.username}:{self.proxy.password or ''}")
            self.login["Proxy-Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        self._host = self.url.netloc.encode("idna").decode()
        # A proxy that forwards is given the whole URL, and its own login.
        parts = self.url._replace(netloc=self._host, path=self.url.path or "/", fragment="")
        forwards = self.peer is self.proxy and not self.is_tunnelled
        path = (parts if forwards else parts._replace(scheme="", netloc="")).geturl()
        self._start = f"{quote(path, safe=punctuation)} HTTP/1.1\r\n"
        self._start += _lines(self.login if forwards else {})

    def post(self, headers: dict[str, str], body: bytes) -> bytes:
        """The endpoint has checked that each header is printable ASCII. No body makes a GET."""
        host = "" if "host" in map(str.lower, headers) else f"Host: {self._host}\r\n"
        start = f"{'POST' if body else 'GET'} {self._start}"
        head = f"{start}{host}Content-Length: {len(body)}\r\n{_lines(headers)}\r\n"
        return head.encode() + body

    def connect(self) -> bytes:
        """The request for a tunnel."""
        place = self._host if self.url.port else f"{self._host}:443"
        return f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{_lines(self.login)}\r\n".encode()

    def through_socks(self, seconds: float) -> socket.socket:
        """This blocks. The proxy resolves the host's name, which the local resolver may not."""
        import socks

        kind = socks.SOCKS4 if self.proxy.scheme == "socks4" else socks.SOCKS5
        login = (part and unquote(part) for part in (self.proxy.username, self.proxy.password))
        sock: socket.socket = socks.create_connection(
            address(self.url), seconds, None, kind, *address(self.proxy), True, *login
        )
        return socket.socket(fileno=sock.detach())


target_of = lru_cache(Target)


def address(url: SplitResult) -> tuple[str, int]:
    host = (url.hostname or "").encode("idna").decode()
    return host, url.port or (443 if url.scheme == "https" else 80)


def name_of(url: SplitResult) -> str:
    """As its certificate has it."""
    return address(url)[0].rstrip(".")


def _lines(headers: dict[str, str]) -> str:
    return "".join([f"{name}: {value}\r\n" for name, value in headers.items()])


class Response:
    """The parser calls the methods whose names start with `on_`."""

    def __init__(self) -> None:
        parser = HttpResponseParser(self)
        # Home-made gateways get these wrong, and other clients forgive them.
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
