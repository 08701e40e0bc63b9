"""A run's steps as its model is shown them: long results in pages, old ones cut or summarised."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gofer.core.call_state import CallState
from gofer.core.calls import READ_RESULT, UNREADABLE, Call
from gofer.core.events import CallEnded, Received, Shrunk, Summarised, summary_text
from gofer.core.messages import AIMessage, HumanMessage, Message, ToolMessage, text_of
from gofer.core.requests import estimate_size
from gofer.core.text import as_text, estimate_tokens

STUB, SMALLEST_PAGE = 200, 500
KEPT_PAGES = 3
"""A kept result, such as a skill, is whole up to so many pages."""
NOTICE = 200
"""Room for the notice that ends a page. A text within this much of the limit is not cut."""
FILES_LEFT_OUT = "The files are left out, as the context is full."
SUMMARISED = (
    "[The context was full, so your notes above stand for the earlier steps, which are done. "
    f"{READ_RESULT} lists those calls and reads their results. Go on with the task.]"
)
NO_NOTES = "Some steps are left out here, and I have no notes on them."
_OFFER = re.compile(rf'(, call {READ_RESULT} with {{)(?="result")')


def page_of(text: str, start: int, size: int, **source: object) -> str:
    """`source` is what `read_result` needs to find the text again."""
    end = start + size
    if len(text) <= end + NOTICE:
        return text[start:]
    arguments = json.dumps({**source, "start": end}, ensure_ascii=False)
    return (
        f"{text[start:end]}\n[Cut at character {end} of {len(text)}. "
        f"To read on, call {READ_RESULT} with {arguments}.]"
    )


@dataclass(slots=True)
class Shown:
    call: CallState
    observation: Any
    """The result as JSON or, if it was cut or has a note, as text."""
    message: Message
    later_texts: tuple[str, ...] = ()
    """What the run was sent after it, for a planner that sees nothing but steps."""
    converted: Any = None
    """A planner that needs results in a form of its own keeps it here, to make it only once."""


@dataclass(slots=True)
class Entry:
    """An iteration, or a text that was received. A summary is a made-up iteration, so that every
    kind of planner can show it."""

    calls: Sequence[CallState] = ()
    notes: tuple[str, ...] = ()
    """Advice that goes after its last result."""
    received: Received | None = None
    messages: tuple[Message, ...] = ()

    @property
    def size(self) -> int:
        """In tokens, as it is shown."""
        return estimate_size(self.messages)

    @property
    def first(self) -> int:
        """The number of its first call, or -1 if it is no real iteration."""
        return self.calls[0].number if self.calls else -1


class ContextWindow:
    """Until the context is full it only grows, so that a provider's prompt cache keeps hitting."""

    def __init__(self, page: int) -> None:
        self.results: list[Shown] = []
        self.messages: list[Message] = []
        self.first_texts: list[str] = []
        """What the run was sent before any result."""
        self.bounds = Shrunk(first=0, recent=0, page=page)
        self.summary: Summarised | None = None
        self.has_cuts = False
        self._full_page = page
        self._entries: list[Entry] = []

    def add(self, calls: Sequence[CallState], note: str) -> None:
        """Add an iteration whose calls have ended."""
        self._entries.append(entry := Entry(calls, (note,) if note else ()))
        self._append(entry)

    def add_text(self, received: Received) -> None:
        self._entries.append(entry := Entry(received=received))
        self._append(entry)

    def add_note(self, note: str) -> None:
        if note and (last := self._last_iteration()):
            last.notes += (note,)
            self._rebuild()

    def shrink(self, bounds: Shrunk) -> None:
        if bounds.first > self.bounds.first:  # as formats 1 and 2 made room
            self._entries = [entry for entry in self._entries if entry.first >= bounds.first]
        self.bounds = bounds
        self._rebuild()

    def summarise(self, summary: Summarised) -> None:
        notes = summary_text(summary.text or NO_NOTES, summary.changes)
        call = CallState(-1, Call(UNREADABLE, "", text=notes), ())
        call.ended = CallEnded(-1, UNREADABLE, SUMMARISED)
        staying = (n for n, entry in enumerate(self._entries) if entry.first >= summary.first_call)
        at = next(staying, len(self._entries))
        self._entries[:at] = [*_kept(self._entries[:at]), Entry([call])]
        self.bounds = replace(self.bounds, first=summary.first_call, page=self._full_page)
        self.summary, self.has_cuts = summary, True
        self._rebuild()

    def without_advice(self) -> list[Message]:
        """Its messages, less the replies that were sent back, which nobody is to see again."""
        used = (e for e in self._entries if e.first < 0 or e.calls[0].planned.tool != UNREADABLE)
        return [message for entry in used for message in entry.messages]

    @property
    def texts(self) -> list[str]:
        """Those that the run was sent."""
        return [entry.received.text for entry in self._entries if entry.received]

    def older(self) -> list[Sequence[CallState]]:
        """The iterations that a summary should replace: all but the newest quarter, or the last."""
        entries = [entry for entry in self._entries if entry.first >= self.bounds.first]
        room = sum(entry.size for entry in entries) / 4
        while entries:
            room -= entries.pop().size
            if entries and entries[-1].size > room:
                break
        return [entry.calls for entry in entries]

    def newest(self) -> Entry | None:
        """The latest iteration, unless it has been summarised."""
        last = self._last_iteration()
        return last if last and last.first >= self.bounds.first else None

    def smallest(self) -> Shrunk | None:
        """Cut every result to a stub, even a kept one, if that saves anything."""
        can_save = self.bounds.page > STUB and _savings(self.results, STUB)
        return Shrunk(self.bounds.first, self.bounds.recent, STUB) if can_save else None

    def smaller(self) -> Shrunk | None:
        """Choose a cut that saves a lot, or any that saves something if no summary would."""
        if not (last := self._last_iteration()):
            return None
        first, recent, page = self.bounds.first, self.bounds.recent, self.bounds.page
        older, newest = self.results[: -len(last.calls)], self.results[-len(last.calls) :]
        a_lot = sum(entry.size for entry in self._entries) / 4
        stubbed = [shown for shown in older if not _is_kept(shown.call)]
        if recent < last.first and _savings(stubbed, STUB) >= a_lot:
            return Shrunk(first, last.first, page)
        shorter = max(min(max(_size(each.message) for each in newest), page) // 3, SMALLEST_PAGE)
        paged = [shown for shown in self.results if not _is_kept(shown.call)]
        savings = _savings(paged, shorter) if shorter < page else 0
        if savings and (savings >= 2 * a_lot or not self.older()):
            return Shrunk(first, recent, shorter)
        return None

    def show(self, call: CallState, notes: Sequence[str] = ()) -> Shown:
        assert call.ended is not None
        observation, text = call.ended.result, call.ended.text
        if call.ended.kept and self.bounds.page > STUB:
            size = KEPT_PAGES * self._full_page
        else:
            size = STUB if call.number < self.bounds.recent else self.bounds.page
        if len(text) > size + NOTICE:
            observation = text = page_of(text, 0, size, result=call.number)
            self.has_cuts = True
        if call.edited is not None:
            notes = [f"A person changed the arguments to {as_text(call.edited)}.", *notes]
        for note in notes:
            observation = text = f"{text}\n[{note}]"
        message = result_message(call, text)
        # A file cannot be cut, so once the context has been full it has to fit or go.
        if call.ended.files and size < self._full_page and _size(message) > size + NOTICE:
            offer = f'To see them, call {READ_RESULT} with {{"result": {call.number}}}.'
            message = result_message(call, f"{text}\n[{FILES_LEFT_OUT} {offer}]", with_files=False)
            self.has_cuts = True
        return Shown(call, observation, message)

    def _last_iteration(self) -> Entry | None:
        return next((entry for entry in reversed(self._entries) if entry.calls), None)

    def _append(self, entry: Entry) -> None:
        if sent := entry.received:
            said = HumanMessage(sent.text)
            entry.messages = (AIMessage(sent.draft), said) if sent.draft else (said,)
            if self.results:
                texts = (*self.results[-1].later_texts, sent.text)
                self.results[-1] = replace(self.results[-1], later_texts=texts, converted=None)
            else:
                self.first_texts.append(sent.text)
        else:
            calls = entry.calls
            results = [self.show(call, entry.notes if call is calls[-1] else ()) for call in calls]
            self.results += results
            entry.messages = (*exchange(calls, [result.message for result in results]),)
        self.messages += entry.messages

    def _rebuild(self) -> None:
        self.results, self.messages, self.first_texts = [], [], []
        for entry in self._entries:
            self._append(entry)


def _is_kept(call: CallState) -> bool:
    return call.ended is not None and call.ended.kept


def _kept(entries: Sequence[Entry]) -> list[Entry]:
    """Choose those that outlast a summary. A skill that was loaded again stays only once."""
    kept, seen = [], set[tuple[object, ...]]()
    for entry in entries:
        results = {(e.tool, e.text, e.files) for c in entry.calls if (e := c.ended) and e.kept}
        if entry.received or results - seen:
            kept.append(entry)
        seen |= results
    return kept


def _savings(results: Sequence[Shown], size: int) -> int:
    """Guess the tokens that a cut to `size` characters would save."""
    cut = (result.message for result in results if _size(result.message) > size + NOTICE)
    return sum(estimate_tokens(text_of(m)[size + NOTICE :]) + m.estimated_file_tokens for m in cut)


def _size(message: Message) -> int:
    """In characters, with its files counted as the text that would take as many tokens."""
    return len(text_of(message)) + 3 * message.estimated_file_tokens


def result_message(call: CallState, text: str, with_files: bool = True) -> Message:
    planned, ended = call.planned, call.ended
    files = ended.files if ended and with_files else ()
    if planned.id is None:
        return HumanMessage(text, files=files)
    if ended and ended.failed:
        return ToolMessage(text, planned.id, name=planned.tool, status="error")
    return ToolMessage(text, planned.id, name=planned.tool, files=files)


def exchange(calls: Sequence[CallState], results: Sequence[Message]) -> list[Message]:
    """Write one iteration as messages: what the model said, and each call's result."""
    if calls[0].asked_by:
        return [*calls[0].asked_by, *results]
    messages: list[Message] = []
    for call, result in zip(calls, results, strict=True):
        text = call.planned.text
        messages += [AIMessage(text), result] if text.strip() else [result]
    return messages


def naming_its_run(message: Message, run_id: str) -> Message:
    """Add the run to any advice to call `read_result`, so that it holds in a later turn too."""
    if isinstance(message, AIMessage) or READ_RESULT not in (text := text_of(message)):
        return message
    named = f'"run": {json.dumps(run_id, ensure_ascii=False)}, '
    return replace(message, content=_OFFER.sub(lambda offer: offer[0] + named, text))
