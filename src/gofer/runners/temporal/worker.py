"""A worker: it takes run ids from Temporal, and runs each with the ordinary loop."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from gofer.core.errors import GoferError, RunBusy, RunNotFound, StoreError
from gofer.core.run import Run
from gofer.core.text import printable
from gofer.drivers.asynchronous import run_async
from gofer.runners.temporal.connection import Temporal
from gofer.runners.temporal.workflow import RunWorkflow
from gofer.runtime.base import BaseAgent, open_session
from gofer.runtime.session import Session

HEARTBEAT_SECONDS = 0.75

log = logging.getLogger("gofer.worker")


async def work(
    agent: BaseAgent,
    temporal: Temporal,
    origin: dict[str, Any],
    concurrency: int,
    stop: asyncio.Event,
) -> None:
    """Work on runs until `stop` is set. Then finish the calls under way, and pass the runs on."""
    activities = _Activities(agent)
    # A frozen worker still swallows a task for each poll that it had open, so keep one.
    polls = PollerBehaviorSimpleMaximum(1)
    async with Worker(
        temporal.client,
        task_queue=temporal.task_queue,
        workflows=[RunWorkflow],
        activities=[activities.advance, activities.cancel],
        max_concurrent_activities=concurrency,
        max_cached_workflows=0,  # or a takeover would first wait for the dead worker's cache
        workflow_task_poller_behavior=polls,
        activity_task_poller_behavior=polls,
        max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
        disable_eager_activity_execution=True,  # which would jump the queue
    ):
        sweep = asyncio.create_task(temporal.sweep(agent, origin).run())
        await stop.wait()
        sweep.cancel()


class _Activities:
    def __init__(self, agent: BaseAgent) -> None:
        self.agent = agent

    @activity.defn
    async def advance(self, run_id: str, *_: object) -> None:
        session = open_session(self.agent, run_id, unattended=True)
        with _retried(run_id):
            if (await _with_heartbeat(session)).status == "running":
                raise _again("The worker passed the run on.")

    @activity.defn
    async def cancel(self, run_id: str) -> None:
        """For a workflow that was cancelled in Temporal itself."""
        with _retried(run_id):
            info = await asyncio.to_thread(self.agent.store.run, run_id)
            # A later run of the same id has a workflow of its own.
            if info.origin.get("temporal", {}).get("workflow") in (
                None,
                activity.info().workflow_id,
            ):
                await self.agent.acancel(run_id)


async def _run(session: Session) -> Run:
    try:
        await run_async(session.flow())
    except StoreError:
        raise
    except GoferError as error:  # caught within the task, as a tool's sys.exit would end the loop
        log.warning("Run %s failed: %s", error.run_id, printable(str(error)))
    return session.run


async def _with_heartbeat(session: Session) -> Run:
    task = asyncio.create_task(_run(session))
    while not task.done():
        activity.heartbeat()
        try:
            await asyncio.wait([task], timeout=HEARTBEAT_SECONDS / 2)
        except asyncio.CancelledError:
            # Unless a person asked, the worker is stopping or was taken for dead. The lease then
            # decides whose the run is, and to drop a call under way would only make it uncertain.
            session.stop()
            if (why := activity.cancellation_details()) and why.cancel_requested:
                task.cancel()
    return task.result()


@contextmanager
def _retried(run_id: str) -> Iterator[None]:
    """Have Temporal try again while the store is down or the run is held."""
    try:
        yield
    except RunNotFound as error:
        log.warning("%s It was deleted, or was submitted with another store.", error)
    except StoreError as error:
        if not isinstance(error, RunBusy):
            log.warning("Run %s will be tried again. %s", run_id, error)
        raise _again(type(error).__name__) from None


def _again(why: str) -> ApplicationError:
    return ApplicationError(why, category=ApplicationErrorCategory.BENIGN)
