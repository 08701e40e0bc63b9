"""Telling this process's runs of a text or a cancel, while they are in a long job."""

import time
from contextlib import suppress
from threading import Lock, Thread
from typing import Any
from weakref import WeakValueDictionary

from gofer.core.errors import StoreError
from gofer.store.database import Database
from gofer.store.leased_log import SqlLog

POLL_SECONDS = 0.25
MOST_AT_ONCE = 500
"""Older SQLite takes only 999 values in a statement."""


class InboxWatcher:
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
                self.thread = Thread(target=self._poll, name="gofer-inboxes", daemon=True)
                self.thread.start()

    def _poll(self) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            with self.guard:
                if not (live := {key: log for key, log in self.logs.items() if not log.failure}):
                    self.thread = None
                    return
            keys = list(live)
            with suppress(StoreError):  # a run also reads its inbox at each write
                for start in range(0, len(keys), MOST_AT_ONCE):
                    for run, item in self._unread(keys[start : start + MOST_AT_ONCE]):
                        live[run].notify(cancel=item == "cancel:")

    def _unread(self, runs: list[str]) -> list[Any]:
        return self.database.read(
            "SELECT id, key FROM gofer_runs AS runs JOIN gofer_inbox AS inbox "
            f"ON run = runs.number WHERE id IN ({', '.join('?' * len(runs))}) "
            "AND inbox.number > taken AND (key = 'cancel:' OR substr(key, 1, 5) = 'text:')",
            *runs,
        )
