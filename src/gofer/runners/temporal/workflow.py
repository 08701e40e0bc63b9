"""What Temporal knows of a run: its id, and that a worker should look at it.

The store alone says whether there is work to do, so a needless wake-up is harmless. A workflow
lasts while its run is running. A paused run has none, and whatever wakes it starts a new one.
"""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception

SILENCE = timedelta(seconds=3)
"""A worker that is not heard from for this long is taken for dead."""

_FOR_EVER = timedelta(days=3650)
_ONCE = RetryPolicy(maximum_attempts=1)
_UNTIL_DONE = RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(seconds=5))
_URGENT = Priority(priority_key=1)


@workflow.defn(name="gofer", sandboxed=False)
class RunWorkflow:
    def __init__(self) -> None:
        self.woken = True

    @workflow.signal
    def wake(self, *_: object) -> None:
        """Temporal lets no workflow end with a signal unread, so none of these is lost."""
        self.woken = True

    @workflow.run
    async def run(self, run_id: str) -> None:
        try:
            while self.woken:
                self.woken = False
                await self._advance(run_id)
        except (asyncio.CancelledError, ActivityError) as error:
            if is_cancelled_exception(error):
                await _execute("cancel", [run_id], _UNTIL_DONE, _URGENT)
            raise

    async def _advance(self, run_id: str) -> None:
        try:
            await _execute("advance", [run_id], _ONCE, Priority.default)
        except ActivityError as error:
            if is_cancelled_exception(error):
                raise
            # A plain retry would join the back of the queue, behind runs that have not begun.
            await _execute("advance", [run_id], _UNTIL_DONE, _URGENT)


async def _execute(name: str, args: list[object], retry: RetryPolicy, priority: Priority) -> None:
    await workflow.execute_activity(
        name,
        args=args,
        start_to_close_timeout=_FOR_EVER,
        heartbeat_timeout=SILENCE,
        retry_policy=retry,
        priority=priority,
    )
