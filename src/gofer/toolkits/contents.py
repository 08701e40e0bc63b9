"""Reading and saving one file for a model."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from gofer.core.errors import ToolException, UsageError
from gofer.core.messages import File
from gofer.reading import DOCUMENT_SUFFIXES, UnreadableFile, decode, read_text
from gofer.toolkits.edits import with_newlines

MAX_BYTES = 100_000_000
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


def bytes_of(file: Path) -> bytes:
    if file.stat().st_size > MAX_BYTES:
        raise UnreadableFile(file.name, f"it is over {MAX_BYTES // 10**6} MB")
    if file.is_dir():
        raise ToolException(f"{file.name} is a folder. Use list_files.")
    if not file.is_file():  # reading a pipe would never end
        raise UnreadableFile(file.name, "it is not a file")
    return file.read_bytes()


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


def save(file: Path, data: bytes) -> None:
    """Replace a file in one step, so that a crash or a full disk cannot leave half of it."""
    if file.exists() and not (file.is_file() and os.access(file, os.W_OK)):
        raise ToolException(f"{file.name} is read-only. Use another path.")
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            with suppress(FileNotFoundError):
                shutil.copymode(file, draft)
            stream.write(data)
        _replace(draft, file)
    finally:
        draft.unlink(missing_ok=True)


def _replace(draft: Path, file: Path) -> None:
    # Windows refuses while anything has the file open, as a search or a virus scanner briefly does.
    for _ in range(100 if os.name == "nt" else 0):
        with suppress(PermissionError):
            draft.replace(file)
            return
        time.sleep(0.02)
    draft.replace(file)
