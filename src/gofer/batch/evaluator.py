"""An evaluation: a batch of cases, whose runs are scored as they end."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, TypedDict, Unpack

from gofer.batch.backends import InProcess
from gofer.batch.cases import Case, Cases
from gofer.batch.questions import Row, digest
from gofer.batch.results import ResultsFile
from gofer.batch.runner import Batch, Earlier, spent
from gofer.batch.scoring import Scorer, Scoring
from gofer.core.errors import RunNotFound, UsageError
from gofer.core.usage import NO_USAGE
from gofer.drivers.blocking import run_sync
from gofer.drivers.jobs import call
from gofer.evaluation import Evaluation, EvaluationInfo, Score
from gofer.models.model import Model
from gofer.runtime.base import BaseAgent, StoreLike
from gofer.runtime.result import Result
from gofer.store.in_memory import MemoryStore
from gofer.store.open import open_store
from gofer.store.store import RunInfo

AgentSource = BaseAgent | Callable[[dict[str, Any]], BaseAgent]
CaseSource = str | PathLike[str] | Iterable[Mapping[str, Any] | str]


@dataclass(kw_only=True)
class Evaluator(Batch):
    FIELDS: ClassVar = (
        "row", "attempt", "passed", "failures", "output", "tokens", "cost", "seconds", "run_id",
    )  # fmt: skip

    questions: Cases
    scoring: Scoring
    name: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.scores: dict[int, Score] = {}
        self.unchecked = 0
        """How many cases pass merely by finishing."""
        self.unread: list[str] = []
        """The columns that no check reads."""
        self._began = time.time()

    @cached_property
    def version(self) -> str:
        return digest([self.backend.version, self.scoring.version])

    @property
    def evaluation(self) -> Evaluation:
        name = self.name or self.questions.name
        about = EvaluationInfo(self.id, name, self.backend.agent, self._began, self.total)
        return Evaluation.of(about, list(self.scores.values()))

    async def run(self) -> None:
        await asyncio.to_thread(self.store.save_evaluation, self.evaluation.info)
        try:
            await super().run()
        finally:
            self.store.save_evaluation(self.evaluation.info)

    def _survey(self) -> list[str]:
        for case in self.questions:
            if case.rubric and not self.scoring.judge:
                raise UsageError(
                    f"{case.place} has a rubric. Name a model to judge it, as --judge."
                )
            if case.attempt == 1 and not (case.has_checks or self.scoring.checks_every_case):
                self.unchecked += 1
        if not self.scoring.scorers:
            self.unread = self.questions.unread_columns(needs_checks=not self.scoring.judge)
        return super()._survey()

    def _resumes(self, earlier: Earlier, results: ResultsFile) -> bool:
        """Only an unfinished evaluation of the same cases and agent goes on. Others are new."""
        try:
            stored = self.store.evaluation(earlier.id)
        except RunNotFound:
            return False
        same_cases = stored.planned == self.total and not earlier.changed_row
        same_agent = self.keep or earlier.versions <= {self.version}
        if not (same_cases and same_agent and (self.retry or not stored.is_complete)):
            return False
        self._began, self.scores = stored.at, {score.number: score for score in stored.scores}
        self.usage += sum((score.judge_usage for score in stored.scores), NO_USAGE)
        return True

    async def _ended(self, row: Row, result: Result[Any]) -> None:
        assert isinstance(row, Case)
        score = await self.scoring.score(row, result)
        await asyncio.to_thread(self.store.save_score, self.id, score)
        self.scores[row.number] = score
        self.usage += score.judge_usage

    async def _ended_before(self, row: Row, info: RunInfo) -> None:
        """Score it, unless that has been done since it last moved."""
        if not (score := self.scores.get(row.number)) or score.seconds != info.seconds:
            run = await asyncio.to_thread(self.store.load, info.id)
            await self._ended(row, self.backend.result(row, run))

    def _outcome(self, row: Row) -> dict[str, Any]:
        assert isinstance(row, Case)
        place = {"row": (row.number - 1) // self.questions.repeat + 1, "attempt": row.attempt}
        if not (score := self.scores.get(row.number)):
            return place | {"failures": "The budget was spent."}
        return place | {
            "passed": score.passed,
            "failures": " ".join(score.failures),
            "output": score.output,
            **spent(score.usage),
            "seconds": round(score.seconds, 3),
            "run_id": score.run_id,
        }


class Options(TypedDict, total=False):
    repeat: int
    scorers: Iterable[Scorer]
    judge: Model | str | None
    name: str | None
    store: StoreLike | None
    output: str | PathLike[str] | None
    concurrency: int
    budget: float | None
    token_budget: int | None
    retry: bool


def evaluate(agent: AgentSource, cases: CaseSource, **options: Unpack[Options]) -> Evaluation:
    """Run and score each case, and keep the evaluation in `store`, or else the agent's.

    `agent` may be a function that makes one for a case. `cases` is a file, or the cases themselves.
    With `output` and a store on disk, the same call goes on after an interruption.
    """
    evaluation: Evaluation = run_sync(call(partial(aevaluate, agent, cases, **options)))
    return evaluation


async def aevaluate(
    agent: AgentSource, cases: CaseSource, **options: Unpack[Options]
) -> Evaluation:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"evaluate has no option {min(unknown)!r}.")
    if (given := options.get("store")) is not None:
        store = open_store(given)
    else:
        store = agent.store if isinstance(agent, BaseAgent) else MemoryStore()
    source = Path(cases) if isinstance(cases, str | PathLike) else list(cases)
    output = options.get("output")
    evaluator = Evaluator(
        questions=Cases(source, repeat=options.get("repeat", 1)),
        backend=InProcess(agent, store),
        results=ResultsFile(Path(output)) if output else None,
        scoring=Scoring(list(options.get("scorers", ())), options.get("judge")),
        name=options.get("name"),
        concurrency=options.get("concurrency", 8),
        max_cost=options.get("budget"),
        max_tokens=options.get("token_budget"),
        retry=options.get("retry", False),
    )
    with evaluator.opened():
        await evaluator.run()
    return evaluator.evaluation
