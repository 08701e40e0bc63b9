"""Questions, each a run with an id that follows from its row.

The store alone knows what is done. Runners take the rows in order, and a writer follows them and
reads each result back, so no result waits in memory and a slow row holds up no other.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

from gofer.batch.backends import Backend
from gofer.batch.questions import Questions, Row, digest
from gofer.batch.results import ResultsFile
from gofer.core.errors import RunBusy, RunNotFound, UsageError
from gofer.core.events import CallStarted
from gofer.core.run import Run
from gofer.core.text import to_jsonable
from gofer.core.usage import NO_USAGE, Usage
from gofer.runtime.inputs import new_run_id
from gofer.runtime.result import Result
from gofer.runtime.tool_step import MOST_ATTEMPTS
from gofer.store.store import LeasedLog, RunInfo, Store


@dataclass
class Earlier:
    """What the store has of a batch that was begun before."""

    id: str
    usage: Usage = NO_USAGE
    changed_row: int | None = None
    """The first whose question is no longer the one that was asked."""
    versions: set[str] = field(default_factory=set)
    by_another_agent: int = 0
    """How many rows were answered before the agent changed."""
    crashed: set[int] = field(default_factory=set)
    """The rows that had a call under way when the process ended."""


@dataclass(kw_only=True)
class Batch:
    FIELDS: ClassVar[tuple[str, ...]] = (
        "row",
        "status",
        "output",
        "error",
        "tokens",
        "cost",
        "run_id",
    )

    questions: Questions
    backend: Backend
    results: ResultsFile | None
    concurrency: int
    max_cost: float | None = None
    max_tokens: int | None = None
    retry: bool = False
    """Carry on the rows that failed or stopped before."""
    keep: bool = False
    """Keep the answers that the agent gave before it changed."""
    fresh: bool = False
    """Ask every row again."""

    def __post_init__(self) -> None:
        if not all(budget is None or budget >= 0 for budget in (self.max_cost, self.max_tokens)):
            raise UsageError("A budget is a number from 0 up.")
        if self.concurrency < 1:
            raise UsageError(f"concurrency is {self.concurrency}. Give a whole number from 1 up.")
        if self.backend.check:
            self.questions = replace(self.questions, check=self.backend.check)
        self.store: Store = self.backend.store
        self.earlier = Earlier(new_run_id())
        self.total = self.done = 0
        self.usage = NO_USAGE
        """Of all its runs, earlier attempts included."""
        self.statuses: Counter[str] = Counter()
        """Of the rows that are done."""
        self.is_done = False
        self.stop_requested = False
        """Set this to begin no more rows."""
        self._taken = 0
        self._in_hand: set[int] = set()
        self._news = asyncio.Event()

    @property
    def id(self) -> str:
        return self.earlier.id

    @cached_property
    def version(self) -> str:
        """A digest of all that decides a row's result, besides the row."""
        return self.backend.version

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Check the files and take hold of the batch. A refusal here changes nothing."""
        columns = self._survey()
        with ExitStack() as stack:
            if results := self.results:
                stack.callback(self._acquire(results).release)
                if (earlier_id := results.earlier_id()) and not self.fresh:
                    earlier = self._find_earlier(earlier_id)
                    if self._resumes(earlier, results):
                        self.earlier, self.usage = earlier, self.usage + earlier.usage
                stack.enter_context(results.opened(self.id, columns, self.FIELDS, self.fresh))
            yield

    async def run(self) -> None:
        # One of these may be what ended the process. Alone, it takes no other row with it.
        for row in self.questions if self.earlier.crashed else ():
            if row.number in self.earlier.crashed:
                await self._carry(row, await asyncio.to_thread(self._info, row.number))

        rows = iter(self.questions)
        errors: list[Exception] = []

        async def watched(work: Awaitable[None]) -> None:
            """After an error the other rows in hand still finish, or their calls would be lost."""
            try:
                await work
            except Exception as error:
                errors.append(error)
                self.stop_requested = True
            self._news.set()

        work = [self._run_rows(rows) for _ in range(min(self.concurrency, self.total))]
        work += [self._write(self.results)] if self.results else []
        await asyncio.gather(*map(watched, work))
        if errors:
            raise errors[0]
        self.is_done = not self.stop_requested

    def _survey(self) -> list[str]:
        """Read all the rows once, to count them and find their columns."""
        columns: dict[str, None] = {}
        problem, usable = "", False
        for row in self.questions:
            self.total = row.number
            columns.update(dict.fromkeys(row.cells))
            problem, usable = problem or row.problem, usable or not row.problem
        if not usable:
            raise UsageError(f"There are no questions in {self.questions}. {problem}".strip())
        if self.results and self.questions.are_in(self.results.path):
            raise UsageError("The results would replace the questions. Give another --output.")
        return list(columns)

    def _acquire(self, results: ResultsFile) -> LeasedLog:
        """Take a lease in the file's name. That of a batch that has died takes a while to end."""
        give_up = time.monotonic() + self.store.lease_seconds
        while True:
            with suppress(RunBusy):
                return self.store.acquire(f"batch:{digest(str(results.path.resolve()))}")
            if time.monotonic() >= give_up:
                raise UsageError(f"Another batch is writing {results.path}. Wait for it.")
            time.sleep(0.2)

    def _find_earlier(self, batch_id: str) -> Earlier:
        earlier = Earlier(batch_id)
        for row in self.questions:
            if not (info := self._info(row.number, batch_id)):
                continue
            earlier.usage += info.usage
            if info.origin["question"] != row.digest:
                earlier.changed_row = earlier.changed_row or row.number
            earlier.versions.add(version := info.origin.get("version", self.version))
            if info.status == "finished" and version != self.version:
                earlier.by_another_agent += 1
            if info.status == "running" and self.backend.is_local:
                calls = self.store.load(info.id).open_calls
                if any(call.started and not call.waiting for call in calls):
                    earlier.crashed.add(row.number)
        return earlier

    def _resumes(self, earlier: Earlier, results: ResultsFile) -> bool:
        """Refuse, if going on would repeat a row or pass an answer off as another's."""
        if earlier.changed_row:
            raise UsageError(
                f"Row {earlier.changed_row} of {self.questions} has changed since it was asked. "
                "New rows can only go at the end. To ask every row again, add --fresh."
            )
        for number in results.numbers(earlier.id):
            if number > self.total or not self._info(number, earlier.id):
                raise UsageError(
                    f"{results.path} has a result for row {number}, which is gone from the "
                    "questions or from the store. Give the same file and --store, or add --fresh."
                )
        if earlier.by_another_agent and not (self.keep or self.retry):
            raise UsageError(
                f"The agent has changed since it gave {earlier.by_another_agent:,} of the answers "
                f"in {results.path}. To ask every row again, add --fresh. To keep those answers "
                "and do the rest, add --keep."
            )
        return True

    async def _run_rows(self, rows: Iterator[Row]) -> None:
        while not self.stop_requested and (row := next(rows, None)):
            self._taken = row.number
            self._in_hand.add(row.number)
            if (status := "failed" if row.problem else await self._settle(row)) == "running":
                break
            self._in_hand.remove(row.number)
            self.statuses[status] += 1
            self.done += 1
            self._news.set()

    async def _settle(self, row: Row) -> str:
        """Do what is left of a row, and give its status: `running` if it was stopped on the way."""
        info = await asyncio.to_thread(self._info, row.number)
        # A run that has begun may finish, as it would have done without the interruption.
        if info and info.status == "running":
            is_due = True
        elif info and info.status == "paused":
            pending = (await asyncio.to_thread(self.store.load, info.id)).pending
            is_due = any(each.due is not None and each.due <= time.time() for each in pending)
        else:
            is_due = (not info or await self._may_retry(info)) and not self._is_spent()
        if not is_due:
            if info:
                await self._ended_before(row, info)
            return info.status if info else "skipped"
        if not (result := await self._carry(row, info)) or result.status == "running":
            return "running"
        await self._ended(row, result)
        return result.status

    async def _may_retry(self, info: RunInfo) -> bool:
        """Not a row that was set aside for ending the process, or the batch could never end."""
        if not self.retry or info.status not in ("failed", "stopped"):
            return False
        events = await asyncio.to_thread(self.store.events, info.id)
        starts = Counter(e.call for e in events if isinstance(e, CallStarted) and not e.scope)
        calls = Run.of(events).open_calls if events else []
        return all(starts[call.number] < MOST_ATTEMPTS for call in calls)

    async def _carry(self, row: Row, info: RunInfo | None) -> Result[Any] | None:
        if self.stop_requested:
            return None
        origin = {"question": row.digest, "version": self.version}
        result = await self.backend.ask(row, self._run_id(row.number), origin, info is not None)
        self.usage += _since(info.usage, result.usage) if info else result.usage
        return result

    async def _ended(self, row: Row, result: Result[Any]) -> None:
        """Is told of a row's run as it ends. An evaluation scores it here."""

    async def _ended_before(self, row: Row, info: RunInfo) -> None:
        """Is told of a run that needed no more work."""

    def _is_spent(self) -> bool:
        if self.max_cost is not None:
            if self.usage.cost is None:
                raise UsageError(
                    "The model's price is not known. Use --token-budget, not --budget."
                )
            if self.usage.cost >= self.max_cost:
                return True
        return self.max_tokens is not None and self.usage.total_tokens >= self.max_tokens

    async def _write(self, results: ResultsFile) -> None:
        for row in self.questions:
            while row.number > self._taken or row.number in self._in_hand:
                if self.stop_requested:
                    return
                self._news.clear()
                await self._news.wait()
            results.add(row.cells, await asyncio.to_thread(self._outcome, row))
        results.end()

    def _outcome(self, row: Row) -> dict[str, Any]:
        """A row's `FIELDS`."""
        if row.problem:
            return {"row": row.number, "status": "failed", "error": row.problem}
        try:
            result = Result.of(self.store.load(self._run_id(row.number)))
        except RunNotFound:
            return {"row": row.number, "status": "skipped", "error": "The budget was spent."}
        finished = result.status == "finished"
        return {
            "row": row.number,
            "status": result.status,
            "output": to_jsonable(result.output) if finished else None,
            "error": None if finished else result.text,
            **spent(result.usage),
            "run_id": result.run_id,
        }

    def _info(self, number: int, batch_id: str = "") -> RunInfo | None:
        try:
            return self.store.run(self._run_id(number, batch_id))
        except RunNotFound:
            return None

    def _run_id(self, number: int, batch_id: str = "") -> str:
        return f"{batch_id or self.id}-{number}"


def spent(usage: Usage) -> dict[str, Any]:
    return {"tokens": usage.total_tokens, "cost": usage.cost and round(usage.cost, 10)}


def _since(before: Usage, after: Usage) -> Usage:
    cost = None if after.cost is None else after.cost - (before.cost or 0)
    return Usage(
        after.input_tokens - before.input_tokens,
        after.output_tokens - before.output_tokens,
        cost=cost,
    )
