"""Where runs execute. The server itself only reads the store, and asks a backend for the rest."""

import asyncio
from collections.abc import Sequence
from typing import Protocol

from gofer.core.calls import Decision
from gofer.core.errors import GoferError, RunNotFound, StoreError
from gofer.core.events import Event, Failed, Started
from gofer.core.run import Run
from gofer.drivers.asynchronous import run_async
from gofer.runtime import control
from gofer.runtime.session import Session


class RunBackend(Protocol):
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
        """Resume a run that was `running` when the server started. `RunBusy` means try later."""

    async def close(self) -> None:
        """Release everything, leaving each run fit to be recovered."""


async def run_unattended(session: Session) -> Run:
    """Take a run as far as it goes. Only a `StoreError` is raised: any other fails the run."""
    try:
        return (await run_async(session.flow())).run
    except StoreError:
        raise
    except GoferError as error:
        cause = error

    def failed(run: Run) -> list[Event]:
        """Record the failure if the session could not, as when it refused the run."""
        return [Failed(str(cause))] if run.status == "running" else []

    writer = session.writer
    try:
        return await asyncio.to_thread(control.amend, writer.store, writer.run_id, failed)
    except RunNotFound:  # it was refused before anything was stored
        raise cause from None
