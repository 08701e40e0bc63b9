"""The part of the store on a database that keeps users' facts, and what finds their turns."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from gofer.core.errors import StoreError
from gofer.store.database import Database, as_key, from_key
from gofer.store.store import Fact, Store, StoredTurn

_KEPT = "owner = ? AND text IS NOT NULL"


class SqlMemories(Store):
    database: Database

    def memories(self, user: str) -> list[Fact]:
        sql = f"SELECT id, text FROM gofer_facts WHERE {_KEPT} ORDER BY number"
        return [Fact(*map(from_key, row)) for row in self.database.read(sql, as_key(user))]

    def forget(self, user: str, id: str) -> bool:
        sql = f"UPDATE gofer_facts SET text = NULL WHERE {_KEPT} AND id = ?"
        if was_there := self.database.write((sql, as_key(user), as_key(id))).changed > 0:
            self.database.erase()
        return was_there

    def remember(self, run_id: str, fact: Fact, most: int) -> None:
        sql = (
            "INSERT INTO gofer_facts (id, text, owner, conversation, run, at) "
            "SELECT ?, ?, owner, conversation, number, updated_at FROM gofer_runs AS runs "
            "WHERE id = ? AND ? > "
            "  (SELECT count(*) FROM gofer_facts WHERE owner = runs.owner AND text IS NOT NULL) "
            "ON CONFLICT DO NOTHING"
        )
        lock = self.database.lock_user, as_key(run_id)  # or two runs could both take the last place
        self.database.write(lock, (sql, *map(as_key, fact), as_key(run_id), most))

    def last_turns(self, user: str) -> dict[str, int]:
        sql = (
            "SELECT id, (SELECT max(number) FROM gofer_turns WHERE conversation = id) "
            "FROM gofer_conversations WHERE owner = ?"
        )
        return {from_key(key): last for key, last in self.database.read(sql, as_key(user)) if last}

    def turns_in(
        self, user: str, spans: Sequence[tuple[str, int, int]]
    ) -> dict[tuple[str, int], StoredTurn]:
        found = {}
        for start in range(0, len(spans), 200):
            some = [(as_key(name), *span) for name, *span in spans[start : start + 200]]
            rows = self.database.read(
                f"WITH spans (name, low, high) AS (VALUES {', '.join(['(?, ?, ?)'] * len(some))}) "
                "SELECT id, number, run_id, at, messages "
                "FROM spans CROSS JOIN gofer_conversations CROSS JOIN gofer_turns "
                "WHERE id = name AND owner = ? AND conversation = id AND run_id <> '' "
                "AND number BETWEEN low AND high AND replaced_after IS NULL ORDER BY id, number",
                *(value for span in some for value in span), as_key(user),
            )  # fmt: skip
            for key, number, run_id, at, messages in rows:
                turn = StoredTurn(from_key(run_id), at, self.database.load(messages))
                found[from_key(key), number] = turn
        return found

    def load_index(self, user: str) -> tuple[str, bytes]:
        sql, owner = "SELECT key, data FROM gofer_indexes WHERE owner = ?", as_key(user)
        for key, data in self.database.read_large(sql, owner):
            return key, data or b""
        add = (
            "INSERT INTO gofer_indexes (owner, key) SELECT owner, ? FROM gofer_conversations "
            "WHERE owner = ? LIMIT 1 ON CONFLICT DO NOTHING"
        )
        self.database.write((add, key := os.urandom(16).hex(), owner))
        return key, b""

    def save_index(self, user: str, key: str, data: bytes) -> None:
        sql = "UPDATE gofer_indexes SET data = ? WHERE owner = ? AND key = ?"
        self.database.write((sql, data, as_key(user), key))

    def _indexed_users(self) -> set[str]:
        rows = self.database.read("SELECT owner FROM gofer_indexes WHERE data IS NOT NULL")
        return {from_key(owner) for (owner,) in rows}

    def _index_again(self, users: Iterable[str]) -> None:
        """Spare their next search the wait. If this fails, that search does it."""
        from gofer.store.conversation_search import updated_index

        for user in users:
            with suppress(StoreError):
                updated_index(self, user)[1].close()
