"""One decision of a small model: some calls, or the answer.

Its likeliest word is often the wrong one, but its chances tell right from wrong well, and so does
asking where a value came from. The thresholds were set on the benchmarks' tuning cases.
"""

import re
from collections.abc import Generator, Iterator

from gofer.core.events import Token
from gofer.core.requests import Request
from gofer.models.local.guesses import NUMBER, Known, has_id, is_calculator, is_sum
from gofer.models.local.notation import Call
from gofer.models.local.transcript import Transcript
from gofer.models.local.writer import Writer

# The chance of "none" at which it stops calling tools. At first it is a share of the best tool's.
NONE_AT_FIRST, NONE_AFTER_RESULT, NONE_AFTER_ERROR = 0.13, 0.15, 0.5
# The chance at which another tool is tried in place of a guess.
RIVAL, MOST_RIVALS = 0.1, 2
# The chance of "and" at which it drafts one more call for the same turn.
AND, AND_IF_SEVERAL_ASKED, MOST_CALLS = 0.1, 0.007, 8
_SEVERAL = re.compile(r"\b(?:and|also|then|both|each|another)\b|[和与、]", re.IGNORECASE)


class Turn:
    def __init__(self, writer: Writer, request: Request, transcript: Transcript) -> None:
        self.writer, self.request, self.transcript = writer, request, transcript
        self.tools = {tool.name: tool for tool in request.tools}
        self.known = Known(transcript.known())

    def take(self, preamble: str) -> Generator[Token, None, list[Call] | str]:
        """Decide, and yield the tokens of any answer after `preamble`.

        An empty list means that a call ran out of tokens.
        """
        choice, tools = self.request.tool_choice, self.request.tools
        if choice == "none" or not tools:
            return (yield from self.answer(preamble))
        if choice != "auto":
            call = self.writer.call([self.tools[choice]] if choice in self.tools else tools)
            return [call] if call else []
        chances = self.writer.chances()
        if chances["none"] <= self.enough(chances):
            if (draft := self.writer.call(tools)) is None:
                return []
            if call := self.best_call(draft, chances):
                return self.with_more(call)
        text = yield from self.answer(preamble)
        return self.sum_behind(text) or text

    def enough(self, chances: dict[str, float]) -> float:
        if self.transcript.just_failed:
            return NONE_AFTER_ERROR
        return NONE_AFTER_RESULT if self.transcript.calls else NONE_AT_FIRST * max(chances.values())

    def best_call(self, draft: Call, chances: dict[str, float]) -> Call | None:
        """Put a sound call of another tool in the place of a guess or a repeat."""
        if self.is_sound(draft):
            return draft
        # A date or a unit may be the model's own and right. An id or a sum's numbers seldom are.
        least = 0 if self.transcript.just_failed or has_id(draft) or is_sum(draft) else RIVAL
        rivals = {name: t for name, t in self.tools.items() if _chance(name, chances) >= least}
        rival: Call | None = draft
        for _ in range(MOST_RIVALS):
            if rival:
                rivals.pop(rival.name, None)
            if not (rivals and (rival := self.writer.call(list(rivals.values())))):
                break
            if rival.arguments and self.is_sound(rival):
                return rival
        if draft in self.transcript.calls or self.known.lacks_a_name(draft, self.tools[draft.name]):
            return None
        return draft

    def with_more(self, first: Call) -> list[Call]:
        """Add the calls that can run beside the first, because they need none of its result."""
        if self.request.react or self.transcript.just_failed:  # or it tries all that an error lists
            return [first]
        several = not self.transcript.calls and _SEVERAL.search(self.transcript.question)
        calls, least = [first], AND_IF_SEVERAL_ASKED if several else AND
        while len(calls) < MOST_CALLS:
            written = " " + " and ".join(map(str, calls))
            if self.writer.chances(written)["and"] < least:
                break
            call = self.writer.call(self.request.tools, f"{written} and")
            if not (call and self.can_join(calls, call)):
                break
            calls.append(call)
        return calls

    def can_join(self, calls: list[Call], call: Call) -> bool:
        """Whether a call is a second errand: it brings a value of its own, that it was given."""
        if call in calls or call in self.transcript.calls or is_sum(call):
            return False
        if call.name == (last := calls[-1]).name:
            own = [v for name, v in call.arguments.items() if v != last.arguments.get(name)]
            return any(map(self.known.quotes, own))
        own = [v for v in call.arguments.values() if str(v) not in str(calls)]
        return any(map(self.known.quotes, own)) and self.is_sound(call)

    def answer(self, preamble: str) -> Generator[Token, None, str]:
        text = yield from _shown(self.writer.answer(), preamble)
        result = "".join(self.transcript.results[-1:])
        echoed = NUMBER.fullmatch(result) and text.endswith(("?", "？")) and result not in text
        if echoed or (not text and len(result) < 80):
            return "".join(self.writer.answer(result))
        return text

    def sum_behind(self, answer: str) -> list[Call]:
        """If an answer has a number that the model worked out in its head, call a calculator."""
        calculators = list(filter(is_calculator, self.request.tools))
        if not (calculators and self.known.numbers) or self.known.has_numbers(answer):
            return []
        call = self.writer.call(calculators)
        return [call] if call and is_sum(call) and self.is_sound(call) else []

    def is_sound(self, call: Call) -> bool:
        """Whether a call is new, and made of values that the model was given."""
        return (
            call not in self.transcript.calls
            and self.known.supports(call, self.tools[call.name])
            and not self.known.misplaces(call, self.request.tools)
        )


def _chance(name: str, chances: dict[str, float]) -> float:
    return sum(p for token, p in chances.items() if token and name.lower().startswith(token))


def _shown(pieces: Iterator[str], preamble: str) -> Generator[Token, None, str]:
    text = ""
    for piece in pieces:
        if piece := piece if text else piece.lstrip():
            yield Token(piece if text else preamble + piece)
            text += piece
    return text
