"""One decision of a small model: some calls, or the answer.

Its likeliest word is often the wrong one, but its chances tell right from wrong well, and so does
asking where a value came from. The thresholds were set on the benchmarks' tuning cases.
"""

import re
from collections.abc import Generator, Iterator

from gofer.core.events import Token
from gofer.core.requests import Request, ToolSpec
from gofer.core.text import as_text
from gofer.models.local.guesses import NUMBER, Known, has_id
from gofer.models.local.notation import Call
from gofer.models.local.sums import held_to, is_calculator, is_sum, lone_numbers, unused_quantities
from gofer.models.local.transcript import Transcript
from gofer.models.local.writer import Writer

# The chance of "none" at which it stops calling tools. At first it is a share of the best tool's.
NONE_AT_FIRST, NONE_IF_ON_TOPIC, NONE_AFTER_RESULT, NONE_AFTER_ERROR = 0.13, 0.4, 0.15, 0.5
# The chance at which another tool is tried in place of a guess.
RIVAL, MOST_RIVALS = 0.1, 2
# The chance of "and" at which it drafts one more call for the same turn. It seldom expects a second
# call, even when one is asked for. After that it knows how many are left.
AND, AND_IF_SEVERAL_ASKED, MOST_CALLS = 0.1, 0.002, 8
_SEVERAL = re.compile(r"(?!^)\b(?:and|also|then|both|each|another)\b|[和与、]", re.IGNORECASE)


class Turn:
    def __init__(self, writer: Writer, request: Request, transcript: Transcript) -> None:
        self.writer, self.request, self.transcript = writer, request, transcript
        self.known, self.asked = Known(transcript.known()), Known(transcript.question)
        self.tools = {tool.name: self.asked.with_its_options(tool) for tool in request.tools}
        self.quantities = unused_quantities(transcript.question, transcript.calls)
        self.several_asked = not transcript.calls and bool(_SEVERAL.search(transcript.question))

    def take(self, preamble: str) -> Generator[Token, None, list[Call] | str]:
        """Decide, and yield the tokens of any answer after `preamble`.

        An empty list means that a call ran out of tokens.
        """
        choice, tools = self.request.tool_choice, list(self.tools.values())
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
                return self.with_more(self.whole_sum(call))
        text = yield from self.answer(preamble)
        return self.sum_behind(text) or text

    def enough(self, chances: dict[str, float]) -> float:
        if self.transcript.just_failed:
            return NONE_AFTER_ERROR
        if self.transcript.calls:
            likely = (t for t in self.request.tools if _chance(t.name, chances) > chances["none"])
            return NONE_IF_ON_TOPIC if any(map(self.is_left_to_do, likely)) else NONE_AFTER_RESULT
        on_topic = max(map(self.asked.overlap, self.request.tools)) > 1
        return (NONE_IF_ON_TOPIC if on_topic else NONE_AT_FIRST) * max(chances.values())

    def is_left_to_do(self, tool: ToolSpec) -> bool:
        if is_calculator(tool):
            return bool(self.quantities)
        return self.asked.adds(tool.name, to=" ".join(map(str, self.transcript.calls)))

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
        return None if draft in self.transcript.calls or self.is_made_up(draft) else draft

    def is_made_up(self, guess: Call) -> bool:
        """Whether a guess is worse than no call."""
        tool = self.tools[guess.name]
        # For a tool that was asked for, a new number may come from words or from other units.
        may_derive = is_sum(guess) or (self.known.overlap(tool) and not has_id(guess))
        return self.known.lacks_a_name(guess, tool) or (
            self.known.lacks_a_number(guess, tool) and not may_derive
        )

    def whole_sum(self, draft: Call) -> Call:
        """Write a sum on results again if it leaves out one of them, or how many were asked for."""
        tool, results = self.tools[draft.name], lone_numbers(self.transcript.last_results)
        is_first = is_calculator(tool) and not any(map(is_sum, self.transcript.calls))
        if not (is_first and results and is_sum(draft)) or self.transcript.just_failed:
            return draft
        held = held_to(tool, draft, self.quantities, results)
        return (held and self.writer.call([held])) or draft

    def with_more(self, first: Call) -> list[Call]:
        """Add the calls that can run beside the first, because they need none of its result."""
        # After an error it would try all the choices that the error lists.
        if self.request.react or self.transcript.just_failed or is_sum(first):
            return [first]
        calls, least = [first], AND_IF_SEVERAL_ASKED if self.several_asked else AND
        while len(calls) < MOST_CALLS:
            written = " " + " and ".join(map(str, calls))
            if (chance := self.writer.chances(written)["and"]) < least:
                break
            call = self.writer.call(list(self.tools.values()), f"{written} and")
            if not (call and self.can_join(calls, call, chance)):
                break
            calls, least = [*calls, call], AND
        return calls

    def can_join(self, calls: list[Call], call: Call, chance: float) -> bool:
        """Whether a call is one more errand, and not a repeat or a later step taken too soon."""
        if is_sum(call) or any(map(call.repeats, [*calls, *self.transcript.calls])):
            return False
        # Two errands can have the same values, if the request names what else is wanted.
        words = str(call) if self.several_asked else as_text(list(call.arguments.values()))
        source = self.known if self.transcript.calls else self.asked
        is_new = source.adds(words, to=" ".join(map(str, calls)))
        is_expected = self.several_asked and chance >= AND
        if call.name != calls[-1].name:
            return (is_new or is_expected) and self.is_sound(call) and self.known.quotes(call)
        # If one item of a list had to be reworded, as a company to its ticker, so has the next.
        return is_new or (is_expected and (self.is_sound(call) or not self.is_sound(calls[0])))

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
        return [self.whole_sum(call)] if call and is_sum(call) and self.is_sound(call) else []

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
