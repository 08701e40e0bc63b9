"""Places for work that cannot run on the caller's thread. None of them delays the program's exit.

The standard executors will not do: they cap their threads, so that slow tools would starve other
runs, and they join them at exit, so that one hung tool would hang the program.
"""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from contextvars import ContextVar, copy_context
from functools import cache, partial
from queue import Empty, SimpleQueue
from threading import Lock, Semaphore, Thread
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import asyncio

Report: TypeAlias = Callable[[Any, BaseException | None], None]

IDLE_SECONDS = 10

_nested = ContextVar("nested", default=False)


class _Threads:
    """As many threads as there is work for. An idle one is reused for a while, then ends."""

    def __init__(self) -> None:
        self.work: SimpleQueue[tuple[Callable[[], Any], Report]] = SimpleQueue()
        self.idle = Semaphore(0)

    def submit(self, function: Callable[[], Any], report: Report) -> None:
        if not self.idle.acquire(blocking=False):
            Thread(target=self.serve, name="gofer", daemon=True).start()
        self.work.put((function, report))

    def serve(self) -> None:
        while True:
            try:
                self.perform(*self.work.get(timeout=IDLE_SECONDS))
            except Empty:
                if self.idle.acquire(blocking=False):
                    return

    def perform(self, function: Callable[[], Any], report: Report) -> None:
        try:
            outcome: tuple[Any, BaseException | None] = (function(), None)
        except BaseException as error:
            outcome = (None, error)
        self.idle.release()
        report(*outcome)


class _Background:
    """One process's threads, and its event loop for sync callers."""

    def __init__(self) -> None:
        self.threads = _Threads()
        self.loop: asyncio.AbstractEventLoop | None = None
        self.lock = Lock()


@cache
def _background(pid: int) -> _Background:
    """Keyed by process, since threads do not survive a fork."""
    return _Background()


def in_thread(function: Callable[[], Any], report: Report) -> None:
    """Call a function on another thread, then `report` its value or its error."""
    _background(os.getpid()).threads.submit(function, report)


def background_loop() -> asyncio.AbstractEventLoop:
    """The loop that runs async code for sync callers. It lasts, so clients bound to it do too."""
    import asyncio

    background = _background(os.getpid())
    with background.lock:
        if background.loop is None:
            background.loop = asyncio.new_event_loop()
            Thread(target=background.loop.run_forever, name="gofer-loop", daemon=True).start()
    return background.loop


def in_background(function: Callable[[], Awaitable[Any]], report: Report) -> Callable[[], object]:
    """Await a function on the background loop, then `report`. Returns the way to cancel it."""
    import asyncio

    async def perform() -> None:
        _nested.set(True)
        try:
            report(await function(), None)
        except BaseException as error:
            report(None, error)

    if _nested.get():  # our caller blocks that loop, so waiting on it would be a deadlock
        in_thread(partial(copy_context().run, asyncio.run, perform()), lambda value, error: None)
        return lambda: None
    return asyncio.run_coroutine_threadsafe(perform(), background_loop()).cancel
