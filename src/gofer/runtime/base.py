"""What every kind of agent shares. The command, the server and the workers take any of them."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack, cast

from gofer.core.errors import UsageError
from gofer.core.events import Started
from gofer.core.run import Limits
from gofer.drivers.blocking import run_sync
from gofer.runtime.choices import with_tools
from gofer.runtime.config import AgentConfig, Choice, SubAgent
from gofer.runtime.hooks import Hooks
from gofer.runtime.inputs import check_id, new_run
from gofer.runtime.log_writer import Listener, LogWriter
from gofer.runtime.messaging import Messaging
from gofer.runtime.session import Session
from gofer.runtime.source import Source
from gofer.store.in_memory import MemoryStore
from gofer.store.store import Store
from gofer.tools.collect import as_tools, chooses_tools
from gofer.tools.tool import Tool, ToolOptions

if TYPE_CHECKING:
    from gofer.runtime.client import Runs

StoreLike: TypeAlias = Store | str | os.PathLike[str]

instruments: list[Callable[[Session], Listener]] = []
"""Each makes a listener for every session in this process, as tracing does."""


class BaseAgent(Messaging):
    """Every public attribute can be assigned, and takes effect from the next run on."""

    def __init__(
        self,
        tools: object,
        limits: Limits,
        name: str,
        description: str,
        hooks: Iterable[object],
        context_type: Any,
        store: StoreLike | None,
        verbose: bool,
    ) -> None:
        self.name, self.description, self.verbose = name, description, verbose
        given = list(tools) if isinstance(tools, list | tuple) else [tools]
        self.tools: list[Tool] | Any = tools if chooses_tools(tools) else as_tools(given)
        changing: list[Any] = [each for each in given if getattr(each, "tools_change", False)]
        self._followed = [(toolkit, toolkit.get_tools()) for toolkit in changing]
        """Each toolkit whose tools may change, with those that the agent has from it."""
        self.hooks, self.context_type = list(hooks), context_type
        self.max_iterations = limits.max_iterations
        self.max_execution_time = limits.max_execution_time
        self.max_total_tokens = limits.max_total_tokens
        self.max_cost = limits.max_cost
        self.max_daily_cost = limits.max_daily_cost
        self.tool_timeout = limits.tool_timeout
        self._source = Source.of_caller()
        self._config = self._make_config()
        self.store = store

    @abstractmethod
    def _configure(self, **common: Any) -> AgentConfig:
        """Make the config from these of its fields, and a planner."""

    @abstractmethod
    def _listeners(self) -> list[Listener]:
        """Make those of a new session."""

    @property
    def store(self) -> Store:
        return self._store

    @store.setter
    def store(self, store: StoreLike | None) -> None:
        if store is None:
            self._store: Store = MemoryStore()
        else:
            from gofer.store.open import open_store

            self._store = open_store(store)

    @property
    def config(self) -> AgentConfig:
        """The agent as the loop sees it. It is for gofer's own use, and may change."""
        for toolkit, had in self._followed:
            self._follow(toolkit.get_tools(), had)
        tools = [] if callable(self.tools) else self.tools
        if (tools, list(self.hooks)) != self._lists:
            self._config = self._make_config()  # one of them was changed in place
        return self._config

    def __setattr__(self, name: str, value: object) -> None:
        before = dict(vars(self))
        if "_store" in before and not (name.startswith("_") or hasattr(self, name)):
            _refuse_misspelling(self, name)
        super().__setattr__(name, value)
        if "_config" in before and name in before and not name.startswith("_"):
            try:
                self._config = self._make_config()
            except Exception:
                vars(self).update(before)
                raise

    def _follow(self, now: list[Tool], had: list[Tool]) -> None:
        """A user who has taken one of a toolkit's tools away has made the choice their own."""
        if now != had and not callable(self.tools) and all(tool in self.tools for tool in had):
            others = {tool.name: tool for tool in self.tools if tool not in had}
            if (usable := [tool for tool in now if tool.name not in others]) != had:
                self.tools[:], had[:] = [*others.values(), *usable], usable

    def _runs(self) -> Runs:
        from gofer.runtime.client import Runs

        config = self.config
        return Runs(self.store, config, hooks=Hooks(config.hooks))

    def _make_config(self) -> AgentConfig:
        Hooks(self.hooks)  # refuses a bad one now, and not in the first run
        tools, choices = list[Tool](), list[Choice]()
        if chooses_tools(self.tools):
            choices.append(Choice("tools", cast(Any, self.tools), with_tools))
        else:
            tools = vars(self)["tools"] = as_tools(self.tools)
        config = self._configure(
            name=self.name,
            tools={tool.name: tool for tool in tools},
            limits=Limits(*(getattr(self, limit.name) for limit in fields(Limits))),
            hooks=tuple(self.hooks),
            context_type=self.context_type,
            choices=tuple(choices),
        )
        self._lists = list(tools), list(self.hooks)
        return config

    def as_tool(
        self, name: str | None = None, description: str = "", **options: Unpack[ToolOptions]
    ) -> Tool:
        """Offer this agent to another as a tool that takes a task."""
        name = name or self.name

        def run_alone(task: str) -> Any:
            result = run_sync(open_session(self, first_event(self, task)).flow())
            return result.answer if result.pending else result.output  # a pause raises RunPaused

        description = description or self._tool_description() or f"Hand a task to {name}."
        return SubAgent(self, run_alone, name, description, **options)

    def _tool_description(self) -> str:
        return self.description

    def export(self, run_id: str, path: str | os.PathLike[str]) -> None:
        """Write a run to one file, which `replay` can read."""
        from gofer.runtime.replay import export

        export(self.store, run_id, path)


def _refuse_misspelling(agent: BaseAgent, name: str) -> None:
    """Programs and subclasses add attributes of their own, but `max_costs` would cap nothing."""
    from difflib import get_close_matches

    known = ["hooks", *(limit.name for limit in fields(Limits))]
    if meant := get_close_matches(name, known, n=1, cutoff=0.75):
        raise UsageError(
            f"{type(agent).__name__} has no attribute {name}. Did you mean {meant[0]}?"
        )


def first_event(agent: BaseAgent, question: str | dict[str, Any], **options: Any) -> Started:
    """Make the event that starts a run of this agent. `options` are those of `new_run`."""
    config = agent.config
    started = new_run(question, context_type=config.data_type, **options)
    if not config.data_type and started.context != options.get("context"):
        kind = type(options["context"]).__name__
        raise UsageError(
            f"To get its context back as a {kind}, give the agent context_type={kind}."
        )
    if agent.name == "agent" and agent.store.is_blocking:  # other agents may share the store
        started = replace(started, source=source_of(agent), fingerprint=config.fingerprint)
    return config.stamp(started)


def source_of(agent: BaseAgent) -> str:
    return agent._source.describe(agent)


def open_session(
    agent: BaseAgent,
    run: Started | str,
    *,
    listeners: Sequence[Listener] | None = None,
    stream_tokens: bool = False,
    **options: Any,
) -> Session:
    """Prepare to start a run, or to resume the one with this id. `options` are `Session`'s.

    `listeners` take the place of the agent's own, such as its verbose log.
    """
    start, run_id = (run, run.run_id) if isinstance(run, Started) else (None, run)
    check_id("run_id", run_id)
    listeners = agent._listeners() if listeners is None else list(listeners)
    writer = LogWriter(agent.store, run_id, listeners, stream_tokens)
    session = Session(agent.config, writer, start, **options)
    listeners += [instrument(session) for instrument in instruments]
    return session
