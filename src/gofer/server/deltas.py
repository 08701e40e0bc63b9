"""From a run's events to the deltas of one chat message, none of which can be taken back.

Only the end of a reply shows whether its text is the answer, or a remark before a call. Remarks
are short, so text is held back until it has gone on for a while. What turns out to be a remark
goes to `reasoning_content`, which front ends fold away, and so do the calls.
"""

from collections.abc import Iterator
from math import inf

from gofer.core import events as ev
from gofer.core.calls import UNREADABLE
from gofer.core.text import as_text, shorten
from gofer.runtime.config import AgentConfig

HOLD_CHARACTERS = 200
HOLD_SECONDS = 1.5

Delta = dict[str, str]


class Deltas:
    def __init__(self, config: AgentConfig) -> None:
        self.hold: float = HOLD_CHARACTERS if config.tools or config.choices else 0
        if not all(each.planner.answers_verbatim for each in (config, *config.team.values())):
            self.hold = inf  # ReAct text, or the like: the answer is not the reply as written
        self.held: list[ev.Token] = []
        self.sent = ""
        """The content of the latest reply that got any out."""
        self.flowing = False

    def of(self, event: ev.Event) -> Iterator[Delta]:
        if event.scope:
            return
        match event:
            case ev.Token(text, reasoning=True):
                yield {"reasoning_content": text}
            case ev.Token():
                self.held.append(event)
                if self.flowing or self._is_due():
                    yield from self._release()
            case ev.Reset() | ev.Requested():
                self.held, self.flowing = [], False
            case ev.Planned(planned):
                calls = [
                    f"{a.tool} {as_text(a.tool_input)}" for a in planned if a.tool != UNREADABLE
                ]
                yield self._aside(*(f"→ {shorten(call, 200)}" for call in calls))
            case ev.Received(text):  # so a reply that was to be the answer is only a remark
                yield self._aside(f"← {shorten(text, 200)}")

    def ending(self, answer: str) -> Iterator[Delta]:
        """Send whatever the content still lacks of the answer."""
        if self.held and "".join(token.text for token in self.held) == answer:
            yield from self._release()
        if rest := self._unsent(answer):
            yield {"content": rest}

    def _aside(self, *lines: str) -> Delta:
        """End a reply that is not the answer, with whatever was held back of it."""
        remark = "".join(token.text for token in self.held).strip()
        self.held, self.flowing = [], False
        return {"reasoning_content": "".join(f"\n{line}\n" for line in (remark, *lines) if line)}

    def _is_due(self) -> bool:
        if self.hold == inf:
            return False
        text = "".join(token.text for token in self.held)
        waited = self.held[-1].at - self.held[0].at
        # After a reset, a model often writes again what was sent. Wait to see if it goes on.
        return (len(text) > self.hold or waited > HOLD_SECONDS) and not self.sent.startswith(text)

    def _release(self) -> Iterator[Delta]:
        pieces, self.held = [token.text for token in self.held], []
        text = "".join(pieces)
        if self.flowing:
            self.sent += text
        else:
            pieces = [self._unsent(text)] if self.sent else pieces
            self.sent, self.flowing = text, True
        yield from ({"content": piece} for piece in pieces if piece)

    def _unsent(self, text: str) -> str:
        """Go on from what was sent if the text does, and otherwise begin a new paragraph."""
        if text.startswith(self.sent):
            return text[len(self.sent) :]
        return "" if text.strip() == self.sent.strip() else f"\n\n{text}"
