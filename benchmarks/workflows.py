"""What a workflow's step and its resume cost on SQLite, beside LangGraph's functional API.

    python benchmarks/workflows.py

It installs the peer as `benchmarks/overhead` does, and exits with 1 if a target is missed.
"""

import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

SIZES, SAMPLES, SHARE, GROWTH = (10, 100, 1_000, 4_000), 3, 1 / 3, 1.5
made = []


def add(total: int) -> int:
    made.append(total)
    return total + 1


def with_gofer(path):
    """Give the ways to start a run of so many steps, which then asks, and to answer it."""
    from gofer import Decision, Workflow

    async def count(run, steps: int):
        total = 0
        for _ in range(steps):
            total = await run.call(add, total)
        return [total, await run.ask("Go on?")]

    workflow = Workflow(count, [add], store=path)
    return (
        lambda id, steps: workflow.run(steps, run_id=id),
        lambda id, steps: workflow.resume(id, Decision(str(steps), "answer", result="yes")).output,
    )


def with_langgraph(path):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.func import entrypoint, task
    from langgraph.types import Command, interrupt

    step, connection = task(add), sqlite3.connect(path, check_same_thread=False)
    connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")  # as gofer's is

    @entrypoint(SqliteSaver(connection))
    def count(steps: int):
        total = 0
        for _ in range(steps):
            total = step(total).result()
        return [total, interrupt("Go on?")]

    def invoke(id, given):
        return count.invoke(given, {"configurable": {"thread_id": id}}, durability="sync")

    return invoke, lambda id, steps: invoke(id, Command(resume="yes"))


def sample(name, phase, path, steps):
    """Print the CPU seconds that it takes to start a run, or to resume one."""
    start, resume = globals()[name](path)
    start(f"before {phase}", 1)
    resume(f"before {phase}", 1)
    ids, began = range(max(1_000 // steps, 1)), time.process_time()
    outputs = [(start if phase == "start" else resume)(str(id), steps) for id in ids]
    print((time.process_time() - began) / len(ids))
    assert len(made) == 1 + (steps * len(ids) if phase == "start" else 0)
    assert phase == "start" or outputs == [[steps, "yes"]] * len(ids)


def measure(pythons, sizes=SIZES):
    """Give the median milliseconds of a step and of a resume. Each phase has a new process."""
    taken = {(name, steps): [] for steps in sizes for name in pythons}
    for _ in range(SAMPLES):
        for (name, steps), samples in taken.items():
            with tempfile.TemporaryDirectory() as folder:
                words = f"{folder}/runs.db", str(steps)
                running, resuming = (
                    float(subprocess.check_output([pythons[name], __file__, name, phase, *words]))
                    for phase in ("start", "resume")
                )
            samples.append((running / steps, resuming))
    return {
        key: [1000 * median(each) for each in zip(*samples, strict=True)]
        for key, samples in taken.items()
    }


def main():
    sys.path.append(str(Path(__file__).with_name("overhead")))
    import environments

    peer = environments.install(Path(".venv-overhead").resolve(), "langchain")
    found, is_met = measure({"with_gofer": sys.executable, "with_langgraph": peer}), True
    print("| Steps | A step: gofer, LangGraph | Ratio | A resume: gofer, LangGraph | Ratio |")
    for steps in SIZES:
        pairs = list(zip(found["with_gofer", steps], found["with_langgraph", steps], strict=True))
        cells = (f"{own:.2f} ms, {other:.2f} ms | {own / other:.2f}" for own, other in pairs)
        print(f"| {steps:,} | {' | '.join(cells)} |")
        is_met &= all(own <= SHARE * other for own, other in pairs)
    short, long = (found["with_gofer", steps][1] / steps for steps in SIZES[-2:])
    print(f"For each step, the longest resume takes {long / short:.2f} times what the next does.")
    sys.exit(not (is_met and long <= GROWTH * short))


if __name__ == "__main__":
    sample(*sys.argv[1:4], int(sys.argv[4])) if sys.argv[1:] else main()
