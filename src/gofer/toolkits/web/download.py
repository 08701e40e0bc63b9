"""Fetch a URL that a model chose: only from permitted addresses, and within a size and a time."""

import re
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import truststore

from gofer.core.errors import ToolException
from gofer.core.text import shorten
from gofer.extras import needs_extra
from gofer.toolkits.web.addresses import Network, is_permitted

with needs_extra("web"):
    import aiohttp

_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; gofer)"}
ELSEWHERE = "Try another page."


@dataclass(frozen=True)
class Download:
    url: str
    """Where the redirects ended."""
    media_type: str
    charset: str | None
    body: bytes


def read_address(text: str) -> str:
    """Find the URL in what a model wrote: bare, quoted, a Markdown link, or with no scheme."""
    url = text.strip().strip("\"'`<>")
    if link := re.fullmatch(r"\[[^]]*]\((.+)\)", url):
        url = link[1]
    if re.match(r"(?i)https?://", url):
        return url
    if re.match(r"[\w-]+(\.[\w-]+)+(:\d+)?([/?#]|$)", url):
        return f"https://{url}"
    raise ToolException(
        f"{shorten(text, 200)!r} is not an http or https URL. Use search to find one."
    )


def system_trust() -> ssl.SSLContext:
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


async def download(
    url: str, allowed: Sequence[Network], max_bytes: int, seconds: float
) -> Download:
    refused: list[str] = []

    def checked_socket(address_info: Any) -> socket.socket:
        # Every connection starts here, with the address that it will use. So a redirect, an odd
        # spelling or a name that resolves differently the second time meets the same rule.
        family, kind, protocol, _, (address, *_) = address_info
        if not is_permitted(address, allowed):
            refused.append(address)
            raise PermissionError(address)
        return socket.socket(family, kind, protocol)

    try:
        async with (
            # The environment's proxy is not used, for it would choose the address itself.
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(socket_factory=checked_socket, ssl=system_trust()),
                timeout=aiohttp.ClientTimeout(total=seconds),
                headers=_HEADERS,
                max_field_size=65_536,  # real sites' security policies outgrow the default
            ) as session,
            session.get(url) as response,
        ):
            if not response.ok:
                raise ToolException(f"{url} answered with HTTP {response.status}. {ELSEWHERE}")
            body = await read_body(response, max_bytes)
            return Download(str(response.url), response.content_type, response.charset, body)
    except TimeoutError:
        problem = f"took more than {seconds:g} seconds"
    except OverflowError:
        problem = f"is larger than the limit of {max_bytes:,} bytes"
    except aiohttp.TooManyRedirects:
        problem = "redirects too many times"
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError, UnicodeError):
        problem = "is not, or does not lead to, a valid http or https URL"
    except aiohttp.ClientError as error:
        problem = f"cannot be reached ({shorten(str(error), 200)})"
        if refused:
            problem = (
                f"leads to {refused[-1]}, which is not a public address. "
                "Only the user can permit it, with WebToolkit's `allow` or GOFER_WEB_ALLOW"
            )
    raise ToolException(f"{url} {problem}. {ELSEWHERE}")


async def read_body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    """Count bytes after decompression, and raise OverflowError as soon as there are too many."""
    if (response.content_length or 0) > max_bytes:
        raise OverflowError("the reply is too large")
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > max_bytes:
            raise OverflowError("the reply is too large")
    return bytes(body)
