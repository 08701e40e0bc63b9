"""`read_result`: the tool with which a model reads what is no longer in its context."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import NonNegativeInt

from gofer.core.calls import READ_RESULT, UNREADABLE, short_arguments
from gofer.core.errors import RunNotFound, ToolException
from gofer.core.messages import File
from gofer.core.requests import ToolSpec
from gofer.core.run import Run
from gofer.core.text import shorten
from gofer.core.window import page_of
from gofer.runtime.config import ActiveAgent
from gofer.runtime.run_access import earlier_runs
from gofer.tools.decorator import tool
from gofer.tools.tool import Tool

READ_RESULT_SPEC = ToolSpec(
    READ_RESULT,
    "Read a tool's result that was cut or summarised. Without `result`, list the earlier calls.",
    {
        "type": "object",
        "properties": {
            "result": {"type": "integer"},
            "start": {"type": "integer"},
            "run": {"type": "string", "description": "Only for a call of an earlier turn"},
        },
    },
)


def can_read_results(ctx: ActiveAgent) -> bool:
    """The tool is offered only once something is missing, so that short runs do not pay for it.

    But adding it then would empty a provider's cache, so where there is one it is always there.
    """
    run, model = ctx.run, ctx.config.model
    is_missing = run.window.has_cuts or (run.recalled is not None and run.recalled.has_cuts)
    is_cached = model is not None and model.caches_prompts
    return (is_missing or is_cached) and READ_RESULT not in ctx.config.tools


def read_result_tool(ctx: ActiveAgent) -> Tool:
    def read(result: NonNegativeInt | None = None, start: NonNegativeInt = 0, run: str = "") -> Any:
        """Read a page."""
        source: dict[str, object] = {"run": run} if run else {}
        files: tuple[File, ...] = ()
        if result is None:
            text = "\n".join(_calls(ctx, run))
        else:
            calls, source["result"] = _find_run(ctx, run).calls, result
            if result >= len(calls) or (ended := calls[result].ended) is None:
                raise ToolException(f"There is no result {result}. Leave it out, to list them.")
            text, files = ended.text, () if start else ended.files
        if start and start >= len(text):
            raise ToolException(f"That text has only {len(text)} characters.")
        page = page_of(text, start, ctx.run.window.bounds.page, **source)
        return [page, *files] if files else page

    return tool(READ_RESULT, idempotent=True)(read)


def _find_run(ctx: ActiveAgent, run_id: str) -> Run:
    own, store = ctx.run.started, ctx.writer.store
    if run_id in ("", own.run_id):
        return ctx.run
    with suppress(RunNotFound):
        info = store.run(run_id)
        if own.conversation and (info.conversation, info.user) == (own.conversation, own.user):
            return store.load(run_id)
    raise ToolException("This conversation no longer has that run. Call its tool again.")


def _calls(ctx: ActiveAgent, run_id: str) -> Iterator[str]:
    first = _find_run(ctx, run_id)
    others = () if run_id else earlier_runs(ctx.writer.store, first.started)
    for run in (first, *others):
        question = shorten(run.started.question, 100)
        yield "This turn:" if run is ctx.run else f"run {run.started.run_id} ({question}):"
        for call in run.calls:
            if call.ended and call.planned.tool not in (UNREADABLE, READ_RESULT):
                args = short_arguments(call.input, 100)
                yield f"result {call.number}: {call.planned.tool} {args}"
