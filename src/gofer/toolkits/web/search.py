"""The search services. Each is a function from a query to results."""

import asyncio
import json
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate
from math import ceil
from typing import Any, NamedTuple

from gofer.core.errors import ToolException, UsageError
from gofer.core.text import shorten
from gofer.drivers.blocking import run_sync
from gofer.drivers.jobs import call
from gofer.extras import needs_extra
from gofer.models.transport.route import is_local
from gofer.toolkits.web.download import read_body, system_trust

with needs_extra("web"):
    import aiohttp

_MAX_REPLY_BYTES = 5_000_000
_ATTEMPTS = 4
_TURN_SECONDS = 1.1  # free plans allow one search a second
_SPENT = "QUOTA_LIMITED"  # Brave's code, in a 429 like any other

_last_turns: dict[tuple[str, str], float] = {}
"""For each address and key, when the last of the searches that it throttled is to try again."""


class Hit(NamedTuple):
    title: str
    url: str
    snippet: str
    date: str


@dataclass(frozen=True)
class Service:
    name: str
    base_url: str
    key: str = field(repr=False)
    seconds: float

    def search(self, query: str, count: int) -> list[Hit]:
        try:
            return _SERVICES[self.name].search(self, query, count)[:count]
        except (AttributeError, KeyError, TypeError):
            raise self.failure("its reply is not a list of results") from None

    def ask(self, method: str, path: str, **request: Any) -> Any:
        async def exchange() -> Any:
            async with (
                asyncio.timeout(self.seconds),
                aiohttp.ClientSession(trust_env=not is_local(self.base_url)) as session,
            ):
                for attempt in range(1, _ATTEMPTS + 1):
                    # A redirect is not followed, since the key would go with it.
                    async with session.request(
                        method,
                        self.base_url + path,
                        allow_redirects=False,
                        ssl=system_trust(),
                        **request,
                    ) as response:
                        body = await read_body(response, _MAX_REPLY_BYTES)
                    if response.status != 429 or attempt == _ATTEMPTS or _SPENT.encode() in body:
                        break
                    if (wait := self._turn(response.headers.get("Retry-After", ""))) is None:
                        break
                    await asyncio.sleep(wait)
            if response.status != 200:
                raise self.refusal(response.status, body.decode(errors="replace"))
            return json.loads(body)

        try:
            return run_sync(call(exchange))
        except TimeoutError:
            raise self.failure(f"no answer in {self.seconds:g} seconds") from None
        except (json.JSONDecodeError, UnicodeError):
            raise self.failure("its reply is not JSON") from None
        except (aiohttp.ClientError, OverflowError) as error:
            raise self.failure(str(error)) from None

    def _turn(self, asked: str) -> float | None:
        """Queue a throttled search behind the others, and give its wait unless that is too long."""
        now, plan = time.monotonic(), (self.base_url, self.key)
        turn = max(now, _last_turns.get(plan, now)) + _TURN_SECONDS
        wait = max(turn - now, int(asked) if asked.isdecimal() else 0)
        if wait >= self.seconds:
            return None
        _last_turns[plan] = now + wait
        return wait

    def refusal(self, status: int, body: str) -> ToolException:
        if self.name == "searxng" and status == 403:
            return self.failure("HTTP 403", "Tell the user to add json to its search.formats.")
        if self.name == "searxng" and status == 429:
            return self.failure("HTTP 429", "Tell the user that its limiter blocks programs.")
        if status in (402, 432, 433) or _SPENT in body:  # the plan is used up
            return self.failure(f"HTTP {status} {body}", "Tell the user. Do not search again.")
        if status in (401, 403) or "SUBSCRIPTION_TOKEN_INVALID" in body:  # Brave's comes as 422
            variable = _SERVICES[self.name].variable
            return self.failure(f"HTTP {status} {body}", f"Tell the user to check {variable}.")
        return self.failure(f"HTTP {status} {body}")

    def failure(
        self, cause: str, advice: str = "Try once more, or answer from what you have."
    ) -> ToolException:
        cause = cause.replace(self.key, "[key]") if self.key else cause
        cause = shorten(" ".join(cause.split()), 300)
        return ToolException(f"The search through {self.name} failed ({cause}). {advice}")


def _hits(
    results: list[dict[str, Any]] | None, snippet: str, date: str = "date", url: str = "url"
) -> list[Hit]:
    return [
        Hit(
            result.get("title") or "",
            result[url],
            result.get(snippet) or "",
            str(result.get(date) or ""),
        )
        for result in results or []
        if result.get(url)
    ]


def _baidu(service: Service, query: str, count: int) -> list[Hit]:
    # A query may be 72 units long, and a Chinese character is two.
    widths = accumulate(1 if character.isascii() else 2 for character in query)
    reply = service.ask(
        "POST",
        "/v2/ai_search/web_search",
        headers={"Authorization": f"Bearer {service.key}"},
        json={
            "messages": [{"role": "user", "content": query[: sum(w <= 72 for w in widths)]}],
            "search_source": "baidu_search_v2",
            "resource_type_filter": [{"type": "web", "top_k": count}],
        },
    )
    if reply.get("code"):  # an error, though the status is 200
        raise service.failure(f"{reply['code']} {reply.get('message', '')}")
    return _hits(reply.get("references"), "content")


def _tavily(service: Service, query: str, count: int) -> list[Hit]:
    reply = service.ask(
        "POST",
        "/search",
        headers={"Authorization": f"Bearer {service.key}"},
        json={"query": query[:400], "max_results": count, "include_published_date": True},
    )
    return _hits(reply["results"], "content", "published_date")


def _brave(service: Service, query: str, count: int) -> list[Hit]:
    words = " ".join(query.split()[:50])[:400]
    # Unless told otherwise, Brave prefers pages in English.
    is_chinese = re.search("[\u4e00-\u9fff]", query) and not re.search("[\u3040-\u30ff]", query)
    language = {"search_lang": "zh-hans"} if is_chinese else {}
    reply = service.ask(
        "GET",
        "/res/v1/web/search",
        headers={"X-Subscription-Token": service.key, "Accept": "application/json"},
        params={"q": words, "count": count, "text_decorations": "false", **language},
    )
    return _hits((reply.get("web") or {}).get("results"), "description", "page_age")


def _searxng(service: Service, query: str, count: int) -> list[Hit]:
    # `!important` would choose an engine, `:has` a language, and `<100` a time limit.
    words = re.sub(r"(?<!\S)[!:]+", "", query)
    words = re.sub(r"(?<!\S)<(?=\d)", "< ", words)
    reply = service.ask("GET", "/search", params={"q": words, "format": "json"})
    # What Wikipedia and the like find comes in a box of its own.
    boxes = [
        box | {"title": box.get("infobox"), "url": box.get("id")}
        for box in reply.get("infoboxes") or []
    ]
    if not (reply["results"] or boxes) and (down := reply.get("unresponsive_engines")):
        raise service.failure(f"these engines did not answer: {down}")
    return _hits(reply["results"] or boxes, "content", "publishedDate")


def _ddgs(service: Service, query: str, count: int) -> list[Hit]:
    with needs_extra("web"):
        from ddgs import DDGS
        from ddgs.exceptions import DDGSException
    try:
        results = DDGS(timeout=ceil(service.seconds)).text(query, max_results=count)
    except DDGSException as error:
        # ddgs reports an engine's refusal as it does an empty list, and the first is the likelier.
        cause = str(error)
        if "No results" in cause:
            cause = "no engine gave results, which also happens when they block this computer"
        advice = (
            "Try other words once. If that fails too, tell the user to set one of "
            f"{', '.join(known.variable for known in _SERVICES.values() if known.variable)}."
        )
        raise service.failure(cause, advice) from None
    return _hits(results, "body", url="href")


class _Known(NamedTuple):
    search: Callable[[Service, str, int], list[Hit]]
    variable: str = ""
    """Holds its key or, if it has no `base_url` of its own, its address."""
    base_url: str = ""


# With no service named, the first whose variable is set is used, and ddgs if none is.
_SERVICES = {
    "searxng": _Known(_searxng, "SEARXNG_URL"),
    "tavily": _Known(_tavily, "TAVILY_API_KEY", "https://api.tavily.com"),
    "brave": _Known(_brave, "BRAVE_API_KEY", "https://api.search.brave.com"),
    "baidu": _Known(_baidu, "QIANFAN_API_KEY", "https://qianfan.baidubce.com"),
    "ddgs": _Known(_ddgs),
}


def choose_service(
    name: str | None, api_key: str | None, base_url: str | None, seconds: float
) -> Service:
    names = ", ".join(_SERVICES)
    if name is None and (api_key or base_url):
        raise UsageError(f"Say which search service the key or URL is for. There are: {names}.")
    ready = (each for each, known in _SERVICES.items() if os.environ.get(known.variable))
    name = (name or next(ready, "ddgs")).lower()
    if name not in _SERVICES:
        raise UsageError(f"There is no search service {name!r}. There are: {names}.")
    known = _SERVICES[name]
    if not known.variable:
        return Service(name, "", "", seconds)
    option, given = ("api_key", api_key) if known.base_url else ("base_url", base_url)
    setting = (given or os.environ.get(known.variable, "")).strip()
    if not setting:
        raise UsageError(f"To search through {name}, set {known.variable} or pass {option}=.")
    url, key = (base_url or known.base_url, setting) if known.base_url else (setting, "")
    if not url.startswith(("http://", "https://")):
        raise UsageError(f"The address of {name} must start with http:// or https://.")
    return Service(name, url.rstrip("/").removesuffix("/search"), key, seconds)
