"""A long text in numbered pages, for tools that take a `page` argument."""

from collections.abc import Iterable, Iterator

from gofer.core.errors import ToolException
from gofer.toolkits.bounds import MAX_CHARS, note


def page_of(blocks: Iterable[str], number: int, size: int = MAX_CHARS) -> str:
    """Give one page of `blocks`, each on lines of its own. It reads little further than it must."""
    number = max(number, 1)  # some models count from 0
    pages = _pages(blocks, size)
    for count, page in enumerate(pages, 1):
        if count == number:
            if next(pages, None) is None:
                return page
            advice = f'For more, repeat the call with "page": {number + 1}.'
            return f"{page}\n{note(f'this is page {number}', advice)}"
    raise ToolException(f"There is no page {number}. The last page is {count}.")


def _pages(blocks: Iterable[str], size: int) -> Iterator[str]:
    """Yield at least one page. Each ends with a whole line, unless that leaves it half empty."""
    rest: str | None = None
    for block in blocks:
        text, start = block if rest is None else f"{rest}\n{block}", 0
        while len(text) - start > size:
            end = text.rfind("\n", start + size // 2, start + size) + 1 or start + size
            yield text[start:end]
            start = end
        rest = text[start:]
    yield rest or ""
