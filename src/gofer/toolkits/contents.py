"""Reading and saving one file for a model."""

import os
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from gofer.core.errors import ToolException, UsageError
from gofer.core.messages import File
from gofer.reading import DOCUMENT_SUFFIXES, decode, read_text
from gofer.store.locks import lock
from gofer.toolkits.edits import with_newlines
from gofer.toolkits.opening import MAX_BYTES, OpenFolder, read_resolved

MAX_PICTURE_BYTES = 5_000_000
"""Some providers refuse a request that has a larger one, which would end the run."""


@contextmanager
def explained(path: str, advice: str = "Look with list_files.") -> Iterator[None]:
    """Word what goes wrong with a path for the model."""
    try:
        yield
    except UsageError as error:
        raise ToolException(str(error)) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ToolException(f"Cannot use {path}: {cause}. {advice}") from None


def bytes_of(file: Path, most: int = MAX_BYTES) -> bytes:
    """Read a path that `Folder.resolve` gave."""
    if file.is_dir():
        raise ToolException(f"{file.name} is a folder. Use list_files.")
    return read_resolved(file, most)


def text_of(data: bytes, name: str) -> str:
    """Give the text of a document, or of any other file as it is, with \\n for each line end."""
    return with_newlines(read_text(data, name) if is_document(name) else decode(data, name).text)


def is_document(name: str) -> bool:
    return name[name.rfind(".") :].lower() in DOCUMENT_SUFFIXES


def lines_of(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def picture(data: bytes, name: str) -> File | None:
    """Give a PNG, JPEG, GIF or WebP as an attachment. Its first bytes tell, and not its name."""
    if not (kind := File(data[:16], "").media_type).startswith("image/"):
        return None
    if len(data) > MAX_PICTURE_BYTES:
        raise ToolException(
            f"{name} is over {MAX_PICTURE_BYTES // 10**6} MB. Make a smaller copy, and view that."
        )
    return File(data, kind, name)


@contextmanager
def one_writer(file: Path) -> Iterator[None]:
    """Hold a file against gofer's other threads and processes, whose edits would be lost."""
    user = os.getuid() if hasattr(os, "getuid") else ""  # Windows has a folder for each
    locks = Path(tempfile.gettempdir(), f"gofer-edits{user}.lock")
    release = lock(locks, ascii(str(file).casefold()), timeout=60)
    try:
        yield
    finally:
        release()


def save(file: Path, data: bytes) -> None:
    """Replace a file in one step, so that a crash or a full disk cannot leave half of it."""
    with OpenFolder(file.parent, make=True) as folder:
        mode, draft = 0, f".{uuid4().hex}.tmp"
        with suppress(FileNotFoundError):
            mode = folder.stat(file.name).st_mode
        if mode and not (stat.S_ISREG(mode) and os.access(file, os.W_OK)):
            raise ToolException(f"{file.name} is read-only. Use another path.")
        try:
            handle = folder.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
            with os.fdopen(handle, "wb") as stream:
                if mode and sys.platform != "win32":
                    os.fchmod(handle, stat.S_IMODE(mode))
                stream.write(data)
            _replace(folder, draft, file.name)
        finally:
            with suppress(FileNotFoundError):
                folder.remove(draft)


def _replace(folder: OpenFolder, draft: str, name: str) -> None:
    # Windows refuses while anything has the file open, as a search or a virus scanner briefly does.
    for _ in range(100 if os.name == "nt" else 0):
        with suppress(PermissionError):
            folder.replace(draft, name)
            return
        time.sleep(0.02)
    folder.replace(draft, name)
