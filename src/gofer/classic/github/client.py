"""Requests to one repository: logging in, pages, rate limits, and errors a model can act on."""

import math
import ssl
from collections.abc import Iterator
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote

import truststore

from gofer.core.errors import ToolException, UsageError
from gofer.core.text import shorten
from gofer.extras import needs_extra

# Hidden from type checkers. They would read githubkit's generated models for every program that
# imports gofer, and that takes minutes.
with needs_extra("github"):
    githubkit = import_module("githubkit")
    failures = import_module("githubkit.exception")

_API_VERSION = "2026-03-10"
_RETRIES = 2
_LONGEST_WAIT = timedelta(seconds=60)


class Refused(ToolException):
    """GitHub answered with an error."""

    def __init__(self, status: int, reason: str, advice: str) -> None:
        super().__init__(f"GitHub answered {status} ({reason}). {advice}")
        self.status, self.reason = status, reason


class Client:
    def __init__(
        self, repository: str, login: str | tuple[str, str], base_url: str, read_only: bool
    ) -> None:
        """Log in with a token, or with an App's id and private key."""
        self.name, self.read_only = repository, read_only
        self._base_url = base_url.rstrip("/") + "/"
        try:
            if isinstance(login, str):
                self._connect(githubkit.TokenAuthStrategy(login))
            else:
                app = githubkit.AppAuthStrategy(login[0], _read_key(login[1]))
                self._connect(app)
                installation = self.get("installation")["id"]
                self._connect(app.as_installation(installation, [repository.partition("/")[2]]))
            about = self.get("")
        except ToolException as error:
            cause = f"{error.status} {error.reason}" if isinstance(error, Refused) else error
            check = (
                "the token may read it" if isinstance(login, str) else "the App is installed on it"
            )
            raise UsageError(
                f"The repository {repository} cannot be opened ({cause}). Check its name and the "
                f"credentials, and that {check}."
            ) from None
        self.name = about["full_name"]  # a renamed repository redirects, which would undo a POST
        self.default_branch: str = about["default_branch"]

    def _connect(self, auth: Any) -> None:
        self._github = githubkit.GitHub(
            auth,
            base_url=self._base_url,
            user_agent="gofer",
            timeout=30,
            ssl_verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            cache_strategy=githubkit.cache.MemCacheStrategy(),  # the default one is shared
            http_cache=False,
            auto_retry=_retry,
        )

    def get(self, path: str, **params: Any) -> Any:
        return self._request("GET", self._url(path), params=params).json()

    def get_bytes(self, path: str, **params: Any) -> bytes:
        return bytes(self._request("GET", self._url(path), "raw+json", params=params).content)

    def send(self, method: str, path: str, **body: Any) -> Any:
        if self.read_only:
            raise ToolException("This repository is open for reading only.")
        return self._request(method, self._url(path), json=body).json()

    def each(self, path: str, **params: Any) -> Iterator[Any]:
        """Yield a list's items, and fetch each page only when it is reached."""
        response = self._request("GET", self._url(path), params={**params, "per_page": 100})
        while True:
            yield from response.json()
            if not (following := response.raw_response.links.get("next")):
                return
            if not following["url"].startswith(self._base_url):  # the token would go with it
                raise ToolException("The list goes on at another host, which is not followed.")
            response = self._request("GET", following["url"])

    def search(self, kind: str, query: str, count: int) -> Any:
        params = {"q": f"{query} repo:{self.name}", "per_page": count}
        return self._request("GET", f"search/{kind}", "text-match+json", params=params).json()

    def _url(self, path: str) -> str:
        return quote(f"repos/{self.name}/{path}".rstrip("/"))

    def _request(self, method: str, url: str, form: str = "", **request: Any) -> Any:
        headers = {
            "Accept": f"application/vnd.github.{form}" if form else "application/vnd.github+json",
            "X-GitHub-Api-Version": _API_VERSION,
        }
        try:
            return self._github.request(method, url, headers=headers, **request)
        except failures.RequestError as error:
            raise _explain(error, method) from None


def _read_key(key: str) -> str:
    if "-----BEGIN" in key:
        return key.replace("\\n", "\n")  # as a one-line setting holds it
    try:
        return Path(key).expanduser().read_text("utf-8-sig")
    except (OSError, ValueError):  # whose text would quote the value, which may be a mangled key
        raise UsageError(
            "GITHUB_APP_PRIVATE_KEY is neither a key in PEM form nor the path of a readable one."
        ) from None


def _retry(error: Any, count: int) -> Any:
    """Wait out a short rate limit. Repeat only a read after a fault: a write may have happened."""
    if count >= _RETRIES or not isinstance(error, failures.RequestFailed):
        return githubkit.typing.RetryOption(False)
    if (wait := _rate_limit_wait(error)) is not None:
        return githubkit.typing.RetryOption(wait <= _LONGEST_WAIT, max(wait, timedelta(seconds=1)))
    is_fault = error.response.status_code >= 500
    return githubkit.typing.RetryOption(
        is_fault and error.request.method == "GET", timedelta(seconds=1 + count)
    )


def _rate_limit_wait(error: Any) -> timedelta | None:
    if isinstance(error, failures.RateLimitExceeded):
        asked: timedelta = error.retry_after
        return asked
    # A secondary limit may come with no headers, and then GitHub asks for a minute.
    status = error.response.status_code
    is_limit = status == 429 or (status == 403 and "rate limit" in error.response.text)
    return timedelta(minutes=1) if is_limit else None


def _explain(error: Any, method: str) -> ToolException:
    if isinstance(error.exc, failures.RequestFailed):  # the App's own request, for a token
        error = error.exc
    again = "Try again." if method == "GET" else "It may have taken effect: check before you retry."
    if not isinstance(error, failures.RequestFailed):
        return ToolException(
            f"The request to GitHub failed with {type(error.exc).__name__}. {again}"
        )
    status = error.response.status_code
    if (wait := _rate_limit_wait(error)) is not None:
        minutes = max(math.ceil(wait / timedelta(minutes=1)), 1)
        advice = f"The rate limit lifts in about {minutes} min. Stop, and tell the user."
    elif status in (401, 403):
        advice = "The credentials do not permit this. Tell the user."
    elif status == 404:
        advice = "Check the name or number against a listing."
    else:
        advice = again if status >= 500 else "Change the request to suit."
    return Refused(status, _reason(error.response), advice)


def _reason(response: Any) -> str:
    try:
        body = response.json()
        details = (
            e.get("message", e) if isinstance(e, dict) else e for e in body.get("errors", [])
        )
        return shorten(": ".join(map(str, [body["message"], *details])), 500)
    except (AttributeError, KeyError, ValueError):  # a proxy's own error page
        return str(response.raw_response.reason_phrase)
