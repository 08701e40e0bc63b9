"""One request to a hosted model and its response, with no IO: a transport carries the bytes."""

from __future__ import annotations

import json
import logging
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from gofer.core.errors import ModelError, TransientError
from gofer.core.events import Token
from gofer.core.messages import AIMessage, ProviderState
from gofer.core.requests import Request
from gofer.core.text import printable, shorten
from gofer.core.usage import Usage
from gofer.models.endpoint import Endpoint
from gofer.models.files import files_in, fit_files
from gofer.models.model import Reply
from gofer.models.pictures import NO_LIMITS, PictureLimits
from gofer.models.presets import COMPATIBLE, Quirk
from gofer.models.prices import search_fee
from gofer.models.provider_errors import ProviderError
from gofer.models.text_protocol import in_text, without_tool_choice
from gofer.models.transport.route import Head, Route
from gofer.models.wires.sse import EventStream
from gofer.models.wires.tool_specs import real_arguments, real_name
from gofer.models.wires.wire import Wire, stop_strings

log = logging.getLogger("gofer.models")

LARGEST_REPLY = 128_000_000
"""In bytes. A stream spends some 300 on each token."""
MOST_PAUSES = 5
_DECODING_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What decoding raises if the JSON is broken or has the wrong shape."""

_SAMPLING = ("temperature", "top_p")
_LEFT_OUT = {
    "temperature": Quirk.NO_TEMPERATURE,
    "top_p": Quirk.NO_TEMPERATURE,
    "stop": Quirk.NO_STOP | Quirk.RESPONSES,
    "output_schema": Quirk.NO_SCHEMA,
    "tool_choice": Quirk.NO_TOOL_CHOICE | Quirk.NO_TOOLS,
    "tools": Quirk.NO_TOOLS,
}
"""The parts of a request that may not be sent, each with the quirks that cause that."""
_WARNINGS = {
    Quirk.RESPONSES: "Using the Responses API",
    Quirk.NO_TOOLS: "Using the text protocol for tools",
    Quirk.NO_TEMPERATURE: "Leaving out temperature and top_p",
    Quirk.NO_IMAGES: "Leaving out images",
    Quirk.NO_PDFS: "Sending the text of PDFs",
}
"""The quirks that can change how a model behaves."""

_KEEP_ALIVES = re.compile(r"\A(?:\s|:[^\n]*+)++")
_parse = json.JSONDecoder(strict=False).decode


class Exchange:
    """Post what `begin` gives, `feed` it the response, and call `end`, or `recover` with any error.

    Repeat that until it `is_done`, which is once either of those two has given the reply.
    """

    def __init__(
        self, endpoint: Endpoint, model_name: str, request: Request, tool_calling: str
    ) -> None:
        self.endpoint, self.model_name, self.request = endpoint, model_name, request
        self.name = f"{endpoint.preset.name}:{model_name}"
        self.may_use_text = tool_calling != "native"
        self.stops = stop_strings(request.options)
        self.key = ""
        if tool_calling == "text" and Quirk.NO_TOOLS not in endpoint.wire.quirks:
            endpoint.learn(Quirk.NO_TOOLS)
        self.wire, self.pictures = endpoint.wire, endpoint.pictures
        self.body = self.encode(self.wire, self.pictures)
        self.is_done, self.pauses = False, 0
        self.earlier: Reply | None = None
        """The reply so far, if it takes more than one request."""
        self.causes: dict[Quirk, str] = {}
        """The server's words that led to each quirk on trial."""
        self.picture_cause = ""
        self.without_responses: list[Quirk] = []
        """What is left to try if the server turns out to have no Responses API."""

    def encode(self, wire: Wire, pictures: PictureLimits) -> bytes:
        request, quirks = self.request, wire.quirks
        if Quirk.NO_IMAGES in quirks or Quirk.NO_PDFS in quirks:
            request = fit_files(request, wire.takes_file, self.name)
        if pictures is not NO_LIMITS:
            request = pictures.fit(request)
        if Quirk.NO_TOOLS in quirks:
            request = in_text(request)
        elif request.tool_choice != "auto" and Quirk.NO_TOOL_CHOICE in quirks:
            request = without_tool_choice(request)
        if Quirk.NO_TEMPERATURE in quirks:
            options = {k: v for k, v in request.options.items() if k not in _SAMPLING}
            request = replace(request, options=options)
        return wire.encode(self.model_name, request, request.stream or Quirk.ONLY_STREAMS in quirks)

    def begin(self) -> tuple[Route, dict[str, str], bytes, float]:
        """What to post, and the seconds that it may take."""
        self.head = Head(200, {})  # until the server has spoken
        self.decoder = self.wire.decoder(self.wire.provider, self.request)
        self.event_count = 0
        self.key = self.endpoint.key()
        self.events: EventStream | None = None
        self.pieces: list[bytes] = []
        self.size, self.held = 0, ""
        headers = self.endpoint.headers(self.wire, self.key)
        seconds = max((self.request.deadline or 0) - time.monotonic(), 0.001)
        return self.endpoint.route(self.wire), headers, self.body, seconds

    def is_over(self) -> bool:
        """Some servers stay connected after their last event."""
        return self.decoder.closed

    def feed(self, piece: Head | bytes) -> Iterator[Token]:
        if isinstance(piece, Head):
            self.head = piece
            if piece.status == 200 and "event-stream" in piece.headers.get("content-type", ""):
                self.events = EventStream()
            return
        self.size += len(piece)
        if self.size > LARGEST_REPLY:
            raise ModelError(f"The reply is larger than {LARGEST_REPLY // 10**6} MB.")
        if self.events:
            yield from self.decode(self.events.feed(piece))
        else:
            self.pieces.append(piece)

    def decode(self, events: list[str]) -> Iterator[Token]:
        for event in events:
            if self.decoder.closed:
                return
            if event.strip() == "[DONE]":
                self.decoder.closed = True
                continue
            try:
                tokens = self.decoder.event(_parse(event))
                yield from map(self.hold_back, tokens) if self.stops else tokens
            except _DECODING_ERRORS:
                raise TransientError(f"The stream cannot be read at: {event}") from None
            self.event_count += 1

    def hold_back(self, token: Token) -> Token:
        """Keep a stop string, what may yet become one, and all that follows one from the reader."""
        if token.reasoning:
            return token
        text, longest = self.held + token.text, max(map(len, self.stops))
        ready = self.before_stop(text)[: max(len(text) - longest + 1, 0)]
        self.held = text[len(ready) :][: 2 * longest]
        return Token(ready)

    def before_stop(self, text: str) -> str:
        """A server may lack `stop`, refuse it or ignore it."""
        for stop in self.stops:
            text = text.partition(stop)[0]
        return text

    def end(self) -> Iterator[Token | Reply]:
        body = b"".join(self.pieces)
        text = _KEEP_ALIVES.sub("", body.decode("utf-8-sig", "replace"))
        if self.head.status != 200:
            raise ProviderError(_json_or_text(text), self.head.status)
        if text.startswith(("data:", "event:")):  # a stream, under another content type
            self.events = EventStream()
        if self.events:
            yield from self.decode(self.events.feed(body) + self.events.end())
            if not (self.decoder.closed or self.decoder.finished):
                raise TransientError("The connection closed before the reply was complete.")
        try:
            if not self.events:
                self.decoder.whole(_parse(text))
            reply = self.decoder.reply()
        except _DECODING_ERRORS:
            raise TransientError(f"The reply cannot be read: {text or 'it is empty'}") from None
        if self.causes:
            self.keep_quirks()
        if self.picture_cause:
            log.warning(
                "Sending smaller or fewer pictures, after this error: %s", self.picture_cause
            )
            self.endpoint.pictures = replace(self.pictures, spared=None)
        yield from self.finish(self.tidy(reply))

    def finish(self, reply: Reply) -> Iterator[Reply]:
        """Anthropic pauses a long use of its own tools, and goes on when sent the reply so far."""
        whole = _joined(self.earlier, reply) if self.earlier else reply
        if self.decoder.is_paused and self.pauses < MOST_PAUSES:
            said = AIMessage(reply.text, state=reply.state)
            self.request = self.request._replace(messages=[*self.request.messages, said])
            self.body = self.encode(self.wire, self.pictures)
            self.earlier, self.pauses = whole, self.pauses + 1
        else:
            self.is_done = True
            whole.cut_off |= self.decoder.is_paused
            whole.left_out = _left_out(self.request, self.wire.quirks)
            yield whole

    def tidy(self, reply: Reply) -> Reply:
        for call in reply.calls:
            call.name = real_name(str(call.name or ""), self.request.tools)
            call.id = str(call.id or "")
            if Quirk.ASCII_ARGUMENTS in self.wire.quirks:
                call.arguments = real_arguments(call, self.request.tools)
        if (searches := self.decoder.searches()) and not (reply.usage and reply.usage.cost):
            reply.fees = searches * search_fee(self.name, self.endpoint.base.geturl())
        reply.text, reply.model = self.before_stop(reply.text), str(self.decoder.model or "")
        if len(self.key) >= 20:  # some gateways report a bad key as a reply; short ones are words
            reply.text = reply.text.replace(self.key, "[key]")
        return reply

    def recover(self, error: ProviderError | ModelError) -> Iterator[Reply]:
        """Get ready to ask in another way, if the error shows one. Otherwise raise it."""
        status = f"HTTP {self.head.status}: " if self.head.status != 200 else ""
        error.args = (self.describe(f"{status}{error}") + self.advice(),)
        if isinstance(error, ModelError):
            raise self.with_usage(error) from None
        if error.bad_call is not None and self.request.tools:  # so that the model is told of it
            yield from self.finish(Reply(error.bad_call, refusal=str(error)))
            return
        for quirks, pictures in self.changes(error):
            wire = self.endpoint.wire_with(quirks)
            try:
                body = self.encode(wire, pictures)
            except ModelError as unfit:  # the question has a file that cannot be made text
                raise ModelError(f"{unfit} The server said: {error}") from None
            if body != self.body:
                self.causes |= dict.fromkeys(quirks & ~self.wire.quirks, str(error))
                if pictures is not self.pictures:
                    self.picture_cause = str(error)
                self.wire, self.pictures, self.body = wire, pictures, body
                return
        raise self.with_usage(error.as_error(self.head.headers)) from None

    def with_usage(self, error: ModelError) -> ModelError:
        """Note what a failed try used. A stream that stops short counts a token for each event."""
        usage = self.decoder.counted()
        if self.event_count and not (usage and (self.decoder.finished or self.decoder.closed)):
            usage = usage or Usage(self.request.estimated_tokens)
            written = max(usage.output_tokens, self.event_count)
            usage = replace(usage, output_tokens=written, estimated=True)
        error.usage = _sum(self.earlier.usage if self.earlier else None, usage)
        return error

    def changes(self, error: ProviderError) -> Iterator[tuple[Quirk, PictureLimits]]:
        """What the error says of pictures is tried first, and guesses about them last."""
        quirks, pictures = self.wire.quirks, self.pictures
        if not error.is_about_access():
            yield from ((quirks, each) for each in pictures.named_in(error, self.request))
        yield from ((each, pictures) for each in self.remedies(error))
        yield from ((quirks, each) for each in pictures.guesses(error, self.request))

    def remedies(self, error: ProviderError) -> Iterator[Quirk]:
        """Each set of quirks that might get past an error, the likeliest first."""
        known, suggested = self.wire.quirks, error.suggested_quirks()
        if not self.may_use_text and Quirk.NO_TOOLS in suggested:
            suggested.remove(Quirk.NO_TOOLS)
        if Quirk.RESPONSES in self.causes:
            suggested = [quirk for quirk in suggested if quirk is not Quirk.RESPONSES]
        elif Quirk.RESPONSES in suggested and Quirk.NO_TOOLS in suggested:
            self.without_responses = [known | Quirk.NO_TOOLS]
        if error.is_unsupported():
            # Servers that lack PDFs say so in any words, some of which suggest a lack of vision.
            suggested.insert([*suggested, Quirk.NO_IMAGES].index(Quirk.NO_IMAGES), Quirk.NO_PDFS)
        yield from (known | quirk for quirk in suggested)
        if Quirk.RESPONSES in known and self.without_responses and error.is_unsupported():
            yield self.without_responses.pop()

    def keep_quirks(self) -> None:
        """Later requests start with the quirks on trial, now that those have worked."""
        for quirk, cause in self.causes.items():
            if quirk in self.wire.quirks and quirk not in self.endpoint.wire.quirks:
                level = logging.WARNING if quirk in _WARNINGS else logging.INFO
                change = _WARNINGS.get(quirk, f"Adapting the request ({quirk.name})")
                log.log(level, "%s, after this error: %s", change, cause)
                # A provider that is known to take PDFs found fault only with these ones, if at all.
                may_lack_pdfs = self.endpoint.preset is COMPATIBLE and not self.picture_cause
                if quirk is not Quirk.NO_PDFS or may_lack_pdfs:
                    self.endpoint.learn(quirk)

    def advice(self) -> str:
        if self.head.status == 401:
            return f" ({self.endpoint.key_advice()})"
        if Quirk.RESPONSES in self.causes and Quirk.RESPONSES in self.wire.quirks:
            return f" (It was sent to /responses after this error: {self.causes[Quirk.RESPONSES]})"
        if 300 <= self.head.status < 400:
            return " (Redirects are not followed. Set the base URL to the new address.)"
        if self.head.status in (400, 415, 422) and files_in(self.request.messages):
            return (
                " (The request has files. Check that the model takes their type, size and number. "
                "With gofer's 'documents' extra, large pictures are scaled down.)"
            )
        return " (Check the model's name and the base URL.)" if self.head.status == 404 else ""

    def describe(self, problem: str) -> str:
        """One safe line. It may hold a server's words, and servers echo keys."""
        for secret in (self.key, *self.endpoint.own_headers.values()):
            if len(secret := secret.rpartition(" ")[2]) >= 6:
                problem = problem.replace(secret, "[key]")
        line = printable(shorten(" ".join(problem[:9999].split()), 600))
        return f"{self.name}: {line}"


def _sum(first: Usage | None, second: Usage | None) -> Usage | None:
    return first + second if first and second else first or second


def _joined(start: Reply, rest: Reply) -> Reply:
    blocks = [block for part in (start, rest) if part.state for block in part.state.data]
    return replace(
        rest,
        text=start.text + rest.text,
        reasoning=start.reasoning + rest.reasoning,
        state=start.state and ProviderState(start.state.provider, blocks),
        usage=_sum(start.usage, rest.usage),
        citations=start.citations + rest.citations,
        fees=start.fees + rest.fees,
    )


def _json_or_text(text: str) -> Any:
    try:
        return _parse(text.removeprefix("data:"))
    except _DECODING_ERRORS:
        return text


def _left_out(request: Request, quirks: Quirk) -> tuple[str, ...]:
    """Name the parts of a request that were given, and not sent."""
    is_chosen = request.tool_choice != "auto"
    own = {"output_schema": request.output_schema, "tools": request.tools, "tool_choice": is_chosen}
    return tuple(name for name in _never_sent(quirks) if name in request.options or own.get(name))


@cache
def _never_sent(quirks: Quirk) -> list[str]:
    return [name for name, causes in _LEFT_OUT.items() if causes & quirks]
