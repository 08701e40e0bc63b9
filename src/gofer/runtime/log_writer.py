"""Writing one run's log, and the rule that makes a crash safe: no job begins until every event
before it has been stored."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, TypeAlias

from gofer.core import events as ev
from gofer.core.errors import Blocked, GoferError, RunBusy, StoreError
from gofer.core.run import Run
from gofer.drivers.jobs import Flow, Job, call, sleep
from gofer.store.store import LeasedLog, Store
from gofer.tools.masking import mask

Listener: TypeAlias = Callable[[ev.Event, Run], object]
"""Is shown each event once it is stored, with the run as it then stands."""

FRESH_SECONDS = 1.0
"""For how long a write proves that the lease is still ours. Leases last several times as long."""


class StopRequested(Exception):
    """The process is shutting down, and leaves the rest of the run to another."""


class LogWriter:
    """Holds a run's lease. Each event is folded into `run` at once, stored, and then shown."""

    log: LeasedLog
    run: Run

    def __init__(
        self, store: Store, run_id: str, listeners: Sequence[Listener], stream_tokens: bool = False
    ) -> None:
        self.store, self.run_id, self.listeners = store, run_id, listeners
        self.stream_tokens = stream_tokens
        self.stop_requested = False
        self._unsaved: deque[ev.Event] = deque()
        self._last_write_succeeded = False
        self._last_write_began = 0.0
        self._stored_count = 0
        self._closed = False

    def acquire(self) -> Flow[list[ev.Event]]:
        """Take the lease, and return the events that the run already has."""

        def acquire() -> None:
            self.log = self.store.acquire(self.run_id)
            if self._closed:  # the caller was cancelled while this thread was claiming
                self.log.release()

        give_up = time.monotonic() + self.store.lease_seconds
        while True:
            try:
                yield from self.use_store(acquire)
                self._stored_count = len(self.log.events)
                return self.log.events
            except RunBusy:  # the holder may be dead, and then its lease will expire
                if time.monotonic() >= give_up:
                    raise
            yield from sleep(0.2)

    def begin(self, started: ev.Started) -> None:
        self.run = Run(replace(started, at=time.time()))
        self._unsaved.append(self.run.started)

    def record(self, event: ev.Event, scope: ev.Scope = ()) -> None:
        event = event.stamped(time.time(), scope)
        if not isinstance(event, ev.Token | ev.Reset):
            self.run.apply(event)
        self._unsaved.append(event)

    def recorded_reply(self, run: Run) -> ev.Replied | None:
        """A replay answers here in place of the model."""
        return None

    def recorded_changes(self, run: Run) -> list[ev.Event] | None:
        """A replay says here what happened to the model's context before its next request."""
        return None

    def recorded_result(self, run: Run, call: int, idempotent: bool) -> ev.CallEnded | None:
        """A replay answers here in place of a tool."""
        return None

    def is_recorded_answer(self, run: Run) -> bool:
        """In a replay, the last reply is the answer as the hooks left it."""
        return False

    def confirm_lease(self) -> None:
        """Raise if the run was taken over. A process can freeze between a write and its call."""
        if self.store.lease_seconds and time.monotonic() - self._last_write_began > FRESH_SECONDS:
            for event in self.store.events(self.run_id, self._stored_count):
                if isinstance(event, ev.Resumed | ev.Stopped) and not event.scope:
                    raise RunBusy(f"Run {self.run_id} has been taken over.")

    def with_commits(self, work: Flow[None]) -> Generator[list[Job] | ev.Event, Any, None]:
        """Run a flow, storing and yielding its events before each of its waits."""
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
                    if ours:
                        raise
                    raise GoferError(f"The run failed. {message}") from error
                if self._unsaved:
                    yield from self._flush()
                done = yield jobs
        yield from self._flush()

    def _flush(self) -> Generator[list[Job] | ev.Event, Any, None]:
        # Taken one by one, since a model inside a user's function records from another thread.
        events = [self._unsaved.popleft() for _ in range(len(self._unsaved))]
        if stored := _to_store(events):
            self._last_write_succeeded, began = False, time.monotonic()
            yield from self.use_store(self.log.append, stored, self.run)
            self._last_write_succeeded, self._last_write_began = True, began
            self._stored_count += len(stored)
        for event in events:
            for listener in self.listeners:
                listener(event, self.run)
            if event is self.run.finished and self.run.live_output:  # a typed answer stays typed
                event = replace(self.run.live_output, at=event.at)
            yield event

    def use_store(self, method: Callable[..., Any], *args: object) -> Flow[Any]:
        return (yield from call(method, *args)) if self.store.is_blocking else method(*args)

    def close(self) -> None:
        """Store what the flow recorded as it was interrupted, and release the lease."""
        self._closed = True
        if not hasattr(self, "log"):
            return
        try:
            # After a write that failed or is still under way, this would leave a gap in the log.
            if self._last_write_succeeded and (stored := _to_store(self._unsaved)):
                with suppress(StoreError):
                    self.log.append(stored, self.run)
        finally:
            self.log.release()


def _to_store(events: Iterable[ev.Event]) -> list[ev.Event]:
    return [event for event in events if not isinstance(event, ev.Token | ev.Reset)]
