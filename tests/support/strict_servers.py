"""Stand-ins for the three wire formats, scripted as `ChatServer` is.

Each checks requests and its own replies against the official SDK's types, and refuses what the
provider's documentation says that it refuses.
"""

import collections.abc
import hashlib
import json
import re
import types
import typing
from functools import cache

from support.chat_server import LEGAL_NAME, ChatServer, Raw, require, slices, sse


def conforms(value, kind):
    """Whether JSON is of an SDK's request type, with no key missing and none unknown."""
    from typing_extensions import is_typeddict

    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, option) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return conforms(value, arguments[0])
    if is_typeddict(kind):
        fields = _fields(kind)
        required = {name for name in fields if typing.get_origin(fields[name]) is typing.Required}
        if not isinstance(value, dict) or not required <= value.keys() <= fields.keys():
            return False
        return all(conforms(item, fields[name]) for name, item in value.items())
    if origin in (dict, collections.abc.Mapping):
        return isinstance(value, dict)
    if origin:
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    return isinstance(value, int | float if kind is float else kind)


@cache
def _fields(kind):
    return typing.get_type_hints(kind, include_extras=True)


@cache
def _adapter(kind):
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _checked(kind, value):
    _adapter(kind).validate_python(value)
    return value


def _require_type(request, whole, streamed):
    require(conforms(request, streamed if request.get("stream") else whole), "wrong types")


class StrictChatServer(ChatServer):
    def check(self, request, headers):
        from openai.types.chat import completion_create_params as params

        super().check(request, headers)
        # Servers that send this field, which OpenAI's lacks, also take it back.
        plain = [{k: m[k] for k in m.keys() - {"reasoning_content"}} for m in request["messages"]]
        _require_type(
            request | {"messages": plain},
            params.CompletionCreateParamsNonStreaming,
            params.CompletionCreateParamsStreaming,
        )

    def render(self, message, request):
        from openai.types.chat import ChatCompletion, ChatCompletionChunk

        raw = super().render(message, request)
        if not request.get("stream"):
            return Raw(_checked(ChatCompletion, raw.body))
        events = [json.loads(line[6:]) for line in list(raw.body)[:-1]]
        return sse([*(_checked(ChatCompletionChunk, event) for event in events), "[DONE]"])


class ResponsesServer(ChatServer):
    path = "/v1/responses"

    def check(self, request, headers):
        from openai.types.responses import response_create_params as params

        _require_type(
            request, params.ResponseCreateParamsNonStreaming, params.ResponseCreateParamsStreaming
        )
        require(request.get("store") is False, "this request would have been stored")
        items = request["input"]
        calls = [item for item in items if item.get("type") == "function_call"]
        functions = [tool for tool in request.get("tools", ()) if tool["type"] == "function"]
        for named in [*functions, *calls]:
            require(LEGAL_NAME.fullmatch(named["name"]), "a name does not match the pattern")
        answered = [i["call_id"] for i in items if i.get("type") == "function_call_output"]
        require(sorted(answered) == sorted(c["call_id"] for c in calls), "No tool output found")
        for item, following in zip(items, [*items[1:], {}], strict=True):
            if item.get("type") == "reasoning":
                require(item.get("encrypted_content") == f"sealed {item['id']}", "Item not found")
                require(following.get("id"), "reasoning came without its required following item")

    def render(self, message, request):
        from openai.types.responses import Response, ResponseStreamEvent

        turn, items = len(self.requests), []
        if thought := message.get("reasoning_content"):
            item = {
                "type": "reasoning",
                "id": f"rs_{turn}",
                "encrypted_content": f"sealed rs_{turn}",
            }
            items.append(item | {"summary": [{"type": "summary_text", "text": thought}]})
        if message["content"]:
            part = {"type": "output_text", "text": message["content"], "annotations": []}
            item = {"type": "message", "id": f"msg_{turn}", "role": "assistant", "content": [part]}
            items.append(item | {"status": "completed", "phase": "final_answer"})
        for made in message.get("tool_calls", ()):
            ids = {"id": f"fc_{made['id']}", "call_id": made["id"]}
            items.append({"type": "function_call", **ids, **made["function"]})
        status = "incomplete" if message.get("finish_reason") == "length" else "completed"
        response = {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": "m",
            "tools": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "status": status,
            "output": items,
            "usage": {
                "input_tokens": 100,
                "output_tokens": 10,
                "total_tokens": 110,
                "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
                "output_tokens_details": {"reasoning_tokens": 4},
            },
        }
        if not request.get("stream"):
            return Raw(_checked(Response, response))
        events = []
        for index, item in enumerate(items):
            begun = item | {"encrypted_content": "sea"} if item["type"] == "reasoning" else item
            at = {"output_index": index}
            events.append({"type": "response.output_item.added", "item": begun, **at})
            delta = {"type": "response.output_text.delta", "item_id": item["id"], **at}
            for piece in slices(message["content"]) if item["type"] == "message" else ():
                events.append(delta | {"delta": piece, "content_index": 0, "logprobs": []})
            events.append({"type": "response.output_item.done", "item": item, **at})
        events.append({"type": f"response.{status}", "response": response})
        numbered = [event | {"sequence_number": n} for n, event in enumerate(events)]
        return sse([_checked(ResponseStreamEvent, event) for event in numbered])


class MessagesServer(ChatServer):
    path = "/v1/messages"

    def model(self, name="anthropic:m", **options):
        return super().model(name, **options)

    def check(self, request, headers):
        from anthropic.types import message_create_params as params
        from anthropic.types.beta import message_create_params as beta

        require(headers["x-api-key"] and headers["anthropic-version"], "a header is missing")
        kinds = beta if "thinking-binding" in headers.get("anthropic-beta", "") else params
        _require_type(
            request, kinds.MessageCreateParamsNonStreaming, kinds.MessageCreateParamsStreaming
        )
        messages, waiting = request["messages"], []
        require(messages[-1]["role"] == "user", "assistant prefill is not supported")
        for tool in request.get("tools", ()):
            require(LEGAL_NAME.fullmatch(tool["name"]), "a name does not match the pattern")
        for index, message in enumerate(messages):
            blocks = message["content"]
            require(blocks, "content must not be empty")
            results = [block.get("tool_use_id", "") for block in blocks[: len(waiting)]]
            require(sorted(results) == sorted(waiting), "tool_result blocks must come first")
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            require(all(re.fullmatch(r"[\w-]+", id_) for id_ in waiting), "an id is not legal")
            for block in blocks:
                require(block.get("text", "text").strip(), "text must not be blank")
                if block["type"] == "thinking" and "block_binding" not in request.get(
                    "thinking", ()
                ):
                    signature = _sign(request, messages[:index], block["thinking"])
                    require(block["signature"] == signature, "bound to a different conversation")

    def render(self, message, request):
        from anthropic.types import Message, RawMessageStreamEvent

        blocks = []  # each whole, as it starts, and as deltas
        if thought := message.get("reasoning_content"):
            signature = _sign(request, request["messages"], thought)
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in slices(thought)]
            deltas.append({"type": "signature_delta", "signature": signature})
            block = {"type": "thinking", "thinking": thought, "signature": signature}
            blocks.append((block, block | {"thinking": "", "signature": ""}, deltas))
            redacted = {"type": "redacted_thinking", "data": "sealed"}
            blocks.append((redacted, redacted, []))
        if text := message["content"]:
            deltas = [{"type": "text_delta", "text": piece} for piece in slices(text)]
            blocks.append(({"type": "text", "text": text}, {"type": "text", "text": ""}, deltas))
        for made in message.get("tool_calls", ()):
            name, arguments = made["function"]["name"], made["function"]["arguments"]
            start = {"type": "tool_use", "id": made["id"], "name": name, "input": {}}
            pieces = ["", *slices(arguments)] if arguments != "{}" else [""]
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            blocks.append((start | {"input": json.loads(arguments)}, start, deltas))
        reasons = {"length": "max_tokens", None: "end_turn"}
        stop = {"stop_reason": reasons.get(reason := message.get("finish_reason"), reason)}
        sent = {
            "input_tokens": 10,
            "cache_read_input_tokens": 60,
            "cache_creation_input_tokens": 30,
        }
        written = {"output_tokens": 10, "output_tokens_details": {"thinking_tokens": 4}}
        reply = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
        if not request.get("stream"):
            content = {"content": [block for block, _, _ in blocks], "usage": sent | written}
            return Raw(_checked(Message, reply | stop | content))
        events = [
            {"type": "message_start", "message": reply | {"usage": sent | {"output_tokens": 1}}}
        ]
        for index, (_, start, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        events.append({"type": "message_delta", "delta": stop, "usage": written})
        events.append({"type": "message_stop"})
        return sse([{"type": "ping"}, *(_checked(RawMessageStreamEvent, e) for e in events)])


def _sign(request, before, thought):
    bound = [request.get("system"), request.get("tools"), before, thought]
    return hashlib.sha256(json.dumps(unmarked(bound)).encode()).hexdigest()


def unmarked(value):
    """A mark for the cache is no part of what is cached or signed."""
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key != "cache_control"}
    return list(map(unmarked, value)) if isinstance(value, list) else value


SERVERS = {"chat": StrictChatServer, "responses": ResponsesServer, "messages": MessagesServer}
