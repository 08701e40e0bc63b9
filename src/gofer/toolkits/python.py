"""Python that a model wrote, run by Monty: an interpreter with no way out but what it is given."""

import ast
import re
import textwrap
from contextlib import ExitStack, suppress
from pathlib import Path

from pydantic import BaseModel

from gofer.core.errors import ToolException, UsageError
from gofer.extras import needs_extra
from gofer.toolkits.bounds import MAX_CHARS, cut, note
from gofer.tools.tool import Tool

with needs_extra("python"):
    import pydantic_monty as monty

_FENCED = re.compile(r"\s*```\w*\n(.*)```\s*", re.DOTALL)
_ADVICE = {
    TimeoutError: "Do less work, or do it a quicker way.",
    MemoryError: "Hold less data at once.",
    ImportError: "Only part of the standard library is here. Do without this module.",
    NameError: "Nothing is kept between calls, so define all that you use.",
}


class _Arguments(BaseModel):
    code: str


class PythonTool(Tool):
    """The tool `python`. The code can read the files in `folder`, and reach nothing else."""

    def __init__(
        self, folder: str | Path | None = None, *, timeout: float = 10, max_memory: int = 2**29
    ) -> None:
        self._folder = None if folder is None else Path(folder).expanduser().resolve()
        if self._folder and not self._folder.is_dir():
            raise UsageError(f"The Python tool's folder, {folder}, is not a folder.")
        self._limits: monty.ResourceLimits = {
            "max_feed_duration_secs": timeout,
            "max_total_sleep_secs": timeout,
            "max_memory": max_memory,
        }
        description = "Run Python code, with no packages, and get what it prints."
        if self._folder:
            description += " It can read the files in its working folder."
        super().__init__("python", self._run, description, args_schema=_Arguments, idempotent=True)

    def _run(self, code: str) -> str:
        code = textwrap.dedent(fenced[1] if (fenced := _FENCED.fullmatch(code)) else code)
        printed = _Printed()
        try:
            with ExitStack() as stack:
                pool = stack.enter_context(monty.Monty(min_processes=0))
                session = stack.enter_context(pool.checkout(limits=self._limits))
                mounts = [stack.enter_context(_mount(self._folder))] if self._folder else []
                session.feed_run(_printing_last(code), print_callback=printed.add, mount=mounts)
        except monty.MontyError as error:
            raise ToolException(f"{printed}\n{_explain(error)}".strip()) from None
        return str(printed) or "The code ran and printed nothing. Print what you want to see."


def _mount(folder: Path) -> monty.MountDir:
    return monty.MountDir(host_path=folder, virtual_path="/data", mode="read-only")


def _printing_last(code: str) -> str:
    """Print a last expression inside the limits, for a small value can have a vast text."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):  # Monty will explain
        match ast.parse(code).body:
            case [*_, ast.Expr(lineno=line, col_offset=column)]:
                source = code.encode()
                start = sum(map(len, source.splitlines(keepends=True)[: line - 1])) + column
                before, last = source[:start].decode(), source[start:].decode()
                return f"{before}_ = {last}\nif _ is not None: print(_)"
    return code


def _explain(error: monty.MontyError) -> str:
    if isinstance(error, monty.MontyCrashedError) and error.timed_out:
        return f"The code ran out of time. {_ADVICE[TimeoutError]}"
    text = error.display() if hasattr(error, "display") else str(error)
    advice = [words for kind, words in _ADVICE.items() if isinstance(error.exception(), kind)]
    return "\n".join([cut(text, limit=2_000), *advice])


class _Printed:
    """Keeps the start of what is printed, and only counts the rest."""

    def __init__(self) -> None:
        self.start, self.length = "", 0

    def add(self, stream: str, text: str) -> None:
        self.start += text[: MAX_CHARS - len(self.start)]
        self.length += len(text)

    def __str__(self) -> str:
        if missing := self.length - len(self.start):
            return f"{self.start}\n{note(f'{missing:,} more characters', 'Print less.')}"
        return self.start.rstrip()
