"""A worker restores a run's user and context, and applies its hooks."""

from gofer import Workers

PROGRAM = '''
from dataclasses import dataclass
from gofer import Agent, Context, ScriptedModel

@dataclass
class Shop:
    region: str

def whoami(ctx: Context[Shop]) -> str:
    """Say who asks."""
    return f"{ctx.user} in {ctx.data.region}"

class Mark:
    def on_question(self, ctx, question):
        return question.replace("4111", "****") + "!"

def reply(request):
    first, last = request.messages[0], request.messages[-1]
    done = last.type == "tool"
    return f"{first.content} {last.content}" if done else ScriptedModel.call("whoami")

agent = Agent(ScriptedModel(reply), [whoami], hooks=[Mark()])
'''


def test_a_question_is_screened_once_by_the_client_or_else_by_the_worker(fleet):
    class Mark:
        def on_question(self, ctx, question):
            return question.replace("4111", "****") + "!"

    def stored():
        tables = "gofer_events", "gofer_runs"
        return str([fleet.client.store.database.read(f"SELECT * FROM {name}") for name in tables])

    who = {"user": "u1", "context": {"region": "eu"}}
    careful = Workers(fleet.address, fleet.url, task_queue=fleet.queue, hooks=[Mark()])
    run_ids = [careful.submit("Card 4111", run_id="a", **who)]
    assert "Card 4111" not in stored()
    run_ids.append(fleet.client.submit("Card 4111", run_id="b", **who))
    fleet.command.write("clerk.py", PROGRAM)
    fleet.hire()
    assert [fleet.result(run_id).output for run_id in run_ids] == ["Card ****! u1 in eu"] * 2
    assert "card 4111" not in stored().lower()
    assert fleet.client.submit("Card 4111", run_id="b", **who) == "b"
