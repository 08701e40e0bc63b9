"""Compare the CPU time of `search_files` with that of a bare Python loop, on many small files.

    python benchmarks/file_search.py [FILES]

The loop walks the folder, reads each file as UTF-8 and looks for the text in any letter case. It
hides no secret and reads no `.gitignore`. Each figure is the least of three runs on a warm cache.
"""

# The loop is as quick as a plain one can be, and paths would slow it.
# ruff: noqa: PTH118, PTH123

import os
import random
import re
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from gofer import FileToolkit

SUFFIXES = [".py", ".py", ".ts", ".go", ".md", ".json", ".txt"]
WORDS = "def return self value import order total price if else for in name result".split()  # noqa: SIM905
IGNORED = "__pycache__/ *.py[cod] *.so *.log /build/ dist/ .vscode/* *.egg-info/ docs/_build/"


def make(root, count):
    """Write files of about 2 kB, 50 to a folder. One in ten has Chinese, and the last the text."""
    chance = random.Random(0)
    lines = [" ".join(chance.choices(WORDS, k=7)) for _ in range(1000)]
    (root / ".gitignore").write_text(IGNORED.replace(" ", "\n"))
    for n in range(count):
        file = root / f"package{n // 2500}/module{n // 50}/file{n}{chance.choice(SUFFIXES)}"
        file.parent.mkdir(parents=True, exist_ok=True)
        text = "\n".join(chance.choices(lines, k=55)) + "\n# 订单的总价\n" * (n % 10 == 0)
        file.write_text(text + "\nNeedle_42\n" * (n == count - 1), "utf-8")


def loop(root, matches):
    found = []
    for folder, _, names in os.walk(root):
        for name in names:
            with open(os.path.join(folder, name), "rb") as file:
                if matches(file.read().decode()):
                    found.append(name)
    return found


def cpu(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def main(count=50_000):
    cases = {
        "text": ({"text": "needle_42"}, lambda text: "needle_42" in text.lower()),
        "regex": ({"text": r"needle_\d+", "regex": True}, re.compile(r"(?i)needle_\d+").search),
    }
    with tempfile.TemporaryDirectory() as folder:
        make(Path(folder), count)
        search = FileToolkit(folder).get_tools()[1]
        for name, (args, matches) in cases.items():
            ours, said = cpu(partial(search.invoke, args))
            bare, [found] = cpu(partial(loop, folder, matches))
            assert found in said and "\n" not in said, said
            print(f"{name}: {ours:.2f} s, the loop {bare:.2f} s, {ours / bare:.2f} times")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
