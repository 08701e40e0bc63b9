"""HTML as Markdown, with all the text that a browser shows."""

import re
from string import ascii_lowercase
from typing import Any

from lxml import etree, html
from markdownify import MarkdownConverter

from gofer.reading.marks import AS_ABOVE, box, picture, shifted

NEVER_SHOWN = "//script | //style | //template | //datalist | //option[not(@selected)]"
# Old pages are laid out with tables, and a cell of Markdown holds only one line.
_LAYOUT = """.//table[@role='presentation' or count(.//td | .//th) = 1
    or not(tr/th | */tr/th) and (.//table | .//h1 | .//h2 | .//pre)]"""
_ICONS = """.//svg | (.//*[@role='img'] | .//td//*[@aria-label or @title or self::i[@class]])
    [not(normalize-space())][not(self::img)]"""
_STRUCK = ".//strike | .//*[contains(@style, 'line-through')][self::span or self::p or self::b]"
# A style sheet or a script sets these apart from their neighbours.
_APART = """.//summary | .//button | .//label | .//*[@hidden or @role='cell' or @role='columnheader'
    or contains(translate(@style, ' ', ''), 'display:none')]"""
_ROMAN = [
    ten + one
    for ten in ("", "x", "xx", "xxx")
    for one in ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
][1:]
_FORMULAS = {"msup": "{}^({})", "msub": "{}_({})", "mfrac": "({})/({})", "mroot": "{}^(1/{})"}


class _Converter(MarkdownConverter):
    def convert_sup(self, el: Any, text: str, parent_tags: set[str]) -> str:
        return shifted(text, up=el.name == "sup")

    convert_sub = convert_sup

    def convert_td(self, el: Any, text: str, parent_tags: set[str]) -> str:
        return (
            " " + text.strip().replace("\n", " ").replace("|", "\\|") + " |" * _span(el, "colspan")
        )

    convert_th = convert_td


def parse(text: str) -> Any:
    text = re.sub(r"(?i)</(html|body)\s*>", "", text)  # a browser shows what follows them too
    # Without huge_tree, all that follows 256 tags left open is dropped.
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    return html.document_fromstring(f"<html>{text}".encode(errors="replace"), parser)


def drop(tree: Any, path: str) -> None:
    for element in tree.xpath(path):
        element.drop_tree()


def words(element: Any) -> str:
    return "" if element is None else " ".join(element.text_content().split())


def markdown(tree: Any, links: bool = False) -> str:
    """Convert an element, which is changed on the way."""
    drop(tree, f"//head | {NEVER_SHOWN}")
    for icon in tree.xpath(_ICONS):
        name = picture(icon.get("class", "")) if icon.tag == "i" else words(icon)
        _replace(icon, icon.get("aria-label") or icon.get("title") or name)
    for image in tree.xpath(".//img"):
        alt = image.get("alt", "").strip()  # one with none is an ornament, unless it is in a cell
        _replace(image, picture(alt) if alt or image.getparent().tag == "td" else "")
    for formula in tree.xpath(".//math[@alttext or .//annotation]"):
        _replace(formula, f"${formula.get('alttext') or words(formula.find('.//annotation'))}$")
    for part in reversed(list(tree.iter(*_FORMULAS))):
        if len(part) == 2:
            _replace(part, _FORMULAS[part.tag].format(*map(words, part)))
    for struck in tree.xpath(_STRUCK):
        struck.tag = "s"
    _keep_apart(tree)
    for each in tree.xpath(".//ol[@type!='1' or @reversed or li/@value]"):
        _number(each)
    for caption in tree.xpath(".//table/caption | .//table/colgroup"):  # or there is no header
        caption.tag = "p"
        caption.getparent().addprevious(caption)
    for field in tree.xpath(".//input[@type='checkbox' or @type='radio']"):
        _replace(field, box("checked" in field.attrib))
    for table in tree.xpath(_LAYOUT):
        for part in table.xpath(". | tr | tr/td | tr/th | */tr | */tr/td | */tr/th"):
            part.tag = "div"
    for table in tree.xpath(".//table[.//@rowspan]"):
        _fill_spans(table)
    etree.strip_tags(tree, "span", "font")
    for deep in tree.xpath(".//*[ancestor::*[150]]"):  # markdownify would run out of stack
        deep.tag, deep.text = "span", f" {deep.text or ''}"
    etree.strip_tags(tree, "span")
    converter = _Converter(
        heading_style="atx",
        strip=[] if links else ["a"],
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    return str(converter.convert(html.tostring(tree, encoding="unicode", with_tail=False))).strip()


def _replace(element: Any, text: str) -> None:
    element.clear(keep_tail=True)
    element.tag, element.text = "span", text and f" {text} "


def _keep_apart(tree: Any) -> None:
    """Two figures in a row, such as counts of votes and of views, must not become one."""
    for each in tree.xpath(_APART):
        each.text, each.tail = f" {each.text or ''}", f" {each.tail or ''}"
    for span in tree.xpath(".//span[not(ancestor::pre | ancestor::code)]"):
        if not span.tail and (after := span.getnext()) is not None and after.tag == "span":
            # A word processor's export may cut one number in two, but gives the parts no class.
            is_other = span.get("class") != after.get("class")
            if is_other and words(span)[-1:].isdigit() and words(after)[:1].isdigit():
                span.tail = " "


def _number(ordered: Any) -> None:
    """Write out the marks of a list, which Markdown would number 1, 2, 3."""
    items, step = ordered.findall("li"), -1 if "reversed" in ordered.attrib else 1
    number = _integer(ordered.get("start"), len(items) if step < 0 else 1)
    ordered.tag, kind = "ul", ordered.get("type", "")
    marks = {"a": ascii_lowercase, "i": _ROMAN}.get(kind.lower(), ())
    for item in items:
        number = _integer(item.get("value"), number)
        mark = marks[number - 1] if 0 < number <= len(marks) else str(number)
        item.text = f"{mark.upper() if kind.isupper() else mark}. {item.text or ''}"
        number += step


def _fill_spans(table: Any) -> None:
    """Put a cell in each place that one from above covers, or its neighbours would move left."""
    last_rows: dict[int, int] = {}
    for number, row in enumerate(table.xpath("tr | */tr")):
        column = 0
        for cell in row.xpath("td | th"):
            while last_rows.get(column, -1) >= number:
                cell.addprevious(filler := row.makeelement(cell.tag))
                filler.text, column = AS_ABOVE, column + 1
            for _ in range(_span(cell, "colspan")):
                last_rows[column], column = number + _span(cell, "rowspan") - 1, column + 1


def _span(cell: Any, name: str) -> int:
    return min(max(_integer(cell.get(name), 1), 1), 1_000)


def _integer(value: str | None, default: int) -> int:
    return int(value) if value and len(value) < 10 and value.strip().isdecimal() else default
