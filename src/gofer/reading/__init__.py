"""The one reader of files: their text, whatever the format or the encoding."""

from gofer.reading.cutting import passages
from gofer.reading.documents import (
    DOCUMENT_SUFFIXES,
    Section,
    joined,
    read_sections,
    read_text,
    text_in,
)
from gofer.reading.text import Decoded, NotText, UnreadableFile, decode, encoding_of

__all__ = [
    "DOCUMENT_SUFFIXES",
    "Decoded",
    "NotText",
    "Section",
    "UnreadableFile",
    "decode",
    "encoding_of",
    "joined",
    "passages",
    "read_sections",
    "read_text",
    "text_in",
]
