"""The part of the store on a database that knows which chat requests are still unanswered."""

import time

from gofer.store.database import Database
from gofer.store.store import UNANSWERED_SECONDS, Store


class SqlRequests(Store):
    database: Database

    def note_request(self, checksum: str, retries: int, run_id: str) -> str:
        now = time.time()
        find = (
            "SELECT run FROM gofer_requests WHERE checksum = ? AND retries < ? AND at > ? "
            "ORDER BY retries DESC, at DESC"
        )
        take = "UPDATE gofer_requests SET retries = ?, at = ? WHERE run = ? AND retries < ?"
        for (earlier,) in self.database.read(find, checksum, retries, now - UNANSWERED_SECONDS):
            if self.database.write((take, retries, now, earlier, retries)).changed:
                return str(earlier)
        self.database.write(
            ("DELETE FROM gofer_requests WHERE at < ?", now - UNANSWERED_SECONDS),
            ("INSERT INTO gofer_requests VALUES (?, ?, ?, ?)", run_id, checksum, retries, now),
        )
        return run_id

    def forget_request(self, run_id: str) -> None:
        self.database.write(("DELETE FROM gofer_requests WHERE run = ?", run_id))
