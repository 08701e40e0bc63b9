"""An agent that does as its question says: `TOOL ARGUMENT; TOOL ARGUMENT` and so on.

Each call adds a line to the file `calls` in the working folder.
"""

import os
import signal
import sys
import time
from pathlib import Path

from gofer import Agent, HumanMessage, ModelError, ScriptedModel, ToolMessage, events, tool
from gofer.runtime.base import instruments


def log(line):
    with Path("calls").open("a", encoding="utf-8") as file:
        file.write(f"{line}\n")


def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.02)


@tool
def note(text: str) -> str:
    """Write a note."""
    log(f"note {text}")
    return text


@tool(idempotent=True)
def look(text: str) -> str:
    """Wait for the file of this name."""
    log(f"look {text}")
    wait_for(text)
    return "seen"


@tool
def send(text: str) -> str:
    """Send something, and wait for the file of this name."""
    log(f"send {text}")
    wait_for(text)
    return "sent"


@tool(needs_approval=True)
def pay(text: str) -> str:
    """Pay somebody."""
    log(f"pay {text}")
    return "paid"


@tool
def leave(text: str) -> str:
    """End the program."""
    sys.exit(text)


tools = {each.name: each for each in (note, look, send, pay, leave)}


def reply(request):
    question = next(m.content for m in reversed(request.messages) if isinstance(m, HumanMessage))
    results = [m.content for m in request.messages if isinstance(m, ToolMessage)]
    name, _, text = [*question.split("; "), ""][len(results)].partition(" ")
    if name == "fail" and not Path(text).exists():
        return ModelError("The key is wrong.")
    if name in tools:
        return ScriptedModel.call(name, text=text)
    return results[-1] if results else question


agent = Agent(ScriptedModel(reply, price=(1000, 1000)), tools.values(), name="clerk")
stranger = Agent(ScriptedModel(reply), name="stranger")


def freeze_before_calls(session):
    def freeze(event, run):
        if isinstance(event, events.CallStarted):
            os.kill(os.getpid(), signal.SIGSTOP)

    return freeze


if os.environ.get("FREEZE"):  # in the gap between storing that a call began and beginning it
    instruments.append(freeze_before_calls)
