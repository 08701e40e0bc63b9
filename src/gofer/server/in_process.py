"""The backend that needs no other process: each run is a task on the server's event loop."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import aclosing, suppress
from typing import Any, NamedTuple

from anyio.to_thread import run_sync

from gofer.core.calls import Decision
from gofer.core.errors import GoferError, RunBusy
from gofer.core.events import Started
from gofer.core.text import printable
from gofer.drivers.asynchronous import adrive
from gofer.runtime import control
from gofer.runtime.base import BaseAgent, open_session
from gofer.runtime.session import Session
from gofer.server.errors import HTTPError, stopping
from gofer.server.feed import Feed

GRACE_SECONDS = 8
"""How long a stopping server waits for the calls under way. Docker kills it after 10."""

log = logging.getLogger("gofer.server")


class Active(NamedTuple):
    session: Session
    task: asyncio.Task[None]


class LocalBackend:
    def __init__(self, agent: BaseAgent, feed: Feed, max_runs: int) -> None:
        self.agent, self.feed, self.max_runs = agent, feed, max_runs
        self._active: dict[str, Active] = {}
        self._closing = False

    async def start(self, started: Started) -> None:
        self._check_room()
        await self._launch(started)

    async def resume(self, run_id: str, decisions: Sequence[Decision]) -> None:
        if active := self._active.get(run_id):  # a client may see a pause just before the task ends
            await asyncio.wait([active.task], timeout=0.5)
        self._check_room()
        await self._launch(run_id, decisions=decisions)

    async def cancel(self, run_id: str) -> None:
        if active := self._active.get(run_id):
            active.task.cancel()
            await asyncio.wait([active.task])
            with suppress(RunBusy):  # a write that the task had begun may get in first, once
                await run_sync(control.cancel, self.agent.store, run_id)
                return
        await run_sync(lambda: control.cancel(self.agent.store, run_id, found_idle=not active))

    async def recover(self, run_id: str) -> None:
        await self._launch(run_id)

    async def close(self) -> None:
        self._closing = True
        if not (tasks := [active.task for active in self._active.values()]):
            return
        for active in self._active.values():
            active.session.stop()
        await asyncio.wait(tasks, timeout=GRACE_SECONDS)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    def _check_room(self) -> None:
        if len(self._active) >= self.max_runs:
            raise HTTPError(
                429,
                f"The server is at its limit of {self.max_runs} runs at once. "
                "Try again shortly, or raise --max-runs.",
            )

    async def _launch(self, run: Started | str, **options: Any) -> None:
        """Give a session a task that outlives the request, and wait for it to begin."""
        run_id = run.run_id if isinstance(run, Started) else run
        if self._closing:
            raise stopping()
        if run_id in self._active:
            raise RunBusy(f"Run {run_id} is running. Wait for it to end or pause.")
        session = open_session(self.agent, run, stream_tokens=True, **options)
        begun = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._run(session, begun))
        self._active[run_id] = Active(session, task)
        task.add_done_callback(lambda _: self._active.pop(run_id))
        await asyncio.wait([begun, task], return_when="FIRST_COMPLETED")
        if begun.done():
            return
        if task.cancelled():
            raise stopping() if self._closing else RunBusy(f"Run {run_id} is being cancelled.")
        task.result()

    async def _run(self, session: Session, begun: asyncio.Future[None]) -> None:
        async with aclosing(adrive(session.flow())) as events:
            if (first := await anext(events, None)) is None:  # the run was over already
                return
            begun.set_result(None)
            try:
                with self.feed.writing(session.writer.run_id, session.initial_event_count) as live:
                    live.add(first)
                    async for event in events:
                        live.add(event)
            except GoferError as error:
                log.warning("Run %s failed: %s", session.writer.run_id, printable(str(error)))
