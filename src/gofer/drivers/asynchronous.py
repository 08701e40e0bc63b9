"""The async driver. Blocking jobs go to threads, so that they never hold up the event loop."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Generator
from contextlib import closing, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from gofer.drivers.background import in_thread
from gofer.drivers.jobs import DeadlineExceeded, Flow, Interruptible, Job, startable

T = TypeVar("T")
Item = TypeVar("Item")

_NO_TIMER = nullcontext()


async def adrive(flow: Generator[list[Job] | Item, Any, object]) -> AsyncGenerator[Item, None]:
    """Run a flow's jobs, and pass on whatever else it yields."""
    with closing(flow), closing(_Jobs()) as jobs:
        done = None
        while True:
            try:
                wanted = flow.send(done)
            except StopIteration:
                return
            if isinstance(wanted, Interruptible):
                done = await jobs.unless_interrupted(wanted)
            elif isinstance(wanted, list):
                done = await jobs.first_of(wanted)
            else:
                done = None
                yield wanted


async def run_async(flow: Flow[T] | Generator[object, Any, T]) -> T:
    """Drive a flow to its end, and return its result."""
    results: list[T] = []

    def keep_result() -> Generator[object, Any, None]:
        results.append((yield from flow))

    async for _ in adrive(keep_result()):
        pass
    return results[0]


class _Jobs:
    def __init__(self) -> None:
        self.tasks: dict[Job, asyncio.Future[None]] = {}

    async def unless_interrupted(self, wanted: Interruptible) -> Job | None:
        """Cancel the wait as `asyncio.timeout` does, which costs nothing until it happens."""
        task, is_waiting, is_ours = asyncio.current_task(), True, False
        assert task

        def cancel() -> None:
            nonlocal is_ours
            if is_waiting and not is_ours:
                is_ours = task.cancel()

        wanted.on_interrupt = partial(task.get_loop().call_soon_threadsafe, cancel)
        try:
            return None if wanted.interrupted else await self.first_of(wanted)
        except asyncio.CancelledError:
            if not is_ours or task.cancelling() > 1:
                raise
            return None
        finally:
            is_waiting, wanted.on_interrupt = False, None
            if is_ours:
                task.uncancel()

    async def first_of(self, wanted: list[Job]) -> Job:
        job = wanted[0]
        if len(wanted) == 1 and job.arun and not (job.needs_task or job.started):
            job.begin()
            await _perform(job)
            return job
        for job in startable(wanted):
            job.begin()
            self.tasks[job] = _start(job)
        wanted = [job for job in wanted if job.started]
        if len(wanted) == 1 and not wanted[0].survives:  # or cancelling the wait would cancel it
            done = wanted[0]
        else:
            await asyncio.wait(map(self.tasks.__getitem__, wanted), return_when="FIRST_COMPLETED")
            done = next(job for job in wanted if self.tasks[job].done())
        await self.tasks.pop(done)
        return done

    def close(self) -> None:
        for task in self.tasks.values():
            task.cancel()


def _start(job: Job) -> asyncio.Future[None]:
    if job.arun is None and job.deadline is None:  # the usual tool, which needs no task
        return _on_thread(job)
    return asyncio.create_task(_perform(job), context=job.context)


async def _perform(job: Job) -> None:
    timer = None if job.deadline is None else asyncio.timeout(job.deadline - time.monotonic())
    try:
        async with timer or _NO_TIMER:
            if job.arun:
                job.value = await job.arun()
            else:
                await _on_thread(job)
    except Exception as error:
        job.error = DeadlineExceeded() if timer and timer.expired() else error


def _on_thread(job: Job) -> asyncio.Future[None]:
    loop = asyncio.get_running_loop()
    future = loop.create_future()
    # A Ctrl-C that lands as the thread takes over goes unseen until something wakes the loop.
    wake_up = loop.call_later(0.5, lambda: None)

    def deliver(value: Any, error: BaseException | None) -> None:
        wake_up.cancel()
        if not future.cancelled():
            job.value, job.error = value, error
            future.set_result(None)

    def report(value: Any, error: BaseException | None) -> None:
        with suppress(RuntimeError):  # the loop closed while a timed-out job ran on
            loop.call_soon_threadsafe(deliver, value, error)

    assert job.run is not None
    # A copy, because a task may be inside `job.context` and two threads cannot share one.
    in_thread(partial(job.context.copy().run, job.run), report)
    return future
