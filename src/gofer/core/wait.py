"""What a tool returns in place of a result that is still to come."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from gofer.core.errors import UsageError


@dataclass(frozen=True)
class Wait:
    """The run pauses, holds nothing while it waits, and goes on in whichever process wakes it.

    After a `timeout`, in seconds, the model is told that nothing came.
    """

    kind: Literal["question", "result", "timer"]
    text: str | None = None
    schema: dict[str, Any] | None = None
    timeout: float | None = None
    at: float | None = None
    state: Any = None

    def __post_init__(self) -> None:
        timeout = self.timeout
        if not (timeout is None or (isinstance(timeout, int | float) and 0 <= timeout < math.inf)):
            raise UsageError(f"timeout is {timeout!r:.50}. Give a number of seconds, or None.")

    @staticmethod
    def question(
        text: str,
        schema: dict[str, Any] | None = None,
        *,
        timeout: float | None = None,
        state: object = None,
    ) -> Wait:
        """Ask the run's user. The answer, which must fit any JSON Schema, is the call's result.

        With a `state`, which is stored as JSON, the answer goes to the tool instead. It is called
        again, and finds both in its `Context`.
        """
        if not (isinstance(text, str) and text.strip()):
            raise UsageError(f"The question is {text!r:.50}. Give it as text.")
        return Wait("question", text, schema, timeout, state=state)

    @staticmethod
    def result(timeout: float | None = None) -> Wait:
        """Wait for a reply to the call's `Context.reply_token`, which is then its result."""
        return Wait("result", timeout=timeout)

    @staticmethod
    def until(when: datetime) -> Wait:
        """Wait for a moment. One with no time zone is taken as this machine's local time."""
        if not isinstance(when, datetime):
            raise UsageError(f"Wait.until takes a datetime, not {when!r:.50}.")
        return Wait("timer", at=when.timestamp())
