"""Finding what was said in a user's conversations.

Each user has an index of their own, so that nobody else's words slow it or sway it. The store keeps
it as one value, which a search loads and adds the newer turns to. So only searches write it, and
no process keeps a copy. It holds no text: what is found is read from the turns themselves.
"""

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from gofer.core.events import Started
from gofer.core.history import said_in
from gofer.index import Terms, words_of
from gofer.store.store import Store, StoredTurn

MOST_UNSAVED, LONGEST_UNSAVED = 100, 200_000
"""Each search indexes so many messages and characters again, which is quicker than saving them."""

# A message's id is its sitting's place times this, plus its own place in the sitting.
_SITTING = 128
_RANKED, _READ = 300, 40
# An answer seldom repeats the words of its question. So a message passes these shares of its score
# to those so many places after it, and the best of a sitting passes a share to the rest.
_SHARES = {0: 1, 1: 0.45, -1: 0.3, 2: 0.25, -2: 0.2}
_SITTING_SHARE, _MONTH_SHARE = 0.5, 0.5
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
# A question has "did you buy" where its answer has "bought", and no stemmer joins those.
_PAST = dict(re.findall(r"(\w+):(\w+)", """
    become:became begin:began break:broke bring:brought build:built buy:bought catch:caught
    choose:chose come:came draw:drew drive:drove eat:ate feel:felt find:found fly:flew get:got
    give:gave go:went grow:grew hear:heard hold:held keep:kept leave:left lose:lost make:made
    meet:met pay:paid run:ran see:saw sell:sold send:sent sing:sang speak:spoke spend:spent
    take:took teach:taught tell:told win:won write:wrote"""))  # fmt: skip


class Hit(NamedTuple):
    id: int
    """Those of one sitting are in the order in which they were said."""
    day: str
    is_answer: bool
    text: str

    @property
    def sitting(self) -> int:
        return self.id // _SITTING


class _Sitting(NamedTuple):
    """Turns of one conversation on one day."""

    conversation: str
    day: str
    numbers: list[int]


def key_words(query: str) -> list[str]:
    words = words_of(query)
    words = [word for word in words if not _FILLERS.fullmatch(word)] or words
    return list(dict.fromkeys([*words, *(_PAST.get(word, word) for word in words)]))


def search(store: Store, user: str, query: str, run: Started) -> list[Hit]:
    """Give the user's questions and answers that best match a run's query, the best first."""
    key, saved = store.load_index(user)
    layout = saved[: saved.find(b"\n") + 1]
    sittings = [_Sitting(*each) for each in json.loads(layout or "[]")]
    with closing(Terms(memoryview(saved)[len(layout) :])) as terms:
        terms.add(new := _place_new_turns(store, user, sittings, run))
        if len(new) > MOST_UNSAVED or sum(map(len, new.values())) > LONGEST_UNSAVED:
            store.save_index(user, key, json.dumps(sittings).encode() + b"\n" + bytes(terms))
        scores = terms.scores(key_words(query), _RANKED)
    gone: set[int] = set()
    while True:
        best = islice((n for n in _in_context(scores, sittings, query) if n not in gone), _READ)
        places = {n: _place(sittings, n) for n in best}
        turns = _turns(store, user, [(name, at, at) for name, at in {*places.values()}], run)
        if not (missing := {n for n, place in places.items() if place not in turns}):
            return [
                Hit(n, sittings[n // _SITTING].day, n % 2 == 1, text)
                for n, place in places.items()
                if (text := said_in(turns[place].messages)[n % 2])
            ]
        gone |= missing  # these were replaced, so they must not bring up their neighbours either
        scores = {n: score for n, score in scores.items() if n not in gone}


def _turns(
    store: Store, user: str, spans: list[tuple[str, int, int]], but: Started
) -> dict[tuple[str, int], StoredTurn]:
    """A run's own turn is stored if it has paused or crashed, which must not change its results."""
    turns = store.turns_in(user, spans).items()
    return {place: turn for place, turn in turns if turn.run_id != but.run_id or turn.at < but.at}


def _place_new_turns(
    store: Store, user: str, sittings: list[_Sitting], run: Started
) -> dict[int, str]:
    """Add to the sittings the turns that they lack, and give those turns' messages by id."""
    latest = {sitting.conversation: at for at, sitting in enumerate(sittings)}
    spans = [
        (name, first, last)
        for name, last in store.last_turns(user).items()
        if (first := sittings[latest[name]].numbers[-1] + 1 if name in latest else 0) <= last
    ]
    texts = {}
    for (name, number), turn in _turns(store, user, spans, run).items():
        day = time.strftime("%Y-%m-%d", time.gmtime(turn.at))
        last = sittings[latest[name]] if name in latest else None
        if not last or last.day != day or 2 * len(last.numbers) == _SITTING:
            latest[name] = len(sittings)
            sittings.append(last := _Sitting(name, day, []))
        first = latest[name] * _SITTING + 2 * len(last.numbers)
        texts[first], texts[first + 1] = said_in(turn.messages)
        last.numbers.append(number)
    return texts


def _in_context(scores: dict[int, float], sittings: list[_Sitting], query: str) -> list[int]:
    """Rank messages by their own scores, those around them, and any month that the query names."""
    totals, bonus = defaultdict[int, float](float), dict[int, float]()
    for n, score in scores.items():
        at, place = divmod(n, _SITTING)
        bonus.setdefault(at, _SITTING_SHARE * score)
        for distance, share in _SHARES.items():
            if 0 <= place + distance < 2 * len(sittings[at].numbers):
                totals[n + distance] += share * score
    top = max(scores.values(), default=1)
    for at in _in_named_months(sittings, query):
        bonus[at] = bonus.get(at, 0) + _MONTH_SHARE * top
        if len(totals) < _RANKED:  # the month may be all that is asked for
            for place in range(2 * len(sittings[at].numbers)):
                totals.setdefault(at * _SITTING + place, 0)
    # Of two that are as good, the later may correct the earlier.
    order = {
        n: (total + bonus[n // _SITTING], sittings[n // _SITTING].day)
        for n, total in totals.items()
    }
    return sorted(order, key=order.__getitem__, reverse=True)


def _in_named_months(sittings: list[_Sitting], query: str) -> Iterator[int]:
    years = "|".join(re.findall(r"(?<!\d)20\d\d(?!\d)", query)) or "...."
    for n, name in enumerate(_MONTHS, 1):
        if re.search(rf"\b{name}\b|\d{{4}}-0?{n}\b|(?<!\d)0?{n} ?月", query.lower(), re.ASCII):
            is_then = re.compile(f"({years})-{n:02}").match
            yield from (at for at, sitting in enumerate(sittings) if is_then(sitting.day))


def _place(sittings: list[_Sitting], n: int) -> tuple[str, int]:
    sitting = sittings[n // _SITTING]
    return sitting.conversation, sitting.numbers[n % _SITTING // 2]
