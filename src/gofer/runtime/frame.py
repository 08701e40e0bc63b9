"""One agent at work: the run itself, or a sub-agent inside it."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from gofer.core.events import Event
from gofer.core.limits import Limits
from gofer.core.run import Run
from gofer.runtime.setup import Setup

if TYPE_CHECKING:
    from gofer.runtime.session import Session


class Halted(Exception):
    """The session was asked to begin nothing more."""


class Frame:
    def __init__(
        self, session: Session, setup: Setup, run: Run, parent: Frame | None = None
    ) -> None:
        self.session, self.setup, self.run = session, setup, run
        self.limits: tuple[Limits, ...] = (setup.limits, *(parent.limits if parent else ()))
        """Its own limits, then those of the agents above it."""

    def record(self, event: Event) -> None:
        event.scope = self.run.started.scope
        self.session.record(event)

    def deadline(self) -> float | None:
        """When the run's time is up, by `time.monotonic`."""
        left = self.run.time_left(self.limits, time.time())
        return None if left is None else time.monotonic() + left

    def check_halted(self) -> None:
        if self.session.halted:
            raise Halted
