"""How far each call has come, from being planned to having a result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gofer.core.calls import Call, Decision, Pending, Step
from gofer.core.events import CallChecked, CallEnded, CallStarted, Waiting
from gofer.core.frozen import thaw
from gofer.core.messages import AIMessage


@dataclass(eq=False, slots=True)
class CallState:
    number: int
    planned: Call
    asked_by: Sequence[AIMessage]
    """The messages of the `Planned` event that holds it."""
    started: CallStarted | None = None
    waiting: Waiting | None = None
    answered: tuple[Any, Any] = (None, None)
    """The state and the answer with which its tool is to go on, after a question of its own."""
    ended: CallEnded | None = None
    attempts: int = 0
    """How often it has started without ending, since it was last deferred or its run failed."""
    checked: bool = False
    """The `before_tool` hooks have seen it, since it was planned or last approved."""
    asked: bool = False
    """A person has been asked about it, so it waits for them whatever its tool says later."""
    warned: bool = False
    """A person has been told that it may already have taken effect."""
    pending: Pending | None = None
    """What was last asked about it, until that is decided."""
    decisions: int = 0
    decision: Decision | None = None
    """The latest decision, until it is acted on."""
    edited: dict[str, Any] | None = None
    """Arguments that a person put in place of the model's."""
    rewritten: dict[str, Any] | None = None
    """Arguments that a hook put in place of those."""
    settled: dict[str, Any] | None = None
    """The values that the tool is to get, as last shown, edited or rewritten."""
    changed: dict[str, Any] = field(default_factory=dict)
    """The values that a person or a hook gave, as they gave them."""
    typed: dict[str, Any] = field(default_factory=dict)
    """Those of a person alone, over all their edits."""
    returned: tuple[Any, Any] | None = None
    """The result and the artifact as the tool's own objects. The log has only their JSON."""

    @property
    def input(self) -> str | dict[str, Any]:
        if self.rewritten is not None:
            return self.rewritten
        return self.planned.tool_input if self.edited is None else self.edited

    @property
    def is_denied(self) -> bool:
        return self.decision is not None and self.decision.verdict == "deny"

    @property
    def is_in_doubt(self) -> bool:
        """It began, and nobody has learnt whether it took effect."""
        is_unknown = self.ended.timed_out or self.is_denied if self.ended else True
        return is_unknown and self.started is not None and self.waiting is None

    @property
    def made(self) -> list[Any]:
        assert self.started
        return [self.started.tool, self.started.args]

    def step(self, own_objects: bool = True) -> Step:
        """The call as any person or hook left it, with its whole result, for a caller to keep."""
        assert self.ended is not None
        result, artifact = (own_objects and self.returned) or thaw(
            (self.ended.result, self.ended.artifact)
        )
        step = Step(replace(self.planned, tool_input=self.input), result)
        step.failed, step.artifact = self.ended.failed, artifact
        step.timed_out = self.ended.timed_out
        return step

    def start(self, event: CallStarted) -> None:
        self.started = event
        self.attempts += 1
        self.decision = None  # an approval covers one attempt, not another after a crash

    def defer(self) -> None:
        self.decision, self.attempts = Decision(str(self.number), "approve"), 0

    def reopen(self) -> None:
        self.ended, self.returned, self.attempts = None, None, 0

    def check(self, event: CallChecked) -> None:
        self.checked = True
        if event.args is not None:
            self.rewritten = self.settled = event.args
            self.changed |= {k: v for k, v in event.args.items() if k not in event.unchanged}

    def ask(self, pending: Pending) -> None:
        self.asked, self.pending, self.decision, self.settled = True, pending, None, pending.args
        self.warned |= pending.kind == "uncertain"
        if self.edited is not None:  # an edit came out otherwise than it was typed
            self.edited = pending.args

    def decide(self, decision: Decision) -> None:
        self.decision, self.pending, self.checked = decision, None, False
        self.decisions += 1
        if (edit := decision.args) is not None:
            self.typed |= (changes := changes_in(edit, self.settled or {}))
            self.changed |= changes
            self.edited, self.settled, self.rewritten = edit, edit, None
        if decision.verdict == "answer" and self.waiting and self.waiting.state is not None:
            self.answered, self.waiting = (self.waiting.state, decision.result), None
            self.defer()  # like an approval, an answer covers one attempt


def changes_in(new: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in new.items() if name not in old or value != old[name]}
