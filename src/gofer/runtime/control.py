"""Acting on a stored run without its agent, for whoever hands runs to other processes."""

import os
import time
from collections.abc import Callable, Sequence

from gofer.core.approvals import Decision
from gofer.core.events import Decided, Event, Started, Stopped
from gofer.core.run import Run
from gofer.runtime.checks import check_decisions
from gofer.store.store import Store


def new_run_id() -> str:
    return os.urandom(8).hex()


def create(store: Store, started: Started, announce: Callable[[], object]) -> bool:
    """Store a run that has not begun, unless its id is taken. Any session can then take it up.

    `announce` is called before the write, with the run already held.
    """
    journal = store.claim(started.run_id)
    try:
        if journal.events:
            return False
        announce()
        started.at = time.time()
        journal.append([started], Run(started))
        return True
    finally:
        journal.release()


def decide(store: Store, run_id: str, decisions: Sequence[Decision]) -> Run:
    """Store a person's decisions. They take effect when the run is resumed."""

    def decided(run: Run) -> list[Event]:
        check_decisions(run, decisions)
        return [Decided(decision) for decision in decisions]

    return amend(store, run_id, decided)


def cancel(store: Store, run_id: str) -> Run:
    """End a run for good. Raises `RunBusy` while a session holds it."""
    return amend(store, run_id, lambda run: [] if run.is_over else [Stopped("cancelled")])


def amend(store: Store, run_id: str, change: Callable[[Run], list[Event]]) -> Run:
    """Hold a run, and add the events that `change` makes of it."""
    journal = store.claim(run_id)
    try:
        run = Run.of(journal.events or store.events(run_id))  # the second raises RunNotFound
        if events := change(run):
            for event in events:
                event.at = time.time()
                run.apply(event)
            journal.append(events, run)
        return run
    finally:
        journal.release()
