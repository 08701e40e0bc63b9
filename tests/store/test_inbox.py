"""What is sent to a run is not lost: neither in a race between processes, nor in a crash."""

import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from store import racer

from gofer import Agent, Context, ScriptedModel, Wait, events

pytestmark = pytest.mark.process
RACER = [sys.executable, "-m", "store.racer"]
HOW = {"cwd": Path(__file__).parents[1], "stdout": subprocess.PIPE, "text": True}


class Rival:
    """Another process that sends. The loser of each race is given more of a lead in the next."""

    def __init__(self, process):
        self.process, self.lead = process, 0.0

    def begin(self, method, target):
        print(method, target, max(-self.lead, 0), file=self.process.stdin, flush=True)
        time.sleep(max(self.lead, 0))

    def outcome(self):
        return self.process.stdout.readline().strip()

    def won(self, has_won):
        self.lead += -0.0002 if has_won else 0.0002


@pytest.fixture
def rival(store, location):
    with subprocess.Popen([*RACER, "sender", location], stdin=subprocess.PIPE, **HOW) as process:
        yield Rival(process)


def test_a_text_that_races_the_end_of_its_run_is_read_once_or_refused(store, rival):
    def reply(request):
        if len(request.messages) == 1:
            rival.begin("send", request.messages[0].content)
        return str([message.content for message in request.messages].count("Wait!"))

    agent, outcomes = Agent(ScriptedModel(reply), store=store), Counter()
    for run_id in map(str, range(1000)):
        times_read = agent.run(run_id, run_id=run_id).output
        outcomes[rival.outcome(), times_read] += 1
        rival.won(times_read == "1")
    assert outcomes.keys() == {("stored", "1"), ("refused", "0")}
    assert min(outcomes.values()) > 100
    assert not any(store.due())


def test_a_reply_that_races_the_pause_is_taken_or_leaves_the_run_due(store, rival):
    def render(ctx: Context) -> Wait:
        """Render a video."""
        rival.begin("reply", ctx.reply_token)
        return Wait.result()

    def reply(request):
        return request.messages[-1].content if request.messages[1:] else racer.call("render")

    agent, outcomes = Agent(ScriptedModel(reply), [render], store=store), Counter()
    for run_id in map(str, range(200)):
        status = agent.run("Go.", run_id=run_id).status
        assert rival.outcome() == "stored"
        assert list(dict(store.due())) == ([run_id] if status == "paused" else [])
        assert agent.resume(run_id).output == "Wait!"
        outcomes[status] += 1
        rival.won(status == "finished")
    assert outcomes.keys() == {"paused", "finished"}


def test_a_kill_at_any_write_loses_no_text_reply_or_timer(store, location, tmp_path):
    command = [*RACER, "crash_everywhere", location, tmp_path]
    points = int(subprocess.run(command, check=True, **HOW).stdout)
    assert points > 30
    for run_id in map(str, range(points + 1)):
        assert racer.story(store, tmp_path, run_id) == ("Go. Rendered. First. The Blue. Last.", 1)
        assert events.Ignored not in map(type, store.events(run_id))
    assert not any(store.due())


def test_a_timer_that_was_handed_to_a_worker_is_only_put_off(store, monkeypatch):
    def nap() -> Wait:
        """Wait."""
        return Wait.result(timeout=100)

    [pending] = Agent(ScriptedModel([racer.call("nap")]), [nap], store=store).run("Go.").pending
    monkeypatch.setattr(time, "time", lambda: pending.due)
    [due] = store.due()
    store.woken(*due)
    assert not any(store.due())
    monkeypatch.setattr(time, "time", lambda: pending.due + 100)
    assert due[0] in dict(store.due())
