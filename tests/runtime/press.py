"""A workflow and a team whose deeds go in a ledger, and the processes in which they are killed."""

import sys
from decimal import Decimal
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from store.office import Ledger, crash_everywhere, die_at

from gofer import Agent, ScriptedModel, StepFailed, ToolException, Workflow, tool

call = ScriptedModel.call


def deed(name, ledger, **options):
    def do(task: str) -> Decimal:
        """Do it."""
        ledger.note("deed", task)
        if task == "refused":
            raise ToolException("It was refused.")
        return Decimal(len(task))

    return tool(name, **options)(do)


def model(name, ledger, *moves):
    def reply(request):
        ledger.note("request", f"{name} {len(request.messages)}")
        return moves[sum(message.type == "ai" for message in request.messages)]

    return ScriptedModel(reply)


def workflow(location, ledger):
    mail, pay = deed("mail", ledger), deed("pay", ledger, needs_approval=True)
    clerk = Agent(model("clerk", ledger, call("mail", task="bank"), "7"), [mail], output_type=int)

    async def both(run, name):
        return await run.call(mail, f"{name} 1") + await run.call(mail, f"{name} 2")

    async def process(run, question):
        total = sum(await run.gather(run.call(clerk, question), run.call(twice, "ada")))
        try:
            await run.call(mail, "refused")
        except StepFailed:
            total += await run.call(pay, await run.ask("To whom?"))
        await run.sleep(0)
        return str(total + await run.call(mail, "receipt"))

    twice = Workflow(both, [mail])
    return Workflow(process, [clerk, twice, mail, pay], store=location)


def team(location, ledger):
    mail, pay = deed("mail", ledger), deed("pay", ledger, needs_approval=True)
    moves = [call("transfer_to_billing"), call("mail", task="ada")], call("pay", task="40"), "Paid."
    billing = Agent(model("billing", ledger, *moves), [pay], name="billing")
    return Agent(model("desk", ledger, *moves), [mail], handoffs=[billing], store=location)


def settle(agent, run_id, done=()):
    """Finish a run as a person would, who can look up whether an uncertain call took effect."""

    def decide(pending):
        if pending.kind == "question":
            return pending.answer("bo")
        if (task := pending.args["task"]) not in done:
            return pending.approve()
        assert pending.kind == "uncertain"
        return pending.deny() if task == "refused" else pending.use(str(len(task)))

    result = agent.run("Settle it.", run_id=run_id, conversation=run_id)
    while result.pending:
        result = agent.resume(run_id, *map(decide, result.pending))
    return result


def crash(location, folder, point):
    die_at(point)
    make = globals()[Path(folder).name]
    settle(make(location, Ledger(f"{folder}/{point}.log")), str(point))


if __name__ == "__main__":
    crash_everywhere(*sys.argv[1:], crash)
