"""Put runs through three workers while one is killed and another frozen, and then without faults.

    python benchmarks/failover.py

It starts its own PostgreSQL and Temporal, whose programs must be on PATH, and exits with 1 if a
check fails. The workers load `agent` from this file. Its model is a script that takes most of a
second to reply, so a worker's pace is set by its concurrency limit and not by its processor.
"""

import json
import os
import random
import secrets
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

from gofer import Agent, GoferError, ScriptedModel, ToolMessage, Workers, events, tool

RUNS = 300
RUNS_PER_WORKER = 48
"""Without faults."""
CONCURRENCY = 6
STEPS = ("look_up", "charge", "charge")
MODEL_SECONDS, TOOL_SECONDS = (0.4, 1.0), 0.2
FREEZE_SECONDS = 16
SLOWEST_TAKEOVER, LEAST_SPEEDUP = 15, 2.5


def note(what, run, step):
    """Keep a record of what the workers really did, apart from the store."""
    entry = {"what": what, "run": run, "step": step, "pid": os.getpid(), "at": time.time()}
    with Path("ledger").open("a") as ledger:
        ledger.write(json.dumps(entry | {"cpu": time.process_time()}) + "\n")


@tool(idempotent=True)
def look_up(run: str, step: int) -> str:
    """Read an order."""
    note("look_up", run, step)
    time.sleep(TOOL_SECONDS)
    return "An order of forty bolts. " * 20


@tool
def charge(run: str, step: int) -> str:
    """Charge a card."""
    note("charge", run, step)
    time.sleep(TOOL_SECONDS)
    return "Charged."


def reply(request):
    run = request.messages[0].content
    step = sum(isinstance(message, ToolMessage) for message in request.messages)
    note("model", run, step)
    time.sleep(random.Random(f"{run} {step}").uniform(*MODEL_SECONDS))
    return ScriptedModel.call(STEPS[step], run=run, step=step) if step < len(STEPS) else "Done."


agent = Agent(ScriptedModel(reply), [look_up, charge])


def until(condition, what, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            sys.exit(f"FAILED: waited {seconds} s for {what}.")
        time.sleep(0.2)
    return value


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))  # it keeps them off PATH
    return shutil.which(name) or (debian[-1] if debian else sys.exit(f"{name} is not on PATH."))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def running(command, log, stop=signal.SIGKILL, **options):
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        if process.poll() not in (None, -signal.SIGKILL):
            print(f"{command[0]} ended by itself:\n{log.read_text()[-2000:]}")
        process.send_signal(stop)
        process.wait()


@contextmanager
def services(folder):
    """Start PostgreSQL, with its usual syncs to disk, and Temporal. Yield their addresses."""
    home, password, port = folder / "postgres", secrets.token_hex(12), free_port()
    home.mkdir()
    (home / "password").write_text(password)
    how = {"cwd": home}
    if os.geteuid() == 0:  # which PostgreSQL refuses to be
        folder.chmod(0o711)
        for path in (home, home / "password"):
            shutil.chown(path, "nobody")
        how |= {"user": "nobody", "extra_groups": []}
    options = "-D data -U gofer --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
    subprocess.run([program("initdb"), *options.split()], check=True, stdout=subprocess.PIPE, **how)
    options = f"-D data -h 127.0.0.1 -p {port} -c unix_socket_directories="
    url = f"postgresql://gofer:{password}@127.0.0.1:{port}/postgres"
    with running([program("postgres"), *options.split()], folder / "pg.log", signal.SIGINT, **how):
        options = f"server start-dev --headless --ip 127.0.0.1 --port {(port := free_port())}"
        with running([program("temporal"), *options.split()], folder / "temporal.log"):
            until(lambda: is_up(f"127.0.0.1:{port}", url), "PostgreSQL and Temporal", 120)
            yield f"127.0.0.1:{port}", url


def is_up(address, url):
    try:
        return Workers(address, url)
    except GoferError:
        return False


class Trial:
    """Some workers on a task queue of their own, and the runs that are put through them."""

    def __init__(self, stack, folder, address, url, name, workers):
        self.folder, self.name = folder / name, name
        self.folder.mkdir()
        self.client = Workers(address, url, task_queue=name)
        self.database = stack.enter_context(psycopg.connect(url, autocommit=True))
        own = f"{Path(__file__).resolve()}:agent"
        command = [sys.executable, "-P", "-m", "gofer", "worker", own]
        command += ["--temporal", address, "--task-queue", name, "--concurrency", CONCURRENCY]
        logs = [self.folder / f"worker-{n}.log" for n in range(workers)]
        how = {"cwd": self.folder, "env": os.environ | {"GOFER_STORE": url}}
        self.workers = [stack.enter_context(running(command, log, **how)) for log in logs]
        until(lambda: all("Working" in log.read_text() for log in logs), "the workers", 120)

    def submit(self, count):
        self.runs = [f"{self.name}-{n}" for n in range(count)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda run: self.client.submit(run, run_id=run), self.runs))

    def ask(self, sql, *values):
        return self.database.execute(sql, values or None).fetchone()

    def wait(self, share=1):
        sql = "SELECT count(*) FROM gofer_runs WHERE id LIKE %s AND status <> 'running'"
        until(lambda: self.ask(sql, f"{self.name}-%")[0] >= share * len(self.runs), "the runs")

    def ledger(self):
        return list(map(json.loads, (self.folder / "ledger").read_text().splitlines()))


def with_faults(trial):
    """Print what the faults did, and return the checks."""
    killed, frozen, _ = trial.workers
    trial.submit(RUNS)
    trial.wait(0.35)
    killed.kill()
    struck = {killed.pid: time.time()}
    trial.wait(0.6)
    frozen.send_signal(signal.SIGSTOP)
    struck[frozen.pid] = time.time()
    time.sleep(FREEZE_SECONDS)
    frozen.send_signal(signal.SIGCONT)
    trial.wait()

    ledger, takeovers = defaultdict(list), defaultdict(list)
    for entry in trial.ledger():
        ledger[entry["run"]].append(entry)
    outcomes, late_calls = Counter(), 0
    for run in trial.runs:
        stored, entries = trial.client.store.events(run), ledger[run]
        interrupted = None
        for taken in [event.at for event in stored if isinstance(event, events.Resumed)]:
            holders = [entry["pid"] for entry in entries if entry["at"] < taken]
            if holders and taken > struck.get(holders[-1], taken):
                interrupted = struck[holders[-1]]
                takeovers[holders[-1]].append(taken - interrupted)
                late = (e for e in entries if e["pid"] == holders[-1] and e["at"] > taken)
                late_calls += sum(entry["what"] != "model" for entry in late)
        outcomes[outcome(stored, entries, interrupted)] += 1
    charges = Counter((e["run"], e["step"]) for e in trial.ledger() if e["what"] == "charge")
    repeats = sum(count > 1 for count in charges.values())

    print(f"{RUNS} runs:", ", ".join(f"{count} {name}" for name, count in outcomes.items()))
    print(f"{len(charges)} charges, {repeats} of them repeated")
    print(f"{late_calls} calls begun by a worker that had lost the run")
    for fault, worker in (("SIGKILL", killed), ("SIGSTOP", frozen)):
        if times := takeovers[worker.pid]:
            spread = (
                f"{min(times):.1f} to {max(times):.1f} s, median {statistics.median(times):.1f}"
            )
            print(f"Takeover of {len(times)} runs after {fault}: {spread}")
    return {
        "every run finishes, or pauses on a call in flight": "went wrong" not in outcomes,
        "no charge is made twice": not repeats,
        "a worker that wakes begins no call": not late_calls,
        f"takeover takes under {SLOWEST_TAKEOVER} s": all(
            takeovers[pid] and max(takeovers[pid]) < SLOWEST_TAKEOVER for pid in struck
        ),
    }


def outcome(stored, entries, interrupted):
    """Judge a run by its events, its entries in the ledger, and when its worker was struck."""
    charged = {entry["step"] for entry in entries if entry["what"] == "charge"}
    if isinstance(stored[-1], events.Finished) and len(charged) == STEPS.count("charge"):
        return "finished"
    if isinstance(stored[-1], events.Paused) and interrupted:
        last = [e for e in stored if isinstance(e, events.CallStarted | events.CallEnded)][-1]
        uncertain = [(call.kind, call.tool) for call in stored[-1].pending]
        in_flight = isinstance(last, events.CallStarted) and last.at < interrupted + 0.1
        if in_flight and uncertain == [("uncertain", "charge")]:
            return "paused on a call in flight"
    return "went wrong"


def without_faults(trial):
    """Print the pace and the cost of a run, and return the runs finished in a second."""
    # Only a transaction that writes takes a transaction id.
    counters = """SELECT txid_current(), pg_current_wal_lsn() - '0/0',
        pg_total_relation_size('gofer_events') + pg_total_relation_size('gofer_runs')"""
    count, before = RUNS_PER_WORKER * len(trial.workers), trial.ask(counters)
    trial.submit(count)
    trial.wait()
    commits, wal, size = ((b - a) / count for a, b in zip(before, trial.ask(counters), strict=True))
    runs = [trial.client.store.run(run) for run in trial.runs]
    seconds = max(run.updated_at for run in runs) - min(run.started_at for run in runs)
    pace = sum(run.status == "finished" for run in runs) / seconds
    clocks = defaultdict(list)
    for entry in trial.ledger():
        clocks[entry["pid"]].append(entry["cpu"])
    cpu = sum(max(times) - min(times) for times in clocks.values()) / count
    print(
        f"{len(trial.workers)} x {CONCURRENCY} at once: {pace:.2f} runs a second. A run took "
        f"{commits:.1f} commits, {wal / 1000:.0f} kB of WAL, {size / 1000:.0f} kB of tables and "
        f"{cpu * 1000:.0f} ms of a worker's CPU"
    )
    return pace


def main():
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        del os.environ[name]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))  # so that the children end too
    print(f"Each run has {len(STEPS)} tool calls and {len(STEPS) + 1} replies of the model.")
    with tempfile.TemporaryDirectory(prefix="gofer-failover-") as name:
        folder = Path(name)
        os.environ["TEMPORAL_CONFIG_FILE"] = str(folder / "none.toml")
        with services(folder) as addresses:

            def measure(method, name, workers):
                with ExitStack() as stack:
                    return method(Trial(stack, folder, *addresses, name, workers))

            checks = measure(with_faults, "faults", 3)
            one, three = measure(without_faults, "one", 1), measure(without_faults, "three", 3)
    print(f"Three workers carry {three / one:.2f} times the runs of one")
    checks[f"three workers carry {LEAST_SPEEDUP} times as many"] = three / one >= LEAST_SPEEDUP
    for check, passed in checks.items():
        print("ok    " if passed else "FAILED", check)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
