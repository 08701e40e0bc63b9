"""The embedded model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from gofer.core.errors import UsageError
from gofer.core.events import Token
from gofer.core.requests import Request
from gofer.extras import needs_extra
from gofer.models.local.weights import DEFAULT, gguf_path
from gofer.models.model import Model, Reply

if TYPE_CHECKING:
    from gofer.models.local.engine import Engine

_SAMPLING = {
    "max_tokens", "temperature", "top_p", "top_k", "min_p", "seed", "stop",
    "repeat_penalty", "presence_penalty", "frequency_penalty",
}  # fmt: skip


class LocalModel(Model):
    """A model that runs on this computer. It loads on first use, and stays loaded.

    Args:
        source: `FILE.gguf`, `OWNER/REPO` or `OWNER/REPO/FILE.gguf`. The default is SmolLM3-3B.
        context_window: In tokens. Memory grows with it.
        threads: How many to compute with. The default is one for each physical core.
        thinking: Let a reasoning model think at length, which takes minutes on a CPU.
        options: How to sample, such as `temperature` or `max_tokens`.
    """

    context_window: int
    max_iterations = 25
    price = (0, 0)
    max_retries = 1  # enough to restart an engine that was killed

    def __init__(
        self,
        source: str | PathLike[str] | None = None,
        *,
        context_window: int = 8192,
        threads: int | None = None,
        thinking: bool = False,
        **options: Any,
    ) -> None:
        if unknown := options.keys() - _SAMPLING:
            known = ", ".join(["context_window", "threads", "thinking", *sorted(_SAMPLING)])
            raise UsageError(f"LocalModel has no option {min(unknown)!r}. It has: {known}.")
        for name, number in ("context_window", context_window), ("threads", threads or 1):
            if not (isinstance(number, int) and number > 0):
                raise UsageError(f"{name} is a whole number above 0, not {number!r}.")
        self.source = fspath(source or DEFAULT)
        self.name = f"local:{self.source}" if source else "local"
        self.context_window, self.threads, self.options = context_window, threads, options
        self.thinking = thinking

    def _engine(self) -> Engine:
        from gofer.models.local.engine import engine_for  # every run loads this file

        if not find_spec("xllamacpp"):  # only the engine's process has to pay for importing it
            with needs_extra("local"):
                import_module("xllamacpp")
        return engine_for(gguf_path(self.source), self.context_window, self.threads)

    def generate(self, request: Request) -> Iterator[Token | Reply]:
        from gofer.models.local.answer import answer

        request = replace(request, options={**self.options, **request.options})
        yield from answer(self._engine(), request, self.thinking)
