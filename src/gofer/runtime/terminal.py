"""Asking the person at the terminal about a pending call."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gofer.core.calls import Decision, Pending
from gofer.core.events import Event, Ignored
from gofer.core.run import Run
from gofer.core.text import as_text, printable
from gofer.tools.arguments import read_arguments
from gofer.tools.tool import Tool

DIFF_COLOURS = {"+": "32", "-": "31", "@": "36"}


def terminal_approver() -> Callable[[Pending], Decision | None] | None:
    present = all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))
    return ask if present else None


def explain_refusal(event: Event, run: Run) -> None:
    """A listener that says why the person is asked again, as after an edit that does not fit."""
    if isinstance(event, Ignored) and event.kind == "decision":
        _say(f"{event.why}\n")


def diff_of(tool: Tool | None, args: dict[str, Any]) -> list[str]:
    """The lines of a call's preview. Where there are none, its arguments have to do."""
    if tool and tool.preview:
        with suppress(Exception):  # the call itself will say what is wrong
            if diff := tool.preview(read_arguments(tool, args)[1]):
                return printable(diff).split("\n")
    return []


def ask(
    pending: Pending,
    tool: Tool | None = None,
    always: Callable[[], object] | None = None,
    otherwise: Callable[[str], object] | None = None,
) -> Decision | None:
    """Return the person's decision, or None if they leave it for later.

    With `always` there is one more answer, which calls it and approves. `otherwise` is given any
    line that is none of the answers.
    """
    if pending.is_wait:
        return _answer(pending) if pending.kind == "question" else None
    diff = diff_of(tool, pending.args)
    _say(f"\n{pending.tool}\n" if diff else f"\n{pending.tool} {as_text(pending.args)}\n")
    if diff:
        sys.stderr.write("".join(f"{_coloured(line)}\n" for line in diff))
    if pending.kind == "approval":
        more = " [a]lways for this tool," if always else ""
        prompt = f"Run this call? [y]es,{more} [n]o, [e]dit its arguments, [l]ater: "
    else:
        _say("This call did not finish, and may or may not have taken effect.\n")
        prompt = "Run it again? [y]es, [n]o, [u]se a result that you give, [l]ater: "
    try:
        while True:
            match (line := _read(prompt)).lower():
                case "y" | "yes":
                    return pending.approve()
                case "a" | "always" if always:
                    always()
                    return pending.approve()
                case "n" | "no":
                    return pending.deny(_read("A reason for the model, if you like: "))
                case "u" | "use":
                    return pending.use(_read("Its result: "))
                case "e" | "edit":
                    if (args := _read_arguments()) is not None:
                        return pending.approve(args)
                case "l" | "later":
                    return None
                case _ if otherwise and len(line) > 1:  # one letter is a slip of the finger
                    otherwise(line)
    except EOFError:
        return None


def _coloured(line: str) -> str:
    colour = None if os.environ.get("NO_COLOR") else DIFF_COLOURS.get(line[:1])
    return f"\x1b[{colour}m{line}\x1b[0m" if colour else line


def _answer(pending: Pending) -> Decision | None:
    _say(f"\n{pending.question}\n")
    if pending.schema is not None:
        _say(f"The answer must fit this schema: {as_text(pending.schema)}\n")
    try:
        text = _read("Your answer, or nothing to leave it for later: ")
    except EOFError:
        return None
    return typed_answer(pending, text) if text else None


def typed_answer(pending: Pending, text: str) -> Decision:
    """Where a schema may want more than text, what was typed is read as JSON if it can be."""
    if pending.schema is not None and pending.schema.get("type") != "string":
        with suppress(ValueError, RecursionError):
            return pending.answer(json.loads(text))
    return pending.answer(text)


def _read_arguments() -> dict[str, object] | None:
    try:
        args = json.loads(_read("The arguments, as a JSON object: "))
    except (ValueError, RecursionError):
        args = None
    if isinstance(args, dict):
        return args
    _say('That is not a JSON object, such as {"name": "value"}.\n')
    return None


def _read(prompt: str) -> str:
    _say(prompt)
    return input().strip()


def _say(text: str) -> None:
    print(printable(text), end="", file=sys.stderr, flush=True)
