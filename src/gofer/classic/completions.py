"""The Completions wire format, which classic's `OpenAI` speaks: one text in, and one out."""

from collections.abc import Iterator

from gofer.core.events import Token
from gofer.core.requests import Request
from gofer.core.text import json_bytes
from gofer.models.presets import Quirk
from gofer.models.wires.chat import ChatDecoder
from gofer.models.wires.wire import Json, Wire
from gofer.pipes.messages import as_prompt


class _Decoder(ChatDecoder):
    """A reply is that of Chat Completions, but for the place of its text."""

    def whole(self, body: Json) -> None:
        list(self.event(body))

    def event(self, event: Json) -> Iterator[Token]:
        return self.words({"content": self.choice(event).get("text")})


class Completions(Wire):
    path = "/completions"
    decoder = _Decoder

    def encode(self, model: str, request: Request, stream: bool) -> bytes:
        fields: Json = {"model": model, "prompt": as_prompt(request.messages)}
        if stream:
            fields["stream"] = True
            if Quirk.NO_STREAM_OPTIONS not in self.quirks:
                fields["stream_options"] = {"include_usage": True}
        fields |= request.options
        if Quirk.NO_STOP in self.quirks:
            fields.pop("stop", None)
        return json_bytes(fields)
