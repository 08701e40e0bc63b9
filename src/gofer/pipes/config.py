"""Classic's `config`, as it is passed down from call to call."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from gofer.drivers.jobs import in_context
from gofer.pipes.callbacks import Span, handlers_in
from gofer.tools.langchain import configurable

T = TypeVar("T")


@dataclass(frozen=True)
class Config:
    """What a call passes down to all that it calls. None of it is stored with a run."""

    handlers: list[Any] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    configurable: dict[str, Any] = field(default_factory=dict)
    run_name: str | None = None
    is_async: bool = False

    def merged(self, given: Mapping[str, Any] | None) -> Config:
        """Add classic's `config` dict. Its other keys, such as `recursion_limit`, do not apply."""
        if not given:
            return self
        return replace(
            self,
            handlers=handlers_in(self.handlers, given.get("callbacks")),
            tags=list(dict.fromkeys([*self.tags, *(given.get("tags") or ())])),
            metadata=self.metadata | (given.get("metadata") or {}),
            configurable=self.configurable | (given.get("configurable") or {}),
            run_name=given.get("run_name", self.run_name),
        )

    def span(self, own_handlers: Iterable[Any] = ()) -> Span:
        span = Span(handlers_in(self.handlers, own_handlers))
        span.labels.update(tags=self.tags, metadata=self.metadata)
        return span

    def apply_to(self, flow: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        context = copy_context()
        context.run(current_config.set, self)
        context.run(configurable.set, self.configurable)
        return in_context(context, flow)


current_config: ContextVar[Config] = ContextVar("current_config", default=Config())  # noqa: B039
