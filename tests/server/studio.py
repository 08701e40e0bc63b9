"""A served agent whose tools ask, wait and report. Its model is the scripted server's."""

import time
from datetime import UTC, datetime
from pathlib import Path

from gofer import Agent, Blocked, Context, Wait, ask_user, tool


@tool
def choose() -> Wait:
    """Ask for a size."""
    schema = {"type": "object", "properties": {"width": {"type": "integer"}}, "required": ["width"]}
    return Wait.question("Which size?", schema)


@tool(needs_approval=True)
def render(ctx: Context, file: str) -> Wait:
    """Render a video. The token for its result is left in the file."""
    Path(file).write_text(ctx.reply_token)
    return Wait.result(timeout=3600)


@tool
def remind(at: float) -> Wait:
    """Wait for a moment."""
    return Wait.until(datetime.fromtimestamp(at, UTC))


@tool
def caption(ctx: Context, file: str) -> str:
    """Once the file exists, have another agent write a caption."""
    ctx.emit("starting")
    ctx.emit({"stage": "waiting"})
    while not Path(file).exists():
        time.sleep(0.01)
    return Agent("openai:gpt-4o-mini").run("Write a caption.").output


@tool(needs_approval=True)
def pay(amount: int) -> str:
    """Pay some money."""
    return f"paid {amount}"


class Rules:
    def on_question(self, ctx, text):
        if "password" in text:
            raise Blocked("No passwords.")

    def before_tool(self, ctx, name, args):
        return {"amount": min(args["amount"], 100)} if name == "pay" else None


tools = [ask_user, choose, render, remind, caption, pay]
studio = Agent("openai:gpt-4o", tools, name="studio", hooks=[Rules()])
