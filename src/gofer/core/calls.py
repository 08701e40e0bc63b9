"""Tool calls: as planned, as they wait for a person, and with their results."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from gofer.core.errors import UsageError
from gofer.core.frozen import Frozen, thaw
from gofer.core.messages import File
from gofer.core.text import as_text, shorten

PendingKind: TypeAlias = Literal["approval", "uncertain", "question", "result", "timer"]

UNREADABLE = "unreadable_reply"
"""The `tool` of a call that stands for a reply that could not be used. Its `error` says why."""
READ_RESULT = "read_result"
"""The tool that reads a result that was cut or summarised."""
HANDED_OFF = "has the conversation now, and answers the user itself."
"""Follows an agent's name, as the result of a transfer to it."""
HAND_BACK = "Pass the conversation back to"
"""Begins the description of the transfer to a run's first agent."""


@dataclass(frozen=True)
class Call(Frozen):
    """A call that a model asked for."""

    tool: str
    tool_input: str | dict[str, Any]
    id: str | None = None
    """The model's id for it. Without one, the result goes back as a user's message."""
    error: str | None = field(default=None, repr=False)
    """Why the call must not run. The model gets this in place of a result."""
    text: str = field(default="", repr=False)
    """What the model wrote, if the call was read out of text."""
    files: tuple[File, ...] = field(default=(), repr=False)
    """What a workflow attaches to an agent's task."""


class _Pair(NamedTuple):
    action: Call
    observation: Any


class Step(_Pair):
    """A call and its result, which unpack as `action, observation`."""

    failed = False
    timed_out = False
    """It failed only in that nobody waited for its end, so it may have taken effect."""
    artifact: Any = None
    """What the tool returned for the caller alone, such as the sources of a search."""


@dataclass(frozen=True)
class Decision:
    """A person's answer to the `Pending` whose id is `call`. Pass it to `resume` or `send`."""

    call: str
    verdict: Literal["approve", "deny", "use", "answer"]
    args: dict[str, Any] | None = None
    reason: str = ""
    result: Any = None

    def __post_init__(self) -> None:
        if self.verdict not in ("approve", "deny", "use", "answer"):
            raise UsageError(f"A verdict is approve, deny, use or answer, not {self.verdict!r}.")
        if not isinstance(self.args, dict | None):
            raise UsageError(f"Give edited arguments as a dict, not as {self.args!r:.100}.")


@dataclass(frozen=True)
class Pending:
    """A call that needs `approval`, is `uncertain` (it may already have taken effect), or has run
    and waits: for the answer to a `question`, for a `result` from outside, or for a `timer`."""

    id: str
    """The call's number in the run, such as `2`, or `2.0` inside the sub-agent of call 2.

    A second question about the same call is `2-2`, so an answer to the first cannot apply to it.
    """
    tool: str
    args: dict[str, Any]
    """As the tool will get them, defaults included."""
    kind: PendingKind
    question: str | None = None
    schema: dict[str, Any] | None = None
    """The JSON Schema that an answer must fit."""
    due: float | None = None
    """When a wait ends by itself, in seconds since the epoch."""
    staff_only: bool = False
    """On a server, the run's own user may not approve it."""

    @property
    def is_wait(self) -> bool:
        return self.kind not in ("approval", "uncertain")

    @property
    def is_for_a_person(self) -> bool:
        return self.kind not in ("result", "timer")

    def to_dict(self) -> dict[str, Any]:
        return {k: thaw(v) for k, v in vars(self).items() if v is not None and v is not False}

    def approve(self, args: dict[str, Any] | None = None) -> Decision:
        """Run the call, again if it is uncertain, with other arguments if they are given."""
        return Decision(self.id, "approve", args=args)

    def deny(self, reason: str = "") -> Decision:
        """Skip the call, or give up its wait. The model is told so, and the reason."""
        return Decision(self.id, "deny", reason=reason)

    def use(self, result: object) -> Decision:
        """Skip the call, and give the model this as its result."""
        return Decision(self.id, "use", result=result)

    def answer(self, answer: object) -> Decision:
        """Answer a question: with text or, if it has a schema, with any JSON value."""
        return Decision(self.id, "answer", result=answer)


def short_arguments(args: object, limit: int) -> str:
    """If they must be cut, short ones go first, so that a file's text does not hide its path."""
    if isinstance(args, dict) and len(as_text(args)) > limit:
        args = dict(sorted(args.items(), key=lambda item: len(as_text(item[1]))))
    return shorten(as_text(args), limit)


def path_of(pending_id: str) -> tuple[int, ...]:
    """Read the numbers of the calls that lead to a pending call, and last its own."""
    return tuple(map(int, pending_id.partition("-")[0].split(".")))
