"""One process's work on a run: take its lease, rebuild its state, run the loop, and release it.

Starting, resuming and approving are all this one act, on a worker too. Nothing else writes a log.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gofer.core import events as ev
from gofer.core.calls import Decision, Pending
from gofer.core.errors import (
    Blocked,
    Conflict,
    GoferError,
    RunBusy,
    RunEnded,
    RunNotFound,
    StoreError,
    UsageError,
)
from gofer.core.run import Run
from gofer.core.text import as_text
from gofer.drivers.blocking import run_sync
from gofer.drivers.jobs import Flow, Job, call
from gofer.runtime.admission import prepare_start, redacted_start
from gofer.runtime.choices import activate
from gofer.runtime.config import ActiveAgent, AgentConfig
from gofer.runtime.decisions import check_agent, check_decisions, check_name
from gofer.runtime.inbox import end_due_waits, take_inbox, take_texts
from gofer.runtime.inputs import accepts_none, check_same_question
from gofer.runtime.log_writer import LogWriter
from gofer.runtime.loop import advance
from gofer.runtime.result import Result
from gofer.runtime.run_access import run_end_callbacks
from gofer.store.inbox import Item
from gofer.store.store import Store
from gofer.tools.masking import mask

NOT_KEPT = "[This run was cancelled before any hook had seen its question, so that was not kept.]"
CANCEL = Item("cancel", "", ev.Stopped("cancelled"))


@dataclass(eq=False)
class Session:
    config: AgentConfig
    writer: LogWriter
    start: ev.Started | None = None
    """How the run begins, if the store does not have it yet."""
    decisions: Sequence[Decision] = ()
    approver: Callable[[Pending], Decision | None] | None = None
    """Is asked about each pending call. Without an approver, or an answer, the run pauses."""
    unattended: bool = False
    """It is a server's or a worker's. So it goes on only if the log or the inbox says to, and an
    error that no caller would see fails the run."""
    is_replay: bool = False
    """Then its decisions have passed the hooks once already."""
    on_close: list[Callable[[], object]] = field(default_factory=list)
    """Cleanup callbacks. They run even if the session is interrupted, with no final event."""
    _failure: GoferError | None = None
    """Why a new run has no model or tools. It begins all the same, to be stored as failed."""

    @property
    def run(self) -> Run:
        return self.writer.run

    def flow(self) -> Generator[list[Job] | ev.Event, Any, Result[Any]]:
        """Yield jobs for a driver, and the new events for whoever streams them."""
        writer = self.writer
        writer.unattended = self.unattended
        try:
            yield from _load(writer, self.start, patient=not self.unattended)
            try:
                has_work = yield from self._open()
            except Exception as error:
                if not self.unattended or self.start or isinstance(error, StoreError):
                    raise
                why = mask(f"{type(error).__name__}: {error}")
                failure = error if isinstance(error, GoferError) else GoferError(why)
                yield from self._refuse(str(failure))
                raise failure from error.__cause__
            if has_work:
                yield from writer.with_commits(self._work())
        except GoferError as error:
            error.run_id = writer.run_id
            raise
        finally:
            _close(writer, *self.on_close)
        return Result.of(self.run, self.config.of(self.run).read_output)

    def stop(self) -> None:
        """Finish the calls under way, begin no more, and leave the run for another session."""
        self.writer.stop_requested = True

    def _open(self) -> Flow[bool]:
        """Check the run, and say whether there is work to do. An error leaves it as it was."""
        writer, log = self.writer, self.writer.log
        check_decisions(self.run, self.decisions, None)
        if self.run.is_final:
            return False
        if log.is_cancelled:
            _prepare_cancel(writer)
            return True
        if self.unattended and not (log.events or self.start):  # it may have been woken twice
            info = yield from writer.use_store(writer.store.run, writer.run_id)
            if info.refusal:
                self.run.apply(ev.Failed(info.refusal))
                return False
        check_name(self.run, self.config)
        if not log.events:
            self._check_context()
        try:
            self.config = (yield from activate(writer, self.config, self.run)).first
        except GoferError as error:
            if log.events:
                raise
            self._failure = error
        check_decisions(self.run, self.decisions, self.config)
        sent = [item.event.decision for item in log.inbox if isinstance(item.event, ev.Decided)]
        check_agent(self.run, self.config, [*self.decisions, *sent])
        for decision in self.decisions:
            if any(each.call == decision.call and each != decision for each in sent):
                raise Conflict(f"Call {decision.call} has been decided otherwise. Just resume.")
        if not log.events:
            if (started := self.run.started).conversation is not None:
                yield from writer.use_store(writer.store.claim, started.conversation, started.user)
            started, blocked = yield from self._prepare_start()
            if started.replaces and not self.is_replay:
                yield from _replace_turns(ActiveAgent(writer, self.config, Run(started)))
            writer.begin(started)
            if blocked:
                writer.record(blocked)
        elif self.run.status == "running":
            writer.record(ev.Resumed())
        return True

    def _check_context(self) -> None:
        if self.run.started.context is not None:
            ActiveAgent(self.writer, self.config, self.run).user_context()
            return
        for each in (self.config, *self.config.team.values()):
            if each.context_type and not accepts_none(each.context_type):
                raise UsageError(f"The agent {each.name} has a context_type. Pass context=.")

    def _prepare_start(self) -> Flow[tuple[ev.Started, ev.Stopped | None]]:
        """Check a new run's context and question, before anything of the question is logged."""
        started = self.config.stamp(self.run.started)
        ctx = ActiveAgent(self.writer, self.config, Run(started))
        if self.config.was_chosen:  # its tools may declare the type
            self._check_context()
        try:
            return (yield from prepare_start(ctx)), None
        except Blocked as blocked:
            return redacted_start(started), ev.Stopped("blocked", str(blocked))

    def _refuse(self, why: str) -> Generator[list[Job] | ev.Event, Any, None]:
        writer = self.writer
        if writer.log.events:
            if self.run.status == "running":  # it crashed, and the time since then is downtime
                writer.record(ev.Resumed())
            writer.record(ev.Failed(why))
        else:
            yield from writer.use_store(writer.log.refuse, why)
            self.run.apply(ev.Failed(why))
            yield from writer.read_inbox()
            if writer.log.is_cancelled:  # its sender found the run held, and left the rest to us
                _prepare_cancel(writer)
        yield from writer.finish()

    def _work(self) -> Flow[None]:
        writer, run = self.writer, self.run
        is_asked, is_behind = not self.unattended, run.started.conversation is not None
        if self._failure and run.status == "running":
            raise self._failure
        self._add(*self.decisions)
        while not run.is_final:
            ctx = ActiveAgent(writer, self._limited() if self.unattended else self.config, run)
            ctx.check_stop()
            if run.status == "running" and is_behind:
                yield from _recall(writer)
                is_behind = False
            elif run.status == "running":
                yield from _advance(ctx)
            elif not (yield from self._restart(ctx, is_asked)):
                if writer.is_saved:
                    return
                yield from writer.commit()  # which may bring more to read
            is_asked = False

    def _limited(self) -> AgentConfig:
        limits = dict(self.run.given_limits)
        for event in self._resumes():
            limits |= event.limits
        return self.config.with_limits(**limits) if limits else self.config

    def _resumes(self) -> list[ev.Resumed]:
        return [i.event for i in self.writer.log.inbox if isinstance(i.event, ev.Resumed)]

    def _add(self, *decisions: Decision) -> None:
        """Put decisions that were made here behind any that were sent from elsewhere."""
        items = (Item("decision", d.call, ev.Decided(d), "", self.is_replay) for d in decisions)
        self.writer.log.deliver(items)

    def _restart(self, ctx: ActiveAgent, is_asked: bool) -> Flow[bool]:
        """Resume a run that is paused, stopped or failed, if anything says to."""
        run = self.run
        if run.status == "paused":
            is_asked |= (yield from take_inbox(ctx)) | end_due_waits(ctx)
            if run.status == "paused" and (is_asked or (yield from self._ask_approver(ctx))):
                ctx.record(ev.Resumed())
        elif (resumes := self._resumes()) or is_asked:
            ctx.record(resumes[-1] if resumes else ev.Resumed())
        return run.status == "running"

    def _ask_approver(self, ctx: ActiveAgent) -> Flow[bool]:
        """Say whether something was decided, and nothing left for later."""
        before = self.run.pending
        for pending in before:
            while self.approver and pending in self.run.pending:  # again, after a bad edit
                if not (decision := (yield from call(self.approver, pending))):
                    break
                yield from self.writer.read_inbox()  # somebody else may have been quicker
                self._add(decision)
                yield from take_inbox(ctx)
            if pending in self.run.pending and pending.is_for_a_person:
                self.approver = None
                return False
        return self.run.status == "paused" and self.run.pending != before


def _replace_turns(ctx: ActiveAgent) -> Flow[None]:
    from gofer.runtime.replacing import replace_turns

    store = ctx.writer.store
    return ctx.writer.use_store(replace_turns, ctx, lambda id: run_sync(cancel_run(store, id)))


def _recall(writer: LogWriter) -> Flow[None]:
    """Read the conversation. A resumed run does so again, or it would repeat later turns' work."""
    started, known = writer.run.started, writer.run.as_recalled
    yield from writer.commit()  # from here on, nobody can delete what is about to be read
    about = started.conversation, started.user, started.run_id
    recalled: ev.Recalled = yield from writer.use_store(writer.store.recall, *about)
    if not known or recalled.messages != known.messages:
        writer.record(recalled)


def _advance(ctx: ActiveAgent) -> Flow[None]:
    """Work until the run pauses or ends, or until it is kept from that by what it is sent."""
    writer, run = ctx.writer, ctx.run
    writer.during_calls = partial(take_texts, ctx)
    yield from take_inbox(ctx)
    end_due_waits(ctx)
    if pending := (yield from advance(ctx)):
        yield from writer.read_inbox()
        if (yield from take_inbox(ctx)) | end_due_waits(ctx):
            return
        ctx.record(ev.Paused(tuple(pending)))
    yield from writer.commit()
    while answer := writer.refused_answer:
        writer.refused_answer = None
        yield from take_inbox(ctx, answer.log or as_text(answer.as_stored().output) or " ")
        if not run.has_news:
            run.live_output = answer
            ctx.record(answer.as_stored())
            yield from writer.commit()


def cancel_run(store: Store, run_id: str) -> Generator[list[Job] | ev.Event, Any, None]:
    """Send a cancel, and take it in unless another session has the run. This needs no agent."""
    writer = LogWriter(store, run_id, ())
    try:
        with suppress(RunBusy, RunEnded):
            yield from writer.use_store(store.send, run_id, [CANCEL])
            yield from _load(writer, None, patient=False)
            if not writer.run.is_final:
                _prepare_cancel(writer)
                yield from writer.finish()
    finally:
        _close(writer)


def _load(writer: LogWriter, start: ev.Started | None, patient: bool) -> Flow[None]:
    """Take the lease, and fold the log. A run that has not begun is only its first event."""
    events = yield from writer.acquire(patient)
    queued = [item.event for item in writer.log.inbox if item.kind == "start"]
    if not (known := events or queued or ([start] if start else [])):
        yield from writer.use_store(writer.store.events, writer.run_id)  # raises, naming the store
        raise RunNotFound(f"There is no run {writer.run_id!r}.")
    writer.run = writer.log.folded or Run.of(known)
    writer.written_usage = writer.run.usage
    if start and known[0] is not start:
        check_same_question(start, writer.run.started)


def _prepare_cancel(writer: LogWriter) -> None:
    started = writer.run.started
    if writer.log.events:
        if writer.run.status == "running":  # it crashed, and the time since then is downtime
            writer.record(ev.Resumed())
    elif any(item.kind == "start" and item.screened for item in writer.log.inbox):
        writer.begin(started)
    else:
        writer.begin(replace(redacted_start(started), inputs={"input": NOT_KEPT}))


def _close(writer: LogWriter, *callbacks: Callable[[], object]) -> None:
    steps: list[Callable[[], object]] = [*writer.cleanups, partial(_release, writer), *callbacks]
    with ExitStack() as each:  # so that one which raises keeps no other from running
        for step in reversed(steps):
            each.callback(step)


def _release(writer: LogWriter) -> None:
    if hasattr(writer, "run"):
        writer.run.configs.clear()  # a paused run may be kept for the next session
        writer.run.other_cost = None
    writer.close()
    if hasattr(writer, "run") and writer.run.status != "paused":
        run_end_callbacks(writer.store, writer.run_id)
