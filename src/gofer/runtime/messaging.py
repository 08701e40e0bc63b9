"""The methods with which agents and `Workers` talk to a run, wherever it is running."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from gofer.core.calls import Decision
from gofer.drivers.blocking import run_sync

if TYPE_CHECKING:
    from gofer.runtime.client import Runs


class Messaging(ABC):
    """Each stores its message and returns. A live run reads it, and a server or a worker wakes one
    that waits. Without those, resume the run."""

    @abstractmethod
    def _runs(self) -> "Runs": ...

    def send(self, run_id: str, message: str | Decision, *, id: str | None = None) -> None:
        """Give a run a text for its model, or a decision. Texts with one `id` count once.

        Raises `RunEnded` if the run will never read it.
        """
        run_sync(self._runs().send(run_id, message, id))

    def reply(self, token: str, result: object) -> None:
        """Give its result to the call with this `reply_token`. That may come early, or twice."""
        run_sync(self._runs().reply(token, result))

    def cancel(self, run_id: str) -> None:
        """End a run for good. A call under way is abandoned, and may still take effect."""
        run_sync(self._runs().cancel(run_id))

    async def asend(self, run_id: str, message: str | Decision, *, id: str | None = None) -> None:
        await _run_async(self._runs().send(run_id, message, id))

    async def areply(self, token: str, result: object) -> None:
        await _run_async(self._runs().reply(token, result))

    async def acancel(self, run_id: str) -> None:
        await _run_async(self._runs().cancel(run_id))


async def _run_async(flow: Generator[object, Any, None]) -> None:
    from gofer.drivers.asynchronous import run_async

    await run_async(flow)
