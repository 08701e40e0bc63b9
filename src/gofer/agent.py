"""`Agent`: a model and its tools."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, Generic, TypeAlias, TypedDict, TypeVar, Unpack, overload

from gofer.core.calls import Decision
from gofer.core.context import Context
from gofer.core.errors import UsageError
from gofer.core.events import Event
from gofer.core.run import Default, Limits
from gofer.core.text import shorten
from gofer.drivers.blocking import drive, run_sync
from gofer.model import as_model
from gofer.models.model import Model
from gofer.runtime.base import BaseAgent, StoreLike, first_event, open_session
from gofer.runtime.config import AgentConfig, Choice
from gofer.runtime.inputs import RunOptions, check_question
from gofer.runtime.log_writer import Listener
from gofer.runtime.planner import OutputType, ToolCalling
from gofer.runtime.result import Result
from gofer.runtime.session import Session
from gofer.tools.langchain import is_langchain

Output = TypeVar("Output", covariant=True)
Question = TypeVar("Question")
T = TypeVar("T")

FromContext: TypeAlias = Callable[[Context[Any]], T | Awaitable[T]]
Instructions: TypeAlias = str | FromContext[str]
ModelOption: TypeAlias = Model | str | FromContext[Model | str]
ToolsOption: TypeAlias = Iterable[object] | FromContext[Iterable[object]]


_MAX_ITERATIONS = Default(200)


class Options(TypedDict, total=False):
    instructions: Instructions
    name: str
    description: str
    handoffs: Iterable[Agent[Any]]
    fallbacks: Iterable[Model | str]
    hooks: Iterable[object]
    context_type: object
    tool_search: bool | None
    verbose: bool
    store: StoreLike | None
    max_iterations: int | None
    max_execution_time: float | None
    max_total_tokens: int | None
    max_cost: float | None
    max_daily_cost: float | None
    tool_timeout: float | None


class NativeAgent(BaseAgent, Generic[Question, Output]):
    """The ways to run an `Agent` or a `Workflow`. A classic executor has others."""

    def run(self, question: Question, **options: Unpack[RunOptions]) -> Result[Output]:
        """Answer a question. Given the id of a run of the same question, continue that run."""
        return run_sync(self._start(question, options).flow())

    async def arun(self, question: Question, **options: Unpack[RunOptions]) -> Result[Output]:
        from gofer.drivers.asynchronous import run_async

        return await run_async(self._start(question, options).flow())

    def stream(
        self, question: Question, **options: Unpack[RunOptions]
    ) -> Generator[Event, None, object]:
        """Yield the run's events, tokens included. Closing the stream leaves the run resumable."""
        return drive(self._start(question, options, stream_tokens=True).flow())

    def astream(
        self, question: Question, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Event, None]:
        from gofer.drivers.asynchronous import adrive

        return adrive(self._start(question, options, stream_tokens=True).flow())

    def resume(self, run_id: str, *decisions: Decision) -> Result[Output]:
        """Resume after a pause, a crash, a failure or a limit that has since been raised."""
        return run_sync(open_session(self, run_id, decisions=decisions).flow())

    async def aresume(self, run_id: str, *decisions: Decision) -> Result[Output]:
        from gofer.drivers.asynchronous import run_async

        return await run_async(open_session(self, run_id, decisions=decisions).flow())

    def resume_stream(self, run_id: str, *decisions: Decision) -> Generator[Event, None, object]:
        """Resume a run, and yield its new events."""
        return drive(open_session(self, run_id, decisions=decisions, stream_tokens=True).flow())

    def aresume_stream(self, run_id: str, *decisions: Decision) -> AsyncGenerator[Event, None]:
        from gofer.drivers.asynchronous import adrive

        return adrive(open_session(self, run_id, decisions=decisions, stream_tokens=True).flow())

    def replay(self, run: str | os.PathLike[str], *, run_tools: bool = False) -> Result[Output]:
        """Run an exported or stored run again on its recorded replies, or raise `ReplayDiffers`.

        A tool that is not idempotent gives its recorded result, unless `run_tools` is set.
        """
        from gofer.runtime.replay import replay

        return replay(self.config, self.store, run, run_tools)

    def _start(
        self, question: Question, options: RunOptions, stream_tokens: bool = False
    ) -> Session:
        started = first_event(self, check_question(question, options.get("files")), **options)
        return open_session(self, started, stream_tokens=stream_tokens)

    def _listeners(self) -> list[Listener]:
        if not self.verbose:
            return []
        from gofer.observe.verbose import Log

        return [Log()]


class Agent(NativeAgent[str, Output]):
    """A model and its tools. One agent can serve any number of runs at once.

    `model` is a model object, `PROVIDER:NAME` or `local`. `tools` are tools, typed functions,
    toolkits or other agents. Either may be a function of the `Context`, which is called whenever a
    run starts or resumes. `name` and `description` are what another agent sees of this one.
    `handoffs` are agents that it may pass a conversation to. `tool_search` offers the model only
    the tools that it seems to need. By default that is done when their schemas are large.
    """

    @overload
    def __init__(
        self: Agent[str],
        model: ModelOption,
        tools: ToolsOption = (),
        **options: Unpack[Options],
    ) -> None: ...
    @overload
    def __init__(
        self: Agent[T],
        model: ModelOption,
        tools: ToolsOption = (),
        *,
        output_type: type[T],
        **options: Unpack[Options],
    ) -> None: ...
    @overload
    def __init__(
        self: Agent[Any],
        model: ModelOption,
        tools: ToolsOption = (),
        *,
        output_type: object,
        **options: Unpack[Options],
    ) -> None: ...
    def __init__(
        self,
        model: ModelOption,
        tools: ToolsOption = (),
        *,
        output_type: object = str,
        instructions: Instructions = "",
        name: str = "agent",
        description: str = "",
        handoffs: Iterable[Agent[Any]] = (),
        fallbacks: Iterable[Model | str] = (),
        hooks: Iterable[object] = (),
        context_type: object = None,
        tool_search: bool | None = None,
        verbose: bool = False,
        store: StoreLike | None = None,
        max_iterations: int | None = _MAX_ITERATIONS,
        max_execution_time: float | None = None,
        max_total_tokens: int | None = None,
        max_cost: float | None = None,
        max_daily_cost: float | None = None,
        tool_timeout: float | None = None,
    ) -> None:
        self.model: Model | Any = model
        self.fallbacks = (fallbacks,) if isinstance(fallbacks, str) else tuple(fallbacks)
        self.instructions, self.output_type = instructions, output_type
        self.tool_search = tool_search
        self.handoffs = [handoffs] if isinstance(handoffs, BaseAgent) else list(handoffs)
        self._as_team: tuple[object, AgentConfig] | None = None
        limits = Limits(
            max_iterations,
            max_execution_time,
            max_total_tokens,
            max_cost,
            tool_timeout,
            max_daily_cost,
        )
        super().__init__(tools, limits, name, description, hooks, context_type, store, verbose)
        if self.handoffs:
            _ = self.config  # refuses a bad team now, and not in the first run

    @property
    def config(self) -> AgentConfig:
        if not self.handoffs:
            return super().config
        from gofer.runtime.handoffs import Member, as_team

        members = [
            Member(super(Agent, each).config, each._role(self), (*(a.name for a in each.handoffs),))
            for each in self._team()
        ]
        if not self._as_team or members != self._as_team[0]:
            self._as_team = members, as_team(members)
        return self._as_team[1]

    def _team(self) -> list[Agent[Any]]:
        """List itself, and all that its runs can be handed to. A copy counts as its original."""
        team: list[Agent[Any]] = [self]
        for member in team:
            for each in member.handoffs:
                if not isinstance(each, Agent) or each is member:
                    raise UsageError(f"handoffs takes a list of other Agents, not {each!r:.100}.")
                if not any(each._source is known._source for known in team):
                    team.append(each)
        return team

    def _role(self, first: Agent[Any]) -> str:
        text = self.instructions if isinstance(self.instructions, str) and self is not first else ""
        return self.description or (text and shorten(f"It is told: {text}", 300))

    def _configure(self, **common: Any) -> AgentConfig:
        typed = None if self.output_type in (str, None) else OutputType(self.output_type)
        function = self.instructions if callable(self.instructions) else None
        text = self.instructions if isinstance(self.instructions, str) else ""
        config = AgentConfig(
            planner=ToolCalling(None, text, typed),
            instructions=function,
            tool_search=self.tool_search,
            takes_caller_tools=True,
            read_output=typed.read if typed else None,
            **common,
        )
        fallbacks = tuple(map(as_model, self.fallbacks))
        if callable(self.model) and not (
            isinstance(self.model, Model | type) or is_langchain(self.model)
        ):
            named = lru_cache(32)(as_model)  # a model keeps what it has learnt of its server

            def apply(config: AgentConfig, given: object) -> AgentConfig:
                model = named(given) if isinstance(given, str) else as_model(given)
                return _with_model(config, model, fallbacks)

            return replace(config, choices=(Choice("model", self.model, apply), *config.choices))
        vars(self)["model"] = as_model(self.model)
        config = _with_model(config, self.model, fallbacks)
        vars(self)["max_iterations"] = config.limits.max_iterations
        return config

    def _tool_description(self) -> str:
        if self.description or not (self.instructions and isinstance(self.instructions, str)):
            return self.description
        return shorten(f"Hand a task to an agent told: {self.instructions}", 300)


def _with_model(config: AgentConfig, model: Model, fallbacks: tuple[Model, ...]) -> AgentConfig:
    limits, planner = config.limits, config.planner
    assert isinstance(planner, ToolCalling)
    if isinstance(limits.max_iterations, Default):
        limits = replace(limits, max_iterations=Default(model.max_iterations or _MAX_ITERATIONS))
    planner = replace(planner, model=model.with_fallbacks(fallbacks) if fallbacks else model)
    return replace(config, planner=planner, limits=limits)
