"""A call whose server asks the user things. Each question pauses the run.

The server ends the request with its questions and its state, and is called again with the answers
and that state. All of this is kept with the `Wait`, so any process can go on from it.
"""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Self, TypeVar

from gofer.core.context import Context
from gofer.core.errors import ToolException
from gofer.core.wait import Wait
from gofer.toolkits.mcp.messages import Asked, StaleState

T = TypeVar("T")

_CONSENT = {"type": "string", "enum": ["accept", "decline"]}


@dataclass
class Dialogue:
    asked: list[dict[str, Any]] = field(default_factory=list)
    answers: list[Any] = field(default_factory=list)
    """Every question of the call so far, and their answers."""
    sent: int = 0
    """How many of those the server has been given."""
    requests: dict[str, Any] = field(default_factory=dict)
    """What it now wants to know, under its own names."""
    state: str | None = None

    @classmethod
    def of(cls, context: Context[Any]) -> Self:
        if context.state is None:
            return cls()
        return cls(**context.state | {"answers": [*context.state["answers"], context.answer]})

    async def go_on(self, server: str, send: Callable[..., Awaitable[T]]) -> T | Wait:
        """Call the server until it gives a result, or asks what has not been answered yet."""
        may_restart = True
        while True:
            responses = {}
            for number, (name, request) in enumerate(self.requests.items(), self.sent):
                question = _question_in(request, server)
                if self.asked[number : number + 1] != [question]:
                    self.asked[number:], self.answers[number:] = [question], []
                    return _wait_for(question, server, asdict(self))
                responses[name] = _response(question, self.answers[number])
            try:
                return await send(input_responses=responses or None, request_state=self.state)
            except Asked as more:
                self.sent += len(responses)
                self.requests, self.state = more.requests, more.state
            except StaleState:
                if not may_restart:
                    raise
                # The call begins again, and the very same questions get the same answers.
                self.sent, self.requests, self.state, may_restart = 0, {}, None, False


def _question_in(request: dict[str, Any], server: str) -> dict[str, Any]:
    if (method := request["method"]) != "elicitation/create":
        raise ToolException(
            f"The MCP server {server!r} needs {method}, which gofer does not offer."
        )
    return {key: request["params"].get(key) for key in ("message", "requestedSchema", "url")}


def _wait_for(question: dict[str, Any], server: str, state: object) -> Wait:
    text = f"The MCP server {server} asks: {question['message']}"
    if url := question["url"]:
        text += f"\nOpen {url} if you trust it, and then answer accept. Or answer decline."
    return Wait.question(text, _CONSENT if url else question["requestedSchema"], state=state)


def _response(question: dict[str, Any], answer: Any) -> dict[str, Any]:
    return {"action": answer} if question["url"] else {"action": "accept", "content": answer}
