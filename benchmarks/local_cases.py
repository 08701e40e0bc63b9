"""What the embedded model's benchmarks share. Results are saved case by case, to go on from."""

import json
import math
import os
import time
from pathlib import Path

RESULTS = Path(__file__).with_name("local_results")


def saved(path):
    rows = map(json.loads, path.read_text("utf-8").splitlines()) if path.exists() else ()
    return {row["id"]: row for row in rows}


def save(path, row):
    line = json.dumps(row, ensure_ascii=False)
    with path.open("a", encoding="utf-8") as file:
        file.write(line + "\n")
    print(line, flush=True)


def measure(path, ids, solve, engine):
    """Solve each case that has no result yet. `engine` starts the model, and returns its engine."""
    for id in ids:
        if id not in saved(path):
            pid = engine().process.pid
            start, cpu = time.monotonic(), cpu_seconds(pid)
            row = {"id": id, **solve(id)}
            row["seconds"] = round(time.monotonic() - start, 1)
            row["cpu_seconds"] = round(cpu_seconds(pid) - cpu, 1)
            save(path, row)
    rows = saved(path)
    return [rows[id] for id in ids]


def cpu_seconds(pid):
    """How much processor time a process has used, as Linux reports it."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def score(rows):
    """The number passed, with Wilson's 95% interval for the share."""
    n, passed, z = len(rows), sum(row["passed"] for row in rows), 1.96
    middle = (passed + z**2 / 2) / (n + z**2)
    margin = z * math.sqrt(passed * (n - passed) / n + z**2 / 4) / (n + z**2)
    return f"{passed}/{n} ({abs(middle - margin):.0%} to {middle + margin:.0%})"
