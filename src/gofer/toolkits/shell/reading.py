"""A guess at whether commands only read. Those are run where they cannot write, so it may err."""

import re
import shlex

_PROGRAMS = """[ awk basename cat cd cmp column comm cut date df diff dirname du echo egrep fgrep
file find grep head id jq ls md5sum nl od printf pwd readlink realpath rg sed sha256sum sort stat
strings tac tail test tr tree true type uname uniq wc which whoami"""
_READER = re.compile(
    rf"(?:{'|'.join(map(re.escape, _PROGRAMS.split()))})(?: .*)?"
    r"|git (?:--no-pager |-C \S+ )*(?:(?:blame|describe|diff|grep|log|ls-files|ls-tree|rev-parse"
    r"|shortlog|show|status|stash list)(?: .*)?|(?:branch|remote|tag)(?: -[arv]+)*)",
    re.S,
)
_WRITING_OPTION = re.compile(
    r"find .*-(?:delete|exec|ok|fprint|fls)|sed (?:.* )?(?:-\w*i|--in-place)|awk .*(?:>|inplace)"
    r"|(?:sort|tree) (?:.* )?-\w*o|.* --output|uniq (?:-\S+ )*[^-]\S* [^-]",
    re.S,
)
_DISCARDED = re.compile(r"[12&]?> ?/dev/null\b|[12]?>&[12]\b")


def seems_to_read(commands: str) -> bool:
    if "$(" in commands or "`" in commands:
        return False
    lexer = shlex.shlex(_DISCARDED.sub("", commands), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    simple: list[list[str]] = [[]]
    try:
        for word in lexer:
            if re.fullmatch(r"(?:&&|[|;\n])+", word):
                simple.append([])
            elif word != "<" and re.fullmatch(r"[();<>|&\n]+", word):
                return False
            else:
                simple[-1].append(word)
    except ValueError:  # a quote is left open
        return False
    lines = map(" ".join, filter(None, simple))
    return all(_READER.fullmatch(line) and not _WRITING_OPTION.match(line) for line in lines)
