"""Writing for people and programs. Results go to standard output, and the rest to standard error.

Whatever is written here has its control characters spelled out, as a pipe may end at a terminal.
"""

import io
import json
import os
import re
import shlex
import subprocess
import sys
import time
import traceback
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TextIO

from gofer.cli.status import Status
from gofer.core.errors import GoferError, UsageError
from gofer.core.text import as_text, printable, shorten


class _Stray(io.TextIOWrapper):
    """Stands in for `sys.stdout`, so that what tools print goes to standard error, as text."""

    def write(self, text: str) -> int:
        sys.stderr.write(printable(text))
        return len(text)

    def isatty(self) -> bool:
        return False


@cache
def claim_stdout() -> TextIO:
    """Return standard output, and send to standard error all that others write to it from now on.

    This holds for child processes too.
    """
    sys.stdout.flush()
    ours = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)
    stray = _Stray(io.FileIO(1, "w", closefd=False), encoding=ours.encoding)
    # The second name keeps it open when a user's file replaces the first.
    sys.stdout = sys.__stdout__ = stray  # type: ignore[misc]
    return ours


def show(text: str) -> None:
    print(printable(text), file=claim_stdout(), flush=True)


def show_json(value: object) -> None:
    show_json_text(json.dumps(value, ensure_ascii=False))


def show_json_text(text: str) -> None:
    """Write JSON as UTF-8 whatever the locale, escaping only what cannot be printed."""

    def escaped(found: re.Match[str]) -> str:
        return found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1]

    claim_stdout().buffer.write(re.sub(r"[^\n -~]", escaped, text.rstrip()).encode() + b"\n")
    claim_stdout().flush()


def show_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Line up columns, and cut none: an id must be whole to be of use."""
    from rich.cells import cell_len, set_cell_size

    lines = [heading, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        show("  ".join(map(set_cell_size, line, widths)).rstrip())


def say(text: str) -> None:
    print(f"{printable(text)}\n", end="", file=sys.stderr, flush=True)


def one_line(value: object, limit: int = 100) -> str:
    return shorten(" ".join(as_text(value).split(maxsplit=limit)[:limit]), limit)


def quoted(word: str) -> str:
    """Quote a word of a command that the user may paste. cmd.exe knows only double quotes."""
    return subprocess.list2cmdline([word]) if os.name == "nt" else shlex.quote(word)


def local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def until(due: float | None) -> str:
    return "" if due is None else time.strftime(", until %Y-%m-%d %H:%M:%S", time.localtime(due))


def report_error(error: BaseException, as_json: bool = False, verbose: bool = False) -> Status:
    """Say what went wrong, with the notes that were added on the error's way up."""
    if isinstance(error, KeyboardInterrupt):
        status, message = Status.INTERRUPTED, "Interrupted."
    elif isinstance(error, GoferError | OSError):
        status = Status.USAGE if isinstance(error, UsageError) else Status.FAILED
        message = str(error)
    else:
        status, message = Status.FAILED, f"{type(error).__name__}: {error}"
        if verbose:
            say("".join(traceback.format_exception(error)))
    say("\n".join([f"gofer: {message}", *getattr(error, "__notes__", ())]))
    if as_json:
        word = "interrupted" if status is Status.INTERRUPTED else "failed"
        show_json(failure(message, getattr(error, "run_id", None), word))
    return status


def failure(message: str, run_id: str | None, status: str = "failed") -> dict[str, object]:
    """What `--json` says of a run that has no result."""
    return {"status": status, "output": None, "error": message, "run_id": run_id}
