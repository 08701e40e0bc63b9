"""Running a recorded run again, with today's prompts and tools but its recorded replies."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from gofer.core import events as ev
from gofer.core.calls import Decision, Pending, path_of
from gofer.core.errors import ContextOverflow, ModelError, ReplayDiffers, RunNotFound, UsageError
from gofer.core.messages import AIMessage, text_of
from gofer.core.request_diff import LastRequest, common_start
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


def export(store: Store, run_id: str, path: str | os.PathLike[str]) -> None:
    Path(path).write_text(codec.dumps(store.events(run_id)), encoding="utf-8")


def replay(
    config: AgentConfig, store: Store, run: str | os.PathLike[str], run_tools: bool
) -> Result[Any]:
    """Replay the store's run of that id or, if it has none, the file of that name."""
    try:
        events = store.events(os.fspath(run))
    except RunNotFound:
        try:
            events = codec.loads(Path(run).read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError) as error:
            raise UsageError(f"{run} is no stored run, nor an exported one: {error}") from error
    writer = _Replay(events, run_tools)
    return run_sync(
        Session(config, writer, writer.recording.started, approver=writer.decide).flow()
    )


@dataclass
class _Exchange:
    request: LastRequest
    outcome: ev.Replied | ev.Failed | None = None
    """None if the request was too long."""


class _RecordedHistory(MemoryStore):
    def __init__(self, events: list[ev.Event]) -> None:
        super().__init__()
        self.recalled = [event for event in events if isinstance(event, ev.Recalled)]

    def recall(self, conversation: str, user: str | None = None) -> ev.Recalled:
        empty = super().recall(conversation, user)
        return self.recalled[0] if self.recalled else empty


class _Replay(LogWriter):
    """Answers from the recording, and compares with it whatever is recorded now."""

    def __init__(self, events: list[ev.Event], run_tools: bool) -> None:
        self.recording, self.run_tools = Run.of(events), run_tools
        self.exchanges = _exchanges(events)
        self.difference: str | None = None
        self.decisions: dict[ev.Scope, Decision] = {}
        for event in events:
            if isinstance(event, ev.Decided):
                self.decisions.setdefault(path_of(event.decision.call), event.decision)
        super().__init__(_RecordedHistory(events), self.recording.started.run_id, [self.check])

    def decide(self, pending: Pending) -> Decision | None:
        decision = self.decisions.get(path_of(pending.id))
        return decision and replace(decision, call=pending.id)

    def recorded_reply(self, run: Run) -> ev.Replied:
        recorded = self.exchanges[run.started.scope]
        where = f"request {run.iterations + 1}{_inside(run)}"
        if not recorded:
            self.differ(where, "no request", "a request")
            raise ModelError("The recording has no more replies.")
        exchange = recorded.popleft()
        for (part, was), (_, now) in zip_longest(
            _parts(exchange.request), _parts(run.last_request), fillvalue=("the end", "")
        ):
            self.differ(f"{where}, {part}", was, now)
        if isinstance(exchange.outcome, ev.Failed):
            raise ModelError(exchange.outcome.error)
        if exchange.outcome is None:
            raise ContextOverflow("The recorded request was too long.")
        return exchange.outcome

    def recorded_result(self, run: Run, call: int, idempotent: bool) -> ev.CallEnded | None:
        if idempotent or self.run_tools:
            return None
        tool = run.calls[call].planned.tool
        return self._ended(run, call) or ev.CallEnded(call, tool, "not run", failed=True)

    def is_recorded_answer(self, run: Run) -> bool:
        return not self.exchanges[run.started.scope]

    def record(self, event: ev.Event, scope: ev.Scope = ()) -> None:
        if isinstance(event, ev.CallEnded) and (was := self._ended(self.run.at(scope), event.call)):
            event = replace(event, compact=was.compact)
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
        if isinstance(event, ev.Paused) and not all(map(self.decide, event.pending)):
            self.differ("a pause", self.recording.status, "paused")
        if self.difference:
            raise ReplayDiffers(self.difference)

    def _ended(self, run: Run, call: int) -> ev.CallEnded | None:
        calls = self.recording.at(run.started.scope).calls
        return calls[call].ended if call < len(calls) else None


def _exchanges(events: list[ev.Event]) -> dict[ev.Scope, deque[_Exchange]]:
    found: dict[ev.Scope, deque[_Exchange]] = defaultdict(deque)
    run = Run.of(events[:1])
    for event in events[1:]:
        run.apply(event)
        exchanges = found[event.scope]
        if isinstance(event, ev.Requested):
            request = run.at(event.scope).last_request
            exchanges.append(_Exchange(LastRequest(list(request.messages), request.tools)))
        elif isinstance(event, ev.Replied | ev.Failed) and exchanges and not exchanges[-1].outcome:
            exchanges[-1].outcome = event
        elif isinstance(event, ev.Resumed):  # what was unanswered then is asked again
            for each in found.values():
                if each and not isinstance(each[-1].outcome, ev.Replied):
                    each.pop()
    return found


def _parts(request: LastRequest) -> Iterator[tuple[str, str]]:
    """Schemas are compared by what they say, whichever form they were recorded in."""
    tools = [(tool.name, tool.description, lean(tool.parameters)) for tool in request.tools]
    yield "the tools", as_text(tools)
    for number, message in enumerate(request.messages, 1):
        calls = as_text(message.tool_calls) if isinstance(message, AIMessage) else ""
        yield f"message {number}", f"{message.type}: {text_of(message)}{calls}"


def _ending(run: Run) -> str:
    return as_text(run.finished.output) if run.finished else f"{run.status}: {run.reason}"


def _inside(run: Run) -> str:
    return f" of the sub-agent {run.started.agent}" if run.started.scope else ""
