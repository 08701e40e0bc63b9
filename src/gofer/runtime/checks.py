"""What must hold before a run is taken up again. A failed check leaves the run as it was."""

from collections.abc import Sequence

from gofer.core.approvals import Decision
from gofer.core.errors import ArgumentError, UsageError
from gofer.core.events import Started
from gofer.core.run import Run
from gofer.runtime.setup import Setup, SubAgent
from gofer.tools.arguments import read_arguments


def check_same_question(new: Started, old: Started) -> None:
    if _asked(new) != _asked(old):
        raise UsageError(
            f"Run {old.run_id} exists, with another question or conversation. "
            "Choose a new run id, or resume that run."
        )


def _asked(started: Started) -> object:
    """What a run was asked, less the inputs that a store does not give back as they were."""
    simple = {k: v for k, v in started.inputs.items() if type(v) in (str, int, float, bool)}
    return started.question, started.conversation, simple


def check_tools(run: Run, setup: Setup) -> None:
    """The agent, and each sub-agent still at work, has the tools that it began with."""
    if missing := [name for name in run.started.tools if name not in setup.tools]:
        raise UsageError(
            f"Run {run.started.run_id} began with tools that {setup.name} lacks: "
            f"{', '.join(missing)}. Resume it with the agent that began it."
        )
    for number, child in run.children.items():
        if not run.calls[number].ended and (agent := _sub_agent(run, setup, number)):
            check_tools(child, agent)


def check_decisions(run: Run, decisions: Sequence[Decision], setup: Setup | None = None) -> None:
    """Each decision is on a call that waits for one and, if the tools are at hand, could run."""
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
        owner, agent = run, setup
        for number in map(int, decision.call.split(".")[:-1]):
            owner, agent = owner.children[number], agent and _sub_agent(owner, agent, number)
        if decision.args is not None and agent and (tool := agent.tools.get(pending.tool)):
            try:
                read_arguments(tool, decision.args)
            except ArgumentError as error:
                raise UsageError(f"The edited arguments cannot be used. {error}") from error


def _sub_agent(run: Run, setup: Setup, number: int) -> Setup | None:
    started = run.calls[number].started
    tool = setup.tools.get(started.tool) if started else None
    return tool.setup if isinstance(tool, SubAgent) else None
