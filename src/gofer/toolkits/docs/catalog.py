"""The index of a folder's documents, kept in the user's cache and in step with the folder."""

import hashlib
import json
import mimetypes
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path, PurePosixPath

from platformdirs import user_cache_path

from gofer.core.errors import MissingExtra
from gofer.index import Entry, Index
from gofer.reading import NotText, Section, UnreadableFile, formats, passages, read_sections
from gofer.reading.marks import TABLE
from gofer.toolkits.contents import is_document
from gofer.toolkits.folder import Folder
from gofer.toolkits.opening import read_resolved

Progress = Callable[[str, int, int], object]
Stamp = tuple[int, ...]

_VERSION = 3
"""Raise this when files are read, cut or indexed differently, and every index is made anew."""
_SECTION_LINES = 100
_CLOCK_TICK = 0.02
"""File times move in steps of up to this many seconds."""
_TEXT_SUFFIXES = (".txt", ".md", ".rst", ".log", ".csv", ".tsv", ".json", ".html", ".htm")
_MEDIA = ("image/", "audio/", "video/", "font/")
_media_type = mimetypes.MimeTypes().guess_type  # without the system's own types, which vary


class Catalog:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        key = hashlib.sha256(ascii([_VERSION, str(folder.root), folder.allow]).encode()).hexdigest()
        self.index, self.cache = _open(user_cache_path("gofer", False) / "documents" / key[:24])
        self.names: list[str] = []
        self.unreadable: dict[str, str] = {}
        self.revision = 0
        """Goes up whenever the folder has changed."""
        self._watched: dict[str, Stamp] = {}
        self._lock = threading.Lock()

    def refresh(self, on_progress: Progress) -> None:
        """Index what has changed. If nothing has, this costs a `stat` of each file and folder."""
        with self._lock:
            if self._watched and all(_stamp(path) == old for path, old in self._watched.items()):
                return
            folders = _stamps(each for each in self._folder.folders() if each.name != ".git")
            depth = len(self._folder.root.parts)
            listed = {"/".join(path.parts[depth:]): path for path in self._folder.files()}
            paths = {name: path for name, path in listed.items() if _may_be_a_document(name)}
            files = _stamps(paths.values())
            self._update({name: str(files[str(path)]) for name, path in paths.items()}, on_progress)
            self._watched = folders | files
            self.revision += 1

    def sections(self, name: str) -> list[Section]:
        """Give a document as it was read for the index, or else read it now."""
        path = self._folder.resolve(name)
        if whole := self.index.whole("/".join(path.parts[len(self._folder.root.parts) :])):
            return [Section(*each) for each in json.loads(whole)]
        return _sections_of(path, name)

    def _update(self, stamps: dict[str, str], on_progress: Progress) -> None:
        # What the index keeps for a file is its stamp and, on the next line, why it has no text.
        known = self.index.stamps()
        self.index.update(dict.fromkeys(known.keys() - stamps.keys()))
        stale = [name for name in stamps if known.get(name, "").split("\n")[0] != stamps[name]]
        batch: dict[str, str] = {}
        entries: list[Entry] = []
        wholes: list[tuple[str, str]] = []
        for done, name in enumerate(stale, 1):
            try:
                sections = _sections_of(self._folder.root / name, name)
                entries += _entries(name, sections)
                if is_document(name):  # slow to parse, and often read a page at a time
                    wholes.append((name, json.dumps(sections, ensure_ascii=False)))
                batch[name] = stamps[name]
            except UnreadableFile as error:
                # A file that is locked or forbidden now gets no stamp, so it is tried again.
                stamp = "" if isinstance(error.__cause__, OSError) else stamps[name]
                is_data = isinstance(error, NotText) and not name.lower().endswith(_TEXT_SUFFIXES)
                batch[name] = f"{stamp}\n{'' if is_data else error.reason}"
            except MissingExtra as error:
                batch[name] = f"\n{error}"
            # In batches, so that an interruption loses little and memory stays small.
            if done == len(stale) or len(entries) > 2_000:
                self.index.update(batch, entries, wholes)
                known |= batch
                batch, entries, wholes = {}, [], []
            on_progress("Reading documents", done, len(stale))
        self.names = [name for name in stamps if "\n" not in known[name]]
        reasons = {name: known[name].partition("\n")[2] for name in stamps}
        self.unreadable = {name: reason for name, reason in reasons.items() if reason}


def _sections_of(path: Path, name: str) -> list[Section]:
    """Give a long text with neither pages nor headings its line numbers, as places to cite."""
    try:
        sections = read_sections(read_resolved(path, formats.MAX_BYTES), name)
    except OSError as error:
        raise UnreadableFile(name, str(error.strerror).lower()) from error
    if len(sections) != 1 or sections[0].place or sections[0].text.count("\n") < _SECTION_LINES:
        return sections
    lines = sections[0].text.split("\n")
    starts: Iterable[int] = range(0, len(lines), _SECTION_LINES)
    if TABLE.search(sections[0].text):  # which stays with its header
        starts = [n for n in starts if not n or "|" not in lines[n]]
    parts = pairwise([*starts, len(lines)])
    return [Section(f"lines {n + 1}-{end}", "\n".join(lines[n:end])) for n, end in parts]


def _entries(name: str, sections: list[Section]) -> list[Entry]:
    """A passage is also found by its file's name and by the headings above it."""
    stem = PurePosixPath(name).with_suffix("")
    is_table = sections and name.lower().endswith((".csv", ".tsv"))
    header = sections[0].text.lstrip().partition("\n")[0] if is_table else ""
    return [
        Entry(name, f"{stem} {each.headings}".strip(), each.text, each.place)
        for each in passages(sections, header)
    ]


def _may_be_a_document(name: str) -> bool:
    """Pass over hidden files, Office's lock files, media, and names that are not valid Unicode."""
    if "/." in f"/{name}" or "/~$" in f"/{name}" or name.encode(errors="ignore").decode() != name:
        return False
    return not (_media_type(f"file{PurePosixPath(name).suffix}")[0] or "").startswith(_MEDIA)


def _stamps(paths: Iterable[Path]) -> dict[str, Stamp]:
    stamps = {path: _stamp(path) for path in map(str, paths)}
    time.sleep(_CLOCK_TICK)  # so that a change from now on cannot leave a stamp as it is
    return stamps


def _stamp(path: str) -> Stamp:
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


def _open(cache: Path) -> tuple[Index, Path | None]:
    """Start again if the index is damaged, and keep it in memory if the cache cannot be written."""
    path = cache / "index.db"
    try:
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the documents' text
        try:
            return Index(path=path), cache
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError):
                raise
        path.unlink()
        return Index(path=path), cache
    except (OSError, sqlite3.OperationalError):
        return Index(), None
