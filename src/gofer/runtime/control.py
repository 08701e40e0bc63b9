"""Acting on a stored run without running it, and the checks that come before any resume."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from gofer.core.calls import Decision, Pending, path_of
from gofer.core.errors import ArgumentError, UsageError
from gofer.core.events import Decided, Event, Resumed, Started, Stopped
from gofer.core.run import Run
from gofer.runtime.config import AgentConfig, SubAgent
from gofer.store.store import Store
from gofer.tools.arguments import read_arguments


def enqueue(store: Store, started: Started, announce: Callable[[], object]) -> bool:
    """Store a run that has not begun, unless its id is taken. Any session can then begin it.

    `announce` wakes the workers. It is called once the lease is taken, and before the write.
    """
    journal = store.acquire(started.run_id)
    try:
        if journal.events:
            return False
        announce()
        started = replace(started, at=time.time(), queued=True)
        journal.append([started], Run(started))
        return True
    finally:
        journal.release()


def decide(store: Store, run_id: str, decisions: Sequence[Decision]) -> Run:
    """Store a person's decisions. They take effect when the run is resumed."""

    def decided(run: Run) -> list[Event]:
        check_decisions(run, decisions)
        return [Decided(decision) for decision in decisions]

    return amend(store, run_id, decided)


def cancel(store: Store, run_id: str, *, found_idle: bool = False) -> Run:
    """End a run for good. Raises `RunBusy` while a session has it.

    Pass `found_idle` unless you have just stopped its session. If it is still `running` it has
    crashed, and the time since then is downtime.
    """

    def cancelled(run: Run) -> list[Event]:
        crashed = found_idle and run.status == "running"
        return [] if run.is_final else [*([Resumed()] if crashed else []), Stopped("cancelled")]

    return amend(store, run_id, cancelled)


def amend(store: Store, run_id: str, change: Callable[[Run], list[Event]]) -> Run:
    """Claim a run, and add the events that `change` makes of it."""
    journal = store.acquire(run_id)
    try:
        run = Run.of(journal.events or store.events(run_id))  # the second raises RunNotFound
        if events := [replace(event, at=time.time()) for event in change(run)]:
            for event in events:
                run.apply(event)
            journal.append(events, run)
        return run
    finally:
        journal.release()


def choose_pending(run: Run, call: str | None, approving: bool = False) -> list[Pending]:
    """Pick the pending call with this id or, without one, all of them."""
    chosen = [pending for pending in run.pending if call in (None, pending.id)]
    waiting = ", ".join(f"{pending.id} ({pending.tool})" for pending in run.pending) or "none"
    if not chosen:
        raise UsageError(
            f"No such call waits for a decision. Run {run.started.run_id} is {run.status}, "
            f"and the calls that wait are: {waiting}."
        )
    if approving and call is None and any(must_be_named(run, pending) for pending in chosen):
        raise UsageError(f"A call may already have run. To run it again, name it: {waiting}.")
    return chosen


def must_be_named(run: Run, pending: Pending) -> bool:
    """An "approve all" that arrives twice must not also run an interrupted payment again."""
    return pending.kind == "uncertain" and run.has_decisions


def check_tools(run: Run, config: AgentConfig) -> None:
    """The agent, and each sub-agent still at work, has the tools that it began with."""
    if missing := [name for name in run.started.tools if name not in config.tools]:
        raise UsageError(
            f"Run {run.started.run_id} began with tools that {config.name} lacks: "
            f"{', '.join(missing)}. Resume it with the agent that began it."
        )
    for number, child in run.children.items():
        if not run.calls[number].ended and (agent := _sub_agent(run, config, number)):
            check_tools(child, agent)


def check_decisions(
    run: Run, decisions: Sequence[Decision], config: AgentConfig | None = None
) -> None:
    """Each decision answers a question that is open and, if `config` is given, could run."""
    waiting = {pending.id: pending for pending in run.pending}
    for decision in decisions:
        if not isinstance(decision, Decision):
            raise UsageError("A decision comes from a pending call's approve(), deny() or use().")
        if (pending := waiting.pop(decision.call, None)) is None:
            others = ", ".join(f"{p.id} ({p.tool})" for p in waiting.values()) or "none"
            raise UsageError(
                f"Call {decision.call} of run {run.started.run_id} does not wait for a decision. "
                f"The run is {run.status}, and the calls that wait are: {others}."
            )
        owner, agent = run, config
        for number in path_of(decision.call)[:-1]:
            owner, agent = owner.children[number], agent and _sub_agent(owner, agent, number)
        if decision.args is not None and agent and (tool := agent.tools.get(pending.tool)):
            try:
                read_arguments(tool, decision.args)
            except ArgumentError as error:
                raise UsageError(f"The edited arguments cannot be used. {error}") from error


def _sub_agent(run: Run, config: AgentConfig, number: int) -> AgentConfig | None:
    started = run.calls[number].started
    tool = config.tools.get(started.tool) if started else None
    return tool.config() if isinstance(tool, SubAgent) else None
