"""How gofer's logic waits for the outside world without knowing whether it is sync or async.

Logic is written once, as a *flow*: a generator that yields the jobs it is waiting for and is sent
the first of them to be done. A driver starts the jobs, and decides nothing else.
"""

from __future__ import annotations

import math
import time
from collections.abc import Awaitable, Callable, Generator, Sequence
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial
from inspect import iscoroutine, iscoroutinefunction
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")


class DeadlineExceeded(Exception):
    """A job passed its deadline. One on a thread runs on, since Python cannot stop a thread."""


@dataclass(eq=False, slots=True)
class Job:
    """Something that takes time, in a blocking form, an async form or both."""

    run: Callable[[], Any] | None = None
    arun: Callable[[], Awaitable[Any]] | None = None
    deadline: float | None = None
    """When to give up, by `time.monotonic`."""
    timeout: float | None = None
    """The most seconds from its start. It keeps the job off the caller's thread."""
    needs_task: bool = True
    """If not, its async form needs no task or context of its own, and the caller may await it."""
    serial: bool = False
    """It never runs beside another serial job of the same run."""
    survives: bool = False
    """It runs on if the wait for it is interrupted. That costs a little, so not all do."""
    context: Context = field(default_factory=copy_context)
    started: bool = False
    value: Any = None
    error: BaseException | None = None

    def begin(self) -> None:
        self.started = True
        if self.timeout is not None:
            self.deadline = min(time.monotonic() + self.timeout, self.deadline or math.inf)

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class Interruptible(list[Job]):
    """Jobs whose wait another thread can end early. The driver then sends None in place of one.

    Those that survive that can be waited for again. The others must be given up.
    """

    interrupted = False
    on_interrupt: Callable[[], object] | None = None
    blocked_thread: int | None = None
    """The driver's thread, while that runs one of the jobs itself and so cannot be interrupted."""
    is_writing = False
    """That job is in the middle of a write to the log, which even its deadline must wait for."""

    def interrupt(self) -> None:
        self.interrupted = True
        if callback := self.on_interrupt:
            callback()


Flow: TypeAlias = Generator[list[Job], Job, T]


def startable(wanted: list[Job]) -> list[Job]:
    """Pick the jobs that a driver may start now."""
    serial = [job for job in wanted if job.serial]
    current = next((job for job in serial if job.started), serial[0]) if serial else None
    return [job for job in wanted if not job.started and (job is current or not job.serial)]


def wait(job: Job) -> Flow[Any]:
    yield [job]
    return job.result()


def await_result(job: Job) -> Flow[Any]:
    """Wait for a user's function, and then for its result if that turns out to be a coroutine."""
    value = yield from wait(job)
    if iscoroutine(value):
        rest = Job(None, lambda: value, job.deadline, survives=job.survives, context=job.context)
        return (yield from wait(rest))
    return value


def call(function: Callable[..., Any], *args: object) -> Flow[Any]:
    """Call a function, sync or async, that may take time."""
    bound = partial(function, *args)
    return await_result(Job(arun=bound) if iscoroutinefunction(function) else Job(bound))


def sleep(seconds: float) -> Flow[None]:
    async def asleep() -> None:
        import asyncio

        await asyncio.sleep(seconds)

    yield from wait(Job(partial(time.sleep, seconds), asleep))


def in_context(context: Context, flow: Flow[T]) -> Flow[T]:
    """Run a flow, and the jobs that it makes, with context variables of its own."""
    try:
        jobs = context.run(next, flow)
        while True:
            jobs = context.run(flow.send, (yield jobs))
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        flow.close()


def gather(flows: Sequence[Flow[T]]) -> Flow[list[T]]:
    """Run flows side by side. If one raises, the others still finish, so that no result is lost."""
    if len(flows) == 1:
        return [(yield from flows[0])]
    waiting: dict[Flow[T], list[Job]] = {}
    results: dict[Flow[T], T] = {}
    errors: list[Exception] = []

    def resume(flow: Flow[T], done: Any) -> None:
        try:
            waiting[flow] = flow.send(done)
            return
        except StopIteration as end:
            results[flow] = end.value
        except Exception as error:
            errors.append(error)
        waiting.pop(flow, None)

    try:
        for flow in flows:
            resume(flow, None)
        while waiting:
            owners = {job: flow for flow, jobs in waiting.items() for job in jobs}
            done = yield list(owners)
            resume(owners[done], done)
    finally:
        for flow in waiting:
            flow.close()
    if errors:
        raise errors[0]
    return [results[flow] for flow in flows]
