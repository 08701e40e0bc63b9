"""A user's `async def` as a planner: where a model would choose the next calls, it awaits them.

After a pause or a crash the function starts again, and is given the logged results up to where it
had come. Results always come from the log, so it gets the same values each time.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Generator, Hashable, Iterable
from contextlib import suppress
from contextvars import copy_context
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import zip_longest
from typing import Any, Generic, NoReturn, Protocol, TypeVar, cast, overload

from gofer.core.call_state import CallState
from gofer.core.calls import Call, short_arguments
from gofer.core.context import Data
from gofer.core.errors import GoferError, ReplayDiffers, StepFailed, ToolException, UsageError
from gofer.core.events import Finished, Planned
from gofer.core.messages import File
from gofer.core.run import Run
from gofer.core.text import as_text, shorten
from gofer.core.wait import Wait
from gofer.drivers.jobs import DeadlineExceeded, Flow, Job, wait
from gofer.models.retry import current_meter
from gofer.runtime.ask import OverBudget
from gofer.runtime.config import ActiveAgent
from gofer.runtime.result import Result
from gofer.runtime.step_values import Results, arguments_for, as_argument
from gofer.runtime.tool_step import reopen_failures
from gofer.tools.decorator import tool
from gofer.tools.masking import mask
from gofer.tools.tool import Tool

T = TypeVar("T", covariant=True)

_ONLY_STEPS = (
    "A workflow can await only run.call, run.gather, run.ask and run.sleep, as nothing else is "
    "stored. Put other work in a tool, and call that."
)


@tool("run.ask", idempotent=True)
def ask(question: str, schema: dict[str, Any] | None, timeout: float | None) -> Wait:
    """Ask the run's user."""
    return Wait.question(question, schema, timeout=timeout)


@tool("run.sleep", idempotent=True)
def sleep(seconds: float) -> Wait:
    """Wait for a time."""
    return Wait.until(datetime.now(UTC) + timedelta(seconds=seconds))


@dataclass(eq=False)
class _Step:
    """A call that the function has asked for. To await one hands it to the planner."""

    target: object
    values: list[object]
    """Its arguments. The last of them are those of `keywords`."""
    keywords: list[str]
    json: list[Any]
    """The same, as they were when it was asked for."""
    files: tuple[File, ...]

    def __await__(self) -> Generator[_Steps, list[Any], Any]:
        [result] = yield _Steps((self,))
        if isinstance(result, StepFailed):
            raise result
        return result


@dataclass
class _Steps:
    steps: tuple[_Step, ...]

    def __await__(self) -> Generator[_Steps, list[Any], list[Any]]:
        return (yield self)


class _Answers(Protocol[T]):
    def resume(self, run_id: str) -> Result[T]: ...


class WorkflowRun(Generic[Data]):
    """A workflow function's first argument. All that it awaits comes from here."""

    def __init__(self, ctx: ActiveAgent) -> None:
        context = ctx.user_context()
        self.data: Data = context.data
        """What the caller passed as `context=`."""
        self.user, self.run_id = context.user, context.run_id
        self.files = ctx.run.started.files
        self._now = 0.0
        self._unawaited: dict[_Step, None] = {}

    @overload
    def call(self, step: _Answers[T], /, *args: object, **kwargs: Any) -> Awaitable[T]: ...
    @overload
    def call(
        self, step: Callable[..., Awaitable[T]], /, *args: object, **kwargs: Any
    ) -> Awaitable[T]: ...
    @overload
    def call(
        self, step: Callable[..., Wait] | str, /, *args: object, **kwargs: Any
    ) -> Awaitable[Any]: ...
    @overload
    def call(self, step: Callable[..., T], /, *args: object, **kwargs: Any) -> Awaitable[T]: ...
    @overload
    def call(self, step: object, /, *args: object, **kwargs: Any) -> Awaitable[Any]: ...
    def call(self, step: object, /, *args: object, **kwargs: Any) -> Awaitable[Any]:
        """Call a tool, or give an agent a task and any `files=`. A failure raises `StepFailed`."""
        files = kwargs.get("files")
        is_attached = isinstance(files, list | tuple) and all(isinstance(f, File) for f in files)
        files = tuple(kwargs.pop("files")) if is_attached and hasattr(step, "as_tool") else ()
        values = [*args, *kwargs.values()]
        made = _Step(step, values, list(kwargs), list(map(as_argument, values)), files)
        self._unawaited[made] = None
        return made

    def ask(
        self, question: str, schema: dict[str, Any] | None = None, *, timeout: float | None = None
    ) -> Awaitable[Any]:
        """Pause until the run's user answers: with text, or with JSON that fits `schema`."""
        if not isinstance(schema, dict | None):
            raise UsageError("run.ask takes a JSON Schema. A model's is model_json_schema().")
        return self.call(ask, question, schema, timeout)

    def sleep(self, seconds: float | timedelta) -> Awaitable[None]:
        """Pause for so long. The run holds nothing meanwhile."""
        return self.call(
            sleep, seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
        )

    async def gather(self, *steps: Awaitable[Any], return_exceptions: bool = False) -> list[Any]:
        """Make several calls at once. If one fails, the others still end before it is raised."""
        found = await _Steps(steps) if steps else []  # type: ignore[arg-type]
        for result in () if return_exceptions else found:
            if isinstance(result, StepFailed):
                raise result
        return found

    def now(self) -> datetime:
        """When the latest step ended, or the run began. It is the same again after a resume."""
        return datetime.fromtimestamp(self._now, UTC)


class Function:
    """The planner. It is shared by runs, so each keeps its own `_Course`."""

    model = None
    answers_verbatim = False

    def __init__(
        self,
        start: Callable[[WorkflowRun[Any], str], Coroutine[Any, Any, Any]],
        given: Iterable[Tool],
        read_output: Callable[[str], Any] | None,
    ) -> None:
        self.start, self.read_output = start, read_output
        self.tools: dict[str, Tool] = {}
        self._names: dict[object, str] = {}
        """Each tool's, by the objects that the function may know it as."""
        self.results = Results()
        for each in (*given, ask, sleep):
            step = self.tools[each.name] = copy(each)
            # A function ends when it returns, and needs the whole of each result, as a script does.
            step.return_direct, step.in_script = False, True
            with suppress(TypeError):
                self._names.setdefault(_source_of(each), each.name)

    def plan(self, ctx: ActiveAgent) -> Flow[Planned | Finished]:
        if not ctx.course:
            ctx.course = _Course(self, ctx)
            ctx.writer.cleanups.append(ctx.course.close)
        # As a job, so that the last result is stored before the user's code goes on.
        deadline = None if ctx.run.open_calls else ctx.deadline()
        job = Job(partial(ctx.course.context.run, ctx.course.advance, ctx.run), deadline=deadline)
        move: Planned | Finished | Exception = yield from wait(job)
        if deadline and time.monotonic() >= deadline:  # its move may come of the interruption
            raise DeadlineExceeded
        if isinstance(move, Planned) and not ctx.run.open_calls:
            _check_limits(ctx)
        if not isinstance(move, Exception):
            return move
        why = str(move) if isinstance(move, GoferError) else mask(f"{type(move).__name__}: {move}")
        why = f"The workflow {ctx.config.name} failed. {why}"
        if ctx.run.started.scope:
            raise ToolException(why) from move
        causes = [each.step for each in (move, move.__context__) if isinstance(each, StepFailed)]
        if any(call.number in causes for call in ctx.run.current_calls):
            reopen_failures(ctx, ctx.run)
        if max(causes, default=-1) >= 0 and not ctx.run.open_calls:
            why += "\nA resume would not try that step again, so catch it, or begin a new run."
        raise GoferError(why) from move

    def catch_up(self, ctx: ActiveAgent) -> Flow[None]:
        yield from self.plan(ctx)

    def call_for(self, step: _Step) -> Call:
        target = step.target
        name = getattr(target, "name", None) or getattr(target, "__name__", target)
        is_named = isinstance(target, str) or hasattr(target, "args_schema")  # as any tool has
        key = name if is_named else isinstance(target, Hashable) and self._names.get(target)
        tool = self.tools.get(str(key))
        if not tool or (isinstance(target, Tool) and _source_of(target) != _source_of(tool)):
            known = shorten(", ".join(list(self.tools)[:-2]), 300) or "none"
            other = " It is another object than the one of that name there." * (name in self.tools)
            raise UsageError(
                f"The workflow calls {name}. Add that to its tools, which are: {known}.{other}"
            )
        args = arguments_for(tool, step.values, step.json, step.keywords)
        return Call(tool.name, args, files=step.files)

    def result_of(self, run: Run, call: CallState) -> Any:
        ended, tool = call.ended, self.tools[call.planned.tool]
        assert ended
        if ended.failed:
            return StepFailed(f"Step {call.number} ({tool.name}): {ended.text}", call.number)
        return None if tool.name == sleep.name else self.results.read(tool, run, call)

    def answer(self, output: object) -> Finished:
        """One that fits the function's return type is written out, to be read back as that."""
        if self.read_output:
            with suppress(ValueError):
                if self.read_output(text := as_text(output)) == output:
                    return Finished(output, text)
        return Finished(output)


class _Course:
    """The function at work on one run. `answered` counts the calls whose results it has had."""

    def __init__(self, function: Function, ctx: ActiveAgent) -> None:
        self.function, self.handle, self.answered = function, WorkflowRun[Any](ctx), 0
        self.coroutine = function.start(self.handle, ctx.run.started.question)
        self.move: Planned | Finished | Exception | None = None
        self.recorded, self.outside = ctx.writer.as_recorded(ctx.run), _Outside()
        self.handle._now = self.recorded.started.at
        self.context = copy_context()
        self.context.run(current_meter.set, self.outside)

    def advance(self, run: Run) -> Planned | Finished | Exception:
        """Run the function as far as the log goes, and give what it does then."""
        move = self.move or self._next(None)
        while self.answered < len(run.calls):
            calls = move.calls if isinstance(move, Planned) else []
            logged = run.calls[self.answered : self.answered + len(calls)]
            if not (calls and all(call.ended for call in logged)):
                logged = run.calls[self.answered :]
            for number, (was, now) in enumerate(zip_longest(logged, calls), self.answered):
                if not (was and now and was.planned == now):
                    _refuse(number, was, now or (None if calls else move))
            if not all(call.ended for call in logged):
                break
            timed = self.recorded.calls[self.answered : self.answered + len(calls)]
            self.handle._now = max((call.ended.at for call in timed if call.ended), default=0)
            self.answered += len(calls)
            move = self._next([self.function.result_of(run, call) for call in logged])
        self.move = move
        return move

    def _next(self, given: list[Any] | None) -> Planned | Finished | Exception:
        unawaited = self.handle._unawaited
        try:
            awaited = self._send(given)
        except StopIteration as end:
            for step in unawaited:
                name = self.function.call_for(step).tool
                raise UsageError(
                    f"The call of {name} was never awaited, so it did not run."
                ) from None
            return self.function.answer(end.value)
        except Exception as error:
            if self.outside.refusal:
                raise
            if isinstance(error, RuntimeError) and "async library" in str(error):  # as httpx says
                raise UsageError(_ONLY_STEPS) from error
            return error
        if not isinstance(awaited, _Steps):
            raise UsageError(_ONLY_STEPS)
        for step in awaited.steps:
            if not isinstance(step, _Step):
                raise UsageError(
                    "run.gather takes only what run.call, run.ask and run.sleep give. To run "
                    "several steps beside others, make a Workflow of them, and call that."
                )
            if unawaited.pop(step, step):
                raise UsageError("A call can be awaited only once. Keep its result, or call again.")
        return Planned([self.function.call_for(step) for step in awaited.steps])

    def _send(self, given: list[Any] | None) -> object:
        loop = asyncio._get_running_loop()
        asyncio._set_running_loop(cast(Any, self.outside))
        try:
            return self.coroutine.send(given)
        finally:
            asyncio._set_running_loop(loop)
            if self.outside.refusal:  # also if the function has caught it, and gone on without
                raise UsageError(self.outside.refusal) from None

    def close(self) -> None:
        with suppress(Exception):  # a `finally` may await a step, which is then not made
            self.context.run(self.coroutine.close)


class _Outside:
    """Stands in for the function's event loop and its meter, and refuses any use of either."""

    refusal = ""

    def __getattr__(self, name: str) -> NoReturn:
        self.refusal = _ONLY_STEPS
        raise UsageError(self.refusal)

    def check(self, *_: object) -> NoReturn:
        """The function's own request would escape the budget, and be paid at each resume."""
        self.refusal = "A workflow cannot ask a model by itself. Use await run.call(agent, task)."
        raise UsageError(self.refusal)

    count = check


def _check_limits(ctx: ActiveAgent) -> None:
    if spent := ctx.run.spent(ctx.limits, time.time()):
        raise OverBudget(spent)
    if (most := ctx.limits[0].max_iterations) is not None and ctx.run.iterations >= most:
        raise OverBudget("max_iterations")


def _source_of(tool: Tool) -> object:
    return getattr(tool, "agent", None) or tool.func or tool.coroutine


def _refuse(number: int, was: CallState | None, now: object) -> NoReturn:
    def said(move: object) -> str:
        if isinstance(move, Call):
            return f"{move.tool} {short_arguments(move.tool_input, 200)}"
        if isinstance(move, Exception):
            return mask(f"it raises {type(move).__name__}: {move}")
        return "it returns" if move else "nothing more at this point"

    raise ReplayDiffers(
        f"The workflow takes another course than its log at step {number}.\n"
        f"  logged: {said(was and was.planned)}\n  now:    {said(now)}\n"
        "Nothing was lost. Resume the run with the code that began it. If that is unchanged, move "
        "its use of the clock, chance or outside state into a tool, and sort any set that it loops "
        "over."
    ) from (now if isinstance(now, Exception) else None)
