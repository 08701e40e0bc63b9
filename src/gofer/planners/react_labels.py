"""The labels of ReAct text, such as `Action:`, in the many ways that models write them."""

import re
from typing import NamedTuple

_WORDS = {
    "input": r"(?:action|tool)[ \t\\_-]*+(?:\d++ )?input|(?:行动|动作|操作|工具)(?:输入|参数)"
    r"|(?P<short>input|arguments|parameters|输入|参数)",
    "action": r"action(?: name)?|行动|动作|(?P<other>tool|操作|工具)",
    "answer": r"final[ \\_-]*+answer|最终(?:答案|回答|回复)",
    "observation": r"observation|观察(?:结果)?|观测",
    "thought": r"thought|思考|想法",
    "question": r"question|问题",
}
_WORD = "(?:{})".format("|".join(f"(?P<{kind}>{words})" for kind, words in _WORDS.items()))
_ON_ITS_LINE = re.compile(
    r"^(?P<indent>[ \t\ufeff]*+)(?:```)?(?:(?P<heading>\#++) *+|[-*>•] ++|\d++[.)] *+)?"
    rf"(?P<open>\*\*|__|[*`])?{_WORD}(?: ?\d++)?(?P<shut>(?P=open))?[ \t]*+"
    r"(?:[:：](?(shut)|(?P<late>(?P=open))?)|(?(heading)\r?$|(?!)))",
    re.I | re.M,
)
_IN_A_LINE = re.compile(
    r"""(?<![A-Za-z"'`“‘*])(?P<open>\*\*)?(?:(?P<input>Action Input|行动输入)|(?P<action>Action|行动)"""
    r"|(?P<answer>Final Answer|最终答案)|(?P<observation>Observation))"
    r"(?P<shut>(?P=open))? ?[:：](?(shut)|(?P<late>(?P=open))?)"
)
_THINKING = re.compile(r"^<think>.*?(?:</think>|\Z)", re.S | re.M)
_END_TOKEN = re.compile(r"(?:<[|｜](?:im_end|eot_id|end)[\w▁]*+[|｜]>|<end_of_turn>)\s*+\Z")


class Label(NamedTuple):
    kind: str
    start: int
    end: int
    inline: bool
    closing: str
    """The markup that is still open after the colon, as in `**Action: search**`."""


def find_labels(text: str) -> list[Label]:
    """Find the labels that begin a line, and those in mid-line that the reply cannot do without."""
    if "<think>" in text:
        text = _THINKING.sub(lambda block: " " * len(block[0]), text)
    labels: list[Label] = []
    for found in _ON_ITS_LINE.finditer(text):
        last = labels[-1].kind if labels else ""
        if found["short"] and last != "action":
            continue
        is_code = found["indent"] and found[0].islower() and labels and _is_flush(text, labels[-1])
        if not (last in ("input", "answer") and (is_code or found["other"])):
            labels.append(_label(found, inline=False))
    kinds = {label.kind for label in labels}
    if {"action", "input"} <= kinds or ("answer" in kinds and "input" not in kinds):
        return labels
    taken = {label.end for label in labels}
    inline = [
        _label(found, True) for found in _IN_A_LINE.finditer(text) if found.end() not in taken
    ]
    return sorted(labels + inline, key=lambda label: label.start)


def without_leftovers(text: str) -> str:
    """Remove what a server leaves of the text that it stops at: `Observ`, or an end token."""
    text = _END_TOKEN.sub("", text)
    kept, newline, line = text.rstrip().rpartition("\n")
    word = line.strip("*#` \t")
    is_leftover = word and any(stop.startswith(word) for stop in ("Observation", "观察结果"))
    return kept if newline and (is_leftover or line == "**") else text


def _is_flush(text: str, label: Label) -> bool:
    return not text[label.start].isspace()


def _label(found: re.Match[str], inline: bool) -> Label:
    kind = next(kind for kind, word in found.groupdict().items() if word and kind in _WORDS)
    closing = "" if found["shut"] or found["late"] else found["open"] or ""
    return Label(kind, found.start(), found.end(), inline, closing)
