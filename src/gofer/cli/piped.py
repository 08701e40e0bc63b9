"""Questions that come through standard input."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from gofer.core.errors import UsageError


def piped_lines() -> Iterator[str]:
    """Yield lines in the locale's encoding, or in the kind of Unicode that their start shows."""
    stdin: Any = sys.stdin
    shown = json.detect_encoding(stdin.buffer.peek())  # as the file tools tell them apart
    encoding = stdin.encoding if shown == "utf-8" else shown
    stdin.reconfigure(encoding=encoding, errors="strict", newline=None)
    try:
        yield from stdin
    except UnicodeDecodeError:  # by default, the model would be sent question marks
        raise UsageError(
            f"Standard input is not {encoding} text. Convert it, as with `iconv -f gbk`."
        ) from None
