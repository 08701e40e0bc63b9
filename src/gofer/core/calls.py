"""Tool calls: as planned, as they wait for a person, and with their results."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from gofer.core.errors import UsageError
from gofer.core.frozen import Frozen

UNREADABLE = "unreadable_reply"
"""The `tool` of a call that stands for a reply that could not be used. Its `error` says why."""
READ_RESULT = "read_result"
"""The tool that reads a result that was cut or summarised."""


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


class _Pair(NamedTuple):
    action: Call
    observation: Any


class Step(_Pair):
    """A call and its result, which unpack as `action, observation`."""

    failed = False
    artifact: Any = None
    """What the tool returned for the caller alone, such as the sources of a search."""


@dataclass(frozen=True)
class Decision:
    """A person's answer to the `Pending` whose id is `call`. Pass it to `resume`."""

    call: str
    verdict: Literal["approve", "deny", "use"]
    args: dict[str, Any] | None = None
    reason: str = ""
    result: Any = None

    def __post_init__(self) -> None:
        if self.verdict not in ("approve", "deny", "use"):
            raise UsageError(f"A verdict is approve, deny or use, not {self.verdict!r}.")
        if not isinstance(self.args, dict | None):
            raise UsageError(f"Give edited arguments as a dict, not as {self.args!r:.100}.")


@dataclass(frozen=True)
class Pending:
    """A call that needs `approval`, or is `uncertain`: it may already have taken effect."""

    id: str
    """The call's number in the run, such as `2`, or `2.0` inside the sub-agent of call 2.

    A second question about the same call is `2-2`, so an answer to the first cannot apply to it.
    """
    tool: str
    args: dict[str, Any]
    """As the tool will get them, defaults included."""
    kind: Literal["approval", "uncertain"]

    def approve(self, args: dict[str, Any] | None = None) -> Decision:
        """Run the call, again if it is uncertain, with other arguments if they are given."""
        return Decision(self.id, "approve", args=args)

    def deny(self, reason: str = "") -> Decision:
        """Skip the call. The model is told so, and the reason."""
        return Decision(self.id, "deny", reason=reason)

    def use(self, result: object) -> Decision:
        """Skip the call, and give the model this as its result."""
        return Decision(self.id, "use", result=result)


def path_of(pending_id: str) -> tuple[int, ...]:
    """Read the numbers of the calls that lead to a pending call, and last its own."""
    return tuple(map(int, pending_id.partition("-")[0].split(".")))
