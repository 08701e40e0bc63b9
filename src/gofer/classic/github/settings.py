"""Which repository to open, and as whom: from keywords, or else from the environment."""

import os
import re

from gofer.core.errors import UsageError


def setting(given: object, variable: str) -> str:
    return str(given or os.environ.get(variable, "")).strip()


def repository(given: str | None) -> str:
    text = setting(given, "GITHUB_REPOSITORY")
    found = re.fullmatch(r"(?:https://[^/]+/)?([\w-]+/[\w.-]+?)(?:\.git)?/?", text)
    if not found:
        raise UsageError("Set GITHUB_REPOSITORY, or pass github_repository=, as OWNER/NAME.")
    return found[1]


def login(token: str | None, app_id: str | int | None, key: str | None) -> str | tuple[str, str]:
    """A token that was passed wins. In the environment an App does, as Actions sets both."""
    app = setting(app_id, "GITHUB_APP_ID"), setting(key, "GITHUB_APP_PRIVATE_KEY")
    if all(app) and not token:
        return app
    if token or (not any(app) and setting(None, "GITHUB_TOKEN")):
        return setting(token, "GITHUB_TOKEN")
    raise UsageError(
        "To log in to GitHub, set both GITHUB_APP_ID and GITHUB_APP_PRIVATE_KEY, "
        "or neither and GITHUB_TOKEN."
    )
