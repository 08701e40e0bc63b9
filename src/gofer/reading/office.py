"""Word files and slides as Markdown. anydoc converts them, once what it would pass over in their
XML has been put there as text."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import anydoc
from lxml import etree

from gofer.reading.marks import AS_ABOVE, PICTURE, SCANNED, box, picture, shifted
from gofer.reading.text import Refused

_Parts = dict[str, list[Any]]
"""A file's XML trees, by the name of their root element."""

_ROOT = re.compile(
    rb"<(?:\w+:)?(document|footnotes|endnotes|hdr|ftr|comments|styles|numbering|presentation|sld|notes)\s"
)
_SPARE = re.compile("/glossary/|stylesWithEffects")  # copies, with the same roots
_EMPTY_HEADER = re.compile(r"^\|(?:  \|)+\n(\|(?: --- \|)+\n)(\|.*\n)", re.M)
_OFF = ("0", "false", "off")
_NEW_SLIDE = "\ue000slide\ue000"
_COUNTED = re.compile("\ue001([0-9]+)\ue001")
_SLIDE_MARK = f"""<sp xmlns="http://schemas.openxmlformats.org/presentationml/2006/main"><txBody>
<p xmlns="http://schemas.openxmlformats.org/drawingml/2006/main"><pPr><buNone/></pPr>
<r><rPr b="0" i="0"/><t>{_NEW_SLIDE}</t></r></p></txBody></sp>"""
_UNMARKED = (
    "(In this format, raised or lowered text reads as ordinary text, so 10⁶ as 106, and page "
    "headers and pictures may be left out. A copy saved as .docx or .pptx reads better.)"
)
# These fonts draw other signs than their characters' codes stand for.
_SYMBOLS = {
    "Symbol": dict(
        zip(
            "abcdefghijklmnopqrstuvwxyzDFGLPQSW-£³¹»±´¸°¥®",
            "αβχδεφγηιϕκλμνοπθρστυϖωξψζΔΦΓΛΠΘΣΩ−≤≥≠≈±×÷°∞→",
            strict=True,
        )
    ),
    "Wingdings": dict(zip("o¨ûüýþà", "☐☐✗✓☒☑→", strict=True)),
    "Wingdings 2": dict(zip("£OPRST", "☐✗✓☑☒☒", strict=True)),
}


def sections(data: bytes) -> str | list[tuple[str, str]] | None:
    """Give each slide, or a document as one text. A workbook or an unknown file gives None."""
    match anydoc.format_from_bytes(data):
        case None | "xlsx" | "ods":
            return None
        case "docx":
            text = _COUNTED.sub(_in_chinese, _markdown(_edited(data, _edit_word)))
            if PICTURE in text and not text.replace(PICTURE, "").strip():
                raise Refused(SCANNED)
            return text
        case "pptx":
            slides = _markdown(_edited(data, _edit_slides)).split(_NEW_SLIDE)[1:]
            return [(f"slide {number}", text) for number, text in enumerate(slides, 1)]
    return f"{_UNMARKED}\n\n{_markdown(data)}"


def _markdown(data: bytes) -> str:
    try:
        text = anydoc.to_markdown_bytes(data, ocr="reject")  # "hosted" would upload the file
    except anydoc.ResourceLimitError as error:
        raise Refused(f"it is too large ({error}). Split it") from None
    return _EMPTY_HEADER.sub(r"\2\1", text)  # the first row is more often a header than not


def _edited(data: bytes, edit: Callable[[_Parts], None]) -> bytes:
    parts: _Parts = {}
    trees = {}
    parser = etree.XMLParser(resolve_entities=False)
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        for name in dict.fromkeys(old.namelist()):
            content = b"" if "/media/" in name else old.read(name)
            if not _SPARE.search(name) and (root := _ROOT.search(content, 0, 300)):
                trees[name] = etree.fromstring(content, parser)
                parts.setdefault(root[1].decode(), []).append(trees[name])
            else:
                new.writestr(name, content)
        edit(parts)
        for name, tree in trees.items():
            new.writestr(name, etree.tostring(tree, encoding="utf-8"))
    return out.getvalue()


def _all(parts: _Parts, roots: str, path: str) -> list[Any]:
    trees = (tree for root in roots.split() for tree in parts.get(root, ()))
    return [each for tree in trees for each in tree.iterfind(".//" + _anywhere(path))]


def _anywhere(path: str) -> str:
    """Match in any namespace, as the strict variant of each format has its own."""
    return re.sub(r"(\w+)", r"{*}\1", path)


def _value(element: Any, path: str = ".", name: str = "val") -> str | None:
    """Give an attribute of what is at `path`: "" if that lacks it, and None if nothing is there."""
    if (found := element.find(_anywhere(path))) is None:
        return None
    return next((value for key, value in found.items() if key.rpartition("}")[2] == name), "")


def _add(parent: Any, path: str, text: str, at: int = 0) -> None:
    """Put a text into `parent`, inside new elements of its namespace."""
    for name in path.split("/"):
        parent.insert(at, parent := parent.makeelement(etree.QName(parent, name)))
        at = 0
    parent.text = text


def _replace(element: Any, text: str) -> None:
    element.clear()
    element.tag, element.text = etree.QName(element, "t"), text


def _shift(run: Any, up: bool) -> None:
    for text in run.iterfind("{*}t"):
        text.text = shifted(text.text or "", up)


def _lines(element: Any) -> Iterator[str]:
    for paragraph in element.iter("{*}p"):
        pieces = paragraph.iter("{*}t", "{*}tab", "{*}br")
        yield " ".join("".join(each.text or " " for each in pieces).split())


def _edit_word(parts: _Parts) -> None:
    def found(path: str) -> list[Any]:
        return _all(parts, "document footnotes endnotes hdr ftr", path)

    for tree in [*parts.get("document", ()), *parts.get("footnotes", ())]:
        # Bookmarks would become HTML anchors, and a table's rows are lost inside a form's control.
        etree.strip_elements(tree, "{*}bookmarkStart", "{*}sdtPr", "{*}sdtEndPr")
        etree.strip_tags(tree, "{*}sdt", "{*}sdtContent", "{*}customXml")
    styles = {_value(style, name="styleId"): style for style in _all(parts, "styles", "style")}
    comments = {_value(each, name="id"): each for each in _all(parts, "comments", "comment")}
    for look in dict.fromkeys(found("r/rPr/vertAlign/..") + found("r/rPr/rStyle/..")):
        style = styles.get(_value(look, "rStyle"), look)
        shift = _value(look, "vertAlign") or _value(style, "rPr/vertAlign")
        if shift in ("superscript", "subscript"):
            _shift(look.getparent(), shift == "superscript")
    for height in found("r/rPr/position"):  # in half points. One or two only align a line
        run, by = height.getparent().getparent(), _value(height) or ""
        if re.fullmatch(r"-?([5-9]|\d\d)", by) and re.fullmatch(r"-?\d", run.findtext("{*}t", "")):
            _shift(run, int(by) > 0)
    for hidden in found("r/rPr/vanish"):
        for text in hidden.getparent().getparent().iterfind("{*}t"):
            if _value(hidden) not in _OFF:
                text.text = f" (Hidden: {text.text or ''}) "
    for embedded in found("r/object"):
        _add(embedded.getparent(), "t", "(An embedded object, such as an equation, not read.)")
    for use in found("p/pPr/pStyle"):  # or headings are numbered 1, 2, 3 for 1, 1.1, 1.2
        numbering = styles.get(_value(use), use).find("{*}pPr/{*}numPr[{*}ilvl]")
        if numbering is not None and use.getparent().find("{*}numPr") is None:
            use.addnext(deepcopy(numbering))
    for levels in dict.fromkeys(_all(parts, "numbering", "lvl/..")):
        _mark_chinese_numbers(levels.findall("{*}lvl"))
    for merge in found("tc/tcPr/vMerge"):
        if _value(merge) != "restart":
            _add(merge.getparent().getparent(), "p/r/t", AS_ABOVE, at=1)
        merge.getparent().remove(merge)
    for field in found("r/fldChar/ffData"):
        _add(field.getparent().getparent(), "t", _chosen(field))
    for hyphen in found("noBreakHyphen"):
        _replace(hyphen, "-")
    for ruby in found("ruby"):
        _replace(ruby, "".join(each.text or "" for each in ruby.iterfind("{*}rubyBase//{*}t")))
    for symbol in found("sym"):
        code = chr(int(_value(symbol, name="char") or "0", 16) % 256)
        _replace(symbol, _SYMBOLS.get(_value(symbol, name="font") or "", {}).get(code, "(a sign)"))
    for use in found("commentReference"):
        if (comment := comments.get(_value(use, name="id"))) is not None:
            _replace(use, f" (Comment: {' '.join(_lines(comment)).strip()})")
    for drawing in found("r/drawing") + found("r/pict"):
        if drawing.find(".//{*}blip") is not None or drawing.find(".//{*}imagedata") is not None:
            about = drawing.find(".//{*}docPr")
            description = "" if about is None else about.attrib.pop("descr", "")
            _add(drawing.getparent(), "t", picture(description))
    for chunk in found("altChunk"):
        parent = chunk.getparent()
        _add(parent, "p/r/t", "(An embedded file, not read.)", at=parent.index(chunk))
    for body in _all(parts, "document", "body"):
        for root, name in (("ftr", "Page footer"), ("hdr", "Page header")):
            lines = [line for tree in parts.get(root, ()) for line in _lines(tree)]
            lines += [watermark.get("string", "") for watermark in _all(parts, root, "textpath")]
            if kept := [line for line in dict.fromkeys(lines) if line and not line.isdigit()]:
                _add(body, "p/r/t", f"({name}: {' / '.join(kept)})")


def _mark_chinese_numbers(levels: list[Any]) -> None:
    """anydoc counts in digits, which would make one label of the two levels （一） and （1）."""
    for level in (each for each in levels if "Counting" in (_value(each, "numFmt") or "")):
        number = f"%{int(_value(level, name='ilvl') or 0) + 1}"
        for label in (each.find("{*}lvlText") for each in levels if each.find("{*}isLgl") is None):
            for key, text in () if label is None else label.items():
                label.set(key, text.replace(number, f"\ue001{number}\ue001"))


def _in_chinese(number: re.Match[str]) -> str:
    places = zip(reversed(number[1]), ("", "十", "百", "千"), strict=False)
    words = ["零一二三四五六七八九"[int(digit)] + unit * (digit != "0") for digit, unit in places]
    return re.sub("^一(?=十)|(?<=.)零+$|零(?=零)", "", "".join(reversed(words)))


def _chosen(field: Any) -> str:
    """Give what an old form's box or list shows. Its text fields hold ordinary runs."""
    if (tick := field.find("{*}checkBox")) is not None:
        states = (_value(tick, "checked"), _value(tick, "default"), "0")
        return box(next(each for each in states if each is not None) not in _OFF)
    entries = [_value(each) or "" for each in field.iter("{*}listEntry")]
    number = int(_value(field, "ddList/result") or _value(field, "ddList/default") or 0)
    return "".join(entries[number : number + 1])


def _edit_slides(parts: _Parts) -> None:
    for style in _all(parts, "sld notes", "r/rPr"):
        if (height := float(style.get("baseline", "0").rstrip("%"))) != 0:
            _shift(style.getparent(), height > 0)
    for about in _all(parts, "sld", "pic/nvPicPr/cNvPr"):
        about.set("descr", picture(about.get("descr", "")))
    trees = _all(parts, "sld", "cSld/spTree")
    if len(trees) < len(parts["presentation"][0].findall("{*}sldIdLst/*")):
        raise Refused("it is damaged (a slide is missing)")
    for shapes in trees:  # anydoc runs the slides together
        shapes.insert(0, etree.fromstring(_SLIDE_MARK))
