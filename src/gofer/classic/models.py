"""Models under the classic API's names."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import replace
from typing import Any

from gofer.classic.completions import Completions
from gofer.core.errors import ModelError, UsageError
from gofer.core.events import Token
from gofer.core.requests import Request
from gofer.drivers.blocking import run_sync
from gofer.model import HostedModel
from gofer.models.model import Reply
from gofer.models.parse_reply import read_reply
from gofer.models.presets import Quirk
from gofer.pipes.callbacks import Span, handlers_in

_CLASSIC_NAMES = {
    "model_name": "model",
    "openai_api_key": "api_key",
    "openai_api_base": "base_url",
    "request_timeout": "timeout",
    "default_headers": "headers",
    "max_completion_tokens": "max_tokens",
    "stop_sequences": "stop",
    "openai_organization": "organization",
}
_PASSED_ON = {
    "base_url", "api_key", "wire", "tool_calling", "timeout", "max_retries", "context_window",
    "price", "file_types", "headers", "extra_body", "temperature", "top_p", "max_tokens", "stop",
    "seed", "n", "frequency_penalty", "presence_penalty", "logit_bias", "reasoning_effort",
    "reasoning", "service_tier", "store", "verbosity", "best_of", "user", "response_format",
    "parallel_tool_calls",
}  # fmt: skip
# Usage is always counted, nothing is cached, and the agent has the name and the log.
_NOT_NEEDED = {"stream_usage", "cache", "verbose", "name", "tags", "metadata", "disable_streaming"}

OPTIONS = {
    *_CLASSIC_NAMES, *_PASSED_ON, *_NOT_NEEDED, "model", "organization", "model_kwargs",
    "streaming", "use_responses_api", "callbacks", "callback_manager",
}  # fmt: skip
"""Every keyword that `ChatOpenAI` and `OpenAI` take."""


class _Option:
    """A sampling parameter that programs read and set as an attribute."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: HostedModel | None, owner: type) -> Any:
        return model.options.get(self.name) if model else self

    def __set__(self, model: HostedModel, value: Any) -> None:
        options = {**model.options, self.name: value}
        model.options = {name: each for name, each in options.items() if each is not None}


class ChatOpenAI(HostedModel):
    """OpenAI or any compatible server, under the classic API's names.

    It takes the options of `HostedModel`, and the usual sampling parameters. Any other parameter
    goes in `extra_body` or `model_kwargs`.
    """

    is_completion = False
    temperature, max_tokens, top_p = _Option(), _Option(), _Option()

    def __init__(
        self,
        model: str = "gpt-3.5-turbo",
        *,
        model_kwargs: Mapping[str, Any] | None = None,
        streaming: bool = False,
        use_responses_api: bool | None = None,
        callbacks: Any = None,
        callback_manager: Any = None,
        **options: Any,
    ) -> None:
        options = {
            _CLASSIC_NAMES.get(name, name): value
            for name, value in options.items()
            if value is not None and name not in _NOT_NEEDED
        }
        model = options.pop("model", model)
        if isinstance(options.get("timeout"), tuple):  # to connect, and to read
            options["timeout"] = sum(options["timeout"])
        if organization := options.pop("organization", None):
            options["headers"] = {"OpenAI-Organization": organization, **options.get("headers", {})}
        if unknown := sorted(options.keys() - _PASSED_ON):
            raise UsageError(
                f"{type(self).__name__} has no option {', '.join(unknown)}. Put a parameter for "
                "the server in extra_body. For a proxy, set HTTPS_PROXY. gofer also takes "
                "LangChain's own class, from langchain_openai."
            )
        if use_responses_api is not None:
            options["wire"] = "responses" if use_responses_api else "chat"
        super().__init__(f"openai:{model}", **{**(model_kwargs or {}), **options})
        self.callbacks, self.streaming = handlers_in(callbacks, callback_manager), streaming
        if streaming:
            self.endpoint.learn(Quirk.ONLY_STREAMS)

    @property
    def model(self) -> str:
        return self.model_name

    def __call__(self, input: Any, stop: list[str] | None = None, **options: Any) -> Any:
        return self.invoke(input, **options, **{"stop": stop} if stop else {})

    def generate(self, request: Request) -> Iterator[Token | Reply]:
        return self._told(request) if self.callbacks else super().generate(request)

    def agenerate(self, request: Request) -> AsyncIterator[Token | Reply]:
        return self._atold(request) if self.callbacks else super().agenerate(request)

    def _told(self, request: Request) -> Iterator[Token | Reply]:
        span, request = self._started(request)
        try:
            for piece in super().generate(request):
                self._tell(span, piece, request)
                if span.pending:
                    run_sync(span.flush())
                yield piece
        except ModelError as error:
            span.tell("on_llm_error", error)
            run_sync(span.flush())
            raise

    async def _atold(self, request: Request) -> AsyncIterator[Token | Reply]:
        span, request = self._started(request)
        try:
            async for piece in super().agenerate(request):
                self._tell(span, piece, request)
                await span.aflush()
                yield piece
        except ModelError as error:
            span.tell("on_llm_error", error)
            await span.aflush()
            raise

    def _started(self, request: Request) -> tuple[Span, Request]:
        """The model's own handlers hear of each request, in a run or outside one."""
        span = Span(handlers_in(self.callbacks))
        span.is_chat = not self.is_completion
        span.model_started(self.name, request.messages)
        return span, replace(request, stream=True) if span.wants_tokens else request

    def _tell(self, span: Span, piece: Token | Reply, request: Request) -> None:
        if isinstance(piece, Token) and not piece.reasoning:
            span.tell("on_llm_new_token", piece.text)
        elif isinstance(piece, Reply) and span.handlers:
            span.model_ended(self.name, read_reply(piece, request))


class OpenAI(ChatOpenAI):
    """A completion model. `invoke` gives a text, and tools are described in the prompt."""

    is_completion = True

    def __init__(self, model: str = "gpt-3.5-turbo-instruct", **options: Any) -> None:
        # The server's own default is 16 tokens. Classic's -1 asks for as many as will fit.
        limit = options.pop("max_tokens", None) or 1024
        options |= {"max_tokens": limit if limit > 0 else 2048, "tool_calling": "text"}
        super().__init__(model, **options)
        if self.model_name.startswith(("gpt-4", "gpt-5", "gpt-3.5-turbo")) and (
            "instruct" not in self.model_name
        ):
            return  # a chat model, to which early LangChain quietly sent a chat request
        self.file_types = ()
        self.endpoint.format = Completions
        self.endpoint.wire = self.endpoint.wire_with(self.endpoint.wire.quirks)
