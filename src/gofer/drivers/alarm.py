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

REPEAT_SECONDS = 0.2


class _TimeUp(BaseException):
    """Like Ctrl-C, it passes a tool's `except Exception`."""


def can_interrupt() -> bool:
    return hasattr(signal, "pthread_kill") and threading.current_thread() is threading.main_thread()


def call_until(deadline: float, function: Callable[[], Any], is_safe: Callable[[], bool]) -> Any:
    """Raise `DeadlineExceeded` at the first moment past the deadline that `is_safe`."""
    thread, done = threading.get_ident(), threading.Event()

    def interrupt(*_: object) -> None:
        if time.monotonic() >= deadline and is_safe() and not done.is_set():
            raise _TimeUp

    def ring() -> None:
        while not done.wait(min(max(deadline - time.monotonic(), REPEAT_SECONDS), 3600)):
            signal.pthread_kill(thread, signal.SIGURG)

    # Programs have other uses for SIGALRM. This one they ignore, so a late one does no harm.
    before = signal.signal(signal.SIGURG, interrupt)
    try:
        try:
            in_thread(ring, lambda value, error: None)
            return function()
        finally:
            done.set()
    except _TimeUp:
        raise DeadlineExceeded from None
    finally:
        signal.signal(signal.SIGURG, before)
