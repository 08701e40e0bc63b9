"""Tool names that every provider accepts."""

import re
from collections.abc import Iterable
from typing import Any
from zlib import crc32

from gofer.core.requests import ToolSpec

# A name that looks like an alias gets an alias too, so that the two can never meet.
_LEGAL = re.compile(r"(?!.*__[0-9a-f]{8}$)[A-Za-z_][A-Za-z0-9_-]{0,63}")


def legal_name(name: str) -> str:
    """The name, or an alias that depends on nothing else, and so is the same in every request."""
    if _LEGAL.fullmatch(name):
        return name
    stem = re.sub(r"[^A-Za-z0-9]+", "_", name).lstrip("_0123456789")[:54].rstrip("_")
    return f"{stem or 'tool'}__{crc32(name.encode(errors='replace')):08x}"


def real_name(written: str, tools: Iterable[ToolSpec]) -> str:
    if "__" not in written:
        return written
    alias = written.rpartition(".")[2]  # some models put `functions.` in front
    return next((tool.name for tool in tools if legal_name(tool.name) == alias), written)


def titled_schema(tool: ToolSpec) -> dict[str, Any]:
    """A tool's parameters. Under an alias they carry the real name, which prompts may use."""
    if legal_name(tool.name) == tool.name:
        return tool.parameters
    return {**tool.parameters, "title": tool.name}
