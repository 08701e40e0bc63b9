"""The servers of `--tools mcp:CONFIG`, to which the person at the terminal signs in once."""

import sys
import warnings
from functools import cache, partial
from pathlib import Path

from platformdirs import user_data_path

from gofer.cli.output import say
from gofer.extras import needs_extra
from gofer.models.transport.route import is_local
from gofer.toolkits.mcp import MCPToolkit

with needs_extra("mcp"):
    import httpx2
    from mcp.client import oauth


@cache
def open_servers(config: Path) -> MCPToolkit:
    with warnings.catch_warnings(record=True) as caught:
        toolkit = MCPToolkit.from_config(config)
        for name, server in toolkit.servers.items():
            if server.url and not server.has_key:
                server.auth = _auth_for(name, server.url)
        try:
            toolkit.get_tools()
        finally:
            for warning in caught:
                say(str(warning.message))
    return toolkit


class _Tokens(oauth.FileOAuthStore):
    def __init__(self) -> None:
        # The file tools and the sandbox hide a folder of this name from the model.
        self.folder = user_data_path("gofer", appauthor=False) / ".secrets"
        super().__init__(self.folder, encryption_key=None)

    async def get(self, key: oauth.StoreKey) -> str | None:
        """Make no file for a server that wants no sign-in, since the home may be read-only."""
        return await super().get(key) if self.folder.exists() else None


def _auth_for(name: str, url: str) -> oauth.UserAuth:
    async def sign_in(auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
        if not sys.stderr.isatty():
            raise oauth.OAuthError("HTTP 401: to sign in, run gofer with it once at a terminal")
        say(f"The MCP server {name} wants you to sign in.")
        await oauth.authorize_in_browser(auth, challenge)

    http = partial(httpx2.AsyncClient, trust_env=not is_local(url))
    app = oauth.OAuthApp(
        "gofer", store=_Tokens(), authorization_handler=sign_in, http_client_factory=http
    )
    return app.auth(url, user_id="local")
