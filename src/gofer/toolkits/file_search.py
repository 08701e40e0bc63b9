"""Finding a text or a regex in the names and lines of many files."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import regex  # unlike `re`, it can give up on a pattern that would take for ever

from gofer.core.errors import ToolException, UsageError
from gofer.reading import UnreadableFile
from gofer.toolkits.bounds import MAX_CHARS, cut_lines, most_chars, refuse_for_script
from gofer.toolkits.contents import is_document, lines_of, text_of
from gofer.toolkits.edits import with_newlines
from gofer.toolkits.folder import Found

_ADVICE = "Search for more exact text, or in fewer files."
_SPECIAL = re.compile(r"[\\|*+?^$[(]")


class _Pattern:
    def __init__(self, text: str, is_regex: bool) -> None:
        try:
            source = text if is_regex else re.escape(text)
            self._search = regex.compile(source, regex.IGNORECASE | regex.MULTILINE).search
        except regex.error as error:
            raise ToolException(f"That is not a regex: {error}. Leave regex out.") from None
        self._plain = None if is_regex else text.casefold()

    def is_in(self, text: str, seconds: float) -> bool:
        if self._plain is not None:
            return self._plain in text.casefold()
        return self._search(text, timeout=seconds, concurrent=False) is not None

    def matches(self, name: str, text: str, deadline: float) -> Iterator[str]:
        if self.is_in(name, _left(deadline)):
            yield name
        for number, line in enumerate(lines_of(text), 1):
            if found := self._search(line, timeout=_left(deadline)):
                start = max(found.start() - 100, 0)
                around = line[start : min(found.end() + 100, start + 500)]
                yield f"{name}:{number}: {around.strip()}{' …' * (around != line)}"


class Search:
    """Looks through files once, and remembers what it could not look at."""

    def __init__(self, text: str, is_regex: bool, seconds: float) -> None:
        if "\n" in text and not is_regex:
            raise ToolException("A search looks at one line at a time. Give a part of one line.")
        self._pattern = _Pattern(text, is_regex)
        # Models often write a pattern and forget the flag, or set it for plain text.
        self._other: _Pattern | None = None
        if _SPECIAL.search(text):
            with suppress(ToolException):
                self._other = _Pattern(text, not is_regex)
        self._other_matches: list[str] = []
        self._other_kind = "plain text" if is_regex else "a regex"
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self._unread: dict[str, str] = {}
        self._stopped_at = ""

    def run(self, files: Iterable[Found]) -> str:
        found = cut_lines(self._matches(files), _ADVICE)
        if not found and self._other_matches:
            found = f"[Taken as {self._other_kind}.]\n{cut_lines(self._other_matches, _ADVICE)}"
        return "\n".join([found or "Nothing matches.", *self._notes()])

    def _matches(self, files: Iterable[Found]) -> Iterator[str]:
        pattern, deadline = self._pattern, self._deadline
        for name, read in files:
            text = ""
            try:
                text = _text_of(read(), name)
            except (OSError, ToolException, UsageError) as error:
                reason = getattr(error, "strerror", None) or str(error)
                self._unread[name] = error.reason if isinstance(error, UnreadableFile) else reason
            try:
                left = _left(deadline)
                if pattern.is_in(text, left) or pattern.is_in(name, left):
                    for match in pattern.matches(name, text, deadline):
                        self._other = None
                        yield match
            except TimeoutError:
                self._stopped_at = name
                return
            if self._other:
                self._try_other(self._other, name, text)

    def _try_other(self, other: _Pattern, name: str, text: str) -> None:
        """It is only a guess at what was meant, so it is dropped if it is slow."""
        try:
            if other.is_in(text, 1) or other.is_in(name, 1):
                matches = other.matches(name, text, time.monotonic() + 1)
                self._other_matches += islice(matches, most := most_chars(MAX_CHARS))
                if sum(map(len, self._other_matches)) > most:
                    self._other = None
        except TimeoutError:
            self._other, self._other_matches = None, []

    def _notes(self) -> Iterator[str]:
        if self._unread:
            first = [f"{name} ({reason})" for name, reason in list(self._unread.items())[:3]]
            more = f", and {len(self._unread) - 3} more" * (len(self._unread) > 3)
            yield f"[Not searched: {', '.join(first)}{more}.]"
        if self._stopped_at:
            where = f"at {self._stopped_at} after {self._seconds} seconds"
            advice = "Search fewer files, or for a simpler pattern."
            refuse_for_script(where, advice)
            yield f"[Stopped {where}. {advice}]"


def _text_of(data: bytes, name: str) -> str:
    # To detect an encoding takes a hundred times as long as to search, and UTF-8 needs none.
    if 0 not in data and not is_document(name):
        try:
            return with_newlines(data.decode().removeprefix("\ufeff"))
        except UnicodeDecodeError:
            pass
    return text_of(data, name)


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left
