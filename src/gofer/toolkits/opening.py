"""Opening a path that has been resolved and checked, and nothing else in its place.

A background process can swap any part of it for a link at any moment. A resolved path has no link,
so each part is opened from the one before, and a link is an error. Windows cannot open one folder
from another, and has no sandbox to get out of, so there the path is opened whole.
"""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Self

from gofer.reading import UnreadableFile

MAX_BYTES = 100_000_000


def _flags(*names: str) -> int:
    return sum(getattr(os, name, 0) for name in names)


_ALWAYS = _flags("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY")  # to open a pipe could wait for ever
_TO_NAME = _flags("O_PATH") or _flags("O_SEARCH")  # these need no right to list a folder
_FOLDER = _flags("O_DIRECTORY")


class OpenFolder:
    """A folder that is held open, so that a name in it cannot come to lead elsewhere."""

    def __init__(self, path: Path, make: bool = False) -> None:
        self.path = path
        self._handle: int | None = None
        if os.name == "nt":
            if make:
                path.mkdir(parents=True, exist_ok=True)
            return
        try:
            for part in path.parts:
                self._enter(part, make)
        except BaseException:
            self.close()
            raise

    def _enter(self, name: str, make: bool) -> None:
        try:
            inner = self.open(name, _TO_NAME | _FOLDER)
        except FileNotFoundError:
            if not make:
                raise
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=self._handle)
            inner = self.open(name, _TO_NAME | _FOLDER)
        self.close()
        self._handle = inner

    def open(self, name: str, flags: int) -> int:
        return os.open(self._at(name), flags | _ALWAYS, 0o666, dir_fd=self._handle)

    def stat(self, name: str) -> os.stat_result:
        return os.lstat(self._at(name), dir_fd=self._handle)

    def read(self, name: str, most: int = MAX_BYTES) -> bytes:
        return read(self._at(name), most, self._handle)

    def replace(self, source: str, target: str) -> None:
        here = self._handle
        os.replace(self._at(source), self._at(target), src_dir_fd=here, dst_dir_fd=here)

    def remove(self, name: str) -> None:
        os.unlink(self._at(name), dir_fd=self._handle)

    def entries(self) -> list[os.DirEntry[str]]:
        """List it. An entry may be used only while the folder is open, and has no whole path."""
        if self._handle is None:
            return list(os.scandir(self.path))
        listable = self.open(".", os.O_RDONLY)
        self.close()
        self._handle = listable
        return list(os.scandir(listable))

    def _at(self, name: str) -> str:
        return str(self.path / name) if os.name == "nt" else name

    def close(self) -> None:
        if self._handle is not None:
            os.close(self._handle)
            self._handle = -1  # None would stand for the current folder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def read_resolved(file: Path, most: int = MAX_BYTES) -> bytes:
    with OpenFolder(file.parent) as folder:
        return folder.read(file.name, most)


def read(path: str, most: int = MAX_BYTES, folder: int | None = None) -> bytes:
    """Read an ordinary file. Only the last part of its path is kept from being a link."""
    handle = os.open(path, os.O_RDONLY | _ALWAYS, dir_fd=folder)
    try:
        status = os.fstat(handle)
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableFile(Path(path).name, "it is not a file")
        if status.st_size > most:
            raise UnreadableFile(Path(path).name, f"it is over {most / 10**6:g} MB")
        with open(handle, "rb", buffering=0, closefd=False) as stream:
            return stream.readall()
    finally:
        os.close(handle)


def handle_of(path: Path) -> int:
    """Give a descriptor that stands for a resolved path, for a sandbox on Linux."""
    with OpenFolder(path.parent) as folder:
        handle = folder.open(path.name or ".", _TO_NAME)
    if stat.S_ISLNK(os.fstat(handle).st_mode):
        os.close(handle)
        raise OSError(errno.ELOOP, "It has become a link")
    return handle
