"""The overhead benchmark runs gofer, bounds its function calls, and notices a bad run."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).parent.parent / "benchmarks/overhead"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")


@pytest.fixture(scope="module")
def url():
    command = [sys.executable, BENCHMARK / "server.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"


@pytest.fixture
def python(tmp_path):
    def run(*args):
        env = {"PYTHONPATH": str(BENCHMARK)}
        command = [sys.executable, *args]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    "contender", ["executor", "executor_streamed", "agent", "agent_streamed", "sqlite"]
)
def test_gofer_does_the_work_sync_and_async(python, url, contender):
    program = f"""
import json, contenders, sample
ways = contenders.gofer_{contender}({url!r})
print(json.dumps(sample.step(*ways, steps=3, size=1000, runs=1) | sample.concurrent(*ways, runs=3)))
"""
    done = python("-c", program)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout).keys() == {"cpu", "wall", "collecting", "memory"}


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the ceilings are for Python 3.11")
@pytest.mark.parametrize("contender", ["gofer_executor", "gofer_agent", "gofer_sqlite"])
def test_a_step_makes_no_more_function_calls_than_its_ceiling(python, url, contender):
    program = f"""
import sys, contenders, report, sample
samples = {{{contender!r}: {{"calls": [sample.calls(*contenders.{contender}({url!r}))]}}}}
print(report.tables(samples))
sys.exit(report.is_missed(samples))
"""
    done = python("-c", program)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Function calls in a step" in done.stdout


def test_a_run_that_loses_part_of_a_result_is_refused(python, url):
    program = f"""
import contenders, sample, workload
def lookup(key: str, size: int):
    "Look up a record."
    return workload.lookup(key, size)[:-1]
workload.TOOLS[0] = lookup
sample.cold(*contenders.gofer_agent({url!r}))
"""
    done = python("-c", program)
    assert done.returncode == 1
    assert "ANSWER 0" in done.stderr
