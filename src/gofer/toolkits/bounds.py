"""Cut a tool's result to size, and tell the model that it was cut and how to get the rest.

A script would take a part for the whole. So it has far more room, and past that gets an error.
"""

from collections.abc import Iterable

from gofer.core.errors import ToolException
from gofer.tools.execute import for_script

MAX_CHARS = 8_000
"""What one result may spend of the model's context: about 2,000 tokens of English."""
MAX_TEXT_CHARS = 1_000_000
"""The most of a document that one result holds. The runtime shows it a page at a time."""
MAX_SCRIPT_CHARS = 10_000_000
MAX_SCRIPT_LINES = 10_000
"""For the lists that are limited in lines, whose items may each cost a request."""


def most_chars(limit: int) -> int:
    """Raise a limit that is meant for a model, if the result is for a script."""
    return max(limit, MAX_SCRIPT_CHARS) if for_script.get() else limit


def most_lines(limit: int) -> int:
    return max(limit, MAX_SCRIPT_LINES) if for_script.get() else limit


def cut(text: str, advice: str = "", limit: int = MAX_CHARS) -> str:
    """Keep the start of a text."""
    if len(text) <= (limit := most_chars(limit)):
        return text
    return f"{text[:limit]}\n{note(f'{len(text) - limit:,} more characters', advice)}"


def cut_lines(
    lines: Iterable[str], advice: str = "", limit: int = MAX_CHARS, max_lines: int | None = None
) -> str:
    """Join as many whole lines as fit. It reads only one more, so `lines` may be endless."""
    kept: list[str] = []
    room, max_lines = most_chars(limit), max_lines and most_lines(max_lines)
    for line in lines:
        if kept and (len(line) > room or len(kept) == max_lines):
            return "\n".join([*kept, note(f"only the first {len(kept):,} are shown", advice)])
        kept.append(cut(line, advice, limit))
        room -= len(line) + 1
    return "\n".join(kept)


def note(what: str, advice: str = "") -> str:
    """The mark that every toolkit leaves where it cuts."""
    refuse_for_script(what, advice)
    return f"[Cut: {what}. {advice}]" if advice else f"[Cut: {what}.]"


def refuse_for_script(what: str, advice: str) -> None:
    if for_script.get():
        raise ToolException(f"The call was made, but its result would be cut ({what}). {advice}")
