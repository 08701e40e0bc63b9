"""The main text of a web page, a PDF or a text file."""

import io
import re
import time
import warnings
from collections.abc import Iterator

from gofer.core.errors import ToolException
from gofer.core.text import shorten
from gofer.extras import needs_extra
from gofer.toolkits.web.download import Download

# trafilatura's own downloader, which is not used, warns on import that it lacks SOCKS.
with needs_extra("web"), warnings.catch_warnings(action="ignore"):
    import pypdf
    import trafilatura
    from w3lib.encoding import html_to_unicode

_TEXT = re.compile(r"^text/|[/+](json|xml|yaml|toml|javascript)$")


def text_of(found: Download, deadline: float) -> Iterator[str]:
    """Yield the text in blocks, so that a long PDF is read only as far as it is wanted."""
    start = found.body[:1024].lstrip().lower()
    if start.startswith(b"%pdf-"):  # servers often call a PDF application/octet-stream
        yield from _pdf_text(found, deadline)
    elif "html" in found.media_type or start.startswith((b"<!doctype html", b"<html")):
        yield _html_text(found)
    elif _TEXT.search(found.media_type):
        yield _decoded(found).replace("\r\n", "\n")
    else:
        raise ToolException(
            f"{found.url} is {found.media_type}, not a web page, a PDF or text. Try another page."
        )


def _decoded(found: Download) -> str:
    # As a browser does. trafilatura guesses from a page's two ends, which may be all script.
    return html_to_unicode(f"charset={found.charset or ''}", found.body)[1]


def _html_text(found: Download) -> str:
    # The extra root lets a bare fragment through, which trafilatura would take for no page at all.
    tree = trafilatura.load_html(f"<html>{_decoded(found)}")
    text = tree is not None and trafilatura.extract(tree, prune_xpath="//nav")
    if tree is None or not text:
        raise ToolException(
            f"{found.url} has no readable text. It may need JavaScript. Try another page."
        )
    title = shorten(" ".join(tree.findtext(".//title", "").split()), 200)
    return text if title in text[:300] else f"# {title}\n\n{text}"


def _pdf_text(found: Download, deadline: float) -> Iterator[str]:
    is_blank = True
    try:
        for sheet in pypdf.PdfReader(io.BytesIO(found.body)).pages:
            if time.monotonic() > deadline:
                raise TimeoutError("it takes too long to read this far")
            if text := sheet.extract_text().strip():
                is_blank = False
                yield text
    except Exception as error:  # a damaged file can make pypdf raise almost anything
        raise ToolException(
            f"The PDF at {found.url} cannot be read ({shorten(str(error), 200)}). Try another page."
        ) from error
    if is_blank:
        raise ToolException(
            f"The PDF at {found.url} has no text. It may be a scan. Try another page."
        )
