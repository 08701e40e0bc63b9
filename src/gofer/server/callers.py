"""Serving many users: who is calling, and which routes and runs are theirs."""

from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from inspect import isawaitable, iscoroutinefunction
from typing import Annotated, Any, TypeAlias

from gofer.core.errors import RunNotFound, UsageError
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

    def sees(self, run: RunInfo) -> bool:
        """A run with a row's `question` in its origin is a case, which only plays its user."""
        return self.staff or (run.user == self.user and "question" not in run.origin)


Identity: TypeAlias = Caller | tuple[str, Any] | str | None
Identify: TypeAlias = Callable[[Request], Identity | Awaitable[Identity]]

OPERATOR = Caller(None, staff=True)
"""The caller of a server that has no users, who got in by the token or from this machine."""

# Any route that is not named here, such as one added later, is for staff alone.
_FOR_USERS = {
    "start_run", "list_runs", "read_run", "follow_run", "read_file", "approve", "deny", "resume",
    "cancel", "send", "answer", "complete_chat", "list_models", "read_model",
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
