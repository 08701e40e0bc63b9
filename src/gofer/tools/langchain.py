"""LangChain's tools as gofer's. They are known by their attributes, with no import."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import lru_cache
from typing import Any

from gofer.core.errors import ToolException
from gofer.tools.tool import Tool

configurable: ContextVar[Mapping[str, Any]] = ContextVar("configurable", default={})  # noqa: B039
"""That part of a classic call's `config`, which LangChain's tools may read."""


def is_langchain(value: object, *kinds: str) -> bool:
    """Say whether a value is of any LangChain class, or of a named one, without importing any."""
    kind: type = type(value)
    names = _langchain_bases(kind)
    return not names.isdisjoint(kinds) if kinds else bool(names)


@lru_cache(1024)
def _langchain_bases(kind: type) -> frozenset[str]:
    return frozenset(b.__name__ for b in kind.__mro__ if b.__module__.startswith("langchain"))


def as_tool(theirs: Any) -> Tool:
    """Wrap a `BaseTool`. It still validates its own arguments and applies its own handlers.

    Its `metadata["gofer"]` may hold options of gofer's, such as `needs_approval`.
    """
    response_format: Any = getattr(theirs, "response_format", "content")
    if response_format != "content":  # so that it returns the pair, with its artifact
        theirs = copy(theirs)
        theirs.response_format = "content"

    def run(**args: Any) -> Any:
        with _their_exceptions():
            return theirs.invoke(args, {"configurable": configurable.get()})

    async def arun(**args: Any) -> Any:
        with _their_exceptions():
            return await theirs.ainvoke(args, {"configurable": configurable.get()})

    # A tool made from one function has None for the other. A subclass has neither attribute.
    return Tool(
        theirs.name,
        run if getattr(theirs, "func", True) else None,
        theirs.description,
        coroutine=arun if getattr(theirs, "coroutine", True) else None,
        args_schema=_schema_of(theirs),
        return_direct=theirs.return_direct,
        response_format=response_format,
        **(getattr(theirs, "metadata", None) or {}).get("gofer", {}),
    )


def _schema_of(theirs: Any) -> dict[str, Any]:
    if theirs.args_schema is None and hasattr(theirs, "func"):
        # `Tool(name, func, description)`, whose `tool_call_schema` describes the wrong function.
        return {"properties": theirs.args, "required": list(theirs.args)}
    schema = theirs.tool_call_schema
    if not isinstance(schema, dict):
        is_pydantic_2 = hasattr(schema, "model_json_schema")
        schema = schema.model_json_schema() if is_pydantic_2 else schema.schema()
    return {key: value for key, value in schema.items() if key != "description"}


@contextmanager
def _their_exceptions() -> Iterator[None]:
    """LangChain's `ToolException` means what gofer's does: these words are for the model."""
    try:
        yield
    except Exception as error:
        if any(kind.__name__ == "ToolException" for kind in type(error).__mro__):
            raise ToolException(str(error)) from error
        raise
