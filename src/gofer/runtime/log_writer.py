"""Writing one run's log, and the rule that makes a crash safe: no job begins until every event
before it has been stored."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from threading import get_ident
from typing import Any, TypeAlias

from gofer.core import events as ev
from gofer.core.errors import Blocked, GoferError, RunBusy, StoreError
from gofer.core.run import Run
from gofer.core.usage import NO_USAGE, Usage
from gofer.drivers.blocking import drive
from gofer.drivers.jobs import Flow, Interruptible, Job, call, sleep
from gofer.store.inbox import Unread
from gofer.store.store import LeasedLog, Parked, Store
from gofer.tools.masking import mask

Listener: TypeAlias = Callable[[ev.Event, Run], object]
"""Is shown each event once it is stored, with the run as it then stands."""

FRESH_SECONDS = 1.0
"""For how long a write proves that the lease is still ours. Leases last several times as long."""


class StopRequested(Exception):
    """The run is cancelled, or the process is shutting down and leaves the rest to another."""


class _Reading(list[Job]):
    """A job that has no effect, so that nothing need be stored before it."""


class LogWriter:
    """Holds a run's lease. Each event is folded into `run` at once, stored, and then shown."""

    log: LeasedLog
    run: Run

    def __init__(
        self, store: Store, run_id: str, listeners: Sequence[Listener], stream_tokens: bool = False
    ) -> None:
        self.store, self.run_id, self.listeners = store, run_id, listeners
        self.stream_tokens = stream_tokens
        self.unattended = False
        """No caller waits for the run, so a sweep is to take it over if this process goes."""
        self.stop_requested = self.is_closed = False
        self.refused_answer: ev.Finished | None = None
        """The run did not end with this after all, because it had just been sent something."""
        self.during_calls: Callable[[], Flow[None]] | None = None
        """Is run beside calls that take long, once the run has been sent something."""
        self.set_aside: dict[Run, Usage] = {}
        """What each sub-agent's request that is under way may cost, if there is a budget."""
        self.written_usage = NO_USAGE
        """As much of the run's as the store has, or is being sent."""
        self.cleanups: list[Callable[[], object]] = []
        """For what was made for this session alone."""
        self._has_notice = False
        self._unsaved: list[ev.Event] = []
        self._posted: list[ev.Event] = []
        self._unshown: list[ev.Event] = []
        self._awaited = Interruptible()
        self._last_write_succeeded = False
        self._last_write_began = 0.0
        self._stored: list[ev.Event] = []

    def acquire(self, patient: bool = True) -> Flow[list[ev.Event]]:
        """Take the lease, and return the events that the run already has."""

        def acquire() -> None:
            self.log = self.store.acquire(self.run_id)
            if self.is_closed:  # the caller was cancelled while this thread was at it
                self.log.release()

        give_up = time.monotonic() + self.store.lease_seconds * patient
        while True:
            try:
                yield from self.use_store(acquire)
                self._stored = list(self.log.events)
                self.log.on_notice = self._notice
                return self.log.events
            except RunBusy:  # the holder may be dead, and then its lease will expire
                if time.monotonic() >= give_up:
                    raise
            yield from sleep(0.2)

    def begin(self, started: ev.Started) -> None:
        configs, self.run = self.run.configs, Run(started.stamped(time.time(), ()))
        self.run.configs = configs
        self._unsaved.append(self.run.started)
        for item in [item for item in self.log.inbox if item.kind == "start"]:
            self.log.take(item)

    def record(self, event: ev.Event, scope: ev.Scope = ()) -> None:
        if self._posted:
            self._record_posted()
        event = event.stamped(time.time(), scope)
        if not isinstance(event, ev.UNSTORED):
            self.run.apply(event)
        self._unsaved.append(event)

    def post(self, event: ev.Event, scope: ev.Scope) -> None:
        """Have an event recorded from inside a job, on any thread, as soon as that can be done."""
        if self.is_closed:
            return
        self._posted.append(event.stamped(time.time(), scope))
        awaited = self._awaited
        if awaited.blocked_thread == get_ident():  # a stream gets it only once the job is done
            awaited.is_writing = True
            try:
                self._unshown.extend(drive(self._flush()))
            finally:
                awaited.is_writing = False
        elif any(job.survives for job in awaited):
            awaited.interrupt()

    def posted_usage(self) -> Usage:
        return sum((e.usage for e in list(self._posted) if isinstance(e, ev.Spent)), NO_USAGE)

    def read(self, function: Callable[[], object]) -> Flow[None]:
        """Call a function that only reads the store, with no commit before it."""
        if self.store.is_blocking:
            yield _Reading([job := Job(function)])
            job.result()
        else:
            function()

    def read_inbox(self) -> Flow[None]:
        """A failure is passed over, since the next write reads it too, and waits for the store."""
        if self.store.is_blocking:
            yield _Reading([Job(self.log.read_inbox)])
        else:
            self.log.read_inbox()

    @property
    def is_saved(self) -> bool:
        """A run that was woken must be written even if it is unchanged, or it would stay due."""
        is_written = self._last_write_succeeded or not self.unattended
        return is_written and not (self._unsaved or self.log.taken)

    def commit(self) -> Flow[None]:
        """Store what has been recorded, and where the run stands."""
        yield []

    def recorded_reply(self, run: Run) -> ev.Replied | None:
        """A replay answers here in place of the model."""
        return None

    def recorded_changes(self, run: Run) -> list[ev.Event] | None:
        """A replay says here what happened to the model's context before its next request."""
        return None

    def recorded_call(self, run: Run, call: int, may_run: bool) -> list[ev.Event]:
        """A replay answers here in place of a tool."""
        return []

    def as_recorded(self, run: Run) -> Run:
        """A replay gives the original here, for its times."""
        return run

    def is_recorded_answer(self, run: Run) -> bool:
        """In a replay, the last reply is the answer as the hooks left it."""
        return False

    def confirm_lease(self) -> None:
        """Raise if the run was taken over. A process can freeze between a write and its call."""
        if self.store.lease_seconds and time.monotonic() - self._last_write_began > FRESH_SECONDS:
            for event in self.store.events(self.run_id, len(self._stored)):
                if isinstance(event, ev.Resumed | ev.Stopped) and not event.scope:
                    raise RunBusy(f"Run {self.run_id} has been taken over.")

    def with_commits(self, work: Flow[None]) -> Generator[list[Job] | ev.Event, Any, None]:
        """Run a flow, storing and yielding its events before each of its waits, until a cancel."""
        with closing(work):
            done: Any = None
            while True:
                try:
                    jobs = work.send(done)
                except (StopIteration, StopRequested):
                    break
                except Blocked as blocked:
                    self.record(ev.Stopped("blocked", str(blocked)))
                    break
                except Exception as error:
                    ours = isinstance(error, GoferError)
                    message = str(error) if ours else mask(f"{type(error).__name__}: {error}")
                    self.record(ev.Failed(message))
                    yield from self._flush()
                    if self.log.is_cancelled:
                        break
                    if ours:
                        raise
                    raise GoferError(f"The run failed. {message}") from error
                if type(jobs) is _Reading:
                    done = yield jobs
                elif not jobs:
                    yield from self._flush(always=True)
                elif (done := (yield from self._wait(jobs))) is None:
                    break
        yield from self.finish()

    def finish(self) -> Generator[list[Job] | ev.Event, Any, None]:
        """Store the last events, and end the run if it has been cancelled."""
        yield from self._flush()
        if self.log.is_cancelled and not self.run.is_final:
            self.record(ev.Stopped("cancelled"))
            yield from self._flush()

    def _wait(self, jobs: list[Job]) -> Generator[list[Job] | ev.Event, Any, Job | None]:
        """Give the first job to be done, or None if the run is cancelled before that."""
        while True:
            if self._unsaved or self._posted or self._unshown:
                yield from self._flush()
            self._awaited = awaited = Interruptible(jobs)
            if self.log.is_cancelled:
                return None
            if self._posted and any(job.survives for job in jobs):  # it came during the write
                continue
            done: Job | None = yield awaited
            awaited.blocked_thread = None
            if done:
                return done
            if self._has_notice and self.during_calls and not self.log.is_cancelled:
                self._has_notice = False
                yield from self.during_calls()

    def _notice(self) -> None:
        self._has_notice, awaited = True, self._awaited
        if self.log.is_cancelled or any(job.survives for job in awaited):
            awaited.interrupt()

    def _record_posted(self) -> None:
        while self._posted:
            self.run.apply(event := self._posted[0])
            self._unsaved.append(event)
            del self._posted[0]

    def _flush(self, always: bool = False) -> Generator[list[Job] | ev.Event, Any, None]:
        if self._posted:
            self._record_posted()
        # Not swapped, since a model inside a user's function records from another thread.
        events = self._unsaved[:]
        del self._unsaved[: len(events)]
        while (stored := _to_store(events)) or always:
            self._last_write_succeeded, began = False, time.monotonic()
            self.written_usage = self.run.usage
            try:
                yield from self.use_store(self.log.append, stored, self.run, self._wake_at())
            except Unread:
                self._make_way(events)
                continue
            self._last_write_succeeded, self._last_write_began = True, began
            self._stored += stored
            break
        while self._unshown and self._awaited.blocked_thread is None:
            yield self._unshown.pop(0)
        for event in events:
            for listener in self.listeners:
                listener(event, self.run)
            if event is self.run.finished and self.run.live_output:  # a typed answer stays typed
                event = replace(self.run.live_output, at=event.at)
            yield event

    def _make_way(self, events: list[ev.Event]) -> None:
        """The run was to end with these, but has been sent something. Only an answer can wait."""
        if self.run.finished:
            events[:] = [event for event in events if event is not self.run.finished]
            self.refused_answer = self.run.reopen()
            return
        for item in list(self.log.inbox):
            self.log.take(item)
            if item.kind in ("text", "decision", "reply"):
                why = f"The run was {self.run.reason} first."
                events.insert(-1, ev.Ignored(item.kind, why, at=events[-1].at))

    def _wake_at(self) -> float | None:
        run = self.run
        if run.status == "running":
            return run.updated_at if self.unattended else None
        return min((each.due for each in run.pending if each.due is not None), default=None)

    def use_store(self, method: Callable[..., Any], *args: object) -> Flow[Any]:
        return (yield from call(method, *args)) if self.store.is_blocking else method(*args)

    def close(self) -> None:
        """Store what the flow recorded as it was interrupted, and release the lease."""
        self.is_closed = True
        if not hasattr(self, "log"):
            return
        try:
            # After a write that failed or is still under way, this would leave a gap in the log.
            if self._last_write_succeeded and (stored := _to_store(self._unsaved)):
                with suppress(StoreError):
                    self.log.append(stored, self.run, self._wake_at())
            elif self._last_write_succeeded and self.run.status == "paused":
                run, self.run = self.run, self.run.snapshot()
                self.store.park(Parked(self._stored, run, self.log.secret))
        finally:
            self.log.on_notice = self.during_calls = None
            self.log.release()


def _to_store(events: Iterable[ev.Event]) -> list[ev.Event]:
    return [event for event in events if not isinstance(event, ev.UNSTORED)]
