"""The parts of `gofer runs` that resume a run: resume, approve, deny and use."""

from argparse import Namespace
from collections.abc import Callable

from gofer.cli import temporal
from gofer.cli.loading import load_agent
from gofer.cli.options import AgentOptions, store_from
from gofer.cli.output import say, show_json
from gofer.cli.report import Report, progress_for, run_here
from gofer.cli.saved_options import rebuild
from gofer.cli.status import Status
from gofer.core.calls import Decision, Pending
from gofer.core.errors import UsageError
from gofer.core.run import Run
from gofer.runtime import control
from gofer.runtime.result import Result


def resume(args: Namespace) -> int:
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


def _resume_with(args: Namespace, decide: Callable[[Run], list[Decision]]) -> int:
    given = AgentOptions.of(args)
    store = store_from(args, load_agent(given.agent) if given.agent else None)
    run = Run.of(events := store.events(args.id))
    decisions = decide(run)
    outcome = Report(args, store, args.id, given.agent)
    if run.is_final:
        return outcome.report(run)
    if temporal.uses_workers(args, run.started.origin):
        workers = temporal.workers_of(args, store, run.started.origin)
        workers.resume_with(args.id, decisions, temporal.limits_of(args))
        return temporal.watch(workers, outcome, len(events))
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
    run = control.decide(store, args.id, decisions)
    if args.json:
        show_json(Result.of(run).to_dict())
    say(f"Your decision is stored. {advice}")
    return Status.FINISHED


def _chosen(args: Namespace, run: Run, only_one: bool, approving: bool = False) -> list[Pending]:
    """The pending calls that a decision is meant for: that of `--call`, or else all."""
    if not run.pending:
        way_out = "" if run.is_final else " Use `gofer runs resume` to continue."
        raise UsageError(f"Run {args.id} is {run.status}, and waits for no decision.{way_out}")
    chosen = control.choose_pending(run, args.call, approving)
    if only_one and len(chosen) > 1:
        calls = ", ".join(f"{pending.id} ({pending.tool})" for pending in run.pending)
        raise UsageError(f"With --call, name one of the calls that wait: {calls}.")
    return chosen
