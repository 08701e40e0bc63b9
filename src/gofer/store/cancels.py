"""Telling this process's runs of a cancel, while they are in a long job."""

import time
from contextlib import suppress
from threading import Lock, Thread
from weakref import WeakValueDictionary

from gofer.core.errors import StoreError
from gofer.store.database import Database
from gofer.store.leased_log import SqlLog

POLL_SECONDS = 0.25

# As the partial index spells it, so that this reads only the few cancels that are not yet taken.
_CANCELLED = (
    "SELECT (SELECT id FROM gofer_runs WHERE gofer_runs.number = run) FROM gofer_inbox "
    "WHERE key = 'cancel:' AND body IS NOT NULL"
)


class CancelWatcher:
    """One thread and one query for all of a store's live runs, for as long as it has any."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.logs: WeakValueDictionary[str, SqlLog] = WeakValueDictionary()
        self.thread: Thread | None = None
        self.guard = Lock()

    def watch(self, log: SqlLog) -> None:
        with self.guard:
            self.logs[log.key] = log
            if not (self.thread and self.thread.is_alive()):  # none survives a fork
                self.thread = Thread(target=self._poll, name="gofer-cancels", daemon=True)
                self.thread.start()

    def _poll(self) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            with self.guard:
                if not (live := {key: log for key, log in self.logs.items() if not log.failure}):
                    self.thread = None
                    return
            with suppress(StoreError):  # a run also reads its inbox at each write
                for (key,) in self.database.read(_CANCELLED):
                    if key in live:
                        live[key].cancel()
