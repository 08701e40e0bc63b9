"""The loop guard: it notices turns that tell the model nothing new."""

from collections import Counter
from collections.abc import Sequence

from gofer.core.actions import UNREADABLE
from gofer.core.calls import Call
from gofer.core.text import as_text

WARNING = "You already did this, with the same result. Try something else, or give your answer."
DEMAND = "You are going in circles. Call no more tools, and give your best final answer now."
STRIKES = 3


class Repeats:
    """A stale turn earns a strike, or two if it is stale again. A fresh one wipes them out.

    So a call's first repeat brings the warning and its second the demand, and a cycle of any
    length brings the demand within three stale turns.
    """

    def __init__(self) -> None:
        self._seen: Counter[int] = Counter()
        self._strikes = 0

    @property
    def must_answer(self) -> bool:
        return self._strikes >= STRIKES

    def judge(self, turn: Sequence[Call]) -> str:
        """Take in a turn whose calls have ended, and return what to tell the model, if anything."""
        marks = {_mark(call) for call in turn if call.ended and not call.ended.polling}
        times = min((self._seen[mark] for mark in marks), default=0)
        self._seen.update(marks)
        if not times or any(call.ended and call.ended.polling for call in turn):
            self._strikes = 0
            return ""
        self._strikes += min(times, 2)
        return DEMAND if self.must_answer else WARNING


def _mark(call: Call) -> int:
    assert call.ended is not None
    given = call.action.log if call.action.tool == UNREADABLE else call.input
    arguments = repr(sorted(given.items())) if isinstance(given, dict) else given
    return hash((call.action.tool, arguments, as_text(call.ended.result)))
