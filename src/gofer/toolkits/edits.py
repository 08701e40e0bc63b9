"""Replacing a piece of a file's text, and showing the difference."""

import re
from collections import Counter
from difflib import SequenceMatcher, unified_diff
from heapq import nlargest
from itertools import accumulate

from gofer.core.errors import ToolException
from gofer.toolkits.bounds import cut_lines

_LINE_END = re.compile(r"\r\n|\r(?!\n)|\n")
_MOST_COMPARED = 4_000_000
"""A diff's time grows with the product of its two counts of lines."""
_MOST_SEARCHED = 2_000_000
"""In a longer text, to find the nearest lines would take seconds."""


def with_newlines(text: str) -> str:
    return _LINE_END.sub("\n", text) if "\r" in text else text


def with_line_ends_of(model: str, text: str) -> str:
    return _LINE_END.sub(found[0], text) if (found := _LINE_END.search(model)) else text


def edited(name: str, text: str, old: str, new: str, replace_all: bool) -> tuple[str, int]:
    """Put `new` for `old`, whichever line ends they have, and count the places."""
    pattern = f"(?:{_LINE_END.pattern})".join(map(re.escape, _LINE_END.split(old)))
    around = re.split(pattern, text) if old else [text]
    if len(around) == 1:
        if near := _nearest(with_newlines(text), with_newlines(old)):
            raise ToolException(f"{name} lacks that text. Copy it exactly. The nearest is:\n{near}")
        raise ToolException(f"{name} lacks that text. Read it, and copy the text exactly.")
    if len(around) > 2 and not replace_all:
        raise ToolException(
            f"{name} has that text {len(around) - 1} times. "
            "Include more of what is around it, or set replace_all."
        )
    return with_line_ends_of(text, new).join(around), len(around) - 1


def _nearest(text: str, wanted: str) -> str:
    """Give the numbered lines that are most like those wanted, or nothing if none are alike."""
    if len(text) > _MOST_SEARCHED:
        return ""
    lines, sought = text.split("\n"), wanted.strip().split("\n")
    words = set(re.findall(r"[a-z0-9]+|\S", wanted.lower()))
    # Comparing is slow, so it is done only where the most of the wanted text's rare words are.
    shared = [words.intersection(re.findall(r"[a-z0-9]+|\S", line.lower())) for line in lines]
    uses = Counter(word for each in shared for word in each)
    sums = [0, *accumulate(sum(10**9 // uses[word] for word in each) for each in shared)]
    starts = range(max(len(lines) - len(sought), 0) + 1)
    likely = nlargest(
        20, starts, key=lambda start: sums[min(start + len(sought), len(lines))] - sums[start]
    )
    matcher = SequenceMatcher(None, b=(sample := _sample(sought)), autojunk=False)

    def likeness(start: int) -> float:
        """Up to 1 for how much of the wanted text is there, and 1 for how little else is."""
        matcher.set_seq1(_sample(lines[start : start + len(sought)]))
        same = sum(block.size for block in matcher.get_matching_blocks() if block.size > 1)
        return same / (len(sample) or 1) + matcher.ratio()

    score, best = max((likeness(start), -start) for start in likely)
    if score < 0.9 or not words:
        return ""
    first = max(-best - 1, 0)
    shown = enumerate(lines[first : -best + len(sought) + 1], first + 1)
    return cut_lines((f"{number}\t{line}" for number, line in shown), "Use view_file.", 4_000)


def _sample(lines: list[str]) -> str:
    return " ".join(" ".join(lines).split())[:500]


def diff(name: str, before: str, after: str) -> str:
    """Make a unified diff, which passes over the kind of line end."""
    old, new = (re.findall(r".*\n|.+", with_newlines(text)) for text in (before, after))
    if len(set(old) - set(new)) * len(set(new) - set(old)) > _MOST_COMPARED:
        head = [f"--- {name}\n", f"+++ {name}\n", f"@@ -1,{len(old)} +1,{len(new)} @@\n"]
        lines = [*head, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    else:
        lines = list(unified_diff(old, new, name, name))
    ended = (line if line[-1] == "\n" else f"{line}\n\\ No newline at the end\n" for line in lines)
    return "".join(ended).removesuffix("\n")
