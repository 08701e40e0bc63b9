"""OpenAI's Responses. Nothing is stored there, so each request carries the whole history."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress

from gofer.core.errors import TransientError
from gofer.core.events import Token
from gofer.core.messages import (
    AIMessage,
    HumanMessage,
    Message,
    ProviderState,
    RawCall,
    ToolCall,
    ToolMessage,
)
from gofer.core.requests import Request, ToolSpec
from gofer.core.text import as_text
from gofer.core.usage import Usage
from gofer.models.files import content_parts
from gofer.models.model import Reply
from gofer.models.provider_errors import ProviderError
from gofer.models.wires.tool_specs import legal_name
from gofer.models.wires.wire import (
    Decoder,
    Json,
    Wire,
    citations_in,
    count,
    is_cut_off,
    json_object,
)


class ResponsesDecoder(Decoder):
    def __init__(self, provider: str, request: Request) -> None:
        super().__init__(provider, request)
        self.response: Json = {}
        self.items: list[Json] = []
        self.is_remarking = False

    def whole(self, body: Json) -> None:
        self.response, self.model, self.closed = body, body.get("model"), True
        if body.get("error") or body.get("status") == "failed":
            raise ProviderError({"error": body.get("error") or "The response failed."})
        self.items = self.items or body.get("output") or []

    def event(self, event: Json) -> Iterator[Token]:
        match event.get("type", "error"):
            case "response.output_text.delta" | "response.refusal.delta":
                yield Token(str(event["delta"]), reasoning=self.is_remarking)
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                yield Token(str(event["delta"]), reasoning=True)
            case "response.output_item.added":
                self.is_remarking = _is_remark(event["item"])
            case "response.output_item.done":
                self.items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self.whole(event["response"])
            case "error":
                raise ProviderError(event)

    def counted(self) -> Usage | None:
        if not (usage := self.response.get("usage")):
            return None
        return Usage(
            input_tokens=count(usage, "input_tokens"),
            output_tokens=count(usage, "output_tokens"),
            cached_tokens=count(usage, "input_tokens_details", "cached_tokens"),
            cache_write_tokens=count(usage, "input_tokens_details", "cache_write_tokens"),
            reasoning_tokens=count(usage, "output_tokens_details", "reasoning_tokens"),
            cost=self.charged(usage),
        )

    def searches(self) -> int:
        actions = (i.get("action") or {} for i in self.items if i["type"] == "web_search_call")
        return sum(action.get("type", "search") == "search" for action in actions)

    def reply(self) -> Reply:
        if not self.closed:
            raise TransientError("The stream ended before the reply was complete.")
        # Commentary is never a part of the answer. Beside calls there is none, and it is the text.
        has_calls = any(item["type"] == "function_call" for item in self.items)
        remarks = [] if has_calls else list(filter(_is_remark, self.items))
        said = [item for item in self.items if item["type"] == "message" and item not in remarks]
        text = _words(said, "message")
        parts = (part for item in said for part in item.get("content") or ())
        reason = (self.response.get("incomplete_details") or {}).get("reason")
        cut_off = is_cut_off(reason or self.response.get("status"), text)
        # Reasoning is refused if it is not sealed, or if a cut has lost the item that follows it.
        sealed = [i.get("encrypted_content") for i in self.items if i["type"] == "reasoning"]
        keep = all(sealed) and not cut_off and (sealed or any(i.get("phase") for i in self.items))
        return Reply(
            text=text,
            calls=[
                RawCall(item["name"], item.get("arguments"), item.get("call_id"))
                for item in self.items
                if item["type"] == "function_call"
            ],
            reasoning=_words(self.items, "reasoning") + _words(remarks, "message"),
            state=ProviderState(self.provider, self.items) if keep else None,
            usage=self.counted(),
            cut_off=cut_off,
            citations=[each for part in parts for each in citations_in(part.get("annotations"))],
        )


def _is_remark(item: Json) -> bool:
    return item.get("phase") == "commentary"


def _words(items: list[Json], kind: str) -> str:
    return "".join(
        part.get("text") or part.get("refusal") or ""
        for item in items
        if item["type"] == kind
        for part in item.get("summary") or item.get("content") or ()
    )


class Responses(Wire):
    path = "/responses"
    decoder = ResponsesDecoder

    def encode(self, model: str, request: Request, stream: bool) -> bytes:
        fields: Json = {"model": model, "store": False}
        if request.tools and (choice := request.tool_choice) != "auto":
            named = {"type": "function", "name": legal_name(choice)}
            fields["tool_choice"] = choice if choice in ("none", "required") else named
        if schema := self.schema_of(request):
            answer = {"type": "json_schema", "name": "answer", "schema": schema, "strict": False}
            fields["text"] = {"format": answer}
        if stream:
            fields["stream"] = True
        fields |= request.options
        # Parameters go by their Chat Completions names, so that they hold for every provider.
        fields.pop("stop", None)
        if "max_tokens" in fields:
            fields["max_output_tokens"] = fields.pop("max_tokens")
        if effort := fields.pop("reasoning_effort", None):
            fields["reasoning"] = {**fields.get("reasoning", {}), "effort": effort}
        if wanted := dict(fields.pop("response_format", {})):
            fields["text"] = {"format": {**wanted.pop("json_schema", {}), **wanted}}
        return json_object(
            fields,
            tools=self.tools(request, fields, self.tool),
            input=self.cached(request.messages, self.items),
        )

    def tool(self, tool: ToolSpec) -> Iterator[Json]:
        yield {
            "type": "function",
            "name": legal_name(tool.name),
            "description": tool.description,
            "parameters": self.parameters_of(tool),
            "strict": False,  # strict schemas cannot have optional arguments
        }

    def items(self, message: Message) -> Iterator[Json]:
        if isinstance(message, AIMessage):
            yield from self.assistant(message)
        elif isinstance(message, ToolMessage):
            call_id = message.tool_call_id
            yield {"type": "function_call_output", "call_id": call_id, "output": _content(message)}
        elif isinstance(message, HumanMessage):
            yield {"role": "user", "content": _content(message)}
        else:
            yield {"role": "system", "content": message.content}

    def assistant(self, message: AIMessage) -> Iterator[Json]:
        received = self.state_of(message) or []
        calls = {call["id"]: call for call in message.all_calls}
        ids = [item.get("call_id") for item in received if item["type"] == "function_call"]
        if not (received and len(ids) == len(calls) and (calls or message.content)):
            text = {"type": "message", "role": "assistant", "content": message.content}
            received, ids = [text] if message.content else [], list(calls)
            received += [{"type": "function_call", "call_id": call_id} for call_id in ids]
        replacements = iter([call for call_id, call in calls.items() if call_id not in ids])
        for item in received:
            if item["type"] != "function_call":
                yield item
            else:  # an id that was missing or taken has been replaced
                call = calls.pop(item.get("call_id", ""), None)
                yield _as_read(item, call or next(replacements))


def _as_read(item: Json, call: ToolCall) -> Json:
    """A call goes back as it came, unless it had to be repaired."""
    item = item | {"name": legal_name(call["name"]), "call_id": call["id"]}
    with suppress(KeyError, TypeError, ValueError):
        if json.loads(item["arguments"]) == call["args"]:
            return item
    return item | {"arguments": as_text(call["args"])}


def _content(message: HumanMessage | ToolMessage) -> str | list[Json]:
    if isinstance(message.content, str) and not message.files:
        return message.content
    return list(map(_part, content_parts(message)))


def _part(part: Json) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part
