"""The `mcpServers` format that MCP clients share."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
)

from gofer.core.errors import UsageError

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?}")


def _expand(text: str) -> str:
    """Fill in `${NAME}`, `${env:NAME}` and `${NAME:-default}` from the environment."""

    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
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
    """How to reach one server. Other clients' own settings are ignored."""

    command: Text | None = None
    args: list[Text] = []
    env: dict[str, Text] = {}
    cwd: Text | None = None
    url: Text | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, Text] = {}
    transport: str = Field("", validation_alias=AliasChoices("type", "transport"))

    def redact(self, text: str) -> str:
        """Take out of a message whatever may be a key. Some services put theirs in the URL."""
        values = [self.url or "", *self.env.values(), *self.headers.values()]
        for word in " ".join(values).split():
            if len(word) >= 8:
                text = text.replace(word, "[hidden]")
        return text


def read_file(path: str | os.PathLike[str]) -> Any:
    try:
        config = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise UsageError(f"The MCP config {path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"The MCP config {path} is not Unicode text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise UsageError(
            f"The MCP config {path} is not valid JSON: {error}. JSON has no comments and no "
            "trailing commas, and each backslash in a path must be doubled."
        ) from None
    for key in ("mcpServers", "servers"):  # the second is VS Code's
        if isinstance(config, dict) and key in config:
            return config[key]
    raise UsageError(f'The MCP config {path} has no "mcpServers" object.')


def read_servers(entries: object) -> dict[str, Server]:
    if not isinstance(entries, Mapping) or not all(
        isinstance(e, Mapping) for e in entries.values()
    ):
        raise UsageError(
            'MCP servers are given by name: {"NAME": {"command": ..., "args": [...]}} '
            'or {"NAME": {"url": ...}}.'
        )
    return {
        name: _read_server(name, entry)
        for name, entry in entries.items()
        if not entry.get("disabled")
    }


def _read_server(name: str, entry: Mapping[str, Any]) -> Server:
    try:
        server = Server.model_validate({k: v for k, v in entry.items() if v is not None})
    except ValidationError as error:  # whose own text would quote the values, keys among them
        first = error.errors()[0]
        where, what = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise UsageError(f"In the MCP server {name!r}, {where}: {what}.") from None
    if bool(server.command) == bool(server.url):
        raise UsageError(f'The MCP server {name!r} needs either a "command" or a "url".')
    if server.url and not server.url.startswith(("http://", "https://")):
        raise UsageError(f"The url of the MCP server {name!r} must start with http:// or https://.")
    return server
