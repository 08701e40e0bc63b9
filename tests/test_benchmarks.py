"""Each benchmark still works, on a small input. Whether it meets its target is left to it."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import programs

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")


@pytest.fixture
def run(tmp_path):
    """Run a program that can import the benchmarks, and return what it printed."""

    def run(program, *args, **env):
        env |= {"PYTHONPATH": str(BENCHMARKS), "XDG_CACHE_HOME": str(tmp_path / "cache")}
        done = subprocess.run(
            [sys.executable, "-c", program, *args],
            cwd=tmp_path,
            env=os.environ | env | {"no_proxy": "127.0.0.1"},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def xquad(tmp_path):
    """One article, in the form that XQuAD has."""
    for language, context, question, answer in (
        ("en", "The lake froze in May. " * 60, "When was the lake frozen?", "May"),
        ("zh", "湖水在五月结冰。" * 100, "湖水何时结冰？", "五月"),
    ):
        cases = [{"id": n, "question": question, "answers": [{"text": answer}]} for n in "ab"]
        data = [{"paragraphs": [{"context": context.strip(), "qas": cases}]}]
        (tmp_path / f"xquad.{language}.json").write_text(json.dumps({"data": data}))
    return tmp_path


def test_batch(run):
    said = run("import batch; batch.KILLS = (); batch.main(20)")
    assert "{'finished': 20}" in said
    assert "ok     one result for each row, in order" in said


def test_documents(run, xquad):
    said = run("import documents; documents.main()", xquad, "--documents", "3")
    assert "2 en questions on en: first" in said
    assert said.count("first five 100.0%") == 2


def test_failover(run, temporal_address, postgres_url):
    program = """
import contextlib, pathlib, sys, failover
failover.RUNS_PER_WORKER = 2
with contextlib.ExitStack() as stack:
    trial = failover.Trial(stack, pathlib.Path.cwd(), *sys.argv[1:], "smoke", 1)
    assert failover.without_faults(trial) > 0
"""
    assert "1 x 6 at once" in run(program, temporal_address, postgres_url)


def test_local_speed(run, chat_server):
    server = chat_server("42.", repeat=True)
    said = run("import local_speed; local_speed.main('openai:m')", **server.env)
    assert said.count("'42.'") == 3


def test_memory(run, xquad, postgres_server):
    said = run("import memory; memory.PROCESSES = 1; memory.main()", xquad, "--turns", "6000")
    assert said.count("first in a process") == 8


def test_prices(run):
    assert "Each later reply" in run("import prices; prices.main(samples=1)")


def test_search(run, xquad, postgres_server):
    said = run("import search; search.main()", xquad, "--runs", "30")
    assert [line.split()[-2] for line in said.splitlines() if "in most runs" in line] == ["20"] * 2


@pytest.mark.browser
def test_server(run):
    program = """
import server
server.RUNS, server.TURNS, server.SECONDS_TO_OPEN = 20, 40, {3: 1}
with server.server() as served:
    for part in server.streams, server.memory, server.page, server.thread:
        part(*served)
"""
    programs.program("chromium")
    said = run(program)
    assert "200 of 200 answers whole" in said
    assert "page: 3 steps" in said
    assert "thread: 40 turns" in said


def test_spreadsheets(run):
    assert run("import spreadsheets; spreadsheets.main(500)").count("ready in") == 3


def test_store(run):
    program = """
import uuid, store
from gofer import open_store
store.TOTAL, store.LENGTHS, store.SIZES = 20, (2, 10), (100, 200)
store.measure_database("SQLite", lambda: open_store(f"{uuid.uuid4()}.db"))
"""
    said = run(program)
    assert "10 steps" in said
    assert "open a run" in said


def test_tasks(run, chat_server, tmp_path):
    server = chat_server("Sorry, I cannot tell.", repeat=True)
    words = "tuning", "--model", "openai:m", "--results", tmp_path
    run("import tasks; tasks.main()", *words, **server.env)
    rows = (tmp_path / "tuning.jsonl").read_text().splitlines()
    assert {json.loads(row)["outcome"] for row in rows} == {"finished", "failed"}


def test_tokens(run):
    program = """
import tokens
from types import SimpleNamespace
words = SimpleNamespace(encode=lambda text: SimpleNamespace(ids=text.split()))
for job in "total", "small_tools":
    tokens.compare(job, ["gofer"], None, words)
"""
    assert [line.split()[5] for line in run(program).splitlines()] == ["3", "2", "6"]


def test_the_bill_with_a_cache(run):
    program = """
import tokens
requests = [["long", "a", ""], ["long", "a", "b", ""], ["b", "a", ""], ["b", ""]]
print(tokens.cached_tokens(requests, {"long": 2000, "a": 30, "b": 4}))
"""
    assert run(program).split() == ["2030"]


def test_recorded(run, tmp_path):
    calls = [{"name": "read", "args": {"n": n}, "result": "word " * 100} for n in range(40)]
    replies = [*({"text": "", "calls": [each]} for each in calls), {"text": "Done.", "calls": []}]
    turns = [{"question": "Read it all.", "replies": replies}]
    recording = {"id": "a", "solved": True, "system": "", "turns": turns}
    (tmp_path / "runs.gz").write_bytes(gzip.compress(json.dumps(recording).encode()))
    assert "1/1" in run("import recorded; recorded.main()", "runs.gz", "--window", "2000")


def test_waiting(run):
    program = """
import waiting
waiting.WAITING, waiting.SAMPLES, waiting.IDLE_SECONDS = 100, 2, 0.1
waiting.measure("SQLite", waiting.Path("runs.db").resolve())
"""
    assert run(program).count("median") == 4


def test_workflows(run):
    measure = "workflows.measure({'with_gofer': sys.executable}, [500])"
    said = run(f"import sys, workflows; workflows.SAMPLES = 1; print({measure})")
    assert said.startswith("{('with_gofer', 500): [")
