"""Take one sample in this process, and print it as JSON: sample.py URL CONTENDER MEASURE

Only cheap modules are imported at the top, since they count towards a cold start.
"""

import gc
import json
import os
import sys
import time
from functools import partial

import contenders
from workload import lookups


def script(steps, size=20, latency=0):
    return f"[steps={steps} size={size} latency={latency}]"


def timed(runs, steps, work):
    """Return the CPU and wall seconds of some runs, once each is known to have done its job."""
    lookups.clear()
    cpu, wall = time.process_time(), time.perf_counter()
    answers = work()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    if answers != [f"ANSWER {steps}"] * runs or len(lookups) != runs * steps:
        sys.exit(f"Wanted {runs * steps} calls. Got {len(lookups)}, and {set(answers)!r:.300}.")
    return cpu, wall


def peak_megabytes():
    # `ru_maxrss` would start from the parent's peak.
    with open("/proc/self/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def cold(run, arun):
    timed(1, 1, lambda: [run(script(1))])
    return {"cpu": time.process_time()}


def step(run, arun, *, steps, size, runs):
    timed(2, 10, lambda: [run(script(10)) for _ in range(2)])
    cpu, wall = timed(runs, steps, lambda: [run(script(steps, size)) for _ in range(runs)])
    return {"cpu": cpu / runs / steps, "wall": wall / runs / steps}


def calls(run, arun):
    """Count the function calls in a step, those to C included. Load does not change them."""
    from cProfile import Profile

    counts = []
    for _ in range(5):  # the least counts, as a first run fills caches and a reply can be split
        with Profile() as profile:
            timed(1, 10, lambda: [run(script(10))])
        counts.append(sum(entry.callcount for entry in profile.getstats()))
    return {"calls": min(counts) / 10}


def concurrent(run, arun, *, runs):
    """Runs of five steps, all at once: on one event loop, or without an async form on threads."""
    import asyncio

    async def on_loop(questions):
        return await asyncio.gather(*map(arun, questions))

    def at_once(questions):
        if arun:
            return runner.run(on_loop(questions))
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(len(questions)) as threads:
            return list(threads.map(run, questions))

    runner = asyncio.Runner()
    timed(1, 1, lambda: at_once([script(1)]))
    moments = []  # the start and the end of each garbage collection
    gc.callbacks.append(lambda phase, info: moments.append(time.thread_time()))
    cpu, wall = timed(runs, 5, lambda: at_once([script(5, latency=50)] * runs))
    gc.callbacks.pop()
    collecting = sum(moments[1::2]) - sum(moments[::2])
    return {"cpu": cpu, "wall": wall, "collecting": collecting, "memory": peak_megabytes()}


MEASURES = {
    "cold": cold,
    "step10": partial(step, steps=10, size=20, runs=10),
    "step100": partial(step, steps=100, size=1000, runs=1),
    "step1000": partial(step, steps=1000, size=20, runs=1),
    "calls": calls,
    "runs1": partial(concurrent, runs=1),
    "runs200": partial(concurrent, runs=200),
    "runs2000": partial(concurrent, runs=2000),
}

if __name__ == "__main__":
    url, contender, measure = sys.argv[1:]
    print(json.dumps(MEASURES[measure](*getattr(contenders, contender)(url))), flush=True)
    os._exit(0)  # shutting down is not measured, so do not wait for it
