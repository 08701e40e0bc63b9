"""One process's work on a run: take its lease, rebuild its state, run the loop, and release it.

Starting, resuming, approving and running on a worker are all this one act.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gofer.core import events as ev
from gofer.core.calls import Decision, Pending
from gofer.core.errors import Blocked, GoferError, RunNotFound, UsageError
from gofer.core.run import Run
from gofer.drivers.jobs import Flow, Job, call
from gofer.runtime.admission import prepare_start, redacted_start
from gofer.runtime.config import ActiveAgent, AgentConfig
from gofer.runtime.control import check_decisions, check_tools
from gofer.runtime.inputs import accepts_none, check_same_question
from gofer.runtime.log_writer import LogWriter
from gofer.runtime.loop import advance
from gofer.runtime.result import Result
from gofer.runtime.run_access import run_end_callbacks


@dataclass(eq=False)
class Session:
    config: AgentConfig
    writer: LogWriter
    start: ev.Started | None = None
    """How the run begins, if the store does not have it yet."""
    decisions: Sequence[Decision] = ()
    approver: Callable[[Pending], Decision | None] | None = None
    """Is asked about each pending call. Without an approver, or an answer, the run pauses."""
    should_run: Callable[[Run], bool] | None = None
    """Is shown the run once it is claimed, and says whether to work on it."""
    on_close: list[Callable[[], object]] = field(default_factory=list)
    """Cleanup callbacks. They run even if the session is interrupted, with no final event."""
    initial_event_count: int = 0

    @property
    def run(self) -> Run:
        return self.writer.run

    def flow(self) -> Generator[list[Job] | ev.Event, Any, Result[Any]]:
        """Yield jobs for a driver, and the new events for whoever streams them."""
        try:
            if (yield from self._open()):
                yield from self.writer.with_commits(self._work())
        except GoferError as error:
            error.run_id = self.writer.run_id
            raise
        finally:
            self.writer.close()
            if hasattr(self.writer, "run") and self.run.status != "paused":
                run_end_callbacks(self.writer.store, self.writer.run_id)
            for callback in self.on_close:
                callback()
        return Result.of(self.run, self.config.read_output)

    def stop(self) -> None:
        """Finish the calls under way, begin no more, and leave the run for another session."""
        self.writer.stop_requested = True

    def _open(self) -> Flow[bool]:
        """Claim the run, and say whether there is work to do. An error leaves the run as it was."""
        writer, store = self.writer, self.writer.store
        events = yield from writer.acquire()
        self.initial_event_count = len(events)
        if events:
            writer.run = Run.of(events)
            if self.start:
                check_same_question(self.start, self.run.started)
        elif self.start:
            writer.run = Run(self.config.stamp(self.start))
        else:
            yield from writer.use_store(store.events, writer.run_id)  # raises, naming the store
            raise RunNotFound(f"There is no run {writer.run_id!r}.")
        check_decisions(self.run, self.decisions, self.config)
        if self.run.is_final or (self.should_run and not self.should_run(self.run)):
            return False
        check_tools(self.run, self.config)
        started, recalled, blocked = self.run.started, None, None
        if started.conversation is not None and self.run.recalled is None:
            recalled = yield from writer.use_store(store.recall, started.conversation, started.user)
        if not events or started.queued:
            started, blocked = yield from self._admit()
        if events:
            if started != self.run.started:
                yield from writer.use_store(writer.log.replace_start, started)
                writer.run = Run.of([started, *events[1:]])
            self._resume(self.decisions)
        else:
            writer.begin(started)
        if first := blocked or recalled:
            writer.record(first)
        return True

    def _admit(self) -> Flow[tuple[ev.Started, ev.Stopped | None]]:
        """Check a new run's context and question, before anything of the question is stored."""
        ctx, started = ActiveAgent(self.writer, self.config, self.run), self.run.started
        if started.context is not None:
            ctx.user_context()
        elif self.config.context_type and not accepts_none(self.config.context_type):
            raise UsageError(f"The agent {self.config.name} has a context_type. Pass context=.")
        try:
            return replace((yield from prepare_start(ctx)), queued=False), None
        except Blocked as blocked:
            return redacted_start(started), ev.Stopped("blocked", str(blocked))

    def _resume(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            self.writer.record(ev.Decided(decision))
        self.writer.record(ev.Resumed())

    def _work(self) -> Flow[None]:
        ctx = ActiveAgent(self.writer, self.config, self.run)
        while pending := (yield from advance(ctx)):
            self.writer.record(ev.Paused(tuple(pending)))
            decisions = []
            for question in pending:
                decision = self.approver and (yield from call(self.approver, question))
                if not decision:
                    return
                decisions.append(decision)
            self._resume(decisions)
