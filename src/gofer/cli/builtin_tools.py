"""The toolkits that a command line can name. Each is imported only when it is asked for."""

from collections.abc import Callable, Iterable
from pathlib import Path

from platformdirs import user_data_path

import gofer
from gofer.core.errors import UsageError
from gofer.toolkits.folder import SKILLS_FOLDER
from gofer.tools.collect import as_tools
from gofer.tools.tool import Tool

# By how each is written, where brackets mark what may be left out.
_MAKERS: dict[str, Callable[..., object]] = {
    "calculator": lambda: gofer.calculator,
    "ask_user": lambda: gofer.ask_user,
    "shell[:FOLDER]": lambda folder=".", **access: gofer.ShellTool(folder, **access),
    "files[:ROOT]": lambda root=".", **access: gofer.FileToolkit(root, **access),
    "workspace[:ROOT]": lambda root=None, **access: gofer.Workspace(
        root or user_data_path("gofer", appauthor=False) / "workspaces", **access
    ),
    "skills[:FOLDER]": lambda folder=SKILLS_FOLDER: gofer.SkillToolkit(folder),
    "memory": lambda: gofer.MemoryToolkit(),
    "docs[:FOLDER]": lambda folder=".", **access: gofer.DocumentToolkit(folder, **access),
    "python[:FOLDER]": lambda folder=None: gofer.PythonTool(folder),
    "sql:FILE|URL": lambda source: gofer.SQLDatabaseToolkit.from_spec(source),
    "json:FILE": lambda path: gofer.JsonToolkit(gofer.JsonSpec.from_file(path)),
    "web": lambda: gofer.WebToolkit(),
    "github": lambda: gofer.GitHubToolkit.from_github_api_wrapper(gofer.GitHubAPIWrapper()),
    "mcp:CONFIG": lambda path: _mcp_servers(path),
}

ACCESS = {
    "shell": ("readable", "writable", "allow", "network"),
    "workspace": ("readable", "network"),
    "files": ("allow",),
    "docs": ("allow",),
}
"""The options that widen what a toolkit can reach."""


def _mcp_servers(config: str) -> object:
    from gofer.cli.mcp_servers import open_servers

    return open_servers(Path(config).expanduser().absolute())


def _name(form: str) -> str:
    return form.partition(":")[0].rstrip("[")


NAMES = {_name(form): form for form in _MAKERS} | {"terminal": "shell[:FOLDER]"}
"""Each name, and how it is written."""


def skill_folders(specs: Iterable[str]) -> list[Path]:
    """Find the folders of skills that these name."""
    parts = (spec.partition(":") for spec in specs)
    named = (place.strip() for name, _, place in parts if name.strip().lower() == "skills")
    return [path for place in named if (path := Path(place or SKILLS_FOLDER).expanduser()).is_dir()]


def mcp_toolkits(specs: Iterable[str]) -> list[object]:
    """Find the MCP toolkits that these name."""
    parts = (spec.partition(":") for spec in specs)
    return [_mcp_servers(path.strip()) for name, _, path in parts if name.strip().lower() == "mcp"]


def builtin_tools(spec: str, **access: object) -> list[Tool]:
    """Make the tools that `NAME` or `NAME:ARGUMENT` stands for, with the `access` it takes."""
    name, _, argument = (part.strip() for part in spec.partition(":"))
    form = NAMES.get(name.lower())
    if form is None:
        raise UsageError(f"There is no built-in tool {name!r}. There are: {', '.join(_MAKERS)}.")
    if "[" not in form and bool(argument) != (":" in form):
        raise UsageError(f"Write the tool {name!r} as {form}.")
    make = _MAKERS[form]
    options = {key: access[key] for key in ACCESS.get(_name(form), ()) if key in access}
    return as_tools([make(argument, **options) if argument else make(**options)])
