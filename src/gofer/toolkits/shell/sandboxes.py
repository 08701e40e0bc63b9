"""The ways to confine a command, and the choice of one that works on this machine."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from gofer.core.errors import UsageError
from gofer.toolkits.shell.access import Access
from gofer.toolkits.shell.landlock import landlock
from gofer.toolkits.shell.process import Launch

# Found once, so that a command cannot put its own in a folder that comes earlier on PATH.
_BWRAP = shutil.which("bwrap")


@contextmanager
def bubblewrap(access: Access, command: list[str]) -> Iterator[Launch]:
    """Give a command its own namespaces, in which only what it may reach is mounted."""
    if _BWRAP is None:
        raise FileNotFoundError("bwrap is not on PATH")
    words = [_BWRAP, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--tmpfs", "/tmp"]
    if access.network:
        words.append("--share-net")
    for option, paths in ("--ro-bind", access.readable), ("--bind", access.writable):
        for path in map(str, paths):
            words += [option, path, path]
    words += ["--proc", "/proc", "--dev", "/dev", "--chdir", str(access.folder)]
    if all(path.name for path in access.writable):  # that is, unless / itself is writable
        words += ["--remount-ro", "/"]
    yield Launch([*words, "--", *command])


@contextmanager
def unconfined(access: Access, command: list[str]) -> Iterator[Launch]:
    yield Launch(command)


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
        with SANDBOXES[name](Access.of("/bin"), ["/bin/sh", "-c", ":"]) as launch:
            trial = subprocess.run(
                launch.command, preexec_fn=launch.confine, env={}, capture_output=True, text=True
            )
    except (OSError, subprocess.SubprocessError, UsageError) as error:
        return str(error)
    return f"status {trial.returncode}: {trial.stderr.strip()}" if trial.returncode else ""
