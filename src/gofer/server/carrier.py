"""Who carries a run on. The server itself only reads the store, and asks a carrier for the rest."""

from collections.abc import Sequence
from typing import Protocol

from gofer.core.approvals import Decision
from gofer.core.events import Started


class Carrier(Protocol):
    """Each method returns once the store shows its effect, without waiting for the run to end.

    A `GoferError` that one raises becomes the answer to the request.
    """

    async def start(self, started: Started) -> None:
        """Store a new run, and set it going."""

    async def resume(self, run_id: str, decisions: Sequence[Decision]) -> None:
        """Store the decisions, and set the run going again."""

    async def cancel(self, run_id: str) -> None:
        """End a run for good, wherever it is running."""

    async def recover(self, run_id: str) -> None:
        """Take up a run that was `running` when the server started. `RunBusy` means try later."""

    async def close(self) -> None:
        """Let go of everything, leaving each run fit to be recovered."""
