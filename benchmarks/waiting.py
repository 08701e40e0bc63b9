"""What waiting costs a server, and how soon its runs hear of a timer, a text, a cancel or a crash.

    python benchmarks/waiting.py

It needs gofer's `dev` extra and PostgreSQL's programs, and exits with 1 if a target is missed.
The servers are `gofer serve` processes that load `agent` from this file. Each delay ends at the
time of an event in the run's log, and is measured with all the waiting runs in the store.
"""

import asyncio
import random
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

import psutil

from gofer import Agent, ScriptedModel, Wait, events, open_store, tool

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.command import Command
from support.postgres import running_postgres
from support.served import Served, until

WAITING, SAMPLES, IDLE_SECONDS = 100_000, 20, 20
MOST_IDLE_PERCENT = 1
DAY = 86_400


def wait(seconds: float) -> Wait:
    """Pause the run."""
    return Wait.result(timeout=seconds)


@tool(idempotent=True, polling=True)
async def work(seconds: float) -> None:
    """Keep the run busy."""
    await asyncio.sleep(seconds)


def reply(request):
    """Wait once, or work until told to stop."""
    name, seconds = request.messages[0].content.split()
    is_done = request.messages[-1].content == "Stop." or (name == "wait" and request.messages[1:])
    return "Done." if is_done else ScriptedModel.call(name, seconds=float(seconds))


agent = Agent(ScriptedModel(reply), [wait, work], name="waiter", max_iterations=None)


class Trial:
    def __init__(self, stack, location):
        self.store = agent.store = stack.enter_context(closing(open_store(location)))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.command = stack.enter_context(closing(Command(folder)))
        self.command.env["GOFER_STORE"] = str(location)
        self.fill()
        self.server = self.serve()

    def fill(self):
        """Copy the rows of a real run that waits, with timers from tomorrow on."""
        agent.run(f"wait {DAY}")
        same = "status, updated_at, search, info, failed_calls, agent, secret"
        self.store.database.write(
            (
                "WITH RECURSIVE copy (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copy WHERE n < ?)"
                f" INSERT INTO gofer_runs (id, wake_at, {same})"
                f" SELECT 'run-' || n, wake_at + n, {same} FROM copy, gofer_runs",
                WAITING,
            ),
            (
                "INSERT INTO gofer_events SELECT number, position, event, format "
                "FROM gofer_runs, gofer_events WHERE number > 1 ORDER BY number, position",
            ),
        )
        if self.store.is_shared:
            self.store.database.write(("VACUUM ANALYZE",))  # or autovacuum would, while we measure

    def serve(self):
        return Served(self.command, "serve", f"{Path(__file__).resolve()}:agent")

    def time_of(self, run_id, kind):
        found = until(lambda: [e for e in self.store.events(run_id) if isinstance(e, kind)])
        return found[0].at

    def idle_percent(self):
        """Of a core: the server's share, and that of the PostgreSQL processes that answer it."""
        pids = []
        if self.store.is_shared:
            time.sleep(1)  # for the sweep to connect
            sql = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
            pids = [pid for (pid,) in self.store.database.read(sql)]
        groups = [self.server.process.pid], pids
        before = list(map(cpu_seconds, groups))
        time.sleep(IDLE_SECONDS)
        return [
            100 * (cpu_seconds(g) - b) / IDLE_SECONDS for g, b in zip(groups, before, strict=True)
        ]

    def timers(self):
        runs = [self.server.start(f"wait {random.uniform(1, 2)}") for _ in range(SAMPLES)]
        for run_id in runs:
            yield (
                self.time_of(run_id, events.Decided) - self.store.load(run_id).calls[0].waiting.due
            )

    def texts(self):
        return self._told(lambda run_id: agent.send(run_id, "Stop."), events.Received)

    def cancels(self):
        return self._told(agent.cancel, events.Stopped)

    def takeovers(self):
        runs = [self.server.start(f"work {DAY}") for _ in range(SAMPLES)]
        self.serve()
        self.server.process.kill()
        killed = time.time()
        return [self.time_of(run_id, events.Resumed) - killed for run_id in runs]

    def _told(self, tell, kind):
        for _ in range(SAMPLES):
            run_id = self.server.start(f"work {DAY}")
            time.sleep(random.uniform(0.1, 0.35))
            sent = time.time()
            tell(run_id)
            yield self.time_of(run_id, kind) - sent
            agent.cancel(run_id)


DELAYS = {
    "a timer fires": (Trial.timers, 2),
    "a text reaches a run in a long async call": (Trial.texts, 1),
    "a cancel ends a long async call": (Trial.cancels, 1),
    "a killed server's runs go on": (Trial.takeovers, 10),
}


def cpu_seconds(pids):
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def measure(name, location):
    """Print a database's figures, and say whether each meets its target."""
    with ExitStack() as stack:
        trial = Trial(stack, location)
        server, database = trial.idle_percent()
        print(f"{name}, with {WAITING:,} waiting runs")
        print(f"  idle: {server:.2f}% of a core, and {database:.2f}% in the database's processes")
        met = [server < MOST_IDLE_PERCENT]
        for what, (method, target) in DELAYS.items():
            delays = list(method(trial))
            print(f"  {what}: median {median(delays):.2f} s, most {max(delays):.2f} s of {target}")
            met.append(max(delays) < target)
    return met


def main():
    with tempfile.TemporaryDirectory() as folder:
        met = measure("SQLite", Path(folder) / "runs.db")
    with running_postgres(durable=True) as server:
        met += measure("PostgreSQL", server.new_database())
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
