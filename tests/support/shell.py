"""What the tests of the shell share."""

import time
from contextlib import suppress
from pathlib import Path

import pytest

from support.programs import program

only_bubblewrap = pytest.mark.parametrize("shell", ["bubblewrap"], indirect=True)


def python(code):
    """A command that runs the system's Python, which a sandbox can read."""
    system = program("/usr/bin/python3")
    return f"{system} - <<'END'\nfrom socket import *\nprint('began')\n{code}\nEND"


def is_running(mark):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if mark.encode() in path.read_bytes():
                return True
    return False


def eventually(test):
    deadline = time.monotonic() + 20
    while not test() and time.monotonic() < deadline:
        time.sleep(0.02)
    return test()
