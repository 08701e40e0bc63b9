"""Any mix of features, with anything happening at any moment, keeps every promise.

A failure is shrunk to a short story. To run that again, add it to `RARE`.
"""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, note, seed, settings
from hypothesis.internal.conjecture import providers
from hypothesis.internal.conjecture.engine import ConjectureRunner
from hypothesis.internal.constants_ast import Constants

from gofer import open_store
from simulator.stories import Act, Ask, Call, Move, Story, stories
from simulator.world import World

BATCH = 1_000
"""Hypothesis remembers every story of a batch, and slows down."""
IN_CI = {"sqlite": 1_500, "postgres": 200}

ORDER, AGAIN = Call("order"), Ask(again=True)
BOOKS, LONG = Move((Call("book"),) * 3), Move((Call(result="long"), Call()))
LONGER = Move((Call(result="long"), Call(result="moderated")))
SEARCH, EDITS = Move((Call("search_conversations"),)), (Act(what="edit"),) * 2
REFUSED_FACT = Ask(moves=(Move((Call("remember", "filtered"),)),))
BAD_KEY, TRANSFER = Move((Call(),), trouble="bad_key"), Move((Call("transfer"),))
RARE = [
    Story(
        ("max_daily_cost", "memory", "database"),
        (
            Ask(),
            Ask(3, (SEARCH,), conversation="d"),
            Act(22, "interrupt", 1),
            Act(what="interrupt"),
            Ask(replaces=0),
        ),
    ),
    Story(
        ("handoffs", "replayed"),
        (Ask(moves=(BAD_KEY, TRANSFER, BAD_KEY, TRANSFER, BAD_KEY), history="unpaired"),),
    ),
    Story(
        ("memory",),
        (REFUSED_FACT, Ask(moves=(Move((Call(),)), Move(trouble="bad_key")), conversation="d")),
    ),
    Story(
        ("memory", "handoffs"),
        (REFUSED_FACT, Ask(moves=(TRANSFER,), conversation="d")),
    ),
    Story(
        ("handoffs", "replayed"),
        (Ask(1), Act(what="interrupt"), Ask(moves=(TRANSFER,))),
    ),
    Story(
        ("declared_context",),
        (
            Ask(moves=(BOOKS, LONG, Move((Call(),) * 2), LONGER), conversation="d"),
            Ask(34, conversation="d", again=True, cites="read"),
        ),
        seed=158,
    ),
    Story(
        ("max_cost", "declared_context"),
        (Ask(moves=(Move((Call(),)),) * 3, file="long"), Ask(), Ask(replaces=1)),
    ),
    Story(
        ("moderate", "declared_context", "memory"),
        (Ask(moves=(Move((Call("remember", "moderated"),)),), words="long"),),
    ),
    Story(
        ("sources", "memory", "replayed"),
        (Ask(cites="unread"), Ask(moves=(SEARCH,)), Ask(), Ask(cites="unread")),
    ),
    Story(("replayed",), (Ask(4, (Move((Call("pay"),)),)), Act(what="crash"), *EDITS)),
    Story(scenes=(Ask(moves=(Move((ORDER, ORDER)),)), AGAIN, Act(what="an_hour_passes"), Act())),
    Story(scenes=(Ask(moves=(Move((ORDER, Call("helper", "filtered"))),)), AGAIN)),
    Story(scenes=(Ask(moves=(Move((Call("pay"),), says="filtered"),)), AGAIN)),
    Story(("replayed",), (Ask(11, (Move((Call("helper"),) * 2),)), Act(what="interrupt"), AGAIN)),
    Story(("replayed",), (Ask(moves=(Move(trouble="cut_off"),) * 4), Act(what="send"))),
    Story(("replayed",), (Ask(moves=(Move((Call("script", inner="hang"),)),)),)),
    Story(("replayed",), (Ask(moves=(Move((Call("helper", "filtered"), Call("book"))),)),)),
]
"""Stories that have found faults, and that a short run seldom comes upon."""


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """A store for the stories that have one. They do not wait for a disk, if that can be helped."""
    in_memory = Path("/dev/shm")
    with tempfile.TemporaryDirectory(dir=in_memory if in_memory.is_dir() else None) as folder:
        is_file = request.param == "sqlite"
        store = open_store(
            f"{folder}/runs.db" if is_file else request.getfixturevalue("postgres_url")
        )
        store._watcher.watch = lambda log: None  # a story says when a run hears of a message
        yield store
        store.close()


def check(story, database):
    played = World(story, database).play()
    asks = tuple(scene for scene in story.scenes if isinstance(scene, Ask))
    if story.in_turn and asks != story.scenes and played.promises.is_comparable():
        outcome = played.promises.outcome()
        unbroken = World(replace(story, scenes=asks), database).play()
        assert outcome == unbroken.promises.outcome(), "5: a crash changed the outcome"


def play(size, number, database):
    @seed(number)
    @settings(max_examples=size, derandomize=False, suppress_health_check=list(HealthCheck))
    @given(stories())
    def batch(story):
        note(f"In short: {story!r}")
        check(story, database)

    batch()


@pytest.mark.timeout(0 if "STORIES" in os.environ else 600)
def test_every_story_keeps_every_promise(database, request, monkeypatch):
    # Left to itself, Hypothesis follows each story with about five that are nearly the same.
    monkeypatch.setattr(ConjectureRunner, "generate_mutations_from", lambda runner, data: None)
    # It also draws numbers from the modules that are loaded, which depend on the other tests.
    monkeypatch.setattr(providers, "_get_local_constants", Constants)
    monkeypatch.setattr(providers, "CONSTANTS_CACHE", {})
    usual = IN_CI[request.node.callspec.id] // (1 if os.environ.get("CI") == "true" else 5)
    wanted, first_seed = int(os.environ.get("STORIES", usual)), int(os.environ.get("SEED", 0))
    for number, done in enumerate(range(0, wanted, BATCH), first_seed):
        play(size := min(BATCH, wanted - done), number, database)
        print(f"{done + size:,} stories kept every promise, the last with SEED={number}")


@pytest.mark.parametrize("story", RARE)
@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_rare_story_keeps_every_promise(story, database):
    check(story, database)
