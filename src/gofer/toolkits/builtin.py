"""The toolkits that a command line can name. Each is imported only when it is asked for."""

from collections.abc import Callable
from typing import Any

import gofer
from gofer.core.errors import UsageError
from gofer.tools.tool import Tool, as_tools

_public: Any = gofer  # its names load on first use


def _sql(url: str) -> object:
    database = _public.SQLDatabase.from_uri(url if "://" in url else f"sqlite:///{url}")
    return _public.SQLDatabaseToolkit(db=database)


# By how each is written. What stands in brackets may be left out.
_MAKERS: dict[str, Callable[..., object]] = {
    "calculator": lambda: _public.calculator,
    "shell[:FOLDER]": lambda *folder: _public.ShellTool(*folder),
    "terminal[:FOLDER]": lambda *folder: _public.ShellTool(*folder),
    "files[:ROOT]": lambda *root: _public.FileToolkit(*root),
    "python[:FOLDER]": lambda *folder: _public.PythonTool(*folder),
    "sql:URL": _sql,
    "json:FILE": lambda path: _public.JsonToolkit(spec=_public.JsonSpec.from_file(path)),
    "web": lambda: _public.WebToolkit(),
    "github": lambda: _public.GitHubToolkit.from_github_api_wrapper(_public.GitHubAPIWrapper()),
    "mcp:CONFIG": lambda path: _public.MCPToolkit.from_config(path),
}

NAMES = {form.partition(":")[0].rstrip("["): form for form in _MAKERS}
"""Each name, and how it is written."""


def builtin_tools(spec: str) -> list[Tool]:
    """Make the tools that `NAME` or `NAME:ARGUMENT` stands for."""
    name, _, argument = (part.strip() for part in spec.partition(":"))
    form = NAMES.get(name.lower())
    if form is None:
        raise UsageError(f"There is no built-in tool {name!r}. There are: {', '.join(_MAKERS)}.")
    if "[" not in form and bool(argument) != (":" in form):
        raise UsageError(f"Write the tool {name!r} as {form}.")
    make = _MAKERS[form]
    return as_tools([make(argument) if argument else make()])
