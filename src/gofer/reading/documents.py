"""A file's text in sections: a PDF by page, slides and sheets one by one, the rest by heading."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from gofer.core.text import shorten
from gofer.reading import formats
from gofer.reading.text import Refused, decode

MAX_CHARS = 50_000_000

DOCUMENT_SUFFIXES = frozenset(formats.BINARY_SUFFIXES)
"""The files that are not plain text and can be read all the same."""

_HEADING_OR_FENCE = re.compile(
    r"^(?:(?P<marks>#{1,6})[ \t]+(?P<title>\S.*)|(?P<fence>```|~~~).*)$", re.M
)
# From the best place to end a passage to the worst: a paragraph, a sentence, a line, a word.
_BREAKS = [re.compile(each) for each in (r"\n\s*\n", r"[.!?]\s|[。！？；]", r"\n", r"[\s，、]")]


class Section(NamedTuple):
    place: str
    """What a citation names: "page 3", "slide 2", "sheet Sales" or a heading. May be empty."""
    text: str

    @property
    def level(self) -> int:
        """How deep its heading is, from 1 to 6. It is 0 if its place is not a heading."""
        line = _HEADING_OR_FENCE.match(self.text)
        is_heading = line and line["title"] and _heading(line) == self.place
        return len(line["marks"]) if line and is_heading else 0


def read_text(source: Path | bytes, name: str = "") -> str:
    """Give the whole text of a file, with its pages, slides or sheets marked."""
    return joined(read_sections(source, name))


def joined(sections: Iterable[Section]) -> str:
    # A heading is already the first line of its section.
    return "\n\n".join(
        f"[{each.place}]\n{each.text}" if each.place and not each.level else each.text
        for each in sections
    )


def read_sections(source: Path | bytes, name: str = "") -> list[Section]:
    """Read a path, or the bytes of a file called `name`. Raises `UnreadableFile`.

    The content says whether it is a PDF or an Office file. The name only tells HTML and Markdown
    from other text.
    """
    name = name or (str(source) if isinstance(source, Path) else "the file")
    sections, size = [], 0
    with formats.reading(name):
        for place, text in _sections(formats.read_bytes(source), name):
            if (size := size + len(text)) > MAX_CHARS:
                raise Refused(f"its text is over {MAX_CHARS:,} characters")
            if text.strip():
                sections.append(Section(place, text.strip("\n") if place else text.rstrip("\n")))
    return sections


def _sections(data: bytes, name: str) -> Iterable[tuple[str, str]]:
    suffix = PurePath(name).suffix.lower()
    match formats.kind_of(data, suffix):
        case "pdf":
            return formats.pdf_pages(data)
        case "slides":
            return formats.slides(data)
        case "workbook":
            return formats.sheets(data)
        case "word":
            return by_heading(formats.markdown(formats.word_html(data)))
    text = re.sub(r"\r\n?", "\n", decode(data, name).text.removeprefix("\ufeff"))
    if suffix in (".html", ".htm", ".xhtml") or formats.is_html(text):
        return by_heading(formats.markdown(text))
    return by_heading(text) if suffix in (".md", ".markdown", ".mdx") else [("", text)]


def by_heading(markdown: str) -> Iterator[Section]:
    """Split at each heading, but not at a comment in a block of code."""
    place, start, fence = "", 0, None
    for line in _HEADING_OR_FENCE.finditer(markdown):
        if line["fence"]:
            fence = line["fence"] if fence is None else None if fence == line["fence"] else fence
        elif fence is None:
            yield Section(place, markdown[start : line.start()])
            place, start = _heading(line), line.start()
    yield Section(place, markdown[start:])


def _heading(line: re.Match[str]) -> str:
    return shorten(" ".join(line["title"].split()).strip("#*¶ "), 100)


def passages(text: str, size: int = 1_200) -> Iterator[str]:
    """Cut a text into pieces of at most `size` bytes, which say about as much in any language."""
    start = 0
    while start < len(text):
        piece = text[start : start + size].encode(errors="replace")[:size].decode(errors="ignore")
        if start + len(piece) < len(text):
            ends = ([each.end() for each in b.finditer(piece, len(piece) // 3)] for b in _BREAKS)
            piece = piece[: next(filter(None, ends), [len(piece)])[-1]]
        start += len(piece)
        if piece.strip():
            yield piece.strip()
