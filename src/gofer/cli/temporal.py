"""`--temporal`, on the commands that can hand their runs to the workers."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from itertools import islice
from threading import Timer
from typing import TYPE_CHECKING, Any

from gofer.cli.options import AgentOptions, store_from
from gofer.cli.output import say
from gofer.cli.report import Report, progress_for
from gofer.core.errors import UsageError
from gofer.core.events import Resumed
from gofer.core.run import Limits, Run
from gofer.drivers.blocking import run_sync
from gofer.runtime.base import BaseAgent
from gofer.runtime.hooks import Hooks
from gofer.runtime.inputs import new_run
from gofer.store.store import Store

if TYPE_CHECKING:
    from gofer.runners.workers import Workers

WAIT_SECONDS = 5


def add_temporal_options(parser: ArgumentParser, required: bool = False) -> None:
    about = "TLS and the API key come from Temporal's own variables, such as TEMPORAL_API_KEY."
    add = parser.add_argument_group("workers", about).add_argument
    add("--temporal", required=required, metavar="HOST:PORT", help="the workers' Temporal server")
    add("--task-queue", metavar="NAME", help="one for each agent (default: gofer)")
    add("--namespace", metavar="NAME", help="(default: TEMPORAL_NAMESPACE, else default)")


def uses_workers(args: Namespace, origin: dict[str, Any] | None = None) -> bool:
    if args.temporal is not None or "temporal" in (origin or {}):
        return True
    if args.task_queue or args.namespace:
        raise UsageError("--task-queue and --namespace need --temporal HOST:PORT.")
    return False


def connect(args: Namespace, agent: BaseAgent | None = None) -> Workers:
    """Reach the workers that the options name, and put the agent on their store."""
    store = store_from(args, agent, create=True) if args.store is None else args.store
    workers = workers_of(args, store, {})
    if agent:
        agent.store = workers.store
        workers.runs.config, workers.runs.hooks = agent.config, Hooks(agent.config.hooks)
    return workers


def workers_of(args: Namespace, store: Store | str, origin: dict[str, Any]) -> Workers:
    """Reach the workers that a run was handed to, unless the options say otherwise."""
    from gofer.runners.workers import TASK_QUEUE, Workers

    kept = origin.get("temporal", {})
    return Workers(
        args.temporal or kept.get("address", ""),
        store,
        task_queue=args.task_queue or TASK_QUEUE,
        namespace=args.namespace or kept.get("namespace"),
    )


def limits_of(args: Namespace) -> dict[str, float]:
    """Return the limits, which are all of an agent's options that reach the workers."""
    options = AgentOptions.of(args)
    for name in ("model", "tools", "instructions", "fallback"):
        if getattr(options, name):
            say(f"The workers use their own agent, so --{name} has no effect here.")
    Limits(**options.limits)
    return options.limits


def submitter(args: Namespace) -> Workers:
    """Reach the workers, to hand them runs. Any `--agent` is one that they must have."""
    limits, named = limits_of(args), AgentOptions.of(args).agent
    workers = connect(args, AgentOptions(named).build() if named else None)
    workers.runs.limits = limits
    return workers


def served(args: Namespace) -> tuple[BaseAgent, Workers]:
    """`gofer serve --temporal`: the agent that the workers have too, and the way to them."""
    if args.max_runs is not None:
        raise UsageError(
            "With --temporal, runs queue. Limit them with `gofer worker --concurrency`."
        )
    options = AgentOptions.of(args)
    agent = options.build()
    workers = connect(args, agent)
    workers.runs.limits = options.limits
    return agent, workers


def ask(args: Namespace, run_id: str, question: str, **options: Any) -> int:
    """`gofer run --temporal`."""
    workers, seen = submitter(args), 0
    if not run_sync(workers.runs.submit(new_run(question, run_id=run_id, **options))):
        seen = len(workers.store.events(run_id))
        workers.resume(run_id)
    return watch(workers, Report(args, workers.store, run_id), seen)


def watch(workers: Workers, outcome: Report, seen: int) -> int:
    """Show a run's events, but for the first `seen`, and then how it turned out."""
    quiet = f"No news of run {outcome.run_id} yet. It needs a free worker on its task queue."
    hint = Timer(WAIT_SECONDS, say, [quiet])
    hint.start()
    listener, events = progress_for(outcome.args), workers.follow(outcome.run_id)
    try:
        run = Run.of(list(islice(events, 1)) or [workers.store.load(outcome.run_id).started])
        for position, event in enumerate(events, 1):
            run.apply(event)
            if position >= seen and not isinstance(event, Resumed):
                hint.cancel()
                listener(event, run)
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["run_id"] = outcome.run_id
        interrupt.add_note(f"The run continues. To watch it again: {outcome.command('resume')}")
        interrupt.add_note(f"To end it: {outcome.command('cancel')}")
        raise
    finally:
        hint.cancel()
    return outcome.report(workers.store.load(outcome.run_id))
