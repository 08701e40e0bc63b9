"""One turn of a chat as it happens: the reply as it is written, and the calls between."""

from dataclasses import replace

from rich.console import Console, RenderableType
from rich.text import Text

from gofer.cli.markdown import Answer
from gofer.cli.progress import Brief
from gofer.cli.prompt import Prompt
from gofer.core import events as ev
from gofer.core.run import Run
from gofer.runtime.log_writer import Listener


class LiveReply:
    """A listener. `progress` and `diffs` are shown all but the agent's own words."""

    def __init__(
        self, console: Console, prompt: Prompt | None, progress: Listener, diffs: Listener
    ) -> None:
        self.console, self.prompt, self.progress, self.diffs = console, prompt, progress, diffs
        self._draft = Answer(tail_only=True)

    def __call__(self, event: ev.Event, run: Run) -> None:
        if isinstance(event, ev.Token):
            if not (event.scope or event.reasoning):
                self._draft.pieces.append(event.text)
                self._show(self._draft)
            return
        self.clear()
        match event:
            case ev.Requested(scope=(), purpose=purpose):
                self._show(Text("thinking…" if purpose == "move" else "summarising…", "dim"))
            case ev.Finished(scope=()):
                pass  # the chat prints the answer, as the run may end in another process
            case ev.Planned(messages=[reply, *_], scope=()) if isinstance(self.progress, Brief):
                self._print(reply.content)
            case ev.Received(draft=draft):
                self._print(draft)
                self.progress(replace(event, draft=""), run)
            case _:
                self.progress(event, run)
                self.diffs(event, run)

    def clear(self) -> str:
        """Take what is provisional off the screen, and return the text of the unfinished reply."""
        self._show("")
        draft, self._draft = self._draft, Answer(tail_only=True)
        return "".join(draft.pieces)

    def _print(self, text: str) -> None:
        if text.strip():
            self.console.print(Answer([text.strip()]))

    def _show(self, draft: RenderableType) -> None:
        if self.prompt:
            self.prompt.show_draft(draft)
