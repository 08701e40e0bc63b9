"""`gofer batch`, and the parts of it that `gofer eval` shares."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gofer.batch.backends import Backend, InProcess, version_of
from gofer.batch.questions import COLUMNS, JSON_SUFFIXES, Questions, Row
from gofer.batch.results import ResultsFile
from gofer.batch.runner import Batch
from gofer.cli import temporal
from gofer.cli.options import add_agent_options, agent_from
from gofer.cli.output import say
from gofer.cli.saved_options import origin_of
from gofer.cli.status import Action, Status
from gofer.cli.worker import add_concurrency_option, on_signal
from gofer.core.run import Run
from gofer.drivers.asynchronous import run_async
from gofer.runtime.config import require_prices
from gofer.runtime.inputs import new_run
from gofer.runtime.result import Result

LOG_SECONDS = 10

# From the worst to the best: the exit status that such a row gives, and what to do about it.
ENDINGS = {
    "failed": (Status.FAILED, "To try the failed rows again, add --retry."),
    "paused": (
        Status.PAUSED,
        "Decide on the paused rows with `gofer runs`, or let their waits end. Then run this again.",
    ),
    "stopped": (Status.STOPPED, "To resume the stopped rows, add --retry and a higher limit."),
    "skipped": (Status.STOPPED, "The budget is spent. To continue, run this with a higher one."),
}


def batch(parser: ArgumentParser) -> Action:
    """Answer a file of questions, and write one result for each row, in order. Run it again after
    an interruption, and it does only what is left."""
    add_options(parser, "QUESTIONS", "results")
    parser.epilog = "Exit status: 0 all finished, 1 failed, 2 misuse, 3 stopped, 4 paused."
    return _answer_all


def add_options(parser: ArgumentParser, rows: str, infix: str) -> None:
    add = parser.add_argument
    add("questions", type=Path, metavar=rows, help="a CSV file, workbook or JSON Lines")
    add("-o", "--output", type=Path, metavar="FILE", help=f"(default: NAME.{infix}.csv or .jsonl)")
    add("--column", metavar="NAME", help=f"of the questions (default: {', '.join(COLUMNS)})")
    add("--encoding", metavar="NAME", help="of the questions, such as gbk (default: detected)")
    add("--sheet", metavar="NAME", help="of a workbook that has questions in several")
    add_concurrency_option(parser, 8)
    add("--budget", type=float, metavar="DOLLARS", help="begin no row once the batch has cost this")
    add("--token-budget", type=int, metavar="N", help="likewise, in tokens")
    add("--retry", action="store_true", help="resume the rows that failed or stopped before")
    again = parser.add_mutually_exclusive_group().add_argument
    again("--fresh", action="store_true", help="ask every row again")
    again("--keep", action="store_true", help="continue, though the agent has changed")
    add_agent_options(parser, positional=True)
    temporal.add_temporal_options(parser)
    parser.set_defaults(infix=infix)


def settings_from(args: Namespace, questions: Questions) -> dict[str, Any]:
    """The arguments of a `Batch`."""
    next(iter(questions), None)  # a wrong file should not wait for a model to load
    kind = "jsonl" if args.questions.suffix.lower() in JSON_SUFFIXES else "csv"
    return {
        "questions": questions,
        "results": ResultsFile(args.output or args.questions.with_suffix(f".{args.infix}.{kind}")),
        "backend": _OnWorkers(args) if temporal.uses_workers(args) else _in_process(args),
        "concurrency": args.concurrency,
        "max_cost": args.budget,
        "max_tokens": args.token_budget,
        "retry": args.retry,
        "keep": args.keep,
        "fresh": args.fresh,
    }


def run_batch(job: Batch) -> bool:
    """Run a batch, showing its progress, and say whether it came to its end."""
    with job.opened():
        if count := job.earlier.by_another_agent:
            say(f"Keeping {count:,} answers that the agent gave before it changed.")
        elif job.earlier.versions:
            say(f"Continuing with the rows of {job.id}. To ask them all again, add --fresh.")
        try:
            asyncio.run(_run(job))
        finally:
            if job.results and job.results.copy:
                say(f"What {job.results.path} held before is kept in {job.results.copy}.")
    if not job.is_done:
        say(f"Interrupted at {_progress(job)}. To continue, run the same command again.")
    return job.is_done


def _answer_all(args: Namespace) -> int:
    questions = Questions(args.questions, args.column, args.encoding, args.sheet)
    if not run_batch(job := Batch(**settings_from(args, questions))):
        return Status.INTERRUPTED
    say(summary(job))
    endings = [ending for status, ending in ENDINGS.items() if job.statuses[status]]
    for _, advice in endings:
        say(advice)
    return endings[0][0] if endings else Status.FINISHED


def summary(job: Batch) -> str:
    assert job.results
    counts = ", ".join(f"{count:,} {status}" for status, count in job.statuses.most_common())
    return f"Wrote {job.results.path}: {counts}. {_spent(job)}."


def _in_process(args: Namespace) -> Backend:
    agent = agent_from(args)
    if args.budget is not None:
        require_prices(agent.config.models())
    return InProcess(agent, agent.store, origin_of(args))


class _OnWorkers:
    is_local = False
    check: Callable[[str], object] | None = None

    def __init__(self, args: Namespace) -> None:
        workers = temporal.submitter(args)
        self.runs, self.store = workers.runs, workers.store
        self.agent = f"the workers of {workers.task_queue}"
        self.version = version_of(None)  # which covers the file of any --agent

    async def ask(self, row: Row, run_id: str, origin: dict[str, Any], exists: bool) -> Result[Any]:
        if exists:
            await run_async(self.runs.resume(run_id))
        else:
            await run_async(
                self.runs.submit(new_run(**row.arguments, run_id=run_id, origin=origin))
            )
        return self.result(row, await run_async(self.runs.until_idle(run_id)))

    def result(self, row: Row, run: Run) -> Result[Any]:
        return Result.of(run)

    def stop(self, batch: asyncio.Task[None]) -> None:
        batch.cancel()  # the workers continue with what they have


async def _run(job: Batch) -> None:
    def stop() -> None:
        job.stop_requested = True
        job.backend.stop(running)

    running = asyncio.create_task(job.run())
    on_signal(stop)
    await (_show_bar if sys.stderr.isatty() else _log)(job, running)
    if not running.cancelled():
        running.result()


async def _show_bar(job: Batch, running: asyncio.Task[None]) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    columns = (BarColumn(), "{task.description}", TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        bar = progress.add_task("", total=job.total)
        while not running.done():
            progress.update(bar, completed=job.done, description=_progress(job))
            await asyncio.wait([running], timeout=0.1)


async def _log(job: Batch, running: asyncio.Task[None]) -> None:
    while (await asyncio.wait([running], timeout=LOG_SECONDS))[1]:
        say(_progress(job))


def _progress(job: Batch) -> str:
    return f"{job.done:,} of {job.total:,} rows, {_spent(job)}"


def _spent(job: Batch) -> str:
    cost = "cost unknown" if job.usage.cost is None else f"${job.usage.cost:.4f}"
    return f"{job.usage.total_tokens:,} tokens, {cost}"
