"""`@tool`, which makes a tool from a function's signature and docstring."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack, overload

from pydantic import BaseModel

from gofer.core.errors import UsageError
from gofer.tools import schema
from gofer.tools.tool import Tool, ToolOptions


@overload
def tool(function: Callable[..., Any], /, **options: Any) -> Tool: ...
@overload
def tool(
    name: str | None = None,
    /,
    *,
    description: str | None = None,
    args_schema: type[BaseModel] | dict[str, Any] | None = None,
    infer_schema: bool = True,
    parse_docstring: bool = False,
    error_on_invalid_docstring: bool = True,
    **options: Unpack[ToolOptions],
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(name_or_function: Any = None, /, **options: Any) -> Any:
    """Make a tool of a function, from its signature and its docstring."""
    if callable(name_or_function):
        return _from_function(None, name_or_function, **options)
    return partial(_from_function, name_or_function, **options)


def _from_function(
    name: str | None,
    function: Callable[..., Any],
    *,
    description: str | None = None,
    args_schema: type[BaseModel] | dict[str, Any] | None = None,
    infer_schema: bool = True,
    parse_docstring: bool = False,
    error_on_invalid_docstring: bool = True,
    **options: Unpack[ToolOptions],
) -> Tool:
    named = getattr(function, "func", function)  # sees through `partial`
    name = name or getattr(named, "__name__", type(named).__name__)
    description = (
        description
        or inspect.getdoc(named)
        or (inspect.cleandoc(args_schema.__doc__ or "") if isinstance(args_schema, type) else "")
    )
    if not description:
        raise UsageError(f"The tool {name!r} needs a docstring, to tell the model what it does.")
    if args_schema is None and not infer_schema:
        return Tool(name, function, description, **options)
    brief, described = schema.read_docstring(description)
    strangers = described.keys() - inspect.signature(function).parameters.keys()
    if parse_docstring and error_on_invalid_docstring and strangers:
        raise UsageError(
            f"The docstring of {name!r} describes {min(strangers)!r}, "
            "which is not one of its arguments."
        )
    try:
        arguments = args_schema or schema.arguments_of(function, described)
        made = Tool(
            name,
            function,
            brief if parse_docstring else description,
            args_schema=arguments,
            **options,
        )
    except (NameError, TypeError, RuntimeError) as error:  # pydantic's own errors are among these
        raise UsageError(
            f"The arguments of the tool {name!r} cannot be described to a model. Annotate them "
            f"with JSON's types, pydantic models or dataclasses. ({str(error).splitlines()[0]})"
        ) from error
    if args_schema is None:  # the schema now describes each argument, so do not pay for that twice
        made._brief = {description: brief or description}
    return made
