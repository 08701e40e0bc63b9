"""One request to the engine: in the model's own template, or else as a guided turn."""

from collections.abc import Iterator
from dataclasses import replace

from gofer.core.errors import ContextOverflow
from gofer.core.events import Token
from gofer.core.messages import ToolMessage
from gofer.core.requests import Request
from gofer.models.local.engine import Engine
from gofer.models.local.turn import take_turn
from gofer.models.model import Reply
from gofer.models.presets import Quirk
from gofer.models.wires.chat import ChatCompletions
from gofer.models.wires.tool_specs import real_name

# It does best with its likeliest words, but then it may repeat itself and never stop. A repeat is
# punished only once it fills over half of the window, which a loop does and a quotation cannot.
_SMALL_MODEL = {
    "temperature": 0,
    "max_tokens": 1024,
    "dry_multiplier": 0.8,
    "dry_allowed_length": 72,
    "dry_penalty_last_n": 128,
}
_CHAT = ChatCompletions("local", Quirk(0))


def answer(engine: Engine, request: Request, thinking: bool) -> Iterator[Token | Reply]:
    has_tools = request.tools or any(isinstance(m, ToolMessage) for m in request.messages)
    is_native = engine.has_tool_template and not request.react
    if not is_native and (request.react or has_tools or request.output_schema):
        options = {**_SMALL_MODEL, **request.options}
        yield from take_turn(engine, replace(request, options=options))
        return
    defaults = {"max_tokens": 4096} if is_native or thinking else _SMALL_MODEL
    template = {"chat_template_kwargs": {"enable_thinking": thinking}}
    options = {**defaults, **template, **request.options}
    yield from _chat(engine, replace(request, options=options))


def _chat(engine: Engine, request: Request) -> Iterator[Token | Reply]:
    """Use the model's own template. llama.cpp holds any calls to the format that it describes."""
    if (choice := request.tool_choice) not in ("auto", "none", "required"):
        named = tuple(tool for tool in request.tools if tool.name == choice)
        request = replace(request, tools=named, tool_choice="required")  # it takes no name
    options = dict(request.options)
    if request.output_schema and (choice == "none" or not request.tools):
        options["json_schema"] = request.output_schema
    body = _CHAT.encode("local", replace(request, output_schema=None, options=options), stream=True)
    decoder = _CHAT.decoder(_CHAT.provider, request)
    for event in engine.stream("/v1/chat/completions", body, request.deadline):
        yield from decoder.event(event)
    reply = decoder.reply()
    if reply.cut_off and reply.usage and reply.usage.total_tokens >= engine.context_window:
        raise ContextOverflow("The model's context window filled up while it wrote.")
    for call in reply.calls:
        call.name = real_name(call.name, request.tools)
    yield reply
