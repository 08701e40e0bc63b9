"""The Vercel AI SDK's `useChat`: its requests, its stream of chunks, and its messages."""

from base64 import b64encode
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response
from pydantic import StrictBool

from gofer.core.calls import Decision, Pending
from gofer.core.events import Started
from gofer.core.messages import File
from gofer.server import pieces as p
from gofer.server.callers import CallerOf
from gofer.server.chat_request import decoded_file
from gofer.server.responses import EventStream, file_url, sse
from gofer.server.schemas import Camel, Id
from gofer.server.service import Service
from gofer.server.turns import SAID, UNDER_WAY, Question, Reply, Turns, View, question_id

_FINISH = {None: "stop", "blocked": "content-filter", "cancelled": "other"}


class Verdict(Camel):
    id: str
    approved: StrictBool = False
    reason: str | None = None

    def decide(self, pending: Pending) -> Decision:
        return pending.approve() if self.approved else pending.deny(self.reason or "")


class UIPart(Camel):
    type: str
    text: str = ""
    url: str = ""
    filename: str | None = None
    tool_call_id: str = ""
    state: str = ""
    approval: Verdict | None = None
    output: Any = None
    error_text: str = ""
    provider_executed: bool | None = None

    def reply(self) -> Reply | None:
        """A result that came from here is `providerExecuted`. Any other is the browser's."""
        if self.state == "approval-responded" and self.approval:
            return Reply(self.approval.id, self.approval.decide)
        if self.state in ("output-available", "output-error") and not self.provider_executed:
            return Reply(self.tool_call_id, self._settle, is_result=True)
        return None

    def _settle(self, pending: Pending) -> Decision:
        if self.state == "output-error":
            return pending.deny(self.error_text)
        return pending.answer(self.output) if pending.question else pending.use(self.output)


class UIMessage(Camel):
    id: Id | None = None
    role: str
    parts: list[UIPart]


class UIChat(Camel):
    id: Id
    messages: list[UIMessage]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None
    tools: Sequence[dict[str, Any]] = ()
    """Those that the browser runs, each with a `name`, `description` and `parameters`."""

    def read(self) -> tuple[Question | None, list[Reply]]:
        again = self.trigger == "regenerate-message"
        named = [m for m in self.messages if m.id == self.message_id and not again]
        for message in (named or self.messages)[-1:]:
            if message.role == "assistant":
                return None, [reply for part in message.parts if (reply := part.reply())]
            if message.role == "user":
                text = "\n".join(part.text for part in message.parts if part.type == "text")
                files = [decoded_file(f.url, f.filename) for f in message.parts if f.type == "file"]
                question = Question(message.id, text, files, self.tools, edits=bool(named))
                return replace(question, joins=["running"]) if again else question, []
        return None, []


def use_chat_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api/chat", tags=["front ends"])

    @router.post("", response_class=EventStream)
    async def use_chat(caller: CallerOf, chat: UIChat, request: Request) -> Response:
        """Take a message, an edit, approvals or results, and stream what follows."""
        turns = Turns(service, caller, chat.id)
        return _stream(turns, await turns.take(*chat.read()), request)

    @router.get("/{conversation:path}/stream", response_class=EventStream)
    async def resume_chat(caller: CallerOf, conversation: Id, request: Request) -> Response:
        """Stream the message under way from its start, or 204 if there is none."""
        turns = Turns(service, caller, conversation)
        for run in await run_sync(turns.latest):
            if run.status in UNDER_WAY:
                return _stream(turns, await run_sync(turns.rejoin, run.id), request)
        return Response(status_code=204)

    return router


def _stream(turns: Turns, view: View, request: Request) -> Response:
    async def texts() -> AsyncIterator[str]:
        async for batch in turns.follow(view):
            yield "".join(sse(chunk) for piece in batch for chunk in _chunks(piece, request))
        yield "data: [DONE]\n\n"

    response = EventStream(texts())
    response.headers["x-vercel-ai-ui-message-stream"] = "v1"
    return response


def _chunks(piece: p.Piece, request: Request) -> Iterator[dict[str, Any]]:
    match piece:
        case p.Written(block, text):
            yield {"type": f"{_kind(block)}-delta", "id": block.id, "delta": text}
        case p.Begun(id, run_id):
            state = {"runId": run_id, "status": "running"}
            yield {"type": "start", "messageId": id, "messageMetadata": state}
        case p.Step():
            yield {"type": "start-step"}
        case p.Opened(id):
            yield {"type": f"{_kind(piece)}-start", "id": id}
        case p.Closed(block, withdrawn):  # the protocol cannot take text back
            mark = {"providerMetadata": {"gofer": {"withdrawn": True}}} if withdrawn else {}
            yield {"type": f"{_kind(block)}-end", "id": block.id, **mark}
        case p.Called(id, tool, args):
            yield _tool("input-available", id, toolName=tool, input=args)
        case p.Returned(id, denied=True):
            yield {"type": "tool-output-denied", "toolCallId": id}
        case p.Returned(id, result, failed=True):
            yield _tool("output-error", id, errorText=result)
        case p.Returned(id, result):
            yield _tool("output-available", id, output=result)
        case p.Progress(id, data):
            yield {"type": "data-progress", "data": {"toolCallId": id, "data": data}}
        case p.Given(run_id, file):
            about = {"url": file_url(request, run_id, file), "mediaType": file.media_type}
            yield {"type": "file", **about, "providerMetadata": {"gofer": {"filename": file.name}}}
        case p.End(state, offers, error):
            yield from map(_offer, offers)
            finish = "tool-calls" if state["pending"] else _FINISH.get(state["reason"], "length")
            finish = "error" if error else finish
            yield {"type": "finish", "finishReason": finish, "messageMetadata": state}
            if error:  # last, as the client reads no further
                yield {"type": "error", "errorText": error}


def _offer(offer: p.Offer) -> dict[str, Any]:
    id, call, pending = offer
    if not pending.is_wait:
        return {"type": "tool-approval-request", "approvalId": id, "toolCallId": call}
    asked = {k: v for k in ("question", "schema") if (v := getattr(pending, k)) is not None}
    about = {"toolName": pending.tool, "input": {**pending.args, **asked}}
    return _tool("input-available", call, **about, providerExecuted=False)


def _tool(state: str, id: str, **fields: object) -> dict[str, Any]:
    return {"type": f"tool-{state}", "toolCallId": id, "providerExecuted": True, **fields}


def _kind(block: p.Opened) -> str:
    return "reasoning" if block.reasoning else "text"


def ui_messages(started: Started, pieces: Iterable[p.Piece], request: Request) -> list[Any]:
    """Give a turn as the client would have built it, for its initial messages."""
    messages: list[dict[str, Any]] = []
    cards: dict[str, dict[str, Any]] = {}
    run_id, text = started.run_id, started.question

    def ask(id: str, parts: list[dict[str, Any]]) -> None:
        answer = {"id": View(run_id, said=len(messages) // 2).message_id, "role": "assistant"}
        messages.extend([{"id": id, "role": "user", "parts": parts}, {**answer, "parts": []}])

    words = [{"type": "text", "text": text}] if text else []
    ask(question_id(run_id), [*map(_attached, started.files), *words])
    for piece in pieces:
        if isinstance(piece, p.Said):
            ask(f"{run_id}{SAID}{len(messages) // 2}", [{"type": "text", "text": piece.text}])
        parts = messages[-1]["parts"]
        for chunk in _chunks(piece, request):
            match chunk.pop("type").split("-", 1):
                case ["start", "step"]:
                    parts.append({"type": "step-start"})
                case [("text" | "reasoning") as kind, "delta"]:  # stored text comes whole
                    parts.append({"type": kind, "text": chunk["delta"], "state": "done"})
                case ["tool", "approval-request"]:
                    asked = {"state": "approval-requested", "approval": {"id": chunk["approvalId"]}}
                    cards[chunk["toolCallId"]] |= asked
                case ["tool", state]:
                    if (call := chunk["toolCallId"]) not in cards:
                        parts.append(cards.setdefault(call, {"type": f"tool-{chunk['toolName']}"}))
                    if state == "output-denied":
                        chunk["approval"] = {"id": call, "approved": False}
                    cards[call] |= {**chunk, "state": state}
                case ["file"] | ["data", _] as kind:
                    parts.append({"type": "-".join(kind), **chunk})
                case ["finish"]:
                    messages[-1]["metadata"] = chunk["messageMetadata"]
                    parts += [] if parts else [{"type": "step-start"}]  # an empty one is invalid
    return [message for message in messages if message["parts"]]


def _attached(file: File) -> dict[str, Any]:
    """As data, since `regenerate` sends it back."""
    url = f"data:{file.media_type};base64,{b64encode(file.data).decode()}"
    name = {"filename": file.name} if file.name else {}
    return {"type": "file", "mediaType": file.media_type, "url": url, **name}
