"""The routes that read runs. FastAPI runs each plain one on a thread."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal

from anyio.to_thread import run_sync
from fastapi import APIRouter, Header, Query, Response

from gofer.core.errors import StoreError
from gofer.core.events import UNEXPLAINED, Reason, Replied, Requested, Retried, Status, Stopped
from gofer.core.packing import pack
from gofer.core.request_diff import NOT_KEPT
from gofer.core.run import Run
from gofer.drivers.asynchronous import adrive
from gofer.runtime.base import BaseAgent
from gofer.runtime.client import Entry, Runs
from gofer.runtime.result import Result
from gofer.server.callers import Caller, CallerOf
from gofer.server.errors import HTTPError
from gofer.server.responses import EventStream, Json, sse
from gofer.server.schemas import DeliveredFile, ModelRequest, RunDetail, RunSummary
from gofer.store.store import RunInfo, Store

SLICE = 200
"""How many events are encoded before other requests get a turn."""


def read_routes(client: Runs, agent: BaseAgent | None) -> APIRouter:
    """These need only a store."""
    router, store = APIRouter(prefix="/runs", tags=["runs"]), client.store

    @router.get("", response_model=list[RunSummary])
    def list_runs(
        caller: CallerOf,
        user: Annotated[str | None, Query(description="For staff")] = None,
        status: Status | Literal["interrupted"] | None = None,
        search: Annotated[str, Query(max_length=1000)] = "",
        tool_failed: bool = False,
        conversation: str | None = None,
        before: Annotated[str | None, Query(description="The last id of the page before")] = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    ) -> Response:
        """List runs, newest first. `search` looks in questions, answers, tools and errors."""
        if not caller.staff:
            user = caller.user
            if before is not None and not caller.sees(store.run(before)):
                raise HTTPError(404, f"There is no run {before!r}.")
        runs: list[RunInfo] = []
        while len(runs) < limit:
            page = store.runs(
                status=status, search=search, tool_failed=tool_failed, conversation=conversation,
                user=user, before=before, limit=limit,
            )  # fmt: skip
            runs += filter(caller.sees, page)
            if len(page) < limit:
                break
            before = page[-1].id
        return Json([RunSummary.of(run) for run in runs[:limit]])

    @router.get("/{run_id:path}/events", response_class=EventStream)
    async def follow_run(
        caller: CallerOf, run_id: str, last_event_id: Annotated[int, Header(ge=-1)] = -1
    ) -> Response:
        """Send the run's events until it ends or pauses, or 204 if there are none to wait for.

        An event's id is its position in the log. `Token` and `Reset` are not stored, and have
        no id.
        """
        running, missed = await run_sync(client.read, run_id, last_event_id + 1)
        if not (running or missed):
            return Response(status_code=204)

        async def texts() -> AsyncIterator[str]:
            for start in range(0, len(missed), SLICE):
                yield await run_sync(_written, caller, missed[start : start + SLICE])
            try:
                async for batch in adrive(client.follow(run_id, last_event_id + 1 + len(missed))):
                    yield _written(caller, batch)
            except StoreError:  # the client comes back, and is then told with a status
                return

        return EventStream(texts())

    @router.get("/{run_id:path}/requests/{position:int}", response_model=ModelRequest)
    def read_request(run_id: str, position: int) -> Response:
        """Rebuild the whole request that followed the `Requested` or `Retried` of this id."""
        log = store.events(run_id)
        events = log[: position + 1]
        if position >= len(events) or not isinstance(last := events[-1], Requested | Retried):
            raise HTTPError(404, f"Run {run_id} has no request at position {position}.")
        asked = [e for e in events if isinstance(e, Requested) and e.scope == last.scope][-1]
        sent = Run.of(events).at(last.scope).last_request
        model, options = asked.model, sent.options
        if isinstance(last, Retried) and last.options is not None:
            model, options = last.fallback, last.options
        later = (e for e in log[position + 1 :] if e.scope == last.scope)
        end = next((e for e in later if isinstance(e, Requested | Retried | Replied)), None)
        left_out = list(end.left_out) if isinstance(end, Replied) else None
        options = {name: options[name] for name in options if name not in (left_out or ())}
        not_kept = [name for name in options if options[name] == NOT_KEPT]
        options = {name: options[name] for name in options if name not in not_kept}
        messages, tools = pack(sent.messages), pack(list(sent.tools))
        choice = "auto" if "tool_choice" in (left_out or ()) else asked.tool_choice
        return Json(ModelRequest(model, messages, tools, choice, options, not_kept, left_out))

    @router.get("/{run_id:path}/files/{digest}", response_class=Response)
    def read_file(caller: CallerOf, run_id: str, digest: str) -> Response:
        """Read a file that an event of the run names. It is never served as a page or a script."""
        for event in (caller.shown(event) for event in store.events(run_id)):
            for holder in (event, *getattr(event, "messages", ())):
                for file in getattr(holder, "files", ()):
                    if file.digest == digest:
                        return Response(file.data, media_type="application/octet-stream")
        raise HTTPError(404, f"Run {run_id} has no such file.")

    @router.get("/{run_id:path}", response_model=RunDetail | RunSummary)
    def read_run(caller: CallerOf, run_id: str, brief: bool = False) -> Response:
        """Read a run, with its answer and files, its error or the calls that wait for a decision.

        `brief` leaves those out and cuts the question, and so reads none of the run's events.
        """
        if brief:
            return Json(RunSummary.of(store.run(run_id)))
        return run_detail(store, run_id, caller, agent=agent)

    return router


def run_detail(
    store: Store,
    run_id: str,
    caller: Caller,
    status_code: int = 200,
    agent: BaseAgent | None = None,
) -> Response:
    """Answer with a run as it now stands. It blocks."""
    detail = RunDetail(**vars(RunSummary.of(store.run(run_id))))
    if detail.status != "running":
        run = store.load(run_id)
        pending = caller.waiting(run.pending)
        result = replace(Result.of(run), pending=pending).to_dict()
        names = "status", "reason", "pending", "output", "error", "files"
        shared = {name: result[name] for name in names}
        detail = replace(detail, question=run.started.question, limit=_limit(run, agent), **shared)
        detail.answered_by = None if run.agent == run.started.agent else run.agent
        detail.refused_step = _refused_step(run) if run.status == "failed" else None
        detail.attachments = tuple(
            DeliveredFile(f.name, f.media_type, len(f.data), f.digest) for f in run.started.files
        )
    if detail.error and not caller.staff:
        detail.error = UNEXPLAINED
    return Json(detail, status_code)


def _limit(run: Run, agent: BaseAgent | None) -> Reason | None:
    """Name the limit at which a run would stop at once, if it were resumed."""
    if not (run.reason or "").startswith("max_"):
        return None
    if agent is None or agent.name != run.started.agent:
        return run.reason
    step = run.next([agent.config.limits], run.updated_at)
    return step.reason if isinstance(step, Stopped) else None


def _refused_step(run: Run) -> str | None:
    for call in run.current_calls if run.started.is_workflow else ():
        if call.ended and call.ended.failed and (call.decision or not call.started):
            return call.planned.tool
        child = run.children.get(call.number)
        if child and not call.ended and (step := _refused_step(child)):
            return step
    return None


def _written(caller: Caller, batch: Sequence[Entry]) -> str:
    return "".join(
        sse(event.to_dict(), entry.position if entry.stored else None)
        for entry in batch
        if (event := caller.shown(entry.event))
    )
