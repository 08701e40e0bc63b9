"""Turning what a run was sent into its events, by way of its hooks."""

import time
from dataclasses import replace
from datetime import UTC, datetime

from gofer.core.call_state import CallState
from gofer.core.calls import Decision, path_of
from gofer.core.errors import HookFailed, ToolException, UsageError
from gofer.core.events import Decided, Event, Ignored, Received, Resumed
from gofer.core.frozen import thaw
from gofer.core.run import Run
from gofer.core.text import to_jsonable
from gofer.drivers.jobs import Flow
from gofer.runtime.admission import screened
from gofer.runtime.config import ActiveAgent
from gofer.runtime.decisions import check_decisions
from gofer.runtime.hooks import Hooks
from gofer.runtime.tool_step import settled_arguments
from gofer.store.inbox import Item

READS_NO_TEXT = "A workflow reads only the answers to its questions."


def take_inbox(ctx: ActiveAgent, draft: str = "") -> Flow[bool]:
    """Record each item in turn, and say whether any has settled a call.

    `draft` is the answer that the run was about to end with.
    """
    log, decided = ctx.writer.log, False
    while log.inbox:
        ctx.check_stop()
        item = log.inbox[0]
        if item.kind == "text" and ctx.run.replies and not draft:
            break  # a reply that was stored before a crash came first
        event = yield from _event_for(ctx, item)
        # No job may come between these two, so that they are stored together.
        log.take(item, free=item.kind == "decision" and isinstance(event, Ignored))
        if isinstance(event, Received):
            event, draft = replace(event, draft=draft), ""
        if not (isinstance(event, Resumed) and _changes_nothing(ctx.run, event)):
            ctx.record(event)
        decided |= isinstance(event, Decided)
    return decided


def take_texts(ctx: ActiveAgent) -> Flow[None]:
    """Take in texts while calls are under way. Anything else has to wait for those to end."""
    writer = ctx.writer
    yield from writer.read_inbox()
    try:
        while writer.log.inbox and (item := writer.log.inbox[0]).kind == "text":
            event = yield from _event_for(ctx, item)
            writer.log.take(item)
            ctx.record(event)
    except HookFailed:  # the loop meets it again, once no call would be lost to it
        writer.during_calls = None


def _event_for(ctx: ActiveAgent, item: Item) -> Flow[Event]:
    event = item.event
    if isinstance(event, Decided) and (why := _why_not(ctx, item, event.decision)):
        return Ignored(item.kind, why)
    if isinstance(event, Received) and ctx.run.started.is_workflow:
        return Ignored("text", READS_NO_TEXT)
    if isinstance(event, Decided) and event.decision.verdict == "use":
        return event if item.screened else Decided((yield from _after_tool(ctx, event.decision)))
    if not item.screened:
        event = yield from screened(event, ctx.hooks, ctx.user_context())
    if isinstance(event, Decided) and not (item.screened and item.number < 0):  # not a replay's
        event = yield from _screened_below(ctx.owner_of(event.decision.call), event)
    return event


def _screened_below(ctx: ActiveAgent, event: Event) -> Flow[Event]:
    """An answer to a sub-agent's question also passes its hooks, and those of any between."""
    if not ctx.parent:
        return event
    event = yield from _screened_below(ctx.parent, event)
    own = Hooks(hook for hook in ctx.config.hooks if hook not in ctx.parent.config.hooks)
    return (yield from screened(event, own, ctx.user_context()))


def end_due_waits(ctx: ActiveAgent) -> bool:
    """Say whether any was due. Take the inbox first, so that a reply wins over its timeout."""
    found, now = False, time.time()
    for run, call in ctx.run.all_open_calls():
        wait = None if call.decision else call.waiting
        if wait and wait.due is not None and wait.due <= now:
            when = datetime.fromtimestamp(wait.due, UTC).isoformat(timespec="seconds")
            decision = Decision(run.path(call.number), "deny", reason=f"Nothing came by {when}.")
            if wait.kind == "timer":
                decision = Decision(decision.call, "use", result=f"The wait until {when} is over.")
            ctx.record(Decided(decision))
            found = True
    return found


def _changes_nothing(run: Run, event: Resumed) -> bool:
    return run.status == "running" and event.limits.items() <= run.given_limits.items()


def _why_not(ctx: ActiveAgent, item: Item, decision: Decision) -> str:
    if item.kind == "reply":
        call = ctx.run.call_at(decision.call)
        return "" if _takes_reply(call) else "Its call does not wait for one."
    try:
        check_decisions(ctx.run, [decision], ctx.config)
    except UsageError as error:
        return str(error)
    return ""


def _takes_reply(call: CallState) -> bool:
    """One that began and never ended does too, for the reply shows that it took effect."""
    if call.ended or not call.started or (call.decision and call.decision.verdict != "approve"):
        return False
    return call.waiting is None or call.waiting.kind == "result"


def _after_tool(top: ActiveAgent, decision: Decision) -> Flow[Decision]:
    """A result from outside passes the same hooks as one from the tool."""
    ctx = top.owner_of(decision.call)
    call = ctx.run.calls[path_of(decision.call)[-1]]
    if not (ctx.hooks.after_tool and (tool := ctx.config.tool_of(call))):
        return decision
    about = ctx.user_context(call.number), tool.name, settled_arguments(tool, call)[1]
    try:
        result = yield from ctx.hooks.apply("after_tool", *about, value=thaw(decision.result))
    except ToolException as denial:
        return Decision(decision.call, "deny", reason=f"A hook refused its result: {denial}")
    return replace(decision, result=to_jsonable(result))
