"""Running a recorded run again, with today's prompts and tools but its recorded replies."""

from __future__ import annotations

import os
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest
from math import inf
from pathlib import Path
from typing import Any

from gofer.core import events as ev
from gofer.core.calls import READ_RESULT, Call, Decision, Pending, path_of
from gofer.core.errors import ModelError, ReplayDiffers, RunNotFound, UsageError
from gofer.core.loop_guard import DEMAND, WARNING
from gofer.core.messages import AIMessage, Message, text_of
from gofer.core.request_diff import common_start
from gofer.core.requests import LISTING_SEPARATOR, ToolSpec
from gofer.core.run import Run
from gofer.core.text import as_text
from gofer.drivers.blocking import run_sync
from gofer.runtime.config import AgentConfig
from gofer.runtime.log_writer import LogWriter
from gofer.runtime.result import Result
from gofer.runtime.session import Session
from gofer.store import codec
from gofer.store.in_memory import MemoryStore
from gofer.store.store import Store
from gofer.tools.schema import lean

CONTEXT = 80
"""How many characters are quoted on each side of a difference."""
_CHANGES = (
    ev.Recalled, ev.Remembered, ev.Withheld, ev.Shrunk, ev.Summarised, ev.Warned, ev.Received,
)  # fmt: skip


def export(store: Store, run_id: str, path: str | os.PathLike[str]) -> None:
    Path(path).write_text(codec.dumps(begun(store, run_id)), encoding="utf-8")


def begun(store: Store, run_id: str) -> list[ev.Event]:
    if events := store.events(run_id):
        return events
    raise UsageError(f"Run {run_id} has not begun, so it has no events yet.")


def replay(
    config: AgentConfig, store: Store, run: str | os.PathLike[str], run_tools: bool
) -> Result[Any]:
    """Replay the store's run of that id or, if it has none, the file of that name."""
    try:
        events = begun(store, os.fspath(run))
    except RunNotFound:
        try:
            events = codec.loads(Path(run).read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError) as error:
            raise UsageError(f"{run} is no stored run, nor an exported one: {error}") from error
    writer = _Replay(events, run_tools)
    started = config.stamp(writer.recording.started)
    return run_sync(Session(config, writer, started, approver=writer.decide, is_replay=True).flow())


@dataclass
class _Exchange:
    """A request for a move, what had happened to the context since the last, and the outcome."""

    changes: list[ev.Event] = field(default_factory=list)
    kept: int = sys.maxsize
    """How many leading messages are those of the exchange before. `messages` follow them."""
    messages: Sequence[Message] = ()
    tools: tuple[ToolSpec, ...] = ()
    outcome: ev.Replied | ev.Failed | None = None


class _RecordedHistory(MemoryStore):
    def __init__(self, events: list[ev.Event], is_spent: Callable[[], bool]) -> None:
        super().__init__()
        self.is_spent = is_spent
        self.recalled = [event for event in events if isinstance(event, ev.Recalled)]

    def recall(self, conversation: str, user: str | None = None, run_id: str = "") -> ev.Recalled:
        empty = super().recall(conversation, user)
        return self.recalled[0] if self.recalled else empty

    def daily_cost(self, user: str) -> float:
        return inf if self.is_spent() else -inf


class _Replay(LogWriter):
    """Answers from the recording, and compares with it whatever is recorded now."""

    def __init__(self, events: list[ev.Event], run_tools: bool) -> None:
        self.recording, self.run_tools = Run.of(events), run_tools
        self.exchanges = _exchanges(events)
        self.expected: dict[ev.Scope, list[Message]] = defaultdict(list)
        self.asked: dict[ev.Scope, ev.Requested] = {}
        self.difference: str | None = None
        self.decisions: dict[ev.Scope, deque[Decision]] = defaultdict(deque)
        for event in events:
            if isinstance(event, ev.Decided):
                self.decisions[path_of(event.decision.call)].append(event.decision)
        store = _RecordedHistory(events, self.is_day_spent)
        super().__init__(store, self.recording.started.run_id, [self.check])

    def is_day_spent(self) -> bool:
        """Other runs had a part in that, so it happens where it did in the recording."""
        left = (each.outcome for exchanges in self.exchanges.values() for each in exchanges)
        return self.recording.reason == "max_daily_cost" and not any(left)

    def decide(self, pending: Pending) -> Decision | None:
        """An approval never ends a wait. One that is in the way is left over from a crash."""
        decisions = self.decisions[path_of(pending.id)]
        while pending.is_wait and decisions and decisions[0].verdict == "approve":
            decisions.popleft()
        return replace(decisions.popleft(), call=pending.id) if decisions else None

    def recorded_changes(self, run: Run) -> list[ev.Event]:
        """Cuts, summaries and warnings depend on the provider and the clock, so they are copied."""
        if not (recorded := self.exchanges[run.started.scope]):
            return []
        changes, recorded[0].changes = recorded[0].changes, []
        return changes

    def recorded_reply(self, run: Run) -> ev.Replied:
        scope, now = run.started.scope, run.last_request
        where = f"request {run.iterations + 1}{_inside(run)}"
        exchange = self.exchanges[scope].popleft() if self.exchanges[scope] else None
        if not (exchange and exchange.outcome):
            self.differ(where, "no request", "a request")
            raise ModelError("The recording has no more replies.")
        if exchange.tools != now.tools:
            self.differ(f"{where}, the tools", _tools(exchange.tools), _tools(now.tools))
        # What both requests share with the ones before has been compared already.
        expected, start = self.expected[scope], min(exchange.kept, self.asked[scope].kept)
        expected[exchange.kept :] = exchange.messages
        for number, pair in enumerate(zip_longest(expected[start:], now.messages[start:]), start):
            self.differ(f"{where}, message {number + 1}", *map(_message, pair))
        if isinstance(exchange.outcome, ev.Failed):
            raise ModelError(exchange.outcome.error)
        return exchange.outcome

    def recorded_call(self, run: Run, call: int, may_run: bool) -> list[ev.Event]:
        calls = self.recording.at(run.started.scope).calls
        was = calls[call] if call < len(calls) else None
        is_skipped = was and was.decision and not was.waiting and (was.is_denied or not was.started)
        # A person may have edited it after a crash, and a replay does not pause there.
        edit = was.edited if was and was.edited != run.calls[call].edited else None
        if (may_run or self.run_tools) and not is_skipped and edit is None:
            return []
        if not (was and (end := was.ended or was.waiting)):
            return [ev.CallEnded(call, run.calls[call].planned.tool, "not run", failed=True)]
        place = run.started.scope, call
        delivered = (each for each in self.recording.delivered if (each.scope, each.call) == place)
        edits = [] if edit is None else [ev.Decided(Decision(str(call), "approve", edit))]
        waits = [was.waiting] if was.waiting and was.ended else []
        return [*edits, was.started, *waits, *delivered, end] if was.started else [*edits, end]

    def as_recorded(self, run: Run) -> Run:
        with suppress(KeyError):  # the replay differs, and is about to say so
            return self.recording.at(run.started.scope)
        return run

    def is_recorded_answer(self, run: Run) -> bool:
        return not any(each.outcome for each in islice(self.exchanges[run.started.scope], 1))

    def record(self, event: ev.Event, scope: ev.Scope = ()) -> None:
        if isinstance(event, ev.CallEnded) and (end := self._ended(self.run.at(scope), event.call)):
            event = replace(event, compact=end.compact)
        elif isinstance(event, ev.Waiting):  # the recording says how it ends, and not the clock
            event = replace(event, due=None)
        if isinstance(event, ev.Finished) and not scope and self.exchanges[()]:
            if any(isinstance(each, ev.Received) for each in self.exchanges[()][0].changes):
                self.run.live_output = None  # it was sent a text just before it could end
                for change in self.recorded_changes(self.run):
                    super().record(change)
                return
        elif isinstance(event, ev.Requested):
            self.asked[scope] = event
        elif isinstance(event, ev.Planned) and (run := self.run.at(scope)).started.is_workflow:
            recorded = self.as_recorded(run).calls
            for number, now in enumerate(event.calls, len(run.calls)):
                was = _step(recorded[number].planned) if number < len(recorded) else "no step"
                self.differ(f"step {number}{_inside(run)}", was, _step(now))
        super().record(event, scope)
        if self.difference or not isinstance(event, ev.CallEnded | ev.Finished | ev.Stopped):
            return
        run = self.run.at(scope)
        if isinstance(event, ev.CallEnded):
            ended = self._ended(run, event.call)
            where = f"the result of call {event.call} ({event.tool}){_inside(run)}"
            self.differ(where, ended.text if ended else "no result", event.text)
        else:
            self.differ(f"the end{_inside(run)}", _ending(self.recording.at(scope)), _ending(run))

    def differ(self, where: str, was: str, now: str) -> None:
        if was != now and self.difference is None:
            same = common_start(was, now)
            shown = slice(max(same - CONTEXT, 0), same + CONTEXT)
            self.difference = (
                f"The replay differs at {where}.\n"
                f"  recorded: {was[shown]!r}\n  now:      {now[shown]!r}"
            )

    def check(self, event: ev.Event, run: Run) -> None:
        """Raise from a listener, where no tool can begin first and no sub-agent can catch it."""
        if isinstance(event, ev.Ignored):
            self.differ("a decision", "taken", event.why)
        elif isinstance(event, ev.Paused) and not any(
            self.decisions[path_of(each.id)] for each in event.pending
        ):
            self.differ("a pause", self.recording.status, "paused")
        if self.difference:
            raise ReplayDiffers(self.difference)

    def _ended(self, run: Run, call: int) -> ev.CallEnded | None:
        calls = self.recording.at(run.started.scope).calls
        return calls[call].ended if call < len(calls) else None


def _exchanges(events: list[ev.Event]) -> dict[ev.Scope, deque[_Exchange]]:
    """A request that was too long, or was asked again after a crash, gives way to the next."""
    found: dict[ev.Scope, deque[_Exchange]] = defaultdict(deque)
    run = Run.of(events[:1])
    for event in events[1:]:
        exchanges, own = found[event.scope], None
        if not isinstance(event, ev.Started):
            own = run.at(event.scope)
        if isinstance(event, ev.Recalled) and own and own.recalled and own.replies:
            exchanges[-1].outcome = None  # in formats 1 and 2, that reply was a summary
        is_first_recall = isinstance(event, ev.Recalled) and not run.recalled
        if isinstance(event, ev.Reopened):
            exchanges = found[*event.scope, event.call]  # those of its sub-agent, if it has one
        is_resumed = isinstance(event, ev.Resumed | ev.Reopened) and exchanges
        if is_resumed and (run.reason == "loop" or isinstance(exchanges[-1].outcome, ev.Failed)):
            exchanges[-1].outcome = None  # what ended the run is asked again
            if own and any(isinstance(each, ev.Withheld) for each in exchanges[-1].changes):
                exchanges[-1].changes.append(own.withheld)  # the failure may have taken that back
        run.apply(event)
        if own is None or is_first_recall:
            continue
        is_change = isinstance(event, _CHANGES) or getattr(event, "purpose", "") == "summary"
        if isinstance(event, ev.Requested) or is_change:
            if not exchanges or exchanges[-1].outcome:
                exchanges.append(_Exchange())
            last = exchanges[-1]
            if isinstance(event, ev.Requested):
                last.kept, last.tools = min(last.kept, event.kept), own.last_request.tools
                last.messages = own.last_request.messages[last.kept :]
            else:
                last.changes.append(event)
        elif isinstance(event, ev.Replied | ev.Failed) and exchanges and not exchanges[-1].outcome:
            exchanges[-1].outcome = event
    return found


def _tools(tools: Sequence[ToolSpec]) -> str:
    """Schemas are compared by what they say, whichever form they were recorded in."""
    said = [
        (tool.name, tool.description.partition(LISTING_SEPARATOR)[0], lean(tool.parameters))
        for tool in tools
        if tool.name != READ_RESULT
    ]
    return as_text(said)


def _message(message: Message | None) -> str:
    """The loop guard's advice is left out, as it depends on the release that gave it."""
    if message is None:
        return ""
    calls = as_text(message.tool_calls) if isinstance(message, AIMessage) else ""
    text = text_of(message).replace(f"\n[{WARNING}]", "").replace(f"\n[{DEMAND}]", "")
    return f"{message.type}: {text}{calls}"


def _step(call: Call) -> str:
    return f"{call.tool} {as_text(call.tool_input)}"


def _ending(run: Run) -> str:
    return as_text(run.finished.output) if run.finished else f"{run.status}: {run.reason}"


def _inside(run: Run) -> str:
    return f" of the sub-agent {run.started.agent}" if run.started.scope else ""
