"""What a user's `Context` can read of a run, and do to it."""

import hmac
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from gofer.core.call_state import CallState
from gofer.core.calls import UNREADABLE, Step
from gofer.core.context import RunAccess
from gofer.core.errors import RunNotFound, UsageError
from gofer.core.events import Emitted, Replied, Started
from gofer.core.run import Run
from gofer.core.text import as_text, to_jsonable
from gofer.runtime.log_writer import LogWriter
from gofer.store.store import Store

MOST_EMITTED = 100_000

_at_end: dict[tuple[Store, str], list[Callable[[], object]]] = {}
"""Kept for the process and not for a session, since they outlast a pause."""


@dataclass
class LiveRun(RunAccess):
    writer: LogWriter
    run: Run
    call: int | None
    held_replies: list[Replied]

    def steps(self) -> list[Step]:
        self.was_read = True
        return self.run.steps(own_objects=False)

    def all_steps(self) -> list[Step]:
        return [call.step(own_objects=False) for call in self._newest_calls()][::-1]

    def past_steps(self) -> Iterator[Step]:
        yield from (call.step(own_objects=False) for call in self._newest_calls())
        for run in earlier_runs(self.writer.store, self.writer.run.started):
            yield from (call.step() for call in _newest_calls(run))

    def at_end(self, callback: Callable[[], object]) -> None:
        _at_end.setdefault((self.writer.store, self.writer.run_id), []).append(callback)

    def emit(self, data: object) -> None:
        call, data = self._call("emit"), to_jsonable(data)
        if len(as_text(data)) > MOST_EMITTED:
            raise UsageError(f"A report of progress may have {MOST_EMITTED:,} characters at most.")
        if not self.run.calls[call].ended:  # a tool that timed out runs on
            self.writer.post(Emitted(call, data), self.run.started.scope)

    def reply_token(self) -> str:
        call_id = f"{self.writer.run_id}:{self.run.path(self._call('reply_token'))}"
        return sign_call(call_id, self.writer.log.secret)

    def _call(self, name: str) -> int:
        if self.call is None:
            raise UsageError(f"Only the context of a tool's call has {name}.")
        return self.call

    def _newest_calls(self) -> Iterator[CallState]:
        self.was_read = True
        return (call for run in self.run.lineage for call in _newest_calls(run))


def sign_call(call_id: str, secret: str) -> str:
    """Make a reply token. It names its call, so that it needs no table of its own."""
    signature = hmac.new(secret.encode(), call_id.encode(), "sha256").hexdigest()[:32]
    return f"{call_id.encode().hex()}-{signature}"


def run_end_callbacks(store: Store, run_id: str) -> None:
    for callback in _at_end.pop((store, run_id), ()):
        callback()


def earlier_runs(store: Store, started: Started) -> Iterator[Run]:
    """The other runs of a run's conversation that are still stored, newest first."""
    seen, limit = {started.run_id}, 50
    while started.conversation is not None:
        runs = store.runs(conversation=started.conversation, limit=limit)
        for info in runs:
            if info.id not in seen and info.user == started.user and info.steps:
                seen.add(info.id)
                with suppress(RunNotFound):
                    yield store.load(info.id)
        if len(runs) < limit:
            return
        limit *= 4  # the run at which a page ends may be pruned before the next is read


def _newest_calls(run: Run) -> Iterator[CallState]:
    for call in reversed(run.calls):
        if call.ended and call.planned.tool != UNREADABLE:
            yield call
            if child := run.children.get(call.number):
                yield from _newest_calls(child)
