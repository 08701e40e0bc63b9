"""A model and tools that are functions of the `Context`. Each session of a run asks them anew."""

from contextvars import copy_context
from dataclasses import replace
from typing import Any

from gofer.core.errors import GoferError
from gofer.core.events import Chosen
from gofer.core.run import Run
from gofer.drivers.jobs import Flow, call, in_context
from gofer.runtime.config import ActiveAgent, AgentConfig
from gofer.runtime.log_writer import LogWriter
from gofer.tools.collect import as_tools, run_cleanups
from gofer.tools.masking import mask


def activate(
    writer: LogWriter, config: AgentConfig, run: Run, parent: ActiveAgent | None = None
) -> Flow[ActiveAgent]:
    """Work out an agent's config for a run, and that of each of its sub-agents under way."""
    for each in (config, config.team.get(run.agent, config)) if config.team else (config,):
        if each.choices and (key := (run.started.scope, each.name)) not in run.configs:
            (context := copy_context()).run(run_cleanups.set, writer.cleanups)
            choosing = _choose(ActiveAgent(writer, config, run, parent), each)
            run.configs[key] = yield from in_context(context, choosing)
    if config.choices:
        config = run.configs[run.started.scope, config.name]
    ctx = ActiveAgent(writer, config, run, parent)
    for state in run.open_calls:
        if (child := run.children.get(state.number)) and (agent := ctx.config.sub_agent(state)):
            yield from activate(writer, agent, child, ctx)
    return ctx


def _choose(ctx: ActiveAgent, unchosen: AgentConfig) -> Flow[AgentConfig]:
    config = replace(unchosen, choices=(), was_chosen=True)
    for name, function, apply in unchosen.choices:
        try:
            given = yield from call(function, ctx.user_context())
            config = yield from call(apply, config, given)  # a toolkit may wait for its server
        except Exception as error:
            why = mask(f"{type(error).__name__}: {error}")
            raise GoferError(f"The {name}= function of {config.name} failed. {why}") from error
    return config


def with_tools(config: AgentConfig, given: Any) -> AgentConfig:
    tools = as_tools([given, *config.tools.values()])  # it has only its transfers so far
    return replace(config, tools={tool.name: tool for tool in tools})


def record_choice(ctx: ActiveAgent) -> None:
    """Say in the log what the model and tools have come to be, unless it says so already."""
    run = ctx.run
    if (model := ctx.config.model) and (ctx.config.was_chosen or run.chosen or run.handoff):
        now, before = (model.name, ctx.config.own_tools), run.chosen
        if not before or now != (before.model, before.tools):
            ctx.record(Chosen(*now))
