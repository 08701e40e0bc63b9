"""The links and quotations in a text, and the forms in which two of them count as the same."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

SHORTEST_QUOTATION = 5
"""In words, where two Chinese characters make one. Fewer are a term, a name or irony."""

CHINESE = "[\u3400-\u9fff]"
_IN_URL = r"[^\s()<>\[\]{}|\"`“”‘’«»…—\u3000-\u303f\uff00-\uffef]"
_URL = re.compile(rf"(?i)(?:https?://|(?<![\w./@-])www\.)(?:{_IN_URL}|\({_IN_URL}*\))+")
_TARGET = re.compile(r"(?<=\])\((?:[^()\n]|\([^()\n]*\))*\)")
_CODE = re.compile(r"(?s)(```+|~~~+).*?(?:\1|\Z)|``.+?``|`[^`\n]+`")
_QUOTED = re.compile(
    r"""(?sx) “([^“”]+)” | 「([^「」]+)」 | 『([^『』]+)』 | «([^«»]+)» | „([^„“”]+)[“”]
    | (?<![A-Za-z0-9=]) "(?=\S) ([^"]+) " | ‘((?:[^‘’] | ’(?=[a-z]))+)’
    | (?<![A-Za-z0-9=]) '(?!s\b)(?=[^\W\d]) ((?:[^'] | '(?=[a-z]))+) '(?![A-Za-z])"""
)
_BLOCK_QUOTE = re.compile(r"(?m)(?:^ *> *(?![\s>*\[—–-]|(?i:note|tip|source|来源|注意)).+\n?)+")
_BY_ITS_SOURCE = re.compile(
    r"(?m)([:：]\n)\s*\n(?= *>)|^( *>.*\n)\s*\n(?=[—–\[(（]|https?:|(?i:source|来源))"
)
"""The blank line between a block quote and the line that says whose it is."""
_GAP = re.compile(r"\.{3,}|\. \. \.|[…⋯]+|\[[^\]]*\]")
_NOT_SAID = re.compile(r"(?m)^\d+\t|\[\[?(?:\d+|(?:page|slide) \d+)\]\]?")
"""Numbers of lines, pages and footnotes, which may stand in the middle of a sentence."""


class Quotation(NamedTuple):
    text: str
    pages: set[str]
    """Those that its paragraph cites."""

    def is_in(self, words: str) -> bool:
        """Its parts are there in order. They lie between ellipses and an editor's brackets."""
        position = 0
        for part in map(words_of, _GAP.split(self.text)):
            if (position := words.find(part, position)) < 0:
                return False
            position += len(part)
        return True


def prose_of(text: str) -> str:
    return _CODE.sub("[code]", text)


def links_in(text: str) -> list[str]:
    return [url.rstrip(".,;:!?'*_~\\") for url in _URL.findall(text)]


def page_of(url: str) -> str:
    """Leave out of an address all that does not choose the page."""
    url = re.sub(r"(?i)^(https?://)?(www\.)?|#(?![/!]).*|\\", "", url.strip())
    url = re.sub(r"(?<=[?&])utm_\w+=[^&]*&?", "", unquote(url.replace("&amp;", "&")))
    host, slash, rest = url.partition("/")
    return (host.lower() + slash + rest.replace("/?", "?")).rstrip("/?&.")


def pages_of(url: str, in_source: bool = False) -> set[str]:
    """Chinese puts no space after an address, so that may also end where such words begin.

    A source's is not cut at a slash, or one page of a wiki would vouch for all the others.
    """
    end = rf"(?<=[A-Za-z0-9{'' if in_source else '/'}]){CHINESE}"
    return {page_of(url), page_of(re.split(end, url)[0])}


def quotations_in(text: str) -> Iterator[Quotation]:
    text = _BY_ITS_SOURCE.sub(r"\1\2", text)
    for paragraph in re.split(r"\n\s*\n|\n(?= *(?:[-*+|]|\d+[.、])\s)", text):
        pages = {page for url in links_in(paragraph) for page in pages_of(url)}
        plain = _URL.sub("[link]", _TARGET.sub("", paragraph))
        found = ["".join(groups) for groups in _QUOTED.findall(plain)]
        if pages and not found:  # without a source, a block is as likely a note or a draft
            blocks = (re.sub(r"(?m)^ *> *", "", each) for each in _BLOCK_QUOTE.findall(plain))
            found = [re.sub(r"[—–]+[^—–]{0,40}\[.*", "", block) for block in blocks]
        for words in found:
            others, chinese = re.subn(CHINESE, " ", words)
            if len(re.findall(r"\w[\w'’.-]*", others)) + chinese / 2 >= SHORTEST_QUOTATION:
                yield Quotation(" ".join(words.split()), pages)


def words_of(text: str) -> str:
    """Only its letters and numbers, as spacing, case, punctuation and markup change in copying."""
    text = normalize("NFKC", _NOT_SAID.sub("", _TARGET.sub("", text))).casefold()
    signs = r"(?:(?<=\d)\.|(?<![a-z\d%-])-)(?=\d)"  # 1.5 is not 15, and -5 is not 5
    return "".join(re.findall(rf"[^\W_]+|{signs}", re.sub("[−–]", "-", text)))
