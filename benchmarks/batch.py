"""Put 10,000 rows through `gofer batch`, killing it twice on the way, and watch its memory.

    python benchmarks/batch.py [ROWS]

It exits with 1 if a row is lost or repeated, or if memory grows. It reads memory from /proc, so it
needs Linux. The batch loads `agent` from this file.
"""

import csv
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from gofer import Agent, ScriptedModel, ToolMessage, tool

KILLS = (0.1, 0.2)
"""At these shares of the rows. They come early, to leave one long stretch to measure."""
MOST_GROWTH_MB = 5


@tool
def record(row: str) -> str:
    """Do something that must not be done twice."""
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{row}\n")
    return row


def reply(request):
    last = request.messages[-1]
    if isinstance(last, ToolMessage):
        return f"Row {last.content}. " + "A long answer. " * 100
    return ScriptedModel.call("record", row=last.content)


model = ScriptedModel(reply)
agent = Agent(model, [record])


def megabytes(process):
    resident = Path(f"/proc/{process.pid}/status").read_text().partition("VmRSS:")[2]
    return int(resident.split()[0]) / 1024 if resident else None


def run_batch(folder, kill_at=None):
    """Run the command, and return its memory by the number of calls made so far."""
    words = ["batch", "rows.csv", f"{Path(__file__).resolve()}:agent", "--store", "runs.db"]
    command, memory = [sys.executable, "-P", "-m", "gofer", *words], {}
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            calls = (folder / "ledger").read_bytes().count(b"\n")
            if size := megabytes(process):
                memory.setdefault(calls, size)
            if kill_at and calls >= kill_at:
                process.kill()
            time.sleep(0.1)
    return memory


def main(rows=10_000):
    with tempfile.TemporaryDirectory(prefix="gofer-batch-") as name:
        folder, numbers = Path(name), [str(number) for number in range(rows)]
        (folder / "rows.csv").write_text("\n".join(["question", *numbers]))
        (folder / "ledger").touch()
        began = time.monotonic()
        for share in KILLS:
            run_batch(folder, share * rows)
        memory = run_batch(folder)
        seconds = time.monotonic() - began
        calls = Counter((folder / "ledger").read_text().split())
        with (folder / "rows.results.csv").open(encoding="utf-8-sig", newline="") as file:
            results = list(csv.DictReader(file))

    def is_sound(result):
        row = result["question"]
        answered = result["output"].startswith(f"Row {row}.") and calls[row]
        return answered or (result["status"] == "paused" and "already have run" in result["error"])

    early, late = (
        max(size for made, size in memory.items() if made <= share * rows) for share in (0.4, 1)
    )
    statuses = Counter(result["status"] for result in results)
    print(f"{rows:,} rows in {seconds:.0f} s, with {len(KILLS)} kills:", dict(statuses))
    print(f"Peak memory: {early:.1f} MB by 40% of the rows, {late:.1f} MB by the end")
    checks = {
        "one result for each row, in order": [r["question"] for r in results] == numbers,
        "each is answered, or paused on a call in flight": all(map(is_sound, results)),
        "no call is made twice": max(calls.values()) == 1,
        "memory is level": late - early < MOST_GROWTH_MB,
    }
    for check, passed in checks.items():
        print("ok    " if passed else "FAILED", check)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
