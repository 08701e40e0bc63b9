"""Writing for people and programs. Results go to standard output, and the rest to standard error.

Whatever is written here has its control characters spelled out, as a pipe may end at a terminal.
"""

import io
import json
import os
import re
import sys
from functools import cache
from typing import TextIO

from gofer.cli.status import Status
from gofer.core.errors import UsageError
from gofer.core.text import printable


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
    sys.stdout = _Stray(io.FileIO(1, "w", closefd=False), encoding=ours.encoding)
    return ours


def show(text: str) -> None:
    print(printable(text), file=claim_stdout(), flush=True)


def show_json(value: object) -> None:
    """Write one line of JSON, in UTF-8 whatever the locale, with Chinese left readable."""

    def escaped(found: re.Match[str]) -> str:
        return found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1]

    line = re.sub(r"[^ -~]", escaped, json.dumps(value, ensure_ascii=False))
    claim_stdout().buffer.write(f"{line}\n".encode())
    claim_stdout().flush()


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def explain(error: BaseException) -> str:
    """An error's message, with the notes that were added on its way up."""
    message = "Interrupted." if isinstance(error, KeyboardInterrupt) else str(error)
    return "\n".join([message, *getattr(error, "__notes__", ())])


def report_error(error: BaseException, as_json: bool) -> Status:
    interrupted = isinstance(error, KeyboardInterrupt)
    say(f"gofer: {explain(error)}")
    if as_json:
        show_json(
            {
                "status": "interrupted" if interrupted else "failed",
                "output": None,
                "error": str(error) or "Interrupted.",
                "run_id": getattr(error, "run_id", None),
            }
        )
    if interrupted:
        return Status.INTERRUPTED
    return Status.USAGE if isinstance(error, UsageError) else Status.FAILED
