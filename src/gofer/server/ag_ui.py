"""AG-UI 1.0: its requests, its stream of events, and its messages."""

from base64 import b64encode
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any, Literal

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response

from gofer.core.calls import Decision, Pending
from gofer.core.errors import GoferError, UsageError
from gofer.core.events import Started
from gofer.core.messages import File
from gofer.core.text import as_text
from gofer.runtime.result import WAITING
from gofer.server import pieces as p
from gofer.server.callers import CallerOf
from gofer.server.chat_request import decoded_file
from gofer.server.errors import as_http_error
from gofer.server.responses import EventStream, file_url, sse
from gofer.server.schemas import Camel, Id
from gofer.server.service import Service
from gofer.server.turns import SAID, UNDER_WAY, Question, Reply, Turns, question_id

_VERDICT = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class Source(Camel):
    type: str
    value: str
    mime_type: str = ""


class ContentPart(Camel):
    text: str = ""
    source: Source | None = None
    metadata: Any = None

    def as_file(self) -> File | None:
        if not (source := self.source):
            return None
        head = f"data:{source.mime_type};base64," if source.type == "data" else ""
        name = self.metadata.get("filename") if isinstance(self.metadata, dict) else None
        return decoded_file(head + source.value, name if isinstance(name, str) else None)


class ThreadMessage(Camel):
    id: str
    role: str
    content: str | list[ContentPart] | dict[str, Any] | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str = ""
    error: str | None = None

    @property
    def parts(self) -> list[ContentPart]:
        content = self.content
        return content if isinstance(content, list) else [ContentPart(text=as_text(content or ""))]

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.text)

    def settle(self, pending: Pending) -> Decision:
        if self.error:
            return pending.deny(self.error)
        return pending.answer(self.text) if pending.question else pending.use(self.text)


class Resolution(Camel):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None

    def decide(self, pending: Pending) -> Decision:
        match self.payload:
            case _ if self.status == "cancelled":
                return pending.deny()
            case answer if pending.question:
                return pending.answer(answer)
            case {"approved": True}:
                return pending.approve(self.payload.get("editedArgs"))
            case {"approved": False}:
                return pending.deny(as_text(self.payload.get("reason") or ""))
        raise UsageError('Resolve an approval with {"approved": true} or {"approved": false}.')


class RunInput(Camel):
    """`state`, `context` and `forwardedProps` are ignored. A context comes from `identify`."""

    thread_id: Id
    run_id: Id
    messages: list[ThreadMessage]
    tools: Sequence[dict[str, Any]] = ()
    resume: list[Resolution] | None = None

    def read(self) -> tuple[Question | None, list[Reply]]:
        said = [m for m in self.messages if m.role in ("user", "assistant", "tool")]
        question = None
        if said and said[-1].role == "user":
            last = said.pop()
            files = [file for part in last.parts if (file := part.as_file())]
            names = "name", "description", "parameters"
            tools = [{name: tool[name] for name in names if name in tool} for tool in self.tools]
            question = Question(last.id, last.text, files, tools, self.run_id, joins=UNDER_WAY)
        # A client puts a result beside its call, so it need not be the last message.
        results = (m for m in takewhile(lambda m: m.role != "user", said[::-1]) if m.role == "tool")
        theirs = (m for m in results if m.id != f"{m.tool_call_id}:result")
        replies = [Reply(m.tool_call_id, m.settle, is_result=True) for m in theirs]
        return question, [*replies, *(Reply(r.interrupt_id, r.decide) for r in self.resume or ())]


def ag_ui_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["front ends"])

    @router.post("/ag-ui", response_class=EventStream)
    async def ag_ui(caller: CallerOf, body: RunInput, request: Request) -> Response:
        """Take a message, a resume or results, and stream what follows."""
        turns, (question, replies) = Turns(service, caller, body.thread_id), body.read()
        ids = {"threadId": body.thread_id, "runId": body.run_id}
        first = sse({"type": "RUN_STARTED", **ids, "protocolVersion": "1.0"})
        if not (question or replies) and (latest := await run_sync(turns.latest)):
            view = await run_sync(turns.rejoin, latest[0].id)
        else:
            try:
                view = await turns.take(question, replies)
            except GoferError as error:
                if not body.resume or (refusal := as_http_error(error)).status not in (400, 409):
                    raise
                # The protocol asks for an event here.
                last = sse({"type": "RUN_ERROR", "message": str(refusal)})
                return Response(first + last, media_type=EventStream.media_type)
        encoder = Encoder(request, (await request.json())["messages"], ids)

        async def texts() -> AsyncIterator[str]:
            yield first
            async for batch in turns.follow(view):
                yield "".join(sse(event) for piece in batch for event in encoder.of(piece))

        return EventStream(texts())

    return router


class Encoder:
    """It adds to `messages` as the client does, since only a snapshot can take text back."""

    def __init__(self, request: Request, messages: list[Any], ids: dict[str, str]) -> None:
        self.request, self.messages, self.ids = request, messages, ids
        self.parent: dict[str, Any] = {}
        """The message that gets the step's calls."""

    def snapshot(self) -> dict[str, Any]:
        return {"type": "MESSAGES_SNAPSHOT", "messages": self.messages}

    def of(self, piece: p.Piece) -> Iterator[dict[str, Any]]:
        match piece:
            case p.Written(block, text):
                self.parent["content"] += text
                yield {"type": f"{_kind(block)}_CONTENT", "messageId": block.id, "delta": text}
            case p.Step():
                self.parent = {}
            case p.Opened(id, reasoning):
                role = "reasoning" if reasoning else "assistant"
                if known := [message for message in self.messages if message["id"] == id]:
                    self.parent = known[0]  # from a stream that was cut off
                    self.parent["content"] = ""
                    yield self.snapshot()
                else:
                    self.parent = {"id": id, "role": role, "content": ""}
                    self.messages.append(self.parent)
                if reasoning:
                    yield {"type": "REASONING_START", "messageId": id}
                yield {"type": f"{_kind(piece)}_START", "messageId": id, "role": role}
            case p.Closed(block, withdrawn):
                yield {"type": f"{_kind(block)}_END", "messageId": block.id}
                if block.reasoning:
                    yield {"type": "REASONING_END", "messageId": block.id}
                if withdrawn:
                    self.messages.remove(self.parent)
                    self.parent = {}
                    yield self.snapshot()
            case p.Called(is_news=True):
                yield from self._call(piece)
            case p.Returned(id, result) if all(m.get("toolCallId") != id for m in self.messages):
                about = {"toolCallId": id, "content": "" if result is None else as_text(result)}
                self.messages.append({"id": f"{id}:result", "role": "tool", **about})
                yield {"type": "TOOL_CALL_RESULT", "messageId": f"{id}:result", **about}
            case p.Progress(id, data):
                value = {"toolCallId": id, "data": data}
                yield {"type": "CUSTOM", "name": "progress", "value": value}
            case p.Given(run_id, file):
                content = file.to_dict() | {"url": file_url(self.request, run_id, file)}
                id, shown = f"{run_id}:{file.digest}", {"activityType": "file", "content": content}
                self.messages.append({"id": id, "role": "activity", **shown})
                yield {"type": "ACTIVITY_SNAPSHOT", "messageId": id, **shown}
            case p.End():
                yield self._end(piece)

    def _call(self, call: p.Called) -> Iterator[dict[str, Any]]:
        function = {"name": call.tool, "arguments": as_text(call.args)}
        calls = (each for message in self.messages for each in message.get("toolCalls") or ())
        id, parent = {"toolCallId": call.id}, {}
        if known := [each for each in calls if each.get("id") == call.id]:
            known[0]["function"] = function
        else:
            if self.parent.get("role") != "assistant":
                self.parent = {"id": f"{call.id}:call", "role": "assistant"}
                self.messages.append(self.parent)
            made = {"id": call.id, "type": "function", "function": function}
            self.parent.setdefault("toolCalls", []).append(made)
            parent = {"parentMessageId": self.parent["id"]}
        yield {"type": "TOOL_CALL_START", **id, "toolCallName": call.tool, **parent}
        yield {"type": "TOOL_CALL_ARGS", **id, "delta": function["arguments"]}
        yield {"type": "TOOL_CALL_END", **id}

    def _end(self, end: p.End) -> dict[str, Any]:
        about = {"metadata": {"gofer": end.state}}
        if end.error:
            return {"type": "RUN_ERROR", "message": end.error, **about}
        outcome = {"type": "success", "pendingToolCallIds": [offer.call for offer in end.offers]}
        if interrupts := [_interrupt(each) for each in end.offers if each.pending.is_for_a_person]:
            outcome = {"type": "interrupt", "interrupts": interrupts}
        elif end.state["reason"] == "cancelled":
            outcome = {"type": "cancelled"}
        result = {} if end.output is None else {"result": end.output}
        return {"type": "RUN_FINISHED", **self.ids, "outcome": outcome, **result, **about}


def _interrupt(offer: p.Offer) -> Any:
    id, call, pending = offer
    interrupt: dict[str, Any] = {"id": id, "toolCallId": call}
    if pending.due is not None:
        interrupt["expiresAt"] = datetime.fromtimestamp(pending.due, UTC).isoformat()
    if pending.question:
        schema = pending.schema or {"type": "string"}
        reason, message = "input_required", pending.question
    else:
        schema, reason = _VERDICT, "tool_call"
        message = f"A call of {pending.tool} {WAITING[pending.kind]}."
    return interrupt | {"reason": reason, "message": message, "responseSchema": schema}


def _kind(block: p.Opened) -> str:
    return "REASONING_MESSAGE" if block.reasoning else "TEXT_MESSAGE"


def thread_messages(started: Started, pieces: Iterable[p.Piece], request: Request) -> list[Any]:
    """Give a turn as the client would have built it, for its initial messages."""
    run_id, text, attached = started.run_id, started.question, [*map(_attached, started.files)]
    content = [{"type": "text", "text": text}, *attached] if attached else text
    messages = [{"id": question_id(run_id), "role": "user", "content": content}]
    encoder = Encoder(request, messages, {})
    for number, piece in enumerate(pieces):
        if isinstance(piece, p.Said):
            id = f"{run_id}{SAID}{number}"
            messages.append({"id": id, "role": "user", "content": piece.text})
        list(encoder.of(piece))
    return messages


def _attached(file: File) -> dict[str, Any]:
    source = {"type": "data", "value": b64encode(file.data).decode(), "mimeType": file.media_type}
    kind = "image" if file.media_type.startswith("image/") else "document"
    return {"type": kind, "source": source, "metadata": {"filename": file.name}}
