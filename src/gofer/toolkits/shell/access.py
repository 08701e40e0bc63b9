"""What a confined command may reach, whichever sandbox holds it to that."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gofer.core.errors import UsageError

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /opt /nix/store /etc"


@dataclass(frozen=True)
class Access:
    folder: Path
    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    network: bool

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

        def outermost(paths: list[Path]) -> tuple[Path, ...]:
            # A command could swap a path inside a writable folder for a link to anywhere.
            return tuple(path for path in paths if set(may_write).isdisjoint(path.parents))

        may_read = outermost(system + _existing(readable))
        return Access(may_write[0], may_read, outermost(may_write), network)

    def writing(self, folder: Path) -> Access:
        return replace(self, writable=(*self.writable, folder))

    def can_read(self, path: str) -> bool:
        return any(map(Path(path).is_relative_to, self.readable + self.writable))


def _existing(paths: Iterable[str | Path]) -> list[Path]:
    if isinstance(paths, str | Path):  # or its first letter, a slash, would be taken for a path
        paths = [paths]
    try:
        return [Path(path).expanduser().resolve(strict=True) for path in paths]
    except OSError as error:
        raise UsageError(f"The shell cannot use {error.filename}: {error.strerror}.") from None


def _without(home: Path, path: Path) -> Iterator[Path]:
    """Cover a path but for the home folder, which a service often has under /opt."""
    if path in home.parents:
        for child in path.iterdir():
            if not child.is_symlink():
                yield from _without(home, child)
    elif path != home and path.exists():
        yield path
