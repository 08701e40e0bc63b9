"""Making Git work in a sandbox, which has an empty home and cannot open some files.

A repository's settings can name programs, and a command may have written them. So Git reads an
index only inside the sandbox.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from selectors import EVENT_READ, DefaultSelector
from tempfile import TemporaryDirectory

from gofer.toolkits.shell.access import Access
from gofer.toolkits.shell.environment import GIT, variables
from gofer.toolkits.shell.process import Launch, kill_group
from gofer.toolkits.shell.sandboxes import bubblewrap

_SECONDS = 20
_FINDING_SETTINGS = ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")

_GIT = """cd "$1" || exit; shift
g() { git -c core.fsmonitor= -c core.hooksPath=/dev/null --literal-pathspecs "$@"; }
"""
_LIST = r"""printf '%s\0' "$(g rev-parse --absolute-git-dir)"; g ls-files -z -t -- "$@" """
_MARK_A_COPY = """cp -p "$(g rev-parse --git-path index)" /tmp/index || exit
export GIT_INDEX_FILE=/tmp/index
g -c core.splitIndex=false update-index --skip-worktree -- "$@" && cat /tmp/index"""
# Its input also closes if gofer is killed. A command may have taken a name out of the index.
_MARK_FOR_NOW = """trap '' PIPE; g update-index --skip-worktree -- "$@" || exit
echo; read line
for try in 1 2 3 4 5; do
    g ls-files -z -- "$@" | g update-index --no-skip-worktree -z --stdin && break || sleep 1
done"""


def identity(folder: Path) -> str:
    """Give the user's name and address as Git's settings, without the others, which hold keys."""
    if GIT is None:
        return ""
    env = variables(None) | {n: os.environ[n] for n in _FINDING_SETTINGS if n in os.environ}
    asked = [GIT, "config", "-z", "--get-regexp", r"^user\.(name|email)$"]
    listed = os.fsdecode(_output(Launch(asked, folder, env)))
    found = re.findall(r"user\.(\w+)\n([^\0\n]*)\0", listed)
    escaped = {key: re.sub(r'["\\]', r"\\\g<0>", value) for key, value in found}
    return "[user]\n" + "".join(f'{key} = "{value}"\n' for key, value in escaped.items())


def furnish(home: Path, settings: str, access: Access) -> None:
    """Put the user's name in a command's home, and keep `git add` away from the hidden files."""
    (folder := home / ".config/git").mkdir(parents=True)
    (folder / "config").write_bytes(os.fsencode(settings))
    names = [name for names in _hidden_by_repository(access).values() for name in names]
    if not os.path.lexists(access.folder / ".git"):  # the command may start with `git init`
        inside = (path for path in access.hidden if access.folder in path.parents)
        names += (path.relative_to(access.folder).as_posix() for path in inside)
    patterns = (re.sub(r"[\\*?[ ]", r"\\\g<0>", name).replace("\n", "?") for name in names)
    (folder / "ignore").write_bytes(os.fsencode("".join(f"/{each}\n" for each in patterns)))


@contextmanager
def overlooking_hidden(access: Access) -> Iterator[Access]:
    """Mark the tracked files that are hidden as `skip-worktree`, so Git takes them as unchanged.

    An index that the command cannot change is covered with a marked copy. One that it can change
    has to be marked itself, for as long as the command runs.
    """
    stand_ins = {}
    with ExitStack() as stack:
        for root, hidden in _hidden_by_repository(access).items():
            listed = _output(_in_sandbox(stack, access, _LIST, root, hidden))
            folder, *entries = os.fsdecode(listed).split("\0")
            tracked = [entry[2:] for entry in entries if entry.startswith("H ")]
            index = Path(folder, "index").resolve()
            if not (tracked and access.can_read(index)):
                continue
            if access.can_write(index):
                keeper = replace(access, outlives_gofer=True)
                stack.enter_context(_held(_in_sandbox(stack, keeper, _MARK_FOR_NOW, root, tracked)))
            elif marked := _output(_in_sandbox(stack, access, _MARK_A_COPY, root, tracked)):
                copies = stack.enter_context(TemporaryDirectory(prefix="gofer-"))
                stand_ins[index] = Path(copies, "index")
                stand_ins[index].write_bytes(marked)
        yield replace(access, stand_ins=stand_ins)


def _hidden_by_repository(access: Access) -> dict[Path, list[str]]:
    found: dict[Path, list[str]] = {}
    for path in access.hidden:
        roots = (p for p in path.parents if access.can_read(p) and os.path.lexists(p / ".git"))
        if ".git" not in path.parts and (root := next(roots, None)):
            found.setdefault(root, []).append(path.relative_to(root).as_posix())
    return found


def _in_sandbox(
    stack: ExitStack, access: Access, script: str, root: Path, names: list[str]
) -> Launch:
    words = ["/bin/sh", "-c", _GIT + script, "sh", str(root), *names]
    launch = Launch(words, access.folder, {"PATH": f"{Path(GIT or '/').parent}:{os.defpath}"})
    return stack.enter_context(bubblewrap(replace(access, network=False, loopback=None), launch))


def _output(launch: Launch) -> bytes:
    return _finish(launch.start(stderr=subprocess.DEVNULL))


def _finish(child: "subprocess.Popen[bytes]") -> bytes:
    """Close its input. Give what it prints, or nothing if it fails."""
    with child:
        with suppress(subprocess.TimeoutExpired):
            printed, _ = child.communicate(timeout=_SECONDS)
            return b"" if child.returncode else printed
        kill_group(child.pid)
    return b""


@contextmanager
def _held(launch: Launch) -> Iterator[None]:
    """Wait for a script's first line, and afterwards let it finish."""
    child = launch.start(stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    try:
        assert child.stdout
        with DefaultSelector() as selector:
            selector.register(child.stdout, EVENT_READ)
            selector.select(_SECONDS)
        yield
    finally:
        _finish(child)
