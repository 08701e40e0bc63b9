"""One request to a model, on a run's behalf. It is logged, and its reply is paid for once."""

import time
from dataclasses import replace
from functools import partial

from gofer.core.errors import ContextOverflow, GoferError, HookFailed
from gofer.core.events import Event, Purpose, Reason, Replied, Retried, Token
from gofer.core.frozen import FrozenList, thaw
from gofer.core.given_history import paired
from gofer.core.messages import AIMessage, as_messages
from gofer.core.requests import Request, ToolSpec, estimate_size
from gofer.core.usage import NO_USAGE, Usage
from gofer.drivers.jobs import Flow, call, sleep
from gofer.models.files import by_name, files_in, fit_files
from gofer.models.model import Model
from gofer.models.retry import Attempts
from gofer.runtime.config import ActiveAgent
from gofer.runtime.metering import read_daily_cost, spent_budget
from gofer.runtime.old_results import READ_RESULT_SPEC, can_read_results

FULL = 0.9
"""The share of a known context window past which a request is shrunk, to leave room for a reply."""
LONG_REPLY = 8_000
"""The tokens that a budget sets aside for a reply that is on its way."""


class OverBudget(GoferError):
    """A budget was used up within a step, by tries that failed or by a sub-agent beside this."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(f"The run has reached its {reason}.")
        self.reason = reason


def ask_for_move(ctx: ActiveAgent, model: Model, request: Request) -> Flow[AIMessage]:
    """Ask on a planner's behalf, with the tools that the state of the run allows."""
    run = ctx.run
    if search := ctx.config.search:
        # Advice and results can come as a user's messages, but they are no questions.
        results = {id(s.message) for s in run.window.results if s.message.type == "human"}
        messages = (message for message in request.messages if id(message) not in results)
        request = search.narrow(request, messages)
    if ctx.config.has_workspace:
        request = request._replace(
            messages=[by_name(m, model.takes_file) for m in request.messages]
        )
    if request.tools and can_read_results(ctx):
        request = request._replace(tools=(*request.tools, READ_RESULT_SPEC))
    if request.tools != run.last_request.tools and not ctx.hooks.before_model:
        request = request._replace(tools=_as_first_sent(request.tools, run.last_request.tools))
    if request.tools and run.must_answer:
        request = request._replace(tool_choice="none")
    # Some servers cut a long request without saying so, so do not wait to be told.
    window = model.context_window
    if window and (size := request.estimated_tokens) > window * FULL:
        steps = run.window
        # The size is a guess, so the latest iteration is given up only if it is clearly the cause.
        is_cause = size > window and size - estimate_size(steps.messages) < window * FULL
        if _can_make_room(ctx) or (is_cause and (steps.smallest() or steps.newest())):
            raise ContextOverflow(f"The request nearly fills the context of {model.name}.")
    if ctx.hooks.on_answer:  # the reply may be an answer, which nobody sees before the hooks do
        return ask(ctx, model, request, hold=True)
    return ask(ctx, model, request, stream=ctx.writer.stream_tokens)


def _as_first_sent(tools: tuple[ToolSpec, ...], sent: tuple[ToolSpec, ...]) -> tuple[ToolSpec, ...]:
    """A description may list what a folder holds. It stays, so that a resumed run asks the same."""
    before = {spec.name: spec for spec in sent}
    pairs = ((before.get(spec.name, spec), spec) for spec in tools)
    return tuple(old if old.parameters == new.parameters else new for old, new in pairs)


def _can_make_room(ctx: ActiveAgent) -> bool:
    run = ctx.run
    has_turns = run.earlier.turns and not run.summary_failed
    return bool(run.window.older() or run.window.smaller() or (has_turns and ctx.config.model))


def ask(
    ctx: ActiveAgent,
    model: Model,
    request: Request,
    stream: bool = False,
    hold: bool = False,
    purpose: Purpose = "move",
) -> Flow[AIMessage]:
    def record(event: Event) -> None:
        match event:
            case Replied() if hold:
                ctx.held_replies.append(event)
                return
            case Replied() if purpose != "move":
                event = replace(event, purpose=purpose)
            case Token() if not ctx.config.planner.answers_verbatim:
                event = replace(event, unparsed=True)
            case Retried():
                _check_budget(ctx, model)
        ctx.record(event)

    if ctx.stored_replies and purpose == "move":
        return ctx.stored_replies.pop(0)
    restricted = False
    if ctx.hooks.before_model:
        request, restricted = yield from _before_model(ctx, model, request)
    if ctx.has_budget:
        yield from _take_turn(ctx, model)
    last = ctx.run.last_request
    ctx.record(last.difference(model.name, request, model.options, purpose, restricted))
    if replied := ctx.writer.recorded_reply(ctx.run):
        record(replied)
        return replied.message
    # Reuse the last request's message objects, which cache their encoded bytes.
    request = request._replace(messages=list(last.messages))
    attempts = Attempts(model, request, record, stream, deadline=ctx.deadline(), is_logged=True)
    if not (ctx.has_budget and ctx.run.started.scope):
        return (yield from attempts.flow())
    ctx.writer.set_aside[ctx.run] = model.priced(Usage(request.estimated_tokens, LONG_REPLY))
    try:
        return (yield from attempts.flow())
    finally:
        del ctx.writer.set_aside[ctx.run]


def _take_turn(ctx: ActiveAgent, model: Model) -> Flow[None]:
    """Near a budget, sub-agents that run side by side ask one at a time, or each would pass it."""
    if ctx.has_daily_budget:
        yield from ctx.writer.read(partial(read_daily_cost, ctx))
    others = ctx.writer.set_aside.values()
    while others and ctx.run.spent(ctx.limits, time.time(), more=sum(others, NO_USAGE)):
        yield from sleep(0.05)
    _check_budget(ctx, model)


def _check_budget(ctx: ActiveAgent, model: Model) -> None:
    if reason := spent_budget(ctx, model):
        raise OverBudget(reason)


def _before_model(ctx: ActiveAgent, model: Model, request: Request) -> Flow[tuple[Request, bool]]:
    """Give the request as the hooks leave it, and say whether only its tools may be called."""

    def stays_a_file(media_type: str) -> bool:
        return any(each.takes_file(media_type) for each in (model, *model.fallbacks))

    if files_in(request.messages):  # what is to be sent as text must pass the hooks as text
        request = yield from call(fit_files, request, stays_a_file, model.name)
    # The options are copied because they are the model's own, which every run shares.
    options = thaw(dict(request.options))
    request = request._replace(messages=FrozenList(request.messages), options=options)
    changed = yield from ctx.hooks.apply("before_model", ctx.user_context(), value=request)
    if not isinstance(changed, Request):
        raise HookFailed("before_model must return None, or dataclasses.replace(request, ...).")
    messages, tools = as_messages(changed.messages), tuple(changed.tools)
    if changed.messages is not request.messages:
        messages = paired(messages)
    taken = {spec.name for spec in request.tools} - {spec.name for spec in tools}
    is_switched_off = changed.tool_choice == "none" and request.tool_choice != "none"
    # With a search, the hooks have not been shown the tools that it left out.
    restricted = bool(taken or is_switched_off or (request.tools and ctx.config.search))
    return replace(changed, messages=messages, tools=tools), restricted
