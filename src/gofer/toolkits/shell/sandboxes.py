"""The ways to confine a command, and the choice of one that works on this machine."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from gofer.core.errors import UsageError
from gofer.toolkits.shell.access import Access, held, outermost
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
    for path in access.system:
        words += ["--ro-bind", str(path), str(path)]
    with ExitStack() as stack:
        handles: list[int] = []

        def bind(path: Path, writable: bool) -> list[str]:
            """Mount by descriptor: a path could be a link to anywhere by the time it is used."""
            handles.append(stack.enter_context(held(path)))
            return ["--bind-fd" if writable else "--ro-bind-fd", str(handles[-1]), str(path)]

        for path in access.readable:
            words += bind(path, False)
        for path in *access.writable, *_pinned(access):
            words += bind(path, True)
        words += _covers(access, bind)
        words += ["--proc", "/proc", "--dev", "/dev", "--chdir", str(access.folder)]
        if all(path.name for path in access.writable):  # that is, unless / itself is writable
            words += ["--remount-ro", "/"]
        command = [*words, "--", *launch.command]
        yield launch._replace(
            command=access.loopback.joined(command) if access.loopback else command,
            handles=tuple(handles),
            on_start=stack.close,
        )


def _pinned(access: Access) -> list[Path]:
    """The folders above what is protected. Were one renamed, another could take its place."""
    above = {folder for path in outermost(access.protected) for folder in path.parents}
    return sorted(each for each in above if any(root in each.parents for root in access.writable))


def _covers(access: Access, bind: Callable[[Path, bool], list[str]]) -> Iterator[str]:
    """Mount over each protected path. What is mounted on cannot be deleted or renamed either."""
    for path in outermost(access.protected):
        if access.protected[path]:
            yield from bind(path, False)
    for path in access.hidden:
        if path.is_dir():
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
