"""Hand-offs: agents that take one run, and its conversation, over from each other.

The model asks for one by calling a tool, so hooks and the loop guard treat it as any other call.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

from gofer.core.calls import HAND_BACK, HANDED_OFF
from gofer.core.errors import UsageError
from gofer.core.events import HandedOff
from gofer.core.history import agent_of
from gofer.drivers.jobs import Flow
from gofer.runtime.admission import instructions_for
from gofer.runtime.choices import activate, record_choice
from gofer.runtime.config import ActiveAgent, AgentConfig
from gofer.runtime.planner import ToolCalling
from gofer.tools.collect import as_tools
from gofer.tools.decorator import tool
from gofer.tools.tool import Tool


class Member(NamedTuple):
    """One of the agents that a run can come to, as it would work alone."""

    config: AgentConfig
    description: str
    handoffs: tuple[str, ...]


def as_team(members: Sequence[Member]) -> AgentConfig:
    """Give the config of the first agent, with those of the others in it."""
    first, *others = members
    transfers = {each.config.name: _transfer(each, each is first) for each in members}
    if len({each.name for each in transfers.values()}) < len(members):
        names = ", ".join(repr(each.config.name) for each in members)
        raise UsageError(f"Agents that hand off to each other need distinct names, not: {names}.")
    everyones: list[Any] = [hook for each in members for hook in each.config.hooks]

    def joined(member: Member, **changes: Any) -> AgentConfig:
        offered = (transfers[name] for name in member.handoffs)
        back = [] if member is first else [transfers[first.config.name]]
        tools = as_tools([*member.config.tools.values(), *offered, *back])
        hooks = [hook for hook in member.config.hooks if hook not in first.config.hooks]
        hooks += first.config.hooks
        # Whoever takes over reads all that was said, so a text passes every agent's `on_question`.
        screens = (getattr(hook, "on_question", None) for hook in everyones if hook not in hooks)
        hooks += [SimpleNamespace(on_question=each) for each in dict.fromkeys(screens) if each]
        changes |= {"tools": {each.name: each for each in tools}, "hooks": tuple(hooks)}
        return replace(member.config, **changes)

    team = {each.config.name: joined(each, **_output(each, first)) for each in others}
    return joined(first, team=team)


def _transfer(member: Member, is_first: bool) -> Tool:
    name = member.config.name

    def transfer() -> str:
        return f"{name} {HANDED_OFF}"

    back, onward = f"{HAND_BACK} {name}, if it is not for you.", f"Pass the conversation to {name}."
    made = tool(
        "transfer_to_" + re.sub(r"\W+", "_", name).lower(),
        description=f"{back if is_first else onward} {member.description}".strip(),
        idempotent=True,
        parallel=False,
        pinned=True,
    )(transfer)
    made.hands_to = name
    return made


def _output(member: Member, first: Member) -> dict[str, Any]:
    """The caller expects the first agent's `output_type`, unless another has one of its own."""
    own, wanted = member.config.planner, first.config.planner
    assert isinstance(own, ToolCalling) and isinstance(wanted, ToolCalling)
    if own.output_type:
        return {}
    planner = replace(own, output_type=wanted.output_type)
    return {"planner": planner, "read_output": first.config.read_output}


def hand_off(ctx: ActiveAgent) -> Flow[None]:
    """Between iterations, let the agent take over whose turn it is."""
    run, first = ctx.run, ctx.first
    name = ctx.transferred_to() or run.agent
    if run.first_recalled and not (run.handoff or run.calls or run.replies):
        name = agent_of(run.first_recalled.turns) or name
    config = first.team.get(name, first)  # a new release may have taken that agent away
    if config.name == run.agent:
        return
    text = run.started.instructions
    if config is not first:
        text = yield from instructions_for(ctx, config)
    ctx.record(HandedOff(config.name, text))
    yield from activate(ctx.writer, first, run, ctx.parent)
    ctx.take_over()
    record_choice(ctx)
