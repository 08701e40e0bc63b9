"""One turn of a chat as it happens: the reply as it is written, and the calls between."""

from rich.console import Console
from rich.control import Control
from rich.live import Live
from rich.segment import ControlType

from gofer.cli.markdown import Answer
from gofer.cli.progress import Brief
from gofer.core import events as ev
from gofer.core.run import Run
from gofer.core.text import as_text
from gofer.runtime.log_writer import Listener


class LiveReply:
    """A listener. `progress` and `diffs` are shown all but the agent's own words."""

    def __init__(self, console: Console, progress: Listener, diffs: Listener) -> None:
        self.console, self.progress, self.diffs = console, progress, diffs
        self._draft = Answer(tail_only=True)
        self._live: Live | None = None
        self._waiting = False

    def __call__(self, event: ev.Event, run: Run) -> None:
        if isinstance(event, ev.Token):
            if not (event.scope or event.reasoning):
                self._write(event.text)
            return
        self.clear()
        match event:
            case ev.Requested(scope=()) if self.console.is_interactive:
                # Not a spinner, which would fight the progress bars of a model's first download.
                self.console.print("thinking…", style="dim", end="")
                self.console.control(Control(ControlType.CARRIAGE_RETURN))
                self._waiting = True
            case ev.Finished(output, scope=()):
                self.console.print(Answer([as_text(output)]))
            case ev.Planned(messages=[reply, *_], scope=()) if isinstance(self.progress, Brief):
                if thought := reply.content.strip():
                    self.console.print(Answer([thought]))
            case _:
                self.progress(event, run)
                self.diffs(event, run)

    def _write(self, text: str) -> None:
        if self._live is None and self.console.is_interactive:
            self.clear()
            self._live = Live(
                self._draft, console=self.console, transient=True, refresh_per_second=8
            )
            self._live.start()
        self._draft.pieces.append(text)

    def clear(self) -> str:
        """Take what is provisional off the screen, and return the text of the unfinished reply."""
        if self._waiting:
            self.console.control(
                Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2))
            )
        if self._live:
            self._live.stop()
        draft = "".join(self._draft.pieces)
        self._draft, self._live, self._waiting = Answer(tail_only=True), None, False
        return draft
