"""What carries a batch's rows out, and how a batch knows that its agent has changed."""

import asyncio
import copy
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from gofer.batch.questions import Row, digest
from gofer.core.errors import GoferError, StoreError, UsageError
from gofer.core.run import Run
from gofer.drivers.asynchronous import run_async
from gofer.runtime.base import BaseAgent, first_event, open_session
from gofer.runtime.inputs import new_run
from gofer.runtime.result import Result
from gofer.runtime.session import Session
from gofer.store.store import Store


class Backend(Protocol):
    store: Store
    agent: str
    """What to call the agent in a list."""
    version: str
    """See `version_of`."""
    is_local: bool
    """Whether the tools run in this process, and so can end it."""
    check: Callable[[str], object] | None
    """See `Questions.check`."""

    async def ask(self, row: Row, run_id: str, origin: dict[str, Any], exists: bool) -> Result[Any]:
        """Start a row's run or carry it on, and return it as far as it got."""

    def result(self, row: Row, run: Run) -> Result[Any]: ...

    def stop(self, batch: asyncio.Task[None]) -> None:
        """Bring the rows in hand to a state from which they can go on later."""


class InProcess:
    """`agent` may be a function that makes one from a row's cells."""

    is_local = True

    def __init__(
        self,
        agent: BaseAgent | Callable[[dict[str, Any]], BaseAgent],
        store: Store,
        origin: dict[str, Any] | None = None,
    ) -> None:
        own = agent if isinstance(agent, BaseAgent) else None
        self.store, self.version = store, version_of(own)
        self.agent = label_of(own) if own else getattr(agent, "__name__", "agent")
        self._source, self._origin = agent, origin or {}
        self._sessions: set[Session] = set()
        self.check: Callable[[str], object] | None = None
        if own and (read := own.config.read_question):
            self.check = lambda question: read(new_run(question))

    async def ask(self, row: Row, run_id: str, origin: dict[str, Any], exists: bool) -> Result[Any]:
        agent = self._agent_for(row)
        try:
            started = first_event(
                agent, **row.arguments, run_id=run_id, origin=self._origin | origin
            )
        except UsageError as error:
            raise UsageError(f"{row.place}: {error}") from None
        # The verbose logs of many runs at once could not be told apart.
        session = open_session(agent, run_id if exists else started, listeners=[])
        self._sessions.add(session)
        try:
            return await run_async(session.flow())
        except GoferError as error:
            if isinstance(error, StoreError) or session.run.status != "failed":
                raise
            return Result.of(session.run, agent.config.of(session.run).read_output)
        finally:
            self._sessions.remove(session)

    def result(self, row: Row, run: Run) -> Result[Any]:
        return Result.of(run, self._agent_for(row).config.of(run).read_output)

    def stop(self, batch: asyncio.Task[None]) -> None:
        for session in self._sessions:
            session.stop()

    def _agent_for(self, row: Row) -> BaseAgent:
        source = self._source
        agent = source if isinstance(source, BaseAgent) else source(dict(row.cells))
        if not isinstance(agent, BaseAgent):
            raise UsageError(f"{self.agent} gave {agent!r:.50}. It must return an agent.")
        if agent.store is not self.store:
            agent = copy.copy(agent)
            agent.store = self.store
        return agent


def label_of(agent: BaseAgent) -> str:
    model = agent.config.model
    return f"{agent.name} on {model.name}" if model else agent.name


def version_of(agent: BaseAgent | None) -> str:
    """Digest an agent's models, instructions and tools, and the user's code that has been imported.

    Its limits are left out, since raising one is how a stopped row goes on.
    """
    parts: list[object] = [sorted(_own_sources())]
    if agent:
        instructions = getattr(agent, "instructions", "")
        parts += [instructions if isinstance(instructions, str) else "", agent.config.specs]
        parts += [(model.name, model.bound) for model in agent.config.models()]
    return digest(parts)


def _own_sources() -> set[str]:
    installed = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "platstdlib", "scripts")]
    installed.append(Path(__file__).parents[1])  # gofer itself
    names = (
        getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())
    )
    sources = set()
    for name in names:
        if isinstance(name, str) and name.endswith(".py") and "-packages" not in name:
            with suppress(OSError):
                if not any(map(Path(name).is_relative_to, installed)):
                    sources.add(Path(name).read_text("utf-8", "replace"))
    return sources
