"""What a command prints: kept within a limit, decoded, and set out for a model."""

import re
from threading import Lock

from gofer.reading import decode, encoding_of
from gofer.toolkits.bounds import most_chars, note

MAX_BYTES = 400_000
_SHORT, _TAIL, _NEWS = 8_000, 3_000, 2_000
_REST_OF_A_CHARACTER = re.compile(rb"[\x80-\xbf]{0,3}")
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


class Output:
    """Keeps the start of the output, and its end, which is where errors are."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.gap = self.dropped = self.unread = 0
        self._lock = Lock()

    def add(self, chunk: bytes) -> None:
        with self._lock:
            self.data += chunk
            self.unread += len(chunk)
            if len(self.data) > MAX_BYTES:
                self.gap = self.gap or self._boundary(MAX_BYTES // 2)
                end = max(self._boundary(len(self.data) - MAX_BYTES // 2), self.gap)
                self.dropped += end - self.gap
                del self.data[self.gap : end]

    def _boundary(self, at: int) -> int:
        """Move on to the next line if that is near, or at least out of a character."""
        rest = _REST_OF_A_CHARACTER.match(self.data, at)
        return self.data.find(b"\n", at, at + 1000) + 1 or (rest.end() if rest else at)

    def news(self, advice: str) -> str:
        """Give the end of what has come since the last reading."""
        with self._lock:
            unread, self.unread, size = self.unread, 0, len(self.data)
            start = size - unread if unread <= _NEWS else self._boundary(size - _NEWS)
            data = bytes(self.data[start:])
        gap = f"[{unread - len(data):,} bytes are left out. {advice}]\n" * (unread > len(data))
        return gap + _decoded(data).rstrip()

    def text(self) -> str:
        with self._lock:
            data, dropped, self.unread = bytes(self.data), self.dropped, 0
        if not dropped:
            return _decoded(data).rstrip()
        gap = note(f"{dropped:,} bytes", "Narrow the output, or send it to a file.")
        start, end = _decoded(data[: self.gap]), _decoded(data[self.gap :])
        return f"{start.rstrip()}\n{gap}\n{end.rstrip()}"


def _decoded(data: bytes) -> str:
    if b"\0" in data:  # UTF-16 has no lines until it is decoded
        text = decode(data, errors="replace").text
    else:
        # Several programs write here, so lines in UTF-8 lie among lines in a legacy encoding.
        lines = data.splitlines(keepends=True)
        legacy = [line for line in lines if not _is_utf8(line)]
        codecs = dict.fromkeys(legacy, encoding_of(b"".join(legacy))) if legacy else {}
        text = "".join(line.decode(codecs.get(line, "utf-8"), "replace") for line in lines)
    return _COLOUR.sub("", text).replace("\r\n", "\n")


def _is_utf8(line: bytes) -> bool:
    return line.decode(errors="ignore").encode() == line


def report(text: str, ending: str) -> str:
    """Say how a command ended. A long result is read in pages, so its first has the end too."""
    if len(text) <= most_chars(_SHORT):
        return f"{text}\n[{ending}]" if text else ending
    return f"[The output is long. It ends:]\n{text[-_TAIL:]}\n[{ending} From its start:]\n{text}"
