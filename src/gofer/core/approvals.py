"""Calls that wait for a person, and what the person can decide."""

from dataclasses import dataclass
from typing import Any, Literal

from gofer.core.errors import UsageError


@dataclass(frozen=True)
class Decision:
    """A person's word on the pending call whose id is `call`. Pass it to `resume`."""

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
    """A call that needs `approval`, or is `uncertain`: it began before a crash and never ended."""

    id: str
    """The call's number in the run, such as `2`. Inside the sub-agent of call 2, `2.0`."""
    tool: str
    args: dict[str, Any]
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
