"""Finding runs by any part of their words, in any script.

Each run has a folded text, and an index holds that text's trigrams. The index only narrows the
runs down: the text has the last word. gofer makes the trigrams itself, because SQLite's own need
version 3.34, and PostgreSQL's need an extension and a locale that knows Chinese.

Stored texts and trigrams come from `_fold` and `trigrams`, so to change either is a new format.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from unicodedata import normalize
from zlib import crc32

from gofer.core import events as ev
from gofer.core.calls import UNREADABLE
from gofer.core.text import as_text, printable
from gofer.store.database import Database

LONGEST_TEXT, LONGEST_ERROR = 100_000, 2_000
"""How many characters of a question or an answer, and of an error, can be found."""
NEWEST = 1_000
"""So many runs are read without the index, which is slow for a word that most runs have."""
MOST_TRIGRAMS = 32
"""Any more in a query would cost more than they narrow it down."""

# A word of a script that has spaces, or else any one character.
_TOKEN = re.compile(r"[^\W_\u2e80-\U0010ffff]+|\S")
# What people leave out as they type, or type otherwise: accents, invisible marks, and typography.
_PLAIN = {
    **dict.fromkeys([*range(0x300, 0x370), *range(0x200B, 0x2010), 0xAD]),
    **str.maketrans("‘’ʼ′‐‒–—−øłđı", "''''-----oldi"),
}
_QUOTE = re.compile("[“”„«»「」『』]")
# A phrase in quotes, or a word without the punctuation of the sentence that it was copied from.
_WORD = re.compile(r'"([^"]*)"|((?:(?!#\d)[^\s"`,;!?()[\]{}、。《》【】])+)')


class SearchText:
    """What a run can be found by, gathered from its events."""

    def __init__(self, events: Iterable[ev.Event]) -> None:
        self._parts: dict[str, str] = {}
        self.length = 0
        self.add(events)

    def add(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            for part in _parts_of(event):
                if part and part not in self._parts:
                    self._parts[part] = _fold(part)
                    self.length += len(part)

    def __str__(self) -> str:
        return "\n".join(f" {folded} " for folded in self._parts.values())

    def has(self, search: str) -> bool:
        text = str(self)
        return all(word in text for word in _words(search))


def _parts_of(event: ev.Event) -> Iterable[str | None]:
    match event:
        case ev.Started(scope=()):
            names = (event.run_id, event.agent, event.conversation, event.user)
            return *(str(name) for name in names if name), event.question[:LONGEST_TEXT]
        case ev.Received(text):
            return [text[:LONGEST_TEXT]]
        case ev.Finished(scope=()):
            return [as_text(event.output)[:LONGEST_TEXT]]
        case ev.Planned(calls):
            return [call.tool[:LONGEST_ERROR] for call in calls if call.tool != UNREADABLE]
        case ev.CallEnded(failed=True):  # to name `text` here would write out every result
            return [event.text[:LONGEST_ERROR]]
        case ev.Stopped(detail=why) | ev.Failed(error=why) | ev.Retried(error=why):
            return [why[:LONGEST_ERROR]]
    return ()


def _plain(text: str) -> str:
    """Drop case, width and accents. Composing it again keeps が apart from か."""
    return normalize("NFC", normalize("NFKD", text).casefold().translate(_PLAIN))


def _fold(text: str) -> str:
    """Space the tokens, so that 螺栓 becomes the trigram `螺 栓`."""
    return " ".join(_TOKEN.findall(printable(_plain(text))))


def _words(search: str) -> list[str]:
    """One that is too short for a trigram must be a whole token, so that `42` finds no id."""
    found = _WORD.findall(_QUOTE.sub('"', _plain(search)))
    words = [phrase.strip() or word.lstrip("'").rstrip("'.:") for phrase, word in found]
    folded = map(_fold, filter(None, words) if any(words) else search.split())
    return [word if len(word) > 2 else f" {word} " for word in folded]


def trigrams(text: str) -> list[int]:
    """Hash a text's trigrams to 15 bits, which keeps the index small and holds none of the text."""
    found = {text[start : start + 3] for start in range(len(text) - 2)}
    return sorted({crc32(each.encode()) & 0x7FFF for each in found})


def newest_runs(
    database: Database, tests: Mapping[str, object], search: str, limit: int
) -> list[Any]:
    """Read `info`, `status` and `replaced` of the newest runs that pass `tests` and `search`.

    `tests` maps conditions on `gofer_runs` to the value of the `?` in each.
    """
    select = "SELECT info, status, replaced FROM"
    where, values = " AND ".join(tests) or "TRUE", list(tests.values())
    if not (words := _words(search)):
        sql = f"{select} gofer_runs WHERE {where} ORDER BY number DESC LIMIT ?"
        return database.read(sql, *values, limit)
    sql = f"SELECT number FROM gofer_runs WHERE {where} ORDER BY number DESC LIMIT 1 OFFSET ?"
    [(edge,)] = database.read(sql, *values, NEWEST) or [(0,)]
    where += " AND run = number" + " AND text LIKE ? ESCAPE '!'" * len(words)
    values += ["%" + re.sub("[%_!]", r"!\g<0>", word) + "%" for word in words]
    # SQLite starts from the table on the left of a CROSS JOIN.
    rows = database.read(
        f"{select} gofer_runs CROSS JOIN gofer_search WHERE {where} AND number > ? "
        "ORDER BY number DESC LIMIT ?",
        *values, edge, limit,
    )  # fmt: skip
    if edge and len(rows) < limit:
        wanted = [each for word in words for each in trigrams(word)][:MOST_TRIGRAMS]
        indexed, value = database.has_trigrams(wanted)
        rows += database.read(
            f"{select} gofer_search CROSS JOIN gofer_runs WHERE {where} AND {indexed} "
            "AND run <= ? ORDER BY run DESC LIMIT ?",
            *values, value, edge, limit - len(rows),
        )  # fmt: skip
    return rows
