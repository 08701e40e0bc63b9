"""Who may write a run, with real processes that die, freeze and fork."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from support.programs import posix_only

from gofer import Agent, ScriptedModel, StoreError, open_store
from gofer.core.errors import RunBusy
from gofer.core.events import Finished, Resumed
from gofer.core.run import Run

HOLDER = """
import os, sys
from gofer import open_store
from gofer.core.events import Resumed, Started
from gofer.core.run import Run

store = open_store(sys.argv[1])

def start(run_id):
    journal, started = store.acquire(run_id), [Started(run_id, {})]
    journal.append(started, Run.of(started))
    return journal, Run.of(started)

journal, run = start("r")
"""


@contextmanager
def holder(location, then):
    """A process that holds run `r` and goes on with `then`, which prints a line when ready."""
    command = [sys.executable, "-u", "-c", HOLDER + then, location]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            yield process
        finally:
            process.kill()


def take_over(store, run_id="r"):
    deadline = time.monotonic() + store.lease_seconds
    while True:
        overdue = time.monotonic() >= deadline
        try:
            return store.acquire(run_id)
        except RunBusy:
            if overdue:
                raise
            time.sleep(0.05)


def test_a_hold_dies_with_its_process(store, location):
    with holder(location, "print(); sys.stdin.read()") as process:
        with pytest.raises(RunBusy, match="held by another process"):
            store.acquire("r")
        process.kill()
        process.wait()
        take_over(store).release()


def read_all(folder):
    """Open and close every file, as a user's own tool may."""
    for path in folder.iterdir():
        path.open("rb").close()


ANOTHER_RUN = """
import sys
from gofer import Agent, ScriptedModel
Agent(ScriptedModel(["Done."]), store=sys.argv[1]).run("Other.")
"""


def test_a_run_stays_held_when_its_process_reads_the_stores_files(tmp_path):
    store = open_store(tmp_path / "runs.db")
    journal = store.acquire("r")
    read_all(tmp_path)
    other = subprocess.run(
        [sys.executable, "-c", HOLDER, tmp_path / "runs.db"], capture_output=True, text=True
    )
    journal.release()
    assert "RunBusy" in other.stderr


def test_no_run_is_lost_when_a_process_reads_the_stores_files(tmp_path):
    agent = Agent(ScriptedModel(lambda request: "Done."), store=tmp_path / "runs.db")
    for _ in range(2):
        read_all(tmp_path)
        subprocess.run([sys.executable, "-c", ANOTHER_RUN, tmp_path / "runs.db"], check=True)
        agent.run("Mine.")
    agent.store.close()
    assert [run.question for run in agent.store.runs()] == ["Mine.", "Other."] * 2


def test_a_commit_keeps_other_writers_out_though_the_files_are_read_during_it(tmp_path):
    store = open_store(tmp_path / "runs.db")
    database = store.database
    hurried = f"from gofer.store import sqlite; sqlite.BUSY_SECONDS = 0.1{ANOTHER_RUN}"
    errors = []

    def meanwhile():
        read_all(tmp_path)
        command = [sys.executable, "-c", hurried, database.path]
        errors.append(subprocess.run(command, capture_output=True, text=True).stderr)

    database.connection.create_function("meanwhile", 0, meanwhile)
    database.write(("SELECT meanwhile()",))
    assert "kept it locked" in errors[0]


@posix_only("Windows does not delete a file that is open")
@pytest.mark.parametrize("suffix", ["", "-wal", "-shm", "-locks"])
def test_deleting_a_file_of_a_live_store_is_an_error(tmp_path, suffix):
    def tidy() -> None:
        """Tidy up."""
        (tmp_path / f"runs.db{suffix}").unlink()

    model = ScriptedModel([ScriptedModel.call("tidy"), "Done."])
    with pytest.raises(StoreError, match="was deleted"):
        Agent(model, [tidy], store=tmp_path / "runs.db").run("Go.")


@posix_only("Windows has no fork")
def test_a_hold_dies_with_its_process_though_a_forked_child_lives(store, location):
    with holder(location, "os.fork() or print(); sys.stdin.read()") as process:
        with pytest.raises(RunBusy, match="held by another process"):
            store.acquire("r")
        store.acquire("other").release()
        process.kill()
        process.wait()
        take_over(store).release()


@posix_only("Windows has no fork")
def test_a_forked_child_has_a_store_of_its_own(location):
    script = """
parent_done, tell_child = os.pipe()
if os.fork():
    journal.append([Resumed()], run)
    store.close()
    os.write(tell_child, b".")
    os.wait()
    print()
else:
    journal.release()
    own, run = start("child")
    os.read(parent_done, 1)
    own.append([Resumed()], run)
    os.kill(os.getpid(), 9)
sys.stdin.read()
"""
    with holder(location, script):
        store = open_store(location)
        assert [len(store.events(run_id)) for run_id in ("r", "child")] == [2, 2]
        with pytest.raises(RunBusy):
            store.acquire("r")


def test_a_frozen_writer_loses_its_run_and_cannot_write_on_waking(postgres_url):
    store = open_store(postgres_url)
    with holder(postgres_url, "print()\nwhile True: journal.append([Resumed()], run)") as process:
        process.send_signal(signal.SIGSTOP)
        journal = take_over(store)
        process.send_signal(signal.SIGCONT)
        assert "RunBusy: This process has lost the run" in process.stderr.read()
    journal.append([Finished("")], Run.of([*journal.events, Finished("")]))
    journal.release()
    assert store.events("r") == [*journal.events, Finished("")]


def test_hundreds_of_leases_stay_renewed_on_a_few_connections(postgres_url):
    script = """
from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(50).map(start, map(str, range(300))))
print()
sys.stdin.read()
"""
    store = open_store(postgres_url)
    with holder(postgres_url, script):
        with pytest.raises(RunBusy):
            take_over(store, "299")
        read = store.database.read
        assert read("SELECT count(*) FROM gofer_leases WHERE expires > now()") == [(301,)]
        others = "datname = current_database() AND pid != pg_backend_pid() AND usename = user"
        assert read(f"SELECT count(*) FROM pg_stat_activity WHERE {others}")[0][0] <= 5


def test_a_commit_whose_answer_was_lost_is_not_made_twice(postgres_url, monkeypatch):
    store = open_store(postgres_url)
    with holder(postgres_url, "journal.release(); print()"):
        journal = store.acquire("r")
    send = store.database._run

    def lose_the_answer(connection, statements):
        answer = send(connection, statements)
        if len(statements) > 1:
            monkeypatch.undo()
            connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")
        return answer

    monkeypatch.setattr(store.database, "_run", lose_the_answer)
    for event in Resumed(), Finished(""):
        journal.append([event], Run.of(journal.events))
    journal.release()
    assert store.events("r", 1) == [Resumed(), Finished("")]
