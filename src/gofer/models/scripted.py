"""A model that says what it is told to, for testing agents."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from gofer.core.errors import ModelError
from gofer.core.events import Token
from gofer.core.messages import AIMessage, RawCall
from gofer.core.requests import Request
from gofer.models.model import Model, Reply

Line: TypeAlias = (
    "str | RawCall | list[RawCall] | AIMessage | BaseException | Callable[[Request], Line]"
)

KEPT = 1000


class ScriptedModel(Model):
    """Gives its replies in order, and keeps the last 1,000 requests in `requests`.

    A reply is text, a `call`, a list of calls, an `AIMessage`, an exception to raise, or a function
    from the request to any of these. One function in place of the list answers every request.
    """

    name = "scripted"
    file_types = ("*",)

    def __init__(
        self,
        replies: Iterable[Line] | Callable[[Request], Line],
        *,
        price: tuple[float, float] = (0, 0),
        context_window: int | None = None,
    ) -> None:
        self.requests: list[Request] = []
        self.price, self.context_window = price, context_window
        self._script = replies if callable(replies) else deque(replies)

    @staticmethod
    def call(tool: str, /, **args: Any) -> RawCall:
        return RawCall(tool, args)

    def generate(self, request: Request) -> Iterator[Token | Reply]:
        self.requests.append(request)
        del self.requests[:-KEPT]  # a function can answer for ever
        if not self._script:
            raise ModelError("The script has no reply left for this request. Add one.")
        script = self._script
        reply = _reply(script if callable(script) else script.popleft(), request)
        yield from map(Token, re.findall(r"\s*\S+", reply.text) if request.stream else ())
        yield reply


def _reply(line: Line, request: Request) -> Reply:
    match line:
        case str():
            return Reply(line)
        case RawCall():
            return Reply(calls=[line])
        case list():
            return Reply(calls=line)
        case AIMessage():
            calls = [RawCall(call["name"], call["args"], call["id"]) for call in line.tool_calls]
            rest = line.reasoning, line.state, line.usage, line.cut_off
            return Reply(line.content, calls, *rest, citations=line.citations)
        case BaseException():
            raise line
    return _reply(line(request), request)
