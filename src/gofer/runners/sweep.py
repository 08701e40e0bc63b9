"""The sweep, which wakes the runs that are due and that nobody holds.

A run is due when a wait of its has ended, when it has been sent something, and all the while that
a server or a worker has it. So one query finds timers, lost wake-ups and the runs of the dead.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from gofer.core.errors import GoferError, StoreError
from gofer.core.text import printable
from gofer.runtime.base import BaseAgent, source_of
from gofer.store.store import RunInfo

EVERY_SECONDS = 0.5
MOST_AT_ONCE = 256
RETRY_SECONDS = 5

_LEFT = (
    "Run %s is due, and is left to the agent with no name that began it. If that is this one, "
    "resume the run, and give the agent a name."
)

log = logging.getLogger("gofer.sweep")


class Sweep:
    """`origin` describes this server or worker as it would a run that it began."""

    def __init__(
        self,
        agent: BaseAgent,
        origin: dict[str, Any],
        wake: Callable[[RunInfo, float], Awaitable[object]],
        room: Callable[[], int] = lambda: MOST_AT_ONCE,
    ) -> None:
        self.agent, self.origin, self.wake, self.room = agent, origin, wake, room
        self._passed_over: dict[tuple[str, float], float] = {}
        """Until when, for each run and the time at which it fell due."""

    async def run(self) -> None:
        while True:
            try:
                found = await asyncio.to_thread(self._find, min(self.room(), MOST_AT_ONCE))
            except StoreError:
                # Every lease may have run out meanwhile. Let their holders renew them first.
                await self._wait_for_store()
                continue
            await asyncio.gather(*(self._wake(*each) for each in found))
            await asyncio.sleep(EVERY_SECONDS if len(found) < MOST_AT_ONCE else 0)

    async def _wait_for_store(self) -> None:
        while True:
            await asyncio.sleep(EVERY_SECONDS)
            with suppress(StoreError):
                await asyncio.to_thread(self.agent.store.runs, limit=1)
                return await asyncio.sleep(self.agent.store.lease_seconds / 2)

    def _find(self, most: int) -> list[tuple[RunInfo, float]]:
        store, now, found = self.agent.store, time.monotonic(), []
        before, self._passed_over = self._passed_over, {}
        for due in store.due(self.agent.name) if most > 0 else ():
            if (until := before.get(due, 0)) <= now:
                try:
                    if is_agents_run(self.agent, self.origin, info := store.run(due[0])):
                        found.append((info, due[1]))
                    else:
                        until = math.inf
                        if info.agent == "agent" and "temporal" not in info.origin:
                            log.warning(_LEFT, info.id)
                except StoreError:  # it is deleted or damaged, which must not hold up the others
                    until = now + RETRY_SECONDS
            self._passed_over[due] = until
            if len(found) == most:
                break
        return found

    async def _wake(self, info: RunInfo, wake_at: float) -> None:
        try:
            await self.wake(info, wake_at)
        except GoferError as error:
            self._passed_over[info.id, wake_at] = time.monotonic() + RETRY_SECONDS
            log.warning("Run %s was not resumed: %s", info.id, printable(str(error)))


def is_agents_run(agent: BaseAgent, origin: dict[str, Any], info: RunInfo) -> bool:
    """Say whether a process with this agent and origin should take a run up unasked."""
    if (queue := info.origin.get("temporal", {}).get("task_queue")) is not None:
        return bool(queue == origin.get("temporal", {}).get("task_queue"))
    if info.agent != agent.name or agent.name != "agent":
        return info.agent == agent.name
    # Unrelated agents share the default name, and the command's default store.
    if "options" in info.origin:
        return _identity(info.origin) == _identity(origin)
    started, source = agent.store.started(info.id), source_of(agent)
    if started.source not in ("", source):  # runs of older formats have none
        return started.fingerprint == agent.config.fingerprint != 0
    if callable(agent.tools):
        return bool(started.source) or not agent.store.is_blocking
    # One function may make several agents, and two programs may each have a `main.py:agent`.
    # A new release may have added tools or, of a server, taken some away.
    fewer, more = set(started.tools), set(agent.config.tools)
    if "server" in info.origin and info.origin["server"] == origin.get("server"):
        fewer, more = sorted((fewer, more), key=len)
    is_one_agent = started.source and not source.endswith("()")
    return fewer <= more if fewer or is_one_agent else not more


def _identity(origin: dict[str, Any]) -> list[object]:
    """The same agent is the same, whatever its port or limits."""
    options = origin.get("options", {})
    parts = [options.get(name) for name in ("agent", "model", "tools", "instructions")]
    return parts if options.get("agent") else [origin.get("folder"), *parts]
