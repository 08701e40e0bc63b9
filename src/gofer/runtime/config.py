"""What an agent is made of (`AgentConfig`), and one agent at work on a run (`ActiveAgent`)."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Protocol, Unpack
from zlib import crc32

from gofer.core import events as ev
from gofer.core.call_state import CallState
from gofer.core.calls import path_of, short_arguments
from gofer.core.context import Context
from gofer.core.errors import UsageError
from gofer.core.frozen import thaw
from gofer.core.messages import AIMessage
from gofer.core.requests import ToolSpec
from gofer.core.run import Limits, Run
from gofer.core.usage import Usage
from gofer.drivers.jobs import Flow
from gofer.models.model import Model
from gofer.parsing.coerce import find_tool
from gofer.runtime.hooks import Hooks
from gofer.runtime.inputs import load_context
from gofer.runtime.log_writer import LogWriter, StopRequested
from gofer.runtime.run_access import LiveRun
from gofer.tools.caller import CallerTool, caller_tools, taken_names
from gofer.tools.collect import instructions_of
from gofer.tools.schema import arguments_of
from gofer.tools.search import THRESHOLD, ToolSearch, tokens_of
from gofer.tools.tool import Tool, ToolOptions


class Planner(Protocol):
    """Decides a run's next move. It asks models through `gofer.runtime.ask`, which logs them."""

    @property
    def model(self) -> Model | None:
        """The model that it asks, if that is known."""

    @property
    def answers_verbatim(self) -> bool:
        """The answer is the reply's text as it stands, so its tokens can be passed on."""

    def plan(self, ctx: ActiveAgent) -> Flow[ev.Planned | ev.Finished]: ...


class Choice(NamedTuple):
    """A part of an agent that is a function of the `Context`, and how to put it in a config."""

    name: str
    function: Callable[[Context[Any]], Any]
    apply: Callable[[AgentConfig, Any], AgentConfig]


@dataclass(frozen=True)
class AgentConfig:
    name: str
    planner: Planner
    tools: dict[str, Tool]
    limits: Limits
    hooks: tuple[object, ...] = ()
    context_type: Any = None
    instructions: Callable[[Context[Any]], Any] | None = None
    """Is called once for each run. The planner finds its text in `Started.instructions`."""
    read_output: Callable[[str], Any] | None = None
    """Turns the text of an answer into the agent's `output_type`."""
    result_json: Callable[[Tool, Any], Any] | None = None
    """Turns what a tool returned into the JSON that is logged, in place of the model's form."""
    parallel_calls: bool = True
    tool_search: bool | None = None
    """None leaves it to the size of the tools' schemas."""
    takes_caller_tools: bool = False
    """Its planner offers whatever is in `tools`, and not a list of its own."""
    choices: tuple[Choice, ...] = ()
    """Until these are made, which only a session does, it lacks its model or its tools."""
    was_chosen: bool = False
    team: dict[str, AgentConfig] = field(default_factory=dict)
    """The agents that its runs can be handed to, by name."""
    catch_up: Callable[[ActiveAgent], Flow[None]] | None = None
    """A workflow's. It checks that the function still asks for the calls that the log has open."""
    read_question: Callable[[ev.Started], object] | None = None
    """A workflow's too. It refuses a run that the function could not begin on."""

    def __post_init__(self) -> None:
        if any(each.limits.needs_prices for each in (self, *self.team.values())):
            require_prices(self.models())

    @cached_property
    def model(self) -> Model | None:
        return self.planner.model

    @cached_property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self.tools.values())

    @cached_property
    def own_tools(self) -> tuple[str, ...]:
        return tuple(name for name, tool in self.tools.items() if not isinstance(tool, CallerTool))

    @cached_property
    def fingerprint(self) -> int:
        """A checksum of its tools, hooks and instructions, or 0 if a function gives some."""
        if self.choices or self.instructions:
            return 0
        hooks = [type(hook).__name__ for hook in self.hooks]
        return crc32(
            ascii((self.own_tools, hooks, getattr(self.planner, "instructions", ""))).encode()
        )

    @cached_property
    def tool_instructions(self) -> str:
        return instructions_of(self.tools.values())

    @cached_property
    def has_workspace(self) -> bool:
        return any(tool.in_workspace for tool in self.tools.values())

    @cached_property
    def has_memory(self) -> bool:
        return any(tool.in_memory for tool in self.tools.values())

    @cached_property
    def needs_user(self) -> bool:
        return self.has_memory or any(agent.needs_user for agent in self.others())

    @cached_property
    def team_tools(self) -> dict[str, Tool]:
        """All that may have been called in its runs and conversations, whoever spoke then."""
        return {k: v for each in (*self.team.values(), self) for k, v in each.tools.items()}

    @cached_property
    def search(self) -> ToolSearch | None:
        if self.tool_search is False or not self.tools:
            return None
        window = self.model.context_window if self.model else None
        budget = min(window // 2, THRESHOLD) if window else THRESHOLD
        if self.tool_search is None and sum(map(tokens_of, self.specs)) <= budget:
            return None
        pinned = [name for name, tool in self.tools.items() if tool.pinned]
        return ToolSearch(self.specs, pinned, budget)

    @cached_property
    def data_type(self) -> Any:
        """The type of `Context.data`: `context_type`, or else the one that a tool declares."""
        declared = (
            tool.config().data_type if isinstance(tool, SubAgent) else tool.context_type
            for tool in self.tools.values()
        )
        team = (each.data_type for each in self.team.values())
        return self.context_type or next(filter(None, chain(declared, team)), None)

    @cached_property
    def in_parallel(self) -> AgentConfig:
        return replace(self, parallel_calls=True)

    def others(self) -> list[AgentConfig]:
        """Its sub-agents, and those that it hands off to."""
        agents = [tool.config() for tool in self.tools.values() if isinstance(tool, SubAgent)]
        return [*agents, *self.team.values()]

    def models(self) -> list[Model]:
        """Every model that is known to take part."""
        theirs = (model for agent in self.others() for model in agent.models())
        return [*([self.model] if self.model else []), *theirs]

    def tool_of(self, call: CallState) -> Tool | None:
        return self.tools.get(find_tool(call.planned.tool, self.tools) or "")

    def tool_at(self, run: Run, path: Sequence[int]) -> Tool | None:
        """The tool of a call, by the numbers of the calls that lead to it and its own."""
        config, call, rest = self.of(run).for_run(run.started), run.calls[path[0]], path[1:]
        if not rest:
            return config.tool_of(call)
        agent = config.sub_agent(call)
        return agent.tool_at(run.children[call.number], rest) if agent else None

    def sub_agent(self, call: CallState) -> AgentConfig | None:
        return tool.config() if isinstance(tool := self.tool_of(call), SubAgent) else None

    def with_limits(self, **limits: Any) -> AgentConfig:
        return replace(self, limits=replace(self.limits, **limits))

    def of(self, run: Run) -> AgentConfig:
        """The config of the agent that has a run now, with the choices that were made for it."""
        config = self.team.get(run.agent, self) if self.team else self
        if not config.choices:
            return config
        return run.configs.get((run.started.scope, config.name), config)  # type: ignore[no-any-return]

    def for_run(self, started: ev.Started) -> AgentConfig:
        """Add the tools of a run's caller. If the agent has gained one's name, its own counts."""
        if not started.caller_tools:
            return self
        taken = taken_names(started.caller_tools, self.tools)
        added = {t.name: t for t in caller_tools(started.caller_tools) if t.name not in taken}
        return replace(self, tools=self.tools | added)

    def stamp(self, started: ev.Started) -> ev.Started:
        """Note in a new run's first event which agent works on it."""
        for each in () if started.scope else (self, *self.team.values()):
            if each.limits.max_daily_cost is not None:
                user_of(started, "max_daily_cost")
        if self.read_question and not started.scope:
            self.read_question(started)
        if offered := started.caller_tools:
            if not self.takes_caller_tools:
                raise UsageError("A classic agent or a workflow cannot offer a caller's tools.")
            if taken := taken_names(offered, self.own_tools):
                raise UsageError(f"The name of the caller's tool {taken[0]} is taken. Rename it.")
        window = self.model.context_window if self.model else None
        page = min(window // 2, ev.PAGE) if window else ev.PAGE  # an eighth of a small window
        about = self.name, self.own_tools, page, (is_workflow := self.catch_up is not None)
        if about == (started.agent, started.tools, started.page, started.is_workflow):
            return started
        return replace(
            started, agent=self.name, tools=self.own_tools, page=page, is_workflow=is_workflow
        )


class HasConfig(Protocol):
    @property
    def config(self) -> AgentConfig: ...


class SubAgent(Tool):
    """An agent as a tool. Called by another agent, it runs inside that agent's run."""

    def __init__(
        self,
        agent: HasConfig,
        run_alone: Callable[[str], Any],
        name: str,
        description: str,
        **options: Unpack[ToolOptions],
    ) -> None:
        def ask(task: str) -> Any:
            return run_alone(task)

        arguments = arguments_of(ask, {"task": "The whole task. Nothing else is passed on."})
        options.setdefault("parallel", True)
        super().__init__(name, ask, description, args_schema=arguments, **options)
        self.agent = agent

    def config(self) -> AgentConfig:
        config = self.agent.config
        return config.with_limits(max_execution_time=self.timeout) if self.timeout else config

    def explain(self, run: Run) -> str:
        """Tell the calling model why this run of the agent ended with no answer."""
        config = self.config()
        done = effects(run, (config.team_tools | config.of(run).tools).values())
        why = " ".join(filter(None, [run.reason or run.must_answer, run.error]))
        return f"Error: {self.name} gave no answer: {why}{done}"


def effects(run: Run, tools: Iterable[Tool]) -> str:
    """List what a sub-agent did before it failed, so that its caller does not repeat it."""
    changing = {tool.name for tool in tools if not tool.idempotent}
    lines = [
        f"{call.started.tool} {short_arguments(call.started.args, 200)}"
        + (" (failed)" if call.ended and call.ended.failed and not call.ended.timed_out else "")
        for call in run.calls
        if call.started and call.started.tool in changing
    ]
    if not lines:
        return ""
    return "\n".join(["\nThese calls had been made. Repeat none that changes something:", *lines])


class ActiveAgent:
    """One agent at work: on the run itself, or as a sub-agent inside it."""

    def __init__(
        self, writer: LogWriter, config: AgentConfig, run: Run, parent: ActiveAgent | None = None
    ) -> None:
        self.writer, self.run, self.parent = writer, run, parent
        self.first = config
        """That of the agent which the run began with. `config` is that of whoever has it now."""
        self.take_over()
        self.stored_replies: list[AIMessage] = []
        """Replies of this step that were paid for before a crash."""
        self.held_replies: list[ev.Replied] = []
        """Replies of this step that stay out of the log until `on_answer` has run."""
        self.is_summarising_turns = False
        """This step's request holds earlier turns, and nothing else."""
        self.on_close: list[Callable[[], object]] = []
        """A sub-agent's cleanup callbacks. They run when it ends, pauses or is interrupted."""
        self.course: Any = None
        """A workflow's function, as far as it has come."""

    def take_over(self) -> None:
        first, parent = self.first, self.parent
        self.config = config = first.of(self.run).for_run(self.run.started)
        own = config.limits.within(first.limits) if config.name != first.name else first.limits
        self.limits: tuple[Limits, ...] = (own, *(parent.limits if parent else ()))
        """Its own limits, then those of the agents above it."""
        self.has_budget: bool = own.has_budget or bool(parent and parent.has_budget)
        self.has_daily_budget: bool = self.has_budget and any(
            limit.max_daily_cost is not None for limit in self.limits
        )
        self.hooks: Hooks = Hooks(config.hooks, parent.hooks if parent else None)
        above = first.data_type or (parent.data_type if parent else None)
        self.data_type: Any = config.data_type or above

    def transferred_to(self) -> str:
        """Name the agent that the latest iteration has passed the run to, if any."""
        ended = (call.ended for call in self.run.current_calls if call.ended)
        tools = filter(
            None, (self.config.tools.get(each.tool) for each in ended if not each.failed)
        )
        return next((tool.hands_to for tool in tools if tool.hands_to), "")

    def known_tool(self, name: str) -> Tool | None:
        """Find the tool of an earlier call, which another agent may have made."""
        tools = self.first.team_tools | self.config.tools if self.first.team else self.config.tools
        return tools.get(find_tool(name, tools) or "")

    def record(self, event: ev.Event) -> None:
        if self.hooks.seconds and not isinstance(event, ev.UNSTORED):
            if seconds := round(self.hooks.seconds, 2):
                event = replace(event, hook_seconds=seconds)
            self.hooks.seconds = 0
        self.writer.record(event, self.run.started.scope)

    def owner_of(self, pending_id: str) -> ActiveAgent:
        """The agent that made a call: this one, or a sub-agent of it."""
        ctx = self
        for number in path_of(pending_id)[:-1]:
            config = ctx.config.sub_agent(ctx.run.calls[number])
            assert config, "a run is resumed only if the tools of its open calls are there"
            child = ctx.run.children[number]
            ctx = ActiveAgent(self.writer, config.of(child), child, ctx)
        return ctx

    def user_context(self, call: int | None = None) -> Context[Any]:
        """What a hook, or the tool of this call, is told about the run."""
        root = self.run.lineage[-1].started
        return Context(
            load_context(root.context, self.data_type),
            root.user,
            root.run_id,
            root.conversation,
            "" if call is None else f"{root.run_id}:{self.run.path(call)}",
            LiveRun(self.writer, self.run, call, self.held_replies),
            *(() if call is None else thaw(self.run.calls[call].answered)),
        )

    def deadline(self) -> float | None:
        """When the run's time is up, by `time.monotonic`."""
        left = self.run.time_left(self.limits, time.time()) if self.has_budget else None
        return None if left is None else time.monotonic() + left

    def check_stop(self) -> None:
        if self.writer.stop_requested or self.writer.log.is_cancelled:
            raise StopRequested


def user_of(started: ev.Started, part: str) -> str:
    if started.user is None:
        raise UsageError(f"{part} needs user= or --user on each run. A batch cannot use it.")
    return started.user


def require_prices(models: Iterable[Model]) -> None:
    """Refuse a cost limit that could not be kept."""
    for model in (each for first in models for each in (first, *first.fallbacks)):
        if model.priced(Usage(1, 1)).cost is None:
            raise UsageError(
                f"max_cost and max_daily_cost cannot be kept, because the price of {model.name} is "
                "not known. Give the model price=(input, output), in US dollars a million tokens, "
                "or use max_total_tokens."
            )
