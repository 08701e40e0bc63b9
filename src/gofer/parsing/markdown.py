"""Markdown as models write it. The terminal and the page both show what this reads.

Models mix Markdown with sums, paths and code, and do not escape those. So a mark is taken out only
where it is plainly a mark. In doubt it is shown, which is at worst untidy.
"""

import re
from collections.abc import Callable

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.parser_block import RuleFuncBlockType
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

MAX_DEPTH = 50

InlineRule = Callable[[StateInline, bool], bool]

# Most marks must stand outside words, unlike those of `长*宽*高` and `a_b`.
_OPENS = re.compile(r"(?<![\w)\]}\\/.^])(\*|_|~~)(?![\s.,;:!?)\]}/=，。；：！？）、])")
_CLOSES = re.compile(r"(?<![\s(\[{/\\])(\*|_|~~)(?![\w({/]|\.\w)")
_SURNAME = "[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董潘袁蔡蒋杜苏]"
# Bold may touch Chinese, which has no spaces. It may not touch an operand, as in `a**2`, nor mask a
# name or a place, as in `张**先生`, `张**（男）` and `北京市**区**路`.
_OPENS_BOLD = re.compile(
    r"(?<!\\)(?!(?<=[A-Za-z\d)\]}])\*++[!-~])(?!(?<=\w)\*++(先生|女士|小姐|[省市区县镇路街]\*))"
    rf"(?!(?<={_SURNAME})\*++[(（【][^)）】]{{0,40}}[)）】](?!\*))"
    r"\*{2,3}(?![\s*,;:!?)\]}/=，。；：！？）、])"
)
_CLOSES_BOLD = re.compile(r"(?<![\s(\[{])(?!(?<=[A-Za-z\d)])\*+-?\d)\*{2,3}(?!\*|/\*\.)")
# From one mark to the next, if they do the same job.
_REPEATED = re.compile(
    r"\*[A-Za-z\d][^*]*(?<=[\w)）])\*+[A-Za-z\d]"  # `长**2 + 宽**2`, `*args和**kwargs`
    r"|(?<=\w\*)\*[(（【][^*]*\w\*+[(（【]"  # `欧阳**（男）和司马**（女）`
    rf"|((?<={_SURNAME}\*)|(?<={_SURNAME}\*\*))\*[^*]+{_SURNAME}\*"  # `张**和李**`
)
_ADDRESS = re.compile(r"\]\((https?://|mailto:)[^\s\\]+\)$", re.IGNORECASE)
_LANGUAGE = re.compile(r"([A-Za-z][\w+#-]*)?", re.ASCII)


def parse_markdown(text: str) -> list[Token]:
    """HTML, entities, backslashes, references, line ends and indents all stay text."""
    blocks = _parser.parse(text)
    if any(block.level > MAX_DEPTH for block in blocks):  # the parser drops what is far deeper
        return [Token("code_block", "code", 0, content=text)]
    for block in blocks:
        if block.type == "list_item_open":
            block.attrs["marker"] = block.info + block.markup.replace("*", "•")
        elif block.type == "fence" and not _LANGUAGE.fullmatch(block.info.strip()):
            block.info, block.content = "", f"{block.info}\n{block.content}"
    return blocks


def _paired(rule: InlineRule) -> InlineRule:
    """Decide anew which of a rule's marks may open or close a span."""

    def read(state: StateInline, silent: bool) -> bool:
        text, start, known = state.src, state.pos, len(state.delimiters)
        if not rule(state, silent):
            return False
        is_bold = text.startswith("**", start)
        opens = (_OPENS_BOLD if is_bold else _OPENS).match(text, start)
        closes = (_CLOSES_BOLD if is_bold else _CLOSES).match(text, start)
        if is_bold and _REPEATED.match(text, max(text.rfind("*", 0, start), 0), state.pos + 1):
            closes = None
        for mark in state.delimiters[known:]:
            mark.open = bool(opens and opens.end() == state.pos)
            mark.close = bool(closes and closes.end() == state.pos)
        return True

    return read


def _part_unequal(state: StateInline) -> None:
    """Markdown would pair a `*` with half of a `**`."""
    inside_links = [meta["delimiters"] for meta in state.tokens_meta if meta]
    for marks in (state.delimiters, *inside_links):
        for mark in marks:
            if mark.end >= 0 and {mark.length, marks[mark.end].length} == {1, 2}:
                mark.end = -1


def _addressed(rule: InlineRule) -> InlineRule:
    """A link needs an address and no more, so `handlers[name](event)` is none."""

    def read(state: StateInline, silent: bool) -> bool:
        start = state.pos
        is_link = rule(state, True) and _ADDRESS.search(state.src, start, state.pos)
        state.pos = start
        return bool(is_link) and rule(state, silent)

    return read


def _unless(pattern: str, rule: RuleFuncBlockType) -> RuleFuncBlockType:
    is_text = re.compile(pattern).match
    return lambda state, line, *rest: not is_text(getLine(state, line)) and rule(state, line, *rest)


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A row's last cell also takes those that have no heading."""
    known = len(state.tokens)
    if not rules_block.table(state, start, end, silent):
        return False
    rows: dict[int, list[Token]] = {}
    for token in state.tokens[known:]:
        if token.type == "inline" and token.map:
            rows.setdefault(token.map[0], []).append(token)
    for line, cells in rows.items():
        written = escapedSplit(re.sub(r"^\||(?<!\\)\|$", "", getLine(state, line).strip()))
        cells[-1].content = "|".join(written[len(cells) - 1 :]).strip()
    return True


_parser = MarkdownIt("js-default")
_parser.disable(["autolink", "entity", "escape", "lheading", "newline", "reference"])
_inline, _block = _parser.inline.ruler, _parser.block.ruler
_inline.at("emphasis", _paired(rules_inline.emphasis.tokenize))
_inline.at("strikethrough", _paired(rules_inline.strikethrough.tokenize))
_parser.inline.ruler2.after("balance_pairs", "unequal", _part_unequal)
_inline.at("link", _addressed(rules_inline.link))
_inline.at("image", _addressed(rules_inline.image))
# `alt` names the blocks that a rule may cut short.
_block.at("table", _table, {"alt": ["paragraph"]})
_heading = _unless(r"(.*\s)?#+\s*$", rules_block.heading)
_block.at("heading", _heading, {"alt": ["paragraph", "blockquote"]})
# Not `>= 3`, `>>> print()` or `> 100`.
_quote = _unless(r">(\S|\s*$| [$¥￥]?\d+(?!\d|[.)] ))", rules_block.blockquote)
_block.at("blockquote", _quote, {"alt": ["paragraph", "blockquote", "list"]})
