"""One served agent: what the runs API and the chat API both need of it."""

import asyncio
from typing import Any

from gofer.core.events import Started
from gofer.runners.local import MAX_RUNS, LocalRunner
from gofer.runners.workers import Workers
from gofer.runtime.base import BaseAgent, first_event
from gofer.runtime.client import Runs
from gofer.runtime.hooks import Hooks
from gofer.server.callers import Caller


class Service:
    """`origin` is stored with each run. Given `workers`, the runs are handed to those."""

    def __init__(
        self,
        agent: BaseAgent,
        origin: dict[str, Any],
        max_runs: int = MAX_RUNS,
        workers: Workers | None = None,
    ) -> None:
        self.agent, self.origin = agent, origin
        self._local = None if workers else LocalRunner(agent, origin, max_runs)
        self._runs = workers.runs if workers else Runs(agent.store, runner=self._local)
        self._sweep: asyncio.Task[None] | None = None

    @property
    def runs(self) -> Runs:
        if (config := self.agent.config) is not self._runs.config:  # the agent has been changed
            self._runs.config, self._runs.hooks = config, Hooks(config.hooks)
        return self._runs

    def first_event(self, caller: Caller, inputs: str | dict[str, Any], **options: Any) -> Started:
        who = {"user": caller.user, "context": caller.context}
        return first_event(self.agent, inputs, origin=self.origin, **who, **options)

    async def open(self) -> None:
        """Begin to sweep, unless that is under way or the workers do it."""
        if self._local and not self._runs.closed and (not self._sweep or self._sweep.done()):
            self._sweep = asyncio.create_task(self._local.sweep.run())

    async def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        if self._local:
            await self._local.close()
        self._runs.closed = True
