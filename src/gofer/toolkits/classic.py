"""What classic's ready-made agents for SQL and JSON have in common."""

from gofer.prompts.templates import PromptTemplate

_FORMAT = """\
To use a tool, write these lines and wait for its Observation:

Thought: what you need next
Action: one of {tool_names}
Action Input: what to give the tool

Once you know the answer, write:

Final Answer: the answer"""

_SUFFIX = "Question: {input}\nThought:{agent_scratchpad}"


def react_prompt(
    prefix: str, format_instructions: str | None, suffix: str | None
) -> PromptTemplate:
    parts = [prefix, "{tools}", format_instructions or _FORMAT, suffix or _SUFFIX]
    return PromptTemplate.from_template("\n\n".join(parts))
