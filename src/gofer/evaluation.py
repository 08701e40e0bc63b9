"""An evaluation's scores, what they add up to, and how two evaluations differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import groupby
from math import comb, sqrt
from typing import Any

from gofer.core.text import shorten
from gofer.core.usage import NO_USAGE, Usage

_Z = 1.96  # for an interval of 95%
_SHOWN = 20


@dataclass(frozen=True)
class Score:
    """How one attempt at a case turned out. It outlives its run, if that is pruned."""

    number: int
    """Its place in the evaluation, from 1. A case's attempts are next to each other."""
    case: str
    """What two evaluations are matched by: a digest of the question and its checks."""
    question: str
    run_id: str
    output: str
    failures: list[str]
    """Why it did not pass, in a sentence each."""
    usage: Usage
    seconds: float
    judge_usage: Usage = NO_USAGE
    user: str | None = None

    @property
    def passed(self) -> bool:
        return not self.failures

    def blanked(self) -> Score:
        """What stays of it once its user is deleted: its figures, and whether it passed."""
        gone = "[Deleted with its user.]"
        failures = [] if self.passed else [gone]
        return replace(self, question=gone, output=gone, failures=failures, user=None)

    def to_dict(self) -> dict[str, Any]:
        usages = {"usage": self.usage.to_dict(), "judge_usage": self.judge_usage.to_dict()}
        return vars(self) | usages | {"passed": self.passed}


@dataclass(frozen=True)
class CaseResult:
    attempts: list[Score]

    @property
    def question(self) -> str:
        return self.attempts[0].question

    @property
    def passes(self) -> int:
        return sum(score.passed for score in self.attempts)

    @property
    def rate(self) -> float:
        return self.passes / len(self.attempts)

    @property
    def is_flaky(self) -> bool:
        return 0 < self.rate < 1

    @property
    def telling(self) -> Score:
        """The attempt to look at: the first that failed, if any did."""
        return min(self.attempts, key=lambda score: score.passed)


@dataclass(frozen=True)
class EvaluationInfo:
    """An evaluation at a glance. Its figures are of the attempts that have been scored."""

    id: str
    name: str
    """Of its cases: their file, unless it was given a name."""
    agent: str
    at: float
    planned: int
    """Its cases times its repeats."""
    scored: int = 0
    passed: int = 0
    cases: int = 0
    usage: Usage = NO_USAGE
    seconds: float = 0

    @property
    def is_complete(self) -> bool:
        return self.scored == self.planned

    @property
    def pass_rate(self) -> float:
        return self.passed / self.scored if self.scored else 0

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, of 95%. Repeats do not narrow it, for attempts at one case are alike."""
        if not self.cases:
            return 0, 1
        rate, weight = self.pass_rate, _Z**2 / self.cases
        spread = sqrt(weight * rate * (1 - rate) + weight**2 / 4)
        low, high = ((rate + weight / 2 + side * spread) / (1 + weight) for side in (-1, 1))
        return max(low, 0), min(high, 1)

    @property
    def per_pass(self) -> tuple[float, float | None, float] | None:
        """All the tokens, dollars and seconds spent, failures included, over the passes."""
        if not self.passed:
            return None
        cost = self.usage.cost and self.usage.cost / self.passed
        return self.usage.total_tokens / self.passed, cost, self.seconds / self.passed

    def to_dict(self) -> dict[str, Any]:
        figures = {"pass_rate": self.pass_rate, "interval": self.interval}
        return vars(self) | figures | {"usage": self.usage.to_dict()}

    def __str__(self) -> str:
        low, high = self.interval
        what = "cases" if self.scored == self.cases else f"attempts at {self.cases:,} cases"
        text = (
            f"{self.passed:,} of {self.scored:,} {what} passed: {self.pass_rate:.1%} "
            f"(95% interval {low:.0%} to {high:.0%})."
        )
        if not self.is_complete:
            text += f" Not yet run: {self.planned - self.scored:,}."
        if self.per_pass:
            tokens, cost, seconds = self.per_pass
            dollars = "cost unknown" if cost is None else f"${cost:.4f}"
            text += f"\nFor each pass: {tokens:,.0f} tokens, {dollars}, {seconds:.1f} s."
        return text


@dataclass(frozen=True)
class Evaluation(EvaluationInfo):
    scores: Sequence[Score] = field(default=(), repr=False)

    @staticmethod
    def of(about: EvaluationInfo, scores: Sequence[Score]) -> Evaluation:
        """Add up the scores of the evaluation that `about` names."""
        return Evaluation(
            about.id, about.name, about.agent, about.at, about.planned,
            scored=len(scores),
            passed=sum(score.passed for score in scores),
            cases=len({score.case for score in scores}),
            usage=sum((score.usage for score in scores), NO_USAGE),
            seconds=sum(score.seconds for score in scores),
            scores=sorted(scores, key=lambda score: score.number),
        )  # fmt: skip

    @property
    def info(self) -> EvaluationInfo:
        return EvaluationInfo(*(getattr(self, each.name) for each in fields(EvaluationInfo)))

    @property
    def results(self) -> dict[str, CaseResult]:
        """By `Score.case`, in the order of the cases."""
        return {case: CaseResult([*own]) for case, own in groupby(self.scores, lambda s: s.case)}

    def require(self, min_score: float = 1) -> None:
        """Fail a test, with the report, unless this share of all the planned attempts passed."""
        __tracebackhide__ = True  # pytest then points at the caller
        if not self.reaches(min_score):
            raise AssertionError(f"The pass rate must be {min_score:.1%}.\n{self}")

    def reaches(self, min_score: float) -> bool:
        return self.passed / self.planned >= min_score

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"scores": [score.to_dict() for score in self.scores]}

    def __str__(self) -> str:
        results = self.results.values()
        failed = [_entry(result) for result in results if not result.passes]
        flaky = [_entry(result) for result in results if result.is_flaky]
        return _section("Failed", failed) + _section("Flaky", flaky) + super().__str__()


@dataclass(frozen=True)
class Change:
    before: CaseResult
    after: CaseResult


@dataclass(frozen=True)
class Comparison:
    """Of the cases that both have, with the same question and checks."""

    before: Evaluation
    after: Evaluation
    fixed: list[Change]
    """These pass more often than they did."""
    broke: list[Change]
    unchanged: list[Change]

    @property
    def p_value(self) -> float:
        """The chance of so uneven a split if fixes and breaks were as likely: a sign test."""
        changed, fewer = len(self.fixed) + len(self.broke), min(len(self.fixed), len(self.broke))
        return min(1, 2 * sum(comb(changed, n) for n in range(fewer + 1)) / (1 << changed))

    @property
    def verdict(self) -> str:
        """`better`, `worse`, or `noise` if chance could explain the difference."""
        if self.p_value >= 0.05:
            return "noise"
        return "better" if len(self.fixed) > len(self.broke) else "worse"

    @property
    def shared(self) -> int:
        return len(self.fixed) + len(self.broke) + len(self.unchanged)

    @property
    def unmatched(self) -> int:
        """How many cases only one of the two has."""
        return self.before.cases + self.after.cases - 2 * self.shared

    def to_dict(self) -> dict[str, Any]:
        def entries(changes: list[Change]) -> list[dict[str, Any]]:
            return [{k: v.telling.to_dict() for k, v in vars(each).items()} for each in changes]

        return {
            "before": self.before.id,
            "after": self.after.id,
            "fixed": entries(self.fixed),
            "broke": entries(self.broke),
            "unchanged": len(self.unchanged),
            "unmatched": self.unmatched,
            "p_value": self.p_value,
            "verdict": self.verdict,
        }

    def __str__(self) -> str:
        def entries(changes: list[Change]) -> list[str]:
            return [_entry(change.after, change.before) for change in changes]

        text = _section("Broke", entries(self.broke)) + _section("Fixed", entries(self.fixed))
        text += (
            f"From {self.before.id} to {self.after.id}: {len(self.fixed):,} fixed, "
            f"{len(self.broke):,} broke, {len(self.unchanged):,} unchanged."
        )
        if self.unmatched:
            text += f" {self.unmatched:,} are in only one of the two, or have other checks."
        if not (self.fixed or self.broke):
            return text
        finding = "That could be noise" if self.verdict == "noise" else f"It got {self.verdict}"
        return f"{text}\n{finding} (p = {self.p_value:.2g})."


def compare(before: Evaluation, after: Evaluation) -> Comparison:
    """Say, case by case, what the later evaluation fixed and what it broke."""
    old = before.results
    changes = [Change(old[case], new) for case, new in after.results.items() if case in old]
    return Comparison(
        before,
        after,
        fixed=[each for each in changes if each.after.rate > each.before.rate],
        broke=[each for each in changes if each.after.rate < each.before.rate],
        unchanged=[each for each in changes if each.after.rate == each.before.rate],
    )


def _entry(result: CaseResult, before: CaseResult | None = None) -> str:
    def run(of: CaseResult) -> str:
        share = f" ({of.passes} of {len(of.attempts)} passed)" if len(of.attempts) > 1 else ""
        return of.telling.run_id + share

    runs = f"Run {run(result)}" + (f", and before it {run(before)}" if before else "")
    lines = [result.question, *result.telling.failures, runs]
    return "  " + "\n    ".join(shorten(" ".join(line.split()), 200) for line in lines) + "\n"


def _section(title: str, entries: list[str]) -> str:
    more = f"  and {len(entries) - _SHOWN:,} more\n" if len(entries) > _SHOWN else ""
    return f"{title}:\n{''.join(entries[:_SHOWN])}{more}\n" if entries else ""
