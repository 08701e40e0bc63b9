"""The parts of `gofer runs` that resume a run: resume, approve, deny, use and answer."""

import os
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from gofer.cli import temporal
from gofer.cli.loading import load_agent
from gofer.cli.options import AgentOptions, store_from
from gofer.cli.output import failure, say, show_json
from gofer.cli.report import Report, progress_for, run_here
from gofer.cli.saved_options import origin_of, rebuild
from gofer.cli.status import Status
from gofer.core.calls import Decision, Pending
from gofer.core.errors import GoferError, RunBusy, UsageError
from gofer.core.events import Decided
from gofer.core.run import Run
from gofer.drivers.blocking import run_sync
from gofer.runners.sweep import is_agents_run
from gofer.runtime.base import BaseAgent
from gofer.runtime.client import Runs
from gofer.runtime.decisions import choose_pending, choose_question
from gofer.runtime.result import Result
from gofer.runtime.terminal import typed_answer
from gofer.store.store import Store


def resume(args: Namespace) -> int:
    if args.due == (args.id is not None):
        raise UsageError("Give the id of the run to resume, or else --due.")
    if args.due:
        return _resume_due(args)
    return _resume_with(args, lambda run: [])


def approve(args: Namespace) -> int:
    only_one = args.args is not None
    return _resume_with(
        args, lambda run: [p.approve(args.args) for p in _chosen(args, run, only_one, True)]
    )


def deny(args: Namespace) -> int:
    return _resume_with(args, lambda run: [p.deny(args.reason) for p in _chosen(args, run, False)])


def use(args: Namespace) -> int:
    return _resume_with(args, lambda run: [p.use(args.result) for p in _chosen(args, run, True)])


def answer(args: Namespace) -> int:
    return _resume_with(
        args, lambda run: [typed_answer(choose_question(run, args.call), args.text)]
    )


def _resume_due(args: Namespace) -> int:
    """Do once what the sweep of a server does all the time. One run's failure stops no other."""
    given, folder = AgentOptions.of(args), Path.cwd()
    named = load_agent(given.agent) if given.agent else None
    store = store_from(args, named)
    if named:
        named.store = store
    outcomes = []
    if not (due := [run_id for run_id, _ in store.due(named.name if named else None)]):
        say(f"No run is due in {store.name}.")
    for run_id in due:
        try:
            if run := _wake(args, store, run_id, named):
                outcomes.append(Result.of(run).to_dict())
                if not args.json:
                    Report(args, store, run_id, given.agent).report(run)
        except RunBusy:
            continue
        except (GoferError, OSError) as error:
            outcomes.append(failure(str(error), run_id))
            say(f"Run {run_id} failed: {error}")
        finally:
            os.chdir(folder)  # `rebuild` moves to where the run began
    if args.json:
        show_json(outcomes)
    return Status.FAILED if any(each["error"] for each in outcomes) else Status.FINISHED


def _wake(args: Namespace, store: Store, run_id: str, named: BaseAgent | None) -> Run | None:
    """Work on a run that is due, and return it, unless that is for another process to do."""
    info = store.run(run_id)
    if "temporal" in info.origin:
        run_sync(temporal.workers_of(args, store, info.origin).temporal.wake(info))
    elif not (named or "options" in info.origin):
        say(f"Run {run_id} began in a Python program. Name it with --agent FILE.py:NAME.")
    elif not named or is_agents_run(named, origin_of(args), info):
        agent = rebuild(store.load(run_id).started, AgentOptions.of(args))
        assert agent
        agent.store = store
        return run_here(agent, run_id, progress_for(args, agent), unattended=True)
    return None


def _resume_with(args: Namespace, decide: Callable[[Run], list[Decision]]) -> int:
    given = AgentOptions.of(args)
    store = store_from(args, load_agent(given.agent) if given.agent else None)
    seen, run = len(store.events(args.id)), store.load(args.id)
    outcome = Report(args, store, args.id, given.agent)
    try:
        decisions = decide(run)
    except UsageError as error:
        for line in outcome.advice_on_waits(run):
            error.add_note(line)
        raise
    if run.is_final:
        return outcome.report(run)
    if temporal.uses_workers(args, run.started.origin):
        workers = temporal.workers_of(args, store, run.started.origin)
        workers.runs.limits = temporal.limits_of(args)
        workers.resume(args.id, *decisions)
        return temporal.watch(workers, outcome, seen)
    if agent := rebuild(run.started, given):
        agent.store = store
        try:
            with outcome.resumable():
                run = run_here(agent, args.id, progress_for(args, agent), decisions=decisions)
            return outcome.report(run)
        except RunBusy:
            if not decisions or not (run := store.load(args.id)).pending:
                raise
            advice = "Another process has the run, and goes on with it."
    else:
        advice = (
            f"Run {args.id} began in a Python program, so its agent is not known here. Resume it "
            f"with `{outcome.command('resume')} --agent FILE.py:NAME`, "
            f"or agent.resume({args.id!r})."
        )
        if not decisions:
            raise UsageError(advice)
    for decision in decisions:
        run_sync(Runs(store, agent.config if agent else None).send(args.id, decision))
        run.apply(Decided(decision, at=run.updated_at))
    if args.json:
        show_json(Result.of(run).to_dict())
    say(f"Your decision is stored. {advice}")
    return Status.FINISHED


def _chosen(args: Namespace, run: Run, only_one: bool, approving: bool = False) -> list[Pending]:
    """The pending calls that a decision is meant for: that of `--call`, or else all."""
    if not run.pending:
        way_out = "" if run.is_final else " Use `gofer runs resume` to continue."
        raise UsageError(f"Run {args.id} is {run.status}, and waits for no decision.{way_out}")
    if args.call is None and all(pending.is_wait for pending in run.pending):
        raise UsageError(f"Run {args.id} waits, but not for a decision.")
    chosen = choose_pending(run, args.call, approving)
    if only_one and len(chosen) > 1:
        calls = ", ".join(f"{pending.id} ({pending.tool})" for pending in run.pending)
        raise UsageError(f"With --call, name one of the calls that wait: {calls}.")
    return chosen
