"""Showing a run's events as lines of text, while it runs and afterwards."""

from collections.abc import Iterator
from typing import TextIO

from gofer.cli.output import one_line, until
from gofer.core import events as ev
from gofer.core.calls import UNREADABLE
from gofer.core.run import Run
from gofer.core.text import as_text, shorten
from gofer.observe.verbose import CYAN, DIM, RED, Log, describe
from gofer.runtime.config import AgentConfig
from gofer.runtime.result import WAITING
from gofer.runtime.terminal import DIFF_COLOURS, diff_of

MOST_DIFF_LINES = 60


class Brief(Log):
    """One line for each call, result and retry."""

    def lines(self, event: ev.Event, run: Run) -> Iterator[tuple[str, str]]:
        match event:
            case ev.CallStarted(tool=tool, args=args):
                yield CYAN, f"> {tool} {one_line(args, 300)}"
            case ev.CallEnded(tool=tool, result=result, failed=failed):
                label = "Unreadable reply" if tool == UNREADABLE else tool
                yield RED if failed else DIM, f"< {label}: {_both_ends(result)}"
            case ev.Retried(model, error, wait):
                yield RED, f"{model} failed. Next try in {wait:.1f} s. {one_line(error)}"
            case ev.Emitted(data=data):
                yield DIM, f"… {one_line(data)}"
            case ev.Shrunk() | ev.Summarised() | ev.Received() | ev.Ignored() | ev.HandedOff():
                yield from describe(event)


def _both_ends(result: object, each: int = 80) -> str:
    """The end of a command's output is where it says whether it worked."""
    text = as_text(result)
    if len(start := one_line(text, 2 * each + 1)) <= 2 * each:
        return start
    end = " ".join(text.rsplit(maxsplit=each)[-each:])
    return f"{start[:each]} … {end[-each:]}"


class Verbose(Log):
    """The library's verbose log, less the totals and the failure, which the command reports."""

    def lines(self, event: ev.Event, run: Run) -> Iterator[tuple[str, str]]:
        if event.scope or not isinstance(event, ev.Failed):
            yield from describe(event)


class Diffs(Log):
    """What each call that has a preview is about to change."""

    def __init__(self, config: AgentConfig, file: TextIO) -> None:
        super().__init__(file)
        self.config = config

    def lines(self, event: ev.Event, run: Run) -> Iterator[tuple[str, str]]:
        if isinstance(event, ev.CallStarted):
            diff = diff_of(self.config.tool_at(run, (*event.scope, event.call)), event.args)
            for line in diff[:MOST_DIFF_LINES]:
                yield DIFF_COLOURS.get(line[:1], DIM), shorten(line, 500)
            if len(diff) > MOST_DIFF_LINES:
                yield DIM, f"… and {len(diff) - MOST_DIFF_LINES:,} more lines"


class Timeline(Log):
    """A stored run: each event after the time that the run had taken by then."""

    def lines(self, event: ev.Event, run: Run) -> Iterator[tuple[str, str]]:
        for style, text in self._untimed(event):
            yield style, f"{run.seconds:7.1f} s  " + text.replace("\n", "\n" + " " * 11)

    def _untimed(self, event: ev.Event) -> Iterator[tuple[str, str]]:
        match event:
            case ev.Replied(model):
                yield DIM, f"{model} replied: {event.usage}"
            case ev.Decided(decision):
                given = (decision.args, decision.reason or None, decision.result)
                details = "".join(f" {one_line(each)}" for each in given if each is not None)
                yield DIM, f"Decided on call {decision.call}: {decision.verdict}{details}"
            case ev.Waiting(call, kind, question, due=due):
                yield DIM, f"Call {call} {WAITING[kind]}{until(due)}. {question or ''}".rstrip()
            case ev.Resumed():
                yield DIM, "Resumed."
        yield from describe(event)
