"""The one way to call a tool's function, and to take in what it returns."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import isawaitable
from itertools import islice
from typing import Any

from gofer.core.errors import ToolExited
from gofer.core.events import PAGE
from gofer.core.frozen import thaw
from gofer.core.messages import File
from gofer.core.text import MAX_ITEMS, to_jsonable
from gofer.drivers.jobs import Job
from gofer.tools.values import label_of, to_plain

for_script = ContextVar("for_script", default=False)
"""Whether the tool that is running was called by a script, which needs all of its result."""
FOR_THE_MODEL = "for_the_model"
"""In the artifact of a script's call, the key of lines that go before what the script prints."""
LONG_PDF = 50_000
"""In tokens. A shorter one stays a file, for a model that can see its figures."""


@dataclass(frozen=True)
class ToolOutput:
    value: Any
    """For the caller: the tool's own objects, in copies of its dicts and lists."""
    json: Any
    """For the log and the model. It shares nothing with `value`."""
    files: tuple[File, ...] = ()
    artifact: Any = None

    @staticmethod
    def of(value: Any, artifact: Any = None) -> ToolOutput:
        if isinstance(value, str):
            return ToolOutput(value, to_jsonable(value), (), artifact)
        if isinstance(value, Iterator):  # it can be read only once, and both forms need it
            items = list(islice(value, MAX_ITEMS + 1))
            value = items if len(items) <= MAX_ITEMS else to_jsonable(iter(items))
        files: list[File] = []
        kinds = _kinds_within(value)
        has_files = any(issubclass(kind, File) for kind in kinds)
        shown = _without_files(value, files) if has_files else value
        if any(issubclass(kind, Iterator) for kind in kinds):
            value = shown = to_plain(shown)
        elif for_script.get():  # its value is read again for the log, so must still be whole then
            plain = to_plain(shown)
            if to_jsonable(plain) != to_jsonable(shown):
                value = shown = plain
        json = to_jsonable(shown)
        # A copy, so that a hook cannot edit the tool's own data, nor the tool an earlier step.
        with suppress(RecursionError):
            value = thaw(value)
        return ToolOutput(value, json, (*files,), artifact)


def job_for(
    function: Callable[[], Any] | None,
    coroutine: Callable[[], Awaitable[Any]] | None,
    has_artifact: bool,
    first: Callable[[], object] | None,
) -> Job:
    """Make a job that gives a `ToolOutput`. Run it with `await_result`.

    The result is read inside the job, so a cursor is read on its own thread and within the timeout.
    """

    def output(value: Any) -> ToolOutput:
        is_pair = has_artifact and isinstance(value, tuple | list) and len(value) == 2
        return ToolOutput.of(*value) if is_pair else ToolOutput.of(value)

    async def finish(value: Any) -> ToolOutput:
        with _contained():
            while isawaitable(value):
                value = await value
            if isinstance(value, AsyncIterator):
                value = iter(await _drain(value))
            return output(value)

    def run() -> ToolOutput | Awaitable[ToolOutput]:
        assert function
        if first:
            first()
        with _contained():
            value = function()
            is_async = isawaitable(value) or isinstance(value, AsyncIterator)
            return finish(value) if is_async else output(value)

    async def arun() -> ToolOutput:
        assert coroutine
        if first:
            first()
        return await finish(coroutine())

    return Job(run if function else None, arun if coroutine else None)


@contextmanager
def _contained() -> Iterator[None]:
    """Make ordinary errors of the two exceptions with which a tool could end other runs too."""
    try:
        yield
    except ToolExited:
        raise
    except SystemExit as error:
        raise ToolExited(error.code) from error
    except BaseException as error:
        asyncio = sys.modules.get("asyncio")  # it is slow to import, and then cannot be the cause
        if asyncio and isinstance(error, asyncio.CancelledError):
            task = asyncio.current_task() if asyncio._get_running_loop() else None
            if not (task and task.cancelling()):
                raise RuntimeError("A task that it was waiting for was cancelled.") from error
        raise


async def _drain(items: AsyncIterator[Any]) -> list[Any]:
    drained = []
    async for item in items:
        drained.append(item)
        if len(drained) > MAX_ITEMS:
            break
    return drained


def _kinds_within(value: Any) -> set[type]:
    """Find the types in a value's dicts and lists, apart from text and numbers."""
    unread, seen, kinds = [value], set(), set()
    while unread:
        item = unread.pop()
        if isinstance(item, dict | list | tuple):
            if id(item) not in seen:
                seen.add(id(item))
                members = item.values() if isinstance(item, dict) else item
                unread += (member for member in members if type(member) not in (str, int, float))
        else:
            kinds.add(type(item))
    return kinds


def _long_text(file: File) -> str:
    """A file cannot be shown a page at a time, as its text can."""
    is_short_pdf = file.media_type == "application/pdf" and file.estimated_tokens <= LONG_PDF
    is_media = file.media_type.startswith(("image/", "audio/", "video/"))
    if is_short_pdf or is_media or for_script.get():
        return ""
    from gofer.reading import text_in

    return text if len(text := text_in(file)) > PAGE else ""


def _without_files(value: Any, files: list[File]) -> Any:
    """Move the files in a value's dicts and lists to `files`, and leave labels behind."""
    if isinstance(value, File):
        if text := _long_text(value):
            return f"[The text of {value.label}:]\n{text}"
        files.append(value)
        return label_of(value)
    if type(value) is dict:
        return {key: _without_files(item, files) for key, item in value.items()}
    return (
        [_without_files(item, files) for item in value] if type(value) in (list, tuple) else value
    )
