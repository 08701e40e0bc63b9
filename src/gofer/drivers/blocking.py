"""The sync driver. A lone or serial job runs on the caller's thread, and others on their own."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from queue import Empty, SimpleQueue
from threading import current_thread, get_ident, main_thread
from typing import Any, TypeVar

from gofer.drivers.background import in_background, in_thread
from gofer.drivers.jobs import DeadlineExceeded, Flow, Interruptible, Job, startable

T = TypeVar("T")
Item = TypeVar("Item")

SLICE_SECONDS = 0.2


def drive(flow: Generator[list[Job] | Item, Any, T]) -> Generator[Item, None, T]:
    """Run a flow's jobs, and pass on whatever else it yields."""
    with closing(flow), closing(_Jobs()) as jobs:
        done = None
        while True:
            try:
                wanted = flow.send(done)
            except StopIteration as end:
                result: T = end.value
                return result
            if isinstance(wanted, list):
                done = jobs.first_of(wanted)
            else:
                done = None
                yield wanted


def run_sync(flow: Flow[T] | Generator[object, Any, T]) -> T:
    """Drive a flow to its end, and return its result."""
    items = drive(flow)
    try:
        while True:
            next(items)
    except StopIteration as end:
        result: T = end.value
        return result


def _can_interrupt() -> bool:
    """Whether `alarm` works here."""
    return sys.platform != "win32" and current_thread() is main_thread()


def _is_safe(wanted: list[Job]) -> bool:
    return not (isinstance(wanted, Interruptible) and wanted.is_writing)


class _Jobs:
    def __init__(self) -> None:
        self.running: dict[Job, Callable[[], object]] = {}  # each with the way to cancel it
        self.outcomes: SimpleQueue[tuple[Job, Any, BaseException | None]] = SimpleQueue()

    def first_of(self, wanted: list[Job]) -> Job | None:
        here = None
        for job in startable(wanted):
            may_stay = job.timeout is None and (job.deadline is None or _can_interrupt())
            if job.run and may_stay and (job.serial or len(wanted) == 1):
                here = job
            else:
                self.start(job)
        if here and here.run:
            here.begin()
            if isinstance(wanted, Interruptible):
                wanted.blocked_thread = get_ident()
            try:
                if here.deadline is None:
                    here.value = here.context.run(here.run)
                else:
                    from gofer.drivers.alarm import call_until

                    run = partial(here.context.run, here.run)
                    here.value = call_until(here.deadline, run, lambda: _is_safe(wanted))
            except Exception as error:
                here.error = error
            return here
        started = [job for job in wanted if job.started]
        while all(job in self.running for job in started):
            if isinstance(wanted, Interruptible) and wanted.interrupted:
                return None
            self.collect()
        return next(job for job in started if job not in self.running)

    def start(self, job: Job) -> None:
        def report(value: Any, error: BaseException | None) -> None:
            self.outcomes.put((job, value, error))

        job.begin()
        if job.run:
            in_thread(partial(job.context.run, job.run), report)
            self.running[job] = lambda: None  # a thread can only be left behind
        elif job.arun:
            self.running[job] = job.context.run(in_background, job.arun, report)

    def collect(self) -> None:
        """Wait a moment for one more job to finish or time out."""
        due = min(self.running, key=lambda job: job.deadline or math.inf)
        left = (due.deadline or math.inf) - time.monotonic()
        try:  # in slices, since on Windows Ctrl-C does not interrupt this wait
            job, value, error = self.outcomes.get(timeout=min(max(left, 0), SLICE_SECONDS))
        except Empty:
            if left > SLICE_SECONDS:
                return
            job, value, error = due, None, DeadlineExceeded()
            self.running[due]()
        if self.running.pop(job, None):
            job.value, job.error = value, error

    def close(self) -> None:
        for cancel in self.running.values():
            cancel()
