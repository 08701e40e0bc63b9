"""The loop guard: it notices when a model only repeats itself, and nothing changes."""

from collections.abc import Sequence

from gofer.core.call_state import CallState
from gofer.core.calls import UNREADABLE

WARNING = "You already did this, with the same result. Try something else, or give your answer."
DEMAND = "You are going in circles. Call no more tools, and give your best final answer now."
MOST_PERIODS = 8
"""An iteration is compared with so many of its earlier twins, which keeps a step's cost level."""
MOST_HANDOFFS = 5
"""From one agent to the same other, with no word from the user. An answer is then demanded."""


class LoopGuard:
    """Finds cycles of iterations, each with the same calls and results as in the lap before.

    One iteration that is repeated at once brings the warning, and then the demand. A longer cycle
    brings them as its third lap begins, since a sound run may well do a few things twice.
    """

    def __init__(self) -> None:
        self.must_answer = False
        self._count = 0
        self._places: dict[int, tuple[int, ...]] = {}
        self._streaks: dict[int, int] = {}
        """For each period, how many iterations running have been like the one that far back."""
        self._handoffs: dict[tuple[str, str], int] = {}

    def observe(self, calls: Sequence[CallState]) -> str:
        """Take in an iteration's ended calls, and return what to tell the model, if anything."""
        self._count += 1
        key = _hash(calls[0]) if len(calls) == 1 else hash(frozenset(map(_hash, calls)))
        places = self._places.get(key, ())
        self._places[key] = (*places[1 - MOST_PERIODS :], self._count)
        if not places or any(call.ended and call.ended.polling for call in calls):
            self._streaks = {}
            return ""
        periods = (self._count - place for place in places)
        self._streaks = {period: self._streaks.get(period, 0) + 1 for period in periods}
        excess = max(n if period == 1 else n - period for period, n in self._streaks.items())
        self.must_answer = excess > 1
        return DEMAND if self.must_answer else WARNING if excess == 1 else ""

    def observe_handoff(self, giver: str, taker: str) -> str:
        """Agents go in circles too if each lap has a look-up that is worded anew."""
        count = self._handoffs[giver, taker] = self._handoffs.get((giver, taker), 0) + 1
        is_new = count >= MOST_HANDOFFS and not self.must_answer
        self.must_answer |= is_new
        return DEMAND if is_new else ""


def _hash(call: CallState) -> int:
    assert call.ended is not None
    given = call.planned.text if call.planned.tool == UNREADABLE else call.input
    arguments = repr(sorted(given.items())) if isinstance(given, dict) else given
    return hash((call.planned.tool, arguments, call.ended.text, call.ended.files))
