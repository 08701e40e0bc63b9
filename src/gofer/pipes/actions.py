"""Classic's actions and steps, and their translation to and from a run's own records."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from gofer.core.call_state import CallState
from gofer.core.calls import UNREADABLE, Call
from gofer.core.events import Planned
from gofer.core.frozen import thaw
from gofer.core.messages import AIMessage, HumanMessage, Message, ToolMessage
from gofer.core.text import as_text, to_jsonable

EXCEPTION = "_Exception"
"""Classic's name for the tool of a step whose reply could not be read."""
_NONE: frozenset[str] = frozenset()


@dataclass(frozen=True)
class AgentAction:
    """A call to make. One from a tool-calling model also has the message that asked for it."""

    tool: str
    tool_input: str | dict[str, Any]
    log: str
    message_log: Sequence[AIMessage] = field(default=(), repr=False)
    tool_call_id: str | None = None
    error: str | None = field(default=None, repr=False)
    """Why the call must not run. The model gets this in place of a result."""
    type: Literal["AgentAction"] = field(default="AgentAction", repr=False)

    @cached_property
    def messages(self) -> list[AIMessage]:
        return list(self.message_log) or ([AIMessage(self.log)] if self.log.strip() else [])

    @cached_property
    def siblings(self) -> frozenset[str]:
        """The ids of the other calls that the same message asked for."""
        ids = (call["id"] for message in self.message_log for call in message.all_calls)
        return (frozenset(ids) - {self.tool_call_id}) or _NONE

    def model_dump(self) -> Mapping[str, Any]:
        """The action as JSON's types, under the names by which pydantic gives classic's."""
        return {
            "tool": self.tool,
            "tool_input": self.tool_input,
            "log": self.log,
            "type": self.type,
        }

    dict = model_dump


@dataclass(frozen=True)
class AgentFinish:
    return_values: dict[str, Any]
    log: str
    type: Literal["AgentFinish"] = field(default="AgentFinish", repr=False)


@dataclass(frozen=True)
class Generation:
    text: str
    message: AIMessage


@dataclass(frozen=True)
class LLMResult:
    """A reply, as a callback handler gets it."""

    generations: list[list[Generation]]
    llm_output: dict[str, Any]


class _Pair(NamedTuple):
    action: AgentAction
    observation: Any


class AgentStep(_Pair):
    """An `(action, observation)` tuple that remembers its own message."""

    failed = False
    artifact: Any = None

    @cached_property
    def message(self) -> Message:
        """The observation as the model is sent it."""
        text, call_id = as_text(self.observation), self.action.tool_call_id
        if call_id is None:
            return HumanMessage(text)
        status: Literal["error", "success"] = "error" if self.failed else "success"
        return ToolMessage(text, call_id, name=self.action.tool, status=status)


def planned_from(actions: Sequence[AgentAction]) -> Planned:
    calls = [
        Call(a.tool, to_jsonable(a.tool_input), a.tool_call_id, a.error, a.log) for a in actions
    ]
    messages: list[AIMessage] = []
    for action in actions:  # the calls of one reply each carry it
        messages += [message for message in action.message_log if message not in messages]
    return Planned(calls, messages)


def action_of(call: Call, asked_by: Sequence[AIMessage]) -> AgentAction:
    tool = EXCEPTION if call.tool == UNREADABLE else call.tool
    return AgentAction(tool, thaw(call.tool_input), call.text, list(asked_by), call.id, call.error)


def step_of(call: CallState) -> AgentStep:
    """A call with its whole result, as the run's caller gets it."""
    own = call.step()
    step = AgentStep(action_of(call.planned, call.asked_by), own.observation)
    step.failed, step.artifact = own.failed, own.artifact
    return step


def scratchpad(intermediate_steps: Iterable[tuple[AgentAction, Any]]) -> list[Message]:
    """Write steps as messages: each turn's request for calls once, then a result for each."""
    messages: list[Message] = []
    awaited: frozenset[str] = frozenset()
    for step in intermediate_steps:
        action = step[0]
        if action.tool_call_id in awaited:
            awaited -= {action.tool_call_id}
        else:
            messages += action.messages
            awaited = action.siblings
        messages.append((step if isinstance(step, AgentStep) else AgentStep(*step)).message)
    return messages
