"""A model as a stage of a pipe, with the methods that classic gives to models."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self

from pydantic import BaseModel

from gofer.core.errors import ModelError, OutputParserException, UsageError
from gofer.core.events import Event, Token
from gofer.core.messages import AIMessage, HumanMessage, Message
from gofer.core.requests import Request, ToolSpec
from gofer.core.text import as_text, estimate_tokens
from gofer.drivers.jobs import Flow
from gofer.models.model import Model
from gofer.models.retry import Attempts
from gofer.parsing.lenient_json import find_json
from gofer.pipes.callbacks import handlers_in
from gofer.pipes.config import current_config
from gofer.pipes.messages import read_messages
from gofer.pipes.runnable import Pipe, Runnable, StrOutputParser
from gofer.pipes.streams import Chunk, Stream, draining
from gofer.runtime.planner import OutputType
from gofer.tools.collect import as_tools
from gofer.tools.schema import lean

ask_through_run: ContextVar[Callable[[Model, Request], Flow[AIMessage]] | None] = ContextVar(
    "ask_through_run", default=None
)
"""Set while a run calls a user's pipe, so that it can log and budget any model in there."""


class ModelStage(Runnable[Any]):
    """A model in a pipe. Its public methods can also be called on the model itself.

    It gives a message or, if it is a completion model, a text.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def bind(self, **options: Any) -> Self:
        return type(self)(self.model.bind(**options))

    def with_config(self, config: Mapping[str, Any] | None = None, **more: Any) -> Any:
        """Return a model still, as programs hand it to a builder. Only callbacks matter to one."""
        model: Any = self.model.bind()
        if added := {**(config or {}), **more}.get("callbacks"):
            if not hasattr(model, "callbacks"):
                raise UsageError(f"Give the callbacks to the call, as {model!r} takes none.")
            model.callbacks = handlers_in(model.callbacks, added)
        return model

    def bind_tools(
        self,
        tools: Iterable[object],
        *,
        tool_choice: str | bool | dict[str, Any] | None = None,
        strict: bool | None = None,
        **options: Any,
    ) -> Model:
        """Return a copy that offers these tools, pydantic models or schemas with every request."""
        if isinstance(tool_choice, dict):
            tool_choice = tool_choice.get("function", tool_choice).get("name", str(tool_choice))
        choice = "required" if tool_choice in (True, "any") else tool_choice or "auto"
        specs = tuple(spec for each in tools for spec in _specs_of(each))
        if choice not in ("auto", "none", "required", *(spec.name for spec in specs)):
            raise UsageError(f"tool_choice is auto, none, required or a tool's name, not {choice}.")
        return self.model.bind(**options).with_request(tools=specs, tool_choice=choice)

    def bind_functions(self, functions: Iterable[object], function_call: Any = None) -> Model:
        return self.bind_tools(functions, tool_choice=function_call)

    def with_structured_output(
        self, schema: Any, *, include_raw: bool = False, **how: Any
    ) -> Runnable[Any]:
        """Return a pipe that gives a pydantic model, a `TypedDict` or a JSON Schema's object."""
        typed = None if isinstance(schema, dict) else OutputType(schema)
        json_schema = typed.schema if typed else schema.get("parameters", schema)

        def ask(input: Any) -> list[Message]:
            demand = f"Reply with JSON alone, following this schema: {as_text(json_schema)}"
            return [*_messages(input), HumanMessage(demand)]

        def read(reply: Any) -> Any:
            text, parsed, error = StrOutputParser().transform(reply), None, None
            try:
                parsed = typed.read(text) if typed else find_json(text)
            except ValueError as cause:
                error = OutputParserException(f"The reply does not fit the schema: {cause}", text)
            if error and not include_raw:
                raise error
            return (
                {"raw": reply, "parsed": parsed, "parsing_error": error} if include_raw else parsed
            )

        return Pipe(ask, ModelStage(self.model.with_request(output_schema=json_schema)), read)

    def predict(self, text: str, **options: Any) -> str:
        return StrOutputParser().transform(self.invoke(text, **options))

    async def apredict(self, text: str, **options: Any) -> str:
        return StrOutputParser().transform(await self.ainvoke(text, **options))

    predict_messages = Runnable.invoke

    def get_num_tokens(self, text: str) -> int:
        """An estimate, made without the model's own tokenizer."""
        return estimate_tokens(text)

    def flow(self, input: Any) -> Flow[Any]:
        return self._output((yield from self._ask(input, None)))

    def chunks(self, input: Any) -> Stream[Any]:
        """The chunks add up to the reply. The last has the calls and the usage."""
        if ask_through_run.get():  # the run passes the tokens on by itself
            return (yield from super().chunks(input))
        pieces: deque[Any] = deque()
        reply = yield from draining(self._ask(input, pieces), pieces)
        yield Chunk(self._output(replace(reply, content="")))
        return self._output(reply)

    def _ask(self, input: Any, pieces: deque[Any] | None) -> Flow[AIMessage]:
        model = self.model
        request = model.bound._replace(messages=_messages(input))
        if ask := ask_through_run.get():
            return (yield from ask(model, request))
        span = current_config.get().span().for_model(model)

        def emit(event: Event) -> None:
            if isinstance(event, Token) and not event.reasoning:
                span.tell("on_llm_new_token", event.text)
                if pieces is not None:
                    pieces.append(self._output(AIMessage(event.text)))

        span.model_started(model.name, request.messages)
        # A token cannot be taken back, so there is no retry once one has gone out.
        stream = pieces is not None or span.wants_tokens
        try:
            reply = yield from Attempts(model, request, emit, stream, can_reset=False).flow()
        except ModelError as error:
            span.tell("on_llm_error", error)
            yield from span.flush()
            raise
        span.model_ended(model.name, reply)
        yield from span.flush()
        return reply

    def _output(self, reply: AIMessage) -> AIMessage | str:
        return reply.content if getattr(self.model, "is_completion", False) else reply


def _messages(input: Any) -> list[Message]:
    if hasattr(input, "to_messages"):
        input = input.to_messages()
    return read_messages(input if isinstance(input, list | tuple) else [input])


def _specs_of(item: Any) -> list[ToolSpec]:
    if isinstance(item, type) and issubclass(item, BaseModel):
        item = {"name": item.__name__, **item.model_json_schema()}
    if not isinstance(item, dict):
        return [tool.spec for tool in as_tools([item])]
    fields = dict(item.get("function", item))
    name, about = fields.pop("name", None) or fields.get("title"), fields.pop("description", "")
    if not name:
        raise UsageError(f"{item!r:.100} is not a tool. A schema needs a name or a title.")
    return [ToolSpec(name, about, lean(fields.get("parameters", fields)))]
