"""Run a command to its end or its timeout, and leave none of its processes behind.

It runs on threads, so that it outlasts the event loop that started it, and since asyncio's own
subprocesses do not work on Windows' selector loop, which Jupyter uses.
"""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

from gofer.drivers.background import in_thread
from gofer.toolkits.shell.output import Output


class Launch(NamedTuple):
    command: list[str]
    folder: Path
    env: dict[str, str]
    confine: Callable[[], None] | None = None
    """Called in the child, before the command replaces it."""
    handles: tuple[int, ...] = ()
    """The descriptors that the command inherits."""
    on_start: Callable[[], None] = lambda: None

    def start(self, **streams: Any) -> "subprocess.Popen[bytes]":
        child = subprocess.Popen(
            self.command,
            cwd=self.folder,
            env=self.env,
            start_new_session=True,
            preexec_fn=self.confine,
            pass_fds=self.handles,
            # With a console of its own, PowerShell's change of code page leaves the user's alone.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **streams},
        )
        self.on_start()
        return child


class Process:
    """A command under way. It is inside `launching` for as long as it runs."""

    def __init__(self, launching: AbstractContextManager[Launch], seconds: float) -> None:
        self.output, self.seconds = Output(), seconds
        self.status: int | None = None
        """Stays None if it is stopped, or times out."""
        self.timed_out = False
        self._is_over = Event()
        self.ended = _on_a_thread(partial(self._run, launching))

    def stop(self) -> None:
        self._is_over.set()

    async def wait(self, seconds: float | None = None) -> None:
        """Wait until it has ended, or for so long. Raises what kept it from starting."""
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(self.ended), seconds)

    def _run(self, launching: AbstractContextManager[Launch]) -> None:
        with launching as launch:
            if self._is_over.is_set():
                return
            # Bubblewrap dies with the thread that started it, so this one stays until the end.
            child = launch.start(stderr=subprocess.STDOUT)
            with _killed_on_exit(child.pid):
                drained = _on_a_thread(partial(self._drain, child))
                exited = _on_a_thread(child.wait)
                exited.add_done_callback(lambda _: self._is_over.set())
                self.timed_out = not self._is_over.wait(self.seconds)
                self.status = child.returncode
            wait([drained, exited], timeout=2)

    def _drain(self, child: "subprocess.Popen[bytes]") -> None:
        assert child.stdout
        with child.stdout as pipe:
            while chunk := os.read(pipe.fileno(), 65_536):
                self.output.add(chunk)


def _on_a_thread(function: Callable[[], object]) -> Future[object]:
    done: Future[object] = Future()
    done.set_running_or_notify_cancel()  # so that one who stops waiting cannot cancel it
    in_thread(function, lambda value, e: done.set_exception(e) if e else done.set_result(value))
    return done


def kill_group(pid: int) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):  # nothing of it is left
            os.killpg(pid, signal.SIGKILL)


if sys.platform == "win32":
    import ctypes
    from ctypes.wintypes import HANDLE

    _SET_QUOTA_AND_TERMINATE = 0x0101
    _EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000

    @contextmanager
    def _killed_on_exit(pid: int) -> Iterator[None]:
        """A job object holds all that a process starts, even once the process itself has ended."""
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = HANDLE
        job = HANDLE(kernel.CreateJobObjectW(None, None))
        # Its flags are the fifth word. With this one, the job also ends if gofer is killed.
        limits = (ctypes.c_uint32 * (36 if sys.maxsize > 2**32 else 28))()
        limits[4] = _KILL_ON_JOB_CLOSE
        kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        process = HANDLE(kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
        kernel.AssignProcessToJobObject(job, process)
        try:
            yield
        finally:
            kernel.TerminateJobObject(job, 1)
            kernel.TerminateProcess(process, 1)  # in case it could not join the job
            kernel.CloseHandle(process)
            kernel.CloseHandle(job)

else:

    @contextmanager
    def _killed_on_exit(pid: int) -> Iterator[None]:
        """If gofer is killed, a watcher sees its input close, and ends the group in its place."""
        words = ["/bin/sh", "-c", f"exec >/dev/null 2>&1; read line; kill -s KILL -- -{pid}"]
        with ExitStack() as stack:
            stack.callback(kill_group, pid)
            watcher = Launch(words, Path("/"), {}).start(stdin=subprocess.PIPE, stdout=None)
            stack.enter_context(watcher)
            stack.callback(watcher.kill)
            yield
