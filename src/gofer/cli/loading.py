"""Importing a user's Python files, and finding the tools or the agent in them."""

import sys
import traceback
from collections.abc import Sequence
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from gofer.cli.builtin_tools import NAMES, builtin_tools, skill_folders
from gofer.cli.discovery import discover
from gofer.core.errors import GoferError, UsageError
from gofer.runtime.base import BaseAgent
from gofer.tools.collect import as_tools
from gofer.tools.tool import Tool


def is_file(spec: str) -> bool:
    """Tell a Python file from a built-in tool, whose argument may end in `.py` too."""
    return spec.lower().endswith(".py") and spec.partition(":")[0].lower() not in NAMES


def load_tools(specs: Sequence[str], **access: Any) -> list[Tool]:
    if skills := skill_folders(specs):  # so that the shell can run their scripts
        access["readable"] = [*access.get("readable", ()), *skills]
    return as_tools(
        _tools_in(spec) if is_file(spec) else builtin_tools(spec, **access)
        for spec in dict.fromkeys(specs)
    )


def split_agent(spec: str) -> tuple[str, str]:
    """Split `FILE.py:NAME`. The name may be missing, and the path may hold a colon."""
    file, _, name = spec.rpartition(":")
    return (file, name) if file and name.isidentifier() else (spec, "")


def load_agent(spec: str) -> BaseAgent:
    """Find the agent at `FILE.py:NAME`, or the only one in `FILE.py`."""
    file, name = split_agent(spec)
    values = vars(import_file(file))
    agents = {key: value for key, value in values.items() if isinstance(value, BaseAgent)}
    if name in agents:
        return agents[name]
    if not name and len(agents) == 1:
        return agents.popitem()[1]
    if name in values:
        problem = f"{spec} is a {type(values[name]).__name__}, not an Agent or an AgentExecutor."
    else:
        problem = f"{file} has nothing named {name}." if name else f"Which agent of {file}?"
    names = " or ".join(f"{file}:{key}" for key in agents)
    way_out = f"Use {names}." if agents else "It has no Agent or AgentExecutor at its top level."
    raise UsageError(f"{problem} {way_out}")


def import_file(file: str) -> ModuleType:
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    try:
        return _execute(path)
    except (Exception, SystemExit) as error:
        raise UsageError(f"{file} cannot be loaded. {_locate(error, path)}") from error


@cache
def _execute(path: Path) -> ModuleType:
    # Last, so that a user's `email.py` does not hide the module that a library needs.
    sys.path.append(str(path.parent))
    name = path.stem
    known = name.isidentifier() and name != "__main__" and find_spec(name)
    if not known or known.origin != str(path):
        name = f"_gofer_file_{len(sys.modules)}"
    if name not in sys.modules:  # as it is if another of the user's files imported it
        spec = spec_from_loader(name, loader := SourceFileLoader(name, str(path)))
        assert spec
        sys.modules[name] = module_from_spec(spec)
        loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _locate(error: BaseException, path: Path) -> str:
    """Name the cause, and the last line of the user's own code that led to it."""
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    if isinstance(error, SyntaxError | ValueError) and b"\0" in path.read_bytes():
        return "It holds null bytes, as UTF-16 does. Save it as UTF-8."
    cause = str(error) if isinstance(error, GoferError) else f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).parent == path.parent]
    return f"{own[-1].filename}, line {own[-1].lineno}: {cause}" if own else cause


def _tools_in(file: str) -> list[Tool]:
    module = import_file(file)
    listed = vars(module).get("tools", vars(module).get("TOOLS"))
    try:
        found = as_tools(listed if isinstance(listed, list | tuple) else discover(module))
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from error
    if not found:
        raise UsageError(
            f"{file} has no tools. Mark a function with @tool, "
            "or give it a docstring and type hints."
        )
    return found
