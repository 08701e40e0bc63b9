"""A user's `async def` as a planner: where a model would choose the next calls, it awaits them.

After a pause or a crash the function starts again, and is given the logged results up to where it
had come. Results always come from the log, so it gets the same values each time.
"""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Coroutine, Generator, Hashable, Iterable
from contextlib import suppress
from contextvars import copy_context
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import zip_longest
from typing import Any, Generic, NoReturn, Protocol, TypeVar, overload

from pydantic import TypeAdapter, ValidationError

from gofer.core.call_state import CallState
from gofer.core.calls import Call, short_arguments
from gofer.core.context import Data
from gofer.core.errors import GoferError, ReplayDiffers, StepFailed, ToolException, UsageError
from gofer.core.events import Finished, Planned, Reopened
from gofer.core.frozen import thaw
from gofer.core.messages import File
from gofer.core.run import Run
from gofer.core.text import as_text, shorten, to_jsonable
from gofer.core.wait import Wait
from gofer.drivers.jobs import DeadlineExceeded, Flow, Job, wait
from gofer.models.retry import current_meter
from gofer.runtime.config import ActiveAgent, SubAgent
from gofer.runtime.result import Result
from gofer.tools import results
from gofer.tools.decorator import tool
from gofer.tools.edits import differs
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
        self._now = ctx.run.started.at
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
        made = _Step(step, values, list(kwargs), list(map(to_jsonable, values)), files)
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
        self._types: dict[str, TypeAdapter[Any] | None] = {}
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
        if not isinstance(move, Exception):
            return move
        why = str(move) if isinstance(move, GoferError) else mask(f"{type(move).__name__}: {move}")
        why = f"The workflow {ctx.config.name} failed. {why}"
        if ctx.run.started.scope:
            raise ToolException(why) from move
        causes = [each.step for each in (move, move.__context__) if isinstance(each, StepFailed)]
        if any(call.number in causes for call in ctx.run.current_calls):
            _reopen(ctx, ctx.run)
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
            raise UsageError(
                f"The workflow calls {name}. Add that to its tools, which are: {known}."
            )
        names = [*list(tool.args)[: len(step.values) - len(step.keywords)], *step.keywords]
        if len(args := dict(zip(names, step.json, strict=False))) < len(step.values):
            raise UsageError(f"{tool.name} was given too many arguments: it takes {[*tool.args]}.")
        if not isinstance(tool, SubAgent) or tool.config().catch_up:  # a model reads any text
            check_exact(step.values, f"An argument for {tool.name}")
        if isinstance(tool, SubAgent):
            args = {name: as_text(value) for name, value in args.items()}
        return Call(tool.name, args, files=step.files)

    def result_of(self, run: Run, call: CallState) -> Any:
        ended, tool = call.ended, self.tools[call.planned.tool]
        assert ended
        if ended.failed:
            return StepFailed(f"Step {call.number} ({tool.name}): {ended.text}", call.number)
        if call.waiting:  # its result came from outside, and is not what its tool returned
            return None if tool.name == sleep.name else thaw(ended.result)
        value = results.value_of(call, tool)
        try:
            if isinstance(tool, SubAgent):
                return _output_of(tool, run.children.get(call.number), value)
            if ended.files:
                return results.with_files(value, list(ended.files))
            if not (declared := self._type_of(tool)):
                return value
            typed = declared.validate_python(value, strict=False)
            results.Exactness(as_json=False).convert(typed)
            pair = to_jsonable(value), to_jsonable(typed)
            if call.decision or not (differs(*pair) and differs(*map(_unordered, pair))):
                return typed
            why = "It comes out otherwise when it is read as that"
        except ValueError as error:
            why = _reason(error)
        raise UsageError(
            f"The result of step {call.number} ({tool.name}) is stored, but does not fit its "
            f"declared type. {why}. Change the type or take it away, and resume the run."
        )

    def answer(self, output: object) -> Finished:
        """One that fits the function's return type is written out, to be read back as that."""
        if self.read_output:
            with suppress(ValueError):
                if self.read_output(text := as_text(output)) == output:
                    return Finished(output, text)
        return Finished(output)

    def _type_of(self, tool: Tool) -> TypeAdapter[Any] | None:
        if tool.name not in self._types:
            declared = results.result_type(tool)
            is_plain = declared and declared.core_schema["type"] in ("any", "str", "generator")
            self._types[tool.name] = None if is_plain else declared
        return self._types[tool.name]


class _Course:
    """The function at work on one run. `answered` counts the calls whose results it has had."""

    def __init__(self, function: Function, ctx: ActiveAgent) -> None:
        self.function, self.handle, self.answered = function, WorkflowRun[Any](ctx), 0
        self.coroutine = function.start(self.handle, ctx.run.started.question)
        self.move: Planned | Finished | Exception | None = None
        self.context = copy_context()
        self.context.run(current_meter.set, _NoModels())

    def advance(self, run: Run) -> Planned | Finished | Exception:
        """Run the function as far as the log goes, and give what it does then."""
        move = self.move or self._next(None)
        while self.answered < len(run.calls):
            calls = move.calls if isinstance(move, Planned) else []
            logged = run.calls[self.answered : self.answered + len(calls)]
            if not (calls and all(call.ended for call in logged)):
                logged = run.calls[self.answered :]
            for number, (was, now) in enumerate(zip_longest(logged, calls), self.answered):
                if not (was and now and _is_same(was.planned, now)):
                    _refuse(number, was, now or (None if calls else move))
            if len(ends := [call.ended.at for call in logged if call.ended]) < len(calls):
                break
            self.answered, self.handle._now = self.answered + len(calls), max(ends)
            move = self._next([self.function.result_of(run, call) for call in logged])
        self.move = move
        return move

    def _next(self, given: list[Any] | None) -> Planned | Finished | Exception:
        unawaited = self.handle._unawaited
        try:
            awaited = self.coroutine.send(given)
        except StopIteration as end:
            for step in unawaited:
                name = self.function.call_for(step).tool
                raise UsageError(
                    f"The call of {name} was never awaited, so it did not run."
                ) from None
            return self.function.answer(end.value)
        except Exception as error:
            if isinstance(error, RuntimeError) and "event loop" in str(error):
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

    def close(self) -> None:
        with suppress(Exception):  # a `finally` may await a step, which is then not made
            self.context.run(self.coroutine.close)


class _NoModels:
    """A request from the function itself would escape the budget, and be paid at each resume."""

    def check(self, *_: object) -> NoReturn:
        raise UsageError(
            "A workflow cannot ask a model by itself. Use await run.call(agent, task)."
        )

    count = check


def _source_of(tool: Tool) -> object:
    return getattr(tool, "agent", None) or tool.func or tool.coroutine


def check_exact(value: object, what: str) -> None:
    """Refuse a value that would not be the same once it had been through JSON."""
    try:
        results.Exactness(as_json=True).convert(value)
    except ValueError as error:
        raise UsageError(f"{what} cannot be passed on as it is. {_reason(error)}.") from None


def _reason(error: ValueError) -> str:
    return error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)


def _unordered(value: Any) -> Any:
    """A set is written as a list, whose order differs from one process to the next."""
    if isinstance(value, dict):
        return {key: _unordered(item) for key, item in value.items()}
    return sorted(map(_unordered, value), key=repr) if isinstance(value, list) else value


def _is_same(was: Call, now: Call) -> bool:
    return was == now or (was.tool, _unordered(was.tool_input), was.files) == (
        now.tool, _unordered(now.tool_input), now.files
    )  # fmt: skip


def _reopen(ctx: ActiveAgent, run: Run) -> None:
    """Take back the latest failures, or a resume would only meet them again."""
    for call in run.current_calls:
        if call.ended and call.ended.failed and call.started and not call.decision:
            ctx.writer.record(Reopened(call.number), run.started.scope)
            if (child := run.children.get(call.number)) and child.started.is_workflow:
                _reopen(ctx, child)


def _output_of(tool: SubAgent, child: Run | None, value: Any) -> Any:
    config = tool.config()
    read, answer = (config.of(child) if child else config).read_output, child and child.finished
    if not read or (answer and not answer.log):
        return value
    # Validators may change a value each time, so begin from the model's own words.
    if answer and to_jsonable(output := read(answer.log)) == to_jsonable(value):
        return output
    return read(as_text(value))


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
        "its use of the clock, chance or outside state into a tool."
    ) from (now if isinstance(now, Exception) else None)
