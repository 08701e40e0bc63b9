"""Every error that gofer raises on purpose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gofer.core.usage import Usage


class GoferError(Exception):
    """The base of gofer's errors. One raised during a run carries that run's id."""

    run_id: str | None = None


class UsageError(GoferError, ValueError):
    """gofer was set up or called in a way that cannot work."""


class MissingVariable(GoferError, KeyError):
    """A prompt has a variable that was given no value."""

    __str__ = Exception.__str__  # KeyError would quote the message


class MissingExtra(GoferError, ImportError):
    """A feature needs packages that are not installed."""


class ModelError(GoferError):
    """A model gave no reply, and asking again will not help."""

    usage: Usage | None = None
    """What the provider counted for the try, if anything."""
    blames_content = True
    """What the messages say may be the cause. It is not with a bad key, for instance."""


class TransientError(ModelError):
    """A model gave no reply this time. `retry_after` is the wait in seconds that it asked for."""

    blames_content = False

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RateLimitError(TransientError):
    """A model is being sent too many requests. All the runs that share it wait."""


class ContextOverflow(ModelError):
    """The request does not fit the model's context window."""

    blames_content = False


class OutputParserException(GoferError, ValueError):
    """A reply cannot be read. The message tells the model how to do better."""

    def __init__(self, error: str, llm_output: str = "") -> None:
        super().__init__(error)
        self.llm_output = llm_output


class ToolException(Exception):
    """Raise this in a tool to send the model exactly this message."""


class ToolExited(GoferError, SystemExit):
    """A tool called `sys.exit`. The run fails, and a program that does not catch this exits."""

    def __init__(self, code: str | int | None) -> None:
        super().__init__(f"A tool called sys.exit({code!r}), ending the run.")
        self.code = code


class Retry(Exception):
    """Raise this in `on_answer` to send the answer back to the model, with this message."""


class Blocked(Exception):
    """Raise this in a hook to stop the run for good, with this as the reason."""


class HookFailed(GoferError):
    """A hook raised an exception, or returned what cannot be used. Nothing was let through."""


class Conflict(UsageError):
    """What was asked does not suit the run as it stands, or something else was asked first."""


class WrongUser(UsageError):
    """A conversation belongs to another user."""


class ArgumentError(GoferError, ValueError):
    """A call's arguments cannot be used. The message tells the model how to do better."""

    def __init__(self, message: str, faults: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.faults = faults or [message]
        """What is wrong, without the advice."""


class StoreError(GoferError):
    """The store cannot be opened, read or written."""


class RunNotFound(StoreError, LookupError):
    """The store has no run with this id."""


class RunBusy(StoreError):
    """Another process, thread or task has the lease on this run."""


class RunEnded(GoferError):
    """A run has finished, or was cancelled or blocked, so it will never read this message."""


class RunPaused(GoferError):
    """A run waits for a person, and its caller has no other way to say so."""

    def __init__(self, message: str, pending: tuple[Any, ...] = ()) -> None:
        super().__init__(message)
        self.pending = pending


class StepFailed(GoferError):
    """A workflow's call failed, or was denied. `step` is its number in the run."""

    def __init__(self, message: str, step: int = -1) -> None:
        super().__init__(message)
        self.step = step


class ReplayDiffers(GoferError, AssertionError):
    """A replay, or a resumed workflow, left the path of its log. The message says where and how."""
