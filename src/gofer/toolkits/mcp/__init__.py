"""The tools of MCP servers, over stdio and HTTP."""

from __future__ import annotations

import asyncio
import os
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from gofer.core.errors import ToolException
from gofer.core.text import as_text
from gofer.toolkits.bounds import cut
from gofer.toolkits.mcp import config
from gofer.toolkits.mcp.connection import Connection, submit, wait_for
from gofer.tools.tool import Tool

if TYPE_CHECKING:
    from mcp import types

# Far above other tools' limit, since a server's tool may have no way to ask for the rest.
# The runtime shows a long result in pages.
_MAX_CHARS = 200_000


class MCPToolkit:
    """The tools of some MCP servers. They start when first needed, and end with the program.

    Args:
        servers: Each server by name, as under `mcpServers` in a config file: a `command` with
            `args`, `env` and `cwd`, or a `url` with `headers`.
        needs_approval: Pause for a person before each tool that its server does not mark read-only.
        timeout: The seconds that a server may take to start, or to answer a call.
    """

    def __init__(
        self,
        servers: Mapping[str, Mapping[str, Any]],
        *,
        needs_approval: bool = False,
        timeout: float = 120,
    ) -> None:
        self._connections = [
            Connection(name, server, timeout)
            for name, server in config.read_servers(servers).items()
        ]
        self._needs_approval = needs_approval
        self._tools: list[Tool] | None = None

    @classmethod
    def from_config(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Use the servers in a JSON file's `mcpServers`."""
        return cls(config.read_file(path), **options)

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
        except BaseException:
            await self._close()
            raise
        uses = Counter(listed.name for listing in listings for listed in listing)
        return [
            self._tool(connection, listed, is_ambiguous=uses[listed.name] > 1)
            for connection, listing in zip(self._connections, listings, strict=True)
            for listed in listing
        ]

    def _tool(self, connection: Connection, listed: types.Tool, is_ambiguous: bool) -> Tool:
        async def call(**args: Any) -> str:
            result = await asyncio.wrap_future(submit(connection.call(listed.name, args)))
            text = cut(_text_of(result), "Ask for less.", _MAX_CHARS)
            if result.is_error:
                raise ToolException(text or f"{listed.name} failed, and gave no reason.")
            return text or "Done."

        hints = listed.annotations
        only_reads = bool(hints and hints.read_only_hint)
        return Tool(
            f"{connection.name}_{listed.name}" if is_ambiguous else listed.name,
            description=listed.description or listed.title or listed.name,
            coroutine=call,
            args_schema=listed.input_schema,
            idempotent=only_reads or bool(hints and hints.idempotent_hint),
            parallel=only_reads,
            needs_approval=self._needs_approval and not only_reads,
        )


def _text_of(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return as_text(result.structured_content)
    return "\n".join(map(_block_text, result.content))


def _block_text(block: types.ContentBlock) -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    content = block.resource if block.type == "resource" else block
    left_out = f"[Left out: {content.mime_type or 'binary'} content, which is not text.]"
    return getattr(content, "text", left_out)
