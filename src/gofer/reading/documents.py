"""A file's text in sections: a PDF by page, slides and sheets one by one, the rest by heading."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from gofer.core.errors import GoferError
from gofer.core.messages import File
from gofer.core.text import shorten
from gofer.reading import formats
from gofer.reading.text import Refused, decode
from gofer.reading.workbooks import Row, read_workbook

MAX_CHARS = 50_000_000

DOCUMENT_SUFFIXES = frozenset(formats.BINARY_SUFFIXES)
"""The files that are not plain text and can be read all the same."""

_HEADING_OR_FENCE = re.compile(
    r"^(?:(?P<marks>#{1,6})[ \t]+(?P<title>\S.*)|(?P<fence>```|~~~).*)$", re.M
)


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


def text_in(file: File) -> str:
    """Give nothing for a file that has no text or cannot be read, such as a picture."""
    with suppress(GoferError):
        return read_text(file.data, file.name or "")
    return ""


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
    kind = formats.kind_of(data, suffix)
    if kind == "pdf":
        from gofer.reading.pdf import pages

        return pages(data)
    if kind != "text":
        from gofer.reading import office

        if (found := office.sections(data)) is None:
            return _sheets(data)
        return by_heading(found) if isinstance(found, str) else found
    text = re.sub(r"\r\n?", "\n", decode(data, name).text.removeprefix("\ufeff"))
    if suffix in (".html", ".htm", ".xhtml") or formats.is_html(text):
        from gofer.reading import html

        return by_heading(html.markdown(html.parse(text)))
    return by_heading(text) if suffix in (".md", ".markdown", ".mdx") else [("", text)]


def _sheets(data: bytes) -> Iterator[tuple[str, str]]:
    sheets, hidden = read_workbook(data, as_shown=True)
    if hidden:
        yield "", f"(Hidden sheets, not read: {hidden}.)"
    yield from ((f"sheet {sheet.name}", _table(sheet.rows)) for sheet in sheets)


def _table(rows: list[Row]) -> str:
    """Rule off the first row that is over half full as the header. Titles stand above it."""
    lines = [
        f"| {' | '.join(cells).rstrip(' |')} |".replace("\n", " ")
        for cells in ([cell.replace("|", "\\|") for cell in row] for _, row in rows)
    ]
    filled = [sum(map(bool, row)) for _, row in rows[:20]]
    if len(rows) > 1:
        header = next(n for n, count in enumerate(filled) if 2 * count > max(filled))
        lines.insert(header + 1, "|" + " --- |" * max(filled))
    return "\n".join(lines)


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
