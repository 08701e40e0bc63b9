"""Who is asked about calls at a terminal, and about which.

The embedded model is small enough to act on a what-if question, so each of its calls that may
change something is asked about, whatever its tool says.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from gofer.core.calls import Decision, Pending, path_of
from gofer.core.events import Event, Replied
from gofer.core.run import Run
from gofer.drivers.blocking import run_sync
from gofer.drivers.jobs import call
from gofer.runtime.config import AgentConfig, Choice, SubAgent
from gofer.runtime.session import Session
from gofer.tools.arguments import read_arguments
from gofer.tools.tool import Tool, also_asking

Ask: TypeAlias = Callable[[Pending, Tool | None, Callable[[], object] | None], Decision | None]

_trusted: set[str] = set()
"""The tools that were answered with "always". That lasts until the command ends."""


class Approvals:
    """Makes a session ask at the terminal. As a listener, it learns which model replied last."""

    def __init__(self, session: Session, ask: Ask) -> None:
        self.session, self.ask_person = session, ask
        self.last_model: dict[int, str] = {}
        """By the depth of the agent."""
        session.config, session.approver = self._guarded(session.config, 0), self.ask

    def __call__(self, event: Event, run: Run) -> None:
        if isinstance(event, Replied):
            self.last_model[len(event.scope)] = event.model

    def ask(self, pending: Pending) -> Decision | None:
        guarded = self.session.config.tool_at(self.session.run, path_of(pending.id))
        tool: Tool | None = getattr(guarded, "unguarded", guarded)
        if tool is None or pending.kind != "approval" or not _is_ours(tool, guarded, pending):
            return self.ask_person(pending, tool, None)
        if tool.name in _trusted:  # since the run paused
            return pending.approve()
        return self.ask_person(pending, tool, partial(_trusted.add, tool.name))

    def _guarded(self, config: AgentConfig, depth: int) -> AgentConfig:
        if config.choices:  # guard what they give
            guard = Choice("tools", lambda _: depth, self._guarded)
            return replace(config, choices=(*config.choices, guard))
        models = [config.model, *config.model.fallbacks] if config.model else []
        embedded = [is_embedded(model.name) for model in models]

        def is_doubted(name: str, args: dict[str, Any]) -> bool:
            is_small = embedded[0] or is_embedded(self.last_model.get(depth, "local"))
            return is_small and name not in _trusted

        def guarded(tool: Tool) -> Tool:
            changed = copy(tool)
            vars(changed)["unguarded"] = tool
            if any(embedded) and not tool.idempotent:
                changed.needs_approval = also_asking(
                    tool.needs_approval, partial(is_doubted, tool.name)
                )
            if isinstance(tool, SubAgent):
                vars(changed)["config"] = lambda: self._guarded(tool.config(), depth + 1)
            return changed

        team = {name: self._guarded(each, depth) for name, each in config.team.items()}
        tools = {name: guarded(tool) for name, tool in config.tools.items()}
        return replace(config, tools=tools, team=team)


def _is_ours(tool: Tool, guarded: Tool | None, pending: Pending) -> bool:
    """Whether only the model is the reason to ask. "Always" never lifts a tool's own rule."""
    if not guarded or guarded.needs_approval is tool.needs_approval:
        return False
    if not callable(rule := tool.needs_approval):
        return not rule
    try:
        return not run_sync(call(rule, read_arguments(tool, pending.args)[1]))
    except Exception:  # as in a run, a broken test lets nothing through
        return False


def is_embedded(model: str) -> bool:
    return model.partition(":")[0] == "local"
