"""The chat's prompt, which stays at the foot of the terminal while everything else prints above it.

It has a thread of its own, so that the agent and its tools keep the one that loaded them.
"""

import asyncio
import getpass
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Event, RLock, Thread
from typing import TextIO

from prompt_toolkit import PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, merge_formatted_text
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from rich.console import Console, RenderableType
from rich.text import Text

from gofer.cli.lines import TICK_SECONDS, Lines
from gofer.cli.output import claim_stdout
from gofer.cli.streams import WholeLines, child_output_to, input_from
from gofer.core.text import printable

EXIT = "/exit"
SETTLE_SECONDS = 0.5
"""Keys that come this soon after a question, or after other keys, were not meant to answer it."""
REDRAW_SECONDS = 0.125

_NO_ANSWER = "\x04"


@dataclass
class _Question:
    is_over: Callable[[], object]
    """Says whether it no longer needs an answer."""
    is_secret: bool
    is_open: Event = field(default_factory=Event)
    """From then on, what is entered answers it."""
    answers: Lines = field(default_factory=Lines)


class Prompt:
    def __init__(self) -> None:
        self.lines = Lines()
        """What was entered, apart from answers."""
        self.is_working = False
        """A turn is under way, so Ctrl-C interrupts it."""
        self._stdout, self._stderr = WholeLines(), WholeLines()
        self.console = Console(file=self._stdout, legacy_windows=False)
        self._question: _Question | None = None
        self._one_at_a_time = RLock()
        self._last_key = 0.0
        self._draft: RenderableType = ""
        self._drawn_draft = ""
        self._redraw_is_due = False
        self._loop: asyncio.AbstractEventLoop | None = None
        # Now, because a tools file keeps what it finds of these as it is loaded.
        self._getpass, getpass.getpass = getpass.getpass, self._read_password
        if sys.stderr.isatty():
            sys.stderr = self._stderr

    @contextmanager
    def shown(self, history: Sequence[str]) -> Iterator[None]:
        self._session: PromptSession[None] = PromptSession(
            self._message,
            history=InMemoryHistory(history),
            key_bindings=self._keys(),
            is_password=Condition(self._is_secret),
            enable_suspend=True,
            erase_when_done=True,
            output=create_output(claim_stdout()),
        )
        self._app, self._buffer = self._session.app, self._session.default_buffer
        self._buffer.accept_handler = self._accept
        self._app.key_processor.before_key_press += self._note_key
        ready = Event()
        thread = Thread(target=self._run, args=[ready], name="gofer-prompt", daemon=True)
        thread.start()
        ready.wait()
        try:
            with (
                self._stdout.diverted(self._print),
                self._stderr.diverted(self._print),
                child_output_to(self._stderr),
                input_from(self._read_answer),
            ):
                yield
        finally:
            self._soon(self._app.exit)
            thread.join()

    def show_draft(self, draft: RenderableType) -> None:
        """Show something provisional over the prompt, in place of what was there."""
        self._draft = draft
        if not draft:
            self._soon(self._draw_draft)
        elif not self._redraw_is_due:
            self._redraw_is_due = True
            self._soon(
                lambda: asyncio.get_running_loop().call_later(REDRAW_SECONDS, self._draw_draft)
            )

    @contextmanager
    def question(
        self, is_over: Callable[[], object] = bool, is_secret: bool = False
    ) -> Iterator[_Question]:
        """Within this, `input` reads answers, once the person has ended the line they were on."""
        with self._one_at_a_time:
            if self._question:
                yield self._question
                return
            self._last_key = time.monotonic()
            question = _Question(
                lambda: not (self.is_working and self._loop) or is_over(), is_secret
            )
            try:
                self._question = question
                self._soon(lambda: self._open_when_quiet(question))
                yield question
            finally:
                self._question = None
                self._soon(lambda: self._close(question))

    def _read_answer(self) -> str:
        """Return a line as `readline` does."""
        with self.question() as question:
            try:
                while not question.is_open.wait(TICK_SECONDS):
                    if question.is_over():
                        return ""
            finally:
                self._stderr.end_line()
            if question.answers.first(question.is_over) is None:
                return ""
            if (line := question.answers.take()) == _NO_ANSWER:
                return ""
        self._echo("answer> ", "" if question.is_secret else line)
        return f"{line}\n"

    def _read_password(self, prompt: str = "Password: ", stream: TextIO | None = None) -> str:
        """Stands in for `getpass`, whose keys the prompt would otherwise take for a message."""
        if not self._loop:
            return self._getpass(prompt, stream)
        with self.question(is_secret=True):
            self._stderr.write(printable(prompt))
            return input()

    def _echo(self, label: str, line: str, style: str = "") -> None:
        echo = Text.assemble((label, "bold"), printable(line), style=style)
        self.console.print(echo, soft_wrap=True)

    def _print(self, lines: str) -> None:
        # Not `run_in_terminal`, during which the terminal would echo and edit keys by itself.
        def above() -> None:
            if lines:
                self._app.renderer.erase()
                self._app.output.write_raw(lines)
                self._app.output.flush()
            self._app.invalidate()

        if not self._soon(above):
            print(lines, end="", file=claim_stdout(), flush=True)

    def _soon(self, function: Callable[[], object]) -> bool:
        """Have the prompt's thread call a function, and say whether there is such a thread."""
        with suppress(RuntimeError):
            if loop := self._loop:
                loop.call_soon_threadsafe(function, context=self._app.context)
                return True
        return False

    # The rest runs on the prompt's thread.

    def _run(self, ready: Event) -> None:
        def begin() -> None:
            self._loop = asyncio.get_running_loop()
            self._loop.call_soon(ready.set)

        try:
            with suppress(EOFError, OSError):  # the terminal has gone
                self._app.run(begin, set_exception_handler=False, handle_sigint=False)
        finally:
            self._loop = None
            self.lines.put(EXIT)
            ready.set()

    def _keys(self) -> KeyBindings:
        keys, is_empty = KeyBindings(), Condition(lambda: not self._buffer.text)
        keys.add("escape", "enter")(lambda _: self._buffer.newline(copy_margin=False))
        keys.add("c-c", filter=~is_searching)(self._on_ctrl_c)
        keys.add("c-d", filter=is_empty & ~is_searching)(self._on_ctrl_d)
        return keys

    def _on_ctrl_c(self, event: KeyPressEvent) -> None:
        if not self.is_working:  # drops the line, as in a shell
            self._echo("you> ", self._buffer.text, "dim")
            self._buffer.reset()
        elif sys.platform == "win32":
            os.kill(0, signal.CTRL_C_EVENT)
        else:  # as the terminal would, were it not passing every key on
            os.killpg(0, signal.SIGINT)

    def _on_ctrl_d(self, event: KeyPressEvent) -> None:
        if question := self._open_question():
            question.answers.put(_NO_ANSWER)
        else:
            self.lines.put(EXIT)

    def _note_key(self, sender: object) -> None:
        self._last_key = time.monotonic()

    def _accept(self, buffer: Buffer) -> bool:
        if question := self._open_question():
            question.answers.put(buffer.text)
            if question.is_secret:
                buffer.reset()  # or it would go into the history
        else:
            self._enter(buffer.text)
        return False

    def _enter(self, line: str) -> None:
        if line.strip():
            self._echo("\nyou> ", line)
            self.lines.put(line.strip())

    def _open_question(self) -> _Question | None:
        question = self._question
        return question if question and question.is_open.is_set() else None

    def _is_secret(self) -> bool:
        return bool((question := self._open_question()) and question.is_secret)

    def _open_when_quiet(self, question: _Question) -> None:
        if question is not self._question:
            return
        is_typing = self._buffer.text or is_searching()
        if is_typing or time.monotonic() - self._last_key < SETTLE_SECONDS:
            asyncio.get_running_loop().call_later(TICK_SECONDS, self._open_when_quiet, question)
        else:
            question.is_open.set()
            self._redraw()

    def _close(self, question: _Question) -> None:
        """What was typed ahead, for a question that never came, is a message after all."""
        for line in question.answers.take_all():
            if line == _NO_ANSWER:
                self.lines.put(EXIT)
            elif not question.is_secret:
                self._enter(line)
        if question.is_secret and question.is_open.is_set():
            self._buffer.reset()
        self._redraw()

    def _redraw(self) -> None:
        self._app.renderer.erase()
        self._app.invalidate()

    def _draw_draft(self) -> None:
        self._redraw_is_due = False
        with self.console.capture() as captured:
            self.console.print(self._draft, end="")
        self._drawn_draft = captured.get()
        self._app.invalidate()

    def _message(self) -> AnyFormattedText:
        if self._open_question():
            return [("bold", "answer> ")]
        unfinished = self._stderr.unfinished.strip("\r")
        if self._question:
            unfinished = self._buffer.text and f"{unfinished}\nFirst send or erase your line."
        above = [*self._drawn_draft.splitlines(), *unfinished.splitlines(), ""]
        return merge_formatted_text([ANSI("\n".join(above)), [("bold", "you> ")]])
