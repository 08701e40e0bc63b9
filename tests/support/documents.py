"""Small PDF and Office files, made by libraries other than the ones that read them."""

import io

import docx
import pptx
import pypdf
import xlsxwriter
from pypdf.generic import DecodedStreamObject, NameObject, read_object

_FONTS = b"""<</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>
/Song <</Type /Font /Subtype /Type0 /BaseFont /STSong-Light /Encoding /UniGB-UCS2-H
/DescendantFonts [<</Type /Font /Subtype /CIDFontType0 /BaseFont /STSong-Light
/CIDSystemInfo <</Registry (Adobe) /Ordering (GB1) /Supplement 2>> >>] >> >> >> """


def _saved(save):
    save(out := io.BytesIO())
    return out.getvalue()


def pdf(*pages, password=None):
    """A page that is None has a picture and no text. One of bytes is drawn as they say."""
    writer = pypdf.PdfWriter()
    for text in pages:
        page, content = writer.add_blank_page(600, 800), DecodedStreamObject()
        page[NameObject("/Resources")] = read_object(io.BytesIO(_FONTS), writer)
        drawing = "0 0 99 99 re f" if text is None else f"BT /F 9 Tf 20 700 Td ({text}) Tj ET"
        content.set_data(text if isinstance(text, bytes) else drawing.encode() * (text != ""))
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner")
    return _saved(writer.write)


def ruled(rows):
    """Draw a table for `pdf`, one whole column after another."""
    right, foot = 55 + 100 * len(rows[0]), 712 - 16 * len(rows)
    lines = [f"55 {y} m {right} {y} l S" for y in range(foot, 713, 16)]
    lines += [f"{x} 712 m {x} {foot} l S" for x in range(55, right + 1, 100)]
    for across, column in enumerate(zip(*rows, strict=True)):
        for down, cell in enumerate(column):
            lines.append(f"BT /F 10 Tf {60 + 100 * across} {700 - 16 * down} Td ({cell}) Tj ET")
    return "\n".join(lines).encode()


def word(sections, table=()):
    document = docx.Document()
    for heading, text in sections.items():
        document.add_heading(heading)
        document.add_paragraph(text)
    if table:
        grid = document.add_table(0, len(table[0]))
        for row in table:
            for cell, text in zip(grid.add_row().cells, row, strict=True):
                cell.text = text
    return _saved(document.save)


def slides(*titles, notes=""):
    deck = pptx.Presentation()
    for title in titles:
        slide = deck.slides.add_slide(deck.slide_layouts[0])
        slide.shapes.title.text = title
    slide.notes_slide.notes_text_frame.text = notes
    return _saved(deck.save)


def workbook(**sheets):
    """Each sheet is a dictionary from a row's first cell, such as A1, to the row's values."""

    def save(out):
        with xlsxwriter.Workbook(out, {"default_date_format": "yyyy-mm-dd"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for cell, row in rows.items():
                    sheet.write_row(cell, row)

    return _saved(save)
