"""The ways to confine a command, and the choice of one that works on this machine."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from gofer.core.errors import UsageError
from gofer.store.sqlite import open_store_files
from gofer.toolkits.shell.access import Access
from gofer.toolkits.shell.environment import BWRAP
from gofer.toolkits.shell.landlock import landlock
from gofer.toolkits.shell.process import Launch


@contextmanager
def bubblewrap(access: Access, launch: Launch) -> Iterator[Launch]:
    """Give a command its own namespaces, in which only what it may reach is mounted."""
    if BWRAP is None:
        raise FileNotFoundError("bwrap is not on PATH")
    words = [BWRAP, "--unshare-all", "--cap-drop", "ALL", "--tmpfs", "/tmp"]
    if not access.outlives_gofer:
        words.append("--die-with-parent")
    if access.network or access.loopback:
        words.append("--share-net")
    readable = access.system + access.readable
    for option, paths in ("--ro-bind", readable), ("--bind", access.writable):
        for path in map(str, paths):
            words += [option, path, path]
    words += _covers(access)
    words += ["--proc", "/proc", "--dev", "/dev", "--chdir", str(access.folder)]
    if all(path.name for path in access.writable):  # that is, unless / itself is writable
        words += ["--remount-ro", "/"]
    join = access.loopback.join if access.loopback else None
    yield launch._replace(command=[*words, "--", *launch.command], confine=join)


def _covers(access: Access) -> Iterator[str]:
    """Mount over each protected path. What is mounted on cannot be deleted or renamed either."""
    # If a store's folder were renamed, the store would be lost to its process.
    pinned = set(open_store_files())
    if access.in_background:  # it could move a secret just as a later call's covers are laid
        pinned.update(access.protected)
    for folder in sorted({folder for file in pinned for folder in file.parents}):
        if any(root in folder.parents for root in access.writable):
            yield from ("--bind", str(folder), str(folder))
    hidden = {path for path, readable in access.protected.items() if not readable}
    for path in sorted(access.protected):
        if not hidden.isdisjoint(path.parents):
            continue
        if path not in hidden:
            yield from ("--ro-bind", str(path), str(path))
        elif path.is_dir():
            yield from ("--tmpfs", str(path), "--remount-ro", str(path))
        else:
            # Opening it is refused. Git gives up if its settings are, so those read as empty.
            yield from (
                "--dev-bind" if ".git" in path.parts else "--ro-bind",
                os.devnull,
                str(path),
            )
    for path, stand_in in access.stand_ins.items():
        yield from ("--ro-bind", str(stand_in), str(path))


@contextmanager
def unconfined(access: Access, launch: Launch) -> Iterator[Launch]:
    yield launch


SANDBOXES = {"bubblewrap": bubblewrap, "landlock": landlock, "none": unconfined}


def choose(wanted: str) -> str:
    if wanted == "auto":
        return next(name for name in SANDBOXES if not _fault(name))
    if wanted not in SANDBOXES:
        raise UsageError(f"There is no sandbox {wanted!r}. Use auto, {', '.join(SANDBOXES)}.")
    if fault := _fault(wanted):
        raise UsageError(f"The sandbox {wanted!r} does not work here ({fault}). Use 'auto'.")
    return wanted


@cache
def _fault(name: str) -> str:
    """Try a sandbox out: containers and security modules often forbid one that is installed."""
    if name == "none":
        return ""
    try:
        nothing = Launch(["/bin/sh", "-c", ":"], Path("/"), {})
        with SANDBOXES[name](Access.of("/bin"), nothing) as launch:
            trial = launch.start(stderr=subprocess.STDOUT)
            said = trial.communicate()[0].decode(errors="replace").strip()
    except (OSError, subprocess.SubprocessError, UsageError) as error:
        return str(error)
    return f"status {trial.returncode}: {said}" if trial.returncode else ""
