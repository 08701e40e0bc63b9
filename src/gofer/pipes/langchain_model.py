"""Any chat or completion model of LangChain's as a gofer `Model`."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

from langchain_core import messages as lc
from langchain_core.language_models import BaseChatModel, BaseLanguageModel, BaseLLM
from langchain_core.runnables import RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable

from gofer.core.errors import ContextOverflow, ModelError, TransientError
from gofer.core.events import Token
from gofer.core.messages import AIMessage, HumanMessage, Message, RawCall
from gofer.core.requests import Request, ToolSpec
from gofer.core.text import printable, shorten
from gofer.core.usage import Usage
from gofer.models.files import IMAGES, content_parts, with_files_from_user
from gofer.models.model import Model, Reply
from gofer.models.provider_errors import ProviderError
from gofer.models.text_protocol import in_text
from gofer.models.wires.tool_specs import legal_name, portable_schema, real_name
from gofer.pipes.callbacks import handlers_in
from gofer.pipes.messages import as_prompt, from_langchain, to_langchain
from gofer.tools.masking import mask

_FINISH_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF = ("length", "max_tokens", "incomplete")
_PROVIDERS = {"google_genai": "google", "google_vertexai": "google", "amazon_bedrock": "aws"}


def streaming(model: Model) -> Model:
    """Stream even if nobody reads the tokens, as LangChain's own builders do.

    That fires the model's token callbacks, and gives Anthropic's replies as blocks. A model with no
    callbacks is left alone if its streams lack the usage, which a run's budget needs.
    """
    model = model.bind()
    if isinstance(model, LangChainModel):
        model.always_streams = bool(model.callbacks or getattr(model.model, "stream_usage", True))
    return model


class LangChainModel(Model):
    max_retries = 1  # LangChain's clients have retried by the time that they raise
    always_streams = False

    def __init__(self, model: BaseLanguageModel[Any]) -> None:
        self.model, self.config = model, RunnableConfig()
        self.is_completion = isinstance(model, BaseLLM)
        self.file_types = () if self.is_completion else IMAGES
        about = model._get_ls_params() if isinstance(model, BaseChatModel | BaseLLM) else {}
        provider = str(about.get("ls_provider", "langchain"))
        name = about.get("ls_model_name") or type(model).__name__
        self.name = f"{_PROVIDERS.get(provider, provider)}:{name}"
        self._base_url = getattr(model, "openai_api_base", None) or ""

    @classmethod
    def adapt(cls, runnable: object) -> Self | None:
        """Adapt a model, with whatever `bind`, `with_config` and `with_fallbacks` added to it."""
        match runnable:
            case BaseLanguageModel():
                return cls(runnable)
            case DynamicRunnable():
                return cls.adapt(runnable.prepare()[0])
            case RunnableBindingBase() if model := cls.adapt(runnable.bound):
                model.config = model.config | runnable.config
                return model.bind(**runnable.kwargs)
            case RunnableWithFallbacks():
                first, *spares = models = list(map(cls.adapt, runnable.runnables))
                return first.with_fallbacks(filter(None, spares)) if first and all(models) else None
        return None

    @property
    def callbacks(self) -> list[Any]:
        return handlers_in(self.model.callbacks, self.config.get("callbacks"))

    def generate(self, request: Request) -> Iterator[Token | Reply]:
        with self._translated_errors():
            runnable, input, options = self._prepare(request)
            if not (request.stream or self.always_streams):
                yield _reply(runnable.invoke(input, self.config, **options), request)
                return
            chunks = []
            for chunk in runnable.stream(input, self.config, **options):
                chunks.append(chunk)
                yield from _tokens(chunk, request)
            yield _reply(_joined(chunks), request)

    async def agenerate(self, request: Request) -> AsyncIterator[Token | Reply]:
        with self._translated_errors():
            runnable, input, options = self._prepare(request)
            if not (request.stream or self.always_streams):
                yield _reply(await runnable.ainvoke(input, self.config, **options), request)
                return
            chunks = []
            async for chunk in runnable.astream(input, self.config, **options):
                chunks.append(chunk)
                for token in _tokens(chunk, request):
                    yield token
            yield _reply(_joined(chunks), request)

    def _prepare(self, request: Request) -> tuple[Any, Any, dict[str, Any]]:
        """Return what to call, its input and its options."""
        runnable: Any = self.model
        options = {name: value for name, value in request.options.items() if value is not None}
        if request.react:
            request = replace(request, tools=())
        elif request.tools and request.tool_choice == "none":  # which not every integration knows
            request = in_text(replace(request, tools=()))
        elif request.tools and (with_tools := self._with_tools(request)):
            runnable = with_tools
            options.pop("tools", None)  # as with `bind_tools`, the later ones count
        elif request.tools:
            request = in_text(request)
        if self.is_completion:
            return runnable, as_prompt(request.messages), options
        aliases = {tool.name: legal_name(tool.name) for tool in request.tools}
        return (
            runnable,
            [_message(each, aliases) for each in with_files_from_user(request.messages)],
            options,
        )

    def _with_tools(self, request: Request) -> Any:
        """Bind the request's tools, or return None if this model cannot call any."""
        if not isinstance(self.model, BaseChatModel):
            return None
        choice = "any" if request.tool_choice == "required" else legal_name(request.tool_choice)
        options: dict[str, Any] = {} if choice == "auto" else {"tool_choice": choice}
        try:
            return self.model.bind_tools(list(map(_function, request.tools)), **options)
        except NotImplementedError:
            return None

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        """Tell the faults that may pass, and a full context, from the rest."""
        try:
            yield
        except ModelError:
            raise
        except Exception as error:
            kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
            said = " ".join(mask(str(error)[:9999]).split())
            text = f"{self.name}: {type(error).__name__}: {printable(shorten(said, 600))}"
            response = getattr(error, "response", None)
            status = getattr(error, "status_code", getattr(response, "status_code", None))
            if "ContextOverflowError" in kinds:
                raise ContextOverflow(text) from error
            if isinstance(status, int) and status >= 400:
                headers = getattr(response, "headers", {})
                raise ProviderError(text, status).as_error(headers) from error
            may_pass = getattr(error, "is_retryable", "Connect" in kinds or "Timeout" in kinds)
            raise (TransientError if may_pass else ModelError)(text) from error


def _function(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": legal_name(tool.name), "description": tool.description}
    return {"type": "function", "function": function | {"parameters": portable_schema(tool)}}


def _message(message: Message, aliases: dict[str, str]) -> Any:
    converted = to_langchain(message)
    if isinstance(message, HumanMessage) and message.files:
        converted.content = content_parts(message)
    if isinstance(converted, lc.ToolMessage) and converted.name:
        converted.name = aliases.get(converted.name, converted.name)
    if isinstance(message, AIMessage) and (converted.tool_calls or converted.invalid_tool_calls):
        converted.invalid_tool_calls = []
        converted.tool_calls = [
            lc.ToolCall(
                name=aliases.get(call["name"], call["name"]), args=call["args"], id=call["id"]
            )
            for call in message.all_calls
        ]
    return converted


def _tokens(chunk: str | lc.AIMessage, request: Request) -> Iterator[Token]:
    if request.deadline is not None and time.monotonic() > request.deadline:
        raise TransientError("The run's time is up.")
    if not isinstance(chunk, str) and (thought := _reasoning(chunk)):
        yield Token(thought, reasoning=True)
    if text := chunk if isinstance(chunk, str) else str(chunk.text):
        yield Token(text)


def _reasoning(message: lc.AIMessage) -> str:
    if isinstance(message.content, str):
        return str(message.additional_kwargs.get("reasoning_content") or "")
    return "".join(
        b.get("reasoning", "") for b in message.content_blocks if b["type"] == "reasoning"
    )


def _joined(chunks: list[Any]) -> Any:
    if all(isinstance(chunk, str) for chunk in chunks):
        return "".join(chunks)
    # A chunk takes a whole list at once, which spares parsing its calls again for each piece.
    return chunks[0] + chunks[1:] if chunks[1:] else chunks[0]


def _reply(made: str | lc.AIMessage, request: Request) -> Reply:
    if isinstance(made, str):
        return Reply(made)
    message = from_langchain(made)
    # LangChain completes cut-off JSON in a stream, so read the arguments as they were written.
    calls = getattr(made, "tool_call_chunks", None) or [*made.tool_calls, *made.invalid_tool_calls]
    if not calls and (older := made.additional_kwargs.get("function_call")):
        calls = [{"name": older["name"], "args": older["arguments"], "id": None}]
    finish = (str(made.response_metadata.get(name)).lower() for name in _FINISH_FIELDS)
    return Reply(
        text=str(made.text),
        calls=[
            RawCall(real_name(call["name"] or "", request.tools), call["args"], call["id"])
            for call in calls
        ],
        reasoning=_reasoning(made),
        state=message.state if isinstance(message, AIMessage) else None,
        usage=_usage(made),
        model=str(made.response_metadata.get("model_name") or ""),
        cut_off=any(reason in _CUT_OFF for reason in finish),
    )


def _usage(made: lc.AIMessage) -> Usage | None:
    if not (counts := made.usage_metadata):
        return None
    sent, written = counts.get("input_token_details", {}), counts.get("output_token_details", {})
    return Usage(
        counts["input_tokens"],
        counts["output_tokens"],
        cached_tokens=sent.get("cache_read") or 0,
        cache_write_tokens=sent.get("cache_creation") or 0,
        reasoning_tokens=written.get("reasoning") or 0,
    )
