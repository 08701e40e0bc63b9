"""The `mcpServers` format that MCP clients share."""

import io
import json
import os
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
)

from gofer.core.errors import UsageError
from gofer.parsing.lenient_json import read_json
from gofer.reading import decode

_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>\w+|/|input:[^}]+?)(?::-(?P<default>[^}]*))?}")

_KEYS = (
    "command", "args", "env", "envFile", "cwd", "url", "serverUrl", "httpUrl", "headers", "auth",
    "type", "transport", "required", "disabled", "includeTools", "excludeTools", "disabledTools",
)  # fmt: skip
_OTHERS_KEYS = ("transportType", "oauth")
"""Cline's and Claude Code's, which only look like slips."""


def _expand(text: str, info: ValidationInfo) -> str:
    """Fill in `${NAME}`, `${env:NAME}` and `${NAME:-default}`, and the editors' own variables."""

    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if info.context and name in info.context:
            return str(info.context[name])
        if name.startswith("input:"):  # VS Code would ask for it
            name = re.sub(r"\W", "_", name.removeprefix("input:")).upper()
        if default is None and name not in os.environ:
            raise ValueError(f"the environment variable {name} is not set")
        return os.environ.get(name) or default or ""

    return _VARIABLE.sub(value, text)


def _spell(value: object) -> object:
    """People leave the quotes off ports and flags, and pass paths from Python."""
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    return str(value) if isinstance(value, Path) else value


Text = Annotated[str, BeforeValidator(_spell), AfterValidator(_expand)]


class Server(BaseModel):
    """How to reach one server."""

    command: Text | None = None
    args: list[Text] = []
    env: dict[str, Text] = {}
    env_file: Text | None = Field(None, validation_alias="envFile")
    cwd: Text | None = None
    url: Text | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, Text] = {}
    auth: Any = Field(None, repr=False)
    required: bool = False
    transport: str = Field("", validation_alias=AliasChoices("type", "transport"))
    include: list[str] | None = Field(None, validation_alias="includeTools")
    exclude: list[str] = Field([], validation_alias=AliasChoices("excludeTools", "disabledTools"))

    @property
    def has_key(self) -> bool:
        """Its requests have an `Authorization` header, which a sign-in would take away."""
        return (
            "authorization" in map(str.lower, self.headers)
            or "@" in urlsplit(self.url or "").netloc
        )

    def redact(self, text: str) -> str:
        """Take out of a message whatever may be a key. Some services put theirs in the URL."""
        values = [self.url or "", *self.env.values(), *self.headers.values()]
        for word in " ".join(values).split():
            if len(word) >= 8:
                text = text.replace(word, "[hidden]")
        return text


def read_file(path: Path) -> Any:
    text = _read_text(path, "The MCP config")
    try:
        config = json.loads(text)
    except json.JSONDecodeError as error:
        config = None
        with suppress(ValueError):  # whose text would quote the file, keys among it
            config = read_json(text)  # editors allow comments and trailing commas
        if not isinstance(config, dict):
            raise UsageError(
                f"The MCP config {path} is not valid JSON: {error}. Check its commas and quotes, "
                "and that each backslash in a path is doubled."
            ) from None
    match config:
        case {"mcpServers": servers} | {"servers": servers} | {"mcp": {"servers": servers}}:
            return servers
    raise UsageError(f'The MCP config {path} has no "mcpServers" object.')


def _read_text(path: Path, what: str) -> str:
    try:
        return decode(path.read_bytes(), str(path)).text
    except OSError as error:
        raise UsageError(f"{what} {path} cannot be read: {error.strerror}.") from None


def workspace_of(path: Path) -> Path:
    """The project that a config file belongs to: the parent of a folder such as `.vscode`."""
    folder = path.absolute().parent
    return folder.parent if folder.name.startswith(".") else Path.cwd()


def read_servers(entries: object, workspace: Path) -> dict[str, Server]:
    if not isinstance(entries, Mapping) or not all(
        isinstance(e, Mapping) for e in entries.values()
    ):
        raise UsageError(
            'MCP servers are given by name: {"NAME": {"command": ..., "args": [...]}} '
            'or {"NAME": {"url": ...}}.'
        )
    return {
        name: _read_server(name, entry, workspace)
        for name, entry in entries.items()
        if not entry.get("disabled")
    }


def _read_server(name: str, entry: Mapping[str, Any], workspace: Path) -> Server:
    variables = {
        "workspaceFolder": workspace,
        "workspaceRoot": workspace,
        "workspaceFolderBasename": workspace.name,
        "userHome": os.path.expanduser("~"),  # noqa: PTH111 (`Path.home` raises if there is none)
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    given = _known_keys(name, entry)
    try:
        server = Server.model_validate(given, context=variables)
    except ValidationError as error:  # whose own text would quote the values, keys among them
        first = error.errors()[0]
        where, what = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise UsageError(f"In the MCP server {name!r}, {where}: {what}.") from None
    if bool(server.command) == bool(server.url):
        raise UsageError(f'The MCP server {name!r} needs either a "command" or a "url".')
    if server.url and not server.url.startswith(("http://", "https://")):
        raise UsageError(f"The url of the MCP server {name!r} must start with http:// or https://.")
    is_auth = hasattr(server.auth, "async_auth_flow") or callable(server.auth)
    if server.auth is not None and not (server.url and is_auth):
        raise UsageError(
            f'In the MCP server {name!r}, "auth" goes with a "url", and is an auth object of '
            "mcp.client.oauth or a function from the Context to one. The command needs none."
        )
    if server.env_file:
        from dotenv import dotenv_values

        text = _read_text(workspace / server.env_file, "The envFile")
        values = dotenv_values(stream=io.StringIO(text))
        server.env = {key: value for key, value in values.items() if value} | server.env
    return server


def _known_keys(name: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    """Other clients have keys of their own. But to pass over a slip could leave a tool exposed."""
    known = {}
    for key, value in entry.items():
        problem = f"The MCP server {name!r} has the unknown key {key!r}."
        is_slip = key in ("include", "exclude") or get_close_matches(str(key), _KEYS, cutoff=0.8)
        if key == "auth" and isinstance(value, dict):
            warnings.warn(
                f'The "auth" of the MCP server {name!r} is another client\'s. It is ignored.',
                stacklevel=1,
            )
        elif key in _KEYS:
            known[key] = value
        elif is_slip and key not in _OTHERS_KEYS:
            raise UsageError(f"{problem} An entry may have: {', '.join(_KEYS)}.")
        else:
            warnings.warn(f"{problem} It is ignored.", stacklevel=1)
    return {key: value for key, value in known.items() if value is not None}
