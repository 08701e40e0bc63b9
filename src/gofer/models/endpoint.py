"""A hosted model's address and credentials, from the arguments and the environment."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from gofer.core.errors import ModelError, UsageError
from gofer.models.pictures import NO_LIMITS
from gofer.models.presets import COMPATIBLE, PRESETS, Quirk, preset_at
from gofer.models.transport.route import Route
from gofer.models.wires.chat import ChatCompletions
from gofer.models.wires.messages import Messages
from gofer.models.wires.responses import Responses
from gofer.models.wires.wire import Wire

WIRES: dict[str, type[Wire]] = {
    "chat": ChatCompletions,
    "responses": Responses,
    "messages": Messages,
}
HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "identity", "User-Agent": "gofer"}
_SDK_URL_VARIABLES = {"openai": ["OPENAI_API_BASE"], "azure": ["AZURE_OPENAI_ENDPOINT"]}


class Endpoint:
    """One model's server. Copies of the model share it, and so share the quirks that it learns."""

    def __init__(
        self,
        provider: str,
        base_url: str | None,
        key: Any,
        wire: str | None,
        headers: Mapping[str, str],
    ) -> None:
        named = PRESETS[provider]
        variables = [f"{prefix}_BASE_URL" for prefix in named.prefixes]
        variables += _SDK_URL_VARIABLES.get(provider, ())
        if not (base_url := base_url or _first_set(variables) or named.base_url):
            raise UsageError(f"{provider} has no default address. Set {variables[-1]}.")
        base_url = _checked(base_url.strip())
        self.base = urlsplit(base_url)
        self.preset = preset_at(base_url) if provider == "openai" else named
        prefixes = dict.fromkeys((*self.preset.prefixes, *named.prefixes))
        self.key_variables = [f"{prefix}_API_KEY" for prefix in prefixes]
        if self.preset.name == "azure":
            self.key_variables.insert(1, "AZURE_OPENAI_AD_TOKEN")
        self.given_key, self.own_headers = key, dict(headers)
        for name, value in headers.items():
            if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and _fits_header(value)):
                raise UsageError(f"The header {name!r} must be one line of ASCII text.")
        if wire not in (None, *WIRES):
            raise UsageError(f"There is no wire {wire!r}. Choose from: {', '.join(WIRES)}.")
        self.format, self.is_format_fixed = WIRES[wire or self.preset.wire], wire is not None
        self.wire = self.wire_with(self.preset.quirks)
        self.pictures = NO_LIMITS
        self.window: int | None = None
        """The model's context in tokens, if the server has told it."""
        self._routes: dict[str, Route] = {}

    def wire_with(self, quirks: Quirk) -> Wire:
        kind = self.format
        if Quirk.RESPONSES in quirks and kind is ChatCompletions and not self.is_format_fixed:
            kind = Responses
        return kind(f"{self.preset.name}@{self.base.netloc}", quirks)

    def learn(self, quirks: Quirk) -> None:
        self.wire = self.wire_with(self.wire.quirks | quirks)

    def route(self, wire: Wire) -> Route:
        if wire.path not in self._routes:
            self._routes[wire.path] = Route(self.url(wire.path))
        return self._routes[wire.path]

    def url(self, path: str) -> str:
        base = self.base.path.rstrip("/")
        # People paste a whole URL where a base is asked for.
        base = base.removesuffix(ChatCompletions.path).removesuffix(path)
        if path.startswith("/v1/"):
            base = base.removesuffix("/v1")
        elif self.preset.name == "azure" and base in ("", "/openai") and not self.base.query:
            base = "/openai/v1"
        elif self.preset.name == "azure" and path == Responses.path:  # no deployment has its own
            base = re.sub(r"/deployments/[^/]+$", "", base)
        return self.base._replace(path=base + path).geturl()

    def key(self) -> str:
        """Read for each request, so that a key may be set after the model is made, or rotated."""
        key = self.given_key() if callable(self.given_key) else self.given_key
        if hasattr(key, "get_secret_value"):
            key = key.get_secret_value()
        key = str(key or _first_set(self.key_variables)).strip()
        if not key and self.preset.needs_key:
            any_text = " If the server wants none, any text will do." * (self.preset is COMPATIBLE)
            raise ModelError(f"There is no API key. {self.key_advice()}{any_text}")
        if not _fits_header(key):
            raise ModelError(f"The API key has characters that no key has. {self.key_advice()}")
        return key

    def key_advice(self) -> str:
        return f"Set {' or '.join(self.key_variables)}, or pass api_key."

    def headers(self, wire: Wire, key: str) -> dict[str, str]:
        headers = HEADERS | wire.headers(key)
        # Azure's dated routes take a key only in this header, and a token (a JWT) only as a bearer.
        if self.preset.name == "azure" and not key.startswith("eyJ"):
            has_own_login = "authorization" in map(str.lower, self.own_headers)
            headers |= {} if has_own_login else {"api-key": key}
        spelling = {name.lower(): name for name in headers} if self.own_headers else {}
        for name, value in self.own_headers.items():
            if name.lower() == "anthropic-beta" and name.lower() in headers:
                value = f"{value},{headers[name.lower()]}"
            headers[spelling.get(name.lower(), name)] = value
        return headers


def _first_set(variables: list[str]) -> str:
    return next(filter(None, map(os.environ.get, variables)), "")


def _fits_header(value: object) -> bool:
    return isinstance(value, str) and value.isascii() and value.isprintable()


def _checked(base_url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(base_url)
        reachable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if reachable and parts.username is None:
            return base_url
    # The URL is not shown, since what is wrong with it may be that it holds a key.
    raise UsageError(
        "The base URL must look like https://HOST/v1 or http://HOST:PORT/v1, with no user name or "
        "password. Check base_url, and the provider's BASE_URL variable."
    )
