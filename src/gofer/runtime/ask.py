"""One request to a model, on a run's behalf. It is logged, and its reply is paid for once."""

import time
from dataclasses import replace

from gofer.core.errors import ContextOverflow, GoferError, HookFailed
from gofer.core.events import Event, Purpose, Reason, Replied, Retried, Token
from gofer.core.frozen import FrozenList, thaw
from gofer.core.messages import AIMessage, as_messages
from gofer.core.requests import Request, ToolSpec, estimate_size
from gofer.drivers.jobs import Flow
from gofer.models.model import Model
from gofer.models.retry import Attempts
from gofer.runtime.config import ActiveAgent, require_prices
from gofer.runtime.old_results import READ_RESULT_SPEC, can_read_results

FULL = 0.9
"""The share of a known context window past which a request is shrunk, to leave room for a reply."""


class OverBudget(GoferError):
    """Tries that failed have used up a budget, so there is no other."""

    def __init__(self, reason: Reason, error: str) -> None:
        super().__init__(f"The run has reached its {reason}, so it did not try again. {error}")
        self.reason = reason


def ask_for_move(ctx: ActiveAgent, model: Model, request: Request) -> Flow[AIMessage]:
    """Ask on a planner's behalf, with the tools that the state of the run allows."""
    run = ctx.run
    if search := ctx.config.search:
        # Advice and results can come as a user's messages, but they are no questions.
        results = {id(s.message) for s in run.window.results if s.message.type == "human"}
        messages = (message for message in request.messages if id(message) not in results)
        request = search.narrow(request, messages)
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
    has_turns = run.recalled and run.recalled.turns and not run.summary_failed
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
        if isinstance(event, Retried) and (reason := ctx.run.spent(ctx.limits, time.time())):
            raise OverBudget(reason, event.error)
        if hold and isinstance(event, Replied):
            ctx.held_replies.append(event)
        elif purpose != "move" and isinstance(event, Replied):
            ctx.record(replace(event, purpose=purpose))
        elif isinstance(event, Token) and not ctx.config.planner.answers_verbatim:
            ctx.record(replace(event, unparsed=True))
        else:
            ctx.record(event)

    if ctx.stored_replies and purpose == "move":
        return ctx.stored_replies.pop(0)
    if any(limit.max_cost is not None for limit in ctx.limits):
        require_prices([model])
    if ctx.hooks.before_model:
        request = yield from _before_model(ctx, request)
    last = ctx.run.last_request
    ctx.record(last.difference(model.name, request, model.options, purpose))
    if replied := ctx.writer.recorded_reply(ctx.run):
        record(replied)
        return replied.message
    # Reuse the last request's message objects, which cache their encoded bytes.
    request = request._replace(messages=list(last.messages))
    attempts = Attempts(model, request, record, stream, deadline=ctx.deadline(), is_logged=True)
    return (yield from attempts.flow())


def _before_model(ctx: ActiveAgent, request: Request) -> Flow[Request]:
    # The options are copied because they are the model's own, which every run shares.
    options = thaw(dict(request.options))
    request = request._replace(messages=FrozenList(request.messages), options=options)
    changed = yield from ctx.hooks.apply("before_model", ctx.user_context(), value=request)
    if not isinstance(changed, Request):
        raise HookFailed("before_model must return None, or dataclasses.request._replace(...).")
    return replace(changed, messages=as_messages(changed.messages), tools=tuple(changed.tools))
