"""The other processes of test_inbox.py: one that sends, and many that are killed."""

import itertools
import os
import sys
import time
from datetime import UTC, datetime, timedelta

from store import office
from support.served import until

from gofer import Agent, Context, RunEnded, ScriptedModel, Wait, ask_user
from gofer.drivers.blocking import run_sync
from gofer.runtime.base import first_event, open_session

call = ScriptedModel.call


def sender(location):
    """For each line, wait and then `send` to a run or `reply` to a token. Print how that went."""
    agent = Agent(ScriptedModel([]), store=location)
    for method, target, seconds in map(str.split, sys.stdin):
        time.sleep(float(seconds))
        try:
            getattr(agent, method)(target, "Wait!")
            print("stored", flush=True)
        except RunEnded:
            print("refused", flush=True)


def story(location, folder, run_id):
    """Take a run to its end from wherever it is, as a server and those around it would.

    The server works only on a run that is due, and a sender repeats only what did not return.
    """
    ledger = office.Ledger(f"{folder}/{run_id}.log")

    def once(name, method, *args, **options):
        if ("sent", name) not in ledger.read("sent"):
            method(*args, **options)
            ledger.note("sent", name)

    def render(ctx: Context) -> Wait:
        """Have an effect."""
        ledger.note("render", ctx.reply_token)
        return Wait.result()

    def nap() -> Wait:
        """Wait a moment."""
        return Wait.until(datetime.now(UTC) + timedelta(seconds=0.05))

    def reply(request):
        calls = [call("render"), call("nap"), call("ask_user", question="Which?")]
        if (step := sum(message.type == "tool" for message in request.messages)) < len(calls):
            return calls[step]
        once("last", agent.send, run_id, "Last.", id="last")
        return " ".join(m.content.split()[0] for m in request.messages if m.type != "ai")

    def work(run):
        run_sync(open_session(agent, run, unattended=True).flow())

    def step():
        if run_id in dict(agent.store.due()):
            work(run_id)
        run = agent.store.load(run_id)
        for pending in run.pending:
            if pending.tool == "render" and (tokens := ledger.read("render")):
                once("first", agent.send, run_id, "First.", id="first")
                once("reply", agent.reply, tokens[0][1], "Rendered.")
            elif pending.kind == "question":
                once("answer", agent.send, run_id, pending.answer("Blue."))
            elif pending.kind == "uncertain":
                once(pending.id, agent.send, run_id, pending.approve())
        return run.finished

    agent = Agent(ScriptedModel(reply), [render, nap, ask_user], store=location)
    if run_id not in [run.id for run in agent.store.runs(limit=1000)]:
        started = first_event(agent, "Go.", run_id=run_id)
        until(lambda: not agent.store.database.leased([run_id]))
        work(started)
    return until(step, 30).output, len(ledger.read("render"))


def crash(location, folder, point):
    """Point 0 is just before the first write of any kind, point 1 just after it, and so on."""
    database = type(Agent(ScriptedModel([]), store=location).store.database)
    write, points = database.write, itertools.count()

    def pass_a_point():
        if next(points) == point:
            os.kill(os.getpid(), office.KILL)

    def deadly(*args, **options):
        pass_a_point()
        try:
            return write(*args, **options)
        finally:
            pass_a_point()

    database.write = deadly
    story(location, folder, str(point))


def crash_everywhere(location, folder):
    office.crash_everywhere(location, folder, crash)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
