"""The checks on a decision, and on the agent that is to resume a run. They change nothing."""

from collections.abc import Iterable
from typing import Any

from gofer.core.call_state import CallState, changes_in
from gofer.core.calls import READ_RESULT, Decision, Pending, path_of
from gofer.core.errors import Conflict, UsageError
from gofer.core.frozen import thaw
from gofer.core.run import Run
from gofer.core.text import as_text, shorten, to_jsonable
from gofer.runtime.config import AgentConfig
from gofer.tools.edits import check_edit


def choose_pending(run: Run, call: str | None, approving: bool = False) -> list[Pending]:
    """Pick the pending call with this id or, without one, all but the waits."""
    chosen = [p for p in run.pending if (p.id == call if call is not None else not p.is_wait)]
    if not chosen:
        raise Conflict(f"No such call waits for a decision. {_what_waits(run)}")
    if approving and call is None and any(must_be_named(run, pending) for pending in chosen):
        calls = _listed(chosen)
        raise Conflict(f"A call may already have run. To run it again, name it: {calls}.")
    return chosen


def choose_question(run: Run, call: str | None = None) -> Pending:
    """Pick the pending question with this id or, without one, the only one."""
    chosen = [p for p in run.pending if p.kind == "question" and call in (None, p.id)]
    if len(chosen) != 1:
        problem = "Name the question that is meant." if chosen else "No such question waits."
        raise Conflict(f"{problem} {_what_waits(run)}")
    return chosen[0]


def must_be_named(run: Run, pending: Pending) -> bool:
    """An "approve all" that arrives twice must not also run an interrupted payment again."""
    return pending.kind == "uncertain" and run.has_decisions


def check_decisions(run: Run, decisions: Iterable[Decision], config: AgentConfig | None) -> None:
    """Each answers a question that is open, suits it and, if `config` is given, could run."""
    waiting = {call.pending.id: call for _, call in run.all_open_calls() if call.pending}
    for decision in decisions:
        if not isinstance(decision, Decision):
            raise UsageError(
                "A decision comes from a pending call's approve(), deny(), use() or answer()."
            )
        if run.is_final or (call := waiting.pop(decision.call, None)) is None:
            raise Conflict(f"Call {decision.call} does not wait for a decision. {_what_waits(run)}")
        assert call.pending
        _check_verdict(decision, call.pending)
        if decision.args is not None and config:
            _check_edit(run, config, call, decision)
        if decision.verdict == "use" and config and not call.waiting:
            _check_result(run, config, decision)


def check_agent(run: Run, config: AgentConfig, decisions: Iterable[Decision] = ()) -> None:
    """It is the run's own agent, with the tool of each open call that is still to be made."""
    check_name(run, config)
    _check_tools(run, config, {path_of(d.call) for d in decisions if d.verdict == "deny"})


def check_name(run: Run, config: AgentConfig) -> None:
    if run.started.agent not in ("", config.name):
        raise Conflict(
            f"Run {run.started.run_id} belongs to the agent {run.started.agent!r}, not to "
            f"{config.name!r}. Resume it with that agent. On workers, give each its own task queue."
        )


def _check_tools(run: Run, config: AgentConfig, denied: set[tuple[int, ...]]) -> None:
    if (config := config.of(run)).choices:  # the session checks them, once it knows them
        return
    if run.handoff and run.agent != config.name and run.open_calls:
        raise UsageError(
            f"Run {run.started.run_id} has open calls of the agent {run.agent}, which is not among "
            f"the handoffs of {config.name}. Resume it with an agent that has them, or cancel it."
        )
    config = config.for_run(run.started)
    had = (run.chosen or run.started).tools
    for call in run.open_calls:
        was_there = call.started or call.asked or call.planned.tool in had
        name = call.started.tool if call.started else call.planned.tool
        is_builtin = name == READ_RESULT or (config.search and name == config.search.tool.name)
        is_denied = call.is_denied or (*run.started.scope, call.number) in denied
        child, agent = run.children.get(call.number), config.sub_agent(call)
        if child and agent:
            _check_tools(child, agent, denied)
        elif child or (was_there and not (config.tool_of(call) or is_builtin or is_denied)):
            raise UsageError(
                f"Run {run.started.run_id} has an open call of {name}, a tool that {config.name} "
                "lacks. Resume it with an agent that has the tool, or deny the call."
            )


def _check_verdict(decision: Decision, pending: Pending) -> None:
    about = f"Call {pending.id} ({pending.tool})"
    if decision.verdict == "approve" and pending.is_wait:
        raise UsageError(f"{about} has run, and waits for its {pending.kind}, not for approval.")
    if decision.verdict != "answer":
        return
    if pending.kind != "question":
        raise UsageError(f"{about} has asked no question, so it takes no answer.")
    if pending.schema is not None:
        _check_schema(to_jsonable(decision.result), pending.schema)
    elif not (isinstance(decision.result, str) and decision.result.strip()):
        raise UsageError(f"The answer is {decision.result!r:.50}. Give it as text.")


def _check_schema(answer: Any, schema: dict[str, Any]) -> None:
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry

    kind = validators.validator_for(schema, Draft202012Validator)
    try:  # with an empty registry, a `$ref` is never fetched
        validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
        fault = exceptions.best_match(validator.iter_errors(answer))
    except Exception as error:
        raise UsageError(f"The question's schema is not valid ({type(error).__name__}).") from error
    if fault:  # its own message would quote the answer, which no hook has seen yet
        rule = shorten(as_text({fault.validator: fault.validator_value}), 300)
        raise UsageError(f"The answer does not fit. {fault.json_path} must satisfy {rule}.")


def _check_edit(run: Run, config: AgentConfig, call: CallState, decision: Decision) -> None:
    if tool := config.tool_at(run, path_of(decision.call)):
        edit = to_jsonable(decision.args)
        changed = call.changed | changes_in(edit, call.settled or {})
        check_edit(tool, call.planned.tool_input, edit, changed)


def _check_result(run: Run, config: AgentConfig, decision: Decision) -> None:
    """A model can read any result, but a workflow's function counts on its type."""
    path = path_of(decision.call)
    if run.at(path[:-1]).started.is_workflow and (tool := config.tool_at(run, path)):
        from gofer.tools import results

        try:
            results.fitted(tool, thaw(decision.result))
        except ValueError:
            raise UsageError(
                f"That does not fit the return type of {tool.name}, so the call still waits. Give "
                "a result that does. As text, write it in JSON."
            ) from None


def _what_waits(run: Run) -> str:
    calls = _listed(run.pending) or "none"
    return f"Run {run.started.run_id} is {run.status}, and the calls that wait are: {calls}."


def _listed(calls: Iterable[Pending]) -> str:
    return ", ".join(f"{pending.id} ({pending.tool})" for pending in calls)
