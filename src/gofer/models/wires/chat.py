"""Chat Completions, as OpenAI defined it and as other servers really speak it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import groupby, pairwise
from typing import Any

from gofer.core.errors import TransientError
from gofer.core.events import Token
from gofer.core.messages import (
    AIMessage,
    Message,
    ProviderState,
    RawCall,
    SystemMessage,
    ToolMessage,
)
from gofer.core.requests import Request, ToolSpec
from gofer.core.text import as_text, join_pieces, json_bytes
from gofer.core.usage import Usage
from gofer.models.files import content_parts, files_in, with_files_from_user
from gofer.models.model import Reply
from gofer.models.presets import Quirk
from gofer.models.provider_errors import ProviderError
from gofer.models.text_protocol import merged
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
)

NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
GO_ON = AIMessage("OK.")
_NOTHING: tuple[object, ...] = (None, "", "{}", {})
LONGEST_DESCRIPTION = 1_024
_THOUGHTS = ("thinking", "reasoning")


@dataclass
class _Call:
    id: str | None = None
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    decoded: Any = None
    """Arguments that came as something other than text."""
    extra: Json | None = None

    def add(self, part: Json) -> None:
        function = part.get("function") or {}
        self.id = self.id or part.get("id")
        self.extra = self.extra or part.get("extra_content")
        name = function.get("name") or ""
        self.name = name if name.startswith(self.name) else self.name + name
        if not isinstance(arguments := function.get("arguments"), str | None):
            self.decoded = arguments
        elif arguments:
            self.pieces.append(arguments)

    def arguments(self) -> Any:
        """The pieces joined, unless that is not JSON and the last piece repeats all before it."""
        if not self.pieces:
            return "" if self.decoded is None else self.decoded
        *earlier, last = self.pieces
        text = join_pieces(self.pieces)
        if not earlier:
            return text
        growing = all(after.startswith(before) for before, after in pairwise(self.pieces))
        if not (growing or last == "".join(earlier)):
            return text
        return text if _is_whole(text) else last


class ChatDecoder(Decoder):
    def __init__(self, provider: str, request: Request) -> None:
        super().__init__(provider, request)
        self.text: list[str] = []
        self.reasoning: dict[str, list[str]] = {}  # by the field that it came in
        self.thoughts: list[str] = []  # reasoning that came as parts of the content
        self.sources: list[Json] = []
        self.annotations: list[Json] = []
        self.details: list[Json] = []  # OpenRouter's blocks of signed or encrypted reasoning
        self.calls: list[_Call] = []
        self.by_index: dict[object, _Call] = {}
        self.by_id: dict[object, _Call] = {}
        self.finish: str | None = None
        self.usage: Json | None = None
        self.has_choice = False

    def whole(self, body: Json) -> None:
        message = self.choice(body).get("message") or {}
        list(self.words(message))
        self.details = message.get("reasoning_details") or []
        for part in _call_parts(message):
            self.calls.append(_Call())
            self.calls[-1].add(part)

    def event(self, event: Json) -> Iterator[Token]:
        delta = self.choice(event).get("delta") or {}
        yield from self.words(delta)
        for piece in delta.get("reasoning_details") or ():
            self.add_detail(piece)
        for part in _call_parts(delta):
            call = self.by_index[part.get("index")] = self.call_for(part)
            call.add(part)
            self.by_id[call.id] = call

    def choice(self, body: Json) -> Json:
        self.usage, self.model = body.get("usage") or self.usage, body.get("model") or self.model
        is_error = not body.get("choices") and body.keys() & {"message", "msg"}
        if is_error or body.get("error") or count(body, "base_resp", "status_code"):  # MiniMax
            raise ProviderError(body)
        listed = body.get("search_results") or body.get("citations") or body.get("web_search")
        self.sources = citations_in(listed) or self.sources  # each chunk may repeat them all
        for choice in body.get("choices") or ():
            if choice.get("error"):
                raise ProviderError(choice)
            if not choice.get("index"):
                self.has_choice = True
                self.usage = choice.get("usage") or self.usage  # where Kimi's streams have it
                if choice.get("finish_reason") not in (None, "", "null"):
                    self.finish, self.finished = choice["finish_reason"], True
                return dict(choice)
        return {}

    def words(self, message: Json) -> Iterator[Token]:
        for name in ("reasoning_content", "reasoning"):
            if isinstance(thought := message.get(name), str):
                self.reasoning.setdefault(name, []).append(thought)
                if thought:
                    yield Token(thought, reasoning=True)
                    break
        if annotations := message.get("annotations"):
            self.annotations += citations_in(annotations)
        content = message.get("content") or message.get("refusal") or ""
        if isinstance(content, list) and (thought := "".join(map(_thought_in, content))):
            self.thoughts.append(thought)
            yield Token(thought, reasoning=True)
        if text := _text_of(content):
            self.text.append(text)
            yield Token(text)

    def add_detail(self, piece: Json) -> None:
        """A block's text comes in pieces and its signature last. It is valid only when whole."""
        last = self.details[-1] if self.details else {}
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
        is_same = all(piece.get(key) == last.get(key) for key in ("type", "index"))
        if name and is_same and not (last.get("signature") and piece.get(name)):
            words = (last.get(name) or "") + (piece.get(name) or "")
            last |= {key: value for key, value in piece.items() if value} | {name: words}
        else:
            self.details.append(piece)

    def call_for(self, part: Json) -> _Call:
        """The call that a delta belongs to. Its index, id and name may each be missing or stale."""
        index, id_, function = part.get("index"), part.get("id"), part.get("function") or {}
        call = self.by_index.get(index)
        if id_ and (index is None or call):
            call = self.by_id.get(id_, call)
        if call is None and not (id_ or function.get("name")) and self.calls:
            call = self.calls[-1]
        if call is None or self.starts_anew(call, id_, function):
            self.calls.append(call := _Call())
        return call

    def starts_anew(self, call: _Call, id_: str | None, function: Json) -> bool:
        name, arguments = function.get("name"), function.get("arguments")
        if not (name and call.name):
            return False
        if id_ and call.id and id_ != call.id:  # a gateway may give each piece an id of its own
            opens = not isinstance(arguments, str) or arguments.lstrip()[:1] in ("", "{")
            return opens or name != call.name or not call.pieces or _is_whole(call.pieces[0])
        if name != call.name:  # a name can come in pieces too, but only ahead of the arguments
            is_tool = any(legal_name(tool.name) == call.name for tool in self.request.tools)
            return is_tool or bool(call.pieces)
        # The name is being repeated, unless these are two whole calls, as Gemini sends them.
        before = call.pieces[0] if len(call.pieces) == 1 else call.decoded
        return arguments != before and all(map(_is_whole, (before, arguments)))

    def counted(self) -> Usage | None:
        usage = self.usage
        sent, written = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
        if not (sent or written):
            return None
        return Usage(
            input_tokens=sent,
            # xAI and Gemini count reasoning in the total alone.
            output_tokens=max(written, count(usage, "total_tokens") - sent),
            cached_tokens=count(usage, "prompt_tokens_details", "cached_tokens")
            or count(usage, "prompt_cache_hit_tokens")  # DeepSeek
            or count(usage, "cached_tokens"),  # Kimi
            cache_write_tokens=count(usage, "prompt_tokens_details", "cache_write_tokens"),
            reasoning_tokens=count(usage, "completion_tokens_details", "reasoning_tokens"),
            cost=self.charged(usage),
        )

    def reply(self) -> Reply:
        if not self.has_choice:
            raise TransientError("The reply was empty: it had no choices.")
        text = join_pieces(self.text)
        # Some gateways put a call with nothing in it beside every answer.
        self.calls = [call for call in self.calls if call.name or call.arguments() not in _NOTHING]
        cut_off = is_cut_off(self.finish, text)
        reasoning = {name: join_pieces(pieces) for name, pieces in self.reasoning.items()}
        fields = reasoning | ({"reasoning_details": self.details} if self.details else {})
        state: Json = {"fields": fields} if fields else {}
        if text.startswith("<think>"):
            state["think_tags"] = True
        if any(call.extra for call in self.calls):
            state["extras"] = [call.extra for call in self.calls]
        return Reply(
            text=text,
            calls=[RawCall(call.name, call.arguments(), call.id) for call in self.calls],
            reasoning="".join(reasoning.values()) or join_pieces(self.thoughts),
            state=ProviderState(self.provider, state) if state else None,
            usage=self.counted(),
            cut_off=cut_off,
            citations=self.annotations or self.sources,
        )


def _is_whole(arguments: Any) -> bool:
    with suppress(ValueError):
        value = json.loads(arguments) if isinstance(arguments, str) else arguments
        return isinstance(value, dict) and bool(value)
    return False


def _call_parts(message: Json) -> list[Json]:
    if old_style := message.get("function_call"):
        return message.get("tool_calls") or [{"function": old_style}]
    return message.get("tool_calls") or []


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(map(_text_of, content))
    if isinstance(content, dict):
        return "" if content.get("type") in _THOUGHTS else _text_of(content.get("text") or "")
    return str(content)


def _thought_in(part: Any) -> str:
    if not (isinstance(part, dict) and part.get("type") in _THOUGHTS):
        return ""
    return _text_of(part.get(part["type"]) or part.get("summary") or part.get("text") or "")


class ChatCompletions(Wire):
    path = "/chat/completions"
    decoder = ChatDecoder

    def encode(self, model: str, request: Request, stream: bool) -> bytes:
        fields: Json = {"model": model}
        tools, choice = request.tools, request.tool_choice
        if tools and choice != "auto":
            named = {"type": "function", "function": {"name": legal_name(choice)}}
            fields["tool_choice"] = choice if choice in ("none", "required") else named
        # Many servers enforce a schema with a grammar, which would rule out calls.
        if not tools and (schema := self.schema_of(request)):
            answer = {"name": "answer", "schema": schema}
            fields["response_format"] = {"type": "json_schema", "json_schema": answer}
        if stream:
            fields["stream"] = True
            if Quirk.NO_STREAM_OPTIONS not in self.quirks:
                fields["stream_options"] = {"include_usage": True}
        fields |= request.options
        if "max_tokens" in fields and Quirk.COMPLETION_TOKENS in self.quirks:
            fields["max_completion_tokens"] = fields.pop("max_tokens")
        if Quirk.NO_STOP in self.quirks:
            fields.pop("stop", None)
        if not tools:
            fields.pop("parallel_tool_calls", None)
        messages = request.messages
        if files_in(messages):
            messages = with_files_from_user(messages)
        if Quirk.ONE_SYSTEM_MESSAGE in self.quirks:
            messages = _system_first(messages)
        if Quirk.ALTERNATING_ROLES in self.quirks:
            messages = _alternating(messages)
        encoded = self.cached(messages, self.message)
        if Quirk.MARKS_CACHE in self.quirks and "claude" in model.lower():
            mark = cache_mark(fields, request)
            if mark and messages and messages[0].type == "system" and messages[0].content:
                part = {"type": "text", "text": messages[0].content, "cache_control": mark}
                encoded[0] = json_bytes({"role": "system", "content": [part]})
        return json_object(fields, tools=self.tools(request, fields, self.tool), messages=encoded)

    def call_id(self, given: str) -> str:
        if Quirk.SHORT_IDS not in self.quirks or re.fullmatch(r"[A-Za-z0-9]{9}", given):
            return given
        return sha256(given.encode(errors="replace")).hexdigest()[:9]

    def tool(self, tool: ToolSpec) -> Iterator[Json]:
        text, schema = tool.description, self.parameters_of(tool)
        if Quirk.SHORT_DESCRIPTIONS in self.quirks and (rest := text[LONGEST_DESCRIPTION:]):
            text, schema = text[:LONGEST_DESCRIPTION], schema | {"description": rest}
        function = {"name": legal_name(tool.name), "description": text, "parameters": schema}
        yield {"type": "function", "function": function}

    def message(self, message: Message) -> Iterator[Json]:
        if isinstance(message, AIMessage):
            yield self.assistant(message)
        elif isinstance(message, ToolMessage):
            call_id = self.call_id(message.tool_call_id)
            yield {"role": "tool", "tool_call_id": call_id, "content": message.content}
        else:
            name = {"name": message.name} if message.name else {}
            if isinstance(message, SystemMessage):
                yield {"role": "system", "content": message.content, **name}
            else:
                content = content_parts(message) if message.files else message.content
                yield {"role": "user", "content": content, **name}

    def assistant(self, message: AIMessage) -> Json:
        state = self.state_of(message) or {}
        content = message.content
        if state.get("think_tags") and Quirk.WANTS_THINK_TAGS in self.quirks:
            content = f"<think>\n{message.reasoning}\n</think>\n\n{content}"
        encoded: Json = {"role": "assistant", "content": content}
        if Quirk.WANTS_REASONING in self.quirks:
            encoded["reasoning_content"] = ""
        encoded |= state.get("fields", {})
        calls: list[Json] = [
            {
                "id": self.call_id(call["id"]),
                "type": "function",
                "function": {"name": legal_name(call["name"]), "arguments": as_text(call["args"])},
            }
            for call in message.all_calls
        ]
        if not calls:
            return encoded
        if Quirk.WANTS_CALL_REASONING in self.quirks:
            encoded["reasoning_content"] = encoded.get("reasoning_content") or " "
        if Quirk.WANTS_SIGNATURE in self.quirks:
            calls[0]["extra_content"] = NO_SIGNATURE
        for call, extra in zip(calls, state.get("extras", ()), strict=False):
            if extra:
                call["extra_content"] = extra
        return encoded | {"content": content or None, "tool_calls": calls}


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """Join a user's messages, and put a word from the model between one and a result before it."""
    arranged: list[Message] = []
    for kind, group in groupby(messages, lambda message: message.type):
        if kind == "human" and arranged and arranged[-1].type == "tool":
            arranged.append(GO_ON)
        neighbours = list(group)
        arranged += merged(neighbours) if kind == "human" else neighbours
    return arranged


def _system_first(messages: Sequence[Message]) -> list[Message]:
    system = "\n\n".join(m.content for m in messages if isinstance(m, SystemMessage))
    rest: list[Message] = [m for m in messages if not isinstance(m, SystemMessage)]
    return [SystemMessage(system), *rest] if system else rest
