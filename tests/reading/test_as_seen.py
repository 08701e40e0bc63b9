"""What a person sees in a file is what a model reads, or it is told what is missing."""

import io
import zipfile
from concurrent.futures import ThreadPoolExecutor

import docx
import pptx
import pypdf
import pytest
import xlsxwriter
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pypdf.generic import DictionaryObject, NameObject, read_object
from support import documents

from gofer.reading import UnreadableFile, read_sections, read_text


def saved(document):
    document.save(out := io.BytesIO())
    return out.getvalue()


def photo():
    Image.new("RGB", (9, 9)).save(out := io.BytesIO(), "png")
    return out


def word(xml):
    document = docx.Document()
    document.element.body[:0] = parse_xml(f"<w:body {nsdecls('w', 'm')}>{xml}</w:body>")
    return read_text(saved(document))


def run(text, shift="baseline"):
    return f'<w:r><w:rPr><w:vertAlign w:val="{shift}"/></w:rPr><w:t>{text}</w:t></w:r>'


def field(data):
    start = f'<w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar>'
    return f'<w:r>{start}</w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'


ENTRIES = '<w:listEntry w:val="Rent"/><w:listEntry w:val="Buy"/>'


@pytest.mark.parametrize(
    ("xml", "seen"),
    [
        (run(10) + run(-6, "superscript"), "10⁻⁶"),
        (run("H") + run(2, "subscript") + run("O"), "H₂O"),
        (run(2) + run("n", "superscript"), "2^(n)"),
        (run(10) + "<w:r><w:noBreakHyphen/></w:r>" + run(20), "10-20"),
        (run(5) + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g"), "5μg"),
        ('<w:r><w:sym w:font="Wingdings 2" w:char="0052"/></w:r>', "☑"),
        ('<w:r><w:sym w:font="Webdings" w:char="F021"/></w:r>', "(a sign)"),
        (
            f"<w:r><w:ruby><w:rt>{run('hù')}</w:rt><w:rubyBase>{run('沪')}</w:rubyBase></w:ruby></w:r>",
            "沪",
        ),
        (field('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>'), "☒"),
        (field('<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>'), "☐"),
        (field(f'<w:ddList><w:result w:val="1"/>{ENTRIES}</w:ddList>'), "Buy"),
        (f'<w:fldSimple w:instr="MERGEFIELD Rent">{run("1,850")}</w:fldSimple>', "1,850"),
        (run(10) + '<w:r><w:rPr><w:position w:val="8"/></w:rPr><w:t>6</w:t></w:r>', "10⁶"),
        (run(1) + "<w:r><w:rPr><w:vanish/></w:rPr><w:t>5</w:t></w:r>", "1 (Hidden: 5)"),
        ("<w:r><w:object/></w:r>", "(An embedded object, such as an equation, not read.)"),
        ("<m:oMath><m:r><m:t>d=47</m:t></m:r></m:oMath>", "$d=47$"),
        (f"<w:del><w:r><w:delText>30</w:delText></w:r></w:del><w:ins>{run(60)}</w:ins>", "60"),
    ],
    ids=lambda value: "" if "<" in value else ascii(value),
)
def test_a_line_of_word(xml, seen):
    assert word(f"<w:p>{xml}</w:p>") == seen


def test_a_row_inside_a_forms_control_is_read():
    row = "<w:tr><w:tc><w:p>{}</w:p></w:tc><w:tc><w:p/></w:tc></w:tr>".format
    control = f"<w:sdt><w:sdtPr/><w:sdtContent>{row(run('Rope'))}</w:sdtContent></w:sdt>"
    assert "| Rope |" in word(f"<w:tbl>{row(run('Item'))}{control}</w:tbl>")


def test_clauses_keep_their_numbers():
    document = docx.Document()
    for title in ("Mooring", "Payment"):
        document.add_paragraph(title, "List Number")
        document.add_paragraph("As agreed.")
    assert "2. Payment" in read_text(saved(document))


def test_headings_are_numbered_at_their_styles_level():
    document, names = docx.Document(), nsdecls("w")
    levels = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="1"/><w:numFmt w:val="decimal"/>'
        f'<w:lvlText w:val="{label}"/></w:lvl>'
        for n, label in enumerate(["%1", "%1.%2"])
    )
    numbering = document.part.numbering_part.element
    scheme = f'<w:abstractNum {names} w:abstractNumId="99">{levels}</w:abstractNum>'
    numbering.insert(0, parse_xml(scheme))
    number = numbering.add_num(99).numId
    for level in (0, 1):
        use = f'<w:numPr {names}><w:ilvl w:val="{level}"/><w:numId w:val="{number}"/></w:numPr>'
        document.styles[f"Heading {level + 1}"].element.pPr.append(parse_xml(use))
        document.add_heading("Dues", level + 1)
    assert [place for place, _ in read_sections(saved(document))] == ["1 Dues", "1.1 Dues"]


@pytest.mark.parametrize(
    ("start", "seen"),
    [
        (3, "三"),
        (10, "十"),
        (12, "十二"),
        (20, "二十"),
        (105, "一百零五"),
        (110, "一百一十"),
        (1001, "一千零一"),
    ],
)
def test_clauses_are_counted_in_chinese_where_word_does(start, seen):
    document, names = docx.Document(), nsdecls("w")
    styles = [
        (start, "chineseCountingThousand", "第%1条"),
        (1, "japaneseCounting", "（%2）"),
        (1, "decimal", "（%3）"),
    ]
    levels = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="{first}"/><w:numFmt w:val="{kind}"/>'
        f'<w:lvlText w:val="{label}"/></w:lvl>'
        for n, (first, kind, label) in enumerate(styles)
    )
    numbering = document.part.numbering_part.element
    scheme = f'<w:abstractNum {names} w:abstractNumId="99">{levels}</w:abstractNum>'
    numbering.insert(0, parse_xml(scheme))
    number = numbering.add_num(99).numId
    for level, style in enumerate(["Heading 1", "Normal", "Normal"]):
        use = f'<w:numPr {names}><w:ilvl w:val="{level}"/><w:numId w:val="{number}"/></w:numPr>'
        document.add_paragraph("付款", style)._p.get_or_add_pPr().append(parse_xml(use))
    [(place, text)] = read_sections(saved(document))
    assert place == f"第{seen}条 付款" and "（一） 付款" in text and "（1） 付款" in text


def test_what_stands_around_words_text_is_read():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Draft 7"
    document.add_comment(document.add_paragraph("Pay in 30 days.").runs, "Make it 60.")
    document.add_picture(photo())
    table = document.add_table(3, 2)
    table.cell(1, 0).merge(table.cell(2, 0)).text = "North"
    table.cell(2, 1).text = "45"
    text = read_text(saved(document))
    assert text.startswith("(Page header: Draft 7)\n\nPay in 30 days. (Comment: Make it 60.)")
    assert "(A picture.)" in text and "| (as above) | 45 |" in text


def test_a_word_file_of_pictures_is_called_a_scan():
    (document := docx.Document()).add_picture(photo())
    with pytest.raises(UnreadableFile, match="scan"):
        read_text(saved(document))


def test_another_format_says_what_it_may_lose():
    text = read_text(rb"{\rtf1 Dues are 10{\super 6}\par}")
    assert "Dues are" in text and "raised or lowered text" in text


def test_slides_keep_their_numbers_charts_and_powers():
    deck = pptx.Presentation()
    _, second, third = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(3))
    (sales := CategoryChartData()).categories = ["North"]
    sales.add_series("Sales", [120])
    second.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, sales)
    third.shapes.title.text = "10"
    (power := third.shapes.title.text_frame.paragraphs[0].add_run()).text = "6"
    power.font._element.set("baseline", "30000")
    third.shapes.add_picture(photo(), 0, 0)
    found = dict(read_sections(saved(deck)))
    assert list(found) == ["slide 2", "slide 3"] and "| North | 120 |" in found["slide 2"]
    assert "10⁶" in found["slide 3"] and "(A picture" in found["slide 3"]


def test_a_missing_slide_does_not_renumber_the_rest():
    whole = zipfile.ZipFile(io.BytesIO(documents.slides("One", "Two")))
    with zipfile.ZipFile(out := io.BytesIO(), "w") as torn:
        for name in set(whole.namelist()) - {"ppt/slides/slide1.xml"}:
            torn.writestr(name, whole.read(name))
    with pytest.raises(UnreadableFile, match="a slide is missing"):
        read_text(out.getvalue())


@pytest.mark.parametrize(
    ("code", "seen"),
    [
        ('0.0" kg"', "1500 kg"),
        ("#,##0.00\\ [$€-407]", "1500 €"),
        ('_("$"* #,##0_);_("$"* \\(#,##0\\)', "1500 $"),
        ('0"万元"', "1500 万元"),
        ('0.0,"k"', "1500"),
    ],
)
def test_a_cell_keeps_the_unit_that_its_format_shows(code, seen):
    with xlsxwriter.Workbook(out := io.BytesIO()) as book:
        book.add_worksheet().write(0, 0, 1500, book.add_format({"num_format": code}))
    assert f"| {seen} |" in read_text(out.getvalue())


def test_a_hidden_sheet_is_told_of():
    with xlsxwriter.Workbook(out := io.BytesIO()) as book:
        book.add_worksheet("Quote").write(0, 0, "Rope")
        (costs := book.add_worksheet("Costs")).write(0, 0, "Margin")
        costs.hide()
    assert read_text(out.getvalue()) == "(Hidden sheets, not read: 1.)\n\n[sheet Quote]\n| Rope |"


def test_a_pdfs_rows_stay_together():
    rows = [("Item", "Price"), ("Rope", "120.50"), ("Chain", "87.25"), ("Buoy", "19.00")]
    assert "| Rope | 120.50 |\n| Chain | 87.25 |" in read_text(documents.pdf(documents.ruled(rows)))


def test_rows_that_the_layout_tore_apart_are_given_again():
    rows = [(f"{200 * n}.01", 2 * n + 1) for n in range(1, 9)]
    assert "400.01 | 5" in read_text(documents.pdf(documents.ruled(rows)))


def test_text_up_a_pdfs_margin_is_read():
    line = "BT /F 10 Tf 90 {} Td (The parties agree to moor at the north quay in winter.) Tj ET\n"
    page = "".join(line.format(y) for y in range(700, 200, -12))
    page += "BT /F 20 Tf 0 1 -1 0 40 300 Tm (Superseded in June) Tj ET"
    assert "Superseded in June" in read_text(documents.pdf(page.encode()))


def test_a_pdfs_comments_ticks_and_undrawn_fields_are_read():
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(documents.pdf("Lease")))
    for entries in (
        "/Subtype /Text /Contents (Void since May)",
        "/Subtype /Widget /FT /Tx /T (vessel) /V (Kestrel)",
        "/Subtype /Widget /FT /Btn /T (insured) /V /Yes /AS /Yes /AP <</N <</Yes <<>> >> >>",
    ):
        source = io.BytesIO(f"<</Type /Annot /Rect [9 9 99 29] {entries} >> ".encode())
        writer.add_annotation(0, read_object(source, writer))
    form = DictionaryObject({NameObject("/Fields"): writer.pages[0]["/Annots"]})
    writer.root_object[NameObject("/AcroForm")] = form
    writer.write(out := io.BytesIO())
    text = read_text(out.getvalue())
    assert "(Comment: Void since May)" in text and "Kestrel" in text and "☒ insured" in text


def test_a_scan_with_a_page_number_is_called_a_scan():
    pixels = ("ff" * 30 + "00ff" * 75 + "ff" * 30) * 297
    scan = f"q 600 0 0 800 0 0 cm BI /W 210 /H 297 /CS /G /BPC 8 /F /AHx ID {pixels}> EI Q"
    assert "a scan" in read_text(documents.pdf(f"{scan} BT /F 9 Tf 280 20 Td (1) Tj ET".encode()))


def test_a_pdf_that_is_cut_short_says_so():
    assert "cut short" in read_text(documents.pdf("One")[:-7])


def test_a_chinese_word_is_whole_over_a_lines_end():
    lines = [
        "员工因公出差应当事先填写申请单并经部门负责",
        "人批准后方可出行返回以后办理报销 张三 李四",
    ]
    codes = (line.encode("utf-16-be").hex() for line in lines)
    shown = " ".join(f"<{each}> Tj 0 -13 Td" for each in codes)
    text = read_text(documents.pdf(f"BT /Song 10 Tf 60 700 Td {shown} ET".encode()))
    assert "部门负责人" in text and "张三 李四" in text


def test_a_long_pdf_is_read_to_its_end():
    assert read_sections(documents.pdf(*["Page"] * 1_001))[-1].place == "page 1001"


def test_pdfs_are_read_side_by_side():
    files = [documents.pdf(*[f"File {n}"] * 5) for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        for number, sections in enumerate(pool.map(read_sections, files)):
            assert [text for _, text in sections] == [f"File {number}"] * 5


@pytest.mark.parametrize(
    ("html", "seen"),
    [
        ("10<sup>6</sup> of CO<sub>2</sub>", "10⁶ of CO₂"),
        ("<table><tr><td rowspan=2>Winter<td>11<tr><td>14</table>", "| (as above) | 14 |"),
        ("<table><tr><td>SSO<td><img alt=Yes></table>", "| SSO | (A picture: Yes) |"),
        ("<table><tr><td>SSO<td><i class=tick title=Yes></i></table>", "| SSO | Yes |"),
        ("<table><tr><td>SSO<td><svg aria-label=Yes></svg></table>", "| SSO | Yes |"),
        ("<table><tr><td>Menu<td><h1>通知</h1><p>放假</table>", "# 通知\n\n放假"),
        ("<table><tr><td>SSO<td><img src=y.png></table>", "| SSO | (A picture.) |"),
        ("<html><body><p>One</p></body></html><p>Two</p>", "One\n\nTwo"),
        ("<head><title>T</title><custom-tag>One</custom-tag><p>Two", "Two"),
        ("<input type=checkbox checked>Tea", "☒ Tea"),
        ("<select><option>Rent<option selected>Buy</select>", "Buy"),
        ("<math alttext='x^2'><msup><mi>x</mi><mn>2</mn></msup></math>", "$x^2$"),
        ("<math><msup><mn>10</mn><mn>6</mn></msup></math>", "10^(6)"),
        (
            "<strike>$9</strike> <span style='text-decoration:line-through'>$8</span>",
            "~~$9~~ ~~$8~~",
        ),
        ("<ol type=I start=4><li>One<li value=9>Two</ol>", "* IV. One\n* IX. Two"),
        ("<ol reversed><li>One<li>Two</ol>", "* 2. One\n* 1. Two"),
        ("<table><tr><td>SSO<td><i class='fa-check'></i></table>", "(A picture: fa-check)"),
        ("<span role=img aria-label='4 stars'></span>", "4 stars"),
        ("<span class=votes>12</span><span class=views>3</span>", "12 3"),
        ("<span lang=en>20</span><span lang=zh>24</span>", "2024"),
        ("<p>19<span hidden>190</span>", "19 190"),
        ("<table><caption>Fees</caption><tr><th>a|b<th>c</table>", "| a\\|b | c |\n| --- | --- |"),
        ("<font>a" * 600 + " end", "a end"),
        ("<div>a" * 600 + " end", "a end"),
    ],
    ids=lambda value: "" if "<" in value else ascii(value),
)
def test_a_piece_of_html(html, seen):
    assert seen in read_text(html.encode(), "page.html")
