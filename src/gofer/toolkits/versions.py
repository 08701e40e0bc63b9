"""Which version of a file a model knows, so that it does not write over what it has not seen.

Each read and write leaves a digest of the file in the run's log, as its step's artifact. So this
holds across the turns of a conversation, and across a crash.
"""

from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from gofer.core.calls import Step
from gofer.core.context import Context

_STAMPING = ("view_file", "write_file", "edit_file")
_READING = ("list_files", "search_files", "view_file")
_MOST_REMEMBERED = 10_000


@dataclass(frozen=True)
class Known:
    """What a model last saw of a file."""

    digest: str | None
    """None if that is no version of which there is a record."""
    may_have_changed_it: bool
    """It has since called another kind of tool, such as the shell."""


class Versions:
    def __init__(self, root: Path) -> None:
        self._root = root
        # A result that a hook changes loses its artifact, so this process keeps the latest too.
        self._latest: OrderedDict[tuple[object, ...], str | None] = OrderedDict()

    def stamp(self, ctx: Context[Any], file: Path, digest: str | None) -> dict[str, str | None]:
        """Make the artifact of a call after which the model knows this version."""
        self._latest.pop(key := _key(ctx, file), None)
        self._latest[key] = digest
        if len(self._latest) > _MOST_REMEMBERED:
            self._latest.popitem(last=False)
        return {"path": self._name(file), "sha256": digest}

    def known(self, ctx: Context[Any], file: Path) -> Known | None:
        """Give None if the model has neither read nor written the file."""
        name, others = self._name(file), False
        for step in ctx.past_steps():
            stamp = step.artifact
            if isinstance(stamp, dict) and stamp.keys() == {"path", "sha256"}:
                if stamp["path"] == name:
                    return Known(stamp["sha256"], others)
            elif step.action.tool not in (*_STAMPING, *_READING):
                others = True
            elif step.action.tool in _STAMPING and not step.failed and self._names(step, file):
                return Known(self._latest.get(_key(ctx, file)), others)
        return None

    def _names(self, step: Step, file: Path) -> bool:
        """A model may have given the path under another name, or as bare text."""
        given = step.action.tool_input
        values = [given] if isinstance(given, str) else given.values()
        for value in [given["path"]] if isinstance(given, dict) and "path" in given else values:
            with suppress(OSError, RuntimeError, ValueError):
                if (self._root / str(value).strip()).resolve() == file:
                    return True
        return False

    def _name(self, file: Path) -> str:
        return file.relative_to(self._root).as_posix()


def digest_of(data: bytes) -> str:
    return sha256(data).hexdigest()


def _key(ctx: Context[Any], file: Path) -> tuple[object, ...]:
    return ctx.user, ctx.conversation, None if ctx.conversation else ctx.run_id, file
