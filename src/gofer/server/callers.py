"""Serving many users: who is calling, and which routes and runs are theirs."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from inspect import isawaitable, iscoroutinefunction
from typing import Annotated, Any, TypeAlias

from gofer.core.calls import Decision, Pending
from gofer.core.errors import Conflict, RunNotFound, UsageError
from gofer.core.events import CallEnded, CallStarted, Event, Paused, for_user
from gofer.extras import needs_extra
from gofer.runtime.inputs import check_id
from gofer.store.store import RunInfo, Store

with needs_extra("server"):
    from anyio.to_thread import run_sync
    from fastapi import Depends, Request

    from gofer.server.errors import HTTPError


@dataclass(frozen=True)
class Caller:
    """Who sent a request. A run that they start gets this `user` and `context`."""

    user: str | None
    context: Any = None
    _: KW_ONLY
    decides: bool = True
    """They may approve and deny the calls of the runs that they can see."""
    overrides: bool = False
    """In approving, they may change a call's arguments, or repeat one that is `uncertain`."""
    staff: bool = False
    """They see every user's runs, whole: with prompts, contexts and tools' results."""
    sees_calls: Collection[str] = ()
    """The names of the tools whose arguments and results they see."""

    def __post_init__(self) -> None:
        if isinstance(self.sees_calls, str):
            raise UsageError('sees_calls is a list of names, such as sees_calls=["stock"].')

    def sees(self, run: RunInfo) -> bool:
        """A run with a row's `question` in its origin is a case, which only plays its user."""
        return self.staff or (run.user == self.user and "question" not in run.origin)

    def sees_call(self, tool: str) -> bool:
        return self.staff or tool in self.sees_calls

    def shown(self, event: Event) -> Event | None:
        match event:
            case _ if self.staff:
                return event
            case Paused(pending):
                return Paused(self.waiting(pending), at=event.at)
            case CallStarted(tool=tool, scope=()) if self.sees_call(tool):
                return event
            case CallEnded(call, tool, result, failed=False, scope=()) if self.sees_call(tool):
                return CallEnded(call, tool, result, at=event.at)
        return for_user(event)

    def waiting(
        self, pending: Iterable[Pending], own_tools: Collection[str] = ()
    ) -> tuple[Pending, ...]:
        """They also see the arguments of a call that is theirs to approve, or to make."""

        def is_open(each: Pending) -> bool:
            return self.sees_call(each.tool) or (
                not each.question and self.may_settle(each, own_tools)
            )

        return tuple(each if is_open(each) else replace(each, args={}) for each in pending)

    def may_settle(self, pending: Pending, own_tools: Collection[str]) -> bool:
        """Say whether to ask them for a call's approval, answer or result."""
        verdict: Any = {"question": "answer", "result": "use"}.get(pending.kind, "approve")
        try:
            self.check(Decision(pending.id, verdict), pending, own_tools)
        except HTTPError:
            return False
        return pending.kind != "timer"

    def check(
        self, decision: Decision, pending: Pending | None, own_tools: Collection[str] = ()
    ) -> None:
        """Refuse a decision that is not theirs. `own_tools` are those that their browser runs."""
        if pending and _is_own(pending, own_tools):
            return
        is_asked = decision.verdict == "answer" or (
            decision.verdict == "deny" and pending and pending.question
        )
        if not (self.decides or is_asked):
            raise HTTPError(403, "Somebody else must decide on this call.")
        if self.staff:
            return
        if pending is None:  # it could be waiting by the time that the run reads the decision
            raise Conflict(f"No call {decision.call} waits. Read the run for those that do.")
        if decision.verdict == "use" or not pending.is_for_a_person:
            raise HTTPError(403, "Only staff may give a call's result, or end its wait.")
        if decision.verdict == "approve" and pending.staff_only:
            raise HTTPError(403, "No sandbox confines this command, so only staff may approve it.")
        if decision.verdict == "approve" and not self.overrides:
            if decision.args not in (None, pending.args):
                raise HTTPError(403, "Only staff may change a call's arguments.", "args")
            if pending.kind == "uncertain":
                raise HTTPError(403, "This call may have taken effect. Only staff may repeat it.")


def _is_own(pending: Pending, own_tools: Collection[str]) -> bool:
    """A sub-agent's tool may have the same name as one of the browser's."""
    return pending.kind == "result" and pending.tool in own_tools and "." not in pending.id


Identity: TypeAlias = Caller | tuple[str, Any] | str | None
Identify: TypeAlias = Callable[[Request], Identity | Awaitable[Identity]]

OPERATOR = Caller(None, staff=True)
"""The caller of a server that has no users, who got in by the token or from this machine."""

# Any route that is not named here, such as one added later, is for staff alone.
_FOR_USERS = {
    "start_run", "list_runs", "read_run", "follow_run", "read_file", "approve", "deny", "resume",
    "cancel", "send", "answer", "complete_chat", "list_models", "read_model", "use_chat",
    "resume_chat", "ag_ui", "list_conversations", "read_conversation", "delete_conversation",
    "send_message", "list_memories", "forget",
}  # fmt: skip


async def caller_from(identify: Identify, request: Request) -> Caller:
    found = (
        identify(request) if iscoroutinefunction(identify) else await run_sync(identify, request)
    )
    match await found if isawaitable(found) else found:
        case Caller() as caller:
            pass
        case str(user) if user:
            caller = Caller(user)
        case (str(user), context) if user:
            caller = Caller(user, context)
        case None | "" | (None | "", _):
            raise HTTPError(401, "Sign in first.")
        case _:
            raise UsageError("identify must return a Caller, a (user, context) pair, or None.")
    if not caller.staff:  # with no name, they would own every run that has no user
        check_id("user", caller.user)
    return caller


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["gofer.caller"]
    return caller


CallerOf: TypeAlias = Annotated[Caller, Depends(_caller)]


def authorise(store: Store) -> Callable[[Request, Caller], Awaitable[None]]:
    """Make the check that comes before every route of the API."""

    async def check(request: Request, caller: CallerOf) -> None:
        if caller.staff:
            return
        if request.scope["route"].name not in _FOR_USERS:
            raise HTTPError(403, "This route is for staff.")
        if (run_id := request.path_params.get("run_id")) is not None:
            try:
                is_theirs = caller.sees(await run_sync(store.run, run_id))
            except RunNotFound:
                is_theirs = False
            if not is_theirs:
                raise HTTPError(404, f"There is no run {run_id!r}.")

    return check
