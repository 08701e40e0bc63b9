"""Ranked search of English and Chinese text, on SQLite's FTS5."""

import re
import sqlite3
import threading
import unicodedata
import weakref
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

MAX_QUERY_TERMS = 128
# Common words take most of a search's time, and do the least for its ranking. So in a large index
# only entries with one of the query's rarest words are ranked, and its commonest are left out.
_MAX_RANKED, _MAX_MATCHES = 3_000, 40_000

_TERMS = "VIRTUAL TABLE IF NOT EXISTS terms USING fts5(title, text, tokenize='porter unicode61'{})"
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS sources (source TEXT PRIMARY KEY, stamp TEXT);
CREATE TABLE IF NOT EXISTS wholes (source TEXT PRIMARY KEY, whole TEXT);
CREATE TABLE IF NOT EXISTS entries
    (id INTEGER PRIMARY KEY, source TEXT, title TEXT, text TEXT, place TEXT);
CREATE INDEX IF NOT EXISTS entries_by_source ON entries (source);
CREATE {_TERMS.format("")};
"""
_RANK = """
SELECT rowid AS id, bm25(terms, :weight) AS score FROM terms(:counted) {}
ORDER BY score, id LIMIT :limit
"""
# Without the +, SQLite would run the whole search again for each row.
_HAS_A_RARE_TERM = "WHERE +rowid IN (SELECT rowid FROM terms(:rare))"

# Chinese, Japanese and Korean, where spaces do not mark words.
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af]+")
_CAMEL_CASE = re.compile(r"\b\w*?(?:[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2})\w*", re.ASCII)
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


class Entry(NamedTuple):
    source: str
    """What it is part of, such as a file or a tool. This is not searched."""
    title: str
    text: str
    place: str = ""
    """Where it is in its source. This is not searched either."""


class Index:
    """Entries, ranked by BM25. Threads may share one, and processes may share its file.

    Args:
        entries: What to start with.
        path: The file to keep it in. By default it is kept in memory.
        title_weight: How many words of a text one word of its title is worth.
    """

    def __init__(
        self, entries: Iterable[Entry] = (), *, path: Path | None = None, title_weight: float = 2
    ) -> None:
        self._title_weight = title_weight
        self._lock = threading.Lock()
        self._db = sqlite3.connect(path or ":memory:", timeout=60, check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.executescript(_SCHEMA)
        self.update({}, entries)

    def search(self, query: str, limit: int = 5) -> list[Entry]:
        """Give the best entries that have any of the query's words. No word is an operator."""
        sql = "SELECT source, title, text, place FROM entries WHERE id = ?"
        with self._transaction() as db:
            db.execute("BEGIN")  # or another process could delete an entry that has been ranked
            (size,) = db.execute("SELECT coalesce(max(id), 0) FROM entries").fetchone()
            best = _rank(db, size, words_of(query), limit, self._title_weight)
            return [Entry(*db.execute(sql, (row,)).fetchone()) for row in best]

    def entries(self) -> list[Entry]:
        with self._transaction() as db:
            rows = db.execute("SELECT source, title, text, place FROM entries ORDER BY id")
            return [Entry(*row) for row in rows]

    def stamps(self) -> dict[str, str]:
        """Give the stamp that each source had when it was last updated."""
        with self._transaction() as db:
            return dict(db.execute("SELECT source, stamp FROM sources"))

    def whole(self, source: str) -> str | None:
        """Give what was kept with a source's entries, if anything."""
        with self._transaction() as db:
            found = db.execute("SELECT whole FROM wholes WHERE source = ?", (source,)).fetchone()
            return str(found[0]) if found else None

    def update(
        self,
        stamps: Mapping[str, str | None],
        entries: Iterable[Entry] = (),
        wholes: Iterable[tuple[str, str]] = (),
    ) -> None:
        """Replace the entries of these sources, all or none. A stamp of None forgets its source."""
        with self._transaction() as db:
            db.execute("BEGIN IMMEDIATE")  # another process may be updating the same sources
            for source, stamp in stamps.items():
                ids = db.execute("SELECT id FROM entries WHERE source = ?", (source,)).fetchall()
                db.executemany("DELETE FROM terms WHERE rowid = ?", ids)
                for table in ("entries", "sources", "wholes"):
                    db.execute(f"DELETE FROM {table} WHERE source = ?", (source,))
                if stamp is not None:
                    db.execute("INSERT INTO sources VALUES (?, ?)", (source, stamp))
            db.executemany("INSERT INTO wholes VALUES (?, ?)", wholes)
            for entry in entries:
                row = db.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?)", entry).lastrowid
                db.execute(
                    "INSERT INTO terms (rowid, title, text) VALUES (?, ?, ?)",
                    (row, _spaced(entry.title), _spaced(entry.text)),
                )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db:
            yield self._db


class Terms:
    """An index that keeps no text, and only grows. It is in memory. `bytes` gives its `data`."""

    def __init__(self, data: bytes | memoryview = b"") -> None:
        self._db = sqlite3.connect(":memory:")
        if data:
            self._db.deserialize(data)
        self._db.execute("CREATE " + _TERMS.format(", content=''"))

    def __bytes__(self) -> bytes:
        self._db.executescript("INSERT INTO terms (terms) VALUES ('optimize'); VACUUM")
        return self._db.serialize()

    def add(self, texts: Mapping[int, str]) -> None:
        rows = ((row, _spaced(texts[row]).encode(errors="replace")) for row in sorted(texts))
        with self._db:  # FTS5 takes two more bytes for each term in any column but the first
            self._db.executemany("INSERT INTO terms (rowid, title) VALUES (?, ?)", rows)

    def scores(self, words: Iterable[str], limit: int) -> dict[int, float]:
        (size,) = self._db.execute("SELECT count(*) FROM terms_docsize").fetchone()
        return _rank(self._db, size, words, limit)

    def close(self) -> None:
        self._db.close()


def words_of(query: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^\W_]+", _spaced(query).lower())))


def _rank(
    db: sqlite3.Connection, size: int, words: Iterable[str], limit: int, title_weight: float = 1
) -> dict[int, float]:
    """Give the scores of the best rows by their ids, the highest first."""
    if not (terms := [f'"{word}"' for word in words][:MAX_QUERY_TERMS]):
        return {}
    rare, counted = (terms, terms) if size <= _MAX_RANKED else _choose_terms(db, terms, limit)
    rows = db.execute(
        _RANK.format("" if rare == counted else _HAS_A_RARE_TERM),
        {
            "weight": title_weight,
            "counted": " OR ".join(counted),
            "rare": " OR ".join(rare),
            "limit": limit,
        },
    )
    return {row: -score for row, score in rows}


def _choose_terms(
    db: sqlite3.Connection, terms: list[str], limit: int
) -> tuple[list[str], list[str]]:
    """Give the terms of which an entry must have one, and those that count for its score."""
    matches = {term: _matches(db, term) for term in terms}
    terms = sorted(filter(matches.get, terms), key=matches.__getitem__) or terms
    totals = list(accumulate(matches[term] for term in terms))
    least = bisect(totals, limit) + 1  # enough to fill the result
    rare, counted = (terms[: max(bisect(totals, n), least)] for n in (_MAX_RANKED, _MAX_MATCHES))
    return rare, counted


def _matches(db: sqlite3.Connection, term: str) -> int:
    """Counting takes time too, so stop once the term is clearly too common to be of use."""
    most = _MAX_MATCHES // 3
    found = db.execute("SELECT count(*) FROM (SELECT 1 FROM terms(?) LIMIT ?)", (term, most))
    return count if (count := int(found.fetchone()[0])) < most else _MAX_MATCHES


def _spaced(text: str) -> str:
    """Put spaces between the words that FTS5 would not tell apart. It splits snake_case itself."""
    text = unicodedata.normalize("NFKC", text)
    # The whole word is kept too, so that `github` finds GitHub.
    text = _CAMEL_CASE.sub(lambda word: f"{word[0]} {_HUMP.sub(' ', word[0])}", text)
    return _UNSPACED.sub(lambda run: f" {' '.join(_characters_and_pairs(run[0]))} ", text)


def _characters_and_pairs(run: str) -> list[str]:
    return [*map(str.__add__, run, run[1:]), *run]
