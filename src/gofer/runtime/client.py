"""The one way to act on a run from outside: add to its inbox, and wake whoever will read it.

Agents, `Workers`, the server and the command all call these flows, and differ only in their runner.
"""

from __future__ import annotations

import hmac
import json
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any, NamedTuple, Protocol, TypeAlias

from gofer.core import events as ev
from gofer.core.calls import Decision
from gofer.core.context import Context
from gofer.core.errors import Blocked, Conflict, RunEnded, RunNotFound, StoreError, UsageError
from gofer.core.run import Run
from gofer.drivers.jobs import Flow, Job, call, sleep
from gofer.runtime.admission import apply_question_hooks, screened
from gofer.runtime.config import AgentConfig
from gofer.runtime.decisions import check_agent, check_decisions
from gofer.runtime.hooks import Hooks
from gofer.runtime.inbox import READS_NO_TEXT
from gofer.runtime.inputs import check_id, check_same_question, load_context, new_run_id
from gofer.runtime.run_access import sign_call
from gofer.runtime.session import CANCEL, cancel_run
from gofer.store.inbox import Item, Kind, ended
from gofer.store.store import RunInfo, Store

MOST_BYTES = 10_000_000
"""In a text or a reply."""
FIRST_POLL, SLOWEST_POLL = 0.05, 0.5


class Entry(NamedTuple):
    position: int
    """The event's place in the log. A token has the place of the next stored event."""
    event: ev.Event

    @property
    def stored(self) -> bool:
        return not isinstance(self.event, ev.UNSTORED)


Following: TypeAlias = Generator[list[Job] | tuple[Entry, ...], Any, int]
"""A flow that also yields events, in batches. An empty one says only that time has passed."""


class Runner(Protocol):
    """Where sessions run: in this process, or on workers."""

    def start(self, runs: Runs, started: ev.Started) -> Flow[None]:
        """Have a new run stored and set going."""

    def wake(self, info: RunInfo) -> Flow[None]:
        """Have a session look at a run. The store says whether there is work, so twice is safe."""

    def is_own(self, info: RunInfo) -> bool:
        """Say whether to take a run up without being asked to resume it. It may read the store."""

    def live(self, run_id: str, position: int) -> Following | None:
        """Follow a session of this process, tokens included, if one has written from there on."""


@dataclass
class Runs:
    store: Store
    config: AgentConfig | None = None
    """If the agent is known here, what it would refuse is refused at once."""
    runner: Runner | None = None
    """Without one, a run waits for a sweep or for `resume`."""
    hooks: Hooks = field(default_factory=Hooks)
    """Those to apply before anything is stored. Otherwise the session applies its own."""
    data_type: Any = None
    """The type of a context, for those hooks, where there is no `config` to say."""
    limits: dict[str, float] = field(default_factory=dict)
    """For the workers to use in place of their agent's."""
    closed: bool = False
    """Set this to end every follower."""

    def submit(self, started: ev.Started, is_new: bool = False) -> Flow[bool]:
        """Start a run, and say whether it is new. The same id and question twice make one run."""
        assert self.runner
        if not is_new:  # its id was chosen by the caller
            with suppress(RunNotFound):
                info = yield from self._info(started.run_id)
                yield from self._check_same(started)
                if info.queued:
                    yield from self.runner.wake(info)
                return False
        yield from self.runner.start(self, started)
        return True

    def enqueue(self, started: ev.Started) -> Flow[RunInfo]:
        """Store a run for any session to begin. Its question shows once hooks have seen it."""
        started = self.config.stamp(started) if self.config else started
        context = self._context(started)
        try:
            started = yield from apply_question_hooks(started, self.hooks, context)
        except Blocked as blocked:
            raise UsageError(f"A hook blocked the question, so no run began. {blocked}") from None
        item = Item("start", "", started, screened=bool(started.checksum or self.config))
        info = replace(RunInfo.of(Run(replace(started, at=time.time()))), queued=True)
        info = info if item.screened else replace(info, question="")
        if not (yield from self._ask(self.store.enqueue, info, item)):
            yield from self._check_same(started)
        return info

    def send(self, run_id: str, message: str | Decision, id: str | None = None) -> Flow[None]:
        if id is not None:
            check_id("id", id)
        if isinstance(message, Decision):
            item = _decision_item(message)
        elif isinstance(message, str) and message.strip():
            item = _item("text", id or new_run_id(), ev.Received(message), message)
        else:
            raise UsageError(f"{message!r:.100} cannot be sent. Give a text, or a decision.")
        info = yield from self._info(run_id)
        if (yield from self._is_repeat(info, item)):
            return
        if isinstance(message, str) and (own := self._config_for(info)) and own.catch_up:
            raise Conflict(f"{READS_NO_TEXT} Wait for one, or for its end.")
        if isinstance(message, Decision):
            run = yield from self._ask(self.store.load, run_id)
            try:
                check_decisions(run, [message], self._config_for(info))
            except Conflict:
                if (yield from self._is_repeat(info, item)):  # its twin was taken meanwhile
                    return
                raise
        items = [(yield from self._screened(info, item))]
        if id is not None and isinstance(message, Decision):
            # It uses the id up as a text would, so a chat's repeat cannot answer the next question.
            items.append(_item("text", id, ev.Resumed(), message.result))
        yield from self._deliver(info, items)

    def reply(self, token: str, result: object) -> Flow[None]:
        run_id, path = yield from self._ask(self.call_of, token)
        event = ev.Decided(Decision(path, "use", result=result))
        item = _item("reply", path, event, event.decision.result)
        info = yield from self._info(run_id)
        if not (yield from self._is_repeat(info, item)):
            yield from self._deliver(info, [item])

    def resume(self, run_id: str, decisions: Sequence[Decision] = ()) -> Flow[None]:
        """Set a run going again. Unlike `send`, this refuses a decision that has been taken."""
        info, run = (yield from self._info(run_id)), (yield from self._ask(self.store.load, run_id))
        if self.config and not run.is_final:
            check_agent(run, self.config, decisions)
        check_decisions(run, decisions, self.config)
        if not run.is_final:
            items = []
            for decision in decisions:
                items.append((yield from self._screened(info, _decision_item(decision))))
            with suppress(RunEnded):
                yield from self._deliver(
                    info, [*items, Item("resume", new_run_id(), ev.Resumed(self.limits))]
                )

    def cancel(self, run_id: str) -> Generator[list[Job] | ev.Event, Any, None]:
        """A session that has the run ends it within moments. If none has, end it here."""
        if not (yield from self._info(run_id)).is_final:
            yield from cancel_run(self.store, run_id)

    def follow(self, run_id: str, position: int = 0) -> Following:
        """Yield each event from `position` on, once and in order, until the run ends or pauses."""
        pauses = _pauses()
        while not self.closed:
            if live := self.runner and self.runner.live(run_id, position):
                position = yield from live
                continue
            is_running, batch = yield from self._ask(self.read, run_id, position)
            if not (is_running or batch):
                break
            position += len(batch)
            yield batch
            if batch:
                pauses = _pauses()
            else:
                yield from sleep(next(pauses))
        return position

    def read(self, run_id: str, position: int) -> tuple[bool, tuple[Entry, ...]]:
        """Say whether a run is running, and what it has from `position` on. It blocks."""
        is_running = self.store.run(run_id).status == "running"  # first, or its end could be missed
        events = self.store.events(run_id, position)
        return is_running, tuple(Entry(*each) for each in enumerate(events, position))

    def until_idle(self, run_id: str, timeout: float | None = None) -> Flow[Run]:
        """Wait until a run is not running, or raise `TimeoutError`."""
        began, pauses = time.monotonic(), _pauses()
        while True:
            if (yield from self._info(run_id)).status != "running":
                run: Run = yield from self._ask(self.store.load, run_id)
                if run.status != "running":
                    return run
            left = SLOWEST_POLL if timeout is None else began + timeout - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"Run {run_id} is still running after {timeout:g} seconds.")
            yield from sleep(min(next(pauses), left))

    def _deliver(self, info: RunInfo, items: Sequence[Item]) -> Flow[None]:
        if (yield from self._ask(self.store.send, info.id, items)) and self.runner:
            # It is stored, so a sweep wakes the run in the end.
            with suppress(ConnectionError, StoreError):
                if items[-1].kind == "resume" or (yield from self._ask(self.runner.is_own, info)):
                    yield from self.runner.wake(info)

    def _is_repeat(self, info: RunInfo, item: Item) -> Flow[bool]:
        """A repeat succeeds even once the run is over, or a webhook would be retried for days."""
        known = yield from self._ask(self.store.checksums, info.id, item.key, CANCEL.key)
        if item.repeats(known.get(item.key), info.id):
            return True
        if info.is_final or CANCEL.key in known:
            raise ended(info.id)
        return False

    def _screened(self, info: RunInfo, item: Item) -> Flow[Item]:
        event, is_own = item.event, not self.config or self._config_for(info)
        is_text = not isinstance(event, ev.Decided) or event.decision.verdict in ("answer", "deny")
        if not (is_text and is_own and self.hooks.on_question):
            return item
        started = yield from self._ask(self.store.started, info.id)
        if started.context is not None and not self.config:
            return item  # the hooks cannot be given its context here, so the session applies them
        event = yield from screened(event, self.hooks, self._context(started))
        if item.kind == "decision" and isinstance(event, ev.Ignored):
            item = replace(item, name=new_run_id())  # which leaves the question open to another
        return replace(item, event=event, screened=True)

    def _check_same(self, started: ev.Started) -> Flow[None]:
        check_same_question(started, (yield from self._ask(self.store.started, started.run_id)))

    def call_of(self, token: str) -> tuple[str, str]:
        """Check a reply token, and give the run and the path of the call that it is for."""
        with suppress(AttributeError, TypeError, ValueError, RunNotFound):
            call_id = bytes.fromhex(token.partition("-")[0]).decode()
            run_id, _, path = call_id.rpartition(":")
            secret = self.store.secret(run_id)
            if secret and hmac.compare_digest(token, sign_call(call_id, secret)):
                return run_id, path
        raise RunNotFound("No call has this reply token. It is wrong, or its run was deleted.")

    def _config_for(self, info: RunInfo) -> AgentConfig | None:
        """An agent may send to another's run, but knows nothing of its tools and hooks."""
        return self.config if self.config and info.agent in ("", self.config.name) else None

    def _context(self, started: ev.Started) -> Context[Any]:
        data_type = self.config.data_type if self.config else self.data_type
        data = load_context(started.context, data_type)
        return Context(data, started.user, started.run_id, started.conversation)

    def _info(self, run_id: str) -> Flow[RunInfo]:
        check_id("run_id", run_id)
        return self._ask(self.store.run, run_id)

    def _ask(self, method: Any, *args: object) -> Flow[Any]:
        return (yield from call(method, *args)) if self.store.is_blocking else method(*args)


def _item(kind: Kind, name: str, event: ev.Event, content: object) -> Item:
    data = json.dumps(content, sort_keys=True, ensure_ascii=False).encode(errors="replace")
    if len(data) > MOST_BYTES:
        raise UsageError(f"A {kind} may take {MOST_BYTES // 10**6} MB at most. Send a shorter one.")
    # Kept short, so that redacted text cannot be guessed from it.
    return Item(kind, name, event, blake2b(data, digest_size=3).hexdigest())


def _decision_item(decision: Decision) -> Item:
    event = ev.Decided(decision)
    return _item("decision", decision.call, event, vars(event.decision))


def _pauses() -> Iterator[float]:
    """How long to sleep between polls that find nothing."""
    pause = FIRST_POLL
    while True:
        yield pause
        pause = min(pause * 1.5, SLOWEST_POLL)
