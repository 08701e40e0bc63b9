"""One turn of a chat: its run, the waits that it sits out, and what is typed meanwhile."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Event, Thread

from gofer.cli.lines import TICK_SECONDS
from gofer.cli.output import report_error
from gofer.cli.prompt import EXIT, Prompt
from gofer.cli.report import describe_pending, run_here
from gofer.core import events as ev
from gofer.core.calls import Decision, Pending
from gofer.core.errors import GoferError, RunBusy, RunEnded, StoreError
from gofer.core.run import Run
from gofer.runtime import terminal
from gofer.runtime.base import BaseAgent
from gofer.runtime.inputs import new_run_id
from gofer.runtime.log_writer import Listener
from gofer.tools.tool import Tool

POLL_SECONDS = 0.25
LEAVING = (EXIT, "/quit", "/new")


def is_command(line: str) -> bool:
    return line.startswith("/") and line[1:].isalpha()


class Turn:
    """Without a `prompt`, the lines come from a pipe, and each is a turn of its own."""

    def __init__(
        self,
        agent: BaseAgent,
        started: ev.Started,
        prompt: Prompt | None,
        note: Callable[[str], None],
    ) -> None:
        self.agent, self.started, self.prompt, self.note = agent, started, prompt, note
        self.store, self.run_id = agent.store, started.run_id
        self._sent: dict[str, str] = {}
        """Each line that went to the run, by its id."""
        self._is_stored, self._is_over = Event(), Event()

    def run(self, listener: Listener) -> Run:
        """Work until the run ends, or waits for what the person has left for later."""

        def listen(event: ev.Event, run: Run) -> None:
            self._is_stored.set()
            listener(event, run)

        def work(which: ev.Started | str) -> Run:
            ask = self._ask if self.prompt else terminal.ask
            return run_here(self.agent, which, listen, ask, stream_tokens=True)

        with self._forwarding():
            run = work(self.started)
            while run.status == "paused" and self._wait(run):
                with suppress(RunBusy):  # a server has taken it up
                    run = work(self.run_id)
        return run

    def cancel(self) -> None:
        """End the run. The lines that it has not read begin the next turn."""
        unread = self.unread()
        with suppress(StoreError):
            self.agent.cancel(self.run_id)
        if self.prompt:
            self.prompt.lines.put_back(unread)

    def unread(self) -> list[str]:
        """The lines that are still in the run's inbox."""
        if self._sent:
            with suppress(StoreError):
                log = self.store.acquire(self.run_id)
                log.release()
                return [self._sent[item.name] for item in log.inbox if item.name in self._sent]
        return []

    @contextmanager
    def _forwarding(self) -> Iterator[None]:
        if not self.prompt:
            yield
            return
        thread = Thread(target=self._forward, args=[self.prompt], name="gofer-send", daemon=True)
        thread.start()
        try:
            self.prompt.is_working = True
            yield
        finally:
            self.prompt.is_working = False
            self._is_over.set()
            self.prompt.lines.wake()
            thread.join()

    def _forward(self, prompt: Prompt) -> None:
        """Send the run each line. One that it cannot take stays first in line for the next turn."""
        while (line := prompt.lines.first(self._is_over.is_set)) is not None:
            if line in LEAVING:
                if not self._is_over.wait(1):
                    self.note(f"{line} waits for this turn to end. Ctrl-C stops it.")
                return
            if is_command(line):
                self.note(f"There is no {prompt.lines.take()}. There are /new and /exit.")
            elif self._is_stored.wait(TICK_SECONDS):
                try:
                    self.agent.send(self.run_id, line, id=(key := new_run_id()))
                except RunEnded:
                    return
                except GoferError as error:
                    report_error(error)
                    return
                self._sent[key] = prompt.lines.take()

    def _ask(
        self, pending: Pending, tool: Tool | None, always: Callable[[], object] | None = None
    ) -> Decision | None:
        assert self.prompt
        lines = self.prompt.lines

        def pass_on(line: str) -> None:
            self.note("That is none of the answers, so it is taken as a message.")
            lines.put(line)

        if not pending.is_for_a_person:
            return None
        with self.prompt.question(lambda: self._has_moved_on([pending])):
            return terminal.ask(pending, tool, always, pass_on)

    def _wait(self, run: Run) -> bool:
        """Say whether the run can go on, after waiting for that if no person is needed."""
        if self._has_moved_on(run.pending):
            time.sleep(POLL_SECONDS)  # another process may be at work on it
            return True
        if any(pending.is_for_a_person for pending in run.pending):
            return False
        for pending in run.pending:
            self.note(describe_pending(pending))
        if self.prompt:
            self.note("What you type is read after that. /new or /exit leaves it waiting.")
        while not self._has_moved_on(run.pending):
            if self.prompt and any(command in self.prompt.lines for command in LEAVING):
                return False
            time.sleep(POLL_SECONDS)
        return True

    def _has_moved_on(self, waits: Sequence[Pending]) -> bool:
        """One is due, or the run has had a reply, a decision or a cancel from elsewhere."""
        if any(pending.due is not None and pending.due <= time.time() for pending in waits):
            return True
        return self.store.run(self.run_id).status != "paused"
