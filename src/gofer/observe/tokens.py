"""Where a run's input tokens went."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from gofer.core.events import NO_CALL, Event, Replied, Spent
from gofer.core.messages import SystemMessage, ToolMessage
from gofer.core.request_diff import LastRequest
from gofer.core.requests import Request
from gofer.core.run import Run

PARTS = ("instructions", "tools", "history", "results")


def split_input(events: Sequence[Event]) -> dict[str, int]:
    """Share out the input of each reply by the estimated sizes of its request's parts.

    A provider counts only the whole. The shares add up to its count, sub-agents included. Requests
    for summaries, and those that tools made by themselves, are parts of their own if there are any.
    """
    run, shares = Run.of(events[:1]), defaultdict(float, dict.fromkeys(PARTS, 0.0))
    for event in events[1:]:
        run.apply(event)
        if isinstance(event, Spent):
            part = "failed tries" if event.call == NO_CALL else "inside tools"
            shares[part] += event.usage.input_tokens
        elif isinstance(event, Replied) and event.purpose == "summary":
            shares["summaries"] += event.usage.input_tokens
        elif isinstance(event, Replied):
            sizes = _sizes(run.at(event.scope).last_request)
            for part, size in sizes.items():
                shares[part] += event.usage.input_tokens * size / (sizes.total() or 1)
    split = {part: round(share) for part, share in shares.items()}
    split[max(PARTS, key=shares.__getitem__)] += run.usage.input_tokens - sum(split.values())
    return split


def _sizes(request: LastRequest) -> Counter[str]:
    sizes = Counter(tools=Request(tools=request.tools).estimated_tokens)
    for message in request.messages:
        if isinstance(message, SystemMessage):
            sizes["instructions"] += message.estimated_tokens
        else:
            part = "results" if isinstance(message, ToolMessage) else "history"
            sizes[part] += message.estimated_tokens
    return sizes
