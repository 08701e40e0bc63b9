"""Going through a large folder. That is several times quicker on strings than on paths."""

import os
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from gofer.reading import UnreadableFile
from gofer.toolkits.globs import Gitignore
from gofer.toolkits.opening import OpenFolder

GENERATED = {".git", ".venv", "node_modules", "__pycache__"}
_KERNEL = {Path("/dev"), Path("/proc"), Path("/sys")}


def walk(
    root: Path, start: Path, gitignore: bool = False
) -> Iterator[tuple[OpenFolder, str, list[os.DirEntry[str]], bool]]:
    """Yield each folder from `start` down, open until the next: itself, its `prefix`, its entries,
    and whether a store may be among them. Enter no link, and nothing that a program generated."""
    first, ignored = prefix(root, start), None
    for above in reversed(start.parents) if gitignore else ():
        if above.is_relative_to(root):
            with suppress(OSError), OpenFolder(above) as opened:
                ignored = _with_gitignore(opened, prefix(root, above), ignored)
    if ignored and ignored.has(first):  # it was asked for by name
        gitignore, ignored = False, None
    folders = [(start, first, ignored)]
    while folders:
        path, folder, ignored = folders.pop()
        with suppress(OSError), OpenFolder(path) as opened:
            # Windows' junctions are links that pass for folders.
            if os.name == "nt" and path.resolve() != path:
                continue
            entries = sorted(opened.entries(), key=attrgetter("name"))
            names = [entry.name for entry in entries]
            if folder != first and ("pyvenv.cfg" in names or path in _KERNEL):
                continue
            if gitignore and ".gitignore" in names:
                ignored = _with_gitignore(opened, folder, ignored)
            if ignored:
                is_suspect = ignored.suspects_in(folder)
                entries = [
                    entry
                    for entry in entries
                    if not (is_suspect(entry.name) and ignored.has(folder + marked(entry)))
                ]
            yield opened, folder, entries, "-locks/" in "/".join([*names, ""])
            folders += [
                (path / entry.name, f"{folder}{entry.name}/", ignored)
                for entry in reversed(entries)
                if entry.is_dir(follow_symlinks=False) and entry.name not in GENERATED
            ]


def marked(entry: os.DirEntry[str]) -> str:
    """Its name, with a slash if it is a folder."""
    return entry.name + "/" * entry.is_dir(follow_symlinks=False)


def prefix(root: Path, folder: Path) -> str:
    """What comes before the names in a folder, in their paths from the root: `src/ui/`."""
    return "".join(f"{part}/" for part in folder.parts[len(root.parts) :])


def _with_gitignore(opened: OpenFolder, folder: str, outer: Gitignore | None) -> Gitignore | None:
    with suppress(OSError, UnreadableFile, ValueError):
        if opened.stat(".gitignore").st_nlink == 1:
            text = opened.read(".gitignore").decode("utf-8-sig", "replace")
            return Gitignore(folder, text, outer)
    return outer
