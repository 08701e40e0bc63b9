"""Web research: search, and read what was found."""

import html
import os
import re
from collections.abc import Iterable

from gofer.core.errors import ToolException, UsageError
from gofer.core.text import shorten
from gofer.drivers.blocking import run_sync
from gofer.drivers.jobs import call
from gofer.index import Entry, Index
from gofer.reading import Section, joined, passages
from gofer.toolkits.bounds import MAX_TEXT_CHARS, cut, cut_lines
from gofer.toolkits.web.addresses import read_networks
from gofer.toolkits.web.download import download, read_address
from gofer.toolkits.web.extract import content_of
from gofer.toolkits.web.search import Hit, choose_service
from gofer.tools.decorator import tool
from gofer.tools.tool import Tool

_SNIPPET_CHARS = 300
_SHORT_CHARS, _LONG_CHARS = 4_000, 16_000
_FOUND_PASSAGES = 5


class WebToolkit:
    """The tools `search` and `read_url`.

    Args:
        service: searxng, tavily, brave, baidu or ddgs. By default, the first that is set up in
            the environment, and ddgs, which needs no key, if none is.
        api_key: The service's key.
        base_url: The service's address.
        allow: Addresses and networks that `read_url` may reach though they are not public. By
            default, those in GOFER_WEB_ALLOW.
        max_results: How many results a search gives, up to 20.
        max_bytes: The largest download, after decompression.
        timeout: The seconds that a search or a download may take.
    """

    def __init__(
        self,
        service: str | None = None,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        allow: str | Iterable[str] | None = None,
        max_results: int = 5,
        max_bytes: int = 20_000_000,
        timeout: float = 30,
    ) -> None:
        if not 1 <= max_results <= 20:
            raise UsageError("max_results must be from 1 to 20.")
        if min(max_bytes, timeout) <= 0:
            raise UsageError("max_bytes and timeout must be above 0.")
        allowed = read_networks(os.environ.get("GOFER_WEB_ALLOW", "") if allow is None else allow)
        self._service = choose_service(service, api_key, base_url, timeout)
        self._max_results, self._timeout = max_results, timeout
        self._limits = (allowed, max_bytes, timeout)

    def get_tools(self) -> list[Tool]:
        # A second limit, for the libraries that extract text and that try engine after engine.
        limit = 2 * self._timeout
        return [tool(each, idempotent=True, timeout=limit) for each in (self.search, self.read_url)]

    def search(self, query: str) -> str:
        """Search the web. Gives the title, the URL and a few words of each page found."""
        if not (query := " ".join(query.split())):
            raise ToolException("The query is empty. Give a few words to search for.")
        hits = self._service.search(query, self._max_results)
        if not hits:
            return "Nothing was found. Search again with fewer or different words."
        listed = cut_lines(map(_entry, hits))
        return f"{listed}\nTo see a whole page, call read_url with its URL."

    def read_url(self, url: str, find: str = "") -> str:
        """Read the main text of a web page, a PDF or an Office file.

        Args:
            url: A URL from search, from a page or from the user.
            find: A few words. Only the passages that match them best are given.
        """
        found = run_sync(call(download, read_address(url), *self._limits))
        sections, date = content_of(found)
        text = joined(sections)
        head = [f"Source: {found.url}", *([f"Date: {date}"] if date else [])]
        if find.strip() and len(text) > _SHORT_CHARS:
            head.append(f"Length: {len(text):,} characters. These passages match best.")
            text = _best_passages(sections, find)
        elif len(text) > _LONG_CHARS:
            head.append(f"Length: {len(text):,} characters. To search in it, give `find`.")
        return "\n".join([*head, "", cut(text, "Search the rest with `find`.", MAX_TEXT_CHARS)])


def _best_passages(sections: list[Section], query: str) -> str:
    pages = {each.place: f"[{each.place}]\n" for each in sections if each.place and not each.level}
    entries = (
        Entry(pages.get(place, ""), above, text) for place, above, text in passages(sections)
    )
    best = Index(entries).search(query, _FOUND_PASSAGES)
    if not best:
        return "None has these words. Try others, or leave out `find` to read it all."
    return "\n\n[...]\n\n".join(entry.source + entry.text for entry in best)


def _entry(hit: Hit) -> str:
    date = re.sub(r"[T ]\d\d:\d\d.*", "", _line(hit.date))
    return f"{_line(hit.title)}{date and f' ({date})'}\n{hit.url}\n{_line(hit.snippet)}\n"


def _line(text: str) -> str:
    return shorten(" ".join(html.unescape(text).split()), _SNIPPET_CHARS)
