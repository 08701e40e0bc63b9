"""The part of the store on a database that keeps conversations and their turns."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from gofer.core.events import Event, Recalled
from gofer.core.messages import Message, text_of
from gofer.core.packing import pack, to_json
from gofer.core.run import Run
from gofer.core.turn import turn_of
from gofer.store.codec import unpack
from gofer.store.database import Database, Statement, as_key, bounded, from_key
from gofer.store.leased_log import EVENT_COUNT, RUN_NUMBER, save_turn, touch_conversation
from gofer.store.store import ConversationInfo, Store, StoredTurn, check_owner

_ASKED = "FROM gofer_turns WHERE conversation = id AND replaced_after IS NULL AND run_id <> ''"
# A run of format 1 with a later turn. Where a turn's run is gone, the times have to tell.
_PASSED_OVER = """
    NOT EXISTS (SELECT 1 FROM gofer_events WHERE run = runs.number AND format > 1)
    AND EXISTS (
        SELECT 1 FROM gofer_turns AS other JOIN gofer_conversations AS talk
        ON talk.id = other.conversation WHERE talk.id = runs.conversation
        AND coalesce(other.run > runs.number, talk.updated_at > runs.updated_at))"""


class SqlConversations(Store):
    database: Database

    @abstractmethod
    def _events(self, run_id: str, start: int) -> list[Event]: ...

    def claim(self, conversation: str, user: str | None) -> None:
        self._claimed(conversation, user)

    def recall(self, conversation: str, user: str | None = None, run_id: str = "") -> Recalled:
        key, (summary, notes, covered) = as_key(conversation), self._claimed(conversation, user)
        self._save_turns(key, but=as_key(run_id))
        sql = f"SELECT number FROM gofer_turns WHERE run = {RUN_NUMBER}"
        [(own,)] = self.database.read(sql, as_key(run_id)) or [(0,)]
        changes, kept = map(tuple, self.database.load(notes))
        recalled = Recalled(self.database.load(summary), covered, [], (), changes, kept, own)
        return _with(recalled, self._turns(key, covered, own=own))

    def turns(self, conversation: str, user: str | None = None) -> list[StoredTurn]:
        key = self._checked_key(conversation, user)
        turns = self._turns(key, 0)
        for number, (run, _) in self._unsaved_turns(key).items():
            if (now := turn_of(run)) and (number not in turns or now != turns[number].messages):
                turns.pop(number, None)
                turns[number] = StoredTurn(run.started.run_id, run.started.at, now)
        return [turn for turn in turns.values() if turn.run_id]

    def turn_ids(self, conversation: str, user: str | None = None) -> list[str]:
        sql = (
            "SELECT run_id FROM gofer_turns WHERE conversation = ? "
            "AND replaced_after IS NULL AND run_id <> '' ORDER BY number"
        )
        rows = self.database.read(sql, self._checked_key(conversation, user))
        return [from_key(run_id) for (run_id,) in rows]

    def take_back(self, conversation: str, run_ids: Sequence[str], note: list[Message]) -> None:
        key, ids = as_key(conversation), [as_key(run_id) for run_id in run_ids]
        # The runs come first, since a session too locks its run before its conversation.
        mark = "UPDATE gofer_runs SET replaced = 1 WHERE conversation = ? AND id = ?"
        statements: list[Statement] = [(mark, key, each) for each in ids]
        touch = "UPDATE gofer_conversations SET updated_at = ? WHERE id = ?"
        statements.append((touch, now := time.time(), key))
        forget = (
            """UPDATE gofer_conversations SET covered = 0, summary = '""', notes = '[[],[]]' """
            "WHERE id = ? AND EXISTS ("
            "  SELECT 1 FROM gofer_turns WHERE conversation = id AND number <= covered "
            "  AND run_id = ?)"
        )
        drop = (
            "UPDATE gofer_turns SET replaced_after = "
            "(SELECT max(number) FROM gofer_turns WHERE conversation = ?) "
            "WHERE conversation = ? AND run_id = ? AND replaced_after IS NULL"
        )
        for each in ids:
            statements += [(forget, key, each), (drop, key, key, each)]
        add = (
            "INSERT INTO gofer_turns (conversation, messages, at) "
            "SELECT id, ?, ? FROM gofer_conversations WHERE id = ?"
        )
        self.database.write(*statements, (add, to_json(pack(note)), now, key))

    def conversations(self, limit: int = 50, *, user: str | None = None) -> list[ConversationInfo]:
        rows = self.database.read(
            f"SELECT id, (SELECT count(*) {_ASKED}), updated_at, owner, "
            f"(SELECT messages {_ASKED} ORDER BY at, number LIMIT 1) FROM gofer_conversations "
            f"WHERE {'TRUE' if user is None else 'owner = ?'} "
            "AND EXISTS (SELECT 1 FROM gofer_turns WHERE conversation = id) "
            "ORDER BY updated_at DESC LIMIT ?",
            *([] if user is None else [as_key(user)]),
            bounded(limit),
        )
        return [
            ConversationInfo(from_key(key), n, at, from_key(owner), self._title(first))
            for key, n, at, owner, first in rows
        ]

    def _checked_key(self, conversation: str, user: str | None) -> str:
        key, sql = as_key(conversation), "SELECT owner FROM gofer_conversations WHERE id = ?"
        for (owner,) in self.database.read(sql, key):
            if user is not None:
                check_owner(conversation, from_key(owner), user)
        return key

    def _title(self, turn: str | None) -> str:
        return text_of(self.database.load(turn)[0])[:200] if turn else ""

    def _claimed(self, conversation: str, user: str | None) -> Any:
        sql = "SELECT owner, summary, notes, covered FROM gofer_conversations WHERE id = ?"
        while not (rows := self.database.read(sql, as_key(conversation))):
            self.database.write(touch_conversation(as_key(conversation), user, time.time()))
        check_owner(conversation, from_key(rows[0][0]), user)
        return rows[0][1:]

    def _with_turns(self, key: str, recalled: Recalled) -> Recalled:
        """Put back the turns that the log left out, as they were at the time."""
        if recalled.turns or not recalled.numbers:
            return recalled
        last = max(recalled.last, recalled.own)
        return _with(recalled, self._turns(key, recalled.covered, last, recalled.own))

    def _turns(
        self, key: str, after: int, last: int = 2**62, own: int = 0
    ) -> dict[int, StoredTurn]:
        """Read a conversation as it was when the turn numbered `last` was its newest."""
        rows = self.database.read(
            "SELECT number, run_id, at, messages FROM gofer_turns "
            "WHERE conversation = ? AND number > ? AND number <= ? AND number <> ? "
            "AND (replaced_after IS NULL OR replaced_after >= ?) ORDER BY number",
            key, after, last, own, last,
        )  # fmt: skip
        read = partial(unpack, load_file=cache(self._file))
        return {
            number: StoredTurn(from_key(run_id), at, self.database.load(messages, read))
            for number, run_id, at, messages in rows
        }

    def _save_turns(self, key: str, but: str = "") -> None:
        for run, length in self._unsaved_turns(key, but).values():
            self.database.write(*save_turn(run, length))

    def _unsaved_turns(self, key: str, but: str = "") -> dict[int, tuple[Run, int]]:
        """Find the runs that are ahead of their turn's row, by that row's number if there is one.

        A turn is not written at each step or pause, so these are under way, crashed or paused.
        Format 1 wrote none for a paused or failed run either. If its conversation went on without
        such a turn, that stays out until it is resumed, or it would pass for the newest.
        """
        rows = self.database.read(
            "SELECT id, coalesce(turn.number, -runs.number) FROM gofer_runs AS runs "
            "LEFT JOIN gofer_turns AS turn ON turn.run = runs.number "
            "WHERE runs.conversation = ? AND id <> ? AND replaced = 0 AND CASE "
            f"WHEN turn.number IS NULL THEN NOT ({_PASSED_OVER}) "
            f"ELSE status IN ('running', 'paused') AND turn.events < {EVENT_COUNT} END "
            "ORDER BY runs.number",
            key, but,
        )  # fmt: skip
        logs = ((number, self._events(from_key(run_key), 0)) for run_key, number in rows)
        return {number: (Run.of(events), len(events)) for number, events in logs if events}

    def _file(self, digest: str) -> bytes | None:
        for (data,) in self.database.read("SELECT data FROM gofer_files WHERE digest = ?", digest):
            return bytes(data)
        return None


def _with(recalled: Recalled, turns: dict[int, StoredTurn]) -> Recalled:
    return replace(recalled, turns=[turn.messages for turn in turns.values()], numbers=(*turns,))
