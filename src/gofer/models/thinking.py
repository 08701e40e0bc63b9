"""Reasoning that a server left in the text of a reply."""

import re

_BLOCK = re.compile(r"\s*+(?:Thought:\s*+)?<(think|thinking|reasoning)>(.*?)(?:</\1>|\Z)", re.S)
# Some templates put the opening tag in the prompt. One in mid-line is only being talked about.
_LONE_END = re.compile(r"^</think>|(?<! )</think>(?=[ \t\r]*+\n|\w)", re.M)


def split_thinking(text: str) -> tuple[str, str]:
    """Return the reasoning that a text opens with, and the rest."""
    if "<" not in text:
        return "", text
    if block := _BLOCK.match(text):
        return block[2].strip(), text[block.end() :].lstrip()
    if end := _LONE_END.search(text):
        before = text[: end.start()]
        if "<think>" not in before and before.count("```") % 2 == 0:
            return before.strip(), text[end.end() :].lstrip()
    return "", text
