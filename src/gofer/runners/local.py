"""The runner that needs no other process: each session is a task on this one's event loop."""

import asyncio
import logging
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from gofer.core.errors import GoferError, RunBusy, StoreError, UsageError
from gofer.core.events import Event, Started
from gofer.core.text import printable
from gofer.drivers.asynchronous import adrive
from gofer.drivers.jobs import Flow, Job, call, wait
from gofer.runners.sweep import Sweep, is_agents_run
from gofer.runtime.base import BaseAgent, open_session
from gofer.runtime.client import Entry, Following, Runs
from gofer.runtime.session import Session
from gofer.store.store import RunInfo

MAX_RUNS = 256
GRACE_SECONDS = 8
"""How long a stopping server waits for the calls under way. Docker kills it after 10."""
QUIET_SECONDS = 15
MOMENT_SECONDS = 0.5

log = logging.getLogger("gofer.server")


class Full(GoferError):
    """No more runs can begin just now."""


class Stopping(GoferError, ConnectionError):
    def __init__(self) -> None:
        super().__init__("The server is stopping. Its runs go on under the next, or another.")


class _Live:
    """One session, and what it has written. Its followers share the list, so a slow one is free."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.entries: list[Entry] = []
        self.begun = asyncio.get_running_loop().create_future()
        self.error: StoreError | None = None
        """Why the session ended, if that could not be stored."""
        self._news = asyncio.Event()
        self.task = asyncio.create_task(self._run())
        self.task.add_done_callback(lambda _: self._news.set())

    async def _run(self) -> None:
        try:
            async with aclosing(adrive(self.session.flow())) as events:
                async for event in events:
                    self._add(event)
        except GoferError as error:
            if not self.entries:
                raise
            self.error = error if isinstance(error, StoreError) else None
            log.warning("Run %s failed: %s", error.run_id, printable(str(error)))

    def _add(self, event: Event) -> None:
        if not self.entries:
            self.begun.set_result(None)
        self.entries.append(Entry(self.end, event))
        self._news.set()
        self._news.clear()

    @property
    def end(self) -> int:
        """The position of the next event to be stored."""
        if not self.entries:
            return len(self.session.writer.log.events)
        return self.entries[-1].position + self.entries[-1].stored

    def follow(self, position: int) -> Following:
        seen = 0
        while not (self.task.done() and seen == len(self.entries)):
            if seen == len(self.entries):
                yield from wait(Job(arun=partial(self._more_than, seen), needs_task=False))
            new, seen = self.entries[seen:], len(self.entries)
            yield tuple(entry for entry in new if entry.position >= position)
        if self.error and not isinstance(self.error, RunBusy):
            raise self.error
        return max(position, self.end)

    async def _more_than(self, seen: int) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(QUIET_SECONDS):
                if seen == len(self.entries):
                    await self._news.wait()


class LocalRunner:
    def __init__(self, agent: BaseAgent, origin: dict[str, Any], max_runs: int = MAX_RUNS) -> None:
        if max_runs < 1:
            raise UsageError(f"The limit on runs at once is {max_runs}. Give a number from 1 up.")
        self.agent, self.max_runs = agent, max_runs
        self.sweep = Sweep(agent, origin, lambda info, _: self._wake(info), self._room)
        self._live: dict[str, _Live] = {}
        self._closing = False

    def start(self, runs: Runs, started: Started) -> Flow[None]:
        if not self._room() and not self._closing:
            raise Full(
                f"The server is at its limit of {self.max_runs} runs at once. "
                "Try again shortly, or raise --max-runs."
            )
        yield from call(self._launch, started)

    def wake(self, info: RunInfo) -> Flow[None]:
        yield from call(self._wake, info)

    def is_own(self, info: RunInfo) -> bool:
        return is_agents_run(self.agent, self.sweep.origin, info)

    def live(self, run_id: str, position: int) -> Following | None:
        live = self._live.get(run_id)
        if live and live.entries and not live.task.done() and position >= live.entries[0].position:
            return live.follow(position)
        return None

    async def close(self) -> None:
        """Finish the calls under way, and leave each run for a sweep."""
        self._closing = True
        if not (tasks := [live.task for live in self._live.values()]):
            return
        for live in self._live.values():
            live.session.stop()
        await asyncio.wait(tasks, timeout=GRACE_SECONDS)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    def _room(self) -> int:
        return 0 if self._closing else max(self.max_runs - len(self._live), 0)

    async def _wake(self, info: RunInfo) -> None:
        """Where this does nothing, the run has a session already, or stays due for the sweep."""
        if info.status != "running" and (live := self._live.get(info.id)):
            # A pause is seen just before its task ends.
            await asyncio.wait([live.task], timeout=MOMENT_SECONDS)
        if self._room():
            with suppress(RunBusy):  # the wait is short, or a slow hook would hold up the sweep
                await self._launch(info.id, MOMENT_SECONDS)

    async def _launch(self, run: Started | str, timeout: float | None = None) -> None:
        """Give a session a task that outlives the request, and wait for it to begin."""
        run_id = run.run_id if isinstance(run, Started) else run
        if self._closing:
            raise Stopping
        if run_id in self._live:
            raise RunBusy(f"Run {run_id} is running. Wait for it to end or pause.")
        session = open_session(self.agent, run, stream_tokens=True, unattended=True)
        live = self._live[run_id] = _Live(session)
        live.task.add_done_callback(lambda _: self._live.pop(run_id))
        await asyncio.wait([live.begun, live.task], timeout=timeout, return_when="FIRST_COMPLETED")
        if live.task.done() and not live.begun.done():
            if live.task.cancelled():
                raise Stopping
            live.task.result()
