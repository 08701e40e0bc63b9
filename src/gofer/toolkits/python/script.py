"""A script as a planner: where a model would choose the next call, the script does.

So each call is made by the ordinary loop, in a scope of its own within the run's log. After a pause
or a crash the script starts again, and is given the logged results up to where it had come.
"""

from collections.abc import Mapping
from typing import Any

from gofer.core.call_state import CallState
from gofer.core.calls import Call
from gofer.core.events import Finished, Planned
from gofer.core.run import Run
from gofer.core.text import as_text, shorten
from gofer.drivers.jobs import Flow, Job, wait
from gofer.runtime.config import ActiveAgent
from gofer.toolkits.python import stubs
from gofer.toolkits.python.interpreter import FunctionCall, Interpreter, Sandbox
from gofer.tools import results
from gofer.tools.execute import FOR_THE_MODEL
from gofer.tools.tool import Tool


class Script:
    """The planner of one script, for as long as one process works on it."""

    model = None
    answers_verbatim = False

    def __init__(self, sandbox: Sandbox, functions: dict[str, Tool], max_calls: int) -> None:
        self._sandbox, self._functions, self._max_calls = sandbox, functions, max_calls
        self._interpreter: Interpreter | None = None
        self._waiting: Tool | None = None
        self._answered = 0
        self._now = 0.0
        """The script's clock is the log's, so that it tells the same times again."""

    def plan(self, ctx: ActiveAgent) -> Flow[Planned | Finished]:
        run = ctx.run
        if not (interpreter := self._interpreter):
            self._now, seed = run.started.at, f"{run.started.run_id}{run.started.scope}"
            interpreter = self._interpreter = Interpreter(
                run.started.question, self._sandbox, self._functions, seed, lambda: self._now
            )
            ctx.on_close.append(self.close)
        job = Job(lambda: self._next(interpreter, run), deadline=ctx.deadline())
        move: Call | str = yield from wait(job)
        return Planned([move]) if isinstance(move, Call) else Finished(remarks(run) + move)

    def close(self) -> None:
        if self._interpreter:
            self._interpreter.close()

    def _next(self, interpreter: Interpreter, run: Run) -> Call | str:
        move = self._advance(interpreter, None) if self._waiting is None else None
        while self._answered < len(run.calls):
            logged = run.calls[self._answered]
            if move is not None and move != logged.planned:
                raise interpreter.failure(
                    "The code was stopped. It was interrupted, and when run again it took another "
                    "course, perhaps because a file had changed."
                )
            self._answered += 1
            move = self._advance(interpreter, self._result_of(logged))
        if isinstance(move, Call) and len(run.calls) >= self._max_calls:
            raise interpreter.failure(
                f"The code was stopped after {self._max_calls:,} calls. Do the rest in another."
            )
        assert move is not None
        return move

    def _advance(self, interpreter: Interpreter, result: Any) -> Call | str:
        while isinstance(wanted := interpreter.advance(result), FunctionCall):
            tool = self._waiting = self._functions[wanted.name]
            try:
                return Call(tool.name, stubs.arguments(tool, wanted.args, wanted.kwargs))
            except TypeError as error:
                result = {"exception": error}
        return wanted

    def _result_of(self, call: CallState) -> dict[str, Any]:
        ended, tool = call.ended, self._waiting
        assert ended and tool
        self._now = ended.at
        if ended.failed:
            return {"exception": RuntimeError(ended.text)}
        try:
            return {"return_value": results.value_of(call, tool)}
        except OverflowError as error:
            return {"exception": RuntimeError(str(error))}


def remarks(run: Run) -> str:
    """Give what the model must know of a script's calls, whatever the script prints."""
    artifacts = (call.ended.artifact for call in run.calls if call.ended)
    notes = (str(each.get(FOR_THE_MODEL, "")) for each in artifacts if isinstance(each, Mapping))
    lines = dict.fromkeys(line for note in notes for line in note.splitlines())
    return _edits(run) + "".join(f"{line}\n" for line in lines)


def _edits(run: Run) -> str:
    """Say which calls a person changed, for the script goes on as if it had made its own."""
    return "".join(
        f"[A person changed the arguments of {call.planned.tool} from "
        f"{shorten(as_text(call.planned.tool_input), 200)} to {as_text(call.edited)}. "
        "The code did not know.]\n"
        for call in run.calls
        if call.edited is not None
    )
