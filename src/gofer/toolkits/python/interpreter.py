"""One piece of code in Monty, an interpreter with no way out but what it is given."""

import ast
import builtins
import re
import textwrap
import threading
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from gofer.core.errors import ToolException
from gofer.extras import needs_extra
from gofer.reading import UnreadableFile
from gofer.toolkits.bounds import cut, note
from gofer.toolkits.folder import Folder
from gofer.toolkits.opening import read_resolved

with needs_extra("python"):
    import pydantic_monty as monty

MAX_PRINTED = 200_000
MAX_REQUESTS = 200_000
"""How often code may turn to its host, for a tool, a file or the time."""

_MOUNT = PurePosixPath("/data")
_FENCED = re.compile(r"\s*```\w*\n(.*)```\s*", re.DOTALL)
_UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)  # Monty will explain
_ADVICE = {
    TimeoutError: "Do less work, or do it a quicker way.",
    MemoryError: "Hold less data at once.",
    ImportError: "Only part of the standard library is here. Do without this module.",
    NameError: "Nothing is kept between calls, so define all that you use.",
    NotImplementedError: "Write it more plainly: use a for loop, and not map() or key=.",
}


@dataclass(frozen=True)
class Sandbox:
    """What code may read, and what it may spend."""

    folder: Folder | None
    seconds: float
    max_memory: int


class FunctionCall(NamedTuple):
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Interpreter:
    """Runs code up to each call of one of `functions`, and goes on when it is given the result.

    With the same seed, clock and results, the code takes the same course again.
    """

    def __init__(
        self,
        code: str,
        sandbox: Sandbox,
        functions: Collection[str] = (),
        seed: str | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._code = textwrap.dedent(fenced[1] if (fenced := _FENCED.fullmatch(code)) else code)
        self._sandbox, self._functions, self._seed, self._clock = sandbox, functions, seed, clock
        self._printed = _Printed()
        self._resources = ExitStack()
        self._waiting: monty.FunctionSnapshot | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def advance(self, result: "monty.ExternalResult | None" = None) -> FunctionCall | str:
        """Start, or answer the last call. Give the next call, or at the end what was printed."""
        try:
            with self._lock:
                if self._waiting and result:
                    return self._run_on(self._waiting.resume(result))
                return self._run_on(self._start())
        except monty.MontyError as error:
            raise self.failure(_explain(error)) from None
        finally:
            if self._is_closed:
                self.close()

    def failure(self, why: str) -> ToolException:
        return ToolException(f"{self._printed}\n{why}".strip())

    def close(self) -> None:
        """End the process. If another thread is in `advance`, that thread does so as it leaves."""
        self._is_closed = True
        if self._lock.acquire(blocking=False):
            try:
                self._resources.close()
            finally:
                self._lock.release()

    def _start(self) -> "monty.SyncSnapshot":
        sandbox, enter = self._sandbox, self._resources.enter_context
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": sandbox.seconds,
            "max_total_sleep_secs": sandbox.seconds,
            "max_memory": sandbox.max_memory,
            "max_suspensions": MAX_REQUESTS,
        }
        policy: monty.OSPolicy = {}
        if self._seed is not None:
            policy = {"datetime": "call_host", "random_start": {"seed": self._seed}}
        pool = enter(monty.Monty(min_processes=0))
        session = enter(pool.checkout(limits=limits, os_policy=policy))
        # Monty 1.7 takes `id` in `[id for id in ids]` for the built-in, unless it is a global.
        for name in _shadowed_builtins(self._code):
            with suppress(monty.MontyRuntimeError):  # it does not have every built-in
                session.feed_run(f"{name} = {name}")
        mounts = []
        if folder := sandbox.folder:
            mount = monty.MountDir(
                host_path=folder.root, virtual_path=str(_MOUNT), mode="read-only"
            )
            mounts.append(enter(mount))
        return session.feed_start(
            _printing_last(self._code),
            external_lookup={name: _stand_in(name) for name in self._functions},
            print_callback=self._printed.add,
            mount=mounts,
        )

    def _run_on(self, at: "monty.SyncSnapshot") -> FunctionCall | str:
        while not isinstance(at, monty.MontyComplete):
            if not isinstance(at, monty.FunctionSnapshot):
                at = at.resume_auto()
            elif at.is_os_function:
                answer = self._serve(at.function_name, at.args)
                at = at.resume(answer) if answer else at.resume_auto()
            elif at.function_name in self._functions:
                if _are_values([at.args, at.kwargs]):
                    self._waiting = at
                    return FunctionCall(at.function_name, at.args, at.kwargs)
                problem = TypeError("An argument must be text, a number, a list or a dict.")
                at = at.resume({"exception": problem})
            else:
                at = at.resume_auto()
        return str(self._printed) or "The code ran and printed nothing. Print what you want to see."

    def _serve(self, request: str, args: tuple[Any, ...]) -> "monty.ExternalResult | None":
        """Sleep, tell the time, or see to a file. Monty serves the other requests."""
        now = datetime.fromtimestamp(self._clock(), UTC)
        match request, args:
            case "system.sleep" | "system.async_sleep", [seconds]:  # Monty has held it to the limit
                time.sleep(seconds)
                return {"return_value": None}
            case "time.time", _:
                return {"return_value": now.timestamp()}
            case "date.today", _:
                return {"return_value": now.date()}
            case "datetime.now", [zone]:
                return {"return_value": now.astimezone(zone) if zone else now.replace(tzinfo=None)}
            case _, [PurePosixPath() as path, *_] if self._sandbox.folder:
                return _file_request(self._sandbox.folder, request, path)
        return None


def _file_request(
    folder: Folder, request: str, path: PurePosixPath
) -> "monty.ExternalResult | None":
    """Refuse a hidden file. Read the others here, for Monty would follow a link made meanwhile."""
    try:
        # The last dot keeps a space that ends the name from being stripped.
        file = folder.resolve(f"./{path.relative_to(_MOUNT)}/.")
    except (ToolException, ValueError):
        return {"exception": PermissionError(f"{path} is hidden, or is not there.")}
    if request not in ("Path.read_text", "Path.read_bytes"):  # `open` comes to these too
        return None
    try:
        data = read_resolved(file)
        return {"return_value": data.decode() if request == "Path.read_text" else data}
    except OSError as error:
        return {"exception": OSError(error.errno, error.strerror, str(path))}
    except UnreadableFile as error:
        return {"exception": OSError(f"Cannot read {path}: {error.reason}.")}
    except UnicodeDecodeError as error:
        return {"exception": error}


def _are_values(value: object) -> bool:
    """Monty hands over an instance or a function as a proxy, which would reach a tool as text."""
    if isinstance(value, dict | list | tuple | set):
        return all(map(_are_values, value.items() if isinstance(value, dict) else value))
    return not type(value).__name__.startswith("Monty")


def _stand_in(name: str) -> Callable[..., None]:
    """Make a name resolve to a function. Its calls come back as snapshots, so it never runs."""

    def function() -> None: ...

    function.__name__ = name
    return function


def _shadowed_builtins(code: str) -> set[str]:
    """Name the variables of comprehensions that are also built-in names."""
    try:
        loops = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.comprehension)]
    except _UNPARSABLE:
        return set()
    targets = (node for loop in loops for node in ast.walk(loop.target))
    return {node.id for node in targets if isinstance(node, ast.Name)} & vars(builtins).keys()


def _printing_last(code: str) -> str:
    """Print a last expression inside the limits, for a small value can have a vast text."""
    with suppress(*_UNPARSABLE):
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
        self.start += text[: MAX_PRINTED - len(self.start)]
        self.length += len(text)

    def __str__(self) -> str:
        if missing := self.length - len(self.start):
            return f"{self.start}\n{note(f'{missing:,} more characters', 'Print less.')}"
        return self.start.rstrip()
