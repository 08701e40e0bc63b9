"""What the two transports share: the way to a server, and what to say when it fails."""

from __future__ import annotations

import ssl
import sys
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from gofer.core.errors import ModelError, TransientError

CONNECT_SECONDS = 15.0
LINGER_SECONDS = 0.2
"""How long to wait for the end of a body that has no more to say, to use its connection again."""


class Head(NamedTuple):
    status: int
    headers: Mapping[str, str]


class Route:
    """A URL, and the proxy that the environment or the system names for it."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.url, self.host = url, parts.netloc
        proxies = {} if proxy_bypass(self.host) else getproxies()
        self.proxy = proxies.get(parts.scheme) or proxies.get("all")
        if self.proxy and "://" not in self.proxy:
            self.proxy = f"http://{self.proxy}"
        if self.proxy and not self.proxy.startswith(("http://", "https://")):
            raise ModelError(
                f"Only HTTP proxies are supported. Set {parts.scheme.upper()}_PROXY to an "
                f"http:// address, or add {parts.hostname} to NO_PROXY."
            )
        secure = parts.scheme == "https" or (self.proxy or "").startswith("https")
        self.tls = _system_trust() if secure else None

    def failure(self, error: BaseException) -> ModelError:
        """Name a fault by its root cause, which reads the same under both client libraries."""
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
        # aiohttp puts the proxy's URL, password and all, in the text of some errors.
        reason = getattr(error, "message", None) or str(error) or type(error).__name__
        return TransientError(f"The connection to {where} failed: {reason}")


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
