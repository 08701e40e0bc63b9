"""Models behind an HTTP API."""

from __future__ import annotations

import math
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakValueDictionary

from gofer.core.errors import ModelError, UsageError
from gofer.core.events import Token
from gofer.core.requests import Request
from gofer.models.backoff import RateLimit
from gofer.models.files import IMAGES, PDF
from gofer.models.model import Model, Reply
from gofer.models.presets import PRESETS, preset_at
from gofer.models.provider_errors import ProviderError

if TYPE_CHECKING:
    from pydantic import SecretStr

    from gofer.models.exchange import Exchange

_rate_limits: WeakValueDictionary[int, RateLimit] = WeakValueDictionary()
"""By server, model and credentials, so that a program which makes an agent for each question
backs off as one."""


class HostedModel(Model):
    """A provider's model, named `PROVIDER:NAME`.

    Args:
        base_url: The server, in place of the provider's own or its `BASE_URL` variable.
        api_key: The key, or a function that gives it, in place of the `API_KEY` variable.
        wire: The format of requests, in place of the provider's usual one.
        tool_calling: `text` describes tools in the prompt. `auto` does so once they are refused.
            The default is `GOFER_TOOL_CALLING`, or else `auto`.
        timeout: The most seconds that one request may take, from first byte to last.
        max_retries: How often to ask again after a fault that may pass, rate limits aside.
        context_window: In tokens, for a server that does not say when a request is too long.
        price: US dollars for a million input and a million output tokens.
        file_types: The media types to send as files. The default is images, and PDFs where the
            provider takes them.
        headers: Sent with every request.
        options: Sent in every request's body, such as `temperature` or `max_tokens`. Any `tools`
            are the provider's own, such as its web search, and go beside the agent's.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | SecretStr | Callable[[], str] | None = None,
        wire: Literal["chat", "responses", "messages"] | None = None,
        tool_calling: Literal["auto", "native", "text"] | None = None,
        timeout: float = 600,
        max_retries: int = Model.max_retries,
        context_window: int | None = None,
        price: tuple[float, float] | None = None,
        file_types: Sequence[str] | None = None,
        headers: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        from gofer.models.endpoint import Endpoint  # slow to load, and every run loads this file

        provider, _, name = (part.strip() for part in model.partition(":"))
        if provider.lower() not in PRESETS or not name:
            problem = f"Unknown provider {provider!r}" if name else f"{model!r} is not a model"
            raise UsageError(
                f"{problem}. Write local, or PROVIDER:NAME with one of these providers: "
                f"{', '.join(PRESETS)}. For another server, use openai:NAME and OPENAI_BASE_URL."
            )
        self.tool_calling = tool_calling or os.environ.get("GOFER_TOOL_CALLING") or "auto"
        if self.tool_calling not in ("auto", "native", "text"):
            raise UsageError(f"tool_calling is auto, native or text, not {self.tool_calling!r}.")
        if not (isinstance(timeout, int | float) and 0 < timeout < 1e9):
            raise UsageError(f"timeout is a number of seconds above 0, not {timeout!r}.")
        self.endpoint = Endpoint(provider.lower(), base_url, api_key, wire, headers or {})
        self.name, self.model_name = f"{self.endpoint.preset.name}:{name}", name
        self._base_url = self.endpoint.base.geturl()
        key = id(api_key) if callable(api_key) else api_key
        account = hash((self._base_url, name, key, *self.endpoint.own_headers.items()))
        self.rate_limit = _rate_limits.setdefault(account, RateLimit())
        self.timeout, self.max_retries = timeout, max_retries
        self.context_window, self.price = context_window, price
        self.caches_prompts = self.endpoint.preset.caches or wire == "messages"
        # The address counts too, since others serve Anthropic's format and ignore its documents.
        takes_pdfs = self.endpoint.preset.takes_pdfs and preset_at(self._base_url).takes_pdfs
        usual = (*IMAGES, PDF) if takes_pdfs else IMAGES
        self.file_types = usual if file_types is None else file_types
        options |= options.pop("extra_body", None) or {}
        self.options = {name: value for name, value in options.items() if value is not None}

    @property
    def context_window(self) -> int | None:
        return self._context_window or self.endpoint.window

    @context_window.setter
    def context_window(self, tokens: int | None) -> None:
        self._context_window = tokens

    def takes_file(self, media_type: str) -> bool:
        return super().takes_file(media_type) and self.endpoint.wire.takes_file(media_type)

    def _exchange(self, request: Request) -> Exchange:
        from gofer.models.exchange import Exchange
        from gofer.models.ollama import OllamaExchange

        request = request._replace(
            tools=() if request.react else request.tools,
            options={**self.options, **request.options},
            deadline=min(time.monotonic() + self.timeout, request.deadline or math.inf),
        )
        kind = OllamaExchange if self.endpoint.preset.name == "ollama" else Exchange
        return kind(self.endpoint, self.model_name, request, self.tool_calling)

    def generate(self, request: Request) -> Iterator[Token | Reply]:
        from gofer.models.transport.blocking import post

        exchange = self._exchange(request)
        while not exchange.is_done:
            try:
                for piece in post(*exchange.begin(), exchange.is_over):
                    yield from exchange.feed(piece)
                yield from exchange.end()
            except (ProviderError, ModelError) as error:
                yield from exchange.recover(error)

    async def agenerate(self, request: Request) -> AsyncIterator[Token | Reply]:
        from gofer.models.transport.asynchronous import post

        exchange = self._exchange(request)
        while not exchange.is_done:
            try:
                async for piece in post(*exchange.begin(), exchange.is_over):
                    for token in exchange.feed(piece):
                        yield token
                for last in exchange.end():
                    yield last
            except (ProviderError, ModelError) as error:
                for last in exchange.recover(error):
                    yield last
