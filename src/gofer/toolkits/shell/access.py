"""What a confined command may reach, whichever sandbox holds it to that."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from gofer.core.errors import ToolException, UsageError
from gofer.store.sqlite import is_store_file, open_store_files
from gofer.toolkits.folder import Folder
from gofer.toolkits.opening import handle_of
from gofer.toolkits.shell.loopback import Loopback

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /opt /nix/store /etc"

_REFUSAL = re.compile(
    r"(?i)no such file|not found|denied|read-only|busy|not permitted|bad interpreter|can't open"
)
_OFFLINE = re.compile(
    r"(?i)name resolution|network is unreachable|could not resolve|EAI_AGAIN|dns error"
)
_CROSSES_MOUNTS = re.compile(r"cross-device link|EXDEV|跨设备")
_WORD = re.compile(r"[^\s:：'\"`‘’“”(),;]+")


@dataclass(frozen=True)
class Access:
    folder: Path
    system: tuple[Path, ...]
    """Programs and libraries. They are readable, and too many to search for secrets."""
    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    network: bool
    protected: Mapping[Path, bool] = field(default_factory=dict)
    """What in those must not be changed, and whether it may be read."""
    stand_ins: Mapping[Path, Path] = field(default_factory=dict)
    """Files in whose place the command sees another."""
    loopback: Loopback | None = None
    """The network that it shares with its run's background processes."""
    outlives_gofer: bool = False

    @staticmethod
    def of(
        folder: str | Path,
        readable: Iterable[str | Path] = (),
        writable: Iterable[str | Path] = (),
        network: bool = False,
    ) -> Access:
        home = Path.home().resolve()
        system = [part for name in _SYSTEM.split() for part in _without(home, Path(name))]
        if network:  # the list of name servers is often a link to somewhere else
            system += _without(home, Path("/etc/resolv.conf").resolve())
        may_write = _existing([folder]) + _existing(writable)
        return Access(
            may_write[0],
            _outside(may_write, system),
            _outside(may_write, _existing(readable)),
            _outside(may_write, may_write),
            network,
        )

    def without(self, root: Path) -> Access:
        """Put a folder out of reach, even where it lies among the system's or the readable ones."""
        system, readable = (
            tuple(part for path in paths for part in _without(root, path))
            for paths in (self.system, self.readable)
        )
        return replace(self, system=system, readable=readable)

    def for_call(self, scratch: Path, programs: Iterable[Path]) -> Access:
        """Add a temporary folder, and programs that are not yet in reach."""
        extra = [
            path
            for path in dict.fromkeys(programs)
            # One in a writable folder, by whatever route, may be a link that a command planted.
            if not self.can_read(path)
            and not any(map(path.parent.resolve().is_relative_to, self.writable))
        ]
        return replace(self, system=(*self.system, *extra), writable=(*self.writable, scratch))

    def protecting(self, allow: Iterable[str]) -> Access:
        """Look for the secrets, stores and Git folders that are in reach now."""
        protected = dict.fromkeys(open_store_files(), False)
        for root in filter(Path.is_dir, self.readable + self.writable):
            protected |= Folder(root, allow).protected()
        # A program under /opt or /usr/src keeps its secrets among the system's files.
        for outer in {*self.folder.parents, Path.cwd()}:
            if self.can_read(outer):
                with suppress(OSError):
                    for path in outer.iterdir():
                        protected |= Folder(outer, allow).protected_at(path)
        return replace(self, protected={p: r for p, r in protected.items() if self.can_read(p)})

    def only_reading(self, scratch: Path) -> Access:
        """Take away every means of changing something, but for a temporary folder."""
        readable = (*self.readable, *self.writable)
        return replace(self, readable=readable, writable=(scratch,), network=False, loopback=None)

    @property
    def hidden(self) -> list[Path]:
        """The hidden files and folders, less those inside another."""
        return outermost({path for path, readable in self.protected.items() if not readable})

    def can_write(self, path: Path) -> bool:
        is_protected = any(map(path.is_relative_to, self.protected))
        return not is_protected and any(map(path.is_relative_to, self.writable))

    def can_read(self, path: str | Path) -> bool:
        return any(map(Path(path).is_relative_to, self.system + self.readable + self.writable))

    def causes(self, output: str, failed: bool) -> list[str]:
        """Name what the sandbox did to cause the errors in a command's output."""
        lines = output[-20_000:].splitlines()
        errors = [line for line in lines if _REFUSAL.search(line)]
        if failed and not errors:  # the messages may be in another language
            errors = lines[-1:]
        found = [cause for line in errors[-20:] for cause in self._causes_in(line[:1000])]
        if not self.network and any(map(_OFFLINE.search, lines)):
            found.append("The sandbox has no network. Only the user can open it.")
        if self.protected and any(map(_CROSSES_MOUNTS.search, lines)):
            found.append("In the sandbox some folders are mounts. Move files between them with mv.")
        if failed and output and not found:  # a program may just not find its settings
            found += self._possible_causes()
        return list(dict.fromkeys(found))[:3]

    def _possible_causes(self) -> Iterator[str]:
        names = [
            os.path.relpath(path, self.folder)
            for path in self.hidden
            if path.is_relative_to(self.folder)
            and ".git" not in path.parts
            and not is_store_file(path)
        ]
        if names:
            listed = ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)
            yield f"In case that is the cause: the sandbox hides {listed}."

    def _causes_in(self, line: str) -> Iterator[str]:
        words = _WORD.findall(line)
        if missing := re.search(r"([\w.+-]+)(?:: (?:command )?not found|[:：] ?未找到命令)", line):
            words.append(shutil.which(missing[1]) or "")
        for word in words:
            with suppress(OSError, RuntimeError, ValueError):
                path = (self.folder / word).resolve()
                guarded = [part for part in (path, *path.parents) if part in self.protected]
                if guarded:
                    state = "read-only" if self.protected[guarded[0]] else "hidden"
                    name = os.path.relpath(guarded[0], self.folder)
                    way = f"Only the user can allow it, with --allow {name} or `allow=`."
                    yield f"The sandbox keeps {name} {state}. {way}"
                elif path.parts[1:2] in [("dev",), ("proc",), ()] or not path.exists():
                    continue
                elif not self.can_read(path):
                    yield f"The sandbox hides {path}. Only the user can make it readable."


@contextmanager
def held(path: Path) -> Iterator[int]:
    """Give a descriptor for a path that was resolved, unless it has become something else."""
    try:
        handle = handle_of(path)
    except OSError as error:
        raise ToolException(f"Nothing was run. Cannot use {path}: {error.strerror}.") from None
    try:
        yield handle
    finally:
        os.close(handle)


def is_refusal(output: str) -> bool:
    return bool(re.search(r"(?i)read-only file|permission denied|只读", output[-20_000:]))


def outermost(paths: Collection[Path]) -> list[Path]:
    return sorted(path for path in paths if not any(above in paths for above in path.parents))


def _outside(writable: Iterable[Path], paths: Iterable[Path]) -> tuple[Path, ...]:
    # A command could swap a path inside a writable folder for a link to anywhere.
    return tuple(path for path in paths if set(writable).isdisjoint(path.parents))


def _existing(paths: Iterable[str | Path]) -> list[Path]:
    if isinstance(paths, str | Path):  # or its first letter, a slash, would be taken for a path
        paths = [paths]
    try:
        return [Path(path).expanduser().resolve(strict=True) for path in paths]
    except OSError as error:
        raise UsageError(f"The shell cannot use {error.filename}: {error.strerror}.") from None


def _without(folder: Path, path: Path) -> Iterator[Path]:
    """Cover a path but for one folder, such as the home that a service often has under /opt."""
    if path.resolve() in folder.parents:
        for child in path.iterdir():
            if not child.is_symlink():
                yield from _without(folder, child)
    elif path.resolve() != folder and path.exists():
        yield path
