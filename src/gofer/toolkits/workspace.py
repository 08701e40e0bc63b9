"""A folder for each conversation, with the shell and the file tools in it."""

import asyncio
import glob
import mimetypes
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import Any, Literal

from gofer.core.context import Context
from gofer.core.errors import UsageError
from gofer.core.messages import MAX_FILE_BYTES, Delivery, File, attachments_of
from gofer.runtime.run_access import LiveRun
from gofer.toolkits.contents import bytes_of, explained, one_writer, save
from gofer.toolkits.files import FileToolkit
from gofer.toolkits.folder import Folder
from gofer.toolkits.opening import OpenFolder
from gofer.toolkits.shell import ShellTool
from gofer.tools.collect import as_tools
from gofer.tools.decorator import tool
from gofer.tools.tool import Approval, Tool, ToolOptions

INSTRUCTIONS = (
    "The files that the user attaches are in your working folder. Of two with one name, the older "
    "is given a number. The user cannot see that folder, so hand each file that they are to have "
    "over with `deliver`."
)
PLACED = ".attached"
"""Lists the attachments that have been put in a folder, so that each is put there only once."""

_NOT_IN_A_NAME = re.compile(r'[\x00-\x1f\x7f<>:"|?*\ud800-\udfff]')
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\.|$)")


class Workspace:
    """The shell, the file tools and `deliver`, in a folder under `root` that is one conversation's
    own. It holds that conversation's attachments, and is deleted with it.

    The options are those of `ShellTool`.
    """

    def __init__(
        self,
        root: str | Path,
        *,
        timeout: float = 60,
        max_timeout: float | None = None,
        readable: Iterable[str | Path] = (),
        network: bool = False,
        env: Mapping[str, str] | None = None,
        sandbox: Literal["auto", "bubblewrap", "landlock", "none"] = "auto",
        needs_approval: Approval | None = None,
    ) -> None:
        self.root = Path(root).expanduser().resolve()
        try:
            self.root.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot make the folder {root}: {error.strerror}.") from None
        self._shell: dict[str, Any] = {
            "timeout": timeout, "max_timeout": max_timeout, "network": network, "env": env,
            "readable": [readable] if isinstance(readable, str | Path) else list(readable),
            "sandbox": sandbox, "needs_approval": needs_approval,
        }  # fmt: skip
        self._tools_in = lru_cache(64)(self._make_tools)
        # They are described once for all conversations, so on a folder that has nothing to list.
        with tempfile.TemporaryDirectory() as empty:
            self._tools = list(map(self._in_own_folder, self._make_tools(Path(empty)).values()))

    def get_tools(self) -> list[Tool]:
        return list(self._tools)

    def _make_tools(self, folder: Path) -> dict[str, Tool]:
        own = f"{glob.escape(str(self.root))}/*"  # whatever is in there is its user's, so no secret
        shell = ShellTool(folder, allow=own, **self._shell)
        shell.hide(self.root)

        def deliver(path: str) -> str:
            """Give the user a file from the working folder, of any type."""
            with explained(path):
                file = Folder(folder, "*").resolve(path)
                data = bytes_of(file, MAX_FILE_BYTES)
            # Python's own table comes first, as Windows' is often wrong, but it lacks Office's.
            kind = mimetypes.MimeTypes().guess_type(file)[0] or mimetypes.guess_type(file)[0]
            return Delivery.of(File(data, kind or "application/octet-stream", file.name))

        # Not beside other calls, so that it finds what those before it have written.
        handing_over = tool(deliver, idempotent=True, parallel=False)
        tools = as_tools([shell, FileToolkit(folder, allow="*"), handing_over])
        return {each.name: each for each in tools}

    def _in_own_folder(self, like: Tool) -> Tool:
        """Make a tool that passes each call to the tool of that name in the caller's folder."""

        def call(*, ctx: Context[Any], **args: Any) -> Any:
            own = self._tools_in(self._folder_of(ctx))[like.name]
            function = own.func or own.coroutine
            assert function
            return function(**args, **{"ctx": ctx} if own.takes_context else {})

        async def acall(*, ctx: Context[Any], **args: Any) -> Any:
            return await (await asyncio.to_thread(call, ctx=ctx, **args))

        options: Any = {name: getattr(like, name) for name in ToolOptions.__annotations__}
        options |= {"instructions": INSTRUCTIONS, "preview": None, "args_schema": like.args_schema}
        made = Tool(like.name, acall if like.coroutine else call, like.description, **options)
        made.in_workspace, made.only_staff_approve = True, like.only_staff_approve
        return made

    def _folder_of(self, ctx: Context[Any]) -> Path:
        if not isinstance(run := ctx._run, LiveRun):
            raise UsageError("A workspace's tools need a run, so call them through an agent.")
        folder = self.root / run.writer.store.folder(ctx.run_id, str(self.root))
        with explained("the working folder"), one_writer(listing := folder / PLACED):
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o700)  # what a command did to these two must not lock all later ones out
            if listing.is_symlink() or not os.access(listing, os.R_OK | os.W_OK):
                listing.unlink(missing_ok=True)
            _place_attachments(run, folder)
        return folder


def _place_attachments(live: LiveRun, folder: Path) -> None:
    """Those of earlier turns too, which may have called no tool. The newest keeps its name."""
    run, placed = live.writer.run, []
    with suppress(FileNotFoundError):
        placed = bytes_of(folder / PLACED).decode(errors="replace").splitlines()
    if (this_run := ascii((run.started.run_id, run.started.at))) in placed:
        return
    if (conversation := run.started.conversation) is None:
        messages = [*run.earlier.messages, run.started.message]
    else:
        messages = live.writer.store.messages(conversation)
    times = Counter[tuple[str, str]]()
    for file in (file for message in messages for file in attachments_of(message)):
        times[same := (name := name_on_disk(file), file.digest)] += 1
        if (this_file := ascii((*same, times[same]))) not in placed:
            _place(folder / name, file.data)
            placed.append(this_file)
    save(folder / PLACED, "\n".join([*placed, this_run]).encode())


def _place(path: Path, data: bytes) -> None:
    if lexists(path):
        with suppress(OSError, UsageError):
            if not path.is_dir() and bytes_of(path) == data:
                return
        with OpenFolder(path.parent) as folder:
            folder.replace(path.name, unused(path).name)
    save(path, data)


def name_on_disk(file: File) -> str:
    """Its name with no path, in a form that Windows takes too and that leaves room for a number."""
    name = _NOT_IN_A_NAME.sub("_", re.split(r"[/\\]", file.name or "")[-1]).strip().rstrip(". ")
    name = name or f"attachment{mimetypes.MimeTypes().guess_extension(file.media_type) or ''}"
    name = f"_{name}" if _DEVICE.match(name) or name.casefold() == PLACED else name
    return name.encode()[-240:].decode(errors="ignore")


def unused(path: Path) -> Path:
    """The path itself or, if that is taken, one such as `chart (2).png`."""
    numbered = (path.with_stem(f"{path.stem} ({n})") if n > 1 else path for n in count(1))
    return next(each for each in numbered if not lexists(each))
