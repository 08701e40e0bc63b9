"""The state machine. It folds a run's events, and says what comes next."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gofer.core import events as ev
from gofer.core.actions import AgentStep, scratchpad
from gofer.core.approvals import Pending
from gofer.core.calls import Call
from gofer.core.limits import Limits
from gofer.core.messages import AIMessage, HumanMessage, Message
from gofer.core.repeats import Repeats
from gofer.core.sent import Sent
from gofer.core.text import as_text
from gofer.core.usage import NO_USAGE, Usage
from gofer.core.view import View


class Plan:
    """The next thing to do is to ask the model."""


@dataclass
class Clock:
    """Counts the time between events, except across a pause or a crash."""

    seconds: float = 0.0
    last: float = 0.0

    def tick(self, event: ev.Event, running: bool) -> None:
        if running and not isinstance(event, ev.Resumed):
            self.seconds += max(event.at - self.last, 0)
        self.last = event.at


class Run:
    """One agent's work on one question. A sub-agent's is a child of the run that called it."""

    def __init__(self, started: ev.Started, parent: Run | None = None) -> None:
        self.started = started
        self._above: tuple[Run, ...] = parent.lineage if parent else ()
        self.children: dict[int, Run] = {}
        self.clock: Clock = parent.clock if parent else Clock(last=started.at)
        self._began = self.clock.seconds

        self.status: ev.Status = "running"
        self.reason: ev.Reason | None = None
        self.finished: ev.Finished | None = None
        self.error = ""
        self.pending: tuple[Pending, ...] = ()

        self.recalled: ev.Recalled | None = None
        self.sent = Sent()
        self.replies: list[AIMessage] = []
        """Replies that nothing has been made of yet. After a crash they are not asked for again."""
        self.iterations = 0
        self.calls: list[Call] = []
        self.latest: list[Call] = []
        """The calls of the latest turn."""
        self.view = View(started.page)
        self.repeats = Repeats()

        self.tokens = 0
        self._usage = NO_USAGE
        self._unpriced: list[ev.Replied] = []

    @staticmethod
    def of(events: Iterable[ev.Event]) -> Run:
        started, *rest = events
        assert isinstance(started, ev.Started)
        run = Run(started)
        for event in rest:
            run.apply(event)
        return run

    def apply(self, event: ev.Event) -> None:
        """Take in an event of this run or of a sub-agent's."""
        self.clock.tick(event, self.status == "running")
        if isinstance(event, ev.Started):
            parent = self.at(event.scope[:-1])
            parent.children[event.scope[-1]] = Run(event, parent)
        else:
            self.at(event.scope)._fold(event)

    def _fold(self, event: ev.Event) -> None:
        match event:
            case ev.Requested():
                self.sent.apply(event)
            case ev.Replied(message=message):
                self.replies.append(message)
                for run in self.lineage:
                    run.tokens += (message.usage or NO_USAGE).total_tokens
                    run._unpriced.append(event)
            case ev.Planned(actions):
                self.iterations += 1
                self.latest = [Call(*each) for each in enumerate(actions, len(self.calls))]
                self.calls += self.latest
                self.replies = []
            case ev.CallStarted(number):
                self.calls[number].start(event)
            case ev.CallEnded(number):
                self.calls[number].ended = event
                if all(call.ended for call in self.latest):
                    self.view.add(self.latest, self.repeats.judge(self.latest))
            case ev.Finished():
                self.status, self.finished = "finished", event
            case ev.Stopped(reason):
                self.status, self.reason, self.pending, self.replies = "stopped", reason, (), []
            case ev.Failed(error):
                self.status, self.error = "failed", error
            case ev.Paused(pending):
                self.status, self.pending = "paused", pending
                for each in pending:
                    self._call(each.id).asked = True
            case ev.Decided(decision):
                self._call(decision.call).decide(decision)
                self.pending = tuple(p for p in self.pending if p.id != decision.call)
            case ev.Resumed():
                self.status, self.reason, self.pending = "running", None, ()
                for child in self._working():
                    if child.status in ("running", "stopped"):
                        child._fold(event)
            case ev.Recalled():
                self.recalled, self.replies = event, []
            case ev.Shrunk():
                self.view.shrink(event)
                self.replies = []

    def next(
        self, limits: Sequence[Limits], now: float
    ) -> Plan | list[Call] | ev.Finished | ev.Stopped:
        """Say what to do: ask the model, make calls, or end. `limits` are those of the lineage."""
        if len(self.latest) == 1 and (ended := self.latest[0].ended) and ended.direct:
            return ev.Finished(ended.result)
        calls = [call for call in self.latest if not call.ended]
        spent = self.spent(limits, now)
        # Calls and a journalled reply cost no more tokens, but a sub-agent that ran out would.
        paid_for = (calls or self.replies) and not any(child.reason for child in self._working())
        if spent and (spent == "max_execution_time" or not paid_for):
            return ev.Stopped(spent)
        if calls:
            return calls
        most = limits[0].max_iterations
        if most is not None and self.iterations >= most and not self.replies:
            return ev.Stopped("max_iterations")
        return Plan()

    def spent(self, limits: Sequence[Limits], now: float) -> ev.Reason | None:
        """Name a budget that is used up, of this run or of one above it."""
        if (left := self.time_left(limits, now)) is not None and left <= 0:
            return "max_execution_time"
        for run, limit in zip(self.lineage, limits, strict=True):
            if limit.max_total_tokens is not None and run.tokens >= limit.max_total_tokens:
                return "max_total_tokens"
            if limit.max_cost is not None and (run.usage.cost or 0) >= limit.max_cost:
                return "max_cost"
        return None

    def time_left(self, limits: Sequence[Limits], now: float) -> float | None:
        allowed = [
            limit.max_execution_time - run.seconds
            for run, limit in zip(self.lineage, limits, strict=True)
            if limit.max_execution_time is not None
        ]
        return min(allowed) - (now - self.clock.last) if allowed else None

    def at(self, scope: Sequence[int]) -> Run:
        return self.children[scope[0]].at(scope[1:]) if scope else self

    def _call(self, id: str) -> Call:
        *scope, number = map(int, id.split("."))
        return self.at(scope).calls[number]

    def _working(self) -> list[Run]:
        """The sub-agents whose calls have not ended."""
        numbers = (call.number for call in self.latest if not call.ended)
        return [self.children[number] for number in numbers if number in self.children]

    @property
    def lineage(self) -> tuple[Run, ...]:
        """This run, then those above it. Kept in a field, it would be a cycle for the collector."""
        return (self, *self._above)

    @property
    def is_over(self) -> bool:
        """Nothing can follow. Any other run can be resumed, if only with higher limits."""
        return self.status == "finished" or self.reason == "cancelled"

    @property
    def seconds(self) -> float:
        return self.clock.seconds - self._began

    @property
    def updated_at(self) -> float:
        return self.clock.last

    @property
    def usage(self) -> Usage:
        """Sub-agents included. Replies are priced only now, as the price list is slow to load."""
        self._usage = sum((reply.usage for reply in self._unpriced), self._usage)
        self._unpriced.clear()
        return self._usage

    @property
    def steps(self) -> list[AgentStep]:
        return [call.step for call in self.calls if call.ended]

    @property
    def turn(self) -> list[Message] | None:
        """What the run adds to its conversation, once it has finished or stopped."""
        if self.started.conversation is None or self.status not in ("finished", "stopped"):
            return None
        if self.finished is None:
            answer = f"[Stopped without an answer: {self.reason}.]"
        else:
            answer = as_text(self.finished.output)
        question = HumanMessage(self.started.question)
        return [question, *scratchpad(self.view.for_later()), AIMessage(answer)]
