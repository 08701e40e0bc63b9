"""Anthropic's Messages."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, takewhile
from zlib import crc32

from gofer.core.events import Token
from gofer.core.messages import (
    AIMessage,
    HumanMessage,
    Message,
    ProviderState,
    RawCall,
    ToolMessage,
)
from gofer.core.requests import Request, ToolSpec
from gofer.core.text import join_pieces, json_bytes
from gofer.core.usage import Usage
from gofer.models.files import content_parts
from gofer.models.model import Reply
from gofer.models.presets import Quirk
from gofer.models.provider_errors import ProviderError
from gofer.models.wires.tool_specs import legal_name
from gofer.models.wires.wire import (
    Decoder,
    Json,
    Wire,
    cache_mark,
    citations_in,
    count,
    is_cut_off,
    json_object,
    stop_strings,
)

VERSION = "2023-06-01"  # later versions take no `temperature`, even for models that have one
MAX_TOKENS = 16_384
SIGNED = ("thinking", "redacted_thinking")
PLAIN = ("text", "tool_use", *SIGNED)
"""Any other block is from the server's own tools, and has to go back to it."""
MANY_CALLS = 8
"""The server looks for a cached start only 20 blocks back, and a call with its result takes two."""


class MessagesDecoder(Decoder):
    def __init__(self, provider: str, request: Request) -> None:
        super().__init__(provider, request)
        self.blocks: dict[int, Json] = {}
        self.pieces: dict[tuple[int, str], list[str]] = defaultdict(list)  # by block and field
        self.usage: Json = {}
        self.stop_reason: str | None = None

    def whole(self, body: Json) -> None:
        if body.get("error"):
            raise ProviderError(body)
        self.blocks = dict(enumerate(body["content"]))
        self.usage, self.model = body.get("usage") or {}, body.get("model")
        self.stop_reason = body.get("stop_reason")

    def event(self, event: Json) -> Iterator[Token]:
        match event.get("type", "error"):
            case "message_start":
                self.usage = event["message"].get("usage") or {}
                self.model = event["message"].get("model")
            case "content_block_start":
                self.blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                if citation := event["delta"].get("citation"):
                    block = self.blocks[event["index"]]
                    block["citations"] = [*(block.get("citations") or ()), citation]
                for name in ("text", "thinking", "signature", "partial_json"):
                    if piece := event["delta"].get(name):
                        self.pieces[event["index"], name].append(piece)
                        if name in ("text", "thinking"):
                            yield Token(str(piece), reasoning=name == "thinking")
            case "message_delta":
                self.stop_reason = event["delta"].get("stop_reason")
                self.usage |= {name: n for name, n in (event.get("usage") or {}).items() if n}
            case "message_stop":
                self.closed = True
            case "error":
                raise ProviderError(event)

    def counted(self) -> Usage | None:
        if not (usage := self.usage):
            return None
        read = count(usage, "cache_read_input_tokens")
        written = count(usage, "cache_creation_input_tokens")
        return Usage(
            input_tokens=count(usage, "input_tokens") + read + written,
            output_tokens=count(usage, "output_tokens"),
            cached_tokens=read,
            cache_write_tokens=written,
            reasoning_tokens=count(usage, "output_tokens_details", "thinking_tokens"),
            cost=self.charged(usage),
        )

    def searches(self) -> int:
        return count(self.usage, "server_tool_use", "web_search_requests")

    def reply(self) -> Reply:
        for (index, name), pieces in self.pieces.items():
            self.blocks[index][name] = join_pieces([self.blocks[index].get(name) or "", *pieces])
        blocks, calls = list(self.blocks.values()), []
        for block in blocks:
            arguments = block.pop("partial_json", block.get("input"))
            if isinstance(arguments, str):
                with suppress(ValueError):
                    block["input"] = json.loads(arguments)
            if block["type"] == "tool_use":
                calls.append(RawCall(block["name"], arguments, block.get("id")))
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        keep = any(b.get("signature") or b.get("data") or b["type"] not in PLAIN for b in blocks)
        keep = keep or any(
            last.type == "ai" for last in self.request.messages[-1:]
        )  # it had paused
        self.is_paused = self.stop_reason == "pause_turn"
        return Reply(
            text=text,
            calls=calls,
            reasoning="".join(block.get("thinking", "") for block in blocks),
            state=ProviderState(self.provider, blocks) if keep else None,
            usage=self.counted(),
            cut_off=is_cut_off(self.stop_reason, text),
            citations=[each for block in blocks for each in citations_in(block.get("citations"))],
        )


class Messages(Wire):
    path = "/v1/messages"
    decoder = MessagesDecoder

    def headers(self, key: str) -> dict[str, str]:
        headers = {"x-api-key": key, "anthropic-version": VERSION}
        if Quirk.BINDS_THINKING in self.quirks:
            headers["anthropic-beta"] = "thinking-binding-controls-2026-08-01"
        return headers

    def encode(self, model: str, request: Request, stream: bool) -> bytes:
        fields: Json = {"model": model, "max_tokens": MAX_TOKENS}
        if stream:
            fields["stream"] = True
        fields |= request.options
        # Parameters go by their Chat Completions names, so that they hold for every provider.
        choice = _choice(request.tool_choice, fields.pop("parallel_tool_calls", True))
        if request.tools and choice != {"type": "auto"}:
            fields["tool_choice"] = choice
        if fields.pop("stop", None):
            fields["stop_sequences"] = stop_strings(request.options)
        if effort := fields.pop("reasoning_effort", None):
            fields["output_config"] = {**fields.get("output_config", {}), "effort": effort}
        if Quirk.BINDS_THINKING in self.quirks:
            binding = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
            fields["thinking"] = fields.get("thinking", {"type": "adaptive"}) | binding
        system = list(takewhile(lambda message: message.type == "system", request.messages))
        rest = request.messages[len(system) :]
        if not rest:  # there has to be a message
            system, rest = [], system
        tools, said = self.tools(request, fields, self.tool), self.cached(rest, self.blocks)
        instructions = list(filter(None, self.cached(system, self.blocks)))
        # Only what ends at a mark can be read back, and other questions share just these two.
        if mark := cache_mark(fields, request):
            for blocks in filter(None, (tools if request.tools else [], instructions)):
                blocks[-1] = _marked(blocks[-1], mark)
            if (at := _before_many_calls(rest)) is not None and said[at]:
                said[at] = _marked(said[at], mark)
        return json_object(fields, tools=tools, system=instructions, messages=_turns(rest, said))

    def tool(self, tool: ToolSpec) -> Iterator[Json]:
        name, schema = legal_name(tool.name), self.parameters_of(tool)
        yield {"name": name, "description": tool.description, "input_schema": schema}

    def blocks(self, message: Message) -> Iterator[Json]:
        if isinstance(message, AIMessage):
            blocks = self.assistant(message)
        elif isinstance(message, ToolMessage):
            result: Json = {"type": "tool_result", "tool_use_id": _legal_id(message.tool_call_id)}
            content = _blocks(message) if message.files else message.content
            if content:
                result |= {"content": content, "is_error": message.status == "error"}
            blocks = [result]
        elif isinstance(message, HumanMessage):
            blocks = _blocks(message)
        else:
            blocks = [{"type": "text", "text": message.content}]
        # Blank text is refused.
        return (block for block in blocks if block["type"] != "text" or block["text"].strip())

    def assistant(self, message: AIMessage) -> list[Json]:
        received: list[Json] = self.state_of(message) or []
        ids = {block.get("id") for block in received if block["type"] == "tool_use"}
        has_searched = any(block["type"] not in PLAIN for block in received)
        if not (message.content.strip() or message.all_calls or has_searched):
            return []  # thinking cannot stand alone
        if received and ids == {call["id"] for call in message.all_calls}:
            return received
        calls = [
            {
                "type": "tool_use",
                "id": _legal_id(call["id"]),
                "name": legal_name(call["name"]),
                "input": call["args"],
            }
            for call in message.all_calls
        ]
        signed = [block for block in received if block["type"] in SIGNED]
        return [*signed, {"type": "text", "text": message.content}, *calls]


def _marked(blocks: bytes, mark: Json) -> bytes:
    return b'%s,"cache_control":%s}' % (blocks[:-1], json_bytes(mark))


def _before_many_calls(messages: Sequence[Message]) -> int | None:
    """Find the end of the last request, if so much has been added that it would not be found."""
    for at in range(len(messages) - 1, 0, -1):
        if isinstance(reply := messages[at], AIMessage):
            is_long = len(reply.all_calls) > MANY_CALLS and messages[at - 1].type != "ai"
            return at - 1 if is_long else None
    return None


def _turns(messages: Sequence[Message], blocks: list[bytes]) -> list[bytes]:
    """Neighbours on one side make one turn, since all results of a turn must come together."""
    spoken = (
        (b"assistant" if message.type == "ai" else b"user", encoded)
        for message, encoded in zip(messages, blocks, strict=True)
        if encoded
    )
    return [
        b'{"role":"%s","content":[%s]}' % (role, b",".join(encoded for _, encoded in turn))
        for role, turn in groupby(spoken, key=lambda pair: pair[0])
    ]


def _choice(choice: str, parallel: bool) -> Json:
    kind = {"auto": "auto", "none": "none", "required": "any"}.get(choice)
    encoded: Json = {"type": kind} if kind else {"type": "tool", "name": legal_name(choice)}
    if not parallel and choice != "none":
        encoded["disable_parallel_tool_use"] = True
    return encoded


def _legal_id(call_id: str) -> str:
    """Other providers' ids, such as `functions.add:0`, would be refused."""
    legal = re.sub(r"[^A-Za-z0-9_-]", "_", call_id)
    return legal if legal == call_id else f"{legal}_{crc32(call_id.encode(errors='replace')):x}"


def _blocks(message: HumanMessage | ToolMessage) -> list[Json]:
    return list(map(_block, content_parts(message)))


def _block(part: Json) -> Json:
    match part:
        case {"image_url": {"url": str(url)}}:
            return {"type": "image", "source": _source(url)}
        case {"file": {"file_data": str(url)}}:
            return {"type": "document", "source": _source(url)}
    return part


def _source(url: str) -> Json:
    if inline := re.match(r"data:([^;]+);base64,", url):
        return {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
    return {"type": "url", "url": url}
