"""What is sent to a run. Anybody may add to its inbox, and only its session takes from it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from gofer.core.errors import Conflict, RunEnded, StoreError
from gofer.core.events import Event, Status

Kind: TypeAlias = Literal["start", "text", "decision", "reply", "resume", "cancel"]


@dataclass(frozen=True)
class Item:
    kind: Kind
    name: str
    """No two items of a run have the same kind and name, so one that is sent twice counts once."""
    event: Event
    """What the sender asks the session to record."""
    checksum: str = ""
    """Of its content as it was given. It stays once the content has been taken."""
    screened: bool = False
    """It has passed the hooks."""
    number: int = -1
    """Its place in the inbox once it is stored. A start has 0."""

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.name}"

    @property
    def restarts(self) -> tuple[Status, ...]:
        """A run with one of these statuses counts as running from the moment that this is sent."""
        if self.kind in ("resume", "cancel"):
            return "running", "paused", "stopped", "failed"
        return () if self.kind == "text" else ("paused",)

    @property
    def wakes(self) -> tuple[Status, ...]:
        """A run that is running has a session, or was stopped by a person, so text leaves it be."""
        return self.restarts or ("paused",)

    def repeats(self, checksum: str | None, run_id: str) -> bool:
        """Given the checksum under its key, say whether it has been sent. Refuse another."""
        if checksum not in (None, self.checksum):
            raise Conflict(_TAKEN[self.kind].format(run=run_id, name=self.name))
        return checksum is not None


_TAKEN = {
    "text": "Run {run} has had another text with the id {name!r}. Give each text its own id.",
    "decision": "Call {name} of run {run} has been decided otherwise, and waits no longer.",
    "reply": "Call {name} of run {run} has had another reply, and keeps that one.",
}


class Unread(StoreError):
    """A run cannot end while its inbox has an item that it has not taken, nor get one after."""


def ended(run_id: str) -> RunEnded:
    error = RunEnded(f"Run {run_id} is over, so it cannot be told anything. Start a new one.")
    error.run_id = run_id
    return error
