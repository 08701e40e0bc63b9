"""The routes that start runs and act on them. None waits for a run to end."""

import json
from collections.abc import Sequence
from contextlib import suppress
from email.message import Message

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response

from gofer.core.calls import Decision, Pending
from gofer.core.errors import Conflict
from gofer.core.messages import File
from gofer.drivers.asynchronous import run_async
from gofer.reading.text import decode
from gofer.runtime.decisions import choose_pending, choose_question
from gofer.server.callers import Caller, CallerOf
from gofer.server.errors import HTTPError
from gofer.server.runs import run_detail
from gofer.server.schemas import Answer, Approval, Denial, NewRun, Resumption, RunDetail, Text
from gofer.server.service import Service

CANCEL_SECONDS = 2
"""How long a cancel's response waits to show its effect. A sync call may take longer."""


def write_routes(service: Service) -> APIRouter:
    router, store = APIRouter(prefix="/runs", tags=["runs"]), service.agent.store

    async def respond(caller: Caller, run_id: str, status_code: int = 200) -> Response:
        if store.is_blocking:
            return await run_sync(run_detail, store, run_id, caller, status_code)
        return run_detail(store, run_id, caller, status_code)  # now, as memory soon forgets a run

    async def waiting(run_id: str, call: str | None, approving: bool = False) -> list[Pending]:
        info, run = await run_sync(lambda: (store.run(run_id), store.load(run_id)))
        chosen = choose_pending(run, call, approving)
        if info.queued:
            for pending in chosen:
                if await run_sync(store.checksums, run_id, f"decision:{pending.id}"):
                    raise Conflict(f"Call {pending.id} has been decided, and waits no longer.")
        return chosen

    async def resume_with(caller: Caller, run_id: str, decisions: Sequence[Decision]) -> Response:
        if decisions and not (caller.staff and caller.decides):
            run = await run_sync(store.load, run_id)
            pending = {c.pending.id: c.pending for _, c in run.all_open_calls() if c.pending}
            for decision in decisions:
                caller.check(decision, pending.get(decision.call))
        await run_async(service.runs.resume(run_id, decisions))
        return await respond(caller, run_id)

    @router.post("", status_code=201, response_model=RunDetail)
    async def start_run(caller: CallerOf, new: NewRun) -> Response:
        """Start a run. If `run_id` names one of the same question, return that one with 200."""
        if not (new.input.strip() or new.files):
            raise HTTPError(400, "input is empty. Give the question as text.", "input")
        started = service.first_event(
            caller,
            new.input,
            run_id=new.run_id,
            conversation=new.conversation,
            replaces=new.replaces,
            files=[File(file.data, file.media_type, file.name) for file in new.files],
        )
        is_new = await run_async(service.runs.submit(started, is_new=new.run_id is None))
        return await respond(caller, started.run_id, 201 if is_new else 200)

    @router.post("/{run_id:path}/messages", response_model=RunDetail)
    async def send(caller: CallerOf, run_id: str, body: Text) -> Response:
        """Give a run a text, which its model reads at its next step. 409 if it never will."""
        await run_async(service.runs.send(run_id, body.input, body.id))
        return await respond(caller, run_id)

    @router.post("/{run_id:path}/answer", response_model=RunDetail)
    async def answer(caller: CallerOf, run_id: str, body: Answer) -> Response:
        """Answer a question that the run has asked. Its own user may always do so."""
        call = body.call or choose_question(await run_sync(store.load, run_id)).id
        await run_async(service.runs.send(run_id, Decision(call, "answer", result=body.answer)))
        return await respond(caller, run_id)

    @router.post("/{run_id:path}/approve", response_model=RunDetail)
    async def approve(caller: CallerOf, run_id: str, body: Approval | None = None) -> Response:
        """Let pending calls run, and resume."""
        body = body or Approval()
        calls = await waiting(run_id, body.call, approving=True)
        if body.args is not None and len(calls) > 1:
            raise HTTPError(400, "Several calls wait. Name the call that args is for.", "call")
        return await resume_with(caller, run_id, [call.approve(body.args) for call in calls])

    @router.post("/{run_id:path}/deny", response_model=RunDetail)
    async def deny(caller: CallerOf, run_id: str, body: Denial | None = None) -> Response:
        """Skip pending calls, tell the model so, and resume."""
        body = body or Denial()
        calls = await waiting(run_id, body.call)
        return await resume_with(caller, run_id, [call.deny(body.reason) for call in calls])

    @router.post("/{run_id:path}/resume", response_model=RunDetail)
    async def resume(caller: CallerOf, run_id: str, body: Resumption | None = None) -> Response:
        """Resume after a failure, a crash, a raised limit or, with decisions, a pause."""
        info, decisions = await run_sync(store.run, run_id), body.decisions if body else []
        if info.is_final:
            raise HTTPError(409, f"Run {run_id} is over. Start a new one.")
        is_live = info.expects_lease and not info.interrupted
        if is_live and not (decisions or "temporal" in info.origin):
            raise HTTPError(409, f"Run {run_id} is running. Wait for it to end or pause.")
        return await resume_with(caller, run_id, decisions)

    @router.post("/{run_id:path}/cancel", response_model=RunDetail)
    async def cancel(caller: CallerOf, run_id: str) -> Response:
        """End a run for good. A call under way is abandoned, and may still take effect."""
        await run_async(service.runs.cancel(run_id))
        with suppress(TimeoutError):
            await run_async(service.runs.until_idle(run_id, CANCEL_SECONDS))
        return await respond(caller, run_id)

    return router


def reply_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["runs"])

    @router.post("/replies/{token}")
    async def reply(token: str, request: Request) -> dict[str, str]:
        """Give a call its result: the body, as JSON or text. It may come early, or twice."""
        await run_sync(service.runs.call_of, token)  # before a stranger's body is read
        header = Message()
        header["content-type"] = request.headers.get("content-type", "")
        body, charset = await request.body(), header.get_content_charset("utf-8")
        result = decode(body, "the body", encoding=charset).text.removeprefix("\ufeff")
        if "json" in header.get_content_subtype():
            try:
                result = json.loads(result or "null")
            except (RecursionError, ValueError):
                raise HTTPError(400, "The body is not the JSON that its type says.") from None
        await run_async(service.runs.reply(token, result))
        return {"status": "ok"}

    return router
