"""`replaces=`: taking turns out of a conversation, when a user edits or regenerates one."""

import sys
from collections.abc import Callable, Iterator

from gofer.core import history
from gofer.core.calls import READ_RESULT
from gofer.core.errors import RunNotFound
from gofer.core.events import summary_text
from gofer.core.messages import AIMessage, HumanMessage, Message
from gofer.runtime.config import ActiveAgent, AgentConfig, SubAgent
from gofer.runtime.summaries import MOST_TOKENS, change_line, newest_changes
from gofer.tools import search
from gofer.tools.tool import Tool


def replace_turns(ctx: ActiveAgent, cancel: Callable[[str], object]) -> None:
    """Take back the turn that a new run replaces, and those asked since. It blocks.

    Their runs are cancelled first, so none begins a call that the note would not tell of.
    """
    store, started = ctx.writer.store, ctx.run.started
    assert started.conversation is not None
    runs = store.runs(conversation=started.conversation, limit=sys.maxsize)
    # A pruned run has only its turn, and one that failed before it began has none.
    asked = {turn.run_id: turn.at for turn in store.turns(started.conversation)}
    asked |= {run.id: run.started_at for run in reversed(runs) if run.id not in asked}
    ids = [*sorted(asked, key=asked.__getitem__), started.run_id]
    if started.replaces not in (ids := ids[: ids.index(started.run_id)]):
        raise RunNotFound(
            f"The conversation {started.conversation!r} has no earlier turn from a run "
            f"{started.replaces!r}, so there is none to replace. Give the id of one of its runs."
        )
    ids = ids[ids.index(started.replaces) :]
    for run in runs:
        if run.id in ids and not run.is_final:
            cancel(run.id)
    turns = [turn.messages for turn in store.turns(started.conversation) if turn.run_id in ids]
    store.take_back(started.conversation, ids, _note(ctx, turns))


def _note(ctx: ActiveAgent, turns: list[list[Message]]) -> list[Message]:
    """Tell the model of the calls in these turns that had effects, if there were any."""
    tools = list(_tools(ctx.config))
    harmless = {READ_RESULT, search.NAME, *(tool.name for tool in tools)}
    harmless -= {tool.name for tool in tools if not tool.idempotent}
    calls = [
        (made, result) for made, result in history.calls_made(turns) if made[0] not in harmless
    ]
    if not calls:
        return []
    window = (ctx.config.model and ctx.config.model.context_window) or MOST_TOKENS
    lines = newest_changes(
        [change_line(made[0], made[1], result) for made, result in calls], window
    )
    said = f"{history.NO_ANSWER[0]} is kept from them, but what was done has not been undone.]"
    notes = {"unseen": [made for made, _ in calls], "in_doubt": history.in_doubt(turns)}
    return [
        HumanMessage("[The user took some turns back here, to edit or repeat a message.]"),
        AIMessage(summary_text(said, lines), additional_kwargs={history.NOTES: notes}),
    ]


def _tools(config: AgentConfig) -> Iterator[Tool]:
    for tool in (tool for each in (config, *config.team.values()) for tool in each.tools.values()):
        yield tool
        if isinstance(tool, SubAgent):
            yield from _tools(tool.config())
