"""Locks that die with their process: each name is one byte of a file that stays empty.

Unlike a file for each lock, this takes one descriptor for any number of them, leaves nothing
behind after a crash, and passes no lock to a forked child.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from errno import EACCES, EAGAIN
from hashlib import blake2b
from pathlib import Path
from threading import RLock

if sys.platform == "win32":
    import msvcrt

    def _set(descriptor: int, byte: int, locked: bool) -> None:
        os.lseek(descriptor, byte, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set(descriptor: int, byte: int, locked: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, byte)


@dataclass
class _LockFile:
    """POSIX lets a process take its own lock twice, and drops them all when it closes any
    descriptor of the file. So a process has one of these for each file, which keeps count."""

    path: Path
    descriptor: int | None = None
    held: dict[int, object] = field(default_factory=dict)
    guard: RLock = field(default_factory=RLock)

    def take(self, byte: int) -> Callable[[], None] | None:
        with self.guard:
            if byte in self.held:
                return None
            self.held[byte] = ticket = object()
            try:
                if self.descriptor is None:
                    self.descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
                _set(self.descriptor, byte, True)
            except OSError as error:
                refused = self.descriptor is not None and error.errno in (EACCES, EAGAIN)
                self.forget(byte)
                if refused:
                    return None
                raise
        return lambda: self.release(byte, ticket)

    def release(self, byte: int, ticket: object) -> None:
        with self.guard:
            if self.descriptor is not None and self.held.get(byte) is ticket:
                _set(self.descriptor, byte, False)
                self.forget(byte)

    def forget(self, byte: int) -> None:
        del self.held[byte]
        if self.descriptor is not None and not self.held:
            os.close(self.descriptor)
            self.descriptor = None


_files: dict[tuple[int, Path], _LockFile] = {}


def try_lock(path: Path, name: str) -> Callable[[], None] | None:
    """Lock a name and return the way to release it, or None if it is locked already."""
    file = _files.setdefault((os.getpid(), path), _LockFile(path))
    return file.take(int.from_bytes(blake2b(name.encode(), digest_size=5).digest()))
