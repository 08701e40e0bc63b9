"""Applies `on_question` hooks and an `instructions` function, before a text is stored."""

from contextlib import suppress
from dataclasses import replace
from typing import Any
from unicodedata import normalize

from gofer.core.context import Context
from gofer.core.errors import Blocked, HookFailed, UsageError
from gofer.core.events import HOOK_BLOCKED, Decided, Event, Ignored, Received, Started
from gofer.core.frozen import thaw
from gofer.core.given_history import paired
from gofer.core.messages import File, HumanMessage, Message, as_messages, text_of
from gofer.drivers.jobs import Flow, call
from gofer.runtime.config import ActiveAgent, AgentConfig, user_of
from gofer.runtime.hooks import Hooks
from gofer.runtime.inputs import checksum

WITHHELD = "[A hook blocked this question, so it was not kept.]"
HISTORY_INPUTS = ("chat_history", "history")


def prepare_start(ctx: ActiveAgent) -> Flow[Started]:
    """Give a new run's first event as it is to be stored: after the hooks, with instructions."""
    if ctx.config.needs_user:
        user_of(ctx.run.lineage[-1].started, "MemoryToolkit")
    started = _with_paired_calls(ctx.run.started)
    if ctx.hooks.on_question:
        started = yield from apply_question_hooks(started, ctx.hooks, ctx.user_context())
    if ctx.config.instructions:
        started = replace(started, instructions=(yield from instructions_for(ctx, ctx.config)))
    return started


def instructions_for(ctx: ActiveAgent, config: AgentConfig) -> Flow[str]:
    function = config.instructions
    return str((yield from call(function, ctx.user_context())) or "") if function else ""


def _with_paired_calls(started: Started) -> Started:
    """A caller's history may have been cut in the middle of a call."""
    for name, value in started.inputs.items():
        if isinstance(value, list | tuple):
            with suppress(UsageError):  # it is some other list
                if (mended := paired(messages := as_messages(value))) != messages:
                    started = replace(started, inputs={**started.inputs, name: mended})
    return started


def apply_question_hooks(started: Started, hooks: Hooks, context: Context[Any]) -> Flow[Started]:
    """Pass a question by the `on_question` hooks, unless it has passed them already."""

    def screened_again(message: Message) -> Flow[Message]:
        if not isinstance(message, HumanMessage):
            return message
        try:
            text = yield from _screened(text_of(message), hooks, context)
            if message.files:
                message = replace(message, files=(yield from screened_files(message.files)))
        except Blocked:
            return HumanMessage(WITHHELD)
        return message if text == text_of(message) else replace(message, content=text)

    def screened_files(files: tuple[File, ...]) -> Flow[tuple[File, ...]]:
        """A file from whose text a hook removes something gives way to what is left of that."""
        from gofer.reading import text_in

        passed = []
        for file in files:
            if text := (yield from call(text_in, file)).strip():
                left = yield from _screened(text, hooks, context)
                if _letters(text) not in _letters(left):
                    file = File(left.encode(errors="replace"), "text/plain", _as_txt(file.name))
            passed.append(file)
        return tuple(passed)

    if started.checksum or not hooks.on_question:
        return started
    inputs = dict(started.inputs)
    name = "input" if "input" in inputs else next(iter(inputs), "input")
    if (question := (yield from _screened(started.question, hooks, context))) != started.question:
        inputs[name] = question
    # A history that the caller keeps has the questions as typed, and a memory's as screened.
    for name in () if "memory" in started.origin else HISTORY_INPUTS:
        if isinstance(history := inputs.get(name), str) and history:
            inputs[name] = text_of((yield from screened_again(HumanMessage(history))))
        elif isinstance(history, list | tuple):
            inputs[name] = []
            for message in as_messages(history):
                inputs[name].append((yield from screened_again(message)))
    files = started.files and (yield from screened_files(started.files))
    return replace(started, inputs=inputs, files=files, checksum=checksum(started))


def _letters(text: str) -> str:
    """A hook that only tidies a text's spaces, case or width has removed nothing."""
    return "".join(normalize("NFKC", text).casefold().split())


def _as_txt(name: str | None) -> str | None:
    """A name such as `a.docx` or `a.html` would have the text read as what it no longer is."""
    return name if not name or name.endswith(".txt") else f"{name}.txt"


def redacted_start(started: Started) -> Started:
    """What is stored of a question that a hook blocked."""
    started = replace(started, checksum=checksum(started))
    return replace(started, inputs={"input": WITHHELD}, files=(), caller_tools=())


def screened(event: Event, hooks: Hooks, context: Context[Any]) -> Flow[Event]:
    """Pass a text, an answer or a reason by `on_question`. A blocked one does not end the run."""
    try:
        match event:
            case Received(text):
                return Received((yield from _screened(text, hooks, context)))
            case Decided(decision) if decision.verdict == "answer":
                answer = yield from _screened(decision.result, hooks, context)
                return Decided(replace(decision, result=answer))
            case Decided(decision) if decision.reason:
                reason = ""
                with suppress(Blocked):  # the call is denied all the same
                    reason = yield from _screened(decision.reason, hooks, context)
                return Decided(replace(decision, reason=reason))
    except Blocked as blocked:
        kind = "text" if isinstance(event, Received) else "decision"
        return Ignored(kind, f"{HOOK_BLOCKED} {blocked}".strip())
    return event


def _screened(value: Any, hooks: Hooks, context: Context[Any]) -> Flow[Any]:
    """An answer with a schema may hold several texts."""
    if isinstance(value, dict | list):
        copy = thaw(value)
        for key in copy if isinstance(copy, dict) else range(len(copy)):
            copy[key] = yield from _screened(copy[key], hooks, context)
        return copy
    if not isinstance(value, str):
        return value
    changed = yield from hooks.apply("on_question", context, value=value)
    if not isinstance(changed, str):
        raise HookFailed("on_question must return a text, or None.")
    return changed
