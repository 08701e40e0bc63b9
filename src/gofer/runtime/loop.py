"""The loop. Every run of every agent goes through it: sync or async, new or resumed."""

import time
from functools import partial

from gofer.core.calls import Pending
from gofer.core.errors import ModelError, ToolException
from gofer.core.events import CallStarted, Failed, Finished, Started, Stopped
from gofer.core.frozen import thaw
from gofer.core.run import AskModel, Run
from gofer.core.text import as_text
from gofer.drivers.jobs import Flow, gather
from gofer.runtime.admission import prepare_start
from gofer.runtime.choices import activate, record_choice
from gofer.runtime.config import ActiveAgent, SubAgent
from gofer.runtime.inbox import take_inbox
from gofer.runtime.metering import read_daily_cost
from gofer.runtime.model_step import finish, model_step
from gofer.runtime.tool_step import (
    MOST_AT_ONCE,
    PreparedCall,
    next_calls,
    questions_after,
    reopen_failures,
)
from gofer.tools.execute import ToolOutput


def advance(ctx: ActiveAgent) -> Flow[list[Pending]]:
    """Work on a run until it ends or has to wait. Return what it waits for."""
    has_inbox = not ctx.run.started.scope
    if ctx.run.status == "running":
        record_choice(ctx)
        if ctx.config.catch_up and ctx.run.open_calls:
            yield from ctx.config.catch_up(ctx)
        if ctx.has_daily_budget:
            yield from ctx.writer.read(partial(read_daily_cost, ctx))
    while ctx.run.status == "running":
        if has_inbox and ctx.writer.log.inbox:
            yield from take_inbox(ctx)
        if (ctx.first.team or ctx.run.handoff) and not ctx.run.open_calls:
            from gofer.runtime.handoffs import hand_off

            yield from hand_off(ctx)
        match ctx.run.next(ctx.limits, time.time()):
            case AskModel():
                yield from model_step(ctx)
            case Finished() as answer:
                yield from finish(ctx, answer)
            case Stopped() as stopped:
                if ctx.run.started.is_workflow:  # the limit itself may be why a step failed
                    reopen_failures(ctx, ctx.run)
                ctx.record(stopped)
            case calls:
                batch = yield from next_calls(ctx, calls)
                outcomes = yield from gather([_make(prepared) for prepared in batch])
                if pending := [question for outcome in outcomes for question in outcome]:
                    return pending + (yield from _beside(batch))
                # For a text that was sent while they ran. A workflow reads none.
                if has_inbox and not (ctx.run.started.is_workflow or ctx.run.open_calls):
                    yield from ctx.writer.read_inbox()
    return []


def _beside(batch: list[PreparedCall]) -> Flow[list[Pending]]:
    """Before a pause, make the calls that were left out only because their batch was full."""
    ctx, pending = batch[0].ctx, []
    while len(batch) == MOST_AT_ONCE:
        later = [call for call in ctx.run.open_calls if call.number > batch[-1].state.number]
        if not (more := (yield from next_calls(ctx, later, beside_others=True))):
            break
        batch = more
        for outcome in (yield from gather([_make(prepared) for prepared in batch])):
            pending += outcome
    return pending + (yield from questions_after(batch[-1]))


def _make(prepared: PreparedCall) -> Flow[list[Pending]]:
    if question := (yield from prepared.pending_decision()):
        return [question]
    ctx, tool = prepared.ctx, prepared.tool
    if ctx.has_budget and ctx.run.spent(ctx.limits, time.time()) == "max_execution_time":
        return []  # a hook, or the test for an approval, has used up the time
    needs_store = tool.in_workspace or tool.in_memory
    may_run = (tool.idempotent and not needs_store) or isinstance(tool, SubAgent)
    if recorded := ctx.writer.recorded_call(ctx.run, prepared.state.number, may_run):
        for event in recorded:
            ctx.record(event)
    elif isinstance(tool, SubAgent):
        return (yield from _delegate(prepared, tool))
    else:
        yield from prepared.run()
    state = prepared.state
    if state.waiting and not state.ended and (question := (yield from prepared.pending_decision())):
        return [question]
    return []


def _delegate(prepared: PreparedCall, agent: SubAgent) -> Flow[list[Pending]]:
    """Run a sub-agent through the same loop, and into the same log."""
    ctx, number, config = prepared.ctx, prepared.state.number, agent.config()
    if number not in ctx.run.children:
        scope = (*ctx.run.started.scope, number)
        [task] = prepared.validated.values()
        files = prepared.state.planned.files
        started = Started(ctx.run.started.run_id, {"input": task}, files=files, scope=scope)
        chosen = (yield from activate(ctx.writer, config, Run(started, ctx.run), ctx)).first
        draft = ActiveAgent(ctx.writer, chosen, Run(chosen.stamp(started), ctx.run), ctx)
        started = yield from prepare_start(draft)
        ctx.record(CallStarted(number, agent.name, prepared.args))
        ctx.writer.record(started, scope)
    child = yield from activate(ctx.writer, config, ctx.run.children[number], ctx)
    try:
        if pending := (yield from advance(child)):
            return pending
    except (ModelError, ToolException) as error:  # the second is a script's or a workflow's
        child.record(Failed(str(error)))
    finally:
        for callback in child.on_close:
            callback()
    if child.run.reason and ctx.run.spent(ctx.limits, time.time()):
        return []  # the call stays open, so that it resumes if the budget is raised
    if answer := child.run.live_output or child.run.finished:
        output = thaw(answer.output)
        if limit := child.run.must_answer:
            output = f"[{agent.name} was stopped early ({limit}). It had found:]\n{as_text(output)}"
        # A model can use part of an answer, but a function would take it for the whole.
        is_failure = bool(limit) and ctx.run.started.is_workflow
        yield from prepared.end(ToolOutput.of(output), failed=is_failure)
    else:
        yield from prepared.end(ToolOutput.of(agent.explain(child.run)), failed=True)
    return []
