"""Find the objects and lists that have the most of some words, in them or in their path."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from gofer.toolkits.bounds import cut_lines
from gofer.toolkits.json.paths import CONTAINERS, Keys, entries, outline, start_of, written

MAX_MATCHES = 20
_MAX_WORDS = 20


def search(document: Any, query: str, width: int) -> str:
    words = re.findall(r"[^\s\"'`“”,、。:=?\[\]{}]+", _folded(query))[:_MAX_WORDS]
    best = (1, 0)
    found: list[tuple[Keys, Any]] = []
    for keys, container in _containers(document):
        if (score := _score(words, keys, container)) > best:
            best, found = score, []
        if score == best:
            found.append((keys, container))
    if not found:
        return f"Nothing matches. Try another word, or a shorter one. {outline((), document)}"
    lines = (line for match in found for line in _lines(words, *match, width))
    return cut_lines(lines, "Add a word to narrow the search.", max_lines=MAX_MATCHES)


def _containers(document: Any) -> Iterator[tuple[Keys, Any]]:
    """Every object and list, in the document's order."""
    stack: list[tuple[Keys, Any]] = [((), document)] if isinstance(document, CONTAINERS) else []
    while stack:
        keys, container = stack.pop()
        yield keys, container
        inner = [((*keys, k), v) for k, v in entries(container) if isinstance(v, CONTAINERS)]
        stack += reversed(inner)


def _score(words: list[str], keys: Keys, container: Any) -> tuple[int, int]:
    """Count the words that occur at all, then those that are a whole key or value."""
    text = _text(entries(container))
    if not any(word in text for word in words):
        return 0, 0
    text += _folded("".join(f"{key}\n" for key in keys if isinstance(key, str)))
    return sum(word in text for word in words), sum(f"\n{word}\n" in text for word in words)


def _text(pairs: Iterable[tuple[Any, Any]]) -> str:
    """The names and plain values among some entries, each between line ends."""
    lines = [""]
    for key, value in pairs:
        if isinstance(key, str):
            lines.append(key)
        if not isinstance(value, CONTAINERS):
            lines.append(str(value))
    return _folded("\n".join(lines)) + "\n"


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _lines(words: list[str], keys: Keys, container: Any, width: int) -> Iterator[str]:
    """Show a small match whole, since the answer is often beside the word that was found."""
    if len(whole := start_of(container, 2 * width)) <= 2 * width:
        yield f"{written(keys)} = {whole}"
        return
    scores = {key: _score(words, (), {key: value}) for key, value in entries(container)}
    hits = [key for key, score in scores.items() if any(score)]
    for key in sorted(hits, key=scores.__getitem__, reverse=True):
        text = start_of(container[key], width)
        yield f"{written((*keys, key))} = {text[:width]}{'...' * (len(text) > width)}"
