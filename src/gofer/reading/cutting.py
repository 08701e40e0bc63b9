"""Cut a document into passages, each of which can be understood alone."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gofer.core.text import shorten
from gofer.reading.documents import Section, by_heading
from gofer.reading.marks import TABLE

# From the best place to end a passage to the worst.
_PARAGRAPH, _ROW, _SENTENCE, _LINE, _WORD = map(
    re.compile, (r"\n\s*\n", r"\n(?=.*\|)", r"[.!?]\s|[。！？；]", r"\n", r"[\s，、]")
)
_MAX_HEADER_CHARS = 1_000


class Passage(NamedTuple):
    place: str
    headings: str
    """The words of the headings that it is under."""
    text: str
    """It starts with those headings, and with the header of the table that it starts in."""


def passages(sections: Iterable[Section], header: str = "", size: int = 1_200) -> Iterator[Passage]:
    """Each has at most `size` bytes of its own, which say about as much in any language.

    `header` is for a text that is all one table, such as a CSV file.
    """
    parts = [(each.place, part) for each in sections for part in _parts(each)]
    above: list[Section] = []
    for number, (place, part) in enumerate(parts):
        if part.level:
            above = [*(each for each in above if each.level < part.level), part]
        elif not place.startswith("page "):  # only on a page does the last section go on
            above = []
        # A heading with nothing of its own under it would only take a result's place.
        deeper = any(0 < part.level < each.level for _, each in parts[number + 1 : number + 2])
        if deeper and part.text.lstrip("# ") == part.place:
            continue
        path = [f"{'#' * each.level} {each.place}\n" for each in above]
        for count, text in enumerate(_pieces(part.text, header, size)):
            lacking = path[:-1] if part.level and not count else path
            yield Passage(place, " ".join(each.place for each in above), "".join([*lacking, text]))


def _parts(section: Section) -> list[Section]:
    if section.level or not section.place.startswith(("page ", "slide ")):
        return [section]
    return [Section(place, text.strip()) for place, text in by_heading(section.text)]


def _pieces(text: str, header: str, size: int) -> Iterator[str]:
    breaks = (_LINE, _WORD) if header else (_PARAGRAPH, _ROW, _SENTENCE, _LINE, _WORD)
    tables = list(TABLE.finditer(text)) if "|" in text else []
    start = 0
    while start < len(text):
        piece = text[start : start + size].encode(errors="replace")[:size].decode(errors="ignore")
        if start + len(piece) < len(text):
            ends = ([each.end() for each in b.finditer(piece, len(piece) // 3)] for b in breaks)
            piece = piece[: next(filter(None, ends), [len(piece)])[-1]]
        begun = bisect(tables, start - 1, key=re.Match.start)
        top = tables[begun - 1]["header"] if begun and start < tables[begun - 1].end() else header
        if piece.strip():
            top = "" if top in piece else shorten(top.strip(), _MAX_HEADER_CHARS) + "\n"
            yield top + piece.strip()
        start += len(piece)
