"""From a run's events to the pieces that a chat shows of it, in any protocol.

Tokens only bring text sooner. The stored events give the same pieces, so a reload loses nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from gofer.core import events as ev
from gofer.core.calls import UNREADABLE, Pending
from gofer.core.messages import AIMessage, File
from gofer.core.text import as_text
from gofer.runtime.result import STOPPED
from gofer.server.callers import Caller


class Begun(NamedTuple):
    """The browser is to show what follows as a message of its own."""

    id: str
    run_id: str


class Step:
    """A reply begins, with its calls."""


class Opened(NamedTuple):
    """A block of text or reasoning begins. Only one is open at a time."""

    id: str
    reasoning: bool


class Written(NamedTuple):
    block: Opened
    text: str


class Closed(NamedTuple):
    block: Opened
    withdrawn: bool
    """The model began again, and wrote something else."""


class Called(NamedTuple):
    id: str
    tool: str
    args: dict[str, Any]
    is_news: bool


class Returned(NamedTuple):
    id: str
    result: Any
    failed: bool
    denied: bool = False


class Progress(NamedTuple):
    id: str
    data: Any


class Given(NamedTuple):
    run_id: str
    file: File


class Said(NamedTuple):
    """The user's words within a run: a text that it was sent, or the answer to its question."""

    text: str


class Offer(NamedTuple):
    """A pending call that this caller may settle."""

    id: str
    call: str
    pending: Pending


@dataclass
class End:
    state: dict[str, Any]
    """The run's `runId`, `status`, `reason` and `pending` calls, and `at` what time it halted."""
    offers: list[Offer]
    error: str = ""
    output: Any = None


Piece: TypeAlias = (
    Begun | Step | Opened | Written | Closed | Called | Returned | Progress | Given | Said | End
)


@dataclass
class _Draft:
    """A reply's text or reasoning. After a reset, what is `written` starts again behind `sent`."""

    sent: str = ""
    written: str = ""


class Pieces:
    """A reply is shown only as the answer that is made of it, unless its agent is `verbatim`."""

    def __init__(self, run_id: str, caller: Caller, verbatim: str | None) -> None:
        self.run_id, self.caller, self.verbatim, self.agent = run_id, caller, verbatim, ""
        self.speaker = ""
        """The agent that the run was last handed to."""
        self.own_tools: set[str] = set()
        self.ending: ev.Event | None = None
        self.pending: dict[str, Pending] = {}
        self.calls: dict[str, Called] = {}
        """Those that have not ended, by their paths."""
        self.shown: set[str] = set()
        """The paths of the calls that the message being written has."""
        self.said = 0
        self._denied: set[str] = set()
        self._asked: set[str] = set()
        self._drafts: dict[bool, _Draft] = {}
        self._block: Opened | None = None
        self._reply = AIMessage("")
        self._position = self._step = 0

    def of(self, position: int, event: ev.Event) -> Iterator[Piece]:
        self._position = position
        match event:
            case ev.Token(text, reasoning, unparsed=False) if not event.scope:
                yield from self._write(text, reasoning)
            case ev.CallStarted() | ev.CallEnded():
                yield from self._of_call(event)
            case ev.Emitted(call, data):
                yield Progress(f"{self.run_id}:{(*event.scope, call)[0]}", data)
            case ev.Delivered(files=files):
                yield from (Given(self.run_id, file) for file in files)
            case _ if not event.scope:
                yield from self._of_run(event)

    def end(self, error: str = "") -> Iterator[Piece]:
        ending, pending = self.ending, self.caller.waiting(self.pending.values(), self.own_tools)
        status = type(ending).__name__.lower() if ending else "running"
        state = {"runId": self.run_id, "status": status, "reason": getattr(ending, "reason", None)}
        state |= {"pending": [each.to_dict() for each in pending], "at": ending and ending.at}
        state |= {"agent": self.speaker} if self.speaker else {}
        offers = [
            Offer(f"{self.run_id}:{each.id}", f"{self.run_id}:{path_of(each.id)}", each)
            for each in pending
            if self.caller.may_settle(each, self.own_tools)
        ]
        if isinstance(ending, ev.Failed):
            error = ending.error if self.caller.staff else ev.UNEXPLAINED
        output = ending.output if isinstance(ending, ev.Finished) else None
        yield from self._close()
        yield End(state, offers, error, output)

    def _of_run(self, event: ev.Event) -> Iterator[Piece]:
        match event:
            case ev.Started():
                self.agent = event.agent
                self.own_tools = {spec.name for spec in event.caller_tools}
            case ev.HandedOff(agent):
                self.speaker = agent
            case ev.Requested(purpose="move") if not self._drafts:
                yield from self._begin_step()
            case ev.Requested() | ev.Reset():
                for draft in self._drafts.values():
                    draft.written = ""
            case ev.Replied(message=message, purpose="move") if self.agent == self.verbatim:
                self._reply = message
            case ev.Planned([first, *_]) if first.tool == UNREADABLE:
                yield from self._end_reply(withdrawn=True)
            case ev.Planned():
                yield from self._complete(self._reply.content)
            case ev.Received(text):
                yield from self._end_reply()
                yield from self._hear(text)
            case ev.Decided(decision):
                pending = self.pending.pop(path := path_of(decision.call), None)
                if decision.verdict == "deny" and pending and not pending.is_wait:
                    self._denied.add(path)
                elif is_said(event):
                    yield from self._hear(decision.result)
            case ev.Resumed():
                self.ending, self.pending = None, {}
            case ev.Paused():
                yield from self._pause(event)
            case ev.Finished():
                self.ending = event = event.as_stored()
                yield from self._complete(as_text(event.output))
            case ev.Stopped() | ev.Failed():
                yield from self._stop(event)

    def _of_call(self, event: ev.CallStarted | ev.CallEnded) -> Iterator[Piece]:
        """Of a sub-agent's calls, only those that have waited are shown."""
        path = ".".join(map(str, (*event.scope, event.call)))
        if event.tool == UNREADABLE or (event.scope and path not in self.calls):
            return
        is_open = self.caller.sees_call(event.tool) or event.tool in self.own_tools
        if isinstance(event, ev.CallStarted):
            yield self._call(path, event.tool, event.args if is_open else {})
            return
        if path not in self.shown:
            yield self._call(path, event.tool, {})
        result = event.result if is_open else None
        if event.failed:  # an error may quote anything, such as an address or a query
            brief = "The call was denied." if path in self._denied else "The call did not succeed."
            result = event.text if self.caller.staff or event.tool in self.own_tools else brief
        yield Returned(self.calls.pop(path).id, result, event.failed, path in self._denied)

    def _call(self, path: str, tool: str, args: dict[str, Any]) -> Called:
        """Arguments that were shown for an approval stay, even if the tool's are hidden."""
        before = self.calls[path].args if path in self.calls else {}
        is_news = path not in self.shown or args not in ({}, before)
        self.shown.add(path)
        self.calls[path] = Called(f"{self.run_id}:{path}", tool, args or before, is_news)
        return self.calls[path]

    def _pause(self, event: ev.Paused) -> Iterator[Piece]:
        pending = self.caller.waiting(event.pending, self.own_tools)
        self.ending, self.pending = event, {path_of(each.id): each for each in pending}
        # `useChat` sends its decisions once all of a step's calls are settled, which the call of a
        # sub-agent is not.
        if any("." in path for path in self.pending.keys() - self.shown):
            yield Step()
        for path, each in self.pending.items():
            if (called := self._call(path, each.tool, each.args)).is_news:
                yield called
        for each in pending:
            doubt = each.kind == "uncertain" and f"A call of {each.tool} may already have run."
            if (text := each.question or doubt) and each.id not in self._asked:
                self._asked.add(each.id)
                yield from self._note(text, f"question-{each.id}")

    def _stop(self, event: ev.Stopped | ev.Failed) -> Iterator[Piece]:
        self.ending, self.pending = event, {}
        yield from self._end_reply()
        if isinstance(event, ev.Failed):
            return
        for call in (self.calls[path] for path in sorted(self.shown & self.calls.keys())):
            if event.reason in ("cancelled", "blocked"):
                yield Returned(call.id, STOPPED[event.reason], failed=True)
            else:  # it may yet run. `useChat` would send its approval for ever, unless told again
                yield call._replace(is_news=False)
        if event.reason != "cancelled":
            why = f"{STOPPED[event.reason]} {event.detail}".strip()
            yield from self._note(why, f"stopped-{self._position}")

    def _hear(self, text: str) -> Iterator[Piece]:
        self.said += 1
        yield Said(text)

    def _note(self, text: str, name: str) -> Iterator[Piece]:
        block = Opened(f"{self.run_id}:{name}", False)
        yield from (block, Written(block, text), Closed(block, False))

    def _begin_step(self) -> Iterator[Piece]:
        self._drafts, self._step = {False: _Draft(), True: _Draft()}, self._position
        yield Step()

    def _write(self, text: str, reasoning: bool) -> Iterator[Piece]:
        if not self._drafts:
            yield from self._begin_step()
        if reasoning and (self._drafts[False].sent or not self.caller.staff):
            return
        draft = self._drafts[reasoning]
        draft.written += text
        if draft.sent.startswith(draft.written):  # after a reset, a model often writes the same
            return
        if not draft.written.startswith(draft.sent):
            yield from self._close(withdrawn=True)
            draft.sent = ""
        if not self._block or self._block.reasoning != reasoning:
            yield from self._close()
            kind = "reasoning" if reasoning else "text"
            self._block = Opened(f"{self.run_id}:{kind}-{self._step}", reasoning)
            yield self._block
        yield Written(self._block, draft.written[len(draft.sent) :])
        draft.sent = draft.written

    def _complete(self, text: str) -> Iterator[Piece]:
        """Make up for any tokens that did not come, and end the reply."""
        if not (self._drafts and self._drafts[True].sent):
            yield from self._write(self._reply.reasoning, reasoning=True)
        draft = self._drafts[False]
        if text.strip() != draft.sent.strip():
            if draft.sent.startswith(text):
                yield from self._close(withdrawn=True)
                draft.sent = ""
            draft.written = ""
            yield from self._write(text, reasoning=False)
        yield from self._end_reply()

    def _end_reply(self, withdrawn: bool = False) -> Iterator[Piece]:
        self._drafts, self._reply = {}, AIMessage("")
        yield from self._close(withdrawn)

    def _close(self, withdrawn: bool = False) -> Iterator[Piece]:
        if block := self._block:
            self._block = None
            yield Closed(block, withdrawn)


def is_said(event: ev.Event) -> bool:
    if isinstance(event, ev.Decided):
        return event.decision.verdict == "answer" and isinstance(event.decision.result, str)
    return isinstance(event, ev.Received)


def path_of(pending_id: str) -> str:
    return pending_id.partition("-")[0]
