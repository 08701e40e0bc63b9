"""Tell the formats apart, and word what goes wrong with a file."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gofer.core.errors import GoferError
from gofer.core.text import shorten
from gofer.extras import needs_extra
from gofer.reading.text import Refused, UnreadableFile

MAX_BYTES = 200_000_000
MAX_UNPACKED_BYTES = 500_000_000

BINARY_SUFFIXES = {
    *(".pdf", ".docx", ".docm", ".doc", ".odt", ".epub", ".pptx", ".ppt", ".odp"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}
ENCRYPTED = "it is encrypted. Save a copy without the password"

_PDF, _ZIP, _OFFICE_97, _RTF = b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf"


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
        if type(error).__name__ in ("PasswordError", "EncryptedError"):  # imported only on use
            raise UnreadableFile(name, ENCRYPTED) from None
        detail = shorten(str(error) or type(error).__name__, 200)
        raise UnreadableFile(name, f"it is damaged, or of another kind ({detail})") from error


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
    return data.startswith((_PDF, _ZIP, _OFFICE_97, _RTF))


def kind_of(data: bytes, suffix: str) -> str:
    """Go by the content, for servers and people give files the wrong names.

    Any container may be a "workbook". What it holds is for the libraries to judge.
    """
    if data.startswith(_PDF) or (suffix == ".pdf" and _PDF in data[:1024]):
        return "pdf"
    if data.startswith(_RTF):
        return "rtf"
    if data.startswith(_ZIP):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise Refused(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
        return "workbook"
    if data.startswith(_OFFICE_97):  # newer files are put in the same container when encrypted
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Refused(ENCRYPTED)
        return "workbook"
    if suffix in BINARY_SUFFIXES - {".xls", ".doc"}:  # many programs export HTML or text as these
        raise Refused(f"it is damaged, or not a {suffix} file")
    return "text"


def is_html(text: str) -> bool:
    return re.match(r"(?i)\s*<(!doctype html|html)\b", text) is not None
