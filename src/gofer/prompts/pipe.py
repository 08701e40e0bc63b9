"""The `|` pipe. Functions and dicts become stages when they are joined to one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, Generic, Self, TypeVar

from gofer.core.errors import UsageError
from gofer.drivers.blocking import finish
from gofer.drivers.jobs import Flow, call

Output = TypeVar("Output", covariant=True)


class Runnable(ABC, Generic[Output]):
    """A stage of a pipe."""

    @abstractmethod
    def flow(self, input: Any) -> Flow[Output]:
        """Turn the input into the output, yielding any jobs that this takes."""

    def invoke(self, input: Any, config: Any = None, **options: Any) -> Output:
        """`options`, such as `stop`, are for a model."""
        return finish(self._called(input, config, options))

    async def ainvoke(self, input: Any, config: Any = None, **options: Any) -> Output:
        from gofer.drivers.asynchronous import afinish

        return await afinish(self._called(input, config, options))

    def bind(self, **options: Any) -> Self:
        raise UsageError(f"Only a model takes {', '.join(options)}. Use model.bind(...).")

    def _called(self, input: Any, config: Any, options: dict[str, Any]) -> Flow[Output]:
        if config:
            raise UsageError(
                "gofer has no config or callbacks. To watch a run, use verbose=True or stream()."
            )
        return (self.bind(**options) if options else self).flow(input)

    def __or__(self, after: object) -> Pipe:
        return Pipe(self, after)

    def __ror__(self, before: object) -> Pipe:
        return Pipe(before, self)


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

    def stream(self, input: Any) -> Iterator[Any]:
        """Stream the last stage if it can, as a model can. Otherwise yield the one output."""
        *first, last = self.stages
        input = Pipe(*first).invoke(input)
        yield from last.stream(input) if hasattr(last, "stream") else [last.invoke(input)]

    async def astream(self, input: Any) -> AsyncIterator[Any]:
        *first, last = self.stages
        input = await Pipe(*first).ainvoke(input)
        if hasattr(last, "astream"):
            async for chunk in last.astream(input):
                yield chunk
        else:
            yield await last.ainvoke(input)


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


def as_runnable(stage: object) -> Runnable[Any]:
    if isinstance(stage, Runnable):
        return stage
    if isinstance(stage, Mapping):
        return _Fields(stage)
    if callable(function := getattr(stage, "invoke", stage)):
        return _Function(function)
    raise UsageError(
        f"{stage!r:.100} cannot be part of a pipe. "
        "Use a prompt, a model, a parser, a function or a dict of these."
    )
