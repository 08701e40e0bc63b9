"""The command's exit statuses."""

from argparse import Namespace
from collections.abc import Callable
from enum import IntEnum


class Status(IntEnum):
    FINISHED = 0
    FAILED = 1
    USAGE = 2
    """Nothing ran, because of how the command was called."""
    STOPPED = 3
    PAUSED = 4
    INTERRUPTED = 130


Action = Callable[[Namespace], int | None]
"""Runs a command, and returns the exit status unless it is 0."""
