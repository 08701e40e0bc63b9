"""Running an agent at the terminal, and saying how it ended and how to continue."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from gofer.cli.approvals import Approvals, Ask
from gofer.cli.options import store_flag
from gofer.cli.output import quoted, say, show, show_json, until
from gofer.cli.progress import Brief, Verbose
from gofer.cli.status import Status
from gofer.core.calls import Pending
from gofer.core.errors import GoferError, RunBusy, RunNotFound, UsageError
from gofer.core.events import Started
from gofer.core.run import Run
from gofer.core.text import as_text
from gofer.drivers.blocking import run_sync
from gofer.runtime import terminal
from gofer.runtime.base import BaseAgent, open_session
from gofer.runtime.decisions import must_be_named
from gofer.runtime.log_writer import Listener
from gofer.runtime.result import WAITING, Result
from gofer.store.store import Store


def progress_for(args: Namespace, agent: BaseAgent | None = None) -> Listener:
    verbose = args.verbose or (agent and agent.verbose)
    return (Verbose if verbose else Brief)(file=sys.stderr)


def run_here(
    agent: BaseAgent,
    run: Started | str,
    listener: Listener,
    ask: Ask = terminal.ask,
    **options: Any,
) -> Run:
    """Start a run in this process, or resume the one with this id."""
    session = open_session(agent, run, listeners=[listener], **options)
    if terminal.terminal_approver():
        session.writer.listeners = [*session.writer.listeners, Approvals(session, ask)]
    return run_sync(session.flow()).run


@dataclass(frozen=True)
class Report:
    """Tells the user about one run."""

    args: Namespace
    store: Store
    run_id: str
    agent: str | None = None
    """An `--agent` that the run does not name, and that later commands must therefore repeat."""

    def command(self, verb: str, of_agent: bool = True) -> str:
        flags = store_flag(self.args, self.store)
        if self.agent and of_agent:
            flags += f" --agent {quoted(self.agent)}"
        return f"gofer runs {verb} {quoted(self.run_id)}{flags}"

    @contextmanager
    def resumable(self) -> Iterator[None]:
        """Add the command that resumes the run to any error that interrupts it."""
        try:
            yield
        except (GoferError, KeyboardInterrupt) as error:
            vars(error)["run_id"] = self.run_id
            if not isinstance(error, UsageError | RunBusy | RunNotFound):
                error.add_note(f"To resume: {self.command('resume')}")
            raise

    def report(self, run: Run) -> Status:
        if run.status == "failed":  # on a worker, so there was no error to raise here
            with self.resumable():
                raise GoferError(run.error)
        if self.args.json:
            show_json(Result.of(run).to_dict())
        elif run.finished:
            show(as_text(run.finished.output))
        for line in self.advice(run):
            say(line)
        say(f"Run {self.run_id}: {totals(run)}")
        return {"finished": Status.FINISHED, "paused": Status.PAUSED}.get(
            run.status, Status.STOPPED
        )

    def advice(self, run: Run) -> Iterator[str]:
        if run.reason:
            yield Result.of(run).text
            if run.reason.startswith("max_"):
                flag = "--" + run.reason.replace("_", "-")
                yield f"To continue, give a higher limit: {self.command('resume')} {flag} N"
        if files := Result.of(run).files:
            names = ", ".join(file.name or file.media_type for file in files)
            yield f"Delivered: {names}. To save here: {self.command('files', of_agent=False)}"
        if run.pending:
            yield "Paused." if all(p.is_wait for p in run.pending) else "Paused for your decision."
            yield from map(describe_pending, run.pending)
        yield from self.advice_on_waits(run)
        if not all(pending.is_wait for pending in run.pending):
            named = next((f" --call {p.id}" for p in run.pending if must_be_named(run, p)), "")
            yield f"To run it:  {self.command('approve')}{named}"
            yield f"To skip it: {self.command('deny')} --reason TEXT"
            if any(pending.kind == "uncertain" for pending in run.pending):
                yield f"To give its result: {self.command('use')} --result TEXT"

    def advice_on_waits(self, run: Run) -> Iterator[str]:
        questions = [pending.id for pending in run.pending if pending.kind == "question"]
        others = [pending for pending in run.pending if not pending.is_for_a_person]
        if questions:
            named = f" --call {questions[0]}" if questions[1:] else ""
            yield f"To answer:  {self.command('answer')}{named} TEXT"
        if others:
            yield f"A server or a worker wakes it. Without one: {self.command('resume')}"
            named = f"--call {others[0].id}"
            yield f"To end the wait: {self.command('use')} {named} --result TEXT"
            yield f"To give it up:   {self.command('deny')} {named}"


def describe_pending(pending: Pending) -> str:
    about = pending.question or f"{pending.tool} {as_text(pending.args)}"
    schema = "" if pending.schema is None else f" (schema: {as_text(pending.schema)})"
    return f"Call {pending.id} {WAITING[pending.kind]}{until(pending.due)}: {about}{schema}"


def totals(run: Run) -> str:
    return f"{run.usage}, {run.seconds:.1f} s"
