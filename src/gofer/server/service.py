"""One served agent: what the runs API and the chat API both need of it."""

import asyncio
import math
from typing import Any

from gofer.core.errors import StoreError, UsageError
from gofer.core.events import Started
from gofer.runners.local import MAX_RUNS, LocalRunner, log
from gofer.runners.workers import Workers
from gofer.runtime.base import BaseAgent, first_event
from gofer.runtime.client import Runs
from gofer.runtime.hooks import Hooks
from gofer.server.callers import Caller

EXPIRE_SECONDS = 600


class Service:
    """`origin` is stored with each run. Given `workers`, the runs are handed to those."""

    def __init__(
        self,
        agent: BaseAgent,
        origin: dict[str, Any],
        max_runs: int = MAX_RUNS,
        workers: Workers | None = None,
        retain: float | None = None,
    ) -> None:
        if not (retain is None or (type(retain) in (int, float) and 0 < retain < math.inf)):
            raise UsageError(f"retain is {retain!r:.50}. Give a number of seconds above 0.")
        self.agent, self.origin, self.retain = agent, origin, retain
        self._local = None if workers else LocalRunner(agent, origin, max_runs)
        self._runs = workers.runs if workers else Runs(agent.store, runner=self._local)
        self._sweep: asyncio.Task[None] | None = None
        self._expiry: asyncio.Task[None] | None = None

    @property
    def runs(self) -> Runs:
        if (config := self.agent.config) is not self._runs.config:  # the agent has been changed
            self._runs.config, self._runs.hooks = config, Hooks(config.hooks)
        return self._runs

    def first_event(self, caller: Caller, inputs: str | dict[str, Any], **options: Any) -> Started:
        who = {"user": caller.user, "context": caller.context}
        return first_event(self.agent, inputs, origin=self.origin, **who, **options)

    async def open(self) -> None:
        """Begin to sweep and to expire, unless that is under way. Workers sweep for themselves."""
        if self._local and not self._runs.closed and (not self._sweep or self._sweep.done()):
            self._sweep = asyncio.create_task(self._local.sweep.run())
        if self.retain and not self._runs.closed and (not self._expiry or self._expiry.done()):
            self._expiry = asyncio.create_task(self._expire(self.retain))

    async def _expire(self, retain: float) -> None:
        while True:
            try:
                await asyncio.to_thread(self.agent.store.expire, retain)
            except StoreError as error:
                log.warning("Old runs and conversations were not deleted: %s", error)
            await asyncio.sleep(min(retain / 4, EXPIRE_SECONDS))

    async def close(self) -> None:
        for task in filter(None, (self._sweep, self._expiry)):
            task.cancel()
        if self._local:
            await self._local.close()
        self._runs.closed = True
