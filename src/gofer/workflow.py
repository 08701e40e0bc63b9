"""`Workflow`: a fixed process, written as an `async def`."""

from collections.abc import Callable, Coroutine, Iterable
from functools import partial
from inspect import Parameter, isroutine
from itertools import count
from typing import Any, TypeVar

from gofer.agent import NativeAgent
from gofer.core.errors import UsageError
from gofer.core.events import Started
from gofer.core.messages import as_messages
from gofer.core.run import Limits
from gofer.core.text import as_text
from gofer.runtime.base import BaseAgent, StoreLike
from gofer.runtime.config import AgentConfig
from gofer.runtime.inputs import RunOptions
from gofer.runtime.planner import OutputType, problems
from gofer.runtime.session import Session
from gofer.runtime.step_values import check_exact
from gofer.runtime.workflow import Function, WorkflowRun
from gofer.tools import signature
from gofer.tools.decorator import tool
from gofer.tools.tool import Tool

Output = TypeVar("Output", covariant=True)


class Workflow(NativeAgent[Any, Output]):
    """An `async def` that survives a crash, and is used wherever an `Agent` is.

    `function` takes a `WorkflowRun` and the question. `tools` are the tools, functions, toolkits,
    agents and workflows that it calls. Its name and docstring are the defaults for `name` and
    `description`. The other options are as an agent's.
    """

    def __init__(
        self,
        function: Callable[[WorkflowRun[Any], Any], Coroutine[Any, Any, Output]],
        tools: Iterable[object] = (),
        *,
        name: str = "",
        description: str = "",
        hooks: Iterable[object] = (),
        context_type: object = None,
        verbose: bool = False,
        store: StoreLike | None = None,
        max_iterations: int | None = None,
        max_execution_time: float | None = None,
        max_total_tokens: int | None = None,
        max_cost: float | None = None,
        max_daily_cost: float | None = None,
        tool_timeout: float | None = None,
    ) -> None:
        self.function = function
        limits = Limits(
            max_iterations,
            max_execution_time,
            max_total_tokens,
            max_cost,
            tool_timeout,
            max_daily_cost,
        )
        name = name or signature.name_of(function)
        steps = _as_steps(tools if isinstance(tools, list | tuple) else [tools])
        super().__init__(steps, limits, name, description, hooks, context_type, store, verbose)

    def _start(self, question: Any, options: RunOptions, stream_tokens: bool = False) -> Session:
        if self._given:
            check_exact(question, "The question")
            question = as_text(question)
        return super()._start(question, options, stream_tokens)

    def _configure(self, **common: Any) -> AgentConfig:
        function = self.function
        parameters = signature.named_parameters(function) if signature.is_async(function) else []
        if len(parameters) < 2 or any(each.default is each.empty for each in parameters[2:]):
            raise UsageError("A workflow's function is an `async def` of (run, question).")
        given = self._given = _declared(parameters[1], function)
        returned = _declared(signature.result_of(function), function)

        async def start(run: WorkflowRun[Any], question: str) -> Any:
            return await function(run, _read(given, question))

        read_output = returned.read if returned else None
        planner = Function(start, common.pop("tools").values(), read_output)
        return AgentConfig(
            planner=planner,
            tools=planner.tools,
            read_question=partial(_check_start, given),
            catch_up=planner.catch_up,
            read_output=read_output,
            result_json=planner.results.to_log,
            tool_search=False,
            **common,
        )

    def _tool_description(self) -> str:
        form = self._given and f"Give it as JSON, to this schema: {as_text(self._given.schema)}"
        about = self.description or signature.docstring_of(self.function)
        return f"{about or f'Hand a task to {self.name}.'} {form or ''}".strip()


def _check_start(given: OutputType | None, started: Started) -> None:
    """A client that keeps its own history would start the process anew with each answer."""
    if any(each.type == "ai" for each in as_messages(started.inputs.get("chat_history", ()))):
        raise UsageError(
            "A workflow reads no earlier messages. To answer its question, use POST "
            "/runs/ID/answer or `gofer runs answer`. To run it again, begin a new chat."
        )
    _read(given, started.question)


def _read(given: OutputType | None, question: str) -> Any:
    if not given:
        return question
    try:
        first, again = given.read(question), given.read(question)
    except ValueError as error:
        why = f"The question is not valid ({problems(error)})"
        raise UsageError(f"{why}. Give JSON to this schema: {as_text(given.schema)}") from None
    if first != again:  # and so it would be after each resume
        raise UsageError("The question's type has a default that differs each time. Give a value.")
    return first


def _as_steps(given: Iterable[object]) -> list[object]:
    """No model reads these, so a function needs no docstring, and an agent no name."""
    steps, numbers = list[object](), count(1)
    for each in given:
        if isinstance(each, partial) or (isroutine(each) and not isinstance(each, Tool)):
            each = tool(each, description=signature.docstring_of(each) or signature.name_of(each))
        elif isinstance(each, BaseAgent) and each.name == "agent" and (number := next(numbers)) > 1:
            each = each.as_tool(f"agent_{number}")
        steps.append(each)
    return steps


def _declared(parameter: Parameter, function: Callable[..., Any]) -> OutputType | None:
    hint = signature.hint_of(parameter, function)
    return None if hint in (str, Any, str | None, type(None)) else OutputType(hint)
