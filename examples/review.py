"""A fixed process: draft, check side by side, ask a person, wait a day, publish.

    MODEL=deepseek:deepseek-flash gofer serve --agent examples/review.py:review

Give it a topic in the page. Stop the server whenever you like: the run goes on when it is back.
"""

import os
from datetime import timedelta
from pathlib import Path

from pydantic import BaseModel

from gofer import Agent, Context, Workflow, WorkflowRun, tool

MODEL = os.environ.get("MODEL", "local")


class Verdict(BaseModel):
    passed: bool
    problem: str = ""


writer = Agent(MODEL, name="writer", instructions="Write a short post. Reply with it alone.")
checkers = [
    Agent(MODEL, name=topic, instructions=f"Check this post's {topic}.", output_type=Verdict)
    for topic in ("facts", "tone")
]


@tool(needs_approval=True)
def schedule(text: str) -> str:
    """Put a post on tomorrow's list."""
    return text  # as the person who approved it left it


def publish(ctx: Context[None], text: str) -> str:
    path = Path(f"post-{ctx.run_id}.md")
    path.write_text(text, "utf-8")
    return path.name


async def review_post(run: WorkflowRun[None], topic: str) -> str:
    task = topic
    for _ in range(3):
        draft = await run.call(writer, task)
        verdicts = await run.gather(*(run.call(checker, draft) for checker in checkers))
        if not (problems := [each.problem for each in verdicts if not each.passed]):
            break
        task = f"Mend these problems: {' '.join(problems)}\n\n{draft}"
    else:
        return f"No draft passed its checks: {' '.join(problems)}"
    text = await run.call(schedule, draft)
    await run.sleep(timedelta(days=1))
    return f"Published as {await run.call(publish, text)}."


review = Workflow(review_post, [writer, *checkers, schedule, publish], store="review.db")
