"""Handing runs to the workers. What a run says and does is read from the store."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, Generator, Iterable
from dataclasses import replace
from typing import Any, Unpack

from gofer.core.calls import Decision
from gofer.core.errors import GoferError, UsageError
from gofer.core.events import Event
from gofer.drivers.asynchronous import adrive, run_async
from gofer.drivers.blocking import drive, run_sync
from gofer.drivers.jobs import Flow
from gofer.pipes.streams import relay
from gofer.runtime.base import StoreLike
from gofer.runtime.client import Runs
from gofer.runtime.hooks import Hooks
from gofer.runtime.inputs import RunOptions, check_question, new_run
from gofer.runtime.messaging import Messaging
from gofer.runtime.result import Result
from gofer.store.open import open_store
from gofer.store.store import Store

TASK_QUEUE = "gofer"


class Workers(Messaging):
    """The `gofer worker` processes on one task queue, and the PostgreSQL store that they share.

    `address` is Temporal's `HOST:PORT`. TLS and the API key come from its usual variables.
    The workers apply their agent's hooks. Given here too, `on_question` runs before the store
    sees a question or a text at all.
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
        self.store, self.task_queue = _shared(store), task_queue
        from gofer.runners.temporal.connection import Temporal

        self.temporal = Temporal(address, namespace, task_queue)
        self.runs = Runs(self.store, runner=self.temporal, hooks=Hooks(hooks))
        """For gofer's own command and server. It may change in any release."""

    def submit(self, question: str, **options: Unpack[RunOptions]) -> str:
        """Hand a question over, and return its run's id. The same id twice makes one run."""
        return run_sync(self._submit(question, options))

    def follow(self, run_id: str) -> Generator[Event, None, object]:
        """Yield a run's stored events, from the first, until it ends or pauses."""
        return drive(self._following(run_id))

    def result(self, run_id: str, timeout: float | None = None) -> Result[Any]:
        """Wait for a run to end or pause. A failure is raised, and so is `TimeoutError`."""
        return run_sync(self._result(run_id, timeout))

    def resume(self, run_id: str, *decisions: Decision) -> None:
        """Set a run going again after a pause, a failure or a limit. Do not wait for it."""
        run_sync(self.runs.resume(run_id, decisions))

    async def asubmit(self, question: str, **options: Unpack[RunOptions]) -> str:
        return await run_async(self._submit(question, options))

    def afollow(self, run_id: str) -> AsyncGenerator[Event, None]:
        return adrive(self._following(run_id))

    async def aresult(self, run_id: str, timeout: float | None = None) -> Result[Any]:
        return await run_async(self._result(run_id, timeout))

    async def aresume(self, run_id: str, *decisions: Decision) -> None:
        await run_async(self.runs.resume(run_id, decisions))

    def _runs(self) -> Runs:
        return self.runs

    def _submit(self, question: str, options: RunOptions) -> Flow[str]:
        started = new_run(check_question(question, options.get("files")), **options)
        yield from replace(self.runs, data_type=type(options.get("context"))).submit(started)
        return started.run_id

    def _following(self, run_id: str) -> Generator[Any, Any, int]:
        return relay(self.runs.follow(run_id), lambda batch: (entry.event for entry in batch))

    def _result(self, run_id: str, timeout: float | None) -> Flow[Result[Any]]:
        run = yield from self.runs.until_idle(run_id, timeout)
        if run.status == "failed":
            error = GoferError(run.error)
            error.run_id = run_id
            raise error
        return Result.of(run)


def _shared(location: StoreLike) -> Store:
    # A path is refused unopened, since opening it would make the file.
    store = open_store(location) if "://" in str(location) or isinstance(location, Store) else None
    if not (store and store.is_shared):
        raise UsageError(
            "Workers need a store that many machines can share, which a SQLite file is not. "
            "Give the store as postgresql://USER:PASSWORD@HOST/DATABASE."
        )
    return store
