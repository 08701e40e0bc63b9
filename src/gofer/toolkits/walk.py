"""Going through a large folder. That is several times quicker on strings than on paths."""

import os
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from gofer.toolkits.globs import Gitignore

GENERATED = {".git", ".venv", "node_modules", "__pycache__"}
_KERNEL = {"/dev", "/proc", "/sys"}
_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def walk(
    root: Path, start: Path, gitignore: bool = False
) -> Iterator[tuple[str, list[os.DirEntry[str]], bool]]:
    """Yield each folder from `start` down: its `prefix`, its entries, and whether a store may be
    among them. Enter no link, and nothing that a program generated."""
    first, ignored = prefix(root, start), None
    for above in reversed(start.parents) if gitignore else ():
        if above.is_relative_to(root):
            ignored = _with_gitignore(str(above), prefix(root, above), ignored)
    if ignored and ignored.has(first):  # it was asked for by name
        gitignore, ignored = False, None
    folders = [(str(start), first, ignored)]
    while folders:
        path, folder, ignored = folders.pop()
        try:
            with os.scandir(path) as scan:
                entries = sorted(scan, key=attrgetter("name"))
            # Windows' junctions are links that pass for folders.
            if os.name == "nt" and Path(path).resolve() != Path(path):
                continue
        except OSError:
            continue
        names = [entry.name for entry in entries]
        if folder != first and "pyvenv.cfg" in names:
            continue
        if gitignore and ".gitignore" in names:
            ignored = _with_gitignore(path, folder, ignored)
        if ignored:
            is_suspect = ignored.suspects_in(folder)
            entries = [
                entry
                for entry in entries
                if not is_suspect(entry.name)
                or not ignored.has(folder + entry.name + "/" * entry.is_dir(follow_symlinks=False))
            ]
        yield folder, entries, "-locks/" in "/".join([*names, ""])
        folders += [
            (entry.path, f"{folder}{entry.name}/", ignored)
            for entry in reversed(entries)
            if entry.is_dir(follow_symlinks=False)
            and entry.name not in GENERATED
            and entry.path not in _KERNEL
        ]


def prefix(root: Path, folder: Path) -> str:
    """What comes before the names in a folder, in their paths from the root: `src/ui/`."""
    return "".join(f"{part}/" for part in folder.parts[len(root.parts) :])


def read(path: str, size: int) -> bytes:
    """Read a file whose size is known, in half the system calls that `open` makes."""
    descriptor = os.open(path, _READ)
    try:
        data = os.read(descriptor, size)
        while len(data) < size and (more := os.read(descriptor, size - len(data))):
            data += more
        return data
    finally:
        os.close(descriptor)


def _with_gitignore(path: str, folder: str, outer: Gitignore | None) -> Gitignore | None:
    file = Path(path, ".gitignore")
    with suppress(OSError, ValueError):
        if file.is_file() and file.stat().st_nlink == 1 and not file.is_symlink():
            return Gitignore(folder, file.read_text("utf-8-sig", "replace"), outer)
    return outer
