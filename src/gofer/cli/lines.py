"""The lines that a person has entered in a chat, on their way from the keyboard's thread."""

from collections import deque
from collections.abc import Callable, Iterable
from threading import Condition

TICK_SECONDS = 0.1


class Lines:
    """A queue whose first line can be looked at before it is taken."""

    def __init__(self) -> None:
        self._lines: deque[str] = deque()
        self._changed = Condition()

    def put(self, line: str) -> None:
        with self._changed:
            self._lines.append(line)
            self._changed.notify_all()

    def put_back(self, lines: Iterable[str]) -> None:
        with self._changed:
            self._lines.extendleft(reversed(list(lines)))

    def first(self, until: Callable[[], object] = bool) -> str | None:
        """Wait for a line, or return None once `until` says so."""
        while not until():
            with self._changed:  # in slices, since on Windows Ctrl-C does not interrupt a wait
                if self._lines:
                    return self._lines[0]
                self._changed.wait(TICK_SECONDS)
        return None

    def wake(self) -> None:
        """Have whoever waits ask its `until` now."""
        with self._changed:
            self._changed.notify_all()

    def take(self) -> str:
        return self._lines.popleft()

    def take_all(self) -> list[str]:
        return [self.take() for _ in range(len(self._lines))]

    def __contains__(self, line: str) -> bool:
        with self._changed:
            return line in self._lines
