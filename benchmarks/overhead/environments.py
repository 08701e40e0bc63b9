"""A virtual environment for each runtime, at pinned versions and with nothing else in it."""

import subprocess
import sys
import venv
from pathlib import Path

HERE = Path(__file__).parent
PROJECT = HERE.parents[1]


def install(folder, name):
    """Return the environment's Python. gofer is installed anew each time, and a peer only once."""
    pip = folder / "pip/bin/pip"
    if not pip.exists():
        venv.create(folder / "pip", with_pip=True, symlinks=True)
    python, stamp = folder / name / "bin/python", folder / name / "pins.txt"
    pins = PROJECT / "constraints.txt" if name == "gofer" else HERE / f"peers/{name}.txt"
    fresh = stamp.exists() and stamp.read_bytes() == pins.read_bytes()
    if not fresh:
        venv.create(folder / name, clear=True, symlinks=True)
    if name == "gofer" or not fresh:
        print(f"Installing {name}", file=sys.stderr)
        wanted = ["--constraint", pins, PROJECT] if name == "gofer" else ["--no-deps", "-r", pins]
        options = ["--quiet", "--no-compile", "--disable-pip-version-check"]
        subprocess.run([pip, "--python", python, "install", *options, *wanted], check=True)
        stamp.write_bytes(pins.read_bytes())
    return python


def megabytes(python):
    """What an environment's packages take on the disk. Their bytecode is kept elsewhere."""
    return sum(path.stat().st_blocks for path in (python.parents[1] / "lib").rglob("*")) / 2048
