"""Pictures that a server refuses: scaled down, or replaced by a note, so that the run goes on."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from gofer.core.messages import AIMessage, File, HumanMessage, Message, ToolMessage
from gofer.core.requests import Request
from gofer.models.files import IMAGES, question_start, with_notes
from gofer.models.provider_errors import ProviderError

SAFE_SIDE, SAFE_BYTES = 2_000, 3_000_000
"""The lowest limits among the large providers: in pixels, and what is 4 MB in base64."""

_PICTURE = r"(image|picture|media|图[片像])"
_PICTURE_WORD = r"\b(image|picture)s?\b|图[片像]"
_TOO_MANY = (
    rf"too (many|much) {_PICTURE}|at most \d+ {_PICTURE}|number of {_PICTURE}|{_PICTURE} count"
    rf"|\d+ {_PICTURE}s\W+(exceed|per|allowed)|up to \d+ {_PICTURE}|{_PICTURE}.{{0,4}}(过多|数量)"
)
_TOO_LARGE = rf"{_PICTURE}.{{0,80}}(exceed|too (large|big)|larger|pixel|dimension|过大|大小|尺寸)"


@dataclass(frozen=True)
class PictureLimits:
    """What a server is known or guessed to take."""

    side: int | None = None
    most: int | None = None
    spared: int | None = None
    """As `most`, but only for one request, in which it is not known which picture is at fault."""

    def named_in(self, error: ProviderError, request: Request) -> Iterator[PictureLimits]:
        """Give the tighter limits that an error asks for."""
        numbers = [int(number) for number in re.findall(r"\b\d{1,5}\b", error.words)]
        if re.search(_TOO_MANY, error.text):
            sent = _count(self.fit(request).messages)
            # The count that was sent, and any position in the request, may be in there too.
            most = max((n for n in numbers if 0 < n < sent), default=sent // 2)
            yield replace(self, most=max(most, 1))
        elif error.status == 413 or re.search(_TOO_LARGE, error.text):
            named = re.search(r"\b(\d{3,5}) ?(pixels|px)", error.words)
            if named and int(named[1]) < (self.side or 100_000):
                yield replace(self, side=int(named[1]))
            yield replace(self, side=min(self.side or SAFE_SIDE, SAFE_SIDE))

    def guesses(self, error: ProviderError, request: Request) -> Iterator[PictureLimits]:
        """For an error in other words: smaller pictures, then only the latest, and then none."""
        is_named = re.search(_PICTURE_WORD, error.words) and not error.is_about_access()
        if error.is_overflow() or not (is_named or error.is_unsupported()):
            return
        yield replace(self, side=min(self.side or SAFE_SIDE, SAFE_SIDE))
        replies = (n for n, each in enumerate(request.messages) if isinstance(each, AIMessage))
        if self.spared is None:
            yield replace(self, spared=_count(request.messages[max(replies, default=0) :]))
        yield replace(self, spared=0)

    def fit(self, request: Request) -> Request:
        """The oldest pictures go first. The question's stay: without them it would be another."""
        messages = list(request.messages)
        excess, question = self._excess(_count(messages)), question_start(messages)
        for index, message in enumerate(messages):
            if not (isinstance(message, HumanMessage | ToolMessage) and message.files):
                continue
            is_question = index >= question and isinstance(message, HumanMessage)
            dropped = 0 if is_question else min(excess, _count([message]))
            excess -= dropped
            if (key := ("pictures", self.side, dropped)) not in message.encoded:
                message.encoded[key] = _fitted(message, self.side, dropped)
            messages[index] = message.encoded[key]
        return replace(request, messages=messages)

    def _excess(self, count: int) -> int:
        excess = 0 if self.spared is None else count - self.spared
        if self.most and count > self.most:
            # Several go at once, since each that goes empties the provider's cache from there on.
            step = max(self.most // 4, 1)
            excess = max(excess, count - self.most + (self.most - count) % step)
        return max(excess, 0)


NO_LIMITS = PictureLimits()


def _count(messages: Sequence[Message]) -> int:
    return sum(file.media_type in IMAGES for message in messages for file in message.files)


def _fitted(message: HumanMessage | ToolMessage, side: int | None, dropped: int) -> Message:
    files, notes = [], list[str]()
    for file in message.files:
        if file.media_type not in IMAGES:
            files.append(file)
        elif len(notes) < dropped:
            notes.append(f"[{file.label} is left out, as the server refused a request with it.]")
        else:
            files.append(_scaled(file, side) if side else file)
    return with_notes(message, tuple(files), notes)


def _scaled(file: File, side: int) -> File:
    """A picture stays as it is if it is small, if it cannot be read, or without Pillow."""
    with suppress(Exception):  # each of Pillow's decoders has errors of its own
        from PIL import Image, ImageOps

        opened = Image.open(io.BytesIO(file.data))
        if max(opened.size) <= side and len(file.data) <= SAFE_BYTES:
            return file
        image = ImageOps.exif_transpose(opened).convert("RGBA")
        width, height = image.size
        image.thumbnail((side, side))
        flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
        flat.save(data := io.BytesIO(), "PNG" if opened.format == "PNG" else "JPEG", quality=85)
        if data.tell() > SAFE_BYTES:
            flat.save(data := io.BytesIO(), "JPEG", quality=75)
        # The model is told, since it may give positions in the picture.
        sizes = f"{width}x{height} pixels, shown at {flat.width}x{flat.height}"
        return File(data.getvalue(), "image/jpeg", f"{file.name or 'picture'} ({sizes})")
    return file
