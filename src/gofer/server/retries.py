"""Giving a chat request that is sent again the run of its first try, so that it acts once.

OpenAI's clients try again after a timeout or a lost connection. They send no key, only a count of
their tries, so the store notes each of their requests until it has been answered.
"""

from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b

from anyio import sleep
from anyio.to_thread import run_sync
from fastapi import Request

from gofer.core.errors import RunBusy, StoreError
from gofer.core.events import Started
from gofer.core.text import json_bytes
from gofer.drivers.asynchronous import run_async
from gofer.runtime.client import SLOWEST_POLL, Runs


class Attempt:
    """One try at a request. A first try with no `Idempotency-Key` always gets a run of its own."""

    def __init__(self, runs: Runs, request: Request, key: str | None, retries: int | None) -> None:
        self.runs, self.request, self.key = runs, request, key
        self.retries = None if key else retries

    async def submit(self, started: Started, body: object) -> str:
        """Start the run, or join that of an earlier try. Return its id."""
        run_id, asker = started.run_id, [started.agent, started.user]
        if self.key:
            run_id = digest([asker, self.key], 16)
        elif self.retries is not None:
            # Kept short, so that redacted text cannot be guessed from it.
            checksum = digest([asker, body], 4)
            run_id = await run_sync(self.runs.store.note_request, checksum, self.retries, run_id)
        is_new = run_id == started.run_id
        while True:
            try:
                await run_async(self.runs.submit(replace(started, run_id=run_id), is_new))
                return run_id
            except RunBusy:  # another try is still starting it, as behind a slow hook
                if await self.request.is_disconnected():
                    raise
            is_new = False
            await sleep(SLOWEST_POLL)

    async def answered(self, run_id: str) -> None:
        """Keep the run from any later request, unless its client has gone and may try again."""
        if self.retries is not None and not await self.request.is_disconnected():
            with suppress(StoreError):  # the answer matters more
                await run_sync(self.runs.store.forget_request, run_id)


def digest(value: object, size: int) -> str:
    return blake2b(json_bytes(value), digest_size=size).hexdigest()
