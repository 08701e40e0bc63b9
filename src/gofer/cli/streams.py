"""Stand-ins for the standard streams, for as long as a prompt has the terminal."""

import codecs
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock, Thread
from typing import Any, TextIO

from gofer.cli.output import claim_stdout


class WholeLines(io.TextIOWrapper):
    """Writes to the terminal or, while it is `diverted`, hands on the lines that are complete."""

    def __init__(self) -> None:
        terminal = claim_stdout()
        super().__init__(io.FileIO(terminal.fileno(), "w", closefd=False), terminal.encoding)
        self.unfinished = ""
        self._take: Callable[[str], object] | None = None
        self._lock, self._process = RLock(), os.getpid()

    @contextmanager
    def diverted(self, take: Callable[[str], object]) -> Iterator[None]:
        """`take` is called at each write, with nothing if only `unfinished` has changed."""
        self._take = take
        try:
            yield
        finally:
            self.end_line()
            self._take = None

    def write(self, text: str) -> int:
        take = self._take
        if not take or os.getpid() != self._process:  # a fork has no thread to hand them to
            print(text, end="", file=claim_stdout(), flush=True)
            return len(text)
        with self._lock:
            lines, end, rest = (self.unfinished + text).rpartition("\n")
            # A progress bar goes back to the start of its line.
            self.unfinished = rest[max(rest.rstrip("\r").rfind("\r"), 0) :]
            take(lines + end)
        return len(text)

    def end_line(self) -> None:
        if self.unfinished:
            self.write("\n")


class _Input(io.TextIOBase):
    def __init__(self, read_line: Callable[[], str]) -> None:
        self.read_line = read_line

    def readline(self, size: int | None = -1, /) -> Any:
        return self.read_line()

    def isatty(self) -> bool:
        return True


@contextmanager
def input_from(read_line: Callable[[], str]) -> Iterator[None]:
    """Have `input` call a function, so that it does not compete with the prompt for keys."""
    stdin, sys.stdin = sys.stdin, _Input(read_line)
    try:
        yield
    finally:
        sys.stdin = stdin


@contextmanager
def child_output_to(stream: TextIO) -> Iterator[None]:
    """Pass on what child processes and C libraries write, or redrawing the prompt would erase it.

    Not on Windows, where this would close the handle that the prompt is drawn through.
    """
    if os.name == "nt" or not os.isatty(2):
        yield
        return

    def relay() -> None:
        with os.fdopen(readable, "rb") as pipe:
            for text in codecs.iterdecode(iter(pipe.read1, b""), stream.encoding, "replace"):
                stream.write(text)

    def point_at(descriptor: int) -> None:
        os.dup2(descriptor, 1)
        os.dup2(descriptor, 2)
        os.close(descriptor)

    terminal, (readable, writable) = os.dup(2), os.pipe()
    thread = Thread(target=relay, name="gofer-output", daemon=True)
    thread.start()
    point_at(writable)
    try:
        yield
    finally:
        point_at(terminal)
        thread.join(0.2)  # a child that is still running keeps the pipe open
