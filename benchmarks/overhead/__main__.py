"""Measure gofer's CPU time and memory beside its peers', and print the tables. It needs Linux.

Exits with 1 if a run went wrong or gofer missed a target.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import environments
import report
from lineup import LINEUP

HERE = Path(__file__).parent
COMMANDS = {"import": ["-c", "import gofer"], "help": ["-m", "gofer", "--help"]}
# Run once before a measure, so that no sample includes compiling the bytecode.
REHEARSALS = {"cold": "cold", "runs200": "runs1", "import": "import", "help": "help"}
# No key or proxy of the user's reaches a runtime, and none of them calls home.
QUIET = {"AGNO_TELEMETRY": "false", "HF_HUB_OFFLINE": "1", "OTEL_SDK_DISABLED": "true"}


def sample(folder, python, url, name, measure):
    """Take one sample, in a new process and an empty folder."""
    if measure == "size":
        return {"disk": environments.megabytes(python)}
    command = [python, *COMMANDS.get(measure, [HERE / "sample.py", url, name, measure])]
    env = {**QUIET, "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    with tempfile.TemporaryDirectory(dir=folder) as empty:
        before = children_cpu()
        done = subprocess.run(
            command, cwd=empty, env=env, capture_output=True, text=True, timeout=1200
        )
    if done.returncode:
        sys.exit(f"{name} failed at {measure}:\n{done.stderr[-2000:]}")
    if measure in COMMANDS:
        return {"cpu": children_cpu() - before}
    return json.loads(done.stdout.splitlines()[-1])


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def take_samples(folder, wanted, samples, save):
    needed = {LINEUP[name].environment for name, _ in wanted}
    pythons = {name: environments.install(folder, name) for name in sorted(needed)}
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    command = [sys.executable, HERE / "server.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        url = f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        rehearsed = set()
        for name, measure in wanted:
            print(name, measure, file=sys.stderr)
            take = partial(sample, folder, pythons[LINEUP[name].environment], url, name)
            if measure in REHEARSALS and (name, measure) not in rehearsed:
                take(REHEARSALS[measure])
                rehearsed.add((name, measure))
            samples.setdefault(name, {}).setdefault(measure, []).append(take(measure))
            save()


def missing(names, rounds, samples):
    """List the samples still to take. Runtimes take turns, so that drift hits all alike."""
    measures = dict.fromkeys(measure for name in names for measure in LINEUP[name].measures)
    return [
        (name, measure)
        for round in range(rounds)
        for measure in measures
        for name in names
        if measure in LINEUP[name].measures and len(samples.get(name, {}).get(measure, ())) <= round
    ]


def main():
    parser = argparse.ArgumentParser("python benchmarks/overhead", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"measure only these, and keep the rest: {', '.join(LINEUP)}")
    add("--rounds", type=int, default=3, help="samples of each measure (default: 3)")
    add("--resume", action="store_true", help="keep the saved samples, and take those missing")
    add("--folder", type=Path, default=".venv-overhead", help="for the environments and samples")
    add("--chart", type=Path, help="also draw the chart, in this SVG file")
    options = parser.parse_args()
    if unknown := set(options.names) - set(LINEUP):
        parser.error(f"There is no {min(unknown)!r}. Choose from: {', '.join(LINEUP)}.")
    names, folder = options.names or list(LINEUP), options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    saved, draft = folder / "samples.json", folder / "samples.new"
    samples = json.loads(saved.read_text()) if saved.exists() else {}
    if not options.resume:
        samples = {name: taken for name, taken in samples.items() if name not in names}

    def save():
        draft.write_text(json.dumps(samples))
        draft.replace(saved)

    take_samples(folder, missing(names, options.rounds, samples), samples, save)
    print(report.tables(samples))
    if options.chart:
        options.chart.write_text(report.chart(samples), "utf-8")
    return report.is_missed(samples)


if __name__ == "__main__":
    sys.exit(main())
