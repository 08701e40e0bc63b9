"""Which of its user's facts a run is shown."""

from gofer.core.events import Remembered
from gofer.drivers.jobs import Flow
from gofer.runtime.config import ActiveAgent, user_of


def read_facts(ctx: ActiveAgent) -> Flow[None]:
    """Read them before the first request. Before a later one, only drop any that were deleted."""
    run, writer = ctx.run, ctx.writer
    if run.remembered and not run.remembered.facts:
        return
    user = user_of(run.lineage[-1].started, "MemoryToolkit")
    facts = dict((yield from writer.use_store(writer.store.memories, user)))
    if run.remembered:
        # The model knows of its own calls, so those need not empty the provider's cache.
        made = (call.started for call in run.calls if call.started)
        staying = [*facts, *(call.args.get("id") for call in made if call.tool == "forget")]
        facts = {id: text for id, text in run.remembered.facts.items() if id in staying}
    if not run.remembered or facts != run.remembered.facts:
        ctx.record(Remembered(facts))
