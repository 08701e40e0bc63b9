"""The state machine. It folds a run's events, and says what comes next."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from gofer.core import events as ev
from gofer.core import history
from gofer.core.call_state import CallState
from gofer.core.calls import UNREADABLE, Pending, Step, path_of
from gofer.core.errors import UsageError
from gofer.core.given_history import given_history
from gofer.core.loop_guard import LoopGuard
from gofer.core.messages import AIMessage, Message
from gofer.core.request_diff import LastRequest
from gofer.core.usage import NO_USAGE, Usage
from gofer.core.window import ContextWindow


@dataclass(frozen=True)
class Limits:
    """What a run may spend. None means no limit. Times are in seconds, and cost in US dollars."""

    max_iterations: int | None = None
    max_execution_time: float | None = None
    max_total_tokens: int | None = None
    max_cost: float | None = None
    tool_timeout: float | None = None
    max_daily_cost: float | None = None
    """For all the runs of one user, in 24 hours."""

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and not (isinstance(limit, int | float) and limit >= 0):
                raise UsageError(f"{name} is {limit!r}. Give a number from 0 up, or None.")

    @cached_property
    def has_budget(self) -> bool:
        return self.needs_prices or (self.max_execution_time, self.max_total_tokens) != (None, None)

    @cached_property
    def needs_prices(self) -> bool:
        return (self.max_cost, self.max_daily_cost) != (None, None)

    def within(self, first: Limits) -> Limits:
        """Give the lower of each, where that is a limit which the user chose."""
        lower = {}
        for name in (each.name for each in fields(self)):
            own, other = getattr(self, name), getattr(first, name)
            if own is not None and not isinstance(own, Default) and (other is None or own < other):
                lower[name] = own
        return replace(first, **lower)


class Default(int):
    """A limit on iterations that the user did not choose, so that it follows the model."""


_NOTHING = ev.Withheld()


class AskModel:
    """The next thing to do is to ask the model."""


@dataclass
class RunningTime:
    """Adds up the time between events, except across a pause or a crash."""

    seconds: float = 0.0
    last: float = 0.0

    def add(self, event: ev.Event, running: bool) -> None:
        if running and not isinstance(event, ev.Resumed):
            self.seconds += max(event.at - self.last, 0)
        self.last = event.at


class Run:
    """One agent's work on one question. A sub-agent's is a child of the run that called it."""

    def __init__(self, started: ev.Started, parent: Run | None = None) -> None:
        self.started = started
        self._ancestors: tuple[Run, ...] = parent.lineage if parent else ()
        self.children: dict[int, Run] = {}
        self.time: RunningTime = parent.time if parent else RunningTime(last=started.at)
        self._began = self.time.seconds
        self.configs: dict[tuple[ev.Scope, str], Any] = parent.configs if parent else {}
        """Those that the present session has worked out. They are no part of the log."""
        self.agent, self.instructions = started.agent, started.instructions
        """Who speaks now, and what its `instructions` function gave."""
        self.handoff: ev.HandedOff | None = None
        self.chosen: ev.Chosen | None = None
        self.other_cost: float | None = None
        """What the user's day has cost beyond `usage`, once the present session has read that."""

        self.status: ev.Status = "running"
        self.finished: ev.Finished | None = None
        self.live_output: ev.Finished | None = None
        """The answer as the caller's own objects. The log has only their JSON."""
        self.stopped: ev.Stopped | None = None
        self.error = ""
        self.pending: tuple[Pending, ...] = ()
        self.has_decisions = False
        self.given_limits = dict[str, float](started.origin.get("temporal", {}).get("limits", {}))
        """What was handed to the workers with the run, to use in place of their agent's limits."""
        self.texts: list[ev.Received] = []
        """Those that wait for the open calls to end."""
        self.has_news = False
        """It has received a text since the model's last move."""

        self.recalled: ev.Recalled | None = None
        """The earlier turns as the model is shown them."""
        self.as_recalled: ev.Recalled | None = None
        """The same with nothing withheld."""
        self.first_recalled: ev.Recalled | None = None
        self.withheld = _NOTHING
        self.remembered: ev.Remembered | None = None
        self.is_accepted = False
        """A model has replied since those turns were read, or some were withheld."""
        self.is_untried = False
        """None has since the facts changed, or another agent took over."""
        self.partial_summary: ev.Summarised | None = None
        self.summary_failed = False
        self.last_request = LastRequest()
        self.replies: list[AIMessage] = []
        """Replies that have not been acted on yet. After a crash they are not asked for again."""
        self.iterations = 0
        self.calls: list[CallState] = []
        self.current_calls: list[CallState] = []
        """The calls of the latest iteration."""
        self.in_doubt: list[history.Made] = []
        """Calls that may have taken effect, in any turn. A repeat of one waits for a person."""
        self.inherited: list[history.Made] = []
        """Those that earlier turns left so."""
        self.pauses = 0
        self.delivered: tuple[ev.Delivered, ...] = ()
        """Sub-agents' included."""
        self.window = ContextWindow(started.page)
        self.guard = LoopGuard()
        self.warned: ev.Warned | None = None
        self.last_usage = NO_USAGE
        """That of its own latest move."""
        self.usage = NO_USAGE
        """Sub-agents included."""
        self.failed_calls = 0
        """Sub-agents' included, but not those that a person denied."""

    @staticmethod
    def of(events: Iterable[ev.Event]) -> Run:
        started, *rest = events
        assert isinstance(started, ev.Started)
        run = Run(started)
        for event in rest:
            run.apply(event)
        return run

    def snapshot(self) -> Run:
        """A copy whose outcome, usage and calls stay as they are when this run goes on."""
        run, current = copy(self), [copy(call) for call in self.current_calls]
        run.time, run.current_calls = copy(self.time), current
        run.calls = self.calls[: len(self.calls) - len(current)] + current
        run.children = self.children | {
            child.started.scope[-1]: child.snapshot() for child in self._open_children()
        }
        return run

    def apply(self, event: ev.Event) -> None:
        """Take in an event of this run or of a sub-agent's."""
        self.time.add(event, self.status == "running")
        if isinstance(event, ev.Started):
            parent = self.at(event.scope[:-1])
            parent.children[event.scope[-1]] = Run(event, parent)
        else:
            (self.at(event.scope) if event.scope else self)._fold(event)

    def _fold(self, event: ev.Event) -> None:
        match event:
            case ev.Requested():
                self.last_request.apply(event)
            case ev.Replied(message=message):
                if event.purpose == "move":
                    self.replies.append(message)
                    self.last_usage, self.has_news, self.is_accepted = event.usage, False, True
                    self.is_untried = False
                self._count(event.usage)
            case ev.Planned(calls, messages):
                self.iterations += 1
                self.current_calls = [
                    CallState(*c, messages) for c in enumerate(calls, len(self.calls))
                ]
                self.calls += self.current_calls
                self.replies, self.has_news = [], False
            case ev.CallStarted(number):
                self.calls[number].start(event)
            case ev.CallEnded():
                self._end_call(event)
            case ev.CallChecked(number):
                self.calls[number].check(event)
            case ev.Waiting(number):
                self.calls[number].waiting = event
            case ev.Spent(usage=usage):
                self._count(usage)
            case ev.CallDeferred(number):
                self.calls[number].defer()
            case ev.Finished():
                self.status, self.finished = "finished", event
            case ev.Stopped():
                self.status, self.stopped, self.pending, self.replies = "stopped", event, (), []
            case ev.Failed(error):
                self.status, self.error, self.pending = "failed", error, ()
                self._forget_attempts()
                if self.withheld != _NOTHING and self.as_recalled and not self.is_accepted:
                    self._recall(self.as_recalled, _NOTHING)  # the fault lay elsewhere
                if self.remembered and self.remembered.withheld:
                    self.remembered = None
            case ev.Paused(pending):
                self.status, self.pending, self.pauses = "paused", pending, self.pauses + 1
                for each in pending:
                    self.call_at(each.id).ask(each)
                for _, call in self.all_open_calls():  # other calls may be made before it now
                    call.checked &= call.asked or call.started is not None
            case ev.Decided(decision):
                (call := self.call_at(decision.call)).decide(decision)
                self.has_decisions |= call.waiting is None
                path = path_of(decision.call)
                self.pending = tuple(p for p in self.pending if path_of(p.id) != path)
            case ev.Received():
                self.texts.append(event)
                self.replies, self.has_news = [], True
                self._show_texts()
            case ev.Resumed(limits):
                self.status, self.stopped, self.pending = "running", None, ()
                self.given_limits |= limits
                for child in self._open_children():
                    if child.status in ("running", "stopped"):
                        child._fold(event)
            case ev.Recalled():
                since = history.made_only_in(event, self.as_recalled) if self.as_recalled else ()
                self.first_recalled = self.first_recalled or event
                self.inherited = history.in_doubt(event.turns)
                self.in_doubt += [*since, *self.inherited]
                if self.started.is_workflow:  # a model would read of these, and not repeat them
                    self.in_doubt += history.made_without_an_answer(event.turns)
                self.is_accepted, self.partial_summary = False, None
                self._recall(event, _NOTHING)
            case ev.Withheld():
                self.is_accepted, self.partial_summary = False, None
                self._recall(self.as_recalled or self.earlier, event)
            case ev.Shrunk():
                self.window.shrink(event)
                self.replies = []
            case ev.Summarised():
                self._summarise(event)
            case ev.Warned():
                self.warned = event
                self.window.add_note(event.text)
            case ev.Remembered():
                self.remembered, self.is_untried = event, True
            case ev.Delivered():
                self.lineage[-1].delivered += (event,)
            case ev.Chosen():
                self.chosen = event
            case ev.HandedOff(agent, instructions):
                self.window.add_note(self.guard.observe_handoff(self.agent, agent))
                self.handoff, self.agent, self.instructions = event, agent, instructions
                self.remembered, self.is_untried = None, True
                self.replies, self.last_request.tools = [], ()
            case ev.Reopened(number):
                self.calls[number].reopen()
                if (failed := self.children.get(number)) and failed.status == "failed":
                    failed.status = "running"

    def _count(self, usage: Usage) -> None:
        for run in self.lineage:
            run.usage += usage

    def _end_call(self, event: ev.CallEnded) -> None:
        call = self.calls[event.call]
        call.ended, call.pending = event, None
        if event.failed and event.tool != UNREADABLE and not call.is_denied:
            for run in self.lineage:
                run.failed_calls += 1
        if (event.timed_out or event.failed) and call.is_in_doubt:
            self.lineage[-1].in_doubt.append(call.made)
        if not (self.started.is_workflow or self.open_calls):
            self.window.add(self.current_calls, self.guard.observe(self.current_calls))
            self._show_texts()

    def _show_texts(self) -> None:
        """Providers refuse a message between a call and its result."""
        while self.texts and not self.open_calls:
            self.window.add_text(self.texts.pop(0))
            self.guard = LoopGuard()  # the user may well have asked for the same again

    def reopen(self) -> ev.Finished:
        """Take back an answer that the store refused, because a message came just before it."""
        answer = self.live_output or self.finished
        assert answer
        self.status, self.finished, self.live_output = "running", None, None
        return answer

    def _summarise(self, event: ev.Summarised) -> None:
        self.partial_summary = event if event.read else None
        self.summary_failed, self.replies = not (event.turns or event.first_call), []
        if event.turns and not event.read:
            self._recall((self.as_recalled or self.earlier).after(event), self.withheld)
        elif event.first_call and not event.read:
            self.window.summarise(event)

    def _recall(self, recalled: ev.Recalled, withheld: ev.Withheld) -> None:
        self.as_recalled, self.withheld, self.replies = recalled, withheld, []
        self.recalled = history.as_shown(recalled, withheld)
        self.last_request.history = self.recalled.messages
        if self.recalled is not recalled:  # the model cannot know that these have been made
            self.in_doubt += history.made_only_in(recalled, self.recalled)

    @cached_property
    def _given(self) -> tuple[list[Message], ev.Recalled]:
        return given_history(self.started)

    @property
    def earlier(self) -> ev.Recalled:
        """The earlier turns: those of its conversation, or of a history that its caller gave."""
        return self.recalled or self._given[1]

    def earlier_messages(self) -> list[Message] | None:
        """None if they are the caller's own, and stand as they were given."""
        if not self.recalled:
            return None
        return [*(() if self.started.conversation else self._given[0]), *self.recalled.messages]

    def next(
        self, limits: Sequence[Limits], now: float
    ) -> AskModel | list[CallState] | ev.Finished | ev.Stopped:
        """Say what to do: ask the model, make calls, or end. `limits` are those of the lineage."""
        ended = self.current_calls[0].ended if len(self.current_calls) == 1 else None
        if ended and ended.direct and not (self.has_news or self.replies):
            return ev.Finished(self.current_calls[0].step().observation)
        calls = self.open_calls
        spent = self.spent(limits, now)
        if self.started.is_workflow and self.status == "running" and not calls:
            has_failed = any(call.ended and call.ended.failed for call in self.current_calls)
            if not spent or not (has_failed or spent == "max_execution_time"):
                return AskModel()  # it may be about to return, so its limits wait for its next call
        if spent:
            # Over budget, still finish the work that needs no further request to a model.
            child_stopped = any(child.reason for child in self._open_children())
            if spent == "max_execution_time" or child_stopped or not (calls or self.replies):
                return ev.Stopped(spent)
        if calls:
            return calls
        most = limits[0].max_iterations
        # A sub-agent gets one more reply, in which to say what it has found.
        extra = bool(self._ancestors and self.calls) and not self.needs_whole_answer
        if most is not None and self.iterations >= most + extra and not self.replies:
            return ev.Stopped("max_iterations")
        return AskModel()

    def spent(
        self, limits: Sequence[Limits], now: float, more: Usage = NO_USAGE
    ) -> ev.Reason | None:
        """Name a budget that is used up, of this run or of one above it, counting `more` too."""
        if not any(limit.has_budget for limit in limits):
            return None
        if (left := self.time_left(limits, now)) is not None and left <= 0:
            return "max_execution_time"
        for run, limit in zip(self.lineage, limits, strict=True):
            most = limit.max_total_tokens
            if most is not None and run.usage.total_tokens + more.total_tokens >= most:
                return "max_total_tokens"
            most_cost = limit.max_cost
            if most_cost is not None and (run.usage.cost or 0) + (more.cost or 0) >= most_cost:
                return "max_cost"
            most_daily, daily = limit.max_daily_cost, self.daily_cost
            if (
                most_daily is not None
                and daily is not None
                and daily + (more.cost or 0) >= most_daily
            ):
                return "max_daily_cost"
        return None

    @property
    def daily_cost(self) -> float | None:
        root = self.lineage[-1]
        return None if root.other_cost is None else root.other_cost + (root.usage.cost or 0)

    def time_left(self, limits: Sequence[Limits], now: float) -> float | None:
        allowed = [
            limit.max_execution_time - run.seconds
            for run, limit in zip(self.lineage, limits, strict=True)
            if limit.max_execution_time is not None
        ]
        return min(allowed) - (now - self.time.last) if allowed else None

    def at(self, scope: Sequence[int]) -> Run:
        return self.children[scope[0]].at(scope[1:]) if scope else self

    def steps(self, own_objects: bool = True) -> list[Step]:
        """The calls that have ended, each with its whole result."""
        calls = (call for call in self.calls if call.ended and call.planned.tool != UNREADABLE)
        return [call.step(own_objects) for call in calls]

    def all_open_calls(self) -> Iterator[tuple[Run, CallState]]:
        """The calls that have not ended, sub-agents' included, each with the run that made it."""
        for call in self.open_calls:
            yield self, call
            if child := self.children.get(call.number):
                yield from child.all_open_calls()

    def path(self, call: int) -> str:
        return ".".join(map(str, (*self.started.scope, call)))

    def call_at(self, pending_id: str) -> CallState:
        *scope, number = path_of(pending_id)
        return self.at(scope).calls[number]

    def _open_children(self) -> list[Run]:
        """The sub-agents whose calls have not ended."""
        return [self.children[c.number] for c in self.open_calls if c.number in self.children]

    def _forget_attempts(self) -> None:
        """Only a person resumes a failed run, and then its calls get a fresh set of tries."""
        for call in self.current_calls:
            call.attempts = 0
        for child in self._open_children():
            child._forget_attempts()

    @property
    def open_calls(self) -> list[CallState]:
        return [call for call in self.current_calls if not call.ended]

    @property
    def lineage(self) -> tuple[Run, ...]:
        """This run, then those above it. It is computed, to avoid a reference cycle."""
        return (self, *self._ancestors)

    @property
    def needs_whole_answer(self) -> bool:
        """A workflow's function would take part of an answer for the whole, and cannot give one."""
        return any(run.started.is_workflow for run in self.lineage[:2])

    @property
    def must_answer(self) -> ev.Reason | None:
        """Why the model may call no more tools, if that is so."""
        if self.warned and self.warned.last and self._ancestors:
            return self.warned.limit
        return "loop" if self.guard.must_answer else None

    @property
    def reason(self) -> ev.Reason | None:
        return self.stopped.reason if self.stopped else None

    @property
    def is_final(self) -> bool:
        """Nothing can follow. Any other run can be resumed, if only with higher limits."""
        return self.status == "finished" or self.reason in ("cancelled", "blocked")

    @property
    def seconds(self) -> float:
        return self.time.seconds - self._began

    @property
    def updated_at(self) -> float:
        return self.time.last
