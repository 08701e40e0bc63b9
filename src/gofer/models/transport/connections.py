"""The blocking transport's sockets: opened directly or through a proxy, and kept for reuse."""

from __future__ import annotations

import socket
import ssl
from base64 import b64encode
from contextlib import suppress
from functools import lru_cache
from string import punctuation
from typing import cast
from urllib.parse import SplitResult, quote, unquote, urlsplit

IDLE_CONNECTIONS = 100


class Pool:
    """The connections to one URL."""

    def __init__(self, url: str, proxy: str | None, tls: ssl.SSLContext | None) -> None:
        self.url, self.proxy, self.tls = urlsplit(url), urlsplit(proxy or ""), tls
        self.idle: list[socket.socket] = []
        self.login: dict[str, str] = {}
        if self.proxy.username is not None:
            login = unquote(f"{self.proxy.username}:{self.proxy.password or ''}")
            self.login["Proxy-Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        self.is_forwarded = self.url.scheme == "http" and self.proxy.scheme.startswith("http")
        self.host = self.url.netloc.encode("idna").decode()
        # A proxy that forwards is given the whole URL, and its own login.
        parts = self.url._replace(netloc=self.host, path=self.url.path or "/", fragment="")
        target = parts if self.is_forwarded else parts._replace(scheme="", netloc="")
        self.start = f"POST {quote(target.geturl(), safe=punctuation)} HTTP/1.1\r\n"
        for name, value in self.login.items() if self.is_forwarded else ():
            self.start += f"{name}: {value}\r\n"

    def head(self, headers: dict[str, str], length: int) -> bytes:
        """The endpoint has checked that each header is printable ASCII."""
        lines = [f"{name}: {value}\r\n" for name, value in headers.items()]
        host = "" if "host" in map(str.lower, headers) else f"Host: {self.host}\r\n"
        return f"{self.start}{host}Content-Length: {length}\r\n{''.join(lines)}\r\n".encode()

    def take(self, seconds: float) -> socket.socket:
        with suppress(IndexError):
            while sock := self.idle.pop():
                if _is_quiet(sock):
                    return sock
                sock.close()
        return self._connect(seconds)

    def give_back(self, sock: socket.socket, reusable: bool) -> None:
        if reusable and len(self.idle) < IDLE_CONNECTIONS:
            self.idle.append(sock)
        else:
            sock.close()

    def _connect(self, seconds: float) -> socket.socket:
        url, proxy = self.url, self.proxy
        if proxy.scheme.startswith("http") and not self.is_forwarded:
            return self._tunnel(seconds)
        peer = proxy if self.is_forwarded else url
        if proxy.scheme.startswith("socks"):
            import socks

            kind = socks.SOCKS4 if proxy.scheme == "socks4" else socks.SOCKS5
            login = (part and unquote(part) for part in (proxy.username, proxy.password))
            # The proxy resolves the host's name, which the local resolver may block.
            sock: socket.socket = socks.create_connection(
                _address(url), seconds, None, kind, *_address(proxy), True, *login
            )
        else:
            sock = socket.create_connection(_address(peer), seconds)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if self.tls and peer.scheme == "https":
            return self.tls.wrap_socket(sock, server_hostname=_address(peer)[0].rstrip("."))
        return sock

    def _tunnel(self, seconds: float) -> socket.socket:
        from http.client import HTTPException

        from urllib3.connection import HTTPSConnection, ProxyConfig
        from urllib3.exceptions import HTTPError
        from urllib3.util import parse_url

        proxy, config = parse_url(self.proxy.geturl()), ProxyConfig(self.tls, False, None, None)
        connection = HTTPSConnection(
            *_address(self.proxy), timeout=seconds, ssl_context=self.tls, proxy=proxy,
            proxy_config=config,
        )  # fmt: skip
        connection.set_tunnel(*_address(self.url), self.login, self.proxy.scheme)
        try:
            connection.connect()
        except (HTTPError, HTTPException) as error:
            raise ConnectionError from error
        return cast(socket.socket, connection.sock)

    def __del__(self) -> None:
        for sock in self.idle:
            sock.close()


@lru_cache
def pool_for(pid: int, url: str, proxy: str | None, tls: ssl.SSLContext | None) -> Pool:
    """Keyed by process, so that a forked child never talks on its parent's connections."""
    return Pool(url, proxy, tls)


def _address(url: SplitResult) -> tuple[str, int]:
    host = (url.hostname or "").encode("idna").decode()
    return host, url.port or (443 if url.scheme == "https" else 80)


def _is_quiet(sock: socket.socket) -> bool:
    """An idle connection with anything to read has been closed by its server."""
    try:
        sock.settimeout(0)
        sock.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
    return False
