"""A model step: get the next move from the planner, and make room when the context is full."""

from dataclasses import replace

from gofer.core import history
from gofer.core.calls import UNREADABLE, Call
from gofer.core.errors import Blocked, ContextOverflow, HookFailed, ModelError, Retry
from gofer.core.events import NO_CALL, Finished, Planned, Remembered, Spent, Stopped, Token
from gofer.core.frozen import thaw
from gofer.core.messages import AIMessage
from gofer.core.requests import estimate_size
from gofer.core.text import as_text
from gofer.drivers.jobs import DeadlineExceeded, Flow
from gofer.runtime import summaries
from gofer.runtime.ask import OverBudget
from gofer.runtime.config import ActiveAgent
from gofer.runtime.facts import read_facts
from gofer.runtime.limit_warnings import new_warning


def model_step(ctx: ActiveAgent) -> Flow[None]:
    """Record one thing: calls to make, an ending, or a change to what the model is shown."""
    ctx.check_stop()
    run = ctx.run
    if (changes := ctx.writer.recorded_changes(run)) is not None:
        for change in changes:
            ctx.record(change)
    elif warning := new_warning(run, ctx.config, ctx.limits[0]):
        ctx.record(warning)
    if changes is None and (ctx.config.has_memory or run.remembered):
        yield from read_facts(ctx)
    ctx.stored_replies, ctx.is_summarising_turns = list(run.replies), False
    try:
        if changes is None and not run.replies and (summary := summaries.due(ctx)):
            yield from summary
            return
        try:
            move = yield from _plan(ctx)
        except ContextOverflow:
            if not (yield from _make_room(ctx)):
                raise
            return
    except DeadlineExceeded:
        ctx.record(Stopped("max_execution_time"))
    except OverBudget as over:
        ctx.record(Stopped(over.reason))
    except (Blocked, HookFailed, ModelError) as refusal:
        if not (getattr(refusal, "blames_content", True) and _withhold(ctx)):
            raise
    else:
        if isinstance(move, Finished):
            yield from finish(ctx, move)
        else:
            _record_calls(ctx, move)


def finish(ctx: ActiveAgent, answer: Finished) -> Flow[None]:
    """End the run with an answer, unless a hook sends it back."""
    if ctx.hooks.on_answer and not (answer.log and ctx.writer.is_recorded_answer(ctx.run)):
        try:
            answer = yield from _on_answer(ctx, answer)
        except Retry as retry:
            if ctx.run.started.is_workflow:
                raise HookFailed(f"A workflow cannot be sent its answer back. {retry}") from retry
            _record_calls(ctx, send_back(answer.log or as_text(answer.output), str(retry)))
            return
        except Exception:
            _release_replies(ctx, text="")
            raise
        except GeneratorExit:  # a cancel or Ctrl-C. The answer is given up, but was paid for.
            for replied in ctx.held_replies:
                ctx.record(Spent(NO_CALL, replied.model, replied.usage))
            raise
        if ctx.writer.stream_tokens:
            ctx.record(Token(as_text(answer.output)))
    _release_replies(ctx)
    ctx.run.live_output = answer
    ctx.record(answer.as_stored())


def send_back(reply: str, advice: str) -> Planned:
    """Answer a reply that cannot be used with advice. It counts as an iteration."""
    return Planned([Call(UNREADABLE, advice, error=advice, text=reply)])


def _plan(ctx: ActiveAgent) -> Flow[Planned | Finished]:
    try:
        return (yield from ctx.config.planner.plan(ctx))
    except Exception:
        _release_replies(ctx, text="")
        raise


def _record_calls(ctx: ActiveAgent, planned: Planned) -> None:
    _release_replies(ctx)
    ctx.record(Stopped(reason) if (reason := ctx.run.must_answer) else planned)


def _on_answer(ctx: ActiveAgent, answer: Finished) -> Flow[Finished]:
    before = as_text(answer.output)
    output = yield from ctx.hooks.apply("on_answer", ctx.user_context(), value=thaw(answer.output))
    if (text := as_text(output)) == before:
        return answer
    if ctx.config.read_output and answer.log:
        output = ctx.config.read_output(text)
    _release_replies(ctx, text)
    return Finished(output, answer.log and text, answer.extras)


def _release_replies(ctx: ActiveAgent, text: str | None = None) -> None:
    """Record the replies that waited for `on_answer`. Given `text`, keep only it and the usage."""
    while ctx.held_replies:
        replied = ctx.held_replies.pop(0)
        if text is not None:
            replied = replace(replied, message=AIMessage(text, usage=replied.usage))
        ctx.record(replied)


def _withhold(ctx: ActiveAgent) -> bool:
    """An earlier turn or a fact may hold what was refused. Leave out more, if there is any more."""
    run, is_certain = ctx.run, ctx.is_summarising_turns
    # A hook may have kept that part back from the requests that were answered.
    if run.is_accepted and not (is_certain or run.is_untried or ctx.hooks.before_model):
        return False
    left = history.guesses(run.as_recalled or run.earlier, is_certain)
    has_guessed = run.withheld.ends or run.withheld.whole
    if run.withheld in left:
        del left[: left.index(run.withheld) + 1]
    elif has_guessed:  # the turns have been summarised since
        left = left[-1:]
    # Facts go before whole turns do, since those stay out for good.
    if run.remembered and run.remembered.facts and (has_guessed or not left) and not is_certain:
        ctx.record(Remembered({}, withheld=True))
        return True
    if left:
        ctx.record(left[0])
    return bool(left)


def _make_room(ctx: ActiveAgent) -> Flow[bool]:
    """Shrink the larger of the earlier turns and the run's steps. Say whether either could be."""
    window = ctx.run.window
    smaller, older = window.smaller(), window.older()
    if summaries.turns_size(ctx) > (estimate_size(window.messages) if smaller or older else 0):
        yield from summaries.summarise_turns(ctx, needed=ctx.run.summary_failed)
    elif cut := smaller or (not older and window.smallest()):
        ctx.record(cut)
    elif window.newest():
        yield from summaries.summarise_steps(ctx)
    else:
        return False
    return True
