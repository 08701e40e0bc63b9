"""The background processes of one run, and what the model is told of them."""

import re
import weakref
from collections.abc import Hashable, Iterable
from concurrent.futures import wait
from contextlib import AbstractContextManager, suppress
from itertools import islice
from threading import BoundedSemaphore, Lock
from typing import Any

from gofer.core.context import Context
from gofer.core.errors import ToolException
from gofer.parsing.coerce import find_tool
from gofer.toolkits.shell.loopback import Loopback
from gofer.toolkits.shell.process import Launch, Process

LIFETIME = 7_200
MOST_IN_A_RUN, MOST_IN_ALL = 8, 128
_MOST_KEPT = 16
"""With those that have ended, whose output can still be read."""
_STEPS_RECALLED = 2_000

_MENTION = re.compile(r"^\[Background process (\d+) (is running|has ended|is gone)", re.M)

_room = BoundedSemaphore(MOST_IN_ALL)
_of_runs: dict[Hashable, "Background"] = {}
"""Not kept by the tool, since a program may make its tools anew to resume a run."""


class Background:
    def __init__(self) -> None:
        self._processes: dict[int, Process] = {}
        self._unreported: set[int] = set()
        """Those that the model takes to be running."""
        self._last_number = 0
        self._loopback: weakref.ref[Loopback] | None = None
        self._is_closed = False
        self._lock = Lock()

    @staticmethod
    def of(ctx: Context[Any], tool: str, shell: Hashable) -> "Background":
        """Find a run's own. The first time in a process, this reads what the model was told."""
        key = (shell, tool, ctx.user, ctx.conversation, ctx.run_id)
        if key not in _of_runs:
            steps = islice(ctx.past_steps(), _STEPS_RECALLED)
            new = Background()
            new._recall(str(s.observation) for s in steps if find_tool(s.action.tool, [tool]))
            if _of_runs.setdefault(key, new) is new:
                ctx.at_end(lambda: _of_runs.pop(key).close())
        return _of_runs[key]

    def _recall(self, newest_results: Iterable[str]) -> None:
        states: dict[int, str] = {}
        for result in newest_results:
            states = {int(number): state for number, state in _MENTION.findall(result)} | states
        self._unreported = {number for number, state in states.items() if state == "is running"}
        self._last_number = max(states, default=0)

    def loopback(self, make: bool) -> Loopback | None:
        """Give the run's network, if it can have one. It lasts while a command holds it."""
        with self._lock:
            shared = self._loopback() if self._loopback else None
            if make and not shared:
                with suppress(OSError):
                    self._loopback = weakref.ref(shared := Loopback())
            return shared

    def start(
        self, launching: AbstractContextManager[Launch], seconds: float
    ) -> tuple[int, Process]:
        with self._lock:
            if self._is_closed:
                raise ToolException("The run has ended.")
            if len(running := self.running()) >= MOST_IN_A_RUN:
                raise ToolException(
                    f"{MOST_IN_A_RUN} background processes are running, which is the most. "
                    f"Stop one first, as with `kill %{running[0]}`."
                )
            if not _room.acquire(blocking=False):
                raise ToolException("There is no room for a background process. Try again later.")
            process = Process(launching, seconds)
            process.ended.add_done_callback(lambda _: _room.release())
            if len(self._processes) >= _MOST_KEPT:
                del self._processes[min(self._processes.keys() - running)]
            number = self._last_number = self._last_number + 1
            self._processes[number] = process
            return number, process

    def running(self) -> list[int]:
        return [number for number, each in [*self._processes.items()] if not each.ended.done()]

    def find(self, number: int) -> Process:
        if process := self._processes.get(number):
            return process
        raise ToolException(f"There is no background process {number}. Send `jobs` to list them.")

    def state(self, number: int, more: str = "") -> str:
        """Say how one is, in the words that `_recall` reads."""
        process = self._processes.get(number)
        if process and not process.ended.done():
            self._unreported.add(number)
            return f"[Background process {number} is running.{more}]"
        self._unreported.discard(number)
        if not process:
            why = "is gone: its run ended or was interrupted. Start it again if you need it"
        elif process.timed_out:
            why = f"has ended: its {process.seconds:g} seconds were up"
        elif process.status is None:
            why = "has ended: it was stopped"
        else:
            why = f"has ended, with exit status {process.status}"
        return f"[Background process {number} {why}.]"

    def news(self, whole: bool = False) -> list[str]:
        """Report on those that have printed or ended since the last report, or else on all."""
        reports = []
        for number in sorted(self._unreported | self._processes.keys()):
            process, was_running = self._processes.get(number), number in self._unreported
            state, printed = self.state(number), ""
            if process:
                output = process.output
                printed = output.text() if whole else output.news("Send `jobs` to read them.")
            if whole or printed or was_running != (number in self._unreported):
                reports.append(f"{state}\n{printed}".rstrip())
        return reports

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for process in self._processes.values():
            process.stop()
        wait([process.ended for process in self._processes.values()], timeout=5)
