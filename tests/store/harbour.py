"""The agent behind `fixtures/format2`, which the release of that format wrote.

It does as its question says: `TOOL NUMBER; TOOL NUMBER` and so on.
"""

from gofer import Agent, ScriptedModel, tool


class Careful:
    def on_question(self, ctx, question):
        return question.replace("4111-x", "****") + "!"

    def before_tool(self, ctx, name, args):
        return {"n": min(args["n"], 100)}


def reply(request):
    if not request.tools:
        return "They spoke of tides."
    asked = max(n for n, message in enumerate(request.messages) if message.type == "human")
    steps = [*request.messages[asked].content.rstrip("!").split("; "), ""]
    results = [message.content for message in request.messages[asked:] if message.type == "tool"]
    if results and request.messages[-2].tool_calls[0]["args"] == {"n": 98}:
        return "Enough."  # by then the first results have been left out, and cannot be counted
    name, _, number = steps[len(results)].partition(" ")
    if name in ("read", "ship", "pay"):
        return ScriptedModel.call(name, n=int(number))
    return results[-1][:8] if results else steps[0][:12]


def agent(store=None, deed=lambda name, n: None):
    @tool(idempotent=True)
    def read(n: int) -> str:
        """Read."""
        deed("read", n)
        return "潮" * n * 4

    def ship(n: int) -> str:
        """Ship."""
        deed("ship", n)
        return f"Sent {n}."

    @tool(needs_approval=True)
    def pay(n: int) -> str:
        """Pay."""
        deed("pay", n)
        return f"Paid {n}."

    model = ScriptedModel(reply, context_window=1200)
    return Agent(model, [read, ship, pay], name="harbour", hooks=[Careful()], store=store)
