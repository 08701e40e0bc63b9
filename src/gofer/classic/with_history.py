"""`RunnableWithMessageHistory`, which keeps a history for each session."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Generator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, Self

from gofer.classic.executor import AgentExecutor
from gofer.classic.memory import answer_of, for_history, open_history, pick, twin_of
from gofer.core.calls import Decision
from gofer.core.errors import RunPaused, UsageError
from gofer.core.frozen import thaw
from gofer.core.messages import BaseMessage
from gofer.drivers.blocking import run_sync
from gofer.drivers.jobs import Flow, Job, call, wait
from gofer.pipes.config import current_config
from gofer.pipes.messages import as_gofer, read_messages
from gofer.pipes.runnable import Runnable, as_runnable
from gofer.pipes.streams import Stream


class RunnableWithMessageHistory(Runnable[Any]):
    """Gives an executor or a chain its session's messages, and then adds the new ones to them.

    A call names the session in `config={"configurable": {"session_id": ...}}`.
    """

    def __init__(
        self,
        runnable: object,
        get_session_history: Callable[..., Any],
        *,
        input_messages_key: str | None = None,
        output_messages_key: str | None = None,
        history_messages_key: str | None = None,
        history_factory_config: Sequence[Any] | None = None,
        **ignored: object,
    ) -> None:
        self.runnable, self.get_session_history = as_runnable(runnable), get_session_history
        self.input_messages_key, self.output_messages_key = input_messages_key, output_messages_key
        self.history_messages_key = history_messages_key
        self._session_keys = [spec.id for spec in history_factory_config or ()] or ["session_id"]

    def bind(self, **options: Any) -> Self:
        bound = copy(self)
        bound.runnable = self.runnable.bind(**options)
        return bound

    @property
    def _user(self) -> str | None:
        return (
            self.runnable._options.get("user") if isinstance(self.runnable, AgentExecutor) else None
        )

    def flow(self, input: Any) -> Flow[Any]:
        return self._around(self.runnable.flow, input)

    def chunks(self, input: Any) -> Stream[Any]:
        return self._around(self.runnable.chunks, input)

    def _around(self, run: Callable[[Any], Any], input: Any) -> Generator[Any, Any, Any]:
        history = yield from self._history()
        earlier = yield from open_history(history, self._user)
        given: Any
        if self.history_messages_key:
            given = {**input, self.history_messages_key: list(earlier)}
        else:
            messages = [*earlier, *self._asked(input)]
            given = (
                {**input, self.input_messages_key: messages}
                if self.input_messages_key
                else messages
            )
        try:
            output = yield from run(given)
        except RunPaused as paused:
            if isinstance(self.runnable, AgentExecutor) and paused.run_id:
                self.runnable._after_pause[paused.run_id] = partial(self._remember, history, input)
            raise
        yield from self._remember(history, input, output)
        return output

    def resume(self, run_id: str, *decisions: Decision, config: Any = None) -> dict[str, Any]:
        """Resume the executor's run in any process, and add its turn to the session's history."""
        executor = self.runnable
        if not isinstance(executor, AgentExecutor):
            raise UsageError("Only an AgentExecutor's run can be resumed.")
        if run_id not in executor._after_pause and not executor.store.run(run_id).is_final:
            history = run_sync(self._config_for(config).apply_to(self._history()))
            started = executor.store.load(run_id).started
            run_sync(open_history(history, started.user))
            inputs = thaw(started.inputs)
            inputs.pop(self.history_messages_key, None)
            if not self.history_messages_key:  # the history was put before the new message
                inputs[self.input_messages_key] = inputs[self.input_messages_key][-1:]
            executor._after_pause[run_id] = partial(self._remember, history, inputs)
        return executor.resume(run_id, *decisions, config=config)

    def _remember(self, history: Any, input: Any, output: Any) -> Flow[None]:
        if self.history_messages_key and isinstance(output, Mapping):
            # An executor returns the question as its hooks left it.
            input = {name: output.get(name, value) for name, value in input.items()}
        new = for_history(history, [*self._asked(input), *self._answered(output)])
        yield from wait(
            Job(partial(history.add_messages, new), twin_of(history, "aadd_messages", new))
        )

    def _history(self) -> Flow[Any]:
        find, known = self.get_session_history, current_config.get().configurable
        if not inspect.signature(find).parameters:
            return (yield from call(find))
        if missing := [key for key in self._session_keys if key not in known]:
            example = {"configurable": dict.fromkeys(missing, "...")}
            raise UsageError(f"Say which session this is, with config={example}.")
        session = {key: known[key] for key in self._session_keys}
        named = partial(find, **session) if len(session) > 1 else partial(find, *session.values())
        return (yield from call(named))

    def _asked(self, input: Any) -> list[Any]:
        if isinstance(input, Mapping):
            input = pick(input, self.input_messages_key, "input", "input_messages_key")
        return read_messages(input if isinstance(input, list) else [input])

    def _answered(self, output: Any) -> list[Any]:
        if isinstance(output, Mapping):
            output = pick(output, self.output_messages_key, "output", "output_messages_key")
        found = as_gofer(output if isinstance(output, list) else [output])
        return (
            found if all(isinstance(each, BaseMessage) for each in found) else [answer_of(output)]
        )
