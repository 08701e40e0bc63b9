"""The main text of a web page, with its links and its date, or the text of any other document."""

import re
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple
from urllib.parse import urldefrag, urljoin, urlsplit

from gofer.core.errors import ToolException
from gofer.core.text import shorten
from gofer.extras import needs_extra
from gofer.reading import NotText, Section, UnreadableFile, read_sections
from gofer.reading.documents import by_heading
from gofer.reading.formats import is_binary_document
from gofer.toolkits.web.download import ELSEWHERE, Download

with needs_extra("web"):
    import htmldate
    from w3lib.encoding import html_to_unicode

    from gofer.reading.html import NEVER_SHOWN, drop, markdown, parse, words

_TEXT = re.compile(r"^text/|[/+](json|xml|yaml|toml|javascript)$")
_FRAME = """//nav | //dialog | //*[@role='navigation' or @role='dialog' or @role='banner'
    or @role='contentinfo'] | (//header[not(.//h1)] | //footer)[not(ancestor::main
    | ancestor::article | ancestor::section | ancestor::blockquote | ancestor::*[@role='main'])]"""
_NEXT_PAGE = re.compile(r"(?i)\W*(next|older)( page| posts)?\W*|\W*下一?页\W*")
_DATE_NAME = re.compile(r"(?i)(\b|_|pub|post)(date|time)(\b|_)|publish|posted")
_DATE_LABEL = re.compile(
    r"(?i)(发布|发表|更新)(时间|日期)|^\s*(published|posted|(last )?updated)\b"
)


class Content(NamedTuple):
    sections: list[Section]
    date: str = ""


def content_of(found: Download) -> Content:
    start = found.body[:1024].lstrip().lower()
    if not is_binary_document(found.body):  # servers give documents all sorts of media types
        if "html" in found.media_type or start.startswith((b"<!doctype html", b"<html")):
            return _web_page(found)
        if _TEXT.search(found.media_type):
            return Content([Section("", _decoded(found).replace("\r\n", "\n"))])
    try:
        return Content(read_sections(found.body, urlsplit(found.url).path))
    except NotText:
        problem = f"{found.url} is {found.media_type}, not a web page, a document or text"
    except UnreadableFile as error:
        problem = f"{found.url} cannot be read: {error.reason}"
    raise ToolException(f"{problem}. {ELSEWHERE}")


def _decoded(found: Download) -> str:
    # As a browser does: the header and the page's own tag come before any guess.
    declared = f"charset={found.charset or ''}"
    return html_to_unicode(declared, found.body)[1]


def _web_page(found: Download) -> Content:
    tree = parse(_decoded(found))
    title, date = shorten(words(tree.find("head/title")), 200), _date(tree)
    if text := _main_text(tree, found.url):
        parts = by_heading(text if title in text[:300] else f"# {title}\n\n{text}")
        return Content([Section(p, text.strip()) for p, text in parts if text.strip()], date)
    raise ToolException(f"{found.url} has no readable text. It may need JavaScript. {ELSEWHERE}")


def _date(tree: Any) -> str:
    """Take only what the page marks as its date. htmldate would also take one from the text."""
    marked = tree.makeelement("html")
    marked.extend([marked.makeelement("head"), marked.makeelement("body")])
    marked[0].extend(map(deepcopy, tree.xpath("//meta | //script[@type='application/ld+json']")))
    for element in tree.iter("time", "span", "div", "p", "td", "li", "em", "small"):
        names = f"{element.tag} {element.get('class')} {element.get('id')}"
        is_date = _DATE_NAME.search(names) or _DATE_LABEL.search(element.text or "")
        if is_date and len(element) < 10 and len(said := words(element)) < 150:
            marked[1].append(copy := marked.makeelement("time", {"class": "date"}))
            copy.text = element.get("datetime") or re.sub(r"(?<=\d) ?[年月] ?", "-", said).replace(
                "日", " "
            )
    first, last = (
        htmldate.find_date(marked, extensive_search=False, original_date=original)
        for original in (True, False)
    )
    return f"{first}, updated {last}" if first and last and last > first else first or last or ""


def _main_text(tree: Any, url: str) -> str:
    _resolve_links(tree, url)
    drop(tree, f"//head | {NEVER_SHOWN}")
    # These may be in a menu, though they are how a reader gets further.
    onward = [a for a in tree.xpath("//a[@href]") if _NEXT_PAGE.fullmatch(words(a))]
    links = {link.get("href"): words(link) for link in onward}
    # A page that is nothing but menus is an index.
    drop(content := deepcopy(tree), _FRAME)
    tree = content if len(words(content)) > len(words(tree)) / 20 else tree
    # Some pages mark only their start as the main part, or mark an empty shell.
    mains = tree.xpath("//main | //*[@role='main']")
    main = next((each for each in mains if len(words(each)) > len(words(tree)) / 2), tree)
    text = markdown(main, links=True)
    lost = [f"[{label}]({href})" for href, label in links.items() if href not in text]
    return "\n".join([text, "\nMore links:", *lost]) if lost else text


def _resolve_links(tree: Any, url: str) -> None:
    """Make each link whole, and leave as plain words those that lead to no other page."""
    base = url
    with suppress(ValueError):
        base = urljoin(url, tree.xpath("string(//base/@href)"))
    for frame in tree.xpath("(//iframe | //frame | //embed)[@src][not(ancestor::noscript)]"):
        frame.tag, frame.text, frame.attrib["href"] = "a", "(An embedded page)", frame.get("src")
    for link in tree.xpath("//a"):
        target = ""
        with suppress(ValueError):
            target = urljoin(base, link.get("href", "#").strip())
        if target.startswith(("http:", "https:", "mailto:")) and (
            urldefrag(target).url != urldefrag(url).url
        ):
            link.set("href", target.replace(" ", "%20"))
            link.attrib.pop("title", None)
            if not words(link):
                link.text = link.xpath("string(.//img/@alt)")
                drop(link, ".//img")
        else:
            link.drop_tag()
