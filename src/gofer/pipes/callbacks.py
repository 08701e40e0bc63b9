"""Classic's callback handlers, gofer's or LangChain's, and the way that they are called."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from inspect import isawaitable
from typing import Any
from uuid import UUID, uuid4

from gofer.core.messages import AIMessage, Message
from gofer.core.text import as_text
from gofer.drivers.jobs import Flow, Job, wait
from gofer.pipes.actions import Generation, LLMResult
from gofer.pipes.messages import as_prompt
from gofer.tools.langchain import is_langchain

logger = logging.getLogger("gofer")


class BaseCallbackHandler:
    """Override any of these, sync or async. Each is also given `run_id` and `parent_run_id`."""

    raise_error = False
    """Fail the run on this handler's exception, in place of logging it."""

    def on_chain_start(self, serialized: Any, inputs: dict[str, Any], **kwargs: Any) -> Any: ...
    def on_chain_end(self, outputs: dict[str, Any], **kwargs: Any) -> Any: ...
    def on_chain_error(self, error: BaseException, **kwargs: Any) -> Any: ...
    def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> Any: ...
    def on_llm_new_token(self, token: str, **kwargs: Any) -> Any: ...
    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> Any: ...
    def on_llm_error(self, error: BaseException, **kwargs: Any) -> Any: ...
    def on_agent_action(self, action: Any, **kwargs: Any) -> Any: ...
    def on_agent_finish(self, finish: Any, **kwargs: Any) -> Any: ...
    def on_tool_start(self, serialized: Any, input_str: str, **kwargs: Any) -> Any: ...
    def on_tool_end(self, output: Any, **kwargs: Any) -> Any: ...
    def on_tool_error(self, error: BaseException, **kwargs: Any) -> Any: ...

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[Message]], **kwargs: Any
    ) -> Any:
        """A handler without this gets `on_llm_start`, with the messages as text."""


AsyncCallbackHandler = BaseCallbackHandler


class StreamingStdOutCallbackHandler(BaseCallbackHandler):
    def on_llm_new_token(self, token: str, **kwargs: Any) -> None:
        print(token, end="", flush=True)


_IGNORED_BY = {"chain": "ignore_chain", "llm": "ignore_llm", "chat": "ignore_chat_model"}


def handlers_in(*sources: Any) -> list[Any]:
    """Collect the handlers in some lists or callback managers, each once."""
    found = (each for source in sources for each in getattr(source, "handlers", source) or ())
    return list({id(handler): handler for handler in found}.values())


def overrides(handler: object, method: str) -> bool:
    """Say whether a handler has a method of its own, and not just its base class's empty one."""
    found = getattr(handler, method, None)
    if found is None or getattr(found, "__module__", "") == "langchain_core.callbacks.base":
        return False
    return getattr(found, "__func__", None) is not getattr(BaseCallbackHandler, method)


class Span:
    """A run, a model call or a tool call, as some handlers are told of it.

    Events come from sync code, so an async handler's coroutine waits in `pending` for `flush`.
    """

    def __init__(self, handlers: list[Any], parent: Span | None = None) -> None:
        self.handlers, self.is_chat = handlers, True
        self.parent_id: UUID | None = parent.id if parent else None
        self.pending: list[tuple[Any, Awaitable[Any]]] = parent.pending if parent else []
        self.labels: dict[str, Any] = parent.labels if parent else {"tags": [], "metadata": {}}

    @cached_property
    def id(self) -> UUID:
        return uuid4()

    @property
    def wants_tokens(self) -> bool:
        return any(overrides(handler, "on_llm_new_token") for handler in self.handlers)

    def for_model(self, model: object) -> Span:
        """Leave out the handlers that the model has too, since it tells them itself."""
        own = handlers_in(getattr(model, "callbacks", None))
        self.handlers = [each for each in self.handlers if not any(each is o for o in own)]
        self.is_chat = not getattr(model, "is_completion", False)
        return self

    def tell(self, method: str, *args: Any, **details: Any) -> None:
        for handler in self.handlers:
            self._tell(handler, method, args, details)

    def model_started(self, name: str, messages: Sequence[Message]) -> None:
        about = {"name": name, "id": [name], "kwargs": {"model_name": name}}
        details = {"name": name, "invocation_params": {"model": name, "model_name": name}}
        for handler in self.handlers:
            chat = ("on_chat_model_start", (about, [list(map(_with_raw_calls, messages))]), details)
            if not (self.is_chat and self._tell(handler, *chat)):
                self._tell(handler, "on_llm_start", (about, [as_prompt(messages)]), details)

    def model_ended(self, name: str, message: AIMessage) -> None:
        if not self.handlers:
            return
        counts = message.response_metadata["token_usage"]
        about = {"token_usage": counts, "model_name": name.partition(":")[2] or name}
        self.tell("on_llm_end", LLMResult([[Generation(message.content, message)]], about))

    def flush(self) -> Flow[None]:
        if self.pending:
            yield from wait(Job(arun=self.aflush))

    async def aflush(self) -> None:
        while self.pending:
            handler, outcome = self.pending.pop(0)
            try:
                await outcome
            except Exception:
                _failed(handler)

    def _tell(self, handler: Any, method: str, args: Any, details: dict[str, Any]) -> bool:
        """Call a handler's method, and say whether it has that one."""
        if not overrides(handler, method):
            return False
        if getattr(handler, _IGNORED_BY.get(method.split("_")[1], "ignore_agent"), False):
            return True
        if is_langchain(handler):
            from gofer.pipes.langchain_values import as_langchain

            args = map(as_langchain, args)
        ids = {"run_id": self.id, "parent_run_id": self.parent_id}
        try:
            outcome = getattr(handler, method)(*args, **ids, **self.labels, **details)
        except NotImplementedError:
            return False
        except Exception:
            _failed(handler)
        else:
            if isawaitable(outcome):
                self.pending.append((handler, outcome))
        return True


def _with_raw_calls(message: Message) -> Message:
    """Handlers look for a reply's calls where LangChain's OpenAI models leave them."""
    if not (isinstance(message, AIMessage) and message.tool_calls):
        return message
    calls = [
        {"id": call["id"], "function": {"name": call["name"], "arguments": as_text(call["args"])}}
        for call in message.tool_calls
    ]
    return replace(
        message, additional_kwargs={"tool_calls": calls, "function_call": calls[0]["function"]}
    )


def _failed(handler: object) -> None:
    """Deal with the exception that a handler has just raised."""
    if getattr(handler, "raise_error", False):
        raise
    logger.warning("The callback handler %s failed.", type(handler).__name__, exc_info=True)


class EventCollector(BaseCallbackHandler):
    """Turns callbacks into the dicts of `astream_events`."""

    def __init__(self, names: Iterable[str] | None, types: Iterable[str] | None) -> None:
        self.events: deque[dict[str, Any]] = deque()
        self._wanted = None if names is None and types is None else {*(names or ()), *(types or ())}
        self._started: dict[UUID, dict[str, Any]] = {}

    def on_chunk(self, chunk: Any) -> None:
        for first in list(self._started)[:1]:
            self._add("chain", "stream", first, chunk=chunk)

    def on_chain_start(self, serialized: Any, inputs: Any, **about: Any) -> None:
        self._start("chain", about, inputs)

    def on_chain_end(self, outputs: Any, **about: Any) -> None:
        self._add("chain", "end", about["run_id"], output=outputs)

    def on_chat_model_start(self, serialized: Any, messages: Any, **about: Any) -> None:
        self._start("chat_model", about, {"messages": messages})

    def on_llm_start(self, serialized: Any, prompts: Any, **about: Any) -> None:
        self._start("chat_model", about, {"prompts": prompts})

    def on_llm_new_token(self, token: str, **about: Any) -> None:
        self._add("chat_model", "stream", about["run_id"], chunk=AIMessage(token))

    def on_llm_end(self, response: LLMResult, **about: Any) -> None:
        self._add("chat_model", "end", about["run_id"], output=response.generations[0][0].message)

    def on_tool_start(self, serialized: Any, input_str: str, **about: Any) -> None:
        self._start("tool", about, input_str if about["inputs"] is None else about["inputs"])

    def on_tool_end(self, output: Any, **about: Any) -> None:
        self._add("tool", "end", about["run_id"], output=output)

    def on_tool_error(self, error: BaseException, **about: Any) -> None:
        self.on_tool_end(str(error), **about)

    def _start(self, kind: str, about: dict[str, Any], input: Any) -> None:
        run_id, parent = about["run_id"], about["parent_run_id"]
        fields = {name: about[name] for name in ("name", "tags", "metadata")}
        ids = {"run_id": str(run_id), "parent_ids": [str(parent)] if parent else []}
        self._started[run_id] = fields | ids
        self._add(kind, "start", run_id, input=input)

    def _add(self, kind: str, moment: str, run_id: UUID, **data: Any) -> None:
        fields = self._started[run_id]
        if self._wanted is None or self._wanted & {kind, fields["name"]}:
            self.events.append({"event": f"on_{kind}_{moment}", **fields, "data": data})
