"""The parts of `gofer runs` that resume a run: resume, approve, deny, use and answer."""

import os
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from gofer.cli import temporal
from gofer.cli.loading import load_agent
from gofer.cli.options import AgentOptions, store_from
from gofer.cli.output import say, show_json
from gofer.cli.report import Report, progress_for, run_here
from gofer.cli.saved_options import origin_of, rebuild
from gofer.cli.status import Status
from gofer.core.calls import Decision, Pending
from gofer.core.errors import GoferError, RunBusy, UsageError
from gofer.core.events import Decided
from gofer.core.run import Run
from gofer.drivers.blocking import run_sync
from gofer.runners.sweep import is_agents_run
from gofer.runtime.client import Runs
from gofer.runtime.decisions import choose_pending, choose_question
from gofer.runtime.result import Result
from gofer.runtime.terminal import typed_answer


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
    given, folder, failed = AgentOptions.of(args), Path.cwd(), False
    named = load_agent(given.agent) if given.agent else None
    store = store_from(args, named)
    if named:
        named.store = store
    for run_id, _ in list(store.due(named.name if named else None)):
        try:
            info, started = store.run(run_id), store.load(run_id).started
            if "temporal" in info.origin:
                run_sync(temporal.workers_of(args, store, info.origin).temporal.wake(info))
            elif named and not is_agents_run(named, origin_of(args), info):
                continue
            elif agent := rebuild(started, given):
                agent.store = store
                run = run_here(agent, run_id, progress_for(args, agent), unattended=True)
                Report(args, store, run_id, given.agent).report(run)
            else:
                say(f"Run {run_id} began in a Python program. Name it with --agent FILE.py:NAME.")
        except RunBusy:
            continue
        except GoferError as error:
            failed = True
            say(f"Run {run_id} failed: {error}")
        finally:
            os.chdir(folder)  # `rebuild` moves to where the run began
    return Status.FAILED if failed else Status.FINISHED


def _resume_with(args: Namespace, decide: Callable[[Run], list[Decision]]) -> int:
    given = AgentOptions.of(args)
    store = store_from(args, load_agent(given.agent) if given.agent else None)
    seen, run = len(store.events(args.id)), store.load(args.id)
    decisions = decide(run)
    outcome = Report(args, store, args.id, given.agent)
    if run.is_final:
        return outcome.report(run)
    if temporal.uses_workers(args, run.started.origin):
        workers = temporal.workers_of(args, store, run.started.origin)
        workers.runs.limits = temporal.limits_of(args)
        workers.resume(args.id, *decisions)
        return temporal.watch(workers, outcome, seen)
    if agent := rebuild(run.started, given):
        agent.store = store
        with outcome.resumable():
            run = run_here(agent, args.id, progress_for(args, agent), decisions=decisions)
        return outcome.report(run)
    advice = (
        f"Run {args.id} began in a Python program, so its agent is not known here. Resume it with "
        f"`{outcome.command('resume')} --agent FILE.py:NAME`, or agent.resume({args.id!r})."
    )
    if not decisions:
        raise UsageError(advice)
    for decision in decisions:
        run_sync(Runs(store).send(args.id, decision))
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
    chosen = choose_pending(run, args.call, approving)
    if only_one and len(chosen) > 1:
        calls = ", ".join(f"{pending.id} ({pending.tool})" for pending in run.pending)
        raise UsageError(f"With --call, name one of the calls that wait: {calls}.")
    return chosen
