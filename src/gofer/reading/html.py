"""HTML as Markdown, with all the text that a browser shows."""

import re
from typing import Any

from lxml import etree, html
from markdownify import MarkdownConverter

from gofer.reading.marks import AS_ABOVE, box, picture, shifted

NEVER_SHOWN = "//script | //style | //template | //datalist | //option[not(@selected)]"
# Old pages are laid out with tables, and a cell of Markdown holds only one line.
_LAYOUT = """.//table[@role='presentation' or count(.//td | .//th) = 1
    or not(tr/th | */tr/th) and (.//table | .//h1 | .//h2 | .//pre)]"""
_ICONS = ".//svg | .//td//*[@aria-label or @title][not(normalize-space())][not(self::img)]"


class _Converter(MarkdownConverter):
    def convert_sup(self, el: Any, text: str, parent_tags: set[str]) -> str:
        return shifted(text, up=el.name == "sup")

    convert_sub = convert_sup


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
        _replace(icon, icon.get("aria-label") or icon.get("title") or words(icon))
    for image in tree.xpath(".//img"):
        alt = image.get("alt", "").strip()  # one with none is an ornament, unless it is in a cell
        _replace(image, picture(alt) if alt or image.getparent().tag == "td" else "")
    for formula in tree.xpath(".//math[@alttext or .//annotation]"):
        _replace(formula, f"${formula.get('alttext') or words(formula.find('.//annotation'))}$")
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
    value = cell.get(name, "").strip()
    return min(max(int(value), 1), 1_000) if value.isdecimal() else 1
