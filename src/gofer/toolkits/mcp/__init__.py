"""The tools of MCP servers, over stdio and HTTP."""

from __future__ import annotations

import asyncio
import os
import warnings
from collections import Counter
from collections.abc import Collection, Coroutine, Mapping
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from gofer.core.context import Context
from gofer.core.errors import GoferError, ToolException, UsageError
from gofer.core.tables import result_text
from gofer.core.text import shorten, to_jsonable
from gofer.core.wait import Wait
from gofer.drivers.background import background_loop
from gofer.models.retry import current_meter
from gofer.parsing.coerce import closest
from gofer.runtime.metering import CallMeter
from gofer.toolkits.mcp import config
from gofer.toolkits.mcp.connection import NOBODY, Connection
from gofer.toolkits.mcp.questions import Dialogue
from gofer.toolkits.mcp.results import files_of, result_schema, value_of
from gofer.toolkits.mcp.session import submit
from gofer.tools.collect import run_cleanups
from gofer.tools.tool import Tool, approval_rule

if TYPE_CHECKING:
    from mcp import types

T = TypeVar("T")

MAX_INSTRUCTIONS = 8_000
"""How many characters of a server's instructions are passed on, in every request."""


class MCPToolkit:
    """The tools of some MCP servers. They start when first needed, and end with the program.

    Args:
        servers: Each server by name, as under `mcpServers` in a config file: a `command` with
            `args`, `env` and `cwd`, or a `url` with `headers` and `auth`.
        include: The only tools to offer, by name or by a pattern such as `get_*`.
        exclude: Tools to leave out, named in the same way.
        pinned: Tools to have in every request, when the tools are so many that they are searched.
        needs_approval: Pause for a person before each tool that its server does not mark read-only.
            `True` and `"writes"` both mean that.
        timeout: The seconds that a server may take to start, or to answer a call.
        workspace: The folder that `${workspaceFolder}` stands for.
    """

    tools_change = True
    """An agent that is given the toolkit asks it for its tools again before each run."""

    def __init__(
        self,
        servers: Mapping[str, Mapping[str, Any]],
        *,
        include: Collection[str] | None = None,
        exclude: Collection[str] = (),
        pinned: Collection[str] = (),
        needs_approval: bool | Literal["writes"] = False,
        timeout: float = 120,
        workspace: str | os.PathLike[str] = ".",
    ) -> None:
        self.servers = config.read_servers(servers, Path(workspace).absolute())
        self._connections = [
            Connection(name, server, timeout, self._update) for name, server in self.servers.items()
        ]
        self._include = [include] if isinstance(include, str) else include
        self._exclude = [exclude] if isinstance(exclude, str) else exclude
        self._pinned = [pinned] if isinstance(pinned, str) else pinned
        self._needs_approval = approval_rule(needs_approval, writes=True)
        self._tools: list[Tool] | None = None
        self._made: dict[tuple[Connection, str], tuple[types.Tool, Tool]] = {}
        run_cleanups.get([]).append(lambda: submit(self._close()))

    @classmethod
    def from_config(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Use the servers in a JSON file's `mcpServers`."""
        file = Path(path).expanduser()
        options.setdefault("workspace", config.workspace_of(file))
        return cls(config.read_file(file), **options)

    def get_tools(self) -> list[Tool]:
        """The tools as they now are. Only the first call waits, unless `async with` has done so."""
        return list(_wait_for(self._start()) if self._tools is None else self._tools)

    def close(self) -> None:
        """End the servers now. A later call of a tool starts its server again."""
        _wait_for(self._close())

    def __enter__(self) -> Self:
        self.get_tools()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        await asyncio.wrap_future(submit(self._start()))
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.wrap_future(submit(self._close()))

    async def _close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))

    async def _start(self) -> list[Tool]:
        try:
            failures = await asyncio.gather(*(each.list_tools() for each in self._connections))
            down = {c: why for c, why in zip(self._connections, failures, strict=True) if why}
            if down and (all(failures) or any(each.server.required for each in down)):
                raise GoferError("\n".join(down.values()))
            for why in down.values():
                warnings.warn(f"{why} Going on without its tools.", stacklevel=1)
            if not down:
                self._check_patterns()
        except BaseException:
            await self._close()
            raise
        self._tools = self._choose()
        return self._tools

    def _update(self) -> None:
        if self._tools is not None:
            self._tools = self._choose()

    def _listed(self) -> dict[tuple[Connection, str], types.Tool]:
        return {(each, listed.name): listed for each in self._connections for listed in each.tools}

    def _check_patterns(self) -> None:
        """A misspelt exclusion would leave a tool that was thought to be gone."""
        names = dict.fromkeys(name for _, name in self._listed())
        known = [*names, *(f"{connection.name}_{name}" for connection, name in self._listed())]
        for pattern in (*(self._include or ()), *self._exclude, *self._pinned):
            if "*" not in pattern and not _matches(known, [pattern]):
                alike = ", ".join(closest(pattern, names))
                raise UsageError(f"No MCP server has a tool {pattern!r}. The closest are: {alike}.")

    def _choose(self) -> list[Tool]:
        """A tool keeps its name, whatever comes later, and its object while it does not change."""
        uses, made = Counter(name for _, name in self._listed()), {}
        for key, listed in self._listed().items():
            connection, server = key[0], key[0].server
            names = listed.name, f"{connection.name}_{listed.name}"
            if _is_wanted(names, self._include, self._exclude) and _is_wanted(
                names, server.include, server.exclude
            ):
                was, tool = self._made.get(key, (None, None))
                if tool is None or was != listed:
                    name = tool.name if tool else names[uses[listed.name] > 1]
                    tool = self._tool(name, connection, listed)
                made[key] = listed, tool
        self._made = made
        return [tool for _, tool in made.values()]

    def _tool(self, name: str, connection: Connection, listed: types.Tool) -> Tool:
        async def call(gofer_context: Context[Any] = NOBODY, **args: Any) -> object:
            send = partial(connection.call, listed.name, args, _caller(gofer_context))
            dialogue = Dialogue.of(gofer_context).go_on(connection.name, send)
            result = await asyncio.wrap_future(submit(dialogue))
            if isinstance(result, Wait):
                return result
            value = await asyncio.to_thread(value_of, result)  # it may have a document to read
            text = result_text(to_jsonable(value))
            if result.is_error:
                raise ToolException(text or f"{listed.name} failed, and gave no reason.")
            files = files_of(result)
            return [*filter(None, [text]), *files] if files else text or "Done."

        hints, advice = listed.annotations, shorten(connection.instructions, MAX_INSTRUCTIONS)
        only_reads = bool(hints and hints.read_only_hint)
        return Tool(
            name,
            description=listed.description or listed.title or listed.name,
            coroutine=call,
            args_schema=listed.input_schema,
            idempotent=only_reads or bool(hints and hints.idempotent_hint),
            parallel=only_reads,
            needs_approval=self._needs_approval and not only_reads,
            pinned=_matches([name, listed.name], self._pinned),
            instructions=advice and f"From the MCP server {connection.name}:\n{advice}",
            result_schema=result_schema(listed),
        )


def _caller(context: Context[Any]) -> Context[Any]:
    """A tool that another tool calls is given no context, but must sign in as the run's user."""
    if context is NOBODY and isinstance(meter := current_meter.get(), CallMeter):
        return meter.ctx.user_context(meter.call)
    return context


def _wait_for(work: Coroutine[Any, Any, T]) -> T:
    if asyncio._get_running_loop() is background_loop():  # it would wait for itself
        work.close()
        raise UsageError("Inside an async tool, open an MCPToolkit with `async with`.")
    return submit(work).result()


def _is_wanted(
    names: Collection[str], include: Collection[str] | None, exclude: Collection[str]
) -> bool:
    return (include is None or _matches(names, include)) and not _matches(names, exclude)


def _matches(names: Collection[str], patterns: Collection[str]) -> bool:
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)
