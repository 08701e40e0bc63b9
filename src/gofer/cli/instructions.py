"""The `AGENTS.md` of each folder that the file or shell tools work in."""

from collections.abc import Iterable

from gofer.core.errors import ToolException, UsageError
from gofer.reading import decode
from gofer.toolkits.bounds import cut
from gofer.toolkits.folder import AGENTS_FILE, Folder
from gofer.toolkits.opening import read_resolved
from gofer.tools.tool import Tool

MAX_CHARS = 32_000
MAX_BYTES = 10_000_000


def working_folders(tools: Iterable[Tool]) -> list[Folder]:
    owners = (
        getattr(tool.func, "__self__", tool)
        for tool in tools
        if tool.name in ("view_file", "terminal")
    )
    folders = (getattr(owner, "_folder", None) for owner in owners)
    return list({each.root: each for each in folders if isinstance(each, Folder)}.values())


def with_agents_files(instructions: str, folders: list[Folder], window: int | None) -> str:
    """Add the files as they are now. In a small context each may take about a quarter of it."""
    parts = [instructions]
    for folder in folders:
        if text := _read(folder):
            where = folder.root if len(folders) > 1 else "the working folder"
            text = cut(text, f"The rest is in {AGENTS_FILE}.", min(window or MAX_CHARS, MAX_CHARS))
            parts.append(f"{AGENTS_FILE} in {where} says how to work there:\n\n{text}")
    return "\n\n".join(filter(None, parts))


def _read(folder: Folder) -> str:
    if not (named := folder.root / AGENTS_FILE).is_file():
        return ""
    try:
        file = folder.resolve(AGENTS_FILE)
    except ToolException:
        raise UsageError(
            f"{named} is a link to a file that is hidden, or outside its folder. "
            "Put a copy in its place."
        ) from None
    if file.stat().st_size > MAX_BYTES:
        raise UsageError(f"{named} is over {MAX_BYTES // 10**6} MB. Shorten it.")
    return "\n".join(
        decode(read_resolved(file, MAX_BYTES), str(named)).text.lstrip("\ufeff").splitlines()
    ).strip()
