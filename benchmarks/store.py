"""What the store costs: for each step as a run grows, and for each look-up as the store grows.

    python benchmarks/store.py

It needs gofer's `dev` extra and PostgreSQL's programs, and exits with 1 if a cost is not flat.
Both databases sync every commit, in the folder that TMPDIR names.
"""

import sys
import tempfile
import time
import uuid
from collections import defaultdict
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from statistics import median
from unittest.mock import patch

TOTAL = 5000
LENGTHS = (10, 100, 1000)
SIZES = (10_000, 100_000)
TOLERANCE = 1.5


def look_up(item: int) -> str:
    """Describe an item."""
    return f"Item {item:04} is in stock. " * 10


def calls(steps):
    return [{"name": "look_up", "args": {"item": n}, "id": f"call{n}"} for n in range(steps)]


def timed(function, *args):
    """Return the wall time and the CPU time of a call, in milliseconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    function(*args)
    return (time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000


def gofer_run(store, steps):
    from gofer import Agent, AIMessage, ScriptedModel, Usage

    # With counts, as from a provider: without them gofer reads the whole request to guess them.
    replies = (AIMessage(tool_calls=[call], usage=Usage(900, 20)) for call in calls(steps))
    model = ScriptedModel([*replies, "Done."])
    result = Agent(model, [look_up], store=store, max_iterations=None).run("Look them all up.")
    assert (result.status, len(result.steps)) == ("finished", steps)
    return result.run_id


def timed_writes(store, steps):
    """Record a real run's writes, repeat them up to TOTAL steps, and yield the time of each."""
    from gofer.core.run import Run
    from gofer.store.leased_log import SqlLog

    batches = []
    with patch.object(SqlLog, "append", lambda _, events, *state: batches.append(events)):
        gofer_run(store, steps)
    (started, *opening), *later = batches
    for copy in range(TOTAL // steps):
        run = Run(replace(started, run_id=str(copy)))
        lease, first = store.acquire(str(copy)), [run.started]
        for events in (opening, *later):
            for event in events:
                run.apply(event)
            yield timed(lease.append, first + events, run)
            first = []
        lease.release()


def log_costs(new_store):
    """For each length of run: wall ms, CPU ms, bytes and commits per step."""
    stores = [new_store() for _ in LENGTHS]
    # They take turns write by write, so that a busy moment weighs on all of them alike.
    turns = list(zip_longest(*map(timed_writes, stores, LENGTHS)))
    for store, column in zip(stores, zip(*turns, strict=True), strict=True):
        wall, cpu = zip(*filter(None, column), strict=True)
        ((size,),) = store.database.read("SELECT sum(length(event)) FROM gofer_events")
        yield [total / TOTAL for total in (sum(wall), sum(cpu), size, len(wall))]


def fill(store, count):
    """Make `count` runs of three steps, by copying the rows of a real one."""
    gofer_run(store, 3)
    store.database.write(
        (
            "WITH RECURSIVE copy (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copy WHERE n < ?) "
            "INSERT INTO gofer_runs (id, status, updated_at, search, info) "
            "SELECT 'run-' || n, status, updated_at, search, info FROM copy, gofer_runs",
            count,
        ),
        (
            "INSERT INTO gofer_events SELECT number, position, event, format "
            "FROM gofer_runs, gofer_events WHERE number > 1 ORDER BY number, position",
        ),
    )
    if store.database.name.startswith("postgresql"):
        store.database.write(("ANALYZE",))  # as autovacuum would have, had the store grown slowly
    return store


def reopen(store):
    store.close()
    store.database.prepare()


LOOK_UPS = {
    "connect": reopen,
    "list 50": lambda store: store.runs(),
    "list 50, far back": lambda store: store.runs(before="run-100"),
    "list by a rare status": lambda store: store.runs(status="paused"),
    "open a run": lambda store: (store.run(run := f"run-{SIZES[0] // 2}"), store.events(run)),
}


def medians(measure, cases, rounds):
    """Measure the cases in turn, so that a busy moment weighs on all of them alike."""
    samples = defaultdict(list)
    for _ in range(rounds):
        for case in cases:
            samples[case].append(measure(case))
    return [[median(column) for column in zip(*samples[case], strict=True)] for case in cases]


def measure_database(name, new_store):
    """Print a database's figures, and return how much each cost that should be flat has grown."""
    costs = list(log_costs(new_store))
    print(f"\n{name}, the log per step: wall ms, CPU ms, bytes, commits")
    for steps, (wall, cpu, size, commits) in zip(LENGTHS, costs, strict=True):
        print(f"  {steps:>5} steps {wall:8.2f} {cpu:8.2f} {size:8.0f} {commits:8.2f}")
    growth = [long / short for short, long in zip(costs[0], costs[-1], strict=True)]

    stores = [fill(new_store(), count) for count in SIZES]
    print(f"{name}, wall ms with {SIZES[0]:,} and {SIZES[1]:,} runs")
    for label, look in LOOK_UPS.items():
        (small, _), (large, _) = medians(lambda store, look=look: timed(look, store), stores, 51)
        print(f"  {label:<22} {small:8.2f} {large:8.2f}")
        growth.append(large / small)
    return growth


def main(folder):
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.postgres import running_postgres

    from gofer import open_store

    growth = measure_database("SQLite", lambda: open_store(folder / f"{uuid.uuid4()}.db"))
    with running_postgres(durable=True) as server:
        growth += measure_database("PostgreSQL", lambda: open_store(server.new_database()))
    print(f"\nThe cost that grew most grew {max(growth):.2f} times. The limit is {TOLERANCE}.")
    return int(max(growth) > TOLERANCE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
