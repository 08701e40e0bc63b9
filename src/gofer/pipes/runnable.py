"""`Runnable`: classic's ways to call anything, written once over a flow, and the `|` pipe."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, closing
from copy import copy
from dataclasses import replace
from functools import partial, reduce
from typing import Any, Generic, Self, TypeVar, cast

from gofer.core.errors import UsageError
from gofer.core.messages import text_of
from gofer.drivers.blocking import drive, run_sync
from gofer.drivers.jobs import Flow, Job, call, gather, wait
from gofer.pipes.callbacks import EventCollector
from gofer.pipes.config import Config, current_config
from gofer.pipes.messages import as_gofer
from gofer.pipes.streams import Chunk, Stream, draining, relay
from gofer.tools.langchain import is_langchain

T = TypeVar("T")
Output = TypeVar("Output", covariant=True)

BATCH_SIZE = 8


class Runnable(ABC, Generic[Output]):
    _defaults: tuple[Mapping[str, Any] | None, ...] = ()

    @abstractmethod
    def flow(self, input: Any) -> Flow[Output]:
        """Turn the input into the output, yielding any jobs that this takes."""

    def chunks(self, input: Any) -> Stream[Output]:
        """Do the same, and yield the output in pieces if it comes in any."""
        output = yield from self.flow(input)
        yield Chunk(output)
        return output

    def bind(self, **options: Any) -> Self:
        raise UsageError(f"Only a model takes {', '.join(options)}. Use model.bind(...).")

    def with_config(self, config: Mapping[str, Any] | None = None, **more: Any) -> Self:
        """Return a copy that is called with this config."""
        configured = copy(self)
        configured._defaults = (*self._defaults, config, more)
        return configured

    def invoke(self, input: Any, config: Any = None, **options: Any) -> Output:
        """`options` are those of `bind`, such as a model's `stop`."""
        return run_sync(self._config_for(config).apply_to(self._bound(options).flow(input)))

    async def ainvoke(self, input: Any, config: Any = None, **options: Any) -> Output:
        return await _run(self._config_for(config, True).apply_to(self._bound(options).flow(input)))

    def stream(self, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        flow = self._config_for(config).apply_to(self._bound(options).chunks(input))
        with closing(drive(flow)) as chunks:
            yield from (chunk.value for chunk in chunks)

    def astream(self, input: Any, config: Any = None, **options: Any) -> AsyncIterator[Any]:
        return _values(self._config_for(config, True).apply_to(self._bound(options).chunks(input)))

    def batch(self, inputs: Iterable[Any], config: Any = None, **options: Any) -> list[Any]:
        return run_sync(self._config_for(config).apply_to(self._batch(inputs, config, **options)))

    async def abatch(self, inputs: Iterable[Any], config: Any = None, **options: Any) -> list[Any]:
        flow = self._batch(inputs, config, **options)
        return await _run(self._config_for(config, True).apply_to(flow))

    def astream_events(
        self,
        input: Any,
        config: Any = None,
        *,
        version: str = "v2",
        include_names: Iterable[str] | None = None,
        include_types: Iterable[str] | None = None,
        **options: Any,
    ) -> AsyncIterator[dict[str, Any]]:
        """Yield the start and end of an executor, and of each model and tool, and each token."""
        collector = EventCollector(include_names, include_types)
        chunks = relay(self._bound(options).chunks(input), lambda c: collector.on_chunk(c.value))
        merged = self._config_for(config, True).merged({"callbacks": [collector]})
        return _values(merged.apply_to(draining(chunks, collector.events)))

    def __call__(self, input: Any, config: Any = None) -> Output:
        """A callable is what LangChain's own pipes accept."""
        return self.invoke(input, config)

    def __or__(self, after: object) -> Runnable[Any]:
        return Pipe(self, after)

    def __ror__(self, before: object) -> Runnable[Any]:
        return Pipe(before, self)

    def _bound(self, options: dict[str, Any]) -> Self:
        return self.bind(**options) if options else self

    def _config_for(self, given: Any, is_async: bool = False) -> Config:
        config = replace(current_config.get(), run_name=None, is_async=is_async)
        return self._with_defaults(config).merged(given)

    def _with_defaults(self, config: Config) -> Config:
        return reduce(Config.merged, self._defaults, config)

    def _batch(
        self, inputs: Iterable[Any], config: Any, return_exceptions: bool = False, **options: Any
    ) -> Flow[list[Any]]:
        bound, waiting = self._bound(options), deque(enumerate(inputs))
        outputs: list[Any] = [None] * len(waiting)

        def worker() -> Flow[None]:
            while waiting:
                index, input = waiting.popleft()
                try:
                    outputs[index] = yield from bound.flow(input)
                except Exception as error:
                    if not return_exceptions:
                        waiting.clear()
                        raise
                    outputs[index] = error

        at_once = (config or {}).get("max_concurrency") or BATCH_SIZE
        yield from gather([worker() for _ in range(at_once)])
        return outputs


class Transform(Runnable[Output]):
    """A stage of gofer's own that never waits, and so needs no job."""

    @abstractmethod
    def transform(self, input: Any) -> Output: ...

    def flow(self, input: Any) -> Flow[Output]:
        yield from ()
        return self.transform(input)


class Pipe(Runnable[Any]):
    def __init__(self, *stages: object) -> None:
        self.stages: list[Runnable[Any]] = []
        for stage in map(as_runnable, stages):
            self.stages += stage.stages if isinstance(stage, Pipe) else [stage]

    def flow(self, input: Any) -> Flow[Any]:
        for stage in self.stages:
            input = yield from stage.flow(input)
        return input

    def chunks(self, input: Any) -> Stream[Any]:
        """Stream the last stage, or the one before it if the last only picks out the text."""
        *first, last = self.stages
        if not (first and isinstance(last, StrOutputParser)):
            return (yield from last.chunks((yield from Pipe(*first).flow(input))))
        pieces = Pipe(*first).chunks(input)
        return last.transform(
            (yield from relay(pieces, lambda c: [Chunk(last.transform(c.value))]))
        )


class StrOutputParser(Transform[str]):
    """Picks the text out of a reply."""

    def transform(self, input: Any) -> str:
        return input if isinstance(input, str) else text_of(as_gofer(input))

    parse = transform


class _Function(Runnable[Any]):
    """A user's function. It may block, so it is a job."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def flow(self, input: Any) -> Flow[Any]:
        return call(self.function, input)


class _Fields(Runnable[dict[str, Any]]):
    """A dict of stages, each given the same input."""

    def __init__(self, fields: Mapping[str, object]) -> None:
        self.fields = {name: as_runnable(stage) for name, stage in fields.items()}

    def flow(self, input: Any) -> Flow[dict[str, Any]]:
        values = {}
        for name, stage in self.fields.items():
            values[name] = yield from stage.flow(input)
        return values


class LangChainStage(Runnable[Any]):
    """A runnable of LangChain's, called as it is."""

    def __init__(self, runnable: Any) -> None:
        self.runnable = runnable

    def bind(self, **options: Any) -> Self:
        return type(self)(self.runnable.bind(**options))

    def flow(self, input: Any) -> Flow[Any]:
        given = self._arguments(input)
        return wait(
            Job(partial(self.runnable.invoke, *given), partial(self.runnable.ainvoke, *given))
        )

    def chunks(self, input: Any) -> Stream[Any]:
        pieces, end = self.runnable.stream(*self._arguments(input)), object()
        whole: Any = None
        while (piece := (yield from wait(Job(partial(next, pieces, end))))) is not end:
            yield Chunk(piece)
            whole = whole + piece if hasattr(whole, "__add__") else piece
        return whole

    @staticmethod
    def _arguments(input: Any) -> tuple[Any, dict[str, Any]]:
        from gofer.pipes.langchain_values import as_langchain

        config = current_config.get()
        return as_langchain(input), {
            "callbacks": list(filter(is_langchain, config.handlers)),
            "tags": config.tags,
            "metadata": config.metadata,
            "configurable": config.configurable,
        }


def as_runnable(stage: Any) -> Runnable[Any]:
    if isinstance(stage, Runnable):
        return stage
    if hasattr(type(stage), "_as_stage"):  # a model
        return cast(Runnable[Any], stage._as_stage())
    if isinstance(stage, Mapping):
        return _Fields(stage)
    if is_langchain(stage, "StrOutputParser"):
        return StrOutputParser()
    if is_langchain(stage, "Runnable"):
        return LangChainStage(stage)
    if callable(function := getattr(stage, "invoke", stage)):
        return _Function(function)
    raise UsageError(
        f"{stage!r:.100} cannot be part of a pipe. "
        "Use a prompt, a model, a parser, a function or a dict of these."
    )


async def _run(flow: Flow[T]) -> T:
    from gofer.drivers.asynchronous import run_async

    return await run_async(flow)


async def _values(stream: Stream[Any]) -> AsyncIterator[Any]:
    from gofer.drivers.asynchronous import adrive

    async with aclosing(adrive(stream)) as chunks:
        async for chunk in chunks:
            yield chunk.value
