"""A conversation as a model is shown it: a summary of older turns, then newer ones whole."""

from gofer.core.errors import ContextOverflow
from gofer.core.events import Recalled
from gofer.core.messages import AIMessage, HumanMessage, Message, ToolMessage, text_of
from gofer.core.requests import Request, estimate_size
from gofer.core.text import as_text, estimate_tokens, shorten
from gofer.drivers.jobs import Flow
from gofer.runtime.asking import Asker
from gofer.runtime.frame import Frame

MOST_TOKENS = 24_000
FEWEST_TOKENS = 200
RESULT_CHARACTERS = 500

TASK = (
    "Summarise the conversation above in at most 200 words, in its own language. Keep every name, "
    "number, decision and wish that may matter later. Reply with the summary alone."
)


def history(recalled: Recalled) -> list[Message]:
    messages = [message for turn in recalled.turns for message in turn]
    if not recalled.summary:
        return messages
    # As an exchange, since many chat templates allow only one system message.
    summary = HumanMessage(f"A summary of our conversation so far:\n{recalled.summary}")
    return [summary, AIMessage("Understood."), *messages]


def size(frame: Frame) -> int:
    """Guess the tokens of the turns that could still be summarised."""
    recalled = frame.run.recalled
    return sum(map(estimate_size, recalled.turns)) if recalled and frame.setup.model else 0


def allowance(frame: Frame) -> int:
    window = frame.setup.model.context_window if frame.setup.model else None
    return min(window // 3, MOST_TOKENS) if window else MOST_TOKENS


def is_too_long(frame: Frame) -> bool:
    return not frame.run.calls and size(frame) > allowance(frame)


def summarise(frame: Frame, tokens: int) -> Flow[None]:
    """Fold the oldest turns into the summary, reading at most `tokens` of them."""
    recalled, model = frame.run.recalled, frame.setup.model
    assert recalled and model
    tokens = max(tokens, FEWEST_TOKENS)
    texts: list[str] = []
    left, read = size(frame), 0
    for turn in recalled.turns:
        text = "\n".join(map(_line, turn))
        read += estimate_tokens(text)
        # Leave only a quarter, so that summaries, which spoil the prompt cache, are rare.
        if texts and (left <= tokens // 4 or read > tokens):
            break
        texts.append(shorten(text, tokens))
        left -= estimate_size(turn)
    prompt = "\n\n".join([recalled.summary, *texts, TASK]).lstrip()
    request = Request([HumanMessage(prompt)])
    try:
        reply = yield from Asker(frame).ask(model, request)
    except ContextOverflow:
        if tokens == FEWEST_TOKENS:
            raise
        yield from summarise(frame, tokens // 2)
    else:
        summary = reply.content.strip() or recalled.summary
        frame.record(Recalled(summary, recalled.covered + len(texts), recalled.turns[len(texts) :]))


def _line(message: Message) -> str:
    if isinstance(message, ToolMessage):
        return f"Result: {shorten(message.content, RESULT_CHARACTERS)}"
    if isinstance(message, AIMessage):
        calls = (f"[{call['name']} {as_text(call['args'])}]" for call in message.tool_calls)
        return f"Assistant: {message.content}{' '.join(calls)}"
    return f"User: {text_of(message)}"
