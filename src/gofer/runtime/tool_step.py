"""A tool step: check each planned call, and make it. What goes wrong becomes the call's result."""

from __future__ import annotations

import logging
import time
from dataclasses import dataclass, replace
from traceback import format_exception
from typing import Any

from gofer.core.call_state import CallState, changes_in
from gofer.core.calls import READ_RESULT, Pending, PendingKind
from gofer.core.errors import ArgumentError, GoferError, HookFailed, ToolException, ToolExited
from gofer.core.events import (
    CallChecked,
    CallDeferred,
    CallEnded,
    CallStarted,
    Delivered,
    Reopened,
    Waiting,
)
from gofer.core.history import Made
from gofer.core.messages import Delivery
from gofer.core.run import Run
from gofer.core.text import as_text, printable, to_jsonable
from gofer.core.wait import Wait
from gofer.drivers.jobs import DeadlineExceeded, Flow, await_result, call
from gofer.models.retry import current_meter
from gofer.parsing.coerce import closest
from gofer.runtime.config import ActiveAgent, SubAgent
from gofer.runtime.hooks import Hooks
from gofer.runtime.metering import CallMeter
from gofer.runtime.old_results import can_read_results, read_result_tool
from gofer.tools.arguments import read_arguments
from gofer.tools.edits import Arguments, as_shown, by_alias, differs, with_values
from gofer.tools.execute import ToolOutput
from gofer.tools.masking import mask
from gofer.tools.tool import Tool, apply_handler

MOST_AT_ONCE = 64
MOST_LISTED = 12
"""With more tools than this, an unknown name is answered with only the closest."""
MOST_ATTEMPTS = 3
"""A call that was under way at so many crashes may be their cause."""

log = logging.getLogger("gofer.tools")
log.addHandler(logging.NullHandler())  # a library prints nothing unless logging is set up


def next_calls(
    ctx: ActiveAgent, calls: list[CallState], beside_others: bool = False
) -> Flow[list[PreparedCall]]:
    """Pick the leading calls that can run side by side. Those that cannot run are ended here."""
    ctx.check_stop()
    batch: list[PreparedCall] = []
    for state in calls:
        tool = _tool_for(ctx, state)
        alone = tool is not None and not _may_overlap(ctx, tool)
        if (alone and (batch or beside_others)) or len(batch) == MOST_AT_ONCE:
            break
        if prepared := (yield from _prepare(ctx, state, tool)):
            batch.append(prepared)
            if alone or prepared.depends_on_steps:
                break
    return batch


def _may_overlap(ctx: ActiveAgent, tool: Tool) -> bool:
    """A `before_tool` hook must see the effect of each call before it judges the next."""
    if not (tool.runs_in_parallel and ctx.config.parallel_calls):
        return False
    hooks = Hooks(tool.config().hooks, ctx.hooks) if isinstance(tool, SubAgent) else ctx.hooks
    return tool.idempotent or not hooks.before_tool


def questions_after(last: PreparedCall) -> Flow[list[Pending]]:
    """List what a person must decide about the later calls, so that one pause covers them all.

    Other calls are left alone, since a hook's verdict on one may depend on the calls before it.
    """
    ctx, questions = last.ctx, []
    for state in ctx.run.open_calls:
        tool = _tool_for(ctx, state)
        if state.number > last.state.number and tool and (tool.needs_approval or state.asked):
            prepared = yield from _prepare(ctx, state, tool)
            if prepared and (question := (yield from prepared.pending_decision())):
                questions.append(question)
    return questions


def reopen_failures(ctx: ActiveAgent, run: Run) -> None:
    """Take back a workflow's latest failures, or a resume would only meet them again."""
    for state in run.current_calls:
        if state.ended and state.ended.failed and state.started and not state.decision:
            ctx.writer.record(Reopened(state.number), run.started.scope)
            if (child := run.children.get(state.number)) and child.started.is_workflow:
                reopen_failures(ctx, child)


def _tool_for(ctx: ActiveAgent, state: CallState) -> Tool | None:
    if state.planned.tool == READ_RESULT and can_read_results(ctx):
        return read_result_tool(ctx)
    if (search := ctx.config.search) and state.planned.tool == search.tool.name:
        return search.tool
    return ctx.config.tool_of(state)


def _no_such_tool(ctx: ActiveAgent, name: str) -> str:
    allowed, search = ctx.run.last_request.allowed, ctx.config.search
    tools = [each for each in ctx.config.tools if allowed is None or each in allowed]
    names = tools if len(tools) <= MOST_LISTED else closest(name, tools)
    more = f" Or look for one with {search.tool.name}." if search else ""
    return f"{name} is not a valid tool, try one of [{', '.join(names)}].{more}"


def _prepare(ctx: ActiveAgent, state: CallState, tool: Tool | None) -> Flow[PreparedCall | None]:
    """Read a call's arguments and pass them by the hooks, or else end the call without running."""
    name = state.planned.tool
    if state.decision and state.decision.verdict in ("use", "answer"):  # it has passed the hooks
        ended = CallEnded(state.number, name, state.decision.result)
        if tool and state.waiting:
            ended = replace(
                ended, direct=tool.return_direct, polling=tool.polling, kept=tool.keep_result
            )
        ctx.record(ended)
        return None
    try:
        prepared = _read(ctx, state, tool)
        if ctx.hooks.before_tool and prepared.passes_hooks and not (state.checked or state.waiting):
            yield from prepared.before_tool()
    except ToolException as refusal:
        ctx.record(CallEnded(state.number, name, str(refusal), failed=True))
        return None
    return prepared


def _read(ctx: ActiveAgent, state: CallState, tool: Tool | None) -> PreparedCall:
    """Raises `ToolException`, with what to tell the model, if the call must not run."""
    if state.planned.error is not None:
        raise ToolException(state.planned.error)
    if state.decision and state.decision.verdict == "deny":
        why = "A person denied this call, so it did not run."
        if state.started:
            why = "The call was interrupted, and may have taken effect."
        if state.waiting:
            why = "The call was made, but its wait has ended with no result."
        raise ToolException(f"{why} {state.decision.reason}".strip())
    allowed = ctx.run.last_request.allowed
    if tool is None or (allowed is not None and tool.name not in allowed):
        raise ToolException(_no_such_tool(ctx, state.planned.tool))
    if tool.hands_to and (other := ctx.transferred_to()):
        raise ToolException(f"The conversation has gone to {other}, so this call did not run.")
    try:
        return PreparedCall(ctx, state, tool, *settled_arguments(tool, state))
    except ArgumentError as error:
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        why = apply_handler(tool.handle_validation_error, cause, str(error))
    except Exception as error:  # from a user's own validator
        why = _describe(tool, error)
    raise ToolException(why)


def settled_arguments(tool: Tool, state: CallState) -> Arguments:
    """A call's arguments as any hook or person left them."""
    return with_values(tool, state.planned.tool_input, state.settled, state.changed)


@dataclass
class PreparedCall:
    """A call whose tool exists and whose arguments are valid."""

    ctx: ActiveAgent
    state: CallState
    tool: Tool
    args: dict[str, Any]
    """As JSON, for the log."""
    validated: dict[str, Any]
    """As the tool's own types, with its defaults."""
    depends_on_steps: bool = False
    """The hooks read the run's steps to judge it, so they should find it there for the next."""

    @property
    def passes_hooks(self) -> bool:
        """The runtime's own tools do not. They load tools, or read what the hooks have seen."""
        return self.tool.name in self.ctx.config.tools

    def before_tool(self) -> Flow[None]:
        """The hooks start from the model's arguments each time, so nothing is rewritten twice."""
        ctx, state, tool = self.ctx, self.state, self.tool
        given, typed = state.planned.tool_input, state.typed
        values = None
        if state.edited is not None:
            values = as_shown(tool, *read_arguments(tool, given)) | typed
            values = {name: values[name] for name in state.edited if name in values}
        copy = with_values(tool, given, values, typed)[1]
        before, context = by_alias(tool, to_jsonable(copy)), ctx.user_context(state.number)
        hooked = yield from ctx.hooks.apply("before_tool", context, tool.name, value=copy)
        self.depends_on_steps = context._run.was_read
        after = by_alias(tool, to_jsonable(hooked))
        edit = state.decision.args if state.decision else None
        if after == before or (state.decision and edit is None):  # what was approved stands
            ctx.record(CallChecked(state.number))
            return
        try:
            if not isinstance(after, dict):
                raise ArgumentError("They are not a dict.")
            changed = changes_in(after, before)
            values = {name: (edit or after).get(name, after[name]) for name in after} | changed
            self.args, self.validated = with_values(tool, given, values, state.changed | changed)
        except ArgumentError as error:
            raise HookFailed(f"before_tool gave arguments that do not fit. {error}") from error
        ctx.record(CallChecked(state.number, values, (*(n for n in values if n not in changed),)))

    def pending_decision(self) -> Flow[Pending | None]:
        """Say what the call waits for before it can run or end, if anything."""
        state, tool = self.state, self.tool
        # Also once it is approved, or is a sub-agent under way: another turn may have done the
        # same while it waited.
        doubts = () if tool.idempotent else self.ctx.run.lineage[-1].in_doubt
        is_told = state.warned and not state.pending
        has_work_left = not state.started or isinstance(tool, SubAgent)
        if doubts and has_work_left and not is_told and any(map(self._repeats, doubts)):
            return self._pending("uncertain")
        if decision := state.decision:
            # Nobody has approved what a hook or a validator made of an edit.
            edit = decision.args
            is_other = edit and differs(edit, as_shown(tool, self.args, self.validated))
            return self._pending("approval") if is_other else None
        if state.waiting:
            return self._pending(state.waiting.kind)
        if state.started:  # before a crash. A sub-agent's own events tell how far it got.
            is_safe = tool.idempotent or isinstance(tool, SubAgent)
            return None if is_safe else self._pending("uncertain")
        needed = state.asked or tool.needs_approval
        if callable(needed):
            try:
                needed = yield from call(needed, self._copy_of_args())
            except Exception as error:  # a broken test must not let the call through
                _log(f"The approval test of {tool.name}", error)
                needed = True
        return self._pending("approval") if needed else None

    def run(self) -> Flow[None]:
        ctx, tool, number = self.ctx, self.tool, self.state.number
        if self.state.attempts >= MOST_ATTEMPTS:
            raise GoferError(
                f"The process ended during a call of {tool.name} {MOST_ATTEMPTS} times, so the run "
                "is set aside. If that tool is not the cause, resume the run."
            )
        job = tool.job(
            self.validated,
            from_text=isinstance(self.state.input, str),
            context=ctx.user_context(number) if tool.takes_context else None,
            first=ctx.writer.confirm_lease,
        )
        job.deadline = ctx.deadline()
        timeouts = (tool.timeout, *(limit.tool_timeout for limit in ctx.limits))
        job.timeout = next(filter(None, timeouts), None)
        # It may report progress or cost its user money, or another process may send the run a text.
        job.survives = tool.takes_context or ctx.has_daily_budget or ctx.writer.store.is_blocking
        job.context.run(current_meter.set, CallMeter(ctx, number, current_meter.get()))
        ctx.record(CallStarted(number, tool.name, self.args))
        try:
            output = yield from await_result(job)
        except GeneratorExit:  # Ctrl-C or a closed stream, which is no crash
            if tool.idempotent or not job.started:
                ctx.record(CallDeferred(number))
            raise
        except ToolExited:
            raise
        except DeadlineExceeded:
            after = f" after {job.timeout:g} seconds" if job.timeout else ""
            why = f"Error: {tool.name} timed out{after}. It may still take effect."
            yield from self.end(ToolOutput.of(why), failed=True, timed_out=True)
        except Exception as error:
            yield from self.end(ToolOutput.of(_describe(tool, error)), failed=True)
        else:
            if isinstance(wait := output.value, Wait):
                due = wait.at if wait.timeout is None else time.time() + wait.timeout
                schema, state = to_jsonable(wait.schema), to_jsonable(wait.state)
                ctx.record(Waiting(number, wait.kind, wait.text, schema, due, state))
            else:
                yield from self.end(output)

    def end(self, output: ToolOutput, failed: bool = False, timed_out: bool = False) -> Flow[None]:
        """Record the call's result, as the hooks leave it."""
        ctx, tool, number = self.ctx, self.tool, self.state.number
        returned = output.value
        if ctx.hooks.after_tool and self.passes_hooks:
            try:
                output = yield from self._after_tool(output)
            except ToolException as denial:
                output, failed = ToolOutput.of(str(denial)), True
            except Exception:
                withheld = "The call was made, but its result is withheld."
                ctx.record(CallEnded(number, tool.name, withheld, failed=True, timed_out=timed_out))
                raise
        if type(returned) is Delivery and not failed:  # to change its words does not hold it back
            ctx.record(Delivered(number, (returned.file,)))
        if ctx.config.result_json and not failed:
            output = replace(output, json=ctx.config.result_json(tool, output.value))
        self.state.returned = output.value, output.artifact
        ctx.record(
            CallEnded(
                number,
                tool.name,
                output.json,
                failed,
                direct=tool.return_direct and not failed,
                polling=tool.polling,
                timed_out=timed_out,
                artifact=to_jsonable(output.artifact),
                files=output.files,
                kept=tool.keep_result and not failed,
            )
        )

    def _after_tool(self, output: ToolOutput) -> Flow[ToolOutput]:
        about = self.ctx.user_context(self.state.number), self.tool.name, self._copy_of_args()
        value = yield from self.ctx.hooks.apply("after_tool", *about, value=output.value)
        changed = ToolOutput.of(value)
        # A changed result loses its artifact, which is likely to hold what the hook removed.
        is_same = (as_text(changed.json), changed.files) == (as_text(output.json), output.files)
        return output if is_same else changed

    def _copy_of_args(self) -> dict[str, Any]:
        return settled_arguments(self.tool, self.state)[1]

    def _repeats(self, earlier: Made) -> bool:
        name, args = earlier
        try:
            return name == self.tool.name and read_arguments(self.tool, args)[1] == self.validated
        except ArgumentError:  # it was another agent's tool of the same name
            return False

    def _pending(self, kind: PendingKind) -> Pending:
        state, args = self.state, as_shown(self.tool, self.args, self.validated)
        id = self.ctx.run.path(state.number) + (
            f"-{state.decisions + 1}" if state.decisions else ""
        )
        if wait := state.waiting:
            return Pending(id, self.tool.name, args, kind, wait.question, wait.schema, wait.due)
        return Pending(id, self.tool.name, args, kind, staff_only=self.tool.only_staff_approve)


def _describe(tool: Tool, error: Exception) -> str:
    if isinstance(error, ToolException):
        return mask(apply_handler(tool.handle_tool_error, error, str(error)))
    _log(f"The tool {tool.name}", error)
    return mask(f"Error: {tool.name} raised {type(error).__name__}: {error}")


def _log(who: str, error: Exception) -> None:
    """The traceback goes as text and not as `exc_info`, so that its credentials can be masked."""
    trace = printable(mask("".join(format_exception(error))))
    log.warning("%s raised an exception.\n%s", who, trace.rstrip())
