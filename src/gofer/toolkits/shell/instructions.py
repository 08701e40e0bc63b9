"""Setting aside the instructions that a command makes where later runs would find them.

A sandbox keeps a file read-only, but cannot keep one from being made where there is none.
"""

# Unlike those of `Path`, these functions pass over a folder that a command has made unreadable.
# ruff: noqa: PTH113, PTH207

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from glob import glob
from os.path import isfile, realpath
from pathlib import Path

from gofer.toolkits.folder import AGENTS_FILE, SKILL_FILE, SKILLS_FOLDER, Folder, approved_writes
from gofer.toolkits.opening import OpenFolder

log = logging.getLogger("gofer.shell")


@contextmanager
def setting_aside(folder: Folder, notes: list[str]) -> Iterator[None]:
    """Rename those that appear meanwhile, and add to `notes` what the model should know of it."""
    before, writes = _obeyed(folder), approved_writes.copy()
    try:
        yield
    finally:
        for path, real in sorted(_obeyed(folder) - before):
            if approved_writes[real] == writes[real] and isfile(path):
                name, new = path.relative_to(folder.root).as_posix(), _rename(folder.root, path)
                log.warning("%r appeared while a command ran, and is now %r.", name, new)
                notes.append(
                    f"Later runs would obey {name}, so it was set aside as {new}. "
                    "Only the user can put it in place, or approve a call of write_file that does."
                )


def _obeyed(folder: Folder) -> set[tuple[Path, Path]]:
    """Give each path with the file that it leads to, since a command can redirect a link."""
    skills = folder.root / SKILLS_FOLDER
    places = (skills / name for name in ["", *glob("*", root_dir=skills, include_hidden=True)])
    paths = [folder.root / AGENTS_FILE, *(place / SKILL_FILE for place in places)]
    return {(p, Path(realpath(p))) for p in paths if isfile(p) and folder.instructs(p)}


def _rename(root: Path, path: Path) -> str:
    """Where links lead out of the root, it is the last one inside that is renamed."""
    places = (Path(realpath(each.parent), each.name) for each in (path, *path.parents))
    place = next(each for each in places if root in each.parents)
    new = place.with_name(f"{place.name}.unapproved-{os.urandom(2).hex()}")
    with OpenFolder(place.parent) as parent:
        parent.replace(place.name, new.name)
    return new.relative_to(root).as_posix()
