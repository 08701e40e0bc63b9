"""The log that `verbose=True` prints: each thought, call and result, and the answer."""

import os
import sys
from collections.abc import Iterator
from typing import TextIO

from gofer.core import events as ev
from gofer.core.calls import UNREADABLE
from gofer.core.run import Run
from gofer.core.text import as_text, printable, shorten

DIM, RED, GREEN, YELLOW, CYAN, BOLD = "2", "31", "32", "33", "36", "1"
LONGEST = 2000


class Log:
    """A listener that prints each event."""

    def __init__(self, file: TextIO | None = None) -> None:
        self.file = file

    def __call__(self, event: ev.Event, run: Run) -> None:
        file = self.file or sys.stdout
        colour = file.isatty() and not os.environ.get("NO_COLOR")
        indent = "  | " * len(event.scope)
        parts = []
        for style, text in self.lines(event, run):
            text = indent + printable(text).replace("\n", f"\n{indent}")
            encoding = file.encoding or "utf-8"  # a GBK console has no emoji
            text = text.encode(encoding, "backslashreplace").decode(encoding)
            parts.append(f"\x1b[{style}m{text}\x1b[0m" if colour else text)
        if parts:  # in one write, or a chat's prompt would draw the last line as unfinished
            print("".join(f"{part}\n" for part in parts), end="", file=file, flush=True)

    def lines(self, event: ev.Event, run: Run) -> Iterator[tuple[str, str]]:
        yield from describe(event)
        if not event.scope and isinstance(event, ev.Finished | ev.Stopped | ev.Failed):
            yield DIM, f"{run.usage}, {run.seconds:.1f} s"


def describe(event: ev.Event) -> Iterator[tuple[str, str]]:
    match event:
        case ev.Replied(message=message) if message.reasoning:
            yield DIM, _brief(message.reasoning)
        case ev.Planned(calls, messages):
            if (thought := messages[0].content if messages else calls[0].text).strip():
                yield GREEN, _brief(thought)
            for call in calls:
                if messages or not (call.text or call.error):  # or its text has just been shown
                    yield CYAN, f"Call: {call.tool} {_brief(call.tool_input)}"
        case ev.CallEnded(tool=tool, result=result, failed=failed):
            label = "Unreadable reply" if tool == UNREADABLE else f"Result of {tool}"
            yield RED if failed else YELLOW, f"{label}: {_brief(result)}"
        case ev.Retried(model, error, wait):
            yield RED, f"{model} failed: {_brief(error)} Trying again in {wait:.1f} s."
        case ev.Chosen(model, tools):
            yield DIM, f"Using {model}, with {_brief(', '.join(tools)) or 'no tools'}."
        case ev.HandedOff(agent):
            yield BOLD, f"{agent} has the conversation."
        case ev.Shrunk():
            yield DIM, "The context is full, so earlier results were cut."
        case ev.Summarised(turns=turns, first_call=first_call, read=0) if turns or first_call:
            yield DIM, f"Earlier {'turns' if turns else 'steps'} were summarised."
        case ev.Warned(limit, text) if limit and text:
            yield DIM, f"The model was told that it nears its {limit}."
        case ev.Received(text, draft):
            if draft.strip():
                yield GREEN, f"Answer so far: {draft.strip()}"
            yield BOLD, f"Received: {_brief(text)}"
        case ev.Ignored(kind, why):
            yield RED, f"A {kind} was not taken. {why}"
        case ev.Emitted(data=data):
            yield DIM, f"Progress: {_brief(data)}"
        case ev.Spent(ev.NO_CALL, model, usage):
            yield DIM, f"A try with {model} gave no reply: {usage}"
        case ev.Spent(model=model, usage=usage):
            yield DIM, f"A tool asked {model}: {usage}"
        case ev.Paused(pending):
            why = "to wait for" if all(call.is_wait for call in pending) else "for a decision on"
            yield BOLD, f"Paused {why}: {', '.join(call.tool for call in pending)}"
        case ev.Finished(output, log):
            said = log.strip()  # ReAct text has a last thought, and its own label for the answer
            framed = isinstance(output, str) and said not in ("", output.strip())
            yield GREEN, said if framed else f"Answer: {as_text(output)}"
        case ev.Stopped(reason, detail):
            yield RED, f"Stopped: {reason} {detail}".rstrip()
        case ev.Failed(error):
            yield RED, f"Failed: {error}"


def _brief(value: object) -> str:
    return shorten(as_text(value).strip(), LONGEST)
