"""An agent whose deeds go in a ledger, and the processes in which tests run it and kill it."""

import itertools
import json
import multiprocessing
import os
import sys
from pathlib import Path

from gofer import Agent, AIMessage, ScriptedModel, tool
from gofer.core.messages import ProviderState
from gofer.store.leased_log import SqlLog

KILL = 9  # Windows has no name for it, and ends the process with this status
QUESTION = "Settle the order."
MANAGER = [[("stock", "bolts"), ("mail", "ada"), ("mail", "bob")], [("clerk", "Pay for 螺栓.")]]
CLERK = [[("stock", "cash"), ("mail", "bank")], [("pay", "40")]]


class Ledger:
    """What really happened, whatever the journal says."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()

    def note(self, kind, what):
        with self.path.open("a") as file:
            file.write(json.dumps([kind, what]) + "\n")

    def read(self, *kinds):
        lines = map(json.loads, self.path.read_text().splitlines())
        return [(kind, what) for kind, what in lines if kind in kinds]


def result_of(name, task):
    return {"tool": name, "done": task}


def manager(location, ledger):
    """It makes parallel calls, then hands over to a sub-agent, whose payment needs approval."""

    def deed(name, **options):
        def do(task: str) -> dict:
            """Do it."""
            ledger.note(name, task)
            return result_of(name, task)

        return tool(name, **options)(do)

    def model(name, turns):
        def reply(request):
            ledger.note("request", repr([request.tools, *map(fields, request.messages)]))
            turn = sum(message.type == "ai" for message in request.messages)
            if turn == len(turns):
                return f"{name} is done: {request.messages[-1].content}"
            calls = [{"name": n, "args": {"task": t}, "id": f"{n}-{t}"} for n, t in turns[turn]]
            return AIMessage(tool_calls=calls, state=ProviderState("scripted", {"z": 1, "a": turn}))

        return ScriptedModel(reply)

    tools = [deed("stock", idempotent=True), deed("mail")]
    pay = deed("pay", needs_approval=True)
    clerk = Agent(model("clerk", CLERK), [*tools, pay], name="clerk")
    return Agent(model("manager", MANAGER), [*tools, clerk], store=location)


def fields(message):
    return {name: getattr(message, name) for name in message.__dataclass_fields__}


def settle(agent, run_id):
    result = agent.run(QUESTION, run_id=run_id, conversation=run_id)
    return agent.resume(run_id, *(pending.approve() for pending in result.pending))


def die_at(point):
    """Point 0 is just before the first write, point 1 just after it, and so on."""
    append, points = SqlLog.append, itertools.count()

    def pass_a_point():
        if next(points) == point:
            os.kill(os.getpid(), KILL)

    def deadly(*args):
        pass_a_point()
        append(*args)
        pass_a_point()

    SqlLog.append = deadly


def crash(location, folder, point):
    die_at(point)
    settle(manager(location, Ledger(f"{folder}/{point}.log")), str(point))


def crash_everywhere(location, folder, crash=crash):
    """Start runs 0, 1, 2... each in a process that dies at that point, until one gets through."""
    for point in itertools.count():
        process = multiprocessing.Process(target=crash, args=(location, folder, point))
        process.start()
        process.join()
        if abs(process.exitcode) != KILL:
            print(point)
            sys.exit(process.exitcode)


def work(location, name):
    """Make 100 runs of one step, in a conversation that every other worker is in too."""

    def double(n: int) -> int:
        """Double a number."""
        return 2 * n

    def reply(request):
        last = request.messages[-1]
        if last.type == "tool":
            return last.content
        return ScriptedModel.call("double", n=int(last.content))

    print(flush=True)
    sys.stdin.read()  # so that all begin together, on a store that does not exist yet
    agent = Agent(ScriptedModel(reply), [double], store=location)
    for number in range(100):
        question = str(int(name) * 100 + number)
        agent.run(question, run_id=question, conversation=f"topic {number // 2}")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
