"""A PDF's pages as Markdown, each with a word on what could not be read."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from liteparse import LiteParse, ParsedPage, ParseError

from gofer.reading.formats import ENCRYPTED
from gofer.reading.marks import PICTURE, SCANNED, TABLE, box
from gofer.reading.text import Refused

_SCAN = "(A picture or a scan, which cannot be read.)"
_CUT = "(The file is cut short, so some of it may be missing.)"
_DOUBTS = {
    "scanned": _SCAN,
    "invisible-text-layer": "(A scan. Its text was recognised by a machine, and may be wrong.)",
    "garbled": "(Some of this page is in a font that cannot be read, and is wrong or missing.)",
    "vector-text": "(Some of this page is drawn as shapes, which cannot be read.)",
}
_IMAGES = re.compile(r"!\[]\(img_\w+\.\w+\)(\s*!\[]\(img_\w+\.\w+\))*")
_CHINESE_SPACE = re.compile(r"([\u3001-\u9fff，；：]) (?=([\u3001-\u9fff，；：]))")
_NOT_LETTERS = re.compile(r"</?su[bp]>|]\([^\s)]*\)|[\W_]")
_FIGURE = re.compile(r"[-−(]?[$€£¥]?\d[\d.,]*[%)]?")
_MAX_CELL_CHARS = 40
_MARGIN_CHARS = 150
"""How much of a page's start and end may be its running header and footer."""


def pages(data: bytes) -> list[tuple[str, str]]:
    # A model reads a long file a part at a time.
    if not (known := _recent(hashlib.sha256(data).digest())):
        known[:] = _parse(data)
    return known


@lru_cache(4)
def _recent(digest: bytes) -> list[tuple[str, str]]:
    """The place for a file's pages. To cache `_parse` itself would keep whole files in memory."""
    return []


def _parse(data: bytes) -> list[tuple[str, str]]:
    parser = LiteParse(
        output_format="markdown",
        ocr_enabled=False,
        include_complexity=True,
        extract_content_bounds=True,
        extract_annotations=True,
        extract_form_fields=True,
        keep_headers_footers=True,
        preserve_very_small_text=True,
        max_pages=2**31,  # by default it stops at 1,000, and says nothing
        quiet=True,
    )
    try:
        # What does not start as a PDF would be handed to LibreOffice.
        parsed = parser.parse(data[data.index(b"%PDF-") :]).pages
    except ParseError as error:
        if re.search("password|security", str(error)):
            raise Refused(ENCRYPTED) from None
        raise
    if not any(page.text.strip() for page in parsed):
        raise Refused(SCANNED)
    _carry_headers(parsed)
    cut = "" if b"%%EOF" in data.rpartition(b"endobj")[2] else _CUT
    return [(f"page {page.page_num}", f"{cut}\n\n{_text(page)}") for page in parsed]


def _carry_headers(parsed: list[ParsedPage]) -> None:
    """A table that goes on over a page takes its next row for its header."""
    header = ""
    for page in parsed:
        text, carried, header = page.markdown, header, ""
        for table in TABLE.finditer(text):
            header, start = table["header"].partition("\n")[0], table.start()
            is_alike = header != carried and header.count("|") == carried.count("|")
            if is_alike and start < _MARGIN_CHARS:
                note = f"(If this goes on from the last page, its header is {carried})\n"
                page.markdown, header = text[:start] + note + text[start:], carried
            carried = ""
            if table.end() < len(text) - _MARGIN_CHARS:
                header = ""


def _text(page: ParsedPage) -> str:
    if not page.text.strip():
        return _SCAN if page.content_bounds else ""
    reasons = page.complexity.reasons if page.complexity else []
    doubts = [_DOUBTS[reason] for reason in reasons if reason in _DOUBTS]
    text = re.sub("</?u>", "", _IMAGES.sub(PICTURE, page.markdown))
    # A space is put wherever a line ended, which in Chinese may be inside a word.
    printed = re.sub(" +", " ", page.text)
    text = _CHINESE_SPACE.sub(lambda at: at[0] if at[0] + at[2] in printed else at[1], text)
    return "\n\n".join([*doubts, text.strip(), *_lost(page)])


def _lost(page: ParsedPage) -> Iterator[str]:
    """The Markdown is a guess at the layout, which can drop a line or tear a table's rows apart."""
    kept = _NOT_LETTERS.sub("", page.markdown)

    def missing(texts: Iterable[str]) -> list[str]:
        return [text for text in texts if _NOT_LETTERS.sub("", text) not in kept]

    if texts := missing(item.text for item in page.text_items):
        yield f"(Also on this page: {' / '.join(texts)})"
    for comment in missing(each.contents or "" for each in page.annotations or ()):
        yield f"(Comment: {comment})"
    for field in page.form_fields or ():
        name = field.alternate_name or field.name
        if field.type in ("checkbox", "radio"):
            yield f"(Form: {box(bool(field.checked))} {name} {field.export_value or ''})"
        elif missing([field.value or ""]):
            yield f"(Form: {name} is {field.value})"
    lines = (re.split("  +", line.strip()) for line in page.text.splitlines())
    short = (cells for cells in lines if cells[1:] and max(map(len, cells)) <= _MAX_CELL_CHARS)
    rows = [" | ".join(cells) for cells in short if _FIGURE.fullmatch(cells[-1])]
    if len(missing(rows)) > 1:
        yield "\n".join(["(These may be mixed up above. On the page, each is one line:)", *rows])
