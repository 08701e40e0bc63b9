"""Finding what was said in a user's conversations.

Each user has an index of their own, so that nobody else's words slow it or sway it. The store keeps
it as one value, which a search loads and adds the newer turns to. So a turn costs nothing more, and
no process keeps a copy. It holds no text: what is found is read from the turns themselves.
"""

import json
import re
import time
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from gofer.core.events import Started
from gofer.core.history import said_in
from gofer.index import Terms, words_of
from gofer.store.store import Store, StoredTurn

MOST_UNSAVED, LONGEST_UNSAVED = 100, 200_000
"""Each search indexes so many messages and characters again, which is quicker than saving them."""

# A message's id is its sitting's place times this, plus its own place in the sitting.
_SITTING = 128
_RANKED, _READ = 300, 80
# An answer seldom repeats the words of its question. So a message offers these shares of its score
# to those so many places after it, and each takes its best offer and a share of its sitting's best.
_SHARES = {1: 0.45, -1: 0.3, 2: 0.25, -2: 0.2}
_SITTING_SHARE, _MONTH_SHARE = 0.25, 0.5
_MONTHS = (
    "january", "february", "march", "april", r"may(?! [a-z])", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
# Questions are full of these, and chat is not so full of them that they would count for nothing.
_FILLERS = re.compile(
    "a|about|an|and|any|are|as|at|be|been|by|can|could|did|do|does|for|from|had|has|have|he|her|"
    "him|his|how|i|if|in|is|it|its|me|my|of|on|or|our|s|she|should|so|some|that|the|their|them|"
    "there|they|this|to|was|we|were|what|when|where|which|who|why|with|would|you|your|"
    "[的了是在我你吗呢什么哪谁]+"
)


class Hit(NamedTuple):
    sitting: int
    place: int
    """In its sitting. The answers have the odd ones."""
    day: str
    text: str


class _Sittings(NamedTuple):
    """A sitting is the turns of one conversation on one day. Columns load faster than rows."""

    conversations: list[str]
    days: list[str]
    numbers: list[list[int]]

    def turn(self, n: int) -> tuple[str, int]:
        at, place = divmod(n, _SITTING)
        return self.conversations[at], self.numbers[at][place // 2]


def key_words(query: str) -> list[str]:
    words = words_of(query)
    return [word for word in words if not _FILLERS.fullmatch(word)] or words


def search(store: Store, user: str, query: str, run: Started) -> tuple[list[Hit], bool]:
    """Give the user's messages that best match a run's query, and whether there are more."""
    sittings, terms = updated_index(store, user, run)
    with closing(terms):
        scores = terms.scores(key_words(query), _RANKED)
    gone: set[int] = set()
    while True:
        ranked = [n for n in _in_context(scores, sittings, query) if n not in gone]
        places = {n: sittings.turn(n) for n in ranked[:_READ]}
        turns = _turns(store, user, [(name, at, at) for name, at in {*places.values()}], run)
        if not (missing := {n for n, place in places.items() if place not in turns}):
            return [
                Hit(*divmod(n, _SITTING), sittings.days[n // _SITTING], text)
                for n, place in places.items()
                if (text := said_in(turns[place].messages)[n % 2])
            ], len(ranked) > _READ
        gone |= missing  # these were replaced, so they must not bring up their neighbours either
        scores = {n: score for n, score in scores.items() if n not in gone}


def updated_index(store: Store, user: str, run: Started | None = None) -> tuple[_Sittings, Terms]:
    key, saved = store.load_index(user)
    layout = saved[: saved.find(b"\n") + 1]
    sittings = _Sittings(*json.loads(layout or "[[], [], []]"))
    new = _place_new_turns(store, user, sittings, run)
    (terms := Terms(memoryview(saved)[len(layout) :])).add(new)
    if len(new) > MOST_UNSAVED or sum(map(len, new.values())) > LONGEST_UNSAVED:
        store.save_index(user, key, json.dumps(sittings).encode() + b"\n" + bytes(terms))
    return sittings, terms


def _turns(
    store: Store, user: str, spans: list[tuple[str, int, int]], but: Started | None
) -> dict[tuple[str, int], StoredTurn]:
    """A run's own turn is stored if it has paused or crashed, which must not change its results."""
    return {
        place: turn
        for place, turn in store.turns_in(user, spans).items()
        if not but or turn.run_id != but.run_id or turn.at < but.at
    }


def _place_new_turns(
    store: Store, user: str, sittings: _Sittings, run: Started | None
) -> dict[int, str]:
    """Add to the sittings the turns that they lack, and give those turns' messages by id."""
    conversations, days, numbers = sittings
    latest = {name: at for at, name in enumerate(conversations)}
    spans = [
        (name, first, last)
        for name, last in store.last_turns(user).items()
        if (first := numbers[latest[name]][-1] + 1 if name in latest else 0) <= last
    ]
    texts = {}
    for (name, number), turn in _turns(store, user, spans, run).items():
        day, at = time.strftime("%Y-%m-%d", time.gmtime(turn.at)), latest.get(name)
        if at is None or days[at] != day or 2 * len(numbers[at]) == _SITTING:
            at = latest[name] = len(days)
            conversations.append(name)
            days.append(day)
            numbers.append([])
        first = at * _SITTING + 2 * len(numbers[at])
        texts[first], texts[first + 1] = said_in(turn.messages)
        numbers[at].append(number)
    return texts


def _in_context(scores: dict[int, float], sittings: _Sittings, query: str) -> list[int]:
    """Rank messages by their own scores, those around them, and any month that the query names."""
    _, days, numbers = sittings
    shared, bonus = dict.fromkeys(scores, 0.0), dict[int, float]()
    for n, score in scores.items():
        at, place = divmod(n, _SITTING)
        bonus.setdefault(at, _SITTING_SHARE * score)
        for distance, share in _SHARES.items():
            if 0 <= place + distance < 2 * len(numbers[at]):
                shared[n + distance] = max(shared.get(n + distance, 0), share * score)
    top = max(scores.values(), default=1)
    for at in _in_named_months(days, query):
        bonus[at] = bonus.get(at, 0) + _MONTH_SHARE * top
        if len(shared) < _RANKED:  # the month may be all that is asked for
            for place in range(2 * len(numbers[at])):
                shared.setdefault(at * _SITTING + place, 0)
    # Of two that are as good, the later may correct the earlier.
    order = {
        n: (scores.get(n, 0) + share + bonus[n // _SITTING], days[n // _SITTING])
        for n, share in shared.items()
    }
    return sorted(order, key=order.__getitem__, reverse=True)


def _in_named_months(days: list[str], query: str) -> Iterator[int]:
    years = "|".join(re.findall(r"(?<!\d)20\d\d(?!\d)", query)) or "...."
    for n, name in enumerate(_MONTHS, 1):
        if re.search(rf"\b{name}\b|\d{{4}}-0?{n}\b|(?<!\d)0?{n} ?月", query.lower(), re.ASCII):
            is_then = re.compile(f"({years})-{n:02}").match
            yield from (at for at, day in enumerate(days) if is_then(day))
