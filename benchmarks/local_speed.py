"""Time the README's first command on the embedded model: cold, warm, and with the model loaded.

    python benchmarks/local_speed.py [MODEL]

Cold means that the weights are on disk and nothing else is. Warm means that the examples' state
is too, as it is for every command after the first.
"""

import runpy
import shutil
import subprocess
import sys
import time
from pathlib import Path

from gofer import Agent, calculator
from gofer.models.local.weights import cache_folder

QUESTION = "What is the total price of {} kg of apple and {} kg of banana?"
FRUIT = Path(__file__).parent.parent / "examples" / "fruit.py"


def timed(label, answer):
    start = time.monotonic()
    text = answer()
    print(f"{label}: {time.monotonic() - start:.0f} s, {text.strip()!r}", flush=True)


def main(model="local"):
    command = [sys.executable, "-m", "gofer", "run", QUESTION.format(3, 2), "--model", model]
    command += ["--tools", f"calculator,{FRUIT}"]
    shutil.rmtree(cache_folder() / "prefixes", ignore_errors=True)
    for label in ("cold", "warm"):
        timed(label, lambda: subprocess.check_output(command, text=True))
    agent = Agent(model, [calculator, runpy.run_path(FRUIT)["fruit_price"]])
    agent.run("Hello")
    timed("loaded", lambda: agent.run(QUESTION.format(3, 2)).output)


if __name__ == "__main__":
    main(*sys.argv[1:])
