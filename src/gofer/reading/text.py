"""Bytes as text, in whichever encoding they were saved."""

import codecs
import re
from typing import NamedTuple

from gofer.core.errors import UsageError

# What editors and Excel save today. Every rarer candidate is a way to misread a short file.
_ENCODINGS = """ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32
gb18030 big5 cp932 euc-jp cp949 cp1250 cp1251 cp1252"""


class Refused(Exception):
    """Why a file cannot be read, as a clause."""


class UnreadableFile(UsageError):
    """A file has no text to give. `reason` is a clause such as "it is encrypted"."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.reason}."


class NotText(UnreadableFile):
    """A file is of a kind that holds no text, such as a picture or a program."""


class Decoded(NamedTuple):
    text: str
    """With its line ends as they were. It starts with a BOM only if its codec writes none."""
    encoding: str
    """The name of the Python codec that writes the text back."""


def encoding_of(data: bytes) -> str:
    import chardet

    # chardet judges by the start of a file, and a few Chinese comments are lost among much code.
    sample = re.sub(rb"[\t-~]+", _ends_of, data, count=10_000)
    found = chardet.detect(
        sample, max_bytes=len(data) or 1, include_encodings=_ENCODINGS.split(), compat_names=False
    )["encoding"]
    if found in ("utf-16", "utf-32") and not data.startswith(codecs.BOM_LE):
        return f"{found}-be"  # the plain codec would write it back in the other byte order
    # ASCII counts as UTF-8, so that an edit can add any character.
    return "utf-8" if found in (None, "ascii") else str(found)


def _ends_of(run: re.Match[bytes]) -> bytes:
    """Drop an even number of bytes from the middle, so that UTF-16 stays aligned."""
    text = run[0]
    return text if len(text) < 64 else text[: 16 + len(text) % 2] + text[-16:]


def decode(
    data: bytes, name: str = "the file", *, encoding: str | None = None, errors: str = "strict"
) -> Decoded:
    """Refuse bytes that are not text, unless `errors` is "replace", as for a program's output."""
    codec = encoding or encoding_of(data)
    refusal = NotText(name, f"it is not {encoding} text" if encoding else "it is not text")
    try:
        if errors == "strict" and codecs.lookup(codec).name in ("gb2312", "gbk", "gb18030"):
            codec = "gb18030"  # which includes the other two
            text = data.decode(codec, "gofer-euro")
        else:
            text = data.decode(codec, errors)
    except LookupError:
        raise UnreadableFile(name, f"there is no encoding called {encoding!r}") from None
    except UnicodeError:
        raise refusal from None
    if errors == "strict" and "\0" in text[:8_000]:  # as Git judges: a log may have one further on
        raise refusal
    return Decoded(text, codec)


def _euro(error: UnicodeError) -> tuple[str, int]:
    """Windows writes the euro sign in GBK as the byte 0x80, which Python's codecs do not know."""
    if isinstance(error, UnicodeDecodeError) and error.object[error.start] == 0x80:
        return "€", error.start + 1
    raise error


codecs.register_error("gofer-euro", _euro)
