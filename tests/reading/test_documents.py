import io
import os
import zipfile
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import documents

from gofer.reading import Section, UnreadableFile, decode, passages, read_sections, read_text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("姓名,金额\r\n张三,12", "gbk"),
        ("import os\nx = 1  # 注释\n", "gbk"),
        ("姓名,金額\n張三,12 這是測試", "big5"),
        ("Müller;Köln;12,5 €", "cp1252"),
        ("Привет, мир", "cp1251"),
        ("id,名称", "utf-8-sig"),
        ("id\t名称", "utf-16"),
        ("\x1b[31m错误\x1b[0m\n" * 4, "utf-8"),
        ("1+2-3 +AGE- ~{ab~}", "utf-8"),
        pytest.param("a,1\n" * 100_000 + "é", "utf-8", id="late"),
        pytest.param("x = 1\n" * 9_000 + "# 计算总金额\n" + "y = 2\n" * 99, "gbk", id="sparse"),
        pytest.param("a,1\n" * 9_000 + "São Paulo,crème", "cp1252", id="sparse latin"),
        ("\ufeffid\t名称", "utf-16-be"),
        ("", "utf-8"),
    ],
)
def test_text_is_read_and_can_be_written_back(text, encoding):
    found = decode(data := text.encode(encoding))
    assert found.text == text
    assert found.text.encode(found.encoding) == data


def test_the_euro_sign_of_windows_gbk_is_read():
    assert decode("价格5".encode("gbk") + b"\x80", encoding="GBK").text == "价格5€"
    with pytest.raises(UnreadableFile, match="not gbk text"):
        decode(b"\xff\xff", encoding="gbk")


@given(st.text("ab .\n中。"), st.integers(4, 40))
def test_passages_are_small_and_lose_only_spaces(text, size):
    pieces = [each.text for each in passages([Section("", text)], size=size)]
    assert all(0 < len(piece.encode()) <= size for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


def test_ascii_counts_as_utf8():
    assert decode(b"plain").encoding == "utf-8"


def test_a_programs_output_is_never_refused():
    assert decode(b"ok\0\xff\0\0\x01", errors="replace").text.startswith("ok")


def test_a_pdf_is_read_by_page_whatever_its_name(tmp_path):
    (path := tmp_path / "download").write_bytes(documents.pdf("One", "", "Three"))
    assert read_sections(path) == [("page 1", "One"), ("page 3", "Three")]
    assert read_text(path) == "[page 1]\nOne\n\n[page 3]\nThree"


def test_a_scanned_page_among_others_is_named():
    assert "[page 2]\n(A picture or a scan" in read_text(documents.pdf("One", None))


def test_a_pdf_that_only_restricts_editing_is_read():
    assert read_sections(documents.pdf("Open", password="")) == [("page 1", "Open")]


def test_word_is_read_by_heading_with_its_tables():
    data = documents.word(
        {"Leave": "25 days.", "报销": "a_b * 2"}, [["city", "cap"], ["沪", "600"]]
    )
    leave, expenses = read_sections(data)
    assert leave == ("Leave", "# Leave\n\n25 days.")
    assert expenses.place == "报销"
    assert "a_b * 2" in expenses.text and "| 沪 | 600 |" in expenses.text


def test_slides_are_read_with_their_notes():
    found = read_sections(documents.slides("Plan", "预算", notes="Keep it low"))
    assert found == [("slide 1", "## Plan"), ("slide 2", "## 预算\n\n> Keep it low")]


def test_a_workbook_is_read_by_sheet():
    data = documents.workbook(Sales={"A1": ["007", 3, 0.1 + 0.2, date(2024, 5, 1)]}, Empty={})
    assert read_sections(data) == [("sheet Sales", "| 007 | 3 | 0.3 | 2024-05-01 |")]


def test_html_loses_its_scripts_and_keeps_its_headings():
    page = '<meta charset="gbk"><script>x()</script><style>p{}</style><h2>价格</h2><p>十元</p>'
    assert read_sections(page.encode("gbk"), "A.HTM") == [("价格", "## 价格\n\n十元")]


def test_a_comment_in_code_is_not_a_heading():
    text = "Intro\r\n# Setup\r\n```sh\r\n# comment\r\n```\r\n## Use\r\nGo"
    assert [place for place, _ in read_sections(text.encode(), "a.md")] == ["", "Setup", "Use"]
    assert len(read_sections(text.encode(), "a.py")) == 1


def archive(**members):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as zipped:
        for name, data in members.items():
            zipped.writestr(name, data)
    return out.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("a.pdf", documents.pdf("", None), "may be a scan"),
        ("a.pdf", documents.pdf("Hi", password="x"), "encrypted"),
        ("a.pdf", documents.pdf("Hi")[:100], "damaged"),
        ("a.pdf", b"<html>Sign in</html>", "not a .pdf file"),
        ("a.docx", documents.word({"A": "b"})[:500], "damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        ("a.doc", b"\xd0\xcf\x11\xe0" + bytes(100), "damaged"),
        ("a.zip", archive(a="b"), "of another kind"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0", "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_without_text_is_named_with_the_cause(name, data, reason):
    with pytest.raises(UnreadableFile, match=f"Cannot read {name}: .*{reason}"):
        read_sections(data, name)


def test_a_missing_file_and_a_pipe_are_refused(tmp_path):
    with pytest.raises(UnreadableFile, match=r"no such file|cannot find|not found"):
        read_sections(tmp_path / "none")
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        with pytest.raises(UnreadableFile, match="not a file"):
            read_sections(tmp_path / "pipe")


WHOLE = [
    documents.slides("A"),
    documents.pdf("Hi"),
    documents.word({"A": "b"}),
    documents.workbook(A={"A1": [1]}),
]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(range(4)), st.floats(0, 1), st.binary(max_size=20))
def test_a_damaged_file_is_read_or_refused(which, where, junk):
    data, at = WHOLE[which], int(len(WHOLE[which]) * where)
    try:
        assert isinstance(read_text(data[:at] + junk + data[at + len(junk) :]), str)
    except UnreadableFile as error:
        assert error.reason
