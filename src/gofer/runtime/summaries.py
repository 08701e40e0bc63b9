"""Summarising the older turns of a conversation, so that it fits the model's context."""

from dataclasses import replace

from gofer.core.errors import ContextOverflow, ModelError
from gofer.core.events import Recalled
from gofer.core.messages import AIMessage, HumanMessage, Message, ToolMessage, text_of
from gofer.core.requests import Request, estimate_size
from gofer.core.text import as_text, estimate_tokens, shorten
from gofer.drivers.jobs import Flow
from gofer.models.files import files_in
from gofer.runtime.ask import ask
from gofer.runtime.config import ActiveAgent

MOST_TOKENS = 24_000
FEWEST_TOKENS = 200
RESULT_CHARACTERS = 500

TASK = (
    "Summarise the conversation above in at most 200 words, in its own language. Keep every name, "
    "number, decision and wish that may matter later. Reply with the summary alone."
)


def size(ctx: ActiveAgent) -> int:
    """Guess the tokens of the turns that could still be summarised."""
    recalled = ctx.run.recalled
    return sum(map(estimate_size, recalled.turns)) if recalled and ctx.config.model else 0


def allowance(ctx: ActiveAgent) -> int:
    window = ctx.config.model.context_window if ctx.config.model else None
    return min(window // 3, MOST_TOKENS) if window else MOST_TOKENS


def is_due(ctx: ActiveAgent) -> bool:
    """A summary cannot hold files, so they stay until the context is really full."""
    if ctx.run.calls or ctx.run.summary_failed or not ctx.run.recalled:
        return False
    files = sum(each.estimated_file_tokens for turn in ctx.run.recalled.turns for each in turn)
    return size(ctx) - files > allowance(ctx)


def summarise(ctx: ActiveAgent, tokens: int, needed: bool = False) -> Flow[None]:
    """Move the oldest turns into the summary, reading about `tokens` of them at a time.

    If the model writes no whole summary the turns stay, and the run fails only if it `needed` one.
    """
    recalled = ctx.run.recalled
    assert recalled
    tokens = max(tokens, FEWEST_TOKENS)
    texts: list[str] = []
    left, read = size(ctx), 0
    for turn in recalled.turns:
        text = "\n".join(map(_line, turn))
        read += estimate_tokens(text)
        # Leave only a quarter, so that summaries, which spoil the prompt cache, are rare.
        if texts and (left <= tokens // 4 or read > tokens):
            break
        texts.append(text)
        left -= estimate_size(turn)
    if summary := (yield from _extend(ctx, recalled.summary, "\n\n".join(texts), tokens)):
        count = len(texts)
        covered = recalled.numbers[count - 1] if recalled.numbers else 0
        ctx.record(Recalled(summary, covered, recalled.turns[count:], recalled.numbers[count:]))
        return
    ctx.record(ctx.run.recalled or recalled)  # unchanged, which tells the run not to try again
    if needed:
        raise ModelError(
            "The conversation no longer fits the model's context, and the model's summary of it "
            "was empty or cut off. Nothing was lost. Raise the model's max_tokens, and resume."
        )


def _extend(ctx: ActiveAgent, summary: str, text: str, tokens: int) -> Flow[str]:
    """Work a text into a summary, piece by piece if it is long. Return "" if that fails."""
    assert ctx.config.model and ctx.run.recalled
    while text:
        length = len(text) * tokens // max(estimate_tokens(text), 1)
        piece = text if len(text) <= length * 1.1 else text[:length]
        prompt = "\n\n".join([summary, piece, TASK]).lstrip()
        try:
            reply = yield from ask(ctx, ctx.config.model, Request([HumanMessage(prompt)]))
        except ContextOverflow:
            if tokens == FEWEST_TOKENS:
                raise
            tokens = max(tokens // 2, FEWEST_TOKENS)
            continue
        if reply.cut_off or not reply.content.strip():
            return ""
        summary, text = reply.content.strip(), text[len(piece) :]
        if text:  # mark the reply as used, or a resumed run would take it for the answer
            ctx.record(replace(ctx.run.recalled, summary=summary))
    return summary


def _line(message: Message) -> str:
    if isinstance(message, ToolMessage):
        return f"Result: {shorten(message.content, RESULT_CHARACTERS)}"
    if isinstance(message, AIMessage):
        calls = (f"[{call['name']} {as_text(call['args'])}]" for call in message.tool_calls)
        return f"Assistant: {message.content}{' '.join(calls)}"
    files = (f" [Attached: {file.label}]" for file in files_in([message]))
    return f"User: {text_of(message)}{''.join(files)}"
