"""Telling the tools in a user's file from its imports and helpers."""

import dis
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, ModuleType
from typing import Any

from gofer.cli.output import say
from gofer.core.errors import UsageError
from gofer.tools.collect import as_tools
from gofer.tools.decorator import tool
from gofer.tools.tool import Tool


def discover(module: ModuleType) -> Iterator[Tool]:
    """Yield a file's tools, those of its toolkits, and its typed and documented functions."""
    public = [value for name, value in vars(module).items() if not name.startswith("_")]
    items = [x for value in public for x in (value if isinstance(value, list) else [value])]
    tools = as_tools(item for item in items if isinstance(item, Tool))
    yield from tools
    for item in items:
        if hasattr(type(item), "get_tools") or hasattr(type(item), "tool_call_schema"):
            # `extra = toolkit.get_tools()` would otherwise bring each tool twice.
            known = [(each.name, each.database) for each in tools]
            new = [each for each in as_tools([item]) if (each.name, each.database) not in known]
            tools += new
            yield from new
    # What a tool wraps or calls is its helper. Offering that too would get round its approval.
    helpers = _reached([t.func or t.coroutine for t in tools], module)
    for function in dict.fromkeys(value for value in public if _is_defined_in(module, value)):
        if inspect.unwrap(function) not in helpers and function.__name__ != "main":
            yield from _as_tool(function)


def _as_tool(function: Callable[..., Any]) -> Iterator[Tool]:
    """Take a function with a docstring and type hints. Speak up about one with only either."""
    arguments = inspect.signature(function).parameters.values()
    hinted = [argument.annotation is not argument.empty for argument in arguments]
    if not (function.__doc__ or any(hinted)):
        return
    try:
        if not all(hinted):
            raise UsageError("Each argument of a tool needs a type hint.")
        yield tool(function)
    except UsageError as error:
        say(f"{function.__name__} is left out. {error} Start a helper's name with _.")


def _is_defined_in(module: ModuleType, value: object) -> bool:
    return inspect.isroutine(value) and getattr(value, "__module__", "") == module.__name__


def _reached(functions: list[Any], module: ModuleType) -> set[object]:
    """The module's functions that are among these, or that these call, however indirectly."""
    reached: set[object] = set()
    while functions:
        value = functions.pop()
        if isinstance(value, partial):
            functions.append(value.func)
        elif _is_defined_in(module, value) and (inner := inspect.unwrap(value)) not in reached:
            reached.add(inner)
            functions += map(vars(module).get, _globals_read(getattr(inner, "__code__", None)))
    return reached


def _globals_read(code: object) -> Iterator[str]:
    if isinstance(code, CodeType):
        yield from (
            step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"
        )
        for constant in code.co_consts:  # among them, the code of lambdas and comprehensions
            yield from _globals_read(constant)
