"""The routes for a sidebar: a caller's own conversations, and what is remembered of them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from anyio.to_thread import run_sync
from fastapi import APIRouter, Query, Request, Response

from gofer.core.errors import RunNotFound, WrongUser
from gofer.core.events import Event, Finished, Started
from gofer.core.messages import text_of
from gofer.drivers.asynchronous import run_async
from gofer.server.ag_ui import thread_messages
from gofer.server.callers import Caller, CallerOf
from gofer.server.errors import HTTPError
from gofer.server.pieces import Piece
from gofer.server.responses import Json
from gofer.server.runs import run_detail
from gofer.server.schemas import Id, RunDetail, Text
from gofer.server.service import Service
from gofer.server.turns import BUSY_SECONDS, Question, Turns
from gofer.server.use_chat import ui_messages
from gofer.store.store import ConversationInfo, Store, StoredTurn

UserOf = Annotated[str | None, Query(description="For staff")]


def conversation_routes(service: Service) -> APIRouter:
    router, store = APIRouter(tags=["conversations"]), service.agent.store

    def turns_of(caller: Caller, conversation: str) -> list[StoredTurn]:
        """In the order of asking. The store puts a turn last when its run is resumed."""
        with suppress(WrongUser):
            turns = store.turns(conversation, None if caller.staff else caller.user)
            if turns or Turns(service, caller, conversation).latest():
                return sorted(turns, key=lambda turn: turn.at)
        raise HTTPError(404, f"There is no conversation {conversation!r}.")

    @router.get("/conversations", response_model=list[ConversationInfo])
    def list_conversations(
        caller: CallerOf, user: UserOf = None, limit: Annotated[int, Query(ge=1, le=1000)] = 50
    ) -> Response:
        """List the caller's conversations, the most recently used first."""
        user = (caller.staff and user) or caller.user
        known = {each.id: each for each in store.conversations(limit, user=user)}
        for run in filter(caller.sees, store.runs(status="running", user=user, limit=limit)):
            if id := run.conversation:  # a turn is stored only once its run halts
                first = ConversationInfo(id, 1, 0, run.user, run.question)
                known[id] = replace(known.get(id, first), updated_at=run.updated_at)
        return Json(sorted(known.values(), key=lambda each: -each.updated_at)[:limit])

    @router.post("/conversations/{conversation:path}/messages", response_model=RunDetail)
    async def send_message(caller: CallerOf, conversation: Id, body: Text) -> Response:
        """Give a text to the run under way, or else start a turn with it, and then answer 201."""
        turns = Turns(service, caller, conversation)
        run_id, is_new = await turns.tell(Question(body.id, body.input))
        return await run_sync(run_detail, store, run_id, caller, 201 if is_new else 200)

    @router.get("/conversations/{conversation:path}")
    def read_conversation(
        caller: CallerOf,
        conversation: Id,
        request: Request,
        format: Literal["use-chat", "ag-ui"] = "use-chat",
    ) -> Response:
        """Read a conversation, as the initial messages of either client."""
        write, messages = ui_messages if format == "use-chat" else thread_messages, []
        reader = Turns(service, caller, conversation)
        logs = [_log_of(store, conversation, turn) for turn in turns_of(caller, conversation)]
        ids = [started.run_id for started, _ in logs]
        for run in reader.latest():
            # One that has yet to begin has no turn, and no question until the hooks have seen it.
            if run.id not in ids and run.status == "running" and run.question:
                new = store.started(run.id)
                logs[ids.index(new.replaces) if new.replaces in ids else len(ids) :] = [(new, [])]
        for started, events in logs:
            messages += write(started, _pieces(reader, started, events), request)
        return Json({"id": conversation, "messages": messages})

    @router.delete("/conversations/{conversation:path}", status_code=204)
    async def delete_conversation(caller: CallerOf, conversation: Id) -> None:
        """Cancel a conversation's runs, and delete it with them."""
        await run_sync(turns_of, caller, conversation)
        for run in await run_sync(lambda: store.runs(conversation=conversation, status="running")):
            await run_async(service.runs.cancel(run.id))
            with suppress(TimeoutError):  # the store then refuses, and says why
                await run_async(service.runs.until_idle(run.id, BUSY_SECONDS))
        await run_sync(store.delete_conversation, conversation)

    @router.get("/memories")
    def list_memories(caller: CallerOf, user: UserOf = None) -> Response:
        """List the facts that are remembered of the caller, each with its `id` and `text`."""
        return Json([fact._asdict() for fact in store.memories(_whose(caller, user))])

    @router.delete("/memories/{memory_id}", status_code=204)
    def forget(caller: CallerOf, memory_id: Id, user: UserOf = None) -> None:
        if not store.forget(_whose(caller, user), memory_id):
            raise HTTPError(404, f"There is no fact {memory_id!r}.")

    return router


def _whose(caller: Caller, user: str | None) -> str:
    if whose := (caller.staff and user) or caller.user:
        return whose
    raise HTTPError(400, "Facts belong to a user. Name one with ?user=.", "user")


def _log_of(store: Store, conversation: str, turn: StoredTurn) -> tuple[Started, list[Event]]:
    read = partial(store.turn_events, conversation, turn.run_id)
    try:
        # A run's second event holds all the turns before it, unless it is also its last.
        events = read(2) or read(1)
        return store.started(turn.run_id), events
    except RunNotFound:  # it was pruned
        question, *_, answer = turn.messages
        files = getattr(question, "files", ())
        started = Started(turn.run_id, {"input": text_of(question)}, files=files)
        return started, [Finished(text_of(answer))]


def _pieces(reader: Turns, started: Started, events: list[Event]) -> Iterator[Piece]:
    pieces = reader.pieces(started.run_id)
    for position, event in enumerate([started, *events], 1):
        yield from pieces.of(position, event)
    yield from pieces.end()
