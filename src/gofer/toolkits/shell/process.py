"""Run a command to its end or its timeout, and leave none of its processes behind.

It is async so that a run which is stopped or interrupted can cancel it.
"""

import asyncio
import codecs
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from gofer.toolkits.bounds import MAX_CHARS, note

_HALF = MAX_CHARS // 2


class Launch(NamedTuple):
    command: list[str]
    confine: Callable[[], None] | None = None
    """Called in the child, before the command replaces it."""


async def run(launch: Launch, folder: Path, env: dict[str, str], seconds: float) -> str:
    child, output = await asyncio.get_running_loop().subprocess_exec(
        _Output,
        *launch.command,
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        preexec_fn=launch.confine,
    )
    with closing(child):
        try:
            await asyncio.wait([output.exited], timeout=seconds)
            status = child.get_returncode()
        finally:
            _kill_tree(child.get_pid())
        await asyncio.wait([output.drained], timeout=2)
    text = output.text()
    if status is None:
        ending = f"Timed out after {seconds:g} seconds and was stopped. Try something quicker."
    elif status == 0 and not text:
        ending = "Done, with exit status 0."
    else:
        ending = f"Exit status {status}."
    return f"{text}\n[{ending}]" if text else ending


def _kill_tree(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):  # nothing of it is left
            os.killpg(pid, signal.SIGKILL)


class _Output(asyncio.SubprocessProtocol):
    """Keeps the start of the output, and its end, which is where errors are."""

    def __init__(self) -> None:
        self.decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self.kept = ""
        self.dropped = 0
        self.exited: asyncio.Future[None] = asyncio.Future()
        self.drained: asyncio.Future[None] = asyncio.Future()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.kept += self.decode(data)
        if (excess := len(self.kept) - MAX_CHARS) > 0:
            self.dropped += excess
            self.kept = self.kept[:_HALF] + self.kept[-_HALF:]

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)

    def text(self) -> str:
        gap = note(f"{self.dropped:,} characters", "Narrow the output with grep, head or tail.")
        middle = f"\n{gap}\n" if self.dropped else ""
        return (self.kept[:_HALF] + middle + self.kept[_HALF:]).rstrip()
