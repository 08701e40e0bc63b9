"""One served agent: what the runs API and the chat API both need of it."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from anyio.to_thread import run_sync

from gofer.core.errors import GoferError, RunBusy, UsageError
from gofer.core.text import printable
from gofer.runtime.control import new_run_id
from gofer.runtime.face import Face
from gofer.server.carrier import Carrier
from gofer.server.feed import Feed
from gofer.server.in_process import InProcess

MAX_RUNS = 256

log = logging.getLogger("gofer.server")


class Service:
    """`origin` is stored with each run. After a restart, its `server` says whose runs they are."""

    def __init__(
        self,
        face: Face,
        origin: dict[str, Any],
        max_runs: int = MAX_RUNS,
        carrier: Carrier | None = None,
    ) -> None:
        if max_runs < 1:
            raise UsageError(f"The limit on runs at once is {max_runs}. Give a number from 1 up.")
        self.face, self.origin = face, origin
        self.feed = Feed(face.store)
        self.carrier = carrier or InProcess(face, self.feed, max_runs)
        self._opening = asyncio.Lock()
        self._recoveries: list[asyncio.Task[None]] | None = None

    async def start(
        self, inputs: dict[str, Any], run_id: str | None = None, conversation: str | None = None
    ) -> str:
        started = self.face.setup.started(
            run_id or new_run_id(), inputs, conversation=conversation, origin=self.origin
        )
        await self.carrier.start(started)
        return started.run_id

    async def open(self) -> None:
        """Begin to take up the runs that this server left unfinished. Later calls do nothing."""
        async with self._opening:
            if self._recoveries is None:
                unfinished: list[str] = await run_sync(list, self._unfinished())
                self._recoveries = [asyncio.create_task(self._recover(id)) for id in unfinished]

    async def close(self) -> None:
        for recovery in self._recoveries or ():
            recovery.cancel()
        await self.carrier.close()
        self.feed.closed = True

    async def _recover(self, run_id: str) -> None:
        try:
            while (await run_sync(self.face.store.run, run_id)).status == "running":
                with suppress(RunBusy):  # the server before this one may still be stopping
                    return await self.carrier.recover(run_id)
                await asyncio.sleep(1)
        except GoferError as error:
            log.warning("Run %s was not carried on: %s", run_id, printable(str(error)))

    def _unfinished(self) -> Iterator[str]:
        before = None
        while page := self.face.store.runs(status="running", before=before, limit=500):
            for run in page:
                if (run.agent, run.origin.get("server")) == (self.face.name, self.origin["server"]):
                    yield run.id
            before = page[-1].id
