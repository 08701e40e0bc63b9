"""The CPU time that pricing takes: in a new process, and for each later reply. Linux only."""

import os
import subprocess
import sys
import tempfile
from statistics import median

PROGRAM = """
import time, urllib3
from gofer import Agent, HostedModel, Usage

model, usage = HostedModel("deepseek:deepseek-flash"), Usage(1000, 50, 500)
began = time.process_time()
assert model.priced(usage).cost
first = time.process_time()
for _ in range(2000):
    model.priced(usage)
print(first - began, (time.process_time() - first) / 2000)
"""


def measure(cache):
    env = os.environ | {"XDG_CACHE_HOME": cache, "PYTHONDONTWRITEBYTECODE": ""}
    return list(
        map(float, subprocess.check_output([sys.executable, "-c", PROGRAM], env=env).split())
    )


def main(samples=7):
    with tempfile.TemporaryDirectory() as folder:
        cold, warm = ([measure(f"{folder}/{n}") for n in range(samples)] for _ in range(2))
    first = median(each[0] for each in cold)
    print(f"First reply, with no copy of the price: {first * 1e3:.1f} ms")
    print(f"First reply, in a later process: {median(each[0] for each in warm) * 1e3:.1f} ms")
    print(f"Each later reply: {median(each[1] for each in warm) * 1e6:.1f} µs")


if __name__ == "__main__":
    main()
