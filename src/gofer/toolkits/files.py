"""Tools that list, search, read, write and edit the text files under one folder."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gofer.core.errors import ToolException, UsageError
from gofer.toolkits.bounds import MAX_CHARS, cut_lines, note
from gofer.tools.decorator import tool
from gofer.tools.tool import Tool

MAX_BYTES = 100_000_000
_NOT_SEARCHED = {".git", ".venv", "node_modules", "__pycache__"}
_LINE_END = re.compile(r"\r\n|\r(?!\n)|\n")


class FileToolkit:
    """Tools for the files under `root`, which neither `..` nor a link can leave."""

    def __init__(self, root: str | Path = ".", *, read_only: bool = False) -> None:
        self.root, self.read_only = Path(root).expanduser().resolve(), read_only
        if not self.root.is_dir():
            raise UsageError(f"The root of the file tools, {root}, is not a folder.")

    def get_tools(self) -> list[Tool]:
        readers = [
            tool("list_files", idempotent=True)(self._list),
            tool("search_files", idempotent=True)(self._search),
            tool("view_file", idempotent=True)(self._read),
        ]
        writers = [
            tool("write_file", parallel=False)(self._write),
            tool("edit_file", parallel=False)(self._edit),
        ]
        return readers if self.read_only else readers + writers

    def _list(self, path: str = ".") -> str:
        """List the files in a folder."""
        with self._inside(path) as folder, os.scandir(folder) as entries:
            names = sorted(e.name + "/" * e.is_dir(follow_symlinks=False) for e in entries)
        return cut_lines(names, "Find a file with search_files.") or "The folder is empty."

    def _search(self, text: str, path: str = ".") -> str:
        """Find the files that have a text in their name or their lines."""
        wanted = re.compile(re.escape(text), re.IGNORECASE)
        unread: list[str] = []
        with self._inside(path) as start:
            matches = self._matches(wanted, start, unread)
            found = cut_lines(matches, "Search for more exact text, or in one folder.")
        found = found or "Nothing matches. Try shorter text: it is taken literally."
        if unread:
            names = ", ".join(unread[:5]) + ", ..." * (len(unread) > 5)
            found += f"\n[Not searched, being unreadable or not UTF-8 or UTF-16 text: {names}]"
        return found

    def _matches(self, wanted: re.Pattern[str], start: Path, unread: list[str]) -> Iterator[str]:
        for file in _files(start):
            name = file.relative_to(self.root).as_posix()
            if wanted.search(name):
                yield name
            try:
                text, _ = _load(file)
            except (OSError, ToolException):
                unread.append(name)
                continue
            for number, line in enumerate(_LINE_END.split(text) if wanted.search(text) else (), 1):
                if found := wanted.search(line):
                    around = line[max(found.start() - 100, 0) : found.end() + 100]
                    yield f"{name}:{number}: {around.strip()}{' …' * (around != line)}"

    def _read(self, path: str, line: int = 1, column: int = 1) -> str:
        """Read a text file."""
        with self._inside(path) as file:
            text = _LINE_END.sub("\n", _load(file)[0])
        line, column = max(line, 1), max(column, 1)
        *before, rest = text.split("\n", line - 1)
        rest = rest[column - 1 :]
        if len(before) < line - 1 or not rest:
            return "The file ends before that." if text else "The file is empty."
        if len(rest) <= MAX_CHARS:
            return rest
        page, whole_lines, _ = rest[:MAX_CHARS].rpartition("\n")
        if whole_lines:
            onward = f"line={line + len(page.split(whole_lines))}"
        else:
            page, onward = rest[:MAX_CHARS], f"line={line} and column={column + MAX_CHARS}"
        missing = f"{len(rest) - len(page):,} more characters"
        return f"{page}\n{note(missing, f'Read on with {onward}.')}"

    def _write(self, path: str, content: str) -> str:
        """Create a text file, or replace all of one."""
        if path.endswith("/"):  # the file would stand in the way of the folder that was meant
            raise ToolException("Give a file's path. Its folders are made with it.")
        with self._inside(path) as file:
            _save(file, content.encode())
        return f"Wrote {path}."

    def _edit(self, path: str, old: str, new: str) -> str:
        """Replace one piece of text in a file."""
        with self._inside(path) as file:
            text, encoding = _load(file)
            pattern = f"(?:{_LINE_END.pattern})".join(map(re.escape, _LINE_END.split(old)))
            before, *after = re.split(pattern, text) if old else [text]
            if not after:
                raise ToolException(f"{path} lacks that text. Read it, and copy the text exactly.")
            if len(after) > 1:
                raise ToolException(
                    f"{path} has that text {len(after)} times. Include more of what is around it."
                )
            line_end = found[0] if (found := _LINE_END.search(text)) else "\n"
            _save(file, (before + _LINE_END.sub(line_end, new) + after[0]).encode(encoding))
        return f"Edited {path}."

    @contextmanager
    def _inside(self, path: str) -> Iterator[Path]:
        """Give the real place of a path, and word what goes wrong there for the model."""
        try:
            real = (self.root / path.strip()).resolve()
            # At a loop of links `resolve` gives up, and leaves those after it unresolved.
            if not real.is_relative_to(self.root) or any(
                p.is_symlink() for p in (real, *real.parents)
            ):
                raise ToolException(f"{path} is outside the working folder. Use a path inside it.")
            yield real
        except (OSError, RuntimeError, ValueError) as error:  # also a loop of links, or a NUL
            cause = getattr(error, "strerror", None) or error
            raise ToolException(f"Cannot use {path}: {cause}. Look with list_files.") from None


def _files(start: Path) -> Iterator[Path]:
    """Walk in a steady order, and follow no link."""
    if not start.is_dir():
        start.stat()  # so that a missing path is an error
        yield start
    for folder, folders, names in os.walk(start):
        folders[:] = sorted(set(folders) - _NOT_SEARCHED)
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if not path.is_symlink())


def _load(file: Path) -> tuple[str, str]:
    """Give a file's text and its encoding."""
    if file.stat().st_size > MAX_BYTES:
        raise ToolException(f"{file.name} is over {MAX_BYTES // 10**6} MB, too large to read.")
    if not file.is_file():  # reading a pipe would never end
        raise ToolException(f"{file.name} is not a file. If it is a folder, use list_files.")
    data = file.read_bytes()
    encoding = json.detect_encoding(data)  # tells Unicode's encodings apart, in any text
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode(encoding)):
            return text, encoding
    raise ToolException(
        f"{file.name} is not UTF-8 or UTF-16 text. If it is text, it must be saved as UTF-8."
    )


def _save(file: Path, data: bytes) -> None:
    """Replace a file in one step, so that a crash or a full disk cannot leave half of it."""
    if file.exists() and not (file.is_file() and os.access(file, os.W_OK)):
        raise ToolException(f"{file.name} is a folder or is read-only. Use another path.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder, file.name)
        draft.write_bytes(data)
        with suppress(FileNotFoundError):
            shutil.copymode(file, draft)
        draft.replace(file)
