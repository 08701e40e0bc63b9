"""Handing runs to the workers. What a run says and does is read from the store.

A change to a run is made in this order: claim the run, wake the workers, write, release. A
worker must wait for the release, so no crash leaves a stored run that nobody was told of.
"""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, Unpack

from gofer.core.calls import Decision
from gofer.core.context import Context
from gofer.core.errors import Blocked, GoferError, RunBusy, RunNotFound, UsageError
from gofer.core.events import Decided, Event, Resumed, Started
from gofer.core.run import Run
from gofer.drivers.asynchronous import adrive, run_async
from gofer.drivers.blocking import drive, run_sync
from gofer.drivers.jobs import Flow, Job, call, sleep
from gofer.runtime import control
from gofer.runtime.admission import apply_question_hooks
from gofer.runtime.base import StoreLike
from gofer.runtime.control import check_decisions
from gofer.runtime.hooks import Hooks
from gofer.runtime.inputs import (
    RunOptions,
    check_question,
    check_same_question,
    load_context,
    new_run,
)
from gofer.runtime.result import Result
from gofer.store.open import open_store
from gofer.store.store import Store

T = TypeVar("T")

TASK_QUEUE = "gofer"
CANCEL_SECONDS = 30
FIRST_POLL, SLOWEST_POLL = 0.05, 1.0


class Workers:
    """The `gofer worker` processes on one task queue, and the PostgreSQL store that they share.

    `address` is Temporal's `HOST:PORT`. TLS and the API key come from its usual variables.
    Give the agent's `hooks` too, so that `on_question` runs before a question is stored.
    """

    def __init__(
        self,
        address: str,
        store: StoreLike,
        *,
        task_queue: str = TASK_QUEUE,
        namespace: str | None = None,
        hooks: Iterable[object] = (),
    ) -> None:
        if not re.fullmatch(r"([\w.-]+|\[[\w:.]+\]):\d{1,5}", address):
            raise UsageError("Give Temporal's address as HOST:PORT, such as localhost:7233.")
        self.store, self.task_queue, self.hooks = _shared(store), task_queue, Hooks(hooks)
        from gofer.backends.temporal import Temporal

        self.temporal = Temporal(address, namespace)

    def submit(self, question: str, **options: Unpack[RunOptions]) -> str:
        """Hand a question over, and return its run's id. The same id twice makes one run."""
        started = new_run(check_question(question), **options)
        self.start(started, data_type=type(options.get("context")))
        return started.run_id

    def follow(self, run_id: str) -> Generator[Event, None, object]:
        """Yield a run's stored events, from the first, until it ends or pauses."""
        return drive(self._following(run_id))

    def result(self, run_id: str, timeout: float | None = None) -> Result[Any]:
        """Wait for a run to end or pause. A failure is raised, and so is `TimeoutError`."""
        return run_sync(self._result(run_id, timeout))

    def resume(self, run_id: str, *decisions: Decision) -> None:
        """Set a run going again after a pause, a failure or a limit. Do not wait for it."""
        self.resume_with(run_id, decisions, {})

    def cancel(self, run_id: str) -> None:
        """End a run for good. A call under way is abandoned, and may still take effect."""
        try:
            control.cancel(self.store, run_id)
        except RunBusy:
            self.temporal.interrupt(run_id)
            retry_while_busy(lambda: control.cancel(self.store, run_id), CANCEL_SECONDS)

    async def asubmit(self, question: str, **options: Unpack[RunOptions]) -> str:
        return await asyncio.to_thread(self.submit, question, **options)

    def afollow(self, run_id: str) -> AsyncGenerator[Event, None]:
        return adrive(self._following(run_id))

    async def aresult(self, run_id: str, timeout: float | None = None) -> Result[Any]:
        return await run_async(self._result(run_id, timeout))

    async def aresume(self, run_id: str, *decisions: Decision) -> None:
        await asyncio.to_thread(self.resume, run_id, *decisions)

    async def acancel(self, run_id: str) -> None:
        await asyncio.to_thread(self.cancel, run_id)

    # The rest is for gofer's own command and server. It may change in any release.

    def start(
        self, started: Started, limits: dict[str, float] | None = None, data_type: Any = None
    ) -> None:
        """Store a run and hand it over. `limits` take the place of the agent's own."""
        run_id = started.run_id
        data = load_context(started.context, data_type)
        context = Context(data, started.user, run_id, started.conversation)
        try:
            started = run_sync(apply_question_hooks(started, self.hooks, context))
        except Blocked as blocked:
            raise UsageError(f"A hook blocked the question, so no run began. {blocked}") from None
        route = {
            "address": self.temporal.address,
            "namespace": self.temporal.namespace,
            "task_queue": self.task_queue,
            "limits": limits or {},
        }
        started = replace(started, origin={**started.origin, "temporal": route})

        def create() -> None:
            try:
                self.store.run(run_id)
            except RunNotFound:
                if not control.enqueue(self.store, started, lambda: self._wake(started, {})):
                    create()
            else:
                run = Run.of(self.store.events(run_id))
                check_same_question(started, run.started)
                if run.status == "running":
                    self._wake(run.started, {})

        retry_while_busy(create, self.store.lease_seconds)

    def resume_with(
        self, run_id: str, decisions: Sequence[Decision], limits: dict[str, float]
    ) -> None:
        def resumed(run: Run) -> list[Event]:
            check_decisions(run, decisions)
            if run.is_final:
                return []
            self._wake(run.started, limits)
            return [*map(Decided, decisions), Resumed()]

        def resume() -> None:
            run = Run.of(self.store.events(run_id))
            if run.status == "running":  # a worker may hold it, and there is nothing to write
                resumed(run)
            else:
                control.amend(self.store, run_id, resumed)

        retry_while_busy(resume, self.store.lease_seconds)

    def _following(self, run_id: str) -> Generator[list[Job] | Event, Any, None]:
        position, pause = 0, FIRST_POLL
        while True:
            info = yield from call(self.store.run, run_id)  # first, or the end could be missed
            # A queued question has yet to pass the worker's hooks, which may redact it.
            is_waiting = info.queued and info.status == "running"
            events = [] if is_waiting else (yield from call(self.store.events, run_id, position))
            for event in events:  # noqa: UP028 (a driver sends values, which a list cannot take)
                yield event
            if info.status != "running":
                return
            position += len(events)
            pause = FIRST_POLL if events else min(pause * 1.5, SLOWEST_POLL)
            yield from sleep(pause)

    def wait_until_idle(self, run_id: str, timeout: float | None = None) -> Flow[Run]:
        """Wait until a run is not running."""
        began, pause = time.monotonic(), FIRST_POLL
        while True:
            if (yield from call(self.store.run, run_id)).status != "running":
                run = Run.of((yield from call(self.store.events, run_id)))
                if run.status != "running":
                    return run
            left = SLOWEST_POLL if timeout is None else began + timeout - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"Run {run_id} is still running after {timeout:g} seconds.")
            yield from sleep(pause := min(pause * 1.5, SLOWEST_POLL, left))

    def _result(self, run_id: str, timeout: float | None) -> Flow[Result[Any]]:
        run = yield from self.wait_until_idle(run_id, timeout)
        if run.status == "failed":
            error = GoferError(run.error)
            error.run_id = run_id
            raise error
        return Result.of(run)

    def _wake(self, started: Started, limits: dict[str, float]) -> None:
        queue = started.origin.get("temporal", {}).get("task_queue", self.task_queue)
        self.temporal.wake(started.run_id, queue, limits)


def retry_while_busy(attempt: Callable[[], T], seconds: float) -> T:
    """Try again while a run is held, since its holder may be releasing it, or dead."""
    give_up = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except RunBusy:
            if time.monotonic() >= give_up:
                raise
        time.sleep(0.1)


def _shared(location: StoreLike) -> Store:
    # A path is refused unopened, since opening it would make the file.
    store = open_store(location) if "://" in str(location) or isinstance(location, Store) else None
    if not (store and store.is_shared):
        raise UsageError(
            "Workers need a store that many machines can share, which a SQLite file is not. "
            "Give the store as postgresql://USER:PASSWORD@HOST/DATABASE."
        )
    return store
