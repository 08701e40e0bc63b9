"""The planner of `Agent`: messages in, and the reply's calls or its answer out."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from gofer.core.calls import Call
from gofer.core.errors import UsageError
from gofer.core.events import Finished, Planned
from gofer.core.messages import AIMessage, Message, SystemMessage, as_messages
from gofer.core.text import as_text, json_bytes
from gofer.drivers.jobs import Flow
from gofer.models.model import Model
from gofer.parsing.coerce import fit
from gofer.parsing.lenient_json import find_json
from gofer.runtime.ask import ask_for_move
from gofer.runtime.config import ActiveAgent
from gofer.runtime.model_step import send_back
from gofer.tools.schema import without_titles

MOST_ERRORS = 10


class OutputType:
    """The type of an answer. Its schema goes in the prompt, so that any model can follow it."""

    def __init__(self, output_type: Any) -> None:
        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(output_type)
            self.schema = without_titles(self.adapter.json_schema())
        except PydanticUserError as error:
            raise UsageError(
                f"{output_type!r} cannot be an output_type. Use a pydantic model, a dataclass or "
                f"JSON's types. ({str(error).splitlines()[0]})"
            ) from error
        self.instructions = (
            f"Give your final answer as JSON alone, following this schema: {as_text(self.schema)}"
        )

    def read(self, text: str) -> Any:
        try:
            value = find_json(text)
            with suppress(ValidationError):
                return self.adapter.validate_json(json_bytes(value))
            return self.adapter.validate_json(json_bytes(fit(value, self.schema, self.schema)))
        except ValueError:
            with suppress(ValidationError):  # a label or a date often comes without its quotes
                return self.adapter.validate_json(json_bytes(text.strip()))
            raise


@dataclass(frozen=True)
class ToolCalling:
    model: Model | None
    """None until a function has chosen it for a run."""
    instructions: str = ""
    output_type: OutputType | None = None

    @property
    def answers_verbatim(self) -> bool:
        return self.output_type is None

    def plan(self, ctx: ActiveAgent) -> Flow[Planned | Finished]:
        assert self.model
        request = self.model.bound._replace(
            messages=[*self._opening(ctx), *ctx.run.window.messages],
            tools=ctx.config.specs,
            tool_choice="auto",
            output_schema=self.output_type.schema if self.output_type else None,
        )
        reply = yield from ask_for_move(ctx, self.model, request)
        if calls := calls_of(reply):
            return Planned(calls, [reply])
        if advice := why_no_answer(reply):
            return send_back(reply.content, advice)
        if self.output_type is None:
            return Finished(reply.content, reply.content)
        try:
            return Finished(self.output_type.read(reply.content), reply.content)
        except ValueError as error:
            # A sub-agent at its limit has no other try, and its parent can read any text.
            if ctx.run.started.scope and ctx.run.must_answer and not ctx.hooks.on_answer:
                return Finished(reply.content, reply.content)
            advice = f"Your answer is not valid ({problems(error)})."
            return send_back(reply.content, f"{advice} {self.output_type.instructions}")

    def _opening(self, ctx: ActiveAgent) -> list[Message]:
        """The instructions, the earlier turns and the question."""
        run, started = ctx.run, ctx.run.started
        system = [self.instructions or run.instructions, ctx.config.tool_instructions]
        if self.output_type:
            system.append(self.output_type.instructions)
        if (history := run.earlier_messages()) is None:
            history = as_messages(started.inputs.get("chat_history", ()))
        # A served chat may bring a system message too, and many templates allow only one.
        if history and isinstance(history[0], SystemMessage):
            system.append(history[0].content)
            del history[0]
        if run.remembered:  # last, so that all users share the rest in the provider's cache
            system.append(run.remembered.text)
        text = "\n\n".join(filter(None, system))
        return [*([SystemMessage(text)] if text else []), *history, started.message]


def calls_of(reply: AIMessage) -> list[Call]:
    errors = {call["id"]: call["error"] for call in reply.invalid_tool_calls}
    return [Call(c["name"], c["args"], c["id"], errors.get(c["id"])) for c in reply.all_calls]


def why_no_answer(reply: AIMessage) -> str:
    """Say what is wrong with a reply that has no calls, if anything."""
    if reply.cut_off:
        return "Your reply was cut off. Give a shorter one."
    return (
        "" if reply.content.strip() else "Your reply was empty. Call a tool, or give your answer."
    )


def problems(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'the answer'}: {problem['msg']}"
        for problem in error.errors()[:MOST_ERRORS]
    )
