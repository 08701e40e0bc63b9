"""Holding a job on the caller's own thread to its deadline, without moving it to another.

Tools often need that thread, for a `sqlite3` connection or a browser. Python can interrupt only the
main thread, and on Windows only some of what that waits for.
"""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from gofer.drivers.background import in_thread
from gofer.drivers.jobs import DeadlineExceeded

GRACE_SECONDS = 5
"""How long a tool may take to clean up after an interruption, before the next."""


class _TimeUp(BaseException):
    """For a tool that has caught the `TimeoutError` and goes on. It passes `except Exception`."""


def call_until(deadline: float, function: Callable[[], Any], is_safe: Callable[[], bool]) -> Any:
    """Interrupt a function at the first moment past its deadline that `is_safe`."""
    thread, done, due = threading.get_ident(), threading.Event(), deadline

    def interrupt(*_: object) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due and is_safe() and not done.is_set():
            is_first, due = due == deadline, now + GRACE_SECONDS
            raise TimeoutError("The run's time is up.") if is_first else _TimeUp

    def ring() -> None:
        while not done.wait(min(max(due - time.monotonic(), 0.1), 3600)):
            signal.pthread_kill(thread, signal.SIGURG)

    # Programs have other uses for SIGALRM. This one they ignore, so a late one does no harm.
    before = signal.signal(signal.SIGURG, interrupt)
    try:
        try:
            in_thread(ring, lambda value, error: None)
            return function()
        finally:
            done.set()
    except (Exception, _TimeUp) as error:
        if due == deadline:
            raise
        raise DeadlineExceeded from error
    finally:
        signal.signal(signal.SIGURG, before)
