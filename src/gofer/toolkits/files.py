"""Tools that list, search, read, write and edit the files under one folder."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gofer.core.context import Context
from gofer.core.errors import ToolException
from gofer.core.requests import LISTING_SEPARATOR
from gofer.core.text import printable
from gofer.reading import Decoded, UnreadableFile, decode
from gofer.toolkits.bounds import cut_lines, most_chars, refuse_for_script
from gofer.toolkits.contents import (
    bytes_of,
    explained,
    is_document,
    lines_of,
    one_writer,
    picture,
    save,
    text_of,
)
from gofer.toolkits.edits import diff, edited, with_line_ends_of
from gofer.toolkits.folder import Folder, approved_writes, link_count
from gofer.toolkits.globs import chosen_by
from gofer.toolkits.opening import OpenFolder
from gofer.toolkits.versions import Versions, digest_of
from gofer.toolkits.walk import marked, prefix
from gofer.tools.decorator import tool
from gofer.tools.tool import Approval, Tool, ToolOptions, also_asking, approval_rule

MAX_VIEW_CHARS = 200_000
"""The runtime pages a result, but also stores it whole."""
MAX_TOP_CHARS = 600
"""For the names at the top of the folder, which are in every request."""
SEARCH_SECONDS = 30


class FileToolkit:
    """Tools for the files under `root`, which neither `..` nor a link can leave.

    Secrets and stores are hidden, `.git` is read-only, and a change to a skill or to `AGENTS.md`
    needs approval, but for the globs in `allow`. If `root` holds the user's home, each call needs
    approval unless `needs_approval` says otherwise.
    """

    def __init__(
        self,
        root: str | Path = ".",
        *,
        read_only: bool = False,
        allow: str | Iterable[str] = (),
        needs_approval: Approval | None = None,
    ) -> None:
        self._folder = Folder(root, allow)
        self.root, self.read_only = self._folder.root, read_only
        self.needs_approval = self._folder.holds_home if needs_approval is None else needs_approval
        approval_rule(self.needs_approval, writes=True)  # refuses a wrong one now
        self._versions = Versions(self.root)

    def get_tools(self) -> list[Tool]:
        ask = approval_rule(self.needs_approval, writes=False)
        reads: ToolOptions = {"idempotent": True, "needs_approval": ask}
        writes: ToolOptions = {
            "parallel": False,
            "needs_approval": also_asking(
                approval_rule(self.needs_approval, True), self._instructs
            ),
            "preview": self._diff,
            "response_format": "content_and_artifact",
        }
        listing = "List the files in a folder." + ("" if ask else self._top())
        readers: list[Tool] = [
            tool("list_files", description=listing, **reads)(self._list),
            tool("search_files", **reads)(self._search),
            tool("view_file", **reads | {"response_format": "content_and_artifact"})(self._view),
        ]
        writers: list[Tool] = [
            tool("write_file", **writes)(self._write),
            tool("edit_file", **writes)(self._edit),
        ]
        return readers if self.read_only else readers + writers

    def _top(self) -> str:
        """Name what is at the top, folders first, which spares the model its first call."""
        names = sorted(self._folder.top(), key=lambda name: not name.endswith("/"))
        shown: list[str] = []
        room = MAX_TOP_CHARS
        for name in names:
            if (room := room - len(name) - 2) < 0:
                shown.append(f"and {len(names) - len(shown):,} more")
                break
            shown.append(" ".join(printable(name).splitlines()))
        return LISTING_SEPARATOR + ", ".join(shown) if shown else ""

    def _list(self, path: str = ".") -> str:
        with self._reading(path) as place, OpenFolder(place) as folder:
            names = sorted(map(marked, folder.entries()))
        return cut_lines(names, "Use search_files.", MAX_VIEW_CHARS) or "The folder is empty."

    def _search(self, text: str = "", path: str = ".", glob: str = "", regex: bool = False) -> str:
        """Find a text in files' lines and names. A glob such as *.py picks the files."""
        from gofer.toolkits.file_search import Search

        with self._reading(path) as start:
            start.stat()  # so that a missing path is an error
            chosen = chosen_by(glob, prefix(self.root, start)) if glob.strip() else None
            files = self._folder.scan(start, gitignore=True, chosen=chosen)
            if text:
                return Search(text, regex, SEARCH_SECONDS).run(files)
            names = (name for name, _ in files)
            return cut_lines(names, "Use a narrower glob.") or "No file matches."

    def _view(
        self,
        path: str,
        line: int = 1,
        end_line: int | None = None,
        *,
        ctx: Context[Any] | None = None,
    ) -> Any:
        """Read a text, PDF or Office file, or a range of its lines. Or see a picture."""
        with self._reading(path) as file:
            data = bytes_of(file)
            shown = picture(data, file.name) or _numbered(text_of(data, file.name), line, end_line)
        return self._stamped(shown, ctx, file, digest_of(data))

    def _write(self, path: str, content: str, *, ctx: Context[Any] | None = None) -> Any:
        """Create a text file, or replace all of one."""
        if path.endswith(("/", "\\")):  # the file would stand in the way of the folder
            raise ToolException("Give a file's path. Its folders are made with it.")
        with self._writing(path) as file:
            before, old, said = None, Decoded("", "utf-8"), f"Wrote {path}."
            with suppress(FileNotFoundError, UnreadableFile):
                before = bytes_of(file)
                old = decode(before, file.name)
            text = with_line_ends_of(old.text, content)
            try:
                data = text.encode(old.encoding)
            except UnicodeEncodeError:
                data = text.encode()
                said = f"Wrote {path} in UTF-8, since {old.encoding} cannot hold that text."
            if ctx and before is not None and before != data:
                known = self._versions.known(ctx, file)
                if known and known.digest != digest_of(before):
                    raise _changed(path, known.digest)
            said += _other_names(file)
            save(file, data)
        return self._stamped(said, ctx, file, digest_of(data))

    def _edit(
        self,
        path: str,
        old: str,
        new: str,
        replace_all: bool = False,
        *,
        ctx: Context[Any] | None = None,
    ) -> Any:
        """Replace one piece of text in a file. Leave line numbers out."""
        with self._writing(path) as file:
            text, encoding = decode(before := bytes_of(file), file.name)
            known = self._versions.known(ctx, file) if ctx else None
            unseen = known if known and known.digest != digest_of(before) else None
            # An edit keeps the rest of the file, so it is let through if the change may be the
            # model's own. The model still does not know that rest, and so may not replace it.
            if unseen and unseen.digest and not unseen.may_have_changed_it:
                raise _changed(path, unseen.digest)
            after, count = edited(path, text, old, new, replace_all)
            said = f"Edited {path} in {count} places." if count > 1 else f"Edited {path}."
            said += _other_names(file)
            try:
                save(file, data := after.encode(encoding))
            except UnicodeEncodeError as error:
                lacking = error.object[error.start]
                raise ToolException(f"{path} is in {encoding}, which has no {lacking!r}.") from None
        return self._stamped(said, ctx, file, None if unseen else digest_of(data))

    def _stamped(
        self, result: object, ctx: Context[Any] | None, file: Path, digest: str | None
    ) -> object:
        return (result, self._versions.stamp(ctx, file, digest)) if ctx else result

    def _instructs(self, args: dict[str, Any]) -> bool:
        try:
            return self._folder.instructs(args["path"])
        except (OSError, ValueError):  # the call will be refused
            return False

    def _diff(self, args: dict[str, Any]) -> str:
        file, text = self._folder.resolve(args["path"], write=True), ""
        with suppress(FileNotFoundError):
            text = decode(bytes_of(file)).text
        name = file.relative_to(self.root).as_posix()
        if "content" in args:
            return diff(name, text, args["content"])
        after, _ = edited(name, text, args["old"], args["new"], args["replace_all"])
        return diff(name, text, after)

    @contextmanager
    def _reading(self, path: str) -> Iterator[Path]:
        with explained(path):
            yield self._folder.resolve(path)

    @contextmanager
    def _writing(self, path: str) -> Iterator[Path]:
        with explained(path):
            file = self._folder.resolve(path, write=True)
            if is_document(file.name):
                raise ToolException(f"Only plain text can be written, not a {file.suffix} file.")
            if self._folder.instructs(path):
                approved_writes[file] += 1
            with one_writer(file):
                yield file


def _other_names(file: Path) -> str:
    """A write never passes through a hard link, whose other end may be outside the root."""
    if link_count(file) < 2:
        return ""
    return " It was a hard link, and is now a file of its own: its other names keep the old text."


def _changed(path: str, known: str | None) -> ToolException:
    return ToolException(
        f"Nothing was written, as {path} {'has' if known else 'may have'} changed since you read "
        "it. Read it again with view_file, and keep what others have changed."
    )


def _numbered(text: str, line: int, end_line: int | None) -> str:
    lines = lines_of(text)
    first = max(len(lines) + line + 1 if line < 0 else line, 1)
    last = end_line if end_line and end_line > 0 else len(lines)
    if first > len(lines):
        return f"The file has only {len(lines)} lines." if lines else "The file is empty."
    if last < first:
        raise ToolException(f"end_line must be {first} or more. It is a line's number.")
    shown, room = [], most_chars(MAX_VIEW_CHARS)
    for number, each in enumerate(lines[first - 1 : last], first):
        shown.append(f"{number}\t{each}")
        if (room := room - len(shown[-1])) < 0:
            break
    if number < min(last, len(lines)):
        refuse_for_script(f"after line {number}", "Read it in parts, with line and end_line.")
    if number < len(lines):
        shown.append(f"[The file goes on to line {len(lines)}.]")
    return "\n".join(shown)
