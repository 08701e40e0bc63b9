"""Flows that also yield the pieces of their output."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from gofer.drivers.jobs import Job

T = TypeVar("T")


class Chunk(NamedTuple):
    """A piece of a stream. It is wrapped, since a driver would take a list for its jobs."""

    value: Any


Stream: TypeAlias = Generator[list[Job] | Chunk, Any, T]
"""A flow that also yields chunks."""


def relay(flow: Generator[Any, Any, T], react: Callable[[Any], Iterable[Any] | None]) -> Stream[T]:
    """Pass on a flow's jobs. For anything else that it yields, yield what `react` gives."""
    with closing(flow):
        done = None
        while True:
            try:
                item = flow.send(done)
            except StopIteration as end:
                return cast(T, end.value)
            if isinstance(item, list):
                done = yield item
            else:
                done = None
                yield from react(item) or ()


def draining(flow: Generator[Any, Any, T], queue: deque[Any]) -> Stream[T]:
    """Run a flow, and before each of its waits yield what has been put in a queue."""
    with closing(flow):
        done = None
        while True:
            try:
                jobs = flow.send(done)
            except StopIteration as end:
                jobs, result = None, cast(T, end.value)
            while queue:
                yield Chunk(queue.popleft())
            if jobs is None:
                return result
            done = yield jobs
