"""No character of an answer is lost to Markdown, in the page's tree or on a terminal."""

import io
import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from gofer.cli.markdown import Answer
from gofer.server.markdown import read_markdown

# Each is text, however like Markdown it looks.
LITERALS = [
    "5元*3件*2箱", "长*宽*高", "a**2 + b**2", "(a+b)**2 - (a-b)**2", "3*10+2*(6)**2",
    "x**-1 * y**-2", "2 * 3 * 4", "__init__.py", "__name__", "snake_case_name", "src/**/*.py",
    "**/node_modules/**", "*.py和*.js", "COUNT(*)", "/* note */", "^a.*b.*$", "138****1234",
    "张*三和李*四", "张**，李**。", "~5 to ~10", "好的~~谢谢~~", r"C:\Users\me\.config",
    r"\\server\share", r"C:\*.txt", r"\d+\.\d+", r"\(x_1\)", r"$\hat{y}_i + \sum_{j} x^*$",
    r"\*a\*", "<b>", "List<int>", "<std::vector>", "&amp;", "&#8238;", "[1]",
    "handlers[name](event)", "f[0]()", "![a](b.png)", "#20414", '[a](https://example.com "title")',
    "<https://example.com/a_b_>",
]  # fmt: skip
# These could begin a span, or are text only at the start of a line.
LINES = [
    "长**2 + 宽**2", "f(*args, **kwargs)", "*args和**kwargs", "_private_name", "张**先生和李**女士",
    "[1]: https://example.com/a", "[^1]: A note", ">= 3", ">>> print(1)", "> 100 元", ">", "#",
    "# Press #", "Title\n=====", "def f():\n    return 1", "ends in \\\nnext",
    "张**（男）和李**（女）", "欧阳**(35岁)与司马**(40岁)", "张**和李**都来了", "王***的和刘***的",
    "138****5678 和 139****1234", "张**、李**、王**", "张*、李*", "北京市**区**路",
    "王**（139****1234）与刘**（138****1111）",
    "钱**【VIP】和孔**【普通】", "（a+b）**2 和（c）**3",
]  # fmt: skip


def tree(text):
    return json.loads(read_markdown([text]).body)[0]


def written(nodes, tags=False):
    def one(node):
        if isinstance(node, str):
            return node
        inside = "".join(f"{value} " for value in node["attributes"].values())
        inside += written(node["children"], tags)
        return f"<{node['tag']}>{inside}</>" if tags else inside

    return "".join(map(one, nodes))


def printed(text, width=200):
    console = Console(file=io.StringIO(), width=width)
    console.print(Answer([text]))
    return "\n".join(line.rstrip() for line in console.file.getvalue().splitlines()).strip("\n")


@pytest.mark.parametrize("text", LITERALS + LINES)
def test_what_only_looks_like_markdown_stays(text):
    assert written(tree(text), tags=True) == f"<p>{text}</>"
    assert printed(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("**重要：**内容", "<strong>重要：</>内容"),
        ("请看**《条款》**和**“说明”**。", "请看<strong>《条款》</>和<strong>“说明”</>。"),
        ("共**100**元，**总价**200元", "共<strong>100</>元，<strong>总价</>200元"),
        ("用Python**很**快，**GPT-4**(推荐)", "用Python<strong>很</>快，<strong>GPT-4</>(推荐)"),
        ("**Note:** *one*, _two_ (~~3~~).", "<strong>Note:</> <em>one</>, <em>two</> (<s>3</>)."),
        ("这是**（重要）**的", "这是<strong>（重要）</>的"),
        ("请注意**（重要）请勿回复**", "请注意<strong>（重要）请勿回复</>"),
        ("张**（男）的订单**已退款**", "张**（男）的订单<strong>已退款</>"),
        (
            "北京市**朝阳区**的**小李**有一张**票**",
            "北京市<strong>朝阳区</>的<strong>小李</>有一张<strong>票</>",
        ),
        ("**是**/**否**", "<strong>是</>/<strong>否</>"),
        ("***all*** **a *b***", "<em><strong>all</></> <strong>a <em>b</></>"),
        ("**a**2 + b**2**", "<strong>a**2 + b**2</>"),
        ("**`a**b`** **$5** **.env**", "<strong><code>a**b</></> <strong>$5</> <strong>.env</>"),
        ("[**a**](https://b.c/d_(e))", "<a>https://b.c/d_(e) <strong>a</></>"),
    ],
)
def test_real_emphasis_is_rendered(text, shown):
    assert written(tree(text), tags=True) == f"<p>{shown}</>"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("3. a\n7. b\n7. c\n\n007) d", ["3. a", "7. b", "7. c", "007) d"]),
        ("42.", ["42."]),
        ("+ added\n- removed", ["+ added", "- removed"]),
        ("| a | b |\n|---|---|\n| 1 | 2 | extra |\n| 3 | `x|y` |", ["2 | extra", "x|y"]),
        ("```print(1)\nprint(2)\n```", ["print(1)", "print(2)"]),
        ("![a chart](https://example.com/c.png)", ["a chart", "https://example.com/c.png"]),
        ("> " * 120 + "deep", ["deep"]),
    ],
)
def test_blocks_keep_their_markers_and_their_surplus(text, parts):
    for shown in written(tree(text)), printed(text):
        assert [part for part in parts if part not in shown] == []


def test_a_narrow_terminal_folds_a_table_and_shows_one_that_cannot_fit_as_written():
    folded = printed(f"| a | b |\n|---|---|\n| {'x' * 50} | y |", width=20)
    assert (folded.count("x"), folded.count("|")) == (50, 0)
    assert printed("|列" * 30 + "\n" + "|-" * 30, width=20).count("列") == 30


PLACES = ["{}", "# {} end", "- {}", "5. {}", "> So {}", "**So** {} *it is*", "| a |\n|---|\n| {} |"]


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(LITERALS), min_size=1, max_size=4),
    st.sampled_from([" ", ", ", "，", " 和 "]),
    st.sampled_from(PLACES),
)
def test_literals_do_not_pair_up_with_each_other(literals, between, place):
    text = place.format(line := between.join(literals))
    assert line in written(tree(text))
    assert line in printed(text, width=400)


MARKS = [*"*_~`#>-+|[]()!\\<&;:. \n", "**", "```", "\n\n", "\n|-|-|\n", "](https://e.co)", "    "]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*MARKS, "字", "1", "é"]), max_size=30), st.integers(8, 60))
def test_no_mix_of_marks_loses_a_letter_or_a_digit(pieces, width):
    text = "".join(pieces)
    for shown in written(tree(text)), printed(text, width):
        assert Counter(filter(str.isalnum, text)) <= Counter(shown)
