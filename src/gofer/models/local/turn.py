"""One turn of a small model: a one-line thought, and then some calls or the answer."""

from collections.abc import Iterator
from dataclasses import replace

from gofer.core.calls import HAND_BACK, HANDED_OFF
from gofer.core.events import Token
from gofer.core.messages import AIMessage, HumanMessage, Message, RawCall, ToolMessage
from gofer.core.requests import Request
from gofer.models.local import react, rules
from gofer.models.local.engine import Engine
from gofer.models.local.notation import Call
from gofer.models.local.transcript import Transcript
from gofer.models.local.writer import Writer
from gofer.models.model import Reply

MAX_DRAFTS = 3


def take_turn(engine: Engine, request: Request) -> Iterator[Token | Reply]:
    request = without_transfers(request)
    transcript = react.read_prompt(request) if request.react else Transcript.of(request.messages)
    writer = Writer(engine, request, transcript)
    thought, calls = decide(writer, request, transcript)
    if calls and request.react:
        yield Reply(react.write_action(thought, calls[0]), usage=writer.usage)
    elif calls or writer.cut_off:
        raw = [RawCall(*call) for call in calls]
        yield Reply(calls=raw, reasoning=thought, usage=writer.usage, cut_off=not calls)
    else:
        text = ""
        for piece in writer.answer(f"{thought} {rules.answer_language(transcript)}".strip()):
            if piece := piece if text else piece.lstrip():
                piece = react.ANSWER + piece if request.react and not text else piece
                text += piece
                yield Token(piece)
        yield Reply(text, reasoning=thought, usage=writer.usage, cut_off=writer.cut_off)


def without_transfers(request: Request) -> Request:
    """A small model that reads of a hand-off to itself reports that the job is done.

    One that does not read of it hands straight back, so it cannot until the user has spoken again.
    """
    kept: list[Message] = []
    was_handed = False
    for before, message in zip([None, *request.messages], request.messages, strict=False):
        calls = before.all_calls if isinstance(before, AIMessage) else []
        is_transfer = len(calls) == 1 and calls[0]["name"].startswith("transfer_to_")
        if is_transfer and isinstance(message, ToolMessage) and HANDED_OFF in message.content:
            kept.pop()
            was_handed = True
        else:
            kept.append(message)
            was_handed &= not isinstance(message, HumanMessage)
    tools = [t for t in request.tools if not (was_handed and t.description.startswith(HAND_BACK))]
    return replace(request, messages=kept, tools=tuple(tools))


def decide(writer: Writer, request: Request, transcript: Transcript) -> tuple[str, list[Call]]:
    """Return a thought and its calls. With no calls, the answer comes next."""
    choice = request.tool_choice
    tools = {t.name: t for t in request.tools if choice in ("auto", "required", t.name)}
    if not tools:
        return "I answer now.", []
    if choice != "auto":
        thought = writer.thought()
        return thought, writer.calls(thought, list(tools.values()), required=True)
    objection = ""
    for _ in range(MAX_DRAFTS):
        thought = writer.thought(objection)
        if rules.declined(thought, transcript):
            return thought, []
        if not (calls := writer.calls(thought, list(tools.values()))):
            return thought, []
        tool = tools[calls[0].name]
        unique = [call for at, call in enumerate(calls) if call not in calls[:at]]
        new = [call for call in unique if not rules.repeated_call(call, transcript)]
        sound = [call for call in new if not rules.unseen_identifier(call, tool, transcript)]
        if not new:
            objection = rules.repeated_call(calls[0], transcript)
        elif not sound:
            objection = rules.unseen_identifier(new[0], tool, transcript)
            del tools[tool.name]  # so the next draft has to get it from another tool
            if not tools:
                break
        elif objection or not (objection := rules.unplanned_sum(sound[0], transcript)):
            return thought, sound
    return f"{objection} I say what I know, and what I could not find out.", []
