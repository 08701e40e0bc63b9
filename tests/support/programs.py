import os
import shutil

import pytest


def program(name):
    """The path of a program that a test needs. Without it the test skips, or in CI fails."""
    if path := shutil.which(name):
        return path
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return stop(f"{name} is not on PATH")
