"""What the two transports share: proxies, certificates and the wording of network errors."""

from __future__ import annotations

import re
import ssl
import sys
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import urlsplit

from gofer.core.errors import ModelError, TransientError

CONNECT_SECONDS = 15.0
LINGER_SECONDS = 0.2
"""How long to wait for the end of a body that has no more to say, to use its connection again."""

_PROXY_SCHEMES = {
    "": "http", "http": "http", "https": "https",
    "socks": "socks5", "socks5": "socks5", "socks5h": "socks5",
    "socks4": "socks4", "socks4a": "socks4",
}  # fmt: skip


class Head(NamedTuple):
    status: int
    headers: Mapping[str, str]


class Route:
    """A URL, and the proxy that the environment or the system names for it."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.url, self.host = url, parts.netloc
        self.proxy = proxy_for(url)
        secure = parts.scheme == "https" or (self.proxy or "").startswith("https")
        self.tls = _system_trust() if secure else None

    def failure(self, error: BaseException) -> ModelError:
        """Name a fault by its root cause, which reads the same under both transports."""
        while not isinstance(error, TimeoutError) and (cause := error.__cause__ or _wrapped(error)):
            error = cause
        where = self.host
        if self.proxy:
            where += f" through the proxy {urlsplit(self.proxy).netloc.rpartition('@')[2]}"
        if isinstance(error, ssl.SSLCertVerificationError):
            return ModelError(
                f"The certificate of {where} is not trusted ({error}). "
                "Add its authority to the system's store, or name it in SSL_CERT_FILE."
            )
        if isinstance(error, TimeoutError):
            return TransientError(f"The request to {where} timed out.")
        reason = str(error) or type(error).__name__
        return TransientError(f"The connection to {where} failed: {reason}")


def is_local(url: str) -> bool:
    """Say whether a URL leads to this computer, which no proxy could reach."""
    address = _address(host := (urlsplit(url).hostname or "").rstrip("."))
    is_localhost = host.rpartition(".")[2] == "localhost"
    return is_localhost or bool(address and (address.is_loopback or address.is_unspecified))


def proxy_for(url: str) -> str | None:
    """The URL of the proxy to use, if any."""
    if is_local(url):
        return None
    from urllib.request import getproxies, proxy_bypass  # slow to load

    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or _is_listed(host, proxies.get("no", "")) or proxy_bypass(parts.netloc):
        return None
    scheme, _, place = proxy.strip().rpartition("://")
    if scheme.lower() not in _PROXY_SCHEMES:
        raise ModelError(
            f"A {scheme}:// proxy cannot be used. Set {parts.scheme.upper()}_PROXY to an http:// "
            f"or socks5:// address, or add {host} to NO_PROXY."
        )
    scheme, place = _PROXY_SCHEMES[scheme.lower()], place.rstrip("/")
    if scheme.startswith("socks") and not re.search(r":\d+$", place):
        place += ":1080"
    return f"{scheme}://{place}"


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    return None


def _is_listed(host: str, no_proxy: str) -> bool:
    """Match the entries of NO_PROXY that the standard library does not: ranges and wildcards."""
    address = _address(host)
    for entry in re.findall(r"[^\s,;]+", no_proxy.lower()):
        with suppress(ValueError):
            if address and address in ip_network(entry.strip("[]"), strict=False):
                return True
        if fnmatchcase(host, entry):
            return True
    return False


def _wrapped(error: BaseException) -> BaseException | None:
    return next((item for item in error.args if isinstance(item, BaseException)), None)


@cache
def _system_trust() -> ssl.SSLContext:
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        # truststore would read this file anew for each connection, which takes 30 ms.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_default_certs()
        return context
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
