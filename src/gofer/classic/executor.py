"""`AgentExecutor`, for programs written against LangChain's classic API."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any, Self, cast

from gofer.classic.listeners import Callbacks, ChainLog
from gofer.classic.memory import claim_memory
from gofer.classic.planner import OUT_OF_STEPS, PipePlanner, as_pipe
from gofer.core.calls import Decision
from gofer.core.errors import RunPaused, UsageError
from gofer.core.events import CallEnded, Event, Planned, Reason, Started
from gofer.core.frozen import thaw
from gofer.core.messages import AIMessage
from gofer.core.run import Limits, Run
from gofer.core.text import as_text
from gofer.drivers.blocking import run_sync
from gofer.drivers.jobs import Flow, Job, wait
from gofer.pipes.actions import EXCEPTION, AgentStep, action_of, step_of
from gofer.pipes.callbacks import handlers_in
from gofer.pipes.config import current_config
from gofer.pipes.messages import as_gofer, original_of
from gofer.pipes.runnable import Runnable
from gofer.pipes.streams import Chunk, Stream, relay
from gofer.runtime.base import BaseAgent, StoreLike, first_event, open_session
from gofer.runtime.config import AgentConfig
from gofer.runtime.log_writer import Listener
from gofer.runtime.result import WAITING, Result
from gofer.runtime.terminal import explain_refusal, terminal_approver
from gofer.tools.tool import Handler, Tool

_RUN_OPTIONS = ("run_id", "user", "context", "conversation", "replaces", "files")
_CONFIG_OPTIONS = ("callbacks", "tags", "metadata", "run_name")
_BUDGETS = ("max_cost", "max_daily_cost", "max_total_tokens")
_SAFEGUARDS = ("hooks", "store", "tool_timeout", *_BUDGETS, *_RUN_OPTIONS)


class StopNotice(str):
    """The output of a stopped run. Classic's words may not name the limit, so `reason` does."""

    reason: Reason


class AgentExecutor(BaseAgent, Runnable[dict[str, Any]]):
    """Runs an agent, such as one from `create_react_agent`, with its tools.

    A call returns its inputs with `output` added, and `intermediate_steps` on request. It also
    takes `run_id`, `user`, `context`, `conversation`, `replaces` and `files`.
    """

    _options: Mapping[str, Any] = {}

    def __init__(
        self,
        agent: object,
        tools: Iterable[object],
        *,
        verbose: bool = False,
        memory: Any = None,
        callbacks: Any = None,
        callback_manager: Any = None,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        return_intermediate_steps: bool = False,
        handle_parsing_errors: Handler = True,
        trim_intermediate_steps: int | Callable[[list[AgentStep]], list[AgentStep]] = -1,
        early_stopping_method: str = "force",
        name: str | None = None,
        hooks: Iterable[object] = (),
        context_type: object = None,
        store: StoreLike | None = None,
        max_iterations: int | None = 15,
        max_execution_time: float | None = None,
        max_total_tokens: int | None = None,
        max_cost: float | None = None,
        max_daily_cost: float | None = None,
        tool_timeout: float | None = None,
        tool_search: bool | None = None,
        **unknown: object,
    ) -> None:
        warn_ignored("AgentExecutor", unknown.keys() - {"stream_runnable"})
        self.agent, self.memory = agent, memory
        self._after_pause: dict[str, Callable[[Any], Flow[None]]] = {}
        """What a `RunnableWithMessageHistory` still has to do for each run that paused under it."""
        self.callbacks = handlers_in(callbacks, callback_manager)
        self.tags, self.metadata = tags, metadata
        self.return_intermediate_steps = return_intermediate_steps
        self.tool_search = tool_search
        self.handle_parsing_errors = handle_parsing_errors
        self.trim_intermediate_steps = trim_intermediate_steps
        self.early_stopping_method = early_stopping_method
        limits = Limits(
            max_iterations,
            max_execution_time,
            max_total_tokens,
            max_cost,
            tool_timeout,
            max_daily_cost,
        )
        super().__init__(tools, limits, name or "agent", "", hooks, context_type, store, verbose)

    @classmethod
    def from_agent_and_tools(cls, agent: object, tools: Iterable[object], **options: Any) -> Self:
        return cls(agent=agent, tools=tools, **options)

    @property
    def input_keys(self) -> list[str]:
        """The prompt's variables that a caller gives, if the agent has a prompt to be seen."""
        wanted = getattr(as_pipe(self.agent).stages[0], "input_variables", ())
        return [name for name in wanted if name not in getattr(self.memory, "memory_variables", ())]

    @property
    def output_keys(self) -> list[str]:
        return ["output", "intermediate_steps"] if self.return_intermediate_steps else ["output"]

    def lookup_tool(self, name: str) -> Tool:
        return self.config.tools[name]

    def bind(self, **options: Any) -> Self:
        """Return a copy whose calls have these options, such as `user`."""
        config = {name: options.pop(name) for name in _CONFIG_OPTIONS if name in options}
        known = {*_RUN_OPTIONS, "return_only_outputs", "include_run_info"}
        warn_ignored("A call of AgentExecutor", options.keys() - known)
        bound = self.with_config(config)
        bound._options = {**self._options, **options}
        return bound

    def with_types(self, **types: object) -> Self:
        return self

    def __call__(  # type: ignore[override]
        self, inputs: Any, return_only_outputs: bool = False, callbacks: Any = None, **options: Any
    ) -> dict[str, Any]:
        only = return_only_outputs
        return self.invoke(inputs, return_only_outputs=only, callbacks=callbacks, **options)

    async def acall(
        self, inputs: Any, return_only_outputs: bool = False, callbacks: Any = None, **options: Any
    ) -> dict[str, Any]:
        only = return_only_outputs
        return await self.ainvoke(inputs, return_only_outputs=only, callbacks=callbacks, **options)

    def run(self, input: Any = None, **inputs: Any) -> Any:
        """The oldest way to call an executor. It returns only the output."""
        return self.invoke(*_split(input, inputs))["output"]

    async def arun(self, input: Any = None, **inputs: Any) -> Any:
        return (await self.ainvoke(*_split(input, inputs)))["output"]

    def iter(self, inputs: Any, callbacks: Any = None) -> Iterator[dict[str, Any]]:
        """Yield each step as `intermediate_step`, then the last chunk of `stream`."""
        for chunk in self.stream(inputs, {"callbacks": callbacks}):
            if "actions" not in chunk:
                yield {"intermediate_step": chunk["steps"]} if "steps" in chunk else chunk

    def resume(self, run_id: str, *decisions: Decision, config: Any = None) -> dict[str, Any]:
        """Go on with a run that paused, crashed or failed, and return what `invoke` would have."""
        return run_sync(self._config_for(config).apply_to(self._work(run_id, {}, False, decisions)))

    async def aresume(
        self, run_id: str, *decisions: Decision, config: Any = None
    ) -> dict[str, Any]:
        from gofer.drivers.asynchronous import run_async

        flow = self._work(run_id, {}, False, decisions)
        return await run_async(self._config_for(config, is_async=True).apply_to(flow))

    def replay(self, run: str | os.PathLike[str], *, run_tools: bool = False) -> dict[str, Any]:
        """Run an exported or stored run again on its recorded replies, or raise `ReplayDiffers`."""
        from gofer.runtime.replay import replay

        result = replay(self.config, self.store, run, run_tools)
        return {**thaw(result.run.started.inputs), **self._outputs(result)}

    def flow(self, input: Any) -> Flow[dict[str, Any]]:
        return cast(Flow[dict[str, Any]], self._start(input, streams=False))

    def chunks(self, input: Any) -> Stream[dict[str, Any]]:
        """Yield a chunk for each action, one for each result, and one with the output."""
        return self._start(input, streams=True)

    def _start(self, input: Any, streams: bool) -> Stream[dict[str, Any]]:
        options = {name: self._options[name] for name in _RUN_OPTIONS if name in self._options}
        if not isinstance(input, Mapping):
            input = {keys[0] if len(keys := self.input_keys) == 1 else "input": input}
        given = dict(input)
        if self.memory is not None:
            yield from claim_memory(self.memory, options.get("user"))
            given |= yield from _memory_job(self.memory, "load_memory_variables", dict(given))
            options["origin"] = {"memory": type(self.memory).__name__}
        work = self._work(first_event(self, as_gofer(given), **options), given, streams)
        return (yield from self._with_defaults(current_config.get()).apply_to(work))

    def _work(
        self,
        run: Started | str,
        given: dict[str, Any],
        streams: bool,
        decisions: Sequence[Decision] = (),
    ) -> Stream[dict[str, Any]]:
        """Work on a run, with what classic has around one: callbacks, chunks and memory."""
        if self.memory is not None and isinstance(run, str):
            row = yield from wait(Job(partial(self.store.run, run)))
            yield from claim_memory(self.memory, row.user)
        config = current_config.get()
        chain = config.merged({"tags": self.tags, "metadata": self.metadata}).span(self.callbacks)
        name = config.run_name or ("AgentExecutor" if self.name == "agent" else self.name)
        callbacks = Callbacks(chain, name, config.handlers, self.config)
        approver = terminal_approver()
        shown = self._listeners() or ([explain_refusal] if approver else [])
        session = open_session(
            self,
            run,
            listeners=[*shown, callbacks],
            stream_tokens=streams or config.span().wants_tokens,
            approver=approver,
            decisions=decisions,
        )
        # As in classic, only the async methods make calls side by side.
        if config.is_async:
            session.config = session.config.in_parallel

        def react(event: Event) -> Stream[None]:
            yield from chain.flush()
            yield from map(Chunk, _chunks(event, session.run) if streams else ())

        try:
            result = yield from relay(session.flow(), react)
            outputs = self._outputs(result)
        except Exception as error:
            yield from callbacks.failed(error)
            raise
        # What is remembered and returned is the question as the hooks left it.
        stored = thaw(result.run.started.inputs)
        inputs = stored | {k: v for k, v in given.items() if k in stored and not isinstance(v, str)}
        if self.memory is not None and callbacks.has_started and result.reason != "blocked":
            yield from _memory_job(self.memory, "save_context", inputs, outputs)
        if remember := self._after_pause.pop(result.run_id, None):
            yield from remember(inputs | outputs)
        log = (result.run.finished and result.run.finished.log) or as_text(outputs["output"])
        if streams:
            yield Chunk({**outputs, "messages": [AIMessage(log)]})
        yield from callbacks.ended(outputs, log)
        return outputs if self._options.get("return_only_outputs") else inputs | outputs

    def _configure(self, limits: Limits, **common: Any) -> AgentConfig:  # type: ignore[override]
        if common["choices"]:
            raise UsageError(
                "A classic agent's prompt has its tools, so give AgentExecutor that list. "
                "gofer.Agent takes a function."
            )
        most = limits.max_iterations
        if generates := self.early_stopping_method == "generate" and most is not None:
            limits = replace(limits, max_iterations=most + 1)
        handler, trim = self.handle_parsing_errors, self.trim_intermediate_steps
        history_key = getattr(self.memory, "memory_key", "chat_history")
        planner = PipePlanner(as_pipe(self.agent), handler, trim, generates, history_key)
        return AgentConfig(
            planner=planner,
            limits=limits,
            parallel_calls=False,
            tool_search=self.tool_search,
            **common,
        )

    def _listeners(self) -> list[Listener]:
        settings = sys.modules.get("langchain_core.globals")  # for its `set_verbose`
        return [ChainLog()] if self.verbose or (settings and settings.get_verbose()) else []

    def _outputs(self, result: Result[Any]) -> dict[str, Any]:
        run, output = result.run, result.output
        if result.pending:
            raise _paused(result)
        if result.reason:
            react = self.config.model is not None and self.config.model.bound.react
            classic = react and result.reason in ("max_iterations", "max_execution_time")
            output = StopNotice(OUT_OF_STEPS if classic else output)
            output.reason = result.reason
        elif (
            run.replies
            and output == run.replies[-1].content
            and self.config.planner.answers_verbatim
        ):
            # Programs for Anthropic's models read `output[0]["text"]`, as LangChain gives blocks.
            blocks = (original_of(run.replies[-1]) or {}).get("content")
            output = thaw(blocks) if isinstance(blocks, list) else output
        answer = run.live_output or run.finished
        outputs = {"output": output, **(thaw(answer.extras) if answer else {})}
        if self.return_intermediate_steps:
            outputs["intermediate_steps"] = [step_of(call) for call in run.calls if call.ended]
        return outputs


def warn_ignored(owner: str, names: Collection[str]) -> None:
    """Classic ignores unknown options, and programs rely on it. A misspelt safeguard is refused."""
    for name in sorted(names):
        if meant := get_close_matches(name, _SAFEGUARDS, n=1, cutoff=0.85):
            place = "a call" if meant[0] in _RUN_OPTIONS else "the executor"
            raise UsageError(f"{owner} has no option {name!r}. Give {meant[0]}= to {place}.")
        warnings.warn(f"{owner} has no option {name!r}, and ignores it.", stacklevel=3)


def _split(input: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Part the arguments of `run` into the inputs and the config."""
    config = {name: keywords.pop(name) for name in _CONFIG_OPTIONS if name in keywords}
    if input is not None and not keywords:
        return input, config
    given = {} if input is None else input if isinstance(input, Mapping) else {"input": input}
    return {**given, **keywords}, config


def _memory_job(memory: Any, method: str, *args: Any) -> Flow[Any]:
    """A memory may wait for a database or a model. LangChain's have async methods too."""
    twin = getattr(memory, f"a{method}", None)
    return wait(Job(partial(getattr(memory, method), *args), twin and partial(twin, *args)))


def _chunks(event: Event, run: Run) -> Iterator[dict[str, Any]]:
    if event.scope:
        return
    if isinstance(event, Planned):
        for action in (action_of(call, event.messages) for call in event.calls):
            if action.tool != EXCEPTION:
                yield {"actions": [action], "messages": action.messages}
    elif isinstance(event, CallEnded):
        step = step_of(run.calls[event.call])
        yield {"steps": [step], "messages": [step.message]}


def _paused(result: Result[Any]) -> RunPaused:
    run_id, first = result.run_id, result.pending[0]
    why = WAITING[first.kind]
    way = (
        f"executor.resume({run_id!r}, error.pending[0].approve()), or .deny(reason). With a store, "
        f"`gofer runs approve {run_id}` or `gofer runs deny {run_id}` does the same."
    )
    if first.kind == "question":
        way = f"executor.resume({run_id!r}, error.pending[0].answer(text))."
    elif first.is_wait:
        way = f"executor.resume({run_id!r}) once that has come."
    message = f"Run {run_id} is paused: a call of {first.tool} {why}. Go on with {way}"
    error = RunPaused(message, result.pending)
    error.run_id = run_id
    return error
