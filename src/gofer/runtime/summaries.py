"""Summaries, which make room in a full context: of a conversation's turns, or of a run's steps.

Each is one request and one event, so the loop checks the budgets between any two.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from gofer.core.call_state import CallState
from gofer.core.calls import READ_RESULT, short_arguments
from gofer.core.errors import ContextOverflow, ModelError
from gofer.core.events import Summarised, changes_of
from gofer.core.messages import AIMessage, HumanMessage, Message, ToolMessage, text_of
from gofer.core.requests import Request, estimate_size
from gofer.core.text import as_text, estimate_tokens, shorten
from gofer.core.turn import FAILED
from gofer.drivers.jobs import Flow
from gofer.models.files import files_in
from gofer.runtime.ask import ask
from gofer.runtime.config import ActiveAgent

MOST_TOKENS = 24_000
"""Turns are summarised once they take so many, or a third of the context."""
FEWEST_TOKENS = 200
SHORTEST_RESULT = 300

TURNS_TASK = (
    "Summarise the conversation above in at most {words} words, in its own language. Keep every "
    "name, number, decision and wish that may matter later. Reply with the summary alone."
)
STEPS_TASK = (
    "You are the assistant above, and the task is not finished. These steps are about to leave "
    "your context, so write notes to carry on from, in at most {words} words: what you have found, "
    "with exact names, paths and numbers, what you have changed, what failed, and what is left to "
    "do. Keep what still matters from any earlier notes. Reply with the notes alone."
)
_MORE_CHANGES = f"(Some older ones are left out here. {READ_RESULT} lists them all.)"


class _Line(NamedTuple):
    text: str
    is_data: bool = False
    """It is a call or a result. These are shortened before anything that somebody said."""


_Part: TypeAlias = list[_Line]
"""A turn or an iteration."""


class _Progress(NamedTuple):
    text: str
    parts: int
    read: int = 0
    """As in `Summarised`."""


def turns_size(ctx: ActiveAgent) -> int:
    """Guess the tokens of the turns that could still be summarised."""
    return sum(map(estimate_size, ctx.run.earlier.turns)) if ctx.config.model else 0


def allowance(ctx: ActiveAgent) -> int:
    window = ctx.config.model.context_window if ctx.config.model else None
    return min(window // 3, MOST_TOKENS) if window else MOST_TOKENS


def due(ctx: ActiveAgent) -> Flow[None] | None:
    """Give any summary that is half done, or that a long conversation calls for."""
    run = ctx.run
    if run.partial_summary:
        return summarise_turns(ctx) if run.partial_summary.turns else summarise_steps(ctx)
    if run.calls or run.summary_failed or not run.recalled or len(run.recalled.turns) < 2:
        return None
    # A summary cannot hold files, so they stay until the context is really full.
    files = sum(each.estimated_file_tokens for turn in run.recalled.turns for each in turn)
    return summarise_turns(ctx) if turns_size(ctx) - files > allowance(ctx) else None


def summarise_turns(ctx: ActiveAgent, needed: bool = False) -> Flow[None]:
    """Move the oldest turns into the conversation's summary. The newest goes only when alone.

    If the model writes no whole summary the turns stay, and the run fails only if it `needed` one.
    """
    recalled, ctx.is_summarising_turns = ctx.run.earlier, True
    size = left = turns_size(ctx)
    turns: list[list[Message]] = []
    for turn in recalled.turns[:-1] or recalled.turns:
        turns.append(turn)
        # Leave only a quarter, so that summaries, which spoil the prompt cache, are rare.
        if (left := left - estimate_size(turn)) <= min(size, allowance(ctx)) // 4:
            break
    start = partly.text if (partly := ctx.run.partial_summary) else recalled.summary
    text, count, read = yield from _write(ctx, start, list(map(_turn, turns)), TURNS_TASK)
    if text and read:
        ctx.record(Summarised(text, turns=1, read=read))
        return
    if not text:
        ctx.record(Summarised(""))
        if needed:
            raise ModelError(
                "The conversation no longer fits the model's context, and the model's summary of "
                "it was empty or cut off. Nothing was lost. Raise its max_tokens, and resume."
            )
        return
    changes, kept, args = list(recalled.changes), list(recalled.kept), {}
    for message in (message for turn in turns[:count] for message in turn):
        if isinstance(message, AIMessage):
            args = {call["id"]: call["args"] for call in message.tool_calls}
            changes += changes_of(message.content)  # if it is a summary of the turn's steps
        elif isinstance(message, ToolMessage) and message.status == "success":
            tool = ctx.known_tool(message.name or "")
            if tool and tool.keep_result:
                kept.append(f"The result of {tool.name}:\n{message.content}")
            elif tool and not tool.idempotent:
                changes.append(
                    change_line(tool.name, args.get(message.tool_call_id), message.content)
                )
    ctx.record(Summarised(text, count, 0, _trimmed(ctx, changes), (*dict.fromkeys(kept),)))


def summarise_steps(ctx: ActiveAgent) -> Flow[None]:
    """Move the run's older iterations into its summary. If the model writes none, they still go."""
    window = ctx.run.window
    before, older = window.summary or Summarised(""), window.older()
    if not older and (newest := window.newest()):
        older = [newest.calls]
    text, count = "", len(older)
    if ctx.config.model:
        question = f"User: {shorten(ctx.run.started.question, ctx.run.started.page // 4)}"
        notes = (ctx.run.partial_summary or before).text
        start = f"{question}\n\nEarlier notes:\n{notes}" if notes else question
        text, count, read = yield from _write(ctx, start, list(map(_iteration, older)), STEPS_TASK)
        if text and read:
            ctx.record(Summarised(text, first_call=older[0][-1].number + 1, read=read))
            return
    calls = [call for calls in older[:count] for call in calls]
    changes = list(before.changes)
    for call in calls:
        tool = ctx.known_tool(call.started.tool) if call.started else None
        if tool and call.ended and not tool.idempotent:
            changes.append(change_line(tool.name, call.input, call.ended.text))
    first = calls[-1].number + 1
    if before.text and not text:
        text = f"{before.text}\n(I have no notes on results {calls[0].number} to {first - 1}.)"
    ctx.record(Summarised(text, 0, first, _trimmed(ctx, changes)))


def _write(ctx: ActiveAgent, start: str, parts: list[_Part], task: str) -> Flow[_Progress]:
    """Have as many parts summarised as one request holds."""
    model, run = ctx.config.model, ctx.run
    assert model
    whole = turns_size(ctx) + estimate_size(run.window.messages)
    tokens = model.context_window // 2 if model.context_window else min(whole, 2 * MOST_TOKENS)
    tokens = max(tokens - estimate_tokens(start), FEWEST_TOKENS)
    task = task.format(words=max(min(tokens // 10, 600), 100))
    while True:
        fitted = _fit(parts, tokens, run.partial_summary.read if run.partial_summary else 0)
        request = Request([HumanMessage("\n\n".join([start, fitted.text, task]).lstrip())])
        try:
            reply = yield from ask(ctx, model, request, purpose="summary")
        except ContextOverflow:
            if tokens == FEWEST_TOKENS:
                raise
            tokens = max(min(tokens, estimate_tokens(fitted.text)) * 2 // 3, FEWEST_TOKENS)
        else:
            return fitted._replace(text="" if reply.cut_off else reply.content.strip())


def _fit(parts: list[_Part], tokens: int, read: int) -> _Progress:
    """Write as many of the leading parts as fit, with as much of their results as fits."""

    def written(count: int, size: int = SHORTEST_RESULT) -> str:
        lines = (line for part in parts[:count] for line in part)
        return "\n".join(_abridged(text, size) if is_data else text for text, is_data in lines)

    def fitting(options: range, text: Callable[[int], str]) -> int:
        return bisect_right(options, tokens, key=lambda option: estimate_tokens(text(option)))

    if count := 0 if read else fitting(range(1, len(parts) + 1), written):
        sizes = range(SHORTEST_RESULT, 3 * tokens, 100)
        return _Progress(written(count, sizes[fitting(sizes, partial(written, count)) - 1]), count)
    rest = written(1)[read:]
    length = len(rest) * tokens // max(estimate_tokens(rest), 1)
    return _Progress(rest[:length], 1, read + length if length < len(rest) else 0)


def _abridged(text: str, size: int) -> str:
    """Keep both ends, since an output's verdict is often in its last lines."""
    if len(text) <= size + 40:
        return text
    head, tail = text[: size * 2 // 3], text[-(size // 3) :]
    return f"{head} [{len(text) - len(head) - len(tail)} characters left out] {tail}"


def _turn(turn: list[Message]) -> _Part:
    lines = [line for message in turn for line in _lines(message)]
    # A question that no model took in, such as a huge log, is not worth paying for now.
    is_unread = len(turn) == 2 and turn[1].content == FAILED
    return [_Line(line.text, True) for line in lines] if is_unread else lines


def _lines(message: Message) -> _Part:
    if isinstance(message, ToolMessage):
        return [_Line(f"Result: {message.content}", True)]
    if isinstance(message, AIMessage):
        calls = [_Line(f"Call: {c['name']} {as_text(c['args'])}", True) for c in message.tool_calls]
        return [_Line(f"Assistant: {message.content}"), *calls] if message.content else calls
    files = (f" [Attached: {file.label}]" for file in files_in([message]))
    return [_Line(f"User: {text_of(message)}{''.join(files)}")]


def _iteration(calls: Sequence[CallState]) -> _Part:
    """From the log and not from the window, in which most results are stubs by now."""
    said = [message.content for message in calls[0].asked_by] or [calls[0].planned.text]
    lines = [_Line(f"Assistant: {text}") for text in said if text]
    for call in calls:
        assert call.ended
        lines.append(_Line(f"Call: {call.planned.tool} {as_text(call.input)}", True))
        lines.append(_Line(f"Result {call.number}: {call.ended.text}", True))
    return lines


def change_line(tool: str, args: object, result: str) -> str:
    outcome = result and f" -> {shorten(' '.join(result[:200].split()), 60)}"
    return f"{tool} {short_arguments(args, 120)}{outcome}"


def _trimmed(ctx: ActiveAgent, changes: list[str]) -> tuple[str, ...]:
    model = ctx.config.model
    window = (model and model.context_window) or estimate_size(ctx.run.window.messages)
    return newest_changes(changes, max(window, turns_size(ctx)))


def newest_changes(changes: list[str], window: int) -> tuple[str, ...]:
    """Keep the newest lines of each tool, so that a busy one does not crowd out one payment."""
    lines = [line for line in changes if line != _MORE_CHANGES]
    characters = min(max(window, 3_000), MOST_TOKENS) // 3
    tools = [line.partition(" ")[0] for line in lines]
    share, used, kept = characters / max(len(set(tools)), 1), Counter[str](), []
    for tool, line in zip(reversed(tools), reversed(lines), strict=True):
        if used[tool] <= share:
            kept.append(line)
        used[tool] += len(line)
    return (*([_MORE_CHANGES] if len(kept) < len(changes) else []), *reversed(kept))
