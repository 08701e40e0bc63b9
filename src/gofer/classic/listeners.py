"""The readers of a run's events that classic programs know: the verbose log and callbacks."""

from collections.abc import Iterator
from typing import Any

from gofer.core import events as ev
from gofer.core.errors import ContextOverflow, ModelError, ToolException
from gofer.core.frozen import thaw
from gofer.core.run import Run
from gofer.drivers.jobs import Flow
from gofer.observe.verbose import BOLD, Log
from gofer.pipes.actions import AgentFinish, action_of, step_of
from gofer.pipes.callbacks import Span
from gofer.runtime.config import AgentConfig

SUMMARY = "summary"
"""The tag of a request whose reply is a summary, and not the agent's words."""


class ChainLog(Log):
    """The verbose log, between the first and last lines that classic programs print."""

    def lines(self, event: ev.Event, run: Run) -> Iterator[tuple[str, str]]:
        if not event.scope and isinstance(event, ev.Started | ev.Resumed):
            yield BOLD, "\n> Entering new AgentExecutor chain..."
        yield from super().lines(event, run)
        if not event.scope and isinstance(event, ev.Finished | ev.Stopped | ev.Failed):
            yield BOLD, "\n> Finished chain."


class Callbacks:
    """Tells handlers of actions, model calls and tool calls, those of sub-agents included.

    As in classic, only the handlers that a call was given hear of models and tools.
    """

    def __init__(
        self, chain: Span, name: str, inherited: list[object], config: AgentConfig
    ) -> None:
        self.chain, self.name, self.inherited, self.config = chain, name, inherited, config
        self.has_started = False
        """It stays false for a run that had already ended."""
        self.models: dict[ev.Scope, Span] = {}
        self.tools: dict[tuple[ev.Scope, int], Span] = {}

    def __call__(self, event: ev.Event, run: Run) -> None:
        if not self.has_started:
            self.has_started, about = True, {"name": self.name, "id": [self.name]}
            self.chain.tell("on_chain_start", about, thaw(run.started.inputs), name=self.name)
        if self.chain.handlers:
            self._tell(event, run)

    def ended(self, outputs: dict[str, Any], log: str) -> Flow[None]:
        if self.has_started:
            self.chain.tell("on_agent_finish", AgentFinish(outputs, log))
            self.chain.tell("on_chain_end", outputs, name=self.name)
        return self.chain.flush()

    def failed(self, error: Exception) -> Flow[None]:
        if self.has_started:
            self.chain.tell("on_chain_error", error, name=self.name)
        return self.chain.flush()

    def _tell(self, event: ev.Event, run: Run) -> None:
        scope = event.scope
        asking = self.models.get(scope)
        match event:
            case ev.Requested():
                if asking:  # two requests with no reply between them
                    asking.tell("on_llm_error", ContextOverflow("The request was too long."))
                span = Span(self.inherited, self.chain)
                if event.purpose == "summary":  # it is told of, since handlers count tokens
                    span.labels = {**span.labels, "tags": [*span.labels["tags"], SUMMARY]}
                span.for_model(None if scope else self.config.model)
                span.model_started(event.model, run.at(scope).last_request.messages)
                self.models[scope] = span
            case ev.Token(text, reasoning=False) if asking:
                asking.tell("on_llm_new_token", text)
            case ev.Replied(name, message) if asking:
                self.models.pop(scope).model_ended(name, message)
            case ev.Failed(error) if asking:
                self.models.pop(scope).tell("on_llm_error", ModelError(error))
            case ev.Planned(calls, messages):
                for call in calls:
                    self.chain.tell("on_agent_action", action_of(call, messages))
            case ev.CallStarted(number):
                self._start(run.at(scope), number)
            case ev.CallEnded(number, tool):
                span, step = (
                    self._start(run.at(scope), number),
                    step_of(run.at(scope).calls[number]),
                )
                if event.failed and run.at(scope).calls[number].started:
                    span.tell("on_tool_error", ToolException(event.text), name=tool)
                else:
                    span.tell("on_tool_end", step.observation, name=tool)

    def _start(self, run: Run, number: int) -> Span:
        """A call that was refused never starts in the log, but handlers expect it to."""
        key, call = (run.started.scope, number), run.calls[number]
        if key not in self.tools:
            name, given = action_of(call.planned, ()).tool, thaw(call.input)
            about = {
                "name": name,
                "description": getattr(self.config.tools.get(name), "description", ""),
            }
            self.tools[key] = Span(self.inherited, self.chain)
            inputs = given if isinstance(given, dict) else None
            self.tools[key].tell("on_tool_start", about, str(given), name=name, inputs=inputs)
        return self.tools[key]
