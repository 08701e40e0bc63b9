"""Server-sent events, however the network splits them."""

import codecs
import io


class EventStream:
    """Gives each event's data. The data names its own type, so other fields are skipped."""

    def __init__(self) -> None:
        utf8 = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self.decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        self.line: list[str] = []
        self.data: list[str] = []

    def feed(self, piece: bytes) -> list[str]:
        *ends, rest = self.decoder.decode(piece).split("\n")
        events = []
        for end in ends:
            line = "".join(self.line) + end
            self.line.clear()
            if line.startswith("data:"):
                self.data.append(line[5:].removeprefix(" "))
            elif not line:
                events.append("\n".join(self.data))
                self.data.clear()
        self.line.append(rest)
        return [event for event in events if event.strip()]

    def end(self) -> list[str]:
        """Some servers leave out the blank line after their last event."""
        return self.feed(b"\n\n")
