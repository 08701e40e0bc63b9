"""The tools of MCP servers, over stdio and HTTP."""

from __future__ import annotations

import asyncio
import os
from collections import Counter
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from gofer.core.errors import ToolException, UsageError
from gofer.core.tables import result_text
from gofer.core.text import shorten, to_jsonable
from gofer.parsing.coerce import closest
from gofer.toolkits.mcp import config
from gofer.toolkits.mcp.connection import Connection, submit, wait_for
from gofer.toolkits.mcp.results import files_of, result_schema, value_of
from gofer.tools.tool import Tool, approval_rule

if TYPE_CHECKING:
    from mcp import types

MAX_INSTRUCTIONS = 8_000
"""How many characters of a server's instructions are passed on, in every request."""


class MCPToolkit:
    """The tools of some MCP servers. They start when first needed, and end with the program.

    Args:
        servers: Each server by name, as under `mcpServers` in a config file: a `command` with
            `args`, `env` and `cwd`, or a `url` with `headers`.
        include: The only tools to offer, by name or by a pattern such as `get_*`.
        exclude: Tools to leave out, named in the same way.
        pinned: Tools to have in every request, when the tools are so many that they are searched.
        needs_approval: Pause for a person before each tool that its server does not mark read-only.
            `True` and `"writes"` both mean that.
        timeout: The seconds that a server may take to start, or to answer a call.
        workspace: The folder that `${workspaceFolder}` stands for.
    """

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
        self._connections = [
            Connection(name, server, timeout)
            for name, server in config.read_servers(servers, Path(workspace).absolute()).items()
        ]
        self._include = [include] if isinstance(include, str) else include
        self._exclude = [exclude] if isinstance(exclude, str) else exclude
        self._pinned = [pinned] if isinstance(pinned, str) else pinned
        self._needs_approval = approval_rule(needs_approval, writes=True)
        self._tools: list[Tool] | None = None

    @classmethod
    def from_config(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Use the servers in a JSON file's `mcpServers`."""
        file = Path(path).expanduser()
        options.setdefault("workspace", config.workspace_of(file))
        return cls(config.read_file(file), **options)

    def get_tools(self) -> list[Tool]:
        """Wait for the servers to list their tools. In async code, `async with` does that first."""
        if self._tools is None:
            self._tools = wait_for(self._list_tools())
        return list(self._tools)

    def close(self) -> None:
        """End the servers now. A later call of a tool starts its server again."""
        wait_for(self._close())

    def __enter__(self) -> Self:
        self.get_tools()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        self._tools = await asyncio.wrap_future(submit(self._list_tools()))
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.wrap_future(submit(self._close()))

    async def _close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))

    async def _list_tools(self) -> list[Tool]:
        try:
            listings = await asyncio.gather(*(each.list_tools() for each in self._connections))
            return self._choose(dict(zip(self._connections, listings, strict=True)))
        except BaseException:
            await self._close()
            raise

    def _choose(self, listings: dict[Connection, list[types.Tool]]) -> list[Tool]:
        uses = Counter(listed.name for listing in listings.values() for listed in listing)
        tools, known = [], list(uses)
        for connection, listing in listings.items():
            server = connection.server
            for listed in listing:
                names = listed.name, f"{connection.name}_{listed.name}"
                known.append(names[1])
                if _is_wanted(names, self._include, self._exclude) and _is_wanted(
                    names, server.include, server.exclude
                ):
                    tools.append(self._tool(names[uses[listed.name] > 1], connection, listed))
        # A misspelt exclusion would leave a tool that was thought to be gone.
        for pattern in (*(self._include or ()), *self._exclude, *self._pinned):
            if "*" not in pattern and not _matches(known, [pattern]):
                alike = ", ".join(closest(pattern, uses))
                raise UsageError(f"No MCP server has a tool {pattern!r}. The closest are: {alike}.")
        return tools

    def _tool(self, name: str, connection: Connection, listed: types.Tool) -> Tool:
        async def call(**args: Any) -> str | list[object]:
            result = await asyncio.wrap_future(submit(connection.call(listed.name, args)))
            text = result_text(to_jsonable(value_of(result)))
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


def _is_wanted(
    names: Collection[str], include: Collection[str] | None, exclude: Collection[str]
) -> bool:
    return (include is None or _matches(names, include)) and not _matches(names, exclude)


def _matches(names: Collection[str], patterns: Collection[str]) -> bool:
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)
