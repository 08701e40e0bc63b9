"""The tool with which a model asks its user."""

from gofer.core.wait import Wait
from gofer.tools.decorator import tool


@tool(idempotent=True, parallel=False, pinned=True)
def ask_user(question: str) -> Wait:
    """Ask the user something that only they can tell you, and wait for the answer."""
    return Wait.question(question)
