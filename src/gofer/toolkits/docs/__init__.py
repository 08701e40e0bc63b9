"""Answer questions from a folder of documents: search it by passage, and read on from there."""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from gofer.core.errors import MissingExtra, ToolException, UsageError
from gofer.core.text import printable, shorten
from gofer.index import Entry
from gofer.reading import Section, UnreadableFile, joined
from gofer.toolkits.bounds import MAX_TEXT_CHARS, cut, cut_lines
from gofer.toolkits.docs.catalog import Catalog, Progress
from gofer.toolkits.docs.vectors import Embeddings, Vectors, merge_rankings
from gofer.toolkits.folder import Folder
from gofer.tools.decorator import tool
from gofer.tools.tool import Tool

_log = logging.getLogger(__name__)


class DocumentToolkit:
    """The tools `search_documents` and `read_document`. Making one brings its index up to date.

    Args:
        folder: Where the documents are. Folders in it count too.
        embeddings: Adds search by meaning. A function from a list of texts to their vectors, or
            an object with LangChain's `embed_documents` and `embed_query`.
        max_results: How many passages a search gives.
        allow: Patterns of files to read although they look like secrets.
        on_progress: Told a stage's name, how much of it is done, and its total, while the index
            is brought up to date here. By default a bar is drawn, if there is a terminal.
    """

    def __init__(
        self,
        folder: str | Path = ".",
        *,
        embeddings: Embeddings | Callable[[list[str]], Any] | None = None,
        max_results: int = 5,
        allow: str | Iterable[str] = (),
        on_progress: Progress | None = None,
    ) -> None:
        if max_results < 1:
            raise UsageError("max_results must be 1 or more.")
        self._folder, self._max_results = Folder(folder, allow), max_results
        self._catalog = Catalog(self._folder)
        self._vectors = None if embeddings is None else Vectors(embeddings, self._catalog)
        with _progress_bar() as draw:
            self._refresh(on_progress or draw)
        if self.unreadable:
            _log.warning(printable(self._about_unreadable()))

    @property
    def unreadable(self) -> dict[str, str]:
        """The documents that are not searched, each with the reason."""
        return self._catalog.unreadable

    def get_tools(self) -> list[Tool]:
        options = {"idempotent": True, "needs_approval": self._folder.holds_home}
        return [
            tool(each, response_format="content_and_artifact", **options)
            for each in (self.search_documents, self.read_document)
        ]

    def search(self, query: str) -> list[dict[str, str]]:
        """Give the best passages, each with its `file`, `place` and `text`."""
        self._refresh()
        index, limit = self._catalog.index, self._max_results
        if self._vectors is None:
            found = index.search(query, limit)
        else:
            depth = 4 * limit
            found = merge_rankings(index.search(query, depth), self._vectors.search(query, depth))
        return [_source(entry) for entry in found[:limit]]

    def search_documents(self, query: str) -> tuple[str, list[dict[str, str]]]:
        """Search the user's documents. Gives the best passages, with the file and place to cite."""
        if not query.strip():
            raise ToolException("The query is empty. Give a few words to search for.")
        sources = self.search(query)
        blocks = [f"[{_cited(each)}]\n{each['text']}" for each in sources]
        if not sources:
            advice = "Try other words, in the documents' own language."
            blocks = [f"Nothing matches. {advice} {self._about_documents()}"]
        if self.unreadable:
            blocks.append(self._about_unreadable())
        return "\n\n".join(blocks), sources

    def read_document(self, file: str, place: str = "") -> tuple[str, list[dict[str, str]]]:
        """Read one of the user's documents, or a part of it.

        Args:
            file: Its path, as a search gives it.
            place: A heading, or such as "page 3" or "pages 3-5". Leave it out to read it all.
        """
        self._refresh()
        file, place = self._locate(file, place)
        try:
            sections = self._catalog.sections(file)
        except (UnreadableFile, MissingExtra) as error:
            raise ToolException(str(error)) from None
        chosen = _sections_at(sections, place) if place.strip() else range(len(sections))
        text = joined(_under_headings(sections, set(chosen))) or f"{file} has no text."
        text = cut(text, "Give a place to read further on.", MAX_TEXT_CHARS)
        if following := sections[max(chosen, default=0) + 1 :]:
            text += f"\n\n[Next comes: {following[0].place}]"
        return text, [{"file": file, "place": place}]

    def _refresh(self, on_progress: Progress = lambda *_: None) -> None:
        self._catalog.refresh(on_progress)
        if self._vectors is not None:
            self._vectors.refresh(on_progress)

    def _locate(self, file: str, place: str) -> tuple[str, str]:
        """Take a path, the end of one, or a whole citation, as models write all three."""
        names = self._catalog.names
        file = file.strip().replace("\\", "/")
        citation = file.removeprefix("[").removesuffix("]")
        if file not in names and (cited := [n for n in names if citation.startswith(f"{n}, ")]):
            return cited[-1], place or citation[len(cited[-1]) + 2 :]
        for name in (file, citation):
            if self._folder.resolve(name).is_file():
                return name, place
        alike = [name for name in names if f"/{name}".lower().endswith(f"/{file.lower()}")]
        if len(alike) == 1:
            return alike[0], place
        alike = alike or get_close_matches(file, names)
        advice = f"Did you mean {' or '.join(alike[:5])}?" if alike else self._about_documents()
        raise ToolException(f"There is no document {shorten(file, 200)!r}. {advice}")

    def _about_documents(self) -> str:
        if not (names := self._catalog.names):
            return "The folder has no documents."
        return f"The documents ({len(names):,}) are:\n{cut_lines(names, max_lines=30)}"

    def _about_unreadable(self) -> str:
        lines = (f"{name}: {reason}." for name, reason in self.unreadable.items())
        return f"Not searched ({len(self.unreadable):,}):\n{cut_lines(lines, max_lines=3)}"


def _source(entry: Entry) -> dict[str, str]:
    return {"file": entry.source, "place": entry.place, "text": entry.text}


def _cited(source: dict[str, str]) -> str:
    return f"{source['file']}, {source['place']}" if source["place"] else source["file"]


def _sections_at(sections: list[Section], place: str) -> list[int]:
    """Find a heading with all that is under it, a range of numbers, or part of a name."""
    places = [section.place.casefold() for section in sections]
    wanted = place.strip("# ").casefold()
    found = [number for number, each in enumerate(places) if each == wanted]
    if not found and (span := _span(wanted)):
        found = [
            number
            for number, each in enumerate(places)
            if (own := _span(each)) and own[0] <= span[1] and span[0] <= own[1]
        ]
    found = found or [number for number, each in enumerate(places) if wanted in each]
    if not found:
        known = cut_lines(filter(None, (section.place for section in sections)), max_lines=50)
        advice = f"Its places are:\n{known}" if known else "Leave the place out."
        raise ToolException(f"The document has no {shorten(place, 200)!r}. {advice}")
    for first in found[:]:
        for number in range(first + 1, len(sections)):
            if not 0 < sections[first].level < sections[number].level:
                break
            found.append(number)
    return sorted(set(found))


def _under_headings(sections: list[Section], chosen: set[int]) -> Iterator[Section]:
    """Give the chosen sections, each after the headings above it that have not been given."""
    above: list[Section] = []
    for number, section in enumerate(sections):
        above = [each for each in above if each.level < section.level]
        if number in chosen:
            yield from (*above, section)
            above = []
        elif section.level:
            above.append(Section(section.place, section.text.partition("\n")[0]))


def _span(place: str) -> tuple[int, int] | None:
    unit = r"(?:(?:page|slide|line)s?|pp?\.?|第)?"
    found = re.fullmatch(rf"{unit} ?(\d{{1,9}})(?: ?(?:-|–|to) ?(\d{{1,9}}))? ?[页行]?", place)
    return (int(found[1]), int(found[2] or found[1])) if found else None


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda *_: None
        return
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Listing documents", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=f"{stage} {done:,}/{total:,}", completed=done, total=total
        )
