"""Messages, waits, summaries and crashes at any moment: nothing is lost, and nothing done twice."""

import random
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest

from gofer import Agent, Context, RunEnded, ScriptedModel, UsageError, Wait, events, tool

call = ScriptedModel.call


class Crash(BaseException):
    pass


class Story:
    def __init__(self, seed):
        self.dice, self.numbers = random.Random(seed), count()
        self.effects, self.tokens = Counter(), {}
        self.sent, self.replied, self.requests = [], [], []
        self.cancelled = False

        def act(n: int) -> str:
            """Act."""
            self.effects[n] += 1
            self.meanwhile()
            return "word " * self.dice.choice([1, 300])

        def order(ctx: Context, n: int) -> Wait:
            """Order."""
            self.tokens[n] = ctx.reply_token
            ctx.emit(act(n)[:4])
            return Wait.result()

        def ask(n: int) -> Wait:
            """Ask."""
            return Wait.question(f"{n}?")

        tools = [act, order, tool(ask, idempotent=True), tool("pay", needs_approval=True)(act)]
        tools.append(tool("last", return_direct=True)(act))
        helper = Agent(ScriptedModel(self.reply), tools[:4], name="helper", max_iterations=2)
        self.agent = Agent(ScriptedModel(self.reply, context_window=2500), [*tools, helper])

    def reply(self, request):
        self.requests.append(request)
        self.meanwhile()
        names = [spec.name for spec in request.tools if spec.name != "read_result"]
        if not names or request.tool_choice == "none" or self.dice.random() < 0.12:
            return "Done."
        chosen = self.dice.choices(names, k=self.dice.choice([1, 1, 3]))
        args = (
            {"task": "Help."} if name == "helper" else {"n": next(self.numbers)} for name in chosen
        )
        return [call(name, **each) for name, each in zip(chosen, args, strict=True)]

    def meanwhile(self):
        roll = self.dice.random()
        with suppress(RunEnded):
            if roll < 0.1:
                self.agent.send("r", text := f"<text {next(self.numbers)}>")
                self.sent.append(text)
            elif roll < 0.3 and self.tokens:
                self.give_reply(self.dice.choice(list(self.tokens)))
            elif roll < 0.303:
                self.cancelled = True
                self.agent.cancel("r")

    def give_reply(self, n):
        self.agent.reply(self.tokens[n], f"<reply {n}>")
        self.replied.append(n)

    def with_crashes(self):
        acquire = self.agent.store.acquire

        def acquire_a_mortal_log(run_id):
            log = acquire(run_id)
            append, dead = log.append, []

            def mortal_append(*args):
                roll = 1 if self.cancelled else self.dice.random()
                if not dead and roll > 0.02:
                    append(*args)
                if dead or roll < 0.04:
                    dead.append(True)
                    raise Crash

            log.append = mortal_append
            return log

        self.agent.store.acquire = acquire_a_mortal_log
        return self

    def play(self):
        while True:
            with suppress(Crash):
                result = self.agent.run("Go.", run_id="r", conversation="c")
                if result.status != "paused":
                    return result
                self.meanwhile()
                with suppress(RunEnded, UsageError):  # a cancel or a reply came first
                    self.settle(self.dice.choice(result.pending))

    def settle(self, pending):
        if pending.kind == "result":
            self.give_reply(pending.args["n"])
        elif pending.kind == "question":
            self.agent.send("r", pending.answer("Yes."))
        else:
            self.agent.send(
                "r", pending.approve() if pending.kind == "approval" else pending.deny()
            )


def is_paired(messages):
    awaited = []
    for message in messages:
        if message.type == "tool":
            if not awaited or awaited.pop(0) != message.tool_call_id:
                return False
        elif awaited:
            return False
        else:
            awaited = [each["id"] for each in message.all_calls] if message.type == "ai" else []
    return not awaited


def check(seed, crashes):
    story = Story(seed).with_crashes() if crashes else Story(seed)
    result, store = story.play(), story.agent.store
    log = store.events("r")
    assert result.reason == "cancelled" if story.cancelled else result.status == "finished"
    assert set(story.effects.values()) <= {1}
    assert all(is_paired(request.messages) for request in story.requests)
    assert is_paired(store.messages("c"))
    read = [event.text for event in log if isinstance(event, events.Received)]
    ignored = Counter(event.kind for event in log if isinstance(event, events.Ignored))
    assert read == story.sent[: len(story.sent) - ignored["text"]]
    if not story.cancelled:
        last = next(r for r in reversed(story.requests) if "helper" in [t.name for t in r.tools])
        assert [m.content for m in last.messages if m.content.startswith("<text")] == story.sent
        taken = [e.result for e in log if isinstance(e, events.CallEnded)]
        lost = [n for n in set(story.replied) if taken.count(f"<reply {n}>") != 1]
        assert len(lost) == ignored["reply"] <= crashes * len(lost)
        if not crashes:
            assert story.agent.replay("r").output == result.output


@pytest.mark.parametrize("crashes", [False, True])
def test_any_story_keeps_every_promise(crashes):
    for seed in range(150):
        check(seed, crashes)
