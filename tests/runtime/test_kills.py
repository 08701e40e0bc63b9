"""A workflow, and a run with a hand-off, in real processes that are killed at each write."""

import subprocess
import sys
from collections import Counter

import pytest
from runtime import press
from store.office import Ledger

from gofer import events


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.parametrize(
    ("make", "ending", "effects"), [(press.workflow, "26", 6), (press.team, "Paid.", 2)]
)
def test_no_effect_and_no_finished_request_happens_twice(
    make, ending, effects, database, request, tmp_path
):
    location = tmp_path / "runs.db"
    if database == "postgres":
        location = request.getfixturevalue("postgres_url")
    (folder := tmp_path / make.__name__).mkdir()
    points = int(subprocess.check_output([sys.executable, press.__file__, location, folder]))
    unbroken = Ledger(folder / f"{points}.log")
    deeds, requests = Counter(unbroken.read("deed")), unbroken.read("request")
    assert (list(deeds.values()), points > 15) == ([1] * effects, True)
    for run_id in map(str, range(points)):
        before, after = Ledger(folder / f"{run_id}.log"), Ledger(folder / f"{run_id}.after")
        agent = make(location, after)
        stored = agent.store.events(run_id) if run_id != "0" else []
        replies = sum(isinstance(event, events.Replied) for event in stored)

        result = press.settle(agent, run_id, [task for _, task in before.read("deed")])
        assert result.output == ending
        assert Counter(before.read("deed") + after.read("deed")) == deeds
        assert after.read("request") == requests[replies:]
