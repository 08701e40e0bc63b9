"""What a list of tools may hold."""

from collections.abc import Callable, Container, Iterable
from contextvars import ContextVar
from copy import copy
from itertools import count
from typing import Any

from gofer.core.errors import UsageError
from gofer.tools import signature
from gofer.tools.decorator import FunctionTool, tool
from gofer.tools.tool import Tool

run_cleanups: ContextVar[list[Callable[[], object]]] = ContextVar("run_cleanups")
"""Is set while a function chooses a run's tools, so that what is made for it can end with it."""


def chooses_tools(given: Any) -> bool:
    """Tell a function from the `Context` to tools from a function that is itself one tool."""
    if not callable(given) or isinstance(given, Tool | type) or hasattr(given, "tool_call_schema"):
        return False
    found = signature.signature_of(given)
    needed = [each for each in signature.named_parameters(given) if each.default is each.empty]
    if len(needed) != 1 or found.return_annotation in (str, "str"):
        return False
    if needed[0].annotation is found.empty:
        return needed[0].name in ("ctx", "context") or not signature.docstring_of(given)
    return needed[0].name in signature.context_parameters(given)


def as_tools(items: Iterable[object]) -> list[Tool]:
    """Flatten tools, plain functions, toolkits, agents and LangChain's tools into one list."""
    tools: dict[str, Tool] = {}
    prefixes: dict[object, str] = {}
    for found in _flatten(items):
        if found.database and tools.get(found.name) is not found:
            prefix = prefixes.setdefault(found.database, _free_prefix(found.name, tools))
            if prefix:
                found = copy(found)
                found.name = prefix + found.name
        if tools.setdefault(found.name, found) is not found:
            raise UsageError(f"Two tools are named {found.name!r}. Give one another name.")
    return list(tools.values())


def _free_prefix(name: str, taken: Container[str]) -> str:
    prefixes = (f"db{n}_" if n > 1 else "" for n in count(1))
    return next(prefix for prefix in prefixes if prefix + name not in taken)


def instructions_of(tools: Iterable[Tool]) -> str:
    return "\n\n".join(dict.fromkeys(tool.instructions for tool in tools if tool.instructions))


def _flatten(item: Any) -> Iterable[Tool]:
    if isinstance(item, FunctionTool) and item.is_unbound:
        raise UsageError(
            f"{item.name} is a method. Take it from an instance of its class, and not the class."
        )
    if isinstance(item, Tool):
        return [item]
    if isinstance(item, type):
        raise UsageError(
            f"{item.__name__} is a class. Put an instance among the tools: {item.__name__}(...)."
        )
    if hasattr(item, "get_tools"):
        return _flatten(item.get_tools())
    if hasattr(item, "as_tool") and not hasattr(item, "tool_call_schema"):
        return [item.as_tool()]
    if hasattr(item, "tool_call_schema"):
        from gofer.tools.langchain import as_tool

        return [as_tool(item)]
    if callable(item):
        return _flatten(tool(item))
    if isinstance(item, Iterable) and not isinstance(item, str | bytes | dict):
        return [found for each in item for found in _flatten(each)]
    advice = "Use a function, a Tool, a toolkit or an Agent."
    if isinstance(item, dict) and "type" in item:
        advice += " A provider's own tool goes to the model: HostedModel(..., tools=[...])."
    raise UsageError(f"{item!r:.100} is not a tool. {advice}")
