"""A text reaches a run that is in a long call, and costs that call nothing."""

import asyncio
from contextlib import suppress

import pytest

from gofer import Agent, HookFailed, ScriptedModel, events, open_store

call = ScriptedModel.call


class Mask:
    seen = 0

    def on_question(self, ctx, text):
        self.seen += text != "Go"
        if text == "Break.":
            raise RuntimeError
        return text.replace("4111", "[card]")


@pytest.mark.parametrize("text", ["Use 4111.", "Break."])
def test_it_passes_the_hooks_and_is_logged_before_the_call_ends(run, tmp_path, text):
    store, hook = open_store(tmp_path / "runs.db"), Mask()

    async def work() -> list[str]:
        """Work until the text has been looked at."""
        await Agent(ScriptedModel([]), store=store).asend("r", text)
        while True:
            await asyncio.sleep(0.02)
            logged = [e.text for e in store.events("r") if isinstance(e, events.Received)]
            if logged or (hook.seen and text == "Break."):
                return logged

    model = ScriptedModel([call("work"), "Done."])
    with suppress(HookFailed):
        run(Agent(model, [work], hooks=[hook], store=store), "Go", run_id="r")
    [ended] = [e for e in store.events("r") if isinstance(e, events.CallEnded)]
    if text == "Break.":
        assert (ended.result, store.run("r").status) == ([], "failed")
    else:
        assert ended.result == ["Use [card]."] and hook.seen == 1
        assert [m.type for m in model.requests[1].messages] == ["human", "ai", "tool", "human"]
