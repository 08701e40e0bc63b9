"""Tell the formats apart, and get the text of each from its library."""

import io
import re
import threading
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from gofer.core.errors import GoferError
from gofer.core.text import shorten
from gofer.extras import needs_extra
from gofer.reading.text import Refused, UnreadableFile
from gofer.reading.workbooks import read_sheets

MAX_BYTES = 200_000_000
MAX_UNPACKED_BYTES = 500_000_000

BINARY_SUFFIXES = {".pdf", ".docx", ".docm", ".pptx", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}

_PDF, _ZIP, _OFFICE_97 = b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SCANNED = "it has no text, so it may be a scan. Run it through OCR first"
_PICTURE = "(A picture or a scan, which cannot be read.)"
_ENCRYPTED = "it is encrypted. Save a copy without the password"
_OFFICE_FOLDERS = {"word": "word", "ppt": "slides", "xl": "workbook"}
_pdfium_lock = threading.Lock()  # PDFium allows one thread at a time, even on different files


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever goes wrong with a file into `UnreadableFile`."""
    try:
        with needs_extra("documents"):
            yield
    except Refused as refused:
        raise UnreadableFile(name, str(refused)) from refused.__cause__
    except GoferError:
        raise
    except Exception as error:  # a damaged file can make a library raise almost anything
        if type(error).__name__ == "PasswordError":  # calamine's, which is imported only on use
            raise UnreadableFile(name, _ENCRYPTED) from None
        detail = shorten(str(error) or type(error).__name__, 200)
        raise UnreadableFile(name, f"it is damaged ({detail})") from error


def read_bytes(source: Path | bytes) -> bytes:
    try:
        if (source.stat().st_size if isinstance(source, Path) else len(source)) > MAX_BYTES:
            raise Refused(f"it is over {MAX_BYTES:,} bytes")
        if isinstance(source, Path) and not source.is_file():  # a pipe would never end
            raise Refused("it is not a file")
        return source.read_bytes() if isinstance(source, Path) else source
    except OSError as error:
        raise Refused(str(error.strerror).lower()) from error


def is_binary_document(data: bytes) -> bool:
    return data.startswith((_PDF, _ZIP, _OFFICE_97))


def kind_of(data: bytes, suffix: str) -> str:
    """Go by the content, for servers and people give files the wrong names."""
    if data.startswith(_PDF) or (suffix == ".pdf" and _PDF in data[:1024]):
        return "pdf"
    if data.startswith(_ZIP):
        return _kind_of_archive(data)
    if data.startswith(_OFFICE_97):  # newer files are put in the same container when encrypted
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Refused(_ENCRYPTED)
        if suffix not in (".doc", ".ppt") and "Workbook".encode("utf-16-le") in data:
            return "workbook"
        raise Refused("it is in an old Office format. Save it as .docx, .pptx or .xlsx")
    if data.startswith(b"{\\rtf"):
        raise Refused("it is RTF. Save it as .docx")
    if suffix in BINARY_SUFFIXES - {".xls"}:  # many programs export HTML or text as .xls
        raise Refused(f"it is damaged, or not a {suffix} file")
    return "text"


def _kind_of_archive(data: bytes) -> str:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise Refused(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
    for member in members:
        if kind := _OFFICE_FOLDERS.get(member.filename.partition("/")[0]):
            return kind
    if b"opendocument.spreadsheet" in data[:200]:
        return "workbook"
    raise Refused("it is an archive, but not a Word, PowerPoint or Excel file")


def is_html(text: str) -> bool:
    return re.match(r"(?i)\s*<(!doctype html|html)\b", text) is not None


def pdf_pages(data: bytes) -> Iterator[tuple[str, str]]:
    import pypdfium2

    with _pdfium_lock:
        try:
            document = pypdfium2.PdfDocument(data)
        except pypdfium2.PdfiumError as error:
            if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
                raise Refused(_ENCRYPTED) from None
            raise
        with closing(document):
            pages = [_page_text(page) for page in document]
    if set(pages) <= {"", _PICTURE}:
        raise Refused(_SCANNED)
    return ((f"page {number}", text) for number, text in enumerate(pages, 1))


def _page_text(page: Any) -> str:
    with closing(page):
        text: str = page.get_textpage().get_text_bounded().strip()
        if not text and next(page.get_objects(), None):
            return _PICTURE
    # PDFium puts \x02 where a word was hyphenated at the end of a line.
    return text.replace("\r\n", "\n").replace("\x02", "")


def word_html(data: bytes) -> str:
    import mammoth

    pictures: list[object] = []

    def leave_out(picture: object) -> list[object]:
        pictures.append(picture)
        return []

    html: str = mammoth.convert_to_html(
        io.BytesIO(data), style_map="p[style-name='Title'] => h1", convert_image=leave_out
    ).value
    if pictures and not html:
        raise Refused(_SCANNED)
    return html


def markdown(html: str, links: bool = False) -> str:
    from markdownify import markdownify

    return markdownify(
        html,
        heading_style="atx",
        strip=["img"] if links else ["a", "img"],
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )


def slides(data: bytes) -> Iterator[tuple[str, str]]:
    import pptx

    for number, slide in enumerate(pptx.Presentation(io.BytesIO(data)).slides, 1):
        lines = list(_shape_lines(slide.shapes))
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame):
            lines.append(notes.text)
        yield f"slide {number}", "\n".join(filter(None, lines)).replace("\v", "\n")


def _shape_lines(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            yield from (" | ".join(cell.text for cell in row.cells) for row in shape.table.rows)
        else:
            yield from _shape_lines(getattr(shape, "shapes", ()))


def sheets(data: bytes) -> Iterator[tuple[str, str]]:
    for name, rows in read_sheets(data):
        yield f"sheet {name}", "\n".join(" | ".join(cells).rstrip(" |") for _, cells in rows)
