"""What a chat's request does to its conversation, and the run that it then follows.

Only a request's last question and its replies count. All else comes from the store.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, get_args

from gofer.core import events as ev
from gofer.core.calls import Decision, Pending
from gofer.core.errors import Conflict, GoferError, RunBusy, RunEnded, RunNotFound
from gofer.core.messages import File
from gofer.core.run import Run
from gofer.drivers.asynchronous import adrive, run_async
from gofer.runners.local import Stopping
from gofer.runners.sweep import EVERY_SECONDS
from gofer.runtime.client import FIRST_POLL
from gofer.runtime.hooks import Hooks
from gofer.runtime.inputs import check_same_question, new_run_id
from gofer.server.callers import Caller
from gofer.server.pieces import Begun, Piece, Pieces, Said, is_said, path_of
from gofer.server.retries import digest
from gofer.server.service import Service
from gofer.store.store import RunInfo

SHORT_TIMER_SECONDS = 60
"""A stream stays open through a timer that is no longer than this."""
BUSY_SECONDS = 30
UNDER_WAY = ("running", "paused")
SAID = ":said-"
"""In the id of a message that a run was given while it was under way."""


@dataclass
class Question:
    id: str | None
    """The browser's id for the message. One that the conversation has is a retry, or an edit."""
    text: str
    files: Sequence[File] = ()
    tools: Sequence[dict[str, Any]] = ()
    request: str = field(default_factory=new_run_id)
    """The id of the request that brought it."""
    joins: Collection[str] = get_args(ev.Status)
    """The same words again get the old run if it has such a status, and else another answer."""
    edits: bool = False


class Reply(NamedTuple):
    id: str
    """That of an `Offer` or, for a result, of its call."""
    decide: Callable[[Pending], Decision]
    is_result: bool = False

    def is_for(self, run_id: str, pending: Pending) -> bool:
        if not self.is_result:
            return self.id == f"{run_id}:{pending.id}"
        return self.id == f"{run_id}:{path_of(pending.id)}" and pending.kind in (
            "result",
            "question",
        )


class View(NamedTuple):
    """The part of a run that a browser lacks: from `start` on, once the user has `said` so much."""

    run_id: str
    start: int = 0
    said: int = 0
    sent_at: int | None = None
    """How long the log was when the request added to the run's inbox."""

    @property
    def message_id(self) -> str:
        return f"{self.run_id}:answer-{self.said}" if self.said else self.run_id


def question_id(run_id: str) -> str:
    """A run that replaces another has its id up to the `~`, so a question's id outlasts edits."""
    return f"{run_id.partition('~')[0]}:question"


class Turns:
    """One caller's dealings with one conversation."""

    def __init__(self, service: Service, caller: Caller, conversation: str) -> None:
        self.service, self.caller, self.conversation = service, caller, conversation
        self.runs, self.store = service.runs, service.agent.store
        self.turns: list[str] = []
        self.reader: RunInfo | None = None
        """The run that `has_read` the request's text already, or else the one under way."""
        self.has_read = False

    async def take(self, question: Question | None, replies: Sequence[Reply] = ()) -> View:
        """Settle the calls that are replied to. If there are none, the question is what counts."""
        async with self._alone(question):
            view, decisions = None, list[Decision]()
            if replies:
                view, decisions = await asyncio.to_thread(self._match, replies)
            known = self._run_of(question) if question else None
            # An AG-UI thread still ends with its old question when a stale tab resumes it.
            is_stale = known and not all(reply.is_result for reply in replies)
            if question and not (decisions or is_stale):
                return await self._ask(question, known)
            if not view:
                raise Conflict("The request has no new message, and nothing that a call waits for.")
            if question and not known:  # first, so that the run's next request has it
                await self._send(view.run_id, question)
            if decisions:
                await run_async(self.runs.resume(view.run_id, decisions))
            return view

    async def tell(self, question: Question) -> tuple[str, bool]:
        """Give a text to the run under way, or else start a turn. Say if that run is new."""
        async with self._alone(question):
            if known := self._run_of(question):
                if question.id and not await asyncio.to_thread(self._is_same, known, question):
                    raise Conflict(f"The id {question.id!r} is another text's. Give each its own.")
                return known, False
            if self.reader:
                with suppress(RunEnded):
                    await self._send(self.reader.id, question)
                    return self.reader.id, False
            return (await self._start(question)).run_id, True

    def rejoin(self, run_id: str) -> View:
        """View a run's last message again. It blocks."""
        return View(run_id, said=sum(map(is_said, self.store.events(run_id))))

    def latest(self, limit: int = 1) -> list[RunInfo]:
        runs = self.store.runs(conversation=self.conversation, user=self.caller.user, limit=limit)
        return [run for run in runs if run.user == self.caller.user and self.caller.sees(run)]

    def pieces(self, run_id: str) -> Pieces:
        config = self.service.agent.config
        is_whole = all(
            each.planner.answers_verbatim and not Hooks(each.hooks).on_answer
            for each in (config, *config.team.values())
        )
        return Pieces(run_id, self.caller, config.name if is_whole else None)

    async def follow(self, view: View) -> AsyncIterator[Iterable[Piece]]:
        """Yield a view's pieces in batches, the last of which ends with an `End`."""
        pieces, error = self.pieces(view.run_id), ""

        def seen(position: int, event: ev.Event) -> Iterator[Piece]:
            for piece in pieces.of(position, event):
                if isinstance(piece, Said) and pieces.said == view.said:
                    pieces.shown.clear()
                    yield Begun(view.message_id, view.run_id)
                elif position >= view.start and pieces.said >= view.said:
                    yield piece

        if not (view.start or view.said):
            yield [Begun(view.message_id, view.run_id)]
        try:
            async for batch in self._entries(view.run_id, pieces):
                yield [piece for entry in batch for piece in seen(*entry)]
                if error := _refusal(batch, view.sent_at):
                    break
        except GoferError as failure:
            error = str(failure) if self.caller.staff else ev.UNEXPLAINED
        yield pieces.end(error)

    async def _entries(
        self, run_id: str, pieces: Pieces
    ) -> AsyncIterator[Sequence[tuple[int, ev.Event]]]:
        position = 0
        while True:
            async for batch in adrive(self.runs.follow(run_id, position)):
                position = batch[-1].position + batch[-1].stored if batch else position
                yield batch
                if isinstance(pieces.ending, ev.Finished):
                    return
            if self.runs.closed:
                raise Stopping
            if not position:  # it was refused before it began
                raise GoferError((await asyncio.to_thread(self.store.run, run_id)).refusal)
            soon = time.time() + SHORT_TIMER_SECONDS
            waits = pieces.pending.values()
            if not (waits and all(p.kind == "timer" and p.due and p.due < soon for p in waits)):
                return
            await asyncio.sleep(EVERY_SECONDS)
            yield ()

    @asynccontextmanager
    async def _alone(self, question: Question | None) -> AsyncIterator[None]:
        """Read the conversation under a lease, so that its requests take turns on any server."""
        name = f"turns:{digest([self.conversation, self.caller.user], 16)}"
        give_up = time.monotonic() + BUSY_SECONDS
        while True:
            with suppress(RunBusy):
                lease = await asyncio.to_thread(self.store.acquire, name)
                break
            if time.monotonic() > give_up:
                raise Conflict("The conversation is busy. Try again shortly.")
            await asyncio.sleep(FIRST_POLL)
        try:
            await asyncio.to_thread(self._read, question.id if question else None)
            yield
        finally:
            lease.release()

    def _read(self, text_id: str | None) -> None:
        recent = self.latest(3)
        ids = self.store.turn_ids(self.conversation, self.caller.user)
        newest = [info.id for info in recent[:1]]  # which may have no turn yet
        self.turns = [*(run_id for run_id in ids if run_id not in newest), *newest]
        given = [r for r in recent if text_id and self.store.checksums(r.id, f"text:{text_id}")]
        # One that a program left by Ctrl-C is `running` too, but no server will take it up.
        served = [r for r in recent[:1] if "request" in r.origin or not r.interrupted]
        readers = given or [info for info in served if info.status in UNDER_WAY]
        self.reader, self.has_read = next(iter(readers), None), bool(given)

    async def _ask(self, question: Question, known: str | None) -> View:
        if known is not None and await asyncio.to_thread(self._is_retry, known, question):
            return View(known)
        if SAID in (question.id or ""):
            raise Conflict("That message is part of a turn. Edit or repeat the turn's question.")
        if self.reader and not known:
            with suppress(RunEnded):
                if view := await self._interject(self.reader, question):
                    return view
        return await self._start(question, replaces=known)

    async def _interject(self, run: RunInfo, question: Question) -> View | None:
        """Give a message to a run that works or has asked for it. Any other would not reply."""
        events = await asyncio.to_thread(self.store.events, run.id)
        said = sum(map(is_said, events))
        if self.has_read:
            await self._send(run.id, question)  # which refuses other words under that id
            return View(run.id, said=max(said, 1))
        if run.status == "running":
            await self._send(run.id, question)
        else:
            pending = (await asyncio.to_thread(Run.of, events)).pending
            asking = [p for p in pending if p.question and p.schema is None]
            if question.files or not asking:
                return None
            await run_async(self.runs.send(run.id, asking[0].answer(question.text), question.id))
        return View(run.id, said=said + 1, sent_at=len(events))

    async def _send(self, run_id: str, question: Question) -> None:
        if question.files:
            raise Conflict("A file cannot join an answer under way. Send it once that has ended.")
        await run_async(self.runs.send(run_id, question.text, question.id))

    async def _start(self, question: Question, replaces: str | None = None) -> View:
        run_id = self._first_id(question)
        if replaces:
            run_id = f"{replaces.partition('~')[0]}~{new_run_id()}"
        started = self._first_event(question, run_id, replaces)
        started = replace(started, origin={**started.origin, "request": question.request})
        await run_async(self.runs.submit(started, is_new=bool(replaces or not self.turns)))
        return View(run_id)

    def _first_event(self, question: Question, run_id: str, replaces: str | None) -> ev.Started:
        return self.service.first_event(
            self.caller, question.text, conversation=self.conversation, run_id=run_id,
            replaces=replaces, files=question.files, caller_tools=question.tools,
        )  # fmt: skip

    def _first_id(self, question: Question) -> str:
        return digest([self.conversation, self.caller.user, question.id or new_run_id()], 12)

    def _run_of(self, question: Question) -> str | None:
        ids = question.id, question_id(self._first_id(question))
        return next((run_id for run_id in reversed(self.turns) if question_id(run_id) in ids), None)

    def _is_same(self, run_id: str, question: Question) -> bool:
        with suppress(Conflict, RunNotFound):
            old = self.store.started(run_id)
            new = self._first_event(question, run_id, old.replaces)
            check_same_question(replace(new, context=None), old)
            return True
        return False

    def _is_retry(self, run_id: str, question: Question) -> bool:
        drops_turns = question.edits and run_id != self.turns[-1]
        if drops_turns or not self._is_same(run_id, question):
            return False
        info = self.store.run(run_id)
        return info.status in question.joins or question.request == info.origin.get("request")

    def _match(self, replies: Sequence[Reply]) -> tuple[View | None, list[Decision]]:
        """Find the pause that is replied to, and the decisions that nobody has made already."""
        run_id, events = replies[-1].id.rpartition(":")[0], []
        if run_id in self.turns:
            with suppress(RunNotFound):
                events = self.store.turn_events(self.conversation, run_id)
        if not (pause := max(_pause_of(reply, run_id, events) for reply in replies)):
            return None, []
        run, decisions = Run.of(events), []
        own_tools = {spec.name for spec in run.started.caller_tools}
        for pending in run.pending:
            reply = next((each for each in replies if each.is_for(run_id, pending)), None)
            if reply and not self.store.checksums(run_id, f"decision:{pending.id}"):
                decisions.append(reply.decide(pending))
                self.caller.check(decisions[-1], pending, own_tools)
        return View(run_id, pause + 1, sent_at=len(events)), decisions


def _pause_of(reply: Reply, run_id: str, events: Sequence[ev.Event]) -> int:
    """Find where a call began to wait. A stray result gets 0, as a history may hold anything."""
    for position, event in enumerate(events):
        if isinstance(event, ev.Paused) and any(reply.is_for(run_id, p) for p in event.pending):
            return position
    if reply.is_result:
        return 0
    raise Conflict(f"No call {reply.id!r:.100} has waited in this conversation.")


def _refusal(batch: Sequence[tuple[int, ev.Event]], sent_at: int | None) -> str:
    """Say why what the request sent was not used, such as that a hook blocked it."""
    for position, event in batch if sent_at is not None else ():
        if isinstance(event, ev.Ignored) and event.kind != "reply" and position >= (sent_at or 0):
            why = event.why if event.why.startswith(ev.HOOK_BLOCKED) else ""
            return f"That was not passed on. {why}".strip()
    return ""
